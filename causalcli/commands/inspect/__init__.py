"""The command `inspect`, its options and its result."""

from __future__ import annotations

from dataclasses import dataclass, replace
from os import PathLike, fspath
from typing import TYPE_CHECKING, Self

from causalcli.command import command
from causalcli.options import Selecting
from causalcli.results import Result

if TYPE_CHECKING:
    from numpy.random import Generator

    from causalcli.table import Table


@dataclass(frozen=True)
class ColumnSummary:
    """How one column was read."""

    name: str
    kind: str
    missing: int
    values: str
    """Its range or its levels, in words."""
    set_aside: str | None = None
    """Why it is no variable."""


@dataclass(frozen=True)
class Finding:
    """One way in which the table departs from independent rows of straight, Gaussian numbers."""

    kind: str
    columns: tuple[str, ...]
    message: str


@dataclass(frozen=True, kw_only=True)
class Inspection(Result):
    columns: tuple[ColumnSummary, ...]
    findings: tuple[Finding, ...]
    suggested: str
    """A command line for a POSIX shell."""
    why: str


class InspectOptions(Selecting):
    path: str = "-"
    """The data as a command line names it. Data in memory stands as stdin."""
    grouped_by: str | None = None

    def reading(self, data: object, by: str | None) -> Self:
        return replace(self, path=fspath(data) if isinstance(data, str | PathLike) else "-", grouped_by=by)


@command(InspectOptions, Inspection, "causalcli inspect sample_data/mixed.csv", position=10)
def inspect(table: Table, options: InspectOptions, rng: Generator) -> Inspection:
    """Check a file, and suggest the command to run.

    Start here with a file that is new to you.
    """
    from causalcli.commands.inspect.pipeline import inspect

    return inspect(table, options, rng)
