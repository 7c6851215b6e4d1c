"""The command `check`, and its options."""

from __future__ import annotations

from typing import TYPE_CHECKING

from causalcli.command import command
from causalcli.commands.check.results import GraphCheck
from causalcli.options import Clustered, GivenGraph, Option, Seeded, Selecting, Testing, graph_file, probability

if TYPE_CHECKING:
    from numpy.random import Generator

    from causalcli.table import Table


class CheckOptions(Selecting, Seeded, Testing, Clustered):
    graph: GivenGraph = graph_file("The causal graph to be tested.")
    alpha: Option[float, float] = probability("The chance of refuting a true graph (default 0.01).", default=0.01)


@command(
    CheckOptions,
    GraphCheck,
    "causalcli check sample_data/linear.csv --graph sample_data/linear.truth.json",
    position=115,
)
def check(table: Table, options: CheckOptions, rng: Generator) -> GraphCheck:
    """Test a graph against the data, and exit 1 if it fails.

    It lists the independences that the graph implies and the data denies, with the edge that would mend each.
    """
    from causalcli.commands.check.pipeline import check

    return check(table, options, rng)
