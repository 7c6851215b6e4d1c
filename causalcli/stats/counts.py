"""Categorical columns as compact codes, and their joint counts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import InputError, listed
from causalcli.limits import (
    BIT_COUNT_BYTES,
    BIT_COUNT_CELLS,
    BIT_COUNT_COLUMNS,
    CACHED_COUNT_CELLS,
    CACHED_TABLE_OVERHEAD,
    CONTINGENCY_CELLS,
)
from causalcli.table import Column, Table

Bits: TypeAlias = NDArray[np.uint64]
Key: TypeAlias = tuple[int, ...]


Codes: TypeAlias = NDArray[np.integer[Any]]

MOST_NUMBERS = 20
"""A column of numbers is counted only if it has at most this many different values, or as many as the root of n."""
BINS = 8


class Tally:
    """Small tables of joint counts, many at once, from one bit per row and value.

    Most cells need no counting. In a column without missing cells, the last value has the rows that the others leave,
    which the table without that column tells. A search has nearly always asked for that table already.
    `codes` (p, n) are as in `Counts`. `by_rows` counts the tables that are too large for bits.
    """

    def __init__(
        self, codes: NDArray[Any], levels: Sequence[int], has_missing: Sequence[bool], by_rows: Callable[[Key], Indices]
    ) -> None:
        self._codes, self._by_rows, self._words = codes, by_rows, -(-codes.shape[1] // 64)
        self._kinds = [(size, size - (not missing)) for size, missing in zip(levels, has_missing, strict=True)]
        """For each column: how many values it has, and how many of them need counting."""
        self._ranks = np.argsort(np.lexsort((levels, has_missing))).tolist()
        self._bits: dict[int, Bits] = {}
        self._tables: dict[Key, Indices] = {}
        self._cells = 0

    def tables(self, queries: Sequence[Sequence[int]]) -> list[Indices]:
        """For each list of columns, a read-only table with one axis per column."""
        if self._cells > CACHED_COUNT_CELLS:
            self._tables, self._cells = {}, 0
        # A search asks about the same columns in several roles, and one count serves them all.
        keys = [tuple(sorted(columns, key=self._ranks.__getitem__)) for columns in queries]
        self._fill(keys)
        return [self._tables[key].transpose([*map(key.index, asked)]) for key, asked in zip(keys, queries, strict=True)]

    def _fill(self, keys: Iterable[Key]) -> None:
        alike = defaultdict(list)
        for key in sorted(set(keys).difference(self._tables)):
            alike[tuple(map(self._kinds.__getitem__, key))].append(key)
        for kinds, group in alike.items():
            if 0 < len(kinds) <= BIT_COUNT_COLUMNS and prod([counted for _, counted in kinds]) <= BIT_COUNT_CELLS:
                tables = self._by_bits(group, *zip(*kinds, strict=True))
            else:
                tables = np.array([self._by_rows(key) for key in group])
            tables.flags.writeable = False
            self._tables.update(zip(group, tables, strict=True))
            self._cells += tables.size + CACHED_TABLE_OVERHEAD * len(group)

    def _by_bits(self, keys: list[Key], shape: Key, counted: Key) -> Indices:
        tables = np.zeros((len(keys), *shape), dtype=np.intp)
        tables[:, *map(slice, counted)] = self._common(keys, prod(counted)).reshape(len(keys), *counted)
        for axis in range(len(shape)):
            if counted[axis] < shape[axis]:
                margins = [key[:axis] + key[axis + 1 :] for key in keys]
                if missing := [key for key in margins if key not in self._tables]:
                    self._fill(missing)
                last = tables[(slice(None),) * (axis + 1) + (-1,)]
                last += np.array([self._tables[key] for key in margins]) - np.add.reduce(tables, axis + 1)
        return tables

    def _common(self, keys: list[Key], cells: int) -> NDArray[Any]:
        """(keys, cells): the rows of each combination of counted values. Neighbouring keys often begin alike."""
        counts = np.empty((len(keys), cells), dtype=np.uint16 if self._words < 2**10 else np.uint32)
        step = max(BIT_COUNT_BYTES // max(cells * self._words, 1), 1)
        ones = np.empty((min(step, len(keys)), cells, self._words), dtype=np.uint8)
        head, bits = None, np.empty(0, dtype=np.uint64)
        with np.errstate():  # This restores the buffer size. With a large buffer, numpy copies what it broadcasts.
            np.setbufsize(128 if self._words > 64 else 8192)
            for start in range(0, len(keys), step):
                chunk = keys[start : start + step]
                for key, out in zip(chunk, ones, strict=False):
                    if key[:-1] != head:
                        head, bits = key[:-1], self._intersected(key[:-1])
                    np.bitwise_count((bits & self._of_column(key[-1])).reshape(out.shape), out=out)
                np.add.reduce(ones[: len(chunk)], axis=2, dtype=counts.dtype, out=counts[start : start + step])
        return counts

    def _intersected(self, columns: Key) -> Bits:
        """(combinations, 1, words)."""
        if not columns:
            return np.full((1, 1, self._words), 2**64 - 1, dtype=np.uint64)
        bits = self._of_column(columns[0])[:, None]
        for k in columns[1:]:
            bits = (bits & self._of_column(k)).reshape(-1, 1, self._words)
        return bits

    def _of_column(self, column: int) -> Bits:
        """(counted values, words)."""
        if column not in self._bits:
            flags = np.zeros((self._kinds[column][1], 64 * self._words), dtype=bool)
            values = np.arange(len(flags), dtype=self._codes.dtype)
            np.equal(self._codes[column], values[:, None], out=flags[:, : self._codes.shape[1]])
            self._bits[column] = np.packbits(flags, axis=1).view(np.uint64)
        return self._bits[column]


@dataclass(frozen=True, eq=False)
class Counts:
    """`codes[k]`, of shape (n,), numbers the values that occur in column k from 0. Missing is `levels[k]`."""

    codes: Codes
    levels: tuple[int, ...]
    names: tuple[str, ...]
    ordered: tuple[bool, ...]
    """The codes rise with the values."""

    @classmethod
    def of(cls, table: Table) -> Self:
        values = _distinct_values(table)
        levels = tuple(len(seen) for seen in values)
        codes = np.empty((len(levels), table.rows), dtype=np.min_scalar_type(max(levels, default=0)))
        start = 0
        for batch in table.batches():
            for k, seen in enumerate(values):
                codes[k, start : start + len(batch)] = _positions(seen, batch[:, k])
            start += len(batch)
        return cls(codes, levels, tuple(table.names), tuple(column.kind != "category" for column in table.columns))

    @classmethod
    def binned(cls, values: Floats, columns: Sequence[Column]) -> Self:
        """Any columns (n, p), with numbers cut into a few bins of about equal counts."""
        coarse = values.copy()
        for column, cells in zip(columns, coarse.T, strict=True):
            if column.kind != "category":
                present = ~np.isnan(cells)
                ranked = np.sort(cells[present])
                middle = np.searchsorted(ranked, cells[present]) + np.searchsorted(ranked, cells[present], "right")
                cells[present] = middle * BINS // (2 * len(ranked))
        return cls.of(Table.of(coarse, columns))

    @property
    def size(self) -> int:
        return len(self.levels)

    @property
    def rows(self) -> int:
        return int(self.codes.shape[1])

    @cached_property
    def has_missing(self) -> tuple[bool, ...]:
        """Which columns have a missing cell."""
        return tuple((self.codes.max(axis=1, initial=0) == self.levels).tolist())

    def present(self, columns: Sequence[int]) -> Mask:
        """The rows (n,) that have a value in all these columns."""
        rows = np.ones(self.rows, dtype=bool)
        for k in columns:
            if self.has_missing[k]:
                rows &= self.codes[k] != self.levels[k]
        return rows

    @cached_property
    def by_name(self) -> list[int]:
        """The columns in an order that the file's own order does not affect."""
        return sorted(range(self.size), key=self.names.__getitem__)

    def rows_by_content(self) -> Indices:
        """The rows in an order that the order of the file's rows and columns does not affect."""
        order: Indices = np.lexsort(self.codes[self.by_name])
        return order

    def cells(self, columns: Sequence[int]) -> int:
        """How many combinations of values these columns could have."""
        return prod([self.levels[k] for k in columns])

    def strata(self, columns: Sequence[int], rows: Mask | None = None) -> tuple[Codes, int]:
        """A code for each row's combination of values, and a bound on the codes, which is at most n or `cells`.

        Missing counts as a value unless `rows` is given, which must then be complete.
        """
        chosen = slice(None) if rows is None else rows
        joint: Codes = np.zeros(self.rows, dtype=np.uint8)[chosen]
        bound = 1
        for k in columns:
            levels = self.levels[k] + (rows is None and self.has_missing[k])
            bound *= levels
            joint = joint.astype(np.min_scalar_type(bound) if bound < 2**32 else np.int64, copy=False)
            joint *= levels
            joint += self.codes[k][chosen]
            if bound > self.rows:
                joint, bound = renumbered(joint, bound)
        return joint, bound

    def joint(self, columns: Sequence[int]) -> Indices:
        """The counts of the rows complete in `columns`, one axis per column. Mind `cells`, which is its size."""
        return self.joints([columns])[0]

    def joints(self, queries: Sequence[Sequence[int]]) -> list[Indices]:
        """`joint` for many lists of columns, which is several times quicker than asking for each."""
        return self._tally.tables(queries)

    def each_with(self, others: Sequence[int], columns: Sequence[int]) -> Indices:
        """The counts of each of `others` against `columns`, stacked: (all their levels, cells of `columns`).

        Every column must be complete, with no more cells in a table than there are rows. One pass over the rows counts
        several of `others` jointly, and their tables are its margins.
        """
        strata, cells = self.strata(columns)
        tables = []
        for group in self._packed(others, min(self.rows // 4, CONTINGENCY_CELLS) // cells):
            size = self.cells(group) * cells
            codes = self.codes[group[0]].astype(np.min_scalar_type(size))
            for k in group[1:]:
                codes *= self.levels[k]
                codes += self.codes[k]
            codes *= cells
            codes += strata
            joint = np.bincount(codes, minlength=size)
            for k in group:
                joint = joint.reshape(self.levels[k], -1, cells)
                tables.append(np.add.reduce(joint, 1))
                joint = np.add.reduce(joint, 0)
        return np.concatenate(tables)

    def _packed(self, columns: Sequence[int], most: int) -> Iterator[list[int]]:
        """Runs of columns with up to `most` combinations of values, or else of one column."""
        group: list[int] = []
        for k in columns:
            if group and self.cells([*group, k]) > most:
                yield group
                group = []
            group.append(k)
        yield group

    @cached_property
    def _tally(self) -> Tally:
        # A copy does the counting by rows, since a cycle of references would keep the tables alive.
        return Tally(self.codes, self.levels, self.has_missing, replace(self)._by_rows)

    def _by_rows(self, columns: Sequence[int]) -> Indices:
        rows = self.present(columns) if any(self.has_missing[k] for k in columns) else None
        flat = np.bincount(self.strata(columns, rows)[0], minlength=self.cells(columns))
        return flat.reshape([self.levels[k] for k in columns])


def renumbered(codes: Codes, bound: int) -> tuple[Indices, int]:
    """Codes below `bound`, in the same order but with no unused number between them, and how many there are."""
    if bound > 8 * len(codes):
        distinct, compact = np.unique(codes, return_inverse=True)
        return compact, len(distinct)
    used = np.zeros(bound, dtype=bool)
    used[codes] = True
    return (np.cumsum(used) - 1)[codes], int(np.count_nonzero(used))


def _distinct_values(table: Table) -> list[Floats]:
    """Each column's sorted values. Real numbers are refused as soon as a batch shows them."""
    most = max(MOST_NUMBERS, int(np.sqrt(table.rows)))
    values = [np.empty(0) for _ in table.columns]
    for batch in table.batches():
        for k, seen in enumerate(values):
            if 0 < len(table.columns[k].levels) <= len(seen):
                continue
            distinct = np.unique(np.concatenate([seen, batch[:, k]]))
            values[k] = distinct[~np.isnan(distinct)]
        real = [
            column.name
            for column, seen in zip(table.columns, values, strict=True)
            if column.kind not in ("category", "ordinal") and len(seen) > (most if _whole(seen) else MOST_NUMBERS)
        ]
        if real:
            raise InputError(
                f"A count test needs categories, but there are too many different numbers in {listed(real)}. "
                "Use --test mixed or --test kernel, or name columns that hold codes in --categorical."
            )
    return values


def _whole(values: Floats) -> bool:
    return bool(np.all(values == np.round(values)))


def _positions(distinct: Floats, values: Floats) -> Codes:
    """Where each value stands among the sorted `distinct`; NaN comes after them all."""
    if np.array_equal(distinct, np.arange(len(distinct))):
        return np.fmin(values, len(distinct)).astype(np.intp)
    return np.searchsorted(distinct, values)
