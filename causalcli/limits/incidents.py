"""Sizes and work budgets of `root-cause`."""

INCIDENT_CELLS = 50_000_000
INCIDENT_METRICS = 5000
INCIDENT_GRAPH_ROWS = 1000
"""Rows count for no more in the graph of a normal period: weak links cost time and hardly change a residual."""
INCIDENT_RESTARTED_METRICS = 100
OPEN_NEIGHBOURS = 6
"""Of a variable's neighbours across open edges, those that are tried as its parents."""
RANKED_ORIGINS = 20
PLOTTED_ORIGINS = 5
