"""Fit `effect = m(inputs) + s(inputs) * noise` and its special cases, and price each fit in nats per row.

Inputs have shape (n, k), where k may be 0. The effect has shape (n,), a variance of 1 and no ties.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats
from causalcli.stats.distributions import Mixture
from causalcli.stats.entropy import spacing_entropy
from causalcli.stats.smoother import Smoother, can_be_nonlinear

_LEAST_SPREAD = 1e-6
_TAIL = 5
"""Fits assume Student's t noise with this many degrees of freedom, so that stray rows do not steer them."""
_ROUNDS = 6
_SETTLED = 0.04
"""A round that reshapes the spread by less than this share is the last: the cost moves by about its square."""

_GAUSSIAN_ROUNDS = 2
_MIXTURE_ROUNDS = 8
_PNL_SETTLED = 0.002
"""A round that moves the cost by fewer nats per row than this is the last."""
_HORIZON = 3
"""Gains shrink from round to round, so all that are to come make up about this many of the last."""


class Mechanism(NamedTuple):
    """One variable explained by others."""

    effect_at: Callable[[float], Floats]
    """What each row's effect would be for one value of the noise: (n,)."""
    noise: Floats
    cost: float
    """The conditional entropy that the fit implies, plus a nat for each parameter, shared among the rows."""


def smoother_for(inputs: Floats, pieces: int = 20, *, lines: bool = True) -> Smoother:
    """Past two inputs that can bend, they share a fixed number of pieces, which bounds the time that a fit takes."""
    return _smoother(np.asarray(inputs, dtype=float).tobytes("F"), inputs.shape, pieces, lines)


@lru_cache(maxsize=6)
def _smoother(cells: bytes, shape: tuple[int, ...], pieces: int, lines: bool) -> Smoother:
    """The fits of one edge share six designs: of centre and spread, on the parents alone or with either end."""
    inputs = np.frombuffer(cells).reshape(shape, order="F")
    return Smoother(inputs, max(3, 2 * pieces // max(sum(map(can_be_nonlinear, inputs.T)), 2)), lines=lines)


def fit_linear(inputs: Floats, effect: Floats) -> Mechanism:
    """m is straight and s constant."""
    design = np.column_stack([np.ones(len(effect)), inputs])
    centre = design @ np.linalg.lstsq(design, effect)[0]
    return _priced(effect, centre, _even_spread(effect - centre), design.shape[1] + 1)


def fit_additive(inputs: Floats, effect: Floats) -> Mechanism:
    """m is a sum of curves and s constant."""
    centres = smoother_for(inputs)
    residuals = effect - centres.fit(effect).values
    centre = centres.fit(effect, _trust(residuals / _even_spread(residuals)))
    return _priced(effect, centre.values, _even_spread(effect - centre.values), centre.df + 1)


def fit_location_scale(inputs: Floats, effect: Floats) -> Mechanism:
    """m and log s are both sums of curves, fitted in turn."""
    centres, spreads = smoother_for(inputs), smoother_for(inputs, 12, lines=False)
    centre = centres.fit(effect)
    spread = _even_spread(effect - centre.values)
    for turn in range(_ROUNDS):
        noise = (effect - centre.values) / spread
        # One step of Fisher scoring.
        log_spread = spreads.fit(np.log(spread) + (_trust(noise) * noise**2 - 1) * (_TAIL + 3) / (2 * _TAIL))
        before, spread = spread, np.maximum(np.exp(log_spread.values), _LEAST_SPREAD)
        centre = centres.fit(effect, _trust((effect - centre.values) / spread) / spread**2)
        if turn and np.std(spread / before) < _SETTLED:
            break
    return _priced(effect, centre.values, spread, centre.df + log_spread.df)


def _even_spread(residuals: Floats) -> Floats:
    return np.full(len(residuals), max(np.abs(residuals).mean(), _LEAST_SPREAD))


def _trust(noise: Floats) -> Floats:
    """The weights that turn least squares into a fit of Student's t."""
    return (_TAIL + 1) / (_TAIL + noise**2)


def _priced(effect: Floats, centre: Floats, spread: Floats, df: float) -> Mechanism:
    noise = (effect - centre) / spread
    cost = spacing_entropy(noise) + np.log(spread).mean() + df / len(noise)
    return Mechanism(lambda level: centre + spread * level, noise, float(cost))


def fit_post_nonlinear(inputs: Floats, effect: Floats, to_beat: float = np.inf) -> Mechanism:
    """Maximize the likelihood, first with Gaussian noise and then with a mixture. Shapes: (n, k), (n,) untied.

    A fit that gains too slowly to bring its cost near `to_beat` is cut short.
    """
    rows = len(effect)
    knots = _knots(effect)
    widths = np.diff(knots)[:, None]
    # The distorted effect is a sum of ramps. The last row holds the offset that the mixture gives each noise value.
    columns = np.vstack([np.clip((effect - knots[:-1, None]) / widths, 0, 1), np.zeros(rows)])
    shares = np.bincount(np.searchsorted(knots[1:-1], effect), minlength=len(widths)) / rows
    smoother, rises, weights, mixture = smoother_for(inputs), shares, None, None
    cost = np.inf
    for left in reversed(range(_GAUSSIAN_ROUNDS + _MIXTURE_ROUNDS)):
        fits = smoother.fit_alike(columns, np.append(rises, -1), weights)
        rises = _likeliest_rises(fits.unexplained * (1 if weights is None else weights.mean()), shares, rises)
        centre, df = fits.curve(np.append(rises, -1))
        if left > _MIXTURE_ROUNDS:
            continue
        noise, before = rises @ columns[:-1] - centre, cost
        cost = float(spacing_entropy(noise) - shares @ np.log(rises / widths[:, 0]) + (df + len(rises)) / rows)
        pace = abs(before - cost)
        if not left or pace < _PNL_SETTLED or cost - _HORIZON * pace > to_beat:
            break
        mixture = Mixture.fit(noise, steps=10) if mixture is None else mixture.refined(noise, 3)
        weights, columns[-1] = mixture.as_least_squares(noise)
    heights = np.append(0, np.cumsum(rises))
    return Mechanism(lambda level: np.interp(centre + level, heights, knots), noise, cost)


def _knots(effect: Floats) -> Floats:
    """Quantiles that crowd towards the tails, where a distortion bends most, with a few rows between any two."""
    pieces = int(np.clip(len(effect) // 20, 1, 14))
    levels = (1 - np.cos(np.linspace(0, np.pi, pieces + 1))) / 2
    return np.unique(np.quantile(effect, levels))


def _likeliest_rises(form: Floats, shares: Floats, rises: Floats) -> Floats:
    """Minimize `v @ form @ v / 2 - shares @ log(rises)` for v = (rises, -1), by Newton's method. It is convex."""
    square, pull = form[:-1, :-1] + 1e-10 * np.eye(len(rises)), form[:-1, -1]
    for _ in range(40):
        step = np.linalg.solve(square + np.diag(shares / rises**2), pull + shares / rises - square @ rises) / rises
        rises = rises * (1 + step / max(1, -2 * step.min()))
        if np.abs(step).max() < 1e-3:
            break
    return rises
