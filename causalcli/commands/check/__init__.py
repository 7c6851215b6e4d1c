"""The command `check`, its options and its result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from causalcli.command import command
from causalcli.options import Clustered, GivenGraph, Option, Seeded, Selecting, Testing, graph_file, probability
from causalcli.results import Result

if TYPE_CHECKING:
    from numpy.random import Generator

    from causalcli.table import Table


@dataclass(frozen=True)
class Violation:
    """The graph makes `x` and `y` independent given `given`, and the data does not."""

    x: str
    y: str
    given: tuple[str, ...]
    strength: float
    """The partial correlation. It has a sign only where the link is rising or falling."""
    p_value: float
    """After Bonferroni's correction for the number of implications."""
    mend: Literal["-->", "---"]
    """The edge from x to y that would mend it: an arrow where the other way would close a cycle."""


@dataclass(frozen=True, kw_only=True)
class GraphCheck(Result):
    fits: bool
    implications: int
    """How many independences were tested. With none, the graph fits any data."""
    violations: tuple[Violation, ...]

    @property
    def differs(self) -> bool:
        return not self.fits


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
