"""The effects among observed series that hidden ones drive, and how many those are (Geiger et al. 2015)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats, Mask
from causalcli.limits import HIDDEN_SERIES, HIDDEN_STARTS, HIDDEN_STARTS_KEPT
from causalcli.methods.hidden_time.gmm import MARGIN, GmmObjective, Solution, SolutionSet, distinct
from causalcli.methods.hidden_time.models import Confounded, PlainVar
from causalcli.methods.hidden_time.moments import Moments
from causalcli.stats.distributions import chi_square_p

_FEEDBACK_LEVEL = 0.001
_ENOUGH = 0.02
"""A model that fits with this p-value leaves nothing for one more hidden series to explain."""


class Confounding(NamedTuple):
    chosen: SolutionSet
    tried: dict[tuple[int, int], SolutionSet]
    """By the number of hidden series and of lags. The last is the plain VAR of two lags or more."""
    alternative: SolutionSet | None
    """Where that and hidden series explain the data alike, the one that was not chosen."""


def confounding(moments: Moments, free: Mask, hidden: int | None, plain_lags: int, rng: Generator) -> Confounding:
    """`free` (d, d) has the effects among the observed series that may exist. `hidden` is chosen if it is None.

    `plain_lags` is the order that a plain VAR of these series needs.
    """

    def bic(fit: SolutionSet) -> float:
        return fit.cost + float(np.log(moments.rows)) * int(fit.model.free.sum())

    matched, lags = moments.informative, min(max(plain_lags, 2), moments.lags)
    best, longer, most = _plain(matched, free, 1), _plain(matched, free, lags), min(len(free), HIDDEN_SERIES)
    tried = {(0, 1): best}
    for count in range(1, most + 1) if hidden is None else [hidden] if hidden else []:
        if hidden is None and best.best.p_value > _ENOUGH:
            break
        progress.report("fitting hidden series", count / (most + 1))
        tried[count, 1] = with_hidden(matched, free, count, rng)
        if hidden is None and bic(tried[count, 1]) > bic(best):
            break
        best = tried[count, 1]
    tried[0, lags] = longer
    lead, plain = bic(longer) - bic(best), best is tried[0, 1]
    if hidden is None and lead < 0:
        return Confounding(longer, tried, best if lead > -MARGIN and not plain else None)
    as_good = lead < MARGIN or longer.cost - longer.best.df < best.cost - best.best.df + MARGIN
    return Confounding(best, tried, longer if as_good and not plain else None)


def _plain(moments: Moments, free: Mask, lags: int) -> SolutionSet:
    rough = GmmObjective(PlainVar(np.tile(free, lags)), moments)
    return rough.finished(rough.points(moments.coefficients[None, :, : lags * len(free)]))


def with_hidden(moments: Moments, observed: Mask, hidden: int, rng: Generator) -> SolutionSet:
    """Without feedback into the hidden series, unless it fits much better with."""
    d = len(observed)
    free = np.pad(observed, (0, hidden), constant_values=True)
    with_feedback, starts = Confounded(free.copy()), _starts(moments, hidden, rng)
    free[d:, :d] = False
    one_way = _searched(Confounded(free), moments, starts)
    starts[0] = one_way.best.matrix
    two_way = _searched(with_feedback, moments, starts)
    fit = two_way if chi_square_p(one_way.cost - two_way.cost, d * hidden) < _FEEDBACK_LEVEL else one_way
    return replace(fit, solutions=tuple(map(_normalized, fit.solutions)))


def _starts(moments: Moments, hidden: int, rng: Generator) -> Floats:
    """Hidden series show in the later lags, whose columns lie in the span of C."""
    d, count = moments.series, HIDDEN_STARTS
    directions = np.linalg.svd(moments.coefficients[:, d:], full_matrices=False)[0][:, :hidden]
    loadings = directions * rng.uniform(0.4, 1.0, (count, 1, hidden)) + rng.normal(0, 0.15, (count, d, hidden))
    own = np.eye(hidden) * rng.uniform(-0.9, 0.9, (count, 1, hidden))
    direct = moments.coefficients[:, :d] - loadings @ own @ loadings.mT @ moments.whitening @ moments.whitening
    return np.block([[direct, loadings], [np.zeros((count, hidden, d)), own]])


def _searched(model: Confounded, moments: Moments, starts: Floats) -> SolutionSet:
    """Second moments first, which are cheap. They leave the hidden series free to rotate; cumulants fix them."""
    second, rough, d = GmmObjective(model, moments.second_order), GmmObjective(model, moments), moments.series
    points, _ = second.minimized(second.points(starts), 8)
    points, costs = second.minimized(points[: 2 * HIDDEN_STARTS_KEPT], 25, 0.1)
    points = points[costs < 1.5 * costs[0] + 5 * MARGIN]
    points = points[distinct(model.matrices(points)[:, :d], HIDDEN_STARTS_KEPT)]
    return rough.finished(rough.minimized(points, 20, 0.1)[0])


def _normalized(solution: Solution) -> Solution:
    """The order and signs of hidden series mean nothing: put the strongest first, with its largest effect positive."""
    d = len(solution.scales)
    loadings = solution.matrix[:d, d:]
    signs = np.r_[np.ones(d), np.copysign(1, loadings.max(axis=0) + loadings.min(axis=0))]
    order = np.r_[np.arange(d), d + np.argsort(-(loadings**2).sum(axis=0), kind="stable")]
    matrix, square = solution.matrix * signs * signs[:, None], np.ix_(order, order)
    return replace(solution, matrix=matrix[square], errors=solution.errors[square])
