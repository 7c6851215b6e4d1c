"""Dependence that runs through a whole table and is no link: common factors, and what misfit leaves in long series."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.limits import COMMON_FACTORS, NULL_FEATURES
from causalcli.methods.temporal.equation import deviance
from causalcli.stats.diagnostics import standardized
from causalcli.stats.distributions import chi_square_p, critical_value
from causalcli.stats.regression import MomentFit
from causalcli.stats.time.series import Series
from causalcli.stats.time.var import lag_products

_FEWEST_SERIES = 5
_SERIES_PER_FACTOR = 6
_EIGENVALUE_GAP = 1.5
_MOST_LEFT = 0.25
"""The share of the median correlation that factors may leave."""
_LEAD = 20
"""How many times as much as any other series a leader explains; and it explains one part in so many of the whole."""
_CAUTION = 0.7
"""How many ranks below the median the null is read, over the root of their number: about one standard error."""
_ONE_TERM = 1 / 3
"""The share of a pair's bar that each of its lags must reach."""
_TAIL = 22
"""The bar over the inflation of the median pair, where there are as many unlinked pairs as series."""
_MOST_BACKGROUND = 0.01
"""The share of the noise that the median pair may explain, and still count as only a little dependent."""


class Faint(NamedTuple):
    """The pairs that do not stand out from the rest of the table. Each is (p, p), indexed [source, target]."""

    lagged: Mask
    same_step: Mask
    level: float = 1.0
    """What a single term of the other pairs must reach."""


def faint_pairs(series: Series, lags: int) -> Faint:
    """An empirical null: what each series explains of each other, given all the rest, against the median pair.

    Hidden inputs and small misfits make every pair a little dependent, which enough rows will detect. The strongest p
    pairs are left out of the median, as they may be links. That null has a heavy tail, taken as Pareto's with index 2,
    so the bar rises with the square root of the pairs for each series.
    """
    size, rows = series.size, series.rows(lags)
    df, none = len(rows) - size * (lags + 1) - series.unit_count, np.zeros((size, size), dtype=bool)
    if size < _FEWEST_SERIES or df < len(rows) / 3 or size * (lags + 1) > NULL_FEATURES:
        return Faint(none, none)
    products = lag_products(standardized(series.values).values, rows, lags)[0]
    precision = np.linalg.inv(products + 1e-9 * len(rows) * np.eye(len(products))).reshape(lags + 1, size, -1, size)
    each, others = np.arange(size), ~np.eye(size, dtype=bool)

    def faint(at: slice) -> tuple[Mask, float]:
        blocks, weights = precision[at, :, at][:, each, :, each], precision[at, :, 0].transpose(1, 0, 2)
        width = weights.shape[1]
        shares = (weights * np.linalg.solve(blocks, weights)).sum(axis=1) / precision[0, each, 0, each]
        statistics = deviance(shares * others / np.maximum(1 - shares, 1e-12), df, width)
        unlinked = np.sort(statistics[others])[: -2 * size]
        # Below the median, so that neither chance nor a few more links set a bar.
        rank = int(len(unlinked) / 2 - _CAUTION * sqrt(len(unlinked)))
        excess = min(unlinked[rank] - critical_value(0.5, width), _MOST_BACKGROUND * df)
        bar = _TAIL * excess / critical_value(0.5, min(width, 3)) * sqrt(len(unlinked) / (2 * size))
        is_raised = width + bar > critical_value(0.01 / size**2, width)
        return ((statistics < width + bar) & others, bar) if is_raised else (none, 0)

    (lagged, bar), (same_step, _) = faint(slice(1, None)), faint(slice(1))
    return Faint(lagged, same_step, chi_square_p(_ONE_TERM * bar, 1) if bar else 1.0)


def leader_of(series: Series, innovations: Floats, lags: int) -> int | None:
    """The series whose past, far more than any other's, predicts the first principal component of the
    `innovations`. What the series share is then an effect, which must not be taken out as a hidden input."""
    size, rows, noise = series.size, series.rows(lags), standardized(innovations).values
    if size < _FEWEST_SERIES or size * (lags + 1) > min(len(rows) / 2, NULL_FEATURES):
        return None
    products = lag_products(noise, rows, lags)[0]
    sizes, axes = np.linalg.eigh(products[:size, :size])
    fit = MomentFit(products[size:, size:], products[size:, :size] @ axes[:, -1], 1e-9 * len(rows))
    explained = (fit.coefficients**2 / fit.inverse.diagonal()).reshape(lags, size).max(axis=0)
    second, first = np.sort(explained)[-2:]
    return int(explained.argmax()) if first > max(_LEAD * second, sizes[-1] / _LEAD) else None


def without_background(series: Series, detrended: Series, faint: Faint, lags: int) -> Series:
    """Each series less what its faint pairs predict of it at lags 0 to `lags`: they stand in for the hidden inputs."""
    values, _, sd, _ = standardized(detrended.values)
    earlier = [values[np.arange(len(values)) - np.minimum(series.history, lag)] for lag in range(lags + 1)]
    products = lag_products(values, series.rows(lags), lags)[0]
    apart = faint.lagged & faint.lagged.T & (faint.same_step | ~faint.same_step.any())
    weights = np.zeros((len(products), series.size))
    for target, others in enumerate(np.tile(apart, lags + 1)):
        fit = MomentFit(products[np.ix_(others, others)], products[others, target], 1e-9 * len(values))
        weights[others, target] = fit.coefficients
    return series.holding(series.values - sum(map(np.matmul, earlier, np.split(weights, lags + 1))) * sd)


def share_a_shock(series: Series, lags: int) -> bool:
    """Whether the median pair is still correlated given the past of all series, or the rows are too few to tell.

    Hubs among the series move many others alike, as a hidden factor does, but their past accounts for that.
    """
    size, rows = series.size, series.rows(lags)
    if (lags := min(lags, len(rows) // (2 * size), NULL_FEATURES // size)) < 1:
        return True
    products = lag_products(standardized(series.values).values, rows, lags)[0]
    fit = MomentFit(products[size:, size:], products[size:, :size], 1e-9 * len(rows))
    left = products[:size, :size] - products[:size, size:] @ fit.coefficients
    sd = np.sqrt(np.maximum(left.diagonal(), 1e-12))
    correlations = (left / sd / sd[:, None])[np.triu_indices(size, 1)]
    return bool(np.median(np.abs(correlations)) > 1 / sqrt(len(rows) - size * lags))


def without_factors(series: Series, innovations: Floats) -> tuple[Series, int]:
    """The series less the principal components of their `innovations` that are common factors, and the count.

    Factors stand apart in the eigenvalues, reach many series, and explain most of what the median pair shares. If one
    series explains that as well, it is no hidden factor but a cause.
    """
    size, (noise, _, sd, _) = series.size, standardized(innovations)
    correlation, pairs = noise.T @ noise / len(noise), np.triu_indices(size, 1)
    chance = 1 / sqrt(len(noise))
    if size < _SERIES_PER_FACTOR or (shared := np.median(np.abs(correlation[pairs]))) < 2 * chance:
        return series, 0
    sizes, axes = (each[..., ::-1] for each in np.linalg.eigh(correlation))
    most = min(size // _SERIES_PER_FACTOR, COMMON_FACTORS)
    is_wide = np.logical_and.accumulate(1 / (axes[:, :most] ** 4).sum(axis=0) > _FEWEST_SERIES - 1)
    count = 1 + int(np.flatnonzero(is_wide & (sizes[:most] > _EIGENVALUE_GAP * sizes[1 : most + 1])).max(initial=-1))
    axes, hub = axes[:, :count], correlation[np.abs(correlation).sum(axis=0).argmax()]
    # As in probabilistic principal components, each axis also holds the noise of an average series.
    common = axes * (sizes[:count] - sizes[count:].mean()) @ axes.T
    left, by_hub = (np.median(np.abs(correlation - part)[pairs]) for part in (common, np.outer(hub, hub)))
    if left > _MOST_LEFT * shared + chance or by_hub < left + chance / 2 or not count:
        return series, 0
    scaled = np.nan_to_num(series.values - np.nanmean(series.values, axis=0)) / sd
    return series.holding(series.values - scaled @ axes @ axes.T * sd), count
