"""What `subsample` shows under its edges."""

from collections.abc import Iterator, Sequence

from causalcli.commands.shared.report import alternatives, fits, matrix
from causalcli.errors import counted
from causalcli.io.formats import View
from causalcli.io.formats.screen import more, paragraph
from causalcli.results import Graph

_GRAPHS_SHOWN = 6


def lines(graph: Graph, view: View) -> Iterator[str]:
    model = graph.model
    if "graphs" in model:
        yield from _structures(graph, view)
        return
    if model["transition"] is None:
        yield from matrix("Effects within a row", graph, model["same_step"], view)
    else:
        title = f"Effects in one causal step, of which a row spans {model['factor']}"
        yield from matrix(title, graph, model["transition"], view, model["errors"])
        yield from alternatives(graph, view)
    if model["factors"]:
        yield ""
        yield from fits(model["factors"], {"factor": model["factor"]}, view)


def _structures(graph: Graph, view: View) -> Iterator[str]:
    model, shared = graph.model, {(edge.source, edge.target) for edge in graph.edges}
    seen = [_joined(model["measured"]["arrows"], "->"), _joined(model["measured"]["links"], "<->")]
    yield from paragraph(f"Seen between rows: {', '.join(filter(None, seen)) or 'nothing'}", view)
    if not (graphs := model["graphs"]):
        return
    count = "At least " * (not model["all_listed"]) + counted(len(graphs), "graph")
    yield ""
    yield from paragraph(
        f"{count} at the causal rate could give {'that' if model['exact'] else 'nearly that'}", view, "bold"
    )
    shown = graphs if view.limit is None else graphs[:_GRAPHS_SHOWN]
    for each in shown:
        own = _joined([arrow for arrow in each["arrows"] if tuple(arrow) not in shared], "->")
        yield from paragraph(f"factor {each['factor']}: the arrows above{' and ' * bool(own)}{own}", view, indent="  ")
    yield from more(len(graphs), len(shown), view)


def _joined(pairs: Sequence[Sequence[str]], mark: str) -> str:
    return ", ".join(f"{a} {mark} {b}" for a, b in pairs)
