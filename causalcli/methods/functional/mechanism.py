"""Fit `effect = m(inputs) + s(inputs) * noise`, and price the fit in nats per row."""

from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats
from causalcli.stats.entropy import spacing_entropy
from causalcli.stats.smoother import Smoother

_TAIL = 5
"""Fits assume Student's t noise with this many degrees of freedom, so that stray rows do not steer them."""
_ROUNDS = 3
_LEAST_SPREAD = 1e-6


class Mechanism(NamedTuple):
    """One variable explained by others. The arrays have one entry per row."""

    centre: Floats
    spread: Floats
    noise: Floats
    cost: float
    """The conditional entropy that the fit implies, plus a nat for each parameter, shared among the rows."""


def fit_mechanisms(inputs: Floats, effect: Floats) -> tuple[Mechanism, Mechanism]:
    """The additive fit, whose spread is constant, and the location-scale fit. Shapes: (n, k), and (n,) standardized."""
    rows = len(effect)
    centres, spreads = Smoother(inputs, 20), Smoother(inputs, 12, lines=False)
    centre = centres.fit(effect)
    spread = np.full(rows, max(np.abs(effect - centre.values).mean(), _LEAST_SPREAD))
    centre = centres.fit(effect, _trust((effect - centre.values) / spread))
    additive = _priced(effect, centre.values, spread, centre.freedom + 1)
    for _ in range(_ROUNDS):
        noise = (effect - centre.values) / spread
        # One step of Fisher scoring for the logarithm of the spread.
        log_spread = spreads.fit(np.log(spread) + (_trust(noise) * noise**2 - 1) * (_TAIL + 3) / (2 * _TAIL))
        spread = np.maximum(np.exp(log_spread.values), _LEAST_SPREAD)
        centre = centres.fit(effect, _trust((effect - centre.values) / spread) / spread**2)
    return additive, _priced(effect, centre.values, spread, centre.freedom + log_spread.freedom)


def _trust(noise: Floats) -> Floats:
    """The weights that turn least squares into a fit of Student's t."""
    return (_TAIL + 1) / (_TAIL + noise**2)


def _priced(effect: Floats, centre: Floats, spread: Floats, freedom: float) -> Mechanism:
    noise = (effect - centre) / spread
    return Mechanism(centre, spread, noise, float(spacing_entropy(noise) + np.log(spread).mean() + freedom / len(noise)))
