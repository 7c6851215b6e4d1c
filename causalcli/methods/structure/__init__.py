"""Links and directions from conditional independence."""
