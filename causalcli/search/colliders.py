"""Which unshielded triples are colliders, and the class of graphs that follows."""

from dataclasses import dataclass

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import cpdag, extension_order
from causalcli.graph.mixed import MixedGraph, entries, pairs_in
from causalcli.graph.triples import Triples, orient_triples, ranks_within, unshielded_triples
from causalcli.search.subsets import PAD, Draw, Pools, deepest, p_values_given, record_best, subsets
from causalcli.stats.interfaces import IndependenceTest

TESTED_ODDS = 10.0
"""How many times larger the p-value must be on one side of a triple than on the other for tests alone to decide it."""
SCORED_ODDS = 3.0
"""The same where a score, which weighs the whole graph, has already chosen that side."""
MOST_SETS = 4096
"""A pair's sets of one size are tried only while a pool has no more of them than this."""
CLEAR = 0.1


@dataclass(frozen=True)
class Separators:
    """For each of m pairs, the set that came closest to separating it (m, k), padded, and its p-value (m,)."""

    sets: Indices
    p_values: Floats
    capped: Mask
    """The pairs that were not separated, and had sets left untried."""


def orient_links(
    links: Mask, test: IndependenceTest, constraints: Constraints, alpha: float, depth: int | None
) -> MixedGraph:
    """Orient a skeleton by tests. It needs nothing from the search that found the skeleton."""
    links = constraints.bind(links)
    nodes = unshielded_triples(links)
    pairs, which = distinct_ends(nodes, len(links))
    found = find_separators(test, pairs, Pools(links).around(pairs), max(alpha, CLEAR), deepest(test, depth))
    triples = judge(test, nodes, found.sets[which], found.p_values[which], TESTED_ODDS, alpha)
    return orient_triples(links, triples, constraints)


def orient_dag(dag: Mask, links: Mask, test: IndependenceTest, constraints: Constraints) -> MixedGraph:
    """The class of a scored DAG, less the arrows that rest on triples which the data hardly decides.

    `links` holds the DAG's links and perhaps more. Only knowledge and acyclicity orient the others.
    """
    shown = dag | dag.T
    nodes = unshielded_triples(shown)
    sets = parent_separators(dag, nodes[:, ::2])
    triples = judge(test, nodes, sets, p_values_given(test, nodes[:, ::2], sets), SCORED_ODDS)
    links = constraints.bind(links | shown)
    return orient_triples(links, triples, constraints, {(a, b) for a, b in pairs_in(links & ~shown) if a < b})


def parent_separators(dag: Mask, pairs: Indices) -> Indices:
    """For unlinked pairs (m, 2), the parents of the later end, padded. Equivalent DAGs give the same sets."""
    graph = cpdag(dag)
    rank = np.argsort(extension_order(graph))
    ends = entries(graph.links)
    children, parents = ends[rank[ends[:, 0]] > rank[ends[:, 1]]].T
    counts = np.bincount(children, minlength=len(dag))
    table = np.full((len(dag), counts.max(initial=0)), PAD)
    table[children, ranks_within(counts)] = parents
    return table[np.where(rank[pairs[:, 0]] > rank[pairs[:, 1]], *pairs.T)]


def distinct_ends(triples: Indices, size: int) -> tuple[Indices, Indices]:
    """The distinct pairs of ends among triples (m, 3), and which of them each triple has."""
    keys, which = np.unique(triples[:, 0] * size + triples[:, 2], return_inverse=True)
    return np.stack(np.divmod(keys, size), axis=1), which


def find_separators(test: IndependenceTest, pairs: Indices, draws: list[Draw], level: float, limit: int) -> Separators:
    """Try ever larger sets from each pair's pools, and stop at the size where the best has a p-value above `level`."""
    best, chosen = np.full(len(pairs), -1.0), np.full((len(pairs), 0), PAD)
    wanted, capped = np.ones(len(pairs), dtype=bool), np.zeros(len(pairs), dtype=bool)
    for size in range(limit + 1):
        counts = np.array([draw.counts(size) for draw in draws])
        wanted &= (best <= level) & counts.any(axis=0)
        if not wanted.any():
            break
        capped |= wanted & (counts > MOST_SETS).any(axis=0)
        chosen = np.pad(chosen, ((0, 0), (0, size - chosen.shape[1])), constant_values=PAD)
        for which, sets in subsets([draw.within(size, MOST_SETS) for draw in draws], size, wanted, MOST_SETS):
            top = record_best(best, which, test.run(pairs[which], sets).p_values)
            chosen[which[top]] = sets[top]
    return Separators(chosen, best, capped & (best <= level))


def judge(
    test: IndependenceTest, nodes: Indices, sets: Indices, p_values: Floats, odds: float, floor: float = 0.0
) -> Triples:
    """Put each triple's middle into the set that separates its ends, or take it out, and see if that links them.

    If taking it out does, it is a non-collider; if putting it in does, a collider. A triple is ambiguous unless the
    p-value was above `floor` and falls by the factor `odds`. Shapes: (m, 3), padded (m, k), (m,).
    """
    middles = nodes[:, 1:2]
    inside = np.any(sets == middles, axis=1)
    toggled = np.hstack([np.where(sets == middles, PAD, sets), np.where(inside[:, None], PAD, middles)])
    decided = (p_values > floor) & (p_values > odds * p_values_given(test, nodes[:, ::2], toggled))
    return Triples(nodes, decided & ~inside, decided & inside)
