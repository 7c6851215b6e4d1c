"""DirectLiNGAM and ICA-LiNGAM: from a causal order to a sparse graph with only the arrows that the data decide.

ICA-LiNGAM (Shimizu et al. 2006): unmix the noises, give each to a variable, and read off the causal order.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import InputError
from causalcli.graph.constraints import Constraints
from causalcli.graph.meek import Pdag
from causalcli.graph.mixed import MixedGraph, Pair, ordered, pairs_in, successors
from causalcli.graph.walks import topological_order
from causalcli.methods.functional.causal_order import causal_order
from causalcli.methods.functional.direction import DirectionResult
from causalcli.methods.functional.ica import ica
from causalcli.methods.functional.linear_model import EVIDENCE, LinearModel, LingamScore, Sample, judge_edges, solved
from causalcli.search.colliders import orient_dag
from causalcli.search.order import order_search
from causalcli.stats.algebra import parent_weights, whitener
from causalcli.stats.independence import FisherZ


def within(constraints: Constraints, links: Mask | None) -> Constraints:
    """Knowledge that also keeps to fixed links: no other edge, and the one direction that a link has left."""
    if links is None:
        return constraints
    links = constraints.bind(links)
    bound = replace(
        constraints,
        forbidden=constraints.forbidden | ~links,
        required=constraints.required | links & constraints.forbidden.T,
    )
    if len(topological_order(precedence(bound))) < len(links):
        raise InputError("The knowledge turns the links of --graph into a cycle. Remove a link or a forbidden edge.")
    return bound


def precedence(constraints: Constraints) -> Mask:
    """Whether knowledge puts a before b in the causal order, indexed [a, b]."""
    return constraints.required | constraints.not_ancestor.T


def model_of_order(
    score: LingamScore, order: Sequence[int], constraints: Constraints, rng: Generator, links: Mask | None
) -> LinearModel:
    """Choose each variable's parents among its predecessors, and check them. `constraints` come from `within`.

    Where the noise is Gaussian or the rows are few, an order is partly arbitrary, and needs extra edges to fit.
    So unless every edge passes its check, other orders are tried for a sparser or likelier graph.
    """
    dag = _parents_in_order(score, order, constraints)
    model = _checked(score, dag, constraints, links)
    doubted = any(model.directions[edge].verdict != "forward" for edge in pairs_in(dag))
    if doubted or _lost_to_knowledge(score, dag, constraints):
        return _checked(score, order_search(score, constraints, rng, order), constraints, links)
    return model


def _parents_in_order(score: LingamScore, order: Sequence[int], constraints: Constraints) -> Mask:
    """Start from the predecessors that matter beside all the others, so that effects which cancel are not missed."""
    places = np.ix_(order, order)
    unmixing = whitener(score.gram.correlation[places])
    dag = np.zeros(unmixing.shape, dtype=bool)
    # Row k of the inverse factor is the k-th regression, and the rows above it give its standard errors.
    variances = np.cumsum(unmixing**2, axis=0) - unmixing**2
    dag[places] = np.tril(score.gram.rows * unmixing**2 > score.penalty * variances, -1).T
    rank = np.argsort(order)
    allowed = (rank[:, None] < rank) & ~constraints.forbidden
    dag = dag & allowed | constraints.required
    for node in range(len(dag)):
        parents = dag[:, node]
        while True:
            family = score.gaussian_family(node, parents)
            changes = [k for k in family.removals if not constraints.required[k, node]]
            changes += [k for k in family.additions if allowed[k, node]]
            changed = parents.copy()
            changed[changes[:1]] ^= True
            if not changes or score.gaussian_family(node, changed).cost >= family.cost:
                break
            parents[:] = changed
    return dag


def _lost_to_knowledge(score: LingamScore, dag: Mask, constraints: Constraints) -> bool:
    """Whether the data ask for an edge that is missing because it is allowed only the other way."""
    one_way = constraints.forbidden & ~constraints.forbidden.T & ~constraints.not_ancestor & ~dag.T
    return any(
        one_way[list(score.gaussian_family(node, dag[:, node]).additions), node].any()
        for node in np.flatnonzero(one_way.any(axis=0)).tolist()
    )


def _checked(score: LingamScore, dag: Mask, constraints: Constraints, links: Mask | None) -> LinearModel:
    sample = score.sample
    guess = dag
    if links is not None:
        rank = np.argsort(topological_order(dag | precedence(constraints)))
        guess = constraints.bind(links) & (rank[:, None] < rank)
    weights = parent_weights(sample.correlation, guess)
    directions = judge_edges(guess, weights, sample.residuals(weights), sample.standard)
    graph = decided_pattern(score, guess, score.shown(dag), directions, constraints)
    return LinearModel(
        sample.in_units(weights), graph.arrows, graph.undirected, graph.evidence, directions, sample.rows
    )


def decided_pattern(
    score: LingamScore, guess: Mask, shown: Mask, directions: Mapping[Pair, DirectionResult], constraints: Constraints
) -> MixedGraph:
    """Knowledge, the decided edges and the colliders, and what follows. An edge that fits neither way stays open."""
    loose = {ordered(a, b) for a, b in pairs_in(guess & ~shown)}
    pdag = Pdag(MixedGraph.from_links(guess | guess.T), constraints, loose)
    pdag.orient(dict.fromkeys(pairs_in(guess & (constraints.required | constraints.forbidden.T)), "knowledge"))
    misfits = {ordered(*edge) for edge, judged in directions.items() if judged.verdict == "neither"}
    pdag.graph.conflicts |= misfits
    decided = {edge: EVIDENCE for edge in pairs_in(shown) if directions[edge].verdict == "forward"}
    pdag.orient(decided)
    # Where a hidden cause is suspected, a collider no longer shows who causes whom.
    if pdag.graph.undirected.any() and not misfits:
        test = FisherZ(score.gram.correlation, score.gram.rows)
        compelled = orient_dag(shown, shown | shown.T, test, Constraints.none(len(guess)))
        pdag.graph.ambiguous |= compelled.ambiguous
        pdag.orient({edge: compelled.evidence[edge] for edge in pairs_in(compelled.arrows & guess)})
    # A collider of the guess that was not drawn must not pass for a non-collider.
    for middle, parents in enumerate(successors(guess.T)):
        pdag.graph.ambiguous.update((a, middle, b) for a, b in combinations(sorted(parents), 2))
    pdag.close()
    return pdag.graph


def lingam(
    data: Floats, constraints: Constraints, rng: Generator, alpha: float | None = None, links: Mask | None = None
) -> LinearModel:
    """Fit complete (n, p) data. `alpha` sets the price of an edge, and `links`, if given, fixes the adjacencies."""
    sample, constraints = Sample.of(data), within(constraints, links)
    order = causal_order(sample.standard, precedence(constraints))
    return model_of_order(LingamScore(sample, alpha), order, constraints, rng, links)


def ica_lingam(
    data: Floats, constraints: Constraints, rng: Generator, alpha: float | None = None, links: Mask | None = None
) -> LinearModel:
    """Fit complete (n, p) data. `alpha` sets the price of an edge, and `links`, if given, fixes the adjacencies."""
    sample, constraints = Sample.of(data), within(constraints, links)
    order = order_of_equations(ica(sample.standard.T, rng).unmixing, precedence(constraints))
    return model_of_order(LingamScore(sample, alpha), order, constraints, rng, links)


def own_equations(equations: Floats) -> Indices:
    """(p,): each variable's row of a (p, p) unmixing matrix, such that the diagonal has the largest product."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(-np.log(np.abs(equations.T) + 1e-12))[1].astype(np.intp)


def order_of_equations(equations: Floats, precedes: Mask) -> list[int]:
    """Take in turn the variable that depends least on those left, among those that knowledge lets go next."""
    size = len(equations)
    influence = solved(equations[own_equations(equations)], np.arange(size)) ** 2
    left, order = np.ones(size, dtype=bool), []
    while left.any():
        free = left & ~precedes[left].any(axis=0)
        order.append(int(np.argmin(np.where(free, influence[left].max(axis=0), np.inf))))
        left[order[-1]] = False
    return order
