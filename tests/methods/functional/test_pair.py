import numpy as np
import pytest

from causalcli.methods.functional.pair import fit_linear, fit_location_scale, fit_post_nonlinear, latent_scores
from causalcli.stats.entropy import GAUSSIAN_ENTROPY
from causalcli.stats.residuals import dependence


def test_location_scale_recovers_the_noise_and_the_entropy():
    rng = np.random.default_rng(0)
    cause, noise = rng.normal(size=(2, 3000))
    spread = 0.5 + 0.4 * np.tanh(cause)
    fit = fit_location_scale(cause[:, None], np.sin(2 * cause) + spread * noise)
    assert np.corrcoef(fit.noise, noise)[0, 1] > 0.99
    assert fit.cost == pytest.approx(GAUSSIAN_ENTROPY + np.log(spread).mean(), abs=0.04)


def test_a_distortion_is_undone():
    rng = np.random.default_rng(0)
    cause, noise = rng.normal(size=3000), rng.uniform(-1, 1, 3000)
    effect = np.exp(np.tanh(2 * cause) + noise)
    fit = fit_post_nonlinear(cause[:, None], effect)
    assert np.corrcoef(fit.noise, noise)[0, 1] > 0.99
    assert fit.cost == pytest.approx(np.log(2) + np.log(effect).mean(), abs=0.08)


def test_dependence_is_calibrated_for_fitted_noise_with_a_sharp_edge():
    samples = np.random.default_rng(0).exponential(size=(150, 2, 500))
    scores = [dependence(cause, fit_linear(cause[:, None], cause + noise).noise).score for cause, noise in samples]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.3)  # The larger of two standard normal scores.
    assert np.mean(np.array(scores) > 2.33) < 0.05


def test_dependence_sees_a_change_of_shape_alone():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=1000)
    assert dependence(cause, np.sign(cause) * (rng.exponential(size=1000) - 1), spread_fitted=True).score > 6


def test_broken_ties_restore_the_hidden_correlation():
    rng = np.random.default_rng(0)
    levels = np.digitize(rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 4000), [-0.3, 0.8]).astype(float)
    assert np.corrcoef(latent_scores(levels, rng).T)[0, 1] == pytest.approx(0.7, abs=0.03)
