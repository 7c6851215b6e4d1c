"""Joint cumulants, and the effects that they allow under a hidden cause (Schkoda, Robeva and Drton 2024)."""

from collections.abc import Sequence
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.stats.distributions import chi_square_p
from causalcli.stats.regression import Estimates, MomentFit, wald

_ORDERS = (3, 4)
_REWEIGHTINGS = 4


def cumulant(columns: Sequence[Floats]) -> tuple[float, Floats]:
    """The joint cumulant of three or four centred columns (n,), and each row's influence on it, up to a constant."""
    influence = np.prod(columns, axis=0)
    value = influence.mean()
    for size in range(1, len(columns) - 1):
        for chosen in combinations(range(len(columns)), size):
            rest = np.mean(prod(column for k, column in enumerate(columns) if k not in chosen))
            term = rest * prod(columns[k] for k in chosen)
            influence, value = influence - term, value - term.mean() / 2
    return float(value), influence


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

    The cumulant with j of its places taken by y, and at least one by x, is the sum of κ r^j over those sources. So
    successive ones obey the recurrence whose roots are the ratios. Which root is the effect cannot be told.
    """
    x, y = x - x.mean(), y - y.mean()
    slope = x @ y / (x @ x)
    left = y - slope * x
    unit = max(left.std(), 1e-9 * y.std()) / x.std()
    x, left = x / x.std(), left / (unit * x.std())
    values, moves = zip(*(cumulant([x] * (k - j) + [left] * j) for k in _ORDERS for j in range(k)), strict=True)
    influence = np.column_stack(moves)
    cumulants = Estimates(np.array(values), (influence - influence.mean(axis=0)) / len(x), len(x) - 1, clusters)
    (_, without), (recurrence, with_one) = _recurrence(cumulants, 1), _recurrence(cumulants, 2)
    # Here the slope is 0 and both variances are 1, so the two sources give y the variance -r1 r2.
    product, linear = recurrence.values
    if product >= 0 or recurrence.intervals()[0, 1] < -1:
        return HiddenCauseFit(without, with_one, None)
    roots = (np.array([-1, 1]) * np.sqrt(linear**2 - 4 * product) - linear) / 2
    moved = recurrence.influence @ (-np.array([np.ones(2), roots]) / (2 * roots + linear))
    return HiddenCauseFit(without, with_one, Estimates(slope + unit * roots, unit * moved, len(x) - 1, clusters))


def _recurrence(cumulants: Estimates, degree: int) -> tuple[Estimates, float]:
    """Iterated GMM for the lower coefficients of the monic polynomial, and the p-value of Hansen's J."""
    firsts = [sum(_ORDERS[:at]) + j for at, order in enumerate(_ORDERS) for j in range(order - degree)]
    picks = np.eye(len(cumulants.values))[np.add.outer(firsts, np.arange(degree + 1))]
    hankel, sums, coefficients = picks @ cumulants.values, cumulants.independent()[0], np.zeros(degree)
    products = sums.T @ sums
    for _ in range(_REWEIGHTINGS):
        equations = np.append(coefficients, 1) @ picks
        weighted = MomentFit(equations @ products @ equations.T, hankel[:, :-1]).coefficients.T
        gain = -MomentFit(weighted @ hankel[:, :-1], weighted).coefficients
        coefficients = gain @ hankel[:, -1]
    equations = np.append(coefficients, 1) @ picks
    statistic = wald(equations @ cumulants.values, equations @ products @ equations.T)
    found = Estimates(coefficients, cumulants.influence @ (gain @ equations).T, cumulants.df, cumulants.clusters)
    return found, chi_square_p(statistic, len(firsts) - degree)
