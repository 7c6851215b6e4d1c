"""An effect in a lagged graph: the impulse response of the outcome to the cause."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress, product

import numpy as np

from causalcli.arrays import Mask
from causalcli.commands.effect import EffectOptions
from causalcli.commands.effect.plan import NO_EFFECT, Plan, as_evidence, may_hide_a_cause, points, spelt, was_found
from causalcli.commands.effect.results import Case, Effect, EffectPicture
from causalcli.errors import InputError, Note, listed
from causalcli.graph.constraints import Constraints
from causalcli.graph.walks import ancestors, descendants, topological_order
from causalcli.limits.effect import RESPONSE_OPEN_EDGES, RESPONSE_TERMS
from causalcli.methods.effects.response import ImpulseResponse, impulse_response
from causalcli.options import Arranging
from causalcli.prepare.series import series_of
from causalcli.results import Edge, Graph, Knowledge
from causalcli.stats.regression import Estimates
from causalcli.stats.time.deterministic import deterministic_terms
from causalcli.stats.time.series import Series
from causalcli.table import Column, Table


def lagged_effect(table: Table, graph: Graph, options: EffectOptions) -> tuple[Effect, EffectPicture]:
    edges, carriers = _bearing([*map(as_evidence, graph.edges), *_link_in_question(graph, options)], *options.question)
    series = _series(table, graph, options, edges)
    deterministic = deterministic_terms(series)
    # A curved trend would take up the very unit root that carries the effect.
    deterministic = replace(deterministic, degree=1) if deterministic.unit_root.any() else deterministic
    series = series.holding(deterministic.removed(series.values))
    x, y = map(series.names.index, options.question)
    lines = [edge for edge in edges if edge.type == "---" and not edge.lag]
    unbounded, provided = _hidden_causes(graph, edges, lines)
    cases, by_paths = [], dict[bytes, ImpulseResponse]()
    for assuming, mask in _directed(edges, lines, series.names) if len(lines) <= RESPONSE_OPEN_EDGES else ():
        if not (passing := _passing(mask, x, y)).any():
            cases.append(replace(NO_EFFECT, assuming=assuming))
            continue
        if (paths := np.packbits(passing).tobytes()) not in by_paths:
            by_paths[paths] = impulse_response(series, mask, x, y, trended=deterministic.degree > 0)
        cases.append(_case(by_paths[paths].steps, (*assuming, *provided)))
    fits = list(by_paths.values())
    span = {"steps": max(len(f.steps.values) for f in fits) - 1, "fades": all(f.fades for f in fits)} if fits else {}
    warnings = [*series.warnings, *_warnings(graph, series, fits)]
    if integrated := sorted(carriers.intersection(compress(series.names, deterministic.unit_root))):
        text = (
            f"{listed(integrated)} may drift (a unit root), so the later steps and their sum are less sure than their "
            "intervals say. A graph from `causalcli granger --difference` avoids that."
        )
        warnings.append(Note("unit-root", text, integrated))
    step = f" A step is {series.step}." if series.step and " " in series.step else ""
    result = replace(
        Plan(cases, tuple(map(spelt, lines)), unbounded).answer(options, _meaning(series, x, y, span) + step),
        rows=fits[0].rows if fits else len(series.values),
        settings={"method": "response", "graph": "lagged", **span, **series.notes},
        warnings=tuple(warnings),
    )
    return result, EffectPicture(step=step)


def _link_in_question(graph: Graph, options: EffectOptions) -> Iterator[Edge]:
    """What a search may have dropped: the effect a step later, and within the step unless that would close a cycle."""
    (cause, outcome), names = options.question, [node.id for node in graph.nodes]
    x, y = names.index(cause), names.index(outcome)
    if (
        not was_found(graph)
        or Constraints.of(options.knowledge, names, (options.knowledge or Knowledge()).names).forbidden[x, y]
    ):
        return
    if not any(edge.lag and (edge.source, edge.target) == (cause, outcome) for edge in graph.edges):
        yield Edge(cause, outcome, lag=1)
    within = [edge for edge in graph.edges if not edge.lag]
    if not (_bearing(within, outcome, cause)[1] or any({e.source, e.target} == {cause, outcome} for e in within)):
        yield Edge(cause, outcome, lag=0)


def _case(steps: Estimates, assuming: tuple[str, ...]) -> Case:
    count = len(steps.values)
    (total,), response = points([count], steps.combined(np.ones((count, 1)))), points(range(count), steps)
    return Case(assuming=assuming, estimate=total.estimate, interval=total.interval, response=response)


def _meaning(series: Series, x: int, y: int, span: Mapping[str, int]) -> str:
    what = "the change per step of " if series.notes.get("difference") else ""
    steps = "the steps" if span.get("fades", True) else f"the {span['steps']} steps"
    return (
        f"The change in {what}{_named(series.columns[y])}, summed over {steps} that follow, "
        f"when {what}{_named(series.columns[x])} is raised by 1 at one step."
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
    contexts = {node.id for node in graph.nodes if node.role == "context"}
    if changing := sorted({edge.target for edge in edges if edge.source in contexts}):
        raise InputError(
            f"The mechanism of {listed(changing)} changes with {listed(sorted(contexts))}, so there is no one "
            "response. Find the graph and the effect within one domain or span of time."
        )
    series = series_of(table, options.to(Arranging, difference=graph.settings.get("difference") is True))
    if (step := graph.settings.get("step")) and series.step and step != series.step:
        raise InputError(f"The graph's step is {step} and the data's is {series.step}. Find the graph on this data.")
    if graph.settings.get("units") and not options.panel and not series.step:
        raise InputError("The graph was found in a panel. Name the column of its units with --panel.")
    needed = {*options.question, *(n for e in edges for n in (e.source, e.target))}
    if lacking := sorted(needed.difference(series.names)):
        raise InputError(f"The effect rests on {listed(lacking)}, for which the data has no usable series. Add it.")
    return series.select([k for k, name in enumerate(series.names) if name in needed])


def _hidden_causes(graph: Graph, edges: Sequence[Edge], lines: Sequence[Edge]) -> tuple[Note | None, tuple[str, ...]]:
    """Why the refitted weights may not be the effects, and what must hold if they are."""
    if suspect := [spelt(e) for e in edges if e.verdict == "neither" or (e.type != "-->" and e not in lines)]:
        return may_hide_a_cause(suspect), ("no hidden cause biases an edge",)
    if len(lines) > RESPONSE_OPEN_EDGES:
        why = f"It depends on the directions of {len(lines)} edges within a step, which are too many to try."
        return Note("too-many-cases", why), ()
    if edges and graph.settings.get("common_factor"):
        why = "A hidden factor moves most series at once. If it has memory, it passes for effects among them."
        return Note("common-factor", why), ("the common factor has no memory",)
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
    if (lags + 1) * len(names) > RESPONSE_TERMS:
        raise InputError(
            f"{len(names)} series at {lags} lags bear on the effect, past the limit of {RESPONSE_TERMS:,} terms."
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
    """Only the equations that pass the impulse on to the outcome. Graphs that agree on them give one response."""
    leads, carries = mask.sum(axis=0).T > 0, np.zeros(mask.shape[1], dtype=bool)
    carries[list(descendants(leads, [x]) & ancestors(leads, [y]))] = True
    passing: Mask = mask & (carries & leads[carries].any(axis=0))[:, None]
    return passing


def _warnings(graph: Graph, series: Series, fits: Sequence[ImpulseResponse]) -> Iterator[Note]:
    if not fits:
        return
    if (rows := fits[0].rows) < (complete := fits[0].complete_rows):
        yield Note("sampled", f"The response and its intervals rest on the last {rows:,} of {complete:,} rows.")
    if not all(fit.fades for fit in fits):
        text = "The response does not die away, so its sum grows with the number of steps. Read it step by step."
        yield Note("lasting-response", text)
    if graph.settings.get("bends") or graph.settings.get("test") in ("mixed", "kernel"):
        yield Note("nonlinear", "Some links of the graph bend, and the response follows only their straight parts.")


def _named(column: Column) -> str:
    """Words are counted from 0, and the sign of the effect depends on their order."""
    if not column.levels:
        return column.name
    return f"{column.name} (from 0 for {column.levels[0]} to {len(column.levels) - 1} for {column.levels[-1]})"
