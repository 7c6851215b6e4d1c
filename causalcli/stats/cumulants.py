"""The effects that cumulants allow under a hidden cause (Schkoda, Robeva and Drton 2024)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.stats.distributions import chi_square_p
from causalcli.stats.regression import Estimates, MomentFit, wald

_FREQUENCIES = 0.7 * np.array([(1, 0), (1, 1), (-1, 1)])
"""Of standardized x and y. Lower ones lean on the tails, as powers do, and higher ones are noisier."""
_REWEIGHTINGS = 4


class HiddenCauseFit(NamedTuple):
    """Tests of a linear x -> y with independent noises. Gaussian noise rejects neither."""

    without: float
    """The p-value of there being no hidden cause that is non-Gaussian."""
    with_one: float
    """That of there being at most one."""
    effects: Estimates | None
    """The two effects that fit with one, rising, per unit of x. None if no such model has the columns' variances."""


def hidden_cause_fit(x: Floats, y: Floats, clusters: Indices | None = None) -> HiddenCauseFit:
    """Each independent source of x (n,) moves y (n,) by its own ratio r, and its own noise does so by the effect.

    A source adds a multiple of (1, r, r²) to the cumulants (x x, x y, y y) that have a further x in them. So these obey
    the recurrence whose roots are the ratios. All orders are taken at once, from the Hessian of the log characteristic
    function at two frequencies of x. Unlike powers, that is bounded, and it tells apart sources of one shape.
    """
    x, y = x - x.mean(), y - y.mean()
    slope = x @ y / (x @ x)
    unit = max((y - slope * x).std(), 1e-9 * y.std()) / x.std()
    pair, terms = np.array([x, (y - slope * x) / unit]) / x.std(), []
    for frequency in _FREQUENCIES:
        change = _hessian(pair, frequency) - _hessian(pair, frequency * (0, 1))
        terms += [*change.real, *change.imag]
    values = np.mean(terms, axis=1)
    cumulants = Estimates(values, (np.transpose(terms) - values) / len(x), len(x) - 1, clusters)
    (_, without), (recurrence, with_one) = _recurrence(cumulants, 1), _recurrence(cumulants, 2)
    # Here the slope is 0 and both variances are 1, so the two sources give y the variance -r1 r2.
    product, linear = recurrence.values
    if product >= 0 or recurrence.intervals()[0, 1] < -1:
        return HiddenCauseFit(without, with_one, None)
    roots = (np.array([-1, 1]) * np.sqrt(linear**2 - 4 * product) - linear) / 2
    moved = recurrence.influence @ (-np.array([np.ones(2), roots]) / (2 * roots + linear))
    return HiddenCauseFit(without, with_one, Estimates(slope + unit * roots, unit * moved, len(x) - 1, clusters))


def _hessian(pair: Floats, frequency: Floats) -> Floats:
    """The complex second cumulants of rows (2, n) under the weights exp(i frequency·row), plus each row's influence."""
    weights = np.exp(1j * frequency @ pair)
    weights /= weights.mean()
    x, y = pair - (pair * weights).mean(axis=1, keepdims=True)
    products = np.array([x * x, x * y, y * y])
    means = (products * weights).mean(axis=1, keepdims=True)
    return np.asarray(means + (products - means) * weights)


def _recurrence(cumulants: Estimates, degree: int) -> tuple[Estimates, float]:
    """Iterated GMM for the lower coefficients of the monic polynomial, and the p-value of Hansen's J."""
    firsts = [at for at in range(len(cumulants.values)) if at % 3 + degree < 3]
    picks = np.eye(len(cumulants.values))[np.add.outer(firsts, np.arange(degree + 1))]
    hankel, sums, equations = picks @ cumulants.values, cumulants.independent()[0], picks[:, -1]
    products = sums.T @ sums
    for _ in range(_REWEIGHTINGS):
        weighted = MomentFit(equations @ products @ equations.T, hankel[:, :-1]).coefficients.T
        gain = -MomentFit(weighted @ hankel[:, :-1], weighted).coefficients
        equations = np.append(gain @ hankel[:, -1], 1) @ picks
    statistic = wald(equations @ cumulants.values, equations @ products @ equations.T)
    found = replace(cumulants.combined((gain @ equations).T), values=gain @ hankel[:, -1])
    return found, chi_square_p(statistic, len(firsts) - degree)
