"""Graphs as Python's libraries hold them, and GML, which networkx reads and writes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import networkx as nx

from causalcli.errors import InputError
from causalcli.graph.distance import mirrored
from causalcli.io.formats.document import Json, document, plain
from causalcli.io.formats.validation import is_marks
from causalcli.results import Graph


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
    return dict(plain(source if isinstance(source, dict) else {"edges": list(map(_edge, source))}, digits=17))


def _edge(edge: Any) -> Any:
    if not isinstance(edge, list | tuple):
        return edge
    if len(edge) != 2 and not (len(edge) == 3 and is_marks(edge[1])):
        raise InputError(f"an edge is ('cause', 'effect') or ('a', '---', 'b'), not {edge!r:.60}")
    return {"source": edge[0], "target": edge[-1], "type": edge[1] if len(edge) == 3 else "-->"}
