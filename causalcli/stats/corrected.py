"""The covariance of error-free variables, estimated from noisy readings of them.

Readings with covariance S and independent errors of variances D leave S - D for the variables themselves. That matrix
is noisier than a covariance of as many rows, the more so where the variables nearly determine each other.
"""

from dataclasses import dataclass
from functools import cached_property
from math import log, sqrt

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.stats.features import Layout
from causalcli.stats.fisherz import BLOCK_CELLS, two_sided_tail
from causalcli.stats.gaussian_score import GaussianScore
from causalcli.stats.gram import Gram
from causalcli.stats.interfaces import Outcome


@dataclass(frozen=True, eq=False)
class Readings:
    """One noisy reading of each of p variables. Scale them so that their variances are near 1."""

    covariance: Floats
    errors: Floats
    """The variance of each reading's error, shape (p,)."""
    rows: float
    doubt: Floats
    """Shape (p, k): the true variances are `errors + doubt @ z`, with z standard normal.

    Known variances have k = 0, one shared variance has a constant column, and free ones a diagonal matrix.
    """

    @property
    def size(self) -> int:
        return len(self.errors)

    @cached_property
    def corrected(self) -> Floats:
        """S - D, kept positive definite: no direction has less variance than two of its standard errors."""
        root = np.linalg.cholesky(self.covariance)
        whitener = np.linalg.inv(root)
        reliabilities, axes = np.linalg.eigh(np.eye(self.size) - whitener * self.errors @ whitener.T)
        axes = root @ axes
        floored: Floats = axes * np.maximum(reliabilities, min(2 * sqrt(2 / self.rows), 0.2)) @ axes.T
        return floored

    def score(self, penalty: float) -> GaussianScore:
        """A score of `corrected` as if it had been observed. It proposes DAGs, which a fit of the readings judges."""
        sd = np.sqrt(self.corrected.diagonal())
        rows = round(self.rows)
        gram = Gram(self.corrected / sd / sd[:, None], np.zeros(self.size), sd, Layout.straight([1] * self.size), rows)
        return GaussianScore(gram, inflation=penalty / (log(rows) + max(log(rows), 2 * log(self.size))))


class CorrectedTest:
    """Tests for zero partial correlation among the error-free variables. The statistic is the signed z.

    With a and b the weights of the two ends' residuals, their covariance a'(S - D)b has the variance
    (a'Sa b'Sb + (a'Sb)²) / n from S, and that of sum(a b D) from the doubt about D.
    """

    def __init__(self, readings: Readings) -> None:
        self.readings, self.size = readings, readings.size
        self.most_given = max(0, int(readings.rows) - 4)
        self._error_covariance = readings.doubt @ readings.doubt.T

    def run(self, pairs: Indices, given: Indices) -> Outcome:
        variables = np.hstack([pairs, given])
        z = np.empty(len(pairs))
        step = max(16, BLOCK_CELLS // variables.shape[1] ** 2)
        for start in range(0, len(pairs), step):
            z[start : start + step] = self._z(variables[start : start + step])
        return Outcome(z, two_sided_tail(z))

    def _z(self, variables: Indices) -> Floats:
        """For queries (m, 2 + k), each with its ends first."""
        readings, block = self.readings, (variables[:, :, None], variables[:, None, :])
        corrected = readings.corrected[block]
        weights = np.zeros((*variables.shape, 2))
        weights[:, :2] = np.eye(2)
        weights[:, 2:] = -np.linalg.solve(corrected[:, 2:, 2:], corrected[:, 2:, :2])
        a, b = weights[..., 0], weights[..., 1]
        noisy = weights.mT @ readings.covariance[block] @ weights
        sampling = (noisy[:, 0, 0] * noisy[:, 1, 1] + noisy[:, 0, 1] ** 2) / max(readings.rows - a.shape[1] - 1, 1)
        doubt = np.einsum("mi,mij,mj->m", a * b, self._error_covariance[block], a * b)
        z: Floats = np.einsum("mi,mij,mj->m", a, corrected, b) / np.sqrt(sampling + doubt)
        return z
