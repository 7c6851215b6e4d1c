"""JSON; with groups, JSON Lines."""

import json
import re
from collections.abc import Sequence
from typing import Any

from causalcli.errors import InputError
from causalcli.io.formats.document import Json, document, stored
from causalcli.io.formats.text import UNSAFE
from causalcli.results import Result

DECODER = json.JSONDecoder(parse_float=stored, parse_constant=stored)
_SPACE = re.compile(r"\s*")


def write(results: Sequence[Result]) -> str:
    lines = len(results) > 1 or results[0].by is not None
    return "".join((one_line if lines else _spread)(document(result)) + "\n" for result in results)


def one_line(value: Any) -> str:
    """Strict JSON, with letters as they are and every control character escaped."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    return UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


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


def read(text: str) -> list[Any]:
    """Values one after another, on a line each or not, or in one array."""
    documents, position = [], len(text) - len(text.lstrip())
    while position < len(text):
        try:
            value, position = DECODER.raw_decode(text, position)
        except ValueError as error:
            raise InputError(f"it is not valid JSON ({error})") from None
        documents += value if isinstance(value, list) else [value]
        if space := _SPACE.match(text, position):
            position = space.end()
    return documents
