"""Sizes and work budgets of the optimizers, and of the methods for hidden steps, factors and measurement error."""

FEWEST_SCORING_STEPS, SCORING_STEPS = 5, 40
SCORING_WORK = 3e9
"""In steps times parameters cubed. A large fit that has not settled by then is creeping towards a boundary."""
SERIES_TAIL_DF = 10_000
"""Up to here a chi-squared tail is summed, one term for each two degrees of freedom, sooner than scipy is loaded."""

CUMULANT_BATCH_CELLS = 2**18
CUMULANT_PRODUCTS = 1100
CUMULANT_ROWS, CUMULANT_WORK = 20_000, 2 * 10**10
"""The work is rows times products squared. Beyond both, only some of the rows serve for the products' covariance."""
GMM_BATCH_CELLS, LISTED_SOLUTIONS = 2**20, 8
MIXTURE_SHOCKS, MIXTURE_ROWS, MIXTURE_SAMPLE, MIXTURE_STEPS = 10, 20_000, 2500, 30
MIXTURE_SERIES, MIXTURE_CELLS = 8, 2**17
MANY_SERIES, ROOT_STARTS, ROOTS_KEPT, ROOT_HOPS = 6, 24, 8, 8
SUBSAMPLED_SERIES, SUBSAMPLED_SHOCKS = 12, 60
"""The shocks are the series times the factor."""
CAUSAL_RATE_SERIES, CAUSAL_RATE_FACTOR, CAUSAL_RATE_GRAPHS, CAUSAL_RATE_WORK = 16, 8, 200, 6_000_000
"""The work is about trial graphs times the factor: a few seconds."""
CONFOUNDED_SERIES, CONFOUNDED_LAGS, HIDDEN_SERIES = 10, 12, 4
HIDDEN_STARTS, HIDDEN_STARTS_KEPT = 16, 4

QUESTIONNAIRE_ITEMS, LINKED_FACTORS, REFITTED_ITEMS, ROTATION_STEPS = 1000, 60, 200, 100
STYLE_ROWS, STYLE_STEPS = 500, 12
CLUSTERING_WORK = 1.3e9
"""In fits times items cubed."""
RANK_TEST_PAIRED_ROWS = 1000
"""Where the variates have too many products to compare, pairs of so many rows are compared instead."""

NOISY_VARIABLES, NOISY_ROUNDS, NOISY_NEW_EDGES_PER_VARIABLE, NOISY_SHORTCUTS, NOISY_OPEN_PARENTS = 200, 4, 5, 10, 3
NOISY_FITS = 500
"""How many graphs are fitted, at most. Tables of over 100 columns get fewer, since each fit costs more."""
