"""Each series with its lagged causes, for methods that follow a mechanism as it changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.errors import InputError
from causalcli.methods.temporal.links import Dynamics
from causalcli.pipelines.lagged.study import TimeStudy
from causalcli.stats.chi_square import critical_value
from causalcli.stats.series import Series, standardized

_BLOCKS = 8
_FEWEST_PER_BLOCK = 20


@dataclass(frozen=True, eq=False)
class LaggedParents:
    """A cause is numbered lag * p + series."""

    series: Series
    """With cycles taken out, but no trend or shift, since those are changes."""
    lags: int
    rows: Indices
    """The rows that have all their lags and a context, in the order of the context."""
    parents: Sequence[Sequence[int]]
    """For each series: its own last value, its causes, and those that show only in parts of the context."""

    def features(self) -> Floats:
        """Shape ((lags + 1) * p, rows), standardized, with NaN for a missing cell. Row k is cause k."""
        scaled = self.series.holding(standardized(self.series.values)[0])
        return np.ascontiguousarray(scaled.lagged(self.lags, self.rows).reshape(len(self.rows), -1).T)


def parents_in(study: TimeStudy, dynamics: Dynamics) -> LaggedParents:
    series, size = study.series, study.series.size
    context = series.ticks.astype(float) if series.context is None else series.context
    placed = np.flatnonzero(~np.isnan(context[dynamics.rows]))
    order = placed[np.argsort(context[dynamics.rows[placed]], kind="stable")]
    if len(order) < 2 * _FEWEST_PER_BLOCK or not np.ptp(context[dynamics.rows[order]]):
        raise InputError(
            f"To see a change, --context needs two values or more, and {2 * _FEWEST_PER_BLOCK} rows that have one and "
            "all their lags. Name another column, or leave it out."
        )
    series = series.holding(replace(study.baseline, degree=0, shifts=()).removed(series.values))
    parents = [{size + target} for target in range(size)]
    for link in dynamics.links:
        further = bool(link.on_change) and link.lag < dynamics.lags
        parents[link.target] |= {link.lag * size + link.source, (link.lag + further) * size + link.source}
    found = LaggedParents(series, dynamics.lags, dynamics.rows[order], ())
    for cause, target in _passing(found, dynamics.residuals[order], context[found.rows]):
        if not study.rules.forbidden[cause % size, target]:
            parents[target].add(cause)
    return replace(found, parents=[sorted(own) for own in parents])


def _passing(found: LaggedParents, residuals: Floats, context: Floats) -> list[tuple[int, int]]:
    """Each series' strongest further cause within blocks of the context. One that changes sign shows only so."""
    size, rows = found.series.size, len(context)
    blocks = int(np.clip(rows // _FEWEST_PER_BLOCK, 2, _BLOCKS))
    cuts = sorted(set(np.searchsorted(context, context[np.arange(1, blocks) * rows // blocks]).tolist()) - {0})
    evidence = np.zeros((found.lags * size, size))
    for past, left in zip(np.split(found.features()[size:].T, cuts), np.split(residuals, cuts), strict=True):
        past, left = (np.nan_to_num(standardized(part)[0]) for part in (past, left))
        evidence += (past.T @ left) ** 2 / len(past)
    bar = critical_value(0.001 / evidence.size, len(cuts) + 1)
    return [(size + cause, k) for k, cause in enumerate(evidence.argmax(axis=0).tolist()) if evidence[cause, k] > bar]
