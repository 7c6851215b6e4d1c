"""Which unshielded triples are colliders, by the sets that separate their ends, and the class that follows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import (
    DirectionTest,
    Triples,
    cpdag,
    extension_order,
    orient_triples,
    ranks_within,
    unshielded_triples,
)
from causalcli.graph.mixed import MixedGraph, pairs_in, successors
from causalcli.progress import report
from causalcli.search.subsets import Draw, Pools, deepest, p_values_given, subsets
from causalcli.stats.algebra import PAD, padded
from causalcli.stats.interfaces import IndependenceTest

MOST_SETS = 4096
"""A pool's sets of one size are skipped if there are more than this. A pool of up to 14 is searched in full."""
FURTHER = 2
"""Triples are weighed on sets up to this much larger than the smallest that separates their ends."""
SECOND_LOOKS = (1, 2, 4)
"""The same for all of a skeleton's triples, and then in turn for those that still contradict each other."""
COLLIDER_ODDS, NON_COLLIDER_ODDS = 5.0, 3.0
"""How many times larger one side's p-value must be than the other's. Weak links more often mimic a collider."""

SCORED_ODDS = 3.0
"""How many times larger the p-value must be on the side of a triple that a score chose than on the other."""


class Weights(NamedTuple):
    """For each of m triples, the largest p-value of its ends given a set with the middle, and given one without."""

    with_middle: Floats
    without_middle: Floats

    def decide(self, nodes: Indices, alpha: float) -> Triples:
        """A side wins if it separates the ends, and clearly better than the other side does."""
        collider = self.without_middle > np.maximum(alpha, COLLIDER_ODDS * self.with_middle)
        return Triples(nodes, collider, self.with_middle > np.maximum(alpha, NON_COLLIDER_ODDS * self.without_middle))


@dataclass
class SepsetSearch:
    """Tries ever larger sets from the pools of m pairs. A set separates a pair if its p-value is above `level`."""

    test: IndependenceTest
    pairs: Indices
    draws: list[Draw]
    level: float

    def __post_init__(self) -> None:
        self.separated: Mask = np.zeros(len(self.pairs), dtype=bool)
        self.skipped: Mask = np.zeros(len(self.pairs), dtype=bool)
        """The pairs with a pool too large to be searched in full."""

    def separate(self, limit: int) -> Mask:
        """Which pairs some set of up to `limit` separates. Each is dropped as soon as one does."""
        wanted, sizes = ~self.separated, self._sizes(limit)
        for size in sizes:
            for which, _, p_values in self._batches(size, wanted, 16):
                wanted[which[p_values > self.level]] = False
            report("Testing links", (size + 1) / sizes.stop)
        return self.separated

    def weigh(self, owners: Indices, middles: Indices, limit: int, further: int = FURTHER) -> Weights:
        """Weigh n triples on sets of up to `limit`. Triple t has the ends pairs[owners[t]] and middles[t]."""
        order, counts = np.argsort(owners, kind="stable"), np.bincount(owners, minlength=len(self.pairs))
        starts = np.cumsum(counts) - counts
        best, sizes_since = np.zeros((2, len(owners))), np.zeros(len(self.pairs), dtype=np.intp)
        for size in self._sizes(limit):
            for which, sets, p_values in self._batches(size, sizes_since <= further, MOST_SETS):
                # Smaller p-values than this cannot sway a decision.
                notable = np.flatnonzero(p_values > self.level / COLLIDER_ODDS)
                repeats = counts[which[notable]]
                queries = np.repeat(notable, repeats)
                triples = order[starts[which[queries]] + ranks_within(repeats)]
                outside = np.all(sets[queries] != middles[triples, None], axis=1)
                np.maximum.at(best, (outside.astype(np.intp), triples), p_values[queries])
            sizes_since += self.separated
        return Weights(*best)

    def _sizes(self, limit: int) -> range:
        return range(min(limit, max(int(draw.sizes.max(initial=0)) for draw in self.draws)) + 1)

    def _batches(self, size: int, wanted: Mask, width: int) -> Iterator[tuple[Indices, Indices, Floats]]:
        for draw in self.draws:
            self.skipped |= wanted & (draw.counts(size) > MOST_SETS)
        for which, sets in subsets([draw.within(size, MOST_SETS) for draw in self.draws], size, wanted, width):
            p_values = self.test.run(self.pairs[which], sets).p_values
            self.separated[which[p_values > self.level]] = True
            yield which, sets, p_values


def weigh_by_neighbours(
    test: IndependenceTest, pools: Pools, nodes: Indices, alpha: float, limit: int, further: int = FURTHER
) -> Weights:
    """Weigh triples (m, 3) on sets of neighbours of either end, asking once for all the triples with the same ends."""
    keys, owners = np.unique(nodes[:, 0] * test.size + nodes[:, 2], return_inverse=True)
    pairs = np.stack(np.divmod(keys, test.size), axis=1)
    return SepsetSearch(test, pairs, pools.around(pairs), alpha).weigh(owners, nodes[:, 1], limit, further)


def weigh_together(test: IndependenceTest, pools: Pools, nodes: Indices, alpha: float, limit: int) -> Weights:
    """Weigh all of a skeleton's triples (m, 3), looking further only where they contradict each other.

    A small set can separate a pair by a chance cancelling of paths, and the false collider shows as a contradiction.
    Large sets for all would cost more, and blur clear triples where a test loses power with each variable.
    """
    best, doubtful = np.zeros((2, len(nodes))), np.ones(len(nodes), dtype=bool)
    for further in SECOND_LOOKS:
        best[:, doubtful] = weigh_by_neighbours(test, pools, nodes[doubtful], alpha, limit, further)
        doubtful = Weights(*best).decide(nodes, alpha).contested(test.size)
    return Weights(*best)


def one_at_a_time(decide: Callable[[Indices], Triples]) -> DirectionTest:
    """Answer the questions that discriminating paths raise, each once."""

    @cache
    def separates(a: int, middle: int, b: int) -> bool | None:
        verdict = decide(np.array([[a, middle, b]]))
        return bool(verdict.non_collider[0]) if verdict.non_collider[0] or verdict.collider[0] else None

    return separates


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
