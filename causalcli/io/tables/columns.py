"""From raw cells to a table: which columns to read, and whether each holds numbers, labels, times or keys."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import blake2b
from math import inf, isinf, isnan
from typing import Any

import numpy as np

from causalcli.arrays import Floats
from causalcli.errors import InputError, Note, listed, refuse_unknown
from causalcli.io.tables import ReadOptions
from causalcli.io.tables.cells import BadCell, Cells, Sheet, TextCells, Words
from causalcli.io.tables.spellings import (
    MISSING_LABELS,
    STORED_GAPS,
    date_and_seconds,
    days_since_1970,
    folded,
    is_time,
    number,
    present,
    quantity,
    tidied,
)
from causalcli.limits import CATEGORY_LABELS
from causalcli.spill import keep
from causalcli.table import Column, Recoding, Table, looked_up, refuse_too_wide

_SMALLEST, _LARGEST = 1e-150, 1e150
"""Beyond these, squares vanish or overflow."""
_FEW_LEVELS = 12
_MANY_VALUES = 24  # More than there are chromosomes beside X and Y.
_PROBED_WORDS = 5000
_EVEN_STEPS = 5
_DAY = 86_400
_SLOT = 2**20
_REGIONS = {"EU", "EMEA", "APAC", "LATAM", "OC"}
"""Beside these, NA is North America."""
_MEANT_CASE = re.compile(r"\b[a-z][A-Z]\b|^(?i:(([a-z])/?\2)+)$")
"""Nobody types mW for MW, or the genotype Aa for AA, by mistake."""

Identity = tuple[float | str, ...]
Scale = dict[str, str]
"""From each level's folded spelling to the user's, lowest level first."""


def assemble(sheet: Sheet, options: ReadOptions) -> Table:
    names = [_name(name) or f"column {k + 1}" for k, name in enumerate(sheet.names)]
    asked = {key: getattr(options, key) for key in ("columns", "exclude", "keys", "categorical")}
    tidy: dict[str, Any] = {key: tuple(filter(None, map(_name, given))) for key, given in asked.items() if given}
    options = replace(options, **tidy)
    unasked = Counter(names if options.columns else ()) - Counter((*options.columns, *options.exclude, *options.keys))
    found = [name for name in unasked if options.also_read(name) and names.count(name) == 1]
    options = replace(options, keys=(*options.keys, *found))
    positions, scales = _chosen(names, options), _parse_scales(options.levels)
    readers = [_ColumnReader(names[k], sheet, options, names[k] not in found) for k in positions]
    verbatim = {k for k, reader in zip(positions, readers, strict=True) if reader.verbatim}

    def batches() -> Iterator[Floats]:
        for chunk in sheet.chunks(positions, verbatim):
            batch = np.empty((len(chunk.places), len(readers)), order="F")
            for k, (reader, cells) in enumerate(zip(readers, chunk.columns, strict=True)):
                batch[:, k] = reader.read(cells, chunk.places)
            yield batch

    source, rows = keep(batches())
    if not rows:
        raise InputError("The table has names but no rows of data. Check the step that wrote it.")
    columns, recodings = zip(*(reader.finish() for reader in readers), strict=True)
    left_out = tuple(sorted(set(names) - {names[k] for k in positions}))
    liberties = sorted(sheet.liberties.items())
    notes = [Note(code, f"In {listed(sorted(at))}, {what}.", at) for (code, what), at in liberties]
    table = Table(columns, rows, source, (*sheet.warnings, *notes), left_out)
    table = _apply_scales(table.recoded({k: recode for k, recode in enumerate(recodings) if recode}), scales)
    _refuse_moments(table)
    # A separator at the end of each line makes a column with neither name nor cells.
    return table.select([k for k, reader in enumerate(readers) if sheet.names[positions[k]] or not reader.is_empty])


def _refuse_moments(table: Table) -> None:
    """A square of numbers that mirrors itself, or has only one half, was computed from the data."""
    numbers = [k for k, column in enumerate(table.columns) if column.kind == "number"]
    if table.rows < 3 or len(numbers) - table.rows not in (0, 1):
        return
    square = table.select(numbers[-table.rows :]).values()
    if (square.diagonal() > 0).all() and not (np.abs(square - square.T) > 1e-3 * np.abs(square)).any():
        raise InputError(
            "The table is a correlation or covariance matrix. Give the data that it was computed from, with a row "
            "for each observation."
        )


def _name(written: str) -> str:
    return written.strip() if written.isascii() and written.isprintable() else tidied(written)


def _chosen(names: list[str], options: ReadOptions) -> list[int]:
    """The positions to read, in the order of the file."""
    # Columns are also chosen by a command's arguments, so a message about them names no option.
    refuse_unknown((*options.columns, *options.keys), known := dict.fromkeys(names))
    refuse_unknown(options.exclude, known, "--exclude")
    refuse_unknown(options.categorical or (), known, "--categorical")
    wanted = (set(options.columns or names) - set(options.exclude)) | set(options.keys)
    positions = [k for k, name in enumerate(names) if name in wanted]
    if not positions:
        raise InputError("No column is left to read. Check the table, --columns and --exclude.")
    refuse_too_wide(len(positions))
    for name, count in Counter(names[k] for k in positions).items():
        if count > 1:
            places = " and ".join(str(k + 1) for k in positions if names[k] == name)
            raise InputError(f"The header repeats the name {name!r}, in columns {places}. Give each its own name.")
    return positions


@dataclass
class Decoder:
    """Turns the cells of a column of known kind into floats, which are final once they have been recoded."""

    missing: tuple[str, ...]
    sheet: Sheet
    decimal: str = "."
    most_labels: float = CATEGORY_LABELS
    known: dict[str, int] = field(default_factory=dict)

    def decode(self, cells: Cells) -> Floats:
        raise NotImplementedError

    def finish(self, column: Column) -> tuple[Column, Recoding | None]:
        return column, None

    def warn(self, code: str, column: Column, what: str) -> None:
        self.sheet.liberties.setdefault((code, what), []).append(column.name)

    def numbered(self, words: Iterable[str]) -> list[float]:
        """The number of each word, which stays the same in every chunk."""
        known = self.known
        return [known.setdefault(word, len(known)) if word else np.nan for word in words]


@dataclass
class Numbers(Decoder):
    unit: str = ""
    has_limits: bool = False
    has_multiples: bool = False
    marks: tuple[str, ...] = ()
    """The column's own words for a missing cell."""

    def plain(self, cells: Cells) -> Floats | None:
        """The cells, if none of them has to be read as a word."""
        values = None if self.unit else cells.numbers(self.decimal)
        self.sheet.gaps.update(cells.gaps)
        return values if values is None or cells.kind != "number" else self._without_codes(values)

    def decode(self, cells: Cells) -> Floats:
        distinct, positions = cells.words
        words = present(distinct, self.missing + self.marks)
        values = [self._value(word) if word else np.nan for word in words]
        if None in values:
            first = int(np.array([value is None for value in values])[positions].argmax())
            wanted = f"a number{f' of {self.unit}' if self.unit else ''}"
            cause = f"{words[positions[first]][:60]!r} is not {wanted}, though others in the column are."
            fix = "Correct it, declare it with --missing, or name the column in --categorical or --exclude."
            raise BadCell(first, f"{cause} {fix}")
        if any(words):
            self.sheet.gaps.update(written.strip() for written, word in zip(distinct, words, strict=True) if not word)
        return cells.words.spread(self._without_codes(np.array(values, float)))

    def _value(self, word: str) -> float | None:
        if not (found := quantity(word, self.decimal)):
            return None
        self.has_limits |= found.is_limit
        self.has_multiples |= bool(found.unit)
        return found.of(self.unit)

    def finish(self, column: Column) -> tuple[Column, None]:
        if self.has_multiples:
            what = f"the cells as numbers of {self.unit}" if self.unit else "a K, M or B after a number as a multiple"
            self.warn("unit", column, f"read {what}")
        if self.marks:
            self.warn("missing_marks", column, f"took {listed(self.marks)} for a missing number")
        if self.has_limits:
            self.warn("limits", column, "read each cell such as <1 as half its limit, and each such as >9 as its limit")
        return column, None

    def _without_codes(self, values: Floats) -> Floats:
        for code in self.missing:
            # A code such as -99.9 may have been stored in single precision.
            with suppress(ValueError), np.errstate(over="ignore"):
                values = np.where((values == float(code)) | (values == float(np.float32(code))), np.nan, values)
        return values


class Labels(Decoder):
    """A category, or free text once it has more than `most_labels` different values."""

    scale: Sequence[str] = ()
    ordered = False
    cells = 0

    def decode(self, cells: Cells) -> Floats:
        self.scale, self.ordered = self.scale or cells.scale, cells.ordered
        if len(self.known) <= self.most_labels:
            self.cells += len(cells.words.positions)
            return cells.words.spread(self.numbered(cells.words.distinct))
        if len(self.known) > 0.99 * self.cells:  # Words that never repeat are not worth telling apart.
            return np.where(cells.missing(), np.nan, -1.0)
        return cells.words.spread(_fingerprints(cells.words.distinct))

    def finish(self, column: Column) -> tuple[Column, Recoding | None]:
        if len(self.known) > self.most_labels:
            return replace(column, kind="text"), partial(_fingerprinted, _fingerprints(self.known))
        words, codes = [tidied(word) for word in self.known], set(map(_identity, self.missing))
        gaps = STORED_GAPS
        if self.sheet.unit == "line":  # What marks a gap among the file's numbers does so among its words.
            gaps = MISSING_LABELS - ({"NA"} if _REGIONS & set(words) else set())
            gaps |= {word for word in self.sheet.gaps if not word.strip("*.:…")}
        levels = {word for word in {*words, *map(tidied, self.scale)} - gaps if _identity(word) not in codes}
        scale = {word: None for word in map(tidied, self.scale) if word in levels}
        if len(scale) == len(levels) > 0:
            is_ordinal = self.ordered and len(scale) > 2 and not column.declared
            kept = levels if is_ordinal else set(words)
            steps = {word: k for k, word in enumerate(filter(kept.__contains__, scale))}
            column = replace(column, kind="ordinal" if is_ordinal else "category", levels=tuple(steps), declared=True)
            return column, partial(looked_up, np.array([steps.get(word, np.nan) for word in words]))
        spellings = Counter(map(_identity, levels))
        alike = {word for word in levels if spellings[_identity(word)] > 1 and word.lower() != word.upper()}
        exact = len(spellings) == 1 or any(map(_MEANT_CASE.search, alike))
        if alike and not exact:
            examples = listed(sorted(sorted(alike), key=folded), 4)
            self.warn("spellings", column, f"took no notice of letter case in {examples}")
        identities = {word: (*_identity(word), word * (exact and word in alike)) for word in levels}
        return _category(column, words, list(map(identities.get, words)))


def _fingerprints(words: Iterable[str]) -> Floats:
    """A number below zero for each word, which no other is likely to have."""
    digests = (blake2b(word.encode(errors="replace"), digest_size=6).digest() if word else None for word in words)
    return np.array([-1 - int.from_bytes(digest) if digest else np.nan for digest in digests])


def _fingerprinted(known: Floats, cells: Floats) -> Floats:
    return np.where(cells < 0, cells, looked_up(known, np.maximum(cells, 0)))


class Keys(Decoder):
    """A column that names groups or times. Two different spellings never become one value."""

    def decode(self, cells: Cells) -> Floats:
        return cells.words.spread(self.numbered(map(str.strip, cells.words.distinct)))

    def finish(self, column: Column) -> tuple[Column, Recoding]:
        words = list(self.known)
        keys = present(words, self.missing)
        if (numbers := self._exact_numbers(keys)) is not None:
            return column, partial(looked_up, numbers)
        if _are_times(list(filter(None, keys))):
            times = Times((), self.sheet)
            held = times.held(keys)
            timed, recode = times.finish(column)
            seconds = recode(held)
            written = {second: word for second, word in zip(seconds.tolist(), words, strict=True) if second == second}
            if len(written) == len(keys) - keys.count(""):
                return replace(timed, written=written), partial(looked_up, seconds)
        return _category(column, words, [None if word in self.missing else (*_identity(word), word) for word in words])

    def _exact_numbers(self, keys: list[str]) -> Floats | None:
        """The keys as numbers, if that loses nothing: not 007 beside 7, nor the last digits of a long one."""
        if any(key and number(key, self.decimal) is None for key in keys[:10]):
            return None
        if (numbers := TextCells(keys).numbers(self.decimal)) is None:
            numbers = np.array([number(key, self.decimal) for key in keys], float)
        exact = np.unique(numbers[np.abs(numbers) < 2**53])
        has_zeros = re.search(r"^0\d", "\n".join(keys), re.MULTILINE)
        return numbers if len(exact) == len(keys) - keys.count("") > 0 and not has_zeros else None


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


def _are_times(words: list[str]) -> bool:
    """Whether most of these different words are."""
    probes = sorted(words)[:: len(words) // 40 + 1]
    return sum(map(is_time, probes)) > 0.7 * len(probes)


class Times(Decoder):
    """Seconds since 1970. Only the whole column can tell day-first from month-first.

    Until then a cell is held as the number of its date's spelling times `_SLOT`, plus the seconds on its clock.
    """

    has_hours = False

    def decode(self, cells: Cells) -> Floats:
        return cells.words.spread(self.held(present(cells.words.distinct, self.missing)))

    def held(self, words: list[str]) -> Floats:
        dates, pairs = self.known, zip(words, map(date_and_seconds, words), strict=True)
        held = np.array([dates.setdefault(d, len(dates)) * _SLOT + s if word else np.nan for word, (d, s) in pairs])
        self.has_hours |= len(words) - words.count("") > 2 * len(dates)
        return held

    def finish(self, column: Column) -> tuple[Column, Recoding]:
        dates = list(self.known)
        short = (days_since_1970(date) for date in dates if date and not re.search(r"\d{4}", date))
        last_year = _last_year(np.fmin.reduce(np.array(list(short)).reshape(-1, 2), axis=1))
        readings = np.array([days_since_1970(date, last_year) for date in dates], dtype=float).reshape(-1, 2).T
        days, other = sorted(readings, key=lambda days: (np.isnan(days).sum(), self._unevenness(days)))
        is_regular = self._unevenness(days) <= min(_EVEN_STEPS, self._unevenness(other) / _EVEN_STEPS)
        problem = None
        if np.isnan(days).any():
            odd = min(date for date, day in zip(dates, days, strict=True) if np.isnan(day))
            problem = f"Column {column.name!r} has {odd!r}, which is not a date like the others. Correct it."
        elif not np.isnan(other).any() and (days != other).any() and not is_regular:
            example = min(date for date, differs in zip(dates, days != other, strict=True) if differs)
            problem = (
                f"Dates such as {example!r} in column {column.name!r} could be day-first or month-first. "
                "Write them year first, as in 2024-01-31."
            )
        return replace(column, kind="time", problem=problem), partial(_on_days, days)

    def _unevenness(self, days: Floats) -> float:
        """The longest step from day to day over the shortest. The first days of months, misread, leap at New Year."""
        steps = np.diff(np.unique(days))
        return float(steps.max() / (1 if self.has_hours else steps.min())) if len(steps) > 1 else 1


def _last_year(days: Floats) -> int:
    """Years of two digits lie on a circle, which is cut at its widest gap. They end before 2050."""
    years = np.unique(days[~np.isnan(days)].astype("datetime64[D]").astype("datetime64[Y]").astype(int)) + 1970
    return int(years[np.diff(years, append=years[0] + 100).argmax()]) if len(years) else 2049


def _on_days(days: Floats, held: Floats) -> Floats:
    spelling = np.round(held / _SLOT)
    return np.round(looked_up(days, spelling) * _DAY + (held - spelling * _SLOT), 6)


class _ColumnReader:
    """Unless the options say what kind of column it is, the first chunk that has any cells decides."""

    def __init__(self, name: str, sheet: Sheet, options: ReadOptions, is_asked: bool) -> None:
        self._sheet, self._missing = sheet, options.missing or ()
        is_key, is_category = name in options.keys, name in (options.categorical or ())
        self._are_declared = options.categorical is not None
        requested = (is_key and is_asked) or name in options.columns
        literal = options.missing is not None and not any(options.missing)
        self._column = Column(name, declared=is_category, requested=requested, literal=literal)
        decoder = Labels if is_category else Keys if is_key else Numbers
        self._decoder: Decoder = decoder(self._missing, sheet, sheet.decimal or ".", inf if is_key else CATEGORY_LABELS)
        self.verbatim = is_key or is_category
        self.is_empty = True
        self._largest = 0.0

    def read(self, cells: Cells, places: Sequence[int]) -> Floats:
        try:
            values = self._decoded(cells)
        except BadCell as cell:
            raise self._refusal(places[cell.position], cell.cause) from None
        largest = np.fmax.reduce(np.abs(values), initial=np.nan)
        if largest > _LARGEST:
            first = int((np.abs(values) > _LARGEST).argmax())
            cause = "infinite. Correct it" if isinf(values[first]) else "too large to work with. Use larger units"
            raise self._refusal(places[first], f"the value is {cause}, or declare it with --missing.")
        self._largest = max(self._largest, largest)  # In this order, NaN never wins.
        if self.is_empty and not isnan(largest):
            self.is_empty = False
            if cells.kind != "number" and not self.verbatim:
                self._column = replace(self._column, kind=cells.kind)
        return values

    def finish(self) -> tuple[Column, Recoding | None]:
        if 0 < self._largest < _SMALLEST:
            raise InputError(
                f"The values in column {self._column.name!r} are too small to work with (at most {self._largest:.0e}). "
                "Use smaller units or logarithms, or name the column in --exclude."
            )
        column, recoding = self._decoder.finish(self._column)
        return replace(column, declared=True) if column.kind == "number" and self._are_declared else column, recoding

    def _decoded(self, cells: Cells) -> Floats:
        if isinstance(self._decoder, Numbers):
            if (values := self._decoder.plain(cells)) is not None:
                return values
            if self.is_empty:
                self._decoder = _decoder_for(cells, self._column.name, self._missing, self._sheet)
        return self._decoder.decode(cells)

    def _refusal(self, place: int, cause: str) -> InputError:
        return InputError(f"{self._sheet.unit.capitalize()} {place}, column {self._column.name!r}: {cause}")


def _decoder_for(cells: Cells, name: str, missing: tuple[str, ...], sheet: Sheet) -> Decoder:
    counts = _counts(cells.words, missing)
    marks = () if counts else {*cells.words.distinct} - {*MISSING_LABELS, *missing}  # Alone, * and ** are levels.
    if not re.search(r"\d", "".join(counts)) and (counts or len(marks) > 1):
        return Labels(missing, sheet)
    if _are_times(list(counts)):
        return Times(missing, sheet)
    decimal = _decimal_mark(counts, name, sheet)
    unit, values = _amounts(counts, decimal)
    is_number = _are_numbers(counts, [word for word in counts if word not in values])
    # Among measurements, a word that comes again and again is no typo. But T, a trace of rain, is no gap either.
    common = (word for word in sorted(counts) if counts[word] > 2 and re.fullmatch(r"(?!T$)[A-Za-z' ]+", word))
    own = tuple(word for word in common if len(values) > _MANY_VALUES and word not in values)
    return Numbers(missing, sheet, decimal, unit=unit, marks=own) if is_number else Labels(missing, sheet)


def _amounts(words: Collection[str], decimal: str) -> tuple[str, Collection[str]]:
    """The column's unit, and the words that are amounts of it."""
    readings = {word: quantity(word, decimal) or quantity(word, ".,".strip(decimal)) for word in sorted(words)}
    found = {word: it for word, it in readings.items() if it}
    units, are_few = Counter(each.unit for each in found.values()), len(words) <= _FEW_LEVELS
    if len(found) <= 2 or all(each.is_limit for each in found.values()):  # Classes, such as 2WD and 4WD, or >50K.
        return "", {word for word, each in found.items() if not each.unit and not each.is_limit}
    if "" in units and (are_few or None not in (it.of("") for it in found.values())):  # 950 and 1.2K, but not stage 2B.
        return "", {word for word, each in found.items() if not (are_few and each.unit)}
    unit = units.most_common(1)[0][0]
    # Pounds among kilograms are still amounts, and are refused by their line.
    is_mixed = not are_few and len(units) <= 3
    return unit, {word for word, each in found.items() if each.of(unit) is not None or (is_mixed and " " in word)}


def _counts(words: Words, missing: tuple[str, ...]) -> Counter[str]:
    """How often each word that is not missing occurs. Of very many words, some stand for the rest."""
    probed = slice(None, None, len(words.distinct) // _PROBED_WORDS + 1)
    counts: Counter[str] = Counter()
    found = zip(present(words.distinct[probed], missing), np.bincount(words.positions)[probed].tolist(), strict=True)
    for word, count in found:
        counts[word] += count
    del counts[""]
    return counts


def _decimal_mark(counts: Counter[str], name: str, sheet: Sheet) -> str:
    """The mark under which most cells are numbers; where 1,234 fits either, the one that the file uses."""
    marked = [word for word in counts if "," in word]
    if sheet.decimal != "," and not marked:
        return "."
    point, comma = ({word: value for word in counts if (value := quantity(word, mark))} for mark in ".,")
    if lead := sum(map(counts.__getitem__, point)) - sum(map(counts.__getitem__, comma)):
        return "." if lead > 0 else ","
    if sheet.decimal or point == comma or point.keys() != comma.keys():
        return sheet.decimal or "."
    decimal, role = (",", "a decimal mark") if len(marked) == len(counts) else (".", "a thousands mark")
    text = f"Took the comma in column {name!r}, as in {min(marked)!r}, for {role}."
    sheet.warnings.append(Note("decimal_mark", text, [name], mark=decimal))
    return decimal


def _are_numbers(counts: Counter[str], words: list[str]) -> bool:
    """Whether the words among these cells, if any, are slips in a column of numbers."""
    cells, slips = counts.total(), sum(counts[word] for word in words)
    is_scale = len(counts) <= _FEW_LEVELS and slips >= max(3, cells / 100)  # 1, 2, 3+
    is_code = len(words) > _FEW_LEVELS and slips > cells / 10  # 5121, C5122
    return not (is_scale or is_code) and (2 * len(words) <= len(counts) or slips < cells / 10)


def _parse_scales(written: tuple[str, ...]) -> list[Scale]:
    scales = [{folded(level): tidied(level) for level in text.split("<")} for text in written]
    for text, scale in zip(written, scales, strict=True):
        if "" in scale or not 2 <= len(scale) == text.count("<") + 1:
            raise InputError(f"--levels takes different words in rising order, as in 'low<mid<high', not {text!r}.")
    return scales


def _apply_scales(table: Table, scales: list[Scale]) -> Table:
    """Make an ordinal of each category whose levels all lie on one scale."""
    columns, used = list(table.columns), []
    recodings: dict[int, Recoding] = {}
    for k, column in enumerate(columns):
        if scales and column.levels and (scale := _scale_of(column, scales)):
            steps = np.array([list(scale).index(folded(level)) for level in column.levels], dtype=float)
            columns[k] = replace(column, kind="ordinal", levels=tuple(scale.values()), declared=True)
            recodings[k] = partial(looked_up, steps)
            used.append(scale)
    if unused := [scale for scale in scales if scale not in used]:
        raise InputError(f"No column of words has the --levels {'<'.join(unused[0].values())!r}. Check the spelling.")
    return table.recoded(recodings).described(columns)


def _scale_of(column: Column, scales: list[Scale]) -> Scale | None:
    levels = set(map(folded, column.levels))
    scale = max(scales, key=lambda scale: (len(levels & scale.keys()), -len(scale)))
    unplaced = [level for level in column.levels if folded(level) not in scale]
    if unplaced and len(unplaced) < len(levels) / 2 and not column.declared:
        raise InputError(
            f"Column {column.name!r} has {listed(unplaced)}, which --levels does not place. "
            "Add it to the scale, or to --missing if it is no answer."
        )
    return None if unplaced else scale
