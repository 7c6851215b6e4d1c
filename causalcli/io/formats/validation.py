"""From the JSON shape of a graph, which every reader produces, to a checked record."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import fields
from graphlib import CycleError, TopologicalSorter
from typing import Any, get_args

from causalcli.errors import InputError, Note, listed
from causalcli.graph.distance import Place, mirrored, placed
from causalcli.io.formats.document import VERSION, Json
from causalcli.results import Edge, EdgeType, Graph, Kind, Node, Role, Verdict

Rule = tuple[Callable[[Any], object], str]

EDGE_TYPES = get_args(EdgeType)
SHORT_TYPES = {"->": "-->", "<-": "<--", "--": "---", "→": "-->", "←": "<--", "↔": "<->"}
NAMED_TYPES = {"directed": "-->", "undirected": "---", "bidirected": "<->"}
MARKS = "|".join(["[-<o]-[->o]", *SHORT_TYPES])
DEEPEST = 50
_NAMING = {"nodes": ("id",), "edges": ("source", "target"), "links": ("source", "target")}
_EDGE_FIELDS = {field.name for field in fields(Edge)} - {"extra"}


def is_marks(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(MARKS, value))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _one_of(*choices: Any) -> Rule:
    return lambda value: value in choices and not isinstance(value, bool), f"one of {', '.join(map(str, choices))}"


TEXT: Rule = lambda value: isinstance(value, str), "text"
NUMBER: Rule = _is_number, "a number"
SHARE: Rule = lambda value: _is_number(value) and 0 <= value <= 1, "a number from 0 to 1"
COUNT: Rule = lambda value: _is_number(value) and 0 <= value == int(value) < 2**63, "a whole number, 0 or more"
FLAG: Rule = lambda value: isinstance(value, bool), "true or false"
OBJECT: Rule = lambda value: isinstance(value, dict), "an object"
LIST: Rule = lambda value: isinstance(value, list), "a list"
TEXTS: Rule = lambda value: isinstance(value, list) and all(isinstance(each, str) for each in value), "a list of text"

TOP_RULES = {"directed": FLAG, "multigraph": FLAG, "graph": OBJECT, "nodes": LIST, "edges": LIST, "links": LIST}
NODE_RULES = {"role": _one_of(*get_args(Role))}
GRAPH_RULES = {
    "format": COUNT,
    "kind": _one_of(*get_args(Kind)),
    "command": TEXT,
    "rows": COUNT,
    "settings": OBJECT,
    "warnings": TEXTS,
    "by": OBJECT,
    "model": OBJECT,
}
EDGE_RULES = {
    "type": TEXT,
    "lag": COUNT,
    "oriented_by": TEXT,
    "weight": NUMBER,
    "strength": NUMBER,
    "sign": _one_of(-1, 1),
    "p_value": SHARE,
    "verdict": _one_of(*get_args(Verdict)),
    "confidence": NUMBER,
    "stability": SHARE,
    "direction_stability": SHARE,
}


def graph_from(document: Any, drawn: bool = False) -> Graph:
    """Check everything that we know of, and keep the rest. Without `nodes`, they are the ends of the edges.

    In a graph that is `drawn`, as in dagitty or DOT, two heads stand for a hidden cause and do not make it a PAG.
    """
    about = document.get("graph") if isinstance(document, dict) else None
    # The version comes first, since a newer format may differ in any other way.
    if isinstance(about, dict) and _is_number(about.get("format")) and about["format"] > VERSION:
        raise InputError(f"it is in format {about['format']}, and this version reads {VERSION}. Upgrade causalcli")
    _check_writable(document)
    top = _checked(document, TOP_RULES, "the graph")
    if "edges" in top and "links" in top:
        raise InputError("it has both 'edges' and 'links'. Keep one")
    if "edges" not in top and "links" not in top:
        raise InputError("it has no list of 'edges', so it is not a graph. Give the output of a command such as orient")
    top |= _by_name(top)
    default_type = "---" if top.get("directed") is False else "-->"
    edges = _distinct([_edge(edge, default_type) for edge in top["edges" if "edges" in top else "links"]])
    ends = list(dict.fromkeys(name for edge in edges for name in (edge.source, edge.target)))
    nodes = tuple(map(_node, top.get("nodes", ends)))
    _check_nodes(nodes, ends)

    # Unknown keys at the top move under "graph", which is where networkx keeps them.
    strays = {key: value for key, value in top.items() if key not in TOP_RULES}
    about = _checked(strays | top.get("graph", {}), GRAPH_RULES, "the graph")
    about.pop("format", None)
    known, extra = _split(about, GRAPH_RULES)
    known = {"command": "", "kind": known.get("kind") or _kind_of(edges, drawn)} | known
    _check_loops(known["kind"], edges)
    known["warnings"] = tuple(Note("stored", text) for text in known.get("warnings", ()))
    return Graph(**known, nodes=nodes, edges=edges, extra=extra)


def _by_name(top: Json) -> Json:
    """Most programs number their nodes, and keep the names under `name` or `label`."""
    nodes = top.get("nodes", [])
    if not all(isinstance(node, dict) and re.fullmatch(r"n?\d+", str(node.get("id"))) for node in nodes):
        return {}
    names = {str(node["id"]): str(node.get("name") or node.get("label") or node["id"]) for node in nodes}
    if not 0 < len(set(names.values())) == len(nodes):
        return {}

    def renamed(record: Any, keys: Sequence[str]) -> Any:
        known = [key for key in keys if isinstance(record, dict) and str(record.get(key)) in names]
        return record | {key: names[str(record[key])] for key in known} if known else record

    return {part: [renamed(each, keys) for each in top[part]] for part, keys in _NAMING.items() if part in top}


def _check_writable(document: Any) -> None:
    """Writers recurse and take numbers for floats, under unknown keys too."""
    level = [document]
    for _ in range(DEEPEST):
        if any(isinstance(each, int) and abs(each) > sys.float_info.max for each in level):
            raise InputError("it has a number that is too large. Correct it")
        nested = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [value for values in nested for value in values]
    if level:
        raise InputError("it is nested too deeply")


def _checked(record: Any, rules: dict[str, Rule], what: str) -> Json:
    """The record, without the known keys that are null."""
    if not isinstance(record, dict):
        raise InputError(f"{what} must be an object, not {record!r:.40}")
    kept: Json = {key: value for key, value in record.items() if value is not None or key not in rules}
    for key, value in kept.items():
        if key in rules and not rules[key][0](value):
            raise InputError(f"the {key!r} of {what} must be {rules[key][1]}, not {value!r:.40}")
    return kept | {key: int(kept[key]) for key in ("lag", "sign", "rows") if key in rules and key in kept}


def _split(record: Json, names: Any) -> tuple[Json, Json]:
    known = {key: value for key, value in record.items() if key in names}
    return known, {key: value for key, value in record.items() if key not in known}


def _name(record: Any, key: str, what: str) -> str:
    name = record.get(key) if isinstance(record, dict) else None
    if not isinstance(name, str | int) or isinstance(name, bool):
        raise InputError(f"each {what} needs a name under {key!r}, which {record!r:.60} lacks")
    return str(name)


def _node(record: Any) -> Node:
    record = {"id": record} if isinstance(record, str) else record
    name = _name(record, "id", "node")
    known, extra = _split(_checked(record, NODE_RULES, f"node {name!r}") | {"id": name}, ("id", "role"))
    return Node(**known, extra=extra)


def _edge(record: Any, default_type: str) -> Edge:
    source, target = _name(record, "source", "edge"), _name(record, "target", "edge")
    what = f"the edge from {source!r} to {target!r}"
    record = _checked(record, EDGE_RULES, what)
    marks = record.get("type", default_type)
    marks = (SHORT_TYPES | NAMED_TYPES).get(marks.lower(), marks)
    if marks not in EDGE_TYPES:
        source, target, marks = target, source, mirrored(marks)
    if marks not in EDGE_TYPES:
        raise InputError(f"the 'type' of {what} must be one of {' '.join(EDGE_TYPES)}, not {record['type']!r:.40}")
    known, extra = _split(record | {"source": source, "target": target, "type": marks}, _EDGE_FIELDS)
    return Edge(**known, extra=extra)


def _distinct(edges: Sequence[Edge]) -> tuple[Edge, ...]:
    """Drop plain repeats. Only arrows may share a place: feedback, or a cause beside a hidden common cause."""
    places: defaultdict[Place, dict[str, Edge]] = defaultdict(dict)
    kept = []
    for edge in edges:
        place, marks = placed(edge)
        twin = places[place].setdefault(marks, edge)
        if twin is edge:
            kept.append(edge)
        differs = twin is not edge and vars(twin) | {"source": edge.source, "target": edge.target} != vars(edge)
        if differs or (len(places[place]) > 1 and not places[place].keys() <= {"-->", "<--", "<->"}):
            ends = f"{edge.source!r} and {edge.target!r}"
            raise InputError(f"the edge between {ends} is listed twice, in different ways. Keep one")
    return tuple(kept)


def _check_nodes(nodes: Sequence[Node], ends: Sequence[str]) -> None:
    counts = Counter(node.id for node in nodes)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(f"the nodes list {listed(repeated)} more than once. Keep one of each")
    if unknown := [name for name in ends if name not in counts]:
        raise InputError(f"edges name {listed(unknown)}, which the nodes lack. Correct the name, or add the node")


def _cycle(edges: Sequence[Edge]) -> list[str]:
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for edge in edges:
        if edge.type == "-->" and not edge.lag:
            sorter.add(edge.target, edge.source)
    try:
        sorter.prepare()
    except CycleError as error:
        return list(error.args[1][:-1])
    return []


def _kind_of(edges: Sequence[Edge], drawn: bool) -> Kind:
    """The kind that the marks show. Nothing says that a mix of arrows and lines is a whole equivalence class."""
    types = {edge.type for edge in edges}
    if any(edge.lag for edge in edges):
        return "lagged"
    if types <= {"-->", "<->"} and _cycle(edges):
        return "cyclic"
    # A PAG has one edge for each pair, so an arrow beside two heads must have been drawn by someone.
    if types <= {"-->"} or (types <= {"-->", "<->"} and (drawn or len(dict(map(placed, edges))) < len(edges))):
        return "dag"
    if not types <= {"-->", "---"}:
        return "pag"
    return "cyclic" if _cycle(edges) else "mpdag" if "-->" in types else "skeleton"


def _check_loops(kind: Kind, edges: Sequence[Edge]) -> None:
    loops = [edge.source for edge in edges if edge.source == edge.target and not edge.lag]
    if loops and kind not in ("cyclic", "lagged"):
        raise InputError(f"an edge joins {listed(loops)} to itself. Remove it, or give it a lag")
    if kind in ("dag", "cpdag", "mpdag") and (cycle := _cycle(edges)):
        raise InputError(f"it is called a {kind}, but its arrows run in a cycle through {listed(cycle)}. Remove one")
