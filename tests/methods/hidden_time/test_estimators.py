from itertools import product

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from causalcli.methods.hidden_time.gmm import GmmObjective
from causalcli.methods.hidden_time.likelihood import MixtureLikelihood, _two_gaussians, polished
from causalcli.methods.hidden_time.models import Aggregated, Subsampled
from causalcli.methods.hidden_time.moments import Moments, products_of, whiteness_p_value
from causalcli.methods.hidden_time.subsampling import searched
from tests.hidden_dynamics import CHAIN, HIDDEN_LINK, NOISES, averaged, recorded, sampled

FREE = np.ones((3, 3), dtype=bool)


def test_hermite_products_of_gaussians_are_uncorrelated_with_the_stated_variances():
    products = products_of(2, True, 4)
    nodes, weights = np.polynomial.hermite_e.hermegauss(5)
    grid = np.array(list(product(range(5), repeat=4))).T
    values, chances = products.hermite(nodes[grid]), (weights / weights.sum())[grid].prod(axis=0)
    assert values @ chances == pytest.approx(0, abs=1e-9)
    assert values * chances @ values.T == pytest.approx(np.diag(products.variances), abs=1e-9)


def test_a_far_row_widens_the_error_of_the_cumulant_that_it_moves():
    residuals = np.random.default_rng(0).standard_normal((60_000, 2))
    residuals[-1, 0] = 25
    moments = Moments.of(np.zeros((2, 2)), np.eye(2), residuals)
    assert np.abs(moments.fine_weights @ moments.cumulants).max() < 4


@pytest.mark.parametrize("fine", [False, True])
def test_the_slopes_give_the_gradient_of_the_cost(fine):
    objective = GmmObjective(Aggregated(FREE, 2), recorded(averaged(CHAIN, 2, 500, "skewed")).moments(4, 10), fine)
    point = objective.points(CHAIN[None] + 0.1)
    mismatch, slopes = objective._linearized(point)
    nudges = 1e-5 * np.eye(point.size)
    expected = (objective.costs(point + nudges) - objective.costs(point - nudges)) / 2e-5
    assert 2 * mismatch.residuals[0] @ slopes[0] == pytest.approx(expected, rel=1e-3, abs=0.01)


def test_a_wild_point_costs_infinitely_much_and_spoils_no_other():
    objective = GmmObjective(Subsampled(FREE, 4), recorded(sampled(CHAIN, 4, 300, "skewed")).moments(1, 10))
    points = np.c_[[CHAIN.ravel(), 1e60 * CHAIN.ravel()], np.ones((2, 3))]
    assert objective.costs(points).tolist() == [pytest.approx(objective.costs(points[:1])[0]), np.inf]


def test_the_likelihood_and_its_gradient_equal_the_sum_over_all_components():
    rng = np.random.default_rng(0)
    before, after = rng.standard_normal((2, 40, 2))
    point = np.r_[HIDDEN_LINK.ravel(), 0.9, 1.2, rng.normal(0, 0.7, 8)]

    def plainly(point):
        matrix, scales = point[:4].reshape(2, 2), point[4:6]
        shares, means, variances = (x[0] for x in _two_gaussians(point[8:].reshape(1, 3, 2)))
        columns, density = np.c_[np.diag(scales), matrix * scales], 0
        for choice in product((0, 1), repeat=4):
            at = list(choice), [0, 1, 0, 1]
            law = multivariate_normal(point[6:8] + columns @ means[at], columns * variances[at] @ columns.T)
            density += shares[at].prod() * law.pdf(after - before @ (matrix @ matrix).T)
        return np.log(density).sum()

    height, slope = MixtureLikelihood(Subsampled(FREE[:2, :2], 2), before, after).evaluate(point)
    assert height == pytest.approx(plainly(point), abs=1e-3)
    expected = [(plainly(point + nudge) - plainly(point - nudge)) / 2e-5 for nudge in 1e-5 * np.eye(len(point))]
    assert slope == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_standard_errors_cover_and_the_test_of_fit_is_calibrated():
    scores, p_values = [], []
    for seed in range(8):
        recording = recorded(sampled(CHAIN, 2, 3000, "skewed", seed))
        best = searched(Subsampled(FREE, 2), recording.moments(1, 10), np.random.default_rng(0)).best
        scores.append((best.matrix - recording.standard(CHAIN)) / best.errors)
        p_values.append(best.p_value)
    assert 0.7 < np.std(scores) < 1.3
    assert 0.2 < np.mean(p_values) < 0.8


def test_the_likelihood_sharpens_what_the_cumulants_found():
    recording, model = recorded(sampled(CHAIN, 3, 1500, "humped")), Subsampled(FREE, 3)
    moments, steps = recording.moments(1, 10), recording.steps()
    rough = searched(model, moments, np.random.default_rng(0))
    fine = polished(rough, MixtureLikelihood(model, steps[:, 1], steps[:, 0]), moments)
    assert fine.polished
    assert fine.best.errors.mean() < 0.85 * rough.best.errors.mean()
    assert (np.abs(fine.best.matrix - recording.standard(CHAIN)) < 4 * fine.best.errors).all()


@pytest.mark.parametrize("noise", NOISES)
def test_independent_noise_passes_for_white_and_a_swelling_one_does_not(noise):
    draws = NOISES[noise](np.random.default_rng(0), (40, 1000, 2))
    draws -= draws.mean(axis=1, keepdims=True)
    assert sum(whiteness_p_value(each, 1) < 0.001 for each in draws) <= 1
    assert whiteness_p_value(draws[0] * (1.2 + np.sin(np.arange(1000) / 8))[:, None], 1) < 1e-6
