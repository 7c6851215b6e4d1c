"""Fast Causal Inference (Spirtes, Glymour and Scheines 2000; Zhang 2008): a PAG from independence tests alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import Triples, unshielded_triples
from causalcli.graph.mixed import CIRCLE, MixedGraph, Pair, entries, pairs_in, successors
from causalcli.graph.pag import Pag, orient_pag, possible_d_sep, with_colliders
from causalcli.limits import DROPPED_PARENTS, POSSIBLE_D_SEP_POOL
from causalcli.search.confidence import calibrated
from causalcli.search.pc import (
    NEGLIGIBLE,
    SepsetSearch,
    Weights,
    calibrated_by_skeleton,
    one_at_a_time,
    pc_skeleton,
    scored_triples,
    weigh_by_neighbours,
    weigh_together,
)
from causalcli.search.subsets import Draw, Pools, deepest, p_values_given
from causalcli.stats.algebra import padded
from causalcli.stats.interfaces import IndependenceTest

DEPTH = 4
"""The largest sets on which triples are weighed, unless the user says otherwise."""
REMOVAL_LEVEL = 0.1
"""The score found each link worth its penalty, so only a plainly large p-value removes one."""


def fci(
    test: IndependenceTest,
    constraints: Constraints,
    alpha: float,
    depth: int | None,
    links: Mask | None = None,
    selection: bool = True,
    distinct: Floats | None = None,
) -> MixedGraph:
    """The PAG, allowing hidden causes and, with `selection`, a selected sample. Given `links`, only orient them."""
    limit = deepest(test, depth)
    capped: set[Pair] = set()
    overruled: frozenset[Pair] = frozenset()
    if links is None:
        skeleton = pc_skeleton(test, constraints.with_hidden_causes(), alpha, depth)
        links, capped = _Separations(test, skeleton.links, alpha, limit).prune(constraints.required)
        capped |= {pair for pair in skeleton.capped if links[pair]}
        overruled = skeleton.overruled
    links = constraints.with_hidden_causes().bind(links)
    separations = _Separations(test, links, alpha, limit)
    triples = calibrated_by_skeleton(separations.triples(), test, links, distinct)
    graph = orient_pag(links, triples, one_at_a_time(separations.decide), constraints, selection)
    graph.capped = capped
    graph.overruled |= overruled
    return graph


@dataclass
class _Separations:
    """Answers questions about separation in one skeleton, looking beyond neighbours where hidden causes call for it."""

    test: IndependenceTest
    links: Mask
    alpha: float
    limit: int

    def __post_init__(self) -> None:
        self.neighbours = Pools(self.links)
        self.nodes = unshielded_triples(self.links)
        self.weights = weigh_together(self.test, self.neighbours, self.nodes, self.alpha, self.limit)

    @cached_property
    def pag(self) -> Pag:
        circles = Pag(MixedGraph.from_links(self.links, CIRCLE))
        return with_colliders(circles, self.weights.decide(self.nodes, self.alpha))

    def prune(self, kept: Mask) -> tuple[Mask, set[Pair]]:
        """The links that no set from Possible-D-Sep separates, and those among them that were not searched in full."""
        pairs = entries(np.triu(self.links & ~kept & ~kept.T))
        tried = [draw.spent() for draw in self.neighbours.around(pairs)]
        search = SepsetSearch(self.test, pairs, [*tried, self._distant(pairs)], self.alpha)
        a, b = pairs[search.separate(self.limit)].T
        links = self.links.copy()
        links[a, b] = links[b, a] = False
        return links, {(a, b) for a, b in pairs[search.skipped & ~search.separated].tolist()}

    def triples(self) -> Triples:
        return self._settle(self.nodes, self.weights)

    def decide(self, nodes: Indices) -> Triples:
        return self._settle(nodes, weigh_by_neighbours(self.test, self.neighbours, nodes, self.alpha, self.limit))

    def _settle(self, nodes: Indices, weights: Weights) -> Triples:
        """Decide triples (m, 3), going on to Possible-D-Sep for those whose ends no set of neighbours separates."""
        best = np.array(weights)
        if len(open_ := np.flatnonzero(best.max(axis=0) <= self.alpha)):
            pairs = nodes[open_, ::2]
            search = SepsetSearch(self.test, pairs, [self._distant(pairs)], self.alpha)
            best[:, open_] = np.maximum(
                best[:, open_], search.weigh(np.arange(len(pairs)), nodes[open_, 1], self.limit)
            )
        return Weights(*best).decide(nodes, self.alpha)

    def _distant(self, pairs: Indices) -> Draw:
        """A pool for each pair (m, 2) that no neighbours separate."""
        mask = np.zeros((len(pairs), self.test.size), dtype=bool)
        for row, (x, y) in enumerate(pairs.tolist()):
            mask[row, sorted(self._candidates(x, y))] = True
        return Pools(mask).without(np.arange(len(pairs)), pairs[:, 0])

    def _candidates(self, x: int, y: int) -> set[int]:
        """Either end's pool holds a separating set if there is one. So if one has only neighbours, there is none."""
        pools = []
        for near, far in ((x, y), (y, x)):
            pool = possible_d_sep(self.pag, near, far)
            if pool <= self.pag.at[near].keys():
                return set()
            pools.append((near, pool))
        narrowed = [(near, self._narrow(near, pool)) for near, pool in pools]
        if any(pool <= self.pag.at[near].keys() for near, pool in narrowed):
            return set()
        return min((pool for _, pool in narrowed), key=len)

    def _narrow(self, node: int, pool: set[int]) -> set[int]:
        """A true member is joined to `node` by colliders that are members too, so they depend given the rest."""
        while POSSIBLE_D_SEP_POOL < len(pool) <= self.limit + 1:
            members = np.array(sorted(pool))
            rest = np.tile(members, (len(pool), 1))[~np.eye(len(pool), dtype=bool)].reshape(len(pool), -1)
            p_values = self.test.run(np.column_stack([np.full_like(members, node), members]), rest).p_values
            idle = members[(p_values > self.alpha) & ~self.links[node, members]]
            if not len(idle):
                break
            pool = pool.difference(idle.tolist())
        return pool


def pag_from_dag(
    dag: Mask,
    test: IndependenceTest,
    constraints: Constraints,
    alpha: float,
    depth: int | None,
    links: Mask | None = None,
    distinct: Floats | None = None,
) -> MixedGraph:
    """Remove the links that a DAG needs only to mimic hidden causes, and orient the rest. Given `links`, keep those."""
    if links is None:
        links = without_spurious_adjacencies(dag, test, max(alpha, REMOVAL_LEVEL), deepest(test, depth))
    links = constraints.with_hidden_causes().bind(links)
    neighbours, limit = Pools(links), deepest(test, DEPTH if depth is None else depth)

    def weigh(nodes: Indices) -> Weights:
        return weigh_by_neighbours(test, neighbours, nodes, alpha, limit)

    triples = calibrated(_agreed(dag, unshielded_triples(links), test, weigh, alpha), test, dag, distinct)
    separates = one_at_a_time(lambda nodes: weigh(nodes).decide(nodes, alpha))
    return orient_pag(links, triples, separates, constraints, selection=False)


def without_spurious_adjacencies(dag: Mask, test: IndependenceTest, level: float, limit: int) -> Mask:
    """A DAG draws a --> c <-> b as a --> c --> b, and then needs a --> b to undo the harm of conditioning on c.

    So each link is tested given its head's other parents, less some that close a triangle with it. Trying any set of
    neighbours instead loses true links, to paths that cancel by chance.
    """
    links = dag | dag.T
    parents, neighbours = successors(dag.T), successors(links)
    queries = [
        ((a, b), parents[b].difference([a], dropped))
        for a, b in pairs_in(dag)
        for count in range(max(1, len(parents[b]) - 1 - limit), DROPPED_PARENTS + 1)
        for dropped in combinations(sorted(parents[b] & neighbours[a]), count)
    ]
    pairs = np.array([pair for pair, _ in queries], dtype=np.intp).reshape(-1, 2)
    a, b = pairs[p_values_given(test, pairs, padded([given for _, given in queries])) > level].T
    links[a, b] = links[b, a] = False
    return links


def _agreed(
    dag: Mask, nodes: Indices, test: IndependenceTest, weigh: Callable[[Indices], Weights], alpha: float
) -> Triples:
    """The score's colliders stand, and tests alone decide the triples that the DAG does not have.

    A hidden cause can pass for a non-collider with the score, and a false one spreads false tails. So the tests must
    agree, and find no separating set at all without the middle.
    """
    shown = dag | dag.T
    a, middle, b = nodes.T
    scored = shown[a, middle] & shown[b, middle] & ~shown[a, b]
    by_score = scored_triples(dag, nodes[scored], test)
    collider, to_test = np.zeros_like(scored), ~scored
    collider[scored], to_test[scored] = by_score.collider, by_score.non_collider
    weights = Weights(*np.zeros((2, len(nodes))))
    weights.with_middle[to_test], weights.without_middle[to_test] = weigh(nodes[to_test])
    by_tests = weights.decide(nodes, alpha)
    non_collider = by_tests.non_collider & (weights.without_middle <= alpha)
    p_values = np.maximum(weights, NEGLIGIBLE)
    p_values[:, scored] = by_score.p_values
    return Triples(nodes, np.where(scored, collider, by_tests.collider), non_collider, p_values)
