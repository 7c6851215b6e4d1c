"""The default search: the order search, under the simplest score that the residuals do not contradict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import erfc, sqrt

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import cpdag
from causalcli.graph.mixed import entries, pairs_in, successors
from causalcli.graph.walks import reach, reachable, topological_order
from causalcli.limits import REPEATED_VARIABLES, RESTARTED_VARIABLES, UNSCREENED_COLUMNS
from causalcli.search.order import TIE, Effort, OrderSearch, sinks_last
from causalcli.search.subsets import p_values_given
from causalcli.stats.algebra import padded
from causalcli.stats.dataset import Dataset, View
from causalcli.stats.entropy import FEWEST_ROWS, NonGaussian, spacing_entropy, spread_ties
from causalcli.stats.gram import Gram
from causalcli.stats.independence import BlockTest
from causalcli.stats.interfaces import Score
from causalcli.stats.scores import FamilyFit, GaussianScore, inflation_of

POINT_MASS = 0.1
"""The largest share of a column that one value may fill, if the shape of its noise is to count."""
FALSE_DISCOVERY_RATE = 0.05
CHANCE_LINKS = 20
"""So many links let in by chance would slow the search for an order, and mislead it."""

SPREAD_CLARITY = 1.5
"""In the units of `Dataset.nonlinearity`, in which chance seldom reaches 1."""


@dataclass(frozen=True)
class Scored:
    """A search that has ended, and how it saw the data."""

    search: OrderSearch
    name: str
    gram: Gram | None = None
    """None for counts."""
    rescaled: tuple[int, ...] = ()
    inflation: float = 1.0
    approximate: bool = False
    """The residuals show that the score's model does not hold."""
    unscored: Mask | None = None
    """Links that the score cannot see, where it is approximate, or that only `lenient` can."""
    lenient: Score | None = None
    """The score at the user's level, where that is too low a bar to find the order by."""
    alpha: float | None = None
    agreement: Floats | None = None
    """Shape (p, p): the weight of the near-equal graphs whose class has the same edge as this one's."""

    @cached_property
    def dag(self) -> Mask:
        """Indexed [parent, child]."""
        return self.search.without_chance_links(FALSE_DISCOVERY_RATE) if self.alpha is None else self.search.dag

    @property
    def links(self) -> Mask:
        dag = self.dag
        return dag | dag.T if self.unscored is None else dag | dag.T | self.unscored

    @property
    def earlier(self) -> Mask:
        """Whether a comes before b in the order that was found, indexed [a, b]."""
        position = np.array(self.search.ordering.position)
        return position[:, None] < position

    def averaged(self, rng: Generator) -> "Scored":
        """The best of several searches, with their agreement. A graph that costs one edge more weighs 1 / e.

        Where the model does not hold, a better score is no sign of a better graph, and the search stays as it is.
        """
        if self.approximate or not self.search.budget or not 2 < self.search.score.size <= REPEATED_VARIABLES:
            return self
        found = self.search.near_equals(rng)
        costs = np.array([search.cost for search in found])
        weights = np.exp((costs.min() - costs) / self.search.score.penalty)
        best = int(np.argmax(costs < costs.min() + 10 * TIE))
        marks = np.array([cpdag(search.dag).marks for search in found])
        same = (marks == marks[best]) & (marks == marks[best]).mT
        return replace(self, search=found[best], agreement=np.average(same, axis=0, weights=weights))

    def under(self, constraints: Constraints, rng: Generator) -> "Scored":
        """The best DAG that the constraints allow, by the same score."""
        search = OrderSearch(self.search.score, constraints, rng, topological_order(self.dag))
        return replace(self, search=search.run("quick" if self.approximate else "full"), agreement=None).averaged(rng)


def chance_links(size: int, alpha: float | None) -> float:
    """How many pairs would pass at this level if none were linked."""
    return (alpha or 0) * size * (size - 1) / 2


def best_dag(data: Dataset, alpha: float | None, rng: Generator, effort: Effort = "full") -> Scored:
    """`effort` is that of the search on linear Gaussian data, where nothing else takes time."""
    if data.numbers and chance_links(data.size, alpha) >= CHANCE_LINKS:
        return _with_links_at(alpha, best_dag(data, None, rng, effort), data, rng)
    stages = _Stages(data, alpha, rng)
    if not data.numbers:
        # Counts cannot be taken within units or rid of a trend, and main effects can.
        found = stages.linear(stages.sketch()) if data.dependence else _by_counts(data, alpha, rng)
    elif data.linear_gaussian:
        found = Scored(stages.search(GaussianScore(data.gram, alpha), effort), "linear", data.gram)
    else:
        sketch = stages.sketch()
        found = stages.additive(sketch) if misfits(data, data.straight, sketch.dag) else stages.linear(sketch)
    return replace(found, alpha=alpha).averaged(rng)


def _with_links_at(alpha: float | None, strict: Scored, data: Dataset, rng: Generator) -> Scored:
    """Add the links that pass at this level in the order found. They are no evidence for any arrow."""
    score = GaussianScore(strict.gram or data.gram, alpha, data.straight.skewness)
    weak = _Stages(data, alpha, rng).search(score, "parents", strict.dag).dag
    return replace(strict, unscored=strict.links | weak | weak.T, lenient=score)


def is_curved(data: Dataset, rng: Generator) -> bool:
    """Whether straight lines with steady noise fail.

    Noise that is not Gaussian bends the reverse of a line too, so this needs a DAG.
    """
    if not data.numbers or data.linear_gaussian:
        return False
    return misfits(data, data.straight, _Stages(data, None, rng).sketch().dag)


def _by_counts(data: Dataset, alpha: float | None, rng: Generator) -> Scored:
    """In a wide table, main effects say cheaply which columns to count, and in what order to start."""
    from causalcli.methods.structure.multinomial import MultinomialScore

    stages = _Stages(data, alpha, rng)
    if data.size <= UNSCREENED_COLUMNS:
        search = OrderSearch(MultinomialScore(data.counts, alpha), Constraints.none(data.size), rng)
        return Scored(search.run("full"), "multinomial")
    # Imputation would take many passes over all the rows.
    gram = data.gram if data.straight.gram.pair_rows is None else data.straight.gram
    main_effects = GaussianScore(gram)
    start = stages.search(main_effects, "settled").dag
    return Scored(stages.search(MultinomialScore(data.counts, alpha, main_effects), "full", start), "multinomial")


@dataclass(frozen=True)
class _Stages:
    data: Dataset
    alpha: float | None
    rng: Generator

    def search(self, score: Score, effort: Effort, start: Mask | None = None) -> OrderSearch:
        if start is None:
            gram = self.data.straight.gram
            first = gram.layout.starts
            order = sinks_last(gram.correlation[first][:, first], gram.rows)
        else:
            order = topological_order(start)
        return OrderSearch(score, Constraints.none(score.size), self.rng, order).run(effort)

    def sketch(self) -> OrderSearch:
        return self.search(self._score(self.data.straight), self._short)

    def linear(self, sketch: OrderSearch) -> Scored:
        view, gram = self.data.straight, self.data.gram
        search = sketch.run("full")
        if gram is not view.gram:
            # The sample has told the order by the shape of the noise; all the rows tell the weak links.
            score = GaussianScore(gram, self.alpha, view.skewness)
            search = self.search(score, "parents" if self._has_noise_densities else "full", search.dag)
        all_numbers = len(self.data.numbers) == self.data.size
        return Scored(
            search, "linear-non-gaussian" if self._has_noise_densities else "linear" if all_numbers else "mixed", gram
        )

    def additive(self, sketch: OrderSearch) -> Scored:
        raw = self.data.nonlinear(self.data.straight)
        search = self.search(self._score(raw), self._short, sketch.dag)
        rescaled, view = self._best_scale(raw, search.dag)
        if rescaled:
            search = self.search(self._score(view), self._short, search.dag)
        inflation = 1.0 if self.alpha is not None else genomic_control(view.gram, search.dag)
        if inflation > 1:
            search = self.search(self._score(view, inflation), self._short, search.dag)
        # On real data the model seldom holds, and a long search would only find its flaws.
        approximate = not self._has_noise_densities or misfits(self.data, view, search.dag)
        search = self._sparsest(search, view, inflation) if approximate else search.run("full")
        if not (
            approximate
            or rescaled
            or inflation > 1
            or uses_nonlinear_terms(GaussianScore(view.gram, self.alpha), search.dag)
        ):
            return self.linear(self.search(sketch.score, "parents", search.dag))
        unscored = links_in_spread(self.data, view, search.dag) if approximate else None
        return Scored(search, "additive", view.gram, rescaled, inflation, approximate, unscored)

    def _best_scale(self, raw: View, dag: Mask) -> tuple[tuple[int, ...], View]:
        """The columns that are not Gaussian as normal scores, if parents then tell more of their children."""
        if variables := tuple(np.flatnonzero(self.data.continuous & self.data.non_gaussian).tolist()):
            ranked = self.data.nonlinear(self.data.rescaled(variables))
            if self._information(raw, dag) < self._information(ranked, dag):
                return variables, ranked
        return (), raw

    def _information(self, view: View, dag: Mask) -> float:
        score, numbers = self._non_gaussian_score(view, 1.0), np.flatnonzero(self.data.continuous).tolist()
        return sum(_mutual_information(score, node, np.flatnonzero(dag[:, node]).tolist()) for node in numbers)

    def _sparsest(self, found: OrderSearch, view: View, inflation: float) -> OrderSearch:
        """Where the model is wrong, nonlinear terms and negentropy can pay for a wrong order and its extra edges.

        So scores that lean on them less propose orders too, and the one that leaves fewest pairs dependent wins.
        """
        additive, linear = (
            GaussianScore(gram, self.alpha, view.skewness, inflation) for gram in (view.gram, view.gram.linear_part())
        )
        plain = self.search(linear, self._short, found.dag).dag
        alternatives = [found, self.search(additive, "parents", plain)]
        if self._has_noise_densities:
            alternatives.append(self.search(additive, self._short, plain))
        alternatives = [other for other in alternatives if other.dag.sum() <= found.dag.sum()]
        linked = np.logical_or.reduce([other.dag | other.dag.T for other in alternatives])
        return min(alternatives, key=lambda other: dependent_pairs(view.gram, other.dag, linked, additive.penalty))

    @property
    def _short(self) -> Effort:
        """That of a search whose model may yet be given up."""
        return "quick" if self.data.size <= RESTARTED_VARIABLES else "settled"

    @property
    def _has_noise_densities(self) -> bool:
        """Categories, counts and point masses have no noise whose shape could be compared with another's."""
        return bool(self.data.commonest_share.max() <= POINT_MASS)

    def _score(self, view: View, inflation: float = 1.0) -> Score:
        if self._has_noise_densities:
            return self._non_gaussian_score(view, inflation)
        return GaussianScore(view.gram, self.alpha, view.skewness, inflation)

    def _non_gaussian_score(self, view: View, inflation: float) -> NonGaussian:
        features = np.ascontiguousarray(view.standardized().T)
        unrounded = features[view.gram.layout.starts[: self.data.size]]
        for variable in np.flatnonzero(self.data.commonest_share > 3 / len(view.features)).tolist():
            seen = ~np.isnan(unrounded[variable])
            unrounded[variable, seen] = spread_ties(unrounded[variable, seen], self.rng.random(seen.sum()))
        gaussian = GaussianScore(view.gram, self.alpha, view.skewness, inflation)
        return NonGaussian(gaussian, features.astype(np.float32), unrounded.astype(np.float32))


def _mutual_information(score: NonGaussian, node: int, parents: Sequence[int]) -> float:
    """2n times that of a node and its parents, less their penalty. Unlike a cost, it can be compared across scales."""
    gaussian = score.gaussian
    alone, fit = gaussian.fit(node, []), gaussian.fit(node, parents)
    before, after = (score.residuals(node, each).astype(float) for each in (alone, fit))
    if len(after) < FEWEST_ROWS:
        return 0.0
    penalty = gaussian.summarize(node, parents, fit).cost - fit.deviance
    # The blur of `binned_negentropy` would swallow the bulk of a column with very long tails.
    return 2 * gaussian.gram.rows * float(spacing_entropy(before) - spacing_entropy(after)) - penalty


def misfits(data: Dataset, view: View, dag: Mask) -> bool:
    """Whether what a node's parents leave of it depends on anything but its own effects.

    Its size is looked at too: a U fitted the wrong way round leaves noise that is level but fans out.
    """
    residuals, elsewhere = _residuals(data, view, dag), ~reachable(dag)
    return data.curved(residuals, elsewhere) or data.curved(
        np.sqrt(np.abs(residuals)), elsewhere & data.continuous[:, None], or_sloped=True
    )


def links_in_spread(data: Dataset, view: View, dag: Mask) -> Mask:
    """Links that move no mean, as those of a and b to c = a * b do: the clearest between each two separate parts."""
    clarity = data.nonlinearity(np.sqrt(np.abs(_residuals(data, view, dag))), or_sloped=True) * data.continuous[:, None]
    neighbours = successors(dag | dag.T)
    links, part = np.zeros_like(dag), list(range(len(dag)))
    for node in range(len(dag)):
        for other in reach([node], neighbours.__getitem__) if part[node] == node else ():
            part[other] = node
    joined = set()
    for a, b in sorted(pairs_in(clarity > SPREAD_CLARITY), key=lambda pair: -clarity[pair]):
        if part[a] != part[b] and (parts := frozenset((part[a], part[b]))) not in joined:
            joined.add(parts)
            links[a, b] = links[b, a] = True
    return links


def _residuals(data: Dataset, view: View, dag: Mask) -> Floats:
    """What its parents leave of each variable's own features. NaN where one of them is missing."""
    layout = view.gram.layout
    weights = np.eye(len(view.gram.correlation), sum(layout.widths[: layout.size]))
    for node, fit in enumerate(_fits(GaussianScore(view.gram), dag)):
        weights[np.ix_(fit.features, layout.features[node])] = -fit.coefficients
    features = (View(data.filled, view.gram) if view is data.straight else view).standardized()
    residuals = np.nan_to_num(features) @ weights
    if (missing := np.isnan(features)).any():
        residuals[missing.astype(np.float32) @ (weights != 0).astype(np.float32) > 0] = np.nan
    return residuals


def uses_nonlinear_terms(score: GaussianScore, dag: Mask) -> bool:
    return any(term >= score.size for fit in _fits(score, dag) for term in fit.terms)


def genomic_control(gram: Gram, dag: Mask) -> float:
    """The inflation factor of the pairs that the DAG calls independent."""
    size = gram.layout.size
    single = np.array(gram.layout.widths[:size]) == 1
    separated = ~(reachable(dag) | dag.T) & single & single[:, None]
    gains = np.array([fit.gains[:size] for fit in _fits(GaussianScore(gram), dag)])
    statistics = (gains if gram.pair_rows is None else gains * gram.pair_rows / gram.rows)[separated]
    return inflation_of(statistics)


def dependent_pairs(gram: Gram, dag: Mask, suspects: Mask, penalty: float) -> int:
    """The DAG's edges, and those suspected links that it does without though they are worth `penalty`."""
    rank = np.argsort(topological_order(dag))
    unlinked = entries(suspects & ~(dag | dag.T) & (rank[:, None] < rank))
    parents = padded(successors(dag.T))[unlinked[:, 1]]
    return int(dag.sum() + np.sum(p_values_given(BlockTest(gram), unlinked, parents) < erfc(sqrt(penalty / 2))))


def _fits(score: GaussianScore, dag: Mask) -> Iterator[FamilyFit]:
    return (score.fit(node, sorted(parents)) for node, parents in enumerate(successors(dag.T)))
