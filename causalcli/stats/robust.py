"""The outlier rule, for every method: Tukey's fences, with a spread of their own on each side of the median."""

from collections.abc import Sequence
from math import log

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.limits import PROBE_COLUMNS, PROBE_ROWS, SANDWICH_CELLS
from causalcli.stats.basis import Coding, Layout, normal_scores
from causalcli.stats.diagnostics import concentration, standardized
from causalcli.table import Column, Table

DECILE = 1.2816
"""The ninth decile of the standard normal law."""
CUTOFF = 4 * DECILE
"""A Gaussian cell lies beyond it once in 3 million."""
OUTLIER_SHARE = 0.05
FEW_ROWS = 10
"""Up to so many rows, or 1% of them, can go wrong in several columns at once without that being a link."""
HEAVY_CELL = 0.8
"""Two cells whose squares exceed this many times the root of n move a correlation by about its standard error."""
AMPLE_EVIDENCE = 25.0
"""A χ²(1) that chance reaches once in two million."""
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


def wild_rows(table: Table) -> Mask | None:
    """The rows that have gone wrong as a whole: far out in most numbers, and in most of what the others leave of each.

    A shock that spreads from one cause is far out in many columns too, but in few residuals.
    """
    numbers = [k for k in table.columns_by_content if table.columns[k].kind == "number"][:PROBE_COLUMNS]
    sample = table.sample(PROBE_ROWS)[:, numbers]
    # Sorting puts missing cells last.
    ranks = np.outer([0.1, 0.5, 0.9], (~np.isnan(sample)).sum(axis=0) - 1).round().astype(np.intp)
    low, middle, high = np.take_along_axis(np.sort(sample, axis=0), ranks, axis=0)
    spread = np.flatnonzero((low < middle) & (middle < high))
    if len(spread) < 4 or len(sample) < 5 * len(spread):
        return None

    def scaled(rows: Floats) -> Floats:
        cells: Floats = np.nan_to_num((rows[:, spread] - middle[spread]) / (high - low)[spread])
        return cells

    def typical(cells: Floats) -> Floats:
        return np.sort(np.abs(cells), axis=1)[:, [len(spread) // 2]]

    cells = scaled(sample)
    far = typical(cells) > (fence := fences(typical(cells))[1])
    if not far.any():
        return None
    bulk = cells[~far[:, 0]]
    precision = np.linalg.inv(np.cov(bulk.T) + 1e-6 * np.eye(len(spread)))
    residuals = precision / np.sqrt(precision.diagonal())
    inner = fences(typical(cells @ residuals))[1]
    parts = (scaled(batch[:, numbers]) for batch in table.batches())
    wild = np.concatenate([(typical(part) > fence) & (typical(part @ residuals) > inner) for part in parts])[:, 0]
    return wild if wild.any() else None


def supported_share(features: Floats, layout: Layout) -> Floats | None:
    """The share of its evidence that each pair of variables keeps, (p, p), if a handful of rows could link some pair.

    A pair of features keeps what the sandwich variance allows, or what their ranks show if that is more.
    """
    z, owners = standardized(features)[0], np.repeat(layout.owners, layout.widths)
    heavy = np.maximum(z.max(axis=0), -z.min(axis=0)) ** 2 > HEAVY_CELL * np.sqrt(len(z))
    at = np.flatnonzero(np.isin(owners, owners[heavy]))
    if len(at) * len(z) > SANDWICH_CELLS:
        at = at[heavy[at] & (at < sum(layout.widths[: layout.size]))]
    variables, members = np.unique(owners[at], return_inverse=True)
    if len(variables) < 2:
        return None
    z, ranks = z[:, at], standardized(np.apply_along_axis(normal_scores, 0, features[:, at].round(9)))[0]
    claimed, by_ranks = ((each.T @ each) ** 2 + 1e-9 for each in (z, ranks))
    kept = np.maximum(claimed / concentration(z), np.minimum(by_ranks / concentration(ranks), claimed))
    member = np.eye(len(variables))[members]
    shares = np.ones((layout.size, layout.size))
    # Where what is kept shows the link anyway, a higher price for it would only mislead the search for an order.
    shown = member.T @ (kept > AMPLE_EVIDENCE * len(z)) @ member > 0
    shares[np.ix_(variables, variables)] = np.where(shown, 1, member.T @ kept @ member / (member.T @ claimed @ member))
    np.fill_diagonal(shares, 1)
    return shares if shares.min() < 1 else None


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
