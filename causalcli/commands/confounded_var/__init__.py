"""The command `confounded-var`, and its options."""

from __future__ import annotations

from typing import TYPE_CHECKING

from causalcli.command import command
from causalcli.options import Count, Fitting, Plotting, Resampling, Timing, count
from causalcli.results import Graph

if TYPE_CHECKING:
    from numpy.random import Generator

    from causalcli.table import Table


class ConfoundedVarOptions(Fitting, Timing, Resampling, Plotting):
    hidden: Count = count("How many series are hidden. By default the data decides.", 0)


@command(
    ConfoundedVarOptions,
    Graph,
    "causalcli simulate confounded-var --variables 2 | causalcli confounded-var - --hidden 1",
    position=60,
    about="series with hidden drivers",
)
def confounded_var(table: Table, options: ConfoundedVarOptions, rng: Generator) -> Graph:
    """Find the dynamics of series that hidden ones drive.

    It names the links that a plain VAR would wrongly find.
    """
    from causalcli.commands.confounded_var.pipeline import confounded_var

    return confounded_var(table, options, rng)
