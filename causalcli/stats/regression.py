"""Least squares whose intervals trust neither even noise nor, where they come in clusters, independent rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from causalcli.arrays import Floats, Indices

_RANK_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Estimates:
    """Some numbers, shape (k,), and each row's share in their errors, shape (n, k)."""

    values: Floats
    influence: Floats
    df: float

    def combined(self, weights: Floats) -> "Estimates":
        """Weighted sums of the values. `weights` has shape (k, m)."""
        return Estimates(self.values @ weights, self.influence @ weights, self.df)

    def clustered(self, clusters: Indices | None) -> "Estimates":
        """With only the clusters, numbered from 0, taken to be independent. Shape: (n,)."""
        if clusters is None:
            return self
        sums = np.stack([np.bincount(clusters, column) for column in self.influence.T], axis=1)
        count = int(np.count_nonzero(np.bincount(clusters)))
        return Estimates(self.values, sums * np.sqrt(count / (count - 1)), min(self.df, count - 1))

    def intervals(self) -> Floats:
        """At 95%, shape (k, 2)."""
        from scipy.special import stdtrit

        # In the units of an effect, squares can leave the floats' range.
        reach = stdtrit(self.df, 0.975) * np.hypot.reduce(self.influence)
        return np.stack([self.values - reach, self.values + reach], axis=1)

    def p_value(self) -> float:
        """Wald's test that all the values are 0."""
        from scipy.special import fdtrc

        inverse, rank = pseudo_inverse(self.influence.T @ self.influence)
        left = self.df - rank + 1  # Hotelling's correction, which matters where clusters are few.
        if not rank or left < 1:
            return 1.0
        return float(fdtrc(rank, left, self.values @ inverse @ self.values * left / (rank * self.df)))


@dataclass(frozen=True)
class Regression:
    """A fit to a design (n, k) whose columns are of about unit scale, and may repeat one another."""

    design: Floats
    inverse: Floats
    rank: int
    coefficients: Floats
    residuals: Floats
    leverage: Floats

    @classmethod
    def fit(cls, design: Floats, response: Floats) -> Self:
        inverse, rank = pseudo_inverse(design.T @ design)
        coefficients = inverse @ (design.T @ response)
        leverage = np.einsum("ij,ij->i", design @ inverse, design)
        return cls(design, inverse, rank, coefficients, response - design @ coefficients, leverage)

    def estimates(self, terms: slice) -> Estimates:
        """A row's influence is how far these coefficients would move without it (HC3)."""
        held_out = self.residuals / np.maximum(1 - self.leverage, 1e-6)
        influence = self.design @ self.inverse[:, terms] * held_out[:, None]
        return Estimates(self.coefficients[terms], influence, len(self.design) - self.rank)

    def effects(self, terms: slice) -> Estimates:
        """As `estimates`, with only as many degrees of freedom as there are rows that bear on the first term."""
        shares = (self.design @ self.inverse[:, terms.start]) ** 2
        found, bearing = self.estimates(terms), float(shares.sum() ** 2 / (shares @ shares))
        return replace(found, df=min(found.df, bearing))

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are only rounding, in which a test would find patterns."""
        return bool(self.residuals.std() <= 1e-7 * (self.design @ self.coefficients).std())


def segments_in_time(times: Floats, estimates: Estimates) -> Indices | None:
    """Clusters of successive rows, long enough to be nearly independent. None if errors do not persist."""
    order = np.argsort(times, kind="stable")
    influence = estimates.influence[order, 0]
    memory = float(influence[1:] @ influence[:-1]) / max(float(influence @ influence), 1e-300)
    if memory < 2.5 / np.sqrt(len(times)):
        return None
    # Long stretches cost only degrees of freedom, and catch a slow drift that the first lag hardly shows.
    count = int(np.clip(len(times) * (1 - memory) / 40, 6, 30))
    segments = np.searchsorted(times[order], times) * count // len(times)
    return segments if np.ptp(segments) else None


def pseudo_inverse(products: Floats) -> tuple[Floats, int]:
    """Of a symmetric matrix, with its rank."""
    sizes, axes = np.linalg.eigh(products)
    kept = sizes > _RANK_TOLERANCE * sizes[-1]
    return (axes[:, kept] / sizes[kept]) @ axes[:, kept].T, int(kept.sum())
