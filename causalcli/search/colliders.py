"""Which unshielded triples are colliders, and the class of graphs that follows."""

import numpy as np

from causalcli.arrays import Indices, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import cpdag, extension_order
from causalcli.graph.mixed import MixedGraph, pairs_in, successors
from causalcli.graph.triples import Triples, orient_triples, unshielded_triples
from causalcli.search.separators import weigh_together
from causalcli.search.subsets import Pools, deepest, p_values_given
from causalcli.stats.interfaces import IndependenceTest
from causalcli.stats.padding import PAD, padded

SCORED_ODDS = 3.0
"""How many times larger the p-value must be on the side of a triple that a score chose than on the other."""


def orient_links(
    links: Mask, test: IndependenceTest, constraints: Constraints, alpha: float, depth: int | None
) -> MixedGraph:
    """Orient a skeleton by tests. It needs nothing from the search that found the skeleton."""
    links = constraints.bind(links)
    nodes = unshielded_triples(links)
    weights = weigh_together(test, Pools(links), nodes, alpha, deepest(test, depth))
    return orient_triples(links, weights.decide(nodes, alpha), constraints)


def orient_dag(
    dag: Mask, links: Mask, test: IndependenceTest, constraints: Constraints, rivalled: Mask | None = None
) -> MixedGraph:
    """The class of a scored DAG, less the arrows that rest on triples which the data hardly decides.

    `links` holds the DAG's links and perhaps more. Only knowledge and acyclicity orient the others. No triple counts
    that has one of the `rivalled` arrows.
    """
    shown = dag | dag.T
    links = constraints.bind(links | shown)
    loose = {(a, b) for a, b in pairs_in(links & ~shown) if a < b}
    triples = scored_triples(dag, nodes := unshielded_triples(shown), test)
    if rivalled is not None:
        sure = ~(rivalled | rivalled.T)[nodes[:, ::2], nodes[:, 1:2]].any(axis=1)
        triples = Triples(nodes, triples.collider & sure, triples.non_collider & sure)
    return orient_triples(links, triples, constraints, loose)


def scored_triples(dag: Mask, nodes: Indices, test: IndependenceTest) -> Triples:
    """What a DAG says of its unshielded triples (m, 3), where the data bears it out.

    The middle is put into the set that separates the ends, or taken out of it, and that must make them more dependent.
    """
    ends, middles = nodes[:, ::2], nodes[:, 1:2]
    sets = _parent_separators(dag, ends)
    inside = np.any(sets == middles, axis=1)
    toggled = np.hstack([np.where(sets == middles, PAD, sets), np.where(inside[:, None], PAD, middles)])
    decided = p_values_given(test, ends, sets) > SCORED_ODDS * p_values_given(test, ends, toggled)
    return Triples(nodes, decided & ~inside, decided & inside)


def _parent_separators(dag: Mask, pairs: Indices) -> Indices:
    """For unlinked pairs (m, 2), the parents of the later end, padded. Equivalent DAGs give the same sets."""
    graph = cpdag(dag)
    rank = np.argsort(extension_order(graph))
    table = padded(successors(graph.links & (rank[:, None] > rank)))
    return table[np.where(rank[pairs[:, 0]] > rank[pairs[:, 1]], *pairs.T)]
