"""`root-cause`: from two periods of a table to the variables whose mechanisms broke."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats
from causalcli.commands.root_cause import LEVEL, Change, Origin, RootCause, RootCauseOptions
from causalcli.errors import InputError, Note, listed, refuse_unknown, require_rows
from causalcli.graph.mixed import MixedGraph
from causalcli.graph.walks import walk
from causalcli.limits.incidents import INCIDENT_CELLS, INCIDENT_METRICS, PLOTTED_ORIGINS, RANKED_ORIGINS
from causalcli.methods.incidents import Blame, Periods, blame, onset
from causalcli.prepare.roles import mark_times, reasons_to_set_aside
from causalcli.prepare.time_grid import Key
from causalcli.results import Graph
from causalcli.table import Table

FEWEST_NORMAL_ROWS = 10


@dataclass(frozen=True)
class IncidentPicture:
    result: RootCause
    courses: list[tuple[Floats, Floats]]
    """The normal and the incident's cells of each of the first origins."""


def root_cause(table: Table, options: RootCauseOptions, rng: Generator) -> RootCause:
    parts = [table] if options.baseline is None else [options.baseline, table]
    width = max(len(part.columns) for part in parts)
    if width > INCIDENT_METRICS or width * sum(part.rows for part in parts) > INCIDENT_CELLS:
        limit = f"{INCIDENT_METRICS:,} columns and {INCIDENT_CELLS:,} cells"
        raise InputError(f"The limit for an incident is {limit}. Choose some with --columns, or a shorter baseline.")
    table, time = _in_time(table, options.time)
    if options.baseline is None:
        earlier = _rows_before(options.since or "", time, table.rows)
        baseline, table = (Table.of(cells, table.columns) for cells in np.split(table.values(), [earlier]))
        time = time and replace(time, cells=time.cells[earlier:])
    else:
        baseline, earlier = _in_time(options.baseline, options.time)[0], 0
    require_rows(baseline.rows, FEWEST_NORMAL_ROWS, "the normal period")
    names, before, during, notes = _aligned(baseline, table)
    if options.outcome is not None:
        refuse_unknown([options.outcome], names, "--outcome")
    symptom = None if options.outcome is None else names.index(options.outcome)
    periods = Periods.of(before, during)
    graph, nodes = (periods.graph(rng), names) if options.graph is None else _given(options.graph, names)
    if absent := nodes[len(names) :]:
        notes.append(Note("unmeasured", f"The data has no column for {listed(absent)} of --graph.", absent))
    found = blame(periods, graph, options.graph is not None, symptom)
    # Among equal scores, as of copies, the order of the names decides.
    order = np.argsort(-found.scores, kind="stable")[:RANKED_ORIGINS].tolist()
    ranking = []
    for node in (node for node in order if found.scores[node] > 0):
        start = onset(periods.residuals(node, found.parents[node]))
        since = f"row {earlier + start + 1}" if time is None else time.spelt(time.cells[start])
        origin = Origin(
            names[node],
            float(found.scores[node]),
            min(float(found.p_values[node]) * len(names), 1.0),
            *_change(periods, found, node, before[:, node], during[:, node], start),
            since=since,
            parents=tuple(names[parent] for parent in found.parents[node]),
            path=None if symptom is None else _path(graph, nodes, node, symptom),
        )
        ranking.append(origin)
    source = "learnt from the normal period" if options.graph is None else "those of --graph"
    asked = {name: getattr(options, name) for name in ("since", "outcome", "time") if options.asked([name])}
    result = RootCause(
        command="root-cause",
        rows=table.rows,
        baseline_rows=baseline.rows,
        settings={**asked, "reason": f"Each column was compared with what its causes predict; these were {source}."},
        warnings=tuple(dict.fromkeys((*(note for part in parts for note in part.warnings), *notes))),
        changed=bool(found.p_values.min() * len(names) < LEVEL),
        ranking=tuple(ranking),
    )
    courses = [(before[:, node], during[:, node]) for node in order[: min(PLOTTED_ORIGINS, len(ranking))]]
    return replace(result, picture=IncidentPicture(result, courses)) if options.plot else result


def _in_time(table: Table, name: str | None) -> tuple[Table, Key | None]:
    """The other columns, with their rows in the order of time or else of the file, and the times."""
    marked = mark_times(table)
    refuse_unknown(filter(None, [name]), table.names, "--time")
    times = [name] if name else marked.names_of("time")
    if not times:
        return table, None
    column, cells = marked.columns[table.names.index(times[0])], marked.cells(times[0])
    if column.problem or column.kind in ("category", "text"):
        raise InputError(column.problem or f"--time needs dates or numbers, and {column.name!r} holds text. Change it.")
    order = np.argsort(cells, kind="stable")[: np.count_nonzero(~np.isnan(cells))]
    rest = table.without({*times, *marked.names_of("time")})
    return Table.of(rest.values()[order], rest.columns), Key(column, cells[order])


def _rows_before(since: str, time: Key | None, rows: int) -> int:
    is_dated = time is not None and time.is_dated
    try:
        if is_dated and not since.replace(".", "", 1).isdigit():
            moment = datetime.fromisoformat(since)
            start = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        else:
            start = float(since)
    except ValueError:
        example = "a time such as '2024-01-31 13:00'" if is_dated else "a number, since the table has no dates"
        raise InputError(f"--since {since!r} must be {example}.") from None
    count = int(np.searchsorted(np.arange(1, rows + 1) if time is None else time.cells, start))
    if not 0 < count < rows:
        first, last = ("row 1", f"row {rows:,}") if time is None else map(time.spelt, time.cells[[0, -1]])
        raise InputError(f"--since {since} must lie within the data, which runs from {first} to {last}.")
    return count


def _aligned(baseline: Table, table: Table) -> tuple[list[str], Floats, Floats, list[Note]]:
    """The metrics of either period, by name, with their cells in each. A category is 1 off its usual level."""
    aside = {name: why for name, why in reasons_to_set_aside(baseline).items() if why not in ("constant", "empty")}
    aside |= dict.fromkeys(table.names_of("text"), "free text")
    names = sorted({*baseline.names, *table.names}.difference(aside))
    if not {*baseline.names}.intersection(table.names, names):
        raise InputError("The data and the normal period have no usable column in common. Check their headers.")
    place, usual, cells = {name: k for k, name in enumerate(names)}, dict[str, str](), []
    for part in (baseline, table):
        cells.append(found := np.full((part.rows, len(names)), np.nan))
        for column, values in zip(part.columns, part.values().T, strict=True):
            if column.name in place and column.levels and (seen := ~np.isnan(values)).any():
                words = np.array(column.levels)[values[seen].astype(np.intp)]
                levels, counts = np.unique(words, return_counts=True)
                found[seen, place[column.name]] = words != usual.setdefault(column.name, levels[counts.argmax()])
            elif column.name in place:
                found[:, place[column.name]] = values
    notes = [Note("set-aside", f"Set aside {listed(sorted(aside))} (ids or text).", aside)] if aside else []
    return names, cells[0], cells[1], notes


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
    marks = np.where(found & found.T, MixedGraph.from_links(found).marks, MixedGraph.from_arrows(found).marks)
    return MixedGraph(marks), nodes


def _change(
    periods: Periods, found: Blame, node: int, before: Floats, during: Floats, start: int
) -> tuple[Change, float | None, float | None]:
    """What changed since the onset, from which figure to which."""
    seen, parents = ~np.isnan(during[start:]), found.parents[node]
    normal = None if np.isnan(before).all() else float(np.nanmean(before))
    incident = float(during[start:][seen].mean()) if seen.any() else None
    if normal is None or incident is None:
        return "appeared" if normal is None else "vanished", normal, incident
    residuals = periods.residuals(node, parents)[start:][seen]
    if found.inherited[node] > 0.9:
        return "inherited", normal, incident
    if residuals.mean() ** 2 > residuals.var():
        return "level", normal, incident
    usual = float(periods.residuals(node, parents, normal=True).std())
    unit = periods.scale[node] * periods.regression(node, parents)[1]
    return "relation" if parents else "spread", float(usual * unit), float(residuals.std() * unit)


def _path(graph: MixedGraph, nodes: Sequence[str], start: int, symptom: int) -> tuple[str, ...] | None:
    """A shortest one that goes against no arrow."""
    steps, onward = graph.arrows | graph.undirected, {symptom: symptom}
    for node in walk([symptom], lambda node: np.flatnonzero(steps[:, node]).tolist()):
        for earlier in np.flatnonzero(steps[:, node]).tolist():
            onward.setdefault(earlier, node)
    return tuple(nodes[k] for k in walk([start], lambda node: [onward[node]])) if start in onward else None
