"""A result as the plain lists and dictionaries of its JSON."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from causalcli.results import Graph, Result

VERSION = 1
DIGITS = 6
Json = dict[str, Any]


class Stored(float):
    """A number that was read from a file, and so is written again whole."""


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


def stored(text: str) -> Stored:
    """Parse a number; raise ValueError unless it is finite."""
    if not math.isfinite(number := Stored(text)):
        raise ValueError(f"{text} is not a finite number")
    return number
