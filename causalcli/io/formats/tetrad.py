"""Tetrad's text format for graphs."""

import re
from collections.abc import Sequence

from causalcli.errors import InputError
from causalcli.io.formats.document import Json
from causalcli.io.formats.text import UNSAFE, refuse_names
from causalcli.results import Graph

_UNFIT = re.compile(r"[\s,;]|\A(\(.*\)|\[.*\]|)\Z")
_EDGE = re.compile(r"(?:\d+\.\s+)?(\S+)\s+([-<o]-[->o])\s+(\S+)(\s.*)?")


def write(graphs: Sequence[Graph]) -> str:
    (graph,) = graphs
    refuse_names(
        (node.id for node in graph.nodes),
        lambda name: _UNFIT.search(name) or UNSAFE.search(name),
        "a name in Tetrad's format cannot hold spaces, commas or semicolons, or stand in brackets",
    )
    nodes = ";".join(f"({node.id})" if node.role == "latent" else node.id for node in graph.nodes)
    edges = "".join(f"{k}. {edge.source} {edge.type} {edge.target}\n" for k, edge in enumerate(graph.edges, 1))
    return f"Graph Nodes:\n{nodes}\n\nGraph Edges:\n{edges}"


def read(text: str) -> list[Json]:
    """Sections other than nodes and edges, and remarks after an edge, are skipped."""
    graphs: list[Json] = []
    section = ""
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line.lower() == "graph nodes:":
            graphs.append({"nodes": []})
        if re.fullmatch(r"\w+ [\w ]+(\(.*\))?:", line):
            section = line.lower()
            if section == "graph edges:" and graphs:
                graphs[-1].setdefault("edges", [])
        elif line and section == "graph nodes:":
            graphs[-1]["nodes"] += [_node(name.strip()) for name in re.split("[;,]", line) if name.strip()]
        elif line and section == "graph edges:" and graphs:
            if not (edge := _EDGE.fullmatch(line)):
                raise InputError(f"line {number} is not an edge such as '1. a --> b'")
            graphs[-1]["edges"].append({"source": edge[1], "type": edge[2], "target": edge[3]})
    if any("edges" not in graph for graph in graphs):
        raise InputError("it has no line 'Graph Edges:'. Add one after the nodes")
    return graphs


def _node(name: str) -> Json:
    if name[0] + name[-1] == "()":
        return {"id": name[1:-1], "role": "latent"}
    if name[0] + name[-1] == "[]":
        return {"id": name[1:-1], "selected": True}
    return {"id": name}
