"""Turns the words of a command line into values."""

import csv
from collections.abc import Callable
from typing import Any

import typer


class Source(str):
    """A file that the command reads, or - for stdin. No output may replace it."""


class Names(tuple[str, ...]):
    """A comma-separated list. As in CSV, double quotes protect a name that holds a comma."""


def names(text: str) -> Names:
    try:
        cells = next(csv.reader([text], skipinitialspace=True))
    except csv.Error:
        raise typer.BadParameter("put double quotes around a name that holds a line break.") from None
    return Names(cell.strip() for cell in cells if cell.strip())


def some_names(text: str) -> Names:
    if not (found := names(text)):
        raise typer.BadParameter(f"{text!r} names no column.")
    return found


def names_or_blank(text: str) -> Names:
    """For options in which '' is a value, and not a list of none."""
    return names(text) or Names([""])


def _number(convert: Callable[[str], Any], what: str) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            return convert(text)
        except ValueError:
            raise typer.BadParameter(f"{text!r} is not {what}.") from None

    return parse


whole = _number(int, "a whole number")
real = _number(float, "a number")


def coerced_directly(params: list[Any]) -> list[Any]:
    """Have each parameter apply its own parser, in place of Typer's validation.

    That validation imports pydantic, which would add a quarter to the time of a small job.
    """
    for param in params:
        param.get_runtime_param = _OwnParser
    return params


class _OwnParser:
    @staticmethod
    def coerce(value: Any, param: Any, ctx: typer.Context) -> Any:
        parse = param.type_descriptor.parameter_info.parser or (lambda word: word)
        if value is None:
            return None
        return [parse(word) for word in value] if param.multiple else parse(value)
