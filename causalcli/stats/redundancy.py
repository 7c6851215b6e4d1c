"""Columns that are copies or sums of others, and pairs whose dependence cannot be seen."""

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.stats.basis import Layout
from causalcli.stats.gram import Gram, gram_of

TOLERANCE = 1e-6
"""The share of its variance that a redundant column may keep for itself."""
SPARE_ROWS = 10
"""With fewer rows than this beyond the number of columns, chance alone makes columns add up."""


def redundant(features: Floats, gram: Gram) -> dict[int, list[int]]:
    """Variables to set aside, each with those that determine it. `gram` is that of `features` (n, features).

    Of equal copies the first stays. Of a sum and its parts the widest goes, which is nearly always the sum.
    """
    layout, correlation, rows = gram.layout, gram.correlation, gram.rows
    if gram.pair_rows is not None:
        complete = features[~np.isnan(features).any(axis=1)]
        rows = len(complete)
        enough = rows >= len(correlation) + SPARE_ROWS
        correlation = gram_of(lambda: iter([complete]), layout).correlation if enough else _pairwise(features)
    found = _copies(correlation, layout)
    if rows >= len(correlation) + SPARE_ROWS and _nearly_singular(correlation):
        found |= _sums(correlation, layout, [v for v in range(layout.size) if v not in found])
    return found


def _nearly_singular(correlation: Floats) -> bool:
    """A factorization costs a fraction of the inverse that finds the columns at fault."""
    return bool(np.linalg.cholesky(correlation + 1e-8 * np.eye(len(correlation))).diagonal().min() ** 2 < 1e-2)


def _pairwise(features: Floats) -> Floats:
    """The correlation of each pair on the rows that have both; 0 where those are too few."""
    present, values = (~np.isnan(features)).astype(float), np.nan_to_num(features)
    rows = np.maximum(present.T @ present, 1)
    sums = values.T @ present
    spread = np.maximum((values**2).T @ present - sums**2 / rows, 1e-9)
    return np.where(rows > SPARE_ROWS, (values.T @ values - sums * sums.T / rows) / np.sqrt(spread * spread.T), 0)


def _copies(correlation: Floats, layout: Layout) -> dict[int, list[int]]:
    single = np.flatnonzero(np.array(layout.widths) == 1)
    at = layout.starts[single]
    alike = (correlation if len(at) == len(correlation) else correlation[at][:, at]) ** 2 > 1 - TOLERANCE
    np.fill_diagonal(alike, True)
    first = single[alike.argmax(axis=1)] if len(single) else single
    return {
        copy: [original] for copy, original in zip(single.tolist(), first.tolist(), strict=True) if copy != original
    }


def _sums(correlation: Floats, layout: Layout, variables: list[int]) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {}
    while variables:
        features = [k for v in variables for k in layout.features[v]]
        owners = np.repeat(variables, [layout.widths[v] for v in variables])
        precision = np.linalg.inv(correlation[features][:, features])
        variables = np.unique(owners[precision.diagonal() > 1e3]).tolist()
        blocks = {v: np.flatnonzero(owners == v) for v in variables}
        left = {v: np.linalg.pinv(precision[np.ix_(block, block)], rcond=1e-14) for v, block in blocks.items()}
        least = min((np.trace(spread) for spread in left.values()), default=1.0)
        if least > TOLERANCE:
            break
        worst = max(v for v in variables if np.trace(left[v]) <= least * 1.001)
        weights = np.abs(left[worst] @ precision[blocks[worst]]).max(axis=0)
        found[worst] = [v for v in np.unique(owners[weights > 1e-3]).tolist() if v != worst]
        variables.remove(worst)
    return found


def seldom_together(values: Floats) -> Mask:
    """The pairs of columns of (n, p), each once, that share too few rows for any dependence to show."""
    present = (~np.isnan(values)).astype(np.float32)
    return np.triu(present.T @ present < min(SPARE_ROWS / 2, len(present)), 1)
