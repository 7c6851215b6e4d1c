"""An effect in a lagged graph: the response to a nudge, over the steps that follow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress, product

import numpy as np

from causalcli.arrays import Mask
from causalcli.commands.effect import EffectOptions
from causalcli.commands.effect.plan import NO_EFFECT, answer, as_evidence, may_hide_a_cause, overall, points, spelt
from causalcli.commands.effect.results import Case, Effect, EffectPicture, Point
from causalcli.errors import InputError, listed
from causalcli.graph.walks import ancestors, descendants, topological_order
from causalcli.methods.effects.impulse_response import ImpulseResponse, response
from causalcli.options import Arranging
from causalcli.prepare.series import series_of
from causalcli.results import Edge, Graph
from causalcli.stats.time.deterministic import DeterministicTerms, deterministic_terms
from causalcli.stats.time.series import Series
from causalcli.table import Column, Table

MOST_OPEN_EDGES = 6
MOST_TERMS = 6000
"""Series that bear on the effect, times lags."""
_NOTABLE = 0.1
"""A correlation within a step below this is not worth a warning, however sure."""


def lagged_effect(table: Table, graph: Graph, options: EffectOptions) -> Effect:
    assert options.cause and options.outcome
    edges, carriers = _bearing([as_evidence(edge) for edge in graph.edges], options.cause, options.outcome)
    _refuse_changing(graph, edges)
    series = _series(table, graph, options, edges)
    deterministic = deterministic_terms(series)
    # A curved trend would take up the very wandering that carries the effect.
    deterministic = replace(deterministic, degree=1) if deterministic.unit_root.any() else deterministic
    series = series.holding(deterministic.removed(series.values))
    x, y = series.names.index(options.cause), series.names.index(options.outcome)
    lines = [edge for edge in edges if edge.type == "---" and not edge.lag]
    unbounded, provided = _hidden_causes(graph, edges, lines)
    ways = _directed(edges, lines, series.names) if len(lines) <= MOST_OPEN_EDGES else ()
    cases, fits = _cases(series, ways, x, y, provided, trended=deterministic.degree > 0)
    span = (
        {"steps": max(len(fit.steps.values) for fit in fits) - 1, "fades": all(f.fades for f in fits)} if fits else {}
    )
    result = answer(options, cases, [spelt(edge) for edge in lines], unbounded, _meaning(series, x, y, span))
    doubts = (*_doubts(graph, series, fits, edges, carriers), *_drift(series, deterministic, carriers))
    return replace(
        result,
        rows=fits[0].rows if fits else len(series.values),
        settings={"method": "response", "graph": "lagged", **span, **series.notes},
        warnings=(*series.warnings, *doubts),
        picture=_picture(result, cases, series) if options.plot else None,
    )


def _refuse_changing(graph: Graph, edges: Sequence[Edge]) -> None:
    contexts = {node.id for node in graph.nodes if node.role == "context"}
    if changing := sorted({edge.target for edge in edges if edge.source in contexts}):
        raise InputError(
            f"The mechanism of {listed(changing)} changes with {listed(sorted(contexts))}, so there is no one "
            "response. Find the graph and the effect within one domain or span of time."
        )


def _cases(
    series: Series,
    ways: Iterable[tuple[tuple[str, ...], Mask]],
    x: int,
    y: int,
    provided: tuple[str, ...],
    trended: bool,
) -> tuple[list[Case], list[ImpulseResponse]]:
    """A case for each way to direct the edges, and the distinct responses among them."""
    cases, by_paths = [], dict[bytes, ImpulseResponse]()
    for assuming, mask in ways:
        if not (passing := _passing(mask, x, y)).any():
            cases.append(replace(NO_EFFECT, assuming=assuming))
            continue
        if (paths := np.packbits(passing).tobytes()) not in by_paths:
            by_paths[paths] = response(series, mask, x, y, trended)
        cases.append(replace(_case(by_paths[paths]), assuming=(*assuming, *provided)))
    return cases, list(by_paths.values())


def _meaning(series: Series, x: int, y: int, span: Mapping[str, int]) -> str:
    what = "the change per step of " if series.notes.get("difference") else ""
    steps = "the steps" if span.get("fades", True) else f"the {span['steps']} steps"
    return (
        f"The change in {what}{_named(series.columns[y])}, summed over {steps} that follow, "
        f"when {what}{_named(series.columns[x])} is raised by 1 at one step.{_step_length(series)}"
    )


def _bearing(edges: Sequence[Edge], cause: str, outcome: str) -> tuple[list[Edge], set[str]]:
    """The series that may carry the effect, and the edges that may point into them."""
    names = sorted({cause, outcome, *(name for edge in edges for name in (edge.source, edge.target))})
    position, leads = {name: k for k, name in enumerate(names)}, np.zeros((len(names),) * 2, dtype=bool)
    for edge in edges:
        a, b = position[edge.source], position[edge.target]
        leads[a, b] |= edge.type != "<->"
        leads[b, a] |= _is_open(edge) and not edge.type.endswith(">")
    carriers = {names[k] for k in descendants(leads, [position[cause]]) & ancestors(leads, [position[outcome]])}
    kept = [e for e in edges if e.target in carriers or (e.source in carriers and _is_open(e))]
    return kept, carriers


def _is_open(edge: Edge) -> bool:
    return edge.type != "-->" and not edge.lag


def _series(table: Table, graph: Graph, options: EffectOptions, edges: Sequence[Edge]) -> Series:
    """Those that the question or the edges name, read as they were when the graph was found."""
    series = series_of(table, options.to(Arranging, difference=graph.settings.get("difference") is True))
    if (step := graph.settings.get("step")) and series.step and step != series.step:
        raise InputError(f"The graph's step is {step} and the data's is {series.step}. Find the graph on this data.")
    if graph.settings.get("units") and not options.panel and not series.step:
        raise InputError("The graph was found in a panel. Name the column of its units with --panel.")
    needed = {*filter(None, (options.cause, options.outcome)), *(n for e in edges for n in (e.source, e.target))}
    if lacking := sorted(needed.difference(series.names)):
        raise InputError(f"The effect rests on {listed(lacking)}, for which the data has no usable series. Add it.")
    return series.select([k for k, name in enumerate(series.names) if name in needed])


def _hidden_causes(graph: Graph, edges: Sequence[Edge], lines: Sequence[Edge]) -> tuple[str | None, tuple[str, ...]]:
    """Why the refitted weights may not be the effects, and what must hold if they are."""
    if suspect := [spelt(e) for e in edges if e.verdict == "neither" or (e.type != "-->" and e not in lines)]:
        return may_hide_a_cause(suspect), ("no hidden cause biases an edge",)
    if len(lines) > MOST_OPEN_EDGES:
        return f"It depends on the directions of {len(lines)} edges within a step, which are too many to try.", ()
    if edges and graph.settings.get("common_factor"):
        why = "A hidden factor moves most series at once. If it has memory, it passes for effects among them."
        return why, ("the common factor has no memory",)
    return None, ()


def _directed(edges: Sequence[Edge], lines: Sequence[Edge], names: list[str]) -> Iterator[tuple[tuple[str, ...], Mask]]:
    """Each way to direct the lines without a cycle in one step, as a mask indexed [lag, target, source]."""
    # An effect of a series' change is one of its level at two lags.
    terms = [
        ((edge.lag or 0) + further, names.index(edge.target), names.index(edge.source))
        for edge in edges
        if edge.type == "-->" or (edge.lag and edge.type != "<->")
        for further in range(1 + bool(edge.extra.get("on_change")))
    ]
    lags = max((term[0] for term in terms), default=0)
    if (lags + 1) * len(names) > MOST_TERMS:
        raise InputError(
            f"{len(names)} series at {lags} lags bear on the effect, past the limit of {MOST_TERMS:,} terms."
        )
    arrows = np.zeros((max(lags, 1) + 1, len(names), len(names)), dtype=bool)
    for term in terms:
        arrows[term] = True
    if len(topological_order(arrows[0])) < len(names):
        raise InputError("The graph has a cycle within one step, which no regression can fit. Remove one of its edges.")
    for ways in product(*(((edge.source, edge.target), (edge.target, edge.source)) for edge in lines)):
        mask = arrows.copy()
        for source, target in ways:
            mask[0, names.index(target), names.index(source)] = True
        if len(topological_order(mask[0])) == len(names):
            yield tuple(f"{source} --> {target}" for source, target in ways), mask


def _passing(mask: Mask, x: int, y: int) -> Mask:
    """Only the equations that pass the nudge on to the outcome. Graphs that agree on them give one response."""
    leads, carries = mask.sum(axis=0).T > 0, np.zeros(mask.shape[1], dtype=bool)
    carries[list(descendants(leads, [x]) & ancestors(leads, [y]))] = True
    passing: Mask = mask & (carries & leads[carries].any(axis=0))[:, None]
    return passing


def _case(fit: ImpulseResponse) -> Case:
    count = len(fit.steps.values)
    (total,) = points([count], fit.steps.combined(np.ones((count, 1))))
    return Case(estimate=total.estimate, interval=total.interval, response=points(range(count), fit.steps))


def _doubts(
    graph: Graph, series: Series, fits: Sequence[ImpulseResponse], edges: Sequence[Edge], carriers: set[str]
) -> Iterator[str]:
    if not fits:
        return
    if fits[0].rows < fits[0].complete_rows:
        yield f"The response and its intervals rest on the last {fits[0].rows:,} of {fits[0].complete_rows:,} rows."
    if not all(fit.fades for fit in fits):
        yield "The response does not die away, so its sum grows with the number of steps. Read it step by step."
    if graph.settings.get("bends") or graph.settings.get("test") in ("mixed", "kernel"):
        yield "Some links of the graph bend, and the response follows only their straight parts."
    inside = [k for k, name in enumerate(series.names) if name in carriers]
    residuals = fits[0].residuals[:, inside]
    unit = residuals / np.maximum(np.linalg.norm(residuals, axis=0), 1e-12)
    strong = np.abs(np.triu(unit.T @ unit, 1)) > max(_NOTABLE, 4 / np.sqrt(len(unit)))
    if strong.any() and all(edge.lag for edge in edges):
        names = listed(series.names[inside[k]] for k in np.flatnonzero((strong | strong.T).any(axis=0)).tolist())
        yield (
            f"{names} move together within a step, and the response leaves out any effect that fast. "
            "To include it, find the graph with `causalcli granger --instantaneous`."
        )


def _drift(series: Series, deterministic: DeterministicTerms, carriers: set[str]) -> Iterator[str]:
    if unit_root := sorted(carriers.intersection(compress(series.names, deterministic.unit_root))):
        yield (
            f"{listed(unit_root)} may drift (a unit root), so the later steps and their sum are less sure than their "
            "intervals say. A graph from `causalcli granger --difference` avoids that."
        )


def _named(column: Column) -> str:
    """Words are counted from 0, and the sign of the effect depends on their order."""
    if not column.levels:
        return column.name
    return f"{column.name} (from 0 for {column.levels[0]} to {len(column.levels) - 1} for {column.levels[-1]})"


def _step_length(series: Series) -> str:
    return f" A step is {series.step}." if series.step and " " in series.step else ""


def _picture(result: Effect, cases: Sequence[Case], series: Series) -> EffectPicture:
    nothing = tuple(Point(step, 0.0, (0.0, 0.0)) for step in range(11))
    shown = cases[:1] if result.identifiable else cases
    runs = tuple((", ".join(case.assuming) * (not result.identifiable), case.response or nothing) for case in shown)
    caption = f"The change in {result.outcome} after {result.cause} is raised by 1 at step 0.{_step_length(series)}"
    return EffectPicture(
        "steps", result.cause, result.outcome, overall(result), caption if result.identifiable else result.why, runs
    )
