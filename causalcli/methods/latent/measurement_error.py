"""The DAG behind readings with measurement error, and the ordered groups of Zhang et al. (2018).

The errors and the graph each tell on the other, so the search takes turns at them. Its result is then checked against
what the covariances do not show: cumulants, and nonlinear terms.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import cpdag
from causalcli.graph.mixed import MixedGraph, pairs_in
from causalcli.graph.walks import descendants, reachable, topological_order
from causalcli.limits import (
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


def likeliest_dags(model: ErrorModel, constraints: Constraints, penalty: float, rng: Generator) -> list[GraphFit]:
    """Those that the data hardly decides among, the best first."""
    readings = model.readings()
    search, known = _DagSearch(readings, constraints, penalty, rng), np.nan_to_num(model.stated)
    # Guesses at the unknown errors: none, all alike, and each by its own ceiling.
    search.propose(known, 4)
    search.propose(0.25 * known + 0.75 * readings.errors, 8)
    search.propose(np.where(model.free, 0.45 * model.ceilings, readings.errors), 4)
    unsettled = np.ones(readings.size, dtype=bool)
    for _ in range(NOISY_ROUNDS):
        before = search.best
        search.rearrange(unsettled)
        for strictness in (2, 8):
            search.propose(search.best.errors, strictness, topological_order(search.best.arrows))
        if search.best.cost(penalty) > before.cost(penalty) - 1:
            break
        unsettled = np.any(search.best.arrows != before.arrows, axis=0)
    close = (fit for fit in search.fits if search.cost(fit) < search.cost(search.best) + CLOSE)
    return [search.best, *close]


def contested(best: GraphFit, others: list[GraphFit]) -> Mask:
    """The arrows that another graph lacks, though it has the link or fewer edges."""
    graphs = [(cpdag(other.arrows), other.edges < best.edges) for other in others]
    lacking: Mask = np.any([~graph.arrows & (graph.links | fewer) for graph, fewer in graphs], axis=0)
    return cpdag(best.arrows).arrows & lacking


def around(pairs: Mask) -> Mask:
    """All pairs (p, p) that share a variable with one of these."""
    nodes = np.any(pairs | pairs.T, axis=0)
    found: Mask = nodes | nodes[:, None]
    return found


@dataclass
class _DagSearch:
    readings: NoisyCovariance
    constraints: Constraints
    penalty: float
    rng: Generator
    best: GraphFit = field(init=False)
    fits: list[GraphFit] = field(default_factory=list)
    seen: set[bytes] = field(default_factory=set)
    """Equivalence classes, since their members fit alike."""

    def propose(self, errors: Floats, strictness: float, start: list[int] | None = None) -> None:
        """Try the order search's DAG under these errors. A corrected covariance is noisy, so it needs `strictness`."""
        score = replace(self.readings, errors=np.maximum(errors, 0)).score(self.penalty * strictness)
        if self._is_new(dag := order_search(score, self.constraints, self.rng, start, "quick")):
            self._keep(self._refined(fit_graph(self.readings, dag), np.ones_like(dag)))

    def rearrange(self, nodes: Mask) -> None:
        """Try the changes that error makes likely, at each of these nodes' edges and pairs that share parents."""
        arrows = self.best.arrows
        siblings = (arrows.T.astype(np.intp) @ arrows > 1) & ~np.eye(len(arrows), dtype=bool)
        pairs = pairs_in((arrows | siblings) & (nodes | nodes[:, None]))
        edges = sorted(pairs, key=lambda edge: -_triangles(arrows, *edge))
        for done, (a, b) in enumerate(edges):
            progress.report("Trying other graphs", done / len(edges))
            if len(self.seen) * max(1, (self.readings.size / 100) ** 3) >= NOISY_FITS:
                break
            best, bar = self.best, self.cost(self.best) + max(HOPE * self.penalty, CLOSE)
            for dag in filter(self._is_new, _changes(best.arrows, a, b)):
                fit = fit_graph(self.readings, dag, near=best, bar=bar - self.penalty * dag.sum())
                if fit.cost(self.penalty) < bar:
                    self._keep(self._refined(fit, around(dag != best.arrows)))

    def cost(self, fit: GraphFit) -> float:
        """A parent of known error fits as a leaf too, if it has no disturbance. That coincidence costs an edge."""
        known = ~self.readings.error_root.any(axis=1)
        fixed = 1 / fit.precision.diagonal() < min(6 * np.sqrt(2 / self.readings.rows), 0.1)
        lone_leaves = (fit.arrows.sum(axis=0) == 1) & fit.arrows[~known].any(axis=0) & ~fit.arrows.any(axis=1)
        return fit.cost(self.penalty) + self.penalty * int((known & fixed & lone_leaves).sum())

    def _keep(self, fit: GraphFit) -> None:
        if not self.fits or self.cost(fit) < self.cost(self.best) - 0.05:
            self.best = fit
        self.fits.append(fit)

    def _refined(self, fit: GraphFit, near: Mask) -> GraphFit:
        """Add and drop edges among these pairs. To bound the work, only those explained worst may gain one."""
        known, gains = self.constraints, fit.score_statistics()
        gains = (gains + gains.T) * near
        least = np.sort(gains, None)[-1 - min(2 * NOISY_NEW_EDGES_PER_VARIABLE * near.trace(), gains.size - 1)]
        forbidden, required = known.forbidden | ~near | (gains < least), known.required | fit.arrows & ~near
        return refined(fit, replace(known, forbidden=forbidden, required=required), self.penalty)

    def _is_new(self, dag: Mask) -> bool:
        """Whether the knowledge allows it, and its class comes up for the first time."""
        known, count = self.constraints, len(self.seen)
        allowed = not ((dag & known.forbidden).any() or (known.required & ~dag).any())
        if not self.fits or (allowed and len(topological_order(dag | known.not_ancestor.T)) == len(dag)):
            self.seen.add(cpdag(dag).marks.tobytes())
        return len(self.seen) > count


def _triangles(dag: Mask, a: int, b: int) -> int:
    """A wrong arrangement needs extra edges, which close triangles."""
    return int(((dag[a] | dag[:, a]) & (dag[b] | dag[:, b])).sum())


def _changes(dag: Mask, a: int, b: int) -> Iterator[Mask]:
    """a between b and their common parents. For a --> b, the two in each other's place, or in a triangle reversed."""
    order, turned = np.arange(len(dag)), dag.copy()
    order[[a, b]], turned[a, b], turned[b, a] = (b, a), False, True
    if (common := dag[:, a] & dag[:, b]).sum() > 1:
        through = dag.copy()
        through[common, b], through[a, b], through[b, a] = False, True, False
        yield through
    if dag[a, b]:
        yield dag[np.ix_(order, order)]
        yield from [turned] * bool(_triangles(dag, a, b))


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


def with_shortcuts(fit: GraphFit, nonlinear: Mask, forbidden: Mask) -> Iterator[GraphFit]:
    """The fit with one more arrow, from an ancestor, among the ends of the `nonlinear` pairs."""
    among = np.outer(nodes := np.any(nonlinear, axis=0), nodes) & ~np.eye(len(nonlinear), dtype=bool)
    for pair in pairs_in(reachable(fit.arrows) & ~fit.arrows & ~forbidden & among)[:NOISY_SHORTCUTS]:
        dag = fit.arrows.copy()
        dag[pair] = True
        yield fit_graph(fit.readings, dag, near=fit)
