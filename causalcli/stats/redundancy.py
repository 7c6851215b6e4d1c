"""Moved to `stats.gram`."""

from causalcli.stats.gram import SPARE_ROWS, TOLERANCE, redundant, seldom_together

__all__ = ["SPARE_ROWS", "TOLERANCE", "redundant", "seldom_together"]
