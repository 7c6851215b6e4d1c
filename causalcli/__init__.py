"""Find cause and effect in tables."""
