"""The small files that come beside the data: knowledge, clusters and variances, and the text of a graph.

The content tells the format. Names are not yet checked against any table.
"""

import csv
import json
import math
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import permutations, product
from os import PathLike, fspath
from pathlib import Path
from typing import Any, NamedTuple

from causalcli.errors import InputError
from causalcli.limits import SIDE_FILE_BYTES
from causalcli.results import Knowledge

_CODE_FENCE = re.compile(r"^```\w*(?=\r?$)", re.MULTILINE)
ENCODINGS = ["utf_8", "utf_16", "cp1252"]

Pair = tuple[str, str]
TETRAD_SECTIONS = ("addtemporal", "tierstructure", "forbiddirect", "requiredirect", "forbiddengroup", "requiredgroup")
KNOWLEDGE_EXAMPLES = {
    "tiers": '[["a"], ["b", "c"]]',
    "forbidden": '[["cause", "effect"]]',
    "required": '[["cause", "effect"]]',
    "randomized": '["a"]',
}

CLUSTER_FORMS = 'Write {"factor": ["a", "b"]}, or lines such as: factor =~ a + b'
_QUOTED = r"`[^`\n]*`"
# Lines with lavaan's other operators are passed over, but not a mistyped `~=` nor the `<~` of a composite.
_OPERATOR = re.compile(r"(?<!<)~(?! ?=)|:=|==|<(?!~)|>|\|")
_ASSIGNMENT = re.compile(r"""[\w.]\s*(?:<-|=)\s*(['"])(.*?)\1""", re.DOTALL)

VARIANCE_EXAMPLE = '{"weight": 0.25, "height": 1.5}'


@contextmanager
def side_file(source: str | Path, what: str) -> Iterator[str]:
    """Give the text of a file, or of stdin for "-". An InputError inside the block gains the file's name."""
    try:
        yield _text(source)
    except (InputError, OSError, UnicodeError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else getattr(error, "strerror", error)
        name = "standard input" if source == "-" else repr(str(source))
        raise InputError(f"Cannot read {what} from {name}: {cause}{'' if str(cause).endswith('?') else '.'}") from None


def without_repeats(entries: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object. Of two values under one key, `json` would drop the first in silence."""
    found = dict(entries)
    for key, value in entries if len(found) < len(entries) else ():
        if value != found[key]:
            raise InputError(f"it gives {key!r} two values. Keep one")
    return found


def _json(text: str, form: str, pairs: Any = without_repeats, **hooks: Any) -> Any:
    try:
        return json.loads(text, object_pairs_hook=pairs, **hooks)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno} is not valid JSON ({error.msg}). {form}") from None


def _text(source: str | Path) -> str:
    if source == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("nothing is piped in. Pipe it in, or name a file")
        data = sys.stdin.buffer.read(SIDE_FILE_BYTES + 1)
    else:
        with Path(source).open("rb") as file:
            data = file.read(SIDE_FILE_BYTES + 1)
    if len(data) > SIDE_FILE_BYTES:
        raise InputError(f"it is over {SIDE_FILE_BYTES >> 20} MB. Is it the data, given in the wrong place?")
    if not (encoding := encoding_of(data)):
        raise InputError("it is not text. Save it as UTF-8")
    return _CODE_FENCE.sub("", data.decode(encoding).removeprefix("\N{BYTE ORDER MARK}"))


def encoding_of(data: bytes) -> str | None:
    """None where the bytes are not text. Ranking by how natural it reads would garble symbols in valid UTF-8."""
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=10, preemptive_behaviour=False)
    return min((name for match in matches for name in match.could_be_from_charset), key=ENCODINGS.index, default=None)


class Line(NamedTuple):
    number: int
    text: str


def read_knowledge(source: object) -> Knowledge:
    """A file in TOML or in Tetrad's format, or a dict with the keys of that TOML."""
    if not isinstance(source, str | PathLike):
        try:
            return _knowledge(source)
        except InputError as error:
            raise InputError(f"Cannot use the knowledge: {error}{'' if str(error).endswith('?') else '.'}") from None
    with side_file(fspath(source), "knowledge") as text:
        numbered = (Line(number, line.strip()) for number, line in enumerate(text.splitlines(), 1))
        lines = [line for line in numbered if line.text and not line.text.startswith(("#", "//"))]
        if not lines:
            raise InputError(f"it states nothing. Add a line such as tiers = {KNOWLEDGE_EXAMPLES['tiers']}")
        is_tetrad = lines[0].text.lower().startswith(("/knowledge", *TETRAD_SECTIONS)) and "=" not in lines[0].text
        return _tetrad_knowledge(lines) if is_tetrad else _knowledge(_toml(text))


def _suggestion(word: str, choices: Collection[str]) -> str:
    close = get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Use {', '.join(choices)}"


def _toml(text: str) -> object:
    import tomllib

    try:
        return tomllib.loads(text)
    except ValueError as error:
        forms = f"Write it like tiers = {KNOWLEDGE_EXAMPLES['tiers']}, or start Tetrad's format with /knowledge"
        raise InputError(f"it is not valid TOML: {error}. {forms}") from None


def _knowledge(document: object) -> Knowledge:
    if not isinstance(document, Mapping):
        raise InputError(f"it is no path and no dict, such as {{'tiers': {KNOWLEDGE_EXAMPLES['tiers']}}}")
    for key in document:
        if key not in KNOWLEDGE_EXAMPLES:
            raise InputError(f"there is no key {key!r}. {_suggestion(str(key), KNOWLEDGE_EXAMPLES)}")
    return Knowledge(**{key: _lists(key, value) for key, value in document.items()})


def _lists(key: str, value: Any) -> Any:
    flat = key == "randomized"
    entries = value if isinstance(value, list | tuple) and not flat else [value]
    for entry in entries:
        are_names = isinstance(entry, list | tuple) and all(isinstance(name, str) for name in entry)
        shape = {"tiers": "lists", "randomized": "a list"}.get(key, "pairs")
        if not are_names or (shape == "pairs" and len(entry) != 2):
            example = f"{key} = {KNOWLEDGE_EXAMPLES[key]}"
            raise InputError(f"{key!r} takes {shape} of quoted names, as in {example}, not {entry!r:.60}")
    return tuple(value if flat else map(tuple, value))


def _tetrad_knowledge(lines: list[Line]) -> Knowledge:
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
        if line.text.lower() in TETRAD_SECTIONS or word == "tierstructure":
            sections.append((word, []))
        elif not sections or (line.text.isalpha() and get_close_matches(word, TETRAD_SECTIONS, cutoff=0.85)):
            fix = _suggestion(word, TETRAD_SECTIONS)
            raise InputError(f"line {line.number}: there is no section {line.text!r:.40}. {fix}")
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
    """The tiers in order, and what their flags forbid: `*` edges within a tier, `-` those past the next."""
    members: defaultdict[int, list[str]] = defaultdict(list)
    flags: defaultdict[int, str] = defaultdict(str)
    for line in body:
        if not (match := re.fullmatch(r"(\d{1,9})([*-]*)(?:[\s,]+(.*))?", line.text)):
            raise InputError(f"line {line.number} must start with the tier's number, as in '1 a b'")
        members[int(match[1])] += _names(match[3] or "", commas)
        flags[int(match[1])] += match[2]
    tiers = {number: tuple(dict.fromkeys(members[number])) for number in sorted(members) if members[number]}
    forbidden: list[Pair] = []
    for number, names in tiers.items():
        if "*" in flags[number]:
            forbidden += permutations(names, 2)
        if "-" in flags[number]:
            forbidden += product(names, [name for later, tier in tiers.items() if later > number + 1 for name in tier])
    return tuple(tiers.values()), forbidden


def read_clusters(path: str | Path) -> Mapping[str, tuple[str, ...]]:
    """Which items measure which factor: JSON, or lavaan's model syntax."""
    with side_file(path, "clusters") as text:
        text = "\n".join("" if line.startswith(("//", "```")) else line for line in map(str.strip, text.splitlines()))
        is_json = text.lstrip().startswith(("{", "["))
        clusters: dict[str, list[str]] = {}
        for factor, items in _json_clusters(text) if is_json else _lavaan_clusters(text):
            clusters.setdefault(factor, []).extend(items)
        if not clusters:
            raise InputError(f"it names no factor. {CLUSTER_FORMS}")
        return {factor: tuple(dict.fromkeys(items)) for factor, items in clusters.items()}


def _json_clusters(text: str) -> Iterator[tuple[str, Iterable[str]]]:
    # Pairs, since a dict would silently drop the first of two entries for one factor.
    document = _json(text, CLUSTER_FORMS, pairs=tuple)
    if not isinstance(document, tuple):
        raise InputError(f"it is a list, in which the factors have no names. {CLUSTER_FORMS}")
    for factor, items in document:
        if not (factor.strip() and isinstance(items, list) and all(isinstance(item, str) for item in items)):
            raise InputError(f"{factor!r} is not a name with a list of column names in quotes. {CLUSTER_FORMS}")
        yield factor.strip(), map(str.strip, items)


def _lavaan_clusters(text: str) -> Iterator[tuple[str, Iterable[str]]]:
    """Only the measurement lines count: the regressions and covariances of a full model are what is to be found."""
    text = re.sub(rf"({_QUOTED})|[#!].*", lambda match: match[1] or "", text)
    if model := next((match[2] for match in _ASSIGNMENT.finditer(text) if "~" in match[2]), None):
        text = model
    # A formula goes on over a line break that stands beside a plus or after its operator.
    text = re.sub(r"(?<=[+~*])\s*\n|(?<!\n)\n\s*(?=\+)", " ", text.strip().strip("'\""))
    for line in filter(None, map(str.strip, _split(text, r"[;\n]"))):
        sides = _split(line, r"=\s*~")
        if len(sides) == 1 and _OPERATOR.search(line):
            continue
        # 0*x does not load.
        terms = [term for term in _split(sides[-1], r"\+") if not re.match(r"\s*-?[0.]+\s*\*", term)]
        factor, items = _lavaan_name(sides[0]), list(map(_lavaan_name, terms))
        if len(sides) != 2 or not factor or not all(items):
            raise InputError(f"{line[:60]!r} is not a factor with its items. {CLUSTER_FORMS}")
        yield factor, items


def _split(text: str, separator: str) -> list[str]:
    """At each separator outside backquotes."""
    masked = re.sub(_QUOTED, lambda name: "`" * len(name[0]), text)
    cuts = [0, *(end for match in re.finditer(separator, masked) for end in match.span()), len(text)]
    return [text[start:stop] for start, stop in zip(cuts[::2], cuts[1::2], strict=True)]


def _lavaan_name(term: str) -> str:
    """Without what lavaan puts before a name to fix, free or label its loading, as in `NA*x1`."""
    return _split(term, r"\*")[-1].strip().strip("`")


def read_targets(path: str | PathLike[str]) -> Mapping[str, str | list[str]]:
    """The columns that each condition acted on."""
    form = 'Write it as {"control": [], "knock-out": ["a"]}'
    with side_file(fspath(path), "targets") as text:
        found = _json(text, form)
        if isinstance(found, dict) and isinstance(found.get("graph"), dict):  # The truth of `simulate experiments`.
            found = isinstance(model := found["graph"].get("model"), dict) and model.get("targets")
        if not isinstance(found, dict) or not all(isinstance(names, str | list) for names in found.values()):
            raise InputError(f"it does not give each condition a list of columns. {form}")
        return found


def read_variances(path: str | Path) -> Mapping[str, float]:
    """A JSON object from column to error variance. Null is unknown, as if its column were not named."""
    with side_file(path, "variances") as text:
        document = _json(text, f"Write it like {VARIANCE_EXAMPLE}", parse_int=float)
        if not isinstance(document, dict) or not document:
            raise InputError(f"it must give a variance for one column or more, like {VARIANCE_EXAMPLE}")
        variances = {name: value for name, value in document.items() if value is not None}
        for name, value in variances.items():
            if not isinstance(value, float) or not 0 <= value < math.inf:
                rule, shown = "a number, 0 or more and without quotes", json.dumps(value, ensure_ascii=False)
                raise InputError(f"the variance of {name!r} must be {rule}, not {shown:.40}")
        return variances
