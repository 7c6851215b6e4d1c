"""A pair as a table of counts, so that a fit costs the same for any number of rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.stats.basis import b_splines, spread_evenly

BINS = 64
BLUR = 0.3
DECIMALS = 7
"""Of standardized values. The last bits move with the units, and can send a fit to another of its local maxima."""

Part: TypeAlias = Literal["curve", "noise", "scale", "selection", "distortion", "spread"]

NOISE_STEPS = 320
"""The size of the table of the noise's density."""
STIFFNESS = 0.03, 10.0
"""The multiples of its usual penalty between which a spline is tuned."""
GENTLE = 0.3
"""As a share of a spline's mean squared bend: those well below it are penalized alike."""


@dataclass(frozen=True, eq=False)
class Axis:
    """One standardized column, cut into k bins. Equal values share a bin."""

    edges: Floats
    """Shape (k + 1,)."""
    centres: Floats
    """The mean of each bin."""
    positions: Floats
    """Where each bin lies on [0, 1], on a scale along which the rows are spread more evenly."""
    cut: Mask
    """Whether rows were set aside below and above the bins, shape (2,). That is no evidence of selection."""
    bins: Indices
    """The bin of each row."""
    mean: float
    sd: float
    """Negative if the column was turned over, so that its longer tail is the upper one whatever its sign."""

    @classmethod
    def of(cls, column: Floats, kept: Mask) -> Self:
        """Of the rows that are `kept`, which must vary. Shapes: (n,)."""
        values = column[kept]
        mean, sd = float(values.mean()), float(values.std())
        sd = float(np.copysign(sd, np.mean(((values - mean) / sd) ** 3)))
        column = ((column - mean) / sd).round(DECIMALS)
        values = column[kept]
        cut = np.array([column.min() < values.min(), column.max() > values.max()])
        levels, first, level = np.unique(values, return_index=True, return_inverse=True)
        spread = spread_evenly(values)
        slots = np.clip(np.floor(spread[first] * BINS + 1e-9), 0, BINS - 1)
        _, starts, slot = np.unique(slots, return_index=True, return_inverse=True)
        padded = np.pad(levels, 1, mode="reflect", reflect_type="odd")
        edges = ((padded[:-1] + padded[1:]) / 2)[np.append(starts, len(levels))]
        bins = slot[level]
        sizes = np.bincount(bins)
        centres = np.bincount(slot, levels * np.bincount(level)) / sizes
        positions = _smoothly_spread(centres, sizes)
        return cls(edges, centres, positions, cut, bins, mean, sd)

    def mirrored(self) -> "Axis":
        edges, centres, positions = -self.edges[::-1], -self.centres[::-1], 1 - self.positions[::-1]
        return Axis(edges, centres, positions, self.cut[::-1], self.size - 1 - self.bins, self.mean, -self.sd)

    def in_units(self, standardized: Floats) -> Floats:
        return self.mean + self.sd * standardized

    @property
    def size(self) -> int:
        return len(self.centres)

    @property
    def widths(self) -> Floats:
        return np.diff(self.edges)


def _smoothly_spread(centres: Floats, sizes: Indices) -> Floats:
    """Halfway between value and blurred rank. Splines in the ranks themselves would inherit their jitter."""
    shares = sizes / sizes.sum()
    blur = BLUR * np.ptp(np.interp([0.15, 0.85], np.cumsum(shares) - shares / 2, centres))
    ranks = np.tanh((centres[:, None] - centres) / blur) @ shares
    positions: Floats = ((ranks - ranks[0]) / np.ptp(ranks) + (centres - centres[0]) / np.ptp(centres)) / 2
    return positions


@dataclass(frozen=True, eq=False)
class Grid:
    """`counts[i, j]` rows have their cause in bin i and their effect in bin j."""

    cause: Axis
    effect: Axis
    counts: Floats

    @classmethod
    def of(cls, rows: Floats, kept: Mask, worth: float) -> Self:
        """From rows (n, 2), cause first. Those that are `kept` count as `worth` rows in all."""
        x, y = (Axis.of(column, kept) for column in rows.T)
        counts = np.bincount(x.bins * y.size + y.bins, minlength=x.size * y.size).reshape(x.size, y.size)
        return cls(x, y, counts.astype(float) * (worth / len(x.bins)))

    @cached_property
    def cause_counts(self) -> Floats:
        counts: Floats = self.counts.sum(axis=1)
        return counts

    @cached_property
    def effect_counts(self) -> Floats:
        counts: Floats = self.counts.sum(axis=0)
        return counts

    def mirrored(self) -> "Grid":
        """With both columns turned over. The models are the same, but a fit takes another path."""
        return Grid(self.cause.mirrored(), self.effect.mirrored(), self.counts[::-1, ::-1])

    def reversed(self) -> "Grid":
        return Grid(self.effect, self.cause, self.counts.T)


class Spline(NamedTuple):
    """The number of pieces, and the penalties on the second and first differences of the coefficients."""

    pieces: int
    bend: float
    slope: float

    def penalty(self, weights: Floats | float = 1.0) -> Floats:
        """`weights` (pieces + 1,) multiply the penalty of each bend."""
        identity = np.eye(self.pieces + 3)
        nonlinear_terms, slopes = np.diff(identity, 2, axis=0), np.diff(identity, axis=0)
        return (
            self.bend * nonlinear_terms.T * weights @ nonlinear_terms + self.slope * slopes.T @ slopes + 1e-3 * identity
        )


SPLINES: dict[Part, Spline] = {
    "curve": Spline(9, 6.0, 0.1),
    "noise": Spline(20, 0.4, 0.02),
    "selection": Spline(11, 0.7, 0.02),
    "distortion": Spline(9, 3.0, 0.5),
    "spread": Spline(5, 6.0, 0.1),
}


class Splines:
    """The bases and usual penalties of every part on one grid. The curve has a straight line as its last term."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        x, y = grid.cause.positions, grid.effect.positions
        noise = (np.arange(NOISE_STEPS) + 0.5) / NOISE_STEPS
        places: dict[Part, Floats] = {"curve": x, "spread": x, "selection": y, "distortion": y, "noise": noise}
        self.bases = {part: b_splines(places[part], spline.pieces) for part, spline in SPLINES.items()}
        self.penalties = {part: spline.penalty() for part, spline in SPLINES.items()}
        self.bases["curve"] = np.column_stack([self.bases["curve"], grid.cause.centres])
        self.penalties["curve"] = np.pad(self.penalties["curve"], (0, 1))
        # The noise's spline could stretch by itself, but a sharp edge fits far better once it has moved onto a knot.
        self.bases["scale"], self.penalties["scale"] = np.ones((len(x), 1)), np.full((1, 1), 4.0)

    def through(self, part: Part, values: Floats, weights: Floats | float) -> Floats:
        """The coefficients that follow a value at each bin, by penalized least squares."""
        weighed = self.bases[part].T * weights
        return np.linalg.solve(weighed @ self.bases[part] + self.penalties[part], weighed @ values).astype(float)

    def tuned_penalty(self, part: Part, coefficients: Floats, df: float) -> Floats:
        """The penalty that suits a fitted spline, by one step of Fellner and Schall's rule.

        A noise may have an edge or a peak, and a selection a step. One penalty for all bends would blunt these and let
        the rest wiggle, and a distorted outcome would then fit better than the truth. So larger bends pay less.
        """
        penalty = self.penalties[part]
        if part in ("noise", "selection"):
            nonlinear_terms = np.diff(coefficients, 2) ** 2 + 1e-12
            weights = 1 / (GENTLE + nonlinear_terms / nonlinear_terms.mean())
            penalty = SPLINES[part].penalty(weights / weights.mean())
        return penalty * float(np.clip(df / (coefficients @ penalty @ coefficients + 1e-9), *STIFFNESS))
