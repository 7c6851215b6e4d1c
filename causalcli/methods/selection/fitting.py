"""Penalized maximum likelihood: where a fit starts, and how it climbs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from causalcli.arrays import Floats
from causalcli.methods.selection.model import Model
from causalcli.methods.selection.splines import SPLINES, Part, Splines
from causalcli.stats.fisher_scoring import fisher_scoring, newton_step

ROUGH, FINE = 1.0, 0.25
"""Falls in deviance too small to be worth another step, before a fit is tuned and after."""
FORGIVEN = 3.5
"""Rows expected beyond an end of the sample. Chance leaves none of so many about one time in thirty."""
STEEPER, WIDER = 1.6, 1.1
"""Selection that keeps the middle flattens the regression and narrows its noise. One start undoes about this much."""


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

        return replace(self, model=at(fisher_scoring(self.model.point, lambda p: self._cost(at(p)), step, tolerance)[0]))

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
