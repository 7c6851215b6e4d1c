"""The transition matrix behind every k-th step of a linear system, or behind means of k steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats
from causalcli.methods.hidden_time.answer import Answer, unlike
from causalcli.methods.hidden_time.descent import Minima, levenberg_marquardt
from causalcli.methods.hidden_time.likelihood import Likelihood
from causalcli.methods.hidden_time.matching import Matching
from causalcli.methods.hidden_time.models import Aggregated, Subsampled
from causalcli.methods.hidden_time.moments import Moments
from causalcli.methods.hidden_time.polish import held_out, polished
from causalcli.methods.hidden_time.root_search import MANY_SERIES, few_roots, hopped, started
from causalcli.methods.hidden_time.uncertainty import answer_of, probed
from causalcli.stats.tails import chi_square_p

_ALWAYS_TRIED = 4
MOST_IN_TURN = 8
"""Between these two, a factor is tried only if one of the two before it fits best so far. A negative eigenvalue
makes a factor resemble the next but one more than the next."""
_GOOD_FIT = 0.01
_FAR_OFF = 10
"""Times the degrees of freedom: a start for a rival model that is not worth dear hops."""
_TIE = 2.0
_RIVAL = 6.0
"""In cost: a likelihood ratio of 20."""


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
    searched = _searched(models, moments, rng)
    reach = min(minima.reach for minima in searched.values())
    # A factor that is out of the running needs only its misfit.
    tried = {k: answer_of(minima) if minima.cost < reach else answer_of(minima, 1) for k, minima in searched.items()}
    likelihoods = {model.factor: Likelihood(model, steps[:, 1], steps[:, 0]) for model in models}
    scores = {k: held_out(answer, likelihoods[k]) for k, answer in tried.items() if cross_validate}
    costs = {k: -2 * scores[k] if cross_validate else answer.cost for k, answer in tried.items()}
    close = [k for k, cost in costs.items() if cost < min(costs.values()) + _RIVAL]
    factor = next(k for k in close if k == 1 or costs[k] < min(costs.values()) + _TIE)
    answer = _refined(tried[factor], likelihoods[factor], moments)
    model = likelihoods[factor].model
    determined = factor == 1 or not moments.gaussian or (answer.sharp and few_roots(model, moments, rng))
    return Subsampling(factor, answer, tried, scores, tuple(k for k in close if k != factor), determined)


def as_means(answer: Answer, factor: int, moments: Moments, rng: Generator) -> Answer | None:
    """The model of means, if it fits, and about as well as the subsampled `answer` does. `moments` has several lags."""
    for matched in (moments.second_order, moments):  # The first is far cheaper, and usually settles it.
        first = started(Aggregated(answer.model.free, factor), matched, rng)
        if moments.series >= MANY_SERIES and first.cost > _FAR_OFF * first.matching.freedom:
            return None
        means, own = answer_of(hopped(first, factor, rng)), Matching(answer.model, matched, fine=True)
        if not means.fits or means.cost > levenberg_marquardt(own, own.point_of(answer.best)).cost + _RIVAL:
            return None
    return means


def _searched(models: Sequence[Subsampled], moments: Moments, rng: Generator) -> dict[int, Minima]:
    """By rising factor. Hops are dear with many series, so once a factor fits, those that start far off get none."""
    found: dict[int, Minima] = {}

    def finish(factor: int, first: Minima) -> None:
        progress.report("trying factors", len(found) / len(models))
        fitting = (each for each in found.values() if chi_square_p(each.cost, each.matching.freedom) > _GOOD_FIT)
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


def _refined(answer: Answer, likelihood: Likelihood, moments: Moments) -> Answer:
    """The chosen factor's answer: sharpened by the likelihood, or else with honest errors; and with both signs."""
    model = likelihood.model
    if not isinstance(model, Aggregated):
        answer = polished(answer, likelihood, moments)
    if model.factor > 1 and not answer.polished and moments.series < MANY_SERIES:
        fine = Matching(model, moments.informative, fine=True)
        answer = replace(answer, solutions=tuple(probed(fine, solution) for solution in answer.solutions))
    return _with_mirrors(answer) if model.sign_blind and not moments.skewed else answer


def _with_mirrors(answer: Answer) -> Answer:
    """A and -A for each solution. The one under which series tend to keep their sign comes first."""
    both = [
        replace(solution, matrix=sign * solution.matrix + 0.0)
        for solution in answer.solutions
        for sign in ((1, -1) if np.trace(solution.matrix) >= 0 else (-1, 1))
    ]
    return replace(answer, solutions=unlike(both))
