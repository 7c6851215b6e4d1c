"""The default rule: weigh several classes of mechanism in both directions, and abstain unless one clearly wins.

A direction's cost is the joint entropy that its fit implies. Up to a constant that both directions share, this is
the mutual information of cause and noise, so a column earns nothing for being Gaussian. Margins are in nats per row.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats
from causalcli.methods.functional.dependence import Dependence, dependence
from causalcli.methods.functional.judgement import Judgement, arrow
from causalcli.methods.functional.mechanism import (
    Mechanism,
    fit_additive,
    fit_linear,
    fit_location_scale,
    smoother_for,
)
from causalcli.methods.functional.pair import Pair
from causalcli.methods.functional.post_nonlinear import fit_post_nonlinear
from causalcli.stats.entropy import spacing_entropy

LINEAR, ADDITIVE, LOCATION_SCALE, POST_NONLINEAR = "non-gaussian", "additive-noise", "location-scale", "post-nonlinear"
MODELS: dict[str, Callable[[Floats, Floats], Mechanism]] = {
    LINEAR: fit_linear,
    ADDITIVE: fit_additive,
    LOCATION_SCALE: fit_location_scale,
    POST_NONLINEAR: fit_post_nonlinear,
}

_DISTORTION_PRICE = 0.03
"""A distorted effect can mimic the reverse of any rising mechanism, so that class must earn its place."""
_DEPENDENCE_WEIGHT = 0.02
_FLEXIBLE_MARGIN = 0.03
"""A fitted spread absorbs most of a hidden common cause. What is left favours one side by up to about this much."""
_DEPENDENT = 2.33
"""The normal score past which noise counts as dependent on its cause: a test at the 1% level."""
_MISFIT_FACTOR = 3


class Account(NamedTuple):
    """One direction under one class of mechanism."""

    model: str
    entropy: float
    """The joint entropy of the pair, given the other parents."""
    dependence: Dependence

    @property
    def cost(self) -> float:
        return self.entropy + _price(self.model) + _DEPENDENCE_WEIGHT * math.log(max(self.dependence.total, 1e-3))

    @property
    def plain(self) -> bool:
        return self.model in (LINEAR, ADDITIVE)

    @property
    def fits(self) -> bool:
        return self.dependence.score < _DEPENDENT


def weigh(pair: Pair) -> Judgement:
    """Judge a pair by every class of mechanism."""
    rows = len(pair.a)
    ways = _both_ways(pair)
    forward, backward = (_cheapest(accounts) for accounts in ways)
    gap = backward.cost - forward.cost
    winners, losers = ways if gap > 0 else ways[::-1]
    best = _cheapest(winners)
    # Both directions hold for a Gaussian copula, so a fit is evidence only as far as it beats one.
    advantage = _copula_entropy(pair) - best.entropy
    evidence = min(abs(gap), max(advantage, 0) + 0.2 * abs(gap) / (1 + abs(gap) * math.sqrt(rows)))
    leaning = math.copysign(log_odds(evidence, rows, best.dependence.excess), gap)
    if advantage < 0.75 / math.sqrt(rows) + 4 / rows:
        return Judgement("both", leaning, best.model)
    if plain := _plain_winner(winners, losers, rows):
        return Judgement(arrow(gap), leaning, plain.model)
    if abs(gap) > max(0.9 / math.sqrt(rows), _FLEXIBLE_MARGIN) + _MISFIT_FACTOR * best.dependence.excess:
        return Judgement(arrow(gap), leaning, best.model)
    return Judgement("both" if best.fits else "neither", leaning, best.model)


def log_odds(gap: float, rows: int, misfit: float = 0) -> float:
    """Turn a gap in cost into odds. It is blurred by sampling, and by the errors of any model, which never vanish."""
    return 1.5 * math.asinh(gap / (0.01 + 0.4 / math.sqrt(rows) + misfit))


def _both_ways(pair: Pair) -> list[list[Account]]:
    """Every account of each direction. The slow post-nonlinear fit is spared where plain noise already fits."""
    models = [LINEAR, ADDITIVE, LOCATION_SCALE]
    causes = [{model: fit_cause(model, cause, pair.given) for model in models} for cause, _ in pair.ways()]
    effects = [
        {model: MODELS[model](np.c_[cause, pair.given], effect) for model in models} for cause, effect in pair.ways()
    ]
    ways = [_accounts(*fits) for fits in zip(causes, effects, strict=True)]
    best = _cheapest(ways[0] + ways[1])
    if best.plain and best.fits:
        return ways
    for way, (cause, effect) in enumerate(pair.ways()):
        causes[way][POST_NONLINEAR] = fit_cause(POST_NONLINEAR, cause, pair.given)
        effects[way][POST_NONLINEAR] = fit_post_nonlinear(np.c_[cause, pair.given], effect)
    return [_accounts(*fits) for fits in zip(causes, effects, strict=True)]


def fit_cause(model: str, cause: Floats, given: Floats) -> Mechanism:
    """Explain the supposed cause by the other parents. With none, every class comes to the same."""
    return MODELS[model if given.size else LINEAR](given, cause)


def _accounts(causes: dict[str, Mechanism], effects: dict[str, Mechanism]) -> list[Account]:
    cause_model = min(causes, key=lambda model: causes[model].cost + _price(model))
    cause = causes[cause_model]
    return [
        Account(
            model,
            cause.cost + _price(cause_model) + effect.cost,
            dependence(cause.noise, effect.noise, spread_fitted=model == LOCATION_SCALE),
        )
        for model, effect in effects.items()
    ]


def _price(model: str) -> float:
    return _DISTORTION_PRICE if model == POST_NONLINEAR else 0


def _cheapest(accounts: list[Account]) -> Account:
    return min(accounts, key=lambda account: account.cost)


def _plain_winner(winners: list[Account], losers: list[Account], rows: int) -> Account | None:
    """The winner's simplest additive account, if nothing richer is needed there and the reverse has none."""
    ours, theirs = (_cheapest([account for account in way if account.plain]) for way in (winners, losers))
    chance = 1 / math.sqrt(rows)
    suffices = ours.fits and ours.cost - _cheapest(winners).cost < 0.3 * chance
    if not suffices or theirs.cost - ours.cost < 1.5 * chance:
        return None
    return next(account for account in winners if account.plain and account.cost - ours.cost < 0.3 * chance)


def _copula_entropy(pair: Pair) -> float:
    """The joint entropy that a Gaussian copula implies, given the other parents."""
    smoother = smoother_for(pair.given)
    curves = [smoother.fit(scores) for scores in pair.scores.T]
    residuals = pair.scores.T - [curve.values for curve in curves]
    shrinkage = np.linalg.det(np.cov(residuals)) / pair.scores.var(axis=0, ddof=1).prod()
    freedom = sum(curve.freedom for curve in curves) + 2
    margins = spacing_entropy(np.array([pair.a, pair.b])).sum()
    return float(margins + 0.5 * math.log(max(shrinkage, 1e-30)) + freedom / len(pair.a))
