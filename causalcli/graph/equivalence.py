"""Markov equivalence classes: from a DAG and back, and from a skeleton with its unshielded colliders."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import TypeAlias

import numpy as np

from causalcli.arrays import Indices, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.meek import Pdag
from causalcli.graph.mixed import HEAD, MixedGraph, Pair, entries, ordered, pairs_in, successors

DirectionTest: TypeAlias = Callable[[int, int, int], bool | None]
"""Whether the second node is in the sets that separate the first from the third; None if the data does not say."""


def cpdag(dag: Mask) -> MixedGraph:
    """The class of a DAG indexed [tail, head]: only the arrows that all its members share, each with its evidence."""
    pdag = Pdag(MixedGraph.from_links(dag | dag.T))
    arrows, parents = pairs_in(dag), successors(dag.T)
    pdag.orient({(a, b): "collider" for a, b in arrows if len(parents[b] - pdag.adjacent[a]) > 1})
    pdag.close()
    return pdag.graph


def extension(graph: MixedGraph) -> Mask:
    """A DAG, indexed [tail, head], that keeps the graph's arrows and adds no collider (Dor and Tarsi 1992).

    Where there is none, it is still acyclic and has every link, and keeps all the arrows unless they form a cycle.
    """
    rank = np.argsort(extension_order(graph))
    a, b = entries(graph.links).T
    dag = np.zeros(graph.marks.shape, dtype=bool)
    dag[a, b] = rank[a] < rank[b]
    return dag


def extension_order(graph: MixedGraph) -> list[int]:
    """A causal order of `extension`, found by taking away sinks."""
    pdag = Pdag(graph)
    adjacent, children, undirected = pdag.adjacent, pdag.children, pdag.undirected
    left, order = set(range(graph.size)), []
    queue = [-node for node in reversed(range(graph.size))]

    def can_be_last(node: int) -> bool:
        return not children[node] and all(len(adjacent[node] - adjacent[other]) == 1 for other in undirected[node])

    while left:
        if not queue:
            node = min(left, key=lambda node: (len(children[node]), len(undirected[node]), node))
        elif (node := -heappop(queue)) not in left or not can_be_last(node):
            continue
        left.remove(node)
        order.append(node)
        for other in adjacent[node]:
            for sets in (adjacent, children, undirected):
                sets[other].discard(node)
            if not children[other]:
                heappush(queue, -other)
    return order[::-1]


@dataclass(frozen=True)
class Triples:
    """Rows (a, middle, b) with a < b, and two masks of shape (m,). A triple in neither mask is ambiguous."""

    nodes: Indices
    collider: Mask
    non_collider: Mask

    def listed(self, which: Mask) -> list[tuple[int, int, int]]:
        return [(a, middle, b) for a, middle, b in self.nodes[which].tolist()]

    def headed(self, graph: MixedGraph) -> Mask:
        """Which triples have two heads at their middle in `graph`."""
        a, middle, b = self.nodes.T
        found: Mask = (graph.marks[a, middle] == HEAD) & (graph.marks[b, middle] == HEAD)
        return found

    def ambiguous(self, graph: MixedGraph) -> set[tuple[int, int, int]]:
        """The undecided triples, and the colliders that `graph` could not take."""
        return set(self.listed(~self.non_collider & ~(self.collider & self.headed(graph))))

    def contested(self, size: int) -> Mask:
        """The triples that cannot all be right in a DAG: opposed colliders, or colliders against a non-collider."""
        a, middle, b = self.nodes.T
        heads = np.zeros((size, size), dtype=bool)
        heads[a[self.collider], middle[self.collider]] = heads[b[self.collider], middle[self.collider]] = True
        denied = self.non_collider & heads[a, middle] & heads[b, middle]
        opposed = heads.T.copy()
        opposed[a[denied], middle[denied]] = opposed[b[denied], middle[denied]] = True
        found: Mask = denied | self.collider & (opposed[a, middle] | opposed[b, middle])
        return found

    def contradicted(self, graph: MixedGraph) -> set[Pair]:
        """The edges on which knowledge has made a collider of a non-collider."""
        wrong = self.listed(self.non_collider & self.headed(graph))
        by_knowledge = [(a, m, b) for a, m, b in wrong if graph.evidence[a, m] == graph.evidence[b, m] == "knowledge"]
        return {ordered(end, middle) for a, middle, b in by_knowledge for end in (a, b)}


def ranks_within(counts: Indices) -> Indices:
    """0, 1, ... up to each count in turn: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def unshielded_triples(links: Mask) -> Indices:
    """Every a - middle - b with a < b not linked, shape (m, 3)."""
    middles, ends = entries(links).T
    earlier = ranks_within(np.bincount(middles))
    second = np.repeat(np.arange(len(ends)), earlier)
    first = second - 1 - ranks_within(earlier)
    triples = np.stack([ends[first], middles[second], ends[second]], axis=1)
    apart: Indices = triples[~links[triples[:, 0], triples[:, 2]]]
    return apart


def orient_triples(links: Mask, triples: Triples, constraints: Constraints, loose: Collection[Pair] = ()) -> MixedGraph:
    """Knowledge, then colliders, then Meek's rules. `loose` links are part of no triple."""
    graph = _orient(links, triples, constraints, loose)
    if not constraints.empty:
        unaided = _orient(links, triples, Constraints.none(len(links)), loose).arrows
        ruled_out = constraints.forbidden | graph.arrows.T
        for a, b in graph.conflicts:
            ruled_out[a, b] = ruled_out[b, a] = True
        graph.overruled = {ordered(a, b) for a, b in pairs_in(unaided & ruled_out)} | triples.contradicted(graph)
    return graph


def _orient(links: Mask, triples: Triples, constraints: Constraints, loose: Collection[Pair]) -> MixedGraph:
    graph = MixedGraph.from_links(links)
    pdag = Pdag(graph, constraints, loose)
    colliders = triples.listed(triples.collider)
    if not constraints.empty:
        for known in (constraints.required, constraints.not_ancestor.T, constraints.forbidden.T):
            pdag.orient(dict.fromkeys(pairs_in(known & links), "knowledge"))
        # A collider is one finding: if either of its arrows is ruled out, the other has no support.
        possible = {(a, b) for a, b in pairs_in(links) if a not in pdag.children[b] and pdag.allows(a, b)}
        colliders = [(a, m, b) for a, m, b in colliders if (a, m) in possible and (b, m) in possible]
    pdag.orient({(end, middle): "collider" for a, middle, b in colliders for end in (a, b)})
    graph.ambiguous = triples.ambiguous(graph)
    graph.ambiguous |= {
        (min(end, other), middle, max(end, other))
        for edge in loose
        for end, middle in (edge, edge[::-1])
        for other in np.flatnonzero(links[middle] & ~links[end]).tolist()
        if other != end
    }
    pdag.close()
    return graph
