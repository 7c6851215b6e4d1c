"""The selection rule of the default search: a term is in a series' equation if its deviance exceeds its penalty.

Terms are chosen from sums of products, which test all of them at once, and are then checked on the rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from math import log
from typing import NamedTuple

import numpy as np

from causalcli import progress
from causalcli.arrays import Floats, Indices, Mask
from causalcli.limits import EQUATION_TERMS
from causalcli.methods.temporal.equation import CHANGE, CURVE, LEVEL, RIDGE, SHIFT, SMOOTH, Equation, Terms, deviance
from causalcli.search.stepwise import stepwise, weakest
from causalcli.stats.distributions import chi_square_tail, critical_value
from causalcli.stats.regression import MomentFit

LENIENT = 0.01
"""The level for terms that make no new link between series: a series' own past, and more of a link that is there."""
CURVE_SHARE = 0.1
"""A curve must reach this share of the level, since most links are linear."""
UNIT_ROOT_INFLATION = 2.2
"""By what factor unit roots at both ends inflate the statistic of a series' level: its null law is not chi-squared."""
_AKAIKE = 2
_FEWEST_DF = 5
_COLLINEAR = 1e-9
"""The share of a feature's variance that the others must leave."""


class Choice(NamedTuple):
    chosen: list[int]
    evidence: Floats
    """The deviance of every term, beside the chosen ones other than itself."""
    correlations: Floats
    """Likewise the partial correlation of every term's first feature."""
    deviance: float
    is_identified: bool


@dataclass(frozen=True, eq=False)
class Selection:
    """A term between two series must reach `level`. The calendar's trends and cycles pay only Akaike's penalty, so a
    series takes their place only if it fits clearly better, or as well with far fewer terms."""

    terms: Terms
    unit_root: Mask
    """Shape (p,)."""
    scheduled: Mask
    """Shape (p,): switches, and series that time alone explains. They have no causes, so may act within the step."""
    forbidden: Mask
    """Shape (p, p), indexed [source, target]."""
    level: float
    within_steps: bool

    def choose_all(self, starts: Sequence[list[int]] = (), parents: Sequence[list[int]] = ()) -> list[Choice]:
        size, choices = self.terms.series.size, []
        for k in range(size):
            progress.report("Choosing lags", k / size)
            choices.append(self.choose(k, parents[k] if parents else (), starts[k] if starts else None))
        return choices

    def choose(self, target: int, parents: Sequence[int] = (), start: Sequence[int] | None = None) -> Choice:
        """The equation of least cost, given the `parents` that act within the step.

        With no `start`, links are first chosen beside the whole calendar, and then the calendar must pay its way. A
        scheduled series adds nothing to the calendar that spans it, so for its sake the search also sets out from none.
        """
        if self.scheduled[target]:
            return self.fit(target, self.held(target, ()))
        held, starts = self.held(target, parents), [start or []]
        # A shift may repeat another term, or fall outside the rows.
        wholes = (np.flatnonzero(each).tolist() for each in (self.terms.variable < 0, self.terms.basis == SMOOTH))
        usable = (each for each in wholes if start is None and each and self.fit(target, held + each).is_identified)
        if calendar := next(usable, None):
            first = self._climb(target, parents, held + calendar, [])
            starts = [[term for term in first.chosen if first.evidence[term] > _AKAIKE]]
            starts += [[]] if self.scheduled.any() else []
        return min((self._climb(target, parents, held, each) for each in starts), key=partial(self.cost, target))

    def held(self, target: int, parents: Sequence[int]) -> list[int]:
        """The terms that are never dropped: the series' last value, and its parents within the step."""
        return [self.terms.term(target, 1), *self.plain[list(parents)].tolist()]

    def cost(self, target: int, choice: Choice) -> float:
        """The penalized deviance. A scheduled series counts as a part of the calendar, so that it wins a tie."""
        penalties, sources = self.penalties(target, choice.chosen, choice.evidence), self.terms.variable
        return choice.deviance + float(
            np.where(self.scheduled[sources] & (sources >= 0), 1, penalties)[choice.chosen].sum()
        )

    def penalties(self, target: int, chosen: Sequence[int], evidence: Floats) -> Floats:
        """The deviance that each term must reach."""
        terms, (strict, own, lenient) = self.terms, self._penalty_lists
        if self.unit_root[target]:
            strict, lenient = (
                np.where(self._integrated, UNIT_ROOT_INFLATION * strict, each) for each in (strict, lenient)
            )
        penalties = np.where(terms.variable == target, own, strict)
        for term in chosen if len(terms.blocks) > terms.series.size else ():
            if terms.variable[term] >= 0 and evidence[term] >= strict[term]:
                kin = (terms.link == terms.link[term]) & (terms.basis != terms.basis[term])
                penalties[kin] = np.minimum(penalties, lenient)[kin]
        return penalties

    def checked(self, target: int, chosen: Sequence[int], parents: Sequence[int]) -> tuple[Equation, dict[int, float]]:
        """Without the other series' terms that fail a test which allows for uneven noise, weakest first.

        Beside the equation comes that test's statistic for each of them, the failed ones too.
        """
        terms, held, failures = self.terms, self.held(target, parents), dict[int, float]()
        while True:
            equation, evidence = Equation(terms, target, chosen), np.zeros(len(terms.lag))
            tested = [term for term in chosen if terms.variable[term] not in (-1, target)]
            evidence[tested] = [equation.evidence([term]) for term in tested]
            surplus = evidence - self.penalties(target, chosen, evidence)
            if (failed := next(weakest(tested, surplus[tested], held), None)) is None:
                return equation, failures | dict(zip(tested, evidence[tested].tolist(), strict=True))
            failures[failed] = float(evidence[failed])
            chosen = [term for term in chosen if term != failed]

    def inflation(self, which: Indices | list[int]) -> Floats:
        """Shape (p, terms): that of the statistics of these terms, in each series' equation."""
        return np.where(self._integrated[which] & self.unit_root[:, None], UNIT_ROOT_INFLATION, 1.0)

    def p_values(self, evidence: Floats, which: Indices) -> Floats:
        """Of the terms `which`, given their deviances (p, terms)."""
        terms, p_values, evidence = self.terms, np.empty(evidence.shape), evidence / self.inflation(which)
        for width in set(terms.width[which].tolist()):
            alike = terms.width[which] == width
            p_values[..., alike] = chi_square_tail(evidence[..., alike], width)
        return p_values

    def fit(self, target: int, chosen: list[int]) -> Choice:
        terms = self.terms
        features, floor = terms.features(chosen), RIDGE * len(terms.rows)
        rows, cross, squares = terms.moments([target, *features])
        df = rows - len(features) - terms.fitted - terms.series.unit_count
        fit = MomentFit(cross[1:, features], cross[1:], floor)
        slopes, precision = fit.coefficients, np.abs(fit.inverse.diagonal())
        shared = cross[0] - slopes[:, target] @ cross[1:]
        spread = squares - np.einsum("ij,ij->j", slopes, cross[1:])
        left = max(shared[target], 0) + 100 * floor
        is_new = spread > _COLLINEAR * len(terms.rows)
        correlations = np.where(is_new, shared / np.sqrt(left * np.maximum(spread, floor)), 0)
        weights = slopes[:, target]
        correlations[features] = weights / np.sqrt(weights**2 + left * precision)
        # A block's features are nearly uncorrelated, so the sum over them is close to their joint share.
        shares = np.minimum(np.add.reduceat(correlations**2, terms.start), 1 - 1e-12)
        spare = df - terms.width
        spare[chosen] = df
        evidence = deviance(shares / (1 - shares), spare, terms.width)
        is_identified = df >= _FEWEST_DF and precision.max() * _COLLINEAR * len(terms.rows) < 1
        misfit = len(terms.rows) * log(left / max(df, 1)) - len(features)
        return Choice(chosen, evidence, correlations[terms.start].clip(-1, 1), misfit, is_identified)

    @cached_property
    def plain(self) -> Indices:
        """Shape (p,): each series' block: its change if it has a unit root, and otherwise its level."""
        blocks = np.arange(self.terms.series.size)
        changes = np.flatnonzero((self.terms.basis == CHANGE) & (self.terms.lag == 0))
        changes = changes[self.unit_root[self.terms.variable[changes]]]
        blocks[self.terms.variable[changes]] = changes
        return blocks

    def _climb(self, target: int, parents: Sequence[int], held: list[int], start: Sequence[int]) -> Choice:
        terms, present = self.terms, self.scheduled & self.within_steps
        present[list(parents)] = True
        allowed = ((terms.lag > 0) | present[terms.variable]) & ~self.forbidden[terms.variable, target]
        # Beyond the first lag, the past of an integrated series is all in its changes.
        allowed &= ~((terms.variable == target) & self._integrated & (terms.lag > 1))
        allowed |= terms.variable < 0
        start = [term for term in start if allowed[term]]

        def moves(chosen: list[int], fit: Choice) -> Iterator[int]:
            surplus = fit.evidence - self.penalties(target, chosen, fit.evidence)
            yield from weakest(chosen, surplus[chosen], held)
            surplus[~allowed] = surplus[chosen] = 0
            if (terms.variable[chosen] >= 0).sum() >= EQUATION_TERMS:
                surplus[terms.variable >= 0] = 0
            while surplus[best := int(surplus.argmax())] > 0:
                allowed[best] = surplus[best] = 0  # Each term is tried once, so the search ends.
                yield best

        def accept(before: Choice, after: Choice, term: int) -> bool:
            return term in before.chosen or after.is_identified

        return stepwise(partial(self.fit, target), dict.fromkeys([*held, *start]), moves, accept)[1]

    @cached_property
    def _integrated(self) -> Mask:
        integrated: Mask = (self.terms.basis == LEVEL) & (self.unit_root | self.scheduled)[self.terms.variable]
        return integrated

    @cached_property
    def levels(self) -> Floats:
        """Shape (terms,). Effects are likelier at short lags, so lag k has 1 / k of the level."""
        terms = self.terms
        return self.level / np.maximum(terms.lag, 1) * np.where(terms.basis == CURVE, CURVE_SHARE, 1)

    @cached_property
    def _penalty_lists(self) -> tuple[Floats, Floats, Floats]:
        """For a term that makes a link, for a series' own past, and for a term that joins a link."""
        terms, bar = self.terms, np.vectorize(cache(critical_value))
        strict, own = bar(self.levels, terms.width), bar(LENIENT / terms.lags, terms.width)
        # The date of a shift was searched for, which must be paid too.
        strict[terms.basis == SHIFT] += log(len(terms.rows))
        strict = np.where(terms.basis == SMOOTH, _AKAIKE * terms.width, strict)
        return strict, np.where(terms.basis == CURVE, strict, own), bar(LENIENT, terms.width)
