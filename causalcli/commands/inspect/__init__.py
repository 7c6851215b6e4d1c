"""The command `inspect`, and its options."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike, fspath
from typing import TYPE_CHECKING, Self

from causalcli.command import command
from causalcli.commands.inspect.results import Inspection
from causalcli.options import Selecting

if TYPE_CHECKING:
    from numpy.random import Generator

    from causalcli.table import Table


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
