"""What every format hands over: named columns of raw cells, a chunk of rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.typing import NDArray

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Coded:
    """Text that repeats, so that each word is read once: cell k is words[positions[k]]. Every word occurs."""

    words: "pl.Series"
    positions: NDArray[Any]

    def __len__(self) -> int:
        return len(self.positions)


Cells: TypeAlias = "NDArray[Any] | pl.Series | Coded"
"""Plain numbers may come as an array, so that a table of nothing else never loads polars."""


@dataclass(frozen=True)
class Chunk:
    columns: Sequence[Cells]
    places: Sequence[int]
    """The line or row on which each cell stands, from 1."""


@dataclass(frozen=True)
class Sheet:
    names: list[str]
    """As written, so possibly empty or repeated."""
    chunks: Callable[[list[int], set[int]], Iterator[Chunk]]
    """Reads, once, the columns at the given positions. Those in the set must not be turned into numbers."""
    unit: str = "row"
    decimal: str | None = None
    """The decimal mark, where the top of the file shows it."""
    warnings: list[str] = field(default_factory=list)
    """Grows as the chunks are read."""


def numbered(width: int) -> list[str]:
    return [f"x{k + 1}" for k in range(width)]
