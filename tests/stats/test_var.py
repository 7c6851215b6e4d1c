import numpy as np
import pytest
from scipy.stats import chi2

from causalcli.errors import InputError
from causalcli.stats.distributions import as_z, chi_square_tail, critical_value
from causalcli.stats.time.series import Series
from causalcli.stats.time.var import choose_lags, fit_var, lag_products
from tests.lagged_worlds import CHAIN, simulated


def test_lag_products_equal_those_of_the_stacked_lags_across_breaks():
    values = np.random.default_rng(0).normal(size=(60, 3))
    rows = np.r_[3:20, 25, 31:60]
    stacked = values[rows[:, None] - np.arange(4)].reshape(len(rows), -1)
    products, means = lag_products(values, rows, 3)
    assert np.allclose(products, np.cov(stacked.T, ddof=0) * len(rows))
    assert np.allclose(means, stacked.mean(axis=0))


def test_weights_and_f_statistics_equal_those_of_separate_regressions():
    values = simulated(CHAIN, 4, 200) * [1, 1e4, 1e-3, 7] + [0, 1e6, 5, -3]
    values[50, 2] = np.nan
    series = Series.of(values)
    fit, lagged = fit_var(series, 2), series.lagged(2)
    assert len(fit.rows) == 198 - 3

    def regress(sources):
        inputs = np.column_stack([np.ones(len(lagged)), lagged[:, 1:, sources].reshape(len(lagged), -1)])
        scales = np.linalg.norm(inputs, axis=0)
        slopes, left, *_ = np.linalg.lstsq(inputs / scales, lagged[:, 0])
        return slopes / scales[:, None], left

    slopes, left = regress([0, 1, 2, 3])
    assert np.allclose(fit.weights, slopes[1:].reshape(2, 4, 4).mT, rtol=1e-6, atol=0)
    assert np.allclose((fit.residuals**2).sum(axis=0), left)
    assert np.allclose(fit.granger_statistics()[1], (regress([0, 2, 3])[1] / left - 1) * (195 - 9) / 2)


@pytest.mark.parametrize("lag", [1, 2, 4])
def test_the_order_is_found(lag):
    assert choose_lags(Series.of(simulated({(0, 1, lag): 0.4}, 3, 600))) == lag


def test_too_many_lags_are_refused_with_the_most_that_fit():
    series = Series.of(simulated({}, 3, 25))
    with pytest.raises(InputError, match="--lags 5 or less"):
        fit_var(series, 10)
    assert fit_var(series, 5).df == 4


def test_lags_that_repeat_each_other_are_named():
    values = simulated({}, 3, 100)
    values[:, 2] = np.roll(values[:, 0], 1)
    with pytest.raises(InputError, match="'x0', 'x2' follow exactly"):
        fit_var(Series.of(values), 2)


@pytest.mark.parametrize("df", [1, 2, 3, 8, 9])
def test_the_chi_square_tail_and_its_inverse(df):
    statistics = np.array([0, 0.3, 4, 30, 400])
    assert np.allclose(chi_square_tail(statistics, df), chi2.sf(statistics, df), rtol=1e-7, atol=0)
    assert critical_value(1e-6, df) == pytest.approx(chi2.isf(1e-6, df), rel=1e-4)


def test_the_cube_root_matches_the_chi_square_table():
    assert as_z(23.209, 10) == pytest.approx(2.326, abs=0.01)
