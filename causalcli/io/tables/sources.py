"""Opens whatever the user gave, and tells formats apart by their content."""

import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import IO

from causalcli.errors import InputError, listed
from causalcli.io.tables.options import ReadOptions
from causalcli.io.tables.sheet import Sheet

_PACKED = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "lzma", b"\x28\xb5\x2f\xfd": "zstd"}
_PACKED |= {b"BZh%d1AY" % level: "bz2" for level in range(1, 10)}
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_HELD_BYTES = 2**26


@contextmanager
def opened(source: object, options: ReadOptions) -> Iterator[Sheet]:
    if not isinstance(source, str | os.PathLike):
        from causalcli.io.tables.frames import frame_sheet

        _refuse_text_options(options, "a frame or an array")
        yield frame_sheet(source)
    elif source != "-" and Path(source).is_dir():
        yield _parquet(_parts(Path(source)), repr(str(source)), options, Path(source))
    else:
        with ExitStack() as stack:
            label = "Standard input" if source == "-" else repr(str(source))
            yield _sheet(_open(source, stack), label, options, stack)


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

    copy = stack.enter_context(tempfile.SpooledTemporaryFile(_HELD_BYTES))  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


def _sheet(file: IO[bytes], label: str, options: ReadOptions, stack: ExitStack, depth: int = 0) -> Sheet:
    start = file.read(8)
    file.seek(0)
    if start.startswith(b"PAR1") and not start[4:5].isalnum() and start[4:5] not in b",;\t |_":
        return _parquet([file], label, options)
    packing = next((name for magic, name in _PACKED.items() if start.startswith(magic)), None)
    if start.startswith(b"PK\x03\x04"):
        packing = "zip"
    if packing and depth > 2:
        raise InputError(f"{label} is compressed many times over. Unpack it first.")
    if packing and (unpacked := _unpacked(file, packing, label, stack)):
        return _sheet(unpacked, label, options, stack, depth + 1)

    from causalcli.io.tables.delimited import decoded, text_sheet

    if packing or start.startswith(_OLD_EXCEL):
        from causalcli.io.tables.excel import workbook_text

        _refuse_text_options(options, "a workbook")
        content, warnings = workbook_text(file, label)
        sheet = text_sheet(io.StringIO(content), label, replace(options, separator=","), lambda: 1)
        sheet.warnings.extend(warnings)
        return sheet
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    text = stack.enter_context(decoded(file, label, options.encoding))
    return text_sheet(text, label, options, lambda: file.tell() / max(size, 1))


def _unpacked(file: IO[bytes], packing: str, label: str, stack: ExitStack) -> IO[bytes] | None:
    """The content of a compressed file, or None for a zip that is a workbook."""
    import lzma
    import zipfile
    import zlib

    try:
        if packing == "zstd":
            import pyarrow

            return _copied(pyarrow.CompressedInputStream(file, "zstd"), stack)
        if packing != "zip":
            return _copied(import_module(packing).open(file), stack)
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if "[Content_Types].xml" in names or "content.xml" in names:
            return None
        if len(names) != 1:
            raise InputError(f"{label} holds {len(names)} files ({listed(names)}). Unzip it and name one.")
        return _copied(archive.open(names[0]), stack)
    except (OSError, EOFError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        if isinstance(error, OSError) and error.errno:  # The disk is at fault, not the file.
            raise
        raise InputError(f"{label} cannot be unpacked ({error}). Copy or export it again.") from error


def _parts(folder: Path) -> list[Path]:
    """The files of a dataset, without the markers and checksums that its writer left."""
    visible = (
        path for path in folder.rglob("*") if not any(part[0] in "._" for part in path.relative_to(folder).parts)
    )
    parts = sorted(path for path in visible if path.suffix.lower() in (".parquet", ".parq", ".pq") and path.is_file())
    if not parts:
        raise InputError(f"{str(folder)!r} is a folder with no .parquet file in it. Name a file.")
    return parts


def _parquet(
    parts: list[Path] | list[IO[bytes]], label: str, options: ReadOptions, folder: Path | None = None
) -> Sheet:
    from causalcli.io.tables.parquet import parquet_sheet

    _refuse_text_options(options, "Parquet")
    return parquet_sheet(parts, label, folder)


def _refuse_text_options(options: ReadOptions, what: str) -> None:
    for flag, value in (("--separator", options.separator), ("--encoding", options.encoding)):
        if value is not None:
            raise InputError(f"{flag} is for text files, and this is {what}. Leave it out.")
