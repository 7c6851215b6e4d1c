"""How one series responds, step by step, to a nudge of another, under a graph whose edges are refitted."""

from dataclasses import dataclass

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import InputError
from causalcli.stats.diagnostics import standardized
from causalcli.stats.groups import groups_of
from causalcli.stats.regression import Block, Design, Estimates, HalfPanelJackknife, LinearFit
from causalcli.stats.time.series import Series
from causalcli.stats.time.var import SPARE_ROWS

FEWEST_STEPS, MOST_STEPS = 10, 100
"""A graph with long lags is followed for four times its longest."""
MOST_CELLS = 10_000_000
"""Rows times steps."""
MANY_UNITS = 20
"""So many units of a panel can serve as the clusters of an interval."""
FADED = 0.01
"""The share of its peak below which a response has died away."""


@dataclass(frozen=True)
class ImpulseResponse:
    steps: Estimates
    """From the step of the nudge onwards, per unit of the cause, in the outcome's units."""
    fades: bool
    rows: int
    complete_rows: int
    """How many had all their lags. The last `rows` of them were used."""
    residuals: Floats
    """Shape (rows, p), standardized series."""


@dataclass(frozen=True)
class _Equation:
    target: int
    lags: Indices
    sources: Indices
    influence: Floats
    """Shape (n, terms): each row's share in the error of each weight."""


def response(series: Series, edges: Mask, x: int, y: int, trended: bool = False) -> ImpulseResponse:
    """`edges` is indexed [lag, target, source], with no cycle at lag 0. Intervals come by the delta method."""
    lags = len(edges) - 1
    horizon, complete = max(MOST_STEPS, 4 * lags), series.complete_rows(lags)
    rows = complete[-(MOST_CELLS // horizon) :]
    units = len(np.unique(series.units[rows]))
    df = len(rows) - int(edges.sum(axis=(0, 2)).max()) - 2 * (units + trended)
    if df < SPARE_ROWS:
        raise InputError(f"Too few rows: {len(rows)} have all {lags} lags, which cannot fit this graph. Add more.")
    values, _, sd, _ = standardized(series.values)
    weights, equations, residuals = _refit(series.holding(values), rows, edges, trended)
    # Forwards: what the nudge does to every series. Backwards: what a nudge of each would do to the outcome.
    forwards, backwards = _spread(weights, x, horizon), _spread(weights.transpose(0, 2, 1), y, horizon)
    size = np.abs(forwards[:, y])
    last = int(np.flatnonzero(size >= FADED * size.max())[-1])
    fades = last < horizon - lags
    steps = max(last if fades else int(np.argmax(size > 0)) + 2 * FEWEST_STEPS, FEWEST_STEPS) + 1
    steps = min(steps, horizon + 1)
    influence = np.zeros((len(rows), steps))
    for equation in equations:
        slopes = np.zeros((len(equation.lags), steps + lags))
        for slope, lag, source in zip(slopes, equation.lags, equation.sources, strict=True):
            slope[lag : lag + steps] = np.convolve(backwards[:steps, equation.target], forwards[:steps, source])[:steps]
        if slopes.any():
            influence += equation.influence @ slopes[:, :steps]
    scale = sd[y] / sd[x]
    clusters = series.units[rows] if units >= MANY_UNITS else None
    found = Estimates(forwards[:steps, y] * scale, influence * scale, df, clusters)
    return ImpulseResponse(found, fades, len(rows), len(complete), residuals)


def _refit(series: Series, rows: Indices, edges: Mask, trended: bool) -> tuple[Floats, list[_Equation], Floats]:
    """Each series on its own parents, within units and jackknifed. The weights are indexed like `edges`."""
    design = Design([Block(series.values)], len(edges) - 1, rows)
    units = groups_of(series.units[rows])
    trend = series.ticks[rows].astype(float) if trended and series.unit_count == 1 else None
    weights, equations, residuals = np.zeros(edges.shape), [], np.empty((len(rows), series.size))
    for target in range(series.size):
        lags, sources = np.nonzero(edges[:, target])
        values = units.centred(design.gather([target, *(lags * series.size + sources)]), trend)
        fit = LinearFit(values[1:].T, values[0])
        residuals[:, target] = fit.residuals
        if len(lags):
            jackknife = HalfPanelJackknife(fit, units.halved(), trend)
            weights[lags, target, sources] = jackknife.coefficients
            equations.append(_Equation(target, lags, sources, jackknife.influence()))
    return weights, equations, residuals


def _spread(weights: Floats, start: int, horizon: int) -> Floats:
    """Every series at each step after one unit is added to `start`. Shape (horizon + 1, p)."""
    within = np.linalg.inv(np.eye(weights.shape[1]) - weights[0])
    within[np.abs(within) < 1e-14] = 0
    paths = np.zeros((horizon + 1, weights.shape[1]))
    paths[0] = within[:, start]
    for step in range(1, len(paths)):
        past = paths[step - 1 :: -1][: len(weights) - 1]
        paths[step] = within @ np.einsum("kij,kj->i", weights[1 : len(past) + 1], past)
    return paths
