"""Sizes and work budgets of the searches, the scores and the independence tests."""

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
