"""The graph formats of other programs: GraphML (Gephi, Cytoscape, yEd, networkx), Tetrad's and dagitty's."""

import re
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from causalcli.errors import InputError
from causalcli.io.formats.document import DECODER, Json, Stored, document, one_line
from causalcli.io.formats.dot_grammar import FLAGS, OPERATORS
from causalcli.io.formats.text import UNSAFE, has_controls, refuse_names
from causalcli.results import Graph

NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
# GraphML has no lists or objects. They are held as JSON text, under keys whose id starts with this.
JSON_KEY = "json"
STRUCTURE = {"graph": (), "node": ("id",), "edge": ("source", "target")}
BOOLEANS = {"true": True, "1": True, "directed": True, "false": False, "0": False, "undirected": False}

Keys = dict[str, tuple[str, str]]

_TETRAD_UNFIT = re.compile(r"[\s,;]|\A(\(.*\)|\[.*\]|)\Z")
_TETRAD_EDGE = re.compile(r"(?:\d+\.\s+)?(\S+)\s+([-<o]-[->o]|\.\.\.)\s+(\S+)(\s.*)?")

DAGITTY_OPERATORS = {marks: operator for operator, marks in OPERATORS.items()}


def write_graphml(graphs: Sequence[Graph]) -> bytes:
    (graph,) = graphs
    whole = document(graph)
    records = {"graph": [whole["graph"]], "node": whole["nodes"], "edge": whole["edges"]}
    names = [node.id for node in graph.nodes] + [key for each in records.values() for record in each for key in record]
    refuse_names(names, has_controls, "XML cannot hold control characters")
    root = Element("graphml", xmlns=NAMESPACE)
    keys = {tag: _graphml_keys(root, tag, each) for tag, each in records.items()}
    body = SubElement(root, "graph", edgedefault="directed")
    for tag, each in records.items():
        for record in each:
            element = body if tag == "graph" else SubElement(body, tag, {key: record[key] for key in STRUCTURE[tag]})
            for name, (key, kind) in keys[tag].items():
                if name in record:
                    text = record[name] if kind == "string" else one_line(record[name])
                    SubElement(element, "data", key=key).text = text
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _graphml_keys(root: Element, tag: str, records: Sequence[Json]) -> Keys:
    keys = {}
    for name in dict.fromkeys(name for record in records for name in record if name not in STRUCTURE[tag]):
        kind = _graphml_type([record[name] for record in records if name in record])
        key = f"{JSON_KEY if kind == JSON_KEY else 'd'}{len(root)}"
        attributes = {"id": key, "for": tag, "attr.name": name, "attr.type": "string" if kind == JSON_KEY else kind}
        SubElement(root, "key", attributes)
        keys[name] = key, kind
    return keys


def _graphml_type(values: Sequence[Any]) -> str:
    if all(isinstance(value, str) and not UNSAFE.search(value) for value in values):
        return "string"
    if all(isinstance(value, bool) for value in values):
        return "boolean"
    if all(isinstance(value, int | float) and not isinstance(value, bool) for value in values):
        return "long" if all(isinstance(value, int) for value in values) else "double"
    return JSON_KEY


def read_graphml(text: str) -> list[Json]:
    try:
        root = ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"it is not valid XML ({error})") from None
    if (dialect := root.tag.rpartition("}")[2]) != "graphml":
        raise InputError(f"it is <{dialect:.20}>, and the only XML that can be read is GraphML. Export it as that")
    keys = {key.get("id", ""): key for key in root.iterfind("{*}key")}
    return [_graphml_graph(graph, keys) for graph in root.iterfind("{*}graph")]


def _graphml_graph(graph: Element, keys: dict[str, Element]) -> Json:
    if graph.find("{*}hyperedge") is not None or graph.find("{*}node/{*}graph") is not None:
        raise InputError("it has nested graphs or hyperedges. Export it as a flat graph")
    nodes = []
    for node in graph.iterfind("{*}node"):
        drawn = {"label": text.strip()} if (text := node.findtext(".//{*}NodeLabel")) else {}  # yEd's only name.
        nodes.append(drawn | _graphml_data(node, "node", keys) | {"id": node.get("id")})
    edges = []
    for edge in graph.iterfind("{*}edge"):
        directed = _boolean(edge.get("directed") or graph.get("edgedefault", "directed"))
        ends = {end: edge.get(end) for end in STRUCTURE["edge"]}
        edges.append({"type": "-->" if directed else "---"} | _graphml_data(edge, "edge", keys) | ends)
    return {"graph": _graphml_data(graph, "graph", keys), "nodes": nodes, "edges": edges}


def _boolean(text: str) -> bool:
    if (flag := BOOLEANS.get(text.strip().lower())) is None:
        raise InputError(f"{text!r:.40} stands where true or false, or directed or undirected, should")
    return flag


def _graphml_data(element: Element, tag: str, keys: dict[str, Element]) -> Json:
    """Named attributes, defaults included. Keys with no name hold another program's drawing."""
    defaults = {name: key.findtext("{*}default") for name, key in keys.items() if key.get("for", "all") in (tag, "all")}
    texts = defaults | {data.get("key", ""): data.text or "" for data in element.iterfind("{*}data")}
    return {
        keys[name].attrib["attr.name"]: _graphml_value(keys[name], text)
        for name, text in texts.items()
        if text is not None and name in keys and "attr.name" in keys[name].attrib
    }


def _graphml_value(key: Element, text: str) -> Any:
    kind = JSON_KEY if key.get("id", "").startswith(JSON_KEY) else key.get("attr.type")
    try:
        if kind in (JSON_KEY, "int", "long"):
            return DECODER.decode(text)
        if kind == "boolean":
            return bool(text.strip()) and _boolean(text)
        return Stored(text) if kind in ("float", "double") else text
    except ValueError:
        raise InputError(f"the value {text!r:.40} of {key.get('attr.name')!r} is not a valid {kind}") from None


def write_tetrad(graphs: Sequence[Graph]) -> str:
    (graph,) = graphs
    refuse_names(
        (node.id for node in graph.nodes),
        lambda name: _TETRAD_UNFIT.search(name) or UNSAFE.search(name),
        "a name in Tetrad's format cannot hold spaces, commas or semicolons, or stand in brackets",
    )
    nodes = ";".join(f"({node.id})" if node.role == "latent" else node.id for node in graph.nodes)
    edges = "".join(f"{k}. {edge.source} {edge.type} {edge.target}\n" for k, edge in enumerate(graph.edges, 1))
    return f"Graph Nodes:\n{nodes}\n\nGraph Edges:\n{edges}"


def read_tetrad(text: str) -> list[Json]:
    """Sections other than nodes and edges are skipped."""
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
            graphs[-1]["nodes"] += [_tetrad_node(name.strip()) for name in re.split("[;,]", line) if name.strip()]
        elif line and section == "graph edges:" and graphs:
            if not (edge := _TETRAD_EDGE.fullmatch(line)):
                raise InputError(f"line {number} is not an edge such as '1. a --> b'")
            if edge[2] != "...":  # Resamples had this link, and the graph has not.
                graphs[-1]["edges"].append({"source": edge[1], "type": edge[2], "target": edge[3]} | _shares(edge))
    if any("edges" not in graph for graph in graphs):
        raise InputError("it has no line 'Graph Edges:'. Add one after the nodes")
    return graphs


def _shares(edge: re.Match[str]) -> Json:
    """What Tetrad's bootstrap writes after an edge: `[a --> b]:0.7000;[no edge]:0.3000;`."""
    found = re.findall(r"\[(?:\S+ (\S-\S) |no edge)[^\]]*\]:([01][.,]\d+)", edge[4] or "")
    shares = {marks: float(share.replace(",", ".")) for marks, share in found}
    return {"stability": round(1 - shares.get("", 0), 6), "direction_stability": shares.get(edge[2])} if shares else {}


def _tetrad_node(name: str) -> Json:
    if name[0] + name[-1] == "()":
        return {"id": name[1:-1], "role": "latent"}
    if name[0] + name[-1] == "[]":
        return {"id": name[1:-1], "selected": True}
    return {"id": name}


def write_dagitty(graphs: Sequence[Graph]) -> str:
    (graph,) = graphs
    refuse_names(
        (node.id for node in graph.nodes),
        lambda name: name.lower() in ("", "node", "graph") or re.search(r'\\("|$)', name) or UNSAFE.search(name),
        "dagitty cannot hold 'node', 'graph', a control character, or a backslash at the end or before a quote",
    )
    quoted = {node.id: '"' + node.id.replace('"', '\\"') + '"' for node in graph.nodes}
    lines = []
    for node in graph.nodes:
        flags = ["latent"] * (node.role == "latent") + [flag for flag in FLAGS if node.extra.get(flag) is True]
        lines.append(quoted[node.id] + (f" [{','.join(flags)}]" if flags else ""))
    lines += [f"{quoted[edge.source]} {DAGITTY_OPERATORS[edge.type]} {quoted[edge.target]}" for edge in graph.edges]
    header = "pag" if graph.kind == "pag" else "dag" if all(e.type in ("-->", "<->") for e in graph.edges) else "pdag"
    return header + " {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
