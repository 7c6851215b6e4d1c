"""The command `effect`, and its options."""

from __future__ import annotations

from typing import TYPE_CHECKING

from causalcli.command import command
from causalcli.commands.effect.results import Effect
from causalcli.errors import InputError
from causalcli.options import (
    Choice,
    Clustered,
    Contextual,
    Fitting,
    GivenGraph,
    Names,
    Option,
    Plotting,
    Switch,
    Text,
    Timing,
    column,
    graph_file,
    name_list,
    switch,
)

if TYPE_CHECKING:
    from numpy.random import Generator

    from causalcli.table import Table

_TARGETS = ("all", "treated")


class EffectOptions(Fitting, Clustered, Contextual, Timing, Plotting):
    cause: Text = column("The column to be set.")
    outcome: Text = column("The column to be watched.")
    graph: GivenGraph = graph_file("The causal graph. --tiers, --randomized, --adjust or --instrument do as well.")
    adjust: Names = name_list("Adjust for exactly these columns; '' for none.")
    instrument: Text = column("Estimate through this column, which moves the outcome only by way of the cause.")
    latent: Switch = switch("Allow for a hidden cause of both, which non-Gaussian noise can size.")
    on: Choice = Option("WHOM", "Whose average effect: all (the default) or treated.", default="all", choices=_TARGETS)
    reference: Option[str | float, str | None] = Option(
        "LEVEL", "The level of the cause that the others are compared with.", convert=str
    )
    weights: Text = column("Survey weights: how many people each row stands for.")

    @property
    def keys(self) -> tuple[str, ...]:
        return (*super().keys, *filter(None, [self.weights]))

    @property
    def is_randomized(self) -> bool:
        return self.knowledge is not None and self.cause in self.knowledge.randomized

    @property
    def question(self) -> tuple[str, str]:
        """The cause and the outcome."""
        if not (self.cause and self.outcome):
            raise InputError("Name the column to be set with --cause, and the one to be watched with --outcome.")
        return self.cause, self.outcome


@command(
    EffectOptions,
    Effect,
    "causalcli effect sample_data/linear.csv --cause x4 --outcome x1",
    "causalcli effect sample_data/linear.csv --cause x4 --outcome x1 --tiers 'x3,x5 < x4 < *'",
    position=110,
)
def effect(table: Table, options: EffectOptions, rng: Generator) -> Effect:
    """Estimate what setting one column does to another.

    Where what you know does not decide it, the estimate under each case is listed.
    """
    from causalcli.commands.effect.pipeline import effect

    return effect(table, options, rng)
