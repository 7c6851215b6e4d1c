"""Independent component analysis, and the measure of non-Gaussianity that it climbs.

The measure is Hyvärinen's maximum-entropy approximation of negentropy, on one even and one odd statistic.
These are sqrt(1 + x²) and x / (1 + x²): shaped like the usual log cosh x and x exp(-x²/2), but cheaper.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from causalcli.arrays import Floats
from causalcli.stats.algebra import symmetric_whitener
from causalcli.stats.entropy import negentropy, negentropy_gradient

_MOST_STEPS = 200
_MEMORY = 7
_LEAST_CURVATURE = 0.01
_SETTLED = 0.01
"""The climb ends when a step gains less log-likelihood than this."""


@dataclass(frozen=True)
class Components:
    """`sources = (data - data.mean(axis=0)) @ unmixing.T`, the least Gaussian first."""

    unmixing: Floats
    """(p, p), indexed [source, column], in the data's units."""
    sources: Floats
    """(n, p), uncorrelated and of unit variance. Any rotation of the Gaussian ones fits as well."""


def ica(data: Floats, rng: Generator, restarts: int = 1) -> Components:
    """Unmix (n, p) data of full rank into the least Gaussian uncorrelated sources.

    The first start is the white basis nearest to the columns, which is close when the mixing is sparse.
    Each restart is a random rotation, and the best end wins.
    """
    centred = data - data.mean(axis=0)
    sd = centred.std(axis=0)
    standard = (centred / sd).T
    whitening = symmetric_whitener(standard @ standard.T / len(data))
    white = (whitening @ standard).astype(np.float32)
    starts = [np.eye(len(sd)), *(np.linalg.qr(rng.normal(size=whitening.shape))[0] for _ in range(restarts))]
    _, rotation = max((_climb(white, start) for start in starts), key=lambda end: end[0])
    unmixing = rotation @ whitening
    sources = unmixing @ standard
    order = np.argsort(-negentropy(sources), kind="stable")
    return Components(unmixing[order] / sd, sources[order].T)


def leakage(sources: Floats) -> Floats:
    """(p, p): the sampling variance of the share of source j that ends up in the estimate of source i, at [i, j]."""
    rows = sources.T
    scores, curvature = negentropy_gradient(rows)
    spread = scores.var(axis=1) - np.mean(scores * rows, axis=1) ** 2
    variance: Floats = (spread[:, None] + spread + curvature**2) / _pair_curvature(curvature) ** 2 / len(sources)
    return variance


def _pair_curvature(curvature: Floats) -> Floats:
    return np.maximum(curvature[:, None] + curvature, _LEAST_CURVATURE)


def _climb(white: NDArray[np.float32], rotation: Floats) -> tuple[float, Floats]:
    """Quasi-Newton ascent over rotations. Every step must gain, so it cannot oscillate as a fixed point can."""
    rows = rotation.astype(np.float32) @ white
    height = float(negentropy(rows).sum())
    slope, curvature = _slope(rows)
    memory: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    for _ in range(_MOST_STEPS):
        step = _direction(slope, curvature, memory)
        step /= max(1.0, float(np.linalg.norm(step, axis=1).max()))
        for _ in range(10):
            turned = _turn(step) @ rotation
            rows = turned.astype(np.float32) @ white
            gain = float(negentropy(rows).sum()) - height
            if gain > 0:
                break
            step /= 2
        if gain > 0:
            rotation, height, before = turned, height + gain, slope
            slope, curvature = _slope(rows)
        if gain * white.shape[1] < _SETTLED:
            if not memory:
                break
            memory.clear()
        elif np.vdot(step, before - slope) > 0:
            memory.append((step, before - slope))
    return height, rotation


def _slope(rows: NDArray[np.float32]) -> tuple[Floats, Floats]:
    """The gradient in the angle of each pair of rows, and the Hessian's diagonal were the rows independent."""
    scores, curvature = negentropy_gradient(rows)
    moments = (scores @ rows.T).astype(np.float64) / rows.shape[1]
    return moments - moments.T, _pair_curvature(curvature)


def _direction(slope: Floats, curvature: Floats, memory: deque[tuple[Floats, Floats]]) -> Floats:
    """The two loops of L-BFGS, around the diagonal Hessian."""
    direction, shares = slope.copy(), []
    for step, change in reversed(memory):
        shares.append(np.vdot(step, direction) / np.vdot(step, change))
        direction -= shares[-1] * change
    direction /= curvature
    for (step, change), share in zip(memory, reversed(shares), strict=True):
        direction += (share - np.vdot(change, direction) / np.vdot(step, change)) * step
    return direction


def _turn(angles: Floats) -> Floats:
    """Cayley's rotation for an antisymmetric matrix."""
    identity = np.eye(len(angles))
    return np.linalg.solve(identity - angles / 2, identity + angles / 2).astype(np.float64)
