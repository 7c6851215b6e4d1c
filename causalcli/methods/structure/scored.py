"""The default search: the order search, under the simplest score that the data does not contradict."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.walks import topological_order
from causalcli.search.order import Effort, order_search
from causalcli.stats.dataset import Dataset, View
from causalcli.stats.diagnostics import skewness_and_kurtosis
from causalcli.stats.elimination import sinks_last
from causalcli.stats.entropy import spread_ties
from causalcli.stats.gaussian_score import GaussianScore
from causalcli.stats.gram import Gram
from causalcli.stats.interfaces import Score
from causalcli.stats.shape_score import ShapeScore

HEAVY_TAILS = 6
"""The kurtosis above which a column may be better read by its ranks."""
MEDIAN_CHI_SQUARED = 0.455
MOST_INFLATION = 4.0


@dataclass(frozen=True)
class Scored:
    """The best DAG, indexed [parent, child], and what scored it."""

    dag: Mask
    score: Score
    name: str
    gram: Gram | None = None
    """None for counts."""
    rescaled: tuple[int, ...] = ()
    inflation: float = 1.0

    def under(self, constraints: Constraints, rng: Generator) -> "Scored":
        """The best DAG that the constraints allow, by the same score."""
        return replace(self, dag=order_search(self.score, constraints, rng, topological_order(self.dag)))


def best_dag(data: Dataset, alpha: float | None, rng: Generator) -> Scored:
    if not data.numbers:
        return _by_counts(data, alpha, rng)
    search = _Search(data, alpha, rng)
    if data.linear_gaussian:
        return search.run(GaussianScore(data.gram, alpha), "linear", data.gram)
    sketch = search.sketch()
    return search.curved(sketch) if search.bends(sketch) else search.straight(sketch)


def is_curved(data: Dataset, rng: Generator) -> bool:
    """Whether straight lines with steady noise fail. Noise that is not Gaussian bends the reverse of a line too,
    so this needs a DAG.
    """
    if not data.numbers or data.linear_gaussian:
        return False
    search = _Search(data, None, rng)
    return search.bends(search.sketch())


def _by_counts(data: Dataset, alpha: float | None, rng: Generator) -> Scored:
    from causalcli.stats.counts import Counts
    from causalcli.stats.multinomial_score import MultinomialScore

    score = MultinomialScore(Counts.of(data.independent_table()), alpha)
    return Scored(order_search(score, Constraints.none(data.size), rng), score, "multinomial")


@dataclass(frozen=True)
class _Search:
    data: Dataset
    alpha: float | None
    rng: Generator

    def run(self, score: Score, name: str, gram: Gram, start: Mask | None = None, effort: Effort = "full") -> Scored:
        if start is None:
            first = gram.layout.starts[: self.data.size]
            order = sinks_last(gram.correlation[first][:, first], gram.rows)
        else:
            order = topological_order(start)
        return Scored(order_search(score, Constraints.none(score.size), self.rng, order, effort), score, name, gram)

    def sketch(self) -> Scored:
        view = self.data.straight
        name = "linear-non-gaussian" if self._by_shape else "linear" if self._all_numbers else "mixed"
        return self.run(self._score(view), name, view.gram, effort="quick")

    def bends(self, found: Scored) -> bool:
        """Whether what a node's parents leave of it depends on anything but its own effects.

        Its size is looked at too: a U fitted the wrong way round leaves noise that is level but fans out.
        """
        view = self.data.straight
        score, layout = GaussianScore(view.gram), view.gram.layout
        weights = np.eye(len(view.gram.correlation))
        for node, parents in enumerate(found.dag.T):
            fit = score.fit(node, np.flatnonzero(parents).tolist())
            weights[np.ix_(fit.features, layout.features[node])] = -fit.coefficients
        features = _standardized(view)
        residuals = np.nan_to_num(features) @ weights
        if (gaps := np.isnan(features)).any():
            residuals[gaps.astype(np.float32) @ (weights != 0).astype(np.float32) > 0] = np.nan
        elsewhere = ~_reachable(found.dag)
        if self.data.curved(residuals, elsewhere):
            return True
        sizes = np.sqrt(np.abs(residuals))
        return self.data.curved(sizes, elsewhere & self.data.continuous[:, None], or_sloped=True)

    def straight(self, sketch: Scored) -> Scored:
        view, gram = self.data.straight, self.data.gram
        found = self.run(sketch.score, sketch.name, view.gram, sketch.dag)
        if gram is view.gram:
            return found
        # The sample has told the order by the shape of the noise; all the rows tell the weak links.
        score = GaussianScore(gram, self.alpha, _skewness(view))
        return self.run(score, sketch.name, gram, found.dag, "parents" if self._by_shape else "full")

    def curved(self, sketch: Scored) -> Scored:
        view = self.data.bent(self.data.straight)
        score = self._score(view)
        dag = self.run(score, "additive", view.gram, sketch.dag, "quick").dag
        rescaled: tuple[int, ...] = ()
        for variables in self._scales():
            other = self.data.bent(self.data.rescaled(variables))
            if self._information(other, dag) > self._information(view, dag):
                view, rescaled = other, variables
        if rescaled:
            score = self._score(view)
            dag = self.run(score, "additive", view.gram, dag, "quick").dag
        inflation = 1.0 if self.alpha is not None else _inflation(GaussianScore(view.gram), dag)
        found = self.run(self._score(view, inflation) if inflation > 1 else score, "additive", view.gram, dag)
        if not (rescaled or inflation > 1 or _uses_bends(GaussianScore(view.gram, self.alpha), found.dag)):
            return self.straight(replace(sketch, dag=found.dag))
        return replace(found, rescaled=rescaled, inflation=inflation)

    def _scales(self) -> list[tuple[int, ...]]:
        """The sets of columns worth trying as normal scores: those with heavy tails, and all that are not Gaussian."""
        odd = self.data.continuous & self.data.non_gaussian
        heavy = odd & (self.data.moments[1] > HEAVY_TAILS)
        return list(dict.fromkeys(tuple(np.flatnonzero(some).tolist()) for some in (heavy, odd) if some.any()))

    def _information(self, view: View, dag: Mask) -> float:
        """What parents tell of the numbers, less its price. Unlike a likelihood, it can be compared across scales."""
        score = self._shape_score(view, 1.0)
        total = 0.0
        for node in np.flatnonzero(self.data.continuous).tolist():
            alone, family = score.family(node, []), score.family(node, np.flatnonzero(dag[:, node]).tolist())
            total += family.credit - family.cost - alone.credit
        return total

    @property
    def _all_numbers(self) -> bool:
        return len(self.data.numbers) == self.data.size

    @property
    def _by_shape(self) -> bool:
        """A category or a lump has no noise whose shape could be compared with that of its neighbours."""
        return bool(self.data.continuous.all())

    def _score(self, view: View, inflation: float = 1.0) -> Score:
        if self._by_shape:
            return self._shape_score(view, inflation)
        return GaussianScore(view.gram, self.alpha, _skewness(view), inflation)

    def _shape_score(self, view: View, inflation: float) -> ShapeScore:
        features = np.ascontiguousarray(_standardized(view).T)
        unrounded = features[view.gram.layout.starts[: self.data.size]]
        for values in unrounded:
            seen = np.flatnonzero(~np.isnan(values))
            if len(np.unique(values[seen[:1000]])) < min(len(seen), 1000):
                values[seen] = spread_ties(values[seen], self.rng.random(len(seen)))
        return ShapeScore(GaussianScore(view.gram, self.alpha, _skewness(view), inflation), features, unrounded)


def _uses_bends(score: GaussianScore, dag: Mask) -> bool:
    families = enumerate(np.flatnonzero(parents).tolist() for parents in dag.T)
    return any(len(score.fit(node, parents).terms) > len(parents) for node, parents in families)


def _standardized(view: View) -> Floats:
    return (view.features - view.gram.mean) / view.gram.sd


def _skewness(view: View) -> Floats:
    """Of each variable's most lopsided feature."""
    layout = view.gram.layout
    own = view.features[:, : sum(layout.widths[: layout.size])]
    return np.maximum.reduceat(np.abs(skewness_and_kurtosis(own)[0]), layout.starts[: layout.size])


def _reachable(dag: Mask) -> Mask:
    """Whether b is a or one of its descendants, indexed [a, b]."""
    below = np.eye(len(dag), dtype=bool)
    for node in reversed(topological_order(dag)):
        below[node] |= below[dag[node]].any(axis=0)
    return below


def _inflation(score: GaussianScore, dag: Mask) -> float:
    """How much more dependent than chance the typical pair is that the DAG calls independent.

    Weak hidden causes and a model that is only roughly right lift every statistic alike, and an edge must stand out
    from that background. Geneticists know this as genomic control.
    """
    separated = ~(_reachable(dag) | dag.T)
    layout, gram = score.layout, score.gram
    single = np.array(layout.widths[: layout.size]) == 1
    separated &= single & single[:, None]
    gains = np.array([score.fit(v, np.flatnonzero(dag[:, v]).tolist()).gains[: layout.size] for v in range(len(dag))])
    statistics = (gains if gram.pair_rows is None else gains * gram.pair_rows / gram.rows)[separated]
    if len(statistics) < 20:
        return 1.0
    inflation = float(np.median(statistics)) / MEDIAN_CHI_SQUARED
    return round(min(inflation, MOST_INFLATION), 1) if inflation > 1.2 + 8 / np.sqrt(len(statistics)) else 1.0
