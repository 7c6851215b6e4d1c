"""Rows kept for replay: in memory while they are few, and in a nameless temporary file when they are many."""

import mmap
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import FileIO
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from causalcli.arrays import Floats
from causalcli.limits import BATCH_CELLS, MEMORY_CELLS

Source: TypeAlias = Callable[[], Iterator[Floats]]
Block: TypeAlias = tuple[int, int, int]
"""Where a batch lies in a spill file: its offset, rows and columns."""


class SpillFile:
    """Batches on disk. The file has no name, so it goes with the process however that ends."""

    def __init__(self, descriptor: int | None = None) -> None:
        """Given a descriptor, it reads the spill file that the parent process wrote."""
        import tempfile

        self._file = tempfile.TemporaryFile(buffering=0) if descriptor is None else FileIO(descriptor)  # noqa: SIM115
        self._size = 0
        weakref.finalize(self, self._file.close)

    @property
    def descriptor(self) -> int:
        return self._file.fileno()

    def write(self, batch: Floats) -> Block:
        offset = self._size
        self._append(np.ascontiguousarray(batch.T).reshape(-1).view(np.uint8).data)
        return offset, len(batch), batch.shape[1]

    def read(self, blocks: Iterable[Block]) -> Iterator[Floats]:
        for offset, rows, columns in blocks:
            yield self._mapped(offset, 8 * rows * columns).view(np.float64).reshape(columns, rows).T

    def _append(self, data: memoryview) -> None:
        try:
            while data:
                written = self._file.write(data)
                data, self._size = data[written:], self._size + written
        except OSError as error:
            import tempfile

            place = f"{tempfile.gettempdir()}, where a large table is kept. Set TMPDIR to a folder with more room."
            raise OSError(error.errno, error.strerror, place) from None

    def _mapped(self, offset: int, size: int) -> NDArray[np.uint8]:
        """A copy of some bytes. Mapping moves no file position, which threads and workers would all share."""
        start = offset - offset % mmap.ALLOCATIONGRANULARITY
        with mmap.mmap(self.descriptor, max(offset + size - start, 1), offset=start, access=mmap.ACCESS_READ) as view:
            return np.frombuffer(view, np.uint8, size, offset - start).copy()

    def __reduce__(self) -> tuple[Any, ...]:
        """On another machine it becomes a spill file again."""
        return SpillFile, (), self._mapped(0, self._size)

    def __setstate__(self, contents: NDArray[np.uint8]) -> None:
        self._append(contents.data)


def keep(batches: Iterable[Floats]) -> tuple[Source, int]:
    """Run through (rows, p) batches once. Returns a source that replays them, and the number of rows."""
    held: list[Floats] = []
    blocks: list[Block] = []
    spill_file, rows = None, 0
    for batch in filter(len, batches):
        held.append(batch)
        rows += len(batch)
        if rows * batch.shape[1] > MEMORY_CELLS:
            spill_file = spill_file or SpillFile()
            blocks += [spill_file.write(piece) for part in held for piece in slices(part)]
            held.clear()
    if spill_file:
        return partial(spill_file.read, blocks), rows
    # One layout for all tables, so that sums round alike however the rows arrived.
    whole = held[0] if len(held) == 1 else np.concatenate(held or [np.empty((0, 0))])
    return partial(slices, np.asfortranarray(whole)), rows


def slices(values: Floats) -> Iterator[Floats]:
    step = max(BATCH_CELLS // max(values.shape[1], 1), 1)
    return (values[start : start + step] for start in range(0, len(values), step))
