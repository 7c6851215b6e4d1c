"""Tests of conditional independence from a correlation matrix: Fisher's z, and Wilks' lambda for blocks of features."""

import math

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.limits import BATCH_CELLS, BLOCK_CELLS, BLOCK_TEST_POOL
from causalcli.stats.algebra import PAD, padded
from causalcli.stats.distributions import f_tail, two_sided_tail
from causalcli.stats.gram import Gram
from causalcli.stats.interfaces import IndependenceTest, Outcome

EXPLAINED = 1e-12
"""A variable with less than this share of its variance left is a function of those regressed out."""

RIDGE = 1e-8
DETERMINED = 1e-7
"""A variable of which the set leaves less than this has only the ridge left to be explained."""


class FisherZ(IndependenceTest):
    """Tests for zero partial correlation. The statistic is the signed z.

    `rows` may be an effective number, and `pair_rows` (p, p) one for each pair.
    """

    def __init__(self, correlation: Floats, rows: float, pair_rows: Floats | None = None) -> None:
        self.correlation = np.ascontiguousarray(correlation, dtype=np.float64)
        if np.isnan(self.correlation).any():
            self.correlation = np.nan_to_num(self.correlation)
        self.rows, self.pair_rows = rows, pair_rows
        self.size, self.most_given = len(correlation), max(0, math.floor(rows) - 4)

    def run(self, pairs: Indices, given: Indices) -> Outcome:
        rows = self.rows if self.pair_rows is None else self.pair_rows[pairs[:, 0], pairs[:, 1]]
        z = np.sqrt(np.maximum(rows - given.shape[1] - 3, 0)) * np.arctanh(
            partial_correlations(self.correlation, pairs, given)
        )
        return Outcome(z, two_sided_tail(z))


def partial_correlations(correlation: Floats, pairs: Indices, given: Indices) -> Floats:
    """Of pairs[t] given given[t]: (m, 2), (m, k) -> (m,), inside (-1, 1). Zero where the set explains an end fully."""
    found = np.empty(len(pairs))
    step = max(64, BLOCK_CELLS // (given.shape[1] + 2) ** 2)
    for start in range(0, len(pairs), step):
        block = slice(start, start + step)
        found[block] = _eliminate(correlation, np.concatenate([given[block].T, pairs[block].T]))
    return np.clip(found, EXPLAINED - 1, 1 - EXPLAINED, out=found)


def _eliminate(correlation: Floats, variables: Indices) -> Floats:
    """Correlate the last two of `variables` (k + 2, m) after a Cholesky step for each of the others.

    The queries run along the last axis, so each operation serves them all.
    """
    count, queries = variables.shape
    flat, offsets = correlation.ravel(), variables * len(correlation)
    factor = np.empty((count - 2, count, queries))
    left = np.ones((count, queries))

    def covariances(row: int) -> Floats:
        found: Floats = flat.take(offsets[row] + variables[row + 1 :])
        if done := min(row, count - 2):
            found -= np.einsum("im,ijm->jm", factor[:done, row], factor[:done, row + 1 :])
        return found

    for row in range(count - 2):
        factor[row, row + 1 :] = column = covariances(row) * _inverse_root(left[row])
        left[row + 1 :] -= column * column
    found: Floats = covariances(count - 2)[0] * _inverse_root(left[-2]) * _inverse_root(left[-1])
    return found


def _inverse_root(variance: Floats) -> Floats:
    """Zero for a variable with nothing left, which takes it out of the sums."""
    return (variance > EXPLAINED) / np.sqrt(np.maximum(variance, EXPLAINED))


class BlockTest(IndependenceTest):
    """Regresses one variable on all features of the other and of the set, and refers Wilks' lambda to Rao's F.

    With nonlinear terms, either variable may be a curve in the other: the stronger way round counts, at twice its
    p-value. Without them the two ways are one, and between two numbers this is the usual t test.
    """

    widest_pool = BLOCK_TEST_POOL

    def __init__(self, gram: Gram) -> None:
        self.gram, self.size = gram, gram.layout.size
        self._own, self._whole = padded(gram.layout.features[: self.size]), padded(gram.layout.blocks)
        self.nonlinear = len(gram.layout.widths) > self.size
        self.most_given = max(int(gram.rows * self.size / len(gram.correlation)) - 4, 0)

    def run(self, pairs: Indices, given: Indices) -> Outcome:
        one = self._one_way(pairs, given)
        if not self.nonlinear:
            return one
        other = self._one_way(pairs[:, ::-1], given)
        p_values = np.minimum(2 * np.minimum(one.p_values, other.p_values), 1)
        return Outcome(np.where(one.p_values <= other.p_values, one.statistics, other.statistics), p_values)

    def explained(self, pairs: Indices, given: Indices) -> Floats:
        """The share of what the set leaves of each pair's second variable that its first explains: 1 - lambda."""
        return -np.expm1(self._log_lambda(pairs, given)[0])

    def _one_way(self, pairs: Indices, given: Indices) -> Outcome:
        log_lambda, (held, cause, effect) = self._log_lambda(pairs, given)
        rows = self.gram.rows if self.gram.pair_rows is None else self.gram.pair_rows[pairs[:, 0], pairs[:, 1]]
        df, squares = cause * effect, cause**2 + effect**2
        power = np.sqrt(np.where(squares > 5, (df**2 - 4) / np.maximum(squares - 5, 1), 1))
        left = (rows - held - 1 - (cause + effect + 1) / 2) * power - df / 2 + 1
        statistics = np.expm1(-log_lambda / power) * np.maximum(left, 0) / df
        return Outcome(statistics, f_tail(statistics, df, np.maximum(left, 1)))

    def _log_lambda(self, pairs: Indices, given: Indices) -> tuple[Floats, Indices]:
        """Also the number of features in the set, the first variable and the second, shape (3, m)."""
        held = self._whole[given].reshape(len(pairs), given.shape[1] * self._whole.shape[1])
        parts = (held, self._whole[pairs[:, 0]], self._own[pairs[:, 1]])
        widths = np.array([(part != PAD).sum(axis=1) for part in parts])
        shapes = np.ravel_multi_index(tuple(widths), widths.max(axis=1, initial=0) + 1)
        log_lambda = np.empty(len(pairs))
        for shape in np.unique(shapes).tolist():
            alike = np.flatnonzero(shapes == shape)
            _, cause, effect = sizes = widths[:, alike[0]]
            step = max(BATCH_CELLS // sizes.sum() ** 2, 1)
            for queries in np.split(alike, range(step, len(alike), step)):
                wide = np.hstack([part[queries] for part in parts])
                features = wide[wide != PAD].reshape(len(queries), -1)
                block = self.gram.correlation[features[:, :, None], features[:, None, :]]
                factor = np.linalg.cholesky(block + RIDGE * np.eye(sizes.sum()))[:, -effect:, -effect - cause :]
                without = np.linalg.slogdet(factor @ factor.mT)[1]
                varies = np.sum(factor**2, axis=(1, 2)) > DETERMINED
                log_lambda[queries] = varies * (2 * np.log(factor.diagonal(cause, 1, 2)).sum(axis=1) - without)
        return np.minimum(log_lambda, 0), widths
