"""Sizes for tables, files and the simulator."""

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
