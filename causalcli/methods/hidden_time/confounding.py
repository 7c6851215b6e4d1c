"""The effects among observed series that hidden ones drive, and how many those are (Geiger et al. 2015)."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats, Mask
from causalcli.limits.hidden import HIDDEN_ROTATIONS, HIDDEN_SERIES, HIDDEN_STARTS, HIDDEN_STARTS_KEPT
from causalcli.methods.hidden_time.gmm import MARGIN, GmmObjective, Solution, SolutionSet, distinct
from causalcli.methods.hidden_time.models import Confounded, PlainVar
from causalcli.methods.hidden_time.moments import Moments
from causalcli.stats.distributions import chi_square_p

_FEEDBACK_LEVEL = 0.001
_ENOUGH = 0.02
"""A model whose second moments fit with this p-value leaves nothing for one more hidden series to explain."""


@dataclass(frozen=True, eq=False)
class Confounding:
    chosen: SolutionSet
    by_hidden: dict[int, SolutionSet]
    """Each number of hidden series that was tried."""
    longer: SolutionSet
    """The plain VAR of two lags or more, with independent noises."""
    alternative: SolutionSet | None
    """Where that and hidden series explain the data alike, the one that was not chosen."""

    @property
    def longer_lags(self) -> int:
        return int(self.longer.model.free.shape[1] // len(self.longer.model.free))


def confounding(moments: Moments, free: Mask, hidden: int | None, plain_lags: int, rng: Generator) -> Confounding:
    """`free` (d, d) has the effects among the observed series that may exist. `hidden` is chosen if it is None.

    `plain_lags` is the order that a plain VAR of these series needs.
    """
    matched = moments.informative
    by_hidden = {0: _plain(matched, free, 1)}
    longer = _plain(matched, free, min(max(plain_lags, 2), moments.lags))
    best, most = by_hidden[0], min(len(free), HIDDEN_SERIES)
    for count in range(1, most + 1) if hidden is None else [hidden] if hidden else []:
        if hidden is None and _explains(best, moments):
            break
        progress.report("fitting hidden series", count / (most + 1))
        by_hidden[count] = _with_hidden(matched, free, count, rng)
        if hidden is None and _bic(by_hidden[count], moments.rows) > _bic(best, moments.rows):
            break
        best = by_hidden[count]
    if best is by_hidden[0]:
        chosen = best if hidden == 0 else min(best, longer, key=lambda fit: _bic(fit, moments.rows))
        return Confounding(chosen, by_hidden, longer, None)
    lead = _bic(longer, moments.rows) - _bic(best, moments.rows)
    if hidden is None and lead < 0:
        return Confounding(longer, by_hidden, longer, best if lead > -MARGIN else None)
    as_good = lead < MARGIN or longer.cost - longer.best.df < best.cost - best.best.df + MARGIN
    return Confounding(best, by_hidden, longer, longer if as_good else None)


def _bic(fit: SolutionSet, rows: int) -> float:
    """Schwarz's criterion on the GMM objective."""
    return fit.cost + float(np.log(rows)) * int(fit.model.free.sum())


def _explains(fit: SolutionSet, moments: Moments) -> bool:
    second = GmmObjective(fit.model, moments.second_order, fine=True)
    solution = second.solution_at(second.minimized(second.point_of(fit.best)).points[0])
    return solution.p_value > _ENOUGH and fit.best.p_value > _ENOUGH / 100


def _plain(moments: Moments, free: Mask, lags: int) -> SolutionSet:
    rough = GmmObjective(PlainVar(np.tile(free, lags)), moments)
    return rough.minimized(rough.points(moments.coefficients[None, :, : lags * len(free)]), 2).finished()


def _with_hidden(moments: Moments, observed: Mask, hidden: int, rng: Generator) -> SolutionSet:
    """Without feedback into the hidden series, unless it fits much better with."""
    d = len(observed)
    free = np.ones((d + hidden,) * 2, dtype=bool)
    free[:d, :d] = observed
    with_feedback = Confounded(free.copy())
    free[d:, :d] = False
    starts = _starts(moments, hidden, rng)
    one_way = _searched(Confounded(free), moments, starts, rng)
    if one_way.cost < one_way.best.df / 2:
        return _normalized(one_way)
    starts[0] = one_way.best.matrix
    two_way = _searched(with_feedback, moments, starts, rng)
    return _normalized(two_way if chi_square_p(one_way.cost - two_way.cost, d * hidden) < _FEEDBACK_LEVEL else one_way)


def _starts(moments: Moments, hidden: int, rng: Generator) -> Floats:
    """Hidden series show in the later lags, whose columns lie in the span of C."""
    d = moments.series
    first, later = moments.coefficients[:, :d], moments.coefficients[:, d:]
    directions = np.linalg.svd(later, full_matrices=False)[0][:, :hidden]
    loadings = directions * rng.uniform(0.4, 1.0, (HIDDEN_STARTS, 1, hidden)) + rng.normal(
        0, 0.15, (HIDDEN_STARTS, d, hidden)
    )
    own = np.eye(hidden) * rng.uniform(-0.9, 0.9, (HIDDEN_STARTS, 1, hidden))
    direct = first - loadings @ own @ loadings.mT @ np.linalg.inv(moments.innovation)
    return np.block([[direct, loadings], [np.zeros((HIDDEN_STARTS, hidden, d)), own]])


def _searched(model: Confounded, moments: Moments, starts: Floats, rng: Generator) -> SolutionSet:
    """Second moments first, which are cheap. They leave the hidden series free to rotate; cumulants fix them."""
    second, rough = GmmObjective(model, moments.second_order), GmmObjective(model, moments)
    begun = second.minimized(second.points(starts), 8)
    _, points, costs = second.minimized(begun.points[: 2 * HIDDEN_STARTS_KEPT], 25, 0.1)
    d, (matrices, scales) = moments.series, second.parts(points[costs < 1.5 * costs[0] + 5 * MARGIN])
    kept = distinct(matrices[:, :d, :d], HIDDEN_STARTS_KEPT)
    matrices, scales, hidden = matrices[kept], scales[kept], len(model.free) - d
    if hidden > 1 and not moments.gaussian:
        rotations = np.tile(np.eye(d + hidden), (HIDDEN_ROTATIONS, 1, 1, 1))
        rotations[1:, 0, d:, d:] = np.linalg.qr(rng.standard_normal((HIDDEN_ROTATIONS - 1, hidden, hidden)))[0]
        matrices, scales = np.concatenate(rotations @ matrices @ rotations.mT), np.tile(scales, (HIDDEN_ROTATIONS, 1))
    begun = rough.minimized(rough.points(matrices, scales), 3)
    return rough.minimized(begun.points[:HIDDEN_STARTS_KEPT], 20, 0.1).finished()


def _normalized(fit: SolutionSet) -> SolutionSet:
    """The order and signs of hidden series mean nothing: put the strongest first, with its largest effect positive."""

    def tidy(solution: Solution) -> Solution:
        d = len(solution.scales)
        loadings = solution.matrix[:d, d:]
        largest = np.take_along_axis(loadings, np.abs(loadings).argmax(axis=0)[None], axis=0)[0]
        signs = np.r_[np.ones(d), np.where(largest < 0, -1, 1)]
        order = np.r_[np.arange(d), d + np.argsort(-(loadings**2).sum(axis=0), kind="stable")]
        cumulants = solution.cumulants * [signs, signs**2]
        matrix, square = solution.matrix * signs * signs[:, None], np.ix_(order, order)
        return replace(solution, matrix=matrix[square], errors=solution.errors[square], cumulants=cumulants[:, order])

    return replace(fit, solutions=tuple(map(tidy, fit.solutions)))
