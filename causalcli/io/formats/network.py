"""Graphs as Python's libraries hold them, and the formats that they parse: GML (networkx) and DOT (pydot)."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

import networkx as nx

from causalcli.errors import InputError
from causalcli.graph.distance import mirrored
from causalcli.io.formats.document import Json, document, plain
from causalcli.io.formats.validation import is_marks
from causalcli.results import Graph, Kind

_DOT_NAME = re.compile(r'"((?:\\.|[^"\\])*)"|<(.*)>|([^:]*)', re.DOTALL)
_DOT_TEXT = re.compile(r'"(?:\\.|[^"\\])*"|=\s*<[^\]]*>|/\*.*?\*/|(?://|#)[^\n]*', re.DOTALL)
_DOT_ENDS = {"none": "-", "odot": "o"}


def to_networkx(graph: Graph) -> Any:
    whole = document(graph)
    network = (nx.MultiDiGraph if graph.kind == "lagged" else nx.DiGraph)()
    network.graph.update(whole["graph"])
    network.add_nodes_from((node.pop("id"), node) for node in whole["nodes"])
    for edge in whole["edges"]:
        source, target = edge.pop("source"), edge.pop("target")
        if edge["type"] == "<->" and graph.kind not in ("pag", "lagged"):
            network.add_node(hidden := f"U({source},{target})", role="latent")
            network.add_edges_from([(hidden, source), (hidden, target)], type="-->")
            continue
        network.add_edges_from([(source, target, edge)])
        if edge["type"] != "-->" and not edge.get("lag"):
            network.add_edges_from([(target, source, edge | {"type": mirrored(edge["type"])})])
    return network


def write_gml(graphs: Sequence[Graph]) -> str:
    """Whoever reads GML takes each edge for an arrow, and knows no lists or objects."""
    (graph,) = graphs
    if open_edges := [edge for edge in graph.edges if edge.type not in ("-->", "<->")]:
        raise InputError(
            f"GML holds only arrows, and the graph has {open_edges[0].source!r} {open_edges[0].type} "
            f"{open_edges[0].target!r}. Direct every link with orient --tiers or --best-guess, or choose json."
        )
    network = to_networkx(replace(graph, kind="dag"))
    for record in (network.graph, *network.nodes.values(), *network.edges.values()):
        for key in record.keys() - {"role", "weight"}:
            del record[key]
    return "".join(line + "\n" for line in nx.generate_gml(network))


def read_gml(text: str) -> list[Json]:
    try:
        network = nx.parse_gml(text, label=None)
        if all("label" in node for node in network.nodes.values()):
            network = nx.parse_gml(text)
    except (nx.NetworkXError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"it is not valid GML ({str(error).splitlines()[0]:.100})") from None
    return [document_of(network)]


def document_of(source: Any) -> Json:
    """The JSON shape of a networkx graph, of that JSON itself, of {cause: effects}, or of a list of edges."""
    if isinstance(source, dict) and not source.keys() & {"edges", "links"}:
        source = nx.DiGraph({cause: [to] if isinstance(to, str) else list(to) for cause, to in source.items()})
    if isinstance(source, nx.Graph):
        source = nx.node_link_data(source, edges="edges")
        for edge in source["edges"]:
            edge.pop("key", None)
    shape = plain(source if isinstance(source, dict) else {"edges": [_edge(edge) for edge in source]}, digits=17)
    return dict(shape)


def _edge(edge: Any) -> Any:
    if not isinstance(edge, list | tuple):
        return edge
    if len(edge) != 2 and not (len(edge) == 3 and is_marks(edge[1])):
        raise InputError(f"an edge is ('cause', 'effect') or ('a', '---', 'b'), not {edge!r:.60}")
    return {"source": edge[0], "target": edge[-1], "type": edge[1] if len(edge) == 3 else "-->"}


def read_dot(text: str) -> list[Json]:
    from pydot.dot_parser import graphparser
    from pyparsing import ParseBaseException

    try:
        drawings = graphparser.parse_string(text, parse_all=True)
    except ParseBaseException as error:
        raise InputError(
            f"line {error.lineno} is not valid DOT. Put quotes around names with spaces or signs"
        ) from None
    documents = []
    for drawing in drawings:
        directed = drawing.get_type() == "digraph"
        if ("--" if directed else "->") in _DOT_TEXT.sub("", text):  # pydot would not tell the two apart.
            raise InputError("DOT has -> in a digraph and -- in a graph. For a line among arrows, write [dir=none]")
        nodes: dict[str, Json] = {}
        edges: list[Json] = []
        _dot_block(drawing.obj_dict, {"node": {}, "edge": {"dir": "forward" if directed else "none"}}, nodes, edges)
        title = _dot_name(drawing.get_name())
        kind = title if title in get_args(Kind) else None
        documents.append({"graph": {"kind": kind}, "nodes": list(nodes.values()), "edges": edges})
    return documents


def _dot_block(block: Any, defaults: dict[str, Json], nodes: dict[str, Json], edges: list[Json]) -> list[str]:
    """Adds the nodes and the visible edges of a graph, a subgraph or a lone name, and returns the names in it."""
    if isinstance(block, str):
        return [nodes.setdefault(_dot_name(block), {"id": _dot_name(block)})["id"]]
    names: list[str] = []
    statements = (each for kind in ("nodes", "edges", "subgraphs") for alike in block[kind].values() for each in alike)
    for statement in sorted(statements, key=lambda each: each["sequence"]):
        own = {key: _dot_name(value or "") for key, value in statement["attributes"].items()}
        if statement["type"] == "edge":
            sources, targets = (_dot_block(end, defaults, nodes, edges) for end in statement["points"])
            names += sources + targets
            if "invis" not in (own := defaults["edge"] | own).get("style", ""):
                edges += [{"source": a, "target": b, "type": _dot_marks(own)} for a in sources for b in targets]
        elif statement["type"] != "node":
            names += _dot_block(statement, defaults, nodes, edges)
        elif (word := statement["name"].lower()) in ("graph", "node", "edge"):
            defaults = defaults | {word: defaults.get(word, {}) | own}
        else:
            names += _dot_block(statement["name"], defaults, nodes, edges)
            nodes[names[-1]] |= {key: own[key] for key in ("label", "observed") if key in own}
    return names


def _dot_name(text: str) -> str:
    """Without its quotes, escapes and port."""
    return re.sub(r'\\(["\\])|\\\n', r"\1", "".join(_DOT_NAME.findall(text)[0]))


def _dot_marks(attributes: Json) -> str:
    if re.search(r"\blag \d", attributes.get("label", "")):
        raise InputError("it is a drawing with lags, which DOT holds only as labels. Give the graph as json")
    tail = attributes.get("arrowtail") if attributes["dir"] in ("both", "back") else "none"
    head = attributes.get("arrowhead") if attributes["dir"] in ("both", "forward") else "none"
    return f"{_DOT_ENDS.get(tail or '', '<')}-{_DOT_ENDS.get(head or '', '>')}"
