"""Pearson's and the G statistic for many stratified two-way tables at once, with laws that hold in sparse tables.

Under independence, and given the margins of a stratum, every arrangement of its rows is equally likely. The moments
here are those of that permutation law, so an empty level or a stratum of one row adds no degree of freedom.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.stats.counts.tables import Counts, renumbered
from causalcli.stats.interfaces import Outcome

NEGLIGIBLE = 1e-9
AMPLE = 5.0
"""From this expected count on, a series gives a cell's share of the mean of G."""


@dataclass(frozen=True)
class Margin:
    """The values that one of the two variables takes in each stratum, sorted by stratum."""

    of_cell: Indices
    """For each cell, its entry in the two arrays below."""
    stratum: Indices
    total: Floats

    @classmethod
    def of(cls, stratum: Indices, value: Indices, count: Floats) -> Self:
        width = int(value.max(initial=0)) + 1
        of_cell, size = renumbered(stratum * width + value, (int(stratum.max(initial=0)) + 1) * width)
        strata = np.empty(size, dtype=np.intp)
        strata[of_cell] = stratum
        return cls(of_cell, strata, np.bincount(of_cell, count).astype(float))


class Tables:
    """The occupied cells of one table per query. Memory follows their number, never the product of the levels."""

    @classmethod
    def of_joints(cls, joints: Sequence[Indices]) -> Self:
        """From full tables of counts, each with the axes (*given, first, second)."""
        sizes, firsts, seconds = np.array([(joint.size, *joint.shape[-2:]) for joint in joints]).T
        flat = np.concatenate(joints, axis=None)
        places = np.flatnonzero(flat)
        query = np.repeat(np.arange(len(joints)), sizes)[places]
        rest, second = np.divmod(places - (np.cumsum(sizes) - sizes)[query], seconds[query])
        stratum, first = np.divmod(rest, firsts[query])
        return cls(len(joints), query, (stratum, first, second, flat[places]))

    @classmethod
    def of_cells(cls, cells: Sequence[Indices]) -> Self:
        """From what `occupied_cells` returns."""
        query = np.repeat(np.arange(len(cells)), [table.shape[1] for table in cells])
        return cls(len(cells), query, tuple(np.concatenate(cells, axis=1)))

    def __init__(self, queries: int, query: Indices, cells: tuple[Indices, ...]) -> None:
        self.queries = queries
        stratum, self.first_value, self.second_value, count = cells
        width = int(stratum.max(initial=0)) + 1
        self.stratum, strata = renumbered(query * width + stratum, self.queries * width)
        self.count = count.astype(float)
        self.query = np.empty(strata, dtype=np.intp)
        self.query[self.stratum] = query
        self.total = self.by_stratum(self.count)
        self.first = Margin.of(self.stratum, self.first_value, self.count)
        self.second = Margin.of(self.stratum, self.second_value, self.count)
        margins = self.first.total[self.first.of_cell] * self.second.total[self.second.of_cell]
        self.expected = margins / self.total[self.stratum]

    def by_query(self, per_stratum: Floats) -> Floats:
        return np.bincount(self.query, per_stratum, self.queries).astype(float)

    def by_stratum(self, per_cell: Floats) -> Floats:
        return np.bincount(self.stratum, per_cell).astype(float)


def occupied_cells(counts: Counts, first: int, second: int, given: Sequence[int], rows: Mask) -> Indices:
    """(4, cells): the stratum, two values and count of each combination that occurs in `rows`, which have no gap."""
    stratum, _ = counts.strata(given, rows)
    shape = (counts.rows + 1, max(counts.levels[first], 1), max(counts.levels[second], 1))
    keys = (stratum.astype(np.intp) * shape[1] + counts.codes[first][rows]) * shape[2] + counts.codes[second][rows]
    if keys.max(initial=0) <= counts.rows:
        count = np.bincount(keys)
        keys, count = np.flatnonzero(count), count[count > 0]
    else:
        keys, count = np.unique(keys, return_counts=True)
    return np.array([*np.unravel_index(keys, shape), count])


def pearson(tables: Tables) -> Outcome:
    statistics = pearson_statistics(tables)
    mean, variance, third = pearson_moments(tables)
    scale = np.maximum(third / (4 * np.maximum(variance, NEGLIGIBLE)), 1)
    # One coincidence of rare values lifts the statistic by a step of about 4 scales; half a step is taken back.
    return Outcome(statistics, _tail(statistics - 2 * (scale - 1), mean, variance, scale))


def likelihood_ratio(tables: Tables) -> Outcome:
    deviance = 2 * tables.by_stratum(tables.count * np.log(tables.count / tables.expected))
    statistics = np.maximum(tables.by_query(deviance), 0)
    mean, variance = likelihood_ratio_moments(tables)
    # A mean below 1 comes from a rare value, one sighting of which outruns the tail of so small a chi-square.
    shortfall = np.maximum(1 - mean, 0) * (variance > NEGLIGIBLE)
    mean, variance = mean + shortfall, variance + 2 * shortfall
    # In a nearly empty table G moves in steps of 4 ln 2, one for each two rows that share a cell.
    half_step = np.log(4) * (1 - variance / np.maximum(2 * mean, NEGLIGIBLE))
    return Outcome(statistics, _tail(statistics - half_step, mean, variance, np.ones(len(mean))))


def pearson_statistics(tables: Tables) -> Floats:
    return np.maximum(tables.by_query(tables.by_stratum(tables.count**2 / tables.expected) - tables.total), 0)


def pearson_moments(tables: Tables) -> tuple[Floats, Floats, Floats]:
    """Under independence: the exact mean and variance of Pearson's statistic, and about its third cumulant."""
    n = tables.total
    df, spread, unevenness, lopsidedness, slack = np.ones((5, len(n)))
    for margin in (tables.first, tables.second):
        levels = np.bincount(margin.stratum)
        rarity = n[margin.stratum] / margin.total - levels[margin.stratum]
        squares = margin.total * rarity**2
        uneven = np.bincount(margin.stratum, squares) / (n * np.maximum(n - 2, 1))
        df *= levels - 1
        unevenness *= uneven
        lopsidedness *= np.bincount(margin.stratum, squares * rarity) / n**2
        slack *= n - levels
        spread *= (levels - 1) * (n - levels) / np.maximum(n - 1, 1) - uneven
    # Where a variable has one value, or another in every row, the statistic is a constant.
    varies = df * slack > 0
    even, rare = varies * 2 * n / np.maximum(n - 3, 1) * spread, varies * n**2 / np.maximum(n - 1, 1) * unevenness
    # A Poisson cell with mean E has the variance 2 + 1/E and the third cumulant 8 + 22/E + 1/E².
    third = 4 * even + 22 * rare + varies * lopsidedness
    mean = df * n / np.maximum(n - 1, 1)
    return tables.by_query(mean), tables.by_query(even + rare), tables.by_query(third)


def likelihood_ratio_moments(tables: Tables) -> tuple[Floats, Floats]:
    """Under independence: the mean of G and about its variance, as sums over all cells, the empty ones too."""
    (stratum, row, row_repeats), (other, column, column_repeats) = map(_distinct_totals, (tables.first, tables.second))
    # Cells with equal margins contribute equally, and a stratum of n rows has at most 2n different pairs of margins.
    partners = np.bincount(other)[stratum]
    left = np.repeat(np.arange(len(stratum)), partners)
    right = np.arange(len(left)) + (np.searchsorted(other, stratum) - np.cumsum(partners) + partners)[left]
    mean, variance = (
        np.bincount(tables.query[stratum[left]], share * row_repeats[left] * column_repeats[right], tables.queries)
        for share in _deviance_moments(row[left], column[right], tables.total[stratum[left]])
    )
    return mean.astype(float), variance.astype(float)


def _distinct_totals(margin: Margin) -> tuple[Indices, Floats, Indices]:
    """Each different pair of stratum and total, and how often it occurs."""
    width = int(margin.total.max(initial=0)) + 1
    keys, repeats = np.unique(margin.stratum * width + margin.total.astype(np.intp), return_counts=True)
    return keys // width, (keys % width).astype(float), repeats


def _deviance_moments(row: Floats, column: Floats, n: Floats) -> tuple[Floats, Floats]:
    """What a cell adds to the mean and variance of G. Its count O is hypergeometric, with these margins."""
    expected = row * column / n
    free = (n - row) * (n - column) / (n * np.maximum(n - 1, 1))
    skew = (n - 2 * row) * (n - 2 * column) / (n * np.maximum(n - 2, 1))
    mean = free * (1 + (free / 2 - skew / 3) / expected)
    small = expected < AMPLE
    first, second = _moments_of_o_log_o(row[small], column[small], n[small])
    mean[small] = 2 * (first - expected[small] * np.log(expected[small]))
    # The margins fix all of G but the sum of 2 O ln O, which hardly varies where few cells hold two rows.
    variance = 2 * mean
    variance[small] = np.minimum(variance[small], 4 * (second - first**2) / np.maximum(free[small], NEGLIGIBLE) ** 2)
    return mean, variance


def _moments_of_o_log_o(row: Floats, column: Floats, n: Floats) -> tuple[Floats, Floats]:
    count, chance = np.maximum(row + column - n, 0), np.ones(len(n))
    mass, first, second = np.zeros((3, len(n)))
    for _ in range(int(4 * AMPLE)):
        value = count * np.log(np.maximum(count, 1))
        mass += chance
        first += chance * value
        second += chance * value**2
        chance = chance * (row - count) * (column - count) / ((count + 1) * (n - row - column + count + 1))
        count += 1
    return first / mass, second / mass


def _tail(statistics: Floats, mean: Floats, variance: Floats, scale: Floats) -> Floats:
    """By the chi-square, times `scale` and shifted, that has this mean and variance."""
    from scipy.special import chdtrc

    df = np.maximum(variance, NEGLIGIBLE) / (2 * scale**2)
    tail = chdtrc(df, np.maximum((statistics - mean) / scale + df, 0))
    return np.where(variance > NEGLIGIBLE, np.minimum(tail, 0.999999), 1.0)  # 1 is kept for nothing to compare.
