"""The rival that favours neither direction: linear Gaussian variables, seen through distortions or rounding.

A log-normal effect, say, has additive noise only in reverse. So a fit is evidence only as far as it beats this rival.
"""

import math

import numpy as np

from causalcli.arrays import Floats
from causalcli.methods.functional.copula import normal_quantiles
from causalcli.methods.functional.dependence import dependence
from causalcli.methods.functional.mechanism import smoother_for
from causalcli.methods.functional.pair import Pair
from causalcli.stats.entropy import spacing_entropy
from causalcli.stats.smoother import Smoother


def gaussian_entropy(pair: Pair) -> float:
    """The joint entropy that a Gaussian copula implies, whether the other parents act before or after distortion."""
    smoother, columns = smoother_for(pair.given), np.array([pair.a, pair.b])
    left, price = _residuals(smoother, pair.scores.T)
    entropy = _copula_entropy(columns, pair.scores.T, left) + price
    if not pair.given.size:
        return entropy
    left, price = _residuals(smoother, columns)
    scores = normal_quantiles((left.argsort().argsort() + 0.5) / len(pair.a))
    return min(entropy, _copula_entropy(left, scores, scores) + price)


def least_advantage(pair: Pair) -> float:
    """By how many nats per row a flexible fit can beat the rival by chance."""
    rows = len(pair.a)
    return 0.75 / math.sqrt(rows) + (5 + 4 * len(pair.given.T)) / rows


def gaussian_misfit(pair: Pair) -> float:
    """A score that is about standard normal if the rival holds."""
    a, b = _residuals(smoother_for(pair.given), pair.scores.T)[0]
    return sum(dependence(x, y - x * (x @ y) / (x @ x)).score for x, y in ((a, b), (b, a))) / 2


def _residuals(smoother: Smoother, columns: Floats) -> tuple[Floats, float]:
    """What the smoother leaves of columns of shape (2, n), and the price of its parameters in nats per row."""
    curves = [smoother.fit(column) for column in columns]
    return columns - np.array([curve.values for curve in curves]), sum(c.freedom + 1 for c in curves) / columns.shape[1]


def _copula_entropy(columns: Floats, scores: Floats, unexplained: Floats) -> float:
    """From two columns, their normal scores, and the part of those that parents do not explain. Shapes: (2, n)."""
    shrinkage = np.linalg.det(np.cov(unexplained)) / scores.var(axis=1, ddof=1).prod()
    return float(spacing_entropy(columns).sum() + 0.5 * math.log(max(shrinkage, 1e-30)))
