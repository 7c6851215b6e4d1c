import numpy as np
import pytest

from causalcli.stats.distributions import Mixture


def test_two_components_are_recovered():
    rng = np.random.default_rng(0)
    mixture = Mixture.fit(np.r_[rng.normal(-2, 0.5, 1000), rng.normal(2, 1, 3000)], components=2, steps=60)
    assert mixture.shares == pytest.approx([0.25, 0.75], abs=0.02)
    assert mixture.means == pytest.approx([-2, 2], abs=0.07)
    assert mixture.variances == pytest.approx([0.25, 1], rel=0.12)


def test_the_least_squares_form_has_the_slope_of_the_log_density():
    mixture = Mixture(np.array([0.3, 0.7]), np.array([-1.0, 2.0]), np.array([0.5, 2.0]))

    def log_density(values):
        heights = np.exp(-0.5 * (values[:, None] - mixture.means) ** 2 / mixture.variances)
        return np.log(heights @ (mixture.shares / np.sqrt(mixture.variances)))

    values = np.linspace(-4, 5, 19)
    weights, offsets = mixture.as_least_squares(values)
    slopes = (log_density(values + 1e-6) - log_density(values - 1e-6)) / 2e-6
    assert weights * (offsets - values) == pytest.approx(slopes, abs=1e-5)


def test_no_component_collapses_onto_equal_values():
    assert Mixture.fit(np.r_[np.zeros(90), np.arange(10.0)]).variances.min() > 1e-3
