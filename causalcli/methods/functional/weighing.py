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
)
from causalcli.methods.functional.pair import Pair
from causalcli.methods.functional.post_nonlinear import fit_post_nonlinear
from causalcli.methods.functional.rival import gaussian_entropy, gaussian_misfit, least_advantage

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
_DEPENDENT = 2.5
"""The normal score past which noise counts as dependent on its cause: a test at about the 1% level."""
_REFUTED = 4.5
_MISFIT_FACTOR = 3
"""A winner whose noise is not quite independent must lead by this many times its own shortfall."""


class Account(NamedTuple):
    """One direction under one class of mechanism."""

    model: str
    entropy: float
    """The joint entropy of the pair, given the other parents, with the price of the class."""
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


def weigh(pair: Pair) -> Judgement:
    """Judge a pair by every class of mechanism."""
    rows = len(pair.a)
    forward, backward = _both_ways(pair)
    best = _cheapest(forward + backward)
    gap = _cheapest(backward).cost - _cheapest(forward).cost
    advantage = gaussian_entropy(pair) - best.entropy
    # A gap counts only as far as the winner beats the rival. Past that it merely breaks the tie.
    evidence = min(abs(gap), max(advantage, 0) + 0.2 * abs(gap) / (1 + abs(gap) * math.sqrt(rows)))
    leaning = math.copysign(log_odds(evidence, rows, best.dependence.excess), gap)
    if advantage < least_advantage(pair):
        rival_fails = gaussian_misfit(pair) > _REFUTED
        if advantage < least_advantage(pair) / 2 or not rival_fails:
            return Judgement("neither" if rival_fails and not best.fits else "both", leaning, best.model)
    for side, ours, theirs in ((1, forward, backward), (-1, backward, forward)):
        plain = _plain_suffices(ours, ours + theirs, rows)
        if plain and (margin := _plain_margin(plain, theirs, rows)):
            odds = max(side * leaning, log_odds(min(margin, advantage) / 2, rows))
            return Judgement(arrow(side), side * odds, plain.model)
    margin = min(abs(gap), math.copysign(1, gap) * (_least_entropy(backward) - _least_entropy(forward)))
    if margin > max(0.9 / math.sqrt(rows), _FLEXIBLE_MARGIN) + _MISFIT_FACTOR * best.dependence.excess:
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
    if any(_plain_suffices(way, ways[0] + ways[1], len(pair.a)) for way in ways):
        return ways
    for way, (cause, effect) in enumerate(pair.ways()):
        if pair.given.size:
            causes[way][POST_NONLINEAR] = fit_post_nonlinear(pair.given, cause, _to_beat(causes[way]))
        # An effect's fit can also win by leaving less dependence, which is allowed to make up for its price.
        to_beat = _to_beat(effects[way]) + _DISTORTION_PRICE
        distorted = {POST_NONLINEAR: fit_post_nonlinear(np.c_[cause, pair.given], effect, to_beat)}
        if _likeliest(causes[way]) == POST_NONLINEAR:
            ways[way] = _accounts(causes[way], effects[way])
        ways[way] += _accounts(causes[way], distorted)
    return ways


def fit_cause(model: str, cause: Floats, given: Floats) -> Mechanism:
    """Explain the supposed cause by the other parents. With none, every class comes to the same."""
    return MODELS[model if given.size else LINEAR](given, cause)


def _to_beat(fits: dict[str, Mechanism]) -> float:
    """The cost below which a distorted fit is likelier than all of these."""
    return min(fit.cost for fit in fits.values()) - _DISTORTION_PRICE


def _likeliest(fits: dict[str, Mechanism]) -> str:
    return min(fits, key=lambda model: fits[model].cost + _price(model))


def _accounts(causes: dict[str, Mechanism], effects: dict[str, Mechanism]) -> list[Account]:
    cause_model = _likeliest(causes)
    cause = causes[cause_model]
    return [
        Account(
            model,
            cause.cost + _price(cause_model) + effect.cost + _price(model),
            dependence(cause.noise, effect.noise, spread_fitted=model == LOCATION_SCALE),
        )
        for model, effect in effects.items()
    ]


def _price(model: str) -> float:
    return _DISTORTION_PRICE if model == POST_NONLINEAR else 0


def _cheapest(accounts: list[Account]) -> Account:
    return min(accounts, key=lambda account: account.cost)


def _least_entropy(accounts: list[Account]) -> float:
    return min(account.entropy for account in accounts)


def _plain_suffices(way: list[Account], everything: list[Account], rows: int) -> Account | None:
    """The simplest account of one direction by additive noise that passes the test and does as well as any."""
    enough = _least_entropy(everything) + 0.4 / math.sqrt(rows)
    return next((account for account in way if account.plain and account.fits and account.entropy < enough), None)


def _plain_margin(ours: Account, theirs: list[Account], rows: int) -> float:
    """How much worse the other direction does with a mechanism as simple, or 0 if it is not clearly worse."""
    rivals = [account for account in theirs if account.model in (LINEAR, ours.model)]
    margin = min(min(account.cost - ours.cost, account.entropy - ours.entropy) for account in rivals)
    refuted = all(account.dependence.score > _REFUTED for account in rivals)
    return margin if margin > (0.6 if refuted else 1.3) / math.sqrt(rows) else 0
