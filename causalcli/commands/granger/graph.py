"""How what a method found becomes a lagged graph, by name."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np

from causalcli import progress
from causalcli.arrays import Floats
from causalcli.commands.granger import GrangerOptions
from causalcli.commands.granger.prepared import PreparedSeries
from causalcli.commands.granger.warnings import corrections, reason, warnings
from causalcli.commands.shared.estimate import Estimate, in_order, sign_of, undirected
from causalcli.errors import InputError
from causalcli.graph.mixed import ordered
from causalcli.limits.time import DRAWN_LAG_PAIRS
from causalcli.methods.changing.regression import ChangingFit, Penalties, changing_regression
from causalcli.methods.changing.segments import Segments
from causalcli.methods.temporal.links import Dynamics, Link
from causalcli.prepare.context import context_of
from causalcli.results import Edge, Graph, Node
from causalcli.stats.diagnostics import standardized
from causalcli.stats.distributions import critical_value
from causalcli.table import Table

_BLOCKS = 8
_FEWEST_PER_BLOCK = 20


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
    has_domains, names = context_of(table, context)[0].has_domains, prepared.series.names
    cells, features, residuals = _in_context_order(prepared, dynamics)
    segments = Segments.of_domains(cells) if has_domains else Segments.in_time(cells)
    passing = _passing(cells, features[len(names) :].T, residuals)
    penalties, changing = Penalties.usual(len(cells), len(names)), {}
    edges = {(edge.source, edge.target, edge.lag): edge for edge in graph.edges}
    for target, parents in enumerate(_parents(prepared, dynamics, passing)):
        progress.report("Looking for changes", target / len(names))
        fit = changing_regression(features[[target]], [features[[cause]] for cause in parents], segments, penalties)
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


def _in_context_order(prepared: PreparedSeries, dynamics: Dynamics) -> tuple[Floats, Floats, Floats]:
    """Of the n rows with a context: its cells (n,), the standardized causes (causes, n) and the residuals (n, p)."""
    series = prepared.series
    assert series.context is not None
    cells = series.context[dynamics.rows]
    order = np.argsort(cells, kind="stable")[: np.count_nonzero(~np.isnan(cells))]
    if len(order) < 2 * _FEWEST_PER_BLOCK or not np.ptp(cells[order]):
        raise InputError(
            f"To see a change, --context needs two values or more, and {2 * _FEWEST_PER_BLOCK} rows that have one and "
            "all their lags. Name another column, or leave it out."
        )
    # Only cycles are taken out, since a trend or a shift is a change.
    values = replace(prepared.deterministic, degree=0, shifts=()).removed(series.values)
    scaled = series.holding(np.where(np.isnan(values), np.nan, standardized(values).values))
    causes = scaled.lagged(dynamics.lags, dynamics.rows[order]).reshape(len(order), -1)
    return cells[order], np.ascontiguousarray(causes.T), dynamics.residuals[order]


def _passing(cells: Floats, pasts: Floats, residuals: Floats) -> list[tuple[int, int]]:
    """Each series' strongest further cause within blocks of the context. One that changes sign shows only so."""
    (rows, size), blocks = residuals.shape, int(np.clip(len(cells) // _FEWEST_PER_BLOCK, 2, _BLOCKS))
    cuts = sorted(set(np.searchsorted(cells, cells[np.arange(1, blocks) * rows // blocks]).tolist()) - {0})
    evidence = np.zeros((pasts.shape[1], size))
    for past, left in zip(np.split(pasts, cuts), np.split(residuals, cuts), strict=True):
        evidence += (standardized(past).values.T @ standardized(left).values) ** 2 / len(past)
    bar = critical_value(0.001 / evidence.size, len(cuts) + 1)
    return [(size + cause, k) for k, cause in enumerate(evidence.argmax(axis=0).tolist()) if evidence[cause, k] > bar]


def _parents(prepared: PreparedSeries, dynamics: Dynamics, passing: list[tuple[int, int]]) -> list[list[int]]:
    """For each series: its own last value, its causes, and those that show only in parts of the context."""
    size = prepared.series.size
    parents = [{size + target} for target in range(size)]
    for link in dynamics.links:
        further = bool(link.on_change) and link.lag < dynamics.lags
        parents[link.target] |= {link.lag * size + link.source, (link.lag + further) * size + link.source}
    for cause, target in passing:
        if not prepared.rules.forbidden[cause % size, target]:
            parents[target].add(cause)
    return [sorted(own) for own in parents]


def _varying(names: list[str], fit: ChangingFit, target: int, cause: int, place: int) -> Edge:
    """A link that shows only because its weight varies has no one weight. `place` is that of the cause in the fit."""
    (lag, source), size = divmod(cause, len(names)), fit.changes[place].size
    strength, p_value = float(size / np.hypot(1, size)), fit.needs[place].p_value
    return Edge(names[source], names[target], lag=lag, oriented_by="time", strength=strength, p_value=p_value)
