"""Pearson's chi-squared and the G test of conditional independence, on many stratified two-way tables at once.

Under independence, and given the margins of a stratum, every arrangement of its rows is equally likely. The moments
here are those of that permutation law, so an empty level or a stratum of one row adds no degree of freedom.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.limits import CONTINGENCY_CELLS, COUNT_TEST_POOL, COUNTED_CELLS
from causalcli.stats.counts import Counts, renumbered
from causalcli.stats.distributions import chi_square_tail
from causalcli.stats.interfaces import IndependenceTest, Outcome, Strength

NEGLIGIBLE = 1e-9
AMPLE = 5.0
"""From this expected count on, a series gives a cell's share of the mean of G."""

MISSINGNESS_LEVEL = 0.01
MOST_DRIVERS = 3
UNCORRECTED_SHARE = 0.05
"""The strata that are least often complete, up to this share of the rows, do not set how far the rest are thinned."""

ROWS_PER_CELL = 2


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
    """(4, cells): the stratum, two values and count of each combination that occurs in `rows`, which are complete."""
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
    df = np.maximum(variance, NEGLIGIBLE) / (2 * scale**2)
    tail = chi_square_tail((statistics - mean) / scale + df, df)
    return np.where(variance > NEGLIGIBLE, np.minimum(tail, 0.999999), 1.0)  # 1 is kept for nothing to compare.


class Deletion:
    """Test-wise deletion, corrected for cells that are missing at random given other columns.

    If missingness depends on a common effect of the two tested columns, keeping the complete rows links them falsely.
    The rows are then thinned until each value of the columns that drive it has its proper share again. Unlike weights,
    thinning leaves every test's null law as it is.
    """

    def __init__(self, counts: Counts) -> None:
        self._counts = counts
        self._drivers: dict[int, list[int]] = {}
        self._links: dict[tuple[int, int], bool] = {}

    def rows(self, first: int, second: int, given: Sequence[int]) -> Mask:
        """The rows (n,) on which to test `first` against `second`."""
        present = self._counts.present([first, second, *given])
        drivers = self.biasing(first, second, given)
        if not drivers or not present.any():
            return present
        stratum, _ = self._counts.strata(drivers)
        # One imagined row at the overall rate keeps the rate of a small stratum off zero.
        rate = ((np.bincount(stratum, present) + present.mean()) / (np.bincount(stratum) + 1))[stratum]
        present &= self._lots * rate <= np.quantile(rate, UNCORRECTED_SHARE)
        return present

    def biasing(self, first: int, second: int, given: Sequence[int]) -> list[int]:
        """The columns that drive the missingness in this query, if leaving those rows out could link the pair."""
        drivers = {driver for k in (first, second, *given) for driver in self.drivers(k)}
        free = drivers - set(given)
        if free <= {first} or free <= {second}:
            return []
        reach_both = all(any(self._linked(end, driver) for driver in free) for end in (first, second))
        return sorted(drivers) if reach_both else []

    def drivers(self, column: int) -> list[int]:
        """The other columns on which the missingness of `column` depends."""
        if not self._counts.has_missing[column]:
            return []
        if column not in self._drivers:
            self._drivers[column] = _predictors(self._with_indicator(column), column)
        return self._drivers[column]

    def _with_indicator(self, column: int) -> Counts:
        """The same columns, except that `column` says only whether it has a value."""
        codes, levels = self._counts.codes.copy(), list(self._counts.levels)
        codes[column], levels[column] = self._counts.present([column]), 2
        return replace(self._counts, codes=codes, levels=tuple(levels))

    def _linked(self, a: int, b: int) -> bool:
        if (a, b) not in self._links:
            cells = occupied_cells(self._counts, a, b, [], self._counts.present([a, b]))
            self._links[a, b] = a == b or bool(pearson(Tables.of_cells([cells])).p_values[0] < MISSINGNESS_LEVEL)
        return self._links[a, b]

    @cached_property
    def _lots(self) -> Floats:
        """A uniform number per row, dealt by content so that the order of rows and columns changes nothing."""
        lots = np.empty(self._counts.rows)
        lots[self._counts.rows_by_content()] = np.random.default_rng(0).uniform(size=len(lots))
        return lots


def _predictors(counts: Counts, column: int) -> list[int]:
    chosen: list[int] = []
    while len(chosen) < MOST_DRIVERS:
        unused = (k for k in counts.by_name if k != column and k not in chosen)
        others = [k for k in unused if counts.cells([*chosen, k]) <= counts.rows]
        if not others:
            break
        statistics, p_values = pearson(Tables.of_joints(counts.joints([[*chosen, column, k] for k in others])))
        best = int(np.lexsort((-statistics, p_values))[0])
        if p_values[best] > MISSINGNESS_LEVEL / len(others):
            break
        chosen.append(others[best])
    return chosen


class CountTest(IndependenceTest):
    """On joint counts: Pearson's statistic for "chisq", the likelihood ratio for "gsq"."""

    widest_pool = COUNT_TEST_POOL

    def __init__(self, counts: Counts, kind: str = "chisq") -> None:
        self._counts = counts
        self._test = {"chisq": pearson, "gsq": likelihood_ratio}[kind]
        self.deletion = Deletion(counts)
        # Beyond `most_given`, even the columns with the fewest levels have more cells than the rows can fill.
        cells = np.cumsum(np.log(np.maximum(sorted(counts.levels), 1)))
        self.size = counts.size
        self.most_given = max(int(np.sum(cells <= np.log(max(counts.rows / ROWS_PER_CELL, 1)))) - 2, 0)

    def run(self, pairs: Indices, given: Indices) -> Outcome:
        statistics, p_values = np.zeros(len(pairs)), np.ones(len(pairs))
        queries = np.hstack([given, pairs]).tolist()
        cells = np.array(self._counts.levels, dtype=float)[np.hstack([given, pairs])].prod(axis=1)
        whole = cells <= self._counts.rows
        if any(self._counts.has_missing):
            whole &= np.array([not self.deletion.biasing(a, b, rest) for *rest, a, b in queries], dtype=bool)
        rounds = np.cumsum(cells * whole) // COUNTED_CELLS
        joints = (
            joint
            for places in np.split(np.flatnonzero(whole), np.flatnonzero(np.diff(rounds[whole])) + 1)
            for joint in self._counts.joints([queries[place] for place in places.tolist()])
        )
        sparse = (self._cells(queries[place]) for place in np.flatnonzero(~whole).tolist())
        for chosen, tables, gather in ((whole, joints, Tables.of_joints), (~whole, sparse, Tables.of_cells)):
            places, start = np.flatnonzero(chosen), 0
            for batch in _batches(tables):
                done, start = places[start : start + len(batch)], start + len(batch)
                statistics[done], p_values[done] = self._test(gather(batch))
        return Outcome(statistics, p_values)

    def rows_used(self, first: int, second: int, given: Sequence[int]) -> int:
        return int(np.count_nonzero(self.deletion.rows(first, second, given)))

    def strength(self, a: int, b: int, given: Sequence[int]) -> Strength:
        """A partial Cramér's V from 0 to 1, less what chance alone gives, and the sign of the link if it has one."""
        columns = [*given, a, b]
        if self._counts.cells(columns) <= self._counts.rows and not self.deletion.biasing(a, b, given):
            tables = Tables.of_joints([self._counts.joint(columns)])
        else:
            tables = Tables.of_cells([self._cells(columns)])
        if not tables.count.size:
            return 0.0, None
        levels = np.minimum(np.bincount(tables.first.stratum), np.bincount(tables.second.stratum))
        chance = pearson_moments(tables)[0][0]
        room = tables.total @ (levels - 1) - chance
        share = (pearson_statistics(tables)[0] - chance) / room if room > 1e-9 else 0.0
        signed = all(self._counts.ordered[k] or self._counts.levels[k] == 2 for k in (a, b))
        return float(np.sqrt(np.clip(share, 0, 1))), _trend(tables, chance) if signed else None

    def _cells(self, columns: list[int]) -> Indices:
        *given, first, second = columns
        return occupied_cells(self._counts, first, second, given, self.deletion.rows(first, second, given))


def _batches(tables: Iterable[Indices]) -> Iterator[list[Indices]]:
    """Groups small enough to stay in the processor's cache."""
    batch: list[Indices] = []
    cells = 0
    for table in tables:
        batch.append(table)
        cells += table.size
        if cells > CONTINGENCY_CELLS:
            yield batch
            batch, cells = [], 0
    if batch:
        yield batch


def _trend(tables: Tables, chance: float) -> Literal[-1, 1] | None:
    """The sign of the partial correlation of the codes, unless it is a small part of the link, as in a U shape."""
    first, second = (
        value - (tables.by_stratum(tables.count * value) / tables.total)[tables.stratum]
        for value in (tables.first_value, tables.second_value)
    )
    covariance, spread = tables.count @ (first * second), (tables.count @ first**2) * (tables.count @ second**2)
    excess = max(pearson_statistics(tables)[0] - chance, 1e-9)
    if tables.total.sum() * covariance**2 <= 0.25 * excess * spread:
        return None
    return 1 if covariance > 0 else -1
