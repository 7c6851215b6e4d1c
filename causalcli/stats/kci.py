"""HSIC, and the kernel conditional independence test of Zhang, Peters, Janzing and Schölkopf (2011)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Indices, Mask
from causalcli.stats.counts.independence import Deletion
from causalcli.stats.counts.tables import Counts
from causalcli.stats.interfaces import Outcome
from causalcli.stats.kernels import (
    features_hsic,
    is_heavy,
    kernel_features,
    number_features,
    power_traces,
    principal,
    standardized_column,
    tamed,
    weighted_chi_square_tail,
)
from causalcli.table import Table

EXACT_ROWS = 300
"""Up to this many rows, every row may be a landmark."""
RIDGES = 10.0 ** np.arange(-6, 4.1, 0.25)
UNDERSMOOTHING = 0.1
"""A test suffers more from a fit's bias than from its noise, so it takes this share of the best predictor's ridge."""
MOST_ABSORBED = 0.7
"""A fit may use up this share of the rows; the null law needs the rest."""
MODIFIERS = 6

MOST_ROWS = 20_000
MOST_SAMPLE_CELLS = 2**24
FEWEST_ROWS = 8
ROWS_PER_GIVEN = 10
NUMBER_FEATURES = 4
CATEGORY_FEATURES = 12
MOST_LEVELS = 200
"""A category is conditioned on through the rows of its commonest levels, and this many levels in all."""
LEAST_NOISE = 0.005
"""Below this share of a column's spread, its residuals are the fit's own errors, which two columns may share."""
MODIFIED_WEIGHT = 0.5
CACHE_BYTES = 2**28


class Residuals(NamedTuple):
    values: Floats
    """(n, m)."""
    absorbed: Floats
    """(axes, m): the share of the variance along each of the regression's axes that the fit took away."""
    kept: Floats
    """(n, m): the share of each row's variance that is left."""

    def joined(self, other: "Residuals") -> "Residuals":
        return Residuals(*map(np.hstack, zip(self, other, strict=True)))

    def inflation(self, other: "Residuals") -> Floats:
        """(m, m): how much more each sum of products varies than if the fits had left the rows independent."""
        taken = self.absorbed.sum(axis=0)[:, None] + other.absorbed.sum(axis=0) - self.absorbed.T @ other.absorbed
        inflation: Floats = (len(self.values) - 1 - taken) / (self.kept.T @ other.kept)
        return inflation


class KernelRidge:
    """The kernel is a sum: two Gaussian ones over all the columns together, and finer ones for each column alone."""

    def __init__(self, given: Floats, nominal: Mask) -> None:
        """`given` is (n, d) with no gaps. Its `nominal` columns hold codes."""
        rows = len(given)
        self._axes = principal(_features(given, nominal))
        self._variances = np.einsum("ij,ij->j", self._axes, self._axes)
        self._axes /= np.sqrt(self._variances)
        self._squares = np.square(self._axes, dtype=np.float32)
        fitted = self._fitted(RIDGES)
        self._removed = fitted * (2 - fitted)
        """(axes, ridges): the share of the variance along each axis that a fit takes away."""
        self._spare_rows = np.maximum(rows - 1 - fitted.sum(axis=0), 1e-9)
        self._least_ridge = RIDGES[np.argmax(self._removed.sum(axis=0) <= MOST_ABSORBED * rows)]
        self.modifiers: Floats = self._axes[:, :MODIFIERS] * np.sqrt(rows)
        """(n, a few): the smoothest functions of the set, along which a link may change its sign."""
        leverage = self._leverage(self._variances / (self._variances + 0.01)) + 1 / rows
        self.trust: Floats = 1 / (1 + 0.3 * (leverage / np.median(leverage)) ** 2)
        """(n,): low for a row with few neighbours, whose residual is largely the fit's own error."""

    @property
    def nbytes(self) -> int:
        return self._axes.nbytes + self._squares.nbytes

    def residuals(self, columns: Floats, inherited: Floats | float = 0.0) -> Residuals:
        """What is left of each column of (n, m), with its own ridge chosen by generalized cross-validation.

        `inherited` is what an earlier fit has already `absorbed` of these columns.
        """
        rows = len(columns)
        centred = columns - columns.mean(axis=0)
        loadings = self._axes.T @ centred
        errors = np.sum(centred**2, axis=0) - self._removed.T @ loadings**2
        best = RIDGES[np.argmin(np.maximum(errors, 1e-12) / self._spare_rows[:, None] ** 2, axis=0)]
        fitted = self._fitted(np.maximum(UNDERSMOOTHING * best, self._least_ridge))
        absorbed = 1 - (1 - fitted) ** 2 * (1 - inherited)
        kept = 1 - 1 / rows - self._leverage(absorbed)
        return Residuals(centred - self._axes @ (fitted * loadings), absorbed, kept)

    def _fitted(self, ridges: Floats) -> Floats:
        """The share of each axis that is fitted, per ridge. The fourth power leaves less bias than a plain ridge."""
        shares: Floats = 1 / (1 + np.square((ridges / self._variances[:, None]) ** 2))
        return shares

    def _leverage(self, shares: Floats) -> Floats:
        return (self._squares @ shares.astype(np.float32)).astype(float)


def _features(given: Floats, nominal: Mask) -> Floats:
    """Each part's weight says how much of a typical mechanism it is expected to carry."""
    points = np.column_stack([z if is_code else tamed(z) for z, is_code in zip(given.T, nominal, strict=True)])
    widths = np.where(nominal, 1, np.sqrt(np.count_nonzero(~nominal) / 2))
    landmarks = _landmarks(len(given))
    broad = 5 * kernel_features(points / (2.5 * widths), landmarks // 3, nominal)
    narrow = 1.5 * kernel_features(points / widths, landmarks, nominal)
    alone = [_indicators(z) if code else _curves(z, len(nominal)) for z, code in zip(points.T, nominal, strict=True)]
    return np.vstack([part.T for part in (broad, narrow, *alone)]).T  # Each feature stays one run in memory.


def _landmarks(rows: int) -> int:
    """The error of the fit must fall faster than a test's power rises, so more rows get more landmarks."""
    return rows if rows <= EXACT_ROWS else min(max(rows // 7, 140), 500)


def _indicators(codes: Floats) -> Floats:
    indicators: Floats = (codes[:, None] == np.unique(codes)).astype(float)
    return indicators


def _curves(column: Floats, sharing: int) -> Floats:
    """A line, a Gaussian kernel that narrows as rows are added, and steps at quantiles, which follow a threshold.

    So many columns are `sharing` the room for features.
    """
    rows = len(column)
    steps = int(min(2 * np.sqrt(rows), 300) / sharing) + 1
    smooth = kernel_features(column[:, None] * rows**0.25 / 3, 300 // sharing + 1)
    edges = np.unique(np.sort(column)[np.arange(1, steps) * rows // steps])
    return np.vstack([column, 0.5 * smooth.T, (column >= edges[:, None]) * (0.5 / np.sqrt(steps))]).T


@dataclass
class _Fit:
    """One conditioning set on one choice of rows, and the columns already regressed on it."""

    ridge: KernelRidge
    columns: dict[int, Residuals] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        return self.ridge.nbytes + 2 * sum(residuals.values.nbytes for residuals in self.columns.values())


class KernelTest:
    """An `IndependenceTest` for links of any shape, between numbers and categories alike."""

    widest_pool = 7

    def __init__(self, table: Table, rng: Generator) -> None:
        self._values = table.sample(min(MOST_ROWS, max(MOST_SAMPLE_CELLS // len(table.columns), 1000)))
        self.rows = len(self._values)
        """How many of the table's rows were sampled."""
        self._nominal = np.array([column.kind == "category" for column in table.columns])
        self._seed = int(rng.integers(2**32))
        self.deletion = Deletion(Counts.binned(self._values, table.columns)) if np.isnan(self._values).any() else None
        self._fits: dict[tuple[tuple[int, ...], bytes], _Fit] = {}
        self._whole_columns: dict[int, Floats] = {}
        self._answers: dict[tuple[int, int, tuple[int, ...]], tuple[float, float]] = {}
        self._names = table.names

    @property
    def size(self) -> int:
        return len(self._nominal)

    @property
    def most_given(self) -> int:
        return self.rows // ROWS_PER_GIVEN

    def run(self, pairs: Indices, given: Indices) -> Outcome:
        results = np.empty((2, len(pairs)))
        sets = [tuple(sorted(columns, key=self._names.__getitem__)) for columns in given.tolist()]
        for query in sorted(range(len(pairs)), key=sets.__getitem__):
            first, second = sorted(pairs[query].tolist(), key=self._names.__getitem__)
            if (key := (first, second, sets[query])) not in self._answers:
                self._answers[key] = self._test(*key)
            results[:, query] = self._answers[key]
        return Outcome(*results)

    def rows_used(self, first: int, second: int, given: Sequence[int]) -> int:
        return int(np.count_nonzero(self._usable(first, second, given)))

    def _usable(self, first: int, second: int, given: Sequence[int]) -> Mask:
        rows = np.ones(self.rows, dtype=bool) if self.deletion is None else self.deletion.rows(first, second, given)
        categories = [k for k in given if self._nominal[k]]
        for k in categories:
            rows[rows] = _rank_by_frequency(self._values[rows, k]) < max(MOST_LEVELS // len(categories), 20)
        return rows

    def _test(self, first: int, second: int, given: tuple[int, ...]) -> tuple[float, float]:
        rows = self._usable(first, second, given)
        if np.count_nonzero(rows) < FEWEST_ROWS + len(given):
            return 0.0, 1.0
        if not given:
            return features_hsic(self._features(first, rows), self._features(second, rows))
        fit = self._fit(given, rows)
        for k in (first, second):
            if k not in fit.columns:
                fit.columns[k] = self._residual_features(k, given, rows, fit.ridge)
        return _conditional_hsic(fit.columns[first], fit.columns[second], fit.ridge)

    def _fit(self, given: tuple[int, ...], rows: Mask) -> _Fit:
        key = (given, np.packbits(rows).tobytes())
        if key not in self._fits:
            while sum(fit.nbytes for fit in self._fits.values()) > CACHE_BYTES:
                # A search passes over the sets of one size again and again, so the newest is needed last.
                del self._fits[max(reversed(self._fits), key=lambda held: len(held[0]) != len(given))]
            self._fits[key] = _Fit(KernelRidge(self._values[:, list(given)][rows], self._nominal[list(given)]))
        return self._fits[key]

    def _features(self, column: int, rows: Mask) -> Floats:
        if rows.all() and column in self._whole_columns:
            return self._whole_columns[column]
        values = self._values[rows, column]
        features = _category_features(values, self._seed) if self._nominal[column] else number_features(values)
        if rows.all() and len(self._whole_columns) * features.nbytes < CACHE_BYTES:
            self._whole_columns[column] = features
        return features

    def _residual_features(self, column: int, given: Sequence[int], rows: Mask, ridge: KernelRidge) -> Residuals:
        """Features of the column and the set together, less their means given the set.

        Any such features are valid. Those of a number's noise spend least on what the set already explains. Those of
        the number itself see an effect that bends, whose slope changes with what the set explains.
        """
        if self._nominal[column]:
            residuals = ridge.residuals(self._features(column, rows))
            varying = residuals.values.std(axis=0) > LEAST_NOISE
            return Residuals(*(part[:, varying] for part in residuals))
        numbers = self._values[:, [k for k in given if not self._nominal[k]]][rows]
        noise = _noise_features(self._values[rows, column], numbers, ridge)
        if not noise.values.size:
            return noise
        return noise.joined(ridge.residuals(self._features(column, rows)[:, :NUMBER_FEATURES]))


def _noise_features(column: Floats, numbers: Floats, ridge: KernelRidge) -> Residuals:
    """Residual features of a column (n,) given a set whose numbers are (n, d); none if the set determines it."""
    starts = [tamed(column)]
    if is_heavy(column) or any(map(is_heavy, numbers.T)):
        # Normal scores bend a straight link, most of all in the tails, where few rows can show the bend.
        lines = np.column_stack([np.ones(len(column)), *map(standardized_column, numbers.T)])
        scaled = standardized_column(column)
        starts.append(tamed(np.round(scaled - lines @ np.linalg.lstsq(lines, scaled)[0], 12)))
    first = ridge.residuals(np.column_stack(starts))
    if first.values.std(axis=0).min() < LEAST_NOISE:
        return ridge.residuals(np.empty((len(column), 0)))
    fits, unexplained = [], []
    for noise, absorbed in zip(first.values.T, first.absorbed.T, strict=True):
        features = number_features(noise, NUMBER_FEATURES)
        squares = np.sum(features**2, axis=0)
        # A feature inherits the first fit's shrinkage as far as it is a straight function of the noise.
        straight = (noise @ features) ** 2 / (squares * (noise @ noise))
        fits.append(ridge.residuals(features, np.outer(absorbed, straight)))
        unexplained.append(np.sum(fits[-1].values ** 2 / fits[-1].kept.mean(axis=0)) / squares.sum())
    # The better start is the one whose noise has less to do with the set.
    return fits[int(np.argmax(np.round(unexplained, 6)))]


def _rank_by_frequency(codes: Floats) -> Indices:
    """For each row, 0 if its level is the commonest, 1 if it is the next, and so on."""
    _, first_rows, levels, counts = np.unique(codes, return_index=True, return_inverse=True, return_counts=True)
    return np.argsort(np.lexsort((first_rows, -counts)))[levels]


def _category_features(codes: Floats, seed: int) -> Floats:
    """Indicators of the levels, or a random projection of them where they are many."""
    ranks = _rank_by_frequency(codes)
    levels = int(ranks.max()) + 1
    if levels <= CATEGORY_FEATURES:
        return principal(np.eye(levels)[ranks])
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], (levels, CATEGORY_FEATURES))
    return principal(signs[ranks] / np.sqrt(CATEGORY_FEATURES))


def _conditional_hsic(left: Residuals, right: Residuals, ridge: KernelRidge) -> tuple[float, float]:
    """n times the squared cross-covariance of two sets of residual features, and its p-value."""
    rows = len(left.values)
    if not (left.values.size and right.values.size):
        return 0.0, 1.0
    # With the rows along the last axis, each product is one long run for numpy.
    first, second, modifiers = (np.ascontiguousarray(part.T) for part in (left.values, right.values, ridge.modifiers))
    products = (first * ridge.trust)[:, None] * second
    products /= np.sqrt(left.inflation(right))[:, :, None]
    modified = MODIFIED_WEIGHT * products[:2, :2].reshape(-1, 1, rows) * modifiers
    terms = np.vstack([products.reshape(-1, rows), modified.reshape(-1, rows)])
    statistic = float(np.sum(terms.sum(axis=1) ** 2)) / rows
    return statistic, weighted_chi_square_tail(statistic, power_traces(terms @ terms.T / rows))
