"""How far noise is from Gaussian: estimates of entropy and negentropy, the normality test, and the score built on them.

The three estimates trade accuracy for speed. Spacings are consistent for any law, bins have little variance, and
Hyvärinen's approximation is smooth and takes many variables at once.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from causalcli.arrays import Floats, Indices, Mask
from causalcli.stats.interfaces import Family

if TYPE_CHECKING:
    from causalcli.stats.scores import FamilyFit, GaussianScore

Real = TypeVar("Real", np.float32, np.float64)

GAUSSIAN_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)
"""The entropy of a standard normal variable: the most that a variance of 1 allows."""
FEWEST_ROWS = 30
CHANCE_GAIN = 6.0
"""The 95% point of χ²(2): the negentropy gain, in deviance, that Gaussian noise stays below 19 times in 20."""
_REACH = 12.0
_BLUR = np.exp(-0.5 * (np.arange(-8, 9) / 2) ** 2) / np.sqrt(8 * np.pi)


def spacing_entropy(samples: Floats) -> Floats:
    """Vasicek's entropy estimate in nats, from spacings of order about √n / 2. Shapes: (..., n) -> (...), n ≥ 2.

    It is made unbiased for a uniform variable. Tied values are read as rounded ones.
    """
    rows = samples.shape[-1]
    ordered = np.sort(samples.reshape(-1, rows), axis=1)
    for tied in np.flatnonzero((ordered[:, 1:] == ordered[:, :-1]).any(axis=1)):
        ordered[tied] = _spread_sorted(ordered[tied])
    lower, upper, bias = _spans(rows)
    spacings = np.maximum(ordered.take(upper, axis=1) - ordered.take(lower, axis=1), np.finfo(ordered.dtype).tiny)
    entropies: Floats = np.log(spacings).mean(axis=1) - bias
    return entropies.reshape(samples.shape[:-1])


@lru_cache(maxsize=2)
def _spans(rows: int) -> tuple[Indices, Indices, np.float64]:
    """The ranks at both ends of each value's spacing, and the spacings' mean logarithm for a uniform variable."""
    reach = max(1, round(math.sqrt(rows) / 2))
    lower, upper = np.maximum(np.arange(rows) - reach, 0), np.minimum(np.arange(rows) + reach, rows - 1)
    # A span of k among n uniform points has a mean logarithm of digamma(k) - digamma(n + 1).
    harmonic = np.concatenate([[0.0], np.cumsum(1 / np.arange(1, rows + 1))])
    return lower, upper, harmonic[upper - lower - 1].mean() - harmonic[rows]


def spread_ties(values: Floats, lots: Floats) -> Floats:
    """Undo rounding: spread equal values evenly over the gap to the nearest other value. Shapes: (n,), (n,).

    Equal values take the order of their `lots`, such as random numbers.
    """
    order = np.lexsort((lots, values))
    spread = np.empty(len(values))
    spread[order] = _spread_sorted(values[order])
    return spread


def _spread_sorted(ordered: Floats) -> Floats:
    levels, starts, counts = np.unique(ordered, return_index=True, return_counts=True)
    if len(levels) == 1:
        return ordered
    gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
    widths = np.repeat(np.minimum(gaps[:-1], gaps[1:]), counts)
    places = (np.arange(len(ordered)) - np.repeat(starts, counts) + 0.5) / np.repeat(counts, counts)
    spread: Floats = ordered + (places - 0.5) * widths
    return spread


def binned_negentropy(values: Floats) -> float:
    """Negentropy in nats, from a histogram smoothed by a Gaussian kernel. Shape: (n,).

    Chance moves this by a few units of deviance, where it moves an estimate from spacings by an edge's penalty.
    """
    rows = len(values)
    if rows < FEWEST_ROWS:
        return 0.0
    centred = values - values.mean()
    sd, step = float(centred @ centred / rows) ** 0.5, 0.4 * rows**-0.2
    if sd == 0:
        return 0.0
    last = int(2 * _REACH / step)
    bins = (centred / (sd * step) + last / 2).clip(0, last).astype(np.intp)
    shares = np.convolve(np.bincount(bins), _BLUR / rows)
    shares = shares[shares > 0]
    blurred_variance = 1 + step**2 * (4 + 1 / 12)
    return float(GAUSSIAN_ENTROPY + np.log(blurred_variance) / 2 + shares @ np.log(shares / step))


def _gaussian_moments() -> tuple[float, float, float]:
    """The even statistic's mean, and each statistic's variance beyond what mean and variance explain."""
    x = np.linspace(-10, 10, 201)
    density = np.exp(-(x**2) / 2) / np.exp(-(x**2) / 2).sum()
    even, odd = np.sqrt(1 + x**2), x / (1 + x**2)
    mean = density @ even
    even_variance = density @ (even - mean) ** 2 - (density @ (even * (x**2 - 1))) ** 2 / 2
    return float(mean), float(even_variance), float(density @ odd**2 - (density @ (odd * x)) ** 2)


_EVEN_MEAN, _EVEN_VARIANCE, _ODD_VARIANCE = _gaussian_moments()


def negentropy(rows: NDArray[Real]) -> Floats:
    """Hyvärinen's maximum-entropy approximation of negentropy, for standardized rows. Shapes: (m, n) -> (m,).

    Its even and odd statistics are sqrt(1 + x²) and x / (1 + x²): shaped like the usual log cosh x and x exp(-x²/2),
    but cheaper. For Gaussian rows, 2n times it is about χ²(2).
    """
    even, odd = _departures(rows)
    return (even**2 / _EVEN_VARIANCE + odd**2 / _ODD_VARIANCE) / 2


def negentropy_gradient(rows: NDArray[Real]) -> tuple[NDArray[Real], Floats]:
    """The slope of each row's negentropy in each of its cells, and how fast it falls as other sources mix in."""
    even, odd = _departures(rows)
    even, odd = even / _EVEN_VARIANCE, odd / _ODD_VARIANCE
    inverse = 1 / (1 + np.square(rows))
    root = np.sqrt(inverse)
    of_even, of_odd = np.array([even, odd], dtype=rows.dtype)[..., None]
    scores = of_even * rows * root + of_odd * inverse * (2 * inverse - 1)
    second = even * np.mean(inverse * root, axis=1) + odd * np.mean(rows * inverse**2 * (2 - 8 * inverse), axis=1)
    return scores, np.mean(scores * rows, axis=1) - second


def _departures(rows: NDArray[Real]) -> tuple[Floats, Floats]:
    work = np.square(rows)
    work += 1
    odd = (rows / work).sum(axis=1).astype(np.float64)
    even = np.sqrt(work, out=work).sum(axis=1).astype(np.float64)
    return even / rows.shape[1] - _EVEN_MEAN, odd / rows.shape[1]


def non_gaussian(standard: Floats, level: float, rows: Floats | None = None) -> Mask:
    """The normality test: 2n times the negentropy against χ²(2), with Bonferroni's correction. Shapes: (m, n) -> (m,).

    The variables are standardized, and NaN where missing. `rows` (m,) are their effective sample sizes, if smaller.
    """
    present = ~np.isnan(standard)
    if present.all():
        each = negentropy(standard)
    else:
        each = np.array([negentropy(row[None, seen])[0] for row, seen in zip(standard, present, strict=True)])
    rejected: Mask = (present.sum(axis=1) if rows is None else rows) * each > math.log(len(standard) / level)
    return rejected


class NonGaussian:
    """A Gaussian score plus the negentropy gain of each residual: the likelihood under the noise's own law.

    In the right order each residual is one source of noise, and in a wrong one a mixture, which is closer to Gaussian.
    `features` (features, n) are the standardized rows behind the score's Gram matrix, and `responses` (p, n) those of
    the variables, NaN where missing. `negentropy` takes one residual. Only what exceeds `chance` is gained.
    """

    def __init__(
        self,
        gaussian: "GaussianScore",
        features: NDArray[Real],
        responses: NDArray[Real],
        negentropy: Callable[[Floats], float] = binned_negentropy,
        chance: float | None = None,
    ) -> None:
        self.gaussian: GaussianScore = gaussian
        self.size, self.penalty = gaussian.size, gaussian.penalty
        self.effort = gaussian.effort + 30 + features.shape[1] / 100
        self._features: NDArray[np.floating] = features
        self._responses: NDArray[np.floating] = responses
        self._negentropy, self._chance, self._incomplete = negentropy, chance, bool(np.isnan(responses).any())

    def family(self, node: int, parents: Sequence[int]) -> Family:
        fit = self.gaussian.fit(node, parents)
        gain = 2 * self.gaussian.gram.rows * self._negentropy(self.residuals(node, fit))
        gain = gain if self._chance is None else max(gain - self._chance, 0.0)
        return self.gaussian.summarize(node, parents, fit)._replace(negentropy_gain=gain)

    def residuals(self, node: int, fit: "FamilyFit") -> Floats:
        coefficients = fit.coefficients[:, 0].astype(self._features.dtype)
        found: Floats = self._responses[node] - coefficients @ self._features[fit.features]
        return found[~np.isnan(found)] if self._incomplete else found
