"""A pair of columns without order, units, outliers, repeats or ties, and the classes of mechanism that may link it."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.limits.functional import GIBBS_SWEEPS
from causalcli.methods.functional.direction import ADDITIVE, LINEAR, LOCATION_SCALE, POST_NONLINEAR
from causalcli.stats.basis import Smoother, can_be_nonlinear
from causalcli.stats.diagnostics import has_point_mass
from causalcli.stats.distributions import Mixture, normal_quantiles, two_sided_tail
from causalcli.stats.entropy import spacing_entropy, spread_ties
from causalcli.stats.kernels import standardized_column
from causalcli.stats.robust import outliers

_FEWEST_VALUES = 8
_POINT_MASS_SHARE = 0.05

_LEAST_SPREAD = 1e-6
_STUDENT_DF = 5
"""Fits assume Student's t noise with this many degrees of freedom, so that outliers do not steer them."""
_ROUNDS = 6
_SETTLED = 0.04
"""A round that reshapes the spread by less than this share is the last: the cost moves by about its square."""

_GAUSSIAN_ROUNDS = 2
_MIXTURE_ROUNDS = 8
_PNL_SETTLED = 0.002
"""A round that moves the cost by fewer nats per row than this is the last."""
_HORIZON = 3
"""Gains shrink from round to round, so all that are to come make up about this many of the last."""


class Pair(NamedTuple):
    """Standardized columns without ties, of shape (n,), and the other parents of either, of shape (n, k)."""

    a: Floats
    b: Floats
    given: Floats
    scores: Floats
    """The normal scores of a and b: (n, 2)."""
    coarse: bool
    """Whether a or b had so few values that no smooth noise could explain it as an effect."""

    def directions(self) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats]]:
        """(cause, effect), forward and then backward."""
        return (self.a, self.b), (self.b, self.a)


def canonical(a: Floats, b: Floats, parents: Floats) -> tuple[Floats, int]:
    """The columns side by side, the same whatever their units and order, with each varying parent once.

    Also returns 1 if a comes first, -1 if b does, and 0 if they are one variable.
    """
    columns = np.column_stack([_unit_free(column) for column in (a, b, *parents.T)])
    rounded = columns.T.round(6)
    # Bytes of positive big-endian floats sort as the numbers do.
    keys = [key.tobytes() for key in (rounded - rounded.min()).astype(">f8")]
    order = (keys[0] < keys[1]) - (keys[1] < keys[0])
    distinct = {keys[index]: index for index in range(2, len(keys)) if columns[:, index].any()}
    return columns[:, [*((1, 0) if order < 0 else (0, 1)), *(distinct[key] for key in sorted(distinct))]], order


def _unit_free(column: Floats) -> Floats:
    """Standardized, and with the sign that makes its first change a rise."""
    signed: Floats = standardized_column(column) * (1 if column[np.argmax(column != column[0])] > column[0] else -1)
    return signed


def prepared(columns: Floats, rng: np.random.Generator) -> Pair | None:
    """The pair in the first two columns, given the rest. None where there is too little to fit."""
    kept = columns[~outliers(columns).any(axis=1)]
    kept = kept[_once_each(kept[:, :2])]
    if len(kept) < 5 * columns.shape[1] or not np.ptp(kept[:, :2], axis=0).all() or _noiseless(kept):
        return None
    scores = latent_scores(kept, rng)[:, :2]
    a, b = (standardized_column(spread_ties(kept[:, side], scores[:, side])) for side in (0, 1))
    coarse = any(has_point_mass(column) or len(np.unique(column)) < _FEWEST_VALUES for column in kept.T[:2])
    return Pair(a, b, kept[:, 2:], scores, coarse)


def _once_each(points: Floats) -> Indices | slice:
    """The first row of each point (n, 2) if the points are repeats, as a design's settings are. Otherwise all rows.

    Repeats would pass for many rows with next to no noise. Rounding repeats points too, but fills the cells around.
    """
    a, b = (np.unique(column, return_inverse=True)[1] for column in points.T)
    width = len(points) + 1
    cells, firsts, counts = np.unique(a * width + b, return_index=True, return_counts=True)
    around = cells + np.array([[-width], [-1], [1], [width]])
    places = np.searchsorted(cells, around).clip(max=len(cells) - 1)
    nearby = np.where(cells[places] == around, counts[places], 0).mean(axis=0)
    apart = (counts > 1) & (counts > 3 * nearby)
    return np.sort(firsts) if 2 * apart.sum() > len(cells) else slice(None)


def _noiseless(columns: Floats) -> bool:
    """Whether either of the first two columns is an exact sum of others, so that fits would only judge rounding."""
    centred = columns - columns.mean(axis=0)
    sizes, axes = np.linalg.eigh(centred.T @ centred)
    return bool((np.abs(axes[:2, sizes < 1e-14 * sizes[-1]]) > 1e-4).any())


def at_point_mass(columns: Floats) -> Mask:
    """The rows in a point mass at a column's floor or ceiling, such as zeros and censored values. (n, k) -> (n,)."""
    rows = np.zeros(len(columns), dtype=bool)
    for column in columns.T:
        levels, counts = np.unique(column, return_counts=True)
        if len(levels) >= 10:
            least = max(_POINT_MASS_SHARE * len(column), 3 * counts[1:-1].max())
            rows |= np.isin(column, levels[[0, -1]][counts[[0, -1]] > least])
    return rows


def latent_scores(columns: Floats, rng: np.random.Generator) -> Floats:
    """Normal scores, with ties broken as a Gaussian copula would break them, by Gibbs sampling. Shape: (n, k)."""
    rows = len(columns)
    bounds = np.array([_rank_bounds(column) for column in columns.T])
    scores, edges = normal_quantiles(bounds.mean(axis=1) / rows), normal_quantiles(bounds / rows)
    sizes = bounds[:, 1] - bounds[:, 0]
    tied = sizes > 1
    # A score cannot leave its tie, so narrow ties settle at once: one more sweep for each per cent in the widest.
    sweeps = np.minimum(1 + 100 * sizes.max(axis=1) / rows, GIBBS_SWEEPS)
    ties = [(index, np.flatnonzero(where), edges[index][:, where]) for index, where in enumerate(tied) if where.any()]
    ridge = 1e-6 * np.eye(len(scores))
    for sweep in range(GIBBS_SWEEPS):
        for index, where, limits in (tie for tie in ties if sweep < sweeps[tie[0]]):
            precision = np.linalg.inv(scores @ scores.T / rows + ridge)[index]
            mean = (scores[index] - (precision / precision[index]) @ scores).take(where)
            scores[index, where] = _truncated_normal(mean, precision[index] ** -0.5, limits, rng)
    latent: Floats = scores.T
    return latent


def _rank_bounds(column: Floats) -> Floats:
    """How many values lie below each one, and how many not above it. Shapes: (n,) -> (2, n)."""
    _, level, counts = np.unique(column, return_inverse=True, return_counts=True)
    ends = np.cumsum(counts, dtype=float)
    return np.array([(ends - counts)[level], ends[level]])


def _truncated_normal(mean: Floats, spread: float, edges: Floats, rng: np.random.Generator) -> Floats:
    scores = (edges - mean) / spread
    beyond = two_sided_tail(scores) / 2
    low, high = np.where(scores < 0, beyond, 1 - beyond)
    draws = mean + spread * normal_quantiles(low + (high - low) * rng.random(len(mean)))
    inside: Floats = np.clip(draws, *edges)
    return inside


class Mechanism(NamedTuple):
    """A fit of `effect = m(inputs) + s(inputs) * noise`, or of the post-nonlinear model.

    Inputs have shape (n, k), where k may be 0. The effect has shape (n,), a variance of 1 and no ties.
    """

    effect_at: Callable[[float], Floats]
    """What each row's effect would be for one value of the noise: (n,)."""
    noise: Floats
    cost: float
    """The conditional entropy that the fit implies, plus a nat for each parameter, shared among the rows."""


def smoother_for(inputs: Floats, pieces: int = 20, *, lines: bool = True) -> Smoother:
    """Past two inputs with splines, they share a fixed number of pieces, which bounds the time that a fit takes."""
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
    return _mechanism(effect, centre, _even_spread(effect - centre), design.shape[1] + 1)


def fit_additive(inputs: Floats, effect: Floats) -> Mechanism:
    """m is a sum of curves and s constant."""
    centres = smoother_for(inputs)
    residuals = effect - centres.fit(effect).values
    centre = centres.fit(effect, _irls_weights(residuals / _even_spread(residuals)))
    return _mechanism(effect, centre.values, _even_spread(effect - centre.values), centre.df + 1)


def fit_location_scale(inputs: Floats, effect: Floats) -> Mechanism:
    """m and log s are both sums of curves, fitted in turn."""
    centres, spreads = smoother_for(inputs), smoother_for(inputs, 12, lines=False)
    centre = centres.fit(effect)
    spread = _even_spread(effect - centre.values)
    for turn in range(_ROUNDS):
        noise = (effect - centre.values) / spread
        # One step of Fisher scoring.
        log_spread = spreads.fit(
            np.log(spread) + (_irls_weights(noise) * noise**2 - 1) * (_STUDENT_DF + 3) / (2 * _STUDENT_DF)
        )
        before, spread = spread, np.maximum(np.exp(log_spread.values), _LEAST_SPREAD)
        centre = centres.fit(effect, _irls_weights((effect - centre.values) / spread) / spread**2)
        if turn and np.std(spread / before) < _SETTLED:
            break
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


def fit_post_nonlinear(inputs: Floats, effect: Floats, to_beat: float = np.inf) -> Mechanism:
    """h(effect) = m(inputs) + noise with h rising, by maximum likelihood: first Gaussian, then a mixture.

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
        fits = smoother.fit_jointly(columns, np.append(rises, -1), weights)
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
    """Quantiles that crowd towards the tails, where a distortion curves most, with a few rows between any two."""
    pieces = int(np.clip(len(effect) // 20, 1, 14))
    levels = (1 - np.cos(np.linspace(0, np.pi, pieces + 1))) / 2
    return np.unique(np.quantile(effect, levels))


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
