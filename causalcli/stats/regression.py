"""Least squares: a design made of blocks of features, its fit from moments or from rows, and robust inference."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.stats.distributions import f_tail, t_quantile
from causalcli.stats.groups import Groups

Places: TypeAlias = slice | list[int] | Indices
"""Where some features stand among the coefficients."""

EVERY = slice(None)
_RANK_TOLERANCE = 1e-9


class Block(NamedTuple):
    """Columns (steps, width) that enter a regression together."""

    values: Floats
    variable: int = -1
    """The one that they are made from, if there is one."""
    basis: int = 0
    """How they were made from it, by the method's own numbering. 0 is the variable itself."""


class Design:
    """A term is a block at a lag, numbered lag * blocks + block. A feature is likewise a column at a lag.

    `rows` are the steps that are regressed, in rising order: by default, all that have every lag. `variable`, `basis`,
    `lag`, `width` and `start` have shape (terms,).
    """

    def __init__(self, blocks: Sequence[Block], lags: int = 0, rows: Indices | None = None) -> None:
        self.blocks, self.lags = blocks, lags
        self.rows = np.arange(lags, len(blocks[0].values)) if rows is None else rows
        terms = [(b.variable, b.basis, lag, b.values.shape[1]) for lag in range(lags + 1) for b in blocks]
        self.variable, self.basis, self.lag, self.width = np.array(terms, dtype=np.intp).reshape(-1, 4).T
        self.slices = [slice(*pair) for pair in pairwise([0, *self.width.cumsum().tolist()])]
        """Each term's features."""

    @cached_property
    def columns(self) -> Floats:
        """Shape (columns, steps)."""
        return np.ascontiguousarray(np.concatenate([block.values.T for block in self.blocks]))

    @cached_property
    def start(self) -> Indices:
        return np.cumsum(self.width) - self.width

    def term(self, block: int, lag: int) -> int:
        return lag * len(self.blocks) + block

    def features(self, terms: Iterable[int]) -> list[int]:
        return [k for term in terms for k in range(self.slices[term].start, self.slices[term].stop)]

    def gather(self, features: Iterable[int], columns: Floats | Mask | None = None) -> Floats:
        """Shape (k, rows): these features, or the same cells of another array shaped like `self.columns`."""
        columns = self.columns if columns is None else columns
        places = (divmod(feature, len(columns)) for feature in features)
        if len(self.rows) + self.lags == columns.shape[1]:
            return np.array([columns[column, self.lags - lag : columns.shape[1] - lag] for lag, column in places])
        return np.array([columns[column].take(self.rows - lag) for lag, column in places])


@dataclass(frozen=True)
class Estimates:
    """Asymptotically linear estimates (k,), with each row's influence on them (n, k)."""

    values: Floats
    influence: Floats
    df: float
    clusters: Indices | None = None
    """Shape (n,), numbered from 0. If given, only the clusters are taken to be independent."""

    def combined(self, weights: Floats) -> Self:
        """Linear combinations of the values. `weights` has shape (k, m)."""
        return replace(self, values=self.values @ weights, influence=self.influence @ weights)

    def independent(self) -> tuple[Floats, float]:
        """The influence of each row or cluster (Liang and Zeger 1986), and the degrees of freedom that they leave."""
        if self.clusters is None:
            return self.influence, self.df
        sums = np.stack([np.bincount(self.clusters, column) for column in self.influence.T], axis=1)
        count = int(np.count_nonzero(np.bincount(self.clusters)))
        return sums * np.sqrt(count / (count - 1)), min(self.df, count - 1)

    def intervals(self) -> Floats:
        """Student's, at 95%. Shape (k, 2)."""
        influence, df = self.independent()
        # In the units of an effect, squares can leave the floats' range.
        reach = t_quantile(0.975, df) * np.hypot.reduce(influence)
        return np.stack([self.values - reach, self.values + reach], axis=1)

    def p_value(self) -> float:
        """Wald's test that all the values are 0, with Hotelling's correction, which matters where clusters are few."""
        influence, df = self.independent()
        fit = MomentFit(influence.T @ influence, self.values)
        if not fit.rank or (left := df - fit.rank + 1) < 1:
            return 1.0
        return float(f_tail(self.values @ fit.coefficients * left / (fit.rank * df), fit.rank, left))


class MomentFit:
    """Least squares from the sums of products X'X (k, k) and X'y, of shape (k,) or (k, responses).

    A `ridge` is added to the diagonal. With None, features of about unit scale may repeat one another: the solution
    is then that of least norm, and `rank` counts the independent ones.
    """

    def __init__(self, products: Floats, cross: Floats, ridge: Floats | float | None = None) -> None:
        self.rank = len(products)
        if ridge is None:
            sizes, axes = np.linalg.eigh(products)
            kept = sizes > _RANK_TOLERANCE * sizes.max(initial=0)
            inverse, self.rank = (axes[:, kept] / sizes[kept]) @ axes[:, kept].T, int(kept.sum())
        else:
            products = products.copy()
            products.flat[:: self.rank + 1] += ridge
            inverse = np.linalg.inv(products)
        self.inverse: Floats = np.asarray(inverse, dtype=float)
        self.coefficients: Floats = self.inverse @ cross


class LinearFit(MomentFit):
    """Least squares from rows: `features` (n, k), and a `response` of shape (n,) or, without inference, (n, m).

    `weights` and `clusters` have shape (n,). Here the `ridge` is a share of each feature's sum of squares.
    `inflation` widens the standard errors of clusters that are not quite independent.
    """

    def __init__(
        self,
        features: Floats,
        response: Floats,
        weights: Floats | None = None,
        clusters: Indices | None = None,
        ridge: float | None = None,
        inflation: float = 1.0,
    ) -> None:
        self.features, self.response, self.inflation = features, response, inflation
        self.weights, self.clusters, self.ridge = weights, clusters, ridge
        self._weighted = features.T if weights is None else features.T * weights
        products = self._weighted @ features
        super().__init__(products, self._weighted @ response, ridge and ridge * (products.diagonal() + 1))
        self.df = len(features) - self.rank

    @cached_property
    def fitted(self) -> Floats:
        return self.features @ self.coefficients

    @cached_property
    def residuals(self) -> Floats:
        return self.response - self.fitted

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are only rounding, in which a test would find patterns."""
        return bool(self.residuals.std() <= 1e-7 * self.fitted.std())

    @cached_property
    def leverage(self) -> Floats:
        return self._leverage(self.sensitivity())

    def sensitivity(self, at: Places = EVERY) -> Floats:
        """Rows of (X'WX)^-1 X'W, shape (k, n): how far these coefficients move with each row's response."""
        return self.inverse[at] @ self._weighted

    def influence(self, at: Places = EVERY) -> Floats:
        """Shape (n, k): how far these coefficients would move without each row or, summed, without each cluster."""
        moves = self.sensitivity(at)
        if self.clusters is not None:
            # To first order, the residuals of a fit that has not seen the cluster.
            pulls = np.stack([np.bincount(self.clusters, row * self.residuals) for row in self._weighted], axis=1)
            moves *= self.residuals + ((pulls @ self.inverse)[self.clusters] * self.features).sum(axis=1)
            return self.inflation * moves.T
        moves *= self.residuals / np.maximum(1 - (self._leverage(moves) if at is EVERY else self.leverage), 1e-6)
        return moves.T

    def estimates(self, at: Places = EVERY) -> Estimates:
        return Estimates(self.coefficients[at], self.influence(at), self.df, self.clusters)

    def robust_covariance(self) -> Floats:
        """HC3 (MacKinnon and White 1985) of the coefficients, summed within any clusters. Shape (k, k)."""
        influence, _ = self.estimates().independent()
        return influence.T @ influence

    def score(self, at: list[int], coefficients: Floats | None = None) -> float:
        """The robust score statistic for these coefficients being 0: chi-squared, and at most n. Rows are independent.

        Each row's noise is taken from the fit without these features, so they gain nothing by chasing a few rows.
        Other `coefficients` (k,), such as the jackknife's, may be tested in place of the fit's own.
        """
        tested, moves = (self.coefficients if coefficients is None else coefficients)[at], self.sensitivity(at)
        explained = _solve(self.inverse[np.ix_(at, at)], tested) @ moves
        moves *= self.residuals + (explained if self.weights is None else explained / self.weights)
        return wald(tested, moves @ moves.T)

    def _leverage(self, sensitivity: Floats) -> Floats:
        leverage: Floats = np.einsum("ij,ij->j", sensitivity, self.features.T)
        return leverage


class HalfPanelJackknife:
    """Dhaene and Jochmans (2015): 2 * (a fit within units) - (the same fit within their `halves`).

    Taking out each unit's level or `trend` (n,) biases the coefficients of lags by about 1 / its steps (Nickell 1981).
    Halves double that bias, so the difference removes it.
    """

    def __init__(self, fit: LinearFit, halves: Groups, trend: Floats | None = None) -> None:
        features, response = halves.centred(fit.features.T, trend).T, halves.centred(fit.response, trend)
        self._whole, self._halved = fit, LinearFit(features, response, ridge=fit.ridge)
        self.coefficients: Floats = 2 * fit.coefficients - self._halved.coefficients

    def influence(self) -> Floats:
        return 2 * self._whole.influence() - self._halved.influence()


def wald(coefficients: Floats, covariance: Floats, at: Places = EVERY) -> float:
    """Wald's statistic b' V^-1 b of the coefficients `at`, summed over the responses if they have shape (k, m).

    With a fit's `inverse` as V, it is the sum of squares that those features explain beside the others.
    """
    tested, block = coefficients[at], covariance[at][:, at]
    if tested.size == 1:
        return float(tested.item() ** 2 / max(block.item(), 1e-200))
    return max(float(np.vdot(tested, _solve(block, tested))), 0.0)


def _solve(covariance: Floats, values: Floats) -> Floats:
    return MomentFit(covariance, values, 1e-12 * covariance.diagonal() + 1e-200).coefficients
