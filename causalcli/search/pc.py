"""PC-stable (Colombo and Maathuis 2014): the skeleton, and then its colliders by the sets that separate their ends.

Each level of the skeleton search conditions on the neighbours that it began with.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import InputError
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import (
    SepsetQuery,
    Triples,
    extension,
    orient_triples,
    ranks_within,
    unshielded_triples,
)
from causalcli.graph.mixed import MixedGraph, Pair, entries, pairs_in
from causalcli.limits import PC_TESTS, QUERY_BATCH, SEPSETS_PER_SIZE
from causalcli.progress import report
from causalcli.search.confidence import calibrated, diluted, parent_separators
from causalcli.search.subsets import Draw, Pools, deepest, p_values_given, subsets
from causalcli.stats.algebra import PAD
from causalcli.stats.interfaces import IndependenceTest

FURTHER = 2
"""Triples are weighed on sets up to this much larger than the smallest that separates their ends."""
SECOND_LOOKS = (1, 2, 4)
"""The same for all of a skeleton's triples, and then in turn for those that still contradict each other."""
COLLIDER_ODDS, NON_COLLIDER_ODDS = 5.0, 3.0
"""How many times larger one side's p-value must be than the other's. Weak links more often mimic a collider."""
NEGLIGIBLE = 1e-12
"""Smaller p-values than this hardly add to a triple's odds, and are not recorded."""

SCORED_ODDS = 3.0
"""How many times larger the p-value must be on the side of a triple that a score chose than on the other."""


@dataclass(frozen=True)
class Skeleton:
    links: Mask
    """(p, p), symmetric."""
    overruled: frozenset[Pair]
    """Required links (a < b) that a test removed, and forbidden ones that none did."""
    capped: frozenset[Pair]
    """Links (a < b) that were not tested given every set of neighbours."""


@dataclass
class _Links:
    """The pairs (m, 2) still linked, each with the p-value and the absolute statistic of its weakest showing."""

    pairs: Indices
    p_values: Floats
    statistics: Floats

    def keep(self, which: Mask) -> None:
        self.pairs, self.p_values, self.statistics = self.pairs[which], self.p_values[which], self.statistics[which]

    def mask(self, size: int) -> Mask:
        mask = np.zeros((size, size), dtype=bool)
        mask[tuple(self.pairs.T)] = mask[tuple(self.pairs.T[::-1])] = True
        return mask

    def pools(self, size: int) -> Pools:
        """Each node's neighbours, strongest first: those are the likeliest to explain another link away."""
        rank = np.argsort(np.lexsort((-self.statistics, self.p_values)))
        keys = np.concatenate([self.pairs @ [size, 1], self.pairs @ [1, size]])
        return Pools(self.mask(size), np.tile(rank, 2)[np.argsort(keys)])


def pc(
    test: IndependenceTest,
    constraints: Constraints,
    alpha: float,
    depth: int | None,
    links: Mask | None = None,
    distinct: Floats | None = None,
) -> MixedGraph:
    """The equivalence class. Given `links`, only orient them. `distinct` is for `calibrated`."""
    if links is not None:
        return orient_links(links, test, constraints, alpha, depth, distinct)
    skeleton = pc_skeleton(test, constraints, alpha, depth)
    graph = orient_links(skeleton.links, test, constraints, alpha, depth, distinct)
    graph.overruled |= skeleton.overruled
    graph.capped |= skeleton.capped
    return graph


def pc_skeleton(test: IndependenceTest, constraints: Constraints, alpha: float, depth: int | None) -> Skeleton:
    """Remove each link whose ends some set of up to `depth` neighbours makes independent, with a p-value above alpha.

    Links that the knowledge requires or forbids are tested like the rest, so that any disagreement can be told.
    """
    required = constraints.required | constraints.required.T
    links = _dependent_pairs(test, required, alpha)
    limit, widest, settled = deepest(test, depth), test.widest_pool, False
    capped = np.zeros_like(required)
    for size in range(1, limit + 1):
        draws = links.pools(test.size).around(links.pairs)
        if size > 2 and depth is None:
            capped[tuple(links.pairs[np.maximum(*(draw.sizes for draw in draws)) > widest].T)] = True
            draws = [draw.first(widest) for draw in draws]
        if all(draw.sizes.max(initial=0) < size for draw in draws):
            break
        if size > 2 and depth is not None:
            _refuse_endless(draws, range(size, limit + 1 if settled else size + 1))
        settled = not _separate(test, links, draws, size, alpha)
        links.keep((links.p_values <= alpha) | required[tuple(links.pairs.T)])
    links.keep(links.p_values <= alpha)
    shown = links.mask(test.size)
    bound = constraints.bind(shown)
    overruled = frozenset((a, b) for a, b in pairs_in(shown != bound) if a < b)
    return Skeleton(bound, overruled, frozenset(pairs_in(capped & bound & ~required)))


def _dependent_pairs(test: IndependenceTest, required: Mask, alpha: float) -> _Links:
    nodes = np.arange(test.size)
    step = max(1, QUERY_BATCH // max(test.size, 1))
    parts = []
    for start in range(0, max(test.size, 1), step):
        report("Testing pairs", start / max(test.size, 1))
        pairs = entries(nodes[start : start + step, None] < nodes)
        pairs[:, 0] += start
        statistics, p_values = test.run(pairs, pairs[:, :0])
        kept = np.flatnonzero((p_values <= alpha) | required[pairs[:, 0], pairs[:, 1]])
        parts.append((pairs[kept], p_values[kept], np.abs(statistics[kept])))
    return _Links(*map(np.concatenate, zip(*parts, strict=True)))


def _separate(test: IndependenceTest, links: _Links, draws: list[Draw], size: int, alpha: float) -> bool:
    """Try the sets of one size on each link until one separates it. Returns whether any did."""
    wanted = links.p_values <= alpha
    standing, remaining = wanted.sum(), np.add(*(draw.counts(size) for draw in draws)) * wanted
    total = remaining.sum(dtype=float)
    for which, sets in subsets(draws, size, wanted):
        statistics, p_values = test.run(links.pairs[which], sets)
        top = _record_best(links.p_values, which, p_values)
        links.statistics[which[top]] = np.abs(statistics[top])
        wanted[which[p_values > alpha]] = False
        np.subtract.at(remaining, which, 1)
        report(f"Testing given {size}", 1 - remaining.sum(where=wanted, dtype=float) / total)
    return bool(wanted.sum() < standing)


def _record_best(best: Floats, which: Indices, p_values: Floats) -> Indices:
    """Raise best[which] to the p-values of a batch, and return the queries that set a new record, one per pair."""
    better = np.flatnonzero(p_values > best[which])
    np.maximum.at(best, which[better], p_values[better])
    top: Indices = better[p_values[better] == best[which[better]]]
    return top[np.flatnonzero(np.diff(which[top], prepend=-1))]


def _refuse_endless(draws: list[Draw], sizes: range) -> None:
    """The tests double with each neighbour of a hub. Once links stop falling, all the levels ahead can be counted."""
    most = max(int(draw.sizes.max()) for draw in draws)
    tests = 0.0
    for size in range(sizes.start, min(sizes.stop, most + 1)):
        tests += sum(draw.counts(size).sum(dtype=float) for draw in draws)
        if tests > PC_TESTS:
            raise InputError(
                f"One variable is still linked to {most + 1} others, and trying every set of them would take over "
                f"{PC_TESTS:,} tests. Pass --depth {sizes.start - 1}, or leave it out."
            )


class Weights(NamedTuple):
    """For each of m triples, the largest p-value of its ends given a set with the middle, and given one without."""

    with_middle: Floats
    without_middle: Floats

    def decide(self, nodes: Indices, alpha: float) -> Triples:
        """A side wins if it separates the ends, and clearly better than the other side does."""
        collider = self.without_middle > np.maximum(alpha, COLLIDER_ODDS * self.with_middle)
        non_collider = self.with_middle > np.maximum(alpha, NON_COLLIDER_ODDS * self.without_middle)
        return Triples(nodes, collider, non_collider, np.maximum(self, NEGLIGIBLE))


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
            for which, sets, p_values in self._batches(size, sizes_since <= further, SEPSETS_PER_SIZE):
                notable = np.flatnonzero(p_values > min(NEGLIGIBLE, self.level / COLLIDER_ODDS))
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
            self.skipped |= wanted & (draw.counts(size) > SEPSETS_PER_SIZE)
        for which, sets in subsets([draw.within(size, SEPSETS_PER_SIZE) for draw in self.draws], size, wanted, width):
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


def one_at_a_time(decide: Callable[[Indices], Triples]) -> SepsetQuery:
    """Answer the questions that discriminating paths raise, each once."""

    @cache
    def separates(a: int, middle: int, b: int) -> bool | None:
        verdict = decide(np.array([[a, middle, b]]))
        return bool(verdict.non_collider[0]) if verdict.non_collider[0] or verdict.collider[0] else None

    return separates


def calibrated_by_skeleton(triples: Triples, test: IndependenceTest, links: Mask, distinct: Floats | None) -> Triples:
    """For want of a scored DAG, by one that takes the triples at their word.

    Where the model does not hold, some one of many sets is bound to separate by accident. So the set that this DAG
    names must do so too, and is the one that counts.
    """
    dag = extension(orient_triples(links, triples, Constraints.none(len(links))))
    if distinct is not None:
        own = scored_triples(dag, triples.nodes, test)
        triples = replace(
            own, collider=own.collider & triples.collider, non_collider=own.non_collider & triples.non_collider
        )
    return calibrated(triples, test, dag, distinct)


def orient_links(
    links: Mask,
    test: IndependenceTest,
    constraints: Constraints,
    alpha: float,
    depth: int | None,
    distinct: Floats | None = None,
) -> MixedGraph:
    """Orient a skeleton by tests. It needs nothing from the search that found it. `distinct` is for `calibrated`."""
    links = constraints.bind(links)
    nodes = unshielded_triples(links)
    triples = weigh_together(test, Pools(links), nodes, alpha, deepest(test, depth)).decide(nodes, alpha)
    return orient_triples(links, calibrated_by_skeleton(triples, test, links, distinct), constraints)


def orient_dag(
    dag: Mask,
    links: Mask,
    test: IndependenceTest,
    constraints: Constraints,
    agreement: Floats | None = None,
    distinct: Floats | None = None,
) -> MixedGraph:
    """The class of a scored DAG, less the arrows that are not sure enough. `distinct` is for `calibrated`.

    `links` holds the DAG's links and perhaps more. Only knowledge and acyclicity orient the others. A triple counts
    as far as there is `agreement` (p, p) on both of its edges, and is a coin's toss for the rest.
    """
    shown = dag | dag.T
    links = constraints.bind(links | shown)
    loose = {(a, b) for a, b in pairs_in(links & ~shown) if a < b}
    triples = calibrated(scored_triples(dag, nodes := unshielded_triples(shown), test), test, dag, distinct)
    if agreement is not None:
        shares = agreement[nodes[:, ::2], nodes[:, 1:2]].min(axis=1)
        triples = replace(triples, log_odds=diluted(triples.log_odds, shares))
    return orient_triples(links, triples, constraints, loose)


def scored_triples(dag: Mask, nodes: Indices, test: IndependenceTest) -> Triples:
    """What a DAG says of its unshielded triples (m, 3), where the data bears it out.

    The middle is put into the set that separates the ends, or taken out of it, and that must make them more dependent.
    """
    ends, middles = nodes[:, ::2], nodes[:, 1:2]
    sets = parent_separators(dag, ends)
    inside = np.any(sets == middles, axis=1)
    toggled = np.hstack([np.where(sets == middles, PAD, sets), np.where(inside[:, None], PAD, middles)])
    p_values = np.array([p_values_given(test, ends, given) for given in (sets, toggled)])
    decided = p_values[0] > SCORED_ODDS * p_values[1]
    return Triples(nodes, decided & ~inside, decided & inside, np.where(inside, p_values, p_values[::-1]))
