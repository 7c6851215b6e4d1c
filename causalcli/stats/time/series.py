"""Series in time order, which know where a lag may not reach."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import Note
from causalcli.stats.groups import groups_of
from causalcli.table import Column


@dataclass(frozen=True, eq=False)
class Series:
    """Rows are sorted by unit, then by time. A run is a stretch of one unit's rows with no step left out."""

    columns: tuple[Column, ...]
    values: Floats
    """Shape (steps, p), with NaN for a missing cell. In a panel, every unit has been brought to the same level."""
    ticks: Indices
    """Shape (steps,): each row's place in time, counted in steps."""
    units: Indices
    """Shape (steps,): each row's unit, numbered from 0."""
    as_filed: tuple[str, ...] = ()
    """The names in the order of the file."""
    unused: tuple[str, ...] = ()
    """The file's other columns, which side files may still name."""
    step: str | None = None
    """The length of a step in words, such as "5 minutes", where there are stamps."""
    context: Floats | None = None
    """Shape (steps,): the cells of the column given as the context."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """What was made of the table, for a result's `settings`."""
    warnings: tuple[Note, ...] = ()

    @classmethod
    def of(cls, values: Floats, names: Iterable[str] | None = None) -> Self:
        """One unbroken run over a (steps, p) array, whose columns are by default x0, x1 and so on."""
        named = tuple(f"x{k}" for k in range(values.shape[1])) if names is None else tuple(names)
        return cls(tuple(map(Column, named)), values, np.arange(len(values)), np.zeros(len(values), np.intp), named)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def size(self) -> int:
        return len(self.columns)

    @property
    def unit_count(self) -> int:
        return int(self.units[-1]) + 1

    @cached_property
    def history(self) -> Indices:
        """Shape (steps,): how many rows of its run come before each row. A break lies before each 0."""
        follows = np.append(False, (np.diff(self.ticks) == 1) & (np.diff(self.units) == 0))
        return _streaks(follows)

    def rows(self, lags: int) -> Indices:
        """The rows t for which t - lags to t lie in one run. Their cells may be missing."""
        return np.flatnonzero(self.history >= lags)

    def complete_rows(self, lags: int) -> Indices:
        """Those of `rows(lags)` with no cell missing from t - lags to t."""
        return np.flatnonzero((self.history >= lags) & (_streaks(~np.isnan(self.values.sum(axis=1))) > lags))

    def lagged(self, lags: int, rows: Indices | None = None) -> Floats:
        """Shape (n, lags + 1, p): [i, k] is the row k steps before rows[i]. By default, the complete rows."""
        rows = self.complete_rows(lags) if rows is None else rows
        lagged: Floats = self.values[rows[:, None] - np.arange(lags + 1)]
        return lagged

    def changes(self) -> Floats:
        """Shape (steps, p): each row less the one before it; NaN where a run starts."""
        changes = np.diff(self.values, axis=0, prepend=np.nan)
        changes[self.history == 0] = np.nan
        return changes

    def differenced(self, which: Mask) -> Self:
        """With the series marked in `which` (p,) replaced by their changes."""
        return self.holding(np.where(which, self.changes(), self.values)) if which.any() else self

    def levelled(self, which: Mask) -> Self:
        """With every unit brought to the same mean in the series marked in `which` (p,)."""
        if self.unit_count == 1:
            return self
        levels = groups_of(self.units).means(self.values.T).T
        return self.holding(self.values - which * (levels - levels.mean(axis=0))[self.units])

    def holding(self, values: Floats, *warnings: Note, **notes: Any) -> Self:
        """Other values at the same times."""
        return replace(self, values=values, warnings=(*self.warnings, *warnings), notes={**self.notes, **notes})

    def select(self, positions: Sequence[int]) -> Self:
        columns = tuple(self.columns[k] for k in positions)
        kept = {column.name for column in columns}
        return replace(
            self,
            columns=columns,
            values=self.values[:, list(positions)],
            as_filed=tuple(name for name in self.as_filed if name in kept),
            unused=(*self.unused, *(name for name in self.names if name not in kept)),
        )


def thinned(count: int, most: int) -> Indices:
    """At most `most` places, spread evenly from the first to the last of `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def _streaks(holds: Mask) -> Indices:
    """For each place, for how many places in a row up to it `holds` has been true."""
    places = np.arange(len(holds))
    return places - np.maximum.accumulate(np.where(holds, -1, places))
