"""An inspection on a terminal, and as rows."""

from collections.abc import Iterator
from dataclasses import replace

from causalcli.commands.inspect import Inspection
from causalcli.errors import counted
from causalcli.io.formats import View
from causalcli.io.formats.document import Json
from causalcli.io.formats.screen import Cell, Column, aligned, more, paragraph
from causalcli.io.plots import label

COLUMNS = ("kind", "columns", "message")
_LONGEST_VALUES = 44


def lines(inspection: Inspection, view: View) -> Iterator[str]:
    size = f"{counted(inspection.rows or 0, 'row')} by {counted(len(inspection.columns), 'column')}"
    yield from paragraph(size, view, "bold")
    yield ""
    yield from _columns(inspection, view)
    yield ""
    margin = max((len(found.kind) for found in inspection.findings), default=0) + 4
    for found in inspection.findings:
        (kind,) = paragraph(found.kind, view, "yellow", "  ")
        first, *rest = paragraph(found.message, replace(view, width=view.width - margin))
        yield kind + " " * (margin - 2 - len(found.kind)) + first
        yield from (" " * margin + line for line in rest)
    yield from [""] * bool(inspection.findings)
    yield from paragraph(inspection.why, view)
    yield ""
    # Never wrapped, so that it can be copied whole.
    yield from paragraph(inspection.suggested, replace(view, width=10**9), "bold green", "  ")


def _columns(inspection: Inspection, view: View) -> Iterator[str]:
    shown = inspection.columns[: view.limit]
    styles = ["dim" if column.set_aside else "" for column in shown]
    columns = [
        Column("column", list(map(Cell, (column.name for column in shown), styles)), names=True),
        Column("read as", list(map(Cell, (column.set_aside or column.kind for column in shown), styles))),
        Column("missing", [Cell(f"{column.missing:,}" if column.missing else "") for column in shown], right=True),
        Column("values", [Cell(label(column.values, _LONGEST_VALUES), "dim") for column in shown], spare=True),
    ]
    yield from aligned(columns, view)
    yield from more(len(inspection.columns), len(shown), view)


def rows(inspection: Json) -> list[Json]:
    findings = [found | {"columns": "; ".join(found["columns"]) or None} for found in inspection["findings"]]
    return [*findings, {"kind": "suggested", "message": inspection["suggested"]}]
