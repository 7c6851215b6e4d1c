"""Markov equivalence classes: Meek's (1995) rules, the CPDAG of a DAG or of a skeleton's triples, and its DAGs."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from heapq import heappop, heappush
from itertools import combinations
from math import inf
from typing import TypeAlias

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import HEAD, SURE, TAIL, MixedGraph, Pair, entries, ordered, pairs_in, successors
from causalcli.graph.walks import joins, peel, reach, walk

SepsetQuery: TypeAlias = Callable[[int, int, int], bool | None]
"""Whether the second node is in the sets that separate the first from the third; None if the data does not say."""

CERTAIN = 6.0
"""Above these log odds, arrows count as equally sure when they are put in order."""
PRIOR = "prior"
"""The kind of support that is never an arrow's evidence."""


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

    def non_collider(self, a: int, middle: int, b: int) -> float:
        """The log odds that the triple has no two heads at its middle; 0 if it is shielded or ambiguous."""
        around = self.adjacent[middle]
        if a not in around or b not in around or b in self.adjacent[a] or self.graph.doubts(a, middle, b):
            return 0.0
        return self.graph.non_colliders.get((a, middle, b) if a < b else (b, middle, a), inf)

    def sureness(self, *arrows: Pair) -> float:
        """The log odds of the least sure of some arrows that are drawn."""
        return min(self.graph.log_odds.get(arrow, inf) for arrow in arrows)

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

    def close(self, together: bool = True) -> None:
        """Add every arrow that is sure enough, the surest first. Edges in conflict stay as they are.

        Arrows that are about equally sure are set `together`, or else one at a time, each with what follows from it.
        """
        everywhere = range(self.graph.size)
        nodes: Iterable[int] = everywhere
        waiting: dict[Pair, tuple[float, str]] = {}
        while self._propose(waiting, nodes, RULES) or self._propose(waiting, everywhere, DISTANT_RULES):
            surest = min(waiting, key=lambda arrow: (-round(waiting[arrow][0], 6), arrow))
            least = int(min(waiting[surest][0], CERTAIN))
            chosen = [arrow for arrow in waiting if waiting[arrow][0] >= least] if together else [surest]
            batch = {arrow: waiting.pop(arrow) for arrow in chosen}
            drawn = self.orient({arrow: evidence for arrow, (_, evidence) in batch.items()})
            self.graph.log_odds.update((arrow, batch[arrow][0]) for arrow in drawn)
            # Every rule's arrows start or end at one end of the edge that it orients.
            nodes = {node for arrow in drawn for node in arrow}

    def case_for(self, a: int, b: int, rules: Mapping[str, "Rule"]) -> tuple[float, str]:
        """The log odds of the best argument for a --> b, and its name. The edge's own evidence adds up."""
        support = self.graph.support.get((a, b), {})
        own = sum(support.values())
        derived, name = 0.0, ""
        for evidence, rule in rules.items():
            if derived < inf and (log_odds := rule(self, a, b)) > derived:
                derived, name = log_odds, evidence
        if own >= SURE:
            name = max(support.keys() - {PRIOR}, key=lambda evidence: (support[evidence], evidence))
        return max(own, derived), name

    def _propose(
        self, waiting: dict[Pair, tuple[float, str]], nodes: Iterable[int], rules: Mapping[str, "Rule"]
    ) -> bool:
        """Weigh the open edges at these nodes again. Returns whether any arrow is now waiting to be drawn."""
        edges = {ordered(node, other) for node in nodes for other in self.undirected[node]}
        for a, b in edges - self.graph.conflicts:
            cases = {arrow: self.case_for(*arrow, rules) for arrow in ((a, b), (b, a))}
            weaker, stronger = sorted(cases, key=cases.__getitem__)
            (against, _), (log_odds, evidence) = cases[weaker], cases[stronger]
            for arrow in cases:
                waiting.pop(arrow, None)
            if against >= max(SURE, log_odds / 2):
                self.graph.conflicts.add((a, b))
            elif log_odds - against >= SURE:
                waiting[stronger] = log_odds - against, evidence
        return bool(waiting)

    def _link(self, tail: int, head: int) -> None:
        self.children[tail].add(head)
        self.parents[head].add(tail)


Rule = Callable[[Pdag, int, int], float]
"""The log odds that the undirected edge a --- b must be a --> b: those of the least sure premise, or else 0."""


def meek_1(graph: Pdag, a: int, b: int) -> float:
    """c --> a --- b, with c and b apart: the other way would make a collider."""
    return max((min(graph.non_collider(c, a, b), graph.sureness((c, a))) for c in graph.parents[a]), default=0.0)


def meek_2(graph: Pdag, a: int, b: int) -> float:
    """a --> c --> b: the other way would make a cycle."""
    return max((graph.sureness((a, c), (c, b)) for c in graph.children[a] & graph.parents[b]), default=0.0)


def meek_3(graph: Pdag, a: int, b: int) -> float:
    """a --- c --> b and a --- d --> b, with c and d apart."""
    pairs = combinations(graph.undirected[a] & graph.parents[b], 2)
    return max((min(graph.non_collider(c, a, d), graph.sureness((c, b), (d, b))) for c, d in pairs), default=0.0)


def meek_4(graph: Pdag, a: int, b: int) -> float:
    """a --- c --> d --> b, with c and b apart."""
    paths = ((c, d) for d in graph.parents[b] for c in graph.parents[d] & graph.undirected[a])
    return max((min(graph.non_collider(c, a, b), graph.sureness((c, d), (d, b))) for c, d in paths), default=0.0)


def long_cycle(graph: Pdag, a: int, b: int) -> float:
    """A loose link beside a directed path of any length. Rule 2 is enough for the links that the data showed."""
    if ordered(a, b) not in graph.loose or not graph.leads_to(a, b):
        return 0.0
    between = reach([a], graph.children.__getitem__) & reach([b], graph.parents.__getitem__)
    return graph.sureness(*((c, d) for c in between for d in graph.children[c] & between))


def against_tiers(graph: Pdag, a: int, b: int) -> float:
    """The other way would complete a path from a later tier to an earlier one."""
    if graph.allows(b, a):
        return 0.0
    above, below = reach([b], graph.parents.__getitem__), reach([a], graph.children.__getitem__)
    on_paths = [(c, d) for d in above for c in graph.parents[d]] + [(c, d) for c in below for d in graph.children[c]]
    return graph.sureness((a, b), *on_paths)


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


def guess_the_rest(graph: MixedGraph, favoured: Mapping[Pair, float], constraints: Constraints) -> None:
    """Orient every undirected edge, the surest first, as far as a DAG of the class allows. All these are guesses.

    `favoured` arrows gain so much in the choice, and nothing in their log odds.
    """
    undecided, weighed = graph.undirected, Pdag(graph)
    case = {(a, b): weighed.case_for(a, b, RULES)[0] for a, b in pairs_in(undecided)}
    lean = {(a, b): min(case[a, b], CERTAIN) - min(case[b, a], CERTAIN) for a, b in case}
    # On the same marks, but with every arrow taken as certain, so that a guess is followed through.
    pdag = Pdag(MixedGraph(graph.marks, ambiguous=graph.ambiguous), constraints)
    log_odds: dict[Pair, float] = {}
    for a, b in sorted(lean, key=lambda arrow: (-round(lean[arrow] + favoured.get(arrow, 0), 6), arrow)):
        if b in pdag.undirected[a] and not pdag.leads_to(b, a) and pdag.allows(a, b):
            pdag.orient({(a, b): "guess"})
            pdag.close()
            for arrow in pdag.graph.evidence.keys() - log_odds.keys():
                log_odds[arrow] = max(lean[arrow], lean[a, b] + min(lean[arrow], 0), 0)
    for tail, head in pairs_in(extension(graph) & undecided):
        graph.orient(tail, head, "guess", log_odds.get((tail, head), 0.0))
    graph.conflicts.clear()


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
    p_values: Floats | None = None
    """Shape (2, m): of the ends given a set with the middle, and given one without."""
    log_odds: Floats | float = inf
    """That each triple is what the masks say."""
    prior: Mapping[Pair, float] = field(default_factory=dict)
    """The log odds that some arrows have before any triple is read."""
    trust: float = 1.0

    def listed(self, which: Mask) -> list[tuple[int, int, int]]:
        return [(a, middle, b) for a, middle, b in self.nodes[which].tolist()]

    def headed(self, graph: MixedGraph) -> Mask:
        """Which triples have two heads at their middle in `graph`."""
        a, middle, b = self.nodes.T
        found: Mask = (graph.marks[a, middle] == HEAD) & (graph.marks[b, middle] == HEAD)
        return found

    def weighed(self, which: Mask) -> dict[tuple[int, int, int], float]:
        """The log odds of some triples."""
        return dict(zip(self.listed(which), np.broadcast_to(self.log_odds, which.shape)[which].tolist(), strict=True))

    def support(self, possible: Callable[[int, int], bool]) -> dict[Pair, dict[str, float]]:
        """For each head, its prior and the sum over its colliders.

        A collider is one finding: unless both of its heads are `possible`, the other has no support.
        """
        found = {arrow: {PRIOR: log_odds} for arrow, log_odds in self.prior.items()}
        for (a, middle, b), log_odds in self.weighed(self.collider).items():
            for end in (a, b) if possible(a, middle) and possible(b, middle) else ():
                own = found.setdefault((end, middle), {})
                own["collider"] = own.get("collider", 0.0) + log_odds
        return found

    def sure_non_colliders(self, least: float = SURE) -> Mask:
        return self.non_collider & (np.asarray(self.log_odds) >= least)

    def ambiguous(self, graph: MixedGraph, least: float = SURE) -> set[tuple[int, int, int]]:
        """The triples that are neither non-colliders by these log odds, nor colliders that `graph` has taken."""
        return set(self.listed(~self.sure_non_colliders(least) & ~(self.collider & self.headed(graph))))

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
        wrong = self.listed(self.sure_non_colliders() & self.headed(graph))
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
    if not constraints.empty:
        for known in (constraints.required, constraints.not_ancestor.T, constraints.forbidden.T):
            pdag.orient(dict.fromkeys(pairs_in(known & links), "knowledge"))
    graph.support = triples.support(cache(lambda a, b: a not in pdag.children[b] and pdag.allows(a, b)))
    graph.non_colliders, graph.trust = triples.weighed(triples.sure_non_colliders()), triples.trust
    with_loose = {
        (min(end, other), middle, max(end, other))
        for edge in loose
        for end, middle in (edge, edge[::-1])
        for other in np.flatnonzero(links[middle] & ~links[end]).tolist()
        if other != end
    }
    graph.ambiguous = triples.ambiguous(graph) | with_loose
    pdag.close()
    graph.ambiguous = triples.ambiguous(graph) | with_loose
    return graph
