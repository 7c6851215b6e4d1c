"""What `subsample` shows under its edges. `confounded-var` shares the tables."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from causalcli.errors import counted
from causalcli.io.formats import View
from causalcli.io.formats.screen import Cell, Column, aligned, more, paragraph
from causalcli.io.formats.text import figure
from causalcli.results import Graph

if TYPE_CHECKING:
    from causalcli.commands.shared.hidden_time import TransitionModel
    from causalcli.commands.subsample.pipeline import LinearModel, SameStepModel, StructureModel

Matrix = Sequence[Sequence[float]]
_GRAPHS_SHOWN = 6
_FIT_COLUMNS = {"misfit": "{:,.1f}", "freedom": "{}", "p_value": "{:.3f}", "held_out": "{:,.1f}"}


def lines(graph: Graph, view: View) -> Iterator[str]:
    if "graphs" in graph.model:
        yield from _structures(graph, view)
        return
    model = cast("LinearModel | SameStepModel", graph.model)
    if model["transition"] is None:
        yield from matrix("Effects within a row", graph, cast("SameStepModel", model)["same_step"], view)
    else:
        title = f"Effects in one causal step, of which a row spans {model['factor']}"
        yield from matrix(title, graph, model["transition"], view, model["errors"])
        yield from alternatives(graph, view)
    if model["factors"]:
        yield ""
        yield from fits(model["factors"], {"factor": model["factor"]}, view)


def _structures(graph: Graph, view: View) -> Iterator[str]:
    model, shared = cast("StructureModel", graph.model), {(edge.source, edge.target) for edge in graph.edges}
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
    columns = [
        Column(key.replace("_", "-"), [Cell(form.format(r[key]), s) for r, s in zip(rows, styles, strict=True)], True)
        for key, form in (dict.fromkeys(chosen, "{}") | _FIT_COLUMNS).items()
        if key in rows[0]
    ]
    yield from aligned([*columns, Column("", [Cell("chosen" * (style == "bold")) for style in styles])], view)


def alternatives(graph: Graph, view: View) -> Iterator[str]:
    model = cast("TransitionModel", graph.model)
    transition, others = model["transition"] or [], model["alternatives"]
    mirror = [[-value for value in row] for row in transition]
    if mirror in others:
        yield ""
        yield from paragraph("Its negative fits as well, so the data can give effects but not their signs.", view)
    for place, other in enumerate(others):
        if [[-value for value in row] for row in other] not in [transition, *others[:place]]:
            yield ""
            yield from matrix("Fits as well" + ", with either sign" * (mirror in others), graph, other, view)
    if not model["identifiable"]:
        yield ""
        yield from paragraph("Not identifiable: the data does not narrow the answer to what is shown.", view, "yellow")
