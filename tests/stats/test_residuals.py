import numpy as np
import pytest

from causalcli.stats.residuals import fourier_dependence, fourier_features
from tests.linear_models import NOISES, noises


def score(x, y):
    return fourier_dependence(fourier_features(x), fourier_features(y - np.polyfit(x, y, 1)[0] * x))


@pytest.mark.parametrize("kind", NOISES)
def test_fitted_residuals_are_calibrated(kind):
    rng = np.random.default_rng(0)
    scores = [score(x, x + noise) for x, noise in (noises(rng, 500, [kind, kind]).T for _ in range(200))]
    assert np.mean(scores) == pytest.approx(0, abs=0.25)
    assert np.std(scores) == pytest.approx(1, abs=0.25)


def test_the_wrong_direction_and_a_curve_are_dependent():
    x, noise = noises(np.random.default_rng(0), 1000, ["uniform", "laplace"]).T
    assert score(x + noise, x) > 6
    assert score(x, x**2 + noise) > 6


def test_a_constant_is_independent():
    assert fourier_dependence(fourier_features(np.arange(50.0)), fourier_features(np.ones(50))) == 0


def test_noise_with_ties_is_not_dependent():
    rng = np.random.default_rng(0)
    scores = [score(x, 0.7 * x + noise) for x, noise in rng.integers(0, 6, (100, 2, 1000)).astype(float)]
    assert np.mean(np.array(scores) > 2.33) < 0.05
