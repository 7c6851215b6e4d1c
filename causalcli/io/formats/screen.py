"""The table that a terminal shows. No text is read as markup or as an escape."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, get_args

from rich.cells import cell_len, set_cell_size
from rich.style import Style

from causalcli.errors import counted, joined
from causalcli.io.formats import View, report_of
from causalcli.io.formats.text import figure, group_title, sign_of, signed_strength, stability_of, traits, visible
from causalcli.results import DEFAULT_ALPHA, Comparison, Edge, EdgeType, Graph, Independence, Result

GAP = "  "
SHORTEST_NAME = 12
_SHARE = "{:.0%}".format
BAR_WIDTH = 8
SIGN_STYLES = {1: "blue", -1: "red", 0: ""}
KINDS = {
    "skeleton": "Skeleton",
    "dag": "DAG",
    "cpdag": "CPDAG",
    "mpdag": "Partly directed graph",
    "pag": "PAG",
    "cyclic": "Graph with feedback",
    "lagged": "Lagged graph",
}
MEANINGS = {
    "-->": "causes",
    "---": "linked, direction unknown",
    "<->": "a hidden cause drives both",
    "o->": "causes, or shares a hidden cause",
    "o-o": "either causes the other, or a hidden cause does",
    "--o": "causes, or the sample was selected on it",
    "both fit": "the data cannot tell which way",
    "neither fits": "suspect a hidden cause",
    "guess": "not decided by the data",
    "collider": "two causes meet here",
    "meek": "follows from other arrows",
    "zhang": "follows from other marks",
    "confounded-effect": "causes, and the two also share a hidden cause",
    "invariance": "only one end changes",
    "independent-changes": "the ends change independently only this way",
    **dict.fromkeys(
        ("non-gaussian", "additive-noise", "location-scale", "post-nonlinear"),
        "the noise fits only this way (confidence)",
    ),
}
VERDICTS = {"both": "both fit", "neither": "neither fits"}
SELECTED = "the sample was selected on both"


class Cell(NamedTuple):
    text: str
    style: str = ""


class Column(NamedTuple):
    title: str
    cells: Sequence[Cell]
    right: bool = False
    names: bool = False
    """May be shortened in a short table that is too wide."""
    spare: bool = False
    """Left out of a table that is too wide."""
    minor: bool = False
    """Left out, from the left, of a short table that is too wide even with its names shortened."""


def paragraph(text: str, view: View, style: str = "", indent: str = "") -> list[str]:
    lines = textwrap.wrap(visible(text), max(view.width, 20), break_long_words=False, break_on_hyphens=False)
    return [indent + _painted(line, style, view) for line in lines]


def cut_short(items: Sequence[str], most: int | None) -> str:
    return joined(items, len(items) if most is None else most)


def listing(title: str, items: Sequence[str], view: View) -> list[str]:
    """Nothing if there are no items."""
    return paragraph(f"{title}: {cut_short(items, view.limit)}", view) if items else []


def more(total: int, shown: int, view: View) -> list[str]:
    """The line under a table that was cut short."""
    note = f"… and {total - shown:,} more. Add -f table to list them all."
    return paragraph(note, view, "dim", "  ") if shown < total else []


def aligned(columns: Sequence[Column], view: View) -> Iterator[str]:
    """The columns that have content, under their titles. A table without a limit never cuts a name."""
    columns = [_titled(column) for column in columns if any(cell.text for cell in column.cells)]
    if _excess(_widths(columns), view) > 0:
        columns = [column for column in columns if not column.spare]
    for minor in [column for column in columns if column.minor and view.limit is not None]:
        if _excess(_shortened(columns, view), view) > 0:
            columns.remove(minor)
    widths = _shortened(columns, view)
    for row in zip(*(column.cells for column in columns), strict=True):
        cells = zip(row, columns, widths, strict=True)
        yield "".join(GAP + _padded(cell, width, column.right, view) for cell, column, width in cells).rstrip(" ")


def _titled(column: Column) -> Column:
    return column._replace(cells=[Cell(column.title, "dim"), *(Cell(visible(t), style) for t, style in column.cells)])


def _widths(columns: Sequence[Column]) -> list[int]:
    return [max(cell_len(cell.text) for cell in column.cells) for column in columns]


def _shortened(columns: Sequence[Column], view: View) -> list[int]:
    """The widths once the names in a short table have given up what they must and can."""
    widths = _widths(columns)
    names = [k for k, column in enumerate(columns) if column.names and view.limit is not None]
    while names and _excess(widths, view) > 0 and widths[widest := max(names, key=widths.__getitem__)] > SHORTEST_NAME:
        widths[widest] -= 1
    return widths


def _excess(widths: Sequence[int], view: View) -> int:
    return sum(widths) + len(GAP) * len(widths) - view.width


def _padded(cell: Cell, width: int, right: bool, view: View) -> str:
    text = cell.text
    if cell_len(text) > width:  # Names that share a start often differ at the end, so keep both.
        end = set_cell_size(text[::-1], width // 2)[::-1]
        text = set_cell_size(text, width - 1 - width // 2) + "…" + end
    padding, text = " " * (width - cell_len(text)), _painted(text, cell.style, view)
    return padding + text if right else text + padding


def _painted(text: str, style: str, view: View) -> str:
    return Style.parse(style).render(text) if view.colour and style else text


def write_table(results: Sequence[Result], view: View) -> str:
    blocks = []
    for result in results:
        title = paragraph(group_title(result.by), view, "bold underline") if result.by else []
        blocks.append("".join(line + "\n" for line in [*title, *_lines(result, view)]))
    return "\n".join(blocks)


def _lines(result: Result, view: View) -> list[str]:
    layouts: dict[type, Any] = {Graph: _graph, Independence: _independence, Comparison: _comparison}
    shared = list(layouts[type(result)](result, view)) if type(result) in layouts else []
    report = report_of(result)
    try:
        own = [] if report is None else list(report.lines(result, view))
    except (LookupError, TypeError, ValueError, AttributeError):
        if not shared:
            raise
        own = []  # A stored graph whose model was edited still shows its edges.
    return [*shared, *([""] if shared and own else []), *own]


def _graph(graph: Graph, view: View) -> Iterator[str]:
    yield from paragraph(_headline(graph), view, "bold")
    yield from _reason(graph, view)
    edges = sorted(graph.edges, key=_rank)[: view.limit]
    if edges:
        yield ""
        yield from aligned(_edge_columns(edges), view)
        yield from more(len(graph.edges), len(edges), view)
    if notes := list(_node_notes(graph, view)):
        yield ""
        yield from notes
    if edges:
        yield ""
        yield from _key(graph, edges, view)


def _headline(graph: Graph) -> str:
    arrows = sum(edge.type == "-->" for edge in graph.edges)
    directed = f" ({arrows:,} directed)" if arrows < len(graph.edges) and graph.kind != "skeleton" else ""
    rows = "" if graph.rows is None else f", from {counted(graph.rows, 'row')}"
    links = counted(len(graph.edges), "link") if graph.edges else "no links"
    return f"{KINDS[graph.kind]}: {links}{directed} among {counted(len(graph.nodes), 'variable')}{rows}"


def _reason(result: Result, view: View) -> list[str]:
    return paragraph(str(result.settings.get("reason") or ""), view, "dim")


def _rank(edge: Edge) -> tuple[bool, float, float, float]:
    """Strongest first. Weights depend on units, so they only settle ties."""
    p_value = 1 if edge.p_value is None else edge.p_value
    return edge.source == edge.target, -abs(edge.strength or 0), p_value, -abs(edge.weight or 0)


def _link_columns(edges: Sequence[Edge]) -> list[Column]:
    return [
        Column("from", [Cell(edge.source) for edge in edges], names=True),
        Column("", [Cell(edge.type, "bold" if edge.type == "-->" else "yellow") for edge in edges]),
        Column("to", [Cell(edge.target) for edge in edges], names=True),
        _figures("lag", [edge.lag for edge in edges], str),
    ]


def _edge_columns(edges: Sequence[Edge]) -> list[Column]:
    return [
        *_link_columns(edges),
        Column("strength", [Cell(signed_strength(edge), SIGN_STYLES[sign_of(edge)]) for edge in edges], right=True),
        Column("", [Cell(_bar(edge.strength), SIGN_STYLES[sign_of(edge)]) for edge in edges], spare=True),
        _figures("weight", [edge.weight for edge in edges], figure, minor=True),
        _figures("p-value", [edge.p_value for edge in edges], _p_value, minor=True),
        _figures("stability", [stability_of(edge) for edge in edges], _SHARE),
        _figures("of direction", [edge.extra.get("direction_stability") for edge in edges], _SHARE, minor=True),
        Column("direction", [_direction(edge) for edge in edges], minor=True),
    ]


def _figures(title: str, values: Sequence[Any], shown: Callable[[Any], str], *, minor: bool = False) -> Column:
    return Column(title, [Cell("" if value is None else shown(value)) for value in values], right=True, minor=minor)


def _bar(strength: float | None) -> str:
    if strength is None:
        return ""
    whole, half = divmod(max(1, round(2 * BAR_WIDTH * min(abs(strength), 1))), 2)
    return "━" * whole + "╸" * half


def _p_value(value: float) -> str:
    return "<1e-99" if value < 1e-99 else f"{value:.0e}" if value < 0.001 else f"{value:.3f}"


def _direction(edge: Edge) -> Cell:
    """What set the arrow, or why there is none."""
    verdict = VERDICTS.get(edge.verdict or "", "")
    evidence = (edge.oriented_by or "").replace("_", " ")
    if evidence and edge.confidence is not None:
        evidence += f" ({edge.confidence:.2f})"
    doubtful = verdict or edge.oriented_by == "guess"
    return Cell(", ".join(filter(None, [evidence, verdict])), "yellow" if doubtful else "dim")


def _node_notes(graph: Graph, view: View) -> Iterator[str]:
    linked = {name for edge in graph.edges for name in (edge.source, edge.target)}
    yield from listing("Unlinked", [node.id for node in graph.nodes if node.id not in linked], view)
    for trait in ("latent", "context", "changing", "selected"):
        yield from listing(trait.capitalize(), [node.id for node in graph.nodes if trait in traits(node)], view)


def _key(graph: Graph, edges: Sequence[Edge], view: View) -> Iterator[str]:
    """What the marks, verdicts and evidence on show mean."""
    line_means = {"pag": {"---": SELECTED}, "skeleton": {"---": "directly linked"}}
    used = {edge.type for edge in edges} | {VERDICTS.get(edge.verdict or "") for edge in edges}
    used |= {(edge.oriented_by or "").rstrip("-0123456789") for edge in edges}
    words = defaultdict(list)
    for word, meaning in (MEANINGS | line_means.get(graph.kind, {})).items():
        if word in used:
            words[meaning].append(word)
    line = ""
    for meaning, alike in words.items():
        entry = f"{', '.join(alike)}{'' if alike[0] in get_args(EdgeType) else ':'} {meaning}"
        if line and len(line) + len(entry) + 4 > view.width:
            yield from paragraph(line, view, "dim")
            line = ""
        line += "    " * bool(line) + entry
    yield from paragraph(line, view, "dim")


def _independence(test: Independence, view: View) -> Iterator[str]:
    given = f", given {', '.join(test.given)}" if test.given else ""
    rank = test.settings.get("rank")
    claim = "independent" if rank is None else f"linked by covariances of rank {rank} or less"
    yield from paragraph(f"Are {test.x} and {test.y} {claim}{given}?", view, "bold")
    yield from _reason(test, view)
    yield ""
    columns = [
        _figures("statistic", [test.statistic], figure),
        _figures("p-value", [test.p_value], _p_value),
        _figures("rows", [test.rows], "{:,}".format),
    ]
    yield from aligned(columns, view)
    yield ""
    level = test.settings.get("alpha") or DEFAULT_ALPHA
    found, absent = ("they are dependent", "dependence") if rank is None else ("the rank is higher", "higher rank")
    answer = f"No: {found}" if test.p_value <= level else f"They may be: the test finds no {absent}"
    yield from paragraph(f"{answer} at the {level:g} level.", view)


def _comparison(comparison: Comparison, view: View) -> Iterator[str]:
    if not comparison.differs:
        yield from paragraph("The graphs agree.", view, "bold")
        return
    kinds = {"added": comparison.added, "removed": comparison.removed, "reoriented": comparison.reoriented}
    tally = ", ".join(f"{len(edges):,} {kind}" for kind, edges in kinds.items() if edges)
    headline = f"in {counted(comparison.shd, 'edge')}: {tally}" if tally else "only in their nodes"
    yield from paragraph(f"The graphs differ {headline}.", view, "bold")
    styles = {"added": "green", "removed": "red", "reoriented": "yellow"}
    changes = [(Cell(kind, styles[kind]), edge) for kind, edges in kinds.items() for edge in edges][: view.limit]
    if edges := [edge for _, edge in changes]:
        was = Column("was", [Cell(edge.extra.get("was", "")) for edge in edges])
        yield ""
        moves = [
            _figures(title, [edge.extra.get(key) for edge in edges], _SHARE)
            for title, key in (("stability was", "stability_was"), ("is", "stability"))
        ]
        yield from aligned([Column("change", [cell for cell, _ in changes]), *_link_columns(edges), was, *moves], view)
        yield from more(comparison.shd, len(edges), view)
    if comparison.nodes_added or comparison.nodes_removed:
        yield ""
    yield from listing("Nodes added", comparison.nodes_added, view)
    yield from listing("Nodes removed", comparison.nodes_removed, view)
