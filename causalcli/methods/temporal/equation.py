"""The candidate terms of a lagged model, and the regression of one series on some of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.limits.time import MIXTURE_EM_STEPS, MIXTURE_ROWS
from causalcli.stats.diagnostics import non_gaussian, skewness_and_kurtosis, standardized
from causalcli.stats.distributions import Mixture
from causalcli.stats.groups import Groups, groups_of
from causalcli.stats.regression import Block, Design, HalfPanelJackknife, LinearFit, wald
from causalcli.stats.time.series import Series, thinned
from causalcli.stats.time.var import lag_products

LEVEL, CHANGE, NONLINEAR, FINE_NONLINEAR, FACTOR = range(5)
"""The bases of a term: a series itself, its first difference, two sets of curves of it, or common factors."""
RIDGE = 1e-12
_MANY_UNITS = 10
"""From so many on, a panel's Nickell bias outweighs the noise of correcting it."""


class Moments(NamedTuple):
    """Centred sums of products over the rows that have every one of k features."""

    rows: int
    cross: Floats
    """Shape (k, features)."""
    squares: Floats
    """Shape (features,)."""


class Terms(Design):
    """Each series at each lag, and the `extras` likewise, standardized and with NaN for a missing cell.

    The series are the first blocks, so both term j and feature j are series j at present. `fitted` counts the degrees
    of freedom that were already spent on deterministic terms.
    """

    def __init__(self, series: Series, lags: int, extras: Sequence[Block] = (), fitted: int = 0) -> None:
        levels = [Block(series.values[:, k : k + 1], k, LEVEL) for k in range(series.size)]
        super().__init__([*levels, *extras], lags, series.rows(lags))
        self.series, self.extras, self.fitted, self.units = series, extras, fitted, series.units[self.rows]
        raw = np.hstack([series.values, *(block.values for block in extras)])
        values, _, self._scales, _ = standardized(raw)
        values[np.isnan(raw)] = np.nan
        self.columns = np.ascontiguousarray(values.T)

    @cached_property
    def lagged(self) -> Mask:
        """The terms that are the past of some series."""
        lagged: Mask = (self.lag > 0) & (self.basis != FACTOR)
        return lagged

    @cached_property
    def link(self) -> Indices:
        """The same for all terms of one series at one lag: lag * p + series."""
        return self.lag * self.series.size + self.variable

    def scale(self, term: int) -> float:
        """The standard deviation that a term of one feature had in the data's units."""
        return float(self._scales[self.start[term] % len(self._scales)])

    def moments(self, features: Sequence[int]) -> Moments:
        """A missing cell costs only the fits that use it. In a feature that is merely a candidate, it counts as 0."""
        products, means = self._products
        cross = products.take(features, axis=0)
        if self._missing is None or not len(lost := self.rows[self.gather(features, self._missing).any(axis=0)]):
            return Moments(len(self.rows), cross, self._squares)
        rows = len(self.rows) - len(lost)
        lacking = self._filled[lost[:, None] - np.arange(self.lags + 1)].reshape(len(lost), -1)
        lacking -= means
        shift = np.ones(len(lost)) @ lacking / np.sqrt(max(rows, 1))
        cross -= lacking[:, features].T @ lacking + np.outer(shift[list(features)], shift)
        return Moments(rows, cross, self._squares - np.einsum("ij,ij->j", lacking, lacking) - shift**2)

    @cached_property
    def _missing(self) -> Mask | None:
        missing = np.isnan(self.columns)
        return missing if missing.any() else None

    @cached_property
    def _filled(self) -> Floats:
        """Shape (steps, columns), with 0 for a missing cell."""
        columns = self.columns
        return columns.T if self._missing is None else np.ascontiguousarray(np.where(self._missing, 0, columns).T)

    @cached_property
    def _products(self) -> tuple[Floats, Floats]:
        return lag_products(self._filled, self.rows, self.lags)

    @cached_property
    def _squares(self) -> Floats:
        return self._products[0].diagonal().copy()


def deviance(explained: Floats, df: float, width: Indices | int) -> Floats:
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

    def lightened(self) -> Self:
        """The same equation without its copy of the rows, which it gathers again if it must."""
        _ = self._summary
        vars(self).pop("_regression", None)
        return self

    def weight(self, term: int, likeliest: bool) -> float:
        """That of a term of one feature, in the data's units; by least squares, or the `likeliest`."""
        weights = self._likeliest_weights if likeliest else self._summary.weights
        return float(weights[self._places[term][0]]) * self.terms.scale(self.target) / self.terms.scale(term)

    def part(self, terms: Sequence[int]) -> Floats:
        """Shape (rows,): what these terms add to the standardized target, with 0 for a missing cell."""
        return self._summary.weights[self._at(terms)] @ np.nan_to_num(self.terms.gather(self.terms.features(terms)))

    def explained(self, terms: Sequence[int]) -> float:
        """The sum of squares that these terms explain beside the others, over that of the residuals."""
        return wald(self._summary.weights, self._summary.inverse, self._at(terms)) / self._summary.squares

    def evidence(self, terms: Sequence[int]) -> float:
        """The deviance of these terms, or the robust Wald or score statistic where that is clearly less."""
        if (key := tuple(terms)) not in self._evidence:
            fit, at, df = self._summary, self._at(terms), max(self.df, 1)
            plain, robust = self.explained(terms), wald(fit.weights, fit.covariance, at) / df
            if any(self.terms.width[term] > 1 for term in terms):  # Curves can chase a few rows.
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
        values = self.terms.gather([self.target, *self.terms.features(self.chosen)])
        kept, labels = np.flatnonzero(~np.isnan(values.sum(axis=0))), self.terms.units
        if len(kept) < len(labels):
            values, labels = values[:, kept], labels[kept]
        units = groups_of(labels)
        values = units.centred(values)
        return LinearFit(values[1:].T, values[0], ridge=RIDGE), units, kept

    @cached_property
    def _summary(self) -> _Summary:
        fit, units, kept = self._regression
        weights, covariance = fit.coefficients, fit.robust_covariance()
        if len(units) >= _MANY_UNITS:
            weights, shortness = HalfPanelJackknife(fit, units.halved(shortest=4)).coefficients, len(units) / len(kept)
            # The halves add noise of their own, and leave some bias.
            bias = (weights - fit.coefficients) * min(4 * shortness, 1) / 2
            covariance = covariance * (1 + 8 * shortness) + np.diag(bias**2 + (0.4 * shortness) ** 2)
        residuals = np.full(len(self.terms.rows), np.nan)
        residuals[kept] = fit.residuals
        squares = float(fit.residuals @ fit.residuals) + RIDGE * (len(kept) + 1)
        df = max(fit.df - self.terms.fitted - len(units), 0)
        return _Summary(weights, fit.inverse, covariance, residuals, squares, df, len(units))

    @cached_property
    def _likeliest_weights(self) -> Floats:
        """Maximum likelihood under a Gaussian mixture for the noise, by EM, where the noise is not Gaussian."""
        fit, units, kept = self._regression
        noise, weights = fit.residuals, self._summary.weights
        skewness, kurtosis = skewness_and_kurtosis(noise[:, None])
        is_shaped = noise.any() and non_gaussian(skewness, kurtosis, self.df)[0]
        if len(units) >= _MANY_UNITS or not is_shaped:
            return weights
        features = np.vstack([fit.features.T, np.ones(len(kept))]).T
        # Evenly spaced quantiles show the shape, with its extremes.
        some = np.argsort(noise)[thinned(len(noise), MIXTURE_ROWS)]
        mixture = Mixture.fit(noise[some])
        for _ in range(MIXTURE_EM_STEPS):
            irls_weights, offsets = mixture.as_least_squares(noise)
            weights = LinearFit(features, fit.response - offsets, irls_weights, ridge=RIDGE).coefficients
            noise = fit.response - features @ weights
            mixture = mixture.refined(noise[some], 2)
        return weights[:-1]

    def _at(self, terms: Sequence[int]) -> list[int]:
        """Where the features of these terms stand among the weights."""
        return [place for term in terms for place in self._places[term]]

    @cached_property
    def _places(self) -> dict[int, range]:
        widths = self.terms.width[list(self.chosen)].tolist()
        ends = np.cumsum(widths, dtype=np.intp).tolist()
        return {term: range(end - width, end) for term, width, end in zip(self.chosen, widths, ends, strict=True)}
