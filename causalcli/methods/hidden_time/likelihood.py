"""The exact likelihood of subsampled data when each noise is a mixture of two Gaussians (Gong et al. 2015).

An innovation sums d * k shocks, so it is a mixture of 2^(d k) Gaussians. With z = (innovation, 1) and M a component's
mean of z z', that component's log density is -(z' M⁻¹ z + log det M) / 2 up to a constant: linear in z z'.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.limits.hidden import (
    LISTED_SOLUTIONS,
    MIXTURE_BATCH_CELLS,
    MIXTURE_GRADIENT_CELLS,
    MIXTURE_INFORMATION_ROWS,
    MIXTURE_ROWS,
    MIXTURE_SHOCKS,
    MIXTURE_STEPS,
)
from causalcli.methods.hidden_time.gmm import MARGIN, NUDGE, GmmObjective, Solution, SolutionSet, unlike
from causalcli.methods.hidden_time.models import Subsampled
from causalcli.methods.hidden_time.moments import Moments
from causalcli.stats.distributions import chi_square_p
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
    """(c, n, f)."""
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
        peaked = solution.cumulants[1] > 0
        ratio = np.log(np.clip(2 + 2.5 * solution.cumulants[1], 2, 30))
        gap = np.clip(2 - 2.5 * solution.cumulants[1], 2, 6)
        shapes = np.where(peaked, [-1.3 + 0 * gap, 0 * gap, ratio], [0 * gap, gap, 0 * gap])
        return np.concatenate([solution.matrix[self.model.free], solution.scales, 0 * gap, shapes.ravel()])

    def maximized(self, point: Floats, floor: float = -np.inf) -> tuple[Floats, float]:
        """The posterior mode and its log density. It gives up once `floor` is out of reach."""
        return bfgs(self._penalized, point, self._covariance(point), MIXTURE_STEPS, floor)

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
        shocks = _shocks(impulses[:, 0], *(x[:, :, self.model.owners] for x in _two_gaussians(shapes)))
        second = np.arange(2 ** len(self.model.owners))[:, None] >> np.arange(len(self.model.owners)) & 1
        chosen = np.c_[1 - second, second].astype(np.float32)
        log_shares, centres, spreads = (np.tensordot(chosen, x[:, 0], 1) for x in shocks)
        moved_shares, moved_centres, moved = (np.tensordot(chosen, _slopes(x).astype(np.float32), 1) for x in shocks)
        centres += np.append(intercepts[0], 1)
        moved_centres[:, :, :d] += _slopes(intercepts[None])
        squares = spreads + centres[:, :, None] * centres[:, None] + 1e-9 * np.eye(d + 1)
        inverse = np.linalg.inv(squares)
        forms = -inverse.reshape(len(inverse), -1) / 2
        # Only symmetric matrices are ever multiplied with the slopes, so these need not be symmetric themselves.
        moved += moved_centres[..., None] * (2 * centres[:, None, None]).astype(np.float32)
        single = inverse.astype(np.float32)
        halfway = (moved.reshape(len(chosen), -1, d + 1) @ (single / 2)).reshape(moved.shape)
        slopes = (halfway.mT.reshape(len(chosen), -1, d + 1) @ single).reshape(len(chosen), size, -1)
        slopes[:, :, -1] += moved_shares - np.einsum("cnii->cn", halfway)
        forms[:, -1] += log_shares - (np.linalg.slogdet(squares)[1] + d * np.log(2 * np.pi) - 1) / 2
        return _Components(forms, slopes, coefficients[0], _slopes(coefficients[None]).reshape(size, -1))

    def _rows(self, parts: _Components) -> Iterator[tuple[float, Floats, Floats, Floats]]:
        """By batch of b rows: the log-likelihood, the memberships (c, b), z z' (b, f) and the scores of A^k (b, d²)."""
        d, step = len(self.model.free), max(MIXTURE_BATCH_CELLS // len(parts.forms), 250)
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
        through_forms = (parts.form_slopes @ by_form[:, :, None].astype(np.float32)).sum(axis=(0, 2), dtype=np.float64)
        return value, through_forms + parts.coefficient_slopes @ by_coefficient

    def _covariance(self, point: Floats) -> Floats:
        """The inverse of the information, estimated by the outer product of the rows' scores."""
        some = self.on(slice(None, None, -(-len(self.after) // MIXTURE_INFORMATION_ROWS)))
        parts, information = self._components(point), np.zeros((len(point), len(point)))
        slopes = parts.form_slopes.reshape(len(parts.forms), -1)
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


def _shocks(columns: Floats, shares: Floats, means: Floats, variances: Floats) -> tuple[Floats, Floats, Floats]:
    """What each Gaussian of each shock adds to a component's log share, to its mean of z and to its covariance of z.

    `columns` are (s, d, shocks), and the others (s, 2, shocks). Each result starts with the axes (2 * shocks, s).
    """
    padded = np.tile(np.pad(columns, ((0, 0), (0, 1), (0, 0))), 2).transpose(2, 0, 1)
    shares, means, variances = (x.reshape(len(x), -1).T[:, :, None] for x in (shares, means, variances))
    return np.log(shares[:, :, 0]), padded * means, (padded * variances)[..., None] * padded[:, :, None]


def _slopes(nudged: Floats) -> Floats:
    return (nudged[:, 1:] - nudged[:, :1]) / NUDGE


def polished(fit: SolutionSet, likelihood: MixtureLikelihood, moments: Moments) -> SolutionSet:
    """The GMM solutions, refined by maximum likelihood where two Gaussians suit each noise and the components are few.

    Of A and -A, which symmetric noise does not tell apart, only one is kept.
    """
    suited = not moments.gaussian and not moments.skewed and moments.rows <= _WORTH_IN_ROWS * MIXTURE_ROWS
    shocks = len(likelihood.model.owners)
    small = shocks <= MIXTURE_SHOCKS and 2**shocks * moments.series**4 <= MIXTURE_GRADIENT_CELLS
    if not (suited and small and len(fit.solutions) <= LISTED_SOLUTIONS):
        return fit
    top = -np.inf
    ends: list[tuple[float, Floats, Solution]] = []
    for solution in fit.solutions + fit.runners_up:
        if likelihood.model.sign_blind and any(earlier.resembles(-solution.matrix) for *_, earlier in ends):
            continue
        point, value = likelihood.maximized(likelihood.start(solution), top - MARGIN / 2)
        ends.append((value, point, solution))
        top = max(top, value)
    ends.sort(key=lambda end: -end[0])
    solutions = unlike(likelihood.refined(s, point) for value, point, s in ends if 2 * (top - value) < MARGIN)
    # The cumulants assume no shape of noise, so they overrule a maximum that they reject.
    objective = GmmObjective(fit.model, moments, fine=True)
    point = objective.point_of(solutions[0])
    if chi_square_p((objective.costs(point)[0] - fit.cost) / 2, point.size) < 1e-4:
        return fit
    return replace(fit, solutions=tuple(solution.widened() for solution in solutions), polished=True)


def held_out(fit: SolutionSet, likelihood: MixtureLikelihood) -> float:
    """The cross-validated log-likelihood: of each segment of the rows under a fit to the others, summed."""
    point, _ = max((likelihood.maximized(likelihood.start(s)) for s in fit.solutions[:4]), key=lambda end: end[1])
    folds = np.arange(len(likelihood.after)) * FOLDS // len(likelihood.after)
    fits = (likelihood.on(folds != k).maximized(point)[0] for k in range(FOLDS))
    return sum(likelihood.on(folds == k).evaluate(fitted)[0] for k, fitted in enumerate(fits))
