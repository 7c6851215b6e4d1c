"""What a method found, by position, and how that becomes a graph by name."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.errors import listed_pairs
from causalcli.graph.equivalence import cpdag, extension
from causalcli.graph.meek import Pdag
from causalcli.graph.mixed import EDGE_TYPES, MixedGraph, Pair, ordered, pairs_in
from causalcli.methods.functional.direction import UNFITTED, DirectionResult
from causalcli.methods.structure.figures import Figures, edge_figures
from causalcli.prepare.prepared import Study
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


@dataclass(frozen=True)
class Finding:
    graph: MixedGraph
    kind: Kind
    test: IndependenceTest
    """What gives each edge its p-value."""
    settings: Mapping[str, Any]
    warnings: tuple[str, ...] = ()
    directions: Mapping[Pair, DirectionResult] = field(default_factory=dict)
    """For edges (a, b) with a < b."""
    favoured: Floats | None = None
    """Shape (p, p): 1 at [a, b] and -1 at [b, a] where the search itself chose a --> b."""


def described(command: str, study: Study, finding: Finding) -> Graph:
    """The result of a search over the study's variables."""
    graph, names = finding.graph, study.names
    figures = edge_figures(study.data, finding.test, _one_dag(finding))
    place = {name: k for k, name in enumerate(study.as_filed)}
    marked = marked_edges(graph, names, place, figures)
    edges = [_judged(edge, finding.directions, *ends) for ends, edge in marked.items()]
    if finding.kind == "skeleton":
        edges = [undirected(edge, place) for edge in edges]
    elif study.apart is not None:
        doubted = set(compress(names, _around(study.apart, graph.links)))
        edges = [_withheld(e, finding.kind, place) if doubted & {e.source, e.target} else e for e in edges]
    return assembled(command, study, finding.kind, edges, finding.settings, (*finding.warnings, *doubts(names, graph)))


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


def _one_dag(finding: Finding) -> Mask:
    """A DAG that agrees with the graph and, where that is open, with the class in which the search found the links."""
    graph = MixedGraph(finding.graph.marks.copy())
    if finding.favoured is not None:
        Pdag(graph).orient(dict.fromkeys(pairs_in(cpdag(finding.favoured > 0).arrows), "guess"))
    return extension(graph)


def assembled(
    command: str, study: Study, kind: Kind, edges: list[Edge], settings: Mapping[str, Any], warnings: tuple[str, ...]
) -> Graph:
    """A graph with its nodes and edges in the order of the file."""
    return Graph(
        command=command,
        kind=kind,
        rows=study.data.table.rows,
        nodes=tuple(map(Node, study.as_filed)),
        edges=in_order(edges, study.as_filed),
        settings={**settings, **study.notes},
        warnings=(*study.warnings, *warnings),
    )


def marked_edges(
    graph: MixedGraph, names: list[str], place: Mapping[str, int], figures: Mapping[Pair, Figures]
) -> dict[Pair, Edge]:
    """By source and target. An edge that reads alike from both ends starts at the one with the earlier place."""
    edges = {}
    for (a, b), numbers in figures.items():
        ends = [(a, b), (b, a)] if place[names[a]] < place[names[b]] else [(b, a), (a, b)]
        source, target = next((s, t) for s, t in ends if (graph.marks[t, s], graph.marks[s, t]) in EDGE_TYPES)
        edges[source, target] = _edge(graph, names, source, target, numbers)
    return edges


def _edge(graph: MixedGraph, names: list[str], source: int, target: int, numbers: Figures) -> Edge:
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


def _judged(edge: Edge, directions: Mapping[Pair, DirectionResult], source: int, target: int) -> Edge:
    """An arrow that follows from others owes nothing to its own mechanism, and shows no verdict."""
    direction_result = directions.get(ordered(source, target))
    if direction_result is None:
        return edge
    direction_result = direction_result if source < target else direction_result.mirrored()
    if edge.oriented_by == "guess":
        confidence = direction_result.confidence if direction_result.log_odds >= 0 else 1 - direction_result.confidence
        return replace(
            edge, verdict="neither" if direction_result.verdict == "neither" else "both", confidence=confidence
        )
    if direction_result.verdict == "forward" and edge.type == "-->":
        return replace(edge, verdict="forward", confidence=direction_result.confidence)
    if (
        direction_result.verdict in ("both", "neither")
        and edge.type == "---"
        and direction_result.model != UNFITTED.model
    ):
        return replace(edge, verdict=direction_result.verdict, confidence=direction_result.confidence)
    return edge


def doubts(names: list[str], graph: MixedGraph) -> Iterator[str]:
    messages = (
        (graph.conflicts, "The evidence points both ways or in a circle, so no arrow is drawn, for {}."),
        (graph.overruled, OVERRULED),
        (graph.capped, "The search for a set that separates them was cut short, so these links may be false: {}."),
    )
    return (message.format(listed_pairs(sorted(pairs), names)) for pairs, message in messages if pairs)
