"""Markov equivalence classes: Meek's (1995) rules, the CPDAG of a DAG or of a skeleton's triples, and its DAGs."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import combinations
from typing import TypeAlias

import numpy as np

from causalcli.arrays import Indices, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import HEAD, TAIL, MixedGraph, Pair, entries, ordered, pairs_in, successors
from causalcli.graph.walks import joins, peel, reach, walk

SepsetQuery: TypeAlias = Callable[[int, int, int], bool | None]
"""Whether the second node is in the sets that separate the first from the third; None if the data does not say."""


class Pdag:
    """Orients a partly directed graph in place, through sets of neighbours, so that work follows the edges.

    `loose` edges are links that the data did not show: they take no part in any triple.
    """

    def __init__(self, graph: MixedGraph, constraints: Constraints | None = None, loose: Collection[Pair] = ()) -> None:
        self.graph = graph
        self.constraints = constraints if constraints is not None and not constraints.empty else None
        self.tiered = self.constraints is not None and bool(self.constraints.not_ancestor.any())
        self.loose = loose
        self.adjacent, self.parents, self.children, self.undirected = (
            [set[int]() for _ in range(graph.size)] for _ in range(4)
        )
        tails, heads = entries(graph.links).T
        near, far = graph.marks[heads, tails].tolist(), graph.marks[tails, heads].tolist()
        for a, b, at_a, at_b in zip(tails.tolist(), heads.tolist(), near, far, strict=True):
            self.adjacent[a].add(b)
            if at_a == TAIL and at_b == TAIL:
                self.undirected[a].add(b)
            elif at_a == TAIL and at_b == HEAD:
                self._link(a, b)
        for a, b in loose:
            self.adjacent[a].discard(b)
            self.adjacent[b].discard(a)

    def non_collider(self, a: int, middle: int, b: int) -> bool:
        """Whether the triple is unshielded, and known not to have two heads at its middle."""
        around = self.adjacent[middle]
        return a in around and b in around and b not in self.adjacent[a] and not self.graph.doubts(a, middle, b)

    def allows(self, tail: int, head: int) -> bool:
        """Whether the knowledge allows this arrow beside those that are there."""
        if self.constraints is None:
            return True
        if self.constraints.forbidden[tail, head]:
            return False
        return not (self.tiered and joins(self.constraints.not_ancestor, self.parents, self.children, tail, head))

    def leads_to(self, start: int, end: int) -> bool:
        return end in walk([start], self.children.__getitem__)

    def orient(self, proposed: Mapping[Pair, str]) -> list[Pair]:
        """Set arrows (tail, head), each with its evidence, all at once so that none is favoured; return those set.

        An edge that is proposed both ways, or that would lie on a cycle or go against the knowledge, is a conflict.
        """
        arrows = [(a, b) for a, b in proposed if b in self.undirected[a]]
        refused = {(a, b) for a, b in arrows if (b, a) in proposed}
        trial = [arrow for arrow in arrows if arrow not in refused]
        for arrow in trial:
            self._link(*arrow)
        below = reach((head for _, head in trial), self.children.__getitem__)
        tangled = below.difference(peel(below, self.children))
        refused |= {(a, b) for a, b in trial if (a in tangled and self.leads_to(b, a)) or not self.allows(a, b)}
        for a, b in arrows:
            if (a, b) in refused:
                self.children[a].discard(b)
                self.parents[b].discard(a)
                self.graph.conflicts.add(ordered(a, b))
            else:
                self.undirected[a].discard(b)
                self.undirected[b].discard(a)
                self.graph.orient(a, b, proposed[a, b])
        return [arrow for arrow in trial if arrow not in refused]

    def close(self) -> None:
        """Add every arrow that follows. Edges in conflict stay as they are."""
        everywhere = range(self.graph.size)
        nodes: Iterable[int] = everywhere
        while True:
            proposed = self._proposals(nodes, RULES) or self._proposals(everywhere, DISTANT_RULES)
            if not proposed:
                return
            # Every rule's arrows start or end at one end of the edge that it orients.
            nodes = {node for arrow in self.orient(proposed) for node in arrow}

    def _proposals(self, nodes: Iterable[int], rules: Mapping[str, "Rule"]) -> dict[Pair, str]:
        proposed: dict[Pair, str] = {}
        edges = {ordered(node, other) for node in nodes for other in self.undirected[node]}
        for a, b in edges - self.graph.conflicts:
            for arrow in ((a, b), (b, a)):
                for evidence, rule in rules.items():
                    if rule(self, *arrow):
                        proposed[arrow] = evidence
                        break
        return proposed

    def _link(self, tail: int, head: int) -> None:
        self.children[tail].add(head)
        self.parents[head].add(tail)


Rule = Callable[[Pdag, int, int], bool]
"""Whether the undirected edge a --- b must be a --> b."""


def meek_1(graph: Pdag, a: int, b: int) -> bool:
    """c --> a --- b, with c and b apart: the other way would make a collider."""
    return any(graph.non_collider(c, a, b) for c in graph.parents[a])


def meek_2(graph: Pdag, a: int, b: int) -> bool:
    """a --> c --> b: the other way would make a cycle."""
    return not graph.children[a].isdisjoint(graph.parents[b])


def meek_3(graph: Pdag, a: int, b: int) -> bool:
    """a --- c --> b and a --- d --> b, with c and d apart."""
    return any(graph.non_collider(c, a, d) for c, d in combinations(graph.undirected[a] & graph.parents[b], 2))


def meek_4(graph: Pdag, a: int, b: int) -> bool:
    """a --- c --> d --> b, with c and b apart."""
    return any(graph.non_collider(c, a, b) for d in graph.parents[b] for c in graph.parents[d] & graph.undirected[a])


def long_cycle(graph: Pdag, a: int, b: int) -> bool:
    """A loose link beside a directed path of any length. Rule 2 is enough for the links that the data showed."""
    return ordered(a, b) in graph.loose and graph.leads_to(a, b)


def against_tiers(graph: Pdag, a: int, b: int) -> bool:
    """The other way would complete a path from a later tier to an earlier one."""
    return not graph.allows(b, a)


RULES: dict[str, Rule] = {"meek-1": meek_1, "meek-2": meek_2, "meek-3": meek_3, "meek-4": meek_4}
DISTANT_RULES: dict[str, Rule] = {"meek-2": long_cycle, "knowledge": against_tiers}


def add_arrow(graph: MixedGraph, tail: int, head: int, evidence: str, constraints: Constraints | None = None) -> bool:
    """Turn tail --- head into an arrow, in place, with all that follows from it.

    Returns False, and changes nothing, if the edge is not undirected or the arrow would make a cycle or go against
    the knowledge.
    """
    pdag = Pdag(graph, constraints)
    if head not in pdag.undirected[tail] or pdag.leads_to(head, tail) or not pdag.allows(tail, head):
        return False
    graph.conflicts.discard(ordered(tail, head))
    pdag.orient({(tail, head): evidence})
    pdag.close()
    return True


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
