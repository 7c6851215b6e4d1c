"""Confirmatory factor analysis: each item is a multiple of one factor plus noise of its own.

The factors' covariance is left free. Given loadings and noise variances its best value is that of the Bartlett scores
less their error variances, so only two parameters an item are searched for.
"""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import NamedTuple, TypeAlias

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.stats.distributions import chi_square_p
from causalcli.stats.noisy_covariance import NoisyCovariance
from causalcli.stats.optimize import fisher_scoring, ridged

Clusters: TypeAlias = tuple[tuple[int, ...], ...]
"""Disjoint sets of items. One item alone is a factor measured without error."""

TOLERANCE = 0.05


@dataclass(frozen=True, eq=False)
class Items:
    """The correlations (p, p) of the items, and how many rows they rest on."""

    correlation: Floats
    rows: float
    rated: bool = False
    """Whether most are ratings, which speaks for a questionnaire."""

    @property
    def size(self) -> int:
        return len(self.correlation)

    @cached_property
    def precision(self) -> Floats:
        return np.asarray(np.linalg.inv(self.correlation), dtype=float)

    @cached_property
    def log_determinant(self) -> float:
        return float(np.linalg.slogdet(self.correlation)[1])

    def select(self, kept: Indices) -> "Items":
        return Items(self.correlation[np.ix_(kept, kept)], self.rows, self.rated)


class LikelihoodRatio(NamedTuple):
    """The likelihood ratio test of a model against free correlations."""

    chi_square: float
    df: int
    rows: float

    @property
    def p_value(self) -> float:
        return chi_square_p(self.chi_square, self.df)

    @property
    def dispersion(self) -> float:
        """χ² over df: how many times larger the squared residuals are than chance alone would make them."""
        return max(self.chi_square / self.df, 1) if self.df > 0 else 1.0

    @property
    def rmsea(self) -> float:
        """The root mean square error of approximation."""
        return sqrt((self.dispersion - 1) / self.rows)


@dataclass(frozen=True, eq=False)
class FactorModel:
    """`owner`, `slopes` and `noise` have shape (p,). The slopes of one factor may be in any common unit."""

    items: Items
    owner: Indices
    slopes: Floats
    noise: Floats

    @cached_property
    def members(self) -> Floats:
        """Shape (p, m): 1 where an item measures a factor."""
        return np.eye(self.owner.max() + 1)[self.owner]

    @property
    def clusters(self) -> Clusters:
        return tuple(tuple(np.flatnonzero(members).tolist()) for members in self.members.T)

    @cached_property
    def errors(self) -> Floats:
        """The error variance of each factor's score."""
        return 1 / np.bincount(self.owner, self.slopes**2 / self.noise)

    @cached_property
    def weights(self) -> Floats:
        """Shape (p, m): Bartlett's scores, the least noisy unbiased readings of the factors."""
        return self.members * (self.slopes / self.noise)[:, None] * self.errors

    @cached_property
    def scores(self) -> Floats:
        """The covariance (m, m) of the scores."""
        return self.weights.T @ self.items.correlation @ self.weights

    @property
    def reliability(self) -> Floats:
        """The share of each score's variance that is its factor's."""
        return np.where(np.bincount(self.owner) > 1, 1 - self.errors / self.scores.diagonal(), 1)

    @cached_property
    def correlations(self) -> Floats:
        """Shape (p, m): of each item with each factor. For an item's own factor, that is its loading."""
        sd = np.sqrt(self.scores.diagonal() * np.maximum(self.reliability, 1e-6))
        found: Floats = np.where(self.members, self.slopes[:, None] * sd, self.items.correlation @ self.weights / sd)
        return found

    @property
    def loadings(self) -> Floats:
        return self.correlations[np.arange(self.items.size), self.owner]

    @cached_property
    def residuals(self) -> Floats:
        """The items' correlations less those that the model implies."""
        factors = (self.scores - np.diag(self.errors))[np.ix_(self.owner, self.owner)]
        return self.items.correlation - np.outer(self.slopes, self.slopes) * factors - np.diag(self.noise)

    @cached_property
    def discrepancy(self) -> float:
        """Minus twice the log of the likelihood ratio, for one row."""
        within = (self.items.correlation.diagonal() / self.noise).sum() - (self.scores.diagonal() / self.errors).sum()
        volume = np.log(self.noise).sum() - np.log(self.errors).sum() + np.linalg.slogdet(self.scores)[1]
        return float(within + volume + len(self.errors) - self.items.size - self.items.log_determinant)

    @property
    def fit(self) -> LikelihoodRatio:
        """With Bartlett's correction for few rows."""
        size, factors = self.members.shape
        alone = int((np.bincount(self.owner) == 1).sum())
        df = size * (size + 1) // 2 - (2 * size - alone) - factors * (factors - 1) // 2
        rows = self.items.rows - 1 - (2 * size + 5) / 6 - 2 * factors / 3
        return LikelihoodRatio(max(rows * self.discrepancy, 0.0), df, rows)

    def quadratic(self) -> tuple[Floats, Floats]:
        """The score and information of the slopes and the logarithms of the noise, with the factors' covariance free.

        A weak prior keeps the noise off zero, and shares it evenly between two items that nothing else tells apart.
        """
        owner, noise, rows = self.owner, self.noise, self.items.rows
        factors, solved = self.scores - np.diag(self.errors), np.linalg.solve(self.scores, self.weights.T).T
        # The model's precision matrix is `between`, which the scores span, plus `within`, which they do not.
        between, within = solved @ self.weights.T, np.diag(1 / noise) - self.weights / self.errors @ self.weights.T
        precision, reach = between + within, solved @ factors
        weighted = precision @ self.items.correlation
        of_slopes = np.einsum("ij,ji->i", within @ self.items.correlation, reach[:, owner])
        of_noise = (np.einsum("ij,ij->i", weighted, precision) - precision.diagonal()) * noise / 2
        signal = (factors @ np.linalg.solve(self.scores, factors))[np.ix_(owner, owner)]
        crossed = within * reach[:, owner].T * noise
        squared = within * (within + 2 * between) * np.outer(noise, noise) / 2
        information = rows * np.block([[within * signal, crossed], [crossed.T, squared]]) + np.eye(2 * len(owner))
        return np.concatenate([rows * of_slopes, rows * of_noise + 1 - noise]), ridged(information)

    def noisy_scores(self) -> NoisyCovariance:
        """The standardized scores. Estimates of their errors are independent of their covariance and of each other."""
        size, variance = self.items.size, self.scores.diagonal()
        shares = self.weights**2 * self.noise[:, None] / variance
        covariance = np.linalg.inv(self.quadratic()[1])[size:, size:]
        standard_errors = np.sqrt(np.einsum("ic,ic->c", shares, covariance @ shares))
        correlation = self.scores / np.sqrt(np.outer(variance, variance))
        errors = np.minimum(self.errors / variance, 0.95)
        return NoisyCovariance(correlation, errors, self.items.rows, np.diag(np.minimum(standard_errors, errors / 2)))


def fit_factors(items: Items, clusters: Clusters, near: FactorModel | None = None) -> FactorModel:
    """By maximum likelihood. The clusters cover all items; those that `near` has too start from its values."""
    owner = np.empty(items.size, dtype=np.intp)
    noise = 0.8 / items.precision.diagonal()
    slopes = np.sqrt(1 - noise)
    for factor, cluster in enumerate(map(list, clusters)):
        owner[cluster] = factor
        if near is not None and np.flatnonzero(near.owner == near.owner[cluster[0]]).tolist() == cluster:
            slopes[cluster], noise[cluster] = near.slopes[cluster], near.noise[cluster]
        else:
            slopes[cluster] *= np.copysign(1, np.linalg.eigh(items.correlation[np.ix_(cluster, cluster)])[1][:, -1])

    def model(values: Floats) -> FactorModel:
        return FactorModel(items, owner, values[: items.size], np.exp(values[items.size :].clip(-25, 2)))

    def cost(trial: FactorModel) -> float:
        return items.rows * trial.discrepancy + 2 * float((trial.noise - np.log(trial.noise)).sum())

    return fisher_scoring(model, np.concatenate([slopes, np.log(noise)]), cost, FactorModel.quadratic, TOLERANCE)


def twins_of(model: FactorModel) -> list[tuple[int, int]]:
    """The pairs of factors that fit as well when they are one, by a likelihood ratio test at 0.001."""
    clusters, found = model.clusters, []
    closeness = np.abs(model.scores) / np.sqrt(np.outer(*[model.scores.diagonal() * model.reliability] * 2))
    for a, b in np.argwhere(np.triu(closeness, 1) > 0.8).tolist():
        others = (cluster for k, cluster in enumerate(clusters) if k not in (a, b))
        joint = fit_factors(model.items, (clusters[a] + clusters[b], *others))
        if chi_square_p((joint.fit.chi_square - model.fit.chi_square) / model.fit.dispersion, len(clusters) - 1) > 1e-3:
            found.append((a, b))
    return found
