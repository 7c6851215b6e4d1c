"""The default search: few terms for each series, with the share of false links held down over all pairs and lags.

`Selection` chooses each equation's terms from sums of products, and `Sparse` checks them on the rows. `auto` finds out
what that needs: the order, and whether to allow for bursts, common factors and nonlinear terms.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np

from causalcli import progress
from causalcli.arrays import Floats, Indices, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import Pdag
from causalcli.graph.mixed import MixedGraph, Pair, ordered
from causalcli.limits.time import EQUATION_TERMS
from causalcli.methods.temporal.equation import (
    CHANGE,
    FACTOR,
    FINE_NONLINEAR,
    LEVEL,
    NONLINEAR,
    RIDGE,
    Equation,
    Terms,
    deviance,
)
from causalcli.methods.temporal.links import Dynamics, Link, Rules, link_of, strongest_lags
from causalcli.search.stepwise import stepwise, weakest
from causalcli.stats.distributions import chi_square_p, chi_square_tail, critical_value
from causalcli.stats.regression import MomentFit, wald

LENIENT = 0.01
"""The level for terms that make no new link between series: a series' own past, and more of a link that is there."""
NONLINEAR_SHARE = 0.1
"""A nonlinear term must reach this share of the level, since most links are linear."""
UNIT_ROOT_INFLATION = 2.2
"""By what factor a unit root inflates the statistic of a series' level: its null law is not chi-squared."""
_FEWEST_DF = 5

USUAL_RATE, HIGHEST_RATE = 0.01, 0.05
"""The expected share of false links, and how far it may rise where many true ones are weak."""

EVIDENCE = "lagged-collider"
_CLEAR = 0.75
"""By what share of the penalty of a lagged term one direction must be the cheaper."""
_HIGHEST_LEVEL = 2e-4


class EquationFit(NamedTuple):
    chosen: tuple[int, ...]
    evidence: Floats
    """The deviance of every term, beside the chosen ones other than itself."""
    correlations: Floats
    """Likewise the partial correlation of every term's first feature."""
    df: int
    deviance: float


@dataclass(frozen=True, eq=False)
class Selection:
    """A term between two series must reach `level`."""

    terms: Terms
    unit_root: Mask
    rules: Rules
    level: float
    same_step: Mask | None = None
    """Effects within a step, indexed [source, target], which every equation takes as given."""

    def choose(self, target: int, start: Sequence[int] = (), parents: Sequence[int] | None = None) -> EquationFit:
        """`parents` are the series that act within the step, by default those of `same_step`."""
        held, allowed = self.held(target, parents), self._candidates(target)

        def moves(chosen: list[int], fit: EquationFit) -> Iterator[int]:
            surplus = fit.evidence - self.penalties(target, chosen, fit.evidence)
            yield from weakest(chosen, surplus[chosen], held)
            surplus[~allowed] = surplus[chosen] = 0
            while surplus[best := int(surplus.argmax())] > 0 and len(chosen) < len(held) + EQUATION_TERMS:
                allowed[best] = surplus[best] = 0  # Each term is tried once, so the search ends.
                yield best

        def accept(before: EquationFit, after: EquationFit, term: int) -> bool:
            return term in before.chosen or after.df >= _FEWEST_DF

        return stepwise(partial(self.fit, target), dict.fromkeys([*held, *start]), moves, accept)[1]

    def held(self, target: int, parents: Sequence[int] | None = None) -> list[int]:
        """The terms that are never dropped."""
        if parents is None:
            parents = [] if self.same_step is None else np.flatnonzero(self.same_step[:, target]).tolist()
        return [self.terms.term(target, 1), *parents, *self._factor_terms]

    def _candidates(self, target: int) -> Mask:
        terms = self.terms
        # Beyond the first lag, the past of an integrated series is all in its changes.
        repeated = (terms.variable == target) & self._integrated & (terms.lag > 1)
        candidates: Mask = terms.lagged & ~repeated & ~self.rules.forbidden[terms.variable, target]
        return candidates

    def penalties(self, target: int, chosen: Sequence[int], evidence: Floats) -> Floats:
        """The deviance that each term must reach."""
        terms, (strict, lenient) = self.terms, self._penalty_lists
        penalties = np.where((terms.variable == target) & (terms.basis <= CHANGE), self._own_penalty, strict)
        for term in chosen if terms.extras else ():
            if terms.basis[term] != FACTOR and evidence[term] >= strict[term]:
                kin = (terms.link == terms.link[term]) & (terms.basis != FACTOR) & (terms.basis != terms.basis[term])
                penalties[kin] = np.minimum(penalties, lenient)[kin]
        return penalties

    def cost(self, target: int, parents: Sequence[int]) -> float:
        """The penalized deviance of the best equation with these same-step parents."""
        fit = self.choose(target, parents=parents)
        paid = [term for term in fit.chosen if self.terms.lag[term] and term != self.terms.term(target, 1)]
        return fit.deviance + float(self._penalty_lists[0][paid].sum())

    def p_values(self, evidence: Floats, which: Indices) -> Floats:
        """Of the terms `which`, given their deviances (..., terms), and allowing for unit roots and nonlinear terms."""
        terms, p_values = self.terms, np.empty(evidence.shape)
        evidence = evidence / np.where(self._integrated[which], UNIT_ROOT_INFLATION, 1)
        for width in set(terms.width[which].tolist()):
            alike = terms.width[which] == width
            p_values[..., alike] = chi_square_tail(evidence[..., alike], width)
        return np.minimum(p_values / np.where(self._nonlinear[which], NONLINEAR_SHARE, 1), 1)

    def fit(self, target: int, chosen: Sequence[int]) -> EquationFit:
        """From sums of products alone, so that every term is tested at once."""
        terms = self.terms
        features = terms.features(chosen)
        rows, cross, squares = terms.moments([target, *features])
        df = rows - len(features) - terms.fitted - terms.series.unit_count
        floor = RIDGE * len(terms.rows)
        fit = MomentFit(cross[1:, features], cross[1:], floor)
        slopes = fit.coefficients
        shared = cross[0] - slopes[:, target] @ cross[1:]
        spread = squares - np.einsum("ij,ij->j", slopes, cross[1:])
        left = max(shared[target], 0) + 100 * floor
        correlations = np.where(spread > 1e3 * floor, shared / np.sqrt(left * np.maximum(spread, floor)), 0)
        # For a block that is not chosen, the sum over its features is a close guess.
        shares = np.minimum(np.add.reduceat(correlations**2, terms.start), 1 - 1e-12)
        evidence = deviance(shares / (1 - shares), df - 1, 1)
        correlations, at = correlations[terms.start].clip(-1, 1), 0
        for term in chosen:
            block = slice(at, at := at + terms.width[term])
            weights, explained = slopes[block, target], wald(slopes[:, target], fit.inverse, block) / left
            evidence[term] = deviance(np.array(explained), df, len(weights))
            correlations[term] = np.copysign(np.sqrt(explained / (1 + explained)), weights[0])
        return EquationFit(tuple(chosen), evidence, correlations, df, len(terms.rows) * np.log(left / max(rows, 1)))

    @cached_property
    def _factor_terms(self) -> list[int]:
        terms: list[int] = np.flatnonzero((self.terms.basis == FACTOR) & (self.terms.lag <= 2)).tolist()
        return terms

    @cached_property
    def _integrated(self) -> Mask:
        integrated: Mask = (self.terms.basis == LEVEL) & self.unit_root[self.terms.variable] & (self.terms.lag > 0)
        return integrated

    @cached_property
    def _nonlinear(self) -> Mask:
        return np.isin(self.terms.basis, (NONLINEAR, FINE_NONLINEAR))

    @cached_property
    def _own_penalty(self) -> float:
        return critical_value(max(LENIENT / self.terms.lags, self.level), 1)

    @cached_property
    def _penalty_lists(self) -> tuple[Floats, Floats]:
        """For a term that makes a link, and for one that joins a link."""
        widths = range(1, self.terms.width.max() + 1)
        linear, nonlinear, lenient = (
            np.array([critical_value(level, width) for width in widths])[self.terms.width - 1]
            for level in (self.level, NONLINEAR_SHARE * self.level, max(LENIENT, self.level))
        )
        strict = np.where(self._nonlinear, nonlinear, linear * np.where(self._integrated, UNIT_ROOT_INFLATION, 1))
        return strict, np.where(self.unit_root[self.terms.variable], strict, lenient)


@dataclass(frozen=True, eq=False)
class Sparse:
    selection: Selection
    fits: Sequence[EquationFit]
    rate: float = USUAL_RATE
    earlier: Sequence[Equation] = ()
    """Equations that were checked at a looser level, from which the check goes on."""

    @classmethod
    def at_level(cls, selection: Selection, starts: Sequence[EquationFit] = ()) -> Self:
        size, fits = selection.terms.series.size, []
        for target in range(size):
            progress.report("Choosing lags", target / size)
            fits.append(selection.choose(target, starts[target].chosen if starts else ()))
        return cls(selection, fits)

    @classmethod
    def at_rate(cls, selection: Selection, rate: float | None) -> Self:
        """The level and the links depend on each other, so each is found from the other in turn."""
        found = cls.at_level(selection)
        for _ in range(3):
            level, used = discovery_level(found._tested, rate)
            settled = 0.8 < level / found.selection.level < 1.25
            found = replace(cls.at_level(replace(selection, level=level), found.fits), rate=used)
            if settled:
                break
        return found._tightened(rate)

    def _tightened(self, rate: float | None) -> Self:
        """Links that fail their check on the rows are no discoveries, and must not lower the bar for the rest."""
        standing = [link.p_value for link in self.links if link.lag and link.source != link.target]
        level, used = discovery_level(np.append(standing, np.ones(max(self._tested.size - len(standing), 0))), rate)
        if level > 0.8 * self.selection.level:
            return self
        return type(self)(replace(self.selection, level=level), self.fits, used, self.equations)._tightened(rate)

    @cached_property
    def equations(self) -> list[Equation]:
        fresh = (Equation(self.selection.terms, target, fit.chosen) for target, fit in enumerate(self.fits))
        return [self._checked(equation).lightened() for equation in self.earlier or fresh]

    @cached_property
    def residuals(self) -> Floats:
        return np.array([equation.residuals for equation in self.equations]).T

    @cached_property
    def links(self) -> list[Link]:
        return [link for each in self.equations for link in self._links(each)]

    @property
    def is_nonlinear(self) -> bool:
        kinds = self.selection.terms.basis
        return any(kinds[term] in (NONLINEAR, FINE_NONLINEAR) for each in self.equations for term in each.chosen)

    def dynamics(self, **metadata: object) -> Dynamics:
        selection, terms = self.selection, self.selection.terms
        statistics, p_values, least = self._pair_tests()
        overruled = (least <= selection.level) & selection.rules.forbidden
        metadata = {"method": "sparse", "false_discovery_rate": self.rate, "bends": self.is_nonlinear, **metadata}
        return Dynamics(
            terms.lags,
            self.links,
            statistics,
            p_values,
            self._strengths(),
            terms.rows,
            self.residuals,
            metadata,
            overruled,
        )

    def _pair_tests(self) -> Floats:
        """Shape (3, p, p): each pair's strongest term, its p-value among the pair's terms, and its p-value alone."""
        terms, size = self.selection.terms, len(self.fits)
        evidence = np.array([fit.evidence for fit in self.fits])
        for equation, fit in zip(self.equations, self.fits, strict=True):
            for term in (term for term in fit.chosen if terms.lagged[term]):
                beside = equation if term in equation.chosen else replace(equation, chosen=(*equation.chosen, term))
                evidence[equation.target, term] = beside.evidence([term])
        tests = np.empty((3, size, size))
        for source in range(size):
            own = np.flatnonzero(terms.lagged & (terms.variable == source))
            p_values, tries = self.selection.p_values(evidence[:, own], own).T, int((terms.basis[own] <= CHANGE).sum())
            tests[:, source] = *strongest_lags(evidence[:, own].T, p_values, tries), p_values.min(axis=0)
        return tests

    @cached_property
    def _tested(self) -> Floats:
        """The p-values of all linear terms between two series, and of the nonlinear ones that were chosen."""
        selection, terms = self.selection, self.selection.terms
        which = np.flatnonzero(terms.lagged)
        counted = np.tile(terms.basis <= CHANGE, (len(self.fits), 1))
        for target, fit in enumerate(self.fits):
            counted[target, list(fit.chosen)] = True
        counted &= ~selection.rules.forbidden[terms.variable].T & (terms.variable != np.arange(len(self.fits))[:, None])
        return selection.p_values(np.array([fit.evidence[which] for fit in self.fits]), which)[counted[:, which]]

    def _checked(self, equation: Equation) -> Equation:
        """Drop what does not stand up on the rows themselves, then add what the knowledge requires."""
        while failed := self._failed(equation):
            equation = replace(equation, chosen=[term for term in equation.chosen if term not in failed])
        missing = list(self._required(equation.target, equation.chosen))
        return replace(equation, chosen=(*equation.chosen, *missing)) if missing else equation

    def _failed(self, equation: Equation) -> list[int]:
        """The terms far below their penalty, or else only the lowest one, since it may mask another."""
        selection, target, chosen = self.selection, equation.target, equation.chosen
        evidence, held = np.zeros(len(selection.terms.lag)), selection.held(target)
        free = [term for term in chosen if term not in held]
        # The evidence of a held term still sets the penalty of its kin.
        tested = [term for term in chosen if selection.terms.basis[term] != FACTOR]
        evidence[tested] = [equation.evidence([term]) for term in tested]
        penalties = selection.penalties(target, chosen, evidence)
        short = sorted(
            (term for term in free if evidence[term] < penalties[term]), key=(evidence - penalties).__getitem__
        )
        return [term for term in short if evidence[term] < penalties[term] / 2] or short[:1]

    def _required(self, target: int, chosen: Sequence[int]) -> Iterator[int]:
        terms = self.selection.terms
        linked = {terms.variable[term] for term in chosen if terms.basis[term] != FACTOR}
        for source in np.flatnonzero(self.selection.rules.required[:, target]).tolist():
            if source not in linked:
                lags = [terms.term(source, lag) for lag in range(1, terms.lags + 1)]
                yield max(lags, key=self.fits[target].evidence.__getitem__)

    def _links(self, equation: Equation) -> Iterator[Link]:
        selection, terms, target = self.selection, self.selection.terms, equation.target
        chosen = sorted((term for term in equation.chosen if terms.basis[term] != FACTOR), key=terms.link.__getitem__)
        for _, group in groupby(chosen, key=terms.link.__getitem__):
            which = list(group)
            link = link_of(equation, which, self._p_value(equation, which), likeliest=selection.same_step is not None)
            if link.source != target:
                unsupported = link.lag > 0 and link.p_value > selection.level
                yield link._replace(required=bool(unsupported and selection.rules.required[link.source, target]))
            elif link.p_value <= max(selection.level, USUAL_RATE / len(self.fits) / terms.lags):
                yield link
        equation.lightened()

    def _p_value(self, equation: Equation, which: list[int]) -> float:
        terms, evidence = self.selection.terms, equation.evidence(which)
        if len(which) == 1 and terms.variable[which[0]] != equation.target:
            return float(self.selection.p_values(np.array([evidence]), np.array(which))[0])
        return chi_square_p(evidence, int(terms.width[which].sum()))

    def _strengths(self) -> Floats:
        terms, size = self.selection.terms, len(self.fits)
        shown: Mask = terms.basis == np.where(self.selection.unit_root[terms.variable], CHANGE, LEVEL)
        strengths = np.zeros((terms.lags + 1, size, size))
        strengths[terms.lag[shown], terms.variable[shown]] = np.array([fit.correlations[shown] for fit in self.fits]).T
        return strengths


def discovery_level(p_values: Floats, rate: float | None) -> tuple[float, float]:
    """The level at which Benjamini and Hochberg's rule expects a share `rate` of false discoveries, and that rate.

    By default the rate starts low, and rises only while what it lets in is far more than chance would bring.
    """
    count, ordered = max(len(p_values), 1), np.sort(p_values[p_values <= (rate or HIGHEST_RATE)])

    def discoveries(rate: float) -> int:
        return int(np.flatnonzero(ordered * count <= rate * np.arange(1, len(ordered) + 1)).max(initial=-1)) + 1

    if rate is None:
        rate, found = USUAL_RATE, discoveries(USUAL_RATE)
        for higher in (0.02, 0.035, HIGHEST_RATE):
            more = discoveries(higher)
            chance = higher * more - rate * found
            if more - found > 1.7 * chance + 1.5 * np.sqrt(chance) + 1.5:
                rate, found = higher, more
    return rate * max(discoveries(rate), 1) / count, rate


def orient_by_lags(graph: MixedGraph, selection: Selection, constraints: Constraints) -> None:
    """Orient open links in place. If a --> b, the past of b is independent of a until b is given.

    The wrong way round, each equation therefore needs lags that only the other needs in truth. Where no lag tells,
    both ways cost the same.
    """
    selection = replace(selection, level=min(selection.level, _HIGHEST_LEVEL))
    pdag, bar = Pdag(graph, constraints), _CLEAR * critical_value(selection.level, 1)

    @cache
    def cost(node: int, parents: frozenset[int]) -> float:
        return selection.cost(node, sorted(parents))

    def saving(arrow: Pair) -> float:
        a, b = arrow
        others = frozenset(pdag.parents[a] | pdag.parents[b])
        return cost(b, others) + cost(a, others | {b}) - cost(a, others) - cost(b, others | {a})

    while True:
        arrows = [(a, b) for a in range(graph.size) for b in sorted(pdag.undirected[a])]
        best = max((pair for pair in arrows if ordered(*pair) not in graph.conflicts), key=saving, default=None)
        if best is None or saving(best) < bar:
            return
        pdag.orient({best: EVIDENCE})
