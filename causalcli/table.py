"""A table of numbers that is read in batches, so that it need not fit in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, Self, TypeAlias

import numpy as np

from causalcli.arrays import Floats, Indices

ColumnKind: TypeAlias = Literal["number", "ordinal", "category", "time", "text"]
Source: TypeAlias = Callable[[], Iterator[Floats]]

BATCH_CELLS = 2**21


@dataclass(frozen=True)
class Column:
    """How to read a column's cells, in which NaN is a missing value.

    A category or an ordinal holds positions in `levels`, and a time holds seconds since 1970.
    Text has too many different values to be a category, and its cells mean nothing.
    """

    name: str
    kind: ColumnKind = "number"
    levels: tuple[str, ...] = ()
    declared: bool = False
    """The user said what kind of column this is."""
    requested: bool = False
    """The user asked for this column by name."""


@dataclass(frozen=True)
class Summary:
    """Per column, over the cells that are present. Each has shape (p,)."""

    present: Indices
    mean: Floats
    sd: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns over a source of (rows, p) batches that can be replayed. Batches are read-only."""

    columns: tuple[Column, ...]
    rows: int
    batches: Source
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, values: Floats, columns: Iterable[Column] | None = None) -> Self:
        """A table over a (rows, p) array; by default its columns are numbers named x0, x1 and so on."""
        columns = (Column(f"x{k}") for k in range(values.shape[1])) if columns is None else columns
        return cls(tuple(columns), len(values), partial(_slices, values))

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def select(self, positions: Sequence[int]) -> Self:
        """The columns at these positions, in this order."""
        if list(positions) == list(range(len(self.columns))):
            return self
        columns = tuple(self.columns[k] for k in positions)
        return replace(self, columns=columns, batches=partial(_selected, self.batches, list(positions)))

    def values(self) -> Floats:
        """All rows at once, in the order of the file. Prefer `batches` or `sample`."""
        return np.concatenate(list(self.batches()))

    @cached_property
    def summary(self) -> Summary:
        count, mean, squares = np.zeros((3, len(self.columns)))
        low, high = np.full((2, len(self.columns)), np.nan)
        for batch in self.batches():
            low, high = np.fmin(low, np.fmin.reduce(batch)), np.fmax(high, np.fmax.reduce(batch))
            origin = np.nan_to_num(low)
            shifted = batch - origin
            gaps = np.isnan(shifted)
            shifted[gaps] = 0
            added = len(batch) - gaps.sum(axis=0)
            centre = shifted.sum(axis=0) / np.maximum(added, 1)
            # Chan's update merges the batch without losing digits to a large offset.
            step, share = origin + centre - mean, added / np.maximum(count + added, 1)
            squares += np.einsum("ij,ij->j", shifted, shifted) - added * centre**2 + step**2 * count * share
            mean += step * share
            count += added
        return Summary(count.astype(np.intp), mean, np.sqrt(np.maximum(squares, 0) / np.maximum(count, 1)), low, high)

    def sample(self, limit: int) -> Floats:
        """At most `limit` rows, shuffled. Neither the order of rows or columns nor their units change the choice."""
        ranked = self._rows_by_content
        size = min(limit, self.rows)
        # Even steps along the ranking keep repeated rows in proportion, which a hash of each row would not.
        steps = ((np.arange(size) + 0.5) * (self.rows / size)).astype(np.intp)
        chosen = ranked[np.random.default_rng(0).permutation(steps)]
        sample, start = np.empty((size, len(self.columns))), 0
        for batch in self.batches():
            inside = np.flatnonzero((chosen >= start) & (chosen < start + len(batch)))
            sample[inside] = batch[chosen[inside] - start]
            start += len(batch)
        return sample

    @cached_property
    def _rows_by_content(self) -> Indices:
        """Row numbers, sorted along one fixed direction through the standardized columns."""
        summary = self.summary
        direction = np.empty(len(self.columns))
        direction[np.argsort(self.names)] = np.random.default_rng(0).normal(size=len(self.columns))
        per_unit = direction / np.where(summary.sd > 0, summary.sd, 1)
        keys = []
        for batch in self.batches():
            centred = batch - summary.mean
            gaps = np.isnan(centred)
            centred[gaps] = 0
            keys.append(centred @ per_unit + (gaps @ (np.pi * direction) if gaps.any() else 0))
        return np.argsort(np.concatenate(keys), kind="stable")


def _slices(values: Floats) -> Iterator[Floats]:
    step = max(BATCH_CELLS // max(values.shape[1], 1), 1)
    return (values[start : start + step] for start in range(0, len(values), step))


def _selected(source: Source, positions: list[int]) -> Iterator[Floats]:
    return (batch[:, positions] for batch in source())
