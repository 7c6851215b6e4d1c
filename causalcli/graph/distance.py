"""How two graphs differ, by name, marks and lag."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast, get_args

from causalcli.errors import InputError
from causalcli.results import Comparison, Edge, EdgeType, Graph

Place = tuple[str, str, int]
Group = tuple[tuple[str, str], ...]
Comparer = Callable[[Graph, Graph], Comparison]


def mirrored(marks: str) -> str:
    """The same edge read from its other end: `o->` gives `<-o`."""
    return marks[::-1].translate(str.maketrans("<>", "><"))


def placed(edge: Edge) -> tuple[Place, str]:
    """Where an edge lies, and its marks, whichever end was listed first. A lag fixes which end is first."""
    if edge.lag or edge.source <= edge.target:
        return (edge.source, edge.target, edge.lag or 0), edge.type
    return (edge.target, edge.source, 0), mirrored(edge.type)


def edge_at(place: Place, marks: str, was: str | None = None) -> Edge:
    """The reverse of `placed`. `was` gives earlier marks in the same place."""
    source, target, lag = place
    if marks not in get_args(EdgeType):
        source, target, marks, was = target, source, mirrored(marks), was and mirrored(was)
    return Edge(source, target, cast(EdgeType, marks), lag or None, extra={"was": was} if was else {})


def compare(a: Graph, b: Graph) -> Comparison:
    """What turns `a` into `b`. Weights and other figures do not count."""
    before, after = _by_place(a), _by_place(b)
    added, removed, reoriented = [], [], []
    for place in sorted(before.keys() | after.keys()):
        old = [edge for marks, edge in sorted(before[place].items()) if marks not in after[place]]
        new = [edge for marks, edge in sorted(after[place].items()) if marks not in before[place]]
        reoriented += [_reoriented(was, now) for was, now in zip(old, new, strict=False)]
        removed += old[len(new) :]
        added += new[len(old) :]
    return differences(a, b, added, removed, reoriented)


def differences(a: Graph, b: Graph, added: list[Edge], removed: list[Edge], reoriented: list[Edge]) -> Comparison:
    """These changes to the edges, with those to the nodes."""
    first, second = ({node.id for node in graph.nodes} for graph in (a, b))
    return Comparison(
        command="compare",
        by=b.by or a.by,
        added=tuple(added),
        removed=tuple(removed),
        reoriented=tuple(reoriented),
        nodes_added=tuple(sorted(second - first)),
        nodes_removed=tuple(sorted(first - second)),
    )


def compare_all(a: Sequence[Graph], b: Sequence[Graph], compare: Comparer = compare) -> list[Comparison]:
    """Compare group with group. One graph without a group is compared with every group on the other side."""
    before, after = _by_group(a, "first"), _by_group(b, "second")
    if () in before or () in after:
        return [compare(old, new) for old in a for new in b]
    return [_compare_group(before.get(group), after.get(group), compare) for group in before | after]


def _by_place(graph: Graph) -> defaultdict[Place, dict[str, Edge]]:
    """Feedback puts two edges in one place, so each place holds its edges by their marks."""
    places: defaultdict[Place, dict[str, Edge]] = defaultdict(dict)
    for edge in graph.edges:
        place, marks = placed(edge)
        places[place][marks] = Edge(edge.source, edge.target, edge.type, edge.lag)
    return places


def _reoriented(was: Edge, now: Edge) -> Edge:
    return replace(now, extra={"was": was.type if was.source == now.source else mirrored(was.type)})


def _by_group(graphs: Sequence[Graph], side: str) -> dict[Group, Graph]:
    # Values are matched as text, since an edge list cannot tell 2024 from "2024".
    groups = {tuple(sorted((name, str(value)) for name, value in (graph.by or {}).items())): graph for graph in graphs}
    if len(groups) < len(graphs) or (() in groups and len(groups) > 1):
        raise InputError(
            f"The {side} file holds {len(graphs)} graphs, but not each for a group of its own, so they cannot be "
            "matched. Give one graph, or the output of one run with --by."
        )
    return groups


def _compare_group(old: Graph | None, new: Graph | None, compare: Comparer) -> Comparison:
    """A group that one side lacks counts as an empty graph there."""
    empty = Graph(command="", kind="dag", nodes=(), edges=())
    comparison = compare(old or empty, new or empty)
    if old and new:
        return comparison
    return replace(comparison, warnings=(f"This group is only in the {'first' if old else 'second'} file.",))
