"""The test of an edge's direction for each method: the default rule, ANM, PNL, IGCI and the discrete ANM."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import permutations
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.limits.functional import DISCRETE_ANM_LEVELS, DISCRETE_ANM_PERMUTED_LEVELS, PAIR_FIRST_ROWS
from causalcli.methods.functional.direction import (
    ADDITIVE,
    NO_EVIDENCE,
    POST_NONLINEAR,
    UNFITTED,
    DirectionResult,
    Verdict,
    arrow,
    tested,
)
from causalcli.methods.functional.pair import (
    MODELS,
    Pair,
    at_point_mass,
    canonical,
    fit_additive,
    fit_linear,
    latent_scores,
    prepared,
    smoother_for,
)
from causalcli.methods.functional.pair_rule import GaussianCopula, default_rule, log_odds_of
from causalcli.stats.contingency import Tables, pearson
from causalcli.stats.entropy import spacing_entropy
from causalcli.stats.kernels import hsic, standardized_column
from causalcli.stats.residuals import line_dependence

_NOISE_FREE = 0.08
"""A relation counts as invertible and nearly free of noise if a row's two ranks differ by this share on average."""
_HINT = 0.8
"""The log odds on the first rows past which an undecided pair is read in full."""

DISCRETE = "discrete-additive-noise"
_LEAST_LOG_ODDS = math.log(1000)
_CONCENTRATIONS = (0.1, 0.3, 1, 3, 10, 30)
_log_gamma = np.vectorize(math.lgamma, otypes=[float])


class _Tested(NamedTuple):
    entropy: float
    hsic: float
    p_value: float


def additive_noise(pair: Pair) -> DirectionResult:
    """Hoyer et al. (2009): regress each way, and test with HSIC whether the residual is independent of the cause."""
    forward, backward = (_fit_and_test(ADDITIVE, *ends, pair.given) for ends in pair.directions())
    log_odds = math.log(max(backward.hsic, 1e-12) / max(forward.hsic, 1e-12))
    return DirectionResult(_verdict(pair, log_odds, forward, backward), log_odds, ADDITIVE)


def post_nonlinear(pair: Pair) -> DirectionResult:
    """Zhang and Hyvärinen (2009): the same, after undoing the likeliest rising distortion of the effect."""
    forward, backward = (_fit_and_test(POST_NONLINEAR, *ends, pair.given) for ends in pair.directions())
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
    nonlinear = all(
        fit_linear(x[:, None], y).cost - fit_additive(x[:, None], y).cost > 0.2 for x, y in ((a, b), (b, a))
    )
    return DirectionResult(arrow(gap) if nonlinear and abs(gap) > 1.5 / math.sqrt(rows) else "both", log_odds, "igci")


def information_geometric_guess(columns: Floats) -> float:
    """The paper's own estimate for two columns (n, 2), positive if the first is the cause.

    It takes every row as it is, and skips the gaps of zero between neighbours. So outliers and ties sway it, which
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
    """Sets the sign of the log odds of a pair without parents, from its columns (n, 2) with all rows and ties."""

    def __call__(
        self, a: Floats, b: Floats, a_parents: Floats, b_parents: Floats, rng: np.random.Generator
    ) -> DirectionResult:
        """Test the edge between a and b, of shape (n,), whose other parents have shapes (n, j) and (n, k).

        Rows must be complete and in random order. Both variables are fitted on the parents of either: the two
        directions then imply the same independences, and only the form of the mechanism can part them.
        """
        if len(a) == 0:
            return NO_EVIDENCE
        columns, order = canonical(a, b, np.column_stack([a_parents, b_parents]))
        if order == 0:
            return NO_EVIDENCE
        result = self._around_point_masses(columns[:PAIR_FIRST_ROWS], rng)
        if result.verdict == "both" and abs(result.log_odds) > _HINT and len(a) > 1.5 * PAIR_FIRST_ROWS:
            result = self._around_point_masses(columns, rng)
        if self.guess and columns.shape[1] == 2 and result.log_odds and (side := self.guess(columns)):
            verdict = result.verdict if result.verdict == arrow(side) else "both"
            result = DirectionResult(verdict, math.copysign(result.log_odds, side), result.model)
        return result if order > 0 else result.mirrored()

    def _around_point_masses(self, columns: Floats, rng: np.random.Generator) -> DirectionResult:
        """A point mass passes for a cause, and leaving it out selects rows: an arrow must survive both."""
        whole = prepared(columns, rng)
        if whole is None:
            return NO_EVIDENCE
        massed = at_point_mass(columns[:, :2])
        rest = prepared(columns[~massed], rng) if massed.any() else None
        if rest is None:
            return self._unless_coarse(whole)
        result = self._unless_coarse(rest)
        if result.verdict == "both" or (verdict := self.rule(whole).verdict) == result.verdict:
            return result
        return DirectionResult("both" if verdict == "both" else "neither", result.log_odds / 2, result.model)

    def _unless_coarse(self, pair: Pair) -> DirectionResult:
        """A column of few values loses as the effect whatever the truth, so its win as the cause says little."""
        result = self.rule(pair)
        return replace(result, verdict="both", log_odds=result.log_odds / 10) if pair.coarse else result


DIRECTION_TESTS = {
    "auto": DirectionTest(default_rule),
    "anm": DirectionTest(additive_noise),
    "pnl": DirectionTest(post_nonlinear),
    "igci": DirectionTest(information_geometric, information_geometric_guess),
}


class _DiscreteFit(NamedTuple):
    p_value: float
    """Of the test that the noise is independent of the cause."""
    log_odds: float
    """For the model, against a table of conditional probabilities that has no structure."""


def discrete_anm(a: Indices, b: Indices, counts: tuple[bool, bool] = (False, False)) -> DirectionResult:
    """Peters, Janzing and Schölkopf (2010): `effect = f(cause) + noise`, for two columns of integer codes, (n,).

    The sum is the ordinary one for the columns that are `counts`, and cyclic for unordered categories.
    A small table often passes the test by luck, so an arrow also needs odds of 1,000 to 1 over an arbitrary table.
    """
    codes = [
        column - column.min(initial=np.iinfo(column.dtype).max)
        if is_count
        else np.unique(column, return_inverse=True)[1]
        for column, is_count in zip((a, b), counts, strict=True)
    ]
    shape = [int(column.max(initial=0)) + 1 for column in codes]
    if min(shape) < 2 or max(shape) > DISCRETE_ANM_LEVELS:
        return NO_EVIDENCE
    table = np.zeros(shape, dtype=np.intp)
    np.add.at(table, tuple(codes), 1)
    forward, backward = _fit_discrete(table, cyclic=not counts[1]), _fit_discrete(table.T, cyclic=not counts[0])
    # Where neither model is likely, the odds say nothing; the last term still tells which is the closer.
    log_odds = float(np.logaddexp(0, forward.log_odds) - np.logaddexp(0, backward.log_odds))
    log_odds = 1.5 * math.asinh(log_odds / 1.5) + 0.1 * math.tanh((forward.log_odds - backward.log_odds) / len(a))
    verdict = tested(log_odds, forward.p_value, backward.p_value)
    if verdict == "neither" and not any(counts):
        # Most tables of categories have no such form, so a misfit is no sign of a hidden cause.
        return replace(UNFITTED, log_odds=log_odds)
    supported = max(forward.log_odds, backward.log_odds) > _LEAST_LOG_ODDS
    if verdict != "neither" and any(counts):
        cause, effect, favoured = (a, b, table) if log_odds > 0 else (b, a, table.T)
        if _like_rounded_gaussians(favoured) or (all(counts) and _like_successes(cause, effect)):
            supported, log_odds = False, log_odds / 20
    return DirectionResult(verdict if supported or verdict == "neither" else "both", log_odds, DISCRETE)


def _fit_discrete(table: Indices, *, cyclic: bool) -> _DiscreteFit:
    """Fit the model to counts indexed [cause, effect]."""
    table = table[table.any(axis=1)]
    causes, levels = table.shape
    # On a circle twice as long as the range, no sum wraps around.
    layouts = [table[:, order] for order in _circles(levels)] if cyclic else [np.pad(table, ((0, 0), (0, levels)))]
    noise = max((_aligned(layout) for layout in layouts), key=lambda aligned: _log_likelihood(aligned.sum(axis=0)))
    pooled = noise.sum(axis=0)
    support = pooled if cyclic else np.pad(pooled[pooled > 0], (0, max(levels - np.count_nonzero(pooled), 0)))
    structured = _log_evidence(support[None]) - (causes - 1) * math.log(levels) - math.log(len(layouts))
    return _DiscreteFit(float(pearson(Tables.of_joints([noise])).p_values[0]), structured - _log_evidence(table))


def _circles(levels: int) -> list[tuple[int, ...]]:
    """The orders of the levels that differ by more than a turn or a reflection."""
    if levels > DISCRETE_ANM_PERMUTED_LEVELS:
        return [tuple(range(levels))]
    return [(0, *rest) for rest in permutations(range(1, levels)) if rest[0] <= rest[-1]]


def _aligned(table: Indices) -> Indices:
    """Turn each row, largest first, to where the other rows make it likeliest. What results is the noise's table."""
    places = np.arange(table.shape[1])
    turns = (places[:, None] + places) % len(places)
    aligned = np.zeros_like(table)
    for row in np.tile(np.argsort(-table.sum(axis=1), kind="stable"), 3):
        others = aligned.sum(axis=0) - aligned[row]
        candidates = table[row, turns]
        aligned[row] = candidates[np.argmax(candidates @ np.log(others + 0.5))]
    return aligned


def _log_likelihood(counts: Indices) -> float:
    return float(counts @ np.log(np.maximum(counts, 1)))


def _log_evidence(table: Indices) -> float:
    """The chance of the rows' counts, if each row has probabilities drawn from the likeliest symmetric Dirichlet."""
    cells, totals, levels = table[table > 0], table.sum(axis=1), table.shape[1]
    return max(
        float(
            np.sum(_log_gamma(cells + prior) - math.lgamma(prior))
            - np.sum(_log_gamma(totals + levels * prior) - math.lgamma(levels * prior))
        )
        for prior in _CONCENTRATIONS
    )


def _like_rounded_gaussians(table: Indices) -> bool:
    """Rounding alone can make one direction additive. The rows are rebuilt from the table, so their order is moot."""
    rows: Floats = np.repeat(np.argwhere(table), table[table > 0], axis=0).astype(float)
    return line_dependence(*latent_scores(rows, np.random.default_rng(0)).T) < 3


def _like_successes(part: Indices, whole: Indices) -> bool:
    """Whether `part` is binomial given `whole`. If the whole is Poisson, it is then also the part plus noise."""
    if part.min() < 0 or (part > whole).any() or (part == whole).all():
        return False
    rate, trials = part.sum() / whole.sum(), whole > 0
    squares = (part - rate * whole)[trials] ** 2 / (whole[trials] * rate * (1 - rate))
    return bool(abs(squares.mean() - 1) < 4 * squares.std() / math.sqrt(len(squares)))
