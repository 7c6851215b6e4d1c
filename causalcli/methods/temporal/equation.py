"""The candidate terms of a lagged model, and the regression of one series on some of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.stats.diagnostics import standardized
from causalcli.stats.groups import Groups, groups_of
from causalcli.stats.regression import Block, Design, HalfPanelJackknife, LinearFit, wald
from causalcli.stats.time.series import Series
from causalcli.stats.time.var import lag_products

LEVEL, CHANGE, CURVE, SMOOTH, SHIFT = range(5)
"""The bases of a term: a series itself, its first difference, or curves of it; a trend or cycle, or a level shift."""
RIDGE = 1e-12
_MANY_UNITS = 10
"""From so many on, a panel's Nickell bias outweighs the noise of correcting it."""


class Terms(Design):
    """Each series and each of the `extras` at each lag, then the `calendar`: standardized, with NaN for a missing cell.

    The series are the first blocks, so both term j and feature j are series j at present. The calendar's terms belong
    to no series and have no lags. `fitted` counts the degrees of freedom that each series has already lost.
    """

    def __init__(
        self, series: Series, lags: int, extras: Sequence[Block] = (), calendar: Sequence[Block] = (), fitted: int = 0
    ) -> None:
        levels = [Block(series.values[:, k : k + 1], k, LEVEL) for k in range(series.size)]
        super().__init__([*levels, *extras], lags, series.rows(lags))
        self.series, self.fitted, self.units = series, fitted, series.units[self.rows]
        raw = np.hstack([block.values for block in self.blocks])
        values, _, self._scales, _ = standardized(raw)
        self._filled, self._missing = values, np.isnan(raw.T)
        self.columns = np.where(self._missing, np.nan, np.ascontiguousarray(values.T))
        self.lagged_features = len(self.columns) * (lags + 1)
        clock = np.hstack([raw[:, :0], *(block.values for block in calendar)])[self.rows]
        self.clock = np.ascontiguousarray(standardized(clock).values.T)
        self.variable = np.append(self.variable, np.full(len(calendar), -1))
        self.lag = np.append(self.lag, np.zeros(len(calendar), np.intp))
        self.basis = np.array([*self.basis, *(block.basis for block in calendar)])
        self.width = np.array([*self.width, *(block.values.shape[1] for block in calendar)])
        self.slices = list(map(slice, self.start.tolist(), (self.start + self.width).tolist()))
        self.link: Indices = np.where(self.variable < 0, -1, self.lag * series.size + self.variable)
        """The same for all terms of one series at one lag: lag * p + series."""

    def scale(self, term: int) -> float:
        """The standard deviation that a series' term of one feature had in the data's units."""
        return float(self._scales[self.start[term] % len(self._scales)])

    def moments(self, features: list[int]) -> tuple[int, Floats, Floats]:
        """The count of rows that have all k features, and there the centred products (k, m) and squares (m,).

        A missing cell costs only the fits that use it. In a feature that is merely a candidate, it counts as 0.
        """
        products, squares, means = self._products
        cross = products.take(features, axis=0)
        if not self._has_gaps:
            return len(self.rows), cross, squares
        lost = self.gather((k for k in features if k < self.lagged_features), self._missing).any(axis=0)
        rows, past = int((~lost).sum()), self._filled[self.rows[lost, None] - np.arange(self.lags + 1)]
        lacking = np.hstack([past.reshape(-1, len(means)) - means, self.clock[:, lost].T])
        shift = lacking.sum(axis=0) / np.sqrt(max(rows, 1))
        cross -= lacking[:, features].T @ lacking + np.outer(shift[features], shift)
        return rows, cross, squares - np.einsum("ij,ij->j", lacking, lacking) - shift**2

    @cached_property
    def _has_gaps(self) -> bool:
        return bool(self._missing.any())

    @cached_property
    def _products(self) -> tuple[Floats, Floats, Floats]:
        products, means = lag_products(self._filled, self.rows, self.lags)
        if len(self.clock):
            cross = np.hstack([self.clock @ self._filled[self.rows - lag] for lag in range(self.lags + 1)])
            products = np.block([[products, cross.T], [cross, self.clock @ self.clock.T]])
        return products, products.diagonal().copy(), means


def deviance(explained: Floats, df: Indices | float, width: Indices | int) -> Floats:
    """The likelihood ratio with Bartlett's correction, from what `width` features explain over what is then left."""
    return np.maximum(df + width / 2 - 1, 0) * np.log1p(explained)


class _Summary(NamedTuple):
    """All that an equation keeps of its fit."""

    weights: Floats
    inverse: Floats
    """Of the features' sums of products."""
    covariance: Floats
    """That of the weights, by HC3."""
    residuals: Floats
    """Shape (rows,), with NaN where the equation lacks a cell."""
    squares: float
    """Of the residuals."""
    df: int
    units: int


@dataclass(frozen=True, eq=False)
class Equation:
    """The within-unit regression of series `target` on the `chosen` terms. Weights are of standardized features."""

    terms: Terms
    target: int
    chosen: Sequence[int]
    _evidence: dict[tuple[int, ...], float] = field(default_factory=dict, init=False)

    @property
    def df(self) -> int:
        return self._summary.df

    @property
    def residuals(self) -> Floats:
        return self._summary.residuals

    def release(self) -> None:
        """Let go of the copy of the rows, which is gathered again if it must be."""
        _ = self._summary
        vars(self).pop("_regression", None)

    def weight(self, term: int) -> float:
        """That of a term of one feature, in the data's units."""
        weight = float(self._summary.weights[self._places[term][0]])
        return weight * self.terms.scale(self.target) / self.terms.scale(term)

    def explained(self, terms: Sequence[int]) -> float:
        """The sum of squares that these terms explain beside the others, over that of the residuals."""
        return wald(self._summary.weights, self._summary.inverse, self._at(terms)) / self._summary.squares

    def evidence(self, terms: Sequence[int]) -> float:
        """The deviance of these terms, or the robust Wald or score statistic where that is clearly less."""
        if (key := tuple(terms)) not in self._evidence:
            fit, at, df = self._summary, self._at(terms), max(self.df, 1)
            plain, robust = self.explained(terms), wald(fit.weights, fit.covariance, at) / df
            if CURVE in self.terms.basis[list(terms)]:  # Curves can chase a few rows.
                rows, _, kept = self._regression
                share = min(rows.score(at, fit.weights) / len(kept), 0.999)
                robust = min(robust, share / (1 - share))
            is_inflated = fit.units >= _MANY_UNITS or plain > robust * (1 + 5 / np.sqrt(df))
            explained = np.array(min(plain, robust) if is_inflated else plain)
            self._evidence[key] = float(deviance(explained, self.df, len(at)))
        return self._evidence[key]

    @cached_property
    def _regression(self) -> tuple[LinearFit, Groups, Indices]:
        """The fit on the complete rows, their units, and their places among all rows."""
        terms = self.terms
        values = terms.gather([self.target, *terms.features(self._places)])
        kept = np.flatnonzero(~np.isnan(values.sum(axis=0)))
        units, calendar = groups_of(terms.units[kept]), terms.clock[self._calendar]
        if len(kept) < len(terms.rows):
            values, calendar = values[:, kept], calendar[:, kept]
        values = units.centred(values)
        if len(calendar):
            values = LinearFit(units.centred(calendar).T, values.T, ridge=RIDGE).residuals.T
        return LinearFit(values[1:].T, values[0], ridge=RIDGE), units, kept

    @cached_property
    def _calendar(self) -> list[int]:
        """Its chosen features, which are partialled out."""
        features = self.terms.features(term for term in self.chosen if term not in self._places)
        return [feature - self.terms.lagged_features for feature in features]

    @cached_property
    def _summary(self) -> _Summary:
        fit, units, kept = self._regression
        weights, covariance = fit.coefficients, fit.robust_covariance() / (1 - len(self._calendar) / (len(kept) + 1))
        if len(units) >= _MANY_UNITS:
            weights, shortness = HalfPanelJackknife(fit, units.halved(shortest=4)).coefficients, len(units) / len(kept)
            # The halves add noise of their own, and leave some bias.
            bias = (weights - fit.coefficients) * min(4 * shortness, 1) / 2
            covariance = covariance * (1 + 8 * shortness) + np.diag(bias**2 + (0.4 * shortness) ** 2)
        residuals = np.full(len(self.terms.rows), np.nan)
        residuals[kept] = fit.residuals
        squares = float(fit.residuals @ fit.residuals) + RIDGE * (len(kept) + 1)
        df = max(fit.df - len(self._calendar) - self.terms.fitted - len(units), 0)
        return _Summary(weights, fit.inverse, covariance, residuals, squares, df, len(units))

    def _at(self, terms: Sequence[int]) -> list[int]:
        """Where the features of these terms stand among the weights."""
        return [place for term in terms for place in self._places[term]]

    @cached_property
    def _places(self) -> dict[int, range]:
        chosen = [term for term in self.chosen if self.terms.variable[term] >= 0]
        ends = pairwise(accumulate(self.terms.width[chosen].tolist(), initial=0))
        return {term: range(*pair) for term, pair in zip(chosen, ends, strict=True)}
