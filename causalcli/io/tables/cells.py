"""What every source hands over: named columns of raw cells, a chunk of rows at a time."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from causalcli.arrays import Floats
from causalcli.errors import Note
from causalcli.table import ColumnKind


class Words(NamedTuple):
    """Cell k is distinct[positions[k]], so that a spelling is read only once. Each occurs; "" is an empty cell."""

    distinct: list[str]
    positions: NDArray[Any]

    def spread(self, values: ArrayLike) -> Floats:
        """For each cell, the value of its word."""
        return np.asarray(values, float).take(self.positions)


class BadCell(Exception):
    """The cell at `position` in its chunk cannot be read. Whoever knows its line and column reports it."""

    def __init__(self, position: int, cause: str) -> None:
        self.position, self.cause = position, cause


class Cells:
    """One column of a chunk, which can be asked for its numbers or for its words."""

    kind: ColumnKind = "number"
    """What `numbers` stand for, where the format knows times, or things that no column can hold."""
    scale: Sequence[str] = ()
    """The levels in the order of their codes, where the format has one."""
    ordered = False
    """Whether that order runs from low to high."""
    gaps: Collection[str] = ()
    """The words that `numbers` took for a missing cell."""

    def numbers(self, decimal: str) -> Floats | None:
        """A shortcut past `words`, for cells that are all plain numbers or missing."""
        return None

    @cached_property
    def words(self) -> Words:
        raise NotImplementedError

    def missing(self) -> NDArray[np.bool_]:
        return np.array([not word for word in self.words.distinct], bool).take(self.words.positions)


class ArrayCells(Cells):
    """Integers or floats."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    def numbers(self, decimal: str) -> Floats:
        return np.ascontiguousarray(self._array, float)

    @cached_property
    def words(self) -> Words:
        values, positions = np.unique(self._array, return_inverse=True)
        return Words(["" if word == "nan" else word for word in values.astype(str).tolist()], positions)


class TextCells(Cells):
    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts

    @classmethod
    def of(cls, objects: Iterable[object]) -> Self:
        return cls(["" if cell is None else str(cell) for cell in objects])

    def numbers(self, decimal: str) -> Floats | None:
        whole = "".join(self._texts)
        if "_" in whole or (decimal == "," and "." in whole):  # Python would take 1_2 for twelve.
            return None
        texts = self._texts if decimal == "." else [text.replace(",", ".") for text in self._texts]
        try:
            return np.array([text or "nan" for text in texts], float)
        except ValueError:
            return None

    @cached_property
    def words(self) -> Words:
        places: defaultdict[str, int] = defaultdict(count().__next__)
        positions = np.fromiter(map(places.__getitem__, self._texts), np.intp, len(self._texts))
        return Words(list(places), positions)


class CodedCells(Cells):
    """Positions in a dictionary, which may list words that no cell has."""

    def __init__(self, dictionary: Sequence[str], positions: NDArray[Any], ordered: bool | None = None) -> None:
        """`ordered` is None where the dictionary's order is an accident."""
        self._dictionary, self._positions = dictionary, positions
        self.scale, self.ordered = () if ordered is None else dictionary, bool(ordered)

    @cached_property
    def words(self) -> Words:
        used = np.bincount(self._positions, minlength=len(self._dictionary)) > 0
        positions = self._positions if used.all() else (np.cumsum(used) - 1)[self._positions]
        return Words([self._dictionary[k] for k in np.flatnonzero(used).tolist()], positions)


class Chunk(NamedTuple):
    columns: Sequence[Cells]
    places: Sequence[int]
    """The line or row on which each cell stands, from 1."""


@dataclass(frozen=True)
class Sheet:
    names: list[str]
    """As written, so possibly empty or repeated."""
    chunks: Callable[[list[int], set[int]], Iterator[Chunk]]
    """Reads, once, the columns at the given positions. Those in the set must keep their spelling."""
    unit: str = "row"
    """Lines are for text, which has no way to store a missing cell but to spell it."""
    decimal: str | None = None
    """The decimal mark, where the top of the file shows it."""
    warnings: list[Note] = field(default_factory=list)
    """Grows as the chunks are read."""
    liberties: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    """From the code and the words for something that was done to cells, to the columns where it was."""
    gaps: set[str] = field(default_factory=set)
    """The words for a missing cell that its numbers have shown. It grows too."""
