"""The DAG behind readings with measurement error, and the ordered groups of Zhang et al. (2018).

The errors and the graph each tell on the other, so the search takes turns at them. Its result is then checked against
what the covariances do not show: cumulants, and nonlinear terms.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from math import lgamma, log, prod
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import cpdag
from causalcli.graph.mixed import MixedGraph, pairs_in
from causalcli.graph.walks import descendants, reachable, topological_order
from causalcli.limits.hidden import (
    NOISY_FITS,
    NOISY_NEW_EDGES_PER_VARIABLE,
    NOISY_OPEN_PARENTS,
    NOISY_ROUNDS,
    NOISY_SHORTCUTS,
)
from causalcli.search.order import order_search
from causalcli.search.sweep import refined
from causalcli.stats.distributions import chi_square_p
from causalcli.stats.noisy_covariance import GraphFit, NoisyCovariance, fit_graph

USUAL_SHARE = 0.9
"""Of the least eigenvalue of the correlations, which errors cannot exceed if they are alike."""
PRIOR_SD = 0.2
"""The prior standard deviation of an unknown error variance, as a share of its column's variance."""
VAGUE = 30.0
"""A prior standard deviation that says nothing."""
WIDEST = 0.25
"""A variance whose standard error is above this share of its column's is not identified."""
HOPE = 3
"""A changed graph that costs this many edges more than the best is not refined."""
CLOSE = 6
"""A difference in cost that the data hardly decides."""
REACH = 2
"""A graph that explains the nonlinear terms may cost this many edges more than the best."""
CUMULANT_LEVEL, FEWEST_ROWS = 1e-4, 200


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """Standardized readings of p variables, and what the user knows of their errors."""

    correlation: Floats
    rows: float
    stated: Floats
    """The share of each column's variance that is error, or NaN where it is not known."""
    equal: Floats | None = None
    """Where the other errors have one variance: the share of each column that a unit of it makes."""

    @property
    def unknown(self) -> Mask:
        return np.isnan(self.stated)

    @property
    def free(self) -> Mask:
        """The variances that nothing ties down."""
        return self.unknown & (self.equal is None)

    @property
    def ceilings(self) -> Floats:
        """No error is larger than what the other columns leave unexplained."""
        return 1 / np.linalg.inv(self.correlation).diagonal()

    def readings(self) -> NoisyCovariance:
        """With a weak prior on the unknown variances."""
        known, pattern = np.nan_to_num(self.stated), self.unknown * (1 if self.equal is None else self.equal)
        if not pattern.any():
            return NoisyCovariance.known(self.correlation, known, self.rows)
        root = np.ones(len(known)) if self.equal is None else np.sqrt(pattern)
        most = pattern / np.linalg.eigvalsh(np.linalg.inv(self.correlation) * root * root[:, None])[-1]
        error_root = PRIOR_SD * np.eye(len(known))[:, self.unknown] if self.equal is None else most[:, None]
        return NoisyCovariance(self.correlation, known + USUAL_SHARE * most, self.rows, error_root)


def error_covariance(fit: GraphFit) -> Floats:
    """The covariance (p, p) of the fitted error variances by the data alone. It is vast where none is identified."""
    root = fit.readings.error_root
    if not root.size:
        return np.zeros(fit.arrows.shape)
    information, own = fit.quadratic(fit.arrows, fit.links).information, root.shape[1]
    information[-own:, -own:] -= (1 - (PRIOR_SD / VAGUE) ** 2) * np.eye(own)
    covariance: Floats = root @ np.linalg.inv(information)[-own:, -own:] @ root.T
    return covariance


class ErrorBounds(NamedTuple):
    """Shares of each column's variance, shape (p,): the estimate, or NaN where there is none, and 95% bounds."""

    estimates: Floats
    low: Floats
    high: Floats


def error_bounds(fit: GraphFit, model: ErrorModel, may_be_leaf: Mask) -> ErrorBounds:
    """A leaf's error merges with its own disturbance, so it may be anything from 0 up to their sum."""
    errors, ceilings = fit.errors, model.ceilings
    margins = 1.96 * np.sqrt(np.abs(error_covariance(fit).diagonal()))
    lost = model.unknown & (margins > 1.96 * WIDEST)
    own = np.where(fit.arrows.any(axis=1), ceilings, np.minimum(errors + 1 / fit.precision.diagonal(), ceilings))
    ceilings = np.minimum(own * (1 + 1.96 * np.sqrt(2 / model.rows)), 1)
    low, high = np.clip(errors - margins, 0, ceilings), np.clip(errors + margins, 0, ceilings)
    low[lost | may_be_leaf], high[lost] = 0, ceilings[lost]
    estimates = np.where(lost, np.nan, np.clip(errors, 0, ceilings))
    stated = model.stated
    return ErrorBounds(*(np.where(model.unknown, found, stated) for found in (estimates, low, high)))


def exchangeable_pairs(graph: MixedGraph, free: Mask, constraints: Constraints) -> Mask:
    """The pairs [parent, leaf] that fit as well, and with as few edges, in each other's place.

    A leaf's disturbance passes for error, so a leaf of one parent is just a second reading of that parent. One of
    several parents is too, if the others are also parents of that one, and of all its other children.
    """
    links, arrows, undirected = graph.links, graph.arrows, graph.undirected
    exchangeable = ~constraints.required & ~constraints.forbidden.T & np.outer(free, free)
    found = np.zeros_like(links)
    for parent, leaf in pairs_in(links & ~arrows.any(axis=1) & exchangeable):
        others = links[leaf] & (np.arange(graph.size) != parent)
        siblings = arrows[parent] & (np.arange(graph.size) != leaf)
        above = (arrows | undirected)[others]
        found[parent, leaf] = above[:, parent].all() and above[:, siblings].all()
    return found


def ordered_groups(dag: Mask, pairs: Mask) -> list[list[int]]:
    """The sets that `pairs` joins, each led by its first member in the DAG, in the causal order of the leaders."""
    joined, order = pairs | pairs.T, topological_order(dag)
    groups: list[list[int]] = []
    placed: set[int] = set()
    for node in order:
        if node not in placed:
            members = descendants(joined, [node])
            groups.append(sorted(members, key=order.index))
            placed |= members
    return groups


class Candidate(NamedTuple):
    cost: float
    fit: GraphFit


def likeliest_dags(model: ErrorModel, constraints: Constraints, penalty: float, rng: Generator) -> list[Candidate]:
    """All that came near, the cheapest first."""
    readings = model.readings()
    search = _DagSearch(readings, constraints, penalty, rng)
    best = search.cheapest([search.proposed(errors, times) for errors, times in _starts(model)])
    unsettled = np.ones(readings.size, dtype=bool)
    for _ in range(NOISY_ROUNDS):
        before, best = best, search.rearranged(best, unsettled)
        best = search.cheapest([best, *(search.proposed(best.errors, times, best) for times in (2, 8))])
        if search.cost(best) > search.cost(before) - 1:
            break
        unsettled = np.any(best.arrows != before.arrows, axis=0)
    return sorted((Candidate(search.cost(fit), fit) for fit in search.seen.values()), key=lambda each: each.cost)


def contested(candidates: list[Candidate]) -> Mask:
    """The first one's arrows that a graph which fits about as well lacks, though it has the link or fewer edges."""
    (least, best), *others = candidates
    arrows = cpdag(best.arrows).arrows
    found = np.zeros_like(arrows)
    for cost, other in others:
        if cost < least + CLOSE:
            graph = cpdag(other.arrows)
            found |= arrows & ~graph.arrows & (graph.links | (other.edges < best.edges))
    return found


def around(pairs: Mask) -> Mask:
    """All pairs (p, p) that share a variable with one of these."""
    nodes = np.any(pairs | pairs.T, axis=0)
    found: Mask = nodes | nodes[:, None]
    return found


def _starts(model: ErrorModel) -> list[tuple[Floats, float]]:
    """Guesses at the unknown errors: none, all alike, and each by its own ceiling.

    Each has its multiple of the penalty, since a corrected covariance is noisier than it looks.
    """
    known, alike = np.nan_to_num(model.stated), model.readings().errors
    own = np.where(model.free, 0.45 * model.ceilings, alike)
    return [(known, 4), (0.25 * known + 0.75 * alike, 8), (alike, 20), (own, 4)]


@dataclass
class _DagSearch:
    readings: NoisyCovariance
    constraints: Constraints
    penalty: float
    rng: Generator
    seen: dict[bytes, GraphFit] = field(default_factory=dict)
    """By equivalence class, since its members fit alike."""
    hopeless: set[bytes] = field(default_factory=set)

    def cost(self, fit: GraphFit) -> float:
        """A parent of known error fits as a leaf too, if it has no disturbance. That coincidence costs an edge."""
        known = ~self.readings.error_root.any(axis=1)
        fixed = 1 / fit.precision.diagonal() < min(6 * np.sqrt(2 / self.readings.rows), 0.1)
        lone_leaves = (fit.arrows.sum(axis=0) == 1) & fit.arrows[~known].any(axis=0) & ~fit.arrows.any(axis=1)
        coincidences = int((known & fixed & lone_leaves).sum())
        return fit.cost(self.penalty) + self.penalty * coincidences + _degree_penalty(fit.adjacent)

    def cheapest(self, fits: list[GraphFit]) -> GraphFit:
        return min(fits, key=self.cost)

    def proposed(self, errors: Floats, strictness: float, near: GraphFit | None = None) -> GraphFit:
        """What the order search finds if these are the errors, once the readings have judged each edge."""
        score = replace(self.readings, errors=np.maximum(errors, 0)).score(self.penalty * strictness)
        start = None if near is None else topological_order(near.arrows)
        dag = order_search(score, self.constraints, self.rng, start, "quick")
        if (key := _class_of(dag)) not in self.seen:
            self.seen[key] = self._refined(fit_graph(self.readings, dag), np.ones_like(dag))
        return self.seen[key]

    def rearranged(self, fit: GraphFit, nodes: Mask) -> GraphFit:
        """Try the changes that error makes likely, at each of these nodes' edges and pairs that share parents."""
        edges = sorted(pairs_in(fit.arrows), key=lambda edge: -_triangles(fit.arrows, *edge))
        shared = fit.arrows.T.astype(np.intp) @ fit.arrows
        pairs = [*pairs_in((shared > 1) & ~np.eye(len(shared), dtype=bool)), *edges]
        pairs = [(a, b) for a, b in pairs if nodes[a] or nodes[b]]
        for done, (a, b) in enumerate(pairs):
            progress.report("Trying other graphs", done / len(pairs))
            if (len(self.seen) + len(self.hopeless)) * max(1, (self.readings.size / 100) ** 3) >= NOISY_FITS:
                break
            trials = (self._tried(dag, fit) for dag in _changes(fit.arrows, a, b) if self._allows(dag))
            fit = next((trial for trial in trials if trial and self.cost(trial) < self.cost(fit) - 0.05), fit)
        return fit

    def _tried(self, dag: Mask, other: GraphFit) -> GraphFit | None:
        if (key := _class_of(dag)) not in self.seen and key not in self.hopeless:
            bar = self.cost(other) + max(HOPE * self.penalty, CLOSE)
            fit = fit_graph(
                self.readings, dag, near=other, bar=bar - self.penalty * dag.sum() - _degree_penalty(dag | dag.T)
            )
            if self.cost(fit) < bar:
                self.seen[key] = self._refined(fit, around(dag != other.arrows))
            else:
                self.hopeless.add(key)
        return self.seen.get(key)

    def _refined(self, fit: GraphFit, near: Mask) -> GraphFit:
        """Add and drop edges among these pairs. To bound the work, only those explained worst may gain one."""
        known, gains = self.constraints, fit.score_statistics()
        gains = (gains + gains.T) * near
        least = np.sort(gains, None)[-1 - min(2 * NOISY_NEW_EDGES_PER_VARIABLE * near.trace(), gains.size - 1)]
        forbidden, required = known.forbidden | ~near | (gains < least), known.required | fit.arrows & ~near
        return refined(fit, replace(known, forbidden=forbidden, required=required), self.penalty)

    def _allows(self, dag: Mask) -> bool:
        known = self.constraints
        if (dag & known.forbidden).any() or (known.required & ~dag).any():
            return False
        return len(topological_order(dag | known.not_ancestor.T)) == len(dag)


def _degree_penalty(links: Mask) -> float:
    """The cost of the degrees under a Dirichlet prior, which expects hubs, less their cost if links fall anywhere.

    Without it, children of the same two hubs pass for each other's causes whenever their slopes are in proportion.
    """
    degrees, size = links.sum(axis=0).tolist(), len(links)
    crowding = lgamma(sum(degrees) + size) - lgamma(size) - sum(degrees) * log(size)
    return 2 * (crowding - sum(lgamma(degree + 1) for degree in degrees))


def _class_of(dag: Mask) -> bytes:
    return cpdag(dag).marks.tobytes()


def _triangles(dag: Mask, a: int, b: int) -> int:
    """A wrong arrangement needs extra edges, which close triangles."""
    return int(((dag[a] | dag[:, a]) & (dag[b] | dag[:, b])).sum())


def _changes(dag: Mask, a: int, b: int) -> Iterator[Mask]:
    """a between b and their common parents. For a --> b, the two in each other's place, or in a triangle reversed."""
    if (common := dag[:, a] & dag[:, b]).sum() > 1:
        through = dag.copy()
        through[common, b], through[a, b], through[b, a] = False, True, False
        yield through
    if not dag[a, b]:
        return
    order = np.arange(len(dag))
    order[[a, b]] = b, a
    yield dag[np.ix_(order, order)]
    if not _triangles(dag, a, b):
        return
    turned = dag.copy()
    turned[a, b], turned[b, a] = False, True
    yield turned
    shared = turned.copy()
    shared[:, [a, b]] |= (dag[:, a] | dag[:, b])[:, None]
    shared[a, b] = shared[a, a] = False
    yield shared


@dataclass(frozen=True, eq=False)
class CumulantTest:
    """A Wald test of an edge's direction, by cross-cumulants.

    If a --> b, the residual r of b's reading, with the error-free slopes, holds b's disturbance and errors alone. None
    of those is in the readings of both a and b, so the cumulants (r, a, b), (r, a, a, b) and (r, a, b, b) are 0. If
    b --> a, they are not, unless b is Gaussian. The first sees skewed noise, and the others symmetric noise too.
    """

    readings: Floats
    """Standardized rows (n, p), in which NaN is missing."""
    errors: Floats
    """The share of each column's variance that is error."""
    covariance: Floats
    """Of those shares, (p, p)."""

    def allows(self, graph: MixedGraph, cause: int, effect: int) -> float:
        """The p-value of cause --> effect, under the likeliest choice of the effect's other parents."""
        known = [parent for parent in np.flatnonzero(graph.arrows[:, effect]).tolist() if parent != cause]
        shared = np.flatnonzero(graph.undirected[effect] & graph.links[cause]).tolist()
        if len(shared) > NOISY_OPEN_PARENTS:
            return 1.0
        choices = (more for size in range(len(shared) + 1) for more in combinations(shared, size))
        return max(self._p_value([cause, *known, *more], effect) for more in choices)

    def _p_value(self, parents: list[int], effect: int) -> float:
        """The cause is the first parent."""
        rows = self.readings[:, [*parents, effect]]
        rows = rows[~np.isnan(rows).any(axis=1)]
        if len(rows) < FEWEST_ROWS:
            return 1.0
        columns = np.ascontiguousarray((rows - rows.mean(axis=0)).T)
        inputs, a, b = columns[:-1], columns[0], columns[-1]
        corrected = inputs @ inputs.T / len(b) - np.diag(self.errors[parents])
        if np.linalg.eigvalsh(corrected)[0] < 1e-3:
            return 1.0
        inverse = np.linalg.inv(corrected)
        slopes = inverse @ inputs @ b / len(b)
        residual = b - slopes @ inputs
        partners = (a, b), (a, a, b), (a, b, b)
        statistics, influences = map(np.array, zip(*(cumulant([residual, *rest]) for rest in partners), strict=True))
        # The slopes are estimates, through the rows and through the error variances.
        gradient = np.array([[cumulant([column, *rest])[0] for column in inputs] for rest in partners]) @ inverse
        variance = np.cov(influences - gradient @ (inputs * residual)) / len(b)
        variance += (gradient * slopes) @ self.covariance[np.ix_(parents, parents)] @ (gradient * slopes).T
        return chi_square_p(statistics @ np.linalg.pinv(variance, 1e-14) @ statistics, len(partners))


def cumulant(columns: Sequence[Floats]) -> tuple[float, Floats]:
    """The joint cumulant of three or four centred columns (n,), and each row's influence on it, up to a constant."""
    influence = np.prod(columns, axis=0)
    value = influence.mean()
    for size in range(1, len(columns) - 1):
        for chosen in combinations(range(len(columns)), size):
            rest = np.mean(prod(column for k, column in enumerate(columns) if k not in chosen))
            term = rest * prod(columns[k] for k in chosen)
            influence, value = influence - term, value - term.mean() / 2
    return float(value), influence


def unexplained(readings: Floats, nonlinear: Mask, fit: GraphFit) -> Mask:
    """The `nonlinear` pairs, symmetric (p, p), that the fit cannot explain. The readings are standardized (n, p).

    Errors alone make the readings of non-Gaussian variables nonlinear. So a linked pair counts only if it also fails
    the test of cumulants in each direction that it may have, and any other pair only if it should be independent.
    """
    test = CumulantTest(readings, fit.errors, error_covariance(fit))
    graph, below = cpdag(fit.arrows), reachable(fit.arrows)
    found = nonlinear & ~(below.T @ below)
    for a, b in pairs_in(nonlinear & fit.arrows):
        directions = [(a, b)] if graph.arrows[a, b] else [(a, b), (b, a)]
        found[a, b] = found[b, a] = all(test.allows(graph, *ends) < CUMULANT_LEVEL for ends in directions)
    return found


def with_cancelled_links(best: Candidate, nonlinear: Mask, forbidden: Mask, penalty: float) -> Iterator[Candidate]:
    """The best with one more effect among the ends of `nonlinear`. Other paths can hide it from the covariances."""
    cost, fit = best
    nodes = np.any(nonlinear, axis=0)
    among = np.outer(nodes, nodes) & ~np.eye(len(nodes), dtype=bool)
    shortcuts = reachable(fit.arrows) & ~fit.arrows & ~forbidden & among
    for pair in pairs_in(shortcuts)[:NOISY_SHORTCUTS]:
        dag = fit.arrows.copy()
        dag[pair] = True
        fuller = fit_graph(fit.readings, dag, near=fit)
        yield Candidate(cost + fuller.cost(penalty) - fit.cost(penalty), fuller)


def explaining(candidates: list[Candidate], readings: Floats, nonlinear: Mask, penalty: float) -> list[Candidate]:
    """The candidates near the best that explain these pairs. Those alike at their variables are tested once."""
    near, found = around(nonlinear), []
    fails: dict[bytes, np.bool] = {}
    for each in candidates:
        if each.cost > candidates[0].cost + REACH * penalty:
            break
        if (edges := (each.fit.arrows & near).tobytes()) not in fails:
            fails[edges] = unexplained(readings, nonlinear, each.fit).any()
        if not fails[edges]:
            found.append(each)
    return found
