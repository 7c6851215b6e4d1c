"""The linear non-Gaussian model: its rows, its score, and the check of each of its edges.

Whether what a least-squares line leaves over is independent of its input, for many edges at once.
Each variable's features serve all its edges, and need no ranks, so ties do no harm.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Self

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import InputError
from causalcli.graph.mixed import Pair, entries
from causalcli.graph.walks import topological_order
from causalcli.methods.functional.direction import DirectionResult
from causalcli.stats import diagnostics
from causalcli.stats.basis import Layout
from causalcli.stats.entropy import negentropy
from causalcli.stats.entropy import non_gaussian as non_gaussian
from causalcli.stats.gram import RIDGE, Gram
from causalcli.stats.interfaces import Family
from causalcli.stats.residuals import fourier_dependence, fourier_features
from causalcli.stats.scores import GaussianScore

LEAST_ROWS = 20
LEAST_ROWS_PER_COLUMN = 2

_FENCES = ((1, 0.05), (2, 0.2))
"""How many widths of its column's central 90% beyond them a wild cell lies (5 or 8 Gaussian standard deviations),
and the largest share of the rows that each fence may cost."""
_SINGULAR = 1e-11

EVIDENCE = "non-gaussian"
LEVEL = 0.01
"""About the chance that Gaussian noise is taken for another kind, anywhere in a graph."""

LEAST_LOG_ODDS = 3.0
_MISFIT_LEVEL = 1e-4
"""Shared among a graph's edges. It is low because the test's far tail is heavier than nominal."""

_CHANCE_CREDIT = 6.0
"""Gaussian noise earns less than this 19 times in 20, and it must not earn an extra edge."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Standardized data, laid out by variable."""

    standard: Floats
    """(p, n)."""
    sd: Floats

    @classmethod
    def of(cls, data: Floats) -> Self:
        """Standardize complete (n, p) data without its wild rows, one of which can decide a least-squares fit."""
        rows, size = data.shape
        needed = max(LEAST_ROWS, LEAST_ROWS_PER_COLUMN * size)
        if rows < needed:
            raise InputError(
                f"The linear non-Gaussian methods need at least {needed} complete rows for {size} columns, "
                f"and there are {rows}. Pick fewer columns with --columns, or use --method order."
            )
        columns = np.ascontiguousarray(data.T)
        tame = tame_rows(columns)
        for kept in (columns,) if tame.all() else (columns.compress(tame, axis=1), columns):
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


def tame_rows(columns: Floats) -> Mask:
    """(n,): the observations of (p, n) with no wild cell. If many have one, the tails are heavy, and all stay."""
    tail = columns.shape[1] // 20
    low, high = np.sort(columns, axis=1)[:, [tail, -1 - tail]].T
    for widths, most in _FENCES:
        margin = np.where(high > low, widths * (high - low), np.inf)
        tame = np.all((columns >= (low - margin)[:, None]) & (columns <= (high + margin)[:, None]), axis=0)
        if tame.mean() >= 1 - most:
            return np.asarray(tame)
    return np.ones(columns.shape[1], dtype=bool)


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
    """Those that entered the fit, which wild ones did not."""
    stable: bool = True
    """Whether a disturbance dies out under `weights`, as it always does without feedback."""
    alternatives: tuple[Floats, ...] = ()
    """Other weights that give the same distribution. Each differs from `weights` in one loop."""
    complete: bool = True
    """False if a loop has too many alternatives to list."""

    @property
    def feedback(self) -> bool:
        return len(topological_order(self.weights != 0)) < len(self.weights)


def judge_edges(guess: Mask, weights: Floats, noises: Floats, inputs: Floats) -> dict[Pair, DirectionResult]:
    """Check each edge a --> b of `guess`, given each variable's noise (p, n) under `weights`.

    The noise of b must be independent of `inputs[a]`: of a itself, or of a's noise where there is feedback.
    """
    edges = entries(guess)
    if not len(edges):
        return {}
    sd = noises.std(axis=1)
    standard = noises / sd[:, None]
    causes, effects = edges.T
    leanings = edge_leanings(standard, edges, weights[causes, effects] * sd[causes] / sd[effects])
    telling = non_gaussian(standard, LEVEL)
    decided = (leanings > LEAST_LOG_ODDS) & (telling[causes] | telling[effects])
    verdicts = np.where(_misfits(edges, noises, inputs), "neither", np.where(decided, "forward", "both"))
    return {
        (a, b): DirectionResult(verdict, log_odds, EVIDENCE)
        for (a, b), verdict, log_odds in zip(edges.tolist(), verdicts.tolist(), leanings.tolist(), strict=True)
    }


def _misfits(edges: Indices, noises: Floats, inputs: Floats) -> Mask:
    """(m,): the edges that the model does not explain.

    One clear failure spoils every edge of its equation. It also shows that the model is wrong somewhere, so the other
    edges lose the benefit of the doubt.
    """
    of_input = {a: fourier_features(inputs[a]) for a in set(edges[:, 0].tolist())}
    of_noise = {node: fourier_features(noises[node]) for node in set(edges.ravel().tolist())}
    scores = np.array([fourier_dependence(of_input[a], of_noise[b]) for a, b in edges.tolist()])
    failed = scores > -NormalDist().inv_cdf(_MISFIT_LEVEL / len(edges))
    if not failed.any():
        return failed
    scores = np.maximum(scores, [fourier_dependence(of_noise[a], of_noise[b]) for a, b in edges.tolist()])
    doubted: Mask = scores > -NormalDist().inv_cdf(LEVEL)
    return doubted | np.isin(edges[:, 1], edges[failed, 1])


def edge_leanings(noises: Floats, edges: Indices, slopes: Floats) -> Floats:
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
    leanings: Floats = noises.shape[1] * ratios
    return leanings


def negentropy_gain(noises: Floats) -> Floats:
    """(m,): twice the log-likelihood that each standardized row of (m, n) gains by not being taken as Gaussian."""
    earned: Floats = np.maximum(2 * noises.shape[1] * negentropy(noises) - _CHANCE_CREDIT, 0)
    return earned


class LingamScore(GaussianScore):
    """Parents are chosen by the Gaussian score, and orders also by how far their noises are from Gaussian."""

    def __init__(self, sample: Sample, alpha: float | None) -> None:
        ones, correlation = np.ones(sample.size), sample.correlation + RIDGE * np.eye(sample.size)
        super().__init__(Gram(correlation, 0 * ones, ones, Layout.straight([1] * sample.size), sample.rows), alpha)
        self.sample = sample
        self.effort += 30 + sample.rows / 100

    def family(self, node: int, parents: Sequence[int]) -> Family:
        fit = self.fit(node, parents)
        noise = self.sample.standard[node] - fit.coefficients[:, 0] @ self.sample.standard[fit.features]
        noise /= np.sqrt(noise @ noise / len(noise))
        return self.summarize(node, parents, fit)._replace(negentropy_gain=float(negentropy_gain(noise[None])[0]))

    def gaussian_family(self, node: int, parents: Mask) -> Family:
        """A family without its credit, which alone needs the rows. `parents` is (p,)."""
        return super().family(node, np.flatnonzero(parents).tolist())

    def shown(self, dag: Mask) -> Mask:
        """The edges of a DAG that pay for themselves, as a required one need not."""
        shown = dag.copy()
        for node in range(self.size):
            shown[list(self.gaussian_family(node, dag[:, node]).removals), node] = False
        return shown


def solved(equations: Floats, variables: Indices) -> Floats:
    """(p, m) weights [cause, effect]: each of the (m, p) equations, solved for its entry of `variables`."""
    own = np.arange(len(variables))
    weights = -equations.T / equations[own, variables]
    weights[variables, own] = 0
    return weights + 0.0
