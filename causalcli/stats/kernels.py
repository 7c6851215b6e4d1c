"""HSIC, and the kernel conditional independence test (KCI) of Zhang, Peters, Janzing and Schölkopf (2011).

Gaussian kernels are held as explicit features, so that no n-by-n matrix is ever formed.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Indices, Mask
from causalcli.limits import (
    KCI_CACHE_BYTES,
    KCI_CELLS,
    KCI_EXACT_ROWS,
    KCI_LEVELS,
    KCI_ROWS,
    KERNEL_TEST_POOL,
    LANDMARK_POOL,
)
from causalcli.stats import diagnostics
from causalcli.stats.basis import normal_scores
from causalcli.stats.contingency import Deletion
from causalcli.stats.counts import Counts
from causalcli.stats.distributions import matched_tail
from causalcli.stats.interfaces import IndependenceTest, Outcome
from causalcli.table import Table

HEAVY_KURTOSIS = 6.0
TOLERANCE = 1e-4
"""Features are added until they match every entry of the kernel matrix this closely."""

RIDGES = 10.0 ** np.arange(-6, 4.1, 0.25)
UNDERSMOOTHING = 0.1
"""A test suffers more from a fit's bias than from its noise, so it takes this share of the best predictor's ridge."""
MOST_ABSORBED = 0.7
"""A fit may use up this share of the rows; the null law needs the rest."""
MODIFIERS = 6

FEWEST_ROWS = 8
ROWS_PER_GIVEN = 10
NUMBER_FEATURES = 4
CATEGORY_FEATURES = 12
LEAST_NOISE = 0.005
"""Below this share of a column's spread, its residuals are the fit's own errors, which two columns may share."""
MODIFIED_WEIGHT = 0.5


def tamed(values: Floats) -> Floats:
    """One column (n,) with mean 0 and variance 1, as normal scores if its tails are heavy. A constant gives zeros."""
    return standardized_column(normal_scores(values) if _is_heavy(values) else values)


def _is_heavy(values: Floats) -> bool:
    return bool(np.mean(np.square(standardized_column(values) ** 2)) > HEAVY_KURTOSIS)


def standardized_column(values: Floats) -> Floats:
    """One column (n,) in any units. A constant gives exact zeros."""
    shifted = values - values[0]
    # Squares of very large or very small units would leave the floats' range.
    return diagnostics.standardized(shifted[:, None] / (np.abs(shifted).max() or 1))[0][:, 0]


def gaussian_kernel(left: Floats, right: Floats, nominal: Mask) -> Floats:
    """exp(-distance² / 2) between rows: (a, d), (b, d) -> (a, b). Two `nominal` codes are 0 or 1 apart."""
    squares = np.zeros((len(left), len(right)))
    for k, is_nominal in enumerate(nominal):
        steps = left[:, k, None] - right[:, k]
        squares += steps != 0 if is_nominal else np.square(steps, out=steps)
    squares *= -0.5
    return np.exp(squares, out=squares)


def kernel_features(points: Floats, most: int, nominal: Mask | None = None) -> Floats:
    """Features (n, at most `most`) whose inner products are the Gaussian kernel of `points` (n, d), at width 1.

    This is Nyström's method. It is exact, to TOLERANCE, whenever `most` features are enough, as n always are.
    """
    nominal = np.zeros(points.shape[1], dtype=bool) if nominal is None else nominal
    if len(points) <= LANDMARK_POOL:
        return _pivoted_cholesky(points, most, nominal)[0]
    spread = np.arange(LANDMARK_POOL) * len(points) // LANDMARK_POOL
    pool = points[np.concatenate([spread, points.argmin(axis=0), points.argmax(axis=0)])]
    factor, landmarks = _pivoted_cholesky(pool, most, nominal)
    whitening = np.linalg.inv(factor[landmarks]).T
    features = np.empty((len(points), len(landmarks)))
    for start in range(0, len(points), LANDMARK_POOL):
        rows = slice(start, start + LANDMARK_POOL)
        features[rows] = gaussian_kernel(points[rows], pool[landmarks], nominal) @ whitening
    return features


def _pivoted_cholesky(points: Floats, most: int, nominal: Mask) -> tuple[Floats, Indices]:
    """A factor (n, rank) of the kernel matrix, and its landmarks: each is the row worst matched by those before."""
    factor = np.empty((min(most, len(points)), len(points)))
    unmatched = np.ones(len(points))
    points = np.asfortranarray(points)
    landmarks: list[int] = []
    while len(landmarks) < len(factor) and (worst := unmatched.max()) > TOLERANCE:
        # Near-ties go to the first row, so that rounding, which depends on units, decides nothing.
        rank, row = len(landmarks), int((unmatched > 0.99 * worst).argmax())
        column = gaussian_kernel(points[row : row + 1], points, nominal)[0] - factor[:rank, row] @ factor[:rank]
        factor[rank] = column / np.sqrt(unmatched[row])
        unmatched -= factor[rank] ** 2
        landmarks.append(row)
    return factor[: len(landmarks)].T, np.array(landmarks, dtype=np.intp)


def principal(features: Floats, most: int | None = None) -> Floats:
    """The centred features (n, m) along their `most` leading axes, largest first, less those that do not vary."""
    mean = features.mean(axis=0)
    variances, axes = np.linalg.eigh(features.T @ features / len(features) - np.outer(mean, mean))
    leading = np.ascontiguousarray(axes[:, variances > 1e-10][:, ::-1][:, :most])
    projected: Floats = (leading.T @ features.T).T  # Each axis stays one run in memory.
    projected -= mean @ leading
    return projected


def number_features(values: Floats, most: int | None = None) -> Floats:
    """Centred kernel features of `values`, (n,) or (n, d), in any units. The width is about the median distance."""
    columns = values.reshape(len(values), -1).T
    points = np.column_stack([tamed(column) for column in columns]) / np.sqrt(len(columns))
    return principal(kernel_features(points, 100 if most is None else 2 * most), most)


def weighted_chi_square_tail(statistic: float, covariance_traces: Floats) -> float:
    """P(‖g‖² > statistic) for a centred Gaussian g with covariance C, given the traces of C, C² and C³.

    A shifted, scaled chi-square with the same three moments stands in for the true law.
    """
    first, second, third = covariance_traces
    if third <= 0:
        return 1.0
    tail = matched_tail((statistic - first) / np.sqrt(2 * second), second * (second / third) ** 2)
    return min(tail, 0.999999)  # 1 is kept for a statistic that cannot vary.


def power_traces(covariance: Floats) -> Floats:
    """The traces of a symmetric matrix, its square and its cube."""
    square = covariance @ covariance
    return np.array([np.trace(covariance), np.trace(square), np.sum(square * covariance)])


def features_hsic(left: Floats, right: Floats) -> tuple[float, float]:
    """n times HSIC, and its p-value, from centred features (n, a) and (n, b) of independent rows."""
    rows = len(left)
    statistic = float(np.sum((left.T @ right) ** 2)) / rows
    traces = power_traces(left.T @ left / rows) * power_traces(right.T @ right / max(rows - 1, 1))
    return statistic, weighted_chi_square_tail(statistic, traces)


def hsic(x: Floats, y: Floats) -> tuple[float, float]:
    """The Hilbert-Schmidt independence criterion times n, and its p-value. Each is complete, (n,) or (n, d).

    Time and memory are linear in n. To test one column against many, keep its `number_features`.
    """
    return features_hsic(number_features(x), number_features(y))


class KernelRidge:
    """The kernel is a sum: two Gaussian ones over all the columns together, and finer ones for each column alone."""

    def __init__(self, given: Floats, nominal: Mask) -> None:
        """`given` is (n, d) and complete. Its `nominal` columns hold codes."""
        rows = len(given)
        self._axes = principal(_features(given, nominal))
        self._variances = np.einsum("ij,ij->j", self._axes, self._axes)
        self._axes /= np.sqrt(self._variances)
        fitted = self._fitted(RIDGES)
        self._removed = fitted * (2 - fitted)
        """(axes, ridges): the share of the variance along each axis that a fit takes away."""
        self._spare_rows = np.maximum(rows - 1 - fitted.sum(axis=0), 1e-9)
        self._least_ridge = RIDGES[np.argmax(self._removed.sum(axis=0) <= MOST_ABSORBED * rows)]
        self.modifiers: Floats = self._axes[:, :MODIFIERS] * np.sqrt(rows)
        """(n, a few): the smoothest functions of the set, along which a link may change its sign."""
        leverage = (
            np.einsum("ij,ij,j->i", self._axes, self._axes, self._variances / (self._variances + 0.01)) + 1 / rows
        )
        self.row_weights: Floats = 1 / (1 + 0.3 * (leverage / np.median(leverage)) ** 2)
        """(n,): low for a row with few neighbours, whose residual is largely the fit's own error."""

    def residuals(self, columns: Floats) -> Floats:
        """What is left of each column of (n, m), with its own ridge chosen by generalized cross-validation."""
        centred = columns - columns.mean(axis=0)
        loadings = self._axes.T @ centred
        errors = np.sum(centred**2, axis=0) - self._removed.T @ loadings**2
        best = RIDGES[np.argmin(np.maximum(errors, 1e-12) / self._spare_rows[:, None] ** 2, axis=0)]
        fitted = self._fitted(np.maximum(UNDERSMOOTHING * best, self._least_ridge))
        left: Floats = centred - self._axes @ (fitted * loadings)
        return left

    def _fitted(self, ridges: Floats) -> Floats:
        """The share of each axis that is fitted, per ridge. The fourth power leaves less bias than a plain ridge."""
        shares: Floats = 1 / (1 + np.square((ridges / self._variances[:, None]) ** 2))
        return shares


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
    return rows if rows <= KCI_EXACT_ROWS else min(max(rows // 7, 140), 500)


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


class KernelTest(IndependenceTest):
    """KCI, for links of any shape, between numbers and categories alike."""

    widest_pool = KERNEL_TEST_POOL

    def __init__(self, table: Table, rng: Generator) -> None:
        self._values = table.sample(min(KCI_ROWS, max(KCI_CELLS // len(table.columns), 1000)))
        self.rows = len(self._values)
        """How many of the table's rows were sampled."""
        self._nominal = np.array([column.kind == "category" for column in table.columns])
        self._seed = int(rng.integers(2**32))
        self.deletion = Deletion(Counts.binned(self._values, table.columns)) if np.isnan(self._values).any() else None
        # A search asks about the same sets and columns again and again. A fit has up to about 1,000 features.
        fits = max(KCI_CACHE_BYTES // (8 * self.rows * min(self.rows, 1000)), 1)
        self._ridge, self._features = (lru_cache(fits)(self._new_ridge), lru_cache(8 * fits)(self._new_features))
        self._residuals, self._answer = lru_cache(16 * fits)(self._new_residuals), lru_cache(None)(self._test)
        self._names = table.names
        self.size, self.most_given = len(table.columns), self.rows // ROWS_PER_GIVEN

    def run(self, pairs: Indices, given: Indices) -> Outcome:
        results = np.empty((2, len(pairs)))
        sets = [tuple(sorted(columns, key=self._names.__getitem__)) for columns in given.tolist()]
        for query in sorted(range(len(pairs)), key=sets.__getitem__):
            first, second = sorted(pairs[query].tolist(), key=self._names.__getitem__)
            results[:, query] = self._answer(first, second, sets[query])
        return Outcome(*results)

    def rows_used(self, first: int, second: int, given: Sequence[int]) -> int:
        return int(np.count_nonzero(self._usable(first, second, given)))

    def _usable(self, first: int, second: int, given: Sequence[int]) -> Mask:
        rows = np.ones(self.rows, dtype=bool) if self.deletion is None else self.deletion.rows(first, second, given)
        categories = [k for k in given if self._nominal[k]]
        for k in categories:
            rows[rows] = _rank_by_frequency(self._values[rows, k]) < max(KCI_LEVELS // len(categories), 20)
        return rows

    def _test(self, first: int, second: int, given: tuple[int, ...]) -> tuple[float, float]:
        usable = self._usable(first, second, given)
        if np.count_nonzero(usable) < FEWEST_ROWS + len(given):
            return 0.0, 1.0
        rows = usable.tobytes()
        if not given:
            return features_hsic(self._features(first, rows), self._features(second, rows))
        left, right = (self._residuals(k, given, rows) for k in (first, second))
        return _conditional_hsic(left, right, self._ridge(given, rows))

    def _new_ridge(self, given: tuple[int, ...], rows: bytes) -> KernelRidge:
        """`rows` is a mask, in a form that a cache can hold."""
        return KernelRidge(self._values[:, list(given)][np.frombuffer(rows, bool)], self._nominal[list(given)])

    def _new_features(self, column: int, rows: bytes) -> Floats:
        values = self._values[np.frombuffer(rows, bool), column]
        return _category_features(values, self._seed) if self._nominal[column] else number_features(values)

    def _new_residuals(self, column: int, given: tuple[int, ...], rows: bytes) -> Floats:
        """Features of the column and the set together, less their means given the set; none if the set determines it.

        Any such features are valid. Those of a number's noise spend least on what the set already explains. Those of
        the number itself see an effect that bends, whose slope changes with what the set explains.
        """
        ridge, features = self._ridge(given, rows), self._features(column, rows)
        if self._nominal[column]:
            residuals = ridge.residuals(features)
            return residuals[:, residuals.std(axis=0) > LEAST_NOISE]
        numbers = self._values[:, [column, *(k for k in given if not self._nominal[k])]][np.frombuffer(rows, bool)]
        starts = [tamed(numbers[:, 0])]
        if any(map(_is_heavy, numbers.T)):
            # Normal scores bend a straight link, most of all in the tails, where few rows can show the bend.
            z = np.column_stack([*map(standardized_column, numbers.T)])
            starts.append(tamed(np.round(z[:, 0] - z[:, 1:] @ np.linalg.lstsq(z[:, 1:], z[:, 0])[0], 12)))
        noises = ridge.residuals(np.column_stack(starts))
        if noises.std(axis=0).min() < LEAST_NOISE:
            return noises[:, :0]
        # The better start is the one whose noise has less to do with the set.
        fits = [(ridge.residuals(own), own) for own in (number_features(noise, NUMBER_FEATURES) for noise in noises.T)]
        best = max(fits, key=lambda fit: round(np.sum(fit[0] ** 2) / np.sum(fit[1] ** 2), 6))[0]
        return np.hstack([best, ridge.residuals(features[:, :NUMBER_FEATURES])])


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


def _conditional_hsic(left: Floats, right: Floats, ridge: KernelRidge) -> tuple[float, float]:
    """n times the squared cross-covariance of two sets of residual features, and its p-value."""
    rows = len(left)
    if not (left.size and right.size):
        return 0.0, 1.0
    # With the rows along the last axis, each product is one long run for numpy.
    first, second, modifiers = (np.ascontiguousarray(part.T) for part in (left, right, ridge.modifiers))
    products = (first * ridge.row_weights)[:, None] * second
    modified = MODIFIED_WEIGHT * products[:2, :2].reshape(-1, 1, rows) * modifiers
    terms = np.vstack([products.reshape(-1, rows), modified.reshape(-1, rows)])
    statistic = float(np.sum(terms.sum(axis=1) ** 2)) / rows
    return statistic, weighted_chi_square_tail(statistic, power_traces(terms @ terms.T / rows))
