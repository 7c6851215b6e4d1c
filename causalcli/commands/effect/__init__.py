"""The command `effect`, and its options."""

from __future__ import annotations

from typing import TYPE_CHECKING

from causalcli.command import command
from causalcli.commands.effect.results import Effect
from causalcli.errors import InputError
from causalcli.options import (
    Contextual,
    Fitting,
    GivenGraph,
    Plotting,
    Switch,
    Text,
    Timing,
    column,
    graph_file,
    switch,
)

if TYPE_CHECKING:
    from numpy.random import Generator

    from causalcli.table import Table


class EffectOptions(Fitting, Contextual, Timing, Plotting):
    cause: Text = column("The column to be set.")
    outcome: Text = column("The column to be watched.")
    graph: GivenGraph = graph_file("The causal graph. By default it is found first.")
    latent: Switch = switch("Allow for hidden common causes when finding the graph.")

    @property
    def question(self) -> tuple[str, str]:
        """The cause and the outcome."""
        if not (self.cause and self.outcome):
            raise InputError("Name the column to be set with --cause, and the one to be watched with --outcome.")
        return self.cause, self.outcome


@command(EffectOptions, Effect, "causalcli effect sample_data/linear.csv --cause x4 --outcome x1", position=110)
def effect(table: Table, options: EffectOptions, rng: Generator) -> Effect:
    """Estimate what setting one column does to another.

    Where the graph does not decide it, every value that the graph allows is listed.
    """
    from causalcli.commands.effect.pipeline import effect

    return effect(table, options, rng)
