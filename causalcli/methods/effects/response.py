"""How one series responds, step by step, to a nudge of another, under a graph whose edges are refitted."""

from dataclasses import dataclass

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import InputError
from causalcli.methods.effects.sandwich import Estimates
from causalcli.stats.series import Series, standardized
from causalcli.stats.var import SPARE_ROWS, lag_products

FEWEST_STEPS, MOST_STEPS = 10, 100
FADED = 0.01
"""The share of its peak below which a response has died away."""


@dataclass(frozen=True)
class Response:
    steps: Estimates
    """From the step of the nudge onwards, per unit of the cause, in the outcome's units."""
    fades: bool
    rows: int
    residuals: Floats
    """Shape (rows, p), standardized series."""


@dataclass(frozen=True)
class _Equation:
    lags: Indices
    sources: Indices
    influence: Floats
    """Shape (n, terms): each row's share in the error of each weight."""


def response(series: Series, edges: Mask, x: int, y: int) -> Response:
    """`edges` is indexed [lag, target, source], with no cycle at lag 0. Intervals come by the delta method."""
    lags = len(edges) - 1
    rows = series.complete_rows(lags)
    freedom = len(rows) - int(edges.sum(axis=(0, 2)).max()) - series.unit_count
    if freedom < SPARE_ROWS:
        raise InputError(f"Too few rows: {len(rows)} have all {lags} lags, which cannot fit this graph. Add more.")
    values, _, sd = standardized(series.values)
    weights, equations, residuals = _refit(values, rows, edges)
    # Forwards: what the nudge does to every series. Backwards: what a nudge of each would do to the outcome.
    forwards, backwards = _spread(weights, x), _spread(weights.transpose(0, 2, 1), y)
    size = np.abs(forwards[:, y])
    last = int(np.flatnonzero(size >= FADED * size.max())[-1])
    fades = last < MOST_STEPS - lags
    steps = max(last if fades else int(np.argmax(size > 0)) + 2 * FEWEST_STEPS, FEWEST_STEPS) + 1
    steps = min(steps, MOST_STEPS + 1)
    influence = np.zeros((len(rows), steps))
    for target, equation in enumerate(equations):
        slopes = np.zeros((len(equation.lags), steps + lags))
        for slope, lag, source in zip(slopes, equation.lags, equation.sources, strict=True):
            slope[lag : lag + steps] = np.convolve(backwards[:steps, target], forwards[:steps, source])[:steps]
        if slopes.any():
            influence += equation.influence @ slopes[:, :steps]
    units = sd[y] / sd[x]
    return Response(Estimates(forwards[:steps, y] * units, influence * units, freedom), fades, len(rows), residuals)


def _refit(values: Floats, rows: Indices, edges: Mask) -> tuple[Floats, list[_Equation], Floats]:
    """Each series on its own parents. The weights are indexed like `edges`."""
    size = values.shape[1]
    products, means = lag_products(values, rows, len(edges) - 1)
    weights, equations, residuals = np.zeros(edges.shape), [], values[rows] - means[:size]
    for target in range(size):
        lags, sources = np.nonzero(edges[:, target])
        terms = lags * size + sources
        precision = np.linalg.pinv(products[np.ix_(terms, terms)], hermitian=True)
        weights[lags, target, sources] = own = precision @ products[terms, target]
        design = values[rows[:, None] - lags, sources] - means[terms]
        residuals[:, target] -= design @ own
        pulls = design @ precision
        held_out = residuals[:, target] / np.maximum(1 - np.einsum("ij,ij->i", pulls, design), 1e-6)
        equations.append(_Equation(lags, sources, pulls * held_out[:, None]))
    return weights, equations, residuals


def _spread(weights: Floats, start: int) -> Floats:
    """Every series at each step after one unit is added to `start`. Shape (MOST_STEPS + 1, p)."""
    within = np.linalg.inv(np.eye(weights.shape[1]) - weights[0])
    within[np.abs(within) < 1e-14] = 0
    paths = np.zeros((MOST_STEPS + 1, weights.shape[1]))
    paths[0] = within[:, start]
    for step in range(1, len(paths)):
        past = paths[step - 1 :: -1][: len(weights) - 1]
        paths[step] = within @ np.einsum("kij,kj->i", weights[1 : len(past) + 1], past)
    return paths
