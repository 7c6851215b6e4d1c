from causalcli.methods.functional.lingam import LEAST_ROWS, LEAST_ROWS_PER_COLUMN, LEVEL, LingamScore, Sample
from causalcli.stats.entropy import non_gaussian

__all__ = ["LEAST_ROWS", "LEAST_ROWS_PER_COLUMN", "LEVEL", "LingamScore", "Sample", "non_gaussian"]
