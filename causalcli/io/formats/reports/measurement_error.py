"""What the terminal says of the errors, beside the graph."""

from collections.abc import Iterator, Sequence

from causalcli.io.formats import View
from causalcli.io.formats.screen import Cell, Column, aligned, paragraph
from causalcli.io.formats.text import figure
from causalcli.results import Graph, Node


def lines(graph: Graph, view: View) -> Iterator[str]:
    nodes, model = graph.nodes[: view.limit], graph.model
    yield from aligned(_error_columns(nodes), view)
    if hidden := len(graph.nodes) - len(nodes):
        yield from paragraph(f"… and {hidden:,} more. Add -f table to list them all.", view, "dim", "  ")
    if any(node.extra["error_variance"] is None for node in nodes):
        yield from paragraph("? the error cannot be told from the variable's own noise", view, "dim")
    yield ""
    if shared := [group for group in model["groups"] if len(group) > 1]:
        groups = model["groups"] if model["ordered"] else shared
        title = "Groups, in causal order" if model["ordered"] else "Groups"
        yield from _listing(title, ["{" + ", ".join(group) + "}" for group in groups], view)
        note = "A group's members can trade places. Its links are drawn at the one that seems the best reading."
        yield from paragraph(note, view, "dim")
        yield ""
    artefacts, missed = ([" --- ".join(pair) for pair in model[key]] for key in ("artefacts", "missed"))
    yield from _listing("Artefacts of error in plain orient", artefacts or ["none"], view)
    yield from _listing("Missed by plain orient", missed, view)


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


def _listing(title: str, entries: Sequence[str], view: View) -> list[str]:
    shown = entries[: view.limit]
    rest = f" and {len(entries) - len(shown):,} more" if len(shown) < len(entries) else ""
    return paragraph(f"{title}: {', '.join(shown)}{rest}", view) if entries else []
