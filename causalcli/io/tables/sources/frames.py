"""Frames and arrays that are already in memory."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from causalcli.errors import InputError
from causalcli.io.tables.cells import ArrayCells, Cells, TextCells
from causalcli.io.tables.sheet import Chunk, Sheet, numbered
from causalcli.spill import slices


def frame_sheet(source: Any) -> Sheet:
    # Whoever holds a frame has imported its library.
    polars, pandas = sys.modules.get("polars"), sys.modules.get("pandas")
    if polars and isinstance(source, polars.LazyFrame):
        source = source.collect()
    if pandas and isinstance(source, pandas.DataFrame):
        if isinstance(source.index, pandas.DatetimeIndex | pandas.PeriodIndex) or any(source.index.names):
            source = source.reset_index(allow_duplicates=True)
        names = [str(name) for name in source.columns]
        if all(dtype == np.float64 for dtype in source.dtypes):
            return _sliced(names, source.to_numpy())
        return _whole(names, lambda k: _from_pandas(source.iloc[:, k]), len(source))
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        import polars as pl

        from causalcli.io.tables.sources.series import series_cells

        frame = source if isinstance(source, pl.DataFrame) else pl.DataFrame(source)
        return _whole(frame.columns, lambda k: series_cells(frame.to_series(k)), len(frame))
    array = _array(source)
    if array.dtype.kind in "fiu":
        return _sliced(numbered(array.shape[1]), array)
    return _whole(numbered(array.shape[1]), lambda k: _from_objects(array[:, k]), len(array))


def _whole(names: list[str], column: Callable[[int], Cells], rows: int) -> Sheet:
    """Only the columns that are asked for get converted."""
    return Sheet(names, lambda positions, _: iter([Chunk(list(map(column, positions)), range(1, rows + 1))]))


def _sliced(names: list[str], array: Any) -> Sheet:
    """A slice at a time, so that the array is never copied whole."""

    def chunks(positions: list[int], verbatim: set[int]) -> Iterator[Chunk]:
        row = 1
        for part in slices(array):
            yield Chunk([ArrayCells(part[:, k]) for k in positions], range(row, row + len(part)))
            row += len(part)

    return Sheet(names, chunks)


def _array(source: Any) -> Any:
    if "numpy.ma" in sys.modules and isinstance(source, np.ma.MaskedArray):
        source = np.where(source.mask, np.nan, source.data)
    try:
        array = np.asarray(source)
    except ValueError as error:
        raise InputError("The rows differ in length. Give every row a value, or NaN, for each column.") from error
    if array.ndim != 2 or array.dtype.kind == "c":
        raise InputError("Give a path, a polars or pandas frame, or a real array with a row for each observation.")
    return array


def _from_objects(column: Any) -> Cells:
    return TextCells(["" if cell is None else str(cell) for cell in column])


def _from_pandas(column: Any) -> Cells:
    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
        return ArrayCells(np.asarray(column))
    import polars as pl

    from causalcli.io.tables.sources.series import series_cells

    try:
        return series_cells(pl.Series(column if column.dtype.kind in "fiubmM" else column.astype("string")))
    except UnicodeError as error:
        raise InputError(f"Column {column.name!r} holds text that is not UTF-8. Decode it, or leave it out.") from error
