import numpy as np
import pytest

from causalcli.methods.functional.linear_model import features, residual_score
from tests.linear_models import NOISES, noises


def score(x, y):
    return residual_score(features(x), features(y - np.polyfit(x, y, 1)[0] * x))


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
    assert residual_score(features(np.arange(50.0)), features(np.ones(50))) == 0
