"""The mechanisms that `changes` follows: each variable with its causes, at one moment or over lags."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.commands.changes import ChangesOptions
from causalcli.commands.orient import OrientOptions
from causalcli.commands.shared.context import likeliest_parents, oriented
from causalcli.errors import InputError, listed, listed_pairs
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import cpdag
from causalcli.graph.meek import Pdag
from causalcli.graph.mixed import ordered, pairs_in
from causalcli.methods.changing.prewhitening import less_their_past
from causalcli.methods.changing.rows import Rows, features_of, loosened, outlying
from causalcli.methods.changing.search import Search
from causalcli.prepare.context import FEWEST_ROWS, MOST_CELLS, Context, Pooling, context_of, pool
from causalcli.prepare.prepared import refuse_foreign_nodes
from causalcli.prepare.series import series_of
from causalcli.results import Graph, Knowledge
from causalcli.stats.diagnostics import has_point_mass
from causalcli.stats.time.series import Series
from causalcli.table import Table

MOST_PASTS = 600


@dataclass(frozen=True)
class System:
    """The first variables of `rows` have mechanisms. Any others are their pasts, lag by lag."""

    rows: Rows
    names: Sequence[str]
    parents: Sequence[Sequence[int]]
    context: Context
    cells: Floats
    """The context of each row."""
    as_filed: Sequence[str]
    settings: Mapping[str, Any]
    warnings: tuple[str, ...]

    def label(self, cause: int) -> str:
        lag, variable = divmod(cause, len(self.names))
        return f"{self.names[variable]}[t-{lag}]" if lag else self.names[variable]


def system_of(table: Table, asked: ChangesOptions, rng: Generator) -> System:
    """The causes are those of --graph, as far as it has arrows, and otherwise those that `orient` favours."""
    for flag in asked.asked(("time", "panel", "long")):
        raise InputError(f"{flag} is for a time series. Add --lags, or leave it out.")
    options = asked.to(OrientOptions)
    if options.graph is not None:
        graph = without_context(options.graph, options.context)
        known = options.knowledge or Knowledge()
        arrows = tuple((edge.source, edge.target) for edge in graph.edges if edge.type == "-->")
        options = replace(options, graph=graph, knowledge=replace(known, required=(*known.required, *arrows)))
    pooled = pool(table, options.to(Pooling), rng)
    finding, study = oriented(pooled, options, rng), pooled.study
    parents = likeliest_parents(pooled, finding)
    changing = [node for node in range(pooled.size) if pooled.rows.fit(node, parents[node]).changes]
    return System(
        pooled.rows,
        study.names[:-1],
        parents,
        pooled.context,
        pooled.cells,
        [name for name in study.as_filed if name != pooled.context.name],
        {**finding.settings, **study.notes},
        (*study.warnings, *doubts(finding.graph.undirected[:-1, :-1], changing, study.names)),
    )


def doubts(undirected: Mask, changing: Sequence[int], names: Sequence[str]) -> Iterator[str]:
    """A warning, if a link at a changing variable could point either way."""
    if pairs := sorted({ordered(a, b) for a in changing for b in np.flatnonzero(undirected[a]).tolist()}):
        yield (
            f"The data does not show which way these links point, so a change at one end may be the other's: "
            f"{listed_pairs(pairs, names)}. If you know, say so with --graph."
        )


def without_context(graph: Graph, context: str | None) -> Graph:
    """What changes is always judged afresh, whatever a stored graph says of it."""
    same_step: TopologicalSorter[str] = TopologicalSorter()
    for edge in graph.edges:
        if edge.type == "-->" and not edge.lag:
            same_step.add(edge.target, edge.source)
    try:
        same_step.prepare()
    except CycleError as cycle:
        raise InputError(
            f"The arrows of --graph form a cycle through {listed(cycle.args[1][1:])}. Remove one."
        ) from None
    nodes = tuple(node for node in graph.nodes if node.id != context and node.role != "context")
    kept = {node.id for node in nodes}
    return replace(graph, nodes=nodes, edges=tuple(edge for edge in graph.edges if {edge.source, edge.target} <= kept))


def lagged_system_of(table: Table, options: ChangesOptions, rng: Generator) -> System:
    """Causes in the same step are sought too, or a change would seem to strike all that it reaches within a step."""
    assert options.context is not None
    if options.knowledge is not None:
        raise InputError("--knowledge cannot go with lags here. Leave it out, or give the causes with --graph.")
    context, table = context_of(table, options.context)
    if options.time is None and options.long is None and not context.has_domains and _once_each(table, options):
        options = replace(options, time=context.name)
    series = series_of(table, options)
    graph = None if options.graph is None else without_context(options.graph, context.name)
    lags = _lags(series, options.lags, graph)
    steps = series.rows(lags)
    assert series.context is not None
    steps = steps[~np.isnan(series.context[steps])]
    steps = steps[np.lexsort((series.units[steps], series.context[steps]))]
    steps = steps[:: -(-len(steps) * series.size * (lags + 1) // MOST_CELLS)]
    values, cells = series.lagged(lags, steps).reshape(len(steps), -1), series.context[steps]
    numbers = [column.kind != "category" for column in series.columns * (lags + 1)]
    values[:, numbers] = loosened(values[:, numbers], rng)[0]
    segments = context.segments(cells, less_their_past(values, cells, series.size))
    continuous = np.array([not has_point_mass(column) for column in values.T])
    values[outlying(values, segments) & continuous] = np.nan
    present = np.arange(values.shape[1]) < series.size
    rows = Rows(*features_of(values, series.columns * (lags + 1)), segments, continuous, present, options.alpha)
    constraints = _constraints(series, present, graph)
    dag = Search.over(rows, rng).best_dag(constraints, rng)
    unsure = doubts(_open_links(dag, constraints, series.size), np.flatnonzero(dag[-1]).tolist(), series.names)
    reason = f"Causes up to lag {lags}, with a level, slopes and noise that may change with {context.name!r}."
    return System(
        rows,
        series.names,
        [np.flatnonzero(dag[:-1, node]).tolist() for node in range(series.size)],
        context,
        cells,
        series.as_filed,
        {"method": "order", "context": context.name, "lags": lags, "reason": reason, **series.notes},
        (*series.warnings, *_gaps(series, lags), *unsure),
    )


def _gaps(series: Series, lags: int) -> list[str]:
    whole, steps = len(series.complete_rows(lags)), len(series.rows(lags))
    told = f"{steps - whole:,} of the {steps:,} steps have gaps in them or their lags, which were filled by draws."
    return [told] if whole < steps else []


def _open_links(dag: Mask, constraints: Constraints, size: int) -> Mask:
    """The links within a step, (size, size), that could point the other way and fit as well."""
    pdag, known = Pdag(cpdag(dag)), dag.copy()
    known[:size, :size] = constraints.required[:size, :size]
    pdag.orient(dict.fromkeys(pairs_in(known & pdag.graph.undirected), "knowledge"))
    pdag.close()
    return pdag.graph.undirected[:size, :size]


def _once_each(table: Table, options: ChangesOptions) -> bool:
    """Whether the context can be the time: it tells each unit's rows apart."""
    keys = table.only((options.context, options.panel))
    return len(np.unique(keys.values(), axis=0)) == table.rows


def _lags(series: Series, asked: int | None, graph: Graph | None) -> int:
    drawn = 0 if graph is None else max((edge.lag or 0 for edge in graph.edges), default=0)
    if asked is not None and asked < drawn:
        raise InputError(f"--graph has a lag of {drawn}, which is more than --lags {asked}. Leave --lags out.")
    lags = asked or max(drawn, 1)
    if lags * series.size > MOST_PASTS:
        raise InputError(
            f"{series.size} series at {lags} lags make over {MOST_PASTS} causes. Use fewer --lags or --columns."
        )
    if (steps := len(series.rows(lags))) < FEWEST_ROWS:
        raise InputError(f"Only {steps} steps have {lags} before them, and {FEWEST_ROWS} are needed. Use fewer --lags.")
    return lags


def _constraints(series: Series, present: Mask, graph: Graph | None) -> Constraints:
    """Nothing causes the past. A series may always follow its own past, whether or not a graph says so."""
    later = present[:, None] & ~present
    forbidden = np.tile(~present, (len(present), 1))
    required = np.zeros_like(later)
    if graph is None:
        return Constraints(forbidden, required, later)
    refuse_foreign_nodes(graph, series.names, series.unused)
    own_past = np.arange(len(present))[:, None] % series.size == np.arange(len(present))
    allowed = own_past & later.T
    for edge in graph.edges:
        source = series.names.index(edge.source) + (edge.lag or 0) * series.size
        target = series.names.index(edge.target)
        allowed[source, target] = True
        (required if edge.type == "-->" or edge.lag else allowed.T)[source, target] = True
    if not any(edge.lag for edge in graph.edges):
        allowed |= later.T
    return Constraints(forbidden | ~allowed, required, later)
