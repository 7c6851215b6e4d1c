"""Users' text and our figures, as every format shows them."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from causalcli.errors import InputError, listed
from causalcli.results import Edge, Node

# What a terminal would obey and not show (controls, changes of writing direction), and what UTF-8 or XML cannot hold.
UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """The text with each unsafe character spelt out, as `\\x1b`."""
    return UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def has_controls(text: str) -> bool:
    """Whether it has unsafe characters other than tabs and line breaks."""
    return bool(UNSAFE.search(re.sub(r"\t|\r?\n", "", text)))


def refuse_names(names: Iterable[str], unfit: Callable[[str], object], rule: str) -> None:
    """Refuse the names that a format would mangle."""
    if bad := [name for name in dict.fromkeys(names) if unfit(name)]:
        raise InputError(f"Cannot write {listed(bad)}: {rule}. Rename the column, or choose json or dot.")


def group_title(by: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in by.items())


def sign_of(edge: Edge) -> int:
    """1 for a rising link, -1 for a falling one, 0 where it is neither or unknown."""
    weight = edge.weight or 0
    return edge.sign or (weight > 0) - (weight < 0)


def signed_strength(edge: Edge) -> str:
    if edge.strength is None:
        return ""
    return f"{('', '+', '-')[sign_of(edge)]}{abs(edge.strength):.2f}"


def figure(value: float) -> str:
    """A weight or statistic, short enough to read at a glance."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:#.3g}".rstrip(".")


def stability_of(edge: Edge) -> float | None:
    return edge.extra.get("stability")


def traits(node: Node) -> list[str]:
    """What is special about a node, in words."""
    role: list[str] = [] if node.role == "observed" else [node.role]
    return role + [flag for flag in ("changing", "selected") if node.extra.get(flag) is True]
