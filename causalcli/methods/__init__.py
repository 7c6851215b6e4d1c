"""One package per family of methods. No family imports another."""
