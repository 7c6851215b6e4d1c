"""Changing mechanisms on a terminal, and their driving forces as CSV."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

from causalcli.commands.changes.results import Changes, ContextModel, SharedDriver, parts_in_words
from causalcli.errors import counted
from causalcli.io.formats import View
from causalcli.io.formats.document import Json
from causalcli.io.formats.screen import Cell, Column, aligned, listing, more, paragraph
from causalcli.results import Graph

COLUMNS = ("context", "variable", "force")
BARS = "▁▂▃▄▅▆▇█"
LONGEST_SPARKLINE, SHORTEST_SPARKLINE = 40, 12
MOST_PLACES = 3
LARGE, SLIGHT = 1.0, 0.2
SIZE_KEY = "size: how far the mechanism moves, in standard deviations of its noise"


def rows(document: Json) -> list[Json]:
    return [
        {"context": value, "variable": name, "force": force}
        for name, forces in document["forces"].items()
        for value, force in zip(document["context"], forces, strict=True)
    ]


def lines(result: Changes, view: View) -> Iterator[str]:
    count, context = len(result.mechanisms), result.settings["context"]
    subject = f"{counted(count, 'mechanism')} change{'s' * (count == 1)}" if count else "No mechanism changes"
    yield from paragraph(f"{subject} with {context}, from {counted(result.rows or 0, 'row')}", view, "bold")
    yield from paragraph(str(result.settings.get("reason", "")), view, "dim")
    if count:
        yield ""
        yield from _table(result.mechanisms, view, _force_columns(result, view))
    yield ""
    moved = [f"{name} (from {', '.join(sources)})" for name, sources in result.downstream.items()]
    yield from listing("Only moved downstream", moved, view)
    yield from listing("Steady", result.steady, view)
    yield from _drivers(result.shared_drivers, view)
    if count:
        yield ""
        yield from paragraph(f"{SIZE_KEY}; explains: the share of that which the curve shows", view, "dim")


def graph_lines(graph: Graph, view: View) -> Iterator[str]:
    """What a graph that was found with a context says of its changes, or of the experiment to run next."""
    if advice := graph.model.get("next_experiment"):
        settles = counted(advice["settles"], "open edge")
        yield from paragraph(f"An experiment on {advice['target']} would settle the most: about {settles}.", view)
    mechanisms = {node.id: node.extra for node in graph.nodes if node.extra.get("changing") and "parts" in node.extra}
    if mechanisms:
        yield from _table(dict(sorted(mechanisms.items(), key=lambda item: -item[1]["size"])), view, [])
        yield ""
        yield from _drivers(cast(ContextModel, graph.model).get("shared_drivers", ()), view)
        yield from paragraph(SIZE_KEY, view, "dim")


def _table(mechanisms: Mapping[str, Mapping[str, Any]], view: View, beside: Sequence[Column]) -> Iterator[str]:
    names = list(mechanisms)[: view.limit]
    shown = [mechanisms[name] for name in names]
    jumps = [_few([jump["at"] for jump in mechanism.get("jumps", ())], view) for mechanism in shown]
    shifts = [_few([shift["domain"] for shift in mechanism.get("shifted_in", ())], view) for mechanism in shown]
    columns = [
        Column("mechanism", [Cell(name, "bold") for name in names], names=True),
        Column("size", [_size(mechanism["size"]) for mechanism in shown], right=True),
        *(column._replace(cells=column.cells[: len(names)]) for column in beside),
        Column("what changes", [Cell(parts_in_words(each["parts"], MOST_PLACES)) for each in shown], names=True),
        Column("jumps at", [Cell(text, "red") for text in jumps]),
        Column("shifted in", [Cell(text) for text in shifts], names=True),
    ]
    yield from aligned(columns, view)
    yield from more(len(mechanisms), len(names), view)


def _force_columns(result: Changes, view: View) -> list[Column]:
    width = min(max(view.width - 72, SHORTEST_SPARKLINE), LONGEST_SPARKLINE, len(result.context))
    span = f"{result.context[0]} … {result.context[-1]}"
    sparklines = [Cell(_sparkline(force, width), "cyan") for force in result.forces.values()]
    shares = [Cell(f"{mechanism['explained']:.0%}") for mechanism in result.mechanisms.values()]
    return [
        Column(span if len(span) <= width else "force", sparklines),
        Column("explains", shares, right=True, spare=True),
    ]


def _sparkline(values: Sequence[float], width: int) -> str:
    """Each character shows the furthest of its values, so that a brief change is not averaged away.

    Where the force swings widely within one character, they take the top and the bottom in turn.
    """
    wide = max(map(abs, values)) / 3
    parts = (values[k * len(values) // width : (k + 1) * len(values) // width] for k in range(width))
    heights = [
        (min if k % 2 else max)(part) if min(part) < -wide < wide < max(part) else max(part, key=abs)
        for k, part in enumerate(parts)
    ]
    low, span = min(heights), max(heights) - min(heights) or 1
    return "".join(BARS[round((height - low) / span * (len(BARS) - 1))] for height in heights)


def _size(size: float) -> Cell:
    return Cell(f"{size:.2f}", "bold" if size >= LARGE else "dim" if size < SLIGHT else "")


def _few(values: Sequence[object], view: View) -> str:
    shown = values if view.limit is None and len(values) <= 2 * MOST_PLACES else values[:MOST_PLACES]
    return ", ".join(map(str, shown)) + (f" +{len(values) - len(shown)}" if len(shown) < len(values) else "")


def _drivers(drivers: Sequence[SharedDriver], view: View) -> list[str]:
    title = "Change together, as if by a shared driver"
    return [line for driver in drivers[: view.limit] for line in listing(title, driver["variables"], view)]
