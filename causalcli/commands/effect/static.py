"""An effect in a graph without lags."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from causalcli import progress
from causalcli.arrays import Floats, Indices, Mask
from causalcli.commands.effect import EffectOptions
from causalcli.commands.effect.plan import NO_EFFECT, answer, overall, plan_of, points
from causalcli.commands.effect.results import Case, Effect, EffectPicture, Point
from causalcli.commands.effect.sample import Sample, screened_for
from causalcli.errors import InputError, listed
from causalcli.methods.effects.adjusted import Adjusted, adjusted, curve, segments_in_time
from causalcli.methods.effects.controls import Controls, Overlap, acts_as_code, controls_of, overlap, with_jumps
from causalcli.prepare.roles import distinct
from causalcli.results import Graph
from causalcli.stats.basis import FEWEST_ROWS_PER_LEVEL
from causalcli.stats.regression import Estimates
from causalcli.table import Table

SPARE_ROWS = 5
FEWEST_UNITS = 5
NO_OVERLAP, POOR_OVERLAP = 1e-4, 0.05
"""Shares of the cause's variance that the adjustment may leave."""
MOST_UNMATCHED = 0.1
_MOST_DRAWN = 1500


@dataclass(frozen=True)
class Fitted:
    case: Case
    rows: int
    notes: Mapping[str, Any]
    warnings: tuple[str, ...]
    line: tuple[Point, ...] = ()
    """For a cause with many values: the outcome along them, bent or not."""
    scatter: Floats | None = None
    failure: str | None = None
    """Why there is no estimate."""

    def varying(self, varies: bool) -> Self:
        return replace(self, notes={**self.notes, "varies": True}) if varies else self


@dataclass(frozen=True)
class _Rows:
    """The rows that one regression can use."""

    complete: Mask
    used: Mask
    """Complete, and with no rare category of the cause. The other fields hold only these rows."""
    x: Floats
    cause: Floats
    """Shape (n, k), standardized: x, or the indicators of its levels."""
    units: Floats
    """Shape (k,): the size of a unit of `cause` in x's own."""
    discrete: bool
    outcome: Floats
    others: Floats

    @classmethod
    def of(cls, sample: Sample, names: tuple[str, ...]) -> Self:
        values = np.column_stack([sample.cells[name] for name in (sample.cause.name, sample.outcome.name, *names)])
        complete = np.isnan(values).sum(axis=1) == 0
        used = complete & np.isin(values[:, 0], sample.levels) if sample.levels else complete
        x, y, others = values[used, 0], values[used, 1], values[used, 2:]
        _refuse_few(sample, names, x, len(names) + max(len(sample.levels) - 1, 1))
        span = 1.0 if sample.levels else float(np.ptp(x))
        cause = (x[:, None] == sample.levels[1:]).astype(float) if sample.levels else (x[:, None] - x.min()) / span
        spread, discrete = cause.std(axis=0), bool(sample.levels) or len(distinct(x)) == 2
        return cls(
            complete, used, x, (cause - cause.mean(axis=0)) / spread, span * spread, discrete, y - y.mean(), others
        )

    def fit(self, controls: Controls, clusters: Indices | None = None) -> Adjusted:
        return adjusted(self.cause, self.outcome, controls, self.discrete, clusters)


def estimate(sample: Sample, names: tuple[str, ...]) -> Fitted:
    """An outcome of several categories takes a regression for the chance of each."""
    if not (chances := sample.by_outcome()):
        return _estimate(sample, names)
    fits = {level: _estimate(part, names) for level, part in chances.items()}
    each = tuple(replace(point, at=level) for level, fit in fits.items() if (point := overall(fit.case)))
    commonest = next(iter(fits.values()))
    return replace(commonest, case=replace(commonest.case, chances=each or None))


def _estimate(sample: Sample, names: tuple[str, ...]) -> Fitted:
    rows = _Rows.of(sample, names)
    smooth = controls_of([sample.columns[name] for name in names], rows.others)
    _refuse_few(sample, names, rows.x, smooth.essential + rows.cause.shape[1])
    fit = rows.fit(smooth)
    numbers = [k for k, name in enumerate(names) if sample.columns[name].kind != "category"]
    coded = (names[k] for k in numbers if acts_as_code(rows.others[:, k], fit.regression.residuals))
    code = None if fit.regression.is_exact else next(coded, None)
    # If the cause is the same for each value, the values cannot be adjusted for one by one. They are clusters.
    if code and not (refitted := _estimate(sample.with_category(code, names), names)).failure:
        return refitted
    stepped = [k for k in numbers if names[k] != code]
    controls = with_jumps(smooth, rows.others[:, stepped], rows.cause, rows.outcome)
    warnings = (*sample.warnings, *_gaps(sample, names, rows.complete))
    if (shared := overlap(rows.cause, controls)).left < NO_OVERLAP:
        failure = f"The cause follows from {listed(names)}, so the data never shows it moving while they stay put."
        return Fitted(Case(adjustment=names), len(rows.x), {}, warnings, failure=failure)
    clusters, notes = _clusters(sample, rows.used, fit.effects, code)
    fit = fit if clusters is None and controls is smooth else rows.fit(controls, clusters)
    case = replace(_case(sample, fit.effects.combined(np.diag(1 / rows.units))), adjustment=names)
    found = Fitted(case, len(rows.x), notes, (*warnings, *_poor_overlap(sample, names, shared, rows.discrete)))
    return found.varying(fit.varies) if rows.discrete else _with_curve(found, sample, rows, fit, clusters)


def _case(sample: Sample, effects: Estimates) -> Case:
    each = points([sample.cause.levels[k] for k in sample.levels[1:]] or [1], effects)
    levels = each if sample.levels and len(sample.cause.levels) > 2 else None
    return Case(estimate=each[0].estimate, interval=each[0].interval, levels=levels)


def _with_curve(found: Fitted, sample: Sample, rows: _Rows, fit: Adjusted, clusters: Indices | None) -> Fitted:
    shape = curve(fit, rows.outcome, clusters)
    line = points(rows.x[shape.rows].tolist(), shape.heights)
    found = replace(
        found.varying(shape.varies), line=line, scatter=np.column_stack([rows.x, shape.partial])[:_MOST_DRAWN]
    )
    if not shape.nonlinear_terms:
        return found
    nonlinear_terms = f"The effect of {sample.cause.name!r} bends, so the estimate is only an average slope."
    return replace(found, case=replace(found.case, curve=line), warnings=(*found.warnings, nonlinear_terms))


def _poor_overlap(sample: Sample, names: tuple[str, ...], shared: Overlap, discrete: bool) -> Iterator[str]:
    cause, so = sample.cause.name, "so the estimate leans on the form of the regression"
    if shared.left < POOR_OVERLAP:
        yield f"Adjusting for {listed(names)} leaves only {shared.left:.1%} of the variance of {cause!r}, {so}."
    elif discrete and shared.unmatched > MOST_UNMATCHED:
        yield (
            f"For {shared.unmatched:.0%} of the rows, hardly any that are alike in {listed(names)} have another "
            f"value of {cause!r}, {so}."
        )


def _refuse_few(sample: Sample, names: tuple[str, ...], x: Floats, terms: int) -> None:
    columns = listed((sample.cause.name, sample.outcome.name, *names))
    if len(x) < (needed := terms + 1 + SPARE_ROWS):
        raise InputError(
            f"Too few rows: {len(x)} have a value in each of {columns}, and {needed} are needed. Add more."
        )
    counts = np.unique(x, return_counts=True)[1]
    # The noise of a value that a row or two hold cannot be judged, and the interval would leave it out.
    if (counts > 1).sum() < len(sample.levels) or len(x) - counts.max() < FEWEST_ROWS_PER_LEVEL:
        raise InputError(
            f"In the rows that have a value in each of {columns}, the cause lacks the values to be compared: "
            f"each needs about {FEWEST_ROWS_PER_LEVEL} rows. Fill in any gaps, or add rows."
        )


def _gaps(sample: Sample, names: tuple[str, ...], complete: Mask) -> Iterator[str]:
    if not complete.all():
        has_missing = [
            name for name in (sample.cause.name, sample.outcome.name, *names) if np.isnan(sample.cells[name]).any()
        ]
        yield (
            f"Left out {len(complete) - complete.sum():,} of {len(complete):,} rows for gaps in {listed(has_missing)}, "
            "assuming that the gaps do not depend on the outcome."
        )


def _clusters(
    sample: Sample, used: Mask, effects: Estimates, code: str | None
) -> tuple[Indices | None, dict[str, Any]]:
    """The units of a panel, the values of a code or, if errors persist, stretches of time."""
    if sample.panel:
        units = np.unique(np.nan_to_num(sample.cells[sample.panel][used], nan=np.inf), return_inverse=True)[1]
        if units.max() + 1 < FEWEST_UNITS:
            raise InputError(
                f"An interval over units needs {FEWEST_UNITS} of them, and --panel {sample.panel!r} has "
                f"{units.max() + 1}. Leave --panel out, and draw that column in the graph as a cause."
            )
        return units, {"clustered_by": sample.panel}
    if code:
        return np.unique(sample.cells[code][used], return_inverse=True)[1], {"clustered_by": code}
    if sample.time and (segments := segments_in_time(sample.cells[sample.time][used], effects)) is not None:
        return segments, {"clustered_by": sample.time}
    return None, {}


def static_effect(table: Table, graph: Graph, options: EffectOptions) -> Effect:
    assert options.cause and options.outcome
    if options.long:
        raise InputError("--long is for time series, and the graph has no lags. Give one column for each variable.")
    usable, fixed = screened_for(table, graph, options)
    hidden = {node.id for node in graph.nodes}.difference(usable.names, fixed)
    plan = plan_of(graph, options.cause, options.outcome, hidden, fixed)
    sets = {
        branch.adjustment: tuple(plan.names[node] for node in branch.adjustment)
        for branch in plan.branches
        if branch.causal and branch.adjustment is not None
    }
    sample = Sample.of(usable, options, list(sets.values()))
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
    result = answer(options, cases, plan.open_edges, unbounded, sample.meaning)
    notes = {name: note for fit in fits.values() for name, note in fit.notes.items()}
    if outside := sorted(set(table.names).difference(plan.names, options.keys)):
        notes["not_in_graph"] = outside
    warnings = (*usable.warnings, *_absent(graph, hidden), *(w for fit in fits.values() for w in fit.warnings))
    return replace(
        result,
        rows=min((fit.rows for fit in fits.values()), default=usable.rows),
        settings={"method": "adjustment", "graph": graph.kind, **notes},
        warnings=tuple(dict.fromkeys(warnings)),
        picture=_picture(result, list(fits.values())) if options.plot else None,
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
