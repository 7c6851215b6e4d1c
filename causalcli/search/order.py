"""The DAG with the best score, by a search over orders of the variables.

Nodes are reinserted one at a time, as in BOSS and FLOP. Restarts are local: each reverses one edge, lets its
surroundings settle, and is undone if that costs more. A wrong order shows as extra edges that close triangles, so those
edges are tried first.
"""

from collections import deque
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from math import comb, erfc, inf, isinf, nextafter, sqrt
from random import Random
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats, Indices, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import pairs_in
from causalcli.limits import (
    CACHED_PROPOSALS,
    FEWEST_REPEATS,
    FRUITLESS_RESTARTS,
    ORDER_STEP_WORK,
    ORDER_WORK,
    ORDER_WORK_PER_VARIABLE,
    REPEAT_WORK,
    REPEATS,
    RETRIED_VARIABLES,
    SPARE_ROUNDS,
    SPARE_WORK,
    WIDEST_BLANKET,
)
from causalcli.stats.interfaces import Score

TIE = 1e-4
"""Costs closer than this are equal. Equivalent DAGs differ by rounding alone, which must decide nothing."""
PATIENCE = 2
"""A slide ends once it stands this many edges' worth above its best."""
NARROWEST_GAP = 1e-6

Effort: TypeAlias = Literal["parents", "settled", "quick", "full"]
"""Choose only the parents; also move each node; also restart for a short while; or go on while there are gains."""

CLEAR_Z_SQUARED = 12


@dataclass(slots=True, eq=False)
class ScoredFamily:
    """A scored family, with only the proposals that knowledge allows."""

    node: int
    parents: frozenset[int]
    cost: float
    total: float
    """The cost less the negentropy gain: what orders are compared by."""
    additions: list[int]
    removals: list[int]
    toggled: dict[int, "ScoredFamily"] = field(default_factory=dict)


class FamilyCache:
    """The memo of a score, and the count of what it has cost."""

    def __init__(self, score: Score, constraints: Constraints) -> None:
        self.score = score
        self.scored = 0
        self._required = [frozenset(np.flatnonzero(column).tolist()) for column in constraints.required.T]
        self._forbidden = [frozenset(np.flatnonzero(column).tolist()) for column in constraints.forbidden.T]
        self._memo: dict[tuple[int, frozenset[int]], ScoredFamily] = {}
        self._remembered = 0

    def smallest(self, node: int) -> ScoredFamily:
        """The node with only its required parents."""
        return self._fit(node, self._required[node])

    def toggle(self, fit: ScoredFamily, other: int) -> ScoredFamily:
        """The same family with `other` added, or taken out if it is a parent."""
        found = fit.toggled.get(other)
        if found is None:
            found = fit.toggled[other] = self._fit(fit.node, fit.parents ^ {other})
        return found

    def _fit(self, node: int, parents: frozenset[int]) -> ScoredFamily:
        found = self._memo.get((node, parents))
        if found is None:
            if self._remembered > CACHED_PROPOSALS:
                self._forget()
            family = self.score.family(node, sorted(parents))
            additions = _without(list(family.additions), self._forbidden[node])
            removals = _without(list(family.removals), self._required[node])
            found = ScoredFamily(node, parents, family.cost, family.cost - family.negentropy_gain, additions, removals)
            self._memo[node, parents] = found
            self._remembered += len(additions) + 25
            self.scored += 1
        return found

    def _forget(self) -> None:
        for fit in self._memo.values():
            fit.toggled.clear()
        self._memo.clear()
        self._remembered = 0


def _without(proposals: list[int], barred: frozenset[int]) -> list[int]:
    return [other for other in proposals if other not in barred] if barred else proposals


class Slot(NamedTuple):
    """A range of positions for a sliding node, with the change in cost and the families that would result."""

    change: float
    near: float
    far: float
    fits: tuple[ScoredFamily, ...]


class Ordering:
    """An order of the variables with the best parents that it allows, and the two moves that change it.

    Positions are real numbers, so a move shifts no other variable. It rescores only the nodes that have the mover as a
    parent or would like to. `precedes[a, b]` says that a must stay before b, as it is in `start`.
    """

    def __init__(self, fits: FamilyCache, start: Sequence[int], precedes: Mask, random: Random) -> None:
        self.fits, self.random = fits, random
        self.position: list[float] = np.argsort(start).astype(float).tolist()
        self.must_precede: list[list[int]] = [np.flatnonzero(column).tolist() for column in precedes.T]
        self.must_follow: list[list[int]] = [np.flatnonzero(row).tolist() for row in precedes]
        self.children: list[set[int]] = [set() for _ in start]
        self.wanted_by: list[set[int]] = [set() for _ in start]
        self.families = [self._settled(fits.smallest(node)) for node in range(len(start))]
        for fit in self.families:
            self._index(fit.node, fit.parents, set(fit.additions))
        self.steps = 0
        self.checkpoint()

    def checkpoint(self) -> None:
        self._saved_position = self.position.copy()
        self._saved_families: dict[int, ScoredFamily] = {}

    def changes(self) -> list[tuple[ScoredFamily, ScoredFamily]]:
        """Each family that has changed since the checkpoint, as it was and as it is."""
        return [(old, self.families[node]) for node, old in self._saved_families.items()]

    def gain(self) -> float:
        """How much the cost has fallen since the checkpoint."""
        return sum(old.total - new.total for old, new in self.changes())

    def roll_back(self) -> None:
        self.position = self._saved_position
        self._adopt(list(self._saved_families.values()))
        self.checkpoint()

    def reinsert(self, node: int) -> set[int]:
        """Move a node to its best position, any one among equals. Returns the nodes that a gain concerns."""
        slots = self._slide(node, 1) + self._slide(node, -1)
        best = min(slot.change for slot in slots)
        slot = self.random.choice([slot for slot in slots if slot.change < best + TIE])
        self._place([node], slot.near, slot.far)
        concerned = self._adopt(slot.fits)
        return concerned if slot.change < -10 * TIE else set()

    def tuck(self, parent: int, child: int) -> set[int]:
        """Reverse an edge, whatever it costs, by moving the child and its ancestors to just before the parent.

        This is the move of Lam, Andrews and Ramsey's GRaSP. Returns the nodes concerned.
        """
        position, limit = self.position, self.position[parent]
        movers, stack, floor = {child}, [child], limit - 1
        while stack:
            node = stack.pop()
            if parent in self.must_precede[node]:
                return set()
            for earlier in (*self.families[node].parents, *self.must_precede[node]):
                if position[earlier] < limit:
                    floor = max(floor, position[earlier])
                elif earlier != parent and earlier not in movers:
                    movers.add(earlier)
                    stack.append(earlier)
        self._place(sorted(movers, key=position.__getitem__), floor, limit)
        fits = [self.families[node] for node in sorted(movers.union(*(self.wanted_by[node] for node in movers)))]
        freed = (self.fits.toggle(fit, parent) if fit.node in movers and parent in fit.parents else fit for fit in fits)
        self.steps += len(movers)
        return self._adopt([self._settled(fit) for fit in freed])

    def _slide(self, node: int, way: int) -> list[Slot]:
        """The slots on one side of a node: after it for `way` 1, before it for -1."""
        position, families = self.position, self.families
        home = at = position[node]
        nearest, end = (min, inf) if way > 0 else (max, -inf)
        bound = (self.must_follow if way > 0 else self.must_precede)[node]
        wall = nearest([position[other] for other in bound], default=end)
        watchers = self.children[node] if way > 0 else (w for w in self.wanted_by[node] if position[w] < home)
        waiting = sorted(watchers, key=position.__getitem__, reverse=way > 0)
        own, slots, best = families[node], [], 0.0
        passed: tuple[ScoredFamily, ...] = ()
        others_change = -own.total
        own_event = self._next_event(own, at, way)
        while True:
            event = nearest(own_event, wall, position[waiting[-1]] if waiting else end)
            change = others_change + own.total
            slots.append(Slot(change, at, event, (own, *passed)))
            best = min(best, change)
            if event == wall or change > best + PATIENCE * self.fits.score.penalty:
                break
            at = position[node] = nextafter(event, end)
            if waiting and position[waiting[-1]] == event:
                before = families[waiting.pop()]
                after = self._settled(self.fits.toggle(before, node) if way > 0 else before)
                passed += (after,)
                others_change += after.total - before.total
            if own_event == event:
                lost = [u for u in own.parents if position[u] > at]
                own = self._settled(self.fits.toggle(own, lost[0]) if lost else own)
                own_event = self._next_event(own, at, way)
        position[node] = home
        self.steps += len(slots)
        return slots

    def _next_event(self, fit: ScoredFamily, at: float, way: int) -> float:
        """Where a sliding node next meets a variable that it wants or, going back, one of its parents."""
        if way > 0:
            return min([place for place in map(self.position.__getitem__, fit.additions) if place > at], default=inf)
        return max([place for place in map(self.position.__getitem__, fit.parents) if place < at], default=-inf)

    def _settled(self, fit: ScoredFamily) -> ScoredFamily:
        """Grow and shrink a family among the node's predecessors, until no single change lowers its cost."""
        position, toggle = self.position, self.fits.toggle
        limit = position[fit.node]
        while True:
            enough = fit.cost - TIE
            for other in fit.additions:
                if position[other] < limit and (better := toggle(fit, other)).cost < enough:
                    break
            else:
                for other in fit.removals:
                    if (better := toggle(fit, other)).cost < enough:
                        break
                else:
                    return fit
            fit = better

    def _place(self, nodes: list[int], near: float, far: float) -> None:
        """Scatter nodes between two positions. Chance keeps unrelated nodes from always blocking the same moves."""
        if isinf(far):
            far = max(near, len(self.position)) + 1 if far > 0 else min(near, 0) - 1
        step = (far - near) / len(nodes)
        for rank, node in enumerate(nodes):
            self.position[node] = near + step * (rank + self.random.uniform(0.1, 0.9))
        if abs(step) < NARROWEST_GAP:
            self.position = np.argsort(np.argsort(self.position)).astype(float).tolist()

    def _adopt(self, fits: Iterable[ScoredFamily]) -> set[int]:
        concerned: set[int] = set()
        for fit in fits:
            old = self.families[fit.node]
            if old is not fit:
                self._saved_families.setdefault(fit.node, old)
                self.families[fit.node] = fit
                self._index(fit.node, old.parents ^ fit.parents, set(old.additions).symmetric_difference(fit.additions))
                concerned.update((fit.node,), old.parents, fit.parents)
        return concerned

    def _index(self, node: int, parents: Set[int], additions: Set[int]) -> None:
        """Note that these have become the node's parents and additions, or have ceased to be."""
        own = {node}
        for other in parents:
            self.children[other] ^= own
        for other in additions:
            self.wanted_by[other] ^= own


def order_search(
    score: Score, constraints: Constraints, rng: Generator, start: Sequence[int] | None = None, effort: Effort = "full"
) -> Mask:
    """The arrows of the best DAG found, indexed [parent, child]. A good `start` order saves about half of the work."""
    return OrderSearch(score, constraints, rng, start).run(effort).dag


def _nearest_allowed(order: Sequence[int], precedes: Mask) -> list[int]:
    """The order, with each variable held back until all that must precede it are placed."""
    rank = {node: k for k, node in enumerate(order)}
    sorter = TopologicalSorter({node: np.flatnonzero(precedes[:, node]).tolist() for node in order})
    sorter.prepare()
    ready: list[int] = []
    placed: list[int] = []
    while sorter.is_active():
        for node in sorter.get_ready():
            heappush(ready, rank[node])
        placed.append(order[heappop(ready)])
        sorter.done(placed[-1])
    return placed


class OrderSearch:
    """A search that can be taken further."""

    def __init__(
        self,
        score: Score,
        constraints: Constraints,
        rng: Generator,
        start: Sequence[int] | None = None,
        fits: FamilyCache | None = None,
    ) -> None:
        precedes = constraints.required | constraints.not_ancestor.T
        order = _nearest_allowed(range(score.size) if start is None else start, precedes)
        self.score, self.constraints = score, constraints
        fits = fits or FamilyCache(score, constraints)
        self.ordering = Ordering(fits, order, precedes, Random(int(rng.integers(2**62))))
        self.budget = 0.0
        self._allowed = ORDER_WORK + ORDER_WORK_PER_VARIABLE * score.size
        self._fruitless_restarts, self._fruitless_work = 0, 0.0
        self._stirred: set[int] = set()

    @property
    def dag(self) -> Mask:
        dag = np.zeros((self.score.size,) * 2, dtype=bool)
        for fit in self.ordering.families:
            dag[list(fit.parents), fit.node] = True
        return dag

    @property
    def cost(self) -> float:
        return sum(fit.total for fit in self.ordering.families)

    def near_equals(self, rng: Generator) -> list["OrderSearch"]:
        """This search and short ones from random orders, which reuse its families. Few, if the first ones agree."""
        found, limit = [self], self.ordering.fits.scored + REPEAT_WORK / self.score.effort
        while len(found) <= REPEATS and self.ordering.fits.scored < limit:
            start = rng.permutation(self.score.size).tolist()
            found.append(OrderSearch(self.score, self.constraints, rng, start, self.ordering.fits).run("quick"))
            if len(found) > FEWEST_REPEATS and all(abs(other.cost - self.cost) < 10 * TIE for other in found):
                break
        return found

    def without_chance_links(self, rate: float) -> Mask:
        """The DAG, less its weakest edges until it passes Benjamini and Hochberg's rule at this false discovery rate.

        The penalty suits a graph with about as many edges as nodes. Of far fewer, chance would supply too many.
        """
        dag, fits, toggle = self.dag, list(self.ordering.families), self.ordering.fits.toggle
        step, penalty = rate / max(comb(len(dag), 2), 1), self.score.penalty
        while erfc(sqrt(penalty / 2)) > step * dag.sum() and (edges := pairs_in(dag & ~self.constraints.required)):
            worth, a, b = min((toggle(fits[b], a).cost - fits[b].cost, a, b) for a, b in edges)
            if erfc(sqrt(max(worth + penalty, 0) / 2)) <= step * dag.sum():
                break
            dag[a, b], fits[b] = False, toggle(fits[b], a)
        return dag

    @property
    def work(self) -> float:
        return self.ordering.fits.scored * self.score.effort + self.ordering.steps * ORDER_STEP_WORK

    def run(self, effort: Effort) -> Self:
        if effort == "parents":
            return self
        self._settle(range(self.score.size), self.work + (4 if effort == "full" else 1) * self._allowed, "Ordering")
        if effort == "settled":
            return self
        self._stirred = set(range(self.score.size))
        self.budget = self.work + (self._allowed if effort == "full" else self._allowed / 20)
        while self._restart_all(self._triangle_edges(), 1, self.budget) or (effort == "full" and self._try_harder()):
            pass
        return self

    def _try_harder(self) -> bool:
        limit = min(self.work + SPARE_WORK, self.budget)
        return any(self._restart_all(self._edges(), tucks, limit) for tucks in range(1, SPARE_ROUNDS + 1))

    def _edges(self) -> list[tuple[int, int]]:
        edges = [(parent, fit.node) for fit in self.ordering.families for parent in sorted(fit.parents)]
        self.ordering.random.shuffle(edges)
        return edges

    def _triangle_edges(self) -> list[tuple[int, int]]:
        ordering, stirred = self.ordering, self._stirred
        if self.score.size > RETRIED_VARIABLES:
            self._stirred = set()
        around = [fit.parents | children for fit, children in zip(ordering.families, ordering.children, strict=True)]
        return [(a, b) for a, b in self._edges() if {a, b} <= stirred and around[a] & around[b]]

    def _restart_all(self, edges: list[tuple[int, int]], tucks: int, limit: float) -> bool:
        """Restart from each edge in turn while the work lasts. Returns whether anything was gained."""
        gained = False
        for done, (parent, child) in enumerate(edges):
            stalled = self._fruitless_restarts > FRUITLESS_RESTARTS and self._fruitless_work > self._allowed / 4
            if self.work > limit or stalled:
                break
            progress.report("Trying other orders", done / len(edges))
            if parent in self.ordering.families[child].parents:
                before = self.work
                gain = self._restart(parent, child, tucks)
                gained |= gain > 10 * TIE
                self._fruitless_restarts += 1
                self._fruitless_work += self.work - before
                if gain > self.score.penalty:
                    self._fruitless_restarts, self._fruitless_work = 0, 0.0
        return gained

    def _restart(self, parent: int, child: int, tucks: int) -> float:
        """Returns the fall in cost. A rise is undone."""
        ordering = self.ordering
        ordering.checkpoint()
        concerned = ordering.tuck(parent, child)
        for _ in range(tucks - 1):
            nearby = [(a, b) for b in sorted(concerned) for a in sorted(ordering.families[b].parents)]
            if nearby:
                concerned |= ordering.tuck(*ordering.random.choice(nearby))
        others = sorted(concerned - {parent, child})
        ordering.random.shuffle(others)
        # The two ends move last, or they would only undo the reversal.
        self._settle([*others, parent, child], self.budget)
        gain = ordering.gain()
        if gain < -TIE:
            ordering.roll_back()
        elif gain > 10 * TIE:
            self._stirred.update(
                *({new.node, *new.parents} for old, new in ordering.changes() if old.parents != new.parents)
            )
        return gain

    def _settle(self, nodes: Iterable[int], limit: float, stage: str | None = None) -> None:
        """Reinsert these nodes, and again any whose surroundings improve."""
        queue = deque(nodes)
        queued = set(queue)
        while queue and self.work <= limit:
            if stage:
                progress.report(stage, 1 - len(queue) / self.score.size)
            node = queue.popleft()
            stirred = sorted(self.ordering.reinsert(node) - queued)
            queued.remove(node)
            queued.update(stirred)
            queue.extend(stirred)


def sinks_last(correlation: Floats, rows: float) -> list[int]:
    """Peel off, last first, the variable without which the rest is sparsest.

    Leaving out a variable with no effects unlinks its parents in the inverse; leaving out any other links its
    neighbours.
    """
    size = len(correlation)
    ridge = max(1e-3, min(size / rows, 2.0) - 0.5)  # more columns than rows leave no inverse
    precision = np.asarray(np.linalg.inv(correlation + ridge * np.eye(size)), float)
    clear = CLEAR_Z_SQUARED / max(rows - size, rows / 2)
    remaining = np.ones(size, dtype=bool)

    def blanket(node: int) -> Indices:
        strength = remaining * precision[node] ** 2 / precision.diagonal()
        strength[node] = 0
        linked = (strength > clear * precision[node, node]).nonzero()[0]
        return linked if len(linked) <= WIDEST_BLANKET else np.argsort(-strength)[:WIDEST_BLANKET]

    def links(block: Floats) -> float:
        diagonal = block.diagonal()
        return float(np.minimum(block**2 / (clear * diagonal * diagonal[:, None]), 1).sum())

    def links_gained(node: int) -> float:
        around = blanket(node)
        if len(around) < 2:
            return 0.0
        block, row = precision[around[:, None], around], precision[node, around]
        return round(links(block - row[:, None] * (row / precision[node, node])) - links(block), 3)

    gained = np.array([links_gained(node) for node in range(size)])
    peeled = []
    for _ in range(size):
        node = int(gained.argmin())
        around = blanket(node)
        peeled.append(node)
        remaining[node], gained[node] = False, np.inf
        # The Schur complement, but for the entries among strangers to the node, which hardly move.
        precision[around] -= precision[node, around, None] * (precision[node] / precision[node, node])
        precision[around, around] = np.maximum(precision[around, around], 1 / (1 + ridge))
        precision[:, around] = precision[around].T
        gained[around] = [links_gained(other) for other in around]
    return peeled[::-1]
