"""A table of numbers and categories as a frame, or as a stream of CSV or Parquet bytes."""

from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path

import polars as pl

from causalcli.arrays import Floats
from causalcli.errors import InputError
from causalcli.table import Column, Table


def frame_of(table: Table) -> pl.DataFrame:
    return pl.concat(_frames(table))


def encode_rows(table: Table, format: str) -> Iterator[bytes]:
    """The file, a batch at a time."""
    if format not in _ENCODERS:
        raise InputError(f"Rows cannot be written as {format!r}. Choose from {', '.join(_ENCODERS)}.")
    return _ENCODERS[format](table)


def rows_format_of(path: str) -> str:
    format = Path(path).suffix.lower().removeprefix(".")
    if format not in _ENCODERS:
        raise InputError(f"Cannot tell a format from the name {path!r}. End it in .csv or .parquet, or add -f.")
    return format


def _frames(table: Table) -> Iterator[pl.DataFrame]:
    return (pl.DataFrame(list(map(_series, table.columns, batch.T))) for batch in table.batches())


def _series(column: Column, cells: Floats) -> pl.Series:
    series = pl.Series(column.name, cells, nan_to_null=True)
    return pl.Series(column.name, column.levels).gather(series.cast(pl.UInt32)) if column.levels else series


def _csv(table: Table) -> Iterator[bytes]:
    for number, frame in enumerate(_frames(table)):
        yield frame.write_csv(include_header=number == 0).encode()


def _parquet(table: Table) -> Iterator[bytes]:
    from pyarrow.parquet import ParquetWriter

    sink, writer = BytesIO(), None
    for frame in _frames(table):
        group = frame.to_arrow()
        writer = writer or ParquetWriter(sink, group.schema)
        writer.write_table(group)
        yield _drained(sink)
    if writer:
        writer.close()
    yield _drained(sink)


def _drained(sink: BytesIO) -> bytes:
    written = sink.getvalue()
    sink.seek(0)
    sink.truncate()
    return written


_ENCODERS: dict[str, Callable[[Table], Iterator[bytes]]] = {"csv": _csv, "parquet": _parquet}
