"""How people write missing cells, numbers, labels, dates and clocks."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import date
from functools import lru_cache
from math import isnan, nan
from typing import NamedTuple

STORED_GAPS = frozenset({"", "<NA>", "NaN", "nan", "NaT"})
"""What a missing cell becomes when a frame is cast to text. Any other word in a typed file was put there as one."""
MISSING_LABELS = STORED_GAPS | {"?", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N"}
"""Missing anywhere in text. 'None', 'Na' and '-' are not here, since each can be a category."""
_MISSING_NUMBER = re.compile(
    r"[-–—.…·*:?/_#]*|#[a-z/0]+[!?]|: [a-z]{1,3}|\.[a-z]|\\n|[(\[<#]?n[./ ]?[adcv]\.?[)\]>]?|k\. ?a\.|-?nan|nat|"
    r"null|none|nil|missing|suppressed|\([dlsxz]\)|\[[cuxz]\]|(?-i:x)",
    re.IGNORECASE,
)
"""Missing among numbers: bare punctuation, a spreadsheet's errors, and the marks of programs and agencies."""
_LONGEST_MARK = 15

_SIGNS = str.maketrans("−–－’，．％\xa0\u2009\u202f", "---',.%   ", "\0")
_ORNAMENTS = re.compile(r"(?<!\d)[$€£¥] ?| ?[$€£¥](?! ?\d)| ?%(?=\)?$)| (?!bp)[befpru]{1,2}$")
"""Currencies, per cent, and the flags of Eurostat, such as p for provisional."""
_NOT_FINITE = re.compile(r"[+-]?(inf|infinity|nan)", re.IGNORECASE | re.ASCII)
_QUANTITY = re.compile(r"(?:([<≤>≥])=? ?)?(.*?[\d%])([KM](?= ))?\s?((?:[^\W\d]|[°℃])[\w/°·]{0,9})?")
_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_PREFIXES = _MULTIPLES | {"n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3, "c": 1e-2}
_OTHER_UNITS: dict[str, dict[str, float]] = {
    "": _MULTIPLES | {"Mil": 1e6, "B": 1e9, "bn": 1e9, "Bil": 1e9},
    "B": {f"{letter}i{end}": 1024 ** (k + 1) for k, letter in enumerate("KMGT") for end in ("B", "")},
    "s": {"sec": 1.0, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hr": 3600, "hour": 3600}
    | {"d": 86_400, "day": 86_400, "week": 604_800, "month": 2_629_746, "year": 31_556_952},
}

_CLOCK = re.compile(
    r"(?:^|[T_ ])(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)? ?(?:Z|UTC|GMT)? ?"
    r"(?:([+-])(\d\d):?(\d\d)?)?(?: \(.*\))?$",
    re.IGNORECASE,
)
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: k + 1 for k, name in enumerate(_MONTHS.split()) for size in (3, 4, 9)}
_PARTS = {
    "Y": r"(?P<year>[12]\d{3})",
    "y": r"(?P<year>[12]\d{3}|\d\d)",
    "M": r"(?P<month>\d\d?)",
    "N": r"(?P<name>[a-z]{3,9})\.?",
    "D": r"(?P<day>\d\d?)(?:st|nd|rd|th)?",
    "A": r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?",
    "_": r"[-/. ]",
}
_EITHER_WAY = "D[-/]M[-/]y"
_FORMS = (
    "Y_M_D",
    _EITHER_WAY,
    r"D\. ?M\. ?y",
    r"AD\.?_?N,?_?y",
    "AN_D,?_y",
    "Y_N(?:_D)?",
    r"Y(?:[-/](?=\d\d)|-?m)M",
    "M/Y",
    "N,?_?Y",
    r"N-(?P<year>\d\d)",
    "Y[-/. :]?q(?P<quarter>[1-4])",
    "q(?P<quarter>[1-4])_?Y",
    r"Y-?w(?P<week>\d\d)",
)


def _spelling(decimal: str, thousands: str) -> tuple[re.Pattern[str], dict[int, int | None]]:
    """The pattern of a number, and what makes it plain. Indians group by twos, and Fortran's exponent is a D."""
    mark = f"[{thousands}]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:{mark}\d\d)+{mark}\d{{3}}"
    pattern = rf"[+-]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+|[dD][+-]\d+)?"
    return re.compile(pattern), str.maketrans(f"{decimal}dD", ".ee", thousands)


_SPELLINGS = {".": _spelling(".", ", '"), ",": _spelling(",", ". '")}


def number(word: str, decimal: str) -> float | None:
    """What an unpadded word stands for under this decimal mark, or None if it is no number."""
    pattern, plain = _SPELLINGS[decimal]
    if not pattern.fullmatch(word):
        word = _ORNAMENTS.sub("", word.translate(_SIGNS))
        if word.startswith("(") and word.endswith(")"):
            word = f"-{word[1:-1]}"
        elif word.endswith("-"):
            word = f"-{word[:-1]}"
        if not pattern.fullmatch(word):
            return float(word) if _NOT_FINITE.fullmatch(word) else None
    return float(word.translate(plain))


def decimal_marks(word: str) -> set[str]:
    """The decimal marks under which this word is a number."""
    return {mark for mark in _SPELLINGS if number(word, mark) is not None}


class Quantity(NamedTuple):
    value: float
    unit: str = ""
    is_limit: bool = False

    def of(self, unit: str) -> float | None:
        """None where it does not convert. A bare number is in any unit but m: beside 500m, 2 may be 2,000."""
        own, other = _bases(self.unit), _bases(unit)
        bare = 1 if not self.unit and (unit != "m" or not self.value) else None
        size = next((size / other[base] for base, size in own.items() if base in other), bare)
        return size and size * self.value


def quantity(word: str, decimal: str) -> Quantity | None:
    """A number, maybe with a unit (118 ms) or as a limit. What lies under a limit is taken to be half of it."""
    if (value := number(word, decimal)) is not None:
        return Quantity(value)
    if not (parts := _QUANTITY.fullmatch(word)) or (value := number(parts[2], decimal)) is None:
        return None
    value *= _MULTIPLES.get(parts[3], 1) / (2 if parts[1] in ("<", "≤") and value > 0 else 1)
    return Quantity(value, parts[4] or "", bool(parts[1]))


@lru_cache
def _bases(unit: str) -> dict[str, float]:
    """Its size in each unit of which it may be a multiple."""
    unit = unit.removesuffix("s") if len(unit) > 2 and "/" not in unit else unit
    named = {base: sizes[unit] for base, sizes in _OTHER_UNITS.items() if unit in sizes}
    prefixed = {unit[len(p) :]: size for p, size in _PREFIXES.items() if unit.startswith(p) and unit != p}
    return {unit: 1.0} | (named if unit.endswith(("iB", "i")) and named else named | prefixed)


def blanks(missing: Iterable[str]) -> Callable[[str], bool]:
    """Tells the words for a missing number, the user's own included."""
    own = {code.strip().lower() for code in missing}
    return lambda word: bool(_MISSING_NUMBER.fullmatch(word)) or word.lower() in own


def present(words: Iterable[str], missing: tuple[str, ...]) -> list[str]:
    """Each word without its padding, and empty if it means a missing number."""
    is_blank = blanks(missing)
    longest = max([_LONGEST_MARK, *map(len, missing)])  # This spares time stamps the test.
    return ["" if len(word) <= longest and is_blank(word) else word for word in map(str.strip, words)]


def tidied(text: str) -> str:
    """Without padding, colour codes or unprintable characters, and with accents joined to their letters."""
    if not text.isprintable():
        text = re.sub(r"\x1b\[[0-9;]*m|[\0\ufeff\u200b]", "", text)
    return " ".join(unicodedata.normalize("NFC", text).split())


def folded(label: str) -> str:
    """What the spellings of one level have in common."""
    label = unicodedata.normalize("NFKC", tidied(label)).casefold()
    return label[:-1] if label.endswith(".") and label[-2:-1].isalpha() else label


def days_since_1970(text: str, last_year: int = 2049) -> tuple[float, float]:
    """The day read day-first and read month-first; NaN where that gives no date. No text, as of a bare clock, is 0.

    A year of two digits lies in the hundred that end with `last_year`.
    """
    if not text:
        return 0, 0
    for form in _FORMS if any(map(str.isdigit, text)) else ():
        if match := _pattern(form).fullmatch(text.lower()):
            parts = match.groupdict()
            swapped = parts | {"day": parts["month"], "month": parts["day"]} if form == _EITHER_WAY else parts
            return _day(parts, last_year), _day(swapped, last_year)
    return nan, nan


def date_and_seconds(word: str) -> tuple[str, float]:
    """What stands before the clock, if there is one, and its seconds after midnight: in UTC where a zone is given."""
    if (colon := word.find(":")) < 0:
        return word, 0
    # Clocks repeat far more than whole stamps do. One starts with a separator and two digits, at most.
    length, seconds = _clock(word[colon - 3 :] if colon > 3 else word)
    return word[:-length].removesuffix(",") if length else word, seconds


@lru_cache(maxsize=2**17)
def _clock(text: str) -> tuple[int, float]:
    """The length of the clock that ends this text, and its seconds."""
    if not (clock := _CLOCK.search(text)):
        return 0, 0
    hour, minute, second, half, sign, zone_hours, zone_minutes = clock.groups()
    minutes = 60 * (int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)) + int(minute)
    if sign:
        minutes -= int(f"{sign}1") * (60 * int(zone_hours) + int(zone_minutes or 0))
    return len(clock[0]), 60 * minutes + (float(second.replace(",", ".")) if second else 0)


def is_time(word: str) -> bool:
    return bool(word) and not all(map(isnan, days_since_1970(date_and_seconds(word)[0])))


@lru_cache
def _pattern(form: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"[YyMNDA_](?!ear)", lambda part: _PARTS[part[0]], form))


def _day(parts: dict[str, str], last_year: int) -> float:
    year = int(parts["year"])
    if year < 100:
        year = last_year - (last_year - year) % 100
    try:
        if "week" in parts:
            day = date.fromisocalendar(year, int(parts["week"]), 1)
        elif "quarter" in parts:
            day = date(year, 3 * int(parts["quarter"]) - 2, 1)
        else:
            month = _MONTH_NUMBERS[parts["name"]] if "name" in parts else int(parts["month"])
            day = date(year, month, int(parts.get("day") or 1))
    except (KeyError, ValueError):
        return nan
    return (day - date(1970, 1, 1)).days
