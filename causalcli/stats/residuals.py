"""The score test that a residual is independent of its regressor, corrected for the errors of the fit.

It correlates sines and cosines of the one with those of the other. These are smooth, so ties do no harm, where a tiny
error in a slope would rank tied residuals by the regressor.
"""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from causalcli.arrays import Floats
from causalcli.limits import RESIDUAL_TEST_ROWS
from causalcli.stats.distributions import as_z

_FREQUENCIES = np.array([[0.7], [1.4], [2.1]], dtype=np.float32)
_LEAST_VARIANCE = 0.02
"""A feature that varies less than this lives on a few rows in the tails, where the χ² law does not hold."""


class Features(NamedTuple):
    """Bounded, uncorrelated functions of one variable. They can be kept, to serve all of its tests."""

    values: NDArray[np.float32]
    """(k, n), each of mean 0 and variance 1."""
    drifts: Floats
    """(2, k): how their means move if the variable is shifted, and if it is stretched."""
    trends: Floats
    """(1, k): their covariances with the variable."""


def features_of(variable: Floats) -> Features:
    """The Fourier features of an (n,) variable in any units."""
    centred = variable[:RESIDUAL_TEST_ROWS] - variable[:RESIDUAL_TEST_ROWS].mean()
    # The mean distance is moved less by a heavy tail than the standard deviation, and is not 0 under ties.
    scaled = (centred / (1.25 * np.abs(centred).mean() or 1)).astype(np.float32)
    waves = np.concatenate([np.cos(_FREQUENCIES * scaled), np.sin(_FREQUENCIES * scaled)])
    means, trends = waves.mean(axis=1), waves @ scaled / len(scaled)
    derivative = np.kron([[0, -1], [1, 0]], np.diag(_FREQUENCIES[:, 0]))
    waves -= means[:, None]
    variances, axes = np.linalg.eigh(waves @ waves.T / len(scaled))
    kept = variances > _LEAST_VARIANCE
    whitening = axes[:, kept] / np.sqrt(variances[kept])
    return Features(whitening.T @ waves, [means, trends] @ derivative.T @ whitening, trends[None] @ whitening)


class Dependence(NamedTuple):
    score: float
    """About standard normal where the noise is independent."""
    excess: float
    """The mutual information in nats, as far as it exceeds chance."""


def dependence(
    cause: Floats | Features, noise: Floats | Features, fitted: Literal["line", "curve", "spread"] = "curve"
) -> Dependence:
    """Test two (n,) variables, where the noise is what is left by a line, a curve, or a curve and its spread.

    An error of the fit shifts or stretches the noise by a function of the cause, so a general test rejects too often.
    That moves the features' correlations in known directions, which are left out.
    """
    x, e = (each if isinstance(each, Features) else features_of(each) for each in (cause, noise))
    rows, correlations = x.values.shape[1], (x.values @ e.values.T).ravel().astype(np.float64)
    drifts = np.kron(x.trends if fitted == "line" else np.eye(len(x.values)), e.drifts[: 1 + (fitted == "spread")])
    if (df := len(correlations) - len(drifts)) < 1:
        return Dependence(0.0, 0.0)
    left = correlations - np.linalg.lstsq(drifts.T, correlations)[0] @ drifts
    statistic = float(left @ left) / rows
    return Dependence(float(as_z(statistic, df)), max(statistic - df, 0) / (2 * rows))
