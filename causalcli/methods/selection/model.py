"""The likelihood of a mechanism whose rows were kept according to their outcome (Zhang et al. 2016).

    h(y) = f(x) + s(x) e, and a row is kept with a chance in proportion to β(y).

Each of f, log h', log s, log β and the log-density of e is a penalized spline. A class of model frees some of them and
holds the others flat. The chance of a cell is β times the mass of e between its edges, scaled to sum to 1 for each x.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.methods.selection.grid import Grid
from causalcli.stats.scoring import descend
from causalcli.stats.smoother import b_splines

Part: TypeAlias = Literal["curve", "noise", "scale", "selection", "distortion", "spread"]


class Spline(NamedTuple):
    """The number of pieces, and the penalties on the second and first differences of the coefficients."""

    pieces: int
    bend: float
    slope: float

    @property
    def penalty(self) -> Floats:
        identity = np.eye(self.pieces + 3)
        bends, slopes = np.diff(identity, 2, axis=0), np.diff(identity, axis=0)
        return self.bend * bends.T @ bends + self.slope * slopes.T @ slopes + 1e-3 * identity


SPLINES: dict[Part, Spline] = {
    "curve": Spline(9, 6.0, 0.1),
    "noise": Spline(20, 0.4, 0.02),
    "selection": Spline(11, 0.7, 0.02),
    "distortion": Spline(9, 3.0, 0.5),
    "spread": Spline(5, 6.0, 0.1),
}
REACH, STEPS = 3.2, 320
"""The noise is tabulated at so many equal steps of its inverse hyperbolic sine, out to this value on each side."""
STRAY_SHARE = 1e-4
"""The chance that a row lies anywhere at all, so that one far from the curve cannot steer the fit."""
ROUGH, FINE = 1.0, 0.25
"""Falls in deviance too small to be worth another step, before a fit is tuned and after."""
MATCHING_ROUNDS = 60
TUNED: frozenset[Part] = frozenset({"curve", "noise", "selection", "distortion", "spread"})
STIFFNESS = 0.03, 10.0


class Splines:
    """The bases and penalties of every part on one grid. The curve has a straight line as its last coefficient."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        x, y = grid.cause.positions, grid.effect.positions
        noise = (np.arange(STEPS) + 0.5) / STEPS
        places: dict[Part, Floats] = {"curve": x, "spread": x, "selection": y, "distortion": y, "noise": noise}
        self.bases = {part: b_splines(places[part], spline.pieces) for part, spline in SPLINES.items()}
        self.penalties = {part: spline.penalty for part, spline in SPLINES.items()}
        self.bases["curve"] = np.column_stack([self.bases["curve"], grid.cause.centres])
        self.penalties["curve"] = np.pad(self.penalties["curve"], (0, 1))
        # The noise's spline could stretch by itself, but a sharp edge fits far better once it has moved onto a knot.
        self.bases["scale"], self.penalties["scale"] = np.ones((len(x), 1)), np.full((1, 1), 4.0)


@cache
def _logistic() -> tuple[Floats, Floats]:
    """The log-mass of each step of a logistic noise of unit variance, which the spline bends, and each step's width."""
    levels = np.sinh(np.linspace(-REACH, REACH, STEPS + 1))
    middles, widths = (levels[:-1] + levels[1:]) / 2, np.diff(levels)
    return np.log(widths) - 2 * np.log(np.cosh(0.9 * middles)), widths


@dataclass(frozen=True, eq=False)
class Model:
    """The free parts' coefficients. Tables are (causes, effects + 2), with a cell beyond each end of the effect."""

    splines: Splines
    scale: float
    """About the standard deviation of the noise."""
    coefficients: Mapping[Part, Floats]
    stiffness: Mapping[Part, float] = field(default_factory=dict)
    """Multiples of the usual penalties."""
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
        places = np.clip((np.arcsinh(self._noise) / REACH + 1) * (STEPS / 2), 0, STEPS)
        if "distortion" in self.coefficients:
            places[:, [0, -1]] = np.where(self.splines.grid.effect.cut, places[:, [0, -1]], [0, STEPS])
        places = np.hstack([np.zeros((len(places), 1)), places, np.full((len(places), 1), STEPS)])
        steps = np.minimum(places.astype(np.intp), STEPS - 1)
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
    def deviance(self) -> float:
        """Minus twice the log-likelihood."""
        return -2 * float(np.vdot(self.splines.grid.counts, np.log(self.chances[:, 1:-1])))

    @cached_property
    def roughness(self) -> float:
        return float(sum(c @ self._penalty_of(part) @ c for part, c in self.coefficients.items()))

    def _penalty_of(self, part: Part) -> Floats:
        return self.stiffness.get(part, 1.0) * self.splines.penalties[part]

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

    @cached_property
    def _penalty(self) -> Floats:
        ends = np.cumsum([0, *map(len, self.coefficients.values())])
        penalty = np.zeros((ends[-1], ends[-1]))
        for part, start, stop in zip(self.coefficients, ends, ends[1:], strict=False):
            penalty[start:stop, start:stop] = self._penalty_of(part)
        return penalty

    @cached_property
    def freedoms(self) -> dict[Part, float]:
        """The effective number of parameters of each part."""
        information = self.score_and_information[1]
        each = np.linalg.solve(information + self._penalty + _ridge(information), information).diagonal()
        return {part: float(own.sum()) for part, own in self._by_part(each.astype(float)).items()}

    def _by_part(self, vector: Floats) -> dict[Part, Floats]:
        ends = np.cumsum([len(values) for values in self.coefficients.values()])
        return dict(zip(self.coefficients, np.split(vector, ends[:-1]), strict=True))

    def matched(self) -> "Model":
        """With the jumps in selection that give each bin of the effect just the rows that it has."""
        counts, table = self.splines.grid.counts, self.chances[:, 1:-1]
        causes, effects, factors = counts.sum(axis=1), counts.sum(axis=0), np.ones(table.shape[1])
        for _ in range(MATCHING_ROUNDS):
            factors = effects / (causes / (table @ factors) @ table)
        return replace(self.freeing("selection"), jumps=self.jumps + np.log(factors))

    def tuned(self) -> "Model":
        """Refitted after one step of Fellner and Schall's rule, so that sharp edges in the data get looser splines."""
        stiffness = dict(self.stiffness)
        for part in TUNED.intersection(self.coefficients):
            roughness = self.coefficients[part] @ self.splines.penalties[part] @ self.coefficients[part]
            stiffness[part] = float(np.clip(self.freedoms[part] / (roughness + 1e-9), *STIFFNESS))
        return replace(self, stiffness=stiffness).fitted(FINE)

    def fitted(self, tolerance: float = ROUGH) -> "Model":
        """The nearest maximum of the penalized likelihood, by Fisher scoring."""
        penalty = self._penalty
        tried: dict[bytes, Model] = {}

        def at(point: Floats) -> Model:
            model = replace(self, coefficients=self._by_part(point))
            return tried.setdefault(point.tobytes(), model)

        def step(point: Floats) -> tuple[Floats, float]:
            score, information = at(point).score_and_information
            score = score - penalty @ point
            move = np.linalg.solve(information + penalty + _ridge(information), score)
            return move.astype(float), float(move @ score)

        start = np.concatenate(list(self.coefficients.values()))
        return at(descend(start, lambda point: at(point).deviance + at(point).roughness, step, tolerance)[0])


def _ridge(information: Floats) -> Floats:
    """Some moves change nothing, such as a shift of the curve against the noise. This keeps steps along them short."""
    return np.diag(1e-4 * information.diagonal() + 1e-6)


def _from_middle(rises: Floats) -> Floats:
    """Running sums along the first axis, (k, ...) -> (k + 1, ...), that are 0 at the middle."""
    sums = np.concatenate([np.zeros_like(rises[:1]), np.cumsum(rises, axis=0)])
    heights: Floats = sums - sums[len(rises) // 2]
    return heights
