"""Rows kept for replay: in memory while they are few, and in a nameless temporary file when they are many."""

import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np

from causalcli.arrays import Floats

Source: TypeAlias = Callable[[], Iterator[Floats]]
Block: TypeAlias = tuple[int, int, int]
"""Where a batch lies in a spool: its offset, rows and columns."""

BATCH_CELLS = 2**21
MEMORY_CELLS = 2**24


class Spool:
    """Batches on disk. The file has no name, so it goes with the process however that ends."""

    def __init__(self) -> None:
        import tempfile

        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def write(self, batch: Floats) -> Block:
        with self._lock:
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(np.ascontiguousarray(batch.T).data)
        return offset, len(batch), batch.shape[1]

    def read(self, blocks: Iterable[Block]) -> Iterator[Floats]:
        for offset, rows, columns in blocks:
            batch = np.empty((columns, rows))
            with self._lock:
                self._file.seek(offset)
                self._file.readinto(batch.data)
            yield batch.T


def keep(batches: Iterable[Floats]) -> tuple[Source, int]:
    """Run through (rows, p) batches once. Returns a source that replays them, and the number of rows."""
    held: list[Floats] = []
    blocks: list[Block] = []
    spool, rows = None, 0
    for batch in filter(len, batches):
        held.append(batch)
        rows += len(batch)
        if rows * batch.shape[1] > MEMORY_CELLS:
            spool = spool or Spool()
            blocks += [spool.write(piece) for part in held for piece in slices(part)]
            held.clear()
    if spool:
        return partial(spool.read, blocks), rows
    # One layout for all tables, so that sums round alike however the rows arrived.
    whole = held[0] if len(held) == 1 else np.concatenate(held or [np.empty((0, 0))])
    return partial(slices, np.asfortranarray(whole)), rows


def slices(values: Floats) -> Iterator[Floats]:
    step = max(BATCH_CELLS // max(values.shape[1], 1), 1)
    return (values[start : start + step] for start in range(0, len(values), step))
