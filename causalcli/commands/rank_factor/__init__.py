"""The command `rank-factor`, and its options."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import fspath
from typing import TYPE_CHECKING, Self, TypeAlias

from causalcli import options as shared
from causalcli.command import command
from causalcli.options import Choice, File, Option, Source, Switch, method_among, names_from, switch
from causalcli.results import Graph

if TYPE_CHECKING:
    from numpy.random import Generator

    from causalcli.table import Table

Clusters: TypeAlias = Mapping[str, tuple[str, ...]]


def _clusters_from(source: Mapping[str, Iterable[str]] | File) -> Clusters:
    from causalcli.io.side_files import read_clusters

    if isinstance(source, Mapping):
        return {str(factor): names_from(items) for factor, items in source.items()}
    return read_clusters(fspath(source))


class RankFactorOptions(shared.Choosing, shared.Fitting, shared.Conditioning, shared.Clustered, shared.Resampling):
    method: Choice = method_among({"auto": (), "fci": ()})
    clusters: Option[Mapping[str, Sequence[str]] | File, Clusters | None] = Option(
        "FILE", "Which items measure which factor, as JSON or in lavaan's syntax.", parse=Source, convert=_clusters_from
    )
    items: Switch = switch("Draw the items too.")

    def pinned(self, whole: Graph) -> Self:
        found = {node.id: tuple(node.extra["indicators"]) for node in whole.nodes if "indicators" in node.extra}
        return replace(self, clusters=found or self.clusters)


@command(
    RankFactorOptions,
    Graph,
    "causalcli simulate factors | causalcli rank-factor -",
    position=80,
    about="factors that are no columns",
)
def rank_factor(table: Table, options: RankFactorOptions, rng: Generator) -> Graph:
    """Find causes among the factors behind a questionnaire.

    It holds even where the respondents chose themselves.
    """
    from causalcli.commands.rank_factor.pipeline import rank_factor

    return rank_factor(table, options, rng)
