"""Output files that are replaced whole or not at all."""

import hashlib
import json
import os
import re
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from unicodedata import normalize
from urllib.parse import quote

from causalcli.errors import InputError

GROUP = "{group}"
LONGEST_GROUP_BYTES = 120
_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/self)/fd/\d+")


@contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, and its permissions, if the block ends without an exception."""
    if _is_stream(Path(path)):
        # Appending keeps what a shell's `>>` put behind /dev/stdout.
        with Path(path).open("ab") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    old = target.stat() if target.exists() else None
    temporary = target.with_name(f".causalcli-{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            if old:
                temporary.chmod(stat.S_IMODE(old.st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def check_output(path: str | Path, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse, before the work starts, a path that cannot be written or is one of the inputs ("-" is stdin)."""
    try:
        problem = _output_problem(Path(path), inputs)
    except OSError as error:
        problem = f"{error.strerror}. Choose another path"
    if problem:
        raise InputError(f"Cannot write {str(path)!r}: {problem}.")


def group_paths(template: str | Path, groups: Sequence[Mapping[str, Any]]) -> list[Path]:
    """One path for each group (a result's `by`), with its value in place of `{group}` in the file's name.

    The paths differ even where the file system ignores case, and all lie in the template's folder.
    """
    template = Path(template)
    names = [_file_name(group) for group in groups]
    folded = [normalize("NFC", name).casefold() for name in names]
    uses = Counter(folded)
    paths = []
    for group, name, key in zip(groups, names, folded, strict=True):
        if uses[key] > 1 or not 0 < len(name.encode()) <= LONGEST_GROUP_BYTES:
            digest = hashlib.sha256(json.dumps(dict(group), default=str).encode()).hexdigest()
            name = f"{name.encode()[:LONGEST_GROUP_BYTES].decode(errors='ignore')}~{digest[:12]}"
        paths.append(template.with_name(template.name.replace(GROUP, name)))
    return paths


def _file_name(group: Mapping[str, Any]) -> str:
    """The values, with all but letters, digits and inner `.` and `-` percent-encoded as in a URL."""
    unsafe = re.compile(r"^[.-]|\.\Z|[^\w.-]")
    return ",".join(unsafe.sub(_percent_encoded, str(value)) for value in group.values())


def _percent_encoded(match: re.Match[str]) -> str:
    return f"%{ord(match[0]):02X}" if match[0].isascii() else quote(match[0], errors="surrogatepass")


def _is_stream(path: Path) -> bool:
    return bool(_DESCRIPTOR.fullmatch(str(path))) or (path.exists() and not path.is_file() and not path.is_dir())


def _output_problem(path: Path, inputs: Iterable[str | Path]) -> str | None:
    if path.is_dir():
        return "it is a folder. Add a file name"
    if path.is_file() and any(_same_file(path, source) for source in inputs):
        return "it is also an input, which would be lost. Choose another name"
    if _is_stream(path):
        return None
    if GROUP in str(path.parent):
        return f"{GROUP} may stand only in the file's name, not in its folder"
    folder = Path(os.path.realpath(path)).parent
    if not folder.is_dir():
        return f"there is no folder {str(folder)!r}. Create it first"
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        return "the file or its folder is read-only. Choose another path"
    return None


def _same_file(path: Path, source: str | Path) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(0) if source == "-" else Path(source).stat())
    except OSError:
        return False  # Whoever reads the input reports it.
