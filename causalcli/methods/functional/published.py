"""The published rules that judge a pair by one class of mechanism."""

import math

import numpy as np

from causalcli.arrays import Floats
from causalcli.methods.functional.judgement import Judgement, arrow, tested
from causalcli.methods.functional.mechanism import fit_additive, fit_linear, smoother_for
from causalcli.methods.functional.pair import Pair
from causalcli.methods.functional.weighing import ADDITIVE, MODELS, POST_NONLINEAR, fit_cause, log_odds
from causalcli.stats.entropy import spacing_entropy
from causalcli.stats.kernels import hsic, standardized

_NOISE_FREE = 0.08
"""A relation counts as invertible and nearly free of noise if a row's two ranks differ by this share on average."""


def additive_noise(pair: Pair) -> Judgement:
    """Hoyer et al. (2009): regress each way, and test with HSIC whether the residual is independent of the cause."""
    (_, forward, forward_p), (_, backward, backward_p) = _fit_and_test(ADDITIVE, pair)
    leaning = math.log(max(backward, 1e-12) / max(forward, 1e-12))
    return Judgement(tested(leaning, forward_p, backward_p), leaning, ADDITIVE)


def post_nonlinear(pair: Pair) -> Judgement:
    """Zhang and Hyvärinen (2009): the same, after undoing the likeliest rising distortion of the effect."""
    (forward, _, forward_p), (backward, _, backward_p) = _fit_and_test(POST_NONLINEAR, pair)
    leaning = log_odds(backward - forward, len(pair.a))
    return Judgement(tested(leaning, forward_p, backward_p), leaning, POST_NONLINEAR)


def _fit_and_test(model: str, pair: Pair) -> list[tuple[float, float, float]]:
    """The cost, HSIC and its p-value of each direction."""
    results = []
    for cause, effect in pair.ways():
        first, second = fit_cause(model, cause, pair.given), MODELS[model](np.c_[cause, pair.given], effect)
        results.append((first.cost + second.cost, *hsic(first.noise, second.noise)))
    return results


def information_geometric(pair: Pair) -> Judgement:
    """Daniušis et al. (2010): a curve chosen without regard to its input leaves the output further from uniform.

    That holds for an invertible curve with next to no noise, and says nothing of a straight line.
    """
    rows = len(pair.a)
    smoother = smoother_for(pair.given)
    a, b = (standardized(column - smoother.fit(column).values) for column in (pair.a, pair.b))
    gap = _evenness(a) - _evenness(b)
    leaning = log_odds(gap / 4, rows)
    if abs(a.argsort().argsort() - (np.sign(a @ b) * b).argsort().argsort()).mean() > _NOISE_FREE * rows:
        return Judgement("neither", leaning / 4, "igci")
    bends = all(fit_linear(x[:, None], y).cost - fit_additive(x[:, None], y).cost > 0.2 for x, y in ((a, b), (b, a)))
    return Judgement(arrow(gap) if bends and abs(gap) > 1.5 / math.sqrt(rows) else "both", leaning, "igci")


def _evenness(column: Floats) -> float:
    """The entropy of a column scaled to [0, 1]: 0 if it is uniform, and otherwise less."""
    return float(spacing_entropy(column / (np.ptp(column) or 1)))
