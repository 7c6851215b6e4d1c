"""The best DAG when mechanisms may change, with the context as one more parent of those that do, and its triples."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats, Indices, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import Triples, unshielded_triples
from causalcli.graph.mixed import successors
from causalcli.graph.walks import reachable, topological_order
from causalcli.limits import CONTEXT_SEARCH_DOMAIN_ROWS, CONTEXT_SEARCH_ROWS, CONTEXT_WORK_FACTOR
from causalcli.methods.changing.regression import ChangingFit, ContextRows, Penalties, changing_regression
from causalcli.search.confidence import calibrated
from causalcli.search.order import order_search, sinks_last
from causalcli.search.pc import scored_triples
from causalcli.search.stepwise import stepwise, weakest
from causalcli.search.subsets import p_values_given
from causalcli.spill import slices
from causalcli.stats.algebra import PAD, ridge_weights
from causalcli.stats.basis import Layout
from causalcli.stats.diagnostics import skewness_and_kurtosis, standardized
from causalcli.stats.distributions import critical_value
from causalcli.stats.entropy import binned_negentropy
from causalcli.stats.gram import Gram, gram_of, imputed
from causalcli.stats.groups import even_groups
from causalcli.stats.independence import BlockTest
from causalcli.stats.interfaces import Family, IndependenceTest, Outcome
from causalcli.stats.scores import GaussianScore, inflation_of, skewness_correction

PROPOSAL_SHARE = 0.7
"""A parent is proposed if its score statistic reaches this share of its penalty."""
CHANCE_NEGENTROPY = 18.0
FEWEST_VALUES = 30
"""With fewer different values in a column, the shape of its noise is that of its rounding."""
ROWS_PER_PARENT = 3
LOCAL_ROWS = 25
"""In time, a local mean is one over so many rows."""
SCREEN_LEVEL, SCREEN_BLOCKS, SCREEN_ROWS = 0.001, 8, 20


class ChangingScore:
    """The penalized deviance of a family whose mechanism may change. Rao's score tests propose further parents."""

    def __init__(self, rows: ContextRows) -> None:
        self.rows, self.size, self.penalty = rows, rows.size, rows.penalties.of_term(1)
        # Every family reads all features, so they are held in single precision.
        self._features = np.nan_to_num(_within(rows)).astype(np.float32)
        self._squares = np.add.reduceat(self._features**2, rows.segments.starts, axis=1).astype(float)
        self._products: dict[int, Floats] = {}
        self._families, self._work = 0, 0.0
        distinct = (len(np.unique(rows.term(node)[0, :2000].round(9))) for node in range(self.size))
        self._by_shape = bool(rows.continuous.all()) and min(distinct) >= FEWEST_VALUES

    @property
    def effort(self) -> float:
        """The mean so far. A fit tries each part again after each change that it finds."""
        return CONTEXT_WORK_FACTOR * self._work / max(self._families, 1)

    def family(self, node: int, parents: Sequence[int]) -> Family:
        fit, worth = self.rows.fit(node, parents), self.worth(node, parents)
        self._families += 1
        self._work += (len(parents) + 2) * (len(fit.changes) + 1) * (200 + self.rows.count / 15)
        removals = [parents[k] for k in np.argsort(worth) if worth[k] < self.penalty]
        return Family(fit.cost, self.proposals(node, parents), removals, self.negentropy_gain(node, parents))

    def worth(self, node: int, parents: Sequence[int]) -> list[float]:
        """What each parent explains, less its penalty. One whose slope changes has shown its worth by that."""
        fit, penalties = self.rows.fit(node, parents), self.rows.penalties
        extra = self._skewness_corrections[node, list(parents)]
        return [
            np.inf if cause in fit.changes else test.statistic - penalties.of_term(test.df) - extra[cause]
            for cause, test in enumerate(fit.cause_tests)
        ]

    def negentropy_gain(self, node: int, parents: Sequence[int]) -> float:
        """The deviance saved, beyond chance, by noise that is not Gaussian or that grows with a parent."""
        if not self._by_shape:
            return 0.0
        fit, layout = self.rows.fit(node, parents), self.rows.layout
        residuals = fit.residuals[0, fit.used]
        gain = 2 * len(residuals) * binned_negentropy(residuals)
        if parents and len(residuals) >= FEWEST_VALUES:
            terms = [term for parent in parents for term in (parent, *layout.nonlinear_terms[parent][:1])]
            known = self.rows.features[[k for term in terms for k in layout.features[term]]].compress(fit.used, axis=1)
            known -= known.mean(axis=1, keepdims=True)
            # The offset in the logarithm damps the slopes by about a third.
            evened = residuals * np.exp(-1.5 * ridge_weights(np.log(np.abs(residuals) + 0.3), known) @ known)
            each = 2 * binned_negentropy(evened) - float(np.log(evened.var() / (residuals.var() + 1e-12) + 1e-12))
            gain = max(gain, len(evened) * each - self.rows.penalties.of_term(len(known)))
        return max(gain - CHANCE_NEGENTROPY, 0.0)

    def proposals(self, node: int, parents: Sequence[int]) -> list[int]:
        """The variables that go with the residuals in a line, in a curve, or by a slope that changes; best first."""
        rows, layout, fit = self.rows, self.rows.layout, self.rows.fit(node, parents)
        known = [k for parent in parents for k in layout.features[parent]]
        for k in set(known) - self._products.keys():
            self._products[k] = (self._features @ self._features[k]).astype(float)
        shared, total = np.reshape([self._products[k] for k in known], (-1, len(self._features))), self._squares.sum(1)
        among_known = shared[:, known] + np.diag(1e-5 * total[known] + 1e-6)
        room = np.maximum(total - (shared * np.linalg.solve(among_known, shared)).sum(axis=0), 1e-4 * total) + 1e-9
        residuals = fit.residuals.astype(np.float32)
        gains = np.add.reduceat(((residuals @ self._features.T) ** 2).sum(axis=0) / room, layout.starts)
        penalties = {width: rows.penalties.of_term(len(residuals) * width) for width in set(layout.widths)}
        best = self._slope_change_margins(residuals[0]) if rows.may_change[node] else np.zeros(rows.size)
        np.maximum.at(best, list(layout.owners), gains - [PROPOSAL_SHARE * penalties[k] for k in layout.widths])
        best[[node, *parents]] = 0
        return [k for k in np.argsort(-best).tolist() if best[k] > 0]

    def _slope_change_margins(self, residuals: Floats) -> Floats:
        """Statistic less penalty for a varying slope on each variable, (p,). Its mean may well be 0."""
        segments, firsts = self.rows.segments, self.rows.layout.starts[: self.size]
        z = segments.sums(self._features[firsts] * residuals) / (np.sqrt(self._squares[firsts]) + 1e-9)
        if segments.ordered:
            statistics, df = np.cumsum((z @ self._axes) ** 2, axis=1), segments.sizes.astype(float)
        else:
            statistics, df = (z**2).sum(axis=1, keepdims=True), np.array([float(len(segments))])
        found: Floats = (statistics - self.rows.penalties.of_change(statistics, df)).max(axis=1) - self.penalty
        return found

    @cached_property
    def _axes(self) -> Floats:
        basis = self.rows.segments.basis
        axes: Floats = np.linalg.qr(np.vstack([basis, 1e-6 * np.eye(basis.shape[1])]))[0][: len(basis)]
        return axes

    @cached_property
    def _skewness_corrections(self) -> Floats:
        """What an edge between two categories or flags pays for their rare levels: (p, p)."""
        rows, skewness = self.rows, np.zeros(self.size)
        for node in np.flatnonzero(~rows.continuous).tolist():
            skewness[node] = np.abs(skewness_and_kurtosis(rows.term(node).T)[0]).max()
        return skewness_correction(skewness, self.penalty, rows.count)


class ChangingSearch:
    """Straight, steady links about each local mean give a first order, a hundred times faster than changing ones.

    The order is then improved on a sample with imputed cells, and parents and changes are settled on the true rows.
    """

    def __init__(self, rows: ContextRows, constraints: Constraints, rng: Generator) -> None:
        sample = _with_imputed_cells(sample_of(rows), rng)
        layout = Layout.straight(rows.layout.widths[: rows.size])
        within = np.nan_to_num(_within(sample if np.isnan(rows.features).any() else rows, sum(layout.widths)))
        self.gram = gram = gram_of(lambda: slices(within.T), layout)
        order = sinks_last(gram.correlation[layout.starts][:, layout.starts], gram.rows)
        self.dag = order_search(GaussianScore(gram, inflation=rows.inflation), constraints, rng, order, "quick")
        inflation = rows.inflation if rows.alpha else max(_genomic_control(gram, self.dag), rows.inflation)
        self.rows = rows if inflation == rows.inflation else replace(rows, inflation=inflation)
        self.score = ChangingScore(self.rows if sample is rows else replace(sample, inflation=inflation))

    def best_dag(self, constraints: Constraints, rng: Generator) -> Mask:
        """Over the variables and, last, the context: (p + 1, p + 1). The `constraints` cover the variables alone."""
        size = self.rows.size
        self.dag = order_search(self.score, constraints, rng, topological_order(self.dag))
        settled = self.score if self.score.rows is self.rows else ChangingScore(self.rows)
        dag = np.zeros((size + 1, size + 1), dtype=bool)
        allowed = np.zeros(size, dtype=bool)
        for done, node in enumerate(topological_order(self.dag | constraints.not_ancestor.T)):
            progress.report("Fitting each mechanism", done / size)
            parents = np.flatnonzero(self.dag[:, node]).tolist()
            if settled is not self.score:
                parents = _grown(settled, node, parents, allowed & ~constraints.forbidden[:, node])
            parents = _pruned(settled, node, parents, constraints.required[:, node])
            dag[parents, node] = allowed[node] = True
            dag[size, node] = bool(self.rows.fit(node, parents).changes)
        return dag


def _within(rows: ContextRows, count: int | None = None) -> Floats:
    """The first so many features, less their local means."""
    return rows.segments.coarse(rows.count // LOCAL_ROWS).centred(rows.features[:count])


def _genomic_control(gram: Gram, dag: Mask) -> float:
    """How much more dependent than chance the typical pair is that a DAG calls independent."""
    score, single = GaussianScore(gram), np.array(gram.layout.widths) == 1
    statistics = np.array([score.fit(node, sorted(own)).gains for node, own in enumerate(successors(dag.T))])
    return inflation_of(statistics[~(reachable(dag) | dag.T) & single & single[:, None]])


def sample_of(rows: ContextRows) -> ContextRows:
    """So few rows that many families can be fitted."""
    for_domains = 0 if rows.segments.ordered else CONTEXT_SEARCH_DOMAIN_ROWS * len(rows.segments)
    return rows.thinned(max(CONTEXT_SEARCH_ROWS, for_domains))


def _with_imputed_cells(rows: ContextRows, rng: Generator) -> ContextRows:
    """Missing cells drawn from a Gaussian about the local mean, so that all families share rows."""
    missing = np.isnan(rows.features)
    if not missing.any():
        return rows
    layout, features = rows.layout, rows.features.copy()
    own, blocks = features[: sum(layout.widths[: rows.size])], rows.segments.coarse(rows.count // 60)
    own[:] = imputed(blocks.centred(own).T, rng).T + blocks.per_row(blocks.means(own))
    for term in range(rows.size, len(layout.widths)):
        values, lacking = own[layout.starts[layout.owners[term]]], missing[layout.starts[term]]
        seen = np.flatnonzero(~lacking)[np.argsort(values[~lacking])]
        for k in layout.features[term]:
            features[k, lacking] = np.interp(values[lacking], values[seen], features[k, seen]) if len(seen) else 0
    return replace(rows, features=features)


def _grown(score: ChangingScore, node: int, parents: list[int], allowed: Mask) -> list[int]:
    """Forward selection of the weak parents that only all the rows show."""

    def worths(chosen: list[int]) -> dict[int, float]:
        return dict(zip(sorted(chosen), score.worth(node, sorted(chosen)), strict=True))

    def best(chosen: list[int], _: object) -> list[int]:
        return [other for other in score.proposals(node, sorted(chosen)) if allowed[other]][:1]

    return sorted(stepwise(worths, parents, best, lambda _, after, added: after[added] > 0)[0])


def _pruned(score: ChangingScore, node: int, parents: list[int], required: Mask) -> list[int]:
    def removal(chosen: list[int], fit: ChangingFit) -> Iterator[int]:
        worth = score.worth(node, chosen)
        if fit.used.sum() < ROWS_PER_PARENT * len(chosen):
            # Parents that are hardly seen together cannot be weighed, and the one with the most missing cells goes.
            worth = [-int(np.isnan(cause[0]).sum()) for cause in fit.causes]
        return weakest(chosen, worth, np.flatnonzero(required).tolist())

    return stepwise(partial(score.rows.fit, node), parents, removal)[0]


def lagged_mechanisms(
    rows: ContextRows, parents: Sequence[Iterable[int]], forbidden: Mask
) -> list[tuple[list[int], ChangingFit]]:
    """Each of p series' causes and linear fit: its `parents`, and any one further lag whose slope averages to nothing.

    Causes are numbered lag * p + series. `forbidden` (p, p) is indexed [cause, effect].
    """
    size, penalties = len(parents), Penalties.usual(rows.count, len(parents))

    def fitted(node: int, causes: list[int]) -> tuple[list[int], ChangingFit]:
        progress.report("Looking for changes", node / size)
        return causes, changing_regression(rows.term(node), list(map(rows.term, causes)), rows.segments, penalties)

    found = [fitted(node, sorted(own)) for node, own in enumerate(parents)]
    # Score tests within a few blocks take one matrix product for all pairs, where `proposals` takes one a series.
    cuts = even_groups(rows.cells, int(np.clip(rows.count // SCREEN_ROWS, 2, SCREEN_BLOCKS))).starts[1:]
    residuals = np.vstack([fit.residuals for _, fit in found])
    statistics = np.zeros((rows.size - size, size))
    for pasts, left in zip(np.split(rows.features[size:].T, cuts), np.split(residuals.T, cuts), strict=True):
        statistics += (standardized(pasts).values.T @ standardized(left).values) ** 2 / len(pasts)
    bar = critical_value(SCREEN_LEVEL / statistics.size, len(cuts) + 1)
    for node, past in enumerate(statistics.argmax(axis=0).tolist()):
        if statistics[past, node] > bar and not forbidden[past % size, node]:
            found[node] = fitted(node, sorted({*found[node][0], size + past}))
    return found


class ChangeTest(IndependenceTest):
    """A conditional independence test that always conditions on the context, which has no causes and so opens no path.

    Of two variables the second is regressed on the first or, given an `order`, the later on the earlier.
    """

    def __init__(self, rows: ContextRows, order: Sequence[int] | None = None) -> None:
        self.rows, self.size, self.most_given = rows, rows.size + 1, rows.size
        self._rank = None if order is None else np.argsort(order)

    def run(self, pairs: Indices, given: Indices) -> Outcome:
        results = [self._test(a, b, held) for (a, b), held in zip(pairs.tolist(), given.tolist(), strict=True)]
        figures: Floats = np.reshape(results, (-1, 2)).T
        return Outcome(*figures)

    def strength(self, a: int, b: int, given: Sequence[int]) -> tuple[float, Literal[-1, 1] | None]:
        """A partial correlation, signed if the link is straight and keeps its sign in every segment."""
        fit, cause = self._fit(a, b, given)
        if cause is None:
            return fit.size / float(np.hypot(1, fit.size)), None
        strength = float(np.sqrt(-np.expm1(-fit.cause_tests[cause].statistic / max(fit.used.sum(), 1))))
        slopes = fit.slopes[cause][..., None] + (fit.changes[cause].curve if cause in fit.changes else 0)
        if fit.slopes[cause].size > 1 or cause in fit.nonlinear or slopes.min() * slopes.max() <= 0:
            return strength, None
        return (strength, 1) if slopes.max() > 0 else (-strength, -1)

    def _test(self, a: int, b: int, given: Sequence[int]) -> tuple[float, float]:
        fit, cause = self._fit(a, b, given)
        if cause is None:
            return fit.size, fit.p_value
        return fit.cause_tests[cause].statistic, fit.cause_tests[cause].p_value

    def _fit(self, a: int, b: int, given: Sequence[int]) -> tuple[ChangingFit, int | None]:
        """The regression that answers, and the place among its causes of the one in question, unless the context is."""
        context = self.rows.size
        if b == context or (a != context and self._rank is not None and self._rank[a] > self._rank[b]):
            a, b = b, a
        parents = sorted({a, *given} - {context})
        return self.rows.fit(b, parents), None if a == context else parents.index(a)


def triples_of(dag: Mask, rows: ContextRows, gram: Gram, distinct: Floats | None = None) -> Triples:
    """The DAG is over the variables and, last, the context, which is no triple's middle.

    Triples are too many for a fit each, so those among the variables are first judged by the `gram` of straight links.
    """
    nodes = unshielded_triples(dag | dag.T)
    nodes = nodes[nodes[:, 1] != rows.size]
    order = [node for node in topological_order(dag) if node != rows.size]
    test = _TripleTest(ChangeTest(rows, order), BlockTest(gram))
    return calibrated(scored_triples(dag, nodes, test), test, dag, distinct)


class _TripleTest(IndependenceTest):
    def __init__(self, changing: ChangeTest, straight: IndependenceTest) -> None:
        self.changing, self.straight = changing, straight
        self.size, self.most_given = changing.size, straight.most_given

    def run(self, pairs: Indices, given: Indices) -> Outcome:
        context, figures = self.size - 1, np.empty((2, len(pairs)))
        fitted = (pairs == context).any(axis=1)
        figures[:, fitted] = self.changing.run(pairs[fitted], given[fitted])
        variables = np.where(given == context, PAD, given)
        figures[1, ~fitted] = p_values_given(self.straight, pairs[~fitted], variables[~fitted])
        return Outcome(*figures)
