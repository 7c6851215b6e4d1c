"""The command `selection`, and its options."""

from __future__ import annotations

from typing import TYPE_CHECKING

from causalcli.command import command
from causalcli.options import (
    Clustered,
    Conditioning,
    Fitting,
    Plotting,
    Resampling,
    Switch,
    Testing,
    Text,
    column,
    switch,
)
from causalcli.results import Graph

if TYPE_CHECKING:
    from numpy.random import Generator

    from causalcli.table import Table


class SelectionOptions(Fitting, Conditioning, Testing, Clustered, Resampling, Plotting):
    cause: Text = column("With --outcome, the pair to look at.")
    outcome: Text = column("The column that selection may depend on.")
    best_guess: Switch = switch("Orient the pair even where the data does not decide, and mark that as a guess.")


@command(SelectionOptions, Graph, "causalcli simulate selection --variables 2 | causalcli selection -", position=100)
def selection(table: Table, options: SelectionOptions, rng: Generator) -> Graph:
    """Find cause and effect in a selected sample.

    For a pair it corrects the mechanism; for more columns it marks what drove the selection.
    """
    from causalcli.commands.selection.pipeline import selection

    return selection(table, options, rng)
