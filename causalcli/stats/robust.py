"""The outlier rule, for every method: Tukey's fences, with a spread of their own on each side of the median."""

from collections.abc import Sequence
from math import log

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.stats.basis import Coding
from causalcli.stats.diagnostics import standardized
from causalcli.table import Column

DECILE = 1.2816
"""The ninth decile of the standard normal law."""
CUTOFF = 4 * DECILE
"""A Gaussian cell lies beyond it once in 3 million."""
OUTLIER_SHARE = 0.05
FEW_ROWS = 10
"""Up to so many rows, or 1% of them, can go wrong in several columns at once without that being a link."""
FURTHER = 20
"""Outliers that are explained still have a fence, this many times as far out as their median."""


def fences(values: Floats, cutoff: float = CUTOFF, most: float = OUTLIER_SHARE) -> Floats:
    """Each column's median, less and plus `cutoff` robust standard deviations. Shapes: (n, p) -> (2, p).

    A side's standard deviation is the distance from the median to its decile, over `DECILE`, so skewness alone makes no
    outliers. A side has no fence if that is 0, or if over two cells and over the share `most` lie beyond it: those are
    a heavy tail.
    """
    bounds = np.array([[-np.inf], [np.inf]]).repeat(values.shape[1], axis=1)
    for k, column in enumerate(values.T):
        seen = column[~np.isnan(column)]
        low, middle, high = np.quantile(seen, [0.1, 0.5, 0.9]) if len(seen) else np.zeros(3)
        for side, (sign, decile) in enumerate([(-1, low), (1, high)]):
            # The margin keeps a value that lies on the fence inside it, whatever its units.
            fence = middle + (cutoff / DECILE + 1e-4) * (decile - middle)
            if decile != middle and np.count_nonzero(sign * seen > sign * fence) <= max(most * len(seen), 2):
                bounds[side, k] = fence
    return bounds


def outliers(values: Floats, centre: Floats | float = 0.0, cutoff: float = CUTOFF, most: float = OUTLIER_SHARE) -> Mask:
    """The cells (n, p) whose residuals about `centre`, such as a fit or a local median, lie beyond their `fences`."""
    residuals = values - centre
    return beyond(residuals, fences(residuals, cutoff, most))


def beyond(values: Floats, bounds: Floats) -> Mask:
    found: Mask = (values < bounds[0]) | (values > bounds[1])
    return found


def unexplained_fences(columns: Sequence[Column], sample: Floats, suspects: list[int]) -> Floats:
    """The lower and upper fence of each column, shape (2, p). Only `suspects` have any.

    A rare treatment or a steep curve puts cells far out too, and they are the best evidence of that link. So a fence
    moves out of the way if the rows beyond it stand out in some other column.
    """
    bounds = np.array([[-np.inf], [np.inf]]).repeat(len(columns), axis=1)
    bounds[:, suspects] = fences(sample[:, suspects])
    outside = (sample < bounds[0], sample > bounds[1])
    if not np.any(outside):
        return bounds
    coding = Coding.fit(columns, sample, bounds)
    owners = np.repeat(np.arange(len(columns)), coding.layout.widths)
    bulk = standardized(coding.encode(sample))[0]
    far = (outside[1].astype(np.int8) - outside[0])[:, owners]
    for side, rows in enumerate(outside):
        for k in np.flatnonzero(rows.any(axis=0)).tolist():
            clarity, middle = _standing_out(rows[:, k], bulk, far, coding.layout.starts[k]), np.nanmedian(sample[:, k])
            # Chance gives a hint now and then, which must not let in a cell that is grossly wrong.
            if clarity > 3:
                bounds[side, k] = middle + FURTHER * (np.median(sample[rows[:, k], k]) - middle)
            elif clarity > 1:
                bounds[side, k] = middle + 3 * (bounds[side, k] - middle)
    return bounds


def _standing_out(rows: Mask, bulk: Floats, far: Floats, own: int) -> float:
    """How unusual these rows are in a feature other than `own`; chance seldom gives over 1.

    `far` is -1 or 1 where `bulk` lost a cell.
    """
    critical = 4 + 2 * log(bulk.shape[1])
    linked = (bulk[:, own] @ bulk) ** 2 > critical * len(bulk)
    together = far[rows].sum(axis=0)
    counted = linked | (np.abs(together) > max(FEW_ROWS, len(bulk) / 100))
    shifts = (bulk[rows].sum(axis=0) + 5 * together * counted) ** 2 / rows.sum()
    shifts[own] = 0
    return float(shifts.max() / critical)
