"""Every size and work budget. A statistical threshold stands by its method instead."""

# Tables, files and the simulator

TABLE_COLUMNS = 20_000
CATEGORY_LABELS = 10_000  # A column with more is free text.
BATCH_CELLS = 2**21
MEMORY_CELLS = 2**24  # A larger table is spilled to disk.
PIPE_BYTES = 2**26  # A longer pipe, or unpacked file, is copied to disk.
SIDE_FILE_BYTES = 2**28
ENCODING_BYTES = 2**22  # These decide the encoding.
BLOCK_CHARACTERS = 2**24
LINE_CHARACTERS = 2**24
CSV_MODULE_CHARACTERS = 2**21  # Up to here, the csv module is done before polars has loaded.
PYTHON_CELLS = 4096  # Up to here, Python is done with a column before polars has planned its work.
PARQUET_BATCH_ROWS = 2**13  # At least.
DRAWN_NODES = 2000  # The layout weighs every pair. The quicker one, sfdp, cannot part overlapping nodes here.
SIMULATED_VARIABLES, SIMULATED_EDGES, SIMULATED_FACTORS = 10_000, 200_000, 100

# Preparation, `inspect` and repeated runs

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
INSPECT_LEVELS = 30
"""`inspect` leaves categories with more levels out of its checks on shapes."""
INSPECT_UNITS, INSPECT_LABELS = 2000, 3

MOST_RESAMPLES = 10_000
MOST_JOBS = 1024
BYTES_PER_JOB = 2**30
PENDING_TASKS = 2_000

# Searches, scores and independence tests

# The order search counts its work in nominal microseconds, never by the clock, so every machine takes the same steps.
ORDER_WORK, ORDER_WORK_PER_VARIABLE = 3_000_000, 20_000
ORDER_STEP_WORK = 10
SPARE_WORK, SPARE_ROUNDS = 100_000, 4
"""Spent after the last gain on bolder restarts, when the triangles have nothing more to give."""
FRUITLESS_RESTARTS = 50
"""So many in a row that gain less than an edge's penalty end the search, if they took a quarter of its budget."""
RETRIED_VARIABLES = 200
"""With more, an edge is tried again only once a gain has stirred both of its ends."""
RESTARTED_VARIABLES = 100
"""A wider table does not pay for restarts under a model that may not hold."""
FEWEST_REPEATS, REPEATS, REPEAT_WORK, REPEATED_VARIABLES = 2, 7, 200_000, 30
"""Searches from other orders, whose graphs are averaged with the first."""
CACHED_PROPOSALS = 10_000_000
"""At 8 to 40 bytes each."""
WIDEST_BLANKET = 40
FEWEST_SWEEP_ROUNDS, SWEEP_ROUNDS, SWEEP_VARIABLES = 3, 12, 40
"""Past this many variables a round is dear, and the late ones, which change little, are left out."""

CALIBRATED_PAIRS = 500
"""How many pairs are tested to learn how common weak links are."""

PC_TESTS = 500_000_000
"""A search to a given depth that can be seen to need more tests is refused."""
WIDEST_POOL, BLOCK_TEST_POOL, COUNT_TEST_POOL, KERNEL_TEST_POOL = 14, 10, 10, 7
"""With no depth given, PC draws sets of 3 and more from so many of the strongest neighbours."""
SEPSETS_PER_SIZE = 4096
"""A pool's sets of one size are skipped if there are more. A pool of up to 14 is searched in full."""
POSSIBLE_D_SEP_POOL = 8
"""Larger pools are narrowed by tests before their subsets are tried."""
DROPPED_PARENTS = 3
"""How many of a node's parents are left out at once in the search for a set that removes a link."""
QUERY_BATCH = 1 << 16
BLOCK_CELLS = 1 << 17
"""Queries are worked in blocks of about this many numbers, which stay in the processor's cache."""

BIT_COUNT_CELLS, BIT_COUNT_COLUMNS = 128, 5
"""Up to so many cells, intersecting bits is quicker than visiting the rows. More columns make too many margins."""
BIT_COUNT_BYTES = 2**18
CACHED_COUNT_CELLS, CACHED_TABLE_OVERHEAD = 2**22, 40
CONTINGENCY_CELLS = 2**14
"""Tables of this size stay in the processor's cache."""
COUNTED_CELLS = 2**20
"""About the most that are counted, or drawn, at once."""
UNSCREENED_COLUMNS = 40
"""In a table of categories no wider than this, every column is counted as a possible parent."""
SCOUTED_ROWS = 50_000
"""In a longer table of categories, parents are proposed from a sample, at a lenient level. Costs use every row."""
STRUCTURAL_EM_ROUNDS, STRUCTURAL_EM_SWEEPS = 4, 4

KCI_ROWS, KCI_CELLS, KCI_CACHE_BYTES = 20_000, 2**24, 2**28
KCI_EXACT_ROWS = 300
"""Up to this many rows, every row may be a landmark."""
KCI_LEVELS = 200
"""A category is conditioned on through the rows of its commonest levels, and this many levels in all."""
LANDMARK_POOL = 2000

# Functional causal models, and `selection`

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

# Mechanisms that change with a context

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

# Time series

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
LAG_NONLINEARITY_ROWS, LAG_NONLINEARITY_WORK = 20_000, 3e8
OWN_LAG_ROWS = 10_000
COMMON_FACTORS, NULL_FEATURES = 8, 2000
COPY_LAGS, COPY_PROBE_ROWS = 50, 400
SAME_STEP_ROWS = 20_000
RESIDUAL_CHECK_ROWS, LATER_EFFECT_LAGS, LATER_EFFECT_WORK = 4000, 60, 2e9
DRAWN_LAG_PAIRS = 40

# Optimizers, hidden steps, factors and measurement error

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

# `effect`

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

# `check`

CHECKED_NODES = 500
CONFIRMED_VIOLATIONS = 30
OPEN_EDGE_SETS = 256
"""The conditioning sets tried for a pair that has open edges around it."""

# `root-cause`

INCIDENT_CELLS = 50_000_000
INCIDENT_METRICS = 5000
INCIDENT_GRAPH_ROWS = 1000
"""Rows count for no more in the graph of a normal period: weak links cost time and hardly change a residual."""
INCIDENT_RESTARTED_METRICS = 100
OPEN_NEIGHBOURS = 6
"""Of a variable's neighbours across open edges, those that are tried as its parents."""
RANKED_ORIGINS = 20
PLOTTED_ORIGINS = 5
