"""`changes`: which mechanisms change with a context, how, and when."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Mask
from causalcli.commands.changes import ChangesOptions
from causalcli.commands.changes.results import Changes, ChangesPicture
from causalcli.commands.orient import OrientOptions
from causalcli.commands.shared.context import change_summary, drivers_of, likeliest_parents, oriented
from causalcli.errors import InputError, Note, listed, listed_pairs
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import Pdag, cpdag
from causalcli.graph.mixed import ordered, pairs_in
from causalcli.graph.walks import ancestors
from causalcli.limits import CONTEXT_LAGGED_CAUSES
from causalcli.methods.changing.design import Segments
from causalcli.methods.changing.forces import change_points_of, driving_forces
from causalcli.methods.changing.regression import ChangingFit, ContextRows
from causalcli.methods.changing.search import ChangingSearch, sample_of
from causalcli.prepare.context import Context, Pooling, context_of, lagged_rows, pool
from causalcli.prepare.prepared import refuse_foreign_nodes
from causalcli.prepare.series import series_of
from causalcli.results import Graph, Knowledge
from causalcli.stats.time.series import Series
from causalcli.table import Table

SECOND_FORCE = 0.1
"""A second curve is reported if it explains this share of a change."""
SLIGHT_JUMP = 0.05
DOWNSTREAM_LEVEL = 0.01


@dataclass(frozen=True)
class System:
    """The first variables of `rows` have mechanisms, with these `parents`. Any others are their pasts, lag by lag."""

    rows: ContextRows
    context: Context
    names: Sequence[str]
    parents: Sequence[Sequence[int]]
    undirected: Mask
    """The links within a step, (p, p), that could point the other way and fit as well."""
    as_filed: Sequence[str]
    settings: Mapping[str, Any]
    warnings: tuple[Note, ...]

    def label(self, cause: int) -> str:
        lag, variable = divmod(cause, len(self.names))
        return f"{self.names[variable]}[t-{lag}]" if lag else self.names[variable]


def changes(table: Table, options: ChangesOptions, rng: Generator) -> Changes:
    if options.context is None:
        raise InputError("Name the column of times or domains with --context, as in --context date.")
    lagged = options.lags is not None or (options.graph is not None and any(edge.lag for edge in options.graph.edges))
    system = (_lagged_system if lagged else _static_system)(table, options, rng)
    rows, context, names = system.rows, system.context, system.names
    fits = {node: fit for node, own in enumerate(system.parents) if (fit := rows.fit(node, own)).changes}
    unordered = context.column.kind == "category"
    points = {node: [] if unordered else change_points_of(fit, rows.cells) for node, fit in fits.items()}
    segments = rows.segments
    if not context.has_domains:
        segments, fits = _refitted_with_steps(system, fits, points)
    forces, mechanisms = {}, {}
    for node in sorted(fits, key=lambda node: -fits[node].size):
        points[node] = _visible(fits[node], points[node])
        forces[names[node]], mechanisms[names[node]] = _force_and_summary(system, node, fits[node], points[node])
    downstream = _downstream(system, fits)
    moments = rows.cells[segments.starts + segments.counts // 2]
    result = Changes(
        command="changes",
        rows=rows.count,
        settings=system.settings,
        warnings=(*system.warnings, *open_link_warnings(system.undirected, list(fits), names)),
        context=context.values(moments),
        forces=forces,
        mechanisms=mechanisms,
        downstream=downstream,
        steady=[name for name in system.as_filed if name not in forces and name not in downstream],
        shared_drivers=drivers_of(fits, names),
    )
    if not options.plot:
        return result
    # Time is drawn by rows, so that a long gap does not squeeze them all into two corners.
    places = range(len(segments)) if context.has_domains else (segments.starts + segments.counts / 2).tolist()
    jumps = {names[node]: [] if context.has_domains else own for node, own in points.items()}
    return replace(result, picture=ChangesPicture(result, context.has_domains, list(places), jumps))


def _static_system(table: Table, asked: ChangesOptions, rng: Generator) -> System:
    """The causes are those of --graph, as far as it has arrows, and otherwise those that `orient` favours."""
    for flag in asked.asked(("time", "panel", "long")):
        raise InputError(f"{flag} is for a time series. Add --lags, or leave it out.")
    options = asked.to(OrientOptions)
    if options.graph is not None:
        graph = _without_context(options.graph, options.context)
        known = options.knowledge or Knowledge()
        arrows = tuple((edge.source, edge.target) for edge in graph.edges if edge.type == "-->")
        options = replace(options, graph=graph, knowledge=replace(known, required=(*known.required, *arrows)))
    pooled = pool(table, options.to(Pooling, cluster=asked.cluster), rng)
    estimate = oriented(pooled, options, rng)
    return System(
        pooled.rows,
        pooled.context,
        pooled.names[:-1],
        likeliest_parents(pooled, estimate),
        estimate.graph.undirected[:-1, :-1],
        [name for name in pooled.as_filed if name != pooled.context.name],
        {**estimate.settings, **pooled.notes},
        pooled.warnings,
    )


def _lagged_system(table: Table, options: ChangesOptions, rng: Generator) -> System:
    """Causes in the same step are sought too, or a change would seem to strike all that it reaches within a step."""
    assert options.context is not None
    if options.knowledge is not None:
        raise InputError("--knowledge cannot go with lags here. Leave it out, or give the causes with --graph.")
    if options.cluster:
        raise InputError("--cluster is for rows without lags. In a time series, name the units with --panel.")
    context, table = context_of(table, options.context)
    if options.time is None and options.long is None and not context.has_domains and _once_each(table, options):
        options = replace(options, time=context.name)
    series = series_of(table, options)
    graph = None if options.graph is None else _without_context(options.graph, context.name)
    lags = _lags(series, options.lags, graph)
    rows = lagged_rows(series, context, lags, options.alpha, rng)
    constraints = _lagged_constraints(series, rows.may_change, graph)
    dag = ChangingSearch(rows, constraints, rng).best_dag(constraints, rng)
    parents = [np.flatnonzero(dag[:-1, node]).tolist() for node in range(series.size)]
    undirected = _open_links(dag, constraints, series.size)
    reason = f"Causes up to lag {lags}, with a level, slopes and noise that may change with {context.name!r}."
    settings = {"method": "order", "context": context.name, "lags": lags, "reason": reason, **series.notes}
    warnings, steps = series.warnings, len(series.rows(lags))
    if missing := steps - len(series.complete_rows(lags)):
        text = f"{missing:,} of the {steps:,} steps have gaps in them or their lags, which were filled by draws."
        warnings += (Note("imputed-steps", text, steps=missing),)
    return System(rows, context, series.names, parents, undirected, series.as_filed, settings, warnings)


def _without_context(graph: Graph, context: str | None) -> Graph:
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


def _open_links(dag: Mask, constraints: Constraints, size: int) -> Mask:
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
    if lags * series.size > CONTEXT_LAGGED_CAUSES:
        raise InputError(
            f"{series.size} series at {lags} lags make over {CONTEXT_LAGGED_CAUSES} causes. "
            "Use fewer --lags or --columns."
        )
    return lags


def _lagged_constraints(series: Series, present: Mask, graph: Graph | None) -> Constraints:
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


def open_link_warnings(undirected: Mask, changing: Sequence[int], names: Sequence[str]) -> Iterator[Note]:
    if pairs := sorted({ordered(a, b) for a in changing for b in np.flatnonzero(undirected[a]).tolist()}):
        text = (
            f"The data does not show which way these links point, so a change at one end may be the other's: "
            f"{listed_pairs(pairs, names)}. If you know, say so with --graph."
        )
        yield Note("open-links", text, [names[k] for k in np.unique(pairs)])


def _refitted_with_steps(
    system: System, fits: dict[int, ChangingFit], points: Mapping[int, list[int]]
) -> tuple[Segments, dict[int, ChangingFit]]:
    """Each mechanism fitted again with steps at its own jumps and at no other's, so that curves are sharp and plain."""
    every = sorted({row for rows in points.values() for row in rows})
    segments, sharper = Segments.in_time(system.rows.cells, every, system.rows.segments.cycles), {}
    for node, fit in fits.items():
        others = [k for k, row in enumerate(every) if row not in points[node]]
        own = replace(segments, basis=np.delete(segments.basis, others, axis=1))
        again = replace(system.rows, segments=own).fit(node, system.parents[node])
        sharper[node] = again if again.changes else _on_segments(fit, segments)
    return segments, sharper


def _on_segments(fit: ChangingFit, new: Segments) -> ChangingFit:
    old = fit.segments
    moved = {part: change._replace(curve=new.means(old.per_row(change.curve))) for part, change in fit.changes.items()}
    return replace(fit, segments=new, changes=moved, noise=new.means(old.per_row(fit.noise)))


def _visible(fit: ChangingFit, points: list[int]) -> list[int]:
    """The change points at which the refitted mechanism still jumps."""
    curves = driving_forces(fit)[0]
    jumps = np.linalg.norm(np.diff(curves)[:, np.searchsorted(fit.segments.starts, points) - 1], axis=0)
    return [row for row, jump in zip(points, jumps.tolist(), strict=True) if jump > SLIGHT_JUMP * fit.size]


def _force_and_summary(
    system: System, node: int, fit: ChangingFit, points: list[int]
) -> tuple[list[float], dict[str, Any]]:
    context, cells = system.context, system.rows.cells
    labels = [system.label(parent) for parent in system.parents[node]]
    curves, shares = driving_forces(fit)
    summary = change_summary(fit, labels, context, cells) | {"causes": labels, "explained": float(shares[0])}
    if context.column.kind != "category":
        steps = np.diff(curves[0])[np.searchsorted(fit.segments.starts, points) - 1].tolist()
        summary["jumps"] = [{"at": at, "by": by} for at, by in zip(context.values(cells[points]), steps, strict=True)]
    if shares[1] >= SECOND_FORCE:
        summary["second"] = {"explained": float(shares[1]), "force": curves[1].round(6).tolist()}
    return curves[0].round(6).tolist(), summary


def _downstream(system: System, fits: Mapping[int, ChangingFit]) -> dict[str, list[str]]:
    """The variables whose marginal law changes though their mechanism holds, each with its changing ancestors."""
    size, sample = len(system.names), sample_of(system.rows)
    arrows = np.zeros((size, size), dtype=bool)
    for node, parents in enumerate(system.parents):
        arrows[[parent % size for parent in parents], node] = True
    found = {}
    for name in system.as_filed:
        node = system.names.index(name)
        sources = sorted(ancestors(arrows, [node]) & fits.keys(), key=lambda source: -fits[source].size)
        past = [parent for parent in system.parents[node] if parent % size == node]
        if sources and node not in fits and sample.fit(node, past).p_value < DOWNSTREAM_LEVEL:
            found[name] = [system.names[source] for source in sources]
    return found
