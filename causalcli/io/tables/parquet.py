"""Parquet files and folders of parts, read in batches."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from causalcli.errors import InputError, listed
from causalcli.io.tables.cells import ArrayCells, Cells, Chunk, CodedCells, Sheet
from causalcli.limits import BATCH_CELLS, PARQUET_BATCH_ROWS
from causalcli.progress import report


def parquet_sheet(parts: Sequence[Path | IO[bytes]], label: str, folder: Path | None) -> Sheet:
    first = _footer(parts[0], label)
    names = first[0] + [name for name in _partitions(parts[0], folder) if name not in first[0]]

    def chunks(positions: list[int], verbatim: set[int]) -> Iterator[Chunk]:
        wanted, row = [names[k] for k in positions], 1
        for done, part in enumerate(parts):
            own, options = _footer(part, label) if done else first
            with _opened(part, label, **options) as file:
                fixed, stored = _partitions(part, folder), set(own)
                if odd := sorted((stored | set(fixed)) ^ set(names)):
                    raise InputError(f"The parts of {label} differ: {listed(odd)} is in some and not in others.")
                size = max(BATCH_CELLS // len(wanted), PARQUET_BATCH_ROWS)
                chosen = None if stored <= set(wanted) else [name for name in wanted if name in stored]
                first_row, rows = row, file.metadata.num_rows
                for batch in file.iter_batches(size, columns=chosen, use_threads=False):
                    found = dict(zip(batch.schema.names, batch.columns, strict=True))
                    found |= {name: pa.repeat(fixed[name], len(batch)) for name in wanted if name not in found}
                    yield Chunk([arrow_cells(found[name]) for name in wanted], range(row, row + len(batch)))
                    row += len(batch)
                    report("Reading", (done + (row - first_row) / max(rows, 1)) / len(parts))

    return Sheet(names, chunks)


def _footer(part: Path | IO[bytes], label: str) -> tuple[list[str], dict[str, Any]]:
    """A part's names, and how to open it again. With thousands of columns, this takes as long as the cells do."""
    with _opened(part, label) as file:
        schema = file.schema_arrow
        return schema.names, {"metadata": file.metadata, "read_dictionary": _repetitive(file.metadata, schema)}


@contextmanager
def _opened(part: Path | IO[bytes], label: str, **options: Any) -> Iterator[Any]:
    try:
        # Without these two settings pyarrow holds whole row groups, or the whole file, in memory.
        with pq.ParquetFile(part, pre_buffer=False, buffer_size=2**16, **options) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeError) as error:
        name = repr(str(part)) if isinstance(part, Path) else label
        raise InputError(f"{name} is cut off or damaged ({str(error).strip()}). Copy or export it again.") from error


def _repetitive(metadata: Any, schema: Any) -> list[str]:
    """The text columns stored in under two bytes a row, as positions in a short list of words."""
    texts = {field.name for field in schema if _is_text(field.type)}
    for group in map(metadata.row_group, range(metadata.num_row_groups if texts else 0)):
        columns = map(group.column, range(group.num_columns))
        small = (column for column in columns if column.total_uncompressed_size < 2 * group.num_rows + 200)
        texts &= {column.path_in_schema for column in small if not any("DELTA" in each for each in column.encodings)}
    return sorted(texts)


def _is_text(kind: Any) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _partitions(part: Path | IO[bytes], folder: Path | None) -> dict[str, str]:
    """The columns that a path such as site=north/part-0.parquet stands for."""
    if folder is None or not isinstance(part, Path):
        return {}
    pairs = (step.split("=", 1) for step in part.relative_to(folder).parts[:-1] if "=" in step)
    return {unquote(name): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for name, value in pairs}


def arrow_cells(array: Any) -> Cells:
    kind = array.type
    # Polars knows neither so many digits nor a zone that is only an offset.
    if pa.types.is_decimal256(kind):
        array = array.cast(pa.float64())
    elif pa.types.is_timestamp(kind) and re.search(r"[+-]\d\d:?\d\d$", kind.tz or ""):
        array = array.view(pa.timestamp(kind.unit, "UTC"))
    elif re.search(r"decimal256|tz=[+-]", str(kind)):  # Inside a list or a record, which is no variable anyway.
        array = pa.array([None if cell is None else str(cell).encode() for cell in array.to_pylist()], pa.binary())
    if not array.null_count and (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
        return ArrayCells(np.from_dlpack(array))  # to_numpy would import pandas
    if pa.types.is_dictionary(kind) and _is_text(kind.value_type):
        words = [word or "" for word in array.dictionary.to_pylist()]
        indices = array.indices
        codes = _series(indices).cast(int).fill_null(len(words)) if indices.null_count else np.from_dlpack(indices)
        return CodedCells([*words, ""], np.asarray(codes, np.intp), kind.ordered or None)
    from causalcli.io.tables.series import series_cells

    return series_cells(_series(array))


def _series(array: Any) -> Any:
    import polars as pl

    # Handed the array itself, polars would import pyarrow.compute, which is slow to load.
    return pl.Series(SimpleNamespace(__arrow_c_array__=array.__arrow_c_array__))
