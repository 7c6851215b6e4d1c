"""The command `subsample`, and its options."""

from __future__ import annotations

from typing import TYPE_CHECKING

from causalcli.command import command
from causalcli.options import (
    Choice,
    Choosing,
    Count,
    Fitting,
    Plotting,
    Resampling,
    Switch,
    Timing,
    count,
    method_among,
    switch,
)
from causalcli.results import Graph

if TYPE_CHECKING:
    from numpy.random import Generator

    from causalcli.table import Table


class SubsampleOptions(Choosing, Fitting, Timing, Resampling, Plotting):
    method: Choice = method_among({"auto": ("aggregate", "cross_validate", "plot"), "structure": ()})
    factor: Count = count("How many causal steps lie between two rows. By default the data decides.", 1, "K")
    aggregate: Switch = switch("Each row is an average or a sum over those steps.")
    cross_validate: Switch = switch("Choose the factor by the likelihood of held-out rows.")


@command(
    SubsampleOptions,
    Graph,
    "causalcli simulate subsampled --variables 2 | causalcli subsample - --factor 2",
    position=50,
    about="steps finer than the data's",
)
def subsample(table: Table, options: SubsampleOptions, rng: Generator) -> Graph:
    """Find the dynamics of a series sampled too slowly.

    It works best on noise that is not Gaussian, and draws only what every model that fits agrees on.
    """
    from causalcli.commands.subsample.pipeline import subsample

    return subsample(table, options, rng)
