"""Sizes and work budgets of time series."""

SERIES_CELLS, SERIES_COUNT = 100_000_000, 2000
"""Series are held in memory, and so is a test of each pair."""
PERIODOGRAM_CELLS = 30_000_000
"""Of the grid, where gaps stretch it beyond twice the rows."""
HARMONICS, SEASONAL_FREQUENCIES, CYCLE_SEARCHES = 84, 120, 5
TREND_DEGREE = 12
CHANGE_POINTS, LEVEL_SHIFTS = 12, 8
"""In one series, and among the deterministic terms of all."""
VAR_ORDER_FEATURES, ORDER_SEARCH_FEATURES, LAGGED_FEATURES = 3000, 4000, 12_000
"""Series times lags: how many the VAR's and the sparse search for the order look at, and how many can be asked for."""
EQUATION_TERMS = 60
GROWING_FREQUENCIES, OWN_LAGS = 12, 8
NONLINEARITY_ROWS, NONLINEARITY_WORK = 20_000, 3e8
OWN_LAG_ROWS = 10_000
COMMON_FACTORS, NULL_FEATURES = 8, 2000
COPY_LAGS, COPY_PROBE_ROWS = 50, 400
SAME_STEP_ROWS = 20_000
RESIDUAL_CHECK_ROWS, LATER_EFFECT_LAGS, LATER_EFFECT_WORK = 4000, 60, 2e9
DRAWN_LAG_PAIRS = 40
