"""How much a fitted noise still depends on its supposed cause, from polynomials of their ranks."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from causalcli.arrays import Floats
from causalcli.methods.functional.lingam_residuals import normal_score

_DEGREE = 6
_WEIGHTS = 1 / np.arange(1, _DEGREE + 1)


class Dependence(NamedTuple):
    """Three measures, all low for independent noise."""

    total: float
    """n times the sum of the squared correlations between the polynomials, the smoother ones counting for more."""
    score: float
    """About standard normal where the model holds."""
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
    left = correlations @ np.linalg.svd(np.array(drifts))[2][len(drifts) :].T
    chi_square = float(np.sum(left**2))
    excess = max(chi_square - left.size - np.sqrt(2 * left.size), 0) / (2 * rows)
    return Dependence(float(_WEIGHTS @ correlations**2 @ _WEIGHTS), normal_score(chi_square, left.size), excess)


def _polynomials(places: Floats) -> Floats:
    """Orthonormal on [0, 1], less the constant. Shapes: (n,) -> (n, 6)."""
    values: Floats = legvander(2 * places - 1, _DEGREE)[:, 1:] * np.sqrt(2 * np.arange(1, _DEGREE + 1) + 1)
    return values
