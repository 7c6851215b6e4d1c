"""The best DAG when mechanisms may change, with the context as one more parent of those that do, and its triples."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Literal

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats, Indices, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import Triples, unshielded_triples
from causalcli.graph.mixed import successors
from causalcli.graph.walks import reachable, topological_order
from causalcli.limits.changing import CONTEXT_SEARCH_DOMAIN_ROWS, CONTEXT_SEARCH_ROWS, CONTEXT_SPARE_FAMILIES
from causalcli.limits.structure import SPARE_WORK
from causalcli.methods.changing.regression import LEVEL, NOISE, ChangingFit, ContextRows, Penalties, changing_regression
from causalcli.search.order import order_search, sinks_last
from causalcli.search.pc import scored_triples
from causalcli.search.stepwise import stepwise, weakest
from causalcli.spill import slices
from causalcli.stats.algebra import ridge_weights
from causalcli.stats.basis import Layout
from causalcli.stats.diagnostics import skewness_and_kurtosis, standardized
from causalcli.stats.distributions import critical_value
from causalcli.stats.entropy import binned_negentropy
from causalcli.stats.gram import gram_of, imputed
from causalcli.stats.groups import even_groups
from causalcli.stats.interfaces import Family, IndependenceTest, Outcome
from causalcli.stats.scores import GaussianScore, inflation_of, skewness_correction

PROPOSAL_SHARE = 0.7
"""A parent is proposed if its score statistic reaches this share of its penalty."""
CHANCE_NEGENTROPY = 18.0
FEWEST_VALUES = 30
"""With fewer different values in a column, the shape of its noise is that of its rounding."""
CLEAR_TRIPLE = 2.0
"""A score statistic of so many edge penalties needs no fit to bear it out."""
ROWS_PER_PARENT = 3
LOCAL_ROWS = 25
"""In time, a local mean is one over so many rows."""
SCREEN_LEVEL, SCREEN_BLOCKS, SCREEN_ROWS = 0.001, 8, 20


class ScoreTests:
    """Rao's score tests of further parents. One fit of a family serves every candidate."""

    def __init__(self, rows: ContextRows) -> None:
        self._rows, widths = rows, rows.layout.widths
        self._penalties = {
            own: np.array([rows.penalties.of_term(own * width) for width in widths]) for own in {*widths}
        }
        self._plain = _Candidates(rows)
        self._firsts = self._plain.features[rows.layout.starts[: rows.size]]

    def statistics(self, node: int, parents: Sequence[int]) -> Floats:
        """For adding each term to a family. By chance, each is about chi-squared."""
        fit, layout = self._rows.fit(node, parents), self._rows.layout
        candidates = self._within if LEVEL in fit.changes else self._plain
        gains = candidates.gains(fit, [k for parent in parents for k in layout.features[parent]])
        return np.add.reduceat(gains, layout.starts)

    def proposals(self, node: int, parents: Sequence[int]) -> list[int]:
        """The variables that go with the residuals in a line, in a curve, or by a slope that changes; best first."""
        rows, layout = self._rows, self._rows.layout
        fit = rows.fit(node, parents)
        margins = self.statistics(node, parents) - PROPOSAL_SHARE * self._penalties[len(fit.residuals)]
        best = np.full(rows.size, -np.inf)
        np.maximum.at(best, np.array(layout.owners), margins)
        if rows.may_change[node]:
            best = np.maximum(best, self.slope_change_margins(fit))
        best[[node, *parents]] = 0
        return [k for k in np.argsort(-best).tolist() if best[k] > 0]

    def slope_change_margins(self, fit: ChangingFit) -> Floats:
        """Statistic less penalty for a varying slope on each variable, (p,). Its mean may well be 0."""
        rows, segments = self._rows, self._rows.segments
        lengths = np.sqrt(self._plain.squares[rows.layout.starts[: rows.size]]) + 1e-9
        z = segments.sums(self._firsts * fit.residuals[0].astype(np.float32)) / lengths
        if segments.ordered:
            statistics, df = np.cumsum((z @ self._axes) ** 2, axis=1), segments.sizes.astype(float)
        else:
            statistics, df = (z**2).sum(axis=1, keepdims=True), np.array([float(len(segments))])
        found: Floats = (statistics - rows.penalties.of_change(statistics, df)).max(axis=1) - rows.penalties.of_term(1)
        return found

    @cached_property
    def _within(self) -> "_Candidates":
        return _Candidates(self._rows, self._rows.segments.coarse(self._rows.count // LOCAL_ROWS).centred)

    @cached_property
    def _axes(self) -> Floats:
        basis = self._rows.segments.basis
        axes: Floats = np.linalg.qr(np.vstack([basis, 1e-6 * np.eye(basis.shape[1])]))[0][: len(basis)]
        return axes


class _Candidates:
    """Features (f, n) with missing cells at 0. Every family reads them all, so they are held in single precision."""

    def __init__(self, rows: ContextRows, shown: Callable[[Floats], Floats] = np.asarray) -> None:
        features, segments = rows.features, rows.segments
        self._products: dict[int, Floats] = {}
        self.features, self.squares = np.empty(features.shape, np.float32), np.empty((len(features), len(segments)))
        for k, values in enumerate(map(shown, features)):
            self.features[k] = np.where(np.isnan(values), 0, values)
            self.squares[k] = segments.sums(self.features[k] ** 2)

    def gains(self, fit: ChangingFit, known: list[int]) -> Floats:
        """The score statistic of each feature, beside the `known` ones."""
        weights = fit.segments.per_row(1 / fit.noise)
        scores = (fit.residuals * weights).astype(np.float32) @ self.features.T
        if NOISE in fit.changes:
            shared = ((self.features[known] * weights**2).astype(np.float32) @ self.features.T).astype(float)
        else:
            shared = self._unweighted(known) / fit.noise[0] ** 2
        total = self.squares @ fit.noise**-2
        among_known = shared[:, known] + np.diag(1e-5 * total[known] + 1e-6)
        room = total - (shared * np.linalg.solve(among_known, shared)).sum(axis=0)
        found: Floats = (scores**2).sum(axis=0) / (np.maximum(room, 1e-4 * total) + 1e-9)
        return found

    def _unweighted(self, known: list[int]) -> Floats:
        """The products of some features with all, which every family with steady noise shares."""
        for k in set(known) - self._products.keys():
            self._products[k] = (self.features @ self.features[k]).astype(float)
        return np.reshape([self._products[k] for k in known], (-1, len(self.features)))


class ChangingScore:
    """The penalized deviance of a family whose mechanism may change."""

    def __init__(self, rows: ContextRows) -> None:
        self.rows, self.size = rows, rows.size
        self.penalty = rows.penalties.of_term(1)
        # Far below the true effort: a few dear families would otherwise use up a search's whole budget.
        # Among few variables that budget is ample, and the spare restarts would fit every family that there is.
        self.effort = max(600 + rows.count / 4, SPARE_WORK / (CONTEXT_SPARE_FAMILIES * rows.size))

    @cached_property
    def score_tests(self) -> ScoreTests:
        return ScoreTests(self.rows)

    def family(self, node: int, parents: Sequence[int]) -> Family:
        fit = self.rows.fit(node, parents)
        worth = self.worth(node, parents)
        removals = [parents[k] for k in np.argsort(worth) if worth[k] < self.penalty]
        return Family(
            fit.cost, self.score_tests.proposals(node, parents), removals, self.negentropy_gain(node, parents)
        )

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
        return max(self._shape(node, parents) - CHANCE_NEGENTROPY, 0.0) if self._by_shape else 0.0

    def _shape(self, node: int, parents: Sequence[int]) -> float:
        fit, layout = self.rows.fit(node, parents), self.rows.layout
        residuals = fit.residuals[0, fit.used]
        plain = 2 * len(residuals) * binned_negentropy(residuals)
        if not parents or len(residuals) < FEWEST_VALUES:
            return plain
        terms = [term for parent in parents for term in (parent, *layout.nonlinear_terms[parent][:1])]
        known = self.rows.features[[k for term in terms for k in layout.features[term]]].compress(fit.used, axis=1)
        known -= known.mean(axis=1, keepdims=True)
        slopes = ridge_weights(np.log(np.abs(residuals) + 0.3), known)
        # The offset in the logarithm damps the slopes by about a third.
        evened = residuals * np.exp(-1.5 * slopes @ known)
        spread = len(evened) * (
            2 * binned_negentropy(evened) - float(np.log(evened.var() / (residuals.var() + 1e-12) + 1e-12))
        )
        return max(plain, spread - self.rows.penalties.of_term(len(known)))

    @cached_property
    def _skewness_corrections(self) -> Floats:
        """What an edge between two categories or flags pays for their rare levels: (p, p)."""
        rows, skewness = self.rows, np.zeros(self.size)
        for node in np.flatnonzero(~rows.continuous).tolist():
            skewness[node] = np.abs(skewness_and_kurtosis(rows.term(node).T)[0]).max()
        return skewness_correction(skewness, self.penalty, rows.count)

    @cached_property
    def _by_shape(self) -> bool:
        firsts = (self.rows.term(node)[0, :2000] for node in range(self.size))
        rounded = (len(np.unique(values.round(9))) < FEWEST_VALUES for values in firsts)
        return bool(self.rows.continuous.all()) and not any(rounded)


class ChangingSearch:
    """The order is sought on a sample with imputed cells. Parents and changes are then settled on the true rows."""

    def __init__(self, rows: ContextRows, rng: Generator) -> None:
        self.rows, self.score = rows, ChangingScore(_with_imputed_cells(sample_of(rows), rng))

    def best_dag(self, constraints: Constraints, rng: Generator, start: Mask | None = None) -> Mask:
        """Over the variables and, last, the context: (p + 1, p + 1). The `constraints` cover the variables alone."""
        size = self.rows.size
        first = self._first_order(constraints, rng) if start is None else topological_order(start[:size, :size])
        found = order_search(self.score, constraints, rng, first)
        settled = self.score if self.score.rows is self.rows else ChangingScore(self.rows)
        dag = np.zeros((size + 1, size + 1), dtype=bool)
        allowed = np.zeros(size, dtype=bool)
        for done, node in enumerate(topological_order(found | constraints.not_ancestor.T)):
            progress.report("Fitting each mechanism", done / size)
            parents = np.flatnonzero(found[:, node]).tolist()
            if settled is not self.score:
                parents = _grown(settled, node, parents, allowed & ~constraints.forbidden[:, node])
            parents = _pruned(settled, node, parents, constraints.required[:, node])
            dag[parents, node] = allowed[node] = True
            dag[size, node] = bool(self.rows.fit(node, parents).changes)
        return dag

    def genomic_control(self, dag: Mask) -> float:
        """How much more dependent than chance the typical pair is that a DAG calls independent."""
        size = self.rows.size
        among, single = dag[:size, :size], np.array(self.rows.layout.widths[:size]) == 1
        families = enumerate(successors(among.T))
        statistics = np.array([self.score.score_tests.statistics(node, sorted(own))[:size] for node, own in families])
        return inflation_of(statistics[~(reachable(among) | among.T) & single & single[:, None]])

    def _first_order(self, constraints: Constraints, rng: Generator) -> list[int]:
        """That of straight, steady links about each local mean, which is a hundred times cheaper to search."""
        rows = self.score.rows
        layout = Layout.straight(rows.layout.widths[: rows.size])
        within = rows.segments.coarse(rows.count // LOCAL_ROWS).centred(rows.features[: sum(layout.widths)])
        gram = gram_of(lambda: slices(within.T), layout)
        start = sinks_last(gram.correlation[layout.starts][:, layout.starts], gram.rows)
        return topological_order(order_search(GaussianScore(gram), constraints, rng, start))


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
            features[k, lacking] = np.interp(values[lacking], values[seen], features[k, seen])
    return replace(rows, features=features)


def _grown(score: ChangingScore, node: int, parents: list[int], allowed: Mask) -> list[int]:
    """Forward selection of the weak parents that only all the rows show."""

    def worths(chosen: list[int]) -> dict[int, float]:
        return dict(zip(sorted(chosen), score.worth(node, sorted(chosen)), strict=True))

    def best(chosen: list[int], _: object) -> list[int]:
        return [other for other in score.score_tests.proposals(node, sorted(chosen)) if allowed[other]][:1]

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
    # Score tests within a few blocks take one matrix product for all pairs, where `ScoreTests` takes one a series.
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


def triples_of(dag: Mask, rows: ContextRows) -> Triples:
    """The DAG is over the variables and, last, the context, which is no triple's middle.

    Around a hub, triples are too many for a fit each. So only those that a score test leaves in doubt get one.
    """
    nodes = unshielded_triples(dag | dag.T)
    nodes = nodes[nodes[:, 1] != rows.size]
    order = [node for node in topological_order(dag) if node != rows.size]
    among = (nodes != rows.size).all(axis=1)
    collider, non_collider = np.zeros((2, len(nodes)), dtype=bool)
    clear = scored_triples(dag, nodes[among], _ClearDependence(rows, order))
    collider[among], non_collider[among] = clear.collider, clear.non_collider
    doubtful = ~(collider | non_collider)
    fitted = scored_triples(dag, nodes[doubtful], ChangeTest(rows, order))
    collider[doubtful], non_collider[doubtful] = fitted.collider, fitted.non_collider
    return Triples(nodes, collider, non_collider)


class _ClearDependence(IndependenceTest):
    """A test whose p-value is 0 or 1. One fit of a variable on the given ones serves every pair that it ends."""

    def __init__(self, rows: ContextRows, order: Sequence[int]) -> None:
        self.size, self.most_given = rows.size + 1, rows.size
        self._rows, self._rank = rows, np.argsort(order).tolist()
        self._statistics = cache(ScoreTests(rows).statistics)

    def run(self, pairs: Indices, given: Indices) -> Outcome:
        queries = zip(pairs.tolist(), given.tolist(), strict=True)
        worths: Floats = np.array([self._worth(pair, held) for pair, held in queries])
        return Outcome(worths, (worths < CLEAR_TRIPLE).astype(float))

    def _worth(self, pair: list[int], given: list[int]) -> float:
        rows, (earlier, later) = self._rows, sorted(pair, key=self._rank.__getitem__)
        statistic = self._statistics(later, tuple(sorted({*given} - {rows.size})))[earlier]
        return float(statistic / rows.penalties.of_term(rows.layout.widths[earlier] * rows.layout.widths[later]))
