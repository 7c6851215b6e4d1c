"""Opens a file, pipe, folder, frame or array as a sheet. Formats are told apart by their content."""

import errno
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import IO, Any

import numpy as np

from causalcli.errors import InputError, install_command, listed
from causalcli.io.tables import ReadOptions, numbered
from causalcli.io.tables.cells import ArrayCells, Cells, Chunk, CodedCells, Sheet, TextCells
from causalcli.io.tables.delimited import decoded, text_sheet
from causalcli.limits import PIPE_BYTES
from causalcli.spill import slices

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_PACKINGS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "lzma", b"\x28\xb5\x2f\xfd": "zstd", _ZIP: "zip"}
_PACKINGS |= {b"BZh%d1AY" % level: "bz2" for level in range(1, 10)}
_LABELLED = {
    rb"\$FL[23]@": ("SPSS", "sav"),
    rb"<stata_dta>|[h-s][\x01\x02]\x01": ("Stata", "dta"),
    rb"\0{12}\xc2\xea\x81\x60": ("SAS", "sas7bdat"),
    rb"HEADER RECORD\*{7}LIB": ("SAS", "xport"),
}
_LOGS = {"_delta_log": "a Delta Lake", "metadata/*.metadata.json": "an Iceberg", ".hoodie": "a Hudi"}


@contextmanager
def opened(source: object, options: ReadOptions) -> Iterator[Sheet]:
    if not isinstance(source, str | os.PathLike):
        _refuse_unusable(options, "a frame or an array")
        yield _frame_sheet(source)
        return
    label = "Standard input" if source == "-" else repr(str(source))
    if source != "-" and os.path.isdir(source):  # noqa: PTH112 (Path raises for a name that is too long)
        yield _reader("parquet", label, "Parquet", options)(_parts(Path(source)), label, Path(source))
        return
    with ExitStack() as stack:
        file = _unpacked(_open(source, stack), label, stack)
        start = _first_bytes(file)
        if start.startswith(b"PAR1") and not start[4:5].isalnum() and start[4:5] not in b",;\t |_":
            yield _reader("parquet", label, "Parquet", options)([file], label, None)
        elif start.startswith((_ZIP, _OLD_EXCEL)):
            yield _reader("workbook", label, "a workbook", options, "sheet")(file, label, options)
        elif found := [each for magic, each in _LABELLED.items() if re.match(magic, start)]:
            program, format = found[0]
            read = _reader("labelled", label, f"a file of {program}", options, "encoding")
            yield read(file, f"{label}, a file of {program},", format, Path(source), options)
        else:
            _refuse_unusable(options, "text", "separator", "encoding")
            size = file.seek(0, os.SEEK_END)
            with decoded(file, label, options.encoding) as text:
                yield text_sheet(text, label, options, lambda: file.tell() / max(size, 1))


def _reader(module: str, label: str, what: str, options: ReadOptions, *usable: str) -> Any:
    """The function `NAME_sheet` of a module that loads a large library, or one that comes with an extra."""
    _refuse_unusable(options, what, *usable)
    try:
        return getattr(import_module(f"{__package__}.{module}"), f"{module}_sheet")
    except ModuleNotFoundError as error:
        raise InputError(f"{label} is {what}. To read it, run: {install_command(str(error.name))}") from error


def _refuse_unusable(options: ReadOptions, what: str, *usable: str) -> None:
    for name, use in (("separator", "text files"), ("encoding", "text files"), ("sheet", "workbooks")):
        if getattr(options, name) is not None and name not in usable:
            raise InputError(f"--{name} is for {use}, and this is {what}. Leave it out.")


def _parts(folder: Path) -> list[Path]:
    """The files of a dataset, without the markers and checksums that its writer left."""
    found = (path for path in folder.rglob("*") if path.suffix.lower() in (".parquet", ".parq", ".pq"))
    parts = sorted(p for p in found if p.is_file() and not any(step[0] in "._" for step in p.relative_to(folder).parts))
    if not parts:
        raise InputError(f"{str(folder)!r} is a folder with no .parquet file in it. Name a file.")
    for above, (log, format) in product({each for part in parts for each in part.absolute().parents}, _LOGS.items()):
        if any(above.glob(log)):
            raise InputError(
                f"{str(folder)!r} holds files of {format} table, whose log says which of them were deleted. "
                "Export the table as Parquet or, in Python, pass the frame that polars reads from it."
            )
    return parts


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
    start = file.read(32)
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
    if polars and isinstance(source, polars.DataFrame):
        from causalcli.io.tables.series import series_cells

        return _whole(source.columns, lambda k: series_cells(source.to_series(k)), len(source))
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        import pyarrow as pa

        from causalcli.io.tables.parquet import arrow_cells

        arrow = pa.table(source)
        return _whole(arrow.column_names, lambda k: arrow_cells(arrow.column(k).combine_chunks()), len(arrow))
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
            yield Chunk([ArrayCells(part[:, k]) for k in positions], range(row, row := row + len(part)))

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
    if getattr(column.dtype, "ordered", False):
        words = [*map(str, column.cat.categories), ""]
        return CodedCells(words, np.asarray(column.cat.codes, np.intp) % len(words), ordered=True)
    import pyarrow as pa

    from causalcli.io.tables.parquet import arrow_cells

    try:
        array = pa.array(column if column.dtype.kind in "fiubmM" else column.astype("string"))
        return arrow_cells(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array)
    except UnicodeError as error:
        raise InputError(f"Column {column.name!r} holds text that is not UTF-8. Decode it, or leave it out.") from error
