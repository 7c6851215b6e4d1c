"""Independent component analysis, and the linear models that are read off it.

ICA-LiNGAM (Shimizu et al. 2006) gives each source to a variable, which yields a causal order. LiNG-D (Lacerda et al.
2008) also allows loops, seen at equilibrium. An equation can be solved for any variable in it, so every perfect
matching of equations to variables is a model of the same distribution. Matchings differ only around cycles, so each
strongly connected component is treated by itself.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import InputError
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import pairs_in
from causalcli.graph.walks import reachable
from causalcli.limits.functional import CYCLIC_COLUMNS, ICA_STEPS, LISTED_LOOP_MODELS, LOOP_MODELS, LOOP_SEARCH_STEPS
from causalcli.methods.functional.direction import LINEAR
from causalcli.methods.functional.lingam import (
    LEVEL,
    LinearModel,
    LingamScore,
    Sample,
    edge_directions,
    model_of_order,
    precedence,
    standardized,
    within,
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


@dataclass(frozen=True)
class Components:
    """`sources = (data - data.mean(axis=0)) @ unmixing.T`, the least Gaussian first."""

    unmixing: Floats
    """(p, p), indexed [source, column], in the data's units."""
    sources: Floats
    """(n, p), uncorrelated and of unit variance. Any rotation of the Gaussian ones fits as well."""


def ica(data: Floats, rng: Generator, restarts: int = 1) -> Components:
    """ICA of (n, p) data of full rank: the uncorrelated sources of greatest negentropy, by L-BFGS over rotations.

    The first start is the white basis nearest to the columns, which is close when the mixing is sparse.
    Each restart is a random rotation, and the best end wins.
    """
    centred = data - data.mean(axis=0)
    sd = centred.std(axis=0)
    standard = (centred / sd).T
    whitening = symmetric_whitener(standard @ standard.T / len(data))
    white = (whitening @ standard).astype(np.float32)
    starts = [np.eye(len(sd)), *(np.linalg.qr(rng.normal(size=whitening.shape))[0] for _ in range(restarts))]

    def objective(rotation: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
        rows = rotation.astype(np.float32) @ white
        return float(negentropy(rows).sum()), partial(_slope, rows)

    # Every step must gain, so the ascent cannot oscillate as FastICA's fixed point can.
    ends = (lbfgs(objective, start, _turned, ICA_STEPS, _TOLERANCE / len(data), _HISTORY) for start in starts)
    rotation, _ = max(ends, key=lambda end: end[1])
    unmixing = rotation @ whitening
    sources = unmixing @ standard
    order = np.argsort(-negentropy(sources), kind="stable")
    return Components(unmixing[order] / sd, sources[order].T)


def leakage(sources: Floats) -> Floats:
    """(p, p): the sampling variance of the share of source j that ends up in the estimate of source i, at [i, j]."""
    rows = sources.T
    scores, curvature = negentropy_gradient(rows)
    spread = scores.var(axis=1) - np.mean(scores * rows, axis=1) ** 2
    variance: Floats = (spread[:, None] + spread + curvature**2) / _pair_curvature(curvature) ** 2 / len(sources)
    return variance


def _pair_curvature(curvature: Floats) -> Floats:
    return np.maximum(curvature[:, None] + curvature, _LEAST_CURVATURE)


def _slope(rows: NDArray[np.float32]) -> tuple[Floats, Floats]:
    """The gradient in the angle of each pair of rows, and the Hessian's diagonal were the rows independent."""
    scores, curvature = negentropy_gradient(rows)
    moments = (scores @ rows.T).astype(np.float64) / rows.shape[1]
    return moments - moments.T, _pair_curvature(curvature)


def _turned(rotation: Floats, angles: Floats) -> Floats:
    """The Cayley retraction: `rotation` turned by an antisymmetric matrix of angles."""
    identity = np.eye(len(angles))
    return np.linalg.solve(identity - angles / 2, identity + angles / 2).astype(np.float64) @ rotation


def ica_lingam(
    data: Floats, constraints: Constraints, rng: Generator, alpha: float | None = None, links: Mask | None = None
) -> LinearModel:
    """As `lingam`, but with the order read off the unmixing matrix."""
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


def solved(equations: Floats, variables: Indices) -> Floats:
    """(p, m) weights [cause, effect]: each of the (m, p) equations, solved for its entry of `variables`."""
    own = np.arange(len(variables))
    weights = -equations.T / equations[own, variables]
    weights[variables, own] = 0
    return weights + 0.0


def cyclic(
    data: Floats, constraints: Constraints, rng: Generator, alpha: float | None = None, links: Mask | None = None
) -> LinearModel:
    """LiNG-D on complete (n, p) data. Feedback is reported only where it fits better than the best acyclic graph."""
    if data.shape[1] > CYCLIC_COLUMNS:
        raise InputError(
            f"A search for feedback loops takes up to {CYCLIC_COLUMNS} columns, and there are {data.shape[1]:,}. "
            "Pick fewer with --columns, or use a method that assumes no loops."
        )
    sample, constraints = Sample.of(data), within(constraints, links)
    score, components = LingamScore(sample, alpha), ica(sample.standard.T, rng)
    order = order_of_equations(components.unmixing, precedence(constraints))
    acyclic = model_of_order(score, order, constraints, rng, links)
    gaussian = ~non_gaussian(components.sources.T, LEVEL)
    if gaussian.all():
        return acyclic
    equations = sparse_equations(components, gaussian, constraints, score.penalty)
    weights = solved(equations, np.arange(sample.size))
    reach = reachable(weights != 0)
    if not loops(reach) or (reach & constraints.not_ancestor).any():
        return acyclic
    if _cost(score, acyclic.weights * sample.sd[:, None] / sample.sd) <= _cost(score, weights):
        return acyclic
    found = [_solve_loop(equations, members, constraints) for members in loops(reach)]
    model = _agreed(sample, weights, found, constraints)
    if links is None:
        return model
    return replace(model, undirected=constraints.bind(links) & ~(model.arrows | model.arrows.T))


def sparse_equations(components: Components, gaussian: Mask, constraints: Constraints, penalty: float) -> Floats:
    """(p, p): row k is the equation of variable k, which gives its noise. `gaussian` flags such sources, (p,)."""
    rows, size = components.sources.shape
    equations, leaks = components.unmixing.copy(), leakage(components.sources)
    equations[gaussian] = _sparsest_rotation(equations[gaussian], penalty / rows)
    leaks[np.ix_(gaussian, gaussian)] = 2 / rows
    np.fill_diagonal(leaks, 1 / rows)
    sparse = np.empty_like(equations)
    for node, source in enumerate(own_equations(equations)):
        own = np.arange(size) == node
        covariance = equations.T * leaks[source] @ equations
        kept, barred = constraints.required[:, node] | own, constraints.forbidden[:, node] & ~own
        sparse[node] = _pruned(equations[source], covariance, kept, barred, penalty)
    return sparse


def _pruned(equation: Floats, covariance: Floats, kept: Mask, barred: Mask, penalty: float) -> Floats:
    """Set the least significant entry to zero and refit the others, until all that are left pay the penalty."""
    left = np.ones(len(equation), dtype=bool)
    while len(free := np.flatnonzero(left & ~kept)):
        wald = np.where(barred[free], -1, equation[free] ** 2 / covariance.diagonal()[free])
        if wald.min() > penalty:
            break
        weakest = free[np.argmin(wald)]
        shares = covariance[weakest] / covariance[weakest, weakest]
        equation = equation - shares * equation[weakest]
        covariance = covariance - np.outer(shares, covariance[weakest])
        left[weakest] = False
    return np.where(left, equation, 0)


def _sparsest_rotation(equations: Floats, negligible: float) -> Floats:
    """Any rotation of Gaussian noises fits as well, so take one with few entries whose square is not `negligible`."""
    equations = equations.copy()
    turns = np.array([[np.cos(_ANGLES), -np.sin(_ANGLES)], [np.sin(_ANGLES), np.cos(_ANGLES)]]).transpose(2, 0, 1)
    for _ in range(_SWEEPS):
        for pair in map(list, combinations(range(len(equations)), 2)):
            present = equations[pair] ** 2 > negligible
            if present.all(axis=0).any():
                turned = turns @ equations[pair][:, present.any(axis=0)]
                best = np.argmin(np.log1p(turned**2 / negligible).sum(axis=(1, 2)))
                equations[pair] = turns[best] @ equations[pair]
    return equations


class Matchings(NamedTuple):
    """Ways to solve the equations of a loop: in matching r, equation `r[k]` explains the loop's k-th variable."""

    found: list[Indices]
    complete: bool


def loops(reach: Mask) -> list[Indices]:
    """The sets of two or more variables that all reach one another, from a (p, p) mask of who reaches whom."""
    mutual = np.unique(reach & reach.T | np.eye(len(reach), dtype=bool), axis=0)[::-1]
    return [np.flatnonzero(members) for members in mutual if members.sum() > 1]


def spectral_radius(weights: Floats) -> float:
    """Below 1, a disturbance dies out and the model is stable."""
    return float(np.abs(np.linalg.eigvals(weights)).max())


def matchings(usable: Mask) -> Matchings:
    """The perfect matchings of a square mask [equation, variable] with a full diagonal, the identity first."""
    size = len(usable)
    options = [sorted(np.flatnonzero(usable[:, k]).tolist(), key=lambda row: row != k) for k in range(size)]
    found: list[Indices] = []
    chosen: list[int] = []
    pending: list[Iterator[int]] = [iter(options[0])]
    for _ in range(LOOP_SEARCH_STEPS):
        equation = next((row for row in pending[-1] if row not in chosen), None)
        if equation is None:
            if not chosen:
                return Matchings(found, complete=True)
            pending.pop()
            chosen.pop()
        elif len(chosen) + 1 < size:
            chosen.append(equation)
            pending.append(iter(options[len(chosen)]))
        elif len(found) < LOOP_MODELS:
            found.append(np.array([*chosen, equation]))
        else:
            break
    return Matchings(found, complete=False)


@dataclass(frozen=True)
class _Loop:
    """The models of some variables that all reach one another, the most stable first."""

    members: Indices
    models: list[Floats]
    """Each (p, members): the weights into the loop's variables."""
    radii: list[float]
    complete: bool

    @property
    def plausible(self) -> list[Floats]:
        """The stable models, or all if none is."""
        return self.models[: sum(value < 1 for value in self.radii) or None]

    def placed(self, model: Floats, weights: Floats) -> Floats:
        whole = weights.copy()
        whole[:, self.members] = model
        return whole


def _cost(score: LingamScore, weights: Floats) -> float:
    """Minus twice the log-likelihood plus the penalty, with or without feedback."""
    noises = score.sample.residuals(weights)
    volume = np.log(noises.std(axis=1)).sum() - np.linalg.slogdet(np.eye(len(weights)) - weights)[1]
    edges = np.count_nonzero(weights)
    earned = np.maximum(2 * score.sample.rows * negentropy(standardized(noises)) - CHANCE_GAIN, 0)
    return float(2 * score.sample.rows * volume - earned.sum() + score.penalty * edges)


def _solve_loop(equations: Floats, members: Indices, constraints: Constraints) -> _Loop:
    own = equations[members]
    present = own != 0
    barred = constraints.forbidden & ~np.eye(len(equations), dtype=bool)
    usable = present[:, members] & ~(present @ barred[:, members]) & ~(~present @ constraints.required[:, members])
    found, complete = matchings(usable | np.eye(len(members), dtype=bool))
    models = [solved(own[matching], members) for matching in found]
    radii = [spectral_radius(model[members]) for model in models]
    ranks = np.argsort(radii, kind="stable")
    return _Loop(members, [models[k] for k in ranks], [radii[k] for k in ranks], complete)


def _agreed(sample: Sample, weights: Floats, found: list[_Loop], constraints: Constraints) -> LinearModel:
    """The most stable model, drawn with only the links and the arrows that every stable one has."""
    for loop in found:
        weights = loop.placed(loop.models[0], weights)
    guess = weights != 0
    certain, links = guess.copy(), guess | guess.T
    for loop in found:
        for model in loop.plausible:
            alternative = loop.placed(model, weights) != 0
            certain &= alternative
            links &= alternative | alternative.T
        # Among the models that were not reached, another may be stable.
        certain[:, loop.members] &= loop.complete
    noises = sample.residuals(weights)
    directions = {
        edge: replace(result, verdict="both", log_odds=0.0)
        if result.verdict == "forward" and not certain[edge]
        else result
        for edge, result in edge_directions(guess, weights, noises, noises).items()
    }
    oriented_by = {edge: LINEAR for edge, result in directions.items() if result.verdict == "forward"}
    oriented_by |= dict.fromkeys(
        pairs_in(links & guess & (constraints.required | constraints.forbidden.T)), "knowledge"
    )
    arrows = np.zeros_like(guess)
    for edge in oriented_by:
        arrows[edge] = True
    others = sorted(((value, k, m) for k, loop in enumerate(found) for m, value in enumerate(loop.radii) if m))
    return LinearModel(
        sample.in_units(weights),
        arrows,
        links & ~(arrows | arrows.T),
        oriented_by,
        directions,
        sample.rows,
        stable=all(loop.radii[0] < 1 for loop in found),
        alternatives=tuple(
            sample.in_units(found[k].placed(found[k].models[m], weights)) for _, k, m in others[:LISTED_LOOP_MODELS]
        ),
        complete=len(others) <= LISTED_LOOP_MODELS and all(loop.complete for loop in found),
    )
