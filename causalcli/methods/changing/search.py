"""The best DAG when mechanisms may change, with the context as one more parent of those that do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import successors
from causalcli.graph.walks import reachable, topological_order
from causalcli.methods.changing.regression import LEVEL, NOISE, ChangingFit
from causalcli.methods.changing.rows import Rows
from causalcli.methods.changing.segments import Segments
from causalcli.search.order import SPARE_WORK, order_search, sinks_last
from causalcli.spill import slices
from causalcli.stats.algebra import ridge_weights
from causalcli.stats.basis import Layout
from causalcli.stats.diagnostics import skewness_and_kurtosis
from causalcli.stats.entropy import binned_negentropy
from causalcli.stats.gram import gram_of
from causalcli.stats.interfaces import Family
from causalcli.stats.scores import GaussianScore, inflation_of, skewness_correction

HOPEFUL = 0.7
"""A parent is proposed if a rough test grants it this share of its price."""

SPARE_FAMILIES = 3
"""For each variable."""
CHANCE_CREDIT = 18.0
FEWEST_VALUES = 30
"""With fewer different values in a column, the shape of its noise is that of its rounding."""

SEARCH_ROWS = 4000
FEWEST_PER_DOMAIN = 40
ROWS_PER_PARENT = 3


class Proposals:
    def __init__(self, rows: Rows) -> None:
        self._rows, widths = rows, rows.layout.widths
        self._penalties = {
            own: np.array([rows.penalties.of_term(own * width) for width in widths]) for own in {*widths}
        }
        self._plain = _Candidates(rows.features, rows.segments)
        self._firsts = self._plain.features[rows.layout.starts[: rows.size]]

    def statistics(self, node: int, parents: Sequence[int]) -> Floats:
        """For adding each term to a family. By chance, each is about chi-squared."""
        fit, layout = self._rows.fit(node, parents), self._rows.layout
        candidates = self._within if LEVEL in fit.changes else self._plain
        gains = candidates.gains(fit, [k for parent in parents for k in layout.features[parent]])
        return np.add.reduceat(gains, layout.starts)

    def hopefuls(self, node: int, parents: Sequence[int]) -> list[int]:
        """The variables that go with the residuals in a line, in a curve, or by a slope that changes; best first."""
        rows, layout = self._rows, self._rows.layout
        fit = rows.fit(node, parents)
        promise = self.statistics(node, parents) - HOPEFUL * self._penalties[len(fit.residuals)]
        best = np.full(rows.size, -np.inf)
        np.maximum.at(best, np.array(layout.owners), promise)
        if rows.may_change[node]:
            best = np.maximum(best, self._promise_of_change(fit))
        best[[node, *parents]] = 0
        return [k for k in np.argsort(-best).tolist() if best[k] > 0]

    def _promise_of_change(self, fit: ChangingFit) -> Floats:
        """A slope that changes sign may average out to nothing."""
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
        return _Candidates(self._rows.features, self._rows.segments, self._rows.about_local_mean)

    @cached_property
    def _axes(self) -> Floats:
        basis = self._rows.segments.basis
        axes: Floats = np.linalg.qr(np.vstack([basis, 1e-6 * np.eye(basis.shape[1])]))[0][: len(basis)]
        return axes


class _Candidates:
    """Features (f, n) with gaps at 0. Every family reads them all, so they are held in single precision."""

    def __init__(self, features: Floats, segments: Segments, shown: Callable[[Floats], Floats] = np.asarray) -> None:
        self._stretches = segments
        self._products: dict[int, Floats] = {}
        self.features, self.squares = np.empty(features.shape, np.float32), np.empty((len(features), len(segments)))
        for k, values in enumerate(map(shown, features)):
            self.features[k] = np.where(np.isnan(values), 0, values)
            self.squares[k] = segments.sums(self.features[k] ** 2)

    def gains(self, fit: ChangingFit, known: list[int]) -> Floats:
        """The score statistic of each feature, beside the `known` ones."""
        weights = self._stretches.per_row(1 / fit.noise)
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
    def __init__(self, rows: Rows) -> None:
        self.rows, self.size = rows, rows.size
        self.penalty = rows.penalties.of_term(1)
        # Far below the true effort: a few dear families would otherwise use up a search's whole budget.
        # Among few variables that budget is ample, and the spare restarts would fit every family that there is.
        self.effort = max(600 + rows.count / 4, SPARE_WORK / (SPARE_FAMILIES * rows.size))

    @cached_property
    def proposals(self) -> Proposals:
        return Proposals(self.rows)

    def family(self, node: int, parents: Sequence[int]) -> Family:
        fit = self.rows.fit(node, parents)
        worth = self.worth(node, parents)
        removals = [parents[k] for k in np.argsort(worth) if worth[k] < self.penalty]
        return Family(fit.cost, self.proposals.hopefuls(node, parents), removals, self.negentropy_gain(node, parents))

    def worth(self, node: int, parents: Sequence[int]) -> list[float]:
        """What each parent explains, less its price. One whose slope changes has shown its worth by that."""
        fit, penalties, extra = (
            self.rows.fit(node, parents),
            self.rows.penalties,
            self._coincidences[node, list(parents)],
        )
        return [
            np.inf if cause in fit.changes else need.statistic - penalties.of_term(need.df) - extra[cause]
            for cause, need in enumerate(fit.needs)
        ]

    def negentropy_gain(self, node: int, parents: Sequence[int]) -> float:
        """For noise that is not Gaussian, as in `ShapeScore`, or that grows with a parent: what exceeds chance."""
        return max(self._shape(node, parents) - CHANCE_CREDIT, 0.0) if self._by_shape else 0.0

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
    def _coincidences(self) -> Floats:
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


@dataclass(frozen=True)
class Search:
    """The order is sought on a sample whose gaps are filled. Parents and changes are then settled on the true rows."""

    rows: Rows
    score: ChangingScore

    @classmethod
    def over(cls, rows: Rows, rng: Generator) -> "Search":
        return cls(rows, ChangingScore(sample_of(rows).filled(rng)))

    def best_dag(self, constraints: Constraints, rng: Generator, start: Mask | None = None) -> Mask:
        """Over the variables and, last, the context: (p + 1, p + 1). The `constraints` cover the variables alone."""
        size = self.rows.size
        first = self._first_order(constraints, rng) if start is None else topological_order(start[:size, :size])
        found = order_search(self.score, constraints, rng, first)
        judge = self.score if self.score.rows is self.rows else ChangingScore(self.rows)
        dag = np.zeros((size + 1, size + 1), dtype=bool)
        allowed = np.zeros(size, dtype=bool)
        for done, node in enumerate(topological_order(found | constraints.not_ancestor.T)):
            progress.report("Fitting each mechanism", done / size)
            parents = np.flatnonzero(found[:, node]).tolist()
            if judge is not self.score:
                parents = _grown(judge, node, parents, allowed & ~constraints.forbidden[:, node])
            parents = _pruned(judge, node, parents, constraints.required[:, node])
            dag[parents, node] = allowed[node] = True
            dag[size, node] = bool(self.rows.fit(node, parents).changes)
        return dag

    def background(self, dag: Mask) -> float:
        """How much more dependent than chance the typical pair is that a DAG calls independent."""
        size = self.rows.size
        among, single = dag[:size, :size], np.array(self.rows.layout.widths[:size]) == 1
        families = enumerate(successors(among.T))
        statistics = np.array([self.score.proposals.statistics(node, sorted(own))[:size] for node, own in families])
        return inflation_of(statistics[~(reachable(among) | among.T) & single & single[:, None]])

    def _first_order(self, constraints: Constraints, rng: Generator) -> list[int]:
        """That of straight, steady links about each local mean, which is a hundred times cheaper to search."""
        rows = self.score.rows
        layout = Layout.straight(rows.layout.widths[: rows.size])
        within = rows.about_local_mean(rows.features[: sum(layout.widths)])
        gram = gram_of(lambda: slices(within.T), layout)
        start = sinks_last(gram.correlation[layout.starts][:, layout.starts], gram.rows)
        return topological_order(order_search(GaussianScore(gram), constraints, rng, start))


def sample_of(rows: Rows) -> Rows:
    """So few rows that many families can be fitted."""
    return rows.thinned(max(SEARCH_ROWS, FEWEST_PER_DOMAIN * len(rows.segments) * (not rows.segments.ordered)))


def _grown(score: ChangingScore, node: int, parents: list[int], allowed: Mask) -> list[int]:
    """With the weak parents that only all the rows show."""
    while hopefuls := [other for other in score.proposals.hopefuls(node, parents) if allowed[other]]:
        more = sorted([*parents, hopefuls[0]])
        if score.worth(node, more)[more.index(hopefuls[0])] <= 0:
            break
        parents = more
    return parents


def _pruned(score: ChangingScore, node: int, parents: list[int], required: Mask) -> list[int]:
    gaps = {parent: int(np.isnan(score.rows.term(parent)[0]).sum()) for parent in parents}
    while True:
        fit = score.rows.fit(node, parents)
        # Parents that are hardly seen together cannot be weighed, and the one with the most gaps goes.
        scant = fit.used.sum() < ROWS_PER_PARENT * len(parents)
        worth = zip(
            [-gaps[parent] for parent in parents] if scant else score.worth(node, parents), parents, strict=True
        )
        value, weakest = min(((value, k) for value, k in worth if not required[k]), default=(1, 0))
        if value > 0:
            return parents
        parents = [parent for parent in parents if parent != weakest]
