"""Hidden factors, such as a market and its sectors or the overall load, that move many series at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from causalcli.arrays import Floats
from causalcli.limits.time import COMMON_FACTOR_ROWS, COMMON_FACTORS, FACTOR_PREDICTORS
from causalcli.methods.temporal.equation import FACTOR, Equation, Terms
from causalcli.stats.algebra import ridge_weights
from causalcli.stats.diagnostics import standardized
from causalcli.stats.regression import Block
from causalcli.stats.time.series import thinned

_FEWEST_SERIES = 4
_SERIES_PER_FACTOR, _ROWS_PER_FACTOR = 6, 100
_LEAST_LOADING = 0.15
_MOST_UNEXPLAINED = 0.25


@dataclass(frozen=True)
class Factors:
    loadings: Floats
    """Shape (p, k): the correlation of each series' noise with each factor."""
    noise: Floats
    """Shape (p,): the standard deviation of each standardized series' noise."""

    @property
    def count(self) -> int:
        return int(self.loadings.shape[1])

    def blocks(self, terms: Terms) -> tuple[Block, Block]:
        """A weighted mean of the series for each factor, and what the past of all series predicts of it.

        A mean holds a little of each series' own motion, which would link them all again. That part lies in the
        prediction, so an equation that has both is rid of it.
        """
        series, rows = terms.series, terms.rows
        present, values = ~np.isnan(series.values), standardized(series.values).values
        precision = np.tensordot(present, self._weights[:, :, None] * (self.noise[:, None] * self.loadings)[:, None], 1)
        means = _solved(precision, values @ self._weights)
        lags = int(np.clip(min(FACTOR_PREDICTORS, len(rows) / 3) // series.size, 1, terms.lags))
        past = values[rows[:, None] - np.arange(1, lags + 1)].reshape(len(rows), -1)
        ridge = (1e-6 + 0.1 * (past.shape[1] / len(rows)) ** 2) * len(rows)
        predicted = np.full(means.shape, np.nan)
        predicted[rows] = past @ ridge_weights(means[rows].T, past.T, ridge).T
        return Block(means, 0, FACTOR), Block(predicted, 0, FACTOR)

    def carried(self, equations: Sequence[Equation]) -> Block:
        """The part of the means that the series' own dynamics carry over from their past, by these equations."""
        terms = equations[0].terms
        carried = np.full((len(terms.series.values), self.count), np.nan)
        parts = (each.part([term for term in each.chosen if terms.basis[term] != FACTOR]) for each in equations)
        carried[terms.rows] = sum(map(np.outer, parts, self._weights))
        return Block(carried, 0, FACTOR)

    def restored(self, residuals: Floats, rng: np.random.Generator) -> Floats:
        """Taking out a mean makes residuals (n, p) add up to zero. Noise of the size of its error undoes that."""
        shares = np.linalg.qr(self.loadings / np.sqrt(self._uniqueness))[0]
        error = rng.normal(size=(len(residuals), self.count)) @ shares.T
        restored = standardized(residuals).values * np.sqrt(1 - (shares**2).sum(axis=1)) + error
        return np.where(np.isnan(residuals), np.nan, restored)

    @property
    def _uniqueness(self) -> Floats:
        """Shape (p, 1): the share of each series' noise that the factors leave."""
        own: Floats = 1 - (self.loadings**2).sum(axis=1, keepdims=True)
        return own

    @property
    def _weights(self) -> Floats:
        return self.loadings / self._uniqueness / self.noise[:, None]


def common_factors(residuals: Floats) -> Factors | None:
    """The factors behind the residuals (n, p), if they reach most of them and explain most of what they share."""
    size = residuals.shape[1]
    if size < _FEWEST_SERIES:
        return None
    values, _, noise, _ = standardized(residuals[thinned(len(residuals), COMMON_FACTOR_ROWS)])
    shared, rows = _off_diagonal(values.T @ values / len(values)), len(values)
    # Among few series, a factor can mimic most patterns of direct links, so it must fit more closely.
    chance, slack = size * (size - 1) / rows, min(_MOST_UNEXPLAINED, (size / 25) ** 2)
    found, to_explain = None, float((shared**2).sum())
    for loadings, left in _nested_fits(shared, rows):
        # Several factors can mimic several groups of direct links, so they must be stronger than one.
        is_wide = np.mean(np.linalg.norm(loadings, axis=1) > _LEAST_LOADING * min(loadings.shape[1], 2)) > 0.75
        if is_wide and left - chance < slack * (to_explain - left) and not _is_observed(shared, loadings, rows):
            found = Factors(loadings, noise)
        if loadings.shape[1] == 1:  # Further factors get no credit for the first.
            to_explain = left
    return found


def _is_observed(shared: Floats, loadings: Floats, rows: int) -> bool:
    """Whether one series has no noise beside the factors, unlike most. It is then itself the cause of the others."""
    explained = (_refitted(shared, loadings) ** 2).sum(axis=1)
    return bool(abs(explained.max() - 1) < 2.5 / np.sqrt(rows) and np.median(explained) < 0.7)


def _nested_fits(shared: Floats, rows: int) -> Iterator[tuple[Floats, float]]:
    """Loadings for one factor, two and so on, each with the sum of the squared correlations that it leaves."""
    size = len(shared)
    loadings, left = np.zeros((size, 0)), shared
    for _ in range(np.clip(min(size // _SERIES_PER_FACTOR, rows // _ROWS_PER_FACTOR), 1, COMMON_FACTORS)):
        more = _fitted(shared, np.column_stack([loadings, left[(left**2).sum(axis=0).argmax()]]))
        rest = _off_diagonal(shared - more @ more.T)
        reached = np.count_nonzero((more**2).sum(axis=1) - (loadings**2).sum(axis=1) > _LEAST_LOADING**2)
        if (left**2).sum() - (rest**2).sum() <= (8 * size + 30) / rows or reached < _FEWEST_SERIES:
            return
        loadings, left = more, rest
        yield loadings, float((left**2).sum())


def _fitted(shared: Floats, loadings: Floats) -> Floats:
    """Minimum-residual factor analysis, from these loadings."""
    for _ in range(50):  # Damped, so that it settles.
        loadings = (loadings + _refitted(shared, loadings)) / 2
        loadings /= np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True) / 0.99, 1)
    return loadings


def _refitted(shared: Floats, loadings: Floats) -> Floats:
    """Each series' loadings given those of the others, by least squares off the diagonal."""
    return _solved(loadings.T @ loadings - loadings[:, :, None] * loadings[:, None], shared @ loadings)


def _solved(matrices: Floats, vectors: Floats) -> Floats:
    """Shapes: (m, k, k), (m, k) -> (m, k)."""
    return np.linalg.solve(matrices + 1e-9 * np.eye(vectors.shape[1]), vectors[..., None])[..., 0].astype(float)


def _off_diagonal(matrix: Floats) -> Floats:
    return matrix - np.diag(matrix.diagonal())
