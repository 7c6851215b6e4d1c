"""How what a method found becomes a lagged graph, by name."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np

from causalcli.commands.granger import GrangerOptions
from causalcli.commands.granger.prepared import PreparedSeries
from causalcli.commands.granger.warnings import corrections, reason, warnings
from causalcli.commands.shared.estimate import Estimate, in_order, sign_of, undirected
from causalcli.graph.mixed import ordered
from causalcli.limits.time import DRAWN_LAG_PAIRS
from causalcli.methods.changing.regression import ChangingFit
from causalcli.methods.changing.search import lagged_mechanisms
from causalcli.methods.temporal.links import Dynamics, Link
from causalcli.prepare.context import context_of, linear_lagged_rows
from causalcli.results import Edge, Graph, Node
from causalcli.table import Table


class PairTest(TypedDict):
    source: str
    target: str
    statistic: float
    p_value: float


class LaggedModel(TypedDict):
    """The graph's `model`."""

    lags: int
    tests: list[PairTest]


@dataclass(frozen=True)
class PairOverLags:
    source: str
    target: str
    strengths: Mapping[int, float]
    """The partial correlation at each lag that was tested."""
    edges: tuple[Edge, ...]
    """At the lags that made a link."""


@dataclass(frozen=True)
class LagPicture:
    pairs: tuple[PairOverLags, ...]
    linked: int
    """How many pairs are linked, drawn or not."""
    lags: int
    step: str | None


def estimate_of(prepared: PreparedSeries, dynamics: Dynamics, options: GrangerOptions) -> Estimate:
    whole = prepared.whole
    place = {name: k for k, name in enumerate(whole.as_filed)}
    searched = [_searched(link, prepared, dynamics, place) for link in dynamics.links]
    edges = in_order([*searched, *(_edge(link, whole.names) for link in prepared.copies)], whole.as_filed)
    settings = {**dynamics.metadata, "lags": dynamics.lags, "order": "given" if options.lags else "chosen"}
    settings |= {"instantaneous": options.instantaneous, "unrolled": options.unrolled}
    settings |= corrections(prepared, dynamics)
    settings = {name: value for name, value in settings.items() if value is not False}
    return Estimate(
        kind="lagged",
        rows=len(dynamics.rows),
        edges=edges,
        settings={**settings, **whole.notes, "reason": reason(settings, dynamics.lags)},
        warnings=tuple(warnings(prepared, dynamics)),
        model=LaggedModel(lags=dynamics.lags, tests=list(_tests(prepared, dynamics))),
        picture=_picture(prepared, dynamics, edges) if options.plot else None,
    )


def _edge(link: Link, names: list[str]) -> Edge:
    return Edge(
        names[link.source],
        names[link.target],
        lag=link.lag,
        oriented_by="knowledge" if link.required else "time",
        weight=link.weight,
        strength=link.strength,
        sign=sign_of(link.weight),
        p_value=link.p_value,
        extra={"on_change": link.on_change} if link.on_change else {},
    )


def _searched(link: Link, prepared: PreparedSeries, dynamics: Dynamics, place: dict[str, int]) -> Edge:
    edge, pair = _edge(link, prepared.series.names), (link.source, link.target)
    if link.lag or dynamics.within is None:
        return edge
    if evidence := dynamics.within.evidence.get(pair):
        return replace(edge, oriented_by=evidence)
    return replace(undirected(edge, place), verdict="neither" if ordered(*pair) in dynamics.misfits else "both")


def _tests(prepared: PreparedSeries, dynamics: Dynamics) -> Iterator[PairTest]:
    names = prepared.series.as_filed
    order = np.argsort(np.argsort(names))
    figures = (each[np.ix_(order, order)].tolist() for each in (dynamics.statistics, dynamics.p_values))
    for source, statistics, p_values in zip(names, *figures, strict=True):
        for target, statistic, p_value in zip(names, statistics, p_values, strict=True):
            if source != target:
                yield {"source": source, "target": target, "statistic": statistic, "p_value": p_value}


def _picture(prepared: PreparedSeries, dynamics: Dynamics, edges: Iterable[Edge]) -> LagPicture:
    """The strongest pairs, and then each series on itself."""
    position, by_pair = {name: k for k, name in enumerate(prepared.series.names)}, dict[tuple[str, str], list[Edge]]()
    for edge in sorted(edges, key=lambda edge: (edge.source == edge.target, -abs(edge.strength or 0))):
        by_pair.setdefault((edge.source, edge.target), []).append(edge)
    pairs = []
    for (source, target), linked in list(by_pair.items())[:DRAWN_LAG_PAIRS]:
        strengths = {}
        if source in position and target in position:
            strengths = dict(enumerate(dynamics.strengths[:, position[source], position[target]].tolist()))
        strengths.pop(0, None)
        pairs.append(PairOverLags(source, target, strengths, tuple(linked)))
    return LagPicture(tuple(pairs), len(by_pair), dynamics.lags, prepared.series.step)


def with_changes(graph: Graph, prepared: PreparedSeries, dynamics: Dynamics, table: Table, context: str) -> Graph:
    """The graph with the context as a node, which points at each series whose level, slopes or noise change."""
    series, names, changing = prepared.series, prepared.series.names, {}
    # Only cycles are taken out, since a trend or a shift is a change.
    series = series.holding(replace(prepared.deterministic, degree=0, shifts=()).removed(series.values))
    rows = linear_lagged_rows(series, context_of(table, context)[0], dynamics.lags)
    mechanisms = lagged_mechanisms(rows, _parents(dynamics, series.size), prepared.rules.forbidden)
    edges = {(edge.source, edge.target, edge.lag): edge for edge in graph.edges}
    for target, (parents, fit) in enumerate(mechanisms):
        if fit.changes:
            changing[names[target]] = fit
        for place in (place for place in fit.changes if place >= 0):
            edge = _varying(names, fit, target, parents[place], place)
            if (key := (edge.source, edge.target, edge.lag)) in edges or edge.lag:
                edges[key] = replace(edges.get(key, edge), extra={**edges.get(key, edge).extra, "changing": True})
    nodes = [replace(node, extra={"changing": True}) if node.id in changing else node for node in graph.nodes]
    lagged = in_order(edges.values(), (node.id for node in nodes))
    marks = [
        Edge(context, node.id, lag=0, oriented_by="context", p_value=changing[node.id].p_value)
        for node in nodes
        if node.id in changing
    ]
    return replace(
        graph,
        nodes=(*nodes, Node(context, "context")),
        edges=(*lagged, *marks),
        settings={**graph.settings, "context": context},
    )


def _parents(dynamics: Dynamics, size: int) -> list[set[int]]:
    """For each series: its own last value and its causes, numbered lag * size + series."""
    parents = [{size + target} for target in range(size)]
    for link in dynamics.links:
        further = bool(link.on_change) and link.lag < dynamics.lags
        parents[link.target] |= {link.lag * size + link.source, (link.lag + further) * size + link.source}
    return parents


def _varying(names: list[str], fit: ChangingFit, target: int, cause: int, place: int) -> Edge:
    """A link that shows only because its weight varies has no one weight. `place` is that of the cause in the fit."""
    (lag, source), size = divmod(cause, len(names)), fit.changes[place].size
    strength, p_value = float(size / np.hypot(1, size)), fit.cause_tests[place].p_value
    return Edge(names[source], names[target], lag=lag, oriented_by="time", strength=strength, p_value=p_value)
