"""The sample moments that GMM matches: a VAR's coefficients, and the cumulants of its residuals."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations_with_replacement
from math import factorial, prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from causalcli.arrays import Floats, Indices
from causalcli.limits import CUMULANT_BATCH_CELLS, CUMULANT_PRODUCTS, CUMULANT_ROWS, CUMULANT_WORK
from causalcli.stats.algebra import symmetric_whitener, whitener
from causalcli.stats.distributions import chi_square_p

_ALL_MIXED_UP_TO = 3
"""With more series, a product across two steps has exactly one factor from the later step."""
_GAUSSIAN_LEVEL, _SKEWED_LEVEL = 0.01, 0.001
_WHITE_LAGS = 24


@dataclass(frozen=True, eq=False)
class Products:
    """q products of up to four of `width` variables, by rising order. The index `width` stands for a constant 1."""

    width: int
    orders: Indices
    """(q,)."""
    factors: Indices
    """(q, 4)."""
    stems: Indices
    """(b, 3): every product that is left when one factor is taken out."""
    without: Indices
    """(q, 4): the stem that is left without each factor."""
    polynomials: Indices
    """(q, 4): degree * width + variable, for each variable in a product."""
    variances: Floats
    """(q,): of the Hermite products, were the variables Gaussian."""

    def hermite(self, values: Floats) -> Floats:
        """Shapes: (width, n) -> (q, n). For white variables, the means of these are their joint cumulants."""
        squares = values**2
        table = np.concatenate([values**0, values, squares - 1, values * (squares - 3), squares * (squares - 6) + 3])
        products: Floats = table[self.polynomials[:, 0]]
        for column in self.polynomials.T[1:]:
            products *= table[column]
        return products


@cache
def products_of(series: int, across_steps: bool, highest: int) -> Products:
    """The variables are the residuals of one step, and then those of the step before if `across_steps`."""
    width = series * (1 + across_steps)
    chosen = [p for n in range(1, highest + 1) for p in combinations_with_replacement(range(series), n)]
    for order in range(2, highest + 1) if across_steps else ():
        most_late = order - 1 if series <= _ALL_MIXED_UP_TO else 1
        mixed = combinations_with_replacement(range(width), order)
        added = [p for p in mixed if 1 <= sum(k < series for k in p) <= most_late]
        if len(chosen) + len(added) <= CUMULANT_PRODUCTS:
            chosen += added
    chosen.sort(key=len)
    left = [[p[:k] + p[k + 1 :] for k in range(len(p))] for p in chosen]
    stems = {stem: k for k, stem in enumerate(sorted({stem for row in left for stem in row}))}
    return Products(
        width,
        np.array([len(p) for p in chosen]),
        _table([list(p) for p in chosen], 4, width),
        _table([list(stem) for stem in stems], 3, width),
        _table([[stems[stem] for stem in row] for row in left], 4, 0),
        _table([[p.count(k) * width + k for k in sorted(set(p))] for p in chosen], 4, 0),
        np.array([prod(factorial(p.count(k)) for k in set(p)) for p in chosen], dtype=np.float64),
    )


def _table(rows: list[list[int]], length: int, filler: int) -> Indices:
    return np.array([row + [filler] * (length - len(row)) for row in rows], dtype=np.intp)


@dataclass(frozen=True, eq=False)
class Moments:
    """Of d series in standard units. The cumulants are those of the whitened residuals."""

    rows: int
    coefficients: Floats
    """(d, lags * d)."""
    regressors: Floats
    """(lags * d, lags * d): the Cholesky factor of their sums of products."""
    whitening: Floats
    """(d, d)."""
    products: Products
    cumulants: Floats
    """(q,)."""
    product_covariance: Floats
    """(q, q): the covariance of the products over rows."""

    @classmethod
    def of(cls, coefficients: Floats, covariance: Floats, residuals: Floats, following: Indices | None = None) -> Self:
        """`covariance` is the regressors'. `following` lists the residuals (n, d) that come one step after the row
        above them; with it, cumulants across two steps are kept too.
        """
        rows, series = residuals.shape
        whitening = symmetric_whitener(residuals.T @ residuals / rows)
        white = (whitening @ residuals.T).astype(np.float32)
        if following is not None:
            white = np.concatenate([white[:, following], white[:, following - 1]])
        products = products_of(series, following is not None, 4)
        cumulants, product_covariance = _mean_and_covariance(products, white)
        regressors = np.linalg.cholesky(rows * covariance).astype(np.float64)
        return cls(rows, coefficients, regressors, whitening, products, cumulants, product_covariance)

    @property
    def series(self) -> int:
        return len(self.whitening)

    @property
    def lags(self) -> int:
        return len(self.regressors) // self.series

    @property
    def across_steps(self) -> bool:
        return self.products.width > self.series

    @cached_property
    def variances(self) -> Floats:
        """(d,): of the residuals."""
        return np.linalg.inv(self.whitening @ self.whitening).diagonal().astype(np.float64)

    @cached_property
    def second_order(self) -> Self:
        """What is left to match if the noise is Gaussian."""
        products = products_of(self.series, self.across_steps, 2)
        kept = slice(len(products.orders))
        covariance = self.product_covariance[kept, kept]
        return replace(self, products=products, cumulants=self.cumulants[kept], product_covariance=covariance)

    @cached_property
    def gaussian_p_value(self) -> float:
        """Of the χ² test, Jarque and Bera's in several variables, that the cumulants of order 3 and 4 are all 0."""
        products = self.products
        within = (products.factors < self.series).sum(axis=1) == products.orders
        squares = (self.cumulants**2 / products.variances)[within & (products.orders > 2)]
        return chi_square_p(self.rows * float(squares.sum()), len(squares))

    @property
    def gaussian(self) -> bool:
        return self.gaussian_p_value > _GAUSSIAN_LEVEL

    @property
    def informative(self) -> Self:
        """Without the higher cumulants if they are only noise."""
        return self.second_order if self.gaussian else self

    @cached_property
    def skewed(self) -> bool:
        third = self.products.orders == 3
        values, covariance = self.cumulants[third], self.product_covariance[np.ix_(third, third)]
        wald = self.rows * float(values @ np.linalg.pinv(covariance) @ values)
        return chi_square_p(wald, len(values)) < _SKEWED_LEVEL

    @cached_property
    def rough_weights(self) -> Floats:
        """(q,): diagonal weights, one over each cumulant's Gaussian standard error, rescaled for each order."""
        orders, variances = self.products.orders - 1, self.products.variances
        excess = np.bincount(orders, np.diag(self.product_covariance) / variances) / np.bincount(orders)
        weights: Floats = np.sqrt(self.rows / (variances * excess[orders]))
        return weights

    @cached_property
    def fine_weights(self) -> Floats:
        """(q, q): the efficient weights, which whiten the cumulants' errors. Their covariance is shrunk."""
        count = len(self.cumulants)
        shrinkage = count / (count + min(self.rows, CUMULANT_ROWS) / 3)
        covariance = (1 - shrinkage) * self.product_covariance / self.rows + shrinkage * np.diag(self.rough_weights**-2)
        return whitener(covariance)

    @cached_property
    def effective_count(self) -> int:
        """What the cumulants add to the cost by chance.

        Across steps many all but repeat others, and count for less. The sample overstates by how much, since it misses
        the far tails; in simulations the truth lies about halfway.
        """
        if not self.across_steps:
            return len(self.cumulants)
        in_sample = float((self.fine_weights @ self.product_covariance * self.fine_weights).sum()) / self.rows
        return round((in_sample + len(self.cumulants)) / 2)


def _mean_and_covariance(products: Products, white: NDArray[Any]) -> tuple[Floats, Floats]:
    """In one pass. Under heavy tails, an outlier that enters the means but not the covariance would pass for misfit."""
    count, rows = len(products.orders), white.shape[1]
    step = max(CUMULANT_BATCH_CELLS // count, 500)
    every = -(-rows // max(CUMULANT_ROWS, CUMULANT_WORK // count**2))
    total, part, squares, used = np.zeros(count), np.zeros(count), np.zeros((count, count)), 0
    for number, start in enumerate(range(0, rows, step)):
        batch = products.hermite(white[:, start : start + step])
        total += batch.sum(axis=1)
        if number % every == 0:
            part += batch.sum(axis=1)
            squares += batch @ batch.T
            used += batch.shape[1]
    return total / rows, squares / used - np.outer(part, part) / used**2


def whiteness_p_value(residuals: Floats, fitted_lags: int) -> float:
    """Of the test that residuals (n, d) owe nothing to their past: Box and Pierce's, lag by lag, Bonferroni-corrected.

    Their levels show a neglected lag or a season. The ranks of their sizes show variance that changes (McLeod and Li),
    which would pass for shared shocks. Each product has its own variance, so heavy tails do no harm.
    """
    white = residuals / residuals.std(axis=0) @ symmetric_whitener(np.asarray(np.corrcoef(residuals.T)))
    sizes = np.abs(residuals - np.median(residuals, axis=0))
    sizes = np.array([np.searchsorted(np.sort(column), column) for column in sizes.T]).T
    sizes = sizes - sizes.mean(axis=0)
    sizes = sizes @ symmetric_whitener(np.cov(sizes.T) + np.eye(len(white.T)))
    scores = [
        ((values[lag:].T @ values[:-lag]) ** 2 / ((values[lag:] ** 2).T @ values[:-lag] ** 2 + 1e-9)).sum()
        for values in (white, sizes)
        for lag in range(fitted_lags, fitted_lags + _WHITE_LAGS)
    ]
    return min(len(scores) * chi_square_p(max(scores), white.shape[1] ** 2), 1)
