"""Gaussian kernels as explicit features, so that no n-by-n matrix is ever formed, and HSIC on top of them."""

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.stats import diagnostics
from causalcli.stats.basis import normal_scores
from causalcli.stats.distributions import matched_tail

HEAVY_KURTOSIS = 6.0
TOLERANCE = 1e-4
"""Features are added until they match every entry of the kernel matrix this closely."""
LANDMARK_POOL = 2000


def tamed(values: Floats) -> Floats:
    """One column (n,) with mean 0 and variance 1, as normal scores if its tails are heavy. A constant gives zeros."""
    return standardized_column(normal_scores(values) if is_heavy(values) else values)


def is_heavy(values: Floats) -> bool:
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
    """Test whether `x` and `y`, each (n,) or (n, d) without gaps, are independent: n times HSIC, and its p-value.

    Time and memory are linear in n. To test one column against many, keep its `number_features`.
    """
    return features_hsic(number_features(x), number_features(y))
