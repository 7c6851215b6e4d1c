"""The DAG with the best score, by a search over orders of the variables.

Nodes are reinserted one at a time, as in BOSS and FLOP. Restarts are local: each reverses one edge, lets its
surroundings settle, and is undone if that costs more. A wrong order shows as extra edges that close triangles, so those
edges are tried first.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from random import Random
from typing import Literal, Self, TypeAlias

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats, Indices, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import cpdag
from causalcli.graph.mixed import pairs_in
from causalcli.search.ordering import TIE, FamilyCache, Ordering
from causalcli.stats.interfaces import Score

# Work is counted in nominal microseconds, never by the clock, so that every machine takes the same steps.
STEP_EFFORT = 10
BUDGET, BUDGET_PER_VARIABLE = 3_000_000, 20_000
SPARE_WORK = 100_000
"""Spent after the last gain on bolder restarts, when the triangles have nothing more to give."""
SPARE_ROUNDS = 4
FRUITLESS_RESTARTS = 50
"""So many in a row that gain less than an edge's price end the search, if they took a quarter of its budget."""
WIDE = 200
"""With more variables, an edge is tried again only once a gain has stirred both of its ends."""
CLEAR_LEAD = 2.2
"""In units of cost: odds of 3 to 1."""


Effort: TypeAlias = Literal["parents", "settled", "quick", "full"]
"""Choose only the parents; also move each node; also restart for a short while; or go on while there are gains."""

CLEAR_Z_SQUARED = 12
WIDEST_BLANKET = 40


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
    """A search that can be taken further, and asked how clearly its best DAG wins."""

    def __init__(
        self, score: Score, constraints: Constraints, rng: Generator, start: Sequence[int] | None = None
    ) -> None:
        precedes = constraints.required | constraints.not_ancestor.T
        order = _nearest_allowed(range(score.size) if start is None else start, precedes)
        self.score, self.constraints = score, constraints
        self.ordering = Ordering(FamilyCache(score, constraints), order, precedes, Random(int(rng.integers(2**62))))
        self.budget = 0.0
        self._allowed = BUDGET + BUDGET_PER_VARIABLE * score.size
        self._fruitless_restarts, self._fruitless_work = 0, 0.0
        self._stirred: set[int] = set()

    @property
    def dag(self) -> Mask:
        dag = np.zeros((self.score.size,) * 2, dtype=bool)
        for fit in self.ordering.families:
            dag[list(fit.parents), fit.node] = True
        return dag

    @property
    def work(self) -> float:
        return self.ordering.fits.scored * self.score.effort + self.ordering.steps * STEP_EFFORT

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

    def rivalled(self, by_sparsity: bool) -> Mask:
        """The compelled arrows that a DAG one reversal away does without, though it is about as good.

        That happens beside a weak link, and where two variables are so alike that they can change places. With
        `by_sparsity`, for a score that is not to be trusted far, any DAG with other links but no more counts as good.
        """
        ordering, compelled = self.ordering, cpdag(self.dag).arrows
        found = np.zeros_like(compelled)
        for parent, child in pairs_in(compelled):
            ordering.checkpoint()
            ordering.tuck(parent, child)
            before, after = ordering.changed_links()
            if (len(after) <= len(before) and after != before) if by_sparsity else ordering.gain() > -CLEAR_LEAD:
                for old, new in ordering.changes():
                    found[list(old.parents - new.parents), old.node] = True
            ordering.roll_back()
        return found & compelled

    def _try_harder(self) -> bool:
        limit = min(self.work + SPARE_WORK, self.budget)
        return any(self._restart_all(self._edges(), tucks, limit) for tucks in range(1, SPARE_ROUNDS + 1))

    def _edges(self) -> list[tuple[int, int]]:
        edges = [(parent, fit.node) for fit in self.ordering.families for parent in sorted(fit.parents)]
        self.ordering.random.shuffle(edges)
        return edges

    def _triangle_edges(self) -> list[tuple[int, int]]:
        ordering, stirred = self.ordering, self._stirred
        if self.score.size > WIDE:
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
