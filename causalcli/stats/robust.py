"""Cells that lie far from the rest of their column, for no reason that the other columns show."""

from collections.abc import Sequence
from math import log

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.stats.basis import Coding
from causalcli.stats.diagnostics import fences, standardized
from causalcli.table import Column

FEW_ROWS = 10
"""Up to so many rows, or 1% of them, can go wrong in several columns at once without that being a link."""
FURTHER = 20
"""Far cells that are explained still have a fence, this many times as far out as their median."""


def unexplained_fences(columns: Sequence[Column], sample: Floats, suspects: Sequence[int]) -> Floats:
    """The lower and upper fence of each column, shape (2, p). Only `suspects` have any.

    A rare treatment or a steep curve puts cells far out too, and they are the best evidence of that link. So a fence
    moves out of the way if the rows beyond it stand out in some other column.
    """
    bounds = np.array([[-np.inf], [np.inf]]).repeat(len(columns), axis=1)
    for k in suspects:
        bounds[:, k] = fences(sample[:, k])
    beyond = (sample < bounds[0], sample > bounds[1])
    if not np.any(beyond):
        return bounds
    coding = Coding.fit(columns, sample, bounds)
    owners = np.repeat(np.arange(len(columns)), coding.layout.widths)
    bulk = standardized(coding.encode(sample))[0]
    far = (beyond[1].astype(np.int8) - beyond[0])[:, owners]
    for side, rows in enumerate(beyond):
        for k in np.flatnonzero(rows.any(axis=0)).tolist():
            clarity, middle = _standing_out(rows[:, k], bulk, far, coding.layout.starts[k]), np.nanmedian(sample[:, k])
            # Chance gives a hint now and then, which must not let in a cell that is wildly wrong.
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
