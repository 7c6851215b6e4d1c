"""Chi-squared and G tests of conditional independence between categorical columns.

Which rows a test may use when cells are missing.
A test needs only its own columns, so it keeps every row that has them. But if gaps depend on a common effect of the
two tested columns, that choice of rows links them falsely. The rows are then thinned until each value of the columns
that drive the gaps has its proper share again. Unlike weights, thinning leaves every test's null law as it is.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.stats.counts import contingency
from causalcli.stats.counts.contingency import Tables, occupied_cells, pearson
from causalcli.stats.counts.tables import Counts
from causalcli.stats.interfaces import Outcome

LEVEL = 0.01
MOST_DRIVERS = 3
UNCORRECTED_SHARE = 0.05
"""The strata that are least often complete, up to this share of the rows, do not set how far the rest are thinned."""

BATCH_CELLS = 2**14
ROUND_CELLS = 2**20
"""About the most cells that are counted at once."""
ROWS_PER_CELL = 2


class Deletion:
    """Test-wise deletion, corrected for gaps that depend on other columns."""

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
        """The columns that drive the gaps in this query, if leaving those rows out could link the pair."""
        drivers = {driver for k in (first, second, *given) for driver in self.drivers(k)}
        free = drivers - set(given)
        if free <= {first} or free <= {second}:
            return []
        reach_both = all(any(self._linked(end, driver) for driver in free) for end in (first, second))
        return sorted(drivers) if reach_both else []

    def drivers(self, column: int) -> list[int]:
        """The other columns on which the gaps in `column` depend."""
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
            self._links[a, b] = a == b or bool(pearson(Tables.of_cells([cells])).p_values[0] < LEVEL)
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
        if p_values[best] > LEVEL / len(others):
            break
        chosen.append(others[best])
    return chosen


class CountTest:
    """An `IndependenceTest` on joint counts: Pearson's statistic for "chisq", the likelihood ratio for "gsq"."""

    widest_pool = 10

    def __init__(self, counts: Counts, kind: Literal["chisq", "gsq"] = "chisq") -> None:
        self._counts = counts
        self._test = {"chisq": contingency.pearson, "gsq": contingency.likelihood_ratio}[kind]
        self.deletion = Deletion(counts)

    @property
    def size(self) -> int:
        return self._counts.size

    @property
    def most_given(self) -> int:
        """Beyond this, even the columns with the fewest levels have more cells than the rows can fill."""
        cells = np.cumsum(np.log(np.maximum(sorted(self._counts.levels), 1)))
        return max(int(np.sum(cells <= np.log(max(self._counts.rows / ROWS_PER_CELL, 1)))) - 2, 0)

    def run(self, pairs: Indices, given: Indices) -> Outcome:
        statistics, p_values = np.zeros(len(pairs)), np.ones(len(pairs))
        queries = np.hstack([given, pairs]).tolist()
        cells = np.array(self._counts.levels, dtype=float)[np.hstack([given, pairs])].prod(axis=1)
        whole = cells <= self._counts.rows
        if any(self._counts.has_missing):
            whole &= np.array([not self.deletion.biasing(a, b, rest) for *rest, a, b in queries], dtype=bool)
        rounds = np.cumsum(cells * whole) // ROUND_CELLS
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

    def strength(self, a: int, b: int, given: Sequence[int]) -> tuple[float, Literal[-1, 1] | None]:
        """A partial Cramér's V from 0 to 1, less what chance alone gives, and the sign of the link if it has one."""
        columns = [*given, a, b]
        if self._counts.cells(columns) <= self._counts.rows and not self.deletion.biasing(a, b, given):
            tables = Tables.of_joints([self._counts.joint(columns)])
        else:
            tables = Tables.of_cells([self._cells(columns)])
        if not tables.count.size:
            return 0.0, None
        levels = np.minimum(np.bincount(tables.first.stratum), np.bincount(tables.second.stratum))
        chance = contingency.pearson_moments(tables)[0][0]
        room = tables.total @ (levels - 1) - chance
        share = (contingency.pearson_statistics(tables)[0] - chance) / room if room > 1e-9 else 0.0
        signed = all(self._counts.ordered[k] or self._counts.levels[k] == 2 for k in (a, b))
        return float(np.sqrt(np.clip(share, 0, 1))), _trend(tables, chance) if signed else None

    def _cells(self, columns: list[int]) -> Indices:
        *given, first, second = columns
        return contingency.occupied_cells(self._counts, first, second, given, self.deletion.rows(first, second, given))


def _batches(tables: Iterable[Indices]) -> Iterator[list[Indices]]:
    """Groups small enough to stay in the processor's cache."""
    batch: list[Indices] = []
    cells = 0
    for table in tables:
        batch.append(table)
        cells += table.size
        if cells > BATCH_CELLS:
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
    excess = max(contingency.pearson_statistics(tables)[0] - chance, 1e-9)
    if tables.total.sum() * covariance**2 <= 0.25 * excess * spread:
        return None
    return 1 if covariance > 0 else -1
