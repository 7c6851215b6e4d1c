"""Every account of one direction: with selection and without, under each class of mechanism."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats
from causalcli.methods.selection.grid import Grid, Splines
from causalcli.methods.selection.model import Fit, Model, least_squares, steepened, unrelated

CLOSE = 8.0
"""A difference in deviance that parts two accounts only weakly."""
SLACK = 0.012
"""As a share of the gain."""
PRICES = {"selection": 7.0, "distortion": 20.0, "spread": 7.0}
"""What a part must gain in deviance, beyond twice its parameters, to be believed."""


class Account(NamedTuple):
    model: Model
    gain: float
    """How much less deviance the effect has given the cause than alone, less twice the parameters that this takes."""
    association: float
    """The same if the effect's margin is matched exactly, as selection could: all that no selection can mimic."""

    @property
    def price(self) -> float:
        """Where a selection is cut off is one more parameter."""
        penalties = [PRICES[part] for part in self.model.coefficients if part in PRICES]
        return sum(penalties) + self.slack * (len(penalties) > 1) + 2 * self.model.cuts

    @property
    def slack(self) -> float:
        """What a model free enough to bend every way can gain from the small errors of the others' splines."""
        return SLACK * max(self.gain, 0)

    @property
    def merit(self) -> float:
        return self.gain - self.price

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
class Way:
    """One direction. Gains are comparable between the two, since each is measured from independence."""

    accounts: tuple[Account, ...]
    linked: bool = True
    """Between unrelated columns, selection on one is just another law of its noise."""

    @property
    def best(self) -> Account:
        """Selection is not believed if a mechanism without it fits clearly better, however dear."""
        believable = (a for a in self.accounts if not a.selects or (self.linked and self.evidence(a) > -CLOSE))
        return max(believable, key=lambda account: account.merit)

    @property
    def best_selecting(self) -> Account:
        """The best account with selection, whether or not it is believed."""
        selecting = (account for account in self.accounts if account.selects)
        return self.best if self.best.selects else max(selecting, key=lambda account: account.merit)

    def evidence(self, account: Account) -> float:
        """What an account gains on the best that has no selection."""
        return account.gain - max(other.gain for other in self.accounts if not other.selects)

    def lead(self, other: "Way") -> float:
        """The deviance by which this direction wins when both may use any account, and by either measure."""
        ours, theirs = (np.max([(a.gain, a.association) for a in way.accounts], axis=0) for way in (self, other))
        return float((ours - theirs).min())

    def refitted(self) -> "Way":
        """With a second try at every account, since a fit may stop at a local maximum."""
        return replace(self, accounts=self.accounts + fit_way(self.best.model.splines.grid.mirrored()).accounts)

    @property
    def appeal(self) -> float:
        """For a guess, which also counts the simplicity of an account."""
        return max(a.association - a.price + PRICES["selection"] * a.selects for a in self.accounts)


def preference(forward: Way, backward: Way) -> float:
    """In deviance, for the forward direction. One that needs selection yields to one that fits as well without."""
    gap = forward.appeal - backward.appeal
    ahead, behind = (forward.best, backward.best) if gap > 0 else (backward.best, forward.best)
    simple = not behind.selects and behind.mechanism != "post-nonlinear"
    return -float(np.sign(gap)) if ahead.selects and simple and behind.gain > ahead.gain else gap


def fit_way(grid: Grid) -> Way:
    """Each account starts from the simpler ones that it contains."""
    splines = Splines(grid)
    plain = least_squares(splines).climbed().tuned()
    widening = plain.freeing("spread").climbed().tuned()
    starts = plain.freeing("distortion"), least_squares(splines, evened=True)
    distorted = min(starts, key=lambda start: start.cost).climbed().tuned()
    selected = _best(plain.freeing("selection"), steepened(splines)).tuned()
    both = _best(selected.freeing("distortion"), distorted.freeing("selection")).tuned()
    alone = unrelated(splines).aic
    # The others had a second tuning, which must not pass for a gain.
    fits = plain.tuned(), widening, distorted, selected, both
    return Way(tuple(Account(fit.model, alone - fit.aic, _association(fit)) for fit in fits))


def _best(*starts: Fit) -> Fit:
    return min((start.climbed() for start in starts), key=lambda fit: fit.aic)


def _association(fit: Fit) -> float:
    """Selection may have steps that a spline cannot follow, and the other parts bend to make up for it until freed."""
    if "selection" in fit.model.coefficients:
        fit = fit.matched().climbed().matched().tuned()
    counts = fit.model.splines.grid.effect_counts
    df = sum(count for part, count in fit.freedoms.items() if part != "selection")
    return float(-2 * counts @ np.log(counts / counts.sum()) - fit.model.matched().deviance - 2 * df)


def mechanism(model: Model) -> tuple[Floats, Floats]:
    """Causes, and the effect of each. The data fixes f up to a constant, so the curve is laid through the sample."""
    grid, curve = model.splines.grid, model.values("curve")
    level = np.vdot(grid.counts, model.levels - curve[:, None]) / grid.counts.sum()
    heights, edges = _continued(model.heights), _continued(grid.effect.edges)
    return grid.cause.in_units(grid.cause.centres), grid.effect.in_units(np.interp(curve + level, heights, edges))


def _continued(ends: Floats) -> Floats:
    """With a far point at each end, so that h goes straight on past the outcomes that were seen."""
    return np.concatenate([[ends[0] - 1e4 * (ends[1] - ends[0])], ends, [ends[-1] + 1e4 * (ends[-1] - ends[-2])]])


def selection_function(model: Model) -> tuple[Floats, Floats]:
    """Outcomes, and the weight of each, which peaks at 1.

    A factor exp(c h(y)) can move from it into the noise and the cause, so the straight part of its log is taken out.
    """
    effect, logs = model.splines.grid.effect, model.values("selection")
    sizes = model.splines.grid.effect_counts
    logs = logs - np.polyfit(model.levels, logs, 1, w=np.sqrt(sizes))[0] * model.levels
    return effect.in_units(effect.centres), np.exp(np.maximum(logs - logs.max(), -200))


def places(model: Model, rng: Generator) -> Floats:
    """Where each row's effect falls among those of its cause, on (0, 1). They are uniform if the model holds."""
    grid = model.splines.grid
    cells = grid.cause.bins, grid.effect.bins + 1
    found: Floats = np.cumsum(model.chances, axis=1)[cells] - rng.random(len(cells[0])) * model.chances[cells]
    return found
