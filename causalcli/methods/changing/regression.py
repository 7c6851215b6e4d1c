"""One regression whose level, slopes and noise may each change with the context, and which of them do."""

from collections.abc import Iterable, Sequence
from math import log
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats
from causalcli.methods.changing.design import (
    LEVEL,
    NOISE,
    Bend,
    Change,
    ChangingFit,
    Evidence,
    Penalties,
    Plan,
    Terms,
    VaryingDesign,
    log_determinants,
)
from causalcli.methods.changing.segments import Segments
from causalcli.stats.algebra import whitener
from causalcli.stats.scores import NONLINEAR_SURCHARGE
from causalcli.stats.time.autocorrelation import autocorrelation

MOST_UNKNOWNS = 600
"""For the slopes of one cause. Past it, a category's many levels may change only together, as the level."""
LEAST_NOISE = 1e-3
WIDEST_SPREAD = 5.0
"""In mean residuals. Past it, a few wild rows that happen to lie together would pass for a change of noise."""
SIZES_TRIED = 5
"""About how many independent tries it is to choose the size of a change in time."""

__all__ = ["LEVEL", "NOISE", "Bend", "Change", "ChangingFit", "Penalties", "changing_regression"]


class Trial(NamedTuple):
    """Of letting one part vary."""

    margin: float
    """The statistic less its price."""
    size: int
    evidence: Evidence
    inflation: float
    """The fall in deviance for each unit of the statistic."""


class Choice:
    """The changes chosen so far. The rows of `design`, and so its residuals, are divided by their stretch's noise."""

    def __init__(self, terms: Terms, segments: Segments, penalties: Penalties, parts: Sequence[int]) -> None:
        self.terms, self.segments, self.penalties = terms, segments, penalties
        self.plan: dict[int, int] = {}
        self.trials: dict[int, Trial] = {}
        self.log_noise = np.zeros(len(segments))
        self.design = VaryingDesign(terms.columns, terms.responses, terms.straight, segments)
        widest = MOST_UNKNOWNS / segments.sizes[0]
        parts = [part for part in parts if part == LEVEL or len(terms.of(part)) <= widest]
        # With its own past among the causes, a slow term that varies fits a slow series better than chance (Nickell).
        own = _memory(terms.columns[-terms.responses, terms.used])
        self._memories = {
            part: own if part == LEVEL or not own else min(own, _memory(terms.of(part)[0, terms.used]))
            for part in parts
        }

    def choose_coefficients(self) -> None:
        """Let the most promising of the level and slopes vary, while any pays. Then each must pay beside the others."""
        self.plan, self.trials = {}, {}
        self._refit()
        while waiting := {part: self._try(part) for part in self._memories if part not in self.plan}:
            self.trials |= waiting
            best = max(waiting, key=lambda part: waiting[part].margin)
            if waiting[best].margin <= 0:
                break
            self.plan[best] = waiting[best].size
            self._refit()
        for part in list(self.plan)[:-1]:
            del self.plan[part]
            self.trials[part] = trial = self._try(part)
            if trial.margin > 0:
                self.plan[part] = trial.size
            self._refit()

    def choose_noise(self) -> bool:
        """Weigh each stretch by its noise if that changes, and say whether it does."""
        terms, segments = self.terms, self.segments
        residuals = self._residuals[0] * segments.per_row(np.exp(self.log_noise))
        self.trials[NOISE] = trial = self._try_noise(residuals)
        if trial.margin > 0 or self.log_noise.any():
            self.log_noise = self._noise_curve(residuals, trial) if trial.margin > 0 else np.zeros(len(segments))
            weighted = terms.columns * segments.per_row(np.exp(-self.log_noise))
            self.design = VaryingDesign(weighted, terms.responses, terms.straight, segments)
        return trial.margin > 0

    def _refit(self) -> None:
        matrix, own = self.design.matrix(self.plan), self.terms.responses
        solution = np.linalg.solve(matrix[:-own, :-own], matrix[:-own, -own:]).astype(float, copy=False)
        self._residuals = self.design.residuals(self.plan, solution)

    def _try(self, part: int) -> Trial:
        """The sandwich variance of the part's score allows for uneven noise, and for noise that lingers."""
        terms, features = self.terms, self.design.columns[self.terms.straight[part]]
        reach, noise = (features**2).sum(axis=0), (self._residuals**2).sum(axis=0)
        uneven = terms.rows * (reach @ noise) / max(reach.sum() * noise.sum(), 1e-300)
        lingering = _long_run_factor((features[0] * self._residuals[0])[terms.used])
        slowness = 1 + self.segments.sizes * self._memories[part] / terms.rows
        return self._best_size(self.design, self.plan, part, max(uneven, 1) * lingering * slowness)

    def _try_noise(self, residuals: Floats) -> Trial:
        """Levene's test, beside the causes: it minds neither heavy tails nor noise that grows with a cause."""
        terms, spread = self.terms, np.abs(residuals)
        spread = np.minimum(spread / max(spread.sum() / terms.rows, 1e-12), WIDEST_SPREAD)
        design = VaryingDesign(np.vstack([terms.columns[:-1], spread]), 1, {LEVEL: slice(0, 1)}, self.segments)
        dispersions = np.full(len(self.segments.sizes), _long_run_factor(spread[terms.used]))
        return self._best_size(design, {}, LEVEL, dispersions)

    def _best_size(self, design: VaryingDesign, plan: Plan, part: int, dispersions: Floats) -> Trial:
        """One factorization gives the likelihood ratio of every size, since they are nested."""
        width, rows = design.width(part), self.terms.rows
        sizes = self.segments.sizes[: max(MOST_UNKNOWNS // width, 1)]
        plan = {**plan, part: int(sizes[-1])}
        before = design.places(plan)[part].start
        left = log_determinants(design.matrix(plan), design.responses, np.append(before, before + sizes * width))
        # Bartlett's correction. A change that would use up most of the rows can show nothing.
        spare = np.where(before + sizes * width < 0.7 * rows, rows - before - sizes * width / 2, 0)
        statistics = spare * (left[0] - left[1:]) / dispersions[: len(sizes)]
        df, tries = sizes * width * design.responses, min(len(sizes), SIZES_TRIED)
        margins = statistics - self.penalties.of_change(statistics, df.astype(float), tries)
        best = int(margins.argmax())
        evidence = Evidence(float(statistics[best]), int(df[best]), tries)
        return Trial(float(margins[best]), int(sizes[best]), evidence, dispersions[best] * rows / max(spare[best], 1))

    def _noise_curve(self, residuals: Floats, trial: Trial) -> Floats:
        """The log of each stretch's noise, about its mean: smoothed along the basis, and shrunk."""
        counts, squares = self.segments.sums(np.array([self.terms.used, residuals**2]))
        pooled = max(squares.sum() / self.terms.rows, 1e-12)
        logs = np.log(squares / np.maximum(counts, 1) / pooled + LEAST_NOISE) / 2
        ways = np.column_stack([np.ones(len(counts)), self.segments.basis[:, : trial.size]])
        smooth = ways @ np.linalg.solve((ways.T * counts) @ ways + 1e-6 * np.eye(trial.size + 1), counts * logs @ ways)
        smooth = smooth.clip(logs[counts > 0].min(), logs[counts > 0].max())
        curve: Floats = trial.evidence.believed * (smooth - counts @ smooth / self.terms.rows)
        return curve


def _long_run_factor(series: Floats) -> float:
    """How much more the mean of a series varies than that of independent rows."""
    memory = float(autocorrelation(series))
    return (1 + memory) / (1 - memory)


def _memory(series: Floats) -> float:
    """For how many rows a series remembers itself, counting both ways."""
    return max(float(4 * series.var() / np.mean(np.diff(series) ** 2)) - 2, 0) if autocorrelation(series) else 0


def estimated(choice: Choice) -> ChangingFit:
    terms, own = choice.terms, choice.terms.responses
    matrix = choice.design.matrix(choice.plan)
    nonlinear_terms = _bends_that_pay(choice, matrix)
    dropped = [
        k for b, place in enumerate(terms.nonlinear) if b not in nonlinear_terms for k in range(place.start, place.stop)
    ]
    kept = np.delete(np.arange(len(matrix) - own), dropped)
    inverse = np.zeros((len(matrix) - own,) * 2)
    inverse[kept[:, None], kept] = np.linalg.inv(matrix[kept[:, None], kept])
    solution = inverse @ matrix[:-own, -own:]
    residuals = choice.design.residuals(choice.plan, solution)
    covariance = residuals @ residuals.T / terms.rows + 1e-6 * np.eye(own)
    whitening = whitener(covariance)
    spare = max(terms.rows - len(kept), 0)
    slopes, changes = _changes(choice, solution, whitening)
    causes = range(len(slopes))
    # The logs of the weights add up to nothing.
    deviance = terms.rows * float(np.linalg.slogdet(covariance)[1])
    for_terms = sum(choice.penalties.of_term(len(terms.of(cause)) * own) for cause in causes) + sum(
        nonlinear_terms.values()
    )
    for_changes = sum(_price_of_change(choice, part, change.size) for part, change in changes.items())
    return ChangingFit(
        changes=changes,
        trials=[trial.evidence for trial in choice.trials.values()],
        cost=deviance + for_terms * terms.rows / max(spare - 2, 1e-3) + for_changes,
        slopes=slopes,
        needs=[_need(choice, cause, nonlinear_terms, inverse, solution @ whitening.T, spare) for cause in causes],
        nonlinear=frozenset(cause for bend in nonlinear_terms for cause in terms.nonlinear_terms[bend].causes),
        residuals=whitening @ residuals,
        noise=np.exp(choice.log_noise) * np.sqrt(covariance.trace() / own),
        used=terms.used,
    )


def _bends_that_pay(choice: Choice, matrix: Floats) -> dict[int, float]:
    """Each with its price. They are weighed after all else, and each after those before it."""
    terms = choice.terms
    if not terms.nonlinear:
        return {}
    own, first, last = terms.responses, terms.nonlinear[0].start, terms.nonlinear[-1].stop
    order = np.r_[:first, last : len(matrix) - own, first:last, len(matrix) - own : len(matrix)]
    ends = np.array([first, *(place.stop for place in terms.nonlinear)])
    counts = ends + len(matrix) - own - last
    gains = -np.diff(log_determinants(matrix[order[:, None], order], own, counts)) * (terms.rows - counts[1:])
    penalties = [NONLINEAR_SURCHARGE * choice.penalties.of_term(width * own) for width in np.diff(ends).tolist()]
    return {
        bend: price
        for bend, price in enumerate(penalties)
        if gains[bend] > price and terms.nonlinear_terms[bend].causes
    }


def _changes(choice: Choice, solution: Floats, whitening: Floats) -> tuple[list[Floats], dict[int, Change]]:
    """The mean slopes, and the changes about them."""
    terms, segments = choice.terms, choice.segments
    shares = segments.sums(terms.used / terms.rows)
    means = {part: solution[place].T for part, place in terms.straight.items()}
    changes = {}
    for part, curve in sorted(choice.design.curves(choice.plan, solution).items()):
        means[part] = means[part] + curve @ shares
        centred = curve - (curve @ shares)[..., None]
        moved = whitening @ (segments.per_row(centred) * terms.of(part)).sum(axis=1)
        changes[part] = Change(centred, float(np.sqrt((moved**2).sum() / terms.rows)), choice.trials[part].evidence)
    if choice.log_noise.any():
        size = float(np.sqrt(2 * shares @ choice.log_noise**2))
        changes[NOISE] = Change(choice.log_noise[None, None], size, choice.trials[NOISE].evidence)
    return [mean for part, mean in means.items() if part != LEVEL], changes


def _price_of_change(choice: Choice, part: int, size: float) -> float:
    """By the size of a change and not by its evidence, which a needless cause would lower."""
    trial = choice.trials[part]
    # The curve of the noise was shrunk. It pays as if whole, or two of them would undercut one true slope.
    kept = max(trial.evidence.believed, 0.1) if part == NOISE else 1.0
    whole, df = choice.terms.rows * (size / kept) ** 2, np.array(float(trial.evidence.df))
    price = float(choice.penalties.of_change(np.array(whole / trial.inflation), df, trial.evidence.tries))
    return trial.inflation * price - whole * (1 - kept) ** 2


def _need(
    choice: Choice, cause: int, nonlinear_terms: Iterable[int], inverse: Floats, whitened: Floats, spare: int
) -> Evidence:
    """Wald's test of all the terms that hold a cause."""
    terms = choice.terms
    places = [
        terms.straight[cause],
        *(terms.nonlinear[bend] for bend in nonlinear_terms if cause in terms.nonlinear_terms[bend].causes),
    ]
    if cause in choice.plan:
        places.append(choice.design.places(choice.plan)[cause])
    held = np.r_[tuple(places)]
    lost = float(np.sum(whitened[held] * np.linalg.solve(inverse[held[:, None], held], whitened[held])))
    return Evidence(spare * log(1 + max(lost, 0) / terms.rows), len(held) * terms.responses)


def changing_regression(
    response: Floats,
    causes: Sequence[Floats],
    segments: Segments,
    penalties: Penalties,
    nonlinear_terms: Sequence[Bend] = (),
    parts: Sequence[int] | None = None,
) -> ChangingFit:
    """Regress `response` (responses, n) on `causes`, each (width, n). All are of about unit scale, and NaN is a gap.

    `parts` are those that may change: by default all. A change must show beside all nonlinear terms, so that a curve
    which is seen over a shifting range does not pass for one. Only the bends that pay are then kept.
    """
    parts = [LEVEL, *range(len(causes)), NOISE] if parts is None else parts
    choice = Choice(
        Terms(response, causes, nonlinear_terms), segments, penalties, [part for part in parts if part != NOISE]
    )
    choice.choose_coefficients()
    if NOISE in parts and choice.choose_noise():
        # Unequal noise misleads the tests of the other parts, and their changes mislead this one.
        choice.choose_coefficients()
        choice.choose_noise()
    return estimated(choice)
