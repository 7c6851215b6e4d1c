"""Where output goes, and in which format."""

import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from causalcli.cli.streams import is_terminal, put
from causalcli.errors import InputError
from causalcli.io.files import check_output, replacing

STDOUT = "-"
MOST_OPEN_FILES = 200


class Destination(NamedTuple):
    path: str
    format: str


def destinations(
    outputs: Sequence[str], asked: str | None, default: str, format_of: Callable[[str], str]
) -> list[Destination]:
    """A file takes the format of its extension. -f serves any other file, or else it is printed."""

    def format_for(path: str) -> str:
        if path in (STDOUT, os.devnull, "/dev/stdout") or (asked and Path(path).suffix.lower() == ".txt"):
            return asked or default
        try:
            return format_of(path)
        except InputError:
            if asked is None:
                raise
            return asked

    found = [Destination(path, format_for(path)) for path in outputs or [STDOUT]]
    if asked is not None and all(destination.format != asked for destination in found):
        found.append(Destination(STDOUT, asked))
    return found


def check_paths(paths: Sequence[str], inputs: Collection[str]) -> None:
    """Refuse a file that cannot be written, is an input, or would be written twice."""
    seen = set()
    parts = [part for source in inputs for part in Path(source).rglob("*.p*q*")]  # Of a folder of Parquet files.
    for path in paths:
        if path != STDOUT:
            check_output(path, [*inputs, *parts])
        if (real := os.path.realpath(path)) in seen:
            raise InputError(f"Two outputs would go to {path!r}. Give each a name of its own.")
        seen.add(real)


def refuse_on_terminal(destination: Destination) -> None:
    if destination.path == STDOUT and is_terminal(sys.stdout):
        format = destination.format
        raise InputError(f"A terminal cannot show {format}. Write it to a file with -o FILE.{format}.")


def write_all(contents: Iterable[tuple[str, Iterable[bytes]]]) -> None:
    """Write each path's chunks. Stdout comes last, so that whoever reads it finds the files in place."""
    contents = list(contents)
    files, paths = [content for content in contents if content[0] != STDOUT], {path for path, _ in contents}
    # Files are all written before any takes its place, so that a full disk leaves no mix of old and new.
    for start in range(0, len(files), MOST_OPEN_FILES):
        with ExitStack() as written:
            for path, chunks in files[start : start + MOST_OPEN_FILES]:
                written.enter_context(_staged(path, chunks, paths))
    for path, chunks in contents:
        if path == STDOUT:
            put(chunks)


@contextmanager
def _staged(path: str, chunks: Iterable[bytes], paths: Collection[str]) -> Iterator[None]:
    try:
        with replacing(path) as file:
            file.writelines(chunks)
            file.flush()
            yield
    except OSError as error:
        if error.filename in paths:  # The file at fault is named, and this one is only undone.
            raise
        raise OSError(error.errno, error.strerror, path) from None
