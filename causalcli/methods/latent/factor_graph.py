"""The PAG among factors: the links of the likeliest model of their scores, and the marks that tests bear out.

Selection ties the causes of being selected into large cliques of weak links, which a search over conditioning sets
deletes by chance. So whole models are fitted and compared: an undirected one, as selection leaves; the same with arrows
into the factors that can lie below selection; and a DAG.
"""

from dataclasses import dataclass, replace
from math import lgamma, log
from typing import Literal

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Indices, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import Triples, unshielded_triples
from causalcli.graph.mixed import HEAD, MixedGraph, entries, ordered, pairs_in, successors
from causalcli.graph.pag import orient_pag
from causalcli.results import DEFAULT_ALPHA
from causalcli.search.fci import DEPTH, REMOVAL_LEVEL, without_spurious_adjacencies
from causalcli.search.order import order_search
from causalcli.search.pc import Weights, one_at_a_time, weigh_by_neighbours
from causalcli.search.subsets import Pools, deepest, p_values_given
from causalcli.search.sweep import refined
from causalcli.stats.algebra import padded
from causalcli.stats.distributions import normal_quantile
from causalcli.stats.noisy_covariance import CorrectedTest, GraphFit, NoisyCovariance, fit_graph

EDGE_PENALTY, LEAST_PENALTY = 6.0, 4.0
"""In deviance. The prior over graphs adds to it where edges are few, and takes from it where they are many."""
TRIANGLE_SURCHARGE, UNSEEN_SURCHARGE = 2.5, 4.0
"""A DAG can pass a selected clique off as a collider with fewer edges. So it pays extra for each edge inside a clique
of the undirected model, beyond the two of one collider, and for each edge which that model has no need of."""
DENSEST_DAG, ROUGH_LEAD = 3, 1.5
"""Where the undirected model links 30% of all pairs and has this many edges a factor, DAGs are slow to search and can
gain by chance. The search then goes on only if its first DAG leads by this much deviance a factor."""

COLLIDER_LEVEL, COLLIDER_POWER = 1e-4, 0.1
"""Given a collider, its ends need a p-value below this level; without it, one above this power of that p-value.
Otherwise a weak link between the ends could have been missed."""


@dataclass(frozen=True)
class _EdgePrior:
    """An edge costs what a test at `alpha` demands. Without one, every number of edges is equally likely beforehand."""

    size: int
    alpha: float | None

    @property
    def pairs(self) -> int:
        return self.size * (self.size - 1) // 2

    def edge(self, near: GraphFit | None = None, least: float = LEAST_PENALTY) -> float:
        """What one more edge costs in a graph like this one."""
        if self.alpha:
            return normal_quantile(self.alpha / 2) ** 2
        odds = 1 if near is None else (self.pairs - near.edges + 1) / (near.edges + 1)
        return max(EDGE_PENALTY - 1 + 2 * log(odds), least)

    def cost(self, fit: GraphFit) -> float:
        if self.alpha:
            return fit.cost(self.edge())
        return fit.cost(EDGE_PENALTY) - 2 * (lgamma(fit.edges + 1) + lgamma(self.pairs - fit.edges + 1))


def best_model(
    readings: NoisyCovariance, constraints: Constraints, alpha: float | None, rng: Generator
) -> tuple[GraphFit, Literal["dag", "selection", "open"]]:
    """The model, and what the comparison shows: a clear DAG, selection that no DAG can imitate as well, or neither."""
    prior, everyone = _EdgePrior(readings.size, alpha), np.ones(readings.size, dtype=bool)
    progress.report("Linking factors", 0)
    links = constraints.bind(_dependent_given_all(readings, prior.edge()))
    flat = refined(fit_graph(readings, np.zeros_like(links), links), constraints, prior.edge(), everyone)
    flat = refined(flat, constraints, prior.edge(flat), everyone)
    progress.report("Linking factors", 0.5)
    arrows, links = _peeled(flat.links, constraints)
    mixed = refined(fit_graph(readings, arrows, links), constraints, prior.edge(flat), np.any(links, axis=0))
    strict = log(readings.rows)
    # A corrected covariance is noisier than it looks, so the DAG is proposed at a multiple of the penalty.
    penalty = prior.edge(flat, strict)
    dag = fit_graph(readings, order_search(readings.score(3 * penalty), constraints, rng, effort="quick"))
    dense = links.any() and flat.edges > max(DENSEST_DAG * readings.size, 0.3 * prior.pairs)
    if dense and prior.cost(dag) > prior.cost(mixed) - ROUGH_LEAD * readings.size:
        return mixed, "selection"
    dag = refined(dag, constraints, penalty)
    dag = refined(dag, constraints, prior.edge(dag, strict))
    in_cliques, unseen = (dag.arrows & flat.links & (flat.links @ flat.links)).sum(), (dag.arrows & ~flat.links).sum()
    surcharge = TRIANGLE_SURCHARGE * max(in_cliques - 2, 0) + UNSEEN_SURCHARGE * unseen
    if prior.cost(dag) < min(prior.cost(mixed), prior.cost(flat) - surcharge) + 0.5:
        return dag, "dag"
    return mixed, "selection" if prior.cost(mixed) < prior.cost(dag) else "open"


def _dependent_given_all(readings: NoisyCovariance, penalty: float) -> Mask:
    others = ~np.eye(readings.size, dtype=bool)
    pairs = entries(np.triu(others))
    given = (others[pairs[:, 0]] & others[pairs[:, 1]]).nonzero()[1].reshape(len(pairs), readings.size - 2)
    links = np.zeros_like(others)
    links[np.triu(others)] = CorrectedTest(readings).run(pairs, given).statistics ** 2 > penalty
    return links | links.T


def _peeled(links: Mask, constraints: Constraints) -> tuple[Mask, Mask]:
    """Arrows and links for the same model: each node whose neighbours are all linked becomes their child, in turn."""
    arrows, links = np.zeros_like(links), links.copy()
    barred = constraints.not_ancestor | constraints.required.T
    while True:
        degrees, counts = links.sum(axis=0), links.astype(float)
        in_clique = (counts @ counts * counts).sum(axis=0) == degrees * (degrees - 1)
        free = np.flatnonzero(in_clique & (degrees > 0) & ~(links & barred).any(axis=0))
        if not len(free):
            return arrows, links
        node = free[degrees[free].argmin()]
        arrows[:, node] = links[node]
        links[node] = links[:, node] = False


def factor_pag(
    readings: NoisyCovariance,
    constraints: Constraints,
    alpha: float | None,
    depth: int | None,
    dispersion: float,
    rng: Generator,
) -> tuple[MixedGraph, GraphFit]:
    """The PAG and the model behind it. Where the items misfit by `dispersion`, a mark needs that much more evidence."""
    binding = constraints.with_hidden_causes()
    fit, verdict = best_model(readings, binding, alpha, rng)
    level, test = alpha or DEFAULT_ALPHA, CorrectedTest(readings)
    wary_test = CorrectedTest(replace(readings, rows=readings.rows / dispersion + readings.size + 4))
    links = fit.adjacent
    if verdict == "dag":
        links = binding.bind(
            without_spurious_adjacencies(fit.arrows, test, max(level, REMOVAL_LEVEL), deepest(test, depth))
        )
    neighbours, limit = Pools(links), deepest(test, DEPTH if depth is None else depth)

    def decide(nodes: Indices) -> Triples:
        plain = _toggled(fit, nodes, test)
        wary = _toggled(fit, nodes, wary_test) if dispersion > 1.5 else plain
        found = plain.decide(nodes, level)
        clear = (wary.with_middle < COLLIDER_LEVEL) & (plain.without_middle > plain.with_middle**COLLIDER_POWER)
        collider = found.collider & clear
        non_collider = found.non_collider & (wary.without_middle < level)
        # A missed link leaves ends that sets of both kinds separate. In selection's weak cliques, chance does so too.
        checked = (collider | non_collider) & ~np.any(fit.links[nodes[:, 1]], axis=1)
        others = weigh_by_neighbours(test, neighbours, nodes[checked], level, limit)
        collider[checked] &= others.with_middle < level
        non_collider[checked] &= others.without_middle < level
        return Triples(nodes, collider, non_collider)

    triples = decide(unshielded_triples(links))
    graph = orient_pag(links, triples, one_at_a_time(decide), constraints, verdict == "selection")
    if constraints.required.any():
        unaided = best_model(readings, Constraints.none(readings.size), alpha, rng)[0]
        graph.overruled.update(ordered(a, b) for a, b in pairs_in(constraints.required & ~unaided.adjacent))
    return graph, fit


def _toggled(fit: GraphFit, nodes: Indices, test: CorrectedTest) -> Weights:
    """Test the ends of triples (m, 3) given the set that separates them in the model, with and without the middle."""
    blanket = successors((fit.arrows | fit.links).T)
    sets = [(blanket[a] | blanket[b]) - {a, middle, b} for a, middle, b in nodes.tolist()]
    without = padded(sets)
    return Weights(*(p_values_given(test, nodes[:, ::2], given) for given in (np.c_[without, nodes[:, 1]], without)))


def conditioning_sets(graph: MixedGraph, pairs: Indices) -> list[list[int]]:
    """For each linked pair (m, 2), whatever else may be a parent of its head."""
    above, sets = successors(graph.links & (graph.marks != HEAD)), []
    for a, b in pairs.tolist():
        heads = [end for end, other in ((a, b), (b, a)) if graph.marks[other, end] == HEAD] or [a, b]
        sets.append(sorted(set().union(*(above[end] for end in heads)) - {a, b}))
    return sets
