"""The command `test`, and its options."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from causalcli.command import command
from causalcli.commands.shared.clustered import SeekingClusters
from causalcli.errors import InputError
from causalcli.options import (
    Columns,
    Count,
    Option,
    Reading,
    Seeded,
    Testing,
    Text,
    column,
    count,
    name_list,
    names_from,
    split_names,
)
from causalcli.results import Independence

if TYPE_CHECKING:
    from numpy.random import Generator

    from causalcli.table import Table


class IndependenceOptions(SeekingClusters, Reading, Testing, Seeded):
    x: Option[Columns, tuple[str, ...]] = Option("X", "One column.", default=(), convert=names_from)
    y: Option[Columns, tuple[str, ...]] = Option("Y", "The other.", default=(), convert=names_from)
    given: Option[Columns, tuple[str, ...]] = name_list("Hold these columns fixed.", default=())
    rank: Count = count("Test instead whether two lists, A,B and C,D, are linked through at most R factors.", 0, "R")
    time: Text = column("The column of time stamps or steps. Trends and memory are then allowed for.", section="time")
    panel: Text = column("The column that names units, each with a series of its own.", section="time")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rank is None and (len(self.x), len(self.y)) != (1, 1):
            raise InputError("A test of independence takes one column on each side. For two lists, give --rank.")

    @classmethod
    def parsed(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Only under --rank does a comma part two names."""
        return given | {side: split_names(given[side]) for side in "xy" if "rank" in given}

    @property
    def keys(self) -> tuple[str, ...]:
        return (*super().keys, *filter(None, (self.panel, self.time)))

    @property
    def needed(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.x, *self.y, *self.given)))


@command(
    IndependenceOptions,
    Independence,
    "causalcli test sample_data/linear.csv x0 x1 --given x2,x3",
    position=120,
    arguments=("x", "y"),
)
def test(table: Table, options: IndependenceOptions, rng: Generator) -> Independence:
    """Test whether two columns are independent, given others.

    A small p-value says that they are not.
    """
    from causalcli.commands.test.pipeline import independence, rank_test

    return (independence if options.rank is None else rank_test)(table, options, rng)
