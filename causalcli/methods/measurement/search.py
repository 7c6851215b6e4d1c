"""The likeliest DAG behind noisy readings. The errors and the graph each tell on the other, so they take turns."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import lgamma, log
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
from causalcli.search.order import order_search
from causalcli.search.sweep import refined
from causalcli.stats.noisy_covariance import GraphFit, NoisyCovariance, fit_graph

HOPE = 3
"""A changed graph that costs this many edges more than the best is not refined."""
CLOSE = 6
"""A difference in cost that the data hardly decides."""
MOST_ROUNDS = 4
CANDIDATES_PER_VARIABLE = 5
BUDGET = 500
"""How many graphs are fitted, at most. Tables of over 100 columns get fewer, since each fit costs more."""


class Candidate(NamedTuple):
    cost: float
    fit: GraphFit


def likeliest_dags(
    instruments: Instruments, constraints: Constraints, penalty: float, rng: Generator
) -> list[Candidate]:
    """All that came near, the cheapest first."""
    readings = instruments.readings()
    search = _Search(readings, constraints, penalty, rng)
    best = search.cheapest([search.proposed(errors, times) for errors, times in _starts(instruments)])
    unsettled = np.ones(readings.size, dtype=bool)
    for _ in range(MOST_ROUNDS):
        before, best = best, search.rearranged(best, unsettled)
        best = search.cheapest([best, *(search.proposed(best.errors, times, best) for times in (2, 8))])
        if search.cost(best) > search.cost(before) - 1:
            break
        unsettled = np.any(best.arrows != before.arrows, axis=0)
    return sorted((Candidate(search.cost(fit), fit) for fit in search.seen.values()), key=lambda each: each.cost)


def contested(candidates: list[Candidate]) -> Mask:
    """The first one's arrows that a graph which fits about as well lacks, though it has the link or fewer edges."""
    (least, best), *rivals = candidates
    arrows = cpdag(best.arrows).arrows
    found = np.zeros_like(arrows)
    for cost, rival in rivals:
        if cost < least + CLOSE:
            graph = cpdag(rival.arrows)
            found |= arrows & ~graph.arrows & (graph.links | (rival.edges < best.edges))
    return found


def around(pairs: Mask) -> Mask:
    """All pairs (p, p) that share a variable with one of these."""
    nodes = np.any(pairs | pairs.T, axis=0)
    found: Mask = nodes | nodes[:, None]
    return found


def _starts(instruments: Instruments) -> list[tuple[Floats, float]]:
    """Guesses at the unknown errors: none, all alike, and each by its own ceiling.

    Each has its multiple of the penalty, since a corrected covariance is noisier than it looks.
    """
    known, alike = np.nan_to_num(instruments.stated), instruments.readings().errors
    own = np.where(instruments.free, 0.45 * instruments.ceilings, alike)
    return [(known, 4), (0.25 * known + 0.75 * alike, 8), (alike, 20), (own, 4)]


@dataclass
class _Search:
    readings: NoisyCovariance
    constraints: Constraints
    penalty: float
    rng: Generator
    seen: dict[bytes, GraphFit] = field(default_factory=dict)
    """By equivalence class, since its members fit alike."""
    hopeless: set[bytes] = field(default_factory=set)

    def cost(self, fit: GraphFit) -> float:
        """A parent of known error fits as a leaf too, if it has no disturbance. That coincidence costs an edge."""
        known = ~self.readings.doubt.any(axis=1)
        fixed = 1 / fit.precision.diagonal() < min(6 * np.sqrt(2 / self.readings.rows), 0.1)
        lone_leaves = (fit.arrows.sum(axis=0) == 1) & fit.arrows[~known].any(axis=0) & ~fit.arrows.any(axis=1)
        coincidences = int((known & fixed & lone_leaves).sum())
        return fit.cost(self.penalty) + self.penalty * coincidences + _evenness(fit.adjacent)

    def cheapest(self, fits: list[GraphFit]) -> GraphFit:
        return min(fits, key=self.cost)

    def proposed(self, errors: Floats, strictness: float, near: GraphFit | None = None) -> GraphFit:
        """What the order search finds if these are the errors, once the readings have judged each edge."""
        score = replace(self.readings, errors=np.maximum(errors, 0)).score(self.penalty * strictness)
        start = None if near is None else topological_order(near.arrows)
        dag = order_search(score, self.constraints, self.rng, start, "quick")
        if (key := _class_of(dag)) not in self.seen:
            self.seen[key] = self._refined(fit_graph(self.readings, dag), np.ones_like(dag))
        return self.seen[key]

    def rearranged(self, fit: GraphFit, nodes: Mask) -> GraphFit:
        """Try the changes that error makes likely, at each of these nodes' edges and pairs that share parents."""
        edges = sorted(pairs_in(fit.arrows), key=lambda edge: -_triangles(fit.arrows, *edge))
        shared = fit.arrows.T.astype(np.intp) @ fit.arrows
        pairs = [*pairs_in((shared > 1) & ~np.eye(len(shared), dtype=bool)), *edges]
        pairs = [(a, b) for a, b in pairs if nodes[a] or nodes[b]]
        for done, (a, b) in enumerate(pairs):
            progress.report("Trying other graphs", done / len(pairs))
            if (len(self.seen) + len(self.hopeless)) * max(1, (self.readings.size / 100) ** 3) >= BUDGET:
                break
            trials = (self._tried(dag, fit) for dag in _changes(fit.arrows, a, b) if self._allows(dag))
            fit = next((trial for trial in trials if trial and self.cost(trial) < self.cost(fit) - 0.05), fit)
        return fit

    def _tried(self, dag: Mask, rival: GraphFit) -> GraphFit | None:
        if (key := _class_of(dag)) not in self.seen and key not in self.hopeless:
            bar = self.cost(rival) + max(HOPE * self.penalty, CLOSE)
            fit = fit_graph(self.readings, dag, near=rival, bar=bar - self.penalty * dag.sum() - _evenness(dag | dag.T))
            if self.cost(fit) < bar:
                self.seen[key] = self._refined(fit, around(dag != rival.arrows))
            else:
                self.hopeless.add(key)
        return self.seen.get(key)

    def _refined(self, fit: GraphFit, near: Mask) -> GraphFit:
        """Add and drop edges among these pairs. To bound the work, only those explained worst may gain one."""
        known, pulls = self.constraints, fit.pulls()
        pulls = (pulls + pulls.T) * near
        least = np.sort(pulls, None)[-1 - min(2 * CANDIDATES_PER_VARIABLE * near.trace(), pulls.size - 1)]
        forbidden, required = known.forbidden | ~near | (pulls < least), known.required | fit.arrows & ~near
        return refined(fit, replace(known, forbidden=forbidden, required=required), self.penalty)

    def _allows(self, dag: Mask) -> bool:
        known = self.constraints
        if (dag & known.forbidden).any() or (known.required & ~dag).any():
            return False
        return len(topological_order(dag | known.not_ancestor.T)) == len(dag)


def _evenness(links: Mask) -> float:
    """The cost of the degrees if links favour variables that have many, less their cost if links fall anywhere.

    Without it, children of the same two hubs pass for each other's causes whenever their slopes are in proportion.
    """
    degrees, size = links.sum(axis=0).tolist(), len(links)
    crowding = lgamma(sum(degrees) + size) - lgamma(size) - sum(degrees) * log(size)
    return 2 * (crowding - sum(lgamma(degree + 1) for degree in degrees))


def _class_of(dag: Mask) -> bytes:
    return cpdag(dag).marks.tobytes()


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
