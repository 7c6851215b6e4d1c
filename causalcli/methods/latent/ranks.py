"""Tests of the rank of the covariances between two sets of variables, by their canonical correlations."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.stats.algebra import whitener
from causalcli.stats.independence import BLOCK_CELLS
from causalcli.stats.interfaces import Outcome

MOST_COMPARED = 1000
"""Where the variates have more products than this, pairs of so many rows are compared instead of pairs of products."""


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
    return RankOutcome(statistic, df, float(_tail(df, np.array(statistic))), correlations)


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
        count = min(count, MOST_COMPARED)
        total = ((left[:count] @ left[:count].T * (right[:count] @ right[:count].T)) ** 2).sum()
    # A row paired with itself would inflate the second trace. Rare answers that never meet must not deflate the first.
    mean = (lengths.sum() + 2 * products) / (len(lengths) + 2)
    return float(mean), max(float(total - (lengths[:count] ** 2).sum()) / (count * (count - 1)), mean**2 / products)


def _bartlett(correlations: Floats, rows: float, sizes: tuple[int, int], rank: int) -> Floats:
    """For m tests, from their canonical correlations (m, k) in falling order."""
    left = np.log1p(-np.minimum(correlations[:, rank:] ** 2, 1 - 1e-12)).sum(axis=1)
    statistics: Floats = -max(rows - (sum(sizes) + 3) / 2, 1) * left
    return statistics


def _tail(df: float, statistics: Floats) -> Floats:
    from scipy.special import chdtrc

    return np.asarray(chdtrc(df, statistics), dtype=float)


class FactorRankTest:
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
            p_values[which] = _tail((sizes[0] - rank) * (sizes[1] - rank), statistics[which])
        return Outcome(statistics, p_values)

    def _canonical(self, items: Indices, cut: int) -> Floats:
        """The canonical correlations between the first `cut` of each row of items (m, k) and the rest."""
        block = self.correlation[items[:, :, None], items[:, None, :]]
        across = whitener(block[:, :cut, :cut]) @ block[:, :cut, cut:] @ whitener(block[:, cut:, cut:]).mT
        return np.asarray(np.linalg.svd(across, compute_uv=False), dtype=float)
