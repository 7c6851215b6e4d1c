"""Rank constraints: canonical-correlation tests of the rank of the covariances between two sets of variables.

Ratings lose the low ranks of the normal variables behind them, most of all where they are skewed in different ways. By
Mehler's formula the correlation of two ratings is a power series in the polychoric one, and solving it restores them.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.limits import BLOCK_CELLS, RANK_TEST_PAIRED_ROWS
from causalcli.stats.algebra import whitener
from causalcli.stats.distributions import chi_square_p, chi_square_tail, normal_quantile
from causalcli.stats.interfaces import IndependenceTest, Outcome
from causalcli.table import Table

TERMS, NEWTON_STEPS, LARGEST = 40, 6, 0.995


class RankOutcome(NamedTuple):
    statistic: float
    df: float
    p_value: float
    correlations: Floats
    """The canonical correlations, largest first."""


def rank_outcome(correlation: Floats, rows: float, sample: Floats, sizes: tuple[int, int], rank: int) -> RankOutcome:
    """Test that the first two sets of columns, of these `sizes`, have at most this rank given all further columns.

    Bartlett's statistic is chi-square only if the variates that should be uncorrelated are independent too. In general
    it is a weighted sum of chi-squares, whose mean and variance are estimated here from a complete `sample` (n, p) of
    standardized rows, and matched to a scaled chi-square as Satterthwaite did.
    """
    left, right = np.eye(len(correlation))[:, : sizes[0]], np.eye(len(correlation))[:, sizes[0] : sum(sizes)]
    given = slice(sum(sizes), None)
    for weights in (left, right):
        weights[given] = -np.linalg.solve(correlation[given, given], correlation[given] @ weights)
    left, right = (weights @ whitener(weights.T @ correlation @ weights).T for weights in (left, right))
    of_left, correlations, of_right = np.linalg.svd(left.T @ correlation @ right)
    statistic = float(_bartlett(correlations[None], rows - (len(correlation) - sum(sizes)), sizes, rank)[0])
    mean, half_variance = _moments(sample @ left @ of_left[:, rank:], sample @ right @ of_right[rank:].T)
    df = min(mean**2 / half_variance, (sizes[0] - rank) * (sizes[1] - rank))
    statistic *= df / mean
    return RankOutcome(statistic, df, chi_square_p(statistic, df), correlations)


def _moments(left: Floats, right: Floats) -> tuple[float, float]:
    """The traces of W and W², for W the second moments of all products of a left and a right variate (n, a), (n, b)."""
    left, right = (
        side @ whitener(side.T @ side / len(side) + 1e-9 * np.eye(side.shape[1])).T for side in (left, right)
    )
    lengths = (left**2).sum(axis=1) * (right**2).sum(axis=1)
    count, products = len(lengths), left.shape[1] * right.shape[1]
    if products**2 * count < 2e9:
        each = (left[:, :, None] * right[:, None, :]).reshape(count, -1)
        total = ((each.T @ each) ** 2).sum()
    else:
        count = min(count, RANK_TEST_PAIRED_ROWS)
        total = ((left[:count] @ left[:count].T * (right[:count] @ right[:count].T)) ** 2).sum()
    # A row paired with itself would inflate the second trace. Rare answers that never meet must not deflate the first.
    mean = (lengths.sum() + 2 * products) / (len(lengths) + 2)
    return float(mean), max(float(total - (lengths[:count] ** 2).sum()) / (count * (count - 1)), mean**2 / products)


def _bartlett(correlations: Floats, rows: float, sizes: tuple[int, int], rank: int) -> Floats:
    """Bartlett's statistic for m tests, from their canonical correlations (m, k) in falling order."""
    left = np.log1p(-np.minimum(correlations[:, rank:] ** 2, 1 - 1e-12)).sum(axis=1)
    statistics: Floats = -max(rows - (sum(sizes) + 3) / 2, 1) * left
    return statistics


class FactorRankTest(IndependenceTest):
    """Independence among factors as a rank among their items (Dai et al. 2025, Proposition 3).

    a and b are independent given C if a's items and half of those of each factor in C have rank |C| with b's items and
    the other halves. Each cluster needs two items or more.
    """

    def __init__(self, correlation: Floats, rows: float, clusters: Sequence[Sequence[int]]) -> None:
        self.correlation, self.rows, self.clusters = correlation, rows, clusters
        self.size = len(clusters)
        self.most_given = max(int(rows - 4) // max(map(len, clusters)) - 2, 0)

    def run(self, pairs: Indices, given: Indices) -> Outcome:
        shapes: defaultdict[tuple[int, int], dict[int, list[int]]] = defaultdict(dict)
        for query, ((a, b), factors) in enumerate(zip(np.sort(pairs).tolist(), given.tolist(), strict=True)):
            left = [*self.clusters[a], *(item for factor in factors for item in self.clusters[factor][::2])]
            right = [*self.clusters[b], *(item for factor in factors for item in self.clusters[factor][1::2])]
            shapes[len(left), len(right)][query] = left + right
        statistics, p_values, rank = np.empty(len(pairs)), np.empty(len(pairs)), given.shape[1]
        for sizes, queries in shapes.items():
            which, items = list(queries), np.array(list(queries.values()))
            blocks = np.array_split(items, 1 + items.size * sum(sizes) // (8 * BLOCK_CELLS))
            correlations = np.concatenate([self._canonical(block, sizes[0]) for block in blocks])
            statistics[which] = _bartlett(correlations, self.rows, sizes, rank)
            p_values[which] = chi_square_tail(statistics[which], (sizes[0] - rank) * (sizes[1] - rank))
        return Outcome(statistics, p_values)

    def _canonical(self, items: Indices, cut: int) -> Floats:
        """The canonical correlations between the first `cut` of each row of items (m, k) and the rest."""
        block = self.correlation[items[:, :, None], items[:, None, :]]
        across = whitener(block[:, :cut, :cut]) @ block[:, :cut, cut:] @ whitener(block[:, cut:, cut:]).mT
        return np.asarray(np.linalg.svd(across, compute_uv=False), dtype=float)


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
        steps = np.diff(self.scores) * _density(self.cuts)
        found: Floats = np.array(hermite) @ steps / np.sqrt(np.arange(1.0, TERMS + 1))
        return found


def _density(z: Floats) -> Floats:
    density: Floats = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return density


def scored(table: Table, values: dict[int, Floats], keys: Collection[str] = ()) -> tuple[Table, dict[str, Scale]]:
    """The table with normal scores for the columns whose sorted `values` are given, and the scale of each.

    All but the `keys` become plain numbers.
    """
    counts = {k: np.zeros(len(held)) for k, held in values.items()}
    for batch in table.batches() if values else ():
        for k, held in values.items():
            counts[k] += np.bincount(np.searchsorted(held, batch[:, k]), minlength=len(held) + 1)[:-1]
    scales = {}
    for k, held in values.items():
        shares = counts[k] / counts[k].sum()
        scales[k] = Scale(held, np.array([normal_quantile(below) for below in shares.cumsum()[:-1]]), shares)
    recoded = table.recoded({k: partial(_scores, scale) for k, scale in scales.items()})
    number = partial(replace, kind="number", levels=(), declared=True, literal=True)
    columns = (column if column.name in keys else number(column) for column in table.columns)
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
