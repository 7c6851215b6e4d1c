"""The penalized Gaussian likelihood of a family: linear, with categories, and with the nonlinear terms that pay."""

from collections.abc import Sequence
from math import log, log1p, sqrt
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats
from causalcli.stats.distributions import chi_square_quantile
from causalcli.stats.gram import Gram
from causalcli.stats.interfaces import Family

FLOOR = 1e-7
"""The least that a residual variance counts as, so that nothing is gained by explaining what rounding has left."""
WIDTH_POWER = 0.6
"""A term of df parameters costs df - 1, their share of chance, plus df to this power times the penalty of one."""
NONLINEAR_SURCHARGE = 1.5

MEDIAN_CHI_SQUARED = 0.455
MOST_INFLATION, PAIRS_PER_INFLATION = 4.0, 10


def skewness_correction(skewness: Floats, penalty: float, rows: int) -> Floats:
    """The extra penalty for each pair, (p,) -> (p, p): the correlation of two skewed columns has a long tail."""
    excess = np.abs(np.outer(skewness, skewness)) * np.sqrt(penalty / rows) / 6
    penalties: Floats = penalty * excess * (2 + np.minimum(excess, 1))
    return penalties


class FamilyFit(NamedTuple):
    """A node on some terms. Gains and losses are in units of cost, before penalties."""

    terms: list[int]
    features: list[int]
    coefficients: Floats
    """Shape (features, the node's own features)."""
    deviance: float
    rows: int
    explained: Floats
    """The share of the residual that each term of the layout would explain. Exact for a term of one feature."""
    losses: list[float]
    """From dropping each of `terms`. Exact likewise."""

    @property
    def gains(self) -> Floats:
        """From adding each term."""
        return -self.rows * np.log1p(-np.minimum(self.explained, 1 - FLOOR))


class GaussianScore:
    """n ln det(residual covariance) plus a penalty per parent, which is the same from both ends of an edge.

    By default one number costs max(2 ln n, ln n + 2 ln p); with `alpha`, as much as a test at that level demands.
    """

    def __init__(
        self, gram: Gram, alpha: float | None = None, skewness: Floats | None = None, inflation: float = 1.0
    ) -> None:
        self.gram, self.layout, self.size = gram, gram.layout, gram.layout.size
        self.effort = 30 + len(gram.correlation) / 40 + 100 * (len(gram.correlation) > self.size)
        rows, widths = gram.rows, np.array(self.layout.widths)
        self.penalty = inflation * usual_penalty(rows, self.size) if alpha is None else term_penalty(1, 0, alpha)
        self._owners = np.array(self.layout.owners[self.size :], dtype=np.intp)
        # Families are remembered by the thousand, and so share one object for each variable.
        self._variables = np.arange(self.size).astype(object)
        self._blocks = len(gram.correlation) > len(widths)
        self._penalties = self._term_penalties(widths[: self.size, None] * widths, alpha, skewness)
        self._least_shares = -np.expm1(-self._penalties / rows)
        # Each regressor uses up a row, which matters when rows are few.
        spare = rows - 2.0 - np.arange(1, min(len(gram.correlation), max(rows - 3, 1)) + 1)
        self._small_sample = np.cumsum([0, *(self.penalty * (rows / np.maximum(spare, 1) - 1))]).tolist()

    def _term_penalties(self, df: Floats, alpha: float | None, skewness: Floats | None) -> Floats:
        """The penalty of each term for each node: (p, terms)."""
        kinds = np.arange(1, df.max() + 1) if df.max() < 100 else np.unique(df)
        each = [term_penalty(df, self.penalty, alpha) for df in kinds]
        penalties = np.array(each)[np.searchsorted(kinds, df)]
        penalties[:, self.size :] *= NONLINEAR_SURCHARGE
        if skewness is not None:
            penalties[:, : self.size] += skewness_correction(skewness, self.penalty, self.gram.rows)
        if self.gram.pair_rows is not None:
            penalties *= (self.gram.rows - 3) / np.maximum(self.gram.pair_rows[:, self.layout.owners] - 3, 1e-3)
        return penalties

    def family(self, node: int, parents: Sequence[int]) -> Family:
        return self.summarize(node, parents, self.fit(node, parents))

    def summarize(self, node: int, parents: Sequence[int], fit: FamilyFit) -> Family:
        penalties = self._penalties[node]
        paid = penalties.take(fit.terms).tolist()
        worth = [loss - penalty for loss, penalty in zip(fit.losses, paid, strict=True)]
        if not len(self._owners):
            promise = fit.explained - self._least_shares[node]
        else:
            promise = fit.gains - penalties
            promise = promise[: self.size] + np.bincount(self._owners, np.maximum(promise[self.size :], 0), self.size)
            for term, value in zip(fit.terms[len(parents) :], worth[len(parents) :], strict=True):
                worth[parents.index(self.layout.owners[term])] += value
            promise[parents] = 0
        promise[node] = 0
        hopeful = (promise > 0).nonzero()[0]
        used, own = len(fit.features), self.layout.widths[node]
        small_sample = (
            sum(self._small_sample[used : used + own]) if used + own <= len(self._small_sample) else 1e12 * used
        )
        removals = [parent for value, parent in sorted(zip(worth, parents, strict=False)) if value < 0]
        additions = self._variables.take(hopeful[(-promise[hopeful]).argsort()]).tolist()
        return Family(fit.deviance + sum(paid) + small_sample, additions, removals)

    def fit(self, node: int, parents: Sequence[int]) -> FamilyFit:
        """Regress a node on its parents, and on those of their nonlinear terms that pay."""
        fit = self._regress(node, list(parents))
        untried = (
            [term for parent in parents for term in self.layout.nonlinear_terms[parent]] if len(self._owners) else []
        )
        penalties = self._penalties[node]
        while untried and (most := max(worth := (fit.gains[untried] - penalties[untried]).tolist())) > 0:
            chosen = [term for term, value in zip(untried, worth, strict=True) if value > most / 20]
            untried = [term for term in untried if term not in chosen]
            fit = self._regress(node, fit.terms + chosen)
        while len(fit.terms) > len(parents):
            value, weakest = min(
                (fit.losses[k] - penalties[t], t) for k, t in enumerate(fit.terms) if k >= len(parents)
            )
            if value > 0:
                break
            fit = self._regress(node, [term for term in fit.terms if term != weakest])
        return fit

    def _regress(self, node: int, terms: list[int]) -> FamilyFit:
        correlation, layout, rows = self.gram.correlation, self.layout, self.gram.rows
        features = [k for term in terms for k in layout.features[term]] if self._blocks else terms
        first = layout.features[node][0]
        own = slice(first, first + layout.widths[node])
        known = correlation.take(features, axis=0)
        inverse = np.linalg.inv(known.take(features, axis=1))
        coefficients = inverse @ known
        weights = coefficients[:, own].copy()
        shared = correlation[own] - weights.T @ known
        coefficients *= known
        unexplained = np.maximum(1 - np.add.reduce(coefficients), FLOOR)
        if len(shared) == 1:
            left = max(shared.item(first), FLOOR)
            log_left, explained, relied = log(left), shared[0] ** 2 / left, weights[:, 0] ** 2 / left
        else:
            sizes, axes = np.linalg.eigh(shared[:, own])
            sizes = np.maximum(sizes, FLOOR)
            log_left = float(np.log(sizes).sum())
            explained, relied = (1 / sizes) @ (axes.T @ shared) ** 2, (weights @ axes) ** 2 @ (1 / sizes)
        explained /= unexplained
        relied /= inverse.diagonal()
        if self._blocks:
            explained = np.add.reduceat(explained, layout.starts)
            if terms:
                relied = np.add.reduceat(relied, np.cumsum([0] + [layout.widths[term] for term in terms[:-1]]))
        losses = [rows * log1p(max(share, 0)) for share in relied.tolist()]
        return FamilyFit(terms, features, weights, rows * log_left, rows, explained, losses)


def usual_penalty(rows: float, variables: int) -> float:
    return max(2 * log(rows), log(rows) + 2 * log(variables))


def term_penalty(df: float, penalty: float, alpha: float | None) -> float:
    """Of a term of so many parameters, where one costs `penalty`; or what a test at level `alpha` demands."""
    return float(df - 1 + penalty * df**WIDTH_POWER if alpha is None else chi_square_quantile(alpha, df))


def inflation_of(statistics: Floats) -> float:
    """The inflation factor of genomic control: the median of these χ²(1) statistics over its null value.

    Weak hidden causes and a model that is only roughly right lift every statistic alike. The factor sets in gradually,
    as the median leaves what chance allows and as the pairs grow many, so that one row cannot flip it.
    """
    if len(statistics) <= PAIRS_PER_INFLATION:
        return 1.0
    ratio = float(np.median(statistics)) / MEDIAN_CHI_SQUARED
    clear = 1 + 2 * (ratio - 1 - 7 / sqrt(len(statistics)))
    return round(max(min(ratio, clear, len(statistics) / PAIRS_PER_INFLATION, MOST_INFLATION), 1.0), 1)
