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

_HEADER_ROWS = 6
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
    is_data: Callable[[list[str]], bool]
    """Whether a row has values where the table has them."""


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
        is_data=top.is_data,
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
    """The first rows of a file. Names stand out as words over columns of numbers or dates."""

    def __init__(self, rows: list[Row], blank: Callable[[str], bool], by_blanks: bool) -> None:
        self.rows, self.blank, self.by_blanks = rows, blank, by_blanks
        self.width = _usual_width(last := _probed(rows))
        self.body = [row.cells for row in last if len(row.cells) == self.width and row.line > last[-1].line / 2]
        self.valued = [k for k in range(min(self.width, _PROBED_COLUMNS)) if self._mostly(_is_value, k)]
        self.is_dated = self._mostly(is_time, 0)

    def header_and_data(self) -> tuple[int | None, int]:
        """The positions of the row of names, if there is one, and of the first row of data."""
        if not self.valued:
            return self._among_words()
        first = next((k for k, row in enumerate(self.rows) if self.is_data(row.cells)), len(self.rows))
        while first and self._is_faulty_data(first - 1):
            first -= 1
        if first and self._could_name(self.rows[first - 1].cells):
            return self._best_header(first), first
        if first < len(self.rows) and self._is_header_of_numbers(self.rows[first].cells):
            return first, first + 1
        # A rule, a note or the name of the index may stand between the names and the data.
        last = next((k for k in reversed(range(first)) if self._could_name(self.rows[k].cells)), None)
        return None if last is None else self._best_header(last + 1), first

    def names(self, header: int, first: int) -> list[str]:
        """The header's cells or, where it takes several rows to tell the columns apart, theirs joined."""
        names = self.rows[header].cells
        rows = [
            row.cells for row in self.rows[self._header_rows(header + 1)[0] : first] if len(row.cells) == len(names)
        ]
        index = rows.pop()[0] if rows[-1] is not names and not any(rows[-1][1:]) else ""  # As pandas names it.
        rows = [cells for cells in rows if cells is names or self._could_name(cells)]
        spans = [*map(_spanning, rows[:-1]), rows[-1]]
        joined = [" ".join(dict.fromkeys(filter(None, cells))) for cells in zip(*spans, strict=True)]
        named = [name for name, *cells in zip(names, *rows, strict=True) if any(cells)][rows[0] is names :]
        if len({"", *named}) <= len(named) and len(set(joined)) == len(joined):
            names = joined
        return [index or names[0] or joined[0], *names[1:]]

    def _mostly(self, fits: Callable[[str], bool], column: int) -> bool:
        cells = [row[column] for row in self.body if not self.blank(row[column])]
        return sum(map(fits, cells)) > 0.7 * len(cells)

    def _tally(self, cells: list[str]) -> tuple[int, list[str]]:
        """How many values a row has where values belong, and the words that it has there."""
        present = [cell for k in self.valued if k < len(cells) and not self.blank(cell := cells[k].strip())]
        words = [cell for cell in present if not _is_value(cell)]
        return len(present) - len(words), words

    def is_data(self, cells: list[str]) -> bool:
        values, words = self._tally(cells)
        return len(cells) == self.width and values > len(words) and not self._is_caption(cells[0])

    def _is_caption(self, cell: str) -> bool:
        """A remark, or a word that says what its row holds where a date belongs."""
        return cell.startswith("# ") or (self.is_dated and not self.blank(cell) and not re.search(r"\d", cell))

    def _is_faulty_data(self, position: int) -> bool:
        """An incomplete, ragged or mistyped first row must not pass for a title or for units."""
        cells = self.rows[position].cells
        values, words = self._tally(cells)
        mistyped = all(re.match(r"[-+<>]?\.?\d", word) for word in words)
        if not any(self._could_name(row.cells) for row in self.rows[:position]):
            return len(cells) > 1 and ((values > 0 and mistyped) or all(map(self.blank, cells)))
        if self._is_caption(cells[0]) or (not values and self._holds_questions(position)):
            return False
        if not words:
            return values > 0 or len(cells) == self.width
        recurring = any(
            cell == later and not self.blank(cell) for row in self.body for cell, later in zip(cells, row, strict=False)
        )
        return len(cells) > 1 and (mistyped or recurring or (values > 0 and len(cells) == self.width))

    def _could_name(self, cells: list[str]) -> bool:
        filled = [cell for cell in cells if cell.strip("-=:+") and not cell.startswith("{")]
        return len(filled) >= max(min(2, self.width), self.width // 2) or (
            self.width == len(cells) == 2 and cells[0] == "" and bool(filled)
        )

    def _header_rows(self, end: int) -> range:
        """The rows of words that stand together above row `end`, without the titles and notes above them."""
        top = end - 1
        while top and end - top < _HEADER_ROWS and not self.by_blanks:
            above, below = self.rows[top - 1 : top + 1]
            is_note = above.cells[0].startswith("#") or above.cells[0].endswith(":") or not any(above.cells[1:])
            is_title = self.width == 2 and " " in "".join(above.cells) and all(map(str.isidentifier, below.cells))
            is_setting = self._tally(above.cells)[0] and not any(above.cells[2:])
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
        if any(not re.search(r"\d", word) for word in self._tally(cells)[1]):
            return True
        named = [cells[k] for k in self.valued if cells[k]]
        if len(named) < 2 or not all(cell.isdecimal() for cell in named):
            return False
        run = [int(cell) for cell in named]
        if run[0] <= 1 and all(b - a == 1 for a, b in pairwise(run)):
            return len(run) > 5 or not any(row[self.valued[-1]].lstrip("-").isdecimal() for row in self.body)
        years = run[0] > 1800 and run[-1] < 2200 and all(a < b for a, b in pairwise(run))
        return years and (
            len(run) > 5 or not any(re.fullmatch(r"[12]\d{3}", row[self.valued[-1]]) for row in self.body)
        )

    def _among_words(self) -> tuple[int | None, int]:
        """With no numbers to go by, the first full row is the header unless its cells come again below it."""
        full = (k for k, (_, cells) in enumerate(self.rows) if self._could_name(cells) and cells[0][:1] != "#")
        top = next(full, 0)
        cells = self.rows[top].cells[: self.width]
        below = [row.cells for row in self.rows[top + 1 :] if len(row.cells) == self.width and row.cells != cells]
        again = sum(any(row[k] == cell for row in below) for k, cell in enumerate(cells))
        if again > self.width / 2:
            return None, top
        first = top + 1
        while first < top + 3 and self._holds_questions(first):
            first += 1
        return top, first

    def _holds_questions(self, position: int) -> bool:
        """Whether a row goes on with the header: above answers from a few choices, it has words that none gives."""
        below = [row.cells for row in self.rows[position + 1 :] if len(row.cells) == self.width]
        if len(below) < 12 or len(cells := self.rows[position].cells) != self.width:
            return False
        answers = [set(column[2:]) - {""} for column in zip(*below, strict=True)]
        new = [
            cell not in seen
            for cell, seen in zip(cells, answers, strict=True)
            if cell and 1 < len(seen) <= len(below) / 3
        ]
        above = self.rows[position - 1].cells[1:]
        fills_in = any(
            cell and not name and len(seen) == 1
            for name, cell, seen in zip(above, cells[1:], answers[1:], strict=False)
        )
        return fills_in or (all(new) and len(new) >= (2 if self.valued else 4))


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
