"""Varying-coefficient regression: a mechanism whose level, slopes and noise may each change, and which of them do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from math import log
from typing import NamedTuple, Self

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.limits import CONTEXT_CACHED_CELLS, CONTEXT_PRODUCTS, CONTEXT_UNKNOWNS
from causalcli.methods.changing.design import SLOW_BLOCKS, Plan, Segments, VaryingDesign, log_determinants
from causalcli.methods.changing.steps import Steps
from causalcli.stats.algebra import ridge_weights, whitener
from causalcli.stats.basis import Layout
from causalcli.stats.distributions import chi_square_p, chi_square_quantile
from causalcli.stats.groups import FEWEST_KEPT
from causalcli.stats.regression import Block, Design, MomentFit, wald
from causalcli.stats.scores import NONLINEAR_SURCHARGE, term_penalty, usual_penalty
from causalcli.stats.time.autocorrelation import autocorrelation, long_run_factor

LEVEL, NOISE = -1, -2
"""The parts of a mechanism beside its slopes, each of which goes by the position of its cause."""

LEAST_NOISE = 1e-3
WIDEST_SPREAD = 3.0
"""In mean absolute residuals. Past it, a few outliers that happen to lie together would pass for a change of noise."""
SIZES_TRIED = 5
"""About how many independent tests it is to choose the number of basis functions in time."""
ROWS_PER_NONLINEAR_FEATURE = 6
PRODUCT_CLIP = 4.0
"""Features are cut off here before they are multiplied, so that no one row owns a product."""
LARGEST_SIZE = 1000.0
PLAIN_SIZE, LEAST_VARIATION = 5.0, 0.05
"""Past this size a shift is counted in units of at least this share of the level, or the stillest gauge would lead."""


class NonlinearTerm(NamedTuple):
    """Features (width, n) with a steady effect, and the causes that they are made of.

    One that names no causes is only an alternative to the changes, and is never kept.
    """

    features: Floats
    causes: tuple[int, ...]


class LikelihoodRatio(NamedTuple):
    """A statistic that is about chi-squared under the null, and the best of so many `tries`."""

    statistic: float
    df: int
    tries: int = 1

    @property
    def p_value(self) -> float:
        return min(self.tries * chi_square_p(self.statistic, self.df), 1.0)

    @property
    def shrinkage(self) -> float:
        """The positive-part James-Stein factor: the share of a fitted curve that is more than chance."""
        return 1 - self.df / max(self.statistic, self.df)


class Change(NamedTuple):
    curve: Floats
    """Shape (responses, width, d), about its mean over the rows. For the noise, the log of its standard deviation."""
    size: float
    """How far it moves the response, as a root mean square in standard deviations of the noise."""
    test: LikelihoodRatio


@dataclass(frozen=True)
class ChangingFit:
    causes: Sequence[Floats]
    """The features of each, (width, n)."""
    segments: Segments
    changes: Mapping[int, Change]
    """By part: LEVEL, NOISE or the position of a cause."""
    change_tests: Sequence[LikelihoodRatio]
    """For each part, whether it was found to change or not."""
    cost: float
    """The deviance, plus the penalties of the causes, nonlinear terms and changes."""
    slopes: Sequence[Floats]
    """For each cause, its mean coefficients: (responses, width)."""
    cause_tests: Sequence[LikelihoodRatio]
    """For each cause, of all the terms that hold it."""
    nonlinear: frozenset[int]
    """The causes whose effect is no straight line."""
    residuals: Floats
    """Shape (responses, n), of variance about 1 in every segment, and 0 in the rows that were not used."""
    noise: Floats
    """The standard deviation of the noise in each segment, (d,)."""
    used: Mask

    @property
    def size(self) -> float:
        return float(np.sqrt(sum(change.size**2 for change in self.changes.values())))

    @property
    def p_value(self) -> float:
        """Of the hypothesis that nothing changes, by Bonferroni's bound."""
        return min([1.0, *(len(self.change_tests) * test.p_value for test in self.change_tests)])

    def largest_first(self) -> list[tuple[int, Change]]:
        return sorted(self.changes.items(), key=lambda item: -item[1].size)


@dataclass(frozen=True)
class Penalties:
    """In units of deviance. With `alpha`, everything costs what a test at that level demands."""

    edge: float
    change: float
    alpha: float | None = None

    @classmethod
    def usual(cls, rows: int, variables: int, alpha: float | None = None) -> Self:
        # The last term keeps what is left of a curve, in very many rows, from counting as a change.
        return cls(usual_penalty(rows, variables), 11 + 2 * log(variables) + rows / 4000, alpha)

    def of_term(self, df: int) -> float:
        return term_penalty(df, self.edge, self.alpha)

    def of_change(self, statistics: Floats, df: Floats, tries: int = 1) -> Floats:
        """That of a random effect whose variance is fitted. BIC's would swamp a change over many domains."""
        if self.alpha is not None:
            return chi_square_quantile(self.alpha / tries, df)
        penalties: Floats = df * (1 + np.log(np.maximum(statistics / df, 1))) + self.change
        return penalties


class _Trial(NamedTuple):
    """Of letting one part vary along the first `size` columns of the basis."""

    margin: float
    """The statistic less its penalty."""
    size: int
    test: LikelihoodRatio
    inflation: float
    """The fall in deviance for each unit of the statistic."""


class _Model:
    """One mechanism while its changes are selected. `design`, and so the residuals, are weighted by the noise.

    `columns` (q, n) hold a constant, the causes, the nonlinear terms and the responses. A row with a missing cell is 0.
    """

    def __init__(
        self,
        response: Floats,
        causes: Sequence[Floats],
        terms: Sequence[NonlinearTerm],
        segments: Segments,
        penalties: Penalties,
        clusters: Indices | None,
    ) -> None:
        self.causes, self.terms, self.segments, self.penalties = causes, terms, segments, penalties
        self.clusters = clusters
        blocks = [np.ones((1, response.shape[1])), *causes, *(term.features for term in terms)]
        steady = Design([Block(block.T) for block in (*blocks, response)])
        self.columns, places = steady.columns, steady.slices[:-1]
        self.used = ~np.isnan(self.columns.sum(axis=0))
        self.columns[:, ~self.used] = 0
        self.rows, self.responses = max(int(self.used.sum()), 1), len(response)
        self.linear, self.nonlinear = dict(enumerate(places[: len(causes) + 1], LEVEL)), places[len(causes) + 1 :]
        self.plan: dict[int, int] = {}
        self.trials: dict[int, _Trial] = {}
        self.log_noise = np.zeros(len(segments))
        self.design = VaryingDesign(self.columns, self.responses, self.linear, segments)

    def select(self, parts: Sequence[int], past: Floats | None) -> None:
        """Find which of these parts change. The noise may grow with the `past` (n,) without that being a change."""
        widest = CONTEXT_UNKNOWNS / self.segments.sizes[0]
        own = _correlation_time(self.columns[-self.responses, self.used])
        # With its own past among the causes, a slow term that varies fits a slow series better than chance (Nickell).
        spans = {
            part: own and min(own, _correlation_time(self.causes[part][0, self.used])) if part > LEVEL else own
            for part in parts
            if part == LEVEL or (part > LEVEL and len(self.causes[part]) <= widest)
        }
        self._select_coefficients(spans)
        if NOISE in parts and self._select_noise(past):
            # Unequal noise misleads the tests of the other parts, and their changes mislead this one.
            self._select_coefficients(spans)
            self._select_noise(past)

    def _select_coefficients(self, spans: Mapping[int, float]) -> None:
        """Takes the parts that change when tried alone, and drops those that the others explain, the weakest first.

        `spans` are their correlation times.
        """
        self.plan = {}
        self._refit()
        self.trials |= {part: self._try(part, spans[part]) for part in spans}
        hopeful = sorted((part for part in spans if self.trials[part].margin > 0), key=lambda k: self.trials[k].margin)
        self.plan = {part: self.trials[part].size for part in hopeful}
        for part in hopeful if len(hopeful) > 1 else ():
            del self.plan[part]
            self.trials[part] = trial = self._try(part, spans[part])
            if trial.margin > 0:
                self.plan[part] = trial.size
        if hopeful:
            self._refit()

    def _select_noise(self, past: Floats | None) -> bool:
        """Whether the noise changes, in which case each segment is weighted by it.

        The test is Levene's, beside the causes: it minds neither heavy tails nor noise that grows with a cause.
        """
        segments = self.segments
        residuals = self._residuals[0] * segments.per_row(np.exp(self.log_noise))
        spread = np.abs(residuals)
        spread = np.minimum(spread / max(spread.sum() / self.rows, 1e-12), WIDEST_SPREAD)
        beside = [self.columns[:-1], *([] if past is None else [past * self.used])]
        design = VaryingDesign(np.vstack([*beside, spread]), 1, {LEVEL: slice(0, 1)}, segments)
        dispersions = np.full(len(segments.sizes), self._design_effect(spread))
        self.trials[NOISE] = trial = self._best_size(design, {}, LEVEL, dispersions)
        if trial.margin > 0 or self.log_noise.any():
            self.log_noise = self._noise_curve(residuals, trial) if trial.margin > 0 else np.zeros(len(segments))
            weighted = self.columns * segments.per_row(np.exp(-self.log_noise))
            self.design = VaryingDesign(weighted, self.responses, self.linear, segments)
        return trial.margin > 0

    def _refit(self) -> None:
        matrix, own = self.design.matrix(self.plan), self.responses
        solution = np.linalg.solve(matrix[:-own, :-own], matrix[:-own, -own:]).astype(float, copy=False)
        self._residuals = self.design.residuals(self.plan, solution)

    def _try(self, part: int, span: float) -> _Trial:
        """The sandwich variance of the part's score allows for heteroscedastic and for autocorrelated noise."""
        features = self.design.columns[self.linear[part]]
        leverage, noise = (features**2).sum(axis=0), (self._residuals**2).sum(axis=0)
        heteroscedastic = self.rows * (leverage @ noise) / max(leverage.sum() * noise.sum(), 1e-300)
        serial = self._design_effect(features[0] * self._residuals[0])
        nickell = 1 + self.segments.sizes * span / self.rows
        trial = self._best_size(self.design, self.plan, part, max(heteroscedastic, 1) * serial * nickell)
        if trial.margin > 0 and part == LEVEL and self.segments.ordered:
            heteroscedastic = max(heteroscedastic, self._unevenness(features[0] * self._residuals, trial.size))
            trial = self._best_size(self.design, self.plan, part, max(heteroscedastic, 1) * serial * nickell)
        return trial

    def _unevenness(self, scores: Floats, size: int) -> float:
        """The variance of the scores (responses, n) where their curve is far from 0, over their usual variance."""
        segments = self.segments
        scores = whitener(scores @ scores.T + 1e-9 * np.eye(len(scores))) @ scores
        basis = segments.basis[:, :size] - np.average(segments.basis[:, :size], axis=0, weights=segments.counts)
        weights = np.linalg.lstsq((basis.T * segments.counts) @ basis, (segments.sums(scores) @ basis).T)[0]
        curves = segments.per_row((basis @ weights).T)
        left = scores - curves
        usual = (curves**2).sum() * (left**2).sum() / (len(scores) * self.rows)
        return float(((left * curves).sum(axis=0) ** 2).sum() / (usual + 1e-300))

    def _design_effect(self, scores: Floats) -> float:
        """By how much dependent rows inflate the variance of a sum of these scores (n,): in clusters, or in a row."""
        if self.clusters is None:
            return long_run_factor(scores[self.used])
        blocks = self.segments.coarse(SLOW_BLOCKS)
        centred = np.nan_to_num(blocks.centred(np.where(self.used, scores, np.nan)))
        sums = np.bincount(self.clusters, centred)
        spare = max(1 - len(blocks) / max(int(np.count_nonzero(sums)), 1), 0.1)
        return max(float(sums @ sums) / (float(centred @ centred) + 1e-300) / spare, 1)

    def _best_size(self, design: VaryingDesign, plan: Plan, part: int, dispersions: Floats) -> _Trial:
        """One factorization gives the likelihood ratio of every size, since they are nested."""
        width, rows = design.width(part), self.rows
        sizes = self.segments.sizes[: max(CONTEXT_UNKNOWNS // width, 1)]
        plan = {**plan, part: int(sizes[-1])}
        before = design.places(plan)[part].start
        left = log_determinants(design.matrix(plan), design.responses, np.append(before, before + sizes * width))
        # Bartlett's correction. A change that would use up most of the rows can show nothing.
        spare = np.where(before + sizes * width < 0.7 * rows, rows - before - sizes * width / 2, 0)
        statistics = spare * (left[0] - left[1:]) / dispersions[: len(sizes)]
        df, tries = sizes * width * design.responses, min(len(sizes), SIZES_TRIED)
        margins = statistics - self.penalties.of_change(statistics, df.astype(float), tries)
        best = int(margins.argmax())
        test = LikelihoodRatio(float(statistics[best]), int(df[best]), tries)
        return _Trial(float(margins[best]), int(sizes[best]), test, dispersions[best] * rows / max(spare[best], 1))

    def _noise_curve(self, residuals: Floats, trial: _Trial) -> Floats:
        """The log of each segment's noise, about its mean: smoothed along the basis, and shrunk."""
        counts, squares = self.segments.sums(np.array([self.used, residuals**2]))
        pooled = max(squares.sum() / self.rows, 1e-12)
        logs = np.log(squares / np.maximum(counts, 1) / pooled + LEAST_NOISE) / 2
        basis = np.column_stack([np.ones(len(counts)), self.segments.basis[:, : trial.size]])
        products = (basis.T * counts) @ basis + 1e-6 * np.eye(trial.size + 1)
        smooth = basis @ np.linalg.solve(products, counts * logs @ basis)
        smooth = smooth.clip(logs[counts > 0].min(), logs[counts > 0].max())
        curve: Floats = trial.test.shrinkage * (smooth - counts @ smooth / self.rows)
        return curve

    def fitted(self) -> ChangingFit:
        """With the selected changes, and the nonlinear terms that pay beside them."""
        own, matrix = self.responses, self.design.matrix(self.plan)
        paying = self._paying_terms(matrix)
        dropped = [k for term, place in enumerate(self.nonlinear) if term not in paying for k in np.r_[place]]
        kept = np.delete(np.arange(len(matrix) - own), dropped)
        inverse, solution = np.zeros((len(matrix) - own,) * 2), np.zeros((len(matrix) - own, own))
        fit = MomentFit(matrix[kept[:, None], kept], matrix[kept, -own:], ridge=0.0)
        inverse[kept[:, None], kept], solution[kept] = fit.inverse, fit.coefficients
        residuals = self.design.residuals(self.plan, solution)
        covariance = residuals @ residuals.T / self.rows + 1e-6 * np.eye(own)
        whitening, spare = whitener(covariance), max(self.rows - len(kept), 0)
        slopes, changes = self._changes(solution, whitening)
        whitened, varying, tests = solution @ whitening.T, self.design.places(self.plan), []
        for cause in range(len(self.causes)):
            # Wald's test of all the terms that hold the cause, on the scale of a likelihood ratio.
            curves = (self.nonlinear[term] for term in paying if cause in self.terms[term].causes)
            held = np.r_[self.linear[cause], *curves, varying.get(cause, slice(0, 0))]
            lost = wald(whitened, inverse, held)
            tests.append(LikelihoodRatio(spare * log(1 + max(lost, 0) / self.rows), len(held) * own))
        # The logs of the weights add up to nothing.
        deviance = self.rows * float(np.linalg.slogdet(covariance)[1])
        for_terms = sum(self.penalties.of_term(len(cause) * own) for cause in self.causes) + sum(paying.values())
        for_changes = sum(self._change_penalty(part, change.size) for part, change in changes.items())
        return ChangingFit(
            causes=self.causes,
            segments=self.segments,
            changes=changes,
            change_tests=[trial.test for trial in self.trials.values()],
            cost=deviance + for_terms * self.rows / max(spare - 2, 1e-3) + for_changes,
            slopes=slopes,
            cause_tests=tests,
            nonlinear=frozenset(cause for term in paying for cause in self.terms[term].causes),
            residuals=whitening @ residuals,
            noise=np.exp(self.log_noise) * np.sqrt(covariance.trace() / own),
            used=self.used,
        )

    def _paying_terms(self, matrix: Floats) -> dict[int, float]:
        """The nonlinear terms to keep, with their penalties. They are tested in order, after all else."""
        if not self.terms:
            return {}
        own, first, last = self.responses, self.nonlinear[0].start, self.nonlinear[-1].stop
        order = np.r_[:first, last : len(matrix) - own, first:last, len(matrix) - own : len(matrix)]
        ends = np.array([first, *(place.stop for place in self.nonlinear)])
        counts = ends + len(matrix) - own - last
        gains = -np.diff(log_determinants(matrix[order[:, None], order], own, counts)) * (self.rows - counts[1:])
        penalties = [NONLINEAR_SURCHARGE * self.penalties.of_term(width * own) for width in np.diff(ends).tolist()]
        return {k: penalty for k, penalty in enumerate(penalties) if gains[k] > penalty and self.terms[k].causes}

    def _changes(self, solution: Floats, whitening: Floats) -> tuple[list[Floats], dict[int, Change]]:
        """The mean slopes, and the changes about them."""
        shares = self.segments.sums(self.used / self.rows)
        means = {part: solution[place].T for part, place in self.linear.items()}
        changes = {}
        for part, curve in sorted(self.design.curves(self.plan, solution).items()):
            means[part] = means[part] + curve @ shares
            centred = curve - (curve @ shares)[..., None]
            moved = whitening @ (self.segments.per_row(centred) * self.columns[self.linear[part]]).sum(axis=1)
            changes[part] = Change(centred, float(np.sqrt((moved**2).sum() / self.rows)), self.trials[part].test)
        if self.log_noise.any():
            size = float(np.sqrt(2 * shares @ self.log_noise**2))
            changes[NOISE] = Change(self.log_noise[None, None], size, self.trials[NOISE].test)
        return [mean for part, mean in means.items() if part != LEVEL], changes

    def _change_penalty(self, part: int, size: float) -> float:
        """By the size of a change and not by its statistic, which a needless cause would lower."""
        _, _, test, inflation = self.trials[part]
        # The curve of the noise was shrunk. It pays as if whole, or two of them would undercut one true slope.
        kept = max(test.shrinkage, 0.1) if part == NOISE else 1.0
        whole = self.rows * (size / kept) ** 2
        penalty = float(self.penalties.of_change(np.array(whole / inflation), np.array(float(test.df)), test.tries))
        return inflation * penalty - whole * (1 - kept) ** 2


def _correlation_time(series: Floats) -> float:
    """Twice the sum of an AR(1) series' autocorrelations, in rows, from von Neumann's ratio."""
    return max(float(4 * series.var() / np.mean(np.diff(series) ** 2)) - 2, 0) if autocorrelation(series) else 0


def changing_regression(
    response: Floats,
    causes: Sequence[Floats],
    segments: Segments,
    penalties: Penalties,
    nonlinear_terms: Sequence[NonlinearTerm] = (),
    parts: Sequence[int] | None = None,
    clusters: Indices | None = None,
    past: Floats | None = None,
) -> ChangingFit:
    """Regress `response` (responses, n) on `causes`, each (width, n). All are of about unit scale; NaN is missing.

    `parts` are those that may change: by default all. A change must show beside all nonlinear terms, so that a curve
    which is seen over a shifting range does not pass for one. Only the terms that pay are then kept.
    """
    model = _Model(response, causes, nonlinear_terms, segments, penalties, clusters)
    model.select([LEVEL, *range(len(causes)), NOISE] if parts is None else parts, past)
    return model.fitted()


@dataclass(frozen=True, eq=False)
class ContextRows:
    """The rows in the order of their context, as features on which any variable's mechanism can be fitted."""

    features: Floats
    """Shape (features, n), of about unit scale. NaN is missing."""
    layout: Layout
    cells: Floats
    """The context of each row."""
    segments: Segments
    continuous: Mask
    """Which variables (p,) have a noise of their own, beside their mean."""
    may_change: Mask
    alpha: float | None = None
    inflation: float = 1.0
    """By how much the penalty of an edge is raised."""
    clusters: Indices | None = None
    """The unit of each row, where rows come in units."""
    steps: Steps | None = None
    """What was taken out of the features."""
    pasts: Floats | None = None
    """Each variable one step earlier, (p, n), where the features are innovations. Their noise may grow with it."""
    heights: Floats | None = None
    """How near each variable's level comes to its natural zero, (p,), in the units of its feature."""
    period: int = 0
    """Where later variables are lags of the first so many."""
    _fits: dict[tuple[int, tuple[int, ...]], ChangingFit] = field(default_factory=dict, init=False)

    @property
    def size(self) -> int:
        return self.layout.size

    @property
    def count(self) -> int:
        return int(self.features.shape[1])

    @property
    def penalties(self) -> Penalties:
        usual = Penalties.usual(self.count, self.size, self.alpha)
        return replace(usual, edge=self.inflation * usual.edge)

    def term(self, term: int) -> Floats:
        start = self.layout.starts[term]
        return self.features[start : start + self.layout.widths[term]]

    def fit(self, node: int, parents: Sequence[int]) -> ChangingFit:
        """The mechanism of `node`. Its causes are numbered by their place in `parents`."""
        key = (node, tuple(parents))
        if key not in self._fits:
            if len(self._fits) * self.count > CONTEXT_CACHED_CELLS:
                self._fits.clear()
            parts = [LEVEL, *range(len(parents)), *[NOISE] * bool(self.continuous[node])] * bool(self.may_change[node])
            causes = [self.term(parent) for parent in parents]
            terms = self._nonlinear_terms(node, parents)
            own, past = self.term(node), None if self.pasts is None else self.pasts[node]
            fit = changing_regression(own, causes, self.segments, self.penalties, terms, parts, self.clusters, past)
            if self.steps is not None and parts:
                fit = self._with_steps(fit, self.steps, node, parents)
            if self.heights is not None and (level := fit.changes.get(LEVEL)) and self.heights[node] > 0:
                moved = spread_of(level.curve[0], self.segments.counts)
                size = min(level.size, PLAIN_SIZE + moved / (LEAST_VARIATION * self.heights[node]))
                fit = replace(fit, changes={**fit.changes, LEVEL: level._replace(size=size)})
            self._fits[key] = fit
        return self._fits[key]

    def _with_steps(self, fit: ChangingFit, steps: Steps, node: int, parents: Sequence[int]) -> ChangingFit:
        """With any steps that the parents' own steps, times their long-run slopes, do not explain."""
        own, past = (
            self.layout.features[node],
            [k for k, each in enumerate(parents) if self.period and each % self.period == node],
        )
        others = [k for k in range(len(parents)) if k not in past]
        memory = min(sum(fit.slopes[k][0, 0] for k in past), 0.8)
        slopes = np.hstack([np.zeros((len(own), 0)), *(fit.slopes[k] for k in others)]) / (1 - memory)
        clarity = [max(fit.cause_tests[k].statistic, 1) for k in others for _ in self.layout.features[parents[k]]]
        causes = [feature for k in others for feature in self.layout.features[parents[k]]]
        shift = steps.shift(own, causes, slopes, (slopes**2).mean(axis=0) / clarity)
        test = LikelihoodRatio(shift.statistic, shift.df)
        penalty = float(self.penalties.of_change(np.array(test.statistic), np.array(float(test.df))))
        fit = replace(fit, cost=fit.cost + min(test.statistic, penalty), change_tests=[*fit.change_tests, test])
        if test.statistic <= penalty:
            return fit
        # A line says little far outside its rows, so a mechanism is never said to move much further than its variable.
        counts = steps.blocks.counts
        moved, seen = (spread_of(each, counts) for each in (shift.levels, steps.levels[own]))
        # One whose step hides that of a cause is a coincidence, and pays again.
        fit = replace(fit, cost=fit.cost + penalty * (seen < moved / 2))
        levels = shift.levels * min((seen + 1) / moved, 1)
        curve = levels[:, None, np.searchsorted(steps.firsts[1:], self.cells[self.segments.starts], side="right")]
        size = min(moved / shift.noise, (seen + 1) / shift.noise, LARGEST_SIZE)
        if drift := fit.changes.get(LEVEL):
            curve, size = curve + drift.curve, float(np.hypot(size, drift.size))
        return replace(fit, changes={**fit.changes, LEVEL: Change(curve, size, test)})

    def thinned(self, most: int) -> Self:
        if self.count <= most:
            return self
        # A quick cycle makes so many segments that they cannot all keep the usual few.
        fewest = min(FEWEST_KEPT, most // len(self.segments)) if self.segments.cycles else FEWEST_KEPT
        segments, kept = self.segments.thinned(most, fewest)
        by_row = {name: getattr(self, name) for name in ("features", "cells", "clusters", "pasts")}
        taken = {name: each.take(kept, axis=-1) for name, each in by_row.items() if each is not None}
        return replace(self, segments=segments, **taken)

    def _nonlinear_terms(self, node: int, parents: Sequence[int]) -> list[NonlinearTerm]:
        """The curves of each parent and their interactions, the plainest first, as far as the rows allow."""
        terms = [
            NonlinearTerm(self.term(self.layout.nonlinear_terms[parent][depth]), (place,))
            for depth in range(2)
            for place, parent in enumerate(parents)
            if depth < len(self.layout.nonlinear_terms[parent])
        ]
        if len(parents) > 1:
            terms += _interactions(self.term(node), [self.term(k).clip(-PRODUCT_CLIP, PRODUCT_CLIP) for k in parents])
        fitting = np.cumsum([len(term.features) for term in terms]) <= self.count / ROWS_PER_NONLINEAR_FEATURE
        return terms[: fitting.sum()]


def spread_of(levels: Floats, counts: Indices) -> float:
    """The root mean square over the rows of levels (k, groups) about their mean."""
    shares = counts / counts.sum()
    return float(np.sqrt(((levels - (levels @ shares)[:, None]) ** 2 @ shares).sum()))


def _interactions(response: Floats, causes: Sequence[Floats]) -> list[NonlinearTerm]:
    """The product of each pair, and a single-index term: a curve of the weighted sum, as a share or a rank follows."""
    pairs = [(a, b) for a, b in combinations(range(len(causes)), 2) if len(causes[a]) * len(causes[b]) <= 9]
    del pairs[CONTEXT_PRODUCTS:]
    products = [NonlinearTerm(np.concatenate(causes[a][:, None] * causes[b]), (a, b)) for a, b in pairs]
    known = np.nan_to_num(np.vstack(causes))
    sums = ridge_weights(np.nan_to_num(response[:3]), known) @ known
    sums = np.tanh(sums / (2 * sums.std(axis=1, keepdims=True) + 1e-12))
    return [*products, NonlinearTerm(np.vstack([sums * sums, sums * sums * sums]), ())]
