"""The exact likelihood of subsampled data when each noise is a mixture of two Gaussians (Gong et al. 2015).

An innovation sums d * k shocks, so it is a mixture of 2^(d k) Gaussians. With z = (innovation, 1) and M a component's
mean of z z', that component's log density is -(z' M⁻¹ z + log det M) / 2 up to a constant: linear in z z'.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from causalcli import limits
from causalcli.arrays import Floats, Mask
from causalcli.methods.hidden_time.gmm import MARGIN, NUDGE, Solution, SolutionSet, unlike
from causalcli.methods.hidden_time.models import Subsampled
from causalcli.methods.hidden_time.moments import Moments
from causalcli.stats.optimize import bfgs

_SHAPE_PRIOR = 0.1
"""The precision of a weak prior on the noises' shapes, which keeps a component from collapsing onto a few values."""
FOLDS = 5
_WORTH_IN_ROWS = 4
"""About how many rows the cumulants need for the precision that the likelihood gets from one."""


class _Components(NamedTuple):
    """Of c Gaussians and n parameters, with f = (d + 1)²."""

    forms: Floats
    """(c, f): the log of a component's share times its density is `forms @ (z z').ravel()`."""
    form_slopes: Floats
    """(n, c, f)."""
    coefficients: Floats
    """(d, d): A^k."""
    coefficient_slopes: Floats
    """(n, d * d)."""


@dataclass(frozen=True, eq=False)
class MixtureLikelihood:
    """A point (n,) holds the free entries of A, the scales, the intercepts and three numbers per noise's shape."""

    model: Subsampled
    before: Floats
    """(rows, d), centred, in standard units."""
    after: Floats
    """(rows, d): the same, one recorded step later."""

    def on(self, rows: slice | Mask) -> Self:
        return replace(self, before=self.before[rows], after=self.after[rows])

    def start(self, solution: Solution) -> Floats:
        """A peaked noise starts as a narrow and a wide Gaussian, and a flat one as two apart."""
        peaked = solution.kurtosis > 0
        ratio = np.log(np.clip(2 + 2.5 * solution.kurtosis, 2, 30))
        gap = np.clip(2 - 2.5 * solution.kurtosis, 2, 6)
        shapes = np.where(peaked, [-1.3 + 0 * gap, 0 * gap, ratio], [0 * gap, gap, 0 * gap])
        return np.concatenate([solution.matrix[self.model.free], solution.scales, 0 * gap, shapes.ravel()])

    def maximized(self, point: Floats) -> tuple[Floats, float]:
        """The posterior mode and its log density."""
        return bfgs(self._penalized, point, self._covariance(point), limits.MIXTURE_STEPS)

    def refined(self, solution: Solution, point: Floats) -> Solution:
        """The solution with the matrix and scales of a maximum, and their standard errors."""
        variances = np.diag(self._covariance(point))
        (matrix, errors), (scales, _), _, _ = self._parts(np.array([point, np.sqrt(variances)]))
        return replace(solution, matrix=matrix, errors=errors, scales=np.abs(scales))

    def _parts(self, points: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        d = len(self.model.free)
        by_series = points[:, -5 * d :].reshape(-1, 5, d)
        return self.model.matrices(points), by_series[:, 0], by_series[:, 1], by_series[:, 2:]

    def _prior(self, size: int) -> Floats:
        return np.where(np.arange(size) < size - 3 * len(self.model.free), 0.01, _SHAPE_PRIOR)

    def _penalized(self, point: Floats) -> tuple[float, Floats]:
        shrinkage = self._prior(len(point)) * point
        value, slope = self.evaluate(point)
        return value - float(shrinkage @ point) / 2, slope - shrinkage

    def _components(self, point: Floats) -> _Components:
        size, d = len(point), len(self.model.free)
        matrices, scales, intercepts, shapes = self._parts(point + NUDGE * np.eye(size + 1, size, -1))
        coefficients, impulses = self.model.reduced(matrices, scales, 1)
        owners = self.model.owners
        second = np.arange(2 ** len(owners))[:, None] >> np.arange(len(owners)) & 1
        chosen = np.c_[1 - second, second].astype(np.float64)
        # Each Gaussian of each shock adds to the log share, the mean and the covariance of the components that have it.
        shares, means, variances = (x[:, :, owners].reshape(size + 1, -1, 1) for x in _two_gaussians(shapes))
        columns = np.tile(np.pad(impulses[:, 0], ((0, 0), (0, 1), (0, 0))), 2).mT
        centres = chosen @ (columns * means) + np.c_[intercepts, np.ones(size + 1)][:, None]
        squares = chosen @ (columns[..., None] * (columns * variances)[:, :, None]).reshape(size + 1, -1, (d + 1) ** 2)
        squares = squares.reshape(*centres.shape, -1) + centres[..., None] * centres[:, :, None]
        log_shares, inverse = np.log(shares[..., 0]) @ chosen.T, np.linalg.inv(squares[0] + 1e-9 * np.eye(d + 1))
        halfway = inverse @ _slopes(squares) / 2
        forms, slopes = -inverse / 2, halfway @ inverse
        forms[:, d, d] += log_shares[0] + (np.linalg.slogdet(inverse)[1] - d * np.log(2 * np.pi) + 1) / 2
        slopes[..., d, d] += _slopes(log_shares) - np.einsum("ncii->nc", halfway)
        flat = forms.reshape(len(chosen), -1), slopes.reshape(size, len(chosen), -1)
        return _Components(*flat, coefficients[0], _slopes(coefficients).reshape(size, -1))

    def _rows(self, parts: _Components) -> Iterator[tuple[float, Floats, Floats, Floats]]:
        """By batch of b rows: the log-likelihood, the memberships (c, b), z z' (b, f) and the scores of A^k (b, d²)."""
        d, step = len(self.model.free), max(limits.MIXTURE_CELLS // len(parts.forms), 250)
        forms = parts.forms.astype(np.float32)
        for start in range(0, len(self.after), step):
            before = self.before[start : start + step]
            z = np.c_[self.after[start : start + step] - before @ parts.coefficients.T, np.ones(len(before))]
            squares = (z[:, :, None] * z[:, None]).reshape(len(z), -1).astype(np.float32)
            memberships = forms @ squares.T
            top = memberships.max(axis=0)
            memberships -= top
            # The floor keeps the odds clear of subnormal numbers, which are very slow.
            np.exp(np.maximum(memberships, -40, out=memberships), out=memberships)
            total = memberships.sum(axis=0)
            memberships /= total
            gradients = -2 * (memberships.T @ forms).reshape(-1, d + 1, d + 1)[:, :d] @ z[:, :, None]
            value = float((top + np.log(total)).sum(dtype=np.float64))
            yield value, memberships, squares, (gradients * before[:, None]).reshape(len(z), -1)

    def evaluate(self, point: Floats) -> tuple[float, Floats]:
        """The log-likelihood and its gradient."""
        parts = self._components(point)
        value, by_form, by_coefficient = 0.0, np.zeros_like(parts.forms), np.zeros(parts.coefficients.size)
        for gained, memberships, squares, scores in self._rows(parts):
            value += gained
            by_form += memberships @ squares
            by_coefficient += scores.sum(axis=0)
        return value, np.tensordot(parts.form_slopes, by_form) + parts.coefficient_slopes @ by_coefficient

    def _covariance(self, point: Floats) -> Floats:
        """The inverse of the information, estimated by the outer product of the rows' scores."""
        some = self.on(slice(None, None, -(-len(self.after) // limits.MIXTURE_SAMPLE)))
        parts, information = self._components(point), np.zeros((len(point), len(point)))
        slopes = parts.form_slopes.swapaxes(0, 1).reshape(len(parts.forms), -1).astype(np.float32)
        for _, memberships, squares, scores in some._rows(parts):
            by_form = (memberships.T @ slopes).reshape(len(squares), len(point), -1) @ squares[:, :, None]
            each = by_form[:, :, 0] + scores @ parts.coefficient_slopes.T
            information += each.T @ each
        information *= len(self.after) / len(some.after)
        return np.linalg.inv(information + np.diag(self._prior(len(point)))).astype(np.float64)


def _two_gaussians(shapes: Floats) -> tuple[Floats, Floats, Floats]:
    """Shares, means and variances (s, 2, d) of noises with mean 0 and variance 1.

    `shapes` (s, 3, d) has the log odds of the first component, how far it lies from the second, and the log of the
    ratio of their variances.
    """
    odds, gap, ratio = shapes.swapaxes(0, 1)[:, :, None]
    sides = np.array([[1.0], [-1.0]])
    shares = 1 / (1 + np.exp(-sides * odds))
    means, variances = sides * gap * (1 - shares), np.exp(sides * ratio / 2)
    total = (shares * (variances + means**2)).sum(axis=1, keepdims=True)
    return shares, means / np.sqrt(total), variances / total


def _slopes(nudged: Floats) -> Floats:
    return np.subtract(nudged[1:], nudged[:1]) / NUDGE


def polished(fit: SolutionSet, likelihood: MixtureLikelihood, moments: Moments) -> SolutionSet:
    """The GMM solutions, refined by maximum likelihood where two Gaussians suit each noise and the components are few.

    Of A and -A, which symmetric noise does not tell apart, only one is kept.
    """
    model, suited = likelihood.model, not moments.gaussian and not moments.skewed
    small = len(model.owners) <= limits.MIXTURE_SHOCKS and moments.series <= limits.MIXTURE_SERIES
    if not (suited and small and moments.rows <= _WORTH_IN_ROWS * limits.MIXTURE_ROWS and fit.fits):
        return fit
    ends: list[tuple[Solution, Floats, float]] = []
    for solution in fit.solutions + fit.runners_up:
        if not (model.sign_blind and any(earlier.resembles(-solution.matrix) for earlier, *_ in ends)):
            ends.append((solution, *likelihood.maximized(likelihood.start(solution))))
    ends.sort(key=lambda end: -end[2])
    close = (likelihood.refined(s, point) for s, point, value in ends if 2 * (ends[0][2] - value) < MARGIN)
    return SolutionSet(model, tuple(solution.widened() for solution in unlike(close)), polished=True)


def held_out(fit: SolutionSet, likelihood: MixtureLikelihood) -> float:
    """The cross-validated log-likelihood: of each segment of the rows under a fit to the others, summed."""
    point, _ = max((likelihood.maximized(likelihood.start(s)) for s in fit.solutions[:4]), key=lambda end: end[1])
    folds = np.arange(len(likelihood.after)) * FOLDS // len(likelihood.after)
    fits = (likelihood.on(folds != k).maximized(point)[0] for k in range(FOLDS))
    return sum(likelihood.on(folds == k).evaluate(fitted)[0] for k, fitted in enumerate(fits))
