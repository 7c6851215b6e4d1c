"""How much a fitted noise still depends on its supposed cause, from polynomials of their ranks."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from causalcli.arrays import Floats
from causalcli.methods.functional.lingam_residuals import normal_score

_DEGREE = 6
_TESTS = ((2, 4), (_DEGREE, _DEGREE))
"""Degrees of cause and noise. The first test is keener on the slow change of shape that a hidden cause makes."""
_WEIGHTS = 1 / np.arange(1, _DEGREE + 1)


class Dependence(NamedTuple):
    """Three measures, all low for independent noise."""

    total: float
    """n times the sum of the squared correlations between the polynomials, the smoother ones counting for more."""
    score: float
    """The larger of two tests' scores, each about standard normal where the model holds."""
    excess: float
    """The mutual information in nats, as far as it clearly exceeds chance."""


def dependence(cause: Floats, noise: Floats, *, spread_fitted: bool = False) -> Dependence:
    """Shapes: (n,) and (n,), without ties.

    Errors in the fitted centre, and in a fitted spread, shift and stretch the noise a little, which a plain test
    mistakes for dependence if the noise has a sharp edge. The score leaves those directions out.
    """
    rows = len(noise)
    ordered, places = np.sort(noise), (np.arange(rows) + 0.5) / rows

    def polynomials(values: Floats) -> Floats:
        return _polynomials(np.interp(values, ordered, places))

    correlations = _polynomials(places).T @ polynomials(noise[np.argsort(cause)]) / np.sqrt(rows)
    centred = ordered - ordered[rows // 2]
    nudges = [np.abs(centred).mean(), centred][: 1 + spread_fitted]
    drifts = [(polynomials(ordered + nudge / 8) - polynomials(ordered - nudge / 8)).mean(axis=0) for nudge in nudges]
    tests = [
        _chi_square(correlations[:of_cause, :of_noise], np.array(drifts)[:, :of_noise]) for of_cause, of_noise in _TESTS
    ]
    score = max(normal_score(statistic, freedom) for statistic, freedom in tests)
    excess = max(statistic - freedom - np.sqrt(2 * freedom) for statistic, freedom in tests)
    return Dependence(float(_WEIGHTS @ correlations**2 @ _WEIGHTS), score, max(excess, 0) / (2 * rows))


def _chi_square(correlations: Floats, drifts: Floats) -> tuple[float, int]:
    """The statistic and its degrees of freedom, once each row has lost its part along the rows of `drifts`."""
    left = correlations @ np.linalg.svd(drifts)[2][len(drifts) :].T
    return float(np.sum(left**2)), left.size


def _polynomials(places: Floats) -> Floats:
    """Orthonormal on [0, 1], less the constant. Shapes: (n,) -> (n, 6)."""
    values = legvander(2 * places - 1, _DEGREE)[:, 1:] * np.sqrt(2 * np.arange(1, _DEGREE + 1) + 1)
    return np.asarray(values, dtype=float)
