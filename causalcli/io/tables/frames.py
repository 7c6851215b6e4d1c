"""Frames and arrays that are already in memory."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from causalcli.errors import InputError
from causalcli.io.tables.sheet import Cells, Chunk, Sheet, numbered


def frame_sheet(source: Any) -> Sheet:
    names, columns = _columns(source)

    def chunks(positions: list[int], verbatim: set[int]) -> Iterator[Chunk]:
        yield Chunk([columns[k] for k in positions], range(1, len(columns[0]) + 1))

    return Sheet(names, chunks)


def _columns(source: Any) -> tuple[list[str], list[Cells]]:
    # Whoever holds a frame has imported its library.
    polars, pandas = sys.modules.get("polars"), sys.modules.get("pandas")
    if polars and isinstance(source, polars.DataFrame | polars.LazyFrame):
        frame = source.lazy().collect()
        return frame.columns, frame.get_columns()
    if pandas and isinstance(source, pandas.DataFrame):
        if isinstance(source.index, pandas.DatetimeIndex | pandas.PeriodIndex) or any(source.index.names):
            source = source.reset_index(allow_duplicates=True)
        return [str(name) for name in source.columns], [_from_pandas(column) for _, column in source.items()]
    if "numpy.ma" in sys.modules and isinstance(source, np.ma.MaskedArray):
        source = np.where(source.mask, np.nan, source.data)
    try:
        array = np.asarray(source)
    except ValueError as error:
        raise InputError("The rows differ in length. Give every row a value, or NaN, for each column.") from error
    if array.ndim != 2 or array.dtype.kind == "c":
        raise InputError("Give a path, a polars or pandas frame, or a real array with a row for each observation.")
    return numbered(array.shape[1]), [cells if cells.dtype.kind in "fiu" else _as_text(cells) for cells in array.T]


def _from_pandas(column: Any) -> Cells:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
        return np.asarray(column)
    import polars as pl

    return pl.Series(column if column.dtype.kind in "fiubmM" else column.astype("string"))


def _as_text(cells: Any) -> Cells:
    import polars as pl

    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
