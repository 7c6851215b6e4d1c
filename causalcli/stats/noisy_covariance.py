"""Errors in variables: the covariance of error-free variables, and linear graphs among them, from noisy readings.

Readings with covariance S and independent errors of variances D leave S - D for the variables themselves. That matrix
is noisier than a covariance of as many rows, the more so where the variables nearly determine each other.

A graph is fitted by maximum likelihood. The variables follow x = Bx + e, where e has the precision matrix K. Arrows are
entries of B, and undirected links, which selection leaves, are entries of K. Then S = (I - B)⁻¹ K⁻¹ (I - B)⁻ᵀ + D.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import NamedTuple, Self

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.limits import BLOCK_CELLS
from causalcli.stats.algebra import parent_weights, whitener
from causalcli.stats.basis import Layout
from causalcli.stats.distributions import two_sided_tail
from causalcli.stats.gram import Gram
from causalcli.stats.interfaces import IndependenceTest, Outcome
from causalcli.stats.optimize import fisher_scoring, ridged
from causalcli.stats.scores import GaussianScore

TOLERANCE = 0.1
"""A fall in deviance too small to be worth another step."""


@dataclass(frozen=True, eq=False)
class NoisyCovariance:
    """One noisy reading of each of p variables. Scale them so that their variances are near 1."""

    covariance: Floats
    errors: Floats
    """The variance of each reading's error, shape (p,)."""
    rows: float
    error_root: Floats
    """Shape (p, k), a factor of their covariance: they are `errors + error_root @ z`, with z standard normal.

    Known variances have k = 0, one shared variance has a constant column, and free ones a diagonal matrix.
    """

    @classmethod
    def known(cls, covariance: Floats, errors: Floats, rows: float) -> Self:
        """Readings whose error variances are known exactly."""
        return cls(covariance, errors, rows, np.empty((len(errors), 0)))

    @property
    def size(self) -> int:
        return len(self.errors)

    @cached_property
    def corrected(self) -> Floats:
        """S - D, kept positive definite: no direction has less variance than two of its standard errors."""
        root = np.linalg.cholesky(self.covariance)
        whitener = np.linalg.inv(root)
        reliabilities, axes = np.linalg.eigh(np.eye(self.size) - whitener * self.errors @ whitener.T)
        axes = root @ axes
        floored: Floats = axes * np.maximum(reliabilities, min(2 * sqrt(2 / self.rows), 0.2)) @ axes.T
        return floored

    def score(self, penalty: float) -> GaussianScore:
        """A score of `corrected` as if it had been observed. It proposes DAGs, which a fit of the readings judges."""
        sd = np.sqrt(self.corrected.diagonal())
        rows = round(self.rows)
        gram = Gram(self.corrected / sd / sd[:, None], np.zeros(self.size), sd, Layout.straight([1] * self.size), rows)
        return GaussianScore(gram, inflation=penalty / GaussianScore(gram).penalty)


class CorrectedTest(IndependenceTest):
    """Wald tests for zero partial correlation among the error-free variables. The statistic is the signed z.

    With a and b the weights of the two ends' residuals, their covariance a'(S - D)b has the variance
    (a'Sa b'Sb + (a'Sb)²) / n from S, and that of sum(a b D) from the covariance of D.
    """

    def __init__(self, readings: NoisyCovariance) -> None:
        self.readings, self.size = readings, readings.size
        self.most_given = max(0, int(readings.rows) - 4)
        self._error_covariance = readings.error_root @ readings.error_root.T

    def run(self, pairs: Indices, given: Indices) -> Outcome:
        variables = np.hstack([pairs, given])
        z = np.empty(len(pairs))
        step = max(16, BLOCK_CELLS // variables.shape[1] ** 2)
        for start in range(0, len(pairs), step):
            z[start : start + step] = self._z(variables[start : start + step])
        return Outcome(z, two_sided_tail(z))

    def _z(self, variables: Indices) -> Floats:
        """For queries (m, 2 + k), each with its ends first."""
        readings, block = self.readings, (variables[:, :, None], variables[:, None, :])
        corrected = readings.corrected[block]
        weights = np.zeros((*variables.shape, 2))
        weights[:, :2] = np.eye(2)
        weights[:, 2:] = -np.linalg.solve(corrected[:, 2:, 2:], corrected[:, 2:, :2])
        a, b = weights[..., 0], weights[..., 1]
        noisy = weights.mT @ readings.covariance[block] @ weights
        sampling = (noisy[:, 0, 0] * noisy[:, 1, 1] + noisy[:, 0, 1] ** 2) / max(readings.rows - a.shape[1] - 1, 1)
        of_errors = np.einsum("mi,mij,mj->m", a * b, self._error_covariance[block], a * b)
        z: Floats = np.einsum("mi,mij,mj->m", a, corrected, b) / np.sqrt(sampling + of_errors)
        return z


def partial_correlation(covariance: Floats, variables: Sequence[int]) -> float:
    """Of the first two of the `variables`, given the others."""
    precision = np.linalg.pinv(covariance[np.ix_(variables, variables)])
    return float(-precision[0, 1] / sqrt(precision[0, 0] * precision[1, 1]))


class Quadratic(NamedTuple):
    """The log-likelihood near a fit: in the chosen arrows and then links, row by row, then in all other parameters."""

    values: Floats
    score: Floats
    information: Floats


@dataclass(frozen=True, eq=False)
class GraphFit:
    """Matrices are (p, p). `arrows` and `weights` are indexed [parent, child]; `links` is symmetric."""

    readings: NoisyCovariance
    arrows: Mask
    links: Mask
    weights: Floats
    precision: Floats
    shifts: Floats
    """How far the error variances have moved along each column of the readings' `error_root`."""

    @property
    def edges(self) -> int:
        return int(self.arrows.sum() + self.links.sum() // 2)

    @property
    def adjacent(self) -> Mask:
        return self.arrows | self.arrows.T | self.links

    @property
    def errors(self) -> Floats:
        return self.readings.errors + self.readings.error_root @ self.shifts

    @cached_property
    def mixing(self) -> Floats:
        """(I - B)⁻¹, indexed [variable, disturbance]."""
        return np.asarray(np.linalg.inv(np.eye(len(self.weights)) - self.weights.T), dtype=float)

    @cached_property
    def covariance(self) -> Floats:
        """Of the error-free variables."""
        return self._with_disturbances @ self.mixing.T

    @cached_property
    def _with_disturbances(self) -> Floats:
        """The covariance of each variable with each disturbance."""
        return np.asarray(np.linalg.solve(self.precision, self.mixing.T).T, dtype=float)

    @cached_property
    def _whitener(self) -> Floats:
        """Of the readings, by the model."""
        return whitener(self.covariance + np.diag(self.errors))

    @cached_property
    def _residuals(self) -> Floats:
        """The covariance of the whitened readings, less the identity."""
        return self._whitener @ self.readings.covariance @ self._whitener.T - np.eye(self.readings.size)

    @cached_property
    def deviance(self) -> float:
        """Minus twice the log-likelihood, less a constant, plus the prior's penalty for moving the error variances."""
        try:
            np.linalg.cholesky(self.precision)
            misfit = self._residuals.trace() - 2 * np.log(self._whitener.diagonal()).sum()
        except np.linalg.LinAlgError:
            return np.inf
        return float(self.readings.rows * misfit + self.shifts @ self.shifts)

    def cost(self, penalty: float) -> float:
        return self.deviance + penalty * self.edges

    def quadratic(self, arrows: Mask, links: Mask) -> Quadratic:
        """In these edges, which may include some that the fit lacks."""
        readings, size = self.readings, self.readings.size
        (parents, children), (a, b) = arrows.nonzero(), np.triu(links).nonzero()
        basis = self._whitener @ np.hstack(
            [self.mixing, self.covariance, self._with_disturbances, np.eye(size) / np.sqrt(2)]
        )
        each, noisy = np.arange(size), np.arange(size if len(self.shifts) else 0)
        first = np.concatenate([children, 2 * size + a, 2 * size + each, 3 * size + noisy])
        second = np.concatenate([size + parents, 2 * size + b, 2 * size + each, 3 * size + noisy])
        score, information = _score_and_information(self._residuals, basis, first, second)
        own, error_root = len(first) - len(noisy), readings.error_root[noisy]
        score = readings.rows * np.concatenate([score[:own], score[own:] @ error_root])
        if len(noisy):
            information = np.hstack([information[:, :own], information[:, own:] @ error_root])
            information = np.vstack([information[:own], error_root.T @ information[own:]])
        information *= readings.rows
        score[own:] -= self.shifts
        information[own:, own:] += np.eye(len(score) - own)
        return Quadratic(self.values(arrows, links), score, ridged(information))

    def score_statistics(self) -> Floats:
        """Shape (p, p): roughly, the score statistic of one more arrow [parent, child], for one row."""
        causes, effects = self._whitener @ self.covariance, self._whitener @ self.mixing
        sizes = np.outer((causes**2).sum(axis=0), (effects**2).sum(axis=0))
        found: Floats = (causes.T @ self._residuals @ effects) ** 2 / sizes
        return found

    def z_scores(self) -> Floats:
        """Shape (p, p), symmetric: each edge's Wald z, with the sign of its correlation."""
        values, _, information = self.quadratic(self.arrows, self.links)
        standardized = self.at(values / np.sqrt(np.linalg.inv(information).diagonal()))
        return standardized.weights + standardized.weights.T - standardized.precision * self.links

    def values(self, arrows: Mask, links: Mask) -> Floats:
        """With K negated, so that each parameter moves the covariance along some uv' + vu'."""
        diagonal = self.precision.diagonal() / 2
        return np.concatenate([self.weights[arrows], -self.precision[np.triu(links)], -diagonal, self.shifts])

    def at(self, values: Floats) -> "GraphFit":
        """The same graph with other values, laid out as in `quadratic`."""
        ends = np.cumsum([self.arrows.sum(), self.links.sum() // 2, self.readings.size])
        weights, half = np.zeros((2, *self.arrows.shape))
        weights[self.arrows], half[np.triu(self.links)], diagonal, shifts = np.split(values, ends)
        half += np.diag(diagonal)
        return GraphFit(self.readings, self.arrows, self.links, weights, -half - half.T, shifts)


def _score_and_information(residuals: Floats, basis: Floats, u: Indices, v: Indices) -> tuple[Floats, Floats]:
    """Of one whitened row, where parameter t moves the covariance along the columns u[t] and v[t] of the basis."""
    inner = basis.T @ basis
    of_u, of_v = inner[u], inner[v]
    crossed = of_u.take(v, axis=1)
    score = np.einsum("ti,ti->t", (basis.T @ residuals)[u], basis.T[v])
    return score, of_u.take(u, axis=1) * of_v.take(v, axis=1) + crossed * crossed.T


def fit_graph(
    readings: NoisyCovariance,
    arrows: Mask,
    links: Mask | None = None,
    near: GraphFit | None = None,
    bar: float = np.inf,
) -> GraphFit:
    """Fit acyclic `arrows`, and `links` among variables that have no parents. A similar fit `near` saves most steps."""
    links = np.zeros_like(arrows) if links is None else links
    start, shifts = readings.corrected, np.zeros(readings.error_root.shape[1])
    if near is not None:
        # Not quite its covariance, in which a variable may have lost all variance of its own.
        start, shifts = 0.99 * near.covariance + 0.01 * start, near.shifts
    weights = parent_weights(start, arrows)
    precision = np.diag(1 / (start.diagonal() - (weights * start).sum(axis=0)))
    fit = GraphFit(readings, arrows, links, weights, precision, shifts)
    point = fit.values(arrows, links)
    return fisher_scoring(fit.at, point, lambda f: f.deviance, lambda f: f.quadratic(arrows, links)[1:], TOLERANCE, bar)
