"""LiNG-D (Lacerda et al. 2008): linear effects that may form loops, seen at equilibrium, with non-Gaussian noise.

The other linear models that give the same distribution as one with feedback (Lacerda et al. 2008).
Each equation can be solved for any variable in it. Giving every equation a different variable yields another model,
and is possible only around cycles, so each set of variables that all reach one another is treated by itself.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import InputError
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import pairs_in
from causalcli.graph.walks import reachable
from causalcli.methods.functional.ica import Components, ica, leakage
from causalcli.methods.functional.linear_model import (
    EVIDENCE,
    LEVEL,
    LinearModel,
    LingamScore,
    Sample,
    judge_edges,
    negentropy_gain,
    non_gaussian,
    solved,
    standardized,
)
from causalcli.methods.functional.lingam import model_of_order, order_of_equations, own_equations, precedence, within

_ANGLES = np.linspace(0, np.pi / 2, 180, endpoint=False)
_SWEEPS = 3

MOST_MODELS = 1000
"""Per loop."""
_MOST_STEPS = 100 * MOST_MODELS

MOST_COLUMNS = 100
MOST_LISTED = 20
"""Alternatives, the most stable first. What is drawn rests on all that were found."""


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
    """Ways to solve the equations of a loop: in reading r, equation `r[k]` explains the loop's k-th variable."""

    found: list[Indices]
    complete: bool


def loops(reach: Mask) -> list[Indices]:
    """The sets of two or more variables that all reach one another, from a (p, p) mask of who reaches whom."""
    mutual = np.unique(reach & reach.T | np.eye(len(reach), dtype=bool), axis=0)[::-1]
    return [np.flatnonzero(members) for members in mutual if members.sum() > 1]


def gain(weights: Floats) -> float:
    """The spectral radius. Below 1, a disturbance dies out and the model is stable."""
    return float(np.abs(np.linalg.eigvals(weights)).max())


def readings(usable: Mask) -> Matchings:
    """The perfect matchings of a square mask [equation, variable] with a full diagonal, the identity first."""
    size = len(usable)
    options = [sorted(np.flatnonzero(usable[:, k]).tolist(), key=lambda row: row != k) for k in range(size)]
    found: list[Indices] = []
    chosen: list[int] = []
    pending: list[Iterator[int]] = [iter(options[0])]
    for _ in range(_MOST_STEPS):
        equation = next((row for row in pending[-1] if row not in chosen), None)
        if equation is None:
            if not chosen:
                return Matchings(found, complete=True)
            pending.pop()
            chosen.pop()
        elif len(chosen) + 1 < size:
            chosen.append(equation)
            pending.append(iter(options[len(chosen)]))
        elif len(found) < MOST_MODELS:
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
    gains: list[float]
    complete: bool

    @property
    def plausible(self) -> list[Floats]:
        """The stable models, or all if none is."""
        return self.models[: sum(value < 1 for value in self.gains) or None]

    def placed(self, model: Floats, weights: Floats) -> Floats:
        whole = weights.copy()
        whole[:, self.members] = model
        return whole


def cyclic(
    data: Floats, constraints: Constraints, rng: Generator, alpha: float | None = None, links: Mask | None = None
) -> LinearModel:
    """Fit complete (n, p) data. Feedback is reported only where it fits better than the best graph without any."""
    if data.shape[1] > MOST_COLUMNS:
        raise InputError(
            f"A search for feedback loops takes up to {MOST_COLUMNS} columns, and there are {data.shape[1]:,}. "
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


def _cost(score: LingamScore, weights: Floats) -> float:
    """Minus twice the log-likelihood plus the penalty, with or without feedback."""
    noises = score.sample.residuals(weights)
    volume = np.log(noises.std(axis=1)).sum() - np.linalg.slogdet(np.eye(len(weights)) - weights)[1]
    edges = np.count_nonzero(weights)
    return float(2 * score.sample.rows * volume - negentropy_gain(standardized(noises)).sum() + score.penalty * edges)


def _solve_loop(equations: Floats, members: Indices, constraints: Constraints) -> _Loop:
    own = equations[members]
    present = own != 0
    barred = constraints.forbidden & ~np.eye(len(equations), dtype=bool)
    usable = present[:, members] & ~(present @ barred[:, members]) & ~(~present @ constraints.required[:, members])
    found, complete = readings(usable | np.eye(len(members), dtype=bool))
    models = [solved(own[reading], members) for reading in found]
    gains = [gain(model[members]) for model in models]
    ranks = np.argsort(gains, kind="stable")
    return _Loop(members, [models[k] for k in ranks], [gains[k] for k in ranks], complete)


def _agreed(sample: Sample, weights: Floats, found: list[_Loop], constraints: Constraints) -> LinearModel:
    """The most stable model, drawn with only the links and the arrows that every stable one has."""
    for loop in found:
        weights = loop.placed(loop.models[0], weights)
    guess = weights != 0
    certain, links = guess.copy(), guess | guess.T
    for loop in found:
        for model in loop.plausible:
            rival = loop.placed(model, weights) != 0
            certain &= rival
            links &= rival | rival.T
        # Among the models that were not reached, another may be stable.
        certain[:, loop.members] &= loop.complete
    noises = sample.residuals(weights)
    directions = {
        edge: replace(judged, verdict="both", log_odds=0.0)
        if judged.verdict == "forward" and not certain[edge]
        else judged
        for edge, judged in judge_edges(guess, weights, noises, noises).items()
    }
    oriented_by = {edge: EVIDENCE for edge, judged in directions.items() if judged.verdict == "forward"}
    oriented_by |= dict.fromkeys(
        pairs_in(links & guess & (constraints.required | constraints.forbidden.T)), "knowledge"
    )
    arrows = np.zeros_like(guess)
    for edge in oriented_by:
        arrows[edge] = True
    others = sorted(((value, k, m) for k, loop in enumerate(found) for m, value in enumerate(loop.gains) if m))
    return LinearModel(
        sample.in_units(weights),
        arrows,
        links & ~(arrows | arrows.T),
        oriented_by,
        directions,
        sample.rows,
        stable=all(loop.gains[0] < 1 for loop in found),
        alternatives=tuple(
            sample.in_units(found[k].placed(found[k].models[m], weights)) for _, k, m in others[:MOST_LISTED]
        ),
        complete=len(others) <= MOST_LISTED and all(loop.complete for loop in found),
    )
