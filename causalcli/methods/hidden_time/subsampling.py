"""The transition matrix behind every k-th step of a linear system, or behind means of k steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats
from causalcli.methods.hidden_time.answer import Answer, answer_of, unlike
from causalcli.methods.hidden_time.likelihood import Likelihood
from causalcli.methods.hidden_time.matching import Matching, distinct
from causalcli.methods.hidden_time.models import Aggregated, Subsampled
from causalcli.methods.hidden_time.moments import Moments
from causalcli.methods.hidden_time.polish import held_out, polished
from causalcli.methods.hidden_time.roots import hops, real_roots

_ALWAYS_TRIED = 4
MOST_IN_TURN = 8
"""Between these two, a factor is tried only if the one before it fits best so far."""
_TIE = 2.0
_RIVAL = 6.0
"""In cost: a likelihood ratio of 20."""
_REDRAWS = 20
_STARTS = 12
_KEPT = 8
_MOST_HOPS = 8
_CHANCES = 2
"""Rounds of fresh starts that may come to nothing while the fit is plainly bad."""
_MANY_SERIES = 6
"""From here on, second moments alone, which are far cheaper, can sift the starts."""


@dataclass(frozen=True, eq=False)
class Subsampling:
    factor: int
    answer: Answer
    tried: dict[int, Answer]
    held_out: dict[int, float]
    """For each factor, if it was cross-validated: the log-likelihood of all rows, each under a fit without it."""
    rivals: tuple[int, ...]
    """Other factors that fit about as well."""
    determined: bool
    """False where Gaussian noise leaves a continuum of roots."""


def subsampling(
    models: Sequence[Subsampled], moments: Moments, steps: Floats, cross_validate: bool, rng: Generator
) -> Subsampling:
    """Choose among models of rising factor. `steps` (rows, 2, d) has each row and the row before it, centred.

    All factors have equally many parameters, so their costs compare as they are.
    """
    tried: dict[int, Answer] = {}
    costs: dict[int, float] = {}
    scores: dict[int, float] = {}
    for model in models:
        k = model.factor
        if _ALWAYS_TRIED < k <= MOST_IN_TURN and tried and costs.get(k - 1) != min(costs.values()):
            continue
        progress.report("trying factors", len(tried) / len(models))
        tried[k] = at_factor(model, moments, rng)
        if cross_validate:
            scores[k] = held_out(tried[k], Likelihood(model, steps[:, 1], steps[:, 0]))
        costs[k] = -2 * scores[k] if cross_validate else tried[k].cost
    close = [k for k, cost in costs.items() if cost < min(costs.values()) + _RIVAL]
    factor = next(k for k in close if k == 1 or costs[k] < min(costs.values()) + _TIE)
    model, answer = next(model for model in models if model.factor == factor), tried[factor]
    if not isinstance(model, Aggregated):
        answer = polished(answer, Likelihood(model, steps[:, 1], steps[:, 0]), moments)
    if factor > 1 and not answer.polished and moments.series < _MANY_SERIES:
        fine = Matching(model, moments.second_order if moments.gaussian else moments, fine=True)
        answer = replace(answer, solutions=tuple(map(fine.probed, answer.solutions)))
    if model.sign_blind and not moments.skewed:
        answer = _with_mirrors(answer)
    determined = factor == 1 or not moments.gaussian or (answer.sharp and _few_roots(model, moments, rng))
    return Subsampling(factor, answer, tried, scores, tuple(k for k in close if k != factor), determined)


def at_factor(model: Subsampled, moments: Moments, rng: Generator) -> Answer:
    """The matrices that fit best for one factor."""
    rough, d = Matching(model, moments.second_order if moments.gaussian else moments), moments.series
    if model.factor == 1:
        return answer_of(rough, *rough.descend(rough.points(moments.coefficients[None, :, :d])))
    points, costs = _settled(rough, np.concatenate([_best_roots(model, moments, rng), _guesses(d, rng)]), _KEPT, 6)
    chances = _CHANCES * (d >= _MANY_SERIES)
    for _ in range(_MOST_HOPS):
        near = hops(rough.parts(points[:1])[0][0], model.factor)
        lost = costs[0] > 1.5 * (d * d + len(rough.moments.cumulants) - points.shape[1])
        hopped, lower = _settled(rough, np.r_[near, _guesses(d, rng)] if lost else near, _KEPT // 2, 4)
        gain, order = costs[0] - lower[0], np.argsort(np.r_[costs, lower], kind="stable")
        points, costs = np.r_[points, hopped][order], np.r_[costs, lower][order]
        if gain < 1:
            if not (lost and chances):
                break
            chances -= 1
    return answer_of(rough, points, costs)


def as_means(answer: Answer, factor: int, moments: Moments, rng: Generator) -> Answer | None:
    """The model of means, if it fits, and about as well as the subsampled `answer` does. `moments` has several lags."""
    for matched in (moments.second_order, moments):  # The first is far cheaper, and usually settles it.
        means, own = (
            at_factor(Aggregated(answer.model.free, factor), matched, rng),
            Matching(answer.model, matched, True),
        )
        _, costs = own.descend(own.points(answer.best.matrix[None], answer.best.scales[None]))
        if not means.fits or means.cost > costs[0] + _RIVAL:
            return None
    return means


def _settled(matching: Matching, matrices: Floats, kept: int, steps: int) -> tuple[Floats, Floats]:
    """A few steps from every start, and then all the way from the best."""
    points = matching.points(_held_to(1.0, matrices * matching.model.free))
    if matching.moments.series >= _MANY_SERIES:
        second = replace(matching, moments=matching.moments.second_order)
        points, _ = second.descend(points, 3 * steps, 0.5)
    else:
        points, _ = matching.descend(points, steps)
    return matching.descend(points[distinct(matching.parts(points)[0], kept)])


def _best_roots(model: Subsampled, moments: Moments, rng: Generator) -> Floats:
    """Roots of the VAR's matrix, and of redraws of it, since noise merges and splits eigenvalues."""
    roots = np.concatenate([real_roots(power, model.factor, rng) for power in _powers(model, moments, _REDRAWS, rng)])
    roots, second = _held_to(1.0, roots * model.free), Matching(model, moments.second_order)
    roots = roots[np.argsort(second.costs(second.points(roots)), kind="stable")]
    return roots[distinct(roots, _STARTS, 0.2)]


def _guesses(d: int, rng: Generator) -> Floats:
    """Starts that owe nothing to the eigenvectors, which are poorly known when the eigenvalues are crowded."""
    count = max(_STARTS, 2 * d)
    own = 0.6 * rng.choice([-1, 1], (count, 1, d)) * np.eye(d)
    return _held_to(0.8, own + rng.standard_normal((count, d, d)) * (0.05 if d >= _MANY_SERIES else 0.5))


def _held_to(radius: float, matrices: Floats) -> Floats:
    """The matrices, shrunk until no eigenvalue exceeds the radius and no entry is huge."""
    sizes = np.maximum(np.abs(np.linalg.eigvals(matrices)).max(axis=1), np.abs(matrices).max(axis=(1, 2)) / 20)
    held: Floats = matrices / np.maximum(sizes / radius, 1)[:, None, None]
    return held


def _powers(model: Subsampled, moments: Moments, count: int, rng: Generator) -> Floats:
    """(count, d, d): an estimate of A^k and redraws of it."""
    coefficients = moments.redrawn(count, rng)
    if not isinstance(model, Aggregated):
        return coefficients
    # In a VAR of means, each response to an innovation after the first is A^k times the one before.
    first, second, third = np.split(coefficients, moments.lags, axis=2)[:3]
    then = first @ first + second
    last = first @ then + second @ first + third
    powers: Floats = np.concatenate([then, last], axis=2) @ np.linalg.pinv(np.concatenate([first, then], axis=2))
    return powers


def _few_roots(model: Subsampled, moments: Moments, rng: Generator) -> bool:
    """Whether the covariances can single out a few roots of A^k.

    Two equal eigenvalues give the roots two dimensions, and each pair of series gives one equation. Sampling noise
    alone parts equal eigenvalues a little.
    """
    values = np.linalg.eigvals(_powers(model, moments, 200, rng))
    first, second = np.triu_indices(moments.series, 1)
    gaps = np.sort(np.abs(values[:, first] - values[:, second]), axis=1)
    return 2 * int(np.count_nonzero(gaps[0] < 4 * gaps.std(axis=0))) <= len(first)


def _with_mirrors(answer: Answer) -> Answer:
    """A and -A for each solution. The one under which series tend to keep their sign comes first."""
    both = [
        replace(solution, matrix=sign * solution.matrix + 0.0)
        for solution in answer.solutions
        for sign in ((1, -1) if np.trace(solution.matrix) >= 0 else (-1, 1))
    ]
    return replace(answer, solutions=unlike(both))
