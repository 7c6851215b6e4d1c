"""LiNGAM, the linear non-Gaussian acyclic model, and DirectLiNGAM (Shimizu et al. 2011).

A causal order gives a sparse graph. Each edge is then tested, and only the arrows that the data decide are drawn.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from statistics import NormalDist
from typing import Self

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
from causalcli.limits.functional import LINGAM_BLOCK_CELLS
from causalcli.methods.functional.direction import LINEAR, DirectionResult
from causalcli.search.order import order_search
from causalcli.search.pc import orient_dag
from causalcli.search.stepwise import select_parents
from causalcli.stats import diagnostics
from causalcli.stats.algebra import parent_weights, whitener
from causalcli.stats.basis import Layout
from causalcli.stats.entropy import CHANCE_GAIN, NonGaussian, negentropy, non_gaussian
from causalcli.stats.gram import RIDGE, Gram
from causalcli.stats.independence import FisherZ
from causalcli.stats.interfaces import Family
from causalcli.stats.residuals import dependence, features_of
from causalcli.stats.robust import outliers
from causalcli.stats.scores import GaussianScore

LEAST_ROWS = 20
LEAST_ROWS_PER_COLUMN = 2

_SINGULAR = 1e-11

LEVEL = 0.01
"""About the chance that Gaussian noise is taken for another kind, anywhere in a graph."""

LEAST_LOG_ODDS = 3.0
_MISFIT_LEVEL = 1e-4
"""Shared among a graph's edges. It is low because the test's far tail is heavier than nominal."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Standardized data, laid out by variable."""

    standard: Floats
    """(p, n)."""
    sd: Floats

    @classmethod
    def of(cls, data: Floats) -> Self:
        """Standardize complete (n, p) data without its outlying rows, one of which can decide a least-squares fit."""
        rows, size = data.shape
        needed, fix = max(LEAST_ROWS, LEAST_ROWS_PER_COLUMN * size), "Pick fewer --columns, or use --method order."
        require_rows(rows, needed, f"a linear non-Gaussian model of {size} columns", fix, "complete row")
        columns = np.ascontiguousarray(data.T)
        inside = ~outliers(data).any(axis=1)
        for kept in (columns,) if inside.all() else (columns.compress(inside, axis=1), columns):
            if np.ptp(kept, axis=1).all():
                sample = cls(standardized(kept), kept.std(axis=1))
                if np.linalg.eigvalsh(sample.correlation)[0] > _SINGULAR:
                    return sample
        raise InputError(
            "In the complete rows, a column is constant or a linear function of others, so it has no noise of "
            "its own. Leave it out with --exclude."
        )

    @property
    def size(self) -> int:
        return len(self.standard)

    @property
    def rows(self) -> int:
        return int(self.standard.shape[1])

    @cached_property
    def correlation(self) -> Floats:
        return self.standard @ self.standard.T / self.rows

    def residuals(self, weights: Floats) -> Floats:
        """(p, n): each variable's noise under these weights."""
        return (np.eye(self.size) - weights.T) @ self.standard

    def in_units(self, weights: Floats) -> Floats:
        """Weights among the standardized variables, in the data's own units."""
        return weights * self.sd / self.sd[:, None]


def standardized(rows: Floats) -> Floats:
    """Each row of (m, n) with mean 0 and variance 1. A constant row becomes zeros."""
    return diagnostics.standardized(rows.T)[0].T


@dataclass(frozen=True, eq=False)
class LinearModel:
    """Every matrix is (p, p), indexed [cause, effect]."""

    weights: Floats
    """The best guess, in the data's units. It has a direction for every link, decided or not."""
    arrows: Mask
    """The directions that are decided. A two-way link is two arrows."""
    undirected: Mask
    """Symmetric: links whose direction is not decided."""
    oriented_by: Mapping[Pair, str]
    """For each arrow."""
    directions: Mapping[Pair, DirectionResult]
    """For each (cause, effect) of the best guess: "forward", "both" or "neither"."""
    rows: int
    """Those that entered the fit, which outliers did not."""
    stable: bool = True
    """Whether a disturbance dies out under `weights`, as it always does without feedback."""
    alternatives: tuple[Floats, ...] = ()
    """Other weights that give the same distribution. Each differs from `weights` in one loop."""
    complete: bool = True
    """False if a loop has too many alternatives to list."""

    @property
    def overruled(self) -> list[Pair]:
        """The arrows that knowledge set against clear evidence."""
        known = [pair for pair, evidence in sorted(self.oriented_by.items()) if evidence == "knowledge"]
        return [pair for pair in known if self.directions[pair].log_odds < -2 * LEAST_LOG_ODDS]

    def where(self, *verdicts: str) -> Mask:
        """The edges of the best guess that have one of these verdicts."""
        mask = np.zeros_like(self.arrows)
        for pair, result in self.directions.items():
            mask[pair] = result.verdict in verdicts
        return mask

    @property
    def feedback(self) -> bool:
        return len(topological_order(self.weights != 0)) < len(self.weights)


class LingamScore(NonGaussian):
    """Parents are chosen by the Gaussian score, and orders also by the negentropy of their noises."""

    def __init__(self, sample: Sample, alpha: float | None) -> None:
        ones, correlation = np.ones(sample.size), sample.correlation + RIDGE * np.eye(sample.size)
        self.sample, self.gram = (
            sample,
            Gram(correlation, 0 * ones, ones, Layout.straight([1] * sample.size), sample.rows),
        )

        def of_noise(noise: Floats) -> float:
            return float(negentropy(noise[None] / np.sqrt(noise @ noise / len(noise)))[0])

        super().__init__(GaussianScore(self.gram, alpha), sample.standard, sample.standard, of_noise, CHANCE_GAIN)

    def gaussian_family(self, node: int, parents: Mask) -> Family:
        """Without the negentropy gain, which alone needs the rows. `parents` is (p,)."""
        return self.gaussian.family(node, np.flatnonzero(parents).tolist())

    def shown(self, dag: Mask) -> Mask:
        """The edges of a DAG that pay for themselves, as a required one need not."""
        shown = dag.copy()
        for node in range(self.size):
            shown[list(self.gaussian_family(node, dag[:, node]).removals), node] = False
        return shown


def lingam(
    data: Floats, constraints: Constraints, rng: Generator, alpha: float | None = None, links: Mask | None = None
) -> LinearModel:
    """DirectLiNGAM on complete (n, p) data. `alpha` sets an edge's penalty, and `links` fixes the adjacencies."""
    sample, constraints = Sample.of(data), within(constraints, links)
    order = causal_order(sample.standard, precedence(constraints))
    return model_of_order(LingamScore(sample, alpha), order, constraints, rng, links)


def causal_order(standard: Floats, precedes: Mask) -> list[int]:
    """DirectLiNGAM's order of the standardized rows of (p, n), causes first. `precedes[a, b]` puts a before b.

    Each round takes as root the column with the least evidence against it, and regresses it out of the others.
    That evidence is a sum of squares, so a part of the sum is a lower bound, and most pairs are never looked at.
    """
    rows, left = standard.copy(), np.arange(len(standard))
    correlation = rows @ rows.T / rows.shape[1]
    hints = correlation**2
    order = []
    while len(left) > 1:
        progress.report("Ordering the variables", 1 - (len(left) / len(standard)) ** 2)
        search = _RootSearch(rows.astype(np.float32), correlation, hints)
        root = search.winner(np.flatnonzero(~precedes[np.ix_(left, left)].any(axis=0)))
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


def likelihood_ratios(
    rows: NDArray[np.float32], own: Floats, correlation: Floats, causes: Indices, effects: Indices
) -> Floats:
    """Hyvärinen and Smith's (2013) log-likelihood ratio per observation, of each cause --> effect to the reverse.

    `rows` is (p, n) and standardized, `own` is its negentropy, and `correlation` has one entry per pair.
    """
    ratios = own[causes] - own[effects]
    slopes = correlation.astype(np.float32)[:, None]
    scales = (1 / np.sqrt(np.maximum(1 - correlation**2, 1e-12))).astype(np.float32)[:, None]
    step = max(LINGAM_BLOCK_CELLS // rows.shape[1], 1)
    for start in range(0, len(causes), step):
        block = slice(start, start + step)
        cause, effect = rows[causes[block]], rows[effects[block]]
        forward, backward = effect - slopes[block] * cause, cause - slopes[block] * effect
        forward *= scales[block]
        backward *= scales[block]
        ratios[block] += negentropy(forward) - negentropy(backward)
    return ratios


class _RootSearch:
    """One round. `hints` keeps the last evidence seen for each pair: it sets the order of work, never the result."""

    def __init__(self, rows: NDArray[np.float32], correlation: Floats, hints: Floats) -> None:
        self.rows, self.correlation, self.hints = rows, correlation, hints
        self.own = negentropy(rows)
        self.against = np.zeros_like(correlation)
        self.open = ~np.eye(len(rows), dtype=bool)

    def winner(self, candidates: Indices) -> int:
        """The candidate with the least evidence against it."""
        width = 1
        while len(candidates) > 1:
            hoped = np.where(self.open, self.hints, self.against)[candidates].sum(axis=1)
            favourite = candidates[np.argmin(hoped)]
            self._compare(candidates[candidates == favourite], len(self.rows))
            # Each other one first meets the partners that told most against it before, since one often settles it.
            for _ in range(2):
                self._compare(self._unbeaten(candidates, favourite), width)
                width *= 2
            candidates = self._unbeaten(candidates, favourite)
            if not self.open[candidates].any():
                break
        return int(candidates[np.argmin(self.against[candidates].sum(axis=1))])

    def _unbeaten(self, candidates: Indices, finished: np.intp) -> Indices:
        """The candidates that a finished one has not beaten yet, itself among them."""
        bounds = self.against.sum(axis=1)
        return np.compress(bounds[candidates] <= bounds[finished], candidates)

    def _compare(self, candidates: Indices, width: int) -> None:
        """Compare each candidate with its `width` most promising open partners, and record both sides."""
        promise = np.where(self.open[candidates], self.hints[candidates], -1)
        wanted = np.zeros_like(self.open)
        wanted[candidates[:, None], np.argsort(-promise, axis=1)[:, :width]] = True
        a, b = np.nonzero(np.triu((wanted | wanted.T) & self.open))
        ratios = likelihood_ratios(self.rows, self.own, self.correlation[a, b], a, b)
        self.against[a, b], self.against[b, a] = np.minimum(ratios, 0) ** 2, np.maximum(ratios, 0) ** 2
        # A pair that is close to a tie may tell the other way in the next round.
        slack = self.correlation[a, b] ** 2 / self.rows.shape[1] / 100
        self.hints[a, b], self.hints[b, a] = self.against[a, b] + slack, self.against[b, a] + slack
        self.open[a, b] = self.open[b, a] = False


def within(constraints: Constraints, links: Mask | None) -> Constraints:
    """Knowledge that also keeps to fixed links: no other edge, and the one direction that a link has left."""
    if links is None:
        return constraints
    links = constraints.bind(links)
    bound = replace(
        constraints,
        forbidden=constraints.forbidden | ~links,
        required=constraints.required | links & constraints.forbidden.T,
    )
    if len(topological_order(precedence(bound))) < len(links):
        raise InputError("The knowledge turns the links of --graph into a cycle. Remove a link or a forbidden edge.")
    return bound


def precedence(constraints: Constraints) -> Mask:
    """Whether knowledge puts a before b in the causal order, indexed [a, b]."""
    return constraints.required | constraints.not_ancestor.T


def model_of_order(
    score: LingamScore, order: Sequence[int], constraints: Constraints, rng: Generator, links: Mask | None
) -> LinearModel:
    """Choose each variable's parents among its predecessors, and check them. `constraints` come from `within`.

    Where the noise is Gaussian or the rows are few, an order is partly arbitrary, and needs extra edges to fit.
    So unless every edge passes its check, other orders are tried for a sparser or likelier graph.
    """
    dag = _parents_in_order(score, order, constraints)
    model = _checked(score, dag, constraints, links)
    suspect = any(model.directions[edge].verdict != "forward" for edge in pairs_in(dag))
    if not (suspect or _lost_to_knowledge(score, dag, constraints).any()):
        return model
    dag = order_search(score, constraints, rng, order)
    # An edge that knowledge reverses mixes two noises, which can cost more negentropy than the edge explains.
    if (lost := _lost_to_knowledge(score, dag, constraints)).any():
        kept = replace(constraints, required=constraints.required | lost.T)
        if len(order := topological_order(precedence(kept))) == len(dag):
            dag = order_search(score, kept, rng, order)
    return _checked(score, dag, constraints, links)


def _parents_in_order(score: LingamScore, order: Sequence[int], constraints: Constraints) -> Mask:
    """Start from the predecessors that matter beside all the others, so that effects which cancel are not missed."""
    places = np.ix_(order, order)
    unmixing = whitener(score.gram.correlation[places])
    dag = np.zeros(unmixing.shape, dtype=bool)
    # Row k of the inverse factor is the k-th regression, and the rows above it give its standard errors.
    variances = np.cumsum(unmixing**2, axis=0) - unmixing**2
    dag[places] = np.tril(score.gram.rows * unmixing**2 > score.penalty * variances, -1).T
    rank = np.argsort(order)
    allowed = (rank[:, None] < rank) & ~constraints.forbidden
    dag = dag & allowed | constraints.required
    for node in range(len(dag)):
        among, required, start = (
            np.flatnonzero(mask[:, node]).tolist() for mask in (allowed, constraints.required, dag)
        )
        dag[:, node] = False
        dag[select_parents(partial(score.gaussian.family, node), set(among), required, start), node] = True
    return dag


def _lost_to_knowledge(score: LingamScore, dag: Mask, constraints: Constraints) -> Mask:
    """The edges that the data ask for, and that are missing because they are allowed only the other way."""
    one_way = constraints.forbidden & ~constraints.forbidden.T & ~constraints.not_ancestor & ~dag.T
    wanted = np.zeros_like(dag)
    for node in np.flatnonzero(one_way.any(axis=0)).tolist():
        wanted[list(score.gaussian_family(node, dag[:, node]).additions), node] = True
    return wanted & one_way


def _checked(score: LingamScore, dag: Mask, constraints: Constraints, links: Mask | None) -> LinearModel:
    sample = score.sample
    guess = dag
    if links is not None:
        rank = np.argsort(topological_order(dag | precedence(constraints)))
        guess = constraints.bind(links) & (rank[:, None] < rank)
    weights = parent_weights(sample.correlation, guess)
    directions = edge_directions(guess, weights, sample.residuals(weights), sample.standard)
    graph = decided_pattern(score, guess, score.shown(dag), directions, constraints)
    return LinearModel(
        sample.in_units(weights), graph.arrows, graph.undirected, graph.evidence, directions, sample.rows
    )


def decided_pattern(
    score: LingamScore, guess: Mask, shown: Mask, directions: Mapping[Pair, DirectionResult], constraints: Constraints
) -> MixedGraph:
    """Knowledge, the decided edges and the colliders, and what follows. An edge that fits neither way stays open."""
    loose = {ordered(a, b) for a, b in pairs_in(guess & ~shown)}
    pdag = Pdag(MixedGraph.from_links(guess | guess.T), constraints, loose)
    pdag.orient(dict.fromkeys(pairs_in(guess & (constraints.required | constraints.forbidden.T)), "knowledge"))
    misfits = {ordered(*edge) for edge, result in directions.items() if result.verdict == "neither"}
    pdag.graph.conflicts |= misfits
    decided = {edge: LINEAR for edge in pairs_in(shown) if directions[edge].verdict == "forward"}
    pdag.orient(decided)
    # Where a hidden cause is suspected, a collider no longer shows who causes whom.
    if pdag.graph.undirected.any() and not misfits:
        test = FisherZ(score.gram.correlation, score.gram.rows)
        compelled = orient_dag(shown, shown | shown.T, test, Constraints.none(len(guess)))
        pdag.graph.ambiguous |= compelled.ambiguous
        pdag.orient({edge: compelled.evidence[edge] for edge in pairs_in(compelled.arrows & guess)})
    # A collider of the guess that was not drawn must not pass for a non-collider.
    for middle, parents in enumerate(successors(guess.T)):
        pdag.graph.ambiguous.update((a, middle, b) for a, b in combinations(sorted(parents), 2))
    pdag.close()
    return pdag.graph


def edge_directions(guess: Mask, weights: Floats, noises: Floats, inputs: Floats) -> dict[Pair, DirectionResult]:
    """Check each edge a --> b of `guess`, given each variable's noise (p, n) under `weights`.

    The noise of b must be independent of `inputs[a]`: of a itself, or of a's noise where there is feedback.
    """
    edges = entries(guess)
    if not len(edges):
        return {}
    sd = noises.std(axis=1)
    standard = noises / sd[:, None]
    causes, effects = edges.T
    ratios = _reversal_log_odds(standard, edges, weights[causes, effects] * sd[causes] / sd[effects])
    telling = non_gaussian(standard, LEVEL)
    decided = (ratios > LEAST_LOG_ODDS) & (telling[causes] | telling[effects])
    verdicts = np.where(_misfits(edges, noises, inputs), "neither", np.where(decided, "forward", "both"))
    return {
        (a, b): DirectionResult(verdict, log_odds, LINEAR)
        for (a, b), verdict, log_odds in zip(edges.tolist(), verdicts.tolist(), ratios.tolist(), strict=True)
    }


def _misfits(edges: Indices, noises: Floats, inputs: Floats) -> Mask:
    """(m,): the edges that the model does not explain.

    One clear failure spoils every edge of its equation. It also shows that the model is wrong somewhere, so the other
    edges lose the benefit of the doubt.
    """
    of_input = {a: features_of(inputs[a]) for a in set(edges[:, 0].tolist())}
    of_noise = {node: features_of(noises[node]) for node in set(edges.ravel().tolist())}
    scores = np.array([dependence(of_input[a], of_noise[b], "line").score for a, b in edges.tolist()])
    failed = scores > -NormalDist().inv_cdf(_MISFIT_LEVEL / len(edges))
    if not failed.any():
        return failed
    scores = np.maximum(scores, [dependence(of_noise[a], of_noise[b], "line").score for a, b in edges.tolist()])
    suspect: Mask = scores > -NormalDist().inv_cdf(LEVEL)
    return suspect | np.isin(edges[:, 1], edges[failed, 1])


def _reversal_log_odds(noises: Floats, edges: Indices, slopes: Floats) -> Floats:
    """(m,): the log-likelihood ratio of each edge (a, b) against its reverse, with all else held fixed.

    `slopes` are the edges' weights in units of the standardized `noises` (p, n). Reversing an edge rotates its two
    noises into each other, which makes both more Gaussian if the edge was right.
    """
    rows = noises.astype(np.float32)
    own = negentropy(rows)
    ratios = own[edges].sum(axis=1)
    for k, (pair, angle) in enumerate(zip(edges, np.arctan(slopes), strict=True)):
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]], dtype=np.float32)
        ratios[k] -= negentropy(turn @ rows[pair]).sum()
    log_odds: Floats = noises.shape[1] * ratios
    return log_odds
