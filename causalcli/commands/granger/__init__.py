"""The command `granger`, and its options."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Self

from causalcli.command import command
from causalcli.options import (
    Arranging,
    Choice,
    Count,
    Plotting,
    Searching,
    Switch,
    count,
    method_among,
    switch,
)
from causalcli.results import Graph

if TYPE_CHECKING:
    from numpy.random import Generator

    from causalcli.table import Table


class GrangerOptions(Searching, Arranging, Plotting):
    method: Choice = method_among({"auto": (), "var": (), "pcmci": ("test", "depth")})
    lags: Count = count("How many steps back to look. By default the data decides.", 1)
    instantaneous: Switch = switch("Find effects within one step too, as the default method does.", negatable=True)
    unrolled: Switch = switch("Draw one node for each series and step.")

    @property
    def within_steps(self) -> bool:
        """The textbook methods are lagged alone, unless more is asked for."""
        return self.method == "auto" if self.instantaneous is None else self.instantaneous

    def pinned(self, whole: Graph) -> Self:
        return replace(self, lags=whole.model.get("lags") or self.lags)

    @property
    def reach(self) -> int:
        return self.lags or 1


@command(GrangerOptions, Graph, "causalcli simulate var | causalcli granger -", position=40)
def granger(table: Table, options: GrangerOptions, rng: Generator) -> Graph:
    """Find what drives what in a time series.

    It finds the time column and the lags itself, and allows for trends and seasons.
    """
    from causalcli.commands.granger.pipeline import granger

    return granger(table, options, rng)
