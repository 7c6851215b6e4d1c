"""Links that bend: which series may have them, and the curves by which those enter an equation."""

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.methods.temporal.terms import BEND, FINE_BEND, Block
from causalcli.stats.diagnostics import bending, standardized
from causalcli.stats.features import Layout, with_bends
from causalcli.stats.time.baseline import Baseline
from causalcli.stats.time.series import Series, thinned

WIDTHS = (3, 5)
"""How many curves make a bend, and how many more a fine one."""
_FEWEST_FOR_CURVES, _MOST_FOR_CURVES = 100, 20_000
_WORK = 3e8


def bending_series(series: Series, lags: int, residuals: Floats) -> Mask:
    """Shape (p,): the series with some lag of which the residuals (rows, p) of straight equations still bend."""
    rows, size = series.rows(lags), series.size
    if len(rows) < _FEWEST_FOR_CURVES:
        return np.zeros(size, dtype=bool)
    kept = thinned(len(rows), int(np.clip(_WORK / (size**2 * lags), 1000, _MOST_FOR_CURVES)))
    scaled = series.holding(standardized(series.values).values)
    past = scaled.lagged(lags, rows[kept])[:, 1:].reshape(len(kept), -1)
    found: Mask = bending(residuals[kept], past).reshape(-1, size).max(axis=0) > 1
    return found


def curves_of(source: int, values: Floats, baseline: Baseline) -> list[Block]:
    """From the series' values, shape (steps, 1)."""
    line = np.where(np.isnan(values), np.nan, standardized(values).values)
    features, layout = with_bends(line, Layout.straight([1]), [0], WIDTHS)
    features = baseline.removed(features)
    kinds = zip((BEND, FINE_BEND), layout.features[1:], strict=False)
    return [Block(kind, source, features[:, columns]) for kind, columns in kinds]
