"""The transition matrix behind every k-th step of a linear system, or behind their means (Gong et al. 2015, 2017)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats
from causalcli.limits import MANY_SERIES, ROOT_HOPS, ROOT_STARTS, ROOTS_KEPT
from causalcli.methods.hidden_time.confounding import with_hidden
from causalcli.methods.hidden_time.gmm import GmmObjective, SolutionSet, distinct, unlike
from causalcli.methods.hidden_time.likelihood import MixtureLikelihood, held_out, polished
from causalcli.methods.hidden_time.models import Aggregated, Subsampled
from causalcli.methods.hidden_time.moments import Moments

_ALWAYS_TRIED, MOST_IN_TURN = 4, 8
"""Between these two, a factor is tried only if one of the two before it fits best so far. A negative eigenvalue
makes a factor resemble the next but one more than the next."""
_USUAL_MEAN = 3
"""Steps. Means of two and of many look much like it."""
_TIE, _ALTERNATIVE = 2.0, 6.0
"""Differences in χ²: likelihood ratios of e and of 20."""


def hops(matrix: Floats, factor: int) -> Floats:
    """(h, d, d): the matrix with a column negated, and its neighbours among the roots of its `factor`-th power."""
    flips, (values, vectors) = 1 - 2 * np.eye(len(matrix)), np.linalg.eig(matrix)
    turns = np.exp(2j * np.pi / factor * np.array([1, -1])) if factor > 2 else ()
    changes = np.concatenate([flips[values.imag >= 0], *(np.where(flips < 0, t, 1)[values.imag > 0] for t in turns)])
    # Of a conjugate pair, only the upper eigenvalue is read.
    roots = (vectors * (values * changes * (1 + np.sign(values.imag)))[:, None]) @ np.linalg.pinv(vectors)
    return np.concatenate([matrix * flips[:, None], roots.real])


def searched(model: Subsampled, moments: Moments, rng: Generator, bar: float = np.inf) -> SolutionSet:
    """Basin hopping from random starts: while it gains, hop from the best minimum, and start afresh if that misfits.

    Among many series hops are dear, and a first descent that ends above the `bar` gets none.
    """
    rough, d = GmmObjective(model, moments.informative), moments.series
    if model.factor == 1:
        return rough.finished(rough.minimized(rough.points(moments.coefficients[None, :, :d]))[0])
    points, costs = _descended(rough, _guesses(d, rng), ROOTS_KEPT)
    for _ in range(ROOT_HOPS * (d < MANY_SERIES or bool(costs[0] < bar))):
        starts, misfits = hops(model.matrices(points)[0], model.factor), costs[0] > 1.5 * rough.df
        found, lower = _descended(rough, np.r_[starts, _guesses(d, rng)] if misfits else starts, ROOTS_KEPT // 2)
        gain, order = costs[0] - lower[0], np.argsort(np.r_[costs, lower], kind="stable")
        points, costs = np.r_[points, found][order], np.r_[costs, lower][order]
        if gain < max(0.01 * costs[0], 1):
            break
    return rough.finished(points)


def _guesses(d: int, rng: Generator) -> Floats:
    own = 0.6 * rng.choice([-1, 1], (ROOT_STARTS, 1, d)) * np.eye(d)
    guesses = own + rng.standard_normal((ROOT_STARTS, d, d)) * (0.05 if d >= MANY_SERIES else 0.5)
    stable: Floats = guesses / np.maximum(np.abs(np.linalg.eigvals(guesses)).max(axis=1) / 0.8, 1)[:, None, None]
    return stable


def _descended(rough: GmmObjective, matrices: Floats, kept: int) -> tuple[Floats, Floats]:
    """A few steps from every start, on the cheap second moments if the series are many; then all the way."""
    points = rough.points(matrices.clip(-20, 20))
    if rough.moments.series >= MANY_SERIES:
        points, _ = replace(rough, moments=rough.moments.second_order).minimized(points, 15, 0.5)
    else:
        points, _ = rough.minimized(points, 5)
    return rough.minimized(points[distinct(rough.model.matrices(points), kept)])


@dataclass(frozen=True, eq=False)
class Subsampling:
    factor: int
    fit: SolutionSet
    tried: dict[int, SolutionSet]
    held_out: dict[int, float]
    """For each factor, if it was cross-validated: the log-likelihood of all rows, each under a fit without it."""
    alternatives: tuple[int, ...]
    """Other factors that fit about as well."""


def subsampling(
    models: Sequence[Subsampled], moments: Moments, steps: Floats, cross_validate: bool, rng: Generator
) -> Subsampling:
    """Choose among models of rising factor. `steps` (rows, 2, d) has each row and the row before it, centred.

    All factors have equally many parameters, so their costs compare as they are.
    """
    tried: dict[int, SolutionSet] = {}
    for model in models:
        progress.report("trying factors", len(tried) / len(models))
        best = min(tried, key=lambda k: tried[k].cost, default=model.factor)
        if not max(_ALWAYS_TRIED, best + 2) < model.factor <= MOST_IN_TURN:
            bar = 1.5 * tried[best].cost if tried and tried[best].fits else np.inf
            tried[model.factor] = searched(model, moments, rng, bar)
    likelihoods = {model.factor: MixtureLikelihood(model, steps[:, 1], steps[:, 0]) for model in models}
    scores = {k: held_out(fit, likelihoods[k]) for k, fit in tried.items() if cross_validate}
    costs = {k: -2 * scores[k] if cross_validate else fit.cost for k, fit in tried.items()}
    close = [k for k, cost in costs.items() if cost < min(costs.values()) + _ALTERNATIVE]
    factor = next(k for k in close if k == 1 or costs[k] < min(costs.values()) + _TIE)
    fit = _refined(tried[factor], likelihoods[factor], moments)
    return Subsampling(factor, fit, tried, scores, tuple(k for k in close if k != factor))


def other_models(fit: SolutionSet, moments: Moments, rng: Generator) -> Iterator[tuple[str, SolutionSet]]:
    """Those that fit about as well as the subsampled `fit`, by Akaike's criterion. `moments` has several lags."""
    free, own = fit.model.free, GmmObjective(fit.model, moments.informative, fine=True)
    bar = own.minimized(own.point_of(fit.best))[1][0] + _ALTERNATIVE
    means = searched(Aggregated(free, _USUAL_MEAN), moments, rng, 2 * bar)
    driven = with_hidden(moments.informative, free, 1, rng)
    for name, other in ("means of several steps (--aggregate)", means), ("a hidden series", driven):
        if other.cost + 2 * (own.df - other.best.df) < bar:
            yield name, other


def _refined(fit: SolutionSet, likelihood: MixtureLikelihood, moments: Moments) -> SolutionSet:
    """Sharpened by the likelihood, or else with errors that span its valley. Where A and -A fit alike, both."""
    model = likelihood.model
    if not isinstance(model, Aggregated):
        fit = polished(fit, likelihood, moments)
    if model.factor > 1 and not fit.polished and moments.series < MANY_SERIES:
        fine = GmmObjective(model, moments.informative, fine=True)
        fit = replace(fit, solutions=tuple(fine.probed(solution) for solution in fit.solutions))
    if moments.skewed or not model.sign_blind:
        return fit
    # The one under which series tend to keep their sign comes first.
    signed = ((s, sign * np.copysign(1, np.trace(s.matrix))) for s in fit.solutions for sign in (1, -1))
    return replace(fit, solutions=unlike(replace(s, matrix=sign * s.matrix + 0.0) for s, sign in signed))
