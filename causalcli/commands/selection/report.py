"""What the terminal says of a selected sample."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from causalcli.io.formats import View
from causalcli.io.formats.screen import Cell, Column, aligned, paragraph
from causalcli.io.formats.text import figure, visible
from causalcli.results import Graph

if TYPE_CHECKING:
    from causalcli.commands.selection.pipeline import PairModel, SelectionFunction

POINTS = 7
BAR_WIDTH = 16


def lines(graph: Graph, view: View) -> Iterator[str]:
    if "curve" not in graph.model:
        yield from paragraph(graph.model["meaning"], view)
        return
    model = cast("PairModel", graph.model)
    cause, outcome = model["cause"], model["outcome"]
    found = f"rows were kept according to {outcome}" if model["selected"] else "there is no sign of selection"
    given = "" if model["identifiable"] else f"if {cause} causes {outcome}, "
    yield from paragraph(f"Selection: {given}{found}.", view, "bold")
    yield from paragraph(f"The mechanism is {model['mechanism']}, and is known up to a shift.", view, "dim")
    yield ""
    fitted = _figures("corrected" if model["selected"] else "fitted", model["curve"]["y"])
    yield from aligned([_figures(cause, model["curve"]["x"]), _figures("naive", model["naive"]["y"]), fitted], view)
    if model["selected"]:
        yield ""
        yield from _selection(outcome, model["selection"], view)


def _selection(outcome: str, selection: "SelectionFunction", view: View) -> Iterator[str]:
    weights = _spaced(selection["weight"])
    bars = Column("", [Cell("━" * round(BAR_WIDTH * weight), "blue") for weight in weights], spare=True)
    shown = Column("weight", [Cell(f"{weight:.2f}") for weight in weights], right=True)
    yield from aligned([_figures(outcome, selection["y"]), shown, bars], view)
    yield ""
    yield from paragraph(
        f"The weight is known only up to {selection['known_up_to']}. Its bends are real, but the data cannot tell "
        "whether high or low outcomes were favoured.",
        view,
        "dim",
    )


def _figures(title: str, values: list[float]) -> Column:
    return Column(visible(title), [Cell(figure(value)) for value in _spaced(values)], right=True)


def _spaced(values: list[float]) -> list[float]:
    return [values[(2 * k + 1) * len(values) // (2 * POINTS)] for k in range(POINTS)]
