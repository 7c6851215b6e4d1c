"""`root-cause`: from two periods of a table to the variables whose mechanisms broke."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats
from causalcli.commands.root_cause import LEVEL, Change, Origin, RootCause, RootCauseOptions
from causalcli.commands.root_cause.periods import Metrics, metrics_of
from causalcli.errors import InputError, Note, listed, refuse_unknown
from causalcli.graph.mixed import MixedGraph
from causalcli.graph.walks import walk
from causalcli.limits import INCIDENT_CELLS, INCIDENT_METRICS, PLOTTED_ORIGINS, RANKED_ORIGINS
from causalcli.methods.incidents import Blame, Periods, abnormal_rows, blame_in_time
from causalcli.results import Graph
from causalcli.table import Table


@dataclass(frozen=True)
class IncidentPicture:
    result: RootCause
    courses: list[tuple[Floats, Floats]]
    """The cells of each of the first origins, before the onset and from it on."""


def root_cause(table: Table, options: RootCauseOptions, rng: Generator) -> RootCause:
    parts = [table] if options.baseline is None else [options.baseline, table]
    width = max(len(part.columns) for part in parts)
    if width > INCIDENT_METRICS or width * sum(part.rows for part in parts) > INCIDENT_CELLS:
        limit = f"{INCIDENT_METRICS:,} columns and {INCIDENT_CELLS:,} cells"
        raise InputError(f"The limit for an incident is {limit}. Choose some with --columns, or a shorter baseline.")
    metrics = metrics_of(table, options)
    names, before, during, notes = metrics.names, metrics.before, metrics.during, [*metrics.notes]
    if options.outcome is not None:
        refuse_unknown([options.outcome], names, "--outcome")
    symptom = None if options.outcome is None else names.index(options.outcome)
    periods = Periods.of(before, during)
    graph, nodes = (periods.graph(rng), names) if options.graph is None else _given(options.graph, names)
    if absent := nodes[len(names) :]:
        notes.append(Note("unmeasured", f"The data has no column for {listed(absent)} of --graph.", absent))
    found, spell = blame_in_time(periods, graph, options.graph is not None, symptom, LEVEL / len(names))
    # Among equal scores, as of copies, the order of the names decides.
    order = np.argsort(-found.scores, kind="stable")[:RANKED_ORIGINS].tolist()
    ranking: list[Origin] = []
    for node in (node for node in order if found.scores[node] > 0):
        p_value, halted = min(float(found.p_values[node]) * len(names), 1.0), int(periods.halted[node])
        # What did not break is described over the rows in which the first did.
        follows = p_value >= LEVEL and periods.seen[spell, node].any()
        rows = spell if follows else abnormal_rows(periods.residuals(node, found.parents[node]), spell)
        rows = slice(len(during) - halted, len(during)) if halted else rows
        spell = spell if ranking else rows
        origin = Origin(
            names[node],
            float(found.scores[node]),
            p_value,
            *_change(metrics, periods, found, node, rows),
            since=metrics.when(rows.start),
            parents=tuple(names[parent] for parent in found.parents[node]),
            path=None if symptom is None else _path(graph, nodes, node, symptom),
        )
        ranking.append(origin)
    source = "learnt from the normal period" if options.graph is None else "those of --graph"
    asked = {name: getattr(options, name) for name in ("since", "outcome", "time") if options.asked([name])}
    result = RootCause(
        command="root-cause",
        rows=len(during),
        baseline_rows=len(before),
        settings={**asked, "reason": f"Each column was compared with what its causes predict; these were {source}."},
        warnings=tuple(dict.fromkeys((*(note for part in parts for note in part.warnings), *notes))),
        changed=bool(found.p_values.min() * len(names) < LEVEL),
        ranking=tuple(ranking),
    )
    around, length = len(before) + spell.start, spell.stop - spell.start
    cells = np.vstack([part[:, order[: min(PLOTTED_ORIGINS, len(ranking))]] for part in (before, during)]).T
    courses = [(each[:around][-max(3 * length, 60) :], each[around:][: max(2 * length, 20)]) for each in cells]
    return replace(result, picture=IncidentPicture(result, courses)) if options.plot else result


def _given(graph: Graph, names: list[str]) -> tuple[MixedGraph, list[str]]:
    """With its unmeasured nodes after the columns. Lags are ignored, and an edge without a cause is open."""
    nodes = list(dict.fromkeys([*names, *(node.id for node in graph.nodes)]))
    if not any(node.id in names for node in graph.nodes):
        refuse_unknown((node.id for node in graph.nodes), names, "--graph")
    place, found = {name: k for k, name in enumerate(nodes)}, np.zeros((len(nodes),) * 2, dtype=bool)
    for edge in graph.edges:
        if edge.source != edge.target and edge.type != "<->":
            found[place[edge.source], place[edge.target]] = True
            found[place[edge.target], place[edge.source]] |= edge.type in ("---", "o-o")
    return MixedGraph.from_pdag(found & ~found.T, found & found.T), nodes


def _change(
    metrics: Metrics, periods: Periods, found: Blame, node: int, rows: slice
) -> tuple[Change, float | None, float | None]:
    """What changed in these rows, from which figure to which."""
    before, during, parents = metrics.before[:, node], metrics.during[rows, node], found.parents[node]
    seen = ~np.isnan(during)
    normal = None if np.isnan(before).all() else float(np.nanmean(before))
    incident = float(during[seen].mean()) if seen.any() else None
    if normal is None or incident is None:
        return "appeared" if normal is None else "vanished", normal, incident
    if metrics.names[node] in metrics.usual:
        return "category", normal, incident
    if periods.halted[node]:
        return "stuck", normal, incident
    residuals = periods.residuals(node, parents)[rows][seen]
    if found.inherited[node] > 0.9 or (parents and np.mean(residuals**2) < 2):
        return "inherited", normal, incident
    unit = periods.scale[node] * periods.regression(node, parents)[1]
    # Where its causes moved and it did not, its own mean says nothing.
    if residuals.mean() ** 2 > residuals.var() and (incident - normal) / (residuals.mean() * unit) > 0.5:
        return "level", normal, incident
    usual = float(periods.residuals(node, parents, normal=True).std())
    return "relation" if parents else "spread", float(usual * unit), float(np.mean(residuals**2) ** 0.5 * unit)


def _path(graph: MixedGraph, nodes: Sequence[str], start: int, symptom: int) -> tuple[str, ...] | None:
    """A shortest one that goes against no arrow."""
    steps, onward = graph.arrows | graph.undirected, {symptom: symptom}
    for node in walk([symptom], lambda node: np.flatnonzero(steps[:, node]).tolist()):
        for earlier in np.flatnonzero(steps[:, node]).tolist():
            onward.setdefault(earlier, node)
    return tuple(nodes[k] for k in walk([start], lambda node: [onward[node]])) if start in onward else None
