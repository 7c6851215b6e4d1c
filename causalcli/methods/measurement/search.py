"""The likeliest DAG behind noisy readings. The errors and the graph each tell on the other, so they take turns."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import cpdag
from causalcli.graph.mixed import pairs_in
from causalcli.graph.walks import topological_order
from causalcli.methods.measurement.errors import Instruments
from causalcli.search.noisy import refined
from causalcli.search.order import order_search
from causalcli.stats.corrected import Readings
from causalcli.stats.corrected_fit import GraphFit, fit_graph

STRICTNESS = (4, 8, 20, 2, 6)
"""Multiples of the penalty at which graphs are first proposed. A corrected covariance is noisier than it looks."""
HOPE = 3
"""A changed graph that costs this many edges more than the best is not refined."""
CLOSE = 6
"""A difference in cost that the data hardly decides."""
MOST_ROUNDS = 4
CANDIDATES_PER_VARIABLE = 5
BUDGET = 500
"""How many graphs are fitted, at most. Tables of over 100 columns get fewer, since each fit costs more."""


class Found(NamedTuple):
    fit: GraphFit
    contested: Mask
    """The arrows [a, b] that a graph which fits about as well does not have, though it has the link or fewer edges."""


def likeliest_dag(instruments: Instruments, constraints: Constraints, penalty: float, rng: Generator) -> Found:
    readings = instruments.readings()
    search = _Search(readings, constraints, penalty, rng)
    guesses = instruments.guesses()
    starts = zip(cycle(guesses), STRICTNESS)
    best = search.cheapest([search.proposed(errors, times) for errors, times in starts])
    for _ in range(MOST_ROUNDS):
        before = search.cost(best)
        best = search.rearranged(best)
        if len(guesses) > 1:
            best = search.cheapest([best, *(search.proposed(best.errors, times, best) for times in (2, 8))])
        if search.cost(best) > before - 1:
            break
    return Found(best, search.contested(best))


@dataclass
class _Search:
    readings: Readings
    constraints: Constraints
    penalty: float
    rng: Generator
    seen: dict[bytes, GraphFit] = field(default_factory=dict)
    """By equivalence class, since its members fit alike."""
    spent: float = 0

    def cost(self, fit: GraphFit) -> float:
        """A parent of known error fits as a leaf too, if it has no disturbance. That coincidence costs an edge."""
        known = ~self.readings.doubt.any(axis=1)
        fixed = 1 / fit.precision.diagonal() < min(6 * np.sqrt(2 / self.readings.rows), 0.1)
        lone_leaves = (fit.arrows.sum(axis=0) == 1) & fit.arrows[~known].any(axis=0) & ~fit.arrows.any(axis=1)
        return fit.cost(self.penalty) + self.penalty * int((known & fixed & lone_leaves).sum())

    def cheapest(self, fits: list[GraphFit]) -> GraphFit:
        return min(fits, key=self.cost)

    def proposed(self, errors: Floats, strictness: float, near: GraphFit | None = None) -> GraphFit:
        """What the order search finds if these are the errors, once the readings have judged each edge."""
        score = replace(self.readings, errors=np.maximum(errors, 0)).score(self.penalty * strictness)
        start = None if near is None else topological_order(near.arrows)
        return self._settled(order_search(score, self.constraints, self.rng, start, "quick"))

    def rearranged(self, fit: GraphFit) -> GraphFit:
        """Try the changes that error makes likely, at each edge and each pair that shares parents."""
        edges = sorted(pairs_in(fit.arrows), key=lambda edge: -_triangles(fit.arrows, *edge))
        shared = fit.arrows.T.astype(np.intp) @ fit.arrows
        pairs = [*pairs_in((shared > 1) & ~np.eye(len(shared), dtype=bool)), *edges]
        for done, (a, b) in enumerate(pairs):
            progress.report("Trying other graphs", done / len(pairs))
            for dag in filter(self._allows, _changes(fit.arrows, a, b) if self.spent < BUDGET else ()):
                if self.cost(trial := self._settled(dag, fit)) < self.cost(fit) - 0.05:
                    fit = trial
                    break
        return fit

    def contested(self, best: GraphFit) -> Mask:
        arrows = cpdag(best.arrows).arrows
        found = np.zeros_like(arrows)
        for rival in self.seen.values():
            if self.cost(rival) < self.cost(best) + CLOSE:
                graph = cpdag(rival.arrows)
                found |= arrows & ~graph.arrows & (graph.links | (rival.edges < best.edges))
        return found

    def _settled(self, dag: Mask, rival: GraphFit | None = None) -> GraphFit:
        if (key := cpdag(dag).marks.tobytes()) not in self.seen:
            self.spent += max(1, (len(dag) / 100) ** 3)
            fit = fit_graph(self.readings, dag)
            hopeless = rival is not None and self.cost(fit) > self.cost(rival) + HOPE * self.penalty
            self.seen[key] = fit if hopeless else refined(fit, self._narrowed(fit), self.penalty)
        return self.seen[key]

    def _narrowed(self, fit: GraphFit) -> Constraints:
        """Only the pairs that the fit explains worst may gain an edge, which bounds the cost of a wide table."""
        inverse = np.linalg.inv(fit.covariance + np.diag(fit.errors))
        left = fit.readings.covariance - fit.covariance - np.diag(fit.errors)
        causes, effects = inverse @ fit.covariance, inverse @ fit.mixing
        sizes = np.outer((causes * fit.covariance).sum(axis=0), (effects * fit.mixing).sum(axis=0))
        pull = (causes.T @ left @ effects) ** 2 / sizes
        pull = pull + pull.T
        most = min(2 * CANDIDATES_PER_VARIABLE * len(pull), pull.size - 1)
        return replace(self.constraints, forbidden=self.constraints.forbidden | (pull < np.sort(pull, None)[-1 - most]))

    def _allows(self, dag: Mask) -> bool:
        known = self.constraints
        if (dag & known.forbidden).any() or (known.required & ~dag).any():
            return False
        return len(topological_order(dag | known.not_ancestor.T)) == len(dag)


def _triangles(dag: Mask, a: int, b: int) -> int:
    """A wrong arrangement needs extra edges, which close triangles."""
    return int(((dag[a] | dag[:, a]) & (dag[b] | dag[:, b])).sum())


def _changes(dag: Mask, a: int, b: int) -> Iterator[Mask]:
    """a between b and their common parents. For a --> b, the two in each other's place, or in a triangle reversed."""
    if (common := dag[:, a] & dag[:, b]).sum() > 1:
        through = dag.copy()
        through[common, b], through[a, b], through[b, a] = False, True, False
        yield through
    if not dag[a, b]:
        return
    order = np.arange(len(dag))
    order[[a, b]] = b, a
    yield dag[np.ix_(order, order)]
    if not _triangles(dag, a, b):
        return
    turned = dag.copy()
    turned[a, b], turned[b, a] = False, True
    yield turned
    shared = turned.copy()
    shared[:, [a, b]] |= (dag[:, a] | dag[:, b])[:, None]
    shared[a, b] = shared[a, a] = False
    yield shared
