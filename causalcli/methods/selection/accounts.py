"""Every account of one direction: with selection and without, under each class of mechanism."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats
from causalcli.methods.selection.grid import Grid
from causalcli.methods.selection.model import FINE, SPLINES, Model, Splines
from causalcli.stats.scoring import descend
from causalcli.stats.smoother import b_splines

CLOSE = 8.0
"""A difference in deviance that parts two accounts only weakly."""
SLACK = 0.012
"""As a share of the gain."""
FORGIVEN = 3.5
"""Rows expected beyond an end of the sample. Chance leaves none of so many about one time in thirty."""
STRETCH = 1.6
"""Selection that keeps the middle flattens the regression, so one start undoes about that much."""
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
        prices = [PRICES[part] for part in self.model.coefficients if part in PRICES]
        return sum(prices) + self.slack * (len(prices) > 1)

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
    splines = Splines(grid)
    plain = _start(splines).fitted().tuned()
    widening = plain.freeing("spread").fitted().tuned()
    evened = _start(splines, _evening(splines))
    distorted = min(plain.freeing("distortion"), evened, key=_cost).fitted().tuned()
    selected = _best(plain.freeing("selection"), _stretched(_start(splines))).tuned()
    both = _best(selected.freeing("distortion"), distorted.freeing("selection")).tuned()
    alone = _margin_cost(splines)
    # The others had a second tuning, which must not pass for a gain.
    models = plain.tuned(), widening, distorted, selected, both
    return Way(tuple(Account(model, alone - _aic(model), _association(model)) for model in models))


def _association(model: Model) -> float:
    """Selection may have steps that a spline cannot follow, and the other parts bend to make up for it until freed."""
    matched = model.matched()
    if "selection" in model.coefficients:
        model = matched.fitted().matched().tuned()
        matched = model.matched()
    sizes = model.splines.grid.counts.sum(axis=0)
    freedom = sum(count for part, count in model.freedoms.items() if part != "selection")
    return float(-2 * sizes @ np.log(sizes / sizes.sum()) - matched.deviance - 2 * freedom)


def _best(*starts: Model) -> Model:
    return min((start.fitted() for start in starts), key=_aic)


def _aic(model: Model) -> float:
    """Any sample ends somewhere, so a few rows expected beyond each end are not held against a model."""
    beyond = model.splines.grid.counts.sum(axis=1) @ model.chances[:, [0, -1]]
    return model.deviance + 2 * sum(model.freedoms.values()) - 2 * float(np.minimum(beyond, FORGIVEN).sum())


def _cost(model: Model) -> float:
    return model.deviance + model.roughness


def _start(splines: Splines, distortion: Floats | None = None) -> Model:
    """Least squares, after a given distortion."""
    model = Model(splines, 1.0, {} if distortion is None else {"distortion": distortion})
    counts, basis = splines.grid.counts, splines.bases["curve"]
    heights, sizes = model.levels, counts.sum(axis=1)
    gram = basis.T * sizes @ basis + 0.3 * splines.penalties["curve"]
    curve = np.linalg.solve(gram, basis.T @ counts @ heights)
    misses = np.abs(heights - (basis @ curve)[:, None]) + model.rises / 8
    scale = 1.25 * float(np.vdot(counts, misses) / sizes.sum())
    return Model(splines, scale, {"curve": curve, **model.coefficients}).freeing("noise", "scale")


def _evening(splines: Splines) -> Floats:
    """The distortion that makes the effect about logistic, with unit variance."""
    sizes, basis = splines.grid.counts.sum(axis=0), splines.bases["distortion"]
    shares = sizes / sizes.sum()
    below = np.cumsum(shares) - shares / 2
    slopes = np.log(shares / (1.8 * below * (1 - below) * splines.grid.effect.widths))
    return np.linalg.solve(basis.T @ basis + splines.penalties["distortion"] / 100, basis.T @ slopes)


def _stretched(model: Model) -> Model:
    """A steeper curve, with the selection that would flatten it to the same regression if the noise were Gaussian."""
    splines, scale = model.splines, model.scale * STRETCH**0.5
    basis, logs = splines.bases["selection"], -(STRETCH - 1) * splines.grid.effect.centres**2 / (2 * scale**2)
    selection = np.linalg.solve(basis.T @ basis + splines.penalties["selection"], basis.T @ np.maximum(logs, -4))
    parts = {**model.coefficients, "curve": STRETCH * model.coefficients["curve"], "selection": selection}
    return replace(model, scale=scale, coefficients=parts)


def _margin_cost(splines: Splines) -> float:
    """The deviance of a smooth density of the effect alone, plus twice its parameters."""
    effect, sizes = splines.grid.effect, splines.grid.counts.sum(axis=0)
    spline = SPLINES["selection"]
    basis, penalty = b_splines(effect.positions, spline.pieces), spline.penalty

    def logs(point: Floats) -> Floats:
        raw = basis @ point + np.log(effect.widths)
        scaled: Floats = raw - np.logaddexp.reduce(raw)
        return scaled

    def information(point: Floats) -> Floats:
        chances = np.exp(logs(point))
        centred = basis - chances @ basis
        found: Floats = sizes.sum() * centred.T * chances @ centred
        return found

    def step(point: Floats) -> tuple[Floats, float]:
        score = (sizes - sizes.sum() * np.exp(logs(point))) @ basis - penalty @ point
        move = np.linalg.solve(information(point) + penalty, score)
        return move, float(move @ score)

    start = np.linalg.solve(basis.T @ basis + penalty, basis.T @ np.log(sizes / effect.widths))
    point, _ = descend(start, lambda point: float(point @ penalty @ point - 2 * sizes @ logs(point)), step, FINE)
    freedom = np.trace(np.linalg.solve(information(point) + penalty, information(point)))
    return float(2 * freedom - 2 * sizes @ logs(point))
