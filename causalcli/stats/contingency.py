"""Pearson's and the G statistic for many stratified two-way tables at once, with laws that hold in sparse tables.

Under independence, and given the margins of a stratum, every arrangement of its rows is equally likely. The moments
here are those of that permutation law, so an empty level or a stratum of one row adds no degree of freedom.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.stats.counts import Counts, renumbered
from causalcli.stats.interfaces import Outcome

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
        return cls(of_cell, strata, np.bincount(of_cell, count))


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
        self.total = np.bincount(self.stratum, self.count)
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
    """Pearson's statistic, against the scaled chi-square that has its exact mean and variance."""
    statistics = pearson_statistics(tables)
    mean, variance = pearson_moments(tables)
    return Outcome(statistics, _scaled_chi_square_tail(statistics, mean, variance))


def likelihood_ratio(tables: Tables) -> Outcome:
    """The G statistic, against the chi-square that has its mean."""
    deviance = 2 * tables.by_stratum(tables.count * np.log(tables.count / tables.expected))
    statistics, mean = np.maximum(tables.by_query(deviance), 0), likelihood_ratio_mean(tables)
    return Outcome(statistics, _scaled_chi_square_tail(statistics, mean, 2 * mean))


def pearson_statistics(tables: Tables) -> Floats:
    return np.maximum(tables.by_query(tables.by_stratum(tables.count**2 / tables.expected) - tables.total), 0)


def pearson_moments(tables: Tables) -> tuple[Floats, Floats]:
    """The mean and variance of Pearson's statistic under independence, by Haldane's formulas."""
    n = tables.total
    freedom, spread, unevenness, slack = np.ones((4, len(n)))
    for margin in (tables.first, tables.second):
        levels = np.bincount(margin.stratum)
        uneven = (n * np.bincount(margin.stratum, 1 / margin.total) - levels**2) / np.maximum(n - 2, 1)
        freedom *= levels - 1
        unevenness *= uneven
        slack *= n - levels
        spread *= (levels - 1) * (n - levels) / np.maximum(n - 1, 1) - uneven
    variance = 2 * n / np.maximum(n - 3, 1) * spread + n**2 / np.maximum(n - 1, 1) * unevenness
    # Where a variable has one value, or another in every row, the statistic is a constant.
    variance[freedom * slack == 0] = 0
    return tables.by_query(freedom * n / np.maximum(n - 1, 1)), tables.by_query(variance)


def likelihood_ratio_mean(tables: Tables) -> Floats:
    """The mean of G under independence: a sum over all cells, the empty ones too."""
    (stratum, row, row_repeats), (other, column, column_repeats) = map(_distinct_totals, (tables.first, tables.second))
    # Cells with equal margins contribute equally, and a stratum of n rows has at most 2n different pairs of margins.
    partners = np.bincount(other)[stratum]
    left = np.repeat(np.arange(len(stratum)), partners)
    right = np.arange(len(left)) + (np.searchsorted(other, stratum) - np.cumsum(partners) + partners)[left]
    shares = _mean_deviance(row[left], column[right], tables.total[stratum[left]])
    return tables.by_query(np.bincount(stratum[left], shares * row_repeats[left] * column_repeats[right]).astype(float))


def _distinct_totals(margin: Margin) -> tuple[Indices, Floats, Indices]:
    """Each different pair of stratum and total, and how often it occurs."""
    width = int(margin.total.max(initial=0)) + 1
    keys, repeats = np.unique(margin.stratum * width + margin.total.astype(np.intp), return_counts=True)
    return keys // width, (keys % width).astype(float), repeats


def _mean_deviance(row: Floats, column: Floats, n: Floats) -> Floats:
    """The mean of 2 O ln(O / E), where the count O is hypergeometric with these margins and mean E."""
    expected = row * column / n
    variance_share = (n - row) * (n - column) / (n * np.maximum(n - 1, 1))
    skew_share = (n - 2 * row) * (n - 2 * column) / (n * np.maximum(n - 2, 1))
    mean: Floats = variance_share * (1 + (variance_share / 2 - skew_share / 3) / expected)
    small = expected < AMPLE
    row, column, n, expected = row[small], column[small], n[small], expected[small]
    count, chance = np.maximum(row + column - n, 0), np.ones(len(n))
    mass, deviance = np.zeros((2, len(n)))
    for _ in range(int(4 * AMPLE)):
        mass += chance
        deviance += chance * 2 * count * np.log(np.maximum(count, 1) / expected)
        chance = chance * (row - count) * (column - count) / ((count + 1) * (n - row - column + count + 1))
        count += 1
    mean[small] = deviance / mass
    return mean


def _scaled_chi_square_tail(statistics: Floats, mean: Floats, variance: Floats) -> Floats:
    from scipy.special import chdtrc

    varies = variance > 1e-9
    scale = 2 * mean[varies] / variance[varies]
    p_values = np.ones(len(statistics))
    p_values[varies] = chdtrc(mean[varies] * scale, statistics[varies] * scale)
    return p_values
