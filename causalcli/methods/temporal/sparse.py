"""The default search: few terms for each series, with the share of false links held down over all pairs and lags.

`selection` chooses each equation's terms from sums of products, and `Sparse` checks them on the rows. `auto` finds out
what that needs: the order, and whether to allow for `bursts`, `factors` and `nonlinear_terms`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np

from causalcli import progress
from causalcli.arrays import Floats, Indices, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.meek import Pdag
from causalcli.graph.mixed import MixedGraph, Pair, ordered
from causalcli.methods.temporal.equation import RIDGE, Equation, deviance
from causalcli.methods.temporal.links import Dynamics, Link, Rules, link_of, strongest_lags
from causalcli.methods.temporal.terms import BEND, CHANGE, FACTOR, FINE_BEND, LEVEL, Terms
from causalcli.stats.distributions import chi_square_p, chi_square_tail, critical_value

LENIENT = 0.01
"""The level for terms that make no new link between series: a series' own past, and more of a link that is there."""
BEND_SHARE = 0.1
"""A bend must reach this share of the level, since most links are straight."""
WANDERING = 2.2
"""How many times its due the statistic of a wandering series' level can be by chance."""
_FEWEST_FREE = 5
_MOST_TERMS = 60

USUAL_RATE, HIGHEST_RATE = 0.01, 0.05
"""The expected share of false links, and how far it may rise where many true ones are weak."""


class Fit(NamedTuple):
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

    def choose(self, target: int, start: Sequence[int] = (), parents: Sequence[int] | None = None) -> Fit:
        """`parents` are the series that act within the step, by default those of `same_step`."""
        held, allowed = self.held(target, parents), self._candidates(target)
        fit = self.fit(target, list(dict.fromkeys([*held, *start])))
        while True:
            surplus = fit.evidence - self.penalties(target, fit.chosen, fit.evidence)
            weakest = min((term for term in fit.chosen if term not in held), key=surplus.__getitem__, default=None)
            if weakest is not None and surplus[weakest] < 0:
                fit = self.fit(target, [term for term in fit.chosen if term != weakest])
                continue
            surplus[~allowed] = surplus[list(fit.chosen)] = 0
            best = int(surplus.argmax())
            if surplus[best] <= 0 or len(fit.chosen) >= len(held) + _MOST_TERMS:
                return fit
            allowed[best] = False  # Each term is tried once, so the search ends.
            if (larger := self.fit(target, [*fit.chosen, best])).df >= _FEWEST_FREE:
                fit = larger

    def held(self, target: int, parents: Sequence[int] | None = None) -> list[int]:
        """The terms that are never dropped."""
        if parents is None:
            parents = [] if self.same_step is None else np.flatnonzero(self.same_step[:, target]).tolist()
        return [self.terms.level(target, 1), *parents, *self._factor_terms]

    def _candidates(self, target: int) -> Mask:
        terms = self.terms
        # Beyond the first lag, the past of a wandering series is all in its changes.
        repeated = (terms.source == target) & self._wandering & (terms.lag > 1)
        candidates: Mask = terms.lagged & ~repeated & ~self.rules.forbidden[terms.source, target]
        return candidates

    def penalties(self, target: int, chosen: Sequence[int], evidence: Floats) -> Floats:
        """The deviance that each term must reach."""
        terms, (strict, lenient) = self.terms, self._price_lists
        penalties = np.where((terms.source == target) & (terms.kind <= CHANGE), self._own_price, strict)
        for term in chosen if terms.extras else ():
            if terms.kind[term] != FACTOR and evidence[term] >= strict[term]:
                kin = (terms.link == terms.link[term]) & (terms.kind != FACTOR) & (terms.kind != terms.kind[term])
                penalties[kin] = np.minimum(penalties, lenient)[kin]
        return penalties

    def cost(self, target: int, parents: Sequence[int]) -> float:
        """The penalized deviance of the best equation with these same-step parents."""
        fit = self.choose(target, parents=parents)
        paid = [term for term in fit.chosen if self.terms.lag[term] and term != self.terms.level(target, 1)]
        return fit.deviance + float(self._price_lists[0][paid].sum())

    def p_values(self, evidence: Floats, which: Indices) -> Floats:
        """Of the terms `which`, given their deviances (..., terms), and allowing for wandering and for bends."""
        terms, p_values = self.terms, np.empty(evidence.shape)
        evidence = evidence / np.where(self._wandering[which], WANDERING, 1)
        for width in set(terms.width[which].tolist()):
            alike = terms.width[which] == width
            p_values[..., alike] = chi_square_tail(evidence[..., alike], width)
        return np.minimum(p_values / np.where(self._bent[which], BEND_SHARE, 1), 1)

    def fit(self, target: int, chosen: Sequence[int]) -> Fit:
        """From sums of products alone, so that every term is judged at once."""
        terms = self.terms
        features = terms.features(chosen)
        rows, cross, squares = terms.moments([target, *features])
        df = rows - len(features) - terms.fitted - terms.series.unit_count
        floor = RIDGE * len(terms.rows)
        inverse = np.linalg.inv(cross[1:, features] + floor * np.eye(len(features)))
        slopes = inverse @ cross[1:]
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
            weights, errors = slopes[block, target], inverse[block, block]
            scaled = weights / errors[0] if len(weights) == 1 else np.linalg.solve(errors, weights)
            explained = abs(weights @ scaled) / left
            evidence[term] = deviance(explained, df, len(weights))
            correlations[term] = np.copysign(np.sqrt(explained / (1 + explained)), weights[0])
        return Fit(tuple(chosen), evidence, correlations, df, len(terms.rows) * np.log(left / max(rows, 1)))

    @cached_property
    def _factor_terms(self) -> list[int]:
        terms: list[int] = np.flatnonzero((self.terms.kind == FACTOR) & (self.terms.lag <= 2)).tolist()
        return terms

    @cached_property
    def _wandering(self) -> Mask:
        wandering: Mask = (self.terms.kind == LEVEL) & self.unit_root[self.terms.source] & (self.terms.lag > 0)
        return wandering

    @cached_property
    def _bent(self) -> Mask:
        return np.isin(self.terms.kind, (BEND, FINE_BEND))

    @cached_property
    def _own_price(self) -> float:
        return critical_value(max(LENIENT / self.terms.lags, self.level), 1)

    @cached_property
    def _price_lists(self) -> tuple[Floats, Floats]:
        """For a term that makes a link, and for one that joins a link."""
        widths = range(1, self.terms.width.max() + 1)
        straight, nonlinear, lenient = (
            np.array([critical_value(level, width) for width in widths])[self.terms.width - 1]
            for level in (self.level, BEND_SHARE * self.level, max(LENIENT, self.level))
        )
        strict = np.where(self._bent, nonlinear, straight * np.where(self._wandering, WANDERING, 1))
        return strict, np.where(self.unit_root[self.terms.source], strict, lenient)


@dataclass(frozen=True, eq=False)
class Sparse:
    selection: Selection
    fits: Sequence[Fit]
    rate: float = USUAL_RATE
    earlier: Sequence[Equation] = ()
    """Equations that were checked at a looser level, from which the check goes on."""

    @classmethod
    def at_level(cls, selection: Selection, starts: Sequence[Fit] = ()) -> Self:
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
    def nonlinear_terms(self) -> bool:
        kinds = self.selection.terms.kind
        return any(kinds[term] in (BEND, FINE_BEND) for each in self.equations for term in each.chosen)

    def dynamics(self, **told: object) -> Dynamics:
        selection, terms = self.selection, self.selection.terms
        statistics, p_values, least = self._pair_tests()
        overruled = (least <= selection.level) & selection.rules.forbidden
        told = {"method": "sparse", "false_discovery_rate": self.rate, "bends": self.nonlinear_terms, **told}
        return Dynamics(
            terms.lags, self.links, statistics, p_values, self._strengths(), terms.rows, self.residuals, told, overruled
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
            own = np.flatnonzero(terms.lagged & (terms.source == source))
            p_values, tries = self.selection.p_values(evidence[:, own], own).T, int((terms.kind[own] <= CHANGE).sum())
            tests[:, source] = *strongest_lags(evidence[:, own].T, p_values, tries), p_values.min(axis=0)
        return tests

    @cached_property
    def _tested(self) -> Floats:
        """The p-values of all straight terms between two series, and of the bends that were chosen."""
        selection, terms = self.selection, self.selection.terms
        which = np.flatnonzero(terms.lagged)
        counted = np.tile(terms.kind <= CHANGE, (len(self.fits), 1))
        for target, fit in enumerate(self.fits):
            counted[target, list(fit.chosen)] = True
        counted &= ~selection.rules.forbidden[terms.source].T & (terms.source != np.arange(len(self.fits))[:, None])
        return selection.p_values(np.array([fit.evidence[which] for fit in self.fits]), which)[counted[:, which]]

    def _checked(self, equation: Equation) -> Equation:
        """Drop what does not stand up on the rows themselves, then add what the knowledge requires."""
        while failed := self._failed(equation):
            equation = replace(equation, chosen=[term for term in equation.chosen if term not in failed])
        missing = list(self._required(equation.target, equation.chosen))
        return replace(equation, chosen=(*equation.chosen, *missing)) if missing else equation

    def _failed(self, equation: Equation) -> list[int]:
        """The terms far below their price, or else only the lowest one, since it may mask another."""
        selection, target, chosen = self.selection, equation.target, equation.chosen
        evidence, held = np.zeros(len(selection.terms.lag)), selection.held(target)
        free = [term for term in chosen if term not in held]
        # The evidence of a held term still sets the price of its kin.
        judged = [term for term in chosen if selection.terms.kind[term] != FACTOR]
        evidence[judged] = [equation.evidence([term]) for term in judged]
        penalties = selection.penalties(target, chosen, evidence)
        short = sorted(
            (term for term in free if evidence[term] < penalties[term]), key=(evidence - penalties).__getitem__
        )
        return [term for term in short if evidence[term] < penalties[term] / 2] or short[:1]

    def _required(self, target: int, chosen: Sequence[int]) -> Iterator[int]:
        terms = self.selection.terms
        linked = {terms.source[term] for term in chosen if terms.kind[term] != FACTOR}
        for source in np.flatnonzero(self.selection.rules.required[:, target]).tolist():
            if source not in linked:
                lags = [terms.level(source, lag) for lag in range(1, terms.lags + 1)]
                yield max(lags, key=self.fits[target].evidence.__getitem__)

    def _links(self, equation: Equation) -> Iterator[Link]:
        selection, terms, target = self.selection, self.selection.terms, equation.target
        chosen = sorted((term for term in equation.chosen if terms.kind[term] != FACTOR), key=terms.link.__getitem__)
        for _, group in groupby(chosen, key=terms.link.__getitem__):
            which = list(group)
            link = link_of(equation, which, self._p_value(equation, which), likeliest=selection.same_step is not None)
            if link.source != target:
                doubted = link.lag > 0 and link.p_value > selection.level
                yield link._replace(required=bool(doubted and selection.rules.required[link.source, target]))
            elif link.p_value <= max(selection.level, USUAL_RATE / len(self.fits) / terms.lags):
                yield link
        equation.lightened()

    def _p_value(self, equation: Equation, which: list[int]) -> float:
        terms, evidence = self.selection.terms, equation.evidence(which)
        if len(which) == 1 and terms.source[which[0]] != equation.target:
            return float(self.selection.p_values(np.array([evidence]), np.array(which))[0])
        return chi_square_p(evidence, int(terms.width[which].sum()))

    def _strengths(self) -> Floats:
        terms, size = self.selection.terms, len(self.fits)
        shown: Mask = terms.kind == np.where(self.selection.unit_root[terms.source], CHANGE, LEVEL)
        strengths = np.zeros((terms.lags + 1, size, size))
        strengths[terms.lag[shown], terms.source[shown]] = np.array([fit.correlations[shown] for fit in self.fits]).T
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


EVIDENCE = "lagged-collider"
_CLEAR = 0.75
"""By what share of the price of a lagged term one direction must be the cheaper."""
_HIGHEST_LEVEL = 2e-4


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
