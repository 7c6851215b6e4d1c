"""Batches of conditioning sets: every subset of a pool of candidates, the most promising first."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from math import comb

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.graph.equivalence import ranks_within
from causalcli.graph.mixed import entries
from causalcli.limits import QUERY_BATCH
from causalcli.stats.algebra import PAD
from causalcli.stats.interfaces import IndependenceTest

COUNTLESS = 1 << 50


def deepest(test: IndependenceTest, depth: int | None) -> int:
    """The size of the largest conditioning set to try."""
    return min(test.most_given, max(test.size - 2, 0), test.size if depth is None else depth)


class Pools:
    """Rows of candidates for conditioning, from a (rows, p) mask such as a skeleton.

    `priority` has one number for each true entry, in row order; the lowest in a row is tried first.
    """

    def __init__(self, mask: Mask, priority: Indices | None = None) -> None:
        self.mask = mask
        rows, members = entries(mask).T
        order = np.arange(len(rows)) if priority is None else np.lexsort((priority, rows))
        self.members = members[order]
        self.sizes = np.bincount(rows, minlength=len(mask))
        self.starts = np.cumsum(self.sizes) - self.sizes
        self._keys = rows * mask.shape[1] + members
        self._places = np.empty_like(order)
        self._places[order] = np.arange(len(rows)) - self.starts[rows]

    def without(self, rows: Indices, left_out: Indices) -> "Draw":
        """Pool rows[t] less the variable left_out[t], for each t."""
        inside = self.mask[rows, left_out]
        skipped = self.sizes[rows]
        skipped[inside] = self._places[np.searchsorted(self._keys, (rows * self.mask.shape[1] + left_out)[inside])]
        return Draw(self, rows, self.sizes[rows] - inside, skipped)

    def around(self, pairs: Indices) -> list["Draw"]:
        """With a skeleton as the mask: the other neighbours of each pair's first end, and those of its second."""
        return [self.without(*pairs.T), self.without(*pairs.T[::-1])]


@dataclass(frozen=True)
class Draw:
    """One pool for each of m pairs. Each array has shape (m,); `skipped` is a place in the pool."""

    pools: Pools
    rows: Indices
    sizes: Indices
    skipped: Indices

    def counts(self, size: int) -> Indices:
        """How many subsets of this size each pair has."""
        return _binomials(int(self.sizes.max(initial=0)), size)[self.sizes]

    def within(self, size: int, most: int) -> "Draw":
        """The same, but empty where a pool has more than `most` subsets of this size."""
        return replace(self, sizes=np.where(self.counts(size) > most, 0, self.sizes))

    def first(self, most: int) -> "Draw":
        """The same, with each pool cut to the members that are tried first."""
        return replace(self, sizes=np.minimum(self.sizes, most))

    def spent(self) -> "Draw":
        """The same, for pools whose subsets have all been tried: they are not offered, here or from a later pool."""
        return replace(self, sizes=np.zeros_like(self.sizes))

    def sets(self, which: Indices, places: Indices) -> Indices:
        """The variables at `places` (n, k) in the pools of the pairs `which` (n,)."""
        places = places + (places >= self.skipped[which, None])
        found: Indices = self.pools.members.take(places + self.pools.starts[self.rows[which], None])
        return found

    def holds(self, which: Indices, sets: Indices) -> Mask:
        return np.asarray(self.pools.mask[self.rows[which, None], sets].all(axis=1))


def subsets(draws: list[Draw], size: int, wanted: Mask, width: int = 1) -> Iterator[tuple[Indices, Indices]]:
    """Each subset of this size of any of a pair's pools, once, in batches of (which pair (n,), set (n, size)).

    The caller may clear `wanted` (m,) between batches, and gets no more sets for those pairs. Each pair starts with
    `width` sets, and the number doubles, so that few tests are wasted on a pair after the one that settles it.
    """
    counts = [draw.counts(size) for draw in draws]
    active = [np.flatnonzero(wanted & (count > 0)) for count in counts]
    done = 0
    while any(len(which) for which in active):
        most = max(int(count[which].max(initial=0)) for count, which in zip(counts, active, strict=True))
        width = min(width, QUERY_BATCH, most - done)
        places = _combinations(size, done, done + width)
        for side, draw in enumerate(draws):
            for which, ranks in _batches(active[side], np.minimum(counts[side][active[side]] - done, width), wanted):
                sets = draw.sets(which, places[ranks])
                for earlier in draws[:side]:
                    fresh = ~earlier.holds(which, sets)
                    which, sets = which[fresh], sets[fresh]
                if len(which):
                    yield which, sets
        done, width = done + width, 2 * width
        active = [which[wanted[which] & (count[which] > done)] for count, which in zip(counts, active, strict=True)]


def _batches(pairs: Indices, counts: Indices, wanted: Mask) -> Iterator[tuple[Indices, Indices]]:
    """(pair, rank) for each rank below each wanted pair's count, in batches of bounded length."""
    step = QUERY_BATCH // int(counts.max(initial=1))
    for start in range(0, len(pairs), step):
        which = pairs[start : start + step]
        repeats = counts[start : start + step] * wanted[which]
        yield np.repeat(which, repeats), ranks_within(repeats)


@lru_cache(maxsize=1024)
def _binomials(most: int, size: int) -> Indices:
    return np.array([min(comb(n, size), COUNTLESS) for n in range(most + 1)], dtype=np.intp)


def _combinations(size: int, start: int, stop: int) -> Indices:
    """The combinations of these ranks in the order that uses up the first n places before touching the next."""
    ranks = np.arange(start, stop)
    found = np.empty((len(ranks), size), dtype=np.intp)
    most = size
    while size and comb(most, size) < stop:
        most *= 2
    for column in reversed(range(size)):
        binomials = _binomials(most, column + 1)
        found[:, column] = np.searchsorted(binomials, ranks, side="right") - 1
        ranks -= binomials[found[:, column]]
    return found


def p_values_given(test: IndependenceTest, pairs: Indices, sets: Indices) -> Floats:
    """Test pairs (m, 2) given padded sets (m, k) of any sizes. NaN where a set is too large for the test."""
    sets = np.sort(sets, axis=1)
    sizes = (sets != PAD).sum(axis=1)
    found = np.full(len(pairs), np.nan)
    for size in np.flatnonzero(np.bincount(sizes)[: test.most_given + 1]).tolist():
        which = np.flatnonzero(sizes == size)
        found[which] = test.run(pairs[which], sets[which, sets.shape[1] - size :]).p_values
    return found
