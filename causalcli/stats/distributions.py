"""Probability laws: tails and quantiles of the normal, χ², F, t and beta distributions, and Gaussian mixtures.

Importing scipy would cost more than most searches do, and so would a call of `math.erfc` for each query. So the normal
and the common χ² tails are computed here, and scipy is loaded only when another is asked for.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from causalcli.arrays import Floats
from causalcli.limits import SERIES_TAIL_DF

LARGEST_Z, STEPS_PER_Z = 37, 256
SMALLEST_SHARE = 1e-12
_LEAST_VARIANCE = 1e-3
"""As a share of the whole variance. Without a floor, a component can collapse onto a few values."""


def two_sided_tail(z: Floats) -> Floats:
    """P(|Z| > |z|) for a standard normal Z, to nine digits however small it is, down to 1e-299 and then 0."""
    level, slope, curvature = _log_tail_table()
    steps = np.fmin(np.abs(z), LARGEST_Z) * STEPS_PER_Z
    nearest = (steps + 0.5).astype(np.intp)
    steps -= nearest
    tails: Floats = np.exp(level.take(nearest) + steps * (slope.take(nearest) + steps * curvature.take(nearest)))
    return tails * (np.abs(z) < LARGEST_Z)


def normal_quantiles(shares: Floats) -> Floats:
    """The inverse of the standard normal distribution function, to eight digits and within ±7."""
    level = _log_tail_table()[0]
    tails = 2 * np.minimum(shares, 1 - shares).clip(SMALLEST_SHARE)
    z = np.interp(-np.log(tails), -level, np.arange(len(level)) / STEPS_PER_Z)
    # One Newton step.
    z += (two_sided_tail(z) - tails) * math.sqrt(math.pi / 2) * np.exp(z * z / 2)
    quantiles: Floats = np.copysign(z, shares - 0.5)
    return quantiles


def normal_quantile(share: float) -> float:
    """The same for one value, exactly and however far out."""
    from statistics import NormalDist

    return NormalDist().inv_cdf(share)


@cache
def _log_tail_table() -> tuple[Floats, Floats, Floats]:
    """The logarithm of the tail is nearly a parabola. These are its coefficients around each point of a grid."""
    grid = np.arange(-1, LARGEST_Z * STEPS_PER_Z + 2) / (STEPS_PER_Z * math.sqrt(2))
    logs = np.log(list(map(math.erfc, grid.tolist())))
    return logs[1:-1], (logs[2:] - logs[:-2]) / 2, np.diff(logs, 2) / 2


def chi_square_tail(statistics: ArrayLike, df: ArrayLike) -> Floats:
    """P(X > statistic) for X ~ χ²(df). One whole `df` needs no scipy: each two degrees add a term to a finite sum."""
    if np.ndim(df) or (whole := float(np.asarray(df))) % 1 or whole > SERIES_TAIL_DF:
        return _special("chdtrc", df, np.maximum(statistics, 0))
    half = np.clip(np.divide(statistics, 2), 1e-300, SERIES_TAIL_DF)
    tail = two_sided_tail(np.sqrt(2 * half)) if whole % 2 else np.zeros_like(half)
    logs = np.log(half)
    for power in np.arange(whole % 2, whole, 2) / 2:
        tail = tail + np.exp(power * logs - half - math.lgamma(power + 1))
    return np.minimum(tail, 1)


def chi_square_p(statistic: float, df: float) -> float:
    """The tail of one statistic. With no degrees of freedom there is nothing to test, and it is 1."""
    return float(chi_square_tail(statistic, df)) if df > 0 else 1.0


def critical_value(level: float, df: int) -> float:
    """The χ² statistic whose tail is `level`, to three digits or more and below 1,296, without scipy."""
    return float(np.interp(-math.log(level), *_chi_square_table(df)))


@cache
def _chi_square_table(df: int) -> tuple[Floats, Floats]:
    statistics = np.linspace(0, 36, 1441) ** 2
    return -np.log(chi_square_tail(statistics, df)), statistics


def as_z(chi_square: Floats | float, df: float) -> Floats:
    """Wilson and Hilferty's cube-root transform: the standard normal value with about the same tail."""
    variance = 2 / (9 * df)
    z: Floats = (np.cbrt(chi_square / df) - 1 + variance) / np.sqrt(variance)
    return z


def matched_tail(standard_score: float, df: float) -> float:
    """The χ² tail so many standard deviations above the mean, for any `df` from 1 up, between two whole ones."""
    fewer = max(math.floor(df), 1)
    below, above = (chi_square_p(whole + standard_score * math.sqrt(2 * whole), whole) for whole in (fewer, fewer + 1))
    # The skewness, to which the tail responds about evenly, goes with the inverse root of the degrees of freedom.
    share = (fewer**-0.5 - max(df, 1) ** -0.5) / (fewer**-0.5 - (fewer + 1) ** -0.5)
    return float(below ** (1 - share) * above**share)


def chi_square_quantile(level: ArrayLike, df: ArrayLike) -> Floats:
    """The χ² statistic whose upper tail is `level`, exactly and for any `df`. Loads scipy."""
    return _special("chdtri", df, level)


def f_tail(statistics: ArrayLike, df: ArrayLike, residual_df: ArrayLike) -> Floats:
    """P(F > statistic) for F ~ F(df, residual_df). Loads scipy."""
    return _special("fdtrc", df, residual_df, statistics)


def t_quantile(share: ArrayLike, df: ArrayLike) -> Floats:
    """The inverse of Student's distribution function. Loads scipy."""
    return _special("stdtrit", df, share)


def beta_cdf(values: ArrayLike, a: ArrayLike, b: ArrayLike) -> Floats:
    """P(B < value) for B ~ Beta(a, b), the law of an R² under independence. Loads scipy."""
    return _special("betainc", a, b, values)


def _special(name: str, *arguments: ArrayLike) -> Floats:
    from scipy import special

    return np.asarray(getattr(special, name)(*arguments), dtype=float)


@dataclass(frozen=True)
class Mixture:
    """A mixture of Gaussians on the line, fitted by EM. One entry per component."""

    shares: Floats
    means: Floats
    variances: Floats

    @classmethod
    def fit(cls, values: Floats, components: int = 3, steps: int = 20) -> Self:
        """Start from equal slices of the sorted values, (n,), which must not be constant."""
        slices = np.array_split(np.sort(values), components)
        means = np.array([part.mean() for part in slices])
        start = cls(np.full(components, 1 / components), means, np.full(components, values.var() / 2))
        return start.refined(values, steps)

    def memberships(self, values: Floats) -> Floats:
        """The chance that each value came from each component. Shapes: (n,) -> (components, n)."""
        odds: Floats = np.square(values - self.means[:, None])
        odds *= (-0.5 / self.variances)[:, None]
        odds += np.log(self.shares / np.sqrt(self.variances))[:, None]
        odds -= np.maximum.reduce(odds)
        np.exp(odds, out=odds)
        odds /= np.add.reduce(odds)
        return odds

    def refined(self, values: Floats, steps: int) -> Self:
        """The mixture after more steps of EM."""
        mixture, floor = self, _LEAST_VARIANCE * values.var()
        powers = np.array([np.ones(len(values)), values, values * values])
        for _ in range(steps):
            sizes, sums, squares = powers @ mixture.memberships(values).T
            sizes += 1e-12
            means = sums / sizes
            mixture = type(self)(sizes / len(values), means, np.maximum(squares / sizes - means * means, floor))
        return mixture

    def as_least_squares(self, values: Floats) -> tuple[Floats, Floats]:
        """Weights and offsets, each (n,): lowering `weights @ (values - offsets) ** 2` raises the likelihood."""
        precisions = self.memberships(values) / self.variances[:, None]
        weights = precisions.sum(axis=0)
        return weights, self.means @ precisions / weights
