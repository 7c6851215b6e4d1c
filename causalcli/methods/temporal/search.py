"""The default search: one short equation for each series, in which the other series compete with the calendar."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress, groupby
from math import comb
from typing import Self

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.errors import InputError
from causalcli.graph.constraints import Constraints
from causalcli.limits import (
    GROWING_FREQUENCIES,
    LAG_NONLINEARITY_ROWS,
    LAG_NONLINEARITY_WORK,
    LAGGED_FEATURES,
    LATER_EFFECT_LAGS,
    LATER_EFFECT_WORK,
    ORDER_SEARCH_FEATURES,
    RESIDUAL_CHECK_ROWS,
)
from causalcli.methods.temporal.background import (
    Faint,
    faint_pairs,
    leader_of,
    share_a_shock,
    without_background,
    without_factors,
)
from causalcli.methods.temporal.equation import CHANGE, CURVE, LEVEL, SHIFT, SMOOTH, Equation, Terms
from causalcli.methods.temporal.links import Dynamics, Link, Rules, link_of, strongest_lags
from causalcli.methods.temporal.same_step import Directions, SameStep, links_among
from causalcli.methods.temporal.selection import LENIENT, Choice, Selection
from causalcli.stats.algebra import ridge_weights
from causalcli.stats.basis import Layout, with_nonlinear_terms
from causalcli.stats.diagnostics import nonlinearity, standardized
from causalcli.stats.distributions import chi_square_p, critical_value
from causalcli.stats.regression import Block
from causalcli.stats.time.deterministic import DeterministicTerms
from causalcli.stats.time.periodogram import waves
from causalcli.stats.time.series import Series, thinned
from causalcli.stats.time.var import own_innovations, usual_lags

RATE, _SHORT = 0.05, 200
"""The false discovery rate. Beyond so many rows, links are plain enough for it to fall in proportion."""
FEWEST_ROWS = 12
"""With all their lags, beyond one for each unit."""
_CURVE_WIDTH, _FEWEST_FOR_CURVES = 5, 100
_SLOW = 0.1
"""The variance of a slow series' changes over its own: an autocorrelation of 0.95."""
_FEW_TURNS = 20
_NOTABLE = 0.1
"""The correlation from which an effect is worth a longer search, and is no echo."""
_DWARFED = 0.5
"""Below this share of the opposite link's strength, a link may be its echo."""


@dataclass(frozen=True, eq=False)
class Search:
    series: Series
    deterministic: DeterministicTerms
    rules: Rules
    rate: float | None = None
    """The expected share of false links, if the user chose one."""

    def order(self) -> int:
        """The longest lag that shows beyond doubt: in the equations, or beyond the usual order in residuals."""
        series = self.series
        most = min(ORDER_SEARCH_FEATURES // series.size - 1, len(series.values) // series.unit_count // 4)
        most = max(min(most, LATER_EFFECT_LAGS), 1)
        while most > 1 and len(series.rows(most)) < 0.6 * len(series.rows(1)):
            most -= 1
        usual = min(most, usual_lags(len(series.values)))
        model = self.model(usual, False, self.lagged_level(usual, 0) / 2)
        lags = [link.lag for link in model.links if link.p_value <= model.selection.level / max(link.lag, 1)]
        return max([1, *lags, _last_cross_correlation(model, most)])

    def model(self, lags: int, within_steps: bool, level: float | None = None) -> "Model":
        """The lagged equations, with curves if the straight ones leave any. By default the links set the `level`."""
        refuse_lags(self.series, lags)
        deterministic, faint = self.deterministic, faint_pairs(self._detrended, lags)
        if (leader := leader_of(self._detrended, self._innovations, lags)) is not None:
            series, factors, faint.lagged[leader] = self._own, 0, False
        elif faint.level < 1:
            series, factors = without_background(self._own, self._detrended, faint, lags), 0
        else:
            series, factors = without_factors(self._own, self._innovations)
            if factors and not share_a_shock(self._detrended, lags):
                series, factors = self._own, 0
        scheduled = np.nanstd(self._detrended.values, axis=0) == 0
        scheduled |= [_is_a_switch(column) for column in self.series.values.T]
        series = series.holding(np.where(scheduled, self._own.values, series.values))
        forbidden = self.rules.forbidden | faint.lagged & ~scheduled[:, None]
        first = min(level or self.lagged_level(lags, series.size), faint.level)
        terms = self.terms(lags, series)
        selection = Selection(terms, deterministic.unit_root, scheduled, forbidden, first, within_steps)
        model = Model(self, selection, faint, factors, [[]] * series.size, selection.choose_all())
        moving = series.differenced(deterministic.unit_root)
        if (suspects := nonlinear_causes(moving, lags, model.residuals)).any():
            room = ORDER_SEARCH_FEATURES // (lags + 1) // 2 // _CURVE_WIDTH
            sources = range(series.size) if series.size <= room else np.flatnonzero(suspects)[:room].tolist()
            curves = [block for k in sources for block in _curves(moving, k)]
            selection = replace(selection, terms=self.terms(lags, series, curves))
            # Curves are the last blocks of each lag, so the other terms keep their order.
            places = np.flatnonzero(selection.terms.basis != CURVE)
            starts = [places[choice.chosen].tolist() for choice in model.choices]
            model = replace(model, selection=selection, choices=selection.choose_all(starts))
        return model if level else model.settled()

    def terms(self, lags: int, series: Series | None = None, curves: Sequence[Block] = ()) -> Terms:
        series, deterministic = series or self._own, self.deterministic
        steps = series.changes()
        # The single lags of a slow series are so alike that an effect may show only in their difference.
        slow = np.nanvar(steps, axis=0) < _SLOW * np.nanvar(self._detrended.values, axis=0)
        changes = [Block(steps[:, [k]], k, CHANGE) for k in np.flatnonzero(deterministic.unit_root | slow).tolist()]
        calendar, fitted = (_calendar(deterministic), 0) if deterministic.units is None else ([], deterministic.fitted)
        return Terms(series, lags, [*changes, *curves], calendar, fitted)

    def level(self, tests: float, links: int) -> float:
        """Benjamini and Hochberg's level among so many tests, once so many links are found.

        Lagged links and those within a step are two families, which share the chance of a first false link.
        """
        share = 1 if self.rate else min(_SHORT / len(self.series.values), 1)
        return (self.rate or RATE) * min(max(share * (links - 0.5), 0.5) / max(tests, 1), 1)

    def lagged_level(self, lags: int, links: int) -> float:
        """That of lag 1."""
        return self.level(self.series.size * (self.series.size - 1) * sum(1 / (lag + 1) for lag in range(lags)), links)

    @cached_property
    def _detrended(self) -> Series:
        return self.series.holding(self.deterministic.removed(self.series.values))

    @cached_property
    def _innovations(self) -> Floats:
        return own_innovations(self._detrended)

    @property
    def _own(self) -> Series:
        """Where each unit of a panel has its own trend and cycles, they are too many to compete, and are taken out."""
        return self.series if self.deterministic.units is None else self._detrended


@dataclass(frozen=True, eq=False)
class Model:
    search: Search
    selection: Selection
    faint: Faint
    factors: int
    parents: Sequence[list[int]]
    """Each series' causes within the step."""
    choices: Sequence[Choice]

    def settled(self) -> Self:
        """The level and the links depend on each other, so each is found from the other in turn."""
        model = self
        for _ in range(3):
            count = sum(link.source != link.target and link.lag > 0 and not link.required for link in model.links)
            level = min(self.search.lagged_level(self.selection.terms.lags, count), self.faint.level)
            if 0.8 < level / model.selection.level < 1.25:
                break
            model = model._again(replace(model.selection, level=level), model.parents)
        return model

    def within_steps(self, constraints: Constraints, rng: Generator) -> SameStep:
        selection, innovations = self.selection, self.residuals * ~self.selection.scheduled
        terms = selection.terms
        # Effects within a step spread each lag thinly over many equations, so all are taken out where the rows allow.
        past = np.flatnonzero((terms.lag > 0) & (terms.basis == LEVEL)).tolist()
        if len(past) < min(len(terms.rows), ORDER_SEARCH_FEATURES) / 10:
            features = standardized(terms.gather(terms.features(past)).T).values
            innovations -= features @ ridge_weights(np.nan_to_num(innovations).T, features.T, 1e-9 * len(features)).T
        constraints = replace(constraints, forbidden=constraints.forbidden | self.faint.same_step)
        level = partial(self.search.level, comb(len(self.choices), 2))
        choices, misfit = self.choices, self.faint.level < 1
        if misfit:  # The background holds effects of the series too, and so hides which came first.
            selection = replace(selection, terms=self.search.terms(terms.lags))
            choices = selection.choose_all()
        links = links_among(innovations, constraints, level, rng)
        evidence = Directions(selection, choices, innovations, misfit)
        return SameStep(evidence.graph(links, constraints, self.search.rules.required), links)

    def given(self, within: SameStep) -> Self:
        """The equations beside the directed effects within a step."""
        parents = [np.flatnonzero(column).tolist() for column in within.graph.arrows.T]
        return self._again(self.selection, parents).settled() if any(parents) else self

    def dynamics(self) -> Dynamics:
        selection, terms, search = self.selection, self.selection.terms, self.search
        evidence, size = np.array([choice.evidence for choice in self.choices]), len(self.choices)
        for target, (checked, *_) in enumerate(self._equations):
            evidence[target, list(checked)] = list(checked.values())
        tests = np.empty((3, size, size))
        for source in range(size):
            own = np.flatnonzero((terms.lag > 0) & (terms.variable == source))
            p_values, tries = selection.p_values(evidence[:, own], own).T, int((terms.basis[own] <= CHANGE).sum())
            tests[:, source] = *strongest_lags(evidence[:, own].T, p_values, tries), p_values.min(axis=0)
        shown = terms.term(0, 1) * np.arange(terms.lags + 1)[:, None] + selection.plain
        strengths = np.stack([choice.correlations[shown] for choice in self.choices], axis=-1)
        is_empirical = self.faint.level < 1
        metadata = {
            "method": "sparse",
            "false_discovery_rate": not is_empirical and (search.rate or RATE),
            "empirical_null": is_empirical,
            "bends": any(CURVE in terms.basis[list(checked)] for checked, *_ in self._equations),
            "common_factor": bool(self.factors),
            "factors": self.factors or False,
        }
        statistics, p_values, least = tests
        overruled = (least <= selection.level) & search.rules.forbidden & ~self.faint.lagged
        return Dynamics(
            terms.lags, self.links, statistics, p_values, strengths, terms.rows, self.residuals, metadata, overruled
        )

    @cached_property
    def links(self) -> list[Link]:
        """Without echoes. Noise in a cause's measurement, or steps longer than its effect, let the effect predict it
        a little. So a lagged link against a stronger one must be notable, and more so where the table misfits."""
        links = [link for _, links, _ in self._equations for link in links]
        strengths = np.zeros(self.faint.lagged.shape)
        for link in links:
            strengths[link[:2]] = max(strengths[link[:2]], abs(link.strength))
        least = np.maximum(_NOTABLE, _DWARFED * strengths.T * (self.faint.level < 1))
        echoes = strengths < np.minimum(strengths.T, least)
        echoes &= ~self.search.rules.required
        return [link for link in links if not (link.lag and echoes[link[:2]])]

    @cached_property
    def residuals(self) -> Floats:
        return np.array([residuals for *_, residuals in self._equations]).T

    def _again(self, selection: Selection, parents: Sequence[list[int]]) -> Self:
        choices = selection.choose_all([choice.chosen for choice in self.choices], parents)
        return replace(self, selection=selection, parents=parents, choices=choices)

    @cached_property
    def _equations(self) -> list[tuple[dict[int, float], list[Link], Floats]]:
        """Of each, once it is checked on the rows: the evidence for the series' terms, its links and its residuals."""
        found, terms = [], self.selection.terms
        for target, choice in enumerate(self.choices):
            equation, evidence = self.selection.checked(target, choice.chosen, self.parents[target])
            for source in np.flatnonzero(self.search.rules.required[:, target]).tolist():
                if source not in terms.variable[list(equation.chosen)]:
                    lags = [terms.term(source, lag) for lag in range(1, terms.lags + 1)]
                    equation = replace(equation, chosen=[*equation.chosen, max(lags, key=choice.evidence.__getitem__)])
            found.append((evidence, list(self._links(equation)), equation.residuals))
        return found

    def _links(self, equation: Equation) -> Iterator[Link]:
        selection, terms, target = self.selection, self.selection.terms, equation.target
        chosen = sorted((term for term in equation.chosen if terms.variable[term] >= 0), key=terms.link.__getitem__)
        for _, group in groupby(chosen, key=terms.link.__getitem__):
            evidence = equation.evidence(which := list(group))
            if len(which) == 1 and terms.variable[which[0]] != target:
                evidence /= float(selection.inflation(which)[target, 0])
            link = link_of(equation, which, chi_square_p(evidence, int(terms.width[which].sum())))
            if link.source != target:
                unsupported = link.lag > 0 and link.p_value > selection.levels[which[0]]
                yield link._replace(required=bool(unsupported and self.search.rules.required[link.source, target]))
            elif link.p_value <= LENIENT / len(self.choices) / terms.lags and not selection.scheduled[target]:
                yield link


def nonlinear_causes(series: Series, lags: int, residuals: Floats) -> Mask:
    """Shape (p,): the series on whose past or present the residuals (rows, p) of linear equations still depend."""
    rows, size = series.rows(lags), series.size
    if len(rows) < _FEWEST_FOR_CURVES:
        return np.zeros(size, dtype=bool)
    kept = thinned(len(rows), int(np.clip(LAG_NONLINEARITY_WORK / (size**2 * lags), 1000, LAG_NONLINEARITY_ROWS)))
    scaled = series.holding(standardized(series.values).values)
    scores = nonlinearity(residuals[kept], scaled.lagged(lags, rows[kept]).reshape(len(kept), -1))
    np.fill_diagonal(scores, 0)
    found: Mask = scores.reshape(-1, size).max(axis=0) > 1
    return found


def _is_a_switch(values: Floats) -> bool:
    """Whether a series holds one of two values for long stretches, and turns too seldom for a cause of that to show."""
    seen = values[~np.isnan(values)]
    turns, shorter = np.count_nonzero(np.diff(seen)), min(np.sum(seen == seen.min()), np.sum(seen == seen.max()))
    return bool(turns <= min(_FEW_TURNS, shorter / 3) and len(np.unique(seen)) == 2)


def _curves(series: Series, source: int) -> list[Block]:
    """One block, or none for a series of two values."""
    values = series.values[:, [source]]
    line = np.where(np.isnan(values), np.nan, standardized(values).values)
    features, layout = with_nonlinear_terms(line, Layout.straight([1]), [0], [_CURVE_WIDTH])
    return [Block(features[:, columns], source, CURVE) for columns in layout.features[1:]]


def _calendar(deterministic: DeterministicTerms) -> list[Block]:
    """Each degree of the trend, each frequency and its growth, and each shift with the steps just after it."""
    ticks, degree = deterministic.ticks, deterministic.degree
    trend = np.polynomial.legendre.legvander(2 * ticks / max(ticks.max(), 1) - 1, max(degree, 1))
    # A frequency too near an earlier one to be resolved is left to that one's growth.
    gaps = np.abs(np.subtract.outer(*[deterministic.frequencies] * 2)) * ticks.max()
    twins = np.tril(gaps < 1.5, -1).any(axis=1)
    cycles = [waves(ticks, [each])[:, : 1 + (each < 0.5)] for each in compress(deterministic.frequencies, ~twins)]
    smooth: list[Floats] = [*(trend[:, [k + 1]] for k in range(degree)), *cycles]
    smooth += [cycle * trend[:, [1]] for cycle in cycles[:GROWING_FREQUENCIES] if degree or twins.any()]
    shifts = [step for at in deterministic.shifts for step in (ticks >= at, *(ticks == at + lag for lag in range(3)))]
    blocks = [Block(each, -1, SMOOTH) for each in smooth]
    return blocks + [Block(each[:, None].astype(float), -1, SHIFT) for each in shifts]


def _last_cross_correlation(model: Model, most: int) -> int:
    """The longest lag beyond the model's at which two series' residuals are clearly correlated, or else 0.

    Clipping keeps spikes from meeting.
    """
    terms, residuals = model.selection.terms, model.residuals[:RESIDUAL_CHECK_ROWS]
    rows, size = residuals.shape
    innovations = np.zeros((len(terms.series.values), size), np.float32)
    innovations[terms.rows[:rows]] = standardized(standardized(residuals).values.clip(-2, 2)).values
    innovations[:, model.selection.scheduled] = 0
    lags = range(terms.lags + 1, min(most, rows // 8, int(LATER_EFFECT_WORK / (rows * size**2))) + 1)
    bar = max(critical_value(0.001 / (size**2 * max(len(lags), 1)), 1) / rows, _NOTABLE**2)
    allowed = ~(model.search.rules.forbidden | model.faint.lagged | np.eye(size, dtype=bool))
    for lag in reversed(lags):
        later = terms.series.rows(lag)[:rows]
        if ((innovations[later - lag].T @ innovations[later] / rows)[allowed] ** 2 > bar).any():
            return lag
    return 0


def refuse_lags(series: Series, lags: int, reach: int = 1) -> None:
    """For methods that fit few terms at once, and look `reach` times the lags back."""
    needed = FEWEST_ROWS + series.unit_count
    most = int(np.sort(series.history)[-needed]) // reach if len(series.history) >= needed else 0
    most = min(most, len(series.values) // 4)
    if lags > most:
        fix = f"Give --lags {most} or less" if most else "Add rows" + " to each unit" * (series.unit_count > 1)
        raise InputError(f"Too few rows for --lags {lags}: {len(series.rows(lags)):,} have all their lags. {fix}.")
    if series.size * (reach * lags + 1) > LAGGED_FEATURES:
        most = (LAGGED_FEATURES // series.size - 1) // reach
        raise InputError(
            f"{series.size:,} series with --lags {lags} make more than {LAGGED_FEATURES:,} terms, which is the limit. "
            f"Choose fewer series with --columns{f', or give --lags {most} or less' if most > 0 else ''}."
        )
