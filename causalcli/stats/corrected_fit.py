"""A linear graph among error-free variables, fitted to their noisy readings by maximum likelihood.

The variables follow x = Bx + e, where e has the precision matrix K. Arrows are entries of B. Undirected links, which
selection leaves, are entries of K. The readings then have the covariance (I - B)⁻¹ K⁻¹ (I - B)⁻ᵀ + D.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.stats.corrected import Readings
from causalcli.stats.scoring import Slopes, descend, discrepancy, newton_step, ridged, score_and_information

TOLERANCE = 0.1
"""A fall in deviance too small to be worth another step."""


class Quadratic(NamedTuple):
    """The log-likelihood near a fit: in the chosen arrows and then links, row by row, then in all other parameters."""

    values: Floats
    score: Floats
    information: Floats


@dataclass(frozen=True, eq=False)
class GraphFit:
    """Matrices are (p, p). `arrows` and `weights` are indexed [parent, child]; `links` is symmetric."""

    readings: Readings
    arrows: Mask
    links: Mask
    weights: Floats
    precision: Floats
    shifts: Floats
    """How far the error variances have moved along each column of the readings' doubt."""

    @property
    def edges(self) -> int:
        return int(self.arrows.sum() + self.links.sum() // 2)

    @property
    def adjacent(self) -> Mask:
        return self.arrows | self.arrows.T | self.links

    @property
    def errors(self) -> Floats:
        return self.readings.errors + self.readings.doubt @ self.shifts

    @cached_property
    def mixing(self) -> Floats:
        """(I - B)⁻¹, indexed [variable, disturbance]."""
        return np.asarray(np.linalg.inv(np.eye(len(self.weights)) - self.weights.T), dtype=float)

    @cached_property
    def covariance(self) -> Floats:
        """Of the error-free variables."""
        return self.mixing @ np.linalg.solve(self.precision, self.mixing.T)

    @cached_property
    def deviance(self) -> float:
        """Minus twice the log-likelihood, less a constant, plus the price of moving the error variances."""
        if np.linalg.eigvalsh(self.precision)[0] <= 1e-9:
            return np.inf
        misfit = discrepancy(self.readings.covariance, self.covariance + np.diag(self.errors))
        return self.readings.rows * misfit + float(self.shifts @ self.shifts)

    def cost(self, penalty: float) -> float:
        return self.deviance + penalty * self.edges

    def quadratic(self, arrows: Mask, links: Mask) -> Quadratic:
        """In these edges, which may include some that the fit lacks."""
        readings, size = self.readings, self.readings.size
        (parents, children), (a, b) = arrows.nonzero(), np.triu(links).nonzero()
        spread = np.linalg.solve(self.precision, self.mixing.T).T
        basis = np.hstack([self.mixing, self.covariance, -spread, spread, np.eye(size) / np.sqrt(2)])
        each, noisy = np.arange(size), np.arange(size if len(self.shifts) else 0)
        first = np.concatenate([children, 2 * size + a, 2 * size + each, 4 * size + noisy])
        second = np.concatenate([size + parents, 3 * size + b, 3 * size + each, 4 * size + noisy])
        implied = self.covariance + np.diag(self.errors)
        score, information = score_and_information(readings.covariance, implied, Slopes(basis, first, second))
        own, doubt = len(first) - len(noisy), readings.doubt[noisy]
        score = readings.rows * np.concatenate([score[:own], score[own:] @ doubt])
        if len(noisy):
            information = np.hstack([information[:, :own], information[:, own:] @ doubt])
            information = np.vstack([information[:own], doubt.T @ information[own:]])
        information *= readings.rows
        score[own:] -= self.shifts
        information[own:, own:] += np.eye(len(score) - own)
        return Quadratic(self._values(arrows, links), score, ridged(information))

    def z_scores(self) -> Floats:
        """Shape (p, p), symmetric: each edge's estimate over its standard error, with the sign of its correlation."""
        values, _, information = self.quadratic(self.arrows, self.links)
        standardized = self.at(self.arrows, self.links, values / np.sqrt(np.linalg.inv(information).diagonal()))
        return standardized.weights + standardized.weights.T - standardized.precision * self.links

    def _values(self, arrows: Mask, links: Mask) -> Floats:
        diagonal = self.precision.diagonal() / 2
        return np.concatenate([self.weights[arrows], self.precision[np.triu(links)], diagonal, self.shifts])

    def at(self, arrows: Mask, links: Mask, values: Floats) -> "GraphFit":
        """A model with these edges, and with values laid out as in `quadratic`."""
        ends = np.cumsum([arrows.sum(), links.sum() // 2, len(arrows)])
        weights, half = np.zeros((2, *arrows.shape))
        weights[arrows], half[np.triu(links)], diagonal, shifts = np.split(values, ends)
        half += np.diag(diagonal)
        return GraphFit(self.readings, arrows, links, weights, half + half.T, shifts)

    def converged(self) -> "GraphFit":
        edges = self.arrows, self.links

        def step(values: Floats) -> tuple[Floats, float]:
            _, score, information = self.at(*edges, values).quadratic(*edges)
            return newton_step(score, information)

        values, _ = descend(self._values(*edges), lambda values: self.at(*edges, values).deviance, step, TOLERANCE)
        return self.at(*edges, values)


def fit_graph(readings: Readings, arrows: Mask, links: Mask | None = None) -> GraphFit:
    """Fit acyclic `arrows`, and `links` among variables that have no parents."""
    links = np.zeros_like(arrows) if links is None else links
    corrected, weights = readings.corrected, np.zeros(arrows.shape)
    for child in np.flatnonzero(arrows.any(axis=0)):
        parents = np.flatnonzero(arrows[:, child])
        weights[parents, child] = np.linalg.solve(corrected[np.ix_(parents, parents)], corrected[parents, child])
    precision = np.diag(1 / (corrected.diagonal() - (weights * corrected).sum(axis=0)))
    if len(linked := np.flatnonzero(links.any(axis=0))):
        block = np.ix_(linked, linked)
        precision[block] = _sparse_precision(corrected[block], links[block])
    return GraphFit(readings, arrows, links, weights, precision, np.zeros(readings.doubt.shape[1])).converged()


def _sparse_precision(covariance: Floats, links: Mask, sweeps: int = 4) -> Floats:
    """A start for the fit: each variable in turn gets the best row that the rest of the matrix allows."""
    implied = np.diag(covariance.diagonal())
    precision = np.diag(1 / covariance.diagonal())
    for node in np.tile(np.arange(len(links)), sweeps):
        near, variance = np.flatnonzero(links[node]), covariance[node, node]
        rest = implied - np.outer(implied[node], implied[node] / implied[node, node])
        row = -np.linalg.solve(rest[np.ix_(near, near)], covariance[node, near]) / variance
        pull = rest[:, near] @ row
        precision[node, near] = precision[near, node] = row
        precision[node, node] = 1 / variance + row @ pull[near]
        pull[node] = -1
        implied = rest + variance * np.outer(pull, pull)
    return precision
