"""Former path."""

from causalcli.stats.contingency import Tables, pearson

__all__ = ["Tables", "pearson"]
