"""The likelihood of a mechanism whose rows were kept according to their outcome (Zhang et al. 2016).

    h(y) = f(x) + s(x) e, and a row is kept with a chance in proportion to β(y).

Each of f, log h', log s, log β and the log-density of e is a penalized spline. A class of model frees some of them and
holds the others flat. The chance of a cell is β times the mass of e between its edges, scaled to sum to 1 for each x.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from causalcli.arrays import Floats, Indices, Mask
from causalcli.stats.basis import b_splines, spread_evenly
from causalcli.stats.optimize import fisher_scoring

BINS = 64
DECIMALS = 7
"""Of standardized values. The last bits move with the units, and can send a fit to another of its local maxima."""

Part: TypeAlias = Literal["curve", "noise", "scale", "selection", "distortion", "spread"]

NOISE_STEPS = 320
"""The size of the table of the noise's density."""
STIFFNESS = 0.03, 10.0
"""The multiples of its usual penalty between which a spline is tuned."""
GENTLE = 0.3
"""As a share of a spline's mean squared second difference: those well below it are penalized alike."""

REACH = 3.2
"""The noise is tabulated at equal steps of its inverse hyperbolic sine, out to this value on each side."""
OUTLIER_SHARE = 1e-4
"""The chance that a row lies anywhere at all, so that one far from the curve cannot steer the fit."""
MISSED = 10
"""Rows expected beyond an end of the sample, so many that chance cannot explain their absence."""
MATCHING_ROUNDS = 60

ROUGH, FINE = 1.0, 0.25
"""Falls in deviance too small to be worth another step, before a fit is tuned and after."""
FORGIVEN = 3.5
"""Rows expected beyond an end of the sample. Chance leaves none of so many about one time in thirty."""
STEEPER, WIDER = 1.6, 1.1
"""Selection that keeps the middle flattens the regression and narrows its noise. One start undoes about this much."""


@dataclass(frozen=True, eq=False)
class Axis:
    """One standardized column, cut into k bins. Equal values share a bin."""

    edges: Floats
    """Shape (k + 1,)."""
    centres: Floats
    """The mean of each bin."""
    positions: Floats
    """Where each bin lies on [0, 1], halfway between its value and its rank."""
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
        positions = ((np.cumsum(sizes) - sizes / 2) / len(bins) + (centres - centres[0]) / np.ptp(centres)) / 2
        return cls(edges, centres, positions, cut, bins, mean, sd)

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
    """A pair as a table, so that a fit costs the same for any number of rows. `counts` is indexed [cause, effect]."""

    cause: Axis
    effect: Axis
    counts: Floats

    @classmethod
    def of(cls, rows: Floats, kept: Mask, effective_rows: float) -> Self:
        """From rows (n, 2), cause first. Those that are `kept` count as `effective_rows` rows in all."""
        x, y = (Axis.of(column, kept) for column in rows.T)
        counts = np.bincount(x.bins * y.size + y.bins, minlength=x.size * y.size).reshape(x.size, y.size)
        return cls(x, y, counts.astype(float) * (effective_rows / len(x.bins)))

    @cached_property
    def cause_counts(self) -> Floats:
        counts: Floats = self.counts.sum(axis=1)
        return counts

    @cached_property
    def effect_counts(self) -> Floats:
        counts: Floats = self.counts.sum(axis=0)
        return counts


SPLINES: dict[Part, tuple[int, float, float]] = {
    "curve": (9, 6.0, 0.1),
    "noise": (20, 0.4, 0.02),
    "selection": (11, 0.7, 0.02),
    "distortion": (9, 3.0, 0.5),
    "spread": (5, 6.0, 0.1),
}
"""The number of pieces, and the penalties on the second and first differences of the coefficients."""


def _usual_penalty(part: Part, weights: Floats | float = 1.0) -> Floats:
    """`weights` (pieces + 1,) multiply the penalty of each second difference."""
    (_, curvature, slope), identity = SPLINES[part], np.eye(SPLINES[part][0] + 3)
    second, first = np.diff(identity, 2, axis=0), np.diff(identity, axis=0)
    return curvature * second.T * weights @ second + slope * first.T @ first + 1e-3 * identity


class Splines:
    """The bases and usual penalties of every part on one grid. The curve has a straight line as its last term."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        x, y = grid.cause.positions, grid.effect.positions
        noise = (np.arange(NOISE_STEPS) + 0.5) / NOISE_STEPS
        places: dict[Part, Floats] = {"curve": x, "spread": x, "selection": y, "distortion": y, "noise": noise}
        self.bases = {part: b_splines(places[part], pieces) for part, (pieces, *_) in SPLINES.items()}
        self.penalties = {part: _usual_penalty(part) for part in SPLINES}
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

        A noise may have an edge or a peak, and a selection a step. One penalty throughout would blunt these and let
        the rest wiggle, and a distorted outcome would then fit better than the truth. So sharper turns pay less.
        """
        penalty = self.penalties[part]
        if part in ("noise", "selection"):
            squares = np.diff(coefficients, 2) ** 2 + 1e-12
            weights = 1 / (GENTLE + squares / squares.mean())
            penalty = _usual_penalty(part, weights / weights.mean())
        return penalty * float(np.clip(df / (coefficients @ penalty @ coefficients + 1e-9), *STIFFNESS))


@cache
def _logistic() -> tuple[Floats, Floats]:
    """The log-mass of each step of a logistic noise of unit variance, which the spline reshapes, and their widths."""
    levels = np.sinh(np.linspace(-REACH, REACH, NOISE_STEPS + 1))
    middles, widths = (levels[:-1] + levels[1:]) / 2, np.diff(levels)
    return np.log(widths) - 2 * np.log(np.cosh(0.9 * middles)), widths


@dataclass(frozen=True, eq=False)
class SelectionModel:
    """The free parts' coefficients. Tables are (causes, effects + 2), with a cell beyond each end of the effect."""

    splines: Splines
    scale: float
    """About the standard deviation of the noise."""
    coefficients: Mapping[Part, Floats]
    offsets: Floats | float = 0.0
    """Added to log β at each bin, free of any spline."""
    penalties: Mapping[Part, Floats] = field(default_factory=dict)
    """Of the parts that were tuned. The others have their usual ones."""

    def values(self, part: Part) -> Floats:
        """A spline at each bin. One that is not free is 0."""
        basis = self.splines.bases[part]
        return basis @ self.coefficients[part] if part in self.coefficients else np.zeros(len(basis))

    def freeing(self, *parts: Part) -> "SelectionModel":
        flat = {part: np.zeros(len(self.splines.penalties[part])) for part in parts}
        return replace(self, coefficients={**flat, **self.coefficients})

    @cached_property
    def point(self) -> Floats:
        """All free coefficients in a row."""
        return np.concatenate(list(self.coefficients.values()))

    def by_part(self, vector: NDArray[Any]) -> dict[Part, NDArray[Any]]:
        """Cuts up a vector that is laid out like `point`."""
        ends = np.cumsum([len(values) for values in self.coefficients.values()])
        return dict(zip(self.coefficients, np.split(vector, ends[:-1]), strict=True))

    @cached_property
    def rises(self) -> Floats:
        """How much h gains across each bin of the effect."""
        return self.splines.grid.effect.widths * np.exp(np.clip(self.values("distortion"), -20, 20))

    @cached_property
    def heights(self) -> Floats:
        """h at the edges of the effect's bins. It leaves the middle edge where it is."""
        effect = self.splines.grid.effect
        heights: Floats = _from_middle(self.rises) + effect.edges[effect.size // 2]
        return heights

    @property
    def levels(self) -> Floats:
        """h at the mean of each bin."""
        effect = self.splines.grid.effect
        return np.interp(effect.centres, effect.edges, self.heights)

    @cached_property
    def _spreads(self) -> Floats:
        return self.scale * np.exp(np.clip(self.values("scale") + self.values("spread"), -20, 20))[:, None]

    @cached_property
    def _noise(self) -> Floats:
        """The noise that would put each cause at each edge."""
        return (self.heights - self.values("curve")[:, None]) / self._spreads

    @cached_property
    def _steps(self) -> tuple[Indices, Floats]:
        """The step of the noise's table at each edge, and how far into it.

        Nothing lies beyond the ends of a distorted effect, where h may be as steep as it likes.
        """
        places = np.clip((np.arcsinh(self._noise) / REACH + 1) * (NOISE_STEPS / 2), 0, NOISE_STEPS)
        if "distortion" in self.coefficients:
            places[:, [0, -1]] = np.where(self.splines.grid.effect.cut, places[:, [0, -1]], [0, NOISE_STEPS])
        places = np.hstack([np.zeros((len(places), 1)), places, np.full((len(places), 1), NOISE_STEPS)])
        steps = np.minimum(places.astype(np.intp), NOISE_STEPS - 1)
        return steps, places - steps

    @cached_property
    def _law(self) -> Floats:
        logs = _logistic()[0] + self.values("noise")
        odds = np.exp(logs - logs.max())
        law: Floats = odds / odds.sum()
        return law

    @cached_property
    def _masses(self) -> Floats:
        steps, shares = self._steps
        below = (np.cumsum(self._law) - self._law)[steps] + shares * self._law[steps]
        masses: Floats = np.diff(below) + OUTLIER_SHARE / below.shape[1]
        return masses

    @cached_property
    def chances(self) -> Floats:
        """Of each cell, given its cause. Selection keeps nothing beyond the outcomes that were seen."""
        logs, kept = self.values("selection") + self.offsets, self._masses.copy()
        kept[:, 1:-1] *= np.exp(np.maximum(logs - logs.max(), -200))
        kept[:, [0, -1]] *= ~self.splines.grid.effect.cut & ("selection" not in self.coefficients)
        chances: Floats = kept / kept.sum(axis=1, keepdims=True)
        return chances

    @cached_property
    def cuts(self) -> int:
        """At how many ends of the effect the selection must drop to 0 at once, to explain that no row lies beyond."""
        if "selection" not in self.coefficients:
            return 0
        grid, inner = self.splines.grid, self._masses[:, [1, -2]]
        beyond = grid.cause_counts @ (self.chances[:, [1, -2]] * self._masses[:, [0, -1]] / inner)
        return int(np.count_nonzero((beyond > MISSED) & ~grid.effect.cut))

    @cached_property
    def deviance(self) -> float:
        """Minus twice the log-likelihood."""
        return -2 * float(np.vdot(self.splines.grid.counts, np.log(self.chances[:, 1:-1])))

    def _slopes(self) -> Iterable[Floats]:
        """For each free part, how its coefficients move the log of each cell's kept mass: (causes, cells, width)."""
        (steps, shares), bases = self._steps, self.splines.bases
        inside = (shares > 0) & (shares < 1)
        density = (inside * (self._law / _logistic()[1])[steps])[:, 1:-1]
        per_mass = 1 / self._masses[..., None]
        for part in self.coefficients:
            if part == "noise":
                moved = self._law[:, None] * (bases[part] - self._law @ bases[part])
                below = moved.take(steps, axis=0)
                below *= shares[..., None]
                below += (np.cumsum(moved, axis=0) - moved).take(steps, axis=0)
                yield np.diff(below, axis=1) * per_mass
            elif part == "selection":
                cells = np.pad(bases[part], ((1, 1), (0, 0)))
                yield np.broadcast_to(cells, (len(steps), *cells.shape))
            elif part == "distortion":
                below = (density / self._spreads)[..., None] * _from_middle(self.rises[:, None] * bases[part])
                yield np.diff(below, axis=1, prepend=0, append=0) * per_mass
            else:
                below = -density * (1 / self._spreads if part == "curve" else self._noise)
                yield np.diff(below, prepend=0, append=0)[..., None] * per_mass * bases[part][:, None]

    @cached_property
    def score_and_information(self) -> tuple[Floats, Floats]:
        """Of the log-likelihood, in the free coefficients."""
        counts = np.pad(self.splines.grid.counts, ((0, 0), (1, 1)))
        slopes = np.concatenate(list(self._slopes()), axis=2, dtype=np.float32)
        slopes -= self.chances[:, None].astype(np.float32) @ slopes
        flat = slopes.reshape(counts.size, -1)
        score = counts.ravel().astype(np.float32) @ flat
        flat *= np.sqrt(counts.sum(axis=1, keepdims=True) * self.chances).reshape(-1, 1).astype(np.float32)
        return score.astype(float), (flat.T @ flat).astype(float)

    def matched(self) -> "SelectionModel":
        """With the offsets in selection that give each bin of the effect just the rows that it has."""
        grid, table = self.splines.grid, self.chances[:, 1:-1]
        factors = np.ones(grid.effect.size)
        for _ in range(MATCHING_ROUNDS):
            factors = grid.effect_counts / (grid.cause_counts / (table @ factors) @ table)
        return replace(self.freeing("selection"), offsets=self.offsets + np.log(factors))

    def maximized(self, tolerance: float = ROUGH) -> "SelectionModel":
        """The nearest maximum of the penalized likelihood, by Fisher scoring."""
        penalty = self._penalty

        def quadratic(model: SelectionModel) -> tuple[Floats, Floats]:
            return model.score_and_information[0] - penalty @ model.point, model._curvature(penalty)

        def cost(model: SelectionModel) -> float:
            return model.deviance + float(model.point @ penalty @ model.point)

        return fisher_scoring(
            lambda at: replace(self, coefficients=self.by_part(at)), self.point, cost, quadratic, tolerance
        )

    def tuned(self) -> "SelectionModel":
        """Maximized again, under the penalties that suit what it has found."""
        parts = (part for part in self.coefficients if part in SPLINES)
        penalties = {part: self.splines.tuned_penalty(part, self.coefficients[part], self.df[part]) for part in parts}
        return replace(self, penalties=penalties).maximized(FINE)

    @cached_property
    def df(self) -> dict[Part, float]:
        """The effective number of parameters of each part."""
        each = np.linalg.solve(self._curvature(self._penalty), self.score_and_information[1]).diagonal()
        return {part: float(own.sum()) for part, own in self.by_part(each).items()}

    @property
    def aic(self) -> float:
        """Any sample ends somewhere, so a few rows expected beyond each end are not held against a model."""
        beyond = self.splines.grid.cause_counts @ self.chances[:, [0, -1]]
        return self.deviance + 2 * sum(self.df.values()) - 2 * float(np.minimum(beyond, FORGIVEN).sum())

    @property
    def _penalty(self) -> Floats:
        penalty = np.zeros((len(self.point),) * 2)
        for part, places in self.by_part(np.arange(len(penalty))).items():
            penalty[places[:, None], places] = self.penalties.get(part, self.splines.penalties[part])
        return penalty

    def _curvature(self, penalty: Floats) -> Floats:
        """Some moves change nothing, such as a shift of the curve against the noise. A ridge keeps those short."""
        information = self.score_and_information[1]
        return information + penalty + np.diag(1e-4 * information.diagonal() + 1e-6)


def _from_middle(rises: Floats) -> Floats:
    """Running sums along the first axis, (k, ...) -> (k + 1, ...), that are 0 at the middle."""
    sums = np.concatenate([np.zeros_like(rises[:1]), np.cumsum(rises, axis=0)])
    heights: Floats = sums - sums[len(rises) // 2]
    return heights


def least_squares(splines: Splines, evened: bool = False) -> SelectionModel:
    """A start without selection. If `evened`, it has the distortion that makes the effect about logistic."""
    grid, distortion = splines.grid, dict[Part, Floats]()
    if evened:
        shares = grid.effect_counts / grid.counts.sum()
        below = np.cumsum(shares) - shares / 2
        slopes = np.log(shares / (1.8 * below * (1 - below) * grid.effect.widths))
        distortion["distortion"] = splines.through("distortion", slopes, 100)
    bare = SelectionModel(splines, 1.0, distortion)
    curve = splines.through("curve", grid.counts @ bare.levels / grid.cause_counts, grid.cause_counts / 0.3)
    misses = np.abs(bare.levels - (splines.bases["curve"] @ curve)[:, None]) + bare.rises / 8
    scale = 1.25 * float(np.average(misses, weights=grid.counts))
    return SelectionModel(splines, scale, {"curve": curve, **distortion}).freeing("noise", "scale")


def steepened(splines: Splines) -> SelectionModel:
    """A start with a steeper curve than the regression, and the selection that then restores the effect's margin."""
    model, counts = least_squares(splines), splines.grid.effect_counts
    parts = {**model.coefficients, "curve": STEEPER * model.coefficients["curve"]}
    logs = np.asarray(SelectionModel(splines, WIDER * model.scale, parts).matched().offsets)
    parts["selection"] = splines.through("selection", logs - np.average(logs, weights=counts), np.sqrt(counts))
    return SelectionModel(splines, WIDER * model.scale, parts)


def unrelated(splines: Splines) -> SelectionModel:
    """A smooth density of the effect alone: noise so wide that it is flat, which selection then shapes."""
    grid = splines.grid
    logs = np.log(grid.effect_counts / grid.effect.widths)
    selection = splines.through("selection", logs - logs.mean(), 1)
    return SelectionModel(splines, 2 * float(np.ptp(grid.effect.edges)), {"selection": selection}).maximized(FINE)
