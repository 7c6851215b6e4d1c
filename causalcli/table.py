"""A table of numbers that is read in batches, so that it need not fit in memory."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.errors import InputError, Note, refuse_unknown
from causalcli.limits import MEMORY_CELLS, TABLE_COLUMNS
from causalcli.spill import Source, SpillFile, keep, slices

ColumnKind: TypeAlias = Literal["number", "ordinal", "category", "time", "text"]
Value: TypeAlias = int | float | str | None
Recoding: TypeAlias = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Column:
    """How to read a column's cells, in which NaN is a missing value.

    A category or an ordinal holds positions in `levels`. A time holds seconds since 1970, or a counter's own steps.
    Text has too many different values to be a category, and its cells tell only which rows have the same word.
    """

    name: str
    kind: ColumnKind = "number"
    levels: tuple[str, ...] = ()
    declared: bool = False
    """The user said what kind of column this is."""
    requested: bool = False
    """The user asked for this column by name."""
    literal: bool = False
    """The user said that no value, however odd, stands for a missing one."""
    problem: str | None = None
    """Why these times cannot be trusted: the message for a command that needs them."""
    written: Mapping[float, str] = field(default_factory=dict, compare=False, repr=False)
    """How the file spelt each time, for a column that names groups."""

    @property
    def unordered(self) -> bool:
        """Whether the cells cannot be read as numbers. With two levels, a category and a number are the same thing."""
        return self.kind == "category" and len(self.levels) > 2

    def value(self, cell: float) -> Value:
        """A cell as the user would write it."""
        if np.isnan(cell):
            return None
        if self.levels:
            return self.levels[int(cell)]
        return self.written.get(cell, int(cell) if cell.is_integer() and abs(cell) <= 2**53 else cell)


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
    warnings: tuple[Note, ...] = ()
    left_out: tuple[str, ...] = ()
    """Columns of the file that were not asked for. Side files may still name them."""

    @classmethod
    def of(cls, values: Floats, columns: Iterable[Column] | None = None) -> Self:
        """A table over a (rows, p) array; by default its columns are numbers named x0, x1 and so on."""
        columns = (Column(f"x{k}") for k in range(values.shape[1])) if columns is None else columns
        return cls(tuple(columns), len(values), partial(slices, values))

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def has_missing(self) -> list[str]:
        return [name for name, present in zip(self.names, self.summary.present, strict=True) if present < self.rows]

    def names_of(self, kind: ColumnKind) -> list[str]:
        """Sorted, so that the order of the file's columns changes nothing."""
        return sorted(column.name for column in self.columns if column.kind == kind)

    def named(self, names: Iterable[str]) -> Self:
        """These columns, in this order."""
        position = {name: k for k, name in enumerate(self.names)}
        return self.select([position[name] for name in names])

    def only(self, names: Container[str | None]) -> Self:
        return self.select([k for k, name in enumerate(self.names) if name in names])

    def without(self, names: Container[str]) -> Self:
        return self.select([k for k, name in enumerate(self.names) if name not in names])

    def select(self, positions: Sequence[int]) -> Self:
        """The columns at these positions, in this order."""
        if list(positions) == list(range(len(self.columns))):
            return self
        columns = tuple(self.columns[k] for k in positions)
        batches = partial(_changed, self.batches, itemgetter(np.s_[:, list(positions)]))
        table = replace(self, columns=columns, batches=batches)
        if "summary" in vars(self):
            vars(table)["summary"] = Summary(*(figures[list(positions)] for figures in vars(self.summary).values()))
        return table

    def described(self, columns: Iterable[Column] | None = None, warnings: Iterable[Note] = ()) -> Self:
        """The same cells under other columns or with more warnings. Unlike `replace`, it keeps what was computed."""
        columns = self.columns if columns is None else tuple(columns)
        table = replace(self, columns=columns, warnings=(*self.warnings, *warnings))
        if "summary" in vars(self):
            vars(table)["summary"] = self.summary
        return table

    def requesting(self, names: Container[str | None]) -> Self:
        """As if the user had asked for these columns by name."""
        return self.described(replace(c, requested=True) if c.name in names else c for c in self.columns)

    def recoded(self, recodings: Mapping[int, Recoding]) -> Self:
        """The table with the cells of some columns, by position, passed through a function each."""
        return self.transformed(partial(_recoded, recodings), self.rows) if recodings else self

    def transformed(self, change: Callable[[Floats], Floats], rows: int) -> Self:
        """The table of `rows` rows that `change` makes of each batch: at once if it is small, else at every pass."""
        source: Source = partial(_changed, self.batches, change)
        return replace(self, rows=rows, batches=source if self._is_large else keep(source())[0])

    def groups(self, name: str) -> Iterator[tuple[Value, "Table"]]:
        """Each value of a column, in order and with None last, and the other columns of the rows that hold it."""
        refuse_unknown([name], self.names, "--by")
        key = self.names.index(name)
        others = self.columns[:key] + self.columns[key + 1 :]
        for cell, rows, source in _groups(self.batches, key, spill=self._is_large):
            group = Table(others, rows, source, self.warnings, (*self.left_out, name))
            yield self.columns[key].value(cell if cell < np.inf else np.nan), group

    def consolidated(self) -> Self:
        """A copy that, if it is small, holds its rows in one piece, as if read from a file of their own."""
        return replace(self, batches=self.batches if self._is_large else keep(self.batches())[0])

    @property
    def _is_large(self) -> bool:
        return self.rows * len(self.columns) > MEMORY_CELLS

    def values(self) -> Floats:
        """All rows at once, in the order of the file. Prefer `batches` or `sample`."""
        return np.concatenate(list(self.batches()))

    def cells(self, name: str) -> Floats:
        return self.named([name]).values()[:, 0]

    @cached_property
    def summary(self) -> Summary:
        count, mean, squares = np.zeros((3, len(self.columns)))
        low, high = np.full((2, len(self.columns)), np.nan)
        for batch in self.batches():
            low, high = np.fmin(low, np.fmin.reduce(batch)), np.fmax(high, np.fmax.reduce(batch))
            origin = np.nan_to_num(low)
            shifted = batch - origin
            added, total = np.full(len(origin), len(batch)), shifted.sum(axis=0)
            if np.isnan(total).any():
                missing = np.isnan(shifted)
                shifted[missing] = 0
                added, total = added - missing.sum(axis=0), shifted.sum(axis=0)
            centre = total / np.maximum(added, 1)
            # Chan's update merges the batch without losing digits to a large offset.
            step, share = origin + centre - mean, added / np.maximum(count + added, 1)
            squares += np.einsum("ij,ij->j", shifted, shifted) - added * centre**2 + step**2 * count * share
            mean += step * share
            count += added
        return Summary(count.astype(np.intp), mean, np.sqrt(np.maximum(squares, 0) / np.maximum(count, 1)), low, high)

    def sample(self, limit: int) -> Floats:
        """At most `limit` rows, shuffled. Neither the order of rows or columns nor their units change the choice."""
        ranked = self.rows_by_content
        size = min(limit, self.rows)
        # Even steps along the ranking keep repeated rows in proportion, which a hash of each row would not.
        steps = ((np.arange(size) + 0.5) * (self.rows / size)).astype(np.intp)
        return self.rows_at(ranked[np.random.default_rng(0).permutation(steps)])

    def rows_at(self, chosen: Indices) -> Floats:
        """The rows with these numbers, in this order."""
        rows, start = np.empty((len(chosen), len(self.columns))), 0
        for batch in self.batches():
            inside = np.flatnonzero((chosen >= start) & (chosen < start + len(batch)))
            rows[inside] = batch[chosen[inside] - start]
            start += len(batch)
        return rows

    @cached_property
    def columns_by_content(self) -> list[int]:
        """Positions, in an order that names, units and the order of rows and columns change only in a tie."""
        summary = self.summary
        span = np.where(summary.high > summary.low, summary.high - summary.low, 1)
        shape = np.nan_to_num([np.abs((summary.mean - summary.low) / span - 0.5), summary.sd / span]).round(7)
        return [*map(int, np.lexsort((self.names, *shape)))]

    @cached_property
    def rows_by_content(self) -> Indices:
        """Row numbers, sorted along one fixed direction through the standardized columns."""
        summary = self.summary
        direction = np.empty(len(self.columns))
        direction[self.columns_by_content] = np.random.default_rng(0).normal(size=len(self.columns))
        per_unit = direction / np.where(summary.sd > 0, summary.sd, 1)
        keys, start = np.empty(self.rows), 0
        for batch in self.batches():
            centred = batch - summary.mean
            missing = np.isnan(centred)
            centred[missing] = 0
            gaps = missing @ (np.pi * direction) if missing.any() else 0
            keys[start : start + len(batch)] = centred @ per_unit + gaps
            start += len(batch)
        return np.argsort(keys)


def refuse_too_wide(columns: int) -> None:
    if columns > TABLE_COLUMNS:
        raise InputError(
            f"The table has {columns:,} columns and the limit is {TABLE_COLUMNS:,}. "
            "Choose some with --columns or, if each row is a variable, transpose it."
        )


def complete_rows_of(rows: Floats) -> Floats:
    return rows[~np.isnan(rows).any(axis=1)]


def looked_up(values: Floats, positions: Floats) -> Floats:
    """values[positions], in which a missing position gives a missing value. Bind `values` to get a recoding."""
    return np.append(values, np.nan)[np.where(np.isnan(positions), len(values), positions).astype(np.intp)]


def _changed(source: Source, change: Callable[[Floats], Floats]) -> Iterator[Floats]:
    return filter(len, map(change, source()))


def _recoded(recodings: Mapping[int, Recoding], batch: Floats) -> Floats:
    batch = batch.copy(order="F")
    for position, recode in recodings.items():
        batch[:, position] = recode(batch[:, position])
    return batch


def _pieces(source: Source, key: int) -> Iterator[tuple[float, Floats]]:
    """Each batch split by the cell in column `key`, less that column. Infinity stands for an empty cell."""
    for batch in source():
        if np.isnan(batch[:, key]).any():  # Blank rows make no group of their own.
            batch = batch[~np.isnan(batch).all(axis=1)]
        cells = np.nan_to_num(batch[:, key], nan=np.inf)
        order = np.argsort(cells, kind="stable")
        distinct, starts = np.unique(cells[order], return_index=True)
        yield from zip(distinct.tolist(), np.split(np.delete(batch, key, axis=1)[order], starts[1:]), strict=False)


def _groups(source: Source, key: int, spill: bool) -> Iterator[tuple[float, int, Source]]:
    """Each group's cell, number of rows and batches."""
    store = SpillFile() if spill else None
    pieces, rows = defaultdict[float, list[Any]](list), Counter[float]()
    for cell, piece in _pieces(source, key):
        pieces[cell].append(store.write(piece) if store else piece)
        rows[cell] += len(piece)
    read: Callable[[list[Any]], Iterator[Floats]] = store.read if store else iter
    return ((cell, rows[cell], partial(read, pieces[cell])) for cell in sorted(pieces))
