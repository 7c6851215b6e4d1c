"""What a method found, by position, and how that becomes a graph by name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from math import exp, inf, isfinite
from typing import Any, Literal, Protocol

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.errors import Note, listed_pairs
from causalcli.graph.equivalence import Pdag, cpdag, extension
from causalcli.graph.mixed import EDGE_TYPES, HEAD, MixedGraph, Pair, ordered, pairs_in
from causalcli.methods.functional.direction import UNFITTED, DirectionResult
from causalcli.methods.structure.edges import EdgeStatistics, edge_statistics
from causalcli.prepare.prepared import Prepared
from causalcli.results import Edge, Graph, Kind, Node
from causalcli.stats.interfaces import IndependenceTest

OVERRULED = "The data disagrees with the knowledge, which was followed, on {}."


def in_order(edges: Iterable[Edge], nodes: Iterable[str]) -> tuple[Edge, ...]:
    """By source and then by target, as `nodes` lists them, and then by lag."""
    place = {name: k for k, name in enumerate(nodes)}
    return tuple(sorted(edges, key=lambda edge: (place[edge.source], place[edge.target], edge.lag or 0)))


def undirected(edge: Edge, place: Mapping[str, int]) -> Edge:
    """Without all that rests on a direction. It starts at the end that has the earlier place."""
    source, target = sorted((edge.source, edge.target), key=place.__getitem__)
    return Edge(source, target, "---", edge.lag, strength=edge.strength, sign=edge.sign, p_value=edge.p_value)


def sign_of(weight: float | None) -> Literal[-1, 1] | None:
    return None if not weight else 1 if weight > 0 else -1


class Variables(Protocol):
    """What a method was run on: a prepared table, series or factors."""

    @property
    def names(self) -> Sequence[str]:
        """By position."""

    @property
    def as_filed(self) -> Sequence[str]:
        """In the order of the graph's nodes."""

    @property
    def notes(self) -> Mapping[str, Any]:
        """Settings that the preparation chose."""

    @property
    def warnings(self) -> Sequence[Note]: ...


@dataclass(frozen=True)
class Estimate:
    """What a method found."""

    graph: MixedGraph = field(default_factory=lambda: MixedGraph(np.zeros((0, 0), dtype=np.int8)))
    """The marks and their evidence, by position. Empty where all is in `edges`."""
    kind: Kind = "dag"
    test: IndependenceTest | None = None
    """What gives each edge of `graph` its statistics, on a prepared table."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[Note, ...] = ()
    directions: Mapping[Pair, DirectionResult] = field(default_factory=dict)
    """For edges (a, b) with a < b."""
    favoured: Floats | None = None
    """Shape (p, p): 1 at [a, b] and -1 at [b, a] where the search itself chose a --> b."""
    statistics: Mapping[Pair, EdgeStatistics] = field(default_factory=dict)
    """Without a `test`: for each edge of `graph`, with its ends in either order."""
    edges: Sequence[Edge] = ()
    """What marks cannot hold: lagged edges and feedback. In any order; undirected ones from either end."""
    nodes: Sequence[Node] = ()
    """Each replaces the plain node of its name, or else follows the variables."""
    model: Mapping[str, Any] = field(default_factory=dict)
    rows: int | None = None
    """Those that the method used. By default all of a prepared table."""
    picture: object | None = None


def to_graph(command: str, variables: Variables, estimate: Estimate, weighed: bool = False) -> Graph:
    """The estimate by name, in the order of the file. If all arrows were `weighed`, infinite odds mean certainty."""
    graph, names, rows = estimate.graph, list(variables.names), estimate.rows
    nodes = {name: Node(name) for name in variables.as_filed} | {node.id: node for node in estimate.nodes}
    place = {name: k for k, name in enumerate(nodes)}
    statistics, untested = estimate.statistics, set[str]()
    if isinstance(variables, Prepared):
        rows = variables.rows_read if rows is None else rows
        if estimate.test is not None:
            statistics = edge_statistics(variables.data, estimate.test, _one_dag(estimate))
            if variables.apart is not None:
                untested = set(compress(names, _around(variables.apart, graph.links)))
    edges = []
    for (a, b), numbers in statistics.items():
        # An edge that reads alike from both ends starts at the one with the earlier place.
        ends = [(a, b), (b, a)] if place[names[a]] < place[names[b]] else [(b, a), (a, b)]
        source, target = next((s, t) for s, t in ends if (graph.marks[t, s], graph.marks[s, t]) in EDGE_TYPES)
        edge, log_odds = _edge(graph, names, source, target, numbers), _log_odds(graph, a, b)
        if graph.marks[source, target] == HEAD and (isfinite(log_odds) or weighed):
            edge = replace(edge, confidence=1 / (1 + exp(-log_odds)))
        edges.append(_with_verdict(edge, estimate.directions, source, target))
    if estimate.kind == "skeleton":
        edges = [undirected(edge, place) for edge in edges]
    elif untested:
        edges = [_withheld(e, estimate.kind, place) if untested & {e.source, e.target} else e for e in edges]
    for edge in estimate.edges:
        backward = edge.type == "---" and place[edge.source] > place[edge.target]
        edges.append(replace(edge, source=edge.target, target=edge.source) if backward else edge)
    return Graph(
        command=command,
        kind=estimate.kind,
        rows=rows,
        nodes=tuple(nodes.values()),
        edges=in_order(edges, nodes),
        settings={**estimate.settings, **variables.notes},
        warnings=(*variables.warnings, *estimate.warnings, *_warnings(names, graph, estimate.kind)),
        model=estimate.model,
        picture=estimate.picture,
    )


def _around(apart: Mask, links: Mask) -> Mask:
    """Shape (p,): the members of each triple a - b - c whose ends lack a link only for want of a test."""
    steps = links.astype(np.float32)
    ends_at = links & (steps @ apart > 0)  # Indexed [middle, end].
    return np.asarray((ends_at | ends_at.T).any(axis=0))


def _withheld(edge: Edge, kind: Kind, place: Mapping[str, int]) -> Edge:
    """Without the marks that the data set. A DAG keeps its arrow, as a guess."""
    if edge.oriented_by in ("knowledge", "context"):
        return edge
    if kind == "dag":
        return replace(edge, oriented_by="guess", verdict="both", confidence=0.5)
    return replace(undirected(edge, place), type="o-o" if kind == "pag" else "---")


def _one_dag(estimate: Estimate) -> Mask:
    """A DAG that agrees with the graph and, where that is open, with the class in which the search found the links."""
    graph = MixedGraph(estimate.graph.marks.copy())
    if estimate.favoured is not None:
        Pdag(graph).orient(dict.fromkeys(pairs_in(cpdag(estimate.favoured > 0).arrows), "guess"))
    return extension(graph)


def _edge(graph: MixedGraph, names: list[str], source: int, target: int, numbers: EdgeStatistics) -> Edge:
    kind = EDGE_TYPES[graph.marks[target, source], graph.marks[source, target]]
    evidence = graph.evidence.get((source, target)) or graph.evidence.get((target, source))
    return Edge(
        names[source],
        names[target],
        kind,
        oriented_by=evidence,
        weight=numbers.weight if kind == "-->" else None,
        strength=numbers.strength,
        sign=numbers.sign,
        p_value=numbers.p_value,
    )


def _log_odds(graph: MixedGraph, a: int, b: int) -> float:
    """Of the less sure of an edge's marks. They are infinite by knowledge, or where a method does not weigh them."""
    return min(graph.log_odds.get(ends, inf) for ends in ((a, b), (b, a)))


def _with_verdict(edge: Edge, directions: Mapping[Pair, DirectionResult], source: int, target: int) -> Edge:
    """An arrow that follows from others owes nothing to its own mechanism, and shows no verdict."""
    direction = directions.get(ordered(source, target))
    if direction is None:
        return edge
    direction = direction if source < target else direction.mirrored()
    if edge.oriented_by == "guess":
        return replace(edge, verdict="neither" if direction.verdict == "neither" else "both")
    if direction.verdict == "forward" and edge.type == "-->":
        return replace(edge, verdict="forward")
    if direction.verdict in ("both", "neither") and edge.type == "---" and direction.model != UNFITTED.model:
        return replace(edge, verdict=direction.verdict, confidence=direction.confidence)
    return edge


def overruled_warning(pairs: Sequence[Pair], names: Sequence[str]) -> Note:
    return note_on_pairs("overruled", OVERRULED, pairs, names)


def note_on_pairs(
    code: str, text: str, pairs: Sequence[Pair], names: Sequence[str], link: str = "-", most: int = 8
) -> Note:
    """`text` has a {} for the list of pairs."""
    columns = dict.fromkeys(names[end] for pair in pairs for end in pair)
    named = [(names[a], names[b]) for a, b in pairs]
    return Note(code, text.format(listed_pairs(pairs, names, link, most)), columns, pairs=named)


def _warnings(names: list[str], graph: MixedGraph, kind: Kind) -> Iterator[Note]:
    if graph.conflicts and kind != "skeleton":
        text = "The evidence points both ways or in a circle, so no arrow is drawn, for {}."
        yield note_on_pairs("conflict", text, sorted(graph.conflicts), names)
    if graph.overruled:
        yield overruled_warning(sorted(graph.overruled), names)
    if graph.capped:
        text = "The search for a set that separates them was cut short, so these links may be false: {}."
        yield note_on_pairs("capped", text, sorted(graph.capped), names)
