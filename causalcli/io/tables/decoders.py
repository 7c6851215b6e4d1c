"""Decides whether cells are numbers, labels, times or free text, and turns each kind into floats."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from causalcli.arrays import Floats
from causalcli.io.tables.columns import Decoder, StrayCell, without_codes
from causalcli.io.tables.dates import is_time
from causalcli.io.tables.numbers import parse_numbers, present
from causalcli.io.tables.sheet import Sheet
from causalcli.io.tables.spellings import MISSING_LABELS, MISSING_NUMBERS, folded, tidied
from causalcli.io.tables.times import Stamps, Times
from causalcli.io.tables.vocabulary import Vocabulary
from causalcli.table import Column, Recoding, looked_up

_FEW_LEVELS = 12
_FEW_CELLS = 100
_DIGIT = re.compile(r"\d")


def choose(cells: pl.Series, name: str, missing: tuple[str, ...], sheet: Sheet) -> Decoder:
    if cells.dtype.is_decimal() or cells.dtype in (pl.Duration, pl.Null):
        return Numbers(missing, ".")
    if cells.dtype.is_temporal():
        return Stamps()
    if _is_opaque(cells):
        return Labels(missing, most=0)
    text = cells.cast(pl.String)
    if only_words(text.head(20)) and only_words(distinct := text.unique()):
        is_blank = all(word is None or word.strip().lower() in MISSING_NUMBERS for word in distinct)
        return Numbers(missing, ".") if is_blank else Labels(missing)
    if sheet.decimal != "," and text.cast(pl.Float64, strict=False).null_count() == text.null_count():
        return Numbers(missing, ".")
    text = present(text, missing).drop_nulls()
    if _are_times(text):
        return Times(missing)
    decimal = _decimal_mark(text, name, sheet)
    return Numbers(missing, decimal) if _are_numbers(text, decimal) else Labels(missing)


def only_words(text: pl.Series) -> bool:
    """Whether no cell has a digit."""
    return not _DIGIT.search("".join(filter(None, text.to_list())))


def _is_opaque(cells: pl.Series) -> bool:
    return cells.dtype.is_nested() or cells.dtype.is_extension() or cells.dtype in (pl.Binary, pl.Object)


def _written(cells: pl.Series) -> pl.Series:
    """Cells of any type as text."""
    if _is_opaque(cells):
        return pl.Series([None if cell is None else str(cell) for cell in cells.to_list()], dtype=pl.String)
    if cells.dtype.is_temporal():
        return cells.dt.to_string().str.replace(r"\.0+($|[+-])", "${1}")
    return cells if cells.dtype == pl.String else cells.cast(pl.String)


def _are_times(text: pl.Series) -> bool:
    distinct = text.unique().sort()
    probes = distinct.gather_every(len(distinct) // 40 + 1)
    return sum(map(is_time, probes)) > 0.7 * len(probes)


def _decimal_mark(text: pl.Series, name: str, sheet: Sheet) -> str:
    """The mark under which most cells are numbers; where 1,234 fits either, the one that the file uses."""
    if sheet.decimal != "," and not text.str.contains(",", literal=True).any():
        return "."
    point, comma = (parse_numbers(text, mark) for mark in ".,")
    if point.count() != comma.count():
        return "." if point.count() > comma.count() else ","
    if sheet.decimal or point.equals(comma):
        return sheet.decimal or "."
    marked = text.str.contains(",", literal=True)
    decimal, example = "," if marked.all() else ".", text.filter(marked).sort()[0]
    role = "a decimal mark" if decimal == "," else "a thousands mark"
    sheet.warnings.append(f"Took the comma in column {name!r}, as in {example!r}, for {role}.")
    return decimal


def _are_numbers(text: pl.Series, decimal: str) -> bool:
    """Whether the words among these cells, if any, are slips in a column of numbers."""
    is_number = parse_numbers(text, decimal).is_not_null()
    numbers, words = text.filter(is_number), text.filter(~is_number)
    if words.is_empty():
        return True
    different_numbers, different_words = numbers.n_unique(), words.n_unique()
    is_scale = different_numbers + different_words <= _FEW_LEVELS and len(words) >= max(3, len(text) / 100)  # 1, 2, 3+
    is_code = different_words > _FEW_LEVELS and len(words) > len(text) / 10  # 5121, C5122
    return not (is_scale or is_code) and (different_numbers >= different_words or len(words) < len(text) / 10)


class Numbers:
    def __init__(self, missing: tuple[str, ...], decimal: str) -> None:
        self._missing, self._decimal = missing, decimal

    def decode(self, cells: pl.Series) -> Floats:
        if cells.dtype == pl.Duration:
            return Stamps().decode(cells)
        if cells.dtype.is_numeric():
            return without_codes(cells.cast(pl.Float64).to_numpy(), self._missing)
        text = cells.cast(pl.String)
        numbers = text.cast(pl.Float64, strict=False)
        if self._decimal == "," or numbers.null_count() > text.null_count():
            text = present(text, self._missing)
            numbers = parse_numbers(text, self._decimal)
        if numbers.null_count() > text.null_count():
            position = (numbers.is_null() & text.is_not_null()).arg_true()[0]
            raise StrayCell(position, text[position])
        return without_codes(numbers.to_numpy(), self._missing)

    def finish(self, column: Column) -> tuple[Column, Recoding | None]:
        return column, None


class Labels:
    """A category, or free text once it has more than `most` different values."""

    MOST = 10_000

    def __init__(self, missing: tuple[str, ...], most: int | None = MOST) -> None:
        self._missing, self._most, self._vocabulary = missing, most, Vocabulary()
        self._is_text = most == 0

    def decode(self, cells: pl.Series) -> Floats:
        if not self._is_text:
            text = _written(cells)
            if len(text) <= _FEW_CELLS:
                return self._vocabulary.numbered(text)
            distinct = text.unique().drop_nulls()
            if max(len(distinct), len(self._vocabulary)) <= (self._most or np.inf):
                return self._vocabulary.encode(text, distinct)
        self._is_text = True
        return np.where(cells.is_null().to_numpy(), np.nan, 0.0)

    def finish(self, column: Column) -> tuple[Column, Recoding | None]:
        if self._is_text or len(self._vocabulary) > (self._most or np.inf):
            return replace(column, kind="text"), None
        codes = set(map(_identity, self._missing))
        words = [tidied(word) for word in self._vocabulary.words]
        identities = [None if word in MISSING_LABELS or (it := _identity(word)) in codes else it for word in words]
        return _category(column, words, identities)


class Keys:
    """A column that names groups or times. Two different spellings never become one value."""

    def __init__(self, missing: tuple[str, ...], decimal: str | None) -> None:
        self._missing, self._decimal, self._vocabulary = missing, decimal or ".", Vocabulary()

    def decode(self, cells: pl.Series) -> Floats:
        return self._vocabulary.encode(_written(cells).str.strip_chars())

    def finish(self, column: Column) -> tuple[Column, Recoding | None]:
        words = self._vocabulary.words
        text = present(pl.Series(words, dtype=pl.String), self._missing)
        numbers = parse_numbers(text, self._decimal)
        is_exact = numbers.n_unique() == text.n_unique() and not (numbers.abs() >= 2**53).any()
        if numbers.count() == text.count() > 0 and is_exact and not text.str.contains(r"^0\d").any():
            return column, partial(looked_up, numbers.to_numpy())
        if _are_times(text.drop_nulls()):
            times = Times(self._missing)
            held = times.decode(text)
            timed, recode = times.finish(column)
            seconds = recode(held) if recode else held
            written = {second: word for second, word in zip(seconds.tolist(), words, strict=True) if second == second}
            if len(written) == text.count():
                return replace(timed, written=written), partial(looked_up, seconds)
        absent = {"", *self._missing}
        return _category(column, words, [None if word in absent else (*_identity(word), word) for word in words])


Identity = tuple[float | str, ...]


def _identity(label: str) -> Identity:
    """Equal for the spellings of one level, and sorts numbers by size before words."""
    if re.fullmatch(r"-?\d{1,99}(\.0*)?", label):
        return 0, int(label.partition(".")[0])
    return (0, float(label)) if re.fullmatch(r"-?\d*\.\d+", label) else (1, folded(label))


def _category(column: Column, words: list[str], identities: list[Identity | None]) -> tuple[Column, Recoding]:
    """Levels in sorted order, each under the first of its spellings in that order."""
    spellings: dict[Identity, str] = {}
    for identity, word in sorted(pair for pair in zip(identities, words, strict=True) if pair[0] is not None):
        spellings.setdefault(identity or (), word)
    positions: dict[Identity | None, float] = {identity: k for k, identity in enumerate(spellings)}
    lookup = np.array([positions.get(identity, np.nan) for identity in identities], dtype=float)
    return replace(column, kind="category", levels=tuple(spellings.values())), partial(looked_up, lookup)
