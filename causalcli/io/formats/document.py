"""A result as the plain lists and dictionaries of its JSON, and these as text: with groups, JSON Lines."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

from causalcli.errors import InputError
from causalcli.io.formats.text import UNSAFE
from causalcli.io.side_files import without_repeats
from causalcli.results import Graph, Result

VERSION = 1
DIGITS = 6
Json = dict[str, Any]

_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False)
_VALUE = re.compile(r"\S")


class Stored(float):
    """A number that was read from a file, and so is written again whole."""

    def __init__(self, text: object) -> None:
        if not math.isfinite(self):
            raise ValueError(f"{text} is not a finite number")


DECODER = json.JSONDecoder(parse_float=Stored, parse_constant=Stored, object_pairs_hook=without_repeats)


def document(result: Result) -> Json:
    """Our own figures are rounded, so that the last bits of a computation never change the bytes."""
    result = replace(result, picture=None)
    if not isinstance(result, Graph):
        return {"format": VERSION, **plain(result), **_asked(result)}
    about = {"format": VERSION, "kind": result.kind} | plain(replace(result, nodes=(), edges=(), extra={}))
    del about["nodes"], about["edges"]
    if not result.command:
        del about["command"]
    about |= _asked(result) | {key: plain(value) for key, value in result.extra.items() if key not in about}
    nodes, edges = plain(result.nodes), plain(result.edges)
    return {"directed": True, "multigraph": True, "graph": about, "nodes": nodes, "edges": edges}


def _asked(result: Result) -> Json:
    """Options and groups are the user's own numbers, so they keep every digit."""
    asked = {"settings": result.settings, "by": result.by}
    return {key: plain(value, digits=17) for key, value in asked.items() if value is not None}


def plain(value: Any, digits: int = DIGITS) -> Any:
    """Records become dictionaries without their None fields and with their `extra` keys; NaN becomes None."""
    if value is None or isinstance(value, str | int | Stored):
        return value
    if isinstance(value, float):
        return float(f"{value:.{digits}g}") + 0.0 if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): plain(each, digits) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each, digits) for each in value]
    if is_dataclass(value):
        record = {field.name: plain(getattr(value, field.name), digits) for field in fields(value)}
        extra = record.pop("extra", {})
        record = {key: each for key, each in record.items() if each is not None}
        return record | {key: each for key, each in extra.items() if key not in record}
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        return plain(value.tolist(), digits)
    return str(value)  # a date that names a group


def write_json(results: Sequence[Result]) -> str:
    lines = len(results) > 1 or results[0].by is not None
    return "".join((one_line if lines else _spread)(document(result)) + "\n" for result in results)


def one_line(value: Any) -> str:
    """Strict JSON, with letters as they are and every control character escaped."""
    return UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", _ENCODER.encode(value))


def _spread(record: Json) -> str:
    """A line for each key, node and edge: easy to read, to edit and to diff."""

    def laid_out(value: Any) -> str:
        if value and isinstance(value, dict):
            items, brackets = [f"{one_line(key)}: {one_line(each)}" for key, each in value.items()], "{}"
        elif value and isinstance(value, list) and isinstance(value[0], dict):
            items, brackets = [one_line(each) for each in value], "[]"
        else:
            return one_line(value)
        return f"{brackets[0]}\n    " + ",\n    ".join(items) + f"\n  {brackets[1]}"

    return "{\n" + ",\n".join(f"  {one_line(key)}: {laid_out(value)}" for key, value in record.items()) + "\n}"


def read_json(text: str) -> list[Any]:
    """Values one after another, on a line each or not, or in one array."""
    documents, position = [], 0
    while start := _VALUE.search(text, position):
        try:
            value, position = DECODER.raw_decode(text, start.start())
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"it is not valid JSON ({error})") from None
        documents += value if isinstance(value, list) else [value]
    return documents
