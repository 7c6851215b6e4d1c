"""The vector autoregression x[t] = c + A1 x[t-1] + ... + AL x[t-L] + e[t], by least squares.

A term is a series at a lag, numbered lag * p + series. The first p terms are the present.
"""

from dataclasses import dataclass

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.errors import InputError, listed
from causalcli.limits import OWN_LAG_ROWS, OWN_LAGS, VAR_ORDER_FEATURES
from causalcli.stats.diagnostics import standardized
from causalcli.stats.regression import MomentFit
from causalcli.stats.time.series import Series, thinned

SPARE_ROWS = 3
"""The fewest degrees of freedom that an equation must keep."""
_SINGULAR = 1e-11


@dataclass(frozen=True)
class Var:
    """A fitted model, in the data's own units."""

    weights: Floats
    """Shape (lags, p, p): [k, i, j] is the effect of series j on series i, k + 1 steps later."""
    rows: Indices
    """The n rows of the series that were fitted."""
    residuals: Floats
    """Shape (n, p)."""
    df: int
    """The degrees of freedom that each equation has left."""
    precision: Floats
    """Shape (lags * p, lags * p): the inverse of the centred lags' sums of products."""

    @property
    def covariance(self) -> Floats:
        """That of the noise, shape (p, p)."""
        return self.residuals.T @ self.residuals / self.df

    @property
    def errors(self) -> Floats:
        """The standard error of each of `weights`."""
        lags, size, _ = self.weights.shape
        errors: Floats = np.sqrt(self.precision.diagonal().reshape(lags, 1, size) * self._noise[:, None])
        return errors

    def granger_statistics(self) -> Floats:
        """[j, i] is the F statistic, on (lags, df) degrees, for all lags of series j in the equation of i."""
        lags, size, _ = self.weights.shape
        each = np.arange(size)
        blocks = self.precision.reshape(lags, size, lags, size)[:, each, :, each]
        weights = self.weights.transpose(2, 0, 1)
        statistics: Floats = (weights * np.linalg.solve(blocks, weights)).sum(axis=1) / (lags * self._noise)
        return statistics

    @property
    def _noise(self) -> Floats:
        noise: Floats = np.maximum(np.einsum("ij,ij->j", self.residuals, self.residuals) / self.df, 1e-200)
        return noise


def fit_var(series: Series, lags: int) -> Var:
    """Fit on the rows that have every cell at every lag. Refuses too many lags, and lags that repeat each other."""
    _refuse_too_many_lags(series, lags)
    size, rows = series.size, series.complete_rows(lags)
    values, _, sd, _ = standardized(series.values)
    products, _ = lag_products(values, rows, lags)
    fit = _least_squares(products, series.names)
    precision, slopes = fit.inverse, fit.coefficients.reshape(lags, size, size)
    residuals = values[rows] - sum(values[rows - k - 1] @ slopes[k] for k in range(lags))
    weights = slopes.transpose(0, 2, 1) * sd[:, None] / sd
    residuals, scales = (residuals - residuals.mean(axis=0)) * sd, np.tile(sd, lags)
    return Var(weights, rows, residuals, _residual_df(series, lags), precision / scales / scales[:, None])


def own_innovations(series: Series) -> Floats:
    """Shape (steps, p): what each series' own past leaves of it; NaN where a cell or one of its lags is missing."""
    lags = min(usual_lags(len(series.values) // series.unit_count), OWN_LAGS)
    while lags > 1 and len(series.rows(lags)) < len(series.values) / 2:
        lags -= 1
    rows, innovations = series.rows(lags), np.full(series.values.shape, np.nan)
    some = rows[thinned(len(rows), OWN_LAG_ROWS)]
    for k, column in enumerate(np.ascontiguousarray(series.values.T)):
        column = column - np.nanmean(column)
        window = column[some - np.arange(lags + 1)[:, None]]
        # A series with many holes makes do with its last value.
        window = window[: 2 if np.isnan(window.sum(axis=0)).mean() > 0.5 else None]
        window = window[:, ~np.isnan(window.sum(axis=0))]
        weights = np.linalg.lstsq(window[1:].T, window[0])[0]
        innovations[rows, k] = np.convolve(column, [1, *-weights])[rows]
    return innovations


def lag_products(values: Floats, rows: Indices, lags: int) -> tuple[Floats, Floats]:
    """Over `rows` (sorted), the terms' centred sums of products and their means. Shapes: (m, m) and (m,).

    Only the present is multiplied out. One step further back, the same sums gain a row where a stretch of `rows`
    starts and lose one where it ends.
    """
    size = values.shape[1]
    breaks = np.flatnonzero(np.diff(rows) > 1)
    starts, ends = rows[np.append(0, breaks + 1)], rows[np.append(breaks, -1)]
    blocks, sums = np.empty((lags + 1, size, lags + 1, size)), np.empty((lags + 1, size))
    present = values[rows] if len(breaks) else values[rows[0] : rows[-1] + 1]
    for apart in range(lags + 1):
        past = values[rows - apart] if len(breaks) else values[rows[0] - apart : rows[-1] + 1 - apart]
        block, sums[apart] = present.T @ past, past.sum(axis=0)
        for lag in range(lags + 1 - apart):
            if lag:
                block += values[starts - lag].T @ values[starts - lag - apart]
                block -= values[ends + 1 - lag].T @ values[ends + 1 - lag - apart]
            blocks[lag, :, lag + apart], blocks[lag + apart, :, lag] = block, block.T
    products, means = blocks.reshape(sums.size, sums.size), sums.ravel() / len(rows)
    products -= np.outer(sums, means)
    return products, means


def _refuse_too_many_lags(series: Series, lags: int) -> None:
    most = min(lags, len(series.values) // (series.size + 1))
    while most and _residual_df(series, most) < SPARE_ROWS:
        most -= 1
    if most < lags:
        fix = f"Give --lags {most} or less" if most else "Choose fewer series with --columns, or add rows"
        raise InputError(
            f"Too few rows for {series.size} series with --lags {lags}: each equation has {series.size * lags + 1:,} "
            f"terms, and {len(series.complete_rows(lags)):,} rows have all their lags. {fix}."
        )


def usual_lags(steps: int) -> int:
    """How far back a search for the order looks: Schwert's rule, held to 12."""
    return int(np.clip(min(12 * (steps / 100) ** 0.25, steps / 12), 1, 12))


def choose_lags(series: Series) -> int:
    """The order with the least Hannan-Quinn criterion. All orders are compared on the same rows."""
    size, limit = series.size, usual_lags(len(series.values))
    while limit > 1 and (_residual_df(series, limit) < size * (limit + 1) or size * limit > VAR_ORDER_FEATURES):
        limit -= 1
    if limit == 1:
        return 1
    rows = series.complete_rows(limit)
    products, _ = lag_products(standardized(series.values).values, rows, limit)
    # With the present last, its rows of the Cholesky factor hold what each further lag explains.
    products = np.roll(products, -size, axis=(0, 1)) + 1e-9 * len(rows) * np.eye(len(products))
    factor = np.linalg.cholesky(products)[-size:]
    orders = np.arange(1, limit + 1)
    fits = [np.linalg.slogdet(factor[:, k * size :] @ factor[:, k * size :].T)[1] for k in orders]
    # Counting the rows that are left keeps high orders from winning when the terms are many.
    penalty = 2 * np.log(np.log(len(rows))) * orders * size**2 / (len(rows) - orders * size / 2 - size / 2)
    return int(orders[np.argmin(fits + penalty)])


def _residual_df(series: Series, lags: int) -> int:
    return len(series.complete_rows(lags)) - series.size * lags - series.unit_count


def _least_squares(products: Floats, names: list[str]) -> MomentFit:
    size, scale = len(names), products.diagonal()[len(names) :].max()
    fit = MomentFit(products[size:, size:], products[size:, :size], 1e-15 * scale)
    if (repeated := np.flatnonzero(~(np.abs(fit.inverse.diagonal()) * scale < 1 / _SINGULAR))).size:
        involved = sorted({names[term % size] for term in repeated.tolist()})
        raise InputError(
            f"The lags of {listed(involved)} follow exactly from one another, so their effects cannot be told apart. "
            "Leave one out with --exclude."
        )
    return fit
