"""Sizes and work budgets for mechanisms that change with a context."""

CONTEXT_DOMAINS = 300
CONTEXT_VARIABLES = 2_000
CONTEXT_LAGGED_CAUSES = 600
CONTEXT_CELLS = 2_500_000
CONTEXT_ROWS = 5_000, 200_000
"""The bounds on the rows that CONTEXT_CELLS allows."""
CONTEXT_SEARCH_ROWS, CONTEXT_SEARCH_DOMAIN_ROWS = 4000, 40
CONTEXT_KERNEL_CELLS, CONTEXT_KERNEL_ROWS = 20_000, (1000, 3000)
"""More variables need many more tests, so each gets fewer rows, within these bounds."""
CONTEXT_WORK_FACTOR = 13
"""The fits of changing mechanisms get the order search's budget over this."""
CONTEXT_CACHED_CELLS = 2**24
CONTEXT_PRODUCTS = 28
CONTEXT_UNKNOWNS = 600
"""For the slopes of one cause. Past it, a category's many levels may change only together, as the level."""
CONTEXT_SEGMENTS, CONTEXT_CYCLE_SEGMENTS, CONTEXT_COSINES = 240, 1500, 80
CONTEXT_CYCLES, CONTEXT_PERIODOGRAM_POINTS, CONTEXT_SLOPE_PAIRS = 8, 3000, 600
CONTEXT_MOMENTS = 4000
"""A change point is placed to within one of this many parts of the rows."""
CONTEXT_CURVED_VARIABLES = 200
"""Among experiments on more variables, links are straight."""
CONTEXT_PLANNED_TARGETS = 12
"""The next experiment is chosen among so many variables, those with the most open edges."""
