"""Generalized least squares for rows that share a unit or follow one another in time.

One linear map over the rows serves every feature, so a regression among the features keeps its coefficients. What
dependence it leaves is counted in each pair's effective number of rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, log
from typing import Self

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.stats.diagnostics import concentration, standardized

UNIT_LEVEL = 0.95
"""A feature with this share of its variance between units cannot be studied within them."""
FEW_UNITS = 0.25
"""Up to so many units for each row, their means are no great loss."""
KEPT_UNITS = 100
GAP = 5
"""In usual steps of time."""
BURN_IN = 0.02
"""The share of the rows in which the filter is still settling."""
PEAK_ROUNDS = 3
_LEAKAGE = 1 / (1 + np.arange(-100, 101) ** 2)
"""How a cycle that falls between two frequencies, or a jump, spills into their neighbours."""


@dataclass(frozen=True, eq=False)
class Dependence:
    """How the rows of a table depend on one another. Labels have one entry for each row of the table."""

    order: Indices
    """Row numbers: series by series and in time, where the rows have those, and otherwise in a fixed shuffle."""
    groupings: Sequence[Indices] = ()
    """For each way of grouping the rows, the label of each row's unit."""
    series: Indices | None = None
    """The label of each row's series, or None if rows do not depend on their neighbours."""
    times: Floats | None = None

    def thinned(self, most: int) -> Self:
        """With at most so many rows in `order`: those of some whole units, and then evenly spaced ones."""
        order = self.order
        if len(order) > most and self.groupings:
            units = max(self.groupings, key=np.max)
            order = order[units[order] % max(min(ceil(len(order) / most), units.max() // KEPT_UNITS), 1) == 0]
        return replace(self, order=order[np.arange(most) * len(order) // most] if len(order) > most else order)

    def labels(self, of_rows: Indices) -> Indices:
        """Those of the rows in `order`, numbered from 0."""
        return np.unique(of_rows[self.order], return_inverse=True)[1]


class Whitening:
    """The map that suits these features (n, q), which are the rows of `dependence.order`. NaN stays NaN."""

    def __init__(self, dependence: Dependence, features: Floats) -> None:
        self._groupings = [dependence.labels(units) for units in dependence.groupings]
        self._series = None if dependence.series is None else dependence.labels(dependence.series)
        steps = np.diff(0 * dependence.order if dependence.times is None else dependence.times[dependence.order])
        self._after_gap = steps > GAP * np.median(steps[steps > 0]) if (steps > 0).any() else False
        self._weights: list[Floats] = []
        self._gains: Floats | None = None
        for units in self._groupings:
            self._weights.append(_weights_of_means(self(features), units))
        if self._series is not None:
            waves = _cosine_transform(standardized(self._detrended(self._swings(self(features))))[0])
            gains = 1 / np.sqrt(_common_spectrum(waves))
            # The swings keep their size, beside the levels of the series.
            self._gains = gains / np.sqrt(max(np.max(gains**2 @ waves**2) / len(waves), 1e-12))

    def __call__(self, features: Floats) -> Floats:
        # Crossed groupings, as by firm and by year, take turns. Only a projection may be repeated.
        for turn in range(1 if len(self._weights) < 2 else 4):
            for units, weights in zip(self._groupings, self._weights, strict=False):
                if not (turn and weights.any()):
                    features = features - ((1 - weights[:, None]) * means(features, units))[units]
        if self._gains is None or self._series is None:
            return features
        swings = self._swings(features)
        innovations = _filtered(self._detrended(swings), self._gains)
        # The first row of a series, or after a gap, has no past to be foretold from.
        innovations[1:][(np.diff(self._series) != 0) | self._after_gap] = 0
        innovations[: ceil(BURN_IN * len(swings))] = 0
        return features - swings + innovations

    def _swings(self, features: Floats) -> Floats:
        assert self._series is not None
        return features - means(features, self._series)[self._series]

    def _detrended(self, swings: Floats) -> Floats:
        """With gaps filled, and less a line, whose ends no filter would take out cleanly."""
        line, filled = self._swings(np.arange(len(swings), dtype=float)[:, None]), _filled(swings)
        return filled - line * (line.T @ filled / max(np.sum(line**2), 1))

    def fraction(self, features: Floats) -> Floats:
        """The effective number of rows of each pair of these features over n, (q, q).

        The variance of a correlation is a sum over strata: the units' means, and what lies within them. It is below
        1 / n where one feature is all between units and the other hardly at all.
        """
        left = standardized(features)[0]
        left /= np.maximum(np.linalg.norm(left, axis=0), 1e-9)
        rows, variance = len(left), np.zeros((left.shape[1],) * 2)
        for units, weights in sorted(zip(self._groupings, self._weights, strict=True), key=lambda pair: len(pair[1])):
            between, sizes = means(left, units), np.bincount(units)
            shares, loads = sizes @ between**2, sizes * (weights**2 if weights.any() else 1)
            variance += np.outer(shares, shares) * (loads @ loads) / max(loads.sum() ** 2 - loads @ loads, 1e-9)
            left = left - between[units]
        spare = rows - max(map(len, self._weights), default=0)
        shares = np.einsum("ij,ij->j", left, left)
        within = np.outer(shares, shares) / max(spare, 1)
        if self._series is not None:
            within *= concentration(_cosine_transform(self._swings(left)))
        fraction: Floats = 1 / np.maximum(rows * (variance + within), 1e-3)
        return fraction


def means(values: Floats, labels: Indices) -> Floats:
    """Of each label's cells that are present, and 0 where none is. Shapes: (n, q), (n,) -> (labels, q)."""
    present = ~np.isnan(values)
    sums = [np.bincount(labels, column) for column in np.where(present, values, 0).T]
    counts = [np.bincount(labels)] if present.all() else [np.bincount(labels, column) for column in present.T]
    found: Floats = (np.array(sums) / np.maximum(counts, 1)).T
    return found


def _weights_of_means(features: Floats, units: Indices) -> Floats:
    """How much of each unit's mean stays: none, as with fixed effects, unless a feature or too many rows would go.

    Then as much stays as makes a mean count for one row, which is the transformation for random effects.
    """
    sizes, z = np.bincount(units), standardized(features)[0]
    between = sizes @ means(z, units) ** 2 / np.maximum(np.einsum("ij,ij->j", z, z), 1e-9)
    if between.max() < UNIT_LEVEL and len(sizes) <= FEW_UNITS * len(units):
        return np.zeros(len(sizes))
    varying = between[between < UNIT_LEVEL]
    share = np.median(varying) if len(varying) else UNIT_LEVEL
    variance_ratio = share / (1 - share) * (len(units) - len(sizes)) / len(sizes)
    weights: Floats = 1 / np.sqrt(1 + max(variance_ratio - 1, 0) * sizes / sizes.mean())
    return weights


def _filled(series: Floats) -> Floats:
    """Gaps bridged by straight lines, which add less to a slow series than zeros would."""
    if not (missing := np.isnan(series)).any():
        return series
    steps = np.arange(len(series))
    pairs = zip(series.T, ~missing.T, strict=True)
    return np.column_stack([np.interp(steps, steps[seen], x[seen]) if seen.any() else 0 * steps for x, seen in pairs])


def _cosine_transform(series: Floats) -> Floats:
    """The orthonormal DCT-II of each centred column (n, q). Its rows are all but uncorrelated, under a trend too."""
    steps = len(series)
    waves = np.fft.rfft(np.vstack([series, series[::-1]]), axis=0)[:steps]
    found: Floats = (waves * np.exp(-0.5j * np.pi * np.arange(steps) / steps)[:, None]).real / np.sqrt(2 * steps)
    return found


def _common_spectrum(waves: Floats) -> Floats:
    """The spectrum (n,) to flatten, from cosine transforms (n, q): that of the typical residual, and the shared peaks.

    A residual is what the other series leave of one, so a slow cause with a quick error is not differenced away.
    """
    steps = len(waves)
    peaks = np.ones(steps)
    for _ in range(PEAK_ROUNDS):
        power = waves**2 / peaks[:, None]
        second = np.sort(power / np.maximum(power.mean(axis=0), 1e-12), axis=1)[:, -2]
        excess = np.convolve(np.where(second > 2 * log(steps), second, 0), _LEAKAGE)
        peaks *= (1 + excess[len(_LEAKAGE) // 2 :][:steps]) ** 2
    waves = standardized(waves / np.sqrt(peaks)[:, None])[0]
    if 4 * waves.shape[1] < steps:
        waves = standardized(waves @ np.linalg.inv(waves.T @ waves / steps + 1e-6 * np.eye(waves.shape[1])))[0]
    # Bands widen with frequency, as a spectrum is steepest near 0.
    starts = np.unique(np.geomspace(4, steps + 4, 16).astype(np.intp)[:-1]) - 4
    widths = np.diff(starts, append=steps)
    bands = np.median(np.add.reduceat(waves**2, starts) / widths[:, None], axis=1)
    smooth = np.exp(np.interp(np.log(np.arange(steps) + 4), np.log(starts + widths / 2 + 4), np.log(bands + 1e-9)))
    # Slow swings are never raised above quick ones: that would bring back a trend.
    smooth = np.maximum.accumulate(smooth[::-1])[::-1]
    spectrum: Floats = peaks * smooth
    return spectrum


def _filtered(series: Floats, gains: Floats) -> Floats:
    """Through the causal filter with these gains (Kolmogorov's factorization), which keeps the shape of the noise."""
    steps = len(series)
    cepstrum = np.fft.irfft(np.log(np.append(gains, gains[-1])))
    cepstrum[1:steps] *= 2
    cepstrum[steps + 1 :] = 0
    waves = np.fft.rfft(np.vstack([series, series[::-1]]), axis=0) * np.exp(np.fft.rfft(cepstrum))[:, None]
    return np.fft.irfft(waves, axis=0)[:steps]


def depend_on_neighbours(series: Floats) -> bool:
    """Whether two of these series (n, q) are clearly not white noise: neighbours are alike, or a cycle stands out."""
    steps, count = series.shape
    if steps < 20 or count < 2:
        return False
    z = standardized(standardized(series)[0].clip(-3, 3))[0]
    products = z[1:] * z[:-1]
    r = products.mean(axis=0)
    alike = steps * r * np.abs(r) / np.maximum(np.mean(products**2, axis=0) / (1 + 2 * r**2), 1)
    peak = np.max(_cosine_transform(z) ** 2, axis=0)
    bar = 12 + 2 * log(count)
    return bool(np.count_nonzero((alike > bar) | (peak > bar + 2 * log(steps))) >= 2)
