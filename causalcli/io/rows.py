"""A table or a graph's edges as a frame, and a table as a stream of CSV or Parquet bytes."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import polars as pl

from causalcli.arrays import Floats
from causalcli.errors import InputError
from causalcli.io.formats import extension
from causalcli.io.formats.document import document
from causalcli.results import Graph
from causalcli.table import Column, Table

ROW_FORMATS = ("csv", "parquet")


def frame_of(table: Table) -> pl.DataFrame:
    return pl.concat(_frame(table, batch) for batch in table.batches())


def csv_of(source: Any) -> str:
    """A small frame or array as text. A pandas index is kept if it names the rows as the columns are named."""
    if hasattr(source, "to_csv"):
        return str(source.to_csv(index=set(source.index) == set(source.columns)))
    return pl.DataFrame(source).write_csv(include_header=not isinstance(source, np.ndarray))


def edge_frame(graph: Graph) -> pl.DataFrame:
    edges = document(graph)["edges"]
    empty = pl.DataFrame(schema=dict.fromkeys(("source", "target", "type"), pl.String))
    return pl.DataFrame(edges, infer_schema_length=None) if edges else empty


def encode_rows(table: Table, format: str) -> Iterator[bytes]:
    """The file, a batch at a time."""
    if format not in ROW_FORMATS:
        raise InputError(f"Rows cannot be written as {format!r}. Choose from {', '.join(ROW_FORMATS)}.")
    if format == "parquet":
        return _parquet(table)
    return (_frame(table, batch).write_csv(include_header=not k).encode() for k, batch in enumerate(table.batches()))


def rows_format_of(path: str) -> str:
    if (format := extension(path)) not in ROW_FORMATS:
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
