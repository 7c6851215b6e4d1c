"""Sizes and work budgets of `effect`."""

EFFECT_ROWS, FEWEST_EFFECT_ROWS = 200_000, 5_000
EFFECT_CELLS = 6_000_000
"""In one regression's design. A few copies of it are held at once."""
EFFECT_SAMPLE_CELLS = 24_000_000
"""In all the columns that may be adjusted for."""
EFFECT_LEVELS = 50
"""Of the cause, and of the outcome."""
CONTROL_TERMS = 120
"""Every level of a category enters. Lines always do too, and with nonlinear terms and products they stop here."""
CONTROL_CURVE_TERMS, CONTROL_CODES, CONTROL_STEPS = 24, 1000, 24
PROPENSITY_STEPS, INSTRUMENT_TRIALS = 25, 4001
PIVOTAL_COLUMNS = 3
"""With no graph, each set of so many columns is tried as coming after the cause."""
SEASON_HARMONICS = 12
EFFECT_CHECK_ROWS, EFFECT_CHECK_NODES = 3000, 20
"""Of the test of a given graph."""
EFFECT_CASES, FEWEST_EFFECT_CASES = 130, 8
EFFECT_CASE_WORK = 20_000
"""Cases times undirected edges. Each case walks them all, and may adjust for all their ends."""
RESPONSE_STEPS, RESPONSE_OPEN_EDGES = 100, 6
RESPONSE_CELLS = 10_000_000
"""Rows times steps."""
RESPONSE_TERMS = 6000
"""Series that bear on the effect, times lags."""
EFFECT_DOTS, EFFECT_PLOT_ENTRIES = 1500, 24
