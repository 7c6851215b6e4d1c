import numpy as np
import pytest

from causalcli.graph.constraints import Constraints
from causalcli.search.sweep import refined
from causalcli.stats.noisy_covariance import CorrectedTest, NoisyCovariance, fit_graph

WEIGHTS = np.zeros((5, 5))
WEIGHTS[[0, 1, 2, 3], [2, 2, 3, 4]] = 0.8, -0.7, 0.6, 0.9
MIXING = np.linalg.inv(np.eye(5) - WEIGHTS.T)
ERRORS = np.array([0.3, 0.5, 0.9, 0.6, 0.4])
EXACT = MIXING @ MIXING.T + np.diag(ERRORS)
KNOWN = np.zeros((5, 0))


@pytest.mark.parametrize("sd", [0, 0.08])
def test_true_independence_is_rejected_at_the_stated_rate(sd):
    rng = np.random.default_rng(0)
    p_values = []
    for _ in range(400):
        rows = rng.normal(size=(1000, 5)) @ np.linalg.cholesky(EXACT).T
        readings = NoisyCovariance(np.cov(rows.T), ERRORS + sd * rng.normal(size=5), 1000, sd * np.eye(5))
        p_values.append(CorrectedTest(readings).run(np.array([[0, 3], [0, 1]]), np.array([[2], [2]])).p_values)
    false, true = np.mean(np.array(p_values) < 0.05, axis=0)
    assert 0.02 < false < 0.08
    assert true > 0.99


def test_exact_readings_give_back_the_dag_and_its_weights():
    fit = refined(
        fit_graph(NoisyCovariance(EXACT, ERRORS, 1e5, KNOWN), ~np.tri(5, dtype=bool)), Constraints.none(5), 12
    )
    assert np.array_equal(fit.arrows, WEIGHTS != 0)
    assert np.allclose(fit.weights, WEIGHTS, atol=1e-3)


def test_a_shared_error_variance_is_fitted():
    readings = NoisyCovariance(MIXING @ MIXING.T + 0.5 * np.eye(5), np.full(5, 0.3), 1e6, np.ones((5, 1)))
    assert np.allclose(fit_graph(readings, WEIGHTS != 0).errors, 0.5, atol=1e-3)


@pytest.mark.parametrize("start", [False, True])
def test_a_cycle_of_links_is_found_from_none_and_from_all(start):
    cycle = np.roll(np.eye(5, dtype=bool), 1, axis=0) | np.roll(np.eye(5, dtype=bool), -1, axis=0)
    precision = np.eye(5) + 0.4 * cycle
    readings = NoisyCovariance(np.linalg.inv(precision) + np.diag(ERRORS), ERRORS, 1e5, KNOWN)
    fit = fit_graph(readings, np.zeros_like(cycle), ~np.eye(5, dtype=bool) & start)
    fit = refined(fit, Constraints.none(5), 12, undirected=np.ones(5, dtype=bool))
    assert np.array_equal(fit.links, cycle)
    assert np.allclose(fit.precision, precision, atol=1e-2)
