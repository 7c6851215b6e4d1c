"""Statistics of categorical columns, from their joint counts."""
