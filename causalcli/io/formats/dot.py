"""DOT, for Graphviz. Marks, line styles and labels carry the meaning; colour only repeats it."""

import textwrap
from collections.abc import Iterator, Sequence

from causalcli.io.formats.text import (
    VERDICTS,
    figure,
    group_title,
    sign_of,
    signed_strength,
    stability_of,
    traits,
    visible,
)
from causalcli.io.formats.unrolled import unrolled
from causalcli.results import Edge, Graph, Node

Attributes = dict[str, str]

MOST_LABELLED_EDGES = 40
MOST_LAYERED_EDGES = 300
MOST_LAYERED_PARTS = 60
MOST_NODES_TOP_DOWN = 20
LABEL_WIDTH = 28
FONT = "Helvetica"
ENDS = {"-": "none", "<": "normal", ">": "normal", "o": "odot"}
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
NODE_TRAITS = {
    "unlinked": {"fillcolor": "white", "color": "#b8c0c9", "fontcolor": "#66707c"},
    "latent": {"shape": "ellipse", "style": "dashed,filled", "fillcolor": "white", "color": "#4d5560"},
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


def write(graphs: Sequence[Graph]) -> str:
    return "".join(line + "\n" for graph in graphs for line in _lines(graph))


def _lines(graph: Graph) -> Iterator[str]:
    is_unrolled = graph.kind == "lagged" and bool(graph.settings.get("unrolled"))
    graph = unrolled(graph) if is_unrolled else graph
    items = {edge.target for edge in graph.edges if edge.oriented_by == "measurement"}
    labelled = len(graph.edges) - len(items) <= MOST_LABELLED_EDGES and not is_unrolled
    linked = {name for edge in graph.edges for name in (edge.source, edge.target)}
    caption = {"label": _caption(graph, labelled), "fontname": FONT, "fontsize": "10", "fontcolor": "#66707c"}
    yield f"digraph {_identifier(group_title(graph.by) if graph.by else graph.kind)} {{"
    layout = _grid(graph) if is_unrolled else FANS if items else _layout(graph)
    yield f"  graph {_listed(layout | caption | {'pad': '0.25'})}"
    yield f"  node {_listed(NODE)}"
    length = 2 + len(graph.edges) ** 0.5 / (6 if items else 12)
    springs = {} if _layered(graph) and not items else {"len": f"{length:.1f}"}
    yield f"  edge {_listed(EDGE | springs)}"
    for node in graph.nodes:
        place = {"pos": node.extra["pos"]} if is_unrolled else {}
        size = ITEM if node.id in items else FACTOR if "indicators" in node.extra else {}
        yield f"  {_identifier(node.id)} {_listed(_node(node, node.id in linked) | place | size)}"
    for edge in graph.edges:
        yield f"  {_identifier(edge.source)} -> {_identifier(edge.target)} {_listed(_edge(edge, labelled))}"
    yield "}"


def _grid(graph: Graph) -> Attributes:
    """Nodes stay where they are put. Edges go round them while that is quick."""
    return {"layout": "neato", "splines": "true" if len(graph.nodes) <= 100 else "line", "esep": "+6"}


def _layout(graph: Graph) -> Attributes:
    """Causes before their effects while layers stay readable and quick to lay out; past that, springs."""
    edges = len(graph.edges)
    if not _layered(graph):
        return SPRINGS
    if edges <= MOST_LABELLED_EDGES and len(graph.nodes) <= MOST_NODES_TOP_DOWN:
        return {"nodesep": "0.4", "ranksep": "0.4"}
    # Names are wider than they are high, so long layers are more compact as columns.
    return {"rankdir": "LR", "nodesep": "0.14", "ranksep": f"{0.4 + edges / 160:.1f}", "nslimit": "5"}


def _layered(graph: Graph) -> bool:
    """Unconnected parts all start in the first layer. `pack` would spread them, but there it loses edge labels."""
    pairs = {frozenset((edge.source, edge.target)) for edge in graph.edges if edge.source != edge.target}
    unlinked = len(graph.nodes) - len(frozenset().union(*pairs))
    parts_at_least = max(unlinked, len(graph.nodes) - len(pairs))
    return len(graph.edges) <= MOST_LAYERED_EDGES and parts_at_least <= MOST_LAYERED_PARTS


def _node(node: Node, linked: bool) -> Attributes:
    lines = [visible(line) for line in node.id.replace("\r\n", "\n").split("\n")]
    wrapped = [part for line in lines for part in _wrapped(line)]
    attributes = {"label": "\n".join(wrapped)}
    for trait in ([] if linked else ["unlinked"]) + traits(node):
        attributes |= NODE_TRAITS[trait]
    return attributes


def _wrapped(line: str) -> list[str]:
    if len(line) <= LABEL_WIDTH:
        return [line]
    return textwrap.wrap(line, LABEL_WIDTH, break_long_words=False, break_on_hyphens=False)


def _edge(edge: Edge, labelled: bool) -> Attributes:
    colour, stability = COLOURS[sign_of(edge)], stability_of(edge)
    if edge.oriented_by == "measurement":
        return {"arrowtail": "none", "arrowsize": "0.5", "color": f"{colour}a0", "penwidth": "0.8", "len": "1.1"}
    attributes = {
        "arrowtail": ENDS[edge.type[0]],
        "arrowhead": ENDS[edge.type[2]],
        "color": colour if stability is None else f"{colour}{round(64 + 191 * stability):02x}",
        "penwidth": "1.3" if edge.strength is None else f"{0.7 + 2.3 * min(abs(edge.strength), 1):.1f}",
    }
    if edge.oriented_by == "guess":
        attributes["style"] = "dashed"
    elif edge.verdict == "neither":
        attributes["style"] = "dotted"
    lag = f"lag {edge.lag}" if edge.lag else ""
    if lines := [line for line in ([lag, *_figures(edge)] if labelled else [lag]) if line]:
        # The spaces keep the text off its own line.
        attributes |= {"label": "\n".join(f"  {line} " for line in lines), "fontcolor": colour}
    return attributes


def _figures(edge: Edge) -> list[str]:
    weight = "" if edge.weight is None else "+" * (edge.weight > 0) + figure(edge.weight)
    stability = stability_of(edge)
    size = [signed_strength(edge) or weight, "" if stability is None else f"({stability:.0%})"]
    doubt = "guess" if edge.oriented_by == "guess" else VERDICTS.get(edge.verdict or "", "")
    pointing = edge.extra.get("direction_stability", stability)
    shaky = f"this way {pointing:.0%}" if ">" in edge.type and stability and pointing < stability - 0.1 else ""
    return [" ".join(size).strip().replace("-", "\N{MINUS SIGN}"), shaky, doubt]


def _caption(graph: Graph, labelled: bool) -> str:
    """The group, and a key to what this drawing uses and no more."""
    edges, types = graph.edges, {edge.type for edge in graph.edges}
    strengths = any(edge.strength is not None for edge in edges)
    weights = any(edge.strength is None and edge.weight is not None for edge in edges)
    keys = {
        "blue: positive": any(sign_of(edge) > 0 for edge in edges),
        "orange: negative": any(sign_of(edge) < 0 for edge in edges),
        "grey: curved or categorical": any(edge.strength is not None and not sign_of(edge) for edge in edges),
        "number and width: strength" if labelled else "width: strength": strengths,
        "number: weight": labelled and weights and not strengths,
        "(%) and shade: stability" if labelled else "pale: unstable": any(stability_of(e) is not None for e in edges),
        "no arrow: direction unknown": "---" in types and graph.kind not in ("skeleton", "pag"),
        "circle: arrowhead or tail": any("o" in marks for marks in types),
        "two heads: hidden common cause": "<->" in types,
        "dashed: a guess": any(edge.oriented_by == "guess" for edge in edges),
        "dotted: neither way fits": any(edge.verdict == "neither" and edge.oriented_by != "guess" for edge in edges),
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
