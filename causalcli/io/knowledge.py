"""Background knowledge from a file: TOML, or Tetrad's knowledge format."""

import csv
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import permutations, product
from pathlib import Path
from typing import Any, NamedTuple

from causalcli.errors import InputError
from causalcli.io.side_files import side_file
from causalcli.results import Knowledge

Pair = tuple[str, str]
SECTIONS = ("addtemporal", "tierstructure", "forbiddirect", "requiredirect", "forbiddengroup", "requiredgroup")
EXAMPLES = {"tiers": '[["a"], ["b", "c"]]', "forbidden": '[["cause", "effect"]]', "required": '[["cause", "effect"]]'}


class Line(NamedTuple):
    number: int
    text: str


def read_knowledge(path: str | Path) -> Knowledge:
    """The content tells the format. Names are not yet checked against any table."""
    with side_file(path, "knowledge") as text:
        numbered = (Line(number, line.strip()) for number, line in enumerate(text.splitlines(), 1))
        lines = [line for line in numbered if line.text and not line.text.startswith(("#", "//"))]
        if not lines:
            raise InputError(f"it states nothing. Add a line such as tiers = {EXAMPLES['tiers']}")
        is_tetrad = lines[0].text.lower().startswith(("/knowledge", *SECTIONS)) and "=" not in lines[0].text
        return _from_tetrad(lines) if is_tetrad else _from_toml(text)


def _suggestion(word: str, choices: Sequence[str]) -> str:
    close = get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Use {', '.join(choices)}"


def _from_toml(text: str) -> Knowledge:
    try:
        document = tomllib.loads(text)
    except ValueError as error:
        raise InputError(
            f"it is not valid TOML: {error}. Write it like tiers = {EXAMPLES['tiers']}, "
            "or start Tetrad's format with /knowledge"
        ) from None
    for key in document:
        if key not in EXAMPLES:
            raise InputError(f"there is no key {key!r}. {_suggestion(key, list(EXAMPLES))}")
    return Knowledge(**{key: _lists(key, value) for key, value in document.items()})


def _lists(key: str, value: Any) -> Any:
    entries: list[Any] = value if isinstance(value, list) else [value]
    for entry in entries:
        are_names = isinstance(entry, list) and all(isinstance(name, str) for name in entry)
        if not are_names or (key != "tiers" and len(entry) != 2):
            shape = "lists" if key == "tiers" else "pairs"
            raise InputError(f"{key!r} takes {shape} of quoted names, as in {key} = {EXAMPLES[key]}, not {entry!r:.60}")
    return tuple(map(tuple, value))


def _from_tetrad(lines: list[Line]) -> Knowledge:
    has_header = lines[0].text.lower().startswith("/knowledge")
    commas = has_header and "comma" in lines[0].text.lower()
    tier_lines: list[Line] = []
    forbidden: list[Pair] = []
    required: list[Pair] = []
    for section, body in _sections(lines[has_header:]):
        if section == "addtemporal":
            tier_lines += body
        elif section == "tierstructure":  # A further ordering, which forbids its own backward edges.
            tiers, flagged = _tiers(body, commas)
            forbidden += flagged
            forbidden += [pair for k, tier in enumerate(tiers) for early in tiers[:k] for pair in product(tier, early)]
        else:
            pairs = _group_pairs(body, commas) if section.endswith("group") else [_pair(line, commas) for line in body]
            (forbidden if section.startswith("forbid") else required).extend(pairs)
    tiers, flagged = _tiers(tier_lines, commas)
    return Knowledge(tiers, tuple(dict.fromkeys(forbidden + flagged)), tuple(dict.fromkeys(required)))


def _sections(lines: Sequence[Line]) -> list[tuple[str, list[Line]]]:
    sections: list[tuple[str, list[Line]]] = []
    for line in lines:
        word = line.text.split()[0].lower()
        if line.text.lower() in SECTIONS or word == "tierstructure":
            sections.append((word, []))
        elif not sections or (line.text.isalpha() and get_close_matches(word, SECTIONS, cutoff=0.85)):
            raise InputError(
                f"line {line.number}: there is no section {line.text!r:.40}. {_suggestion(word, SECTIONS)}"
            )
        else:
            sections[-1][1].append(line)
    return sections


def _names(text: str, commas: bool) -> list[str]:
    try:
        row = next(csv.reader([text.replace("\t", " ")], delimiter="," if commas else " ", skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"{text!r:.40} is not a list of names ({error})") from None
    return [name.strip() for name in row if name.strip()]


def _pair(line: Line, commas: bool) -> Pair:
    names = _names(line.text, commas)
    if len(names) != 2:
        raise InputError(f"line {line.number} must name one cause and one effect, not {line.text!r:.60}")
    return names[0], names[1]


def _group_pairs(body: Sequence[Line], commas: bool) -> list[Pair]:
    if len(body) % 2:
        raise InputError(f"the causes on line {body[-1].number} need a line of effects after them")
    groups = [_names(line.text, commas) for line in body]
    return [(a, b) for k in range(0, len(groups), 2) for a, b in product(groups[k], groups[k + 1]) if a != b]


def _tiers(body: Sequence[Line], commas: bool) -> tuple[tuple[tuple[str, ...], ...], list[Pair]]:
    """The tiers in order, and the edges that their flags forbid."""
    members: defaultdict[int, list[str]] = defaultdict(list)
    flags: defaultdict[int, str] = defaultdict(str)
    for line in body:
        if not (match := re.fullmatch(r"(\d{1,9})([*-]*)(?:[\s,]+(.*))?", line.text)):
            raise InputError(f"line {line.number} must start with the tier's number, as in '1 a b'")
        members[int(match[1])] += _names(match[3] or "", commas)
        flags[int(match[1])] += match[2]
    tiers = {number: tuple(dict.fromkeys(members[number])) for number in sorted(members) if members[number]}
    return tuple(tiers.values()), list(_flagged(tiers, flags))


def _flagged(tiers: dict[int, tuple[str, ...]], flags: dict[int, str]) -> Iterator[Pair]:
    """`*` forbids edges within the tier; `-` lets it cause only the next."""
    for number, names in tiers.items():
        if "*" in flags[number]:
            yield from permutations(names, 2)
        if "-" in flags[number]:
            yield from product(names, [name for later, tier in tiers.items() if later > number + 1 for name in tier])
