"""Former path."""

from causalcli.graph.distance import Tally, compare_stable

__all__ = ["Tally", "compare_stable"]
