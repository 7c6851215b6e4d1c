"""One regression whose level, slopes and noise may each change with the context, and which of them do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import log
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.stats.gaussian_score import BEND_SURCHARGE, WIDTH_POWER
from causalcli.stats.serial import carry_over
from causalcli.stats.stretches import Stretches
from causalcli.stats.varying import VaryingDesign, log_determinants

LEVEL, NOISE = -1, -2
"""The parts of a mechanism beside its slopes, each of which goes by the position of its cause."""
MOST_UNKNOWNS = 600
"""For the slopes of one cause. Past it, a category's many levels may change only together, as the level."""
LEAST_NOISE = 1e-3
WIDEST_SPREAD = 5.0
"""In mean residuals. Past it, a few wild rows that happen to lie together would pass for a change of noise."""
SIZES_TRIED = 5
"""About how many independent tries it is to choose the size of a change in time."""


@dataclass(frozen=True)
class Prices:
    """In units of deviance. With `alpha`, everything costs what a test at that level demands."""

    edge: float
    change: float
    alpha: float | None = None

    @classmethod
    def usual(cls, rows: int, variables: int, alpha: float | None = None) -> "Prices":
        # The last term keeps what is left of a curve, in very many rows, from counting as a change.
        return cls(max(2 * log(rows), log(rows) + 2 * log(variables)), 11 + 2 * log(variables) + rows / 4000, alpha)

    def of_term(self, freedom: int) -> float:
        if self.alpha is not None:
            return float(_critical(np.array(freedom), self.alpha))
        return float(freedom - 1 + self.edge * freedom**WIDTH_POWER)

    def of_change(self, statistics: Floats, freedom: Floats, tries: int = 1) -> Floats:
        """That of a random effect whose variance is fitted. BIC's would swamp a change over many domains."""
        if self.alpha is not None:
            return _critical(freedom, self.alpha / tries)
        prices: Floats = freedom * (1 + np.log(np.maximum(statistics / freedom, 1))) + self.change
        return prices


class Evidence(NamedTuple):
    """A likelihood-ratio statistic, corrected so that chance makes it about chi-squared."""

    statistic: float
    freedom: int
    tries: int = 1

    @property
    def p_value(self) -> float:
        from scipy.special import chdtrc

        return min(self.tries * float(chdtrc(self.freedom, max(self.statistic, 0))), 1.0)


class Change(NamedTuple):
    curve: Floats
    """Shape (responses, width, d), about its mean over the rows. For the noise, the log of its standard deviation."""
    size: float
    """How far it moves the response, as a root mean square in standard deviations of the noise."""
    evidence: Evidence


@dataclass(frozen=True)
class ChangingFit:
    changes: Mapping[int, Change]
    """By part: LEVEL, NOISE or the position of a cause."""
    trials: Sequence[Evidence]
    """For each part, whether it was found to change or not."""
    cost: float
    """Minus twice the log-likelihood, plus the prices of the causes, bends and changes."""
    slopes: Sequence[Floats]
    """For each cause, its mean coefficients: (responses, width)."""
    needs: Sequence[Evidence]
    """For each cause, the evidence that it belongs."""
    bent: frozenset[int]
    """The causes whose effect is no straight line."""
    residuals: Floats
    """Shape (responses, n), of variance about 1 in every stretch, and 0 in the rows that were not used."""
    noise: Floats
    """The standard deviation of the noise in each stretch, (d,)."""
    used: Mask

    @property
    def size(self) -> float:
        return float(np.sqrt(sum(change.size**2 for change in self.changes.values())))

    @property
    def p_value(self) -> float:
        """Of the hypothesis that nothing changes."""
        return min([1.0, *(len(self.trials) * trial.p_value for trial in self.trials)])


class Bend(NamedTuple):
    """Features (width, n) with a steady effect that is no straight line, and the causes that they are made of.

    One that names no causes is only a rival to the changes, and is never kept.
    """

    features: Floats
    causes: tuple[int, ...]


class _Trial(NamedTuple):
    margin: float
    size: int
    evidence: Evidence
    inflation: float


def changing_regression(
    response: Floats,
    causes: Sequence[Floats],
    stretches: Stretches,
    prices: Prices,
    bends: Sequence[Bend] = (),
    parts: Sequence[int] | None = None,
) -> ChangingFit:
    """Regress `response` (responses, n) on `causes`, each (width, n). All are of about unit scale, and NaN is a gap.

    `parts` are those that may change: by default all. A change must show even beside all the `bends`, so that a curve
    which is seen over a shifting range does not pass for one. Only the bends that pay are then kept.
    """
    parts = [LEVEL, *range(len(causes)), NOISE] if parts is None else parts
    model = _Model(response, causes, bends, stretches, prices, [part for part in parts if part != NOISE])
    trials = model.choose()
    if NOISE in parts:
        noise = model.try_noise()
        if noise.margin > 0:
            # Unequal noise misleads the tests of the other parts, and their changes mislead this one.
            model.weigh(noise)
            trials = model.choose()
            noise = model.try_noise()
            model.weigh(noise)
        trials[NOISE] = noise
    return model.finished(trials)


class _Model:
    def __init__(
        self,
        response: Floats,
        causes: Sequence[Floats],
        bends: Sequence[Bend],
        stretches: Stretches,
        prices: Prices,
        parts: Sequence[int],
    ) -> None:
        self.stretches, self.prices, self.bends, self.responses = stretches, prices, bends, len(response)
        blocks = [np.ones((1, response.shape[1])), *causes, *(bend.features for bend in bends)]
        self.columns = np.vstack([*blocks, response])
        self.used = ~np.isnan(self.columns.sum(axis=0))
        self.columns[:, ~self.used] = 0
        self.rows = max(int(self.used.sum()), 1)
        places = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, blocks)]).tolist())]
        self.straight, self.bent = dict(enumerate(places[: len(causes) + 1], LEVEL)), places[len(causes) + 1 :]
        widest = MOST_UNKNOWNS / stretches.sizes[0]
        self.parts = [part for part in parts if part == LEVEL or len(causes[part]) <= widest]
        self._memory = _memory(response[0, self.used])
        self.plan: dict[int, int] = {}
        self.log_noise = np.zeros(len(stretches))
        self._weigh_rows()

    def choose(self) -> dict[int, _Trial]:
        """Let the most promising part vary, while any pays. Then each must pay beside the others."""
        self.plan = {}
        self._refit()
        trials: dict[int, _Trial] = {}
        while waiting := {part: self._try(part) for part in self.parts if part not in self.plan}:
            trials |= waiting
            best = max(waiting, key=lambda part: waiting[part].margin)
            if waiting[best].margin <= 0:
                break
            self.plan[best] = waiting[best].size
            self._refit()
        for part in list(self.plan)[:-1]:
            del self.plan[part]
            trials[part] = self._try(part)
            if trials[part].margin > 0:
                self.plan[part] = trials[part].size
            self._refit()
        return trials

    def try_noise(self) -> _Trial:
        """Levene's test, beside the causes: it minds neither heavy tails nor noise that grows with a cause."""
        spread = np.abs(self.residuals[0])
        spread = np.minimum(spread / max(spread.sum() / self.rows, 1e-12), WIDEST_SPREAD)
        columns = np.vstack([self.columns[:-1], spread])
        design = VaryingDesign(columns, 1, {LEVEL: self.straight[LEVEL]}, self.stretches, self.used.astype(float))
        return self._best_size(design, {}, LEVEL, _long_run_factor(spread[self.used]))

    def weigh(self, noise: _Trial) -> None:
        """Weigh each stretch by its noise, if that changes."""
        self.log_noise = np.zeros(len(self.stretches))
        if noise.margin > 0:
            counts, squares = self.stretches.sums(np.array([self.used, self.residuals[0] ** 2]))
            pooled = max(squares.sum() / self.rows, 1e-12)
            logs = np.log(squares / np.maximum(counts, 1) / pooled + LEAST_NOISE) / 2
            ways = np.column_stack([np.ones(len(counts)), self.stretches.basis[:, : noise.size]])
            smooth = ways @ np.linalg.solve(
                (ways.T * counts) @ ways + 1e-6 * np.eye(noise.size + 1), counts * logs @ ways
            )
            smooth = smooth.clip(logs[counts > 0].min(), logs[counts > 0].max())
            self.log_noise = _believed(noise.evidence) * (smooth - counts @ smooth / self.rows)
        self._weigh_rows()

    def finished(self, trials: Mapping[int, _Trial]) -> ChangingFit:
        design, plan, own = self.design, self.plan, self.responses
        matrix = design.matrix(plan)
        bends = self._bends_that_pay(matrix)
        dropped = [k for b, place in enumerate(self.bent) if b not in bends for k in range(place.start, place.stop)]
        kept = np.delete(np.arange(len(matrix) - own), dropped)
        inverse = np.zeros((len(matrix) - own,) * 2)
        inverse[kept[:, None], kept] = np.linalg.inv(matrix[kept[:, None], kept])
        solution = inverse @ matrix[:-own, -own:]
        residuals = design.residuals(plan, solution) * np.sqrt(self.weights)
        covariance = residuals @ residuals.T / self.rows + 1e-6 * np.eye(own)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        spare = max(self.rows - len(kept), 0)
        slopes, changes = self._changes(trials, solution, whitening)
        causes = [part for part in self.straight if part != LEVEL]
        terms = sum(self.prices.of_term(design.width(cause) * own) for cause in causes) + sum(bends.values())
        paid = sum(self._paid(part, trials[part], change.size) for part, change in changes.items())
        # The logs of the weights add up to nothing.
        deviance = self.rows * float(np.linalg.slogdet(covariance)[1])
        return ChangingFit(
            changes=changes,
            trials=[trial.evidence for trial in trials.values()],
            cost=deviance + terms * self.rows / max(spare - 2, 1e-3) + paid,
            slopes=slopes,
            needs=[self._need(cause, bends, inverse, solution @ whitening.T, spare) for cause in causes],
            bent=frozenset(cause for bend in bends for cause in self.bends[bend].causes),
            residuals=whitening @ residuals,
            noise=np.exp(self.log_noise) * np.sqrt(covariance.trace() / own),
            used=self.used,
        )

    def _weigh_rows(self) -> None:
        self.weights = self.used * self.stretches.per_row(np.exp(-2 * self.log_noise))
        self.design = VaryingDesign(self.columns, self.responses, self.straight, self.stretches, self.weights)

    def _refit(self) -> None:
        matrix, own = self.design.matrix(self.plan), self.responses
        solution = np.linalg.solve(matrix[:-own, :-own], matrix[:-own, -own:]).astype(float, copy=False)
        self.residuals = self.design.residuals(self.plan, solution)

    def _try(self, part: int) -> _Trial:
        """The sandwich variance of the part's score allows for uneven noise, and for noise that lingers."""
        features, residuals = self.columns[self.straight[part]], self.residuals * self.weights
        reach, noise = (features**2).sum(axis=0) * self.weights, (residuals * self.residuals).sum(axis=0)
        uneven = self.rows * (reach @ noise) / max(reach.sum() * noise.sum(), 1e-300)
        lingering = _long_run_factor((features[0] * residuals[0])[self.used])
        # With its own past among the causes, a slow term that varies fits a slow series better than chance (Nickell).
        memory = (
            self._memory if part == LEVEL or not self._memory else min(self._memory, _memory(features[0, self.used]))
        )
        slowness = 1 + self.stretches.sizes * memory / self.rows
        return self._best_size(self.design, self.plan, part, max(uneven, 1) * lingering * slowness)

    def _best_size(
        self, design: VaryingDesign, plan: Mapping[int, int], part: int, dispersion: Floats | float
    ) -> _Trial:
        width, sizes = design.width(part), self.stretches.sizes
        sizes = sizes[: max(MOST_UNKNOWNS // width, 1)]
        dispersion = np.resize(dispersion, len(sizes))
        plan = {**plan, part: int(sizes[-1])}
        before = design.places(plan)[part].start
        left = log_determinants(design.matrix(plan), design.responses, [before, *(before + sizes * width).tolist()])
        # Bartlett's correction. A change that would use up most of the rows can show nothing.
        spare = np.where(before + sizes * width < 0.7 * self.rows, self.rows - before - sizes * width / 2, 0)
        statistics, freedom = spare * (left[0] - left[1:]) / dispersion, sizes * width * design.responses
        tries = min(len(sizes), SIZES_TRIED)
        margins = statistics - self.prices.of_change(statistics, freedom.astype(float), tries)
        best = int(margins.argmax())
        evidence = Evidence(float(statistics[best]), int(freedom[best]), tries)
        return _Trial(
            float(margins[best]), int(sizes[best]), evidence, dispersion[best] * self.rows / max(spare[best], 1)
        )

    def _bends_that_pay(self, matrix: Floats) -> dict[int, float]:
        """Each with its price."""
        if not self.bent:
            return {}
        own, first, last = self.responses, self.bent[0].start, self.bent[-1].stop
        order = np.r_[:first, last : len(matrix) - own, first:last, len(matrix) - own : len(matrix)]
        ends = np.array([first, *(place.stop for place in self.bent)])
        counts = ends + len(matrix) - own - last
        gains = -np.diff(log_determinants(matrix[order[:, None], order], own, counts.tolist())) * (
            self.rows - counts[1:]
        )
        prices = [BEND_SURCHARGE * self.prices.of_term(width * own) for width in np.diff(ends).tolist()]
        return {bend: price for bend, price in enumerate(prices) if gains[bend] > price and self.bends[bend].causes}

    def _changes(
        self, trials: Mapping[int, _Trial], solution: Floats, whitening: Floats
    ) -> tuple[list[Floats], dict[int, Change]]:
        """The mean slopes, and the changes about them."""
        shares = self.stretches.sums(self.used / self.rows)
        means = {part: solution[place].T for part, place in self.straight.items()}
        changes = {}
        for part, curve in sorted(self.design.curves(self.plan, solution).items()):
            means[part] = means[part] + curve @ shares
            centred = curve - (curve @ shares)[..., None]
            moved = whitening @ self.design.effect(part, centred)
            changes[part] = Change(centred, float(np.sqrt((moved**2).sum() / self.rows)), trials[part].evidence)
        if self.log_noise.any():
            size = float(np.sqrt(2 * shares @ self.log_noise**2))
            changes[NOISE] = Change(self.log_noise[None, None], size, trials[NOISE].evidence)
        return [mean for part, mean in means.items() if part != LEVEL], changes

    def _paid(self, part: int, trial: _Trial, size: float) -> float:
        """By the size of a change and not by its evidence, which a needless cause would lower."""
        # The curve of the noise was shrunk. It pays as if whole, or two of them would undercut one true slope.
        kept = max(_believed(trial.evidence), 0.1) if part == NOISE else 1.0
        whole, freedom = self.rows * (size / kept) ** 2, np.array(float(trial.evidence.freedom))
        price = float(self.prices.of_change(np.array(whole / trial.inflation), freedom, trial.evidence.tries))
        return trial.inflation * price - whole * (1 - kept) ** 2

    def _need(self, cause: int, bends: Mapping[int, float], inverse: Floats, whitened: Floats, spare: int) -> Evidence:
        """Wald's test of all the terms that hold a cause."""
        places = [self.straight[cause], *(self.bent[bend] for bend in bends if cause in self.bends[bend].causes)]
        if cause in self.plan:
            places.append(self.design.places(self.plan)[cause])
        terms = np.r_[tuple(places)]
        lost = float(np.sum(whitened[terms] * np.linalg.solve(inverse[terms[:, None], terms], whitened[terms])))
        return Evidence(spare * log(1 + max(lost, 0) / self.rows), len(terms) * self.responses)


def _believed(evidence: Evidence) -> float:
    """The share of a fitted curve that is more than chance."""
    return 1 - evidence.freedom / max(evidence.statistic, evidence.freedom)


def _long_run_factor(series: Floats) -> float:
    """How much more the mean of a series varies than that of independent rows."""
    memory = float(carry_over(series))
    return (1 + memory) / (1 - memory)


def _memory(series: Floats) -> float:
    """For how many rows a series remembers itself, counting both ways."""
    return max(float(4 * series.var() / np.mean(np.diff(series) ** 2)) - 2, 0) if carry_over(series) else 0


def _critical(freedom: Floats, alpha: float) -> Floats:
    from scipy.special import chdtri

    found: Floats = np.asarray(chdtri(freedom, alpha), dtype=float)
    return found
