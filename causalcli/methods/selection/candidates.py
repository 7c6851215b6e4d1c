"""The candidate models of one direction: with selection and without, under each class of mechanism."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats
from causalcli.methods.selection.model import (
    Grid,
    PenalizedFit,
    SelectionModel,
    Splines,
    least_squares,
    steepened,
    unrelated,
)

CLOSE = 8.0
"""A difference in deviance that parts two candidates only weakly."""
SLACK = 0.012
"""As a share of the gain."""
PENALTIES = {"selection": 7.0, "distortion": 20.0, "spread": 7.0}
"""What a part must gain in deviance, beyond twice its parameters, to be believed."""


class Candidate(NamedTuple):
    model: SelectionModel
    gain: float
    """How much less deviance the effect has given the cause than alone, less twice the parameters that this takes."""
    association: float
    """The same if the effect's margin is matched exactly, as selection could: all that no selection can mimic."""

    @property
    def penalty(self) -> float:
        """Where a selection is cut off is one more parameter."""
        penalties = [PENALTIES[part] for part in self.model.coefficients if part in PENALTIES]
        return sum(penalties) + self.slack * (len(penalties) > 1) + 2 * self.model.cuts

    @property
    def slack(self) -> float:
        """What a model free enough to take any shape can gain from the small errors of the others' splines."""
        return SLACK * max(self.gain, 0)

    @property
    def penalized_gain(self) -> float:
        return self.gain - self.penalty

    @property
    def selects(self) -> bool:
        return "selection" in self.model.coefficients

    @property
    def mechanism(self) -> str:
        parts = self.model.coefficients
        return (
            "post-nonlinear" if "distortion" in parts else "location-scale" if "spread" in parts else "additive-noise"
        )


@dataclass(frozen=True)
class Direction:
    """One direction. Gains are comparable between the two, since each is measured from independence."""

    candidates: tuple[Candidate, ...]
    linked: bool = True
    """Between unrelated columns, selection on one is just another law of its noise."""

    @property
    def best(self) -> Candidate:
        """Selection is not believed if a mechanism without it fits clearly better, however dear."""
        believable = (c for c in self.candidates if not c.selects or (self.linked and self.evidence(c) > -CLOSE))
        return max(believable, key=lambda candidate: candidate.penalized_gain)

    @property
    def best_selecting(self) -> Candidate:
        """The best candidate with selection, whether or not it is believed."""
        selecting = (candidate for candidate in self.candidates if candidate.selects)
        return self.best if self.best.selects else max(selecting, key=lambda candidate: candidate.penalized_gain)

    def evidence(self, candidate: Candidate) -> float:
        """What a candidate gains on the best that has no selection."""
        return candidate.gain - max(other.gain for other in self.candidates if not other.selects)

    def lead(self, other: "Direction") -> float:
        """The deviance by which this direction wins when both may use any candidate, and by either measure."""
        ours, theirs = (np.max([(c.gain, c.association) for c in each.candidates], axis=0) for each in (self, other))
        return float((ours - theirs).min())

    @property
    def guess_score(self) -> float:
        """For a guess, which also counts the simplicity of a candidate."""
        return max(c.association - c.penalty + PENALTIES["selection"] * c.selects for c in self.candidates)


def preference(forward: Direction, backward: Direction) -> float:
    """In deviance, for the forward direction. One that needs selection yields to one that fits as well without."""
    gap = forward.guess_score - backward.guess_score
    ahead, behind = (forward.best, backward.best) if gap > 0 else (backward.best, forward.best)
    simple = not behind.selects and behind.mechanism != "post-nonlinear"
    return -float(np.sign(gap)) if ahead.selects and simple and behind.gain > ahead.gain else gap


def fit_direction(grid: Grid) -> Direction:
    """Each candidate starts from the simpler ones that it contains."""
    splines = Splines(grid)
    plain = least_squares(splines).maximized().tuned()
    widening = plain.freeing("spread").maximized().tuned()
    starts = plain.freeing("distortion"), least_squares(splines, evened=True)
    distorted = min(starts, key=lambda start: start.cost).maximized().tuned()
    selected = _best(plain.freeing("selection"), steepened(splines)).tuned()
    both = _best(selected.freeing("distortion"), distorted.freeing("selection")).tuned()
    alone = unrelated(splines).aic
    # The others had a second tuning, which must not pass for a gain.
    fits = plain.tuned(), widening, distorted, selected, both
    return Direction(tuple(Candidate(fit.model, alone - fit.aic, _association(fit)) for fit in fits))


def _best(*starts: PenalizedFit) -> PenalizedFit:
    return min((start.maximized() for start in starts), key=lambda fit: fit.aic)


def _association(fit: PenalizedFit) -> float:
    """Selection may have steps that a spline cannot follow, and the other parts move to make up for it until freed."""
    if "selection" in fit.model.coefficients:
        fit = fit.matched().maximized().matched().tuned()
    counts = fit.model.splines.grid.effect_counts
    df = sum(count for part, count in fit.df.items() if part != "selection")
    return float(-2 * counts @ np.log(counts / counts.sum()) - fit.model.matched().deviance - 2 * df)


def mechanism(model: SelectionModel) -> tuple[Floats, Floats]:
    """Causes, and the effect of each. The data fixes f up to a constant, so the curve is laid through the sample."""
    grid, curve = model.splines.grid, model.values("curve")
    level = np.vdot(grid.counts, model.levels - curve[:, None]) / grid.counts.sum()
    heights, edges = _continued(model.heights), _continued(grid.effect.edges)
    return grid.cause.in_units(grid.cause.centres), grid.effect.in_units(np.interp(curve + level, heights, edges))


def _continued(ends: Floats) -> Floats:
    """With a far point at each end, so that h goes straight on past the outcomes that were seen."""
    return np.concatenate([[ends[0] - 1e4 * (ends[1] - ends[0])], ends, [ends[-1] + 1e4 * (ends[-1] - ends[-2])]])


def selection_function(model: SelectionModel) -> tuple[Floats, Floats]:
    """Outcomes, and the weight of each, which peaks at 1.

    A factor exp(c h(y)) can move from it into the noise and the cause, so the straight part of its log is taken out.
    """
    effect, logs = model.splines.grid.effect, model.values("selection")
    sizes = model.splines.grid.effect_counts
    logs = logs - np.polyfit(model.levels, logs, 1, w=np.sqrt(sizes))[0] * model.levels
    return effect.in_units(effect.centres), np.exp(np.maximum(logs - logs.max(), -200))


def rosenblatt_residuals(model: SelectionModel, rng: Generator) -> Floats:
    """The randomized conditional CDF of each row's effect, given its cause: uniform on (0, 1) if the model holds."""
    grid = model.splines.grid
    cells = grid.cause.bins, grid.effect.bins + 1
    found: Floats = np.cumsum(model.chances, axis=1)[cells] - rng.random(len(cells[0])) * model.chances[cells]
    return found
