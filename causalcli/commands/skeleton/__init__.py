"""The command `skeleton`, and its options."""

from __future__ import annotations

from typing import TYPE_CHECKING

from causalcli.command import command
from causalcli.commands.shared.clustered import SeekingClusters
from causalcli.options import Choice, Searching, Targeted, method_among
from causalcli.results import Graph

if TYPE_CHECKING:
    from numpy.random import Generator

    from causalcli.table import Table


class SkeletonOptions(SeekingClusters, Searching, Targeted):
    method: Choice = method_among({"auto": (), "order": (), "pc": ("test", "depth")})


@command(
    SkeletonOptions,
    Graph,
    "causalcli skeleton sample_data/linear.csv",
    "causalcli skeleton sample_data/linear.csv --method pc --alpha 0.05 -o links.csv",
    position=30,
)
def skeleton(table: Table, options: SkeletonOptions, rng: Generator) -> Graph:
    """Find which variables are directly linked."""
    from causalcli.commands.orient.pipeline import skeleton

    return skeleton(table, options, rng)
