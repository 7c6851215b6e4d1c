"""What the terminal says of the errors, beside the graph."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, cast

from causalcli.errors import counted
from causalcli.io.formats import View
from causalcli.io.formats.screen import Cell, Column, aligned, listing, more, paragraph
from causalcli.io.formats.text import figure
from causalcli.results import Graph, Node

if TYPE_CHECKING:
    from causalcli.commands.measurement_error.pipeline import MeasurementModel

ENDS = "between", "and"


def lines(graph: Graph, view: View) -> Iterator[str]:
    nodes, model = graph.nodes[: view.limit], cast("MeasurementModel", graph.model)
    yield from aligned(_error_columns(nodes), view)
    yield from more(len(graph.nodes), len(nodes), view)
    if any(node.extra["error_variance"] is None for node in nodes):
        yield from paragraph("? the error cannot be told from the variable's own noise", view, "dim")
    yield ""
    if shared := [group for group in model["groups"] if len(group) > 1]:
        groups = model["groups"] if model["ordered"] else shared
        title = "Groups, in causal order" if model["ordered"] else "Groups"
        spelt = ["{" + ", ".join(group) + "}" for group in groups]
        yield from listing(title, spelt, view)
        note = "A group's members can trade places. Its links are drawn at the one that seems the best reading."
        yield from paragraph(note, view, "dim")
        yield ""
    yield from _against_plain(model, view)


def _against_plain(model: "MeasurementModel", view: View) -> Iterator[str]:
    links = [(pair, Cell("artefact of the errors", "red")) for pair in model["artefacts"]]
    links += [(pair, Cell("missed", "yellow")) for pair in model["missed"]]
    if not links:
        yield from paragraph("A linear search that ignores the errors finds the same links.", view)
        return
    yield from paragraph(f"A linear search that ignores the errors differs in {counted(len(links), 'link')}:", view)
    shown = links[: view.limit]
    ends = [Column(title, [Cell(pair[side]) for pair, _ in shown], names=True) for side, title in enumerate(ENDS)]
    yield from aligned([*ends, Column("there", [cell for _, cell in shown])], view)
    yield from more(len(links), len(shown), view)


def _error_columns(nodes: Sequence[Node]) -> list[Column]:
    def cells(key: str, form: str) -> list[Cell]:
        values = (node.extra[key] for node in nodes)
        return [Cell("?", "yellow") if v is None else Cell(format(v, form) if form else _short(v)) for v in values]

    bounds = (node.extra["error_bounds"] for node in nodes)
    return [
        Column("variable", [Cell(node.id) for node in nodes], names=True),
        Column("error variance", cells("error_variance", ""), right=True),
        Column("bounds", [Cell(f"{_short(low)} to {_short(high)}" * (low < high), "dim") for low, high in bounds]),
        Column("reliability", cells("reliability", ".0%"), right=True),
    ]


def _short(value: float) -> str:
    return figure(value) if value else "0"
