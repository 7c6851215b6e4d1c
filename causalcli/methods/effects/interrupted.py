"""Rows in time: the effect of a dated intervention, and intervals that allow for autocorrelation."""

from itertools import product

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.errors import require_rows
from causalcli.limits import SEASON_HARMONICS
from causalcli.methods.effects.controls import regress
from causalcli.stats.regression import Estimates, MomentFit
from causalcli.stats.time.periodogram import cycles, waves

SEGMENTS = 30
_NOISE_SHARES = (0.0, 0.2, 0.5, 0.7, 0.85, 0.95)
"""The shares of the errors' variance that may be white. The rest is an AR(1) process."""
_ROOTS, _BANDS = 16, 200
_CALENDAR = 86_400 * np.array([1, 7, 365.25])


def segments_in_time(times: Floats, scores: Floats) -> tuple[Indices | None, float]:
    """Clusters of successive rows, or None if the `scores` (n,) are not autocorrelated.

    Also the factor on a standard error that makes up for what neighbouring clusters share, as in an AR(1) process.
    """
    order = np.argsort(times, kind="stable")
    scores = scores[order] - scores.mean()
    root = min(float(scores[1:] @ scores[:-1]) / max(float(scores @ scores), 1e-300), 0.99)
    # Long segments cost only degrees of freedom, and catch a slow drift that the first lag hardly shows.
    segments, length = np.searchsorted(times[order], times) * SEGMENTS // len(times), len(times) / SEGMENTS
    if root < 2.5 / np.sqrt(len(times)) or not np.ptp(segments):
        return None, 1.0
    return segments, float((1 - 2 * root * (1 - root**length) / (max(length, 1) * (1 - root**2))) ** -0.5)


def interrupted(times: Floats, columns: Floats, weights: Floats) -> tuple[Estimates, int, list[float]]:
    """Segmented regression: the gap to the earlier trend, as a mean and at the first and the last step after.

    `columns` (n, k) are the cause's indicator, the outcome and any controls, and rows of one time count as their mean.
    Also returned are that last step, and the periods that were allowed for: the calendar's, and any that shows.
    """
    times, step = np.unique(times, return_inverse=True)
    cause, outcome, *controls = (np.bincount(step, weights * each) / np.bincount(step, weights) for each in columns.T)
    require_rows(len(times), 2 * len(controls) + 12, "a trend before and after", unit="time step")
    ticks = np.append(0, np.rint(np.diff(times) / np.median(np.diff(times))).clip(1).cumsum()).astype(np.intp)
    after = cause != cause[0]
    time = (ticks - ticks[after].mean()) / ticks.std()
    terms = np.column_stack([cause, (cause - cause[0]) * time, time, *controls])
    # Only dates are so large. Months differ in length, so a period of nearly whole steps is taken as whole.
    periods = _CALENDAR * ticks[-1] / np.ptp(times) * (np.abs(times).max() > _CALENDAR[-1])
    periods = np.where(np.abs(periods - periods.round()) < 0.05, periods.round(), periods)
    seasons = [period for period in periods.tolist() if 2 <= period <= (ticks[-1] + 1) / 2]
    harmonics = range(1, min(SEASON_HARMONICS, len(ticks) // 6) + 1)
    frequencies = [k / period for period in seasons for k in harmonics if 2 * k <= period]
    if not (fit := regress(outcome, terms, waves(ticks, frequencies))).is_exact:
        for cycle in cycles(fit.residuals[:, None] / fit.residuals.std(), ticks):
            seasons, frequencies = [*seasons, 1 / cycle[0]], [*frequencies, *cycle]
    found = _under_unknown_errors(np.column_stack([terms, waves(ticks, frequencies), outcome]))
    gaps = found.combined(np.array([np.ones(3), [0, time[after][0], time[-1]]]))
    return gaps, int(np.ptp(ticks[after])), [round(float(period), 2) for period in seasons]


def _under_unknown_errors(columns: Floats) -> Estimates:
    """The changes of level and slope: the first two coefficients of the last column on the others.

    They are averaged over models of the errors, from white noise to a random walk, by REML; and over whether the slope
    changes, by AIC. The cosine transform nearly diagonalizes each model, and takes out the constant.
    """
    steps = len(columns)
    angles = np.pi * np.arange(1, steps) / steps
    turned = np.fft.rfft(np.vstack([columns, columns[::-1]]), axis=0)[1:steps] * np.exp(-0.5j * angles)[:, None]
    bands = np.split(np.arange(steps - 1), np.unique(np.geomspace(1, steps - 2, _BANDS).astype(np.intp)))
    grams, fits = np.array([turned.real[band].T @ turned.real[band] for band in bands]), []
    cosines, widths = np.array([(np.cos(angles[band]).mean(), len(band)) for band in bands]).T
    for root, share in product(1 - np.geomspace(1, 1 / steps, _ROOTS), _NOISE_SHARES):
        spectrum = share + (1 - share) * (1 - root**2) / (1 + root**2 - 2 * root * cosines)
        products = np.tensordot(1 / spectrum, grams, 1)
        fit = MomentFit(products[:-1, :-1], products[:-1, -1])
        df, squares = steps - 1 - fit.rank, max(products[-1, -1] - fit.coefficients @ products[:-1, -1], 1e-9)
        volume = np.log(np.linalg.eigvalsh(products[:-1, :-1])[-fit.rank :]).sum() + widths @ np.log(spectrum)
        likelihood = -(df * np.log(squares) + volume) / 2
        free, covariance = fit.coefficients[:2], fit.inverse[:2, :2] * squares / df
        gain, lost = covariance[1] / covariance[1, 1], df * np.log1p(free[1] ** 2 / covariance[1, 1] / df) / 2
        fits.append((likelihood, free, covariance))
        fits.append((likelihood + 1 - lost, free - gain * free[1], covariance - np.outer(gain, covariance[1])))
    likelihoods, values, covariances = map(np.array, zip(*fits, strict=True))
    weights = np.exp(likelihoods - np.logaddexp.reduce(likelihoods))
    spread = values - weights @ values
    covariance = np.tensordot(weights, covariances, 1) + spread.T * weights @ spread
    return Estimates(weights @ values, np.linalg.cholesky(covariance).T, df)
