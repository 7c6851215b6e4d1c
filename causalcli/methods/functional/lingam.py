"""LiNGAM, the linear non-Gaussian acyclic model, and DirectLiNGAM (Shimizu et al. 2011).

A causal order gives a sparse graph. Each edge is then tested, and only the arrows that the data decide are drawn.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from causalcli import progress
from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import InputError, require_rows
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import Pdag
from causalcli.graph.mixed import MixedGraph, Pair, entries, ordered, pairs_in, successors
from causalcli.graph.walks import topological_order
from causalcli.limits import LINGAM_BLOCK_CELLS
from causalcli.methods.functional.direction import LINEAR, DirectionResult
from causalcli.search.order import order_search
from causalcli.search.pc import orient_dag
from causalcli.search.stepwise import select_parents
from causalcli.stats import diagnostics
from causalcli.stats.algebra import parent_weights, whitener
from causalcli.stats.basis import Layout
from causalcli.stats.distributions import normal_quantile
from causalcli.stats.entropy import CHANCE_GAIN, NonGaussian, negentropy, non_gaussian
from causalcli.stats.gram import RIDGE, Gram
from causalcli.stats.independence import FisherZ
from causalcli.stats.residuals import dependence, features_of
from causalcli.stats.robust import outliers, supported_share
from causalcli.stats.scores import GaussianScore

LEAST_ROWS = 20
LEVEL = 0.01
"""About the chance that Gaussian noise is taken for another kind, anywhere in a graph."""
_LEAST_LOG_ODDS = 3.0
_MISFIT_LEVEL = 1e-4
"""Shared among a graph's edges. It is low because the test's far tail is heavier than nominal."""


@dataclass(frozen=True, eq=False)
class LinearModel:
    weights: Floats
    """The best guess, (p, p) [cause, effect], among standardized variables. Every link has a direction in it."""
    graph: MixedGraph
    """What is decided. A two-way link has a head at both ends."""
    directions: dict[Pair, DirectionResult]
    """For each (cause, effect) of the best guess: "forward", "both" or "neither"."""
    alternatives: Sequence[Floats] = ()
    """Other weights that give the same distribution. Each differs from `weights` in one loop."""
    complete: bool = True
    """False if a loop has too many alternatives to list."""


def standardized(rows: Floats) -> Floats:
    """Each row of (m, n) with mean 0 and variance 1. A constant row becomes zeros."""
    return diagnostics.standardized(rows.T)[0].T


class Lingam(NonGaussian):
    """The score of complete (n, p) data, with what binds its graphs: `constraints`, and perhaps fixed `links`.

    Parents are chosen by the Gaussian score, whose penalty `alpha` sets, and orders also by the noises' negentropy.
    """

    def __init__(
        self, data: Floats, constraints: Constraints, alpha: float | None = None, links: Mask | None = None
    ) -> None:
        size, fix = data.shape[1], "Pick fewer --columns, or use --method order."
        what = f"a linear non-Gaussian model of {size} columns"
        require_rows(len(data), max(LEAST_ROWS, 2 * size), what, fix, "complete row")
        # One outlying row can decide a least-squares fit, but a column may also vary in such rows alone.
        for kept in (np.ascontiguousarray(rows.T) for rows in (data[~outliers(data).any(axis=1)], data)):
            self.standard, self.sd, self.rows = standardized(kept), kept.std(axis=1), kept.shape[1]
            self.correlation = self.standard @ self.standard.T / self.rows
            if np.ptp(kept, axis=1).all() and np.linalg.eigvalsh(self.correlation)[0] > 1e-11:
                break
        else:
            raise InputError(
                "In the complete rows, a column is constant or a linear function of others, so it has no noise of "
                "its own. Leave it out with --exclude."
            )
        self.correlation += RIDGE * np.eye(size)
        self.links = None if links is None else constraints.bind(links)
        self.constraints = constraints if self.links is None else _within(constraints, self.links)
        gram = Gram(self.correlation, np.zeros(size), np.ones(size), Layout.straight([1] * size), self.rows)
        gram = gram.discounted(supported_share(self.standard.T, gram.layout))
        gaussian = GaussianScore(gram, alpha, diagnostics.skewness_and_kurtosis(self.standard.T)[0])
        super().__init__(gaussian, self.standard, self.standard, _negentropy_of, CHANCE_GAIN)

    def noises(self, weights: Floats) -> Floats:
        """(p, n): what these weights leave of each variable."""
        return (np.eye(self.size) - weights.T) @ self.standard

    def worth_changing(self, dag: Mask, among: Mask) -> Mask:
        """The edges of `among` that the Gaussian score would add to a DAG, or take from it."""
        changes = np.zeros_like(dag)
        for node in np.flatnonzero(among.any(axis=0)).tolist():
            family = self.gaussian.family(node, np.flatnonzero(dag[:, node]).tolist())
            changes[[*family.additions, *family.removals], node] = True
        return changes & among


def _negentropy_of(noise: Floats) -> float:
    return float(negentropy(noise[None] / np.sqrt(noise @ noise / len(noise)))[0])


def _within(constraints: Constraints, links: Mask) -> Constraints:
    """Knowledge that also keeps to fixed links: no other edge, and the one direction that a link has left."""
    required = constraints.required | links & constraints.forbidden.T
    bound = replace(constraints, forbidden=constraints.forbidden | ~links, required=required)
    if has_cycle(precedence(bound)):
        raise InputError("The knowledge turns the links of --graph into a cycle. Remove a link or a forbidden edge.")
    return bound


def precedence(constraints: Constraints) -> Mask:
    """Whether knowledge puts a before b in the causal order, indexed [a, b]."""
    return constraints.required | constraints.not_ancestor.T


def spectral_radius(weights: Floats) -> float:
    """Below 1, a disturbance dies out and the model is stable."""
    return float(np.abs(np.linalg.eigvals(weights)).max())


def has_cycle(arrows: Mask) -> bool:
    return len(topological_order(arrows)) < len(arrows)


def direct_lingam(score: Lingam, rng: Generator) -> LinearModel:
    return model_of_order(score, causal_order(score.standard, precedence(score.constraints)), rng)


def causal_order(standard: Floats, precedes: Mask) -> list[int]:
    """DirectLiNGAM's order of the standardized rows of (p, n), causes first. `precedes[a, b]` puts a before b."""
    rows, left = standard.copy(), np.arange(len(standard))
    correlation = rows @ rows.T / rows.shape[1]
    hints, order = correlation**2, []
    while len(left) > 1:
        progress.report("Ordering the variables", 1 - (len(left) / len(standard)) ** 2)
        root = _root(rows.astype(np.float32), correlation, hints, precedes[np.ix_(left, left)].sum(axis=0) == 0)
        order.append(int(left[root]))
        rest = np.delete(np.arange(len(left)), root)
        slope = correlation[rest, root]
        spread = np.sqrt(1 - slope**2)
        rows, leader = rows[rest], rows[root]
        for row, share, sd in zip(rows, slope, spread, strict=True):
            row -= share * leader
            row /= sd
        correlation = (correlation[np.ix_(rest, rest)] - np.outer(slope, slope)) / np.outer(spread, spread)
        hints, left = hints[np.ix_(rest, rest)], left[rest]
    return [*order, *left.tolist()]


def _root(rows: NDArray[np.float32], correlation: Floats, hints: Floats, candidates: Mask) -> int:
    """The candidate with the least evidence against it, by branch and bound.

    That evidence is a sum of squares over partners, so a part of it is a lower bound, and most pairs are never looked
    at. `hints` keeps the last evidence seen for each pair: it sets the order of work, never the result.
    """
    own, against, pending = negentropy(rows), np.zeros_like(correlation), ~np.eye(len(rows), dtype=bool)
    width = 1
    while candidates.sum() > 1 and pending[candidates].any():
        favourite = np.where(candidates, np.where(pending, hints, against).sum(axis=1), np.inf).argmin()
        # The favourite meets every partner. Each rival meets those that told most against it, as one often settles it.
        for some, most in ((np.arange(len(rows)) == favourite, len(rows)), (True, width), (True, 2 * width)):
            wanted, among = np.zeros_like(pending), np.flatnonzero(candidates & some)
            wanted[among[:, None], np.argsort(np.where(pending[among], -hints[among], 1))[:, :most]] = True
            a, b = np.nonzero(np.triu((wanted | wanted.T) & pending))
            ratios = own[a] - own[b] + _residual_gains(rows, correlation, a, b)
            against[a, b], against[b, a] = np.minimum(ratios, 0) ** 2, np.maximum(ratios, 0) ** 2
            # A pair that is close to a tie may tell the other way in the next round.
            slack = correlation[a, b] ** 2 / rows.shape[1] / 100
            hints[a, b], hints[b, a] = against[a, b] + slack, against[b, a] + slack
            pending[a, b] = pending[b, a] = False
            candidates &= against.sum(axis=1) <= against[favourite].sum()
        width *= 4
    return int(np.where(candidates, against.sum(axis=1), np.inf).argmin())


def _residual_gains(rows: NDArray[np.float32], correlation: Floats, causes: Indices, effects: Indices) -> Floats:
    """The residuals' part of Hyvärinen and Smith's (2013) log-likelihood ratio, of each cause --> effect."""
    gains, step = np.empty(len(causes)), max(LINGAM_BLOCK_CELLS // rows.shape[1], 1)
    slopes = correlation[causes, effects, None]
    slopes, scales = np.array([slopes, np.maximum(1 - slopes**2, 1e-12) ** -0.5], dtype=np.float32)
    for block in (slice(start, start + step) for start in range(0, len(causes), step)):
        x, y, slope, scale = rows[causes[block]], rows[effects[block]], slopes[block], scales[block]
        gains[block] = negentropy((y - slope * x) * scale) - negentropy((x - slope * y) * scale)
    return gains


def model_of_order(score: Lingam, order: Sequence[int], rng: Generator) -> LinearModel:
    """Choose each variable's parents among its predecessors, and check them.

    Where the noise is Gaussian or the rows are few, an order is partly arbitrary, and needs extra edges to fit.
    So unless every edge passes its check, other orders are tried for a sparser or likelier graph.
    """
    constraints, dag = score.constraints, _parents_in_order(score, order)
    one_way = constraints.forbidden & ~constraints.forbidden.T & ~constraints.not_ancestor
    model = _checked(score, dag)
    decided = all(model.directions[edge].verdict == "forward" for edge in pairs_in(dag))
    if decided and not score.worth_changing(dag, one_way & ~dag.T).any():
        return model
    dag = order_search(score, constraints, rng, order)
    # An edge that knowledge reverses mixes two noises, which can cost more negentropy than the edge explains.
    lost = score.worth_changing(dag, one_way & ~dag.T)
    kept = replace(constraints, required=constraints.required | lost.T)
    if lost.any() and not has_cycle(precedence(kept)):
        dag = order_search(score, kept, rng, topological_order(precedence(kept)))
    return _checked(score, dag)


def _parents_in_order(score: Lingam, order: Sequence[int]) -> Mask:
    """Start from the predecessors that matter beside all the others, so that effects which cancel are not missed."""
    rank, required = np.argsort(order), score.constraints.required
    # Row k of the inverse factor is the k-th regression, and the rows above it give its standard errors.
    squares = whitener(score.correlation[np.ix_(order, order)]) ** 2
    matter = (score.rows * squares > score.penalty * (squares.cumsum(axis=0) - squares))[np.ix_(rank, rank)].T
    allowed, dag = (rank[:, None] < rank) & ~score.constraints.forbidden, np.zeros_like(required)
    for node, masks in enumerate(zip(allowed.T, required.T, (matter & allowed | required).T, strict=True)):
        among, kept, start = (np.flatnonzero(mask).tolist() for mask in masks)
        dag[select_parents(partial(score.gaussian.family, node), set(among), kept, start), node] = True
    return dag


def _checked(score: Lingam, dag: Mask) -> LinearModel:
    """Knowledge, the decided edges and the colliders, and what follows. An edge that fits neither way stays open."""
    constraints, guess = score.constraints, dag
    if score.links is not None:
        rank = np.argsort(topological_order(dag | precedence(constraints)))
        guess = score.links & (rank[:, None] < rank)
    weights = parent_weights(score.correlation, guess)
    directions = edge_directions(guess, weights, score.noises(weights), score.standard)
    shown, graph = dag & ~score.worth_changing(dag, dag), MixedGraph.from_links(guess | guess.T)
    pdag = Pdag(graph, constraints, {ordered(a, b) for a, b in pairs_in(guess & ~shown)})
    known = pdag.orient(dict.fromkeys(pairs_in(guess & (constraints.required | constraints.forbidden.T)), "knowledge"))
    graph.overruled = {ordered(*edge) for edge in known if directions[edge].log_odds < -2 * _LEAST_LOG_ODDS}
    misfits = {ordered(*edge) for edge, result in directions.items() if result.verdict == "neither"}
    graph.conflicts |= misfits
    for edge in pdag.orient({edge: LINEAR for edge in pairs_in(shown) if directions[edge].verdict == "forward"}):
        graph.log_odds[edge] = directions[edge].log_odds
    # Where a hidden cause is suspected, a collider no longer shows who causes whom.
    if graph.undirected.any() and not misfits:
        test = FisherZ(score.correlation, score.rows)
        compelled = orient_dag(shown, shown | shown.T, test, Constraints.none(score.size))
        graph.ambiguous |= compelled.ambiguous
        for edge in pdag.orient({edge: compelled.evidence[edge] for edge in pairs_in(compelled.arrows & guess)}):
            graph.log_odds[edge] = compelled.log_odds[edge]
    # A collider of the guess that was not drawn must not pass for a non-collider.
    for middle, parents in enumerate(successors(guess.T)):
        graph.ambiguous.update((a, middle, b) for a, b in combinations(sorted(parents), 2))
    pdag.close()
    return LinearModel(weights, graph, directions)


def edge_directions(guess: Mask, weights: Floats, noises: Floats, inputs: Floats) -> dict[Pair, DirectionResult]:
    """Check each edge a --> b of `guess`, given each variable's noise (p, n) under `weights`.

    The noise of b must be independent of `inputs[a]`: of a itself, or of a's noise where there is feedback.
    """
    if not guess.any():
        return {}
    sd, directions = noises.std(axis=1), {}
    rows = (noises / sd[:, None]).astype(np.float32)
    own, telling = negentropy(rows), non_gaussian(noises / sd[:, None], LEVEL)
    for (a, b), misfit in zip(pairs_in(guess), _misfits(entries(guess), noises, inputs), strict=True):
        # Reversing an edge rotates its two noises into each other, which makes both more Gaussian if it was right.
        angle = np.arctan(weights[a, b] * sd[a] / sd[b])
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]], dtype=np.float32)
        log_odds = rows.shape[1] * float(own[a] + own[b] - negentropy(turn @ rows[[a, b]]).sum())
        decided = log_odds > _LEAST_LOG_ODDS and (telling[a] or telling[b])
        directions[a, b] = DirectionResult("neither" if misfit else "forward" if decided else "both", log_odds, LINEAR)
    return directions


def _misfits(edges: Indices, noises: Floats, inputs: Floats) -> Mask:
    """(m,): the edges that the model does not explain.

    One clear failure spoils every edge of its equation. It also shows that the model is wrong somewhere, so the other
    edges lose the benefit of the doubt.
    """
    of_input = {a: features_of(inputs[a]) for a in set(edges[:, 0].tolist())}
    of_noise = {node: features_of(noises[node]) for node in set(edges.ravel().tolist())}
    scores = np.array([dependence(of_input[a], of_noise[b], "line").score for a, b in edges.tolist()])
    failed = scores > -normal_quantile(_MISFIT_LEVEL / len(edges))
    if not failed.any():
        return failed
    scores = np.maximum(scores, [dependence(of_noise[a], of_noise[b], "line").score for a, b in edges.tolist()])
    suspect: Mask = scores > -normal_quantile(LEVEL)
    return suspect | np.isin(edges[:, 1], edges[failed, 1])
