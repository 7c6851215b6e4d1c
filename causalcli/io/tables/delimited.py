"""CSV and its kin, parsed once, a block of lines at a time."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice, pairwise
from typing import IO

from causalcli.errors import InputError, Note, listed
from causalcli.io.side_files import encoding_of
from causalcli.io.tables import ReadOptions
from causalcli.io.tables.cells import Chunk, Sheet, TextCells
from causalcli.io.tables.layout import BLANKS, PROSE, WIDE_BLANKS, Layout, Row, find_layout, single_spaced, split_rows
from causalcli.limits import BLOCK_CHARACTERS, CSV_MODULE_CHARACTERS, ENCODING_BYTES, LINE_CHARACTERS
from causalcli.progress import report

_TOP_LINES = 200
_NOTE_CHARACTERS = 2**15
_NOT_TEXT = "is not CSV, Parquet or a workbook. If it is text, name its --encoding."
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|average|mean):?")
_STATISTIC = re.compile(r"(?i)(median|sd|st(andar)?d?\.? ?dev\w*|std|min(imum)?|max(imum)?|count|n)[.:]?")
"""Such a word marks a summary only beside a total: alone, SD may be South Dakota."""


@contextmanager
def decoded(file: IO[bytes], label: str, encoding: str | None) -> Iterator[IO[str]]:
    """The file as text, with every kind of line end as a newline."""
    if not encoding:
        file.seek(0)
        if len(sample := file.read(ENCODING_BYTES)) == ENCODING_BYTES:  # Stop between two characters.
            end = max(sample.rfind(b"\n"), sample.rfind(b"\r"))
            sample = sample[: end - end % 2 if b"\0" in sample else end]
        if (encoding := encoding_of(sample)) is None:
            raise InputError(f"{label} {_NOT_TEXT}")
    file.seek(0)
    try:
        text = io.TextIOWrapper(file, encoding)
    except LookupError as error:
        raise InputError(f"There is no --encoding {encoding!r}. Try utf-8, utf-16, cp1252 or shift-jis.") from error
    try:
        yield text
    except UnicodeError as error:
        raise InputError(f"{label} is not all {encoding} text. Name its --encoding, such as cp1252.") from error


def text_sheet(text: IO[str], label: str, options: ReadOptions, share_read: Callable[[], float]) -> Sheet:
    lines = _top(text, label)
    layout = find_layout(lines, label, options)
    warnings = list(layout.warnings)

    def chunks(positions: list[int], verbatim: set[int]) -> Iterator[Chunk]:
        numeric = [plain and k not in verbatim for k, plain in enumerate(layout.numeric)]
        skipped = layout.skipped
        for block, is_last in _blocks("".join(lines[skipped:]) + text.read(1), text, len(numeric)):
            if is_last:
                block = _without_footer(block.rstrip("\n") + "\n", layout, warnings)
            block = _without_headers(block, layout, warnings)
            places, chunk = range(skipped + 1, skipped + block.count("\n") + 1), None
            if len(block) > CSV_MODULE_CHARACTERS or skipped > layout.skipped:
                chunk = _parse_with_polars(block, layout, numeric, places)
            columns, rows = chunk or _parse(block, layout, skipped)
            yield Chunk([columns[k] for k in positions], rows)
            skipped += len(places)
            report("Reading", share_read())

    return Sheet(layout.names, chunks, "line", layout.decimal, warnings)


def _lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(LINE_CHARACTERS):
        if len(line) == LINE_CHARACTERS:
            raise InputError(f"A line is over {LINE_CHARACTERS >> 20} MB long. Is it the right file?")
        yield line


def _top(text: IO[str], label: str) -> list[str]:
    """The first lines: fewer of them if they are long."""
    lines = list(islice(_lines(text), 20))
    if sum(map(len, lines)) < 2**16:
        lines += islice(_lines(text), _TOP_LINES - len(lines))
    if lines:
        lines[0] = lines[0].removeprefix("\ufeff")
        if re.match(r"\s*(\[?\s*\{\s*\"|[\[{]\s*$|<\?xml|<!doctype|<html|%PDF|ARROW1|SQLite)", lines[0], re.I):
            raise InputError(f"{label} is not a table that can be read. Export it as CSV or Parquet.")
        if lines[0].count("\0") > 2:
            raise InputError(f"{label} {_NOT_TEXT}")
    return lines


def _blocks(start: str, text: IO[str], width: int) -> Iterator[tuple[str, bool]]:
    """Whole rows, and whether they are the last."""
    # The first block decides what each column is. Smaller ones are quicker, unless they have many columns.
    size = BLOCK_CHARACTERS * (2 if width > 2000 else 1)
    while start:
        block = "".join((start, text.read(size), next(_lines(text), "")))
        size = size if width > 100 else BLOCK_CHARACTERS // 4
        if '"' in block and block.count('"') % 2:  # A cell may hold line breaks; a stray quote, as in 5", never closes.
            for line in islice(_lines(text), 1000):
                block += line
                if line.count('"') % 2:
                    break
        start = text.read(1)
        yield block, not start


def _parse(block: str, layout: Layout, skipped: int) -> Chunk:
    """Any block, be it with comments, stray quotes or separators, or a ragged row to name."""
    width, rows, lines = len(layout.names), [], []
    fewest = width if layout.names[-1] else width - 1
    previous = skipped
    for line, cells in split_rows(io.StringIO(block), layout.separator, skipped, width):
        if len(cells) != width:
            if cells[0].startswith("#"):
                continue
            if len(cells) < fewest or any(map(str.strip, cells[width:])):
                raise _ragged(cells, line, layout)
            cells = [*cells, ""][:width]
        if line > previous + 1 and (wrapped := _swallowed_rows(cells, layout)):
            raise InputError(f"Line {line - wrapped} has a quote that never closes. Close it or remove it.")
        rows.append(cells)
        lines.append(previous := line)
    return Chunk(list(map(TextCells, zip(*rows, strict=True) if rows else [()] * width)), lines)


def _swallowed_rows(cells: list[str], layout: Layout) -> int:
    """How many further lines a cell took in, if they are rows of the table, or if it took in the end of the file."""
    for cell in cells if layout.separator.strip(" ") else ():
        taken = [line.split(layout.separator) for line in cell.splitlines()[1:]]
        is_open = cell.endswith("\n") and all(len(row) == len(cells) for row in taken)
        if taken and (is_open or all(len(row) == len(cells) and layout.likeness(row) > 0 for row in taken)):
            return len(taken)
    return 0


def _ragged(cells: list[str], line: int, layout: Layout) -> InputError:
    names = layout.names
    line -= sum(cell.rstrip("\n").count("\n") for cell in cells)
    if len(cells) < len(names):
        cause = f"it stops before column {names[len(cells)]!r}. Complete the row or remove it"
    else:
        cause = f"it runs on past column {names[-1]!r}. Quote any cell that holds the separator, or give --separator"
    count = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
    return InputError(f"Line {line} has {count} where the table has {len(names)} columns: {cause}.")


def _parse_with_polars(block: str, layout: Layout, numeric: list[bool], places: Sequence[int]) -> Chunk | None:
    """None unless each line is one full row, or blank. `numeric` says which columns probably hold plain numbers."""
    import polars as pl

    from causalcli.io.tables.series import series_cells

    separator = layout.separator
    if separator in (BLANKS, WIDE_BLANKS):
        lines, separator = single_spaced(io.StringIO(block), separator)
        block = "".join(lines)
    if '"' in block and f'{separator} "' in block:
        return None
    data, as_text, frame = block.encode(errors="replace"), [False] * len(numeric), None
    # Told of a decimal comma, polars still takes the point in 1.234 for a decimal mark.
    for as_numbers in (as_text,) if layout.decimal == "," and "." in block else (numeric, as_text):
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(
                data,
                has_header=False,
                separator=separator,
                schema={str(k): pl.Float64 if number else pl.String for k, number in enumerate(as_numbers)},
                null_values=layout.blanks if all(as_numbers) and layout.blanks else None,
                decimal_comma=layout.decimal == ",",
            )
            break
    if frame is None or len(frame) != len(places):
        return None
    if frame.to_series(-1).has_nulls():  # Polars pads a blank or short line in silence.
        if "\n\n" in block or block.startswith("\n"):
            filled = [k for k, line in enumerate(block.split("\n")) if line]
            frame, places = frame[filled], [places[k] for k in filled]
        if re.sub(r'"[^"]*"', "", block).count(separator) != len(frame) * (frame.width - 1):
            return None
    return Chunk(list(map(series_cells, frame.get_columns())), places)


def _without_footer(block: str, layout: Layout, warnings: list[Note]) -> str:
    """The last block, less the notes and the totals that follow the last row of data."""
    start = block.rfind("\n", 0, max(len(block) - _NOTE_CHARACTERS, 0)) + 1
    while start and block.count('"', 0, start) % 2 and len(block) - start < 2 * _NOTE_CHARACTERS:
        start = block.rfind("\n", 0, start - 1) + 1  # Out of a cell of several lines.
    lines = list(io.StringIO(block[start:]))
    summaries: list[str] = []
    end, found = len(lines), {}
    for above, (line, cells) in reversed(list(pairwise([Row(0, []), *split_rows(lines, layout.separator)]))):
        first, *others = filter(None, map(str.strip, cells))
        fits, likeness = len(cells) == len(layout.names), layout.likeness(cells)
        is_set_off = line > above.line + 1 and "\n" not in first
        stands_out = not fits or likeness < 0 or is_set_off or first.startswith("Source") or first.endswith(":")
        if _is_summary(first, block):
            summaries.insert(0, first)
            if any(map(_TOTAL.fullmatch, summaries)):
                end, found["summary_rows"] = above.line, f"Left out the summary of the rows: {listed(summaries)}."
        elif cells[-1].endswith("\n") or (fits and (likeness > 0 or (others and not stands_out))):
            break  # A quote that never closes, or data.
        elif fits and len(others) > first.endswith(":"):
            continue
        elif stands_out and (PROSE.search(first) or not (fits or others or re.search(r"\d", first))):
            end, found["notes_below"] = above.line, f"Skipped the notes under the data, from {first[:40]!r} on."
    warnings += [Note(code, text) for code, text in found.items()]
    return block[:start] + re.sub(r"(?m)(^[,;\t| ]*\n)+\Z", "", "".join(lines[:end])) if found else block


def _is_summary(word: str, block: str) -> bool:
    """A word that comes twice is a level."""
    alone = rf"{re.escape(word)}(?<!\w.{{{len(word)}}})(?!\w)"  # To start with the word makes the search quick.
    return bool(_TOTAL.fullmatch(word) or _STATISTIC.fullmatch(word)) and len(re.findall(alone, block)) == 1


def _without_headers(block: str, layout: Layout, warnings: list[Note]) -> str:
    """The block with a blank line for each repeat of the header, as joined files have them."""
    repeat = f"\n{layout.header}"
    if not re.search(r"[^\W\d]", layout.header) or not (block.startswith(layout.header) or repeat in block):
        return block
    if all(note.code != "repeated_header" for note in warnings):
        warnings.append(Note("repeated_header", "Skipped lines that repeat the header."))
    return re.sub(f"(?m)^{re.escape(layout.header)}", "\n", block)
