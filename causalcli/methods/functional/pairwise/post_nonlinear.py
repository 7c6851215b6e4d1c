"""Fit the post-nonlinear model `g(effect) = m(inputs) + noise`, with g rising and piecewise linear."""

import numpy as np

from causalcli.arrays import Floats
from causalcli.methods.functional.pairwise.mechanism import Mechanism, smoother_for
from causalcli.stats.entropy import spacing_entropy
from causalcli.stats.mixture import Mixture

_GAUSSIAN_ROUNDS = 2
_MIXTURE_ROUNDS = 8
_PNL_SETTLED = 0.002
"""A round that moves the cost by fewer nats per row than this is the last."""
_HORIZON = 3
"""Gains shrink from round to round, so all that are to come make up about this many of the last."""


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
        centre, freedom = fits.curve(np.append(rises, -1))
        if left > _MIXTURE_ROUNDS:
            continue
        noise, before = rises @ columns[:-1] - centre, cost
        cost = float(spacing_entropy(noise) - shares @ np.log(rises / widths[:, 0]) + (freedom + len(rises)) / rows)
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
