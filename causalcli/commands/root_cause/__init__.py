"""The command `root-cause`, its options and its result."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self, TypeAlias

from causalcli.command import Data, command, read
from causalcli.errors import InputError
from causalcli.options import GivenGraph, Option, Plotting, Selecting, Source, Text, column, graph_file
from causalcli.results import Result

if TYPE_CHECKING:
    from numpy.random import Generator

    from causalcli.table import Table

LEVEL = 0.001
"""For all variables together. It is strict, since a job may run every few minutes."""
Change: TypeAlias = Literal["level", "spread", "relation", "inherited", "category", "stuck", "appeared", "vanished"]


@dataclass(frozen=True)
class Origin:
    """A variable, and how it differs from the normal period."""

    variable: str
    score: float
    p_value: float
    """That its mechanism is as it was, after Bonferroni's correction for the number of variables."""
    change: Change
    normal: float | None
    incident: float | None
    """With `normal`: the mean or, where the spread or relation changed, the residual's root mean square."""
    since: str
    parents: tuple[str, ...]
    path: tuple[str, ...] | None
    """To the symptom, where one was named and the graph leads there."""


@dataclass(frozen=True, kw_only=True)
class RootCause(Result):
    changed: bool
    baseline_rows: int
    ranking: tuple[Origin, ...]

    @property
    def is_news(self) -> bool:
        return self.changed


class RootCauseOptions(Selecting, Plotting):
    baseline: Option[Data | Table, Table | None] = Option("FILE", "The same columns in a normal period.", parse=Source)
    since: Option[object, str | None] = Option(
        "TIME", "When the incident began; the rows before are normal. Without times, a row's number.", convert=str
    )
    outcome: Text = column("The symptom that is to be explained.")
    graph: GivenGraph = graph_file("What depends on what, cause first. By default it is learnt from the normal period.")
    time: Text = column("The column of time stamps or steps, if it is misjudged.")

    def __post_init__(self) -> None:
        if (self.baseline is None) == (self.since is None):
            raise InputError("Give the normal period either as --baseline FILE, or as the rows before --since TIME.")

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.time]))

    def reading(self, data: object, by: str | None) -> Self:
        """With the baseline read as the data is."""
        if self.baseline is not None and by is not None:
            raise InputError("--by cannot split --baseline. Put both periods in one table, and give --since.")
        return self if self.baseline is None else replace(self, baseline=read(self.baseline, self))


@command(RootCauseOptions, RootCause, "causalcli root-cause sample_data/linear.csv --since 900", position=75)
def root_cause(table: Table, options: RootCauseOptions, rng: Generator) -> RootCause:
    """Rank the likely origins of an incident.

    It tells what broke from what only moved downstream. With -q it prints nothing if nothing happened.
    """
    from causalcli.commands.root_cause.pipeline import root_cause

    return root_cause(table, options, rng)
