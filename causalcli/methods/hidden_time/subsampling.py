"""The transition matrix behind every k-th step of a linear system, or behind means of k steps (Gong et al. 2015)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats
from causalcli.limits.hidden import MATRIX_ROOTS, ROOT_HOPS, ROOT_REDRAWS, ROOT_STARTS, ROOTS_KEPT
from causalcli.methods.hidden_time.gmm import GmmObjective, Minima, SolutionSet, distinct, unlike
from causalcli.methods.hidden_time.likelihood import MixtureLikelihood, held_out, polished
from causalcli.methods.hidden_time.models import Aggregated, Subsampled
from causalcli.methods.hidden_time.moments import Moments
from causalcli.stats.distributions import chi_square_p

MANY_SERIES = 6
"""From here on, second moments alone, which are far cheaper, can sift the starts."""
_CHANCES = 2
"""Rounds of fresh starts that may come to nothing while the fit is plainly bad."""

_ALWAYS_TRIED = 4
MOST_IN_TURN = 8
"""Between these two, a factor is tried only if one of the two before it fits best so far. A negative eigenvalue
makes a factor resemble the next but one more than the next."""
_GOOD_FIT = 0.01
_FAR_OFF = 10
"""Times the degrees of freedom: a start for an alternative model that is not worth dear hops."""
_TIE, _ALTERNATIVE = 2.0, 6.0
"""Differences in χ²: likelihood ratios of e and of 20."""


def real_roots(power: Floats, factor: int, rng: Generator) -> Floats:
    """(r, d, d): real matrices whose `factor`-th power is `power`; some drawn at random, if there are many.

    A negative eigenvalue has no even root. It is taken for a small positive one that noise has pushed over.
    """
    values, vectors = np.linalg.eig(power)
    real = values.imag == 0
    options = np.where(real, 2 - factor % 2, np.where(values.imag > 0, factor, 1))
    if options.prod(dtype=float) <= MATRIX_ROOTS:
        branches = np.indices(options.tolist()).reshape(len(values), -1).T
    else:
        branches = rng.integers(options, size=(MATRIX_ROOTS, len(values))) * (np.arange(MATRIX_ROOTS) > 0)[:, None]
    turns = np.exp(1j * (np.angle(values) + 2 * np.pi * branches) / factor)
    signs = np.sign(values.real) * (1 - 2 * branches)
    return _composed(values, vectors, np.abs(values) ** (1 / factor) * np.where(real, signs, turns))


def hops(matrix: Floats, factor: int) -> Floats:
    """(h, d, d): the matrix with some columns, a diagonal entry or an eigenvalue negated, or an eigenvalue turned."""
    d = len(matrix)
    flips = 1 - 2 * np.eye(d)
    values, vectors = np.linalg.eig(matrix)
    turns = np.exp(2j * np.pi / factor * np.array([1, -1])) if factor > 2 else ()
    changed = [values * np.where(flips < 0, turn, 1)[values.imag > 0] for turn in turns]
    changed.append(values * flips[values.imag >= 0])
    diagonals = matrix * (1 - 2 * np.eye(d)[:, None] * np.eye(d))
    turned = _composed(values, vectors, np.concatenate(changed))
    return np.concatenate([matrix * np.r_[flips, 1 - 2 * _clusters(matrix)][:, None], diagonals, turned])


def _clusters(matrix: Floats) -> Floats:
    """(d - 1, d), of 0 and 1: the single-linkage clusters of the series, by the strength of their links."""
    strengths, group, clusters = np.abs(matrix) + np.abs(matrix.T), np.arange(len(matrix)), []
    for a, b in zip(*np.divmod(np.argsort(-strengths, axis=None, kind="stable"), len(matrix)), strict=True):
        if group[a] != group[b]:
            group[group == group[b]] = group[a]
            clusters.append(group == group[a])
    return np.array(clusters, dtype=np.float64)


def _composed(values: Floats, vectors: Floats, changed: Floats) -> Floats:
    """Real matrices with other eigenvalues (r, d). Of a conjugate pair, only the upper one is read."""
    composed: Floats = ((vectors * (changed * (1 + np.sign(values.imag)))[:, None]) @ np.linalg.pinv(vectors)).real
    return composed


def started(model: Subsampled, moments: Moments, rng: Generator) -> Minima:
    """The minima nearest to the roots of the VAR's matrix, and to some guesses."""
    rough, d = GmmObjective(model, moments.informative), moments.series
    if model.factor == 1:
        return rough.minimized(rough.points(moments.coefficients[None, :, :d]))
    return _minimized(rough, np.concatenate([_best_roots(model, moments, rng), _guesses(d, rng)]), ROOTS_KEPT, 6)


def hopped(minima: Minima, factor: int, rng: Generator) -> Minima:
    """Basin hopping: these minima, with those that hops from the best lead to for as long as they gain."""
    d, moved = minima.objective.moments.series, True
    chances = _CHANCES * (d >= MANY_SERIES)
    for _ in range(ROOT_HOPS * (factor > 1)):
        starts, worthwhile = [hops(minima.matrices[0], factor)] if moved else [], 1.0
        if _misfits(minima):
            starts, worthwhile = [*starts, _guesses(d, rng)], max(0.01 * minima.cost, 1)
        found = _minimized(minima.objective, np.concatenate(starts), ROOTS_KEPT // 2, 4)
        moved, minima = found.cost <= minima.cost - worthwhile, minima.joined(found)
        if not moved:
            if not (chances and _misfits(minima)):
                break
            chances -= 1
    return minima


def _misfits(minima: Minima) -> bool:
    """Whether even the best fit is plainly bad."""
    moments = minima.objective.moments
    return bool(minima.cost > 1.5 * (moments.series**2 + len(moments.cumulants) - minima.points.shape[1]))


def few_roots(model: Subsampled, moments: Moments, rng: Generator) -> bool:
    """Whether the covariances can single out a few roots of A^k.

    Two equal eigenvalues give the roots two dimensions, and each pair of series gives one equation. Sampling noise
    alone parts equal eigenvalues a little.
    """
    values = np.linalg.eigvals(_powers(model, moments, 200, rng))
    first, second = np.triu_indices(moments.series, 1)
    distances = np.sort(np.abs(values[:, first] - values[:, second]), axis=1)
    return 2 * int(np.count_nonzero(distances[0] < 4 * distances.std(axis=0))) <= len(first)


def _minimized(objective: GmmObjective, matrices: Floats, kept: int, steps: int) -> Minima:
    """A few steps from every start, and then all the way from the best."""
    points = objective.points(_shrunk(1.0, matrices * objective.model.free))
    if objective.moments.series >= MANY_SERIES:
        begun = replace(objective, moments=objective.moments.second_order).minimized(points, 3 * steps, 0.5)
    else:
        begun = objective.minimized(points, steps)
    return objective.minimized(begun.points[distinct(begun.matrices, kept)])


def _best_roots(model: Subsampled, moments: Moments, rng: Generator) -> Floats:
    """Roots of the VAR's matrix, and of redraws of it, since noise merges and splits eigenvalues."""
    roots = np.concatenate(
        [real_roots(power, model.factor, rng) for power in _powers(model, moments, ROOT_REDRAWS, rng)]
    )
    roots, second = _shrunk(1.0, roots * model.free), GmmObjective(model, moments.second_order)
    roots = roots[np.argsort(second.costs(second.points(roots)), kind="stable")]
    return roots[distinct(roots, ROOT_STARTS, 0.2)]


def _guesses(d: int, rng: Generator) -> Floats:
    """Starts that owe nothing to the eigenvectors, which are poorly known when the eigenvalues are crowded."""
    count = max(ROOT_STARTS, 2 * d)
    own = 0.6 * rng.choice([-1, 1], (count, 1, d)) * np.eye(d)
    return _shrunk(0.8, own + rng.standard_normal((count, d, d)) * (0.05 if d >= MANY_SERIES else 0.5))


def _shrunk(radius: float, matrices: Floats) -> Floats:
    """The matrices, shrunk until no eigenvalue exceeds the radius and no entry is huge."""
    sizes = np.maximum(np.abs(np.linalg.eigvals(matrices)).max(axis=1), np.abs(matrices).max(axis=(1, 2)) / 20)
    held: Floats = matrices / np.maximum(sizes / radius, 1)[:, None, None]
    return held


def _powers(model: Subsampled, moments: Moments, count: int, rng: Generator) -> Floats:
    """(count, d, d): an estimate of A^k and redraws of it."""
    coefficients = moments.redrawn(count, rng)
    if not isinstance(model, Aggregated):
        return coefficients
    # In a VAR of means, each impulse response after the first is A^k times the one before.
    first, second, third = np.split(coefficients, moments.lags, axis=2)[:3]
    then = first @ first + second
    last = first @ then + second @ first + third
    powers: Floats = np.concatenate([then, last], axis=2) @ np.linalg.pinv(np.concatenate([first, then], axis=2))
    return powers


@dataclass(frozen=True, eq=False)
class Subsampling:
    factor: int
    fit: SolutionSet
    tried: dict[int, SolutionSet]
    held_out: dict[int, float]
    """For each factor, if it was cross-validated: the log-likelihood of all rows, each under a fit without it."""
    alternatives: tuple[int, ...]
    """Other factors that fit about as well."""
    determined: bool
    """False where Gaussian noise leaves a continuum of roots."""


def subsampling(
    models: Sequence[Subsampled], moments: Moments, steps: Floats, cross_validate: bool, rng: Generator
) -> Subsampling:
    """Choose among models of rising factor. `steps` (rows, 2, d) has each row and the row before it, centred.

    All factors have equally many parameters, so their costs compare as they are.
    """
    searched = _searched(models, moments, rng)
    reach = min(minima.reach for minima in searched.values())
    # A factor that is out of the running needs only its misfit.
    tried = {k: minima.finished() if minima.cost < reach else minima.finished(1) for k, minima in searched.items()}
    likelihoods = {model.factor: MixtureLikelihood(model, steps[:, 1], steps[:, 0]) for model in models}
    scores = {k: held_out(fit, likelihoods[k]) for k, fit in tried.items() if cross_validate}
    costs = {k: -2 * scores[k] if cross_validate else fit.cost for k, fit in tried.items()}
    close = [k for k, cost in costs.items() if cost < min(costs.values()) + _ALTERNATIVE]
    factor = next(k for k in close if k == 1 or costs[k] < min(costs.values()) + _TIE)
    fit = _refined(tried[factor], likelihoods[factor], moments)
    model = likelihoods[factor].model
    determined = factor == 1 or not moments.gaussian or (fit.sharp and few_roots(model, moments, rng))
    return Subsampling(factor, fit, tried, scores, tuple(k for k in close if k != factor), determined)


def as_means(fit: SolutionSet, factor: int, moments: Moments, rng: Generator) -> SolutionSet | None:
    """The model of means, if it fits, and about as well as the subsampled `fit` does. `moments` has several lags."""
    for matched in (moments.second_order, moments):  # The first is far cheaper, and usually settles it.
        first = started(Aggregated(fit.model.free, factor), matched, rng)
        if moments.series >= MANY_SERIES and first.cost > _FAR_OFF * first.objective.df:
            return None
        means, own = hopped(first, factor, rng).finished(), GmmObjective(fit.model, matched, fine=True)
        if not means.fits or means.cost > own.minimized(own.point_of(fit.best)).cost + _ALTERNATIVE:
            return None
    return means


def _searched(models: Sequence[Subsampled], moments: Moments, rng: Generator) -> dict[int, Minima]:
    """By rising factor. Hops are dear with many series, so once a factor fits, those that start far off get none."""
    found: dict[int, Minima] = {}

    def finish(factor: int, first: Minima) -> None:
        progress.report("trying factors", len(found) / len(models))
        fitting = (each for each in found.values() if chi_square_p(each.cost, each.objective.df) > _GOOD_FIT)
        beaten = moments.series >= MANY_SERIES and any(first.cost > minima.reach for minima in fitting)
        found[factor] = first if beaten else hopped(first, factor, rng)

    usual = {model.factor: started(model, moments, rng) for model in models if model.factor <= _ALWAYS_TRIED}
    for factor in sorted(usual, key=lambda k: usual[k].cost):
        finish(factor, usual[factor])
    for model in models[len(usual) :]:
        best = min(found, key=lambda k: found[k].cost, default=model.factor)
        if model.factor > MOST_IN_TURN or model.factor <= best + 2:
            finish(model.factor, started(model, moments, rng))
    return dict(sorted(found.items()))


def _refined(fit: SolutionSet, likelihood: MixtureLikelihood, moments: Moments) -> SolutionSet:
    """The chosen factor's answer: sharpened by the likelihood, or else with honest errors; and with both signs."""
    model = likelihood.model
    if not isinstance(model, Aggregated):
        fit = polished(fit, likelihood, moments)
    if model.factor > 1 and not fit.polished and moments.series < MANY_SERIES:
        fine = GmmObjective(model, moments.informative, fine=True)
        fit = replace(fit, solutions=tuple(fine.probed(solution) for solution in fit.solutions))
    return _with_mirrors(fit) if model.sign_blind and not moments.skewed else fit


def _with_mirrors(fit: SolutionSet) -> SolutionSet:
    """A and -A for each solution. The one under which series tend to keep their sign comes first."""
    both = [
        replace(solution, matrix=sign * solution.matrix + 0.0)
        for solution in fit.solutions
        for sign in ((1, -1) if np.trace(solution.matrix) >= 0 else (-1, 1))
    ]
    return replace(fit, solutions=unlike(both))
