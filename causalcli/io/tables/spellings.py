"""How people write missing cells, numbers and dates. The patterns suit both `re` and polars."""

import re
import unicodedata

MISSING_LABELS = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N"})
"""Missing anywhere. 'None', 'Na' and '-' are not here, since each can be a category."""
MISSING_NUMBERS = frozenset(
    {label.lower() for label in MISSING_LABELS}
    | {"none", "nil", "missing", "n.a.", "-nan", "*", ".", "..", "...", "-", "--", "---", "–", "—"}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
"""Missing among numbers, in lower case."""

CLOCK = r"(?i)(?:^|[T_ ]|, )(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)? ?(?:Z|UTC|GMT)? ?(?:([+-]\d\d):?(\d\d)?)?$"

_DIGITS = r"(?:\d+|[1-9]\d{{0,2}}(?:{0}\d{{3}})+|[1-9]\d?(?:{0}\d\d)+{0}\d{{3}})"


def number_pattern(decimal: str) -> str:
    """A bare number with this decimal mark, whose thousands may be marked by the other one, a blank or a tick."""
    digits = _DIGITS.format("[, ']" if decimal == "." else "[. ']")
    return rf"^[+-]?(?:{digits}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?$"


_NUMBER = {mark: re.compile(number_pattern(mark)) for mark in ".,"}


def decimal_marks(cell: str) -> set[str]:
    """The decimal marks under which this cell is a number."""
    bare = cell.strip("()$€£¥%+-− ").replace("\xa0", " ").replace("\u202f", " ")
    return {mark for mark, pattern in _NUMBER.items() if pattern.match(bare)}


def tidied(text: str) -> str:
    """Without padding, colour codes or unprintable characters, and with accents joined to their letters."""
    if not text.isprintable():
        text = re.sub(r"\x1b\[[0-9;]*m|[\0\ufeff\u200b]", "", text)
    return " ".join(unicodedata.normalize("NFC", text).split())


def folded(label: str) -> str:
    """What the spellings of one level have in common."""
    label = unicodedata.normalize("NFKC", tidied(label)).casefold()
    return label[:-1] if label.endswith(".") and label[-2:-1].isalpha() else label
