"""What the terminal says of the errors, beside the graph."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, cast

from causalcli.io.formats import View
from causalcli.io.formats.screen import Cell, Column, aligned, listing, more, paragraph
from causalcli.io.formats.text import figure
from causalcli.results import Graph, Node

if TYPE_CHECKING:
    from causalcli.commands.measurement_error.pipeline import MeasurementModel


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
    for title, links in ("Artefacts of the errors", model["artefacts"]), ("Hidden by the errors", model["missed"]):
        yield from listing(title, [" - ".join(link) for link in links], view)
    if not model["artefacts"] + model["missed"]:
        yield from paragraph("A linear search that ignores the errors finds the same links.", view)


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
