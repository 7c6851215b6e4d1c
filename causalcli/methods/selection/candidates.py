"""The candidate models of one direction: with selection and without, under each class of mechanism."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats
from causalcli.methods.selection.model import Grid, SelectionModel, Splines, least_squares, steepened, unrelated

CLOSE = 8.0
"""A difference in deviance that parts two candidates only weakly."""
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
        return sum(PENALTIES.get(part, 0) for part in self.model.coefficients) + 2 * self.model.cuts

    @property
    def selects(self) -> bool:
        return "selection" in self.model.coefficients

    @property
    def mechanism(self) -> str:
        parts = self.model.coefficients
        return (
            "post-nonlinear" if "distortion" in parts else "location-scale" if "spread" in parts else "additive-noise"
        )


class Direction(NamedTuple):
    """Gains are comparable between the two directions, since each is measured from independence."""

    candidates: list[Candidate]
    """By falling gain less penalty."""
    best: Candidate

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


def fit_direction(grid: Grid, linked: bool) -> Direction:
    """Each candidate starts from the simpler ones in it. Between unlinked columns, selection is just another noise."""
    splines = Splines(grid)
    plain = least_squares(splines).maximized().tuned()
    widening = plain.freeing("spread").maximized().tuned()
    starts = plain.freeing("distortion"), least_squares(splines, evened=True)
    distorted = min(starts, key=lambda start: start.deviance).maximized().tuned()
    selected = _best(plain.freeing("selection"), steepened(splines)).tuned()
    both = _best(selected.freeing("distortion"), distorted.freeing("selection")).tuned()
    alone = unrelated(splines).aic
    # The others had a second tuning, which must not pass for a gain.
    fits = plain.tuned(), widening, distorted, selected, both
    found = (Candidate(fit, alone - fit.aic, _association(fit)) for fit in fits)
    ranked = sorted(found, key=lambda candidate: candidate.penalty - candidate.gain)
    return Direction(ranked, next(candidate for candidate in ranked if linked or not candidate.selects))


def _best(*starts: SelectionModel) -> SelectionModel:
    return min((start.maximized() for start in starts), key=lambda fit: fit.aic)


def _association(fit: SelectionModel) -> float:
    """Selection may have steps that a spline cannot follow, and the other parts move to make up for it until freed."""
    if "selection" in fit.coefficients:
        fit = fit.matched().maximized().matched().tuned()
    counts, df = fit.splines.grid.effect_counts, sum(count for part, count in fit.df.items() if part != "selection")
    return float(-2 * counts @ np.log(counts / counts.sum()) - fit.matched().deviance - 2 * df)


def bend(model: SelectionModel) -> float:
    """The squared distance of f from a straight line, over all rows and in units of the noise's variance."""
    grid = model.splines.grid
    distance = np.polyfit(grid.cause.centres, model.values("curve"), 1, w=np.sqrt(grid.cause_counts), full=True)[1]
    return float(distance.sum()) / model.scale**2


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
