"""The test of an edge's direction for each method: the default rule, ANM, PNL and IGCI."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats
from causalcli.commands.orient.results import FittedWay, PairPicture
from causalcli.errors import InputError, listed
from causalcli.methods.functional.direction import NO_EVIDENCE, DirectionResult, Verdict, arrow, tested
from causalcli.methods.functional.mechanism import fit_additive, fit_linear, smoother_for
from causalcli.methods.functional.pair import Pair, canonical, piled, prepared, strays
from causalcli.methods.functional.pair_rule import (
    ADDITIVE,
    LINEAR,
    LOCATION_SCALE,
    MODELS,
    POST_NONLINEAR,
    GaussianCopula,
    log_odds_of,
    weigh,
)
from causalcli.stats.entropy import spacing_entropy, spread_ties
from causalcli.stats.kernels import hsic, standardized_column

_NOISE_FREE = 0.08
"""A relation counts as invertible and nearly free of noise if a row's two ranks differ by this share on average."""

_FIRST_ROWS = 3000
"""Enough for most pairs. The rest are read only where these hint at a direction without deciding it."""
_HINT = 0.8

_MOST_POINTS = 3000
_FEWEST_POINTS = 10
_CLASSES = {"anm": ADDITIVE, "igci": ADDITIVE, "pnl": POST_NONLINEAR, "lingam": LINEAR, "ica-lingam": LINEAR}
"""What a method's picture shows where no class has won. The others show the widest that keeps the data's scale."""


class _Tested(NamedTuple):
    entropy: float
    hsic: float
    p_value: float


def additive_noise(pair: Pair) -> DirectionResult:
    """Hoyer et al. (2009): regress each way, and test with HSIC whether the residual is independent of the cause."""
    forward, backward = (_fit_and_test(ADDITIVE, *way, pair.given) for way in pair.ways())
    log_odds = math.log(max(backward.hsic, 1e-12) / max(forward.hsic, 1e-12))
    return DirectionResult(_verdict(pair, log_odds, forward, backward), log_odds, ADDITIVE)


def post_nonlinear(pair: Pair) -> DirectionResult:
    """Zhang and Hyvärinen (2009): the same, after undoing the likeliest rising distortion of the effect."""
    forward, backward = (_fit_and_test(POST_NONLINEAR, *way, pair.given) for way in pair.ways())
    log_odds = log_odds_of(backward.entropy - forward.entropy, len(pair.a))
    return DirectionResult(_verdict(pair, log_odds, forward, backward), log_odds, POST_NONLINEAR)


def _fit_and_test(model: str, cause: Floats, effect: Floats, given: Floats) -> _Tested:
    first = (MODELS[model] if given.size else fit_linear)(given, cause)
    second = MODELS[model](np.c_[cause, given], effect)
    return _Tested(first.cost + second.cost, *hsic(first.noise, second.noise))


def _verdict(pair: Pair, log_odds: float, forward: _Tested, backward: _Tested) -> Verdict:
    verdict, copula = tested(log_odds, forward.p_value, backward.p_value), GaussianCopula(pair)
    advantage = copula.entropy - (forward if log_odds > 0 else backward).entropy
    return verdict if verdict == "neither" or advantage > copula.chance else "both"


def information_geometric(pair: Pair) -> DirectionResult:
    """Daniušis et al. (2010): a curve chosen without regard to its input leaves the output further from uniform.

    That holds for an invertible curve with next to no noise, and says nothing of a straight line.
    """
    rows = len(pair.a)
    smoother = smoother_for(pair.given)
    a, b = (standardized_column(column - smoother.fit(column).values) for column in (pair.a, pair.b))
    gap = _evenness(a) - _evenness(b)
    log_odds = log_odds_of(gap / 2, rows)
    a_ranks, b_ranks = np.array([a, b if a @ b > 0 else -b]).argsort().argsort()
    if np.abs(a_ranks - b_ranks).mean() > _NOISE_FREE * rows:
        return DirectionResult("both", log_odds / 10, "igci")
    nonlinear_terms = all(
        fit_linear(x[:, None], y).cost - fit_additive(x[:, None], y).cost > 0.2 for x, y in ((a, b), (b, a))
    )
    return DirectionResult(
        arrow(gap) if nonlinear_terms and abs(gap) > 1.5 / math.sqrt(rows) else "both", log_odds, "igci"
    )


def information_geometric_guess(columns: Floats) -> float:
    """The paper's own estimate for two columns (n, 2), positive if the first is the cause.

    It takes every row as it is, and skips the gaps of zero between neighbours. So stray rows and ties sway it, which
    makes it a guess and no ground for an arrow.
    """
    gaps = np.diff(np.sort(columns, axis=0), axis=0) / np.ptp(columns, axis=0)
    first, second = np.log(np.where(gaps > 0, gaps, 1)).mean(axis=0)
    return float(first - second)


def _evenness(column: Floats) -> float:
    """The entropy of a column scaled to [0, 1]: 0 if it is uniform, and otherwise less."""
    return float(spacing_entropy(column / (np.ptp(column) or 1)))


@dataclass(frozen=True)
class DirectionTest:
    """A rule, with what every rule needs around it: swapping a and b mirrors the result, and units do not matter."""

    rule: Callable[[Pair], DirectionResult]
    guess: Callable[[Floats], float] | None = None
    """Sets the side that a pair without parents leans to, from its columns (n, 2) with every row and tie left in."""

    def __call__(
        self, a: Floats, b: Floats, a_parents: Floats, b_parents: Floats, rng: np.random.Generator
    ) -> DirectionResult:
        """Judge the edge between a and b, of shape (n,), whose other parents have shapes (n, j) and (n, k).

        Rows must be complete and in random order. Both variables are fitted on the parents of either: the two
        directions then imply the same independences, and only the form of the mechanism can part them.
        """
        if len(a) == 0:
            return NO_EVIDENCE
        columns, order = canonical(a, b, np.column_stack([a_parents, b_parents]))
        if order == 0:
            return NO_EVIDENCE
        direction_result = self._around_piles(columns[:_FIRST_ROWS], rng)
        if direction_result.verdict == "both" and abs(direction_result.log_odds) > _HINT and len(a) > 1.5 * _FIRST_ROWS:
            direction_result = self._around_piles(columns, rng)
        if self.guess and columns.shape[1] == 2 and direction_result.log_odds and (side := self.guess(columns)):
            verdict = direction_result.verdict if direction_result.verdict == arrow(side) else "both"
            direction_result = DirectionResult(
                verdict, math.copysign(direction_result.log_odds, side), direction_result.model
            )
        return direction_result if order > 0 else direction_result.mirrored()

    def _around_piles(self, columns: Floats, rng: np.random.Generator) -> DirectionResult:
        """A pile of equal values passes for a cause, and leaving it out selects rows: an arrow must survive both."""
        whole = prepared(columns, rng)
        if whole is None:
            return NO_EVIDENCE
        pile = piled(columns[:, :2])
        rest = prepared(columns[~pile], rng) if pile.any() else None
        if rest is None:
            return self._unless_coarse(whole)
        direction_result = self._unless_coarse(rest)
        if direction_result.verdict == "both" or (verdict := self.rule(whole).verdict) == direction_result.verdict:
            return direction_result
        return DirectionResult(
            "both" if verdict == "both" else "neither", direction_result.log_odds / 2, direction_result.model
        )

    def _unless_coarse(self, pair: Pair) -> DirectionResult:
        """A column of few values loses as the effect whatever the truth, so its win as the cause says little."""
        direction_result = self.rule(pair)
        return (
            replace(direction_result, verdict="both", log_odds=direction_result.log_odds / 10)
            if pair.coarse
            else direction_result
        )


DIRECTION_TESTS = {
    "auto": DirectionTest(weigh),
    "anm": DirectionTest(additive_noise),
    "pnl": DirectionTest(post_nonlinear),
    "igci": DirectionTest(information_geometric, information_geometric_guess),
}


def pair_picture(
    a: Floats,
    b: Floats,
    names: tuple[str, str],
    method: str,
    rng: np.random.Generator,
    direction_result: DirectionResult,
) -> PairPicture:
    """Fit both directions by the class of mechanism behind the `direction_result`. Stray rows are left out.

    Shapes: (n,), complete and in random order.
    """
    points = np.column_stack([a, b])[:_MOST_POINTS]
    points = points[~strays(points)] if len(points) >= _FEWEST_POINTS else points
    if len(points) < _FEWEST_POINTS or not np.ptp(points, axis=0).all():
        raise InputError(
            f"To plot {listed(names)}, both must vary over {_FEWEST_POINTS} rows or more. Leave out --plot."
        )
    model = direction_result.model if direction_result.model in MODELS else _CLASSES.get(method, LOCATION_SCALE)
    forward, backward = _fitted(points, names, model, rng), _fitted(points[:, ::-1], names[::-1], model, rng)
    return PairPicture(
        forward, backward, direction_result.verdict, direction_result.model, direction_result.confidence, len(a)
    )


def _fitted(points: Floats, names: tuple[str, str], model: str, rng: np.random.Generator) -> FittedWay:
    cause, effect = points[np.argsort(points[:, 0], kind="stable")].T
    untied = spread_ties(effect, rng.random(len(effect)))
    mechanism = MODELS[model](standardized_column(cause)[:, None], standardized_column(untied))
    curve, low, high = (
        untied.mean() + untied.std() * mechanism.effect_at(level)
        for level in np.quantile(mechanism.noise, [0.5, 0.05, 0.95])
    )
    return FittedWay(*names, cause, effect, curve, low, high, standardized_column(mechanism.noise))
