"""A pair as a table of counts, so that a fit costs the same for any number of rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.stats.diagnostics import fences
from causalcli.stats.smoother import spread_evenly

BINS = 64
PILE_SHARE = 0.03


@dataclass(frozen=True, eq=False)
class Axis:
    """One standardized column, cut into k bins. Equal values share a bin."""

    edges: Floats
    """Shape (k + 1,)."""
    centres: Floats
    """The mean of each bin."""
    positions: Floats
    """Where each bin lies on [0, 1], on a scale along which the rows are spread more evenly."""
    piles: tuple[bool, bool]
    """Whether the first and the last bin is a floor or a ceiling, which also holds all that would lie beyond it."""
    bins: Indices
    """The bin of each row."""
    mean: float
    sd: float

    @classmethod
    def of(cls, values: Floats) -> Self:
        """Values (n,) take three levels or more. Stray ones are piled at a fence, since dropping them selects."""
        bounds = fences(values)
        strays = np.array([values.min() < bounds[0], values.max() > bounds[1]])
        values = np.clip(values, *bounds)
        mean, sd = float(values.mean()), float(values.std())
        values = (values - mean) / sd
        levels, first, level, counts = np.unique(values, return_index=True, return_inverse=True, return_counts=True)
        spread = spread_evenly(values)
        slots = np.clip(np.floor(spread[first] * BINS + 1e-9), 0, BINS - 1)
        low, high = (strays | (counts[[0, -1]] > max(PILE_SHARE * len(values), 2 * counts[1:-1].max()))).tolist()
        slots[0], slots[-1] = slots[0] - low, slots[-1] + high
        _, starts, slot = np.unique(slots, return_index=True, return_inverse=True)
        padded = np.pad(levels, 1, mode="reflect", reflect_type="odd")
        edges = ((padded[:-1] + padded[1:]) / 2)[np.append(starts, len(levels))]
        bins = slot[level]
        sizes = np.bincount(bins)
        centres, positions = np.bincount(bins, values) / sizes, np.bincount(bins, spread) / sizes
        return cls(edges, centres, positions, (low, high), bins, mean, sd)

    def in_units(self, standardized: Floats) -> Floats:
        return self.mean + self.sd * standardized

    @property
    def size(self) -> int:
        return len(self.centres)

    @property
    def widths(self) -> Floats:
        return np.diff(self.edges)


@dataclass(frozen=True, eq=False)
class Grid:
    """`counts[i, j]` rows have their cause in bin i and their effect in bin j."""

    cause: Axis
    effect: Axis
    counts: Floats

    @classmethod
    def of(cls, cause: Floats, effect: Floats, worth: float) -> Self:
        """From columns of shape (n,), whose rows count as `worth` rows in all."""
        x, y = Axis.of(cause), Axis.of(effect)
        counts = np.bincount(x.bins * y.size + y.bins, minlength=x.size * y.size).reshape(x.size, y.size)
        return cls(x, y, counts * (worth / len(cause)))

    def reversed(self) -> "Grid":
        return Grid(self.effect, self.cause, self.counts.T)
