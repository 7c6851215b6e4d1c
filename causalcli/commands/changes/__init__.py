"""The command `changes`, and its options."""

from __future__ import annotations

from typing import TYPE_CHECKING

from causalcli.command import command
from causalcli.commands.changes.results import Changes
from causalcli.options import Clustered, Contextual, Count, Fitting, GivenGraph, Plotting, Timing, count, graph_file

if TYPE_CHECKING:
    from numpy.random import Generator

    from causalcli.table import Table


class ChangesOptions(Fitting, Clustered, Contextual, Timing, Plotting):
    graph: GivenGraph = graph_file("Take each variable's causes from this graph instead of searching for them.")
    lags: Count = count("Treat the rows as a time series, with causes up to this many steps back.", 1)


@command(
    ChangesOptions,
    Changes,
    "causalcli simulate changing --variables 5 | causalcli changes - --context context",
    position=70,
)
def changes(table: Table, options: ChangesOptions, rng: Generator) -> Changes:
    """Show which mechanisms change, and when or where.

    It tells what broke, and when, from what merely moved downstream.
    """
    from causalcli.commands.changes.pipeline import changes

    return changes(table, options, rng)
