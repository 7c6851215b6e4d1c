"""Works out from the top of a text file how its cells are separated, which line names them, and where data starts."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, filterfalse, pairwise
from typing import NamedTuple

from causalcli.errors import InputError, Note
from causalcli.io.tables import ReadOptions, numbered
from causalcli.io.tables.spellings import blanks, decimal_marks, is_time

BLANKS = " "
"""As a separator: any run of blanks and tabs."""
WIDE_BLANKS = "  "
"""As a separator: two or more blanks, so that a cell may hold one."""
PROSE = re.compile(r"[^\W\d]:|^[*#(†©]|[^\W\d]{2} .* |^(?i:notes?|sources?|footnotes?)\b")

_SEPARATORS = {",": 1, ";": 1, "\t": 1, "|": 1, BLANKS: 0.9, WIDE_BLANKS: 0.9}
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": BLANKS, "comma": ",", "semicolon": ";", "pipe": "|"}
_UNSPLIT = re.compile(r"[,;\t|]|^[-+.\deE]+ +[-+.\d]")
_PLAIN = re.compile(r"[-+]?\d*[.,]?\d+(?:[eE][-+]?\d+)?")
_NUMERAL = re.compile(r"[-+<>]?\.?\d")

_HEADER_ROWS = 10
_RARE_WORDS = 6
_PROBED_ROWS = 30
_PROBED_COLUMNS = 40


class Row(NamedTuple):
    line: int
    """Where the row ends, from 1."""
    cells: list[str]


class Layout(NamedTuple):
    separator: str
    names: list[str]
    header: str
    """The line that has the names, if there is one."""
    skipped: int
    """The number of lines above the data."""
    numeric: list[bool]
    """Per column, whether the top of the file has only plain numbers and blanks."""
    blanks: list[str]
    """The words for a missing number that were seen there."""
    decimal: str | None
    warnings: list[Note]
    likeness: Callable[[list[str]], float]
    """Above zero for a row that looks like the others, and below for one that clashes with them."""


def single_spaced(lines: Iterable[str], separator: str) -> tuple[Iterable[str], str]:
    """Lines in which one character separates cells, and that character."""
    if separator == BLANKS:
        return (" ".join(line.split()) + "\n" for line in lines), " "
    if separator == WIDE_BLANKS:
        return (re.sub(r"\s{2,}", "\t", line.strip()) + "\n" for line in lines), "\t"
    return lines, separator


def split_rows(lines: Iterable[str], separator: str, skipped: int = 0, width: int | None = None) -> Iterator[Row]:
    """The rows that have something in them, or `width` empty cells: in a series, those are a step that was missed."""
    lines, delimiter = single_spaced(lines, separator)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    start = skipped + 1
    try:
        for cells in reader:
            start = skipped + reader.line_num + 1
            is_fence = len(cells) == 1 and cells[0].startswith("```")
            if (len(cells) == width or any(map(str.strip, cells))) and not is_fence:
                yield Row(start - 1, cells)
    except csv.Error as error:
        raise InputError(f"Line {start} has a quote that never closes, or a huge cell. Mend that line.") from error


def find_layout(lines: list[str], label: str, options: ReadOptions) -> Layout:
    separator = _given_separator(options.separator) or _guess_separator(lines)
    rows = [Row(line, [cell.strip() for cell in cells]) for line, cells in split_rows(lines, separator)]
    rows = [row for row in rows if not lines[row.line - 1].startswith(("sep=", '"sep='))]
    if not rows:
        raise InputError(f"{label} is empty. Check the step that wrote it.")
    blank = blanks(options.missing or ())
    top = _Top(rows, blank, by_blanks=separator == BLANKS)
    width, (header, first) = top.width, top.header_and_data()
    body = [row.cells for row in _probed(rows[first:]) if len(row.cells) == width]
    names = numbered(width) if header is None else _header_names(top.names(header, first), width, body)
    columns = list(zip(*body, strict=True)) if body and len(names) == width else [("x",)] * len(names)
    seen = {cell for cells in columns[:_PROBED_COLUMNS] for cell in cells}
    gaps = {cell for cells in columns[:_PROBED_COLUMNS] if any(map(_PLAIN.fullmatch, cells)) for cell in cells}
    marks = {mark for found in map(decimal_marks, seen) if len(found) == 1 for mark in found}
    return Layout(
        separator,
        names,
        header="" if header is None else lines[rows[header].line - 1],
        skipped=rows[first - 1].line if first else rows[0].line - 1,
        numeric=[all(map(blank, filterfalse(_PLAIN.fullmatch, cells))) for cells in columns],
        blanks=sorted(cell for cell in gaps if cell and blanks(())(cell)),
        decimal=marks.pop() if len(marks) == 1 else None,
        warnings=list(_warnings(rows, header, first, width)),
        likeness=top.likeness,
    )


def _given_separator(given: str | None) -> str | None:
    separator = _SEPARATOR_NAMES.get(given or "", given)
    if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n'):
        raise InputError(f"--separator takes one character such as ';', or 'tab' or 'space', not {given!r}.")
    return separator


def _guess_separator(lines: list[str]) -> str:
    """The separator that gives rows of one width whose cells need no further splitting."""

    def fit(separator: str) -> float:
        try:
            rows = list(split_rows(lines, separator))
        except InputError:
            return 0
        last = _probed(rows)
        if not rows or (width := _usual_width(last)) < 2:
            return 0
        even = [row.cells for row in last if len(row.cells) == width]
        cells = [cell.strip() for row in even[-8:] for cell in row[:_PROBED_COLUMNS]]
        whole = sum(not _UNSPLIT.search(cell) or _is_value(cell) for cell in cells) / len(cells)
        # Between the two kinds of blanks, a header that fits too breaks the tie.
        fitting = sum(len(row.cells) == width for row in rows) / len(rows)
        return _SEPARATORS[separator] * len(even) / len(last) * (0.1 + whole) + fitting / 1000

    if lines and (stated := re.match(r'"?sep=(.)', lines[0])):
        return _given_separator(stated[1]) or ","
    present = [separator for separator in _SEPARATORS if separator == "," or any(separator in line for line in lines)]
    return max(present, key=fit) if len(present) > 1 else ","


def _probed(rows: list[Row]) -> list[Row]:
    """The last rows before any notes: those are clear of the titles too."""
    cells = ((k, rows[k - 1].cells) for k in range(len(rows), 0, -1))
    end = next((k for k, row in cells if not PROSE.search(row[0]) and any(map(_is_value, map(str.strip, row[1:9])))), 0)
    return rows[: end if end > len(rows) / 4 else None][-_PROBED_ROWS:]


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _warnings(rows: list[Row], header: int | None, first: int, width: int) -> Iterator[Note]:
    if skipped := sum(k != header for k in range(first)):
        lines = "a line" if skipped == 1 else f"{skipped} lines"
        named = "" if header is None else f", and took the names from line {rows[header].line}"
        yield Note("skipped_lines", f"Skipped {lines} of titles, units or notes above the data{named}.", lines=skipped)
    if header is None:
        yield Note("no_header", f"Found no header, so the columns are named x1 to x{width}.")


@lru_cache(maxsize=4096)
def _is_value(cell: str) -> bool:
    return bool(decimal_marks(cell)) or is_time(cell)


class _Top:
    """The first rows of a file. The data starts where rows begin to look like those below them."""

    def __init__(self, rows: list[Row], blank: Callable[[str], bool], by_blanks: bool) -> None:
        self.rows, self.blank, self.by_blanks = rows, blank, by_blanks
        self.width = _usual_width(last := _probed(rows))
        self.body = [row.cells for row in last if len(row.cells) == self.width and row.line > last[-1].line / 2]
        self.valued = [k for k in range(min(self.width, _PROBED_COLUMNS)) if self._mostly(_is_value, k)]
        self.is_dated = self._mostly(is_time, 0)
        columns = zip(*(row.cells[:_PROBED_COLUMNS] for row in rows if len(row.cells) == self.width), strict=True)
        counts = {k: Counter(filterfalse(blank, cells)) for k, cells in enumerate(columns) if k not in self.valued}
        self.choices = {k: {cell for cell, count in each.items() if count > 2} for k, each in counts.items()}
        rare = {k: len(each) - len(self.choices[k]) for k, each in counts.items()}
        self.closed = {k for k, each in counts.items() if rare[k] <= min(_RARE_WORDS, each.total() / _RARE_WORDS)}

    def likeness(self, cells: list[str]) -> float:
        """The cells that fit their column, less those that clash with it.

        A number or date fits a column of such, and a word clashes. Among words, a common one fits, unless it is the
        only one; new ones clash where the choices are few, unless they are alone or stand beside a value.
        """
        first = cells[0].strip()
        if first.startswith("# ") or (self.is_dated and not self.blank(first) and not re.search(r"\d", first)):
            return -1  # A remark, or a caption where a date belongs.
        filled = {k: cell for k, cell in enumerate(map(str.strip, cells[:_PROBED_COLUMNS])) if not self.blank(cell)}
        values = sum(_is_value(filled[k]) for k in self.valued if k in filled)
        words = sum(not _is_value(filled[k]) and not _NUMERAL.match(filled[k]) for k in self.valued if k in filled)
        common = sum(filled.get(k) in choices for k, choices in self.choices.items() if len(choices) > 1)
        new = sum(filled[k] not in self.choices[k] for k in self.closed & filled.keys())
        lacks_label = not first and 0 in self.valued and len(filled) > 1
        return values - words + common - (0 if values else new * (new > 1) + lacks_label / 2)

    def header_and_data(self) -> tuple[int | None, int]:
        """The positions of the row of names, if there is one, and of the first row of data."""
        rows = [row.cells for row in self.rows]
        usual = sum(map(self.likeness, self.body)) / max(len(self.body), 1)
        # Settings such as "Site,7" may look like data, but a blank line and the header follow them.
        pairs = pairwise(self.rows[: len(rows) // 2])
        settings = {a.line for a, b in pairs if b.line > a.line + 1 and self.likeness(b.cells) < 0}
        alike = (len(row) == self.width and self.likeness(row) > max(usual / 2, 0) for row in rows)
        first = next((k for k, fits in enumerate(alike) if fits and self.rows[k].line not in settings), len(rows))
        naming = [k for k in range(first) if self._could_name(rows[k]) and self.likeness(rows[k]) <= 0]
        if not self.valued:  # No clash tells words from their header, so only their shape tells of settings.
            naming = [k for k in naming if len(rows[k]) >= self.width or self._leads_rows(k)] or naming
        # An incomplete, ragged or mistyped first row must not pass for a title or for units.
        while first and first - 1 not in naming[:1] and (likeness := self.likeness(rows[first - 1])) >= 0:
            if not likeness and (len(rows[first - 1]) != self.width or not naming):
                break
            first -= 1
        if first - 1 not in naming and first < len(rows) and self._is_header_of_numbers(rows[first]):
            return first, first + 1
        # A rule, a note or the name of the index may stand between the names and the data.
        last = max((k for k in naming if k < first), default=None)
        return None if last is None else self._best_header(last + 1), first

    def names(self, header: int, first: int) -> list[str]:
        """The header's cells or, where it takes several rows to tell the columns apart, theirs joined."""
        names = self.rows[header].cells
        top = self._header_rows(header + 1)[0]
        rows = [row.cells for row in self.rows[top:first] if len(row.cells) == len(names)]
        index = rows.pop()[0] if len(rows) > 1 + bool(names[0]) and not any(rows[-1][1:]) else ""  # Of pandas.
        rows = [cells for cells in rows if cells is names or self._could_name(cells)]
        spans = [*map(_spanning, rows[:-1]), rows[-1]]
        joined = [" ".join(dict.fromkeys(filter(None, cells))) for cells in zip(*spans, strict=True)]
        named = [name for name, *cells in zip(names, *rows, strict=True) if any(cells)][rows[0] is names :]
        if len({"", *named}) <= len(named) and len(set(joined)) == len(joined):
            names = joined
        return [index or names[0] or joined[0], *names[1:]]

    def _leads_rows(self, position: int) -> bool:
        row, *below = self.rows[position : position + 2]
        return any(each.line == row.line + 1 and len(each.cells) == self.width for each in below)

    def _mostly(self, fits: Callable[[str], bool], column: int) -> bool:
        cells = [row[column] for row in self.body if not self.blank(row[column])]
        return sum(map(fits, cells)) > 0.7 * len(cells)

    def _could_name(self, cells: list[str]) -> bool:
        filled = [cell for cell in cells if cell.strip("-=:+") and not cell.startswith("{")]
        fewest = 1 if self.width == len(cells) == 2 and not cells[0] else max(min(2, self.width), self.width // 2)
        return len(filled) >= fewest

    def _header_rows(self, end: int) -> range:
        """The rows of words that stand together above row `end`, without the titles and notes above them."""
        top = end - 1
        while top and end - top < _HEADER_ROWS and not self.by_blanks:
            above, below = self.rows[top - 1 : top + 1]
            is_note = above.cells[0].startswith("#") or above.cells[0].endswith(":")
            is_title = " " in "".join(above.cells) and self.width == len({*filter(str.isidentifier, below.cells)}) == 2
            is_setting = any(map(_is_value, above.cells[1:2])) and not any(above.cells[2:])
            if is_note or is_title or is_setting or len(above.cells) != len(below.cells):
                break
            if above.line + 1 + "".join(below.cells).count("\n") < below.line:
                break
            top -= 1
        return range(top, end)

    def _best_header(self, end: int) -> int:
        """Of those rows, the one with names and not with groups, units, questions or figures."""

        def merit(position: int) -> float:
            first, *others = self.rows[position].cells
            words = {cell for cell in others if cell and not _is_value(cell)}
            return len(words) + bool(first) / 2 + (first.lower() in ("label", "name", "variable")) / 4

        return max(self._header_rows(end), key=merit)

    def _is_header_of_numbers(self, cells: list[str]) -> bool:
        """Such as 'id,10,20', the '0,1,2' of a bare frame, or years."""
        if any(not re.search(r"\d", cells[k]) and not self.blank(cells[k]) for k in self.valued if k < len(cells)):
            return True
        named = [cells[k] for k in self.valued if k < len(cells) and cells[k]]
        if len(named) < 2 or not all(cell.isdecimal() for cell in named):
            return False
        run = [int(cell) for cell in named]
        is_count = run[0] <= 1 and all(b - a == 1 for a, b in pairwise(run))
        is_years = run[0] > 1800 and run[-1] < 2200 and all(a < b for a, b in pairwise(run))
        is_like_data = any(re.fullmatch(r"-*\d+" if is_count else r"[12]\d{3}", r[self.valued[-1]]) for r in self.body)
        return (is_count or is_years) and (len(run) > 5 or not is_like_data)


def _spanning(cells: list[str]) -> list[str]:
    """A heading stands over the empty cells to its right."""
    return list(accumulate(cells, lambda last, cell: cell or last, initial=""))[1:]


def _header_names(cells: list[str], width: int, body: list[list[str]]) -> list[str]:
    names = [cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == "'" else cell for cell in cells]
    if names[0] == "#" and len(names) > width:
        del names[0]
    names[0] = names[0].removeprefix("# ") if not names[0].startswith("# of ") else names[0]
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) == width - 1:
        if not any(row[-1] for row in body):
            return [*names, ""]
        # R writes no name over its row labels. Anything else one name short is ragged.
        labels = [row[0] for row in body]
        if len(set(labels)) == len(labels) and all(label.isdecimal() or not decimal_marks(label) for label in labels):
            return ["", *names]
    return names
