"""Former path."""

from causalcli.stats.counts import Counts

__all__ = ["Counts"]
