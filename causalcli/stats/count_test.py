"""Chi-squared and G tests of conditional independence between categorical columns."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from causalcli.arrays import Indices
from causalcli.stats import contingency
from causalcli.stats.contingency import Tables
from causalcli.stats.counts import Counts
from causalcli.stats.deletion import Deletion
from causalcli.stats.interfaces import Outcome

BATCH_CELLS = 2**16
MEMO_CELLS = 2**22
ROWS_PER_CELL = 2


class CountTest:
    """An `IndependenceTest` on joint counts: Pearson's statistic for "chisq", the likelihood ratio for "gsq"."""

    def __init__(self, counts: Counts, kind: Literal["chisq", "gsq"] = "chisq") -> None:
        self._counts = counts
        self._test = {"chisq": contingency.pearson, "gsq": contingency.likelihood_ratio}[kind]
        self.deletion = Deletion(counts)
        self._joints: dict[tuple[int, ...], Indices] = {}
        self._memo_cells = 0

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
        batch: list[Indices] = []
        cells = 0
        for end, ((first, second), others) in enumerate(zip(pairs.tolist(), given.tolist(), strict=True), 1):
            batch.append(self._occupied(first, second, others))
            cells += batch[-1].shape[1]
            if cells > BATCH_CELLS or end == len(pairs):
                done = slice(end - len(batch), end)
                if cells:
                    statistics[done], p_values[done] = self._test(Tables(batch))
                batch, cells = [], 0
        return Outcome(statistics, p_values)

    def rows_used(self, first: int, second: int, given: Sequence[int]) -> int:
        return int(np.count_nonzero(self.deletion.rows(first, second, given)))

    def strength(self, a: int, b: int, given: Sequence[int]) -> tuple[float, Literal[-1, 1] | None]:
        """A partial Cramér's V from 0 to 1, less what chance alone gives, and the sign of the link if it has one."""
        cells = self._occupied(a, b, given)
        if not cells.size:
            return 0.0, None
        tables = Tables([cells])
        levels = np.minimum(np.bincount(tables.first.stratum), np.bincount(tables.second.stratum))
        chance = contingency.pearson_moments(tables)[0][0]
        room = tables.total @ (levels - 1) - chance
        share = (contingency.pearson_statistics(tables)[0] - chance) / room if room > 1e-9 else 0.0
        signed = all(self._counts.ordered[k] or self._counts.levels[k] == 2 for k in (a, b))
        return float(np.sqrt(np.clip(share, 0, 1))), _trend(tables, chance) if signed else None

    def _occupied(self, first: int, second: int, given: Sequence[int]) -> Indices:
        columns = [*given, first, second]
        if self._counts.cells(columns) > self._counts.rows or self.deletion.biasing(first, second, given):
            rows = self.deletion.rows(first, second, given)
            return contingency.occupied_in(self._counts, first, second, given, rows)
        # A search asks about the same columns in several roles, and one count serves them all.
        key = tuple(sorted(columns))
        if key not in self._joints:
            if self._memo_cells > MEMO_CELLS:
                self._joints, self._memo_cells = {}, 0
            self._joints[key] = self._counts.joint(key)
            self._memo_cells += self._joints[key].size + 40  # An entry's own overhead, in cells.
        return contingency.occupied(self._joints[key].transpose([key.index(k) for k in columns]))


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
