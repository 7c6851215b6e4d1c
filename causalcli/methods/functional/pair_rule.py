"""The default rule: weigh several classes of mechanism in both directions, and abstain unless one clearly wins.

A direction's cost is the joint entropy that its fit implies. Up to a constant that both directions share, this is
the mutual information of cause and noise, so a column earns nothing for being Gaussian. Margins are in nats per row.

Two alternatives favour neither direction, yet can make one of them fit better. The first is linear Gaussian variables,
seen through distortions or rounding: a log-normal effect, say, has additive noise only in reverse. The second is a
hidden common cause: unless all is Gaussian, it makes the regression nonlinear.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats
from causalcli.methods.functional.confounding import SourceModels
from causalcli.methods.functional.direction import (
    ADDITIVE,
    LINEAR,
    LOCATION_SCALE,
    POST_NONLINEAR,
    DirectionResult,
    arrow,
)
from causalcli.methods.functional.pair import MODELS, Mechanism, Pair, fit_post_nonlinear, smoother_for
from causalcli.stats.basis import Smoother, normal_scores
from causalcli.stats.entropy import spacing_entropy
from causalcli.stats.kernels import standardized_column
from causalcli.stats.residuals import Dependence, dependence, line_dependence

_HIDDEN_CAUSE_FITS = 1.645
"""The normal score of a test at the 5% level."""
_OWN_SOURCE = 20
"""The χ² that a source of the cause alone must gain. Chance gives more in under 2% of samples."""

_UNDISTORTED = (LINEAR, ADDITIVE, LOCATION_SCALE)

_DISTORTION_PENALTY = 0.03
"""A distorted effect can mimic the reverse of any rising mechanism, so that class must earn its place."""
_DEPENDENCE_WEIGHT = 0.02
_FLEXIBLE_MARGIN = 0.03
"""A fitted spread absorbs most of a hidden common cause. What is left favours one side by up to about this much."""
_DEPENDENT = 2.5
"""The normal score past which noise counts as dependent on its cause: a test at about the 1% level."""
_REFUTED = 4.5
_MISFIT_FACTOR = 3
"""A winner whose noise is not quite independent must lead by this many times its own shortfall."""


class GaussianCopula:
    """The first alternative, fitted to a pair. A mechanism is evidence only as far as it does better."""

    def __init__(self, pair: Pair) -> None:
        self._pair, self._smoother = pair, smoother_for(pair.given)
        self._unexplained, self._penalty = _residuals(self._smoother, pair.scores.T)

    @cached_property
    def entropy(self) -> float:
        """The pair's joint entropy, whether the other parents act before or after the distortion."""
        columns = np.array([self._pair.a, self._pair.b])
        before = _copula_entropy(columns, self._pair.scores.T, self._unexplained) + self._penalty
        if not self._pair.given.size:
            return before
        left, penalty = _residuals(self._smoother, columns)
        scores = np.apply_along_axis(normal_scores, 1, left)
        return min(before, _copula_entropy(left, scores, scores) + penalty)

    @property
    def chance(self) -> float:
        """By how many nats per row a flexible fit can do better by chance."""
        rows, parents = len(self._pair.a), len(self._pair.given.T)
        return 0.75 / math.sqrt(rows) + (5 + 4 * parents) / rows

    @cached_property
    def misfit(self) -> float:
        """A score that is about standard normal if the copula holds."""
        a, b = self._unexplained
        return (line_dependence(a, b) + line_dependence(b, a)) / 2


def hidden_cause_explains(cause: Floats, effect: Floats, given: Floats) -> bool:
    """Whether a hidden cause with straight effects fits the pair, where a straight effect of `cause` does not."""
    x, y = map(standardized_column, _residuals(smoother_for(given), np.array([cause, effect]))[0])
    # Such a cause always leaves a correlation: here, three standard errors.
    if not 9 / len(x) < np.mean(x * y) ** 2 < 1 - 1e-9:
        return False
    models = SourceModels(x, y)
    return models.hidden_cause_score < _HIDDEN_CAUSE_FITS and models.effect() > models.hidden_cause + _OWN_SOURCE


def _residuals(smoother: Smoother, columns: Floats) -> tuple[Floats, float]:
    """What the smoother leaves of columns of shape (2, n), and the penalty of its parameters in nats per row."""
    curves = [smoother.fit(column) for column in columns]
    return columns - np.array([curve.values for curve in curves]), sum(c.df + 1 for c in curves) / columns.shape[1]


def _copula_entropy(columns: Floats, scores: Floats, unexplained: Floats) -> float:
    """From two columns, their normal scores, and the part of those that parents do not explain. Shapes: (2, n)."""
    shrinkage = np.linalg.det(np.cov(unexplained)) / scores.var(axis=1, ddof=1).prod()
    return float(spacing_entropy(columns).sum() + 0.5 * math.log(max(shrinkage, 1e-30)))


class Candidate(NamedTuple):
    """One direction under one class of mechanism."""

    model: str
    entropy: float
    """The joint entropy of the pair, given the other parents, with the penalty of the class."""
    dependence: Dependence

    @property
    def cost(self) -> float:
        """The entropy, with a second and rougher measure of dependence to settle close calls."""
        return self.entropy + _DEPENDENCE_WEIGHT * math.log(max(self.dependence.total, 1e-3))

    @property
    def plain(self) -> bool:
        return self.model in (LINEAR, ADDITIVE)

    @property
    def fits(self) -> bool:
        return self.dependence.score < _DEPENDENT


def default_rule(pair: Pair) -> DirectionResult:
    """Test a pair under every class of mechanism. An arrow is withheld if a hidden cause explains the pair too."""
    result = _compare(pair)
    if result.verdict in ("forward", "backward"):
        cause, effect = pair.directions()[result.verdict == "backward"]
        if hidden_cause_explains(cause, effect, pair.given):
            return replace(result, verdict="both")
    return result


def _compare(pair: Pair) -> DirectionResult:
    rows, copula = len(pair.a), GaussianCopula(pair)
    forward, backward = _both_directions(pair, copula)
    best = _cheapest(forward + backward)
    gap = _cheapest(backward).cost - _cheapest(forward).cost
    advantage = copula.entropy - best.entropy
    # A gap counts only as far as the winner beats the copula. Past that it merely breaks the tie.
    evidence = min(abs(gap), max(advantage, 0) + 0.2 * abs(gap) / (1 + abs(gap) * math.sqrt(rows)))
    log_odds = math.copysign(log_odds_of(evidence, rows, best.dependence.excess), gap)
    if advantage < copula.chance and (advantage < copula.chance / 2 or copula.misfit <= _REFUTED):
        return DirectionResult("both" if best.fits or copula.misfit <= _REFUTED else "neither", log_odds, best.model)
    for side, ours, theirs in ((1, forward, backward), (-1, backward, forward)):
        plain = _plain_suffices(ours, ours + theirs, rows)
        if plain and (margin := _plain_margin(plain, theirs, rows)):
            odds = max(side * log_odds, log_odds_of(min(margin, advantage) / 2, rows))
            return DirectionResult(arrow(side), side * odds, plain.model)
    margin = min(abs(gap), math.copysign(1, gap) * (_least_entropy(backward) - _least_entropy(forward)))
    if margin > max(0.9 / math.sqrt(rows), _FLEXIBLE_MARGIN) + _MISFIT_FACTOR * best.dependence.excess:
        return DirectionResult(arrow(gap), log_odds, best.model)
    return DirectionResult("both" if best.fits else "neither", log_odds, best.model)


def log_odds_of(gap: float, rows: int, misfit: float = 0) -> float:
    """Turn a gap in cost into odds. It is blurred by sampling, and by the errors of any model, which never vanish."""
    return 1.5 * math.asinh(gap / (0.01 + 0.4 / math.sqrt(rows) + misfit))


def _both_directions(pair: Pair, copula: GaussianCopula) -> tuple[list[Candidate], list[Candidate]]:
    """Every candidate of each direction. The slow post-nonlinear fit is spared where a simpler model will do."""
    forward, backward = (_Direction(cause, effect, pair.given) for cause, effect in pair.directions())
    candidates = forward.candidates + backward.candidates
    if not (
        pair.coarse
        or any(_plain_suffices(direction.candidates, candidates, len(pair.a)) for direction in (forward, backward))
        or (copula.entropy < _least_entropy(candidates) + copula.chance / 2 and copula.misfit < _DEPENDENT)
    ):
        forward.allow_distortion(copula.entropy)
        backward.allow_distortion(copula.entropy)
    return forward.candidates, backward.candidates


class _Direction:
    """One direction: the likeliest fit of the cause to the other parents, and a fit of the effect by each class."""

    def __init__(self, cause: Floats, effect: Floats, given: Floats) -> None:
        self._cause, self._effect, self._given = cause, effect, given
        self._inputs = np.c_[cause, given]
        # Without other parents, every class says the same of the cause.
        fits = (MODELS[model](given, cause) for model in (_UNDISTORTED if given.size else [LINEAR]))
        self._of_cause = min(fits, key=lambda fit: fit.cost)
        self._of_effect = {model: MODELS[model](self._inputs, effect) for model in _UNDISTORTED}
        self.candidates = [self._candidate(*fit) for fit in self._of_effect.items()]

    def allow_distortion(self, of_copula: float) -> None:
        """Add the post-nonlinear fits. Each is given up once it cannot beat the others, or the copula's entropy."""
        if self._given.size:
            fit = _distorted(self._given, self._cause, self._of_cause.cost)
            if fit.cost < self._of_cause.cost:
                self._of_cause = fit
                self.candidates = [self._candidate(*fit) for fit in self._of_effect.items()]
        best = min(of_copula - self._of_cause.cost, *(fit.cost for fit in self._of_effect.values()))
        # An effect's fit can also win by leaving less dependence, which is allowed to make up for its penalty.
        fit = _distorted(self._inputs, self._effect, best + _DISTORTION_PENALTY)
        self.candidates.append(self._candidate(POST_NONLINEAR, fit))

    def _candidate(self, model: str, effect: Mechanism) -> Candidate:
        left = dependence(self._of_cause.noise, effect.noise, spread_fitted=model == LOCATION_SCALE)
        return Candidate(model, self._of_cause.cost + effect.cost, left)


def _distorted(inputs: Floats, effect: Floats, to_beat: float) -> Mechanism:
    """The post-nonlinear fit, with the penalty of its class."""
    fit = fit_post_nonlinear(inputs, effect, to_beat - _DISTORTION_PENALTY)
    return fit._replace(cost=fit.cost + _DISTORTION_PENALTY)


def _cheapest(candidates: list[Candidate]) -> Candidate:
    return min(candidates, key=lambda candidate: candidate.cost)


def _least_entropy(candidates: list[Candidate]) -> float:
    return min(candidate.entropy for candidate in candidates)


def _plain_suffices(direction: list[Candidate], everything: list[Candidate], rows: int) -> Candidate | None:
    """The simplest candidate of one direction by additive noise that passes the test and does as well as any."""
    enough = _least_entropy(everything) + 0.4 / math.sqrt(rows)
    return next((each for each in direction if each.plain and each.fits and each.entropy < enough), None)


def _plain_margin(ours: Candidate, theirs: list[Candidate], rows: int) -> float:
    """How much worse the other direction does with a mechanism as simple, or 0 if it is not clearly worse."""
    alternatives = [candidate for candidate in theirs if candidate.model in (LINEAR, ours.model)]
    margin = min(min(candidate.cost - ours.cost, candidate.entropy - ours.entropy) for candidate in alternatives)
    refuted = all(candidate.dependence.score > _REFUTED for candidate in alternatives)
    return margin if margin > (0.6 if refuted else 1.3) / math.sqrt(rows) else 0
