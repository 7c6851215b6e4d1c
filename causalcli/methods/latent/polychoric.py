"""Ratings as normal variables cut into steps.

The correlation of two ratings is not proportional to that of the variables behind them, least of all where they are
skewed in different ways, and so it loses their low ranks. By Mehler's formula it is a power series in that correlation,
which can be solved for it as a polychoric correlation is.
"""

from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist

import numpy as np

from causalcli.arrays import Floats
from causalcli.stats.algebra import whitener
from causalcli.table import Table

MOST_POINTS = 11
TERMS, NEWTON_STEPS, LARGEST = 40, 6, 0.995


@dataclass(frozen=True)
class Scale:
    """A rating's sorted values, and the points at which a standard normal variable is cut to give their shares."""

    values: Floats
    cuts: Floats
    shares: Floats

    @property
    def scores(self) -> Floats:
        """The mean of the normal variable at each value, scaled to variance 1."""
        means = -np.diff(_density(self.cuts), prepend=0, append=0) / self.shares
        scaled: Floats = means / np.sqrt(self.shares @ means**2)
        return scaled

    @property
    def series(self) -> Floats:
        """The coefficients of the scores on the orthonormal Hermite polynomials of degree 1 to TERMS."""
        hermite = [np.ones_like(self.cuts), self.cuts]
        for degree in range(1, TERMS - 1):
            hermite.append((self.cuts * hermite[-1] - np.sqrt(degree) * hermite[-2]) / np.sqrt(degree + 1))
        jumps = np.diff(self.scores) * _density(self.cuts)
        found: Floats = np.array(hermite) @ jumps / np.sqrt(np.arange(1.0, TERMS + 1))
        return found


def _density(z: Floats) -> Floats:
    density: Floats = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return density


def scored(table: Table, values: dict[int, Floats]) -> tuple[Table, dict[str, Scale]]:
    """The table with normal scores for the columns whose sorted `values` are given, and the scale of each."""
    counts = {k: np.zeros(len(held)) for k, held in values.items()}
    for batch in table.batches() if values else ():
        for k, held in values.items():
            counts[k] += np.bincount(np.searchsorted(held, batch[:, k]), minlength=len(held) + 1)[:-1]
    scales = {}
    for k, held in values.items():
        shares = counts[k] / counts[k].sum()
        scales[k] = Scale(held, np.array([NormalDist().inv_cdf(below) for below in shares.cumsum()[:-1]]), shares)
    recoded = table.recoded({k: partial(_scores, scale) for k, scale in scales.items()})
    columns = (replace(column, kind="number", levels=(), declared=True, literal=True) for column in table.columns)
    return recoded.described(columns), {table.columns[k].name: scale for k, scale in scales.items()}


def _scores(scale: Scale, cells: Floats) -> Floats:
    return np.append(scale.scores, np.nan)[np.searchsorted(scale.values, cells)]


def polychoric(correlation: Floats, scales: list[Scale | None]) -> tuple[Floats, Floats]:
    """What the correlations (p, p) of normal scores would be if cutting only added independent noise.

    This keeps the first term of each series, and so has the ranks of the uncut variables wherever two sets of them do
    not overlap. Beside it comes the factor by which each standard error grows, which is near 1 but for opposite skews.
    None stands for a column that is not cut.
    """
    if not any(scales):
        return correlation, np.ones_like(correlation)
    series = np.array([np.eye(TERMS)[0] if scale is None else scale.series for scale in scales]).T
    linear = np.outer(series[0], series[0])
    uncut = np.clip(correlation / linear, -LARGEST, LARGEST)
    for _ in range(NEWTON_STEPS):
        value, slope = np.zeros((2, *uncut.shape))
        for terms in series[::-1]:
            value += np.outer(terms, terms)
            slope, value = slope * uncut + value, value * uncut
        slope = np.maximum(slope, 0.05 * linear)
        uncut = np.clip(uncut + np.clip((correlation - value) / slope, -0.2, 0.2), -LARGEST, LARGEST)
    change = linear * uncut - correlation
    np.fill_diagonal(change, 0)
    # Pairs are solved one by one, so on few rows they may contradict each other. No direction may lose over half.
    whitening = whitener(correlation)
    found: Floats = correlation + change / max(1, -2 * np.linalg.eigvalsh(whitening @ change @ whitening.T)[0])
    return found, linear / slope
