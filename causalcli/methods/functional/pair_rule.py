"""The direction of one edge between numbers: the default rule, ANM, PNL and IGCI.

A direction's cost is the joint entropy that its fit implies, in nats per row. Up to a constant that both directions
share, this is the mutual information of cause and noise, so a column earns nothing for being Gaussian.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats
from causalcli.limits import PAIR_FIRST_ROWS
from causalcli.methods.functional.direction import (
    ADDITIVE,
    LINEAR,
    LOCATION_SCALE,
    NO_EVIDENCE,
    POST_NONLINEAR,
    DirectionResult,
    arrow,
    log_odds_of,
    tested,
)
from causalcli.methods.functional.pair import MODELS, Pair, canonical, fit_additive, fit_linear, prepared
from causalcli.stats.basis import Smoother, normal_scores
from causalcli.stats.entropy import spacing_entropy
from causalcli.stats.kernels import hsic
from causalcli.stats.residuals import Dependence, dependence

STAGES = ((LINEAR,), (ADDITIVE, LOCATION_SCALE), (POST_NONLINEAR,))
DECIDED = math.log(9)
"""The log odds that an arrow needs."""
INDEPENDENT = 2.33
"""The normal score below which noise passes as independent: a test at the 1% level."""
MARGIN = 0.03
"""A hidden common cause bends the regression too, which favours one side by up to about this much."""
DISTORTION = 0.1
"""The penalty of the post-nonlinear class, which can mimic the reverse of any rising mechanism."""
GUESS = 0.2
"""The log odds of a lead that the copula explains away. They only break the tie."""
_NOISE_FREE = 0.08
"""A relation counts as invertible and nearly free of noise if a row's two ranks differ by this share on average."""


@dataclass(frozen=True)
class Fit:
    """One direction under one class of mechanism, which also fits the cause to the other parents."""

    model: str
    cost: float
    noises: tuple[Floats, Floats]
    """Of cause and effect."""

    @cached_property
    def left(self) -> Dependence:
        model = self.model
        return dependence(*self.noises, "line" if model == LINEAR else "curve" if model == ADDITIVE else "spread")


def both_ways(pair: Pair, model: str) -> list[Fit]:
    """The fits of a -> b and of b -> a."""
    fits = []
    for cause, effect in pair.directions():
        first = (MODELS[model] if pair.given.size else fit_linear)(pair.given, cause)
        second = MODELS[model](np.column_stack([cause, pair.given]), effect)
        fits.append(Fit(model, first.cost + second.cost, (first.noise, second.noise)))
    return fits


def copula_cost(pair: Pair) -> float:
    """The cost of a Gaussian copula, whether the other parents act before or after its distortions.

    Linear Gaussian variables have no direction, but a distortion can feign one: a log-normal effect, say, has additive
    noise only in reverse. So a mechanism is evidence only as far as it does better than this.
    """
    smoother, columns = Smoother(pair.given), np.array([pair.a, pair.b])

    def unexplained(rows: Floats) -> tuple[Floats, float]:
        curves = [smoother.fit(row) for row in rows]
        return rows - [curve.values for curve in curves], sum(curve.df + 1 for curve in curves) / len(pair.a)

    def entropy(rows: Floats, scores: Floats, left: Floats) -> float:
        shrinkage = np.linalg.det(np.cov(left)) / scores.var(axis=1, ddof=1).prod()
        return float(spacing_entropy(rows).sum() + math.log(max(shrinkage, 1e-30)) / 2)

    scores = np.apply_along_axis(normal_scores, 1, columns)
    left, penalty = unexplained(scores)
    before = entropy(columns, scores, left) + penalty
    if not pair.given.size:
        return before
    left, penalty = unexplained(columns)
    scores = np.apply_along_axis(normal_scores, 1, left)
    return min(before, entropy(left, scores, scores) + penalty)


class Comparison(NamedTuple):
    """All that the default rule weighs."""

    lead: float
    """The cost of b -> a less that of a -> b, each under its best class."""
    advantage: float
    """The copula's cost less the winner's."""
    model: str
    """The simplest class that leaves independent noise in the winning direction, or else the cheapest."""
    left: Dependence

    def result(self, pair: Pair) -> DirectionResult:
        """The cheaper direction wins. Its lead counts for less where ties or dependent noise show a misfit."""
        lead, advantage, model, left = self
        log_odds, passes = _calibrated(pair, lead, advantage, left.excess), left.score < INDEPENDENT
        if abs(log_odds) > DECIDED and ((passes and model == LINEAR) or min(abs(lead), advantage) > MARGIN):
            return DirectionResult(arrow(lead), log_odds, model)
        return DirectionResult("neither" if _clear(pair, advantage) and not passes else "both", log_odds, model)


def compare(pair: Pair) -> Comparison:
    """Fit ever wider classes both ways, until the cheaper direction has independent additive noise."""
    fits: list[list[Fit]] = []
    for models in STAGES:
        fits += [both_ways(pair, model) for model in models]
        costs = np.array([[fit.cost + DISTORTION * (fit.model == POST_NONLINEAR) for fit in both] for both in fits])
        cheapest, side = np.unravel_index(costs.argmin(), costs.shape)
        winner = next((both[side] for both in fits if both[side].left.score < INDEPENDENT), fits[cheapest][side])
        if winner.model in (LINEAR, ADDITIVE) and winner.left.score < INDEPENDENT:
            break
    forward, backward = costs.min(axis=0).tolist()
    return Comparison(backward - forward, copula_cost(pair) - min(forward, backward), winner.model, winner.left)


def _calibrated(pair: Pair, lead: float, advantage: float, misfit: float = 0) -> float:
    whole, beyond = (log_odds_of(gap, len(pair.a), pair.ties + misfit) for gap in (abs(lead), advantage))
    return math.copysign(min(whole, max(beyond, GUESS)), lead)


def _clear(pair: Pair, lead: float) -> bool:
    return log_odds_of(lead, len(pair.a), pair.ties) > DECIDED


def by_independence(model: str, pair: Pair) -> DirectionResult:
    """Fit one class each way, and test with HSIC whether the noise is independent of the cause.

    ANM (Hoyer et al. 2009) favours the smaller HSIC, and PNL (Zhang and Hyvärinen 2009) the larger likelihood.
    """
    forward, backward = both_ways(pair, model)
    (forward_hsic, forward_p), (backward_hsic, backward_p) = hsic(*forward.noises), hsic(*backward.noises)
    lead = backward.cost - forward.cost
    lead = math.copysign(lead, backward_hsic - forward_hsic) if model == ADDITIVE else lead
    verdict, advantage = tested(lead, forward_p, backward_p), copula_cost(pair) - (forward, backward)[lead < 0].cost
    shown = verdict == "neither" or _clear(pair, advantage)
    return DirectionResult(verdict if shown else "both", _calibrated(pair, lead, advantage), model)


def information_geometric(pair: Pair) -> DirectionResult:
    """Daniušis et al. (2010): a curve chosen without regard to its input leaves the output further from uniform.

    That holds for an invertible curve with next to no noise, and says nothing of a straight line. The guess is the
    paper's estimate, from the gaps between neighbours. Ties and outliers sway it, so an arrow needs a steadier one too.
    """
    smoother = Smoother(pair.given)
    a, b = left = np.array([column - smoother.fit(column).values for column in (pair.a, pair.b)])
    columns = left if pair.given.size else pair.as_given.T
    gaps = np.diff(np.sort(columns)) / np.ptp(columns, axis=1, keepdims=True)
    guess = -np.diff(np.log(np.where(gaps > 0, gaps, 1)).mean(axis=1))[0]
    lead = -np.diff(spacing_entropy(left) - np.log(np.ptp(left, axis=1)))[0] / 2
    a_ranks, b_ranks = np.array([a, b if a @ b > 0 else -b]).argsort().argsort()
    applies = np.abs(a_ranks - b_ranks).mean() < _NOISE_FREE * len(a) and all(
        fit_linear(x[:, None], y).cost - fit_additive(x[:, None], y).cost > 0.2 for x, y in ((a, b), (b, a))
    )
    log_odds = _calibrated(pair, math.copysign(lead, guess), math.inf if applies and lead * guess > 0 else 0)
    return DirectionResult(arrow(guess) if abs(log_odds) > DECIDED else "both", log_odds, "igci")


RULES: dict[str, Callable[[Pair], DirectionResult]] = {
    "auto": lambda pair: compare(pair).result(pair),
    "anm": partial(by_independence, ADDITIVE),
    "pnl": partial(by_independence, POST_NONLINEAR),
    "igci": information_geometric,
}


def direction_test(a: Floats, b: Floats, parents: Floats, method: str = "auto") -> DirectionResult:
    """Test the edge between a and b (n,), given the other parents of either (n, k). Rows are complete and shuffled.

    Both variables are fitted on all of those parents: the two directions then imply the same independences, and only
    the form of the mechanism can part them. Swapping a and b mirrors the result, and units do not matter.
    """
    if len(a) == 0:
        return NO_EVIDENCE
    columns, swapped = canonical(a, b, parents)
    for rows in (PAIR_FIRST_ROWS, len(a)):
        pair = prepared(columns[:rows])
        result = NO_EVIDENCE if pair is None else RULES[method](pair)
        if result.verdict != "both" or abs(result.log_odds) < DECIDED / 2 or len(a) < 1.5 * rows:
            break
    return result.mirrored() if swapped else result
