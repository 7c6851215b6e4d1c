"""Fit the post-nonlinear model `g(effect) = m(inputs) + noise`, with g rising and piecewise linear."""

import numpy as np

from causalcli.arrays import Floats
from causalcli.methods.functional.mechanism import Mechanism, smoother_for
from causalcli.stats.entropy import spacing_entropy
from causalcli.stats.mixture import Mixture

_GAUSSIAN_ROUNDS = 2
_MIXTURE_ROUNDS = 8


def fit_post_nonlinear(inputs: Floats, effect: Floats) -> Mechanism:
    """Maximize the likelihood, first with Gaussian noise and then with a mixture. Shapes: (n, k), (n,) untied."""
    rows = len(effect)
    knots = _knots(effect)
    ramps = np.clip(effect[:, None] - knots[:-1], 0, np.diff(knots)) / np.diff(knots)
    piece = np.searchsorted(knots[1:-1], effect)
    shares = np.bincount(piece, minlength=len(knots) - 1) / rows
    smoother, rises = smoother_for(inputs), shares.copy()
    weights, offsets, mixture = np.ones(rows), np.zeros(rows), None
    for turn in range(_GAUSSIAN_ROUNDS + _MIXTURE_ROUNDS):
        columns = np.column_stack([ramps, offsets])
        smooth = smoother.fit_alike(ramps @ rises - offsets, columns, weights)
        rises = _likeliest_rises((columns.T * weights) @ (columns - smooth.values) / rows, shares, rises)
        centre = smooth.values @ np.append(rises, -1)
        noise = ramps @ rises - centre
        if turn + 1 >= _GAUSSIAN_ROUNDS:
            mixture = Mixture.fit(noise) if mixture is None else mixture.refined(noise, 3)
            weights, offsets = mixture.as_least_squares(noise)
    cost = spacing_entropy(noise) - shares @ np.log(rises / np.diff(knots)) + (smooth.freedom + len(rises)) / rows
    heights = np.append(0, np.cumsum(rises))
    return Mechanism(lambda level: np.interp(centre + level, heights, knots), noise, float(cost))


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
