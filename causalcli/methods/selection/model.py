"""The likelihood of a mechanism whose rows were kept according to their outcome (Zhang et al. 2016).

    h(y) = f(x) + s(x) e, and a row is kept with a chance in proportion to β(y).

Each of f, log h', log s, log β and the log-density of e is a penalized spline. A class of model frees some of them and
holds the others flat. The chance of a cell is β times the mass of e between its edges, scaled to sum to 1 for each x.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causalcli.arrays import Floats, Indices
from causalcli.methods.selection.grid import NOISE_STEPS, SPLINES, Part, Splines
from causalcli.stats.optimize import fisher_scoring, newton_step

REACH = 3.2
"""The noise is tabulated at equal steps of its inverse hyperbolic sine, out to this value on each side."""
STRAY_SHARE = 1e-4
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


@cache
def _logistic() -> tuple[Floats, Floats]:
    """The log-mass of each step of a logistic noise of unit variance, which the spline bends, and each step's width."""
    levels = np.sinh(np.linspace(-REACH, REACH, NOISE_STEPS + 1))
    middles, widths = (levels[:-1] + levels[1:]) / 2, np.diff(levels)
    return np.log(widths) - 2 * np.log(np.cosh(0.9 * middles)), widths


@dataclass(frozen=True, eq=False)
class Model:
    """The free parts' coefficients. Tables are (causes, effects + 2), with a cell beyond each end of the effect."""

    splines: Splines
    scale: float
    """About the standard deviation of the noise."""
    coefficients: Mapping[Part, Floats]
    jumps: Floats | float = 0.0
    """Added to log β at each bin, free of any spline."""

    def values(self, part: Part) -> Floats:
        """A spline at each bin. One that is not free is 0."""
        basis = self.splines.bases[part]
        return basis @ self.coefficients[part] if part in self.coefficients else np.zeros(len(basis))

    def freeing(self, *parts: Part) -> "Model":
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
        masses: Floats = np.diff(below) + STRAY_SHARE / below.shape[1]
        return masses

    @cached_property
    def chances(self) -> Floats:
        """Of each cell, given its cause. Selection keeps nothing beyond the outcomes that were seen."""
        logs, kept = self.values("selection") + self.jumps, self._masses.copy()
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

    def matched(self) -> "Model":
        """With the jumps in selection that give each bin of the effect just the rows that it has."""
        grid, table = self.splines.grid, self.chances[:, 1:-1]
        factors = np.ones(grid.effect.size)
        for _ in range(MATCHING_ROUNDS):
            factors = grid.effect_counts / (grid.cause_counts / (table @ factors) @ table)
        return replace(self.freeing("selection"), jumps=self.jumps + np.log(factors))


def _from_middle(rises: Floats) -> Floats:
    """Running sums along the first axis, (k, ...) -> (k + 1, ...), that are 0 at the middle."""
    sums = np.concatenate([np.zeros_like(rises[:1]), np.cumsum(rises, axis=0)])
    heights: Floats = sums - sums[len(rises) // 2]
    return heights


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    penalties: Mapping[Part, Floats] = field(default_factory=dict)
    """Of the parts that were tuned. The others have their usual ones."""

    def freeing(self, part: Part) -> "Fit":
        return replace(self, model=self.model.freeing(part))

    def matched(self) -> "Fit":
        return replace(self, model=self.model.matched())

    def climbed(self, tolerance: float = ROUGH) -> "Fit":
        """The nearest maximum, by Fisher scoring."""
        tried: dict[bytes, Model] = {}

        def at(point: Floats) -> Model:
            return tried.setdefault(point.tobytes(), replace(self.model, coefficients=self.model.by_part(point)))

        def step(point: Floats) -> tuple[Floats, float]:
            score, information = at(point).score_and_information
            return newton_step(score - self._penalty @ point, self._curvature(information))

        return replace(
            self, model=at(fisher_scoring(self.model.point, lambda p: self._cost(at(p)), step, tolerance)[0])
        )

    def tuned(self) -> "Fit":
        """Climbed again, under the penalties that suit what it has found."""
        penalties = {
            part: self.model.splines.tuned_penalty(part, coefficients, self.freedoms[part])
            for part, coefficients in self.model.coefficients.items()
            if part in SPLINES
        }
        return Fit(self.model, penalties).climbed(FINE)

    @property
    def cost(self) -> float:
        return self._cost(self.model)

    @cached_property
    def freedoms(self) -> dict[Part, float]:
        """The effective number of parameters of each part."""
        information = self.model.score_and_information[1]
        each = np.linalg.solve(self._curvature(information), information).diagonal()
        return {part: float(own.sum()) for part, own in self.model.by_part(each).items()}

    @property
    def aic(self) -> float:
        """Any sample ends somewhere, so a few rows expected beyond each end are not held against a model."""
        beyond = self.model.splines.grid.cause_counts @ self.model.chances[:, [0, -1]]
        return self.model.deviance + 2 * sum(self.freedoms.values()) - 2 * float(np.minimum(beyond, FORGIVEN).sum())

    def _cost(self, model: Model) -> float:
        return model.deviance + float(model.point @ self._penalty @ model.point)

    @cached_property
    def _penalty(self) -> Floats:
        size, blocks = len(self.model.point), {**self.model.splines.penalties, **self.penalties}
        penalty = np.zeros((size, size))
        for part, places in self.model.by_part(np.arange(size)).items():
            penalty[places[:, None], places] = blocks[part]
        return penalty

    def _curvature(self, information: Floats) -> Floats:
        """Some moves change nothing, such as a shift of the curve against the noise. A ridge keeps those short."""
        return information + self._penalty + np.diag(1e-4 * information.diagonal() + 1e-6)


def least_squares(splines: Splines, evened: bool = False) -> Fit:
    """A start without selection. If `evened`, it has the distortion that makes the effect about logistic."""
    grid, distortion = splines.grid, dict[Part, Floats]()
    if evened:
        shares = grid.effect_counts / grid.counts.sum()
        below = np.cumsum(shares) - shares / 2
        slopes = np.log(shares / (1.8 * below * (1 - below) * grid.effect.widths))
        distortion["distortion"] = splines.through("distortion", slopes, 100)
    bare = Model(splines, 1.0, distortion)
    curve = splines.through("curve", grid.counts @ bare.levels / grid.cause_counts, grid.cause_counts / 0.3)
    misses = np.abs(bare.levels - (splines.bases["curve"] @ curve)[:, None]) + bare.rises / 8
    scale = 1.25 * float(np.average(misses, weights=grid.counts))
    return Fit(Model(splines, scale, {"curve": curve, **distortion}).freeing("noise", "scale"))


def steepened(splines: Splines) -> Fit:
    """A start with a steeper curve than the regression, and the selection that then restores the effect's margin."""
    model, counts = least_squares(splines).model, splines.grid.effect_counts
    parts = {**model.coefficients, "curve": STEEPER * model.coefficients["curve"]}
    logs = np.asarray(Model(splines, WIDER * model.scale, parts).matched().jumps)
    parts["selection"] = splines.through("selection", logs - np.average(logs, weights=counts), np.sqrt(counts))
    return Fit(Model(splines, WIDER * model.scale, parts))


def unrelated(splines: Splines) -> Fit:
    """A smooth density of the effect alone: noise so wide that it is flat, which selection then shapes."""
    grid = splines.grid
    logs = np.log(grid.effect_counts / grid.effect.widths)
    selection = splines.through("selection", logs - logs.mean(), 1)
    return Fit(Model(splines, 2 * float(np.ptp(grid.effect.edges)), {"selection": selection})).climbed(FINE)
