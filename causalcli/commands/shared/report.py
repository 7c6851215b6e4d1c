"""The tables that `subsample` and `confounded-var` share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from causalcli.io.formats import View
from causalcli.io.formats.screen import Cell, Column, aligned, paragraph
from causalcli.io.formats.text import figure
from causalcli.results import Graph

Matrix = Sequence[Sequence[float]]


def matrix(title: str, graph: Graph, values: Matrix, view: View, errors: Matrix | None = None) -> Iterator[str]:
    """Entries with an edge stand out where there are errors to judge them by."""
    names = [node.id for node in graph.nodes if node.role == "observed"]
    drawn = {(edge.source, edge.target) for edge in graph.edges if edge.lag == 1}
    wide = errors is not None and 16 * (len(names) + 1) <= view.width + 16

    def cell(row: int, column: int) -> Cell:
        error = f" ± {errors[row][column]:.2g}" if errors and wide else ""
        faint = errors is not None and (names[column], names[row]) not in drawn
        return Cell(figure(values[row][column]) + error, "dim" if faint else "")

    columns = [Column(name, [cell(i, j) for i in range(len(names))], True, True) for j, name in enumerate(names)]
    yield from paragraph(title, view, "bold")
    yield from aligned([Column("to \\ from", [Cell(name) for name in names], names=True), *columns], view)


def fits(rows: Sequence[Mapping[str, Any]], chosen: Mapping[str, Any], view: View) -> Iterator[str]:
    """How each candidate fits. `chosen` has the keys that tell candidates apart, with the chosen one's values."""
    styles = ["bold" if all(row[key] == value for key, value in chosen.items()) else "dim" for row in rows]
    shown = dict.fromkeys(chosen, "{}") | {
        "misfit": "{:,.1f}",
        "freedom": "{}",
        "p_value": "{:.3f}",
        "held_out": "{:,.1f}",
    }
    columns = [
        Column(key.replace("_", "-"), [Cell(form.format(r[key]), s) for r, s in zip(rows, styles, strict=True)], True)
        for key, form in shown.items()
        if key in rows[0]
    ]
    yield from aligned([*columns, Column("", [Cell("chosen" * (style == "bold")) for style in styles])], view)


def alternatives(graph: Graph, view: View) -> Iterator[str]:
    transition, others = graph.model["transition"], graph.model["alternatives"]
    mirror = [[-value for value in row] for row in transition]
    if mirror in others:
        yield ""
        yield from paragraph("Its negative fits as well, so the data can give effects but not their signs.", view)
    unseen: list[Matrix] = []
    for other in others:
        if other != mirror and [[-value for value in row] for row in other] not in unseen:
            unseen.append(other)
    for other in unseen:
        yield ""
        yield from matrix("Fits as well" + ", with either sign" * (mirror in others), graph, other, view)
    if not graph.model["identifiable"]:
        yield ""
        yield from paragraph("Not identifiable: the data does not narrow the answer to what is shown.", view, "yellow")
