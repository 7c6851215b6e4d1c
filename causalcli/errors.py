"""The errors and notes that users are meant to read, and the wording that messages share."""

import shlex
import sys
from collections.abc import Collection, Iterable, Sequence
from importlib.util import find_spec
from typing import Any, Self


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the fix; the command exits with status 2."""


def joined(items: Sequence[str], most: int = 8, joint: str = ", ") -> str:
    """Items for a message, cut short when there are many."""
    return joint.join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def listed(names: Iterable[str], most: int = 8) -> str:
    return joined([repr(name) for name in names], most)


def listed_pairs(pairs: Iterable[tuple[int, int]], names: Sequence[str], link: str = "-", most: int = 8) -> str:
    ends = ((names[a], names[b]) for a, b in pairs)
    return joined([f"{a!r} {link} {b!r}" for a, b in (map(sorted, ends) if link == "-" else ends)], most)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(unknown: str, names: Collection[str]) -> str:
    """The fix for a name that is not among `names`: the nearest one, or else the list."""
    from difflib import get_close_matches

    by_case = {name.casefold(): name for name in names}
    close = get_close_matches(unknown.casefold(), by_case, n=1, cutoff=0.75)
    return f"Did you mean {by_case[close[0]]!r}?" if close else f"The columns are {listed(names, 20)}."


def refuse_unknown(asked: Iterable[str], names: Collection[str], flag: str = "") -> None:
    if unknown := [name for name in dict.fromkeys(asked) if name not in names]:
        where = f" for {flag}" if flag else ""
        raise InputError(f"There is no column {listed(unknown)}{where}. {suggestion(unknown[0], names)}")


def install_command(*libraries: str) -> str:
    """What adds libraries to this very environment, which under pipx or uv is not the one that a bare pip serves."""
    with_pip, with_uv = [sys.executable, "-m", "pip", "install"], ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*(with_pip if find_spec("pip") else with_uv), *libraries])


class Note(str):
    """A warning, reason or finding. Users get its text; code asks for its `code`, `columns` and `values`."""

    code: str
    columns: tuple[str, ...]
    values: dict[str, Any]

    def __new__(cls, code: str, text: str, columns: Iterable[str] = (), **values: Any) -> Self:
        note = super().__new__(cls, text)
        note.code, note.columns, note.values = code, tuple(columns), values
        return note

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.code, str(self)


def require_rows(rows: int, least: int, purpose: str, fix: str = "Add rows.", unit: str = "row") -> None:
    """Refuse a table that is too short for a `purpose` such as "a test given 3 columns"."""
    if rows < least:
        raise InputError(f"Too few rows: {purpose} needs {counted(least, unit)}, and the data has {rows:,}. {fix}")
