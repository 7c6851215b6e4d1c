"""One adjusted regression, in the data's own units and words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import InputError, listed
from causalcli.methods.effects.adjusted import Overlap, acts_as_code, adjusted, controls_of, curve, overlap
from causalcli.methods.effects.sandwich import Estimates, stretches_in_time
from causalcli.pipelines.effect.answer import points
from causalcli.pipelines.effect.sample import Sample
from causalcli.pipelines.screening.tallies import distinct
from causalcli.reports.effect import Case, Point
from causalcli.stats.features import FEWEST_ROWS_PER_LEVEL

SPARE_ROWS = 5
FEWEST_UNITS = 5
NO_OVERLAP, POOR_OVERLAP = 1e-4, 0.05
"""Shares of the cause's variance that the adjustment may leave."""
MOST_UNMATCHED = 0.1
_MOST_DRAWN = 1500
_VARIES = {"varies": True}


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


def estimate(sample: Sample, names: tuple[str, ...]) -> Fitted:
    values = np.column_stack([sample.cells[name] for name in (sample.cause.name, sample.outcome.name, *names)])
    complete = np.isnan(values).sum(axis=1) == 0
    used = complete & np.isin(values[:, 0], sample.levels) if sample.levels else complete
    x, y, others = values[used, 0], values[used, 1], values[used, 2:]
    _refuse_few(sample, names, x, len(names) + max(len(sample.levels) - 1, 1))
    cause, scale, discrete = _coded(x, sample.levels)
    controls = controls_of([sample.columns[name] for name in names], others)
    _refuse_few(sample, names, x, controls.essential + cause.shape[1])
    warnings, shared = [*sample.warnings, *_gaps(sample, names, complete)], overlap(cause, controls)
    if shared.left < NO_OVERLAP:
        failure = f"The cause follows from {listed(names)}, so the data never shows it moving while they stay put."
        return Fitted(Case(adjustment=names), len(x), {}, tuple(warnings), failure=failure)
    warnings += _poor_overlap(sample, names, shared, discrete)
    fitted = partial(adjusted, (cause - cause.mean(axis=0)) / cause.std(axis=0), y - y.mean(), controls, discrete)
    fit = fitted()
    numbers = [name for name in names if sample.columns[name].kind != "category" and not fit.regression.is_exact]
    code = next((name for name in numbers if acts_as_code(sample.cells[name][used], fit.regression.residuals)), None)
    # If the cause is the same for each value, the values cannot be adjusted for one by one. They are clusters.
    if code and not (refitted := estimate(sample.with_category(code, names), names)).failure:
        return refitted
    clusters, notes = _clusters(sample, used, fit.effects, code)
    fit = fit if clusters is None else fitted(clusters)

    def told(places: list[Any], estimates: Estimates) -> tuple[Point, ...]:
        return points(places, estimates.clustered(clusters))

    effects = told(
        [sample.cause.levels[k] for k in sample.levels[1:]] or [1],
        fit.effects.combined(np.diag(1 / scale / cause.std(axis=0))),
    )
    levels = effects if sample.levels and len(sample.cause.levels) > 2 else None
    case = Case(estimate=effects[0].estimate, interval=effects[0].interval, adjustment=names, levels=levels)
    if discrete:
        return Fitted(case, len(x), notes | _VARIES if fit.varies else notes, tuple(warnings))
    shape = curve(fit, y - y.mean(), clusters)
    line = told(x[shape.rows].tolist(), shape.heights)
    if shape.bends:
        warnings.append(
            f"The effect of {sample.cause.name!r} bends, so the estimate is only an average slope. See the curve."
        )
    case = replace(case, curve=line if shape.bends else None)
    scatter = np.column_stack([x, shape.partial])[:_MOST_DRAWN]
    return Fitted(case, len(x), notes | _VARIES if shape.varies else notes, tuple(warnings), line, scatter)


def _coded(x: Floats, levels: tuple[int, ...]) -> tuple[Floats, float, bool]:
    """The cause as columns (n, k), the size of their unit in its own, and whether they are indicators."""
    if levels:
        return (x[:, None] == levels[1:]).astype(float), 1.0, True
    span = float(np.ptp(x))
    return (x[:, None] - x.min()) / span, span, len(distinct(x)) == 2


def _poor_overlap(sample: Sample, names: tuple[str, ...], shared: Overlap, discrete: bool) -> Iterator[str]:
    cause, leaning = sample.cause.name, "so the estimate leans on the form of the regression"
    if shared.left < POOR_OVERLAP:
        yield f"Adjusting for {listed(names)} leaves only {shared.left:.1%} of the variance of {cause!r}, {leaning}."
    elif discrete and shared.unmatched > MOST_UNMATCHED:
        yield (
            f"For {shared.unmatched:.0%} of the rows, hardly any that are alike in {listed(names)} have another "
            f"value of {cause!r}, {leaning}."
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
        gappy = [
            name for name in (sample.cause.name, sample.outcome.name, *names) if np.isnan(sample.cells[name]).any()
        ]
        yield (
            f"Left out {len(complete) - complete.sum():,} of {len(complete):,} rows for gaps in {listed(gappy)}, "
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
    if sample.time and (stretches := stretches_in_time(sample.cells[sample.time][used], effects)) is not None:
        return stretches, {"clustered_by": sample.time}
    return None, {}
