"""A pair of columns without order, units, outliers or ties, and the classes of mechanism that may link it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.methods.functional.direction import ADDITIVE, LINEAR, LOCATION_SCALE, POST_NONLINEAR
from causalcli.stats.basis import Smoother
from causalcli.stats.distributions import Mixture
from causalcli.stats.entropy import spacing_entropy, spread_ties
from causalcli.stats.kernels import standardized_column
from causalcli.stats.robust import outliers

_POINT_MASS_SHARE = 0.05
_OUTLYING = 10
"""In robust standard deviations. It is wide, since tails tell of the direction and the fits withstand them."""
_LEAST_SPREAD = 1e-6
_STUDENT_DF = 5
"""Fits assume Student's t noise with this many degrees of freedom, so that outliers do not steer them."""
_ROUNDS = 4
_GAUSSIAN_ROUNDS, _MIXTURE_ROUNDS = 2, 8
_SETTLED = 0.002
"""A round of the post-nonlinear fit that moves the cost by fewer nats per row than this is the last."""


class Pair(NamedTuple):
    """Standardized columns without ties, of shape (n,), and the other parents of either, of shape (n, k)."""

    a: Floats
    b: Floats
    given: Floats
    ties: float
    """The chance that two rows had the same value, in the coarser of the two columns."""
    as_given: Floats
    """The two columns with their ties and outliers: (rows, 2)."""

    def directions(self) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats]]:
        """(cause, effect), forward and then backward."""
        return (self.a, self.b), (self.b, self.a)


def canonical(a: Floats, b: Floats, parents: Floats) -> tuple[Floats, bool]:
    """The columns side by side, the same whatever their units and order, and whether a and b have changed places."""
    columns = np.array([standardized_column(column) for column in (a, b, *parents.T)])
    for column in columns:
        column *= 1 if column[np.argmax(column != column[0])] > column[0] else -1
    swapped = columns[1].round(6).tolist() < columns[0].round(6).tolist()
    return columns[[int(swapped), int(not swapped), *range(2, len(columns))]].T, swapped


def prepared(columns: Floats) -> Pair | None:
    """The pair in the first two columns, given the rest. None where there is too little to fit."""
    distinct = columns[_without_repeats(columns[:, :2])]
    kept = distinct[~at_point_mass(distinct[:, :2])]
    kept = kept[~outliers(kept, cutoff=_OUTLYING).any(axis=1)]
    if len(kept) < 5 * columns.shape[1] or _noiseless(kept):
        return None
    a, b = kept.T[:2]
    counts = [np.unique(column, return_counts=True)[1] for column in distinct.T[:2]]
    ties = max(float(count @ (count - 1)) for count in counts) / len(distinct) ** 2
    return Pair(_untied(a, b, (1 + math.sqrt(5)) / 2), _untied(b, a, math.sqrt(2)), kept[:, 2:], ties, columns[:, :2])


def _without_repeats(points: Floats) -> Indices | slice:
    """Each point (n, 2) once, if ties in the finer column are mostly ties in the other, as repeated rows are."""
    firsts = np.unique(points[:, 0] + 1j * points[:, 1], return_index=True)[1]
    return np.sort(firsts) if len(firsts) < 1.2 * max(len(np.unique(column)) for column in points.T) else slice(None)


def at_point_mass(columns: Floats) -> Mask:
    """The rows in a point mass at a column's floor or ceiling, which no smooth noise explains. (n, k) -> (n,)."""
    rows = np.zeros(len(columns), dtype=bool)
    for column in columns.T:
        levels, counts = np.unique(column, return_counts=True)
        if len(levels) >= 10:
            least = max(_POINT_MASS_SHARE * len(column), 3 * counts[1:-1].max())
            rows |= np.isin(column, levels[[0, -1]][counts[[0, -1]] > least])
    return rows


def _untied(column: Floats, other: Floats, step: float) -> Floats:
    """Equal values are ordered by a Weyl sequence along the other column: independent of it, with no sampling noise."""
    return standardized_column(spread_ties(column, np.lexsort((other, column)).argsort().astype(float) * step % 1))


def _noiseless(columns: Floats) -> bool:
    """Whether either of the first two columns is constant or a sum of others, so that fits would judge rounding."""
    sizes, axes = np.linalg.eigh(np.cov(columns.T))
    return bool((np.abs(axes[:2, sizes <= 1e-14 * max(sizes[-1], 1)]) > 1e-4).any())


class Mechanism(NamedTuple):
    """A fit of `effect = m(inputs) + s(inputs) * noise`, or of the post-nonlinear model.

    Inputs have shape (n, k), where k may be 0. The effect has shape (n,), a variance of 1 and no ties.
    """

    effect_at: Callable[[float], Floats]
    """What each row's effect would be for one value of the noise: (n,)."""
    noise: Floats
    cost: float
    """The conditional entropy that the fit implies, plus a nat for each parameter, shared among the rows."""


def fit_linear(inputs: Floats, effect: Floats) -> Mechanism:
    """m is straight and s constant."""
    design = np.column_stack([np.ones(len(effect)), inputs])
    return _mechanism(effect, design @ np.linalg.lstsq(design, effect)[0], np.ones(1), design.shape[1] + 1)


def fit_additive(inputs: Floats, effect: Floats) -> Mechanism:
    """m is a sum of curves and s constant."""
    centres = Smoother(inputs)
    residuals = effect - centres.fit(effect).values
    centre = centres.fit(effect, _irls_weights(residuals / _even_spread(residuals)))
    return _mechanism(effect, centre.values, np.ones(1), centre.df + 1)


def fit_location_scale(inputs: Floats, effect: Floats) -> Mechanism:
    """m and log s are both sums of curves, fitted in turn, log s by a step of Fisher scoring."""
    centres, spreads = Smoother(inputs), Smoother(inputs, 12, lines=False)
    centre = centres.fit(effect)
    spread = _even_spread(effect - centre.values)
    for _ in range(_ROUNDS):
        noise = (effect - centre.values) / spread
        step = (_irls_weights(noise) * noise**2 - 1) * (_STUDENT_DF + 3) / (2 * _STUDENT_DF)
        log_spread = spreads.fit(np.log(spread) + step)
        spread = np.maximum(np.exp(log_spread.values), _LEAST_SPREAD)
        centre = centres.fit(effect, _irls_weights((effect - centre.values) / spread) / spread**2)
    return _mechanism(effect, centre.values, spread, centre.df + log_spread.df)


def _even_spread(residuals: Floats) -> Floats:
    return np.full(len(residuals), max(np.abs(residuals).mean(), _LEAST_SPREAD))


def _irls_weights(noise: Floats) -> Floats:
    """The weights that turn least squares into a fit of Student's t."""
    return (_STUDENT_DF + 1) / (_STUDENT_DF + noise**2)


def _mechanism(effect: Floats, centre: Floats, spread: Floats, df: float) -> Mechanism:
    noise = (effect - centre) / spread
    cost = spacing_entropy(noise) + np.log(spread).mean() + df / len(noise)
    return Mechanism(lambda level: centre + spread * level, noise, float(cost))


def fit_post_nonlinear(inputs: Floats, effect: Floats) -> Mechanism:
    """h(effect) = m(inputs) + noise with h rising, by maximum likelihood: first Gaussian, then a mixture."""
    rows = len(effect)
    # The knots crowd towards the tails, where a distortion curves most, with a few rows between any two.
    knots = np.unique(np.quantile(effect, (1 - np.cos(np.linspace(0, np.pi, np.clip(rows // 20, 1, 14) + 1))) / 2))
    widths = np.diff(knots)[:, None]
    # The distorted effect is a sum of ramps. The last row holds the offset that the mixture gives each noise value.
    columns = np.vstack([np.clip((effect - knots[:-1, None]) / widths, 0, 1), np.zeros(rows)])
    shares = np.bincount(np.searchsorted(knots[1:-1], effect), minlength=len(widths)) / rows
    smoother, rises, weights, mixture, cost = Smoother(inputs), shares, np.ones(rows), None, np.inf
    for turn in range(1, _GAUSSIAN_ROUNDS + _MIXTURE_ROUNDS + 1):
        fits = smoother.fit_jointly(columns, np.append(rises, -1), weights)
        rises = _likeliest_rises(fits.unexplained * weights.mean(), shares, rises)
        if turn < _GAUSSIAN_ROUNDS:
            continue
        centre, df = fits.curve(np.append(rises, -1))
        noise, before = rises @ columns[:-1] - centre, cost
        cost = float(spacing_entropy(noise) - shares @ np.log(rises / widths[:, 0]) + (df + len(rises)) / rows)
        if abs(before - cost) < _SETTLED:
            break
        mixture = Mixture.fit(noise, steps=10) if mixture is None else mixture.refined(noise, 3)
        weights, columns[-1] = mixture.as_least_squares(noise)
    heights = np.append(0, np.cumsum(rises))
    return Mechanism(lambda level: np.interp(centre + level, heights, knots), noise, cost)


def _likeliest_rises(form: Floats, shares: Floats, rises: Floats) -> Floats:
    """Minimize `v @ form @ v / 2 - shares @ log(rises)` for v = (rises, -1), by Newton's method. It is convex."""
    square, linear = form[:-1, :-1] + 1e-10 * np.eye(len(rises)), form[:-1, -1]
    for _ in range(40):
        step = np.linalg.solve(square + np.diag(shares / rises**2), linear + shares / rises - square @ rises) / rises
        rises = rises * (1 + step / max(1, -2 * step.min()))
        if np.abs(step).max() < 1e-3:
            break
    return rises


MODELS: dict[str, Callable[[Floats, Floats], Mechanism]] = {
    LINEAR: fit_linear,
    ADDITIVE: fit_additive,
    LOCATION_SCALE: fit_location_scale,
    POST_NONLINEAR: fit_post_nonlinear,
}
