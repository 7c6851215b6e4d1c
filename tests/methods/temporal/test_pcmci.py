import numpy as np
import pytest

from causalcli.methods.temporal.pcmci import likely_parents, momentary_tests
from causalcli.stats.independence import FisherZ


def exact_test(weights, reach):
    """Fisher's z on the exact covariance of a VAR with `weights` (lags, target, source), unrolled `reach` steps."""
    lags, size, _ = weights.shape
    step = np.eye(size * (reach + 1), k=-size)
    step[:size, : lags * size] = np.hstack(weights)
    covariance = np.diag(np.arange(len(step)) < size).astype(float)
    for _ in range(12):
        covariance, step = covariance + step @ covariance @ step.T, step @ step
    scales = np.sqrt(covariance.diagonal())
    return FisherZ(covariance / scales / scales[:, None], 1e12)


@pytest.mark.parametrize("seed", range(10))
def test_exact_tests_give_the_exact_graph(seed):
    rng = np.random.default_rng(seed)
    weights = (rng.random((2, 5, 5)) < 0.2) * rng.uniform(0.1, 0.25, (2, 5, 5)) * rng.choice([-1, 1], (2, 5, 5))
    test, none = exact_test(weights, 4), np.zeros((5, 5), dtype=bool)
    parents = likely_parents(test, 2, none, 0.01, None)
    assert np.array_equal(momentary_tests(test, 2, parents, none).p_values[1:] < 0.01, weights.mT != 0)
