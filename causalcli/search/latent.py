"""A PAG from a scored DAG: the score finds links better than tests do, and tests correct it for hidden causes."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from causalcli.arrays import Indices, Mask
from causalcli.graph.ancestral import orient_pag
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import MixedGraph, pairs_in, successors
from causalcli.graph.triples import Triples, unshielded_triples
from causalcli.search.colliders import scored_triples
from causalcli.search.separators import Weights, one_at_a_time, weigh_by_neighbours
from causalcli.search.subsets import Pools, deepest, p_values_given
from causalcli.stats.interfaces import IndependenceTest
from causalcli.stats.padding import padded

DEPTH = 4
"""The largest sets on which triples are weighed, unless the user says otherwise."""
REMOVAL_LEVEL = 0.1
"""The score found each link worth its price, so only a plainly large p-value removes one."""
MOST_DROPPED = 3
"""How many of a node's parents are left out at once in the search for a set that removes a link."""


def pag_from_dag(
    dag: Mask,
    test: IndependenceTest,
    constraints: Constraints,
    alpha: float,
    depth: int | None,
    links: Mask | None = None,
) -> MixedGraph:
    """Remove the links that a DAG needs only to mimic hidden causes, and orient the rest. Given `links`, keep those."""
    if links is None:
        links = without_mimics(dag, test, max(alpha, REMOVAL_LEVEL), deepest(test, depth))
    links = constraints.with_hidden_causes().bind(links)
    neighbours, limit = Pools(links), deepest(test, DEPTH if depth is None else depth)

    def weigh(nodes: Indices) -> Weights:
        return weigh_by_neighbours(test, neighbours, nodes, alpha, limit)

    triples = _agreed(dag, unshielded_triples(links), test, weigh, alpha)
    separates = one_at_a_time(lambda nodes: weigh(nodes).decide(nodes, alpha))
    return orient_pag(links, triples, separates, constraints, selection=False)


def without_mimics(dag: Mask, test: IndependenceTest, level: float, limit: int) -> Mask:
    """A DAG draws a --> c <-> b as a --> c --> b, and then needs a --> b to undo the harm of conditioning on c.

    So each link is tested given its head's other parents, less some that close a triangle with it. Trying any set of
    neighbours instead loses true links, to paths that cancel by chance.
    """
    links = dag | dag.T
    parents, neighbours = successors(dag.T), successors(links)
    queries = [
        ((a, b), parents[b].difference([a], dropped))
        for a, b in pairs_in(dag)
        for count in range(max(1, len(parents[b]) - 1 - limit), MOST_DROPPED + 1)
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
    return Triples(nodes, np.where(scored, collider, by_tests.collider), non_collider)
