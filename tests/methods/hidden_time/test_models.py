"""Each model's reduced form against the autocovariances of the system itself."""

import numpy as np
import pytest

from causalcli.methods.hidden_time.models import Aggregated, Confounded, Subsampled
from causalcli.methods.hidden_time.subsampling import hops
from tests.hidden_dynamics import CHAIN, HIDDEN_LINK, HIDDEN_LOOP, SHARED_DRIVER

LAGS = 30


def autocovariances(matrix, scales, count):
    size = len(matrix)
    stationary = np.linalg.solve(np.eye(size**2) - np.kron(matrix, matrix), np.diag(scales**2).ravel())
    ahead = [np.linalg.matrix_power(matrix, lag) @ stationary.reshape(size, size) for lag in range(count)]
    return lambda lag: ahead[lag] if lag >= 0 else ahead[-lag].T


def assert_is_the_projection(model, matrix, scales, covariance):
    past = np.block([[covariance(j - i) for j in range(LAGS)] for i in range(LAGS)])
    across = np.hstack([covariance(lag + 1) for lag in range(LAGS)])
    expected = across @ np.linalg.inv(past)
    coefficients, impulses = model.reduced(matrix[None], scales[None], LAGS)
    assert coefficients[0] == pytest.approx(expected, abs=1e-5)
    innovation = np.einsum("aik,ajk->ij", impulses[0], impulses[0])
    assert innovation == pytest.approx(covariance(0) - expected @ across.T, abs=2e-3)


@pytest.mark.parametrize("factor", [1, 2, 5])
def test_subsampling_and_averaging(factor):
    scales, free = np.array([1, 0.7, 1.3]), np.ones((3, 3), dtype=bool)
    fine = autocovariances(CHAIN, scales, factor * (LAGS + 2))
    assert_is_the_projection(Subsampled(free, factor), CHAIN, scales, lambda lag: fine(lag * factor))
    means = {
        lag: np.mean([fine(lag * factor + i - j) for i in range(factor) for j in range(factor)], axis=0)
        for lag in range(-LAGS, LAGS + 1)
    }
    assert_is_the_projection(Aggregated(free, factor), CHAIN, scales, means.get)


@pytest.mark.parametrize("feedback", [0, -0.2])
def test_hidden_series(feedback):
    matrix, scales = SHARED_DRIVER.copy(), np.array([0.9, 1.2, 1])
    matrix[2, 0] = feedback
    whole = autocovariances(matrix, scales, LAGS + 1)
    assert_is_the_projection(Confounded(np.ones((3, 3), dtype=bool)), matrix, scales[:2], lambda k: whole(k)[:2, :2])


@pytest.mark.parametrize(("matrix", "kept"), [(HIDDEN_LINK, 0.64), (HIDDEN_LOOP, 0.72)])
def test_the_published_examples_look_unlinked_at_every_second_step(matrix, kept):
    reduced = Subsampled(np.ones((2, 2), dtype=bool), 2).reduced(matrix[None], np.ones((1, 2)), 1)
    assert reduced.coefficients[0] == pytest.approx(kept * np.eye(2))


def test_a_hop_leads_from_one_square_root_to_each_neighbour():
    values = {tuple(np.sort(np.linalg.eigvals(hop).real).round(6)) for hop in hops(CHAIN, 2)}
    assert {(-0.8, -0.5, 0.6), (-0.6, -0.5, 0.8), (0.5, 0.6, 0.8)} <= values
