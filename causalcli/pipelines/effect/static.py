"""An effect in a graph without lags."""

from collections.abc import Iterator
from dataclasses import replace

from causalcli import progress
from causalcli.errors import InputError, listed
from causalcli.pictures.effect import EffectPicture
from causalcli.pipelines.effect.answer import NO_EFFECT, answer, overall
from causalcli.pipelines.effect.estimate import Fitted, estimate
from causalcli.pipelines.effect.plan import plan_of
from causalcli.pipelines.effect.sample import Sample, screened_for
from causalcli.reports.effect import Case, Effect, Point
from causalcli.results import Graph
from causalcli.settings import Settings
from causalcli.table import Table


def static_effect(table: Table, graph: Graph, settings: Settings) -> Effect:
    assert settings.cause and settings.outcome
    if settings.long:
        raise InputError("--long is for time series, and the graph has no lags. Give one column for each variable.")
    usable, fixed = screened_for(table, graph, settings)
    hidden = {node.id for node in graph.nodes}.difference(usable.names, fixed)
    plan = plan_of(graph, settings.cause, settings.outcome, hidden, fixed)
    sets = {
        branch.adjustment: tuple(plan.names[node] for node in branch.adjustment)
        for branch in plan.branches
        if branch.causal and branch.adjustment is not None
    }
    sample = Sample.of(usable, settings, list(sets.values()))
    fits = {}
    for done, (nodes, names) in enumerate(sets.items()):
        progress.report("Estimating each case", done / len(sets))
        fits[nodes] = estimate(sample, names)
    cases = [
        replace(
            NO_EFFECT if not branch.causal else Case() if branch.adjustment is None else fits[branch.adjustment].case,
            assuming=plan.assuming(branch),
        )
        for branch in plan.branches
    ]
    unbounded = plan.unbounded or next((fit.failure for fit in fits.values() if fit.failure), None)
    result = answer(settings, cases, plan.open_edges, unbounded, sample.meaning)
    notes = {name: note for fit in fits.values() for name, note in fit.notes.items()}
    if outside := sorted(set(table.names).difference(plan.names, settings.keys)):
        notes["not_in_graph"] = outside
    warnings = (*usable.warnings, *_absent(graph, hidden), *(w for fit in fits.values() for w in fit.warnings))
    return replace(
        result,
        rows=min((fit.rows for fit in fits.values()), default=usable.rows),
        settings={"method": "adjustment", "graph": graph.kind, **notes},
        warnings=tuple(dict.fromkeys(warnings)),
        picture=_picture(result, list(fits.values())) if settings.plot else None,
    )


def _absent(graph: Graph, hidden: set[str]) -> Iterator[str]:
    linked = {name for edge in graph.edges for name in (edge.source, edge.target)}
    if absent := sorted(node.id for node in graph.nodes if node.id in hidden & linked and node.role != "latent"):
        yield (
            f"The graph has {listed(absent)}, for which there is no usable column, so that counts as hidden. "
            "If it is the same in every row, as the column of --by is, remove it from the graph."
        )


def _picture(result: Effect, fits: list[Fitted]) -> EffectPicture:
    caption = f"{result.meaning} {result.why}" if result.identifiable else result.why
    picture = EffectPicture("list", result.cause, result.outcome, overall(result), caption, ())
    if result.identifiable and fits and fits[0].line:
        return replace(picture, along="values", runs=(("", fits[0].line),), rows=fits[0].scatter)
    cases = result.cases or (Case(estimate=result.estimate, interval=result.interval, levels=result.levels),)
    return replace(picture, runs=tuple((", ".join(case.assuming), _listed(case)) for case in cases))


def _listed(case: Case) -> tuple[Point, ...]:
    return case.levels or tuple(filter(None, [overall(case)]))
