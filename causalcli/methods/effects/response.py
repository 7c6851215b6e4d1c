"""The impulse response of a lagged graph."""

from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import require_rows
from causalcli.limits import RESPONSE_CELLS, RESPONSE_STEPS
from causalcli.stats.diagnostics import standardized
from causalcli.stats.groups import groups_of
from causalcli.stats.regression import Block, Design, Estimates, HalfPanelJackknife, LinearFit
from causalcli.stats.time.series import Series
from causalcli.stats.time.var import SPARE_ROWS

FEWEST_STEPS, FADED = 10, 0.01
"""An impulse response is followed for so many steps, or until it stays below this share of its peak."""
MANY_UNITS = 20
"""So many units of a panel can serve as the clusters of its interval."""


class ImpulseResponse(NamedTuple):
    steps: Estimates
    """From the step of the impulse onwards, per unit of the cause, in the outcome's units."""
    fades: bool
    is_sampled: bool
    """Whether only the last of the rows that have all their lags were used."""


def impulse_response(series: Series, edges: Mask, x: int, y: int, trended: bool = False) -> ImpulseResponse:
    """Of y to x, with intervals by the delta method. `edges` is indexed [lag, target, source], and acyclic at lag 0."""
    lags = len(edges) - 1
    horizon, complete = max(RESPONSE_STEPS, 4 * lags), series.complete_rows(lags)
    rows = complete[-(RESPONSE_CELLS // horizon) :]
    units = len(np.unique(series.units[rows]))
    terms = int(edges.sum(axis=(0, 2)).max()) + 2 * (units + trended)
    require_rows(len(rows), terms + SPARE_ROWS, f"this graph, counting only steps that have all {lags} lags,")
    values, _, sd, _ = standardized(series.values)
    weights, influences = _refit(series.holding(values), rows, edges, trended)
    # Forwards: what the impulse does to every series. Backwards: what an impulse to each would do to the outcome.
    forwards, backwards = _propagate(weights, x, horizon), _propagate(weights.transpose(0, 2, 1), y, horizon)
    size = np.abs(forwards[:, y])
    last = int(np.flatnonzero(size >= FADED * size.max())[-1])
    fades = last < horizon - lags
    steps = min(max(last if fades else int(np.argmax(size > 0)) + 2 * FEWEST_STEPS, FEWEST_STEPS), horizon) + 1
    influence = np.zeros((len(rows), steps))
    for target, of_weights in influences.items():
        slopes = np.zeros((of_weights.shape[1], steps + lags))
        for slope, (lag, source) in zip(slopes, np.argwhere(edges[:, target]), strict=True):
            slope[lag : lag + steps] = np.convolve(backwards[:steps, target], forwards[:steps, source])[:steps]
        if slopes.any():
            influence += of_weights @ slopes[:, :steps]
    scale, clusters = sd[y] / sd[x], series.units[rows] if units >= MANY_UNITS else None
    found = Estimates(forwards[:steps, y] * scale, influence * scale, len(rows) - terms, clusters)
    return ImpulseResponse(found, fades, len(rows) < len(complete))


def _refit(series: Series, rows: Indices, edges: Mask, trended: bool) -> tuple[Floats, dict[int, Floats]]:
    """Each series on its parents: jackknifed weights indexed like `edges`, and their influence by target."""
    design, units = Design([Block(series.values)], len(edges) - 1, rows), groups_of(series.units[rows])
    trend = series.ticks[rows].astype(float) if trended and series.unit_count == 1 else None
    weights, influences = np.zeros(edges.shape), {}
    for target in np.flatnonzero(edges.any(axis=(0, 2))).tolist():
        parents = edges[:, target]
        values = units.centred(design.gather([target, *np.flatnonzero(parents)]), trend)
        jackknife = HalfPanelJackknife(LinearFit(values[1:].T, values[0]), units.halved(), trend)
        weights[:, target][parents], influences[target] = jackknife.coefficients, jackknife.influence()
    return weights, influences


def _propagate(weights: Floats, start: int, horizon: int) -> Floats:
    """Every series at each step after one unit is added to `start`. Shape (horizon + 1, p)."""
    within = np.linalg.inv(np.eye(weights.shape[1]) - weights[0])
    within[np.abs(within) < 1e-14] = 0
    paths = np.zeros((horizon + 1, weights.shape[1]))
    paths[0] = within[:, start]
    for step in range(1, len(paths)):
        past = paths[step - 1 :: -1][: len(weights) - 1]
        paths[step] = within @ np.einsum("kij,kj->i", weights[1 : len(past) + 1], past)
    return paths
