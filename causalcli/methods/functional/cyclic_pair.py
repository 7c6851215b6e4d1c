"""The cyclic additive-noise model of two variables at equilibrium (Mooij, Janzing, Heskes and Schölkopf 2011).

With a = f(b) + noise and b = g(a) + noise, the density of a row is that of its two noises times |1 - f'(b) g'(a)|.
That Jacobian is all that parts the fit from two regressions, which feedback biases.
"""

from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats
from causalcli.limits import CYCLIC_PAIR_STEPS, RESIDUAL_TEST_ROWS
from causalcli.methods.functional.direction import ADDITIVE, log_odds_of
from causalcli.methods.functional.pair import canonical, prepared
from causalcli.methods.functional.pair_rule import DECIDED, INDEPENDENT, compare, copula_cost
from causalcli.stats.distributions import Mixture
from causalcli.stats.entropy import spacing_entropy
from causalcli.stats.optimize import bfgs
from causalcli.stats.residuals import dependence

_STEPS, _COMPONENTS = 8, 4
_LEAST_JACOBIAN = 0.01


class Loop(NamedTuple):
    log_likelihood: float
    coefficients: Floats
    """(2, k): those of f and of g."""
    noises: Floats
    """(2, n)."""
    gains: Floats
    """(n,): f'(b) g'(a), the share of a disturbance that comes back."""


def arrows_of_pair(a: Floats, b: Floats) -> dict[tuple[int, int], float]:
    """The log odds of each arrow that additive noise shows between shuffled columns 0 and 1, (n,): two for a loop."""
    rows = min(len(a), RESIDUAL_TEST_ROWS)
    columns, swapped = canonical(a[:rows], b[:rows], np.empty((rows, 0)))
    if (pair := prepared(columns)) is None:
        return {}
    rows, ends, acyclic = len(pair.a), np.array([pair.a, pair.b]), compare(pair)
    alone = [fit_loop(ends, np.array(present)) for present in ((1, 0), (0, 1))]
    first, second = (fit.coefficients for fit in alone)
    fits = (fit_loop(ends, np.ones(2), start) for start in (first, second, (first + second) / 2))
    loop = max(fits, key=lambda fit: fit.log_likelihood)
    left = dependence(loop.noises[0], loop.noises[1], "line")
    lead = (loop.log_likelihood - max(fit.log_likelihood for fit in alone)) / rows
    log_odds = log_odds_of(lead, rows, pair.ties + left.excess)
    # Without feedback, a changing spread or a distortion can look like a loop. Those models must not do better.
    cost = spacing_entropy(loop.noises).sum() - np.log(np.maximum(1 - loop.gains, _LEAST_JACOBIAN)).mean()
    unrivalled = cost < copula_cost(pair) - max(acyclic.advantage, 0)
    if log_odds > DECIDED and left.score < INDEPENDENT and unrivalled and np.quantile(np.abs(loop.gains), 0.9) < 1:
        return {(0, 1): log_odds, (1, 0): log_odds}
    one_way = acyclic.result(pair)
    if one_way.model != ADDITIVE or one_way.verdict not in ("forward", "backward"):
        return {}
    return {(0, 1) if (one_way.verdict == "forward") != swapped else (1, 0): abs(one_way.log_odds)}


def fit_loop(ends: Floats, present: Floats, start: Floats | None = None) -> Loop:
    """Fit standardized rows (2, n) with the curves that are `present` (2,), from `start` or else from regression.

    Each noise is a mixture of Gaussians, and every parameter has a standard normal prior.
    """
    bases, slopes = np.array([_basis(end) for end in ends[::-1]]).swapaxes(0, 1) * present[:, None, None]
    size = bases.shape[1]

    def curves(point: Floats) -> tuple[Floats, Floats]:
        coefficients = point[: 2 * size].reshape(2, 1, size)
        return ends - (coefficients @ bases)[:, 0], (coefficients @ slopes)[:, 0]

    def objective(point: Floats) -> tuple[float, Floats]:
        (noises, derivatives), (logits, means, log_sds) = curves(point), point[2 * size :].reshape(3, 2, -1, 1)
        jacobian = np.maximum(1 - derivatives.prod(axis=0), _LEAST_JACOBIAN)
        shares, z = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True), (noises[:, None] - means)
        z *= np.exp(-log_sds)
        memberships = shares * np.exp(-z * z / 2 - log_sds) + 1e-100
        density = memberships.sum(axis=1, keepdims=True)
        memberships /= density
        pulls, pushes = memberships * z * np.exp(-log_sds), derivatives[::-1] * (jacobian > _LEAST_JACOBIAN) / jacobian
        of_curves = bases @ pulls.sum(axis=1)[..., None] - slopes @ pushes[..., None]
        of_noises = np.sum([memberships - shares, pulls, memberships * (z * z - 1)], axis=-1)
        value = np.log(density).sum() + np.log(jacobian).sum() - point @ point / 2
        return float(value), np.append(of_curves, of_noises) - point

    ridge = np.linalg.inv(bases @ bases.mT + np.eye(size))
    point = (ridge @ bases @ ends[..., None] if start is None else start).ravel()
    noises = curves(point)[0]
    mixtures = (Mixture.fit(noise, _COMPONENTS) for noise in noises)
    point = np.append(point, np.stack([(np.log(m.shares), m.means, np.log(m.variances) / 2) for m in mixtures], axis=1))
    inverse = np.eye(len(point)) * _COMPONENTS / ends.shape[1]
    inverse[:size, :size], inverse[size : 2 * size, size : 2 * size] = ridge * noises.var(axis=1)[:, None, None]
    point, log_likelihood = bfgs(objective, point, inverse, CYCLIC_PAIR_STEPS)
    noises, derivatives = curves(point)
    return Loop(log_likelihood, point[: 2 * size].reshape(2, size), noises, derivatives.prod(axis=0))


def _basis(x: Floats) -> Floats:
    """A line and smooth steps at the quantiles, all centred, and then their derivatives. Shapes: (n,) -> (2, k, n)."""
    knots = np.quantile(x, np.linspace(0.01, 0.99, _STEPS))
    widths = 1.5 * np.gradient(knots)[:, None]
    steps = np.tanh((x - knots[:, None]) / widths)
    return np.array([[x, *(steps - steps.mean(axis=1, keepdims=True))], [np.ones(len(x)), *(1 - steps**2) / widths]])
