"""Make two columns fit to judge: no order between them, no units, no stray or repeated rows and no ties."""

from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.stats.diagnostics import has_point_mass
from causalcli.stats.distributions import normal_quantiles, two_sided_tail
from causalcli.stats.entropy import spread_ties
from causalcli.stats.kernels import standardized_column

_MOST_SWEEPS = 12

_FEWEST_VALUES = 8
_PILE_SHARE = 0.05


def latent_scores(columns: Floats, rng: np.random.Generator) -> Floats:
    """Normal scores, with ties broken as a Gaussian copula would break them, by Gibbs sampling. Shape: (n, k)."""
    rows = len(columns)
    bounds = np.array([_rank_bounds(column) for column in columns.T])
    scores, edges = normal_quantiles(bounds.mean(axis=1) / rows), normal_quantiles(bounds / rows)
    sizes = bounds[:, 1] - bounds[:, 0]
    tied = sizes > 1
    # A score cannot leave its tie, so narrow ties settle at once: one more sweep for each per cent in the widest.
    sweeps = np.minimum(1 + 100 * sizes.max(axis=1) / rows, _MOST_SWEEPS)
    ties = [(index, np.flatnonzero(where), edges[index][:, where]) for index, where in enumerate(tied) if where.any()]
    ridge = 1e-6 * np.eye(len(scores))
    for sweep in range(_MOST_SWEEPS):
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


class Pair(NamedTuple):
    """Standardized columns without ties, of shape (n,), and the other parents of either, of shape (n, k)."""

    a: Floats
    b: Floats
    given: Floats
    scores: Floats
    """The normal scores of a and b: (n, 2)."""
    coarse: bool
    """Whether a or b had so few values that no smooth noise could explain it as an effect."""

    def ways(self) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats]]:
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
    kept = columns[~strays(columns)] if len(columns) else columns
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


def strays(columns: Floats) -> Mask:
    """The rows with a value that is both among a column's few outermost and far from the rest. (n, k) -> (n,)."""
    few = min(max(0.02, 6 / len(columns)), 0.1)
    lowest, low, middle, high, highest = np.quantile(columns, [few, 0.15, 0.5, 0.85, 1 - few], axis=0)
    below = columns < np.minimum(lowest, middle - 3.7 * (middle - low))
    above = columns > np.maximum(highest, middle + 3.7 * (high - middle))
    far: Mask = ((below | above) & (high > low)).any(axis=1)
    return far


def piled(columns: Floats) -> Mask:
    """The rows that pile up at a column's floor or ceiling, as zeros and censored values do. (n, k) -> (n,)."""
    rows = np.zeros(len(columns), dtype=bool)
    for column in columns.T:
        levels, counts = np.unique(column, return_counts=True)
        if len(levels) >= 10:
            least = max(_PILE_SHARE * len(column), 3 * counts[1:-1].max())
            rows |= np.isin(column, levels[[0, -1]][counts[[0, -1]] > least])
    return rows
