"""One adjusted regression, in the data's own units and words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import InputError, listed
from causalcli.methods.effects.adjusted import Controls, adjusted, controls_of, curve, freedom_left
from causalcli.methods.effects.sandwich import Estimates, stretches_in_time
from causalcli.pipelines.effect.answer import points
from causalcli.pipelines.effect.sample import Sample
from causalcli.pipelines.screening.tallies import distinct
from causalcli.reports.effect import Case, Point

SPARE_ROWS = 5
FEWEST_UNITS = 5
NO_OVERLAP, POOR_OVERLAP = 1e-4, 0.05
"""Shares of the cause's variance that the adjustment may leave."""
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


def estimate(sample: Sample, names: tuple[str, ...]) -> Fitted:
    values = np.column_stack([sample.cells[name] for name in (sample.cause.name, sample.outcome.name, *names)])
    complete = ~np.isnan(values).any(axis=1)
    used = complete & np.isin(values[:, 0], sample.levels) if sample.levels else complete
    x, y, others = values[used, 0], values[used, 1], values[used, 2:]
    cause = (x[:, None] == sample.levels[1:]).astype(float) if sample.levels else x[:, None]
    _refuse_few(sample, names, x, len(names) + cause.shape[1])
    controls = controls_of([sample.columns[name] for name in names], others)
    _refuse_few(sample, names, x, controls.straight.shape[1] + cause.shape[1])
    warnings = [*_gaps(sample, names, complete), *_overlap(sample, names, cause, controls)]
    centre, scale = cause.mean(axis=0), cause.std(axis=0)
    discrete = bool(sample.levels) or len(distinct(x)) == 2
    fit = adjusted((cause - centre) / scale, y - y.mean(), controls, discrete)
    clusters, notes = _clusters(sample, used, fit.effects)

    def told(places: list[Any], estimates: Estimates) -> tuple[Point, ...]:
        return points(places, estimates if clusters is None else estimates.clustered(clusters))

    effects = told([sample.cause.levels[k] for k in sample.levels[1:]] or [1], fit.effects.combined(np.diag(1 / scale)))
    levels = effects if sample.levels and len(sample.cause.levels) > 2 else None
    case = Case(estimate=effects[0].estimate, interval=effects[0].interval, adjustment=names, levels=levels)
    fitted = Fitted(case, len(x), notes | ({"varies": True} if fit.varies else {}), tuple(warnings))
    if discrete:
        return fitted
    shape = curve(fit, y - y.mean())
    line = told(x[shape.rows].tolist(), shape.heights)
    if shape.bends:
        warnings.append(
            f"The effect of {sample.cause.name!r} bends, so the estimate is only an average slope. See the curve."
        )
    case = replace(case, curve=line if shape.bends else None)
    scatter = np.column_stack([x, shape.partial])[:_MOST_DRAWN]
    return replace(fitted, case=case, warnings=tuple(warnings), line=line, scatter=scatter)


def _refuse_few(sample: Sample, names: tuple[str, ...], x: Floats, terms: int) -> None:
    columns = listed((sample.cause.name, sample.outcome.name, *names))
    if len(x) < (needed := terms + 1 + SPARE_ROWS):
        raise InputError(
            f"Too few rows: {len(x)} have a value in each of {columns}, and {needed} are needed. Add more."
        )
    if len(distinct(x)) < max(len(sample.levels), 2):
        raise InputError(
            f"In the rows that have a value in each of {columns}, the cause lacks the values to be compared. "
            "Fill in the gaps, or add rows."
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


def _overlap(sample: Sample, names: tuple[str, ...], cause: Floats, controls: Controls) -> Iterator[str]:
    left = freedom_left(cause, controls) if names else 1
    if left < NO_OVERLAP:
        raise InputError(
            f"The cause {sample.cause.name!r} follows from {listed(names)}, which must be adjusted for, so the data "
            "never shows it moving alone. Add rows in which it does."
        )
    if left < POOR_OVERLAP:
        yield (
            f"{listed(names)} leave only {left:.1%} of the variance of {sample.cause.name!r}, "
            "so the estimate leans on the form of the regression."
        )


def _clusters(sample: Sample, used: Mask, effects: Estimates) -> tuple[Indices | None, dict[str, Any]]:
    """The units of a panel or, if errors persist, stretches of time."""
    if sample.panel:
        units = np.unique(np.nan_to_num(sample.cells[sample.panel][used], nan=np.inf), return_inverse=True)[1]
        if units.max() + 1 < FEWEST_UNITS:
            raise InputError(
                f"An interval over units needs {FEWEST_UNITS} of them, and --panel {sample.panel!r} has "
                f"{units.max() + 1}. Leave --panel out, and draw that column in the graph as a cause."
            )
        return units, {"clustered_by": sample.panel}
    if sample.time and (stretches := stretches_in_time(sample.cells[sample.time][used], effects)) is not None:
        return stretches, {"clustered_by": sample.time}
    return None, {}
