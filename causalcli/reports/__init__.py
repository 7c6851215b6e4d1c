"""The results that are no graph: one plain record per command."""
