"""Former path."""

from causalcli.graph.equivalence import Pdag, add_arrow

__all__ = ["Pdag", "add_arrow"]
