"""Sizes and work budgets of the functional causal models and of `selection`."""

LEVEL_FEATURES = 3000
"""Shared by all category columns. Past it, the rarest levels count as one."""
RESIDUAL_TEST_ROWS = 5000
"""No model is exact, and with more rows than this the test would reject for flaws that do not matter."""

LINGAM_ROWS, LINGAM_CELLS = 100_000, 5_000_000
LINGAM_BLOCK_CELLS = 2**16
"""Small enough that a block and its temporaries stay in the processor's cache."""
ICA_STEPS = 200
CYCLIC_COLUMNS = 100
CYCLIC_PAIR_STEPS = 200
LOOP_MODELS, PARTIAL_MATCHINGS = 1000, 20_000
LISTED_LOOP_MODELS = 20
"""Alternatives, the most stable first. What is drawn rests on all that were found."""
CONFOUNDING_ROWS, CONFOUNDING_SCREEN_ROWS = 10_000, 2000

PAIR_FIRST_ROWS = 3000
"""Enough for most pairs. The rest are read only where these hint at a direction without deciding it."""
PAIR_PLOT_POINTS = 3000
DISCRETE_ANM_LEVELS = 200
DISCRETE_ANM_PERMUTED_LEVELS = 6
"""Up to this many categories, every way of setting them on a circle is tried. More keep the order of their codes."""
SELECTION_ROWS = 6000
"""Rows count for no more than this in all, or the small errors of any spline would pass for evidence."""
