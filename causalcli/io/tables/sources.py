"""Opens a file, pipe, folder, frame or array as a sheet. Formats are told apart by their content."""

import errno
import io
import os
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import numpy as np

from causalcli.errors import InputError, Note, install_command, listed
from causalcli.io.tables import ReadOptions
from causalcli.io.tables.cells import ArrayCells, Cells, Chunk, Sheet, TextCells, numbered
from causalcli.io.tables.delimited import decoded, text_sheet
from causalcli.limits.io import PIPE_BYTES
from causalcli.spill import slices

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_PACKINGS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "lzma", b"\x28\xb5\x2f\xfd": "zstd", _ZIP: "zip"}
_PACKINGS |= {b"BZh%d1AY" % level: "bz2" for level in range(1, 10)}


@contextmanager
def opened(source: object, options: ReadOptions) -> Iterator[Sheet]:
    if not isinstance(source, str | os.PathLike):
        _refuse_text_options(options, "a frame or an array")
        yield _frame_sheet(source)
        return
    label = "Standard input" if source == "-" else repr(str(source))
    if source != "-" and os.path.isdir(source):  # noqa: PTH112 (Path raises for a name that is too long)
        yield _parquet_sheet(_parts(Path(source)), label, options, Path(source))
        return
    with ExitStack() as stack:
        file = _unpacked(_open(source, stack), label, stack)
        start = _first_bytes(file)
        if start.startswith(b"PAR1") and not start[4:5].isalnum() and start[4:5] not in b",;\t |_":
            yield _parquet_sheet([file], label, options, None)
        elif start.startswith((_ZIP, _OLD_EXCEL)):
            yield _workbook_sheet(file, label, options)
        else:
            size = file.seek(0, os.SEEK_END)
            with decoded(file, label, options.encoding) as text:
                yield text_sheet(text, label, options, lambda: file.tell() / max(size, 1))


def _parquet_sheet(parts: Sequence[Path | IO[bytes]], label: str, options: ReadOptions, folder: Path | None) -> Sheet:
    from causalcli.io.tables.parquet import parquet_sheet

    _refuse_text_options(options, "Parquet")
    return parquet_sheet(parts, label, folder)


def _parts(folder: Path) -> list[Path]:
    """The files of a dataset, without the markers and checksums that its writer left."""
    visible = (
        path for path in folder.rglob("*") if not any(part[0] in "._" for part in path.relative_to(folder).parts)
    )
    parts = sorted(path for path in visible if path.suffix.lower() in (".parquet", ".parq", ".pq") and path.is_file())
    if not parts:
        raise InputError(f"{str(folder)!r} is a folder with no .parquet file in it. Name a file.")
    return parts


def _refuse_text_options(options: ReadOptions, what: str) -> None:
    for flag, value in (("--separator", options.separator), ("--encoding", options.encoding)):
        if value is not None:
            raise InputError(f"{flag} is for text files, and this is {what}. Leave it out.")


def _open(source: str | os.PathLike[str], stack: ExitStack) -> IO[bytes]:
    if source == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("'-' reads standard input, but nothing is piped in. Pipe a table in, or name a file.")
        return _copied(sys.stdin.buffer, stack)
    try:
        file = stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot read {str(source)!r}: {error.strerror}. Check the path.") from error
    mode = os.fstat(file.fileno()).st_mode
    if stat.S_ISCHR(mode):
        raise InputError(f"{str(source)!r} is a device, not a table. Name a file, or pipe a table in.")
    return file if stat.S_ISREG(mode) else _copied(file, stack)


def _copied(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """A copy that can be rewound; a long one lies in a nameless temporary file."""
    import shutil
    import tempfile

    copy = stack.enter_context(tempfile.SpooledTemporaryFile(PIPE_BYTES))  # noqa: SIM115
    shutil.copyfileobj(stream, copy, 2**20)
    copy.seek(0)
    return copy


def _first_bytes(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    return start


def _unpacked(file: IO[bytes], label: str, stack: ExitStack) -> IO[bytes]:
    """The content of a compressed file. Any other is its own content."""
    start = _first_bytes(file)
    packing = next((name for magic, name in _PACKINGS.items() if start.startswith(magic)), None)
    if packing is None:
        return file
    try:
        if packing == "zip":
            member = _only_member(file, label)
            return _copied(member, stack) if member else file
        if packing == "zstd":
            import pyarrow

            return _copied(pyarrow.CompressedInputStream(file, "zstd"), stack)
        return _copied(import_module(packing).open(file), stack)
    except Exception as error:  # Each library has errors of its own.
        if isinstance(error, InputError) or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(f"{label} cannot be unpacked ({error}). Copy or export it again.") from error


def _only_member(file: IO[bytes], label: str) -> IO[bytes] | None:
    """The one file in a zip, or None if the zip is a workbook."""
    import zipfile

    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    if "[Content_Types].xml" in names or "content.xml" in names:
        return None
    if len(names) != 1:
        raise InputError(f"{label} holds {len(names)} files ({listed(names)}). Unzip it and name one.")
    return archive.open(names[0])


def _workbook_sheet(file: IO[bytes], label: str, options: ReadOptions) -> Sheet:
    """The first sheet that has cells, by way of CSV, so that titles and totals are treated as in any saved file."""
    import polars as pl

    _refuse_text_options(options, "a workbook")
    try:
        import fastexcel
    except ImportError as error:
        raise InputError(
            f"{label} is a workbook, which needs the excel extra. To install it, run: {install_command('fastexcel')}"
        ) from error

    def unrounded(shown: pl.Series, exact: pl.Series) -> pl.Series:
        """As text, a number comes rounded to nine decimals."""
        return exact.cast(pl.String).zip_with((shown.cast(pl.Float64, strict=False) != exact).fill_null(False), shown)

    try:
        book = fastexcel.read_excel(file.read())
        for name in book.sheet_names:
            text = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
            if (cells := pl.DataFrame(map(unrounded, text, numbers))).width > 1:
                content = io.StringIO(cells.write_csv(include_header=False))
                sheet = text_sheet(content, label, replace(options, separator=","), lambda: 1)
                if others := [other for other in book.sheet_names if other != name]:
                    sheet.warnings.append(Note("other_sheets", f"Read the sheet {name!r}, and not {listed(others)}."))
                return sheet
    except fastexcel.FastExcelError as error:
        raise InputError(f"{label} cannot be read as a workbook. Save it again, as .xlsx or CSV.") from error
    raise InputError(f"{label} has no sheet with two or more columns. Put each variable in a column.")


def _frame_sheet(source: Any) -> Sheet:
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

        from causalcli.io.tables.series import series_cells

        frame = source if isinstance(source, pl.DataFrame) else pl.DataFrame(source)
        return _whole(frame.columns, lambda k: series_cells(frame.to_series(k)), len(frame))
    array = _array(source)
    if array.dtype.kind in "fiu":
        return _sliced(numbered(array.shape[1]), array)
    return _whole(numbered(array.shape[1]), lambda k: TextCells.of(array[:, k]), len(array))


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


def _from_pandas(column: Any) -> Cells:
    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
        return ArrayCells(np.asarray(column))
    import polars as pl

    from causalcli.io.tables.series import series_cells

    try:
        return series_cells(pl.Series(column if column.dtype.kind in "fiubmM" else column.astype("string")))
    except UnicodeError as error:
        raise InputError(f"Column {column.name!r} holds text that is not UTF-8. Decode it, or leave it out.") from error
