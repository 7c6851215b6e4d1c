"""The reduced form of each model: the VAR of the recorded series, whose innovation sums independent noises.

All start from x[t] = A x[t-1] + e[t]. Every array has a first axis over candidates, so that a search moves all of its
starts at once.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices, Mask

_DOUBLINGS = 5
"""They are worth 32 steps of the Kalman filter."""


class ReducedForm(NamedTuple):
    coefficients: Floats
    """(s, d, lags * d): the VAR's matrices side by side."""
    impulses: Floats
    """(s, ages, d, shocks): the impulse response of the innovation to each shock of unit variance, by its age."""


@dataclass(frozen=True, eq=False)
class VarModel(ABC):
    """Its parameters are a matrix, indexed [effect, cause], and the scale of each observed series' noise."""

    free: Mask
    """The entries of the matrix that may differ from 0."""

    @abstractmethod
    def reduced(self, matrices: Floats, scales: Floats, lags: int) -> ReducedForm:
        """Shapes: (s, *free.shape) and (s, d)."""

    @property
    def owners(self) -> Indices:
        """The noise that each shock is a draw of."""
        return np.arange(len(self.free))

    def matrices(self, points: Floats) -> Floats:
        """(s, *free.shape), from points (s, n) that start with the free entries."""
        matrices = np.zeros((len(points), *self.free.shape))
        matrices[:, self.free] = points[:, : np.count_nonzero(self.free)]
        return matrices


@dataclass(frozen=True, eq=False)
class PlainVar(VarModel):
    """A VAR whose noises are independent. Its matrix holds one or more lags side by side."""

    def reduced(self, matrices: Floats, scales: Floats, lags: int) -> ReducedForm:
        return ReducedForm(_padded(matrices, lags), (np.eye(len(self.free)) * scales[:, None])[:, None])


@dataclass(frozen=True, eq=False)
class Subsampled(VarModel):
    """Every `factor`-th step (Gong et al. 2015): the VAR is A^k, and its innovation the sum of A^l e over l < k."""

    factor: int

    @property
    def sign_blind(self) -> bool:
        """Whether A and -A give the same data when the noises are symmetric."""
        return self.factor % 2 == 0

    @property
    def owners(self) -> Indices:
        return np.tile(np.arange(len(self.free)), self.factor)

    def reduced(self, matrices: Floats, scales: Floats, lags: int) -> ReducedForm:
        powers = _powers(matrices, self.factor)
        return ReducedForm(_padded(powers[-1], lags), _side_by_side(powers[:-1] * scales[:, None])[:, None])


@dataclass(frozen=True, eq=False)
class Aggregated(Subsampled):
    """Means of `factor` steps. A shock enters its own mean, and what is left of it is carried into the next."""

    @property
    def sign_blind(self) -> bool:
        return False

    def reduced(self, matrices: Floats, scales: Floats, lags: int) -> ReducedForm:
        powers = _powers(matrices, self.factor)
        sums = np.cumsum(powers[:-1], axis=0) * scales[:, None] / self.factor
        blocks = powers[-1], powers[0], 0 * powers[0], 0 * powers[0]
        return _filtered(*blocks, _side_by_side(sums), _side_by_side(sums[-1] - sums), lags)


@dataclass(frozen=True, eq=False)
class Confounded(VarModel):
    """The matrix is [[B, C], [D, E]] over the observed series and then the hidden ones (Geiger et al. 2015).

    Hidden noises have unit variance, since nothing fixes their units.
    """

    def reduced(self, matrices: Floats, scales: Floats, lags: int) -> ReducedForm:
        d, identity = scales.shape[1], np.eye(len(self.free))
        blocks = matrices[:, :d, :d], matrices[:, :d, d:], matrices[:, d:, :d], matrices[:, d:, d:]
        return _filtered(*blocks, identity[:d] * scales[:, :, None], identity[None, d:], lags)


def _filtered(b: Floats, c: Floats, d: Floats, e: Floats, n: Floats, r: Floats, lags: int) -> ReducedForm:
    """The steady Kalman filter of x' = Bx + Cz + Nξ, z' = Dx + Ez + Rξ, of which only x is seen."""
    noise, shared = n @ n.mT + 1e-10 * np.eye(n.shape[1]), r @ n.mT
    precision = np.linalg.inv(noise)
    explained = shared @ precision
    state_covariance = _riccati(e - explained @ c, c.mT @ precision @ c, r @ r.mT - explained @ shared.mT)
    gain = (e @ state_covariance @ c.mT + shared) @ np.linalg.inv(c @ state_covariance @ c.mT + noise)
    forgetting = e - gain @ c
    fading = c @ _powers(forgetting, lags - 2)
    later = fading @ (forgetting @ gain + d - gain @ b)
    impulses = np.concatenate([n[None], fading[:5] @ (r - gain @ n)])
    return ReducedForm(_side_by_side(np.concatenate([[b + c @ gain], later])), impulses.swapaxes(0, 1))


def _riccati(step: Floats, information: Floats, noise: Floats) -> Floats:
    """The solution of the Riccati equation P = step (P⁻¹ + information)⁻¹ step' + noise, by doubling."""
    for _ in range(_DOUBLINGS):
        damping = np.linalg.inv(np.eye(step.shape[1]) + noise @ information)
        ahead = damping @ step
        noise, information = noise + step @ damping @ noise @ step.mT, information + step.mT @ information @ ahead
        step = step @ ahead
    return noise


def _powers(matrices: Floats, highest: int) -> Floats:
    """(highest + 1, s, d, d), from the identity up."""
    return np.array(list(accumulate([matrices] * highest, np.matmul, initial=0 * matrices + np.eye(matrices.shape[1]))))


def _side_by_side(blocks: Floats) -> Floats:
    """(k, s, d, d) -> (s, d, k * d)."""
    return blocks.transpose(1, 2, 0, 3).reshape(*blocks.shape[1:3], -1)


def _padded(coefficients: Floats, lags: int) -> Floats:
    count, d, width = coefficients.shape
    return np.concatenate([coefficients, np.zeros((count, d, lags * d - width))], axis=2)
