"""CSV out, and edge lists in: a table with the columns source and target, or lines such as `rain --> mud`.

A graph has a row for each edge, and one without a target for each node that has no edge.
"""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from causalcli.errors import InputError, listed
from causalcli.io.formats import report_of
from causalcli.io.formats.document import DECODER, Json, Stored, document, one_line
from causalcli.io.formats.matrix import read_matrix
from causalcli.io.formats.text import has_controls, refuse_names
from causalcli.io.formats.validation import EDGE_RULES, MARKS, is_marks
from causalcli.results import Comparison, Graph, Independence, Result

GROUP_PREFIX = "by."
EDGE_COLUMNS = ("source", "target", "type")
TEST_COLUMNS = ("x", "y", "given", "statistic", "p_value", "rows")

# A formula, or padding that reading would strip. Apostrophes ahead of these count too, so that escaping can be undone.
_NEEDS_ESCAPE = re.compile(r"\A'*([=+\-@\s]|\Z)|\s\Z")

SEPARATORS = ",;\t| "
HEADER_WITHIN_ROWS = 30
SYNONYMS = {"from": "source", "cause": "source", "to": "target", "effect": "target", "edge_type": "type"}
TEXT_COLUMNS = ("source", "target", "type", "oriented_by", "verdict", "source_mark", "target_mark")
END_MARKS = {"tail": "--", "arrow": "<>", "head": "<>", "circle": "oo"}

# The rule under a Markdown header, or a remark. A row of ours always has a comma.
_DECORATION = re.compile(r"[|:+ ]*---[-|:+ ]*|# [^,;\t|]*")
# In a typed line, what is left of a list of names or of a mistyped arrow.
_NOT_A_NAME = re.compile(r"[,;]|^[-<>=]|[-<>=]$|^$|->|<-")

Row = tuple[int, list[str]]


def _records(result: Result) -> tuple[Sequence[str], list[Json]]:
    """The columns that are always there, and the rows."""
    whole = document(result)
    if isinstance(result, Graph):
        linked = {edge[end] for edge in whole["edges"] for end in ("source", "target")}
        unlinked = [{"source": node["id"]} for node in whole["nodes"] if node["id"] not in linked]
        return EDGE_COLUMNS, whole["edges"] + unlinked
    if isinstance(result, Comparison):
        edges = [{"change": key} | edge for key in ("added", "removed", "reoriented") for edge in whole[key]]
        nodes = [(f"node {key}", name) for key in ("added", "removed") for name in whole[f"nodes_{key}"]]
        return ("change", *EDGE_COLUMNS), edges + [{"change": change, "source": name} for change, name in nodes]
    if isinstance(result, Independence):
        return TEST_COLUMNS, [{key: whole.get(key) for key in TEST_COLUMNS}]
    report = report_of(result)
    assert report is not None
    return report.COLUMNS, report.rows(whole)


def write_csv(results: Sequence[Result]) -> str:
    rows: list[Json] = []
    for result in results:
        fixed, records = _records(result)
        by = {GROUP_PREFIX + name: str(value) for name, value in (result.by or {}).items()}
        rows += [by | record for record in records]
    used = dict.fromkeys(key for row in rows for key in row)
    groups = [key for key in used if key.startswith(GROUP_PREFIX)]
    header = list(dict.fromkeys([*groups, *fixed, *(key for key in EDGE_RULES if key in used), *used]))
    table = [[_escaped(key) for key in header], *([_cell(key, row.get(key)) for key in header] for row in rows)]
    refuse_names((cell for row in table for cell in row), has_controls, "CSV cannot escape control characters")
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(table)
    return out.getvalue()


def _cell(column: str, value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else one_line(value)
    return value if column in ("type", "was") and is_marks(value) else _escaped(value)


def _escaped(text: str) -> str:
    return f"'{text}" if _NEEDS_ESCAPE.search(text) else text


def _restored(cell: str) -> str:
    """The text that a cell was written for."""
    cell = cell.lstrip()
    return cell[1:] if cell.startswith("'") and _NEEDS_ESCAPE.search(cell[1:]) else cell.strip()


def read_edge_list(text: str) -> list[Json]:
    """One graph for each value of the `by.` columns."""
    table = _table(text)
    # The variables of a matrix may be called cause and effect too, but then its rows are as well.
    may_be_matrix = not table or (not table[0][0] and re.search(r'(?mi)^"?(source|cause)\b', text))
    if may_be_matrix and (matrix := read_matrix(text)):
        return [matrix]
    header, rows = table or (["source", "type", "target"], _typed_edges(text))
    keys = [key for key in header if key.startswith(GROUP_PREFIX)]
    groups: defaultdict[tuple[tuple[str, str], ...], list[Json]] = defaultdict(list)
    for line, cells in rows:
        record = _record(header, line, cells)
        groups[tuple((key.removeprefix(GROUP_PREFIX), record.pop(key, "")) for key in keys)].append(record)
    return [_graph(dict(by), records) for by, records in (groups or {(): []}).items()]


def _graph(by: Json, records: list[Json]) -> Json:
    names = dict.fromkeys(record[end] for record in records for end in ("source", "target") if end in record)
    edges = [record for record in records if "target" in record]
    return {"graph": {"by": by or None}, "nodes": list(names), "edges": edges}


def _rows(lines: list[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            if cells and reader.line_num == len(lines):  # Only an open quote takes in the blank line added at the end.
                raise csv.Error("a quote is never closed")
            if "".join(cells).strip() and not _DECORATION.fullmatch(lines[start - 1].strip("\r\n")):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {start} is not a row of an edge list: {error}") from None


def _table(text: str) -> tuple[list[str], Iterator[Row]] | None:
    """The header is the first row that names both ends, under whichever separator makes it do so."""
    lines = [*io.StringIO(text, newline=""), "\n"]
    for separator in SEPARATORS:
        rows = _rows(lines, separator)
        for line, cells in islice(rows, HEADER_WITHIN_ROWS):
            header = _header(cells)
            if _is_header(header, separator):
                if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
                    raise InputError(f"line {line} names the column {listed(repeated)} twice. Keep one")
                # Joined files repeat their header. With only two columns, that row could as well be an edge.
                return header, (row for row in rows if row[1] != cells or len(cells) == 2)
    return None


def _is_header(header: list[str], separator: str) -> bool:
    # Split at spaces, "Edges from rain to mud" and "cause --> effect" would pass for headers.
    if separator == " " and (header[0] not in TEXT_COLUMNS or any(map(is_marks, header))):
        return False
    return "source" in header and "target" in header


def _header(cells: list[str]) -> list[str]:
    """Our own columns in any case and spacing; other columns as they are."""
    names = [_restored(cell) for cell in cells]
    keys = [re.sub(r"(?<=\w)[\s-]+(?=\w)", "_", name.lower()) for name in names]
    keys = [SYNONYMS[key] if key in SYNONYMS and SYNONYMS[key] not in keys else key for key in keys]
    return [key if key in TEXT_COLUMNS or key in EDGE_RULES else name for key, name in zip(keys, names, strict=True)]


def _typed_edges(text: str) -> Iterator[Row]:
    """Lines such as `rain --> mud`, with no header."""
    for line, content in enumerate(text.splitlines(), 1):
        if not content.strip() or content.lstrip().startswith("#"):
            continue
        content = content.partition(" # ")[0].strip()
        # Marks that spaces set off come first: without spaces, `o->` could be the end of a name.
        parts = re.split(rf"\s({MARKS})\s", content)
        if len(parts) == 1 and not re.search("o-|-o", content):
            parts = re.split(f"({MARKS})", content)
        if len(parts) == 1 or any(_NOT_A_NAME.search(name.strip()) for name in parts[::2]):
            raise InputError(
                f"line {line} is not one edge such as 'a --> b', and no header names the columns source and target. "
                "Add that header, or give the graph as json, dot, gml, graphml, tetrad, dagitty or a square matrix"
            )
        for start in range(0, len(parts) - 1, 2):
            yield line, [part.strip() for part in parts[start : start + 3]]


def _record(header: list[str], line: int, cells: list[str]) -> Json:
    if any(cell.strip() for cell in cells[len(header) :]):
        raise InputError(f"line {line} has more cells than the header. Quote any name that holds the separator")
    record = {key: _value(key, cell) for key, cell in zip(header, cells, strict=False) if key and cell.strip()}
    if "source" not in record:
        raise InputError(f"line {line} has no source. Fill it in, or remove the line")
    if "target" not in record:
        if len(cells) == 1 and re.search(r"[,;\t|]", cells[0]):
            raise InputError(f"line {line} does not use the header's separator. Use one separator throughout")
        if any(record.get(key) is not None for key in (*EDGE_RULES, "source_mark", "target_mark")):
            raise InputError(f"line {line} has no target. Fill it in, or keep only the name for an unlinked node")
        return record
    if "source_mark" in record or "target_mark" in record:
        record["type"] = _type_from_marks(record, line)
    elif "type" not in record and {"type", "source_mark"} & set(header):
        raise InputError(f"line {line} gives no type. Write --> for an arrow or --- for an undirected link")
    elif "type" not in record:  # Marks under another title must not turn into arrows.
        for key in [key for key, value in record.items() if key not in TEXT_COLUMNS and is_marks(value)][:1]:
            record["type"] = record.pop(key)
    return record


def _type_from_marks(record: Json, line: int) -> str:
    first, last = (record.pop(key, "").lower() for key in ("source_mark", "target_mark"))
    if first not in END_MARKS or last not in END_MARKS:
        raise InputError(f"each mark on line {line} must be tail, arrow or circle, not {listed([first, last])}")
    marks = f"{END_MARKS[first][0]}-{END_MARKS[last][1]}"
    if record.get("type", marks) != marks:
        raise InputError(f"the type and the marks on line {line} disagree. Keep one of them")
    return marks


def _value(column: str, cell: str) -> Any:
    text = _restored(cell)
    if column in TEXT_COLUMNS or column.startswith(GROUP_PREFIX):
        return text
    if column in EDGE_RULES and text.lower() in ("na", "n/a", "nan", "null", "none"):
        return None
    try:
        if column == "weight" and re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
            return text  # The comma could mark thousands or decimals, so this is refused as no number.
        if column in EDGE_RULES:
            return Stored(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        return DECODER.decode(text)
    except ValueError:
        return text
