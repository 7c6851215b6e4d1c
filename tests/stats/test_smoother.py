import numpy as np
import pytest
from scipy.interpolate import BSpline

from causalcli.stats.basis import Smoother, b_splines


def test_the_basis_matches_scipy():
    positions = np.linspace(0, 1, 50)
    expected = BSpline.design_matrix(positions, np.arange(-3, 9) / 5, 3).toarray()
    assert b_splines(positions, 5) == pytest.approx(expected)


def test_a_sum_of_curves_is_recovered():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(2000, 3)) @ (np.eye(3) + 0.3)
    truth = np.sin(2 * inputs[:, 0]) + np.abs(inputs[:, 1]) + inputs[:, 2]
    curve = Smoother(inputs).fit(truth + 0.5 * rng.normal(size=2000))
    assert np.std(curve.values - truth) < 0.09


def test_a_line_stays_straight_and_noise_stays_flat():
    rng = np.random.default_rng(0)
    x, noises = rng.exponential(size=(500, 1)), rng.normal(size=(20, 500))
    assert np.median([Smoother(x).fit(3 * x[:, 0] + noise).df for noise in noises]) < 2.3
    assert np.median([Smoother(x, lines=False).fit(noise).df for noise in noises]) < 1.3


def test_units_do_not_matter():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 1))
    y = np.tanh(2 * x[:, 0]) + 0.3 * rng.normal(size=300)
    rescaled = Smoother(1e6 - 1e-3 * x).fit(1e4 * y + 1e9).values
    assert (rescaled - 1e9) / 1e4 == pytest.approx(Smoother(x).fit(y).values, abs=1e-5)


def test_rows_without_weight_are_ignored():
    x = np.linspace(0, 1, 200)
    spoilt = np.arange(200) % 10 == 5
    curve = Smoother(x[:, None]).fit(np.where(spoilt, 100, x**2), 1.0 - spoilt)
    assert curve.values == pytest.approx(x**2, abs=1e-3)


@pytest.mark.parametrize("inputs", [np.empty((6, 0)), np.ones((6, 2))])
def test_without_varying_inputs_the_fit_is_the_mean(inputs):
    assert Smoother(inputs).fit(np.arange(6.0)).values == pytest.approx(np.full(6, 2.5))
