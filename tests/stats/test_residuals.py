import numpy as np
import pytest

from causalcli.methods.functional.pair import fit_additive, fit_location_scale
from causalcli.stats.residuals import dependence
from tests.linear_models import NOISES, noises


def score(x, y):
    return dependence(x, y - np.polyfit(x, y, 1)[0] * x, "line").score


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
    assert dependence(np.arange(50.0), np.ones(50)) == (0, 0)


def test_noise_with_ties_is_not_dependent():
    rng = np.random.default_rng(0)
    scores = [score(x, 0.7 * x + noise) for x, noise in rng.integers(0, 6, (100, 2, 1000)).astype(float)]
    assert np.mean(np.array(scores) > 2.33) < 0.05


@pytest.mark.parametrize(("fit", "fitted"), [(fit_additive, "curve"), (fit_location_scale, "spread")])
def test_what_a_spline_leaves_is_calibrated_for_noise_with_a_sharp_edge(fit, fitted):
    samples = np.random.default_rng(0).exponential(size=(100, 2, 500))
    scores = [dependence(x, fit(x[:, None], np.sin(x) + noise).noise, fitted).score for x, noise in samples]
    assert np.mean(scores) == pytest.approx(0, abs=0.4)
    assert np.mean(np.array(scores) > 2.33) < 0.05


def test_a_change_of_shape_alone_is_seen():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=1000)
    assert dependence(cause, np.sign(cause) * (rng.exponential(size=1000) - 1), "spread").score > 6
