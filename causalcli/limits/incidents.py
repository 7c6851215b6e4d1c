"""Sizes and work budgets of `root-cause`."""

INCIDENT_CELLS = 50_000_000
INCIDENT_METRICS = 5000
OPEN_NEIGHBOURS = 6
"""Of a variable's neighbours across open edges, those that are tried as its parents."""
RANKED_ORIGINS = 20
PLOTTED_ORIGINS = 5
