"""Sizes and work budgets of preparation, of `inspect` and of repeated runs."""

FEWEST_TABLE_ROWS = 5
CATEGORY_LEVELS = 1_000
PROBE_ROWS, PROBE_COLUMNS = 5_000, 60
"""The sample that settles whether a column is a clock, or codes are amounts."""
DRIFT_ROWS, DRIFT_COLUMNS = 5000, 60
"""The part of a table in which dependence on neighbouring rows is sought."""
FORMULA_ROWS, FORMULA_COLUMNS, ONE_HOT_COLUMNS = 500, 100, 2000
"""Where columns that were computed from others are sought."""
JOIN_KEYS = 5
"""How many columns are tried as the one that tells the units of a join apart."""
SANDWICH_CELLS = 500_000
"""Beyond this, only straight terms are checked for resting on a handful of rows."""
WHITENED_CELLS = 4_000_000
FEWEST_DATASET_ROWS, DATASET_ROWS, DATASET_CELLS = 2000, 20_000, 5_000_000
"""The sample for the steps that need rows, and not only their Gram matrix."""
GRAM_EM_STEPS = 60
NONLINEARITY_WORK = 2e9
"""In multiplications. A very wide table gets fewer basis functions, then fewer rows."""

INSPECT_COLUMNS, INSPECT_CELLS = 1000, 1_000_000
INSPECT_CURVE_COLUMNS, INSPECT_CURVE_ROWS = 40, 2000
"""To look for curves takes a search, so it gets less."""
INSPECT_CONTEXTS, INSPECT_CONTEXT_COLUMNS, INSPECT_CONTEXT_ROWS = 3, 30, 4000
INSPECT_ITEMS, INSPECT_ITEM_ROWS = 200, 5000
INSPECT_HEAD_CELLS, INSPECT_SERIES, INSPECT_STEPS = 2_000_000, 100, 10_000
"""A longer table is judged as a series on its first rows."""
INSPECT_UNITS, INSPECT_LABELS = 2000, 3

MOST_RESAMPLES = 10_000
MOST_JOBS = 1024
BYTES_PER_JOB = 2**30
PENDING_TASKS = 2_000
