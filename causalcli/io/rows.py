"""A table of numbers and categories as a frame, or as a stream of CSV or Parquet bytes."""

from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl

from causalcli.arrays import Floats
from causalcli.errors import InputError
from causalcli.table import Column, Table

ROW_FORMATS = ("csv", "parquet")


def frame_of(table: Table) -> pl.DataFrame:
    return pl.concat(_frame(table, batch) for batch in table.batches())


def encode_rows(table: Table, format: str) -> Iterator[bytes]:
    """The file, a batch at a time."""
    if format not in ROW_FORMATS:
        raise InputError(f"Rows cannot be written as {format!r}. Choose from {', '.join(ROW_FORMATS)}.")
    if format == "parquet":
        return _parquet(table)
    return (_frame(table, batch).write_csv(include_header=not k).encode() for k, batch in enumerate(table.batches()))


def rows_format_of(path: str) -> str:
    format = Path(path).suffix.lower().removeprefix(".")
    if format not in ROW_FORMATS:
        raise InputError(f"Cannot tell a format from the name {path!r}. End it in .csv or .parquet, or add -f.")
    return format


def _frame(table: Table, batch: Floats) -> pl.DataFrame:
    return pl.DataFrame(list(map(_series, table.columns, batch.T)))


def _series(column: Column, cells: Floats) -> pl.Series:
    series = pl.Series(column.name, cells, nan_to_null=True)
    return pl.Series(column.name, column.levels).gather(series.cast(pl.UInt32)) if column.levels else series


def _parquet(table: Table) -> Iterator[bytes]:
    from pyarrow.parquet import ParquetWriter

    written: list[bytes] = []
    schema = _frame(table, np.empty((0, len(table.columns)))).to_arrow().schema
    with ParquetWriter(SimpleNamespace(write=written.append, closed=False), schema) as writer:
        for batch in table.batches():
            writer.write_table(_frame(table, batch).to_arrow())
            yield from written
            written.clear()
    yield from written
