"""Score tests that a residual is independent of its regressor, corrected for the errors of the fit.

Both correlate functions of the one with functions of the other, and project out the directions in which an error of
the fit moves those correlations. `dependence` works on ranks, and is the one to use. `fourier_dependence` is for
straight lines whose noise may have ties, which a tiny error in the slope would rank by the regressor.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from causalcli.arrays import Floats
from causalcli.limits.functional import RESIDUAL_TEST_ROWS
from causalcli.stats.distributions import as_z

_DEGREE = 6
_TESTS = ((2, 4), (_DEGREE, _DEGREE))
"""Degrees of cause and noise. The first test is keener on the slow change of shape that a hidden cause makes."""
_WEIGHTS = 1 / np.arange(1, _DEGREE + 1)

_FREQUENCIES = np.array([[0.7], [1.4], [2.1]], dtype=np.float32)
_LEAST_VARIANCE = 0.02
"""A feature that varies less than this lives on a few rows in the tails, where the χ² law does not hold."""


class Dependence(NamedTuple):
    """Three measures, all low for independent noise."""

    total: float
    """n times the sum of the squared correlations between the polynomials, the smoother ones counting for more."""
    score: float
    """The larger of two tests' scores, each about standard normal where the model holds."""
    excess: float
    """The mutual information in nats, as far as it clearly exceeds chance."""


def dependence(cause: Floats, noise: Floats, *, spread_fitted: bool = False) -> Dependence:
    """The smooth test of independence, on Legendre polynomials of the ranks. Shapes: (n,) and (n,), without ties.

    Errors in the fitted centre, and in a fitted spread, shift and stretch the noise a little, which a plain test
    mistakes for dependence if the noise has a sharp edge. The score leaves those directions out.
    """
    rows = len(noise)
    polynomials = _polynomials(rows)
    order = np.argsort(noise)
    ordered, of_causes = noise[order], np.empty(rows, dtype=np.intp)
    of_causes[np.argsort(cause)] = np.arange(rows)
    correlations = polynomials.take(of_causes[order], axis=1) @ polynomials.T / np.sqrt(rows)

    def moments(values: Floats) -> Floats:
        ranks = np.searchsorted(ordered, values).clip(max=rows - 1)
        return polynomials @ np.bincount(ranks, minlength=rows) / rows

    centred = ordered - ordered[rows // 2]
    nudges = [np.abs(centred).mean(), centred][: 1 + spread_fitted]
    drifts = [moments(ordered + nudge / 8) - moments(ordered - nudge / 8) for nudge in nudges]
    tests = [
        _chi_square(correlations[:of_cause, :of_noise], np.array(drifts)[:, :of_noise]) for of_cause, of_noise in _TESTS
    ]
    score = max(float(as_z(statistic, df)) for statistic, df in tests)
    excess = max(statistic - df - np.sqrt(2 * df) for statistic, df in tests)
    return Dependence(float(_WEIGHTS @ correlations**2 @ _WEIGHTS), score, max(excess, 0) / (2 * rows))


def line_dependence(cause: Floats, effect: Floats) -> float:
    """The score of what a least-squares line leaves. Both have a mean of 0."""
    return dependence(cause, effect - cause * (cause @ effect) / (cause @ cause)).score


def _chi_square(correlations: Floats, drifts: Floats) -> tuple[float, int]:
    """The statistic and its degrees of freedom, once each row has lost its part along the rows of `drifts`."""
    left = correlations @ np.linalg.svd(drifts)[2][len(drifts) :].T
    return float(np.sum(left**2)), left.size


@lru_cache(maxsize=2)
def _polynomials(rows: int) -> Floats:
    """Legendre's polynomials from degree 1 up, at each rank, scaled to a variance of 1: (degrees, n)."""
    values = np.polynomial.legendre.legvander((2 * np.arange(rows) + 1) / rows - 1, _DEGREE)
    return np.ascontiguousarray((values * np.sqrt(2 * np.arange(_DEGREE + 1) + 1)).T[1:], dtype=float)


class FourierFeatures(NamedTuple):
    """Bounded, uncorrelated functions of one variable."""

    values: NDArray[np.float32]
    """(k, n), each of mean 0 and variance 1."""
    slopes: Floats
    """(k,): the mean derivative of each."""
    trends: Floats
    """(k,): the covariance of each with the variable."""


def fourier_features(variable: Floats) -> FourierFeatures:
    """Sines and cosines of an (n,) variable in any units."""
    centred = variable[:RESIDUAL_TEST_ROWS] - variable[:RESIDUAL_TEST_ROWS].mean()
    # The mean distance is moved less by a heavy tail than the standard deviation, and is not 0 under ties.
    scaled = (centred / (1.25 * np.abs(centred).mean() or 1)).astype(np.float32)
    waves = np.concatenate([np.cos(_FREQUENCIES * scaled), np.sin(_FREQUENCIES * scaled)])
    means = waves.mean(axis=1, keepdims=True)
    cosines, sines = np.split(means, 2)
    slopes = np.concatenate([-_FREQUENCIES * sines, _FREQUENCIES * cosines]).ravel()
    waves -= means
    variances, axes = np.linalg.eigh(waves @ waves.T / len(scaled))
    kept = variances > _LEAST_VARIANCE
    whitening = (axes[:, kept] / np.sqrt(variances[kept])).T
    values = whitening @ waves
    return FourierFeatures(values, whitening @ slopes, values @ scaled / len(scaled))


def fourier_dependence(regressor: FourierFeatures, residual: FourierFeatures) -> float:
    """The z of the test on Fourier features, for a least-squares residual. A variable's features serve all its edges.

    A general test rejects too often here: the error in the fitted slope leaves a little of the regressor in
    the residual. That moves the fourier_features' correlations in one known direction, which is therefore left out.
    """
    rows = regressor.values.shape[1]
    correlations = (regressor.values @ residual.values.T).astype(np.float64) / rows
    df = correlations.size - 1
    if df < 1:
        return 0.0
    drift = np.outer(regressor.trends, residual.slopes)
    left = np.vdot(correlations, correlations) - np.vdot(drift, correlations) ** 2 / (np.vdot(drift, drift) or 1)
    return float(as_z(rows * float(left), df))
