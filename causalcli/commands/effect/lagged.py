"""An effect in a lagged graph: the impulse response of the outcome to the cause."""

from collections import defaultdict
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
from causalcli.graph.walks import reach, topological_order
from causalcli.limits import RESPONSE_OPEN_EDGES, RESPONSE_TERMS
from causalcli.methods.effects.response import ImpulseResponse, impulse_response
from causalcli.options import Arranging
from causalcli.prepare.series import series_of
from causalcli.results import Edge, Graph, Knowledge
from causalcli.stats.regression import Estimates
from causalcli.stats.time.deterministic import deterministic_terms
from causalcli.stats.time.series import Series
from causalcli.table import Column, Table


def lagged_effect(table: Table, graph: Graph, options: EffectOptions) -> Effect:
    edges, carriers = _bearing([*map(as_evidence, graph.edges), *_link_in_question(graph, options)], *options.question)
    series = _series(table, graph, options, edges)
    deterministic = deterministic_terms(series)
    # A curved trend would take up the very unit root that carries the effect.
    deterministic = replace(deterministic, degree=1) if deterministic.unit_root.any() else deterministic
    series = series.holding(deterministic.removed(series.values))
    x, y = map(series.names.index, options.question)
    lines = [edge for edge in edges if edge.type == "---" and not edge.lag]
    unbounded, provided = _hidden_causes(graph, edges, lines)
    cases, by_paths = [], dict[str, ImpulseResponse]()
    for ways, arrows in _directed(edges, lines, series.names) if len(lines) <= RESPONSE_OPEN_EDGES else ():
        # Graphs that agree on the equations which pass the impulse on give one response.
        if (passing := _bearing(arrows, *options.question)[0]) and (key := repr(passing)) not in by_paths:
            by_paths[key] = impulse_response(series, _mask(passing, series.names), x, y, deterministic.degree > 0)
        case = _case(by_paths[key].steps) if passing else NO_EFFECT
        cases.append(replace(case, assuming=(*map(spelt, ways), *(provided if passing else ()))))
    fits = list(by_paths.values())
    span = {"steps": max(len(f.steps.values) for f in fits) - 1, "fades": all(f.fades for f in fits)} if fits else {}
    step = f" A step is {series.step}." if series.step and " " in series.step else ""
    alike = Note("refitted", "The open directions within a step hardly matter, and the interval covers them all.")
    plan = Plan(cases, tuple(map(spelt, lines)), unbounded, if_alike=None if unbounded or options.graph else alike)
    drifting = sorted(carriers.intersection(compress(series.names, deterministic.unit_root)))
    return replace(
        plan.answer(options, _meaning(series, x, y, span) + step),
        rows=len(fits[0].steps.influence if fits else series.values),
        settings={"method": "response", "graph": "lagged", **span, **series.notes},
        warnings=(*series.warnings, *(_warnings(graph, fits, drifting) if fits else ())),
        picture=EffectPicture(step=step),
    )


def _link_in_question(graph: Graph, options: EffectOptions) -> Iterator[Edge]:
    """What a search may have dropped: the effect a step later, and within the step unless that would close a cycle."""
    (cause, outcome), names = options.question, [node.id for node in graph.nodes]
    known = Constraints.of(options.knowledge, names, (options.knowledge or Knowledge()).names)
    if not was_found(graph) or known.forbidden[names.index(cause), names.index(outcome)]:
        return
    if not any(edge.lag and (edge.source, edge.target) == (cause, outcome) for edge in graph.edges):
        yield Edge(cause, outcome, lag=1)
    within = [edge for edge in graph.edges if not edge.lag]
    if not (_bearing(within, outcome, cause)[1] or any({e.source, e.target} == {cause, outcome} for e in within)):
        yield Edge(cause, outcome, lag=0)


def _case(steps: Estimates) -> Case:
    (total,) = points([""], steps.combined(np.ones((len(steps.values), 1))))
    return Case(estimate=total.estimate, interval=total.interval, response=points(range(len(steps.values)), steps))


def _meaning(series: Series, x: int, y: int, span: Mapping[str, int]) -> str:
    what = "the change per step of " if series.notes.get("difference") else ""
    steps = "the steps" if span.get("fades", True) else f"the {span['steps']} steps"
    cause, outcome = (what + _named(series.columns[k]) for k in (x, y))
    return f"The change in {outcome}, summed over {steps} that follow, when {cause} is raised by 1 at one step."


def _bearing(edges: Sequence[Edge], cause: str, outcome: str) -> tuple[list[Edge], set[str]]:
    """The series that may carry the effect, and the edges that may point into them."""
    after, before = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    leads = [(edge.source, edge.target) for edge in edges if edge.type != "<->"]
    for a, b in leads + [(e.target, e.source) for e in edges if _is_open(e) and not e.type.endswith(">")]:
        after[a].append(b)
        before[b].append(a)
    carriers = reach([cause], after.__getitem__) & reach([outcome], before.__getitem__)
    return [e for e in edges if e.target in carriers or (e.source in carriers and _is_open(e))], carriers


def _is_open(edge: Edge) -> bool:
    return edge.type != "-->" and not edge.lag


def _series(table: Table, graph: Graph, options: EffectOptions, edges: Sequence[Edge]) -> Series:
    """Those that the question or the edges name, read as they were when the graph was found."""
    contexts = {node.id for node in graph.nodes if node.role == "context"}
    if changing := sorted({edge.target for edge in edges if edge.source in contexts}):
        text = f"The mechanism of {listed(changing)} changes with {listed(sorted(contexts))}, so no one response fits."
        raise InputError(f"{text} Find the graph and the effect within one domain or span of time.")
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


def _directed(edges: Sequence[Edge], lines: Sequence[Edge], names: list[str]) -> Iterator[tuple[list[Edge], ...]]:
    """Each way to direct the lines without a cycle in one step, and then all the arrows."""
    arrows = [edge for edge in edges if edge.type == "-->" or (edge.lag and edge.type != "<->")]
    for ways in product(*((Edge(e.source, e.target), Edge(e.target, e.source)) for e in lines)):
        if len(topological_order(_mask([*arrows, *ways], names)[0])) == len(names):
            yield [*ways], [*arrows, *ways]
        elif len(topological_order(_mask(arrows, names)[0])) < len(names):
            raise InputError("The graph has a cycle within one step, which no regression can fit. Remove an edge.")


def _mask(arrows: Sequence[Edge], names: list[str]) -> Mask:
    """Indexed [lag, target, source]. An effect of a series' change is one of its level at two lags."""
    spans = [(edge.lag or 0, (edge.lag or 0) + bool(edge.extra.get("on_change"))) for edge in arrows]
    lags = max([1, *(last for _, last in spans)])
    if (lags + 1) * len(names) > RESPONSE_TERMS:
        raise InputError(f"The effect rests on {len(names)} series at {lags} lags: over {RESPONSE_TERMS:,} terms.")
    mask = np.zeros((lags + 1, len(names), len(names)), dtype=bool)
    for edge, span in zip(arrows, spans, strict=True):
        mask[span, names.index(edge.target), names.index(edge.source)] = True
    return mask


def _warnings(graph: Graph, fits: Sequence[ImpulseResponse], drifting: list[str]) -> Iterator[Note]:
    if fits[0].is_sampled:
        yield Note("sampled", f"The response and its intervals rest on the last {len(fits[0].steps.influence):,} rows.")
    if not all(fit.fades for fit in fits):
        yield Note("lasting-response", "The response does not die away, so its sum grows. Read it step by step.")
    if graph.settings.get("bends") or graph.settings.get("test") in ("mixed", "kernel"):
        yield Note("nonlinear", "Some links of the graph bend, and the response follows only their straight parts.")
    if drifting:
        text = f"{listed(drifting)} may drift (a unit root), so the sum and the later steps are less sure than shown."
        yield Note("unit-root", f"{text} A graph from `causalcli granger --difference` avoids that.", drifting)


def _named(column: Column) -> str:
    """Words are counted from 0, and the sign of the effect depends on their order."""
    if not column.levels:
        return column.name
    return f"{column.name} (from 0 for {column.levels[0]} to {len(column.levels) - 1} for {column.levels[-1]})"
