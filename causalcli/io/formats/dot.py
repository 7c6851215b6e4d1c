"""DOT, and the pictures that Graphviz makes of it. Marks, styles and labels carry the meaning; colour repeats it."""

import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from causalcli.errors import InputError
from causalcli.io.formats.text import figure, group_title, sign_of, signed_strength, stability_of, traits, visible
from causalcli.limits import DRAWN_NODES
from causalcli.results import Edge, Graph, Node

Attributes = dict[str, str]

MOST_LABELLED_EDGES = 40
MOST_LAYERED_EDGES = 300
MOST_LAYERED_PARTS = 60
MOST_NODES_TOP_DOWN, MOST_PARTS_TOP_DOWN = 20, 4
MOST_ITEMS_NAMED = 4
LABEL_WIDTH = 28
FONT = "Helvetica"
ENDS = {"-": "none", "<": "normal", ">": "normal", "o": "odot"}
CAVEAT_STYLES = {"guess": "dashed", "neither fits": "dotted"}
COLOURS = {1: "#2166ac", -1: "#c8501e", 0: "#4d5560"}  # apart for colour-blind readers too
NODE = {
    "shape": "box",
    "style": "rounded,filled",
    "fillcolor": "#f3f6fa",
    "color": "#7b8794",
    "fontcolor": "#1b2430",
    "fontname": FONT,
    "fontsize": "13",
    "height": "0.36",
    "width": "0.5",
}
EDGE = {"dir": "both", "fontname": FONT, "fontsize": "10", "arrowsize": "0.9"}
SPRINGS = {
    "layout": "neato",
    "maxiter": "40",
    "overlap": "vpsc",
    "sep": "+8",
    "pack": "8",
    "packmode": "graph",
    "outputorder": "edgesfirst",
}
# Factors lie far apart, each in a fan of its small items.
FANS = {"layout": "neato", "overlap": "vpsc", "sep": "+3", "outputorder": "edgesfirst"}
ITEM = {"fontsize": "10", "height": "0.24", "width": "0.3", "margin": "0.06,0.02"}
FACTOR = {"fontsize": "17", "height": "0.7", "width": "0.95"}
LOADING = {"arrowtail": "none", "arrowsize": "0.5", "penwidth": "0.8", "len": "1.1"}
# The context may point at every node, and must not drown the links among them.
FROM_CONTEXT = {"arrowtail": "none", "arrowsize": "0.6", "penwidth": "0.9", "color": "#c9a85c"}
NODE_TRAITS = {
    "unlinked": {"fillcolor": "white", "color": "#b8c0c9", "fontcolor": "#66707c"},
    "latent": {
        "observed": "no",
        "shape": "ellipse",
        "style": "dashed,filled",
        "fillcolor": "white",
        "color": "#4d5560",
    },
    "context": {"shape": "hexagon", "style": "filled", "fillcolor": "#dde2e8"},
    "changing": {"peripheries": "2", "fillcolor": "#fff1cc", "color": "#a87400"},
    "selected": {"penwidth": "2.5"},
}
NODE_KEYS = {
    "latent": "ellipse: not measured",
    "context": "hexagon: context",
    "changing": "double border: mechanism changes",
    "selected": "heavy border: selected on",
}

_COLUMN_INCHES, _INCHES_PER_LETTER, _ROW_INCHES = 1.7, 0.09, 0.7

# In a process of its own, a long layout can be interrupted, and its font warnings stay off our stderr.
_DRAW = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
if sys.argv[1] == "png":
    graph.graph_attr.update(dpi="144", size="40,40")
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog=graph.graph_attr.get("layout") or "dot"))
"""


def write_dot(graphs: Sequence[Graph], only_drawn: bool = False) -> str:
    return "".join(line + "\n" for graph in graphs for line in _lines(graph, only_drawn))


def _lines(graph: Graph, only_drawn: bool) -> Iterator[str]:
    is_unrolled = graph.kind == "lagged" and bool(graph.settings.get("unrolled"))
    graph = unrolled(graph) if is_unrolled else graph
    items = {edge.target for edge in graph.edges if edge.oriented_by == "measurement"}
    labelled = len(graph.edges) - len(items) <= MOST_LABELLED_EDGES and not is_unrolled
    caption = {"label": _caption(graph, labelled), "fontname": FONT, "fontsize": "10", "fontcolor": "#66707c"}
    # On a grid, nodes stay where they are put. Edges go round them while that is quick.
    grid = {"layout": "neato", "splines": "true" if len(graph.nodes) <= 100 else "line", "esep": "+6"}
    layout = grid if is_unrolled else FANS if items else _layout(graph)
    length = 2 + len(graph.edges) ** 0.5 / (6 if items else 12)
    yield f"digraph {_identifier(group_title(graph.by))} {{" if graph.by else "digraph {"  # DoWhy takes no name.
    yield f"  graph {_listed(layout | caption | {'pad': '0.25', 'kind': graph.kind})}"
    yield f"  node {_listed(NODE)}"
    yield f"  edge {_listed(EDGE | ({'len': f'{length:.1f}'} if layout in (SPRINGS, FANS) else {}))}"
    linked = {name for edge in graph.edges for name in (edge.source, edge.target)}
    for node in graph.nodes:
        place = {"pos": node.extra["pos"]} if is_unrolled else {}
        size = ITEM if node.id in items else FACTOR if items and "indicators" in node.extra else {}
        yield f"  {_identifier(node.id)} {_listed(_node(node, node.id in linked, not items) | place | size)}"
    for edge, attributes in _edges(graph, labelled):
        yield f"  {_identifier(edge.source)} -> {_identifier(edge.target)} {_listed(attributes)}"
        if edge.type != "-->" and not only_drawn:  # Libraries read no marks. To them, a link is an edge each way.
            yield f"  {_identifier(edge.target)} -> {_identifier(edge.source)} [style=invis, constraint=false]"
    yield "}"


def _layout(graph: Graph) -> Attributes:
    """Causes before their effects while layers stay readable and quick to lay out; past that, springs."""
    pairs = {frozenset((edge.source, edge.target)) for edge in graph.edges if edge.source != edge.target}
    parts = len(graph.nodes) - min(len(frozenset().union(*pairs)), len(pairs))  # A lower bound.
    edges = len(graph.edges)
    # Unconnected parts all start in the first layer. `pack` would spread them, but there it loses edge labels.
    if edges > MOST_LAYERED_EDGES or parts > MOST_LAYERED_PARTS:
        return SPRINGS
    if edges <= MOST_LABELLED_EDGES and len(graph.nodes) <= MOST_NODES_TOP_DOWN and parts <= MOST_PARTS_TOP_DOWN:
        return {"nodesep": "0.4", "ranksep": "0.4"}
    # Names are wider than they are high, so long layers are more compact as columns.
    return {"rankdir": "LR", "nodesep": "0.14", "ranksep": f"{0.4 + edges / 160:.1f}", "nslimit": "5"}


def _node(node: Node, linked: bool, name_items: bool) -> Attributes:
    lines = node.id.replace("\r\n", "\n").split("\n")
    attributes = {"label": "\n".join(part for line in lines for part in _wrapped(visible(line)))}
    items = node.extra.get("indicators")
    # A name such as F1 says nothing, unlike one that is the stem of its items.
    if name_items and isinstance(items, list) and not all(str(item).startswith(node.id) for item in items):
        named = ", ".join(map(str, items[:MOST_ITEMS_NAMED])) + " …" * (len(items) > MOST_ITEMS_NAMED)
        attributes["label"] += "\n" + "\n".join(_wrapped(f"({visible(named)})"))
    for trait in ([] if linked else ["unlinked"]) + traits(node):
        attributes |= NODE_TRAITS[trait]
    return attributes


def _wrapped(line: str) -> list[str]:
    is_short = len(line) <= LABEL_WIDTH
    return [line] if is_short else textwrap.wrap(line, LABEL_WIDTH, break_long_words=False, break_on_hyphens=False)


def _edges(graph: Graph, labelled: bool) -> Iterator[tuple[Edge, Attributes]]:
    """A series' effects on itself share one loop, since Graphviz would draw several through each other's labels."""
    loops = defaultdict(list)
    for edge in graph.edges:
        if edge.source == edge.target:
            loops[edge.source].append(edge)
        else:
            yield edge, _stroke(edge) | _label(edge, _words(edge, labelled))
    for edges in loops.values():
        strongest = max(edges, key=lambda edge: abs(edge.strength or 0))
        lines = ["  ".join(_words(edge, labelled)) for edge in edges]
        yield strongest, _stroke(strongest) | {"penwidth": "0.9", "arrowsize": "0.6"} | _label(strongest, lines)


def _stroke(edge: Edge) -> Attributes:
    colour, stability = COLOURS[sign_of(edge)], stability_of(edge)
    if edge.oriented_by == "measurement":
        return LOADING | {"color": f"{colour}a0"}
    if _is_from_context(edge) and stability is None:
        return FROM_CONTEXT
    attributes = {
        "arrowtail": ENDS[edge.type[0]],
        "arrowhead": ENDS[edge.type[2]],
        "color": colour if stability is None else f"{colour}{round(64 + 191 * stability):02x}",
        "penwidth": "1.3" if edge.strength is None else f"{0.7 + 2.3 * min(abs(edge.strength), 1):.1f}",
    }
    return attributes | ({"style": CAVEAT_STYLES[caveat]} if (caveat := _caveat(edge)) else {})


def _caveat(edge: Edge) -> str:
    return "guess" if edge.oriented_by == "guess" else "neither fits" if edge.verdict == "neither" else ""


def _is_from_context(edge: Edge) -> bool:
    return edge.oriented_by == "context" and edge.type == "-->"


def _label(edge: Edge, lines: Sequence[str]) -> Attributes:
    # The spaces keep the text off its own line.
    text = "\n".join(f"  {line} " for line in lines if line)
    return {"label": text, "fontcolor": COLOURS[sign_of(edge)]} if text else {}


def _words(edge: Edge, labelled: bool) -> list[str]:
    """A line with no arrow already says that both directions fit."""
    lag, stability = f"lag {edge.lag}" if edge.lag else "", stability_of(edge)
    if not labelled or edge.oriented_by == "measurement" or (_is_from_context(edge) and stability is None):
        return [lag] if lag else []
    weight = "" if edge.weight is None else "+" * (edge.weight > 0) + figure(edge.weight)
    size = [signed_strength(edge) or weight, "" if stability is None else f"({stability:.0%})"]
    pointing = edge.extra.get("direction_stability", stability)
    shaky = f"this way {pointing:.0%}" if ">" in edge.type and stability and pointing < stability - 0.1 else ""
    return list(filter(None, [lag, " ".join(size).strip().replace("-", "\N{MINUS SIGN}"), shaky, _caveat(edge)]))


def _caption(graph: Graph, labelled: bool) -> str:
    """The group, and a key to what this drawing uses and no more."""
    edges, types = graph.edges, {edge.type for edge in graph.edges}
    strengths = any(edge.strength is not None for edge in edges)
    weights = any(edge.strength is None and edge.weight is not None for edge in edges)
    caveats = set(map(_caveat, edges))
    keys = {
        "blue: positive": any(sign_of(edge) > 0 for edge in edges),
        "orange: negative": any(sign_of(edge) < 0 for edge in edges),
        "grey: curved or categorical": any(edge.strength is not None and not sign_of(edge) for edge in edges),
        "number and width: strength" if labelled else "width: strength": strengths,
        "number: weight": labelled and weights and not strengths,
        "(%) and shade: stability" if labelled else "pale: unstable": any(stability_of(e) is not None for e in edges),
        "no arrow: direction unknown": "---" in types and graph.kind not in ("skeleton", "pag"),
        "circle: this end is unknown": any("o" in marks for marks in types),
        "two heads: hidden common cause": "<->" in types,
        "dashed: a guess": "guess" in caveats,
        "dotted: suspect a hidden cause": "neither fits" in caveats,
    }
    present = {trait for node in graph.nodes for trait in traits(node)}
    used = [key for key, shown in keys.items() if shown] + [key for trait, key in NODE_KEYS.items() if trait in present]
    lines = ["  ·  ".join(used[start : start + 3]) for start in range(0, len(used), 3)]
    lines = ([visible(group_title(graph.by))] if graph.by else []) + lines
    return "\n".join([" ", *lines]) if lines else ""


def _identifier(name: str) -> str:
    """Backslashes are doubled first, so a spelt-out control character never equals another name."""
    return '"' + visible(name.replace("\\", "\\\\")).replace('"', '\\"') + '"'


def _listed(attributes: Attributes) -> str:
    return "[" + ", ".join(f"{key}={_quoted(value)}" for key, value in attributes.items()) + "]"


def _quoted(text: str) -> str:
    # Graphviz reads entities even in quoted text.
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;").replace("\n", "\\n") + '"'


def unrolled(graph: Graph) -> Graph:
    """A node for each series and step, placed on a grid by `extra["pos"]`, and the edges into the present."""
    lags = max((edge.lag or 0 for edge in graph.edges), default=0)
    width = _COLUMN_INCHES + _INCHES_PER_LETTER * min(max((len(node.id) for node in graph.nodes), default=0), 28)
    nodes = []
    for row, node in enumerate(graph.nodes):
        for lag in range(lags if node.role != "context" else 0, -1, -1):
            place = f"{-lag * width:.2f},{-row * _ROW_INCHES:.2f}!"
            nodes.append(replace(node, id=_at(node.id, lag), extra={**node.extra, "pos": place}))
    edges = (replace(e, source=_at(e.source, e.lag or 0), target=_at(e.target, 0), lag=None) for e in graph.edges)
    return replace(graph, nodes=tuple(nodes), edges=tuple(edges))


def _at(name: str, lag: int) -> str:
    return f"{name}[t-{lag}]" if lag else f"{name}[t]"


def _picture(graphs: Sequence[Graph], format: str) -> bytes:
    if (nodes := max(len(graph.nodes) for graph in graphs)) > DRAWN_NODES:
        raise InputError(
            f"The graph has {nodes:,} nodes, and at most {DRAWN_NODES:,} can be drawn as {format}. "
            "Write it with -f dot or -f graphml for a viewer of large graphs."
        )
    import subprocess

    command = [sys.executable, "-P", "-c", _DRAW, format]
    done = subprocess.run(command, input=write_dot(graphs, True).encode(), capture_output=True, check=False)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise RuntimeError(f"Graphviz could not draw the graph ({cause or done.returncode}). Try -f dot.")
    if format == "pdf":  # Blank out the time stamp, leaving every offset where it is.
        return re.sub(rb"/CreationDate \(D:[^)]*\)", lambda match: b" " * len(match[0]), done.stdout)
    return done.stdout


write_svg, write_png, write_pdf = (partial(_picture, format=format) for format in ("svg", "png", "pdf"))
