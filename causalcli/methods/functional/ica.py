"""Independent component analysis, and the linear models that are read off it.

ICA-LiNGAM (Shimizu et al. 2006) gives each source to a variable, which yields a causal order. LiNG-D (Lacerda et al.
2008) also allows loops, seen at equilibrium. An equation can be solved for any variable in it, so every perfect
matching of equations to variables is a model of the same distribution. Matchings differ only around cycles, so each
strongly connected component is treated by itself.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import InputError
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import HEAD, MixedGraph, pairs_in
from causalcli.graph.walks import reachable
from causalcli.limits import CYCLIC_COLUMNS, ICA_STEPS, LISTED_LOOP_MODELS, LOOP_MODELS, PARTIAL_MATCHINGS
from causalcli.methods.functional.direction import LINEAR
from causalcli.methods.functional.lingam import (
    LEVEL,
    LinearModel,
    Lingam,
    edge_directions,
    model_of_order,
    precedence,
    spectral_radius,
    standardized,
)
from causalcli.stats.algebra import symmetric_whitener
from causalcli.stats.entropy import CHANCE_GAIN, negentropy, negentropy_gradient, non_gaussian
from causalcli.stats.optimize import lbfgs

_HISTORY = 7
_LEAST_CURVATURE = 0.01
_TOLERANCE = 0.01
"""The ascent ends when a step gains less log-likelihood than this."""
_ANGLES = np.linspace(0, np.pi / 2, 180, endpoint=False)
_SWEEPS = 3


def ica(standard: Floats, rng: Generator) -> Floats:
    """The (p, p) matrix that unmixes standardized rows (p, n) into uncorrelated sources of the greatest negentropy.

    L-BFGS climbs over rotations, from the white basis nearest to the columns, which is close when the mixing is
    sparse, and from a random one. Every step must gain, so it cannot oscillate as FastICA's fixed point can.
    """
    whitening = symmetric_whitener(standard @ standard.T / standard.shape[1])
    white, identity = (whitening @ standard).astype(np.float32), np.eye(len(standard))

    def objective(rotation: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
        rows = rotation.astype(np.float32) @ white
        return float(negentropy(rows).sum()), partial(_slope, rows)

    def turned(rotation: Floats, angles: Floats) -> Floats:
        """The Cayley retraction."""
        return np.linalg.solve(identity - angles / 2, identity + angles / 2).astype(np.float64) @ rotation

    starts = (identity, np.linalg.qr(rng.normal(size=identity.shape))[0])
    ends = (lbfgs(objective, start, turned, ICA_STEPS, _TOLERANCE / white.shape[1], _HISTORY) for start in starts)
    return max(ends, key=lambda end: end[1])[0] @ whitening


def _slope(rows: NDArray[np.float32]) -> tuple[Floats, Floats]:
    """The gradient in the angle of each pair of rows, and the Hessian's diagonal were the rows independent."""
    scores, curvature = negentropy_gradient(rows)
    moments = (scores @ rows.T).astype(np.float64) / rows.shape[1]
    return moments - moments.T, np.maximum(curvature[:, None] + curvature, _LEAST_CURVATURE)


def leakage(sources: Floats) -> Floats:
    """The sampling variance of the share of source j in the estimate of source i, at [i, j]. (p, n) -> (p, p)."""
    scores, curvature = negentropy_gradient(sources)
    spread = scores.var(axis=1) - np.mean(scores * sources, axis=1) ** 2
    of_pairs = np.maximum(curvature[:, None] + curvature, _LEAST_CURVATURE)
    return np.asarray((spread[:, None] + spread + curvature**2) / of_pairs**2 / sources.shape[1])


def ica_lingam(score: Lingam, rng: Generator, equations: Floats | None = None) -> LinearModel:
    """Take in turn the variable that depends least on those left, among those that knowledge lets go next."""
    equations = ica(score.standard, rng) if equations is None else equations
    influence = _solved(equations[_own_equations(equations)], np.arange(score.size)) ** 2
    left, order, precedes = np.ones(score.size, dtype=bool), [], precedence(score.constraints)
    while left.any():
        free = left & ~precedes[left].any(axis=0)
        order.append(int(np.argmin(np.where(free, influence[left].max(axis=0), np.inf))))
        left[order[-1]] = False
    return model_of_order(score, order, rng)


def _own_equations(equations: Floats) -> Indices:
    """(p,): each variable's row of a (p, p) unmixing matrix, such that the diagonal has the largest product."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(-np.log(np.abs(equations.T) + 1e-12))[1].astype(np.intp)


def _solved(equations: Floats, variables: Indices) -> Floats:
    """(p, m) weights [cause, effect]: each of the (m, p) equations, solved for its entry of `variables`."""
    own = np.arange(len(variables))
    weights = -equations.T / equations[own, variables]
    weights[variables, own] = 0
    return weights + 0.0


def cyclic(score: Lingam, rng: Generator) -> LinearModel:
    """LiNG-D. Feedback is reported only where it fits better than the best acyclic graph."""
    if score.size > CYCLIC_COLUMNS:
        raise InputError(
            f"A search for feedback loops takes up to {CYCLIC_COLUMNS} columns, and there are {score.size:,}. "
            "Pick fewer with --columns, or use a method that assumes no loops."
        )
    unmixing = ica(score.standard, rng)
    acyclic, gaussian = ica_lingam(score, rng, unmixing), ~non_gaussian(unmixing @ score.standard, LEVEL)
    if gaussian.all():
        return acyclic
    equations = _sparse_equations(score, unmixing, gaussian)
    weights = _solved(equations, np.arange(score.size))
    reach = reachable(weights != 0)
    mutual = np.unique(reach & reach.T | np.eye(score.size, dtype=bool), axis=0)[::-1]
    loops = [np.flatnonzero(members) for members in mutual if members.sum() > 1]
    allowed = loops and not (reach & score.constraints.not_ancestor).any()
    better = allowed and _cost(score, weights) < _cost(score, acyclic.weights)
    return _agreed(score, equations, loops) if better else acyclic


def _sparse_equations(score: Lingam, unmixing: Floats, gaussian: Mask) -> Floats:
    """(p, p): row k is the equation of variable k, which gives its noise. `gaussian` flags such sources, (p,)."""
    equations, leaks, known = unmixing.copy(), leakage(unmixing @ score.standard), score.constraints
    equations[gaussian] = _sparsest_rotation(equations[gaussian], score.penalty / score.rows)
    leaks[np.ix_(gaussian, gaussian)] = 2 / score.rows
    np.fill_diagonal(leaks, 1 / score.rows)
    sparse = np.empty_like(equations)
    for node, source in enumerate(_own_equations(equations)):
        equation, covariance = equations[source], equations.T * leaks[source] @ equations
        left = np.ones(score.size, dtype=bool)
        # Set the least significant entry to zero and refit the others, until all that are left pay the penalty.
        while len(free := np.flatnonzero(left & ~known.required[:, node] & (np.arange(score.size) != node))):
            wald = np.where(known.forbidden[free, node], -1, equation[free] ** 2 / covariance.diagonal()[free])
            if wald.min() > score.penalty:
                break
            weakest = free[np.argmin(wald)]
            shares = covariance[weakest] / covariance[weakest, weakest]
            equation = equation - shares * equation[weakest]
            covariance = covariance - np.outer(shares, covariance[weakest])
            left[weakest] = False
        sparse[node] = equation * left
    return sparse


def _sparsest_rotation(equations: Floats, negligible: float) -> Floats:
    """Any rotation of Gaussian noises fits as well, so take one with few entries whose square is not `negligible`."""
    turns = np.array([[np.cos(_ANGLES), -np.sin(_ANGLES)], [np.sin(_ANGLES), np.cos(_ANGLES)]]).transpose(2, 0, 1)
    for _ in range(_SWEEPS):
        for pair in map(list, combinations(range(len(equations)), 2)):
            present = equations[pair] ** 2 > negligible
            if present.all(axis=0).any():
                turned = turns @ equations[pair][:, present.any(axis=0)]
                best = np.argmin(np.log1p(turned**2 / negligible).sum(axis=(1, 2)))
                equations[pair] = turns[best] @ equations[pair]
    return equations


def _cost(score: Lingam, weights: Floats) -> float:
    """Minus twice the log-likelihood plus the penalty, with or without feedback."""
    noises = score.noises(weights)
    volume = np.log(noises.std(axis=1)).sum() - np.linalg.slogdet(np.eye(score.size) - weights)[1]
    earned = np.maximum(2 * score.rows * negentropy(standardized(noises)) - CHANCE_GAIN, 0)
    return float(2 * score.rows * volume - earned.sum() + score.penalty * np.count_nonzero(weights))


def matchings(usable: Mask) -> tuple[Indices, bool]:
    """The perfect matchings of a mask [equation, variable] with a full diagonal, and whether those are all of them.

    Each row of the result has an equation for each variable, and the first is the identity.
    """
    found, complete = np.empty((1, 0), dtype=np.intp), True
    for variable, column in enumerate(usable.T):
        options = np.array(sorted(np.flatnonzero(column), key=lambda equation: equation != variable))
        starts, ends = np.nonzero((found[:, None] != options[:, None]).all(axis=2))
        found = np.column_stack([found[starts[:PARTIAL_MATCHINGS]], options[ends[:PARTIAL_MATCHINGS]]])
        complete &= len(starts) <= PARTIAL_MATCHINGS
    return found[:LOOP_MODELS], complete and len(found) <= LOOP_MODELS


def _loop_models(equations: Floats, members: Indices, known: Constraints) -> tuple[list[Floats], bool]:
    """The ways to solve a loop's equations, as (p, members) weights, the most stable first, and whether that is all."""
    own = equations[members]
    present, barred = own != 0, known.forbidden & ~np.eye(len(equations), dtype=bool)
    usable = present[:, members] & ~(present @ barred[:, members]) & ~(~present @ known.required[:, members])
    found, complete = matchings(usable | np.eye(len(members), dtype=bool))
    models = (_solved(own[matching], members) for matching in found)
    return sorted(models, key=lambda model: spectral_radius(model[members])), complete


def _agreed(score: Lingam, equations: Floats, loops: list[Indices]) -> LinearModel:
    """The most stable model, drawn with only the links and the arrows that every stable one has."""
    known, weights = score.constraints, _solved(equations, np.arange(score.size))
    solved = [(members, *_loop_models(equations, members, known)) for members in loops]
    for members, models, _ in solved:
        weights[:, members] = models[0]
    others: list[tuple[float, Floats]] = []
    guess = weights != 0
    certain, links = guess.copy(), guess | guess.T
    for members, models, complete in solved:
        # Among the models that were not reached, another may be stable.
        certain[:, members] &= complete
        for model in models[1:]:
            other, radius = weights.copy(), spectral_radius(model[members])
            other[:, members] = model
            others = sorted([*others, (radius, other)], key=lambda each: each[0])[: LISTED_LOOP_MODELS + 1]
            if radius < 1 or spectral_radius(models[0][members]) >= 1:
                certain &= other != 0
                links &= (other != 0) | (other != 0).T
    noises, graph = score.noises(weights), MixedGraph.from_links(links if score.links is None else score.links)
    directions = edge_directions(guess, weights, noises, noises)
    for edge, result in directions.items():
        if result.verdict == "forward" and not certain[edge]:
            directions[edge] = replace(result, verdict="both", log_odds=0.0)
        elif result.verdict == "forward":
            graph.marks[edge], graph.evidence[edge], graph.log_odds[edge] = HEAD, LINEAR, result.log_odds
    for edge in pairs_in(links & guess & (known.required | known.forbidden.T)):
        graph.marks[edge], graph.evidence[edge], graph.log_odds[edge] = HEAD, "knowledge", np.inf
    listed = len(others) <= LISTED_LOOP_MODELS and all(complete for *_, complete in solved)
    return LinearModel(weights, graph, directions, [other for _, other in others[:LISTED_LOOP_MODELS]], listed)
