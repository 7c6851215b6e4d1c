"""The tails and quantiles against scipy.stats."""

import numpy as np
import pytest
from scipy import stats

from causalcli.stats import distributions


@pytest.mark.parametrize("df", [1, 2, 7, 2.5, 300, 9_999, 30_000, np.array([3, 4, 5])])
def test_chi_square_tail(df):
    statistics = stats.chi2.isf([0.9, 0.01, 1e-40], df)
    np.testing.assert_allclose(distributions.chi_square_tail(statistics, df), [0.9, 0.01, 1e-40], rtol=1e-7)
    np.testing.assert_allclose(distributions.chi_square_tail(-np.ones(3), df), 1)
    np.testing.assert_allclose(distributions.chi_square_quantile([0.9, 0.01, 1e-40], df), statistics)


def test_other_laws():
    assert distributions.f_tail(2.5, 3, 17) == pytest.approx(stats.f.sf(2.5, 3, 17))
    assert distributions.t_quantile(0.975, 9) == pytest.approx(stats.t.ppf(0.975, 9))
    assert distributions.beta_cdf(0.3, 2, 5.5) == pytest.approx(stats.beta.cdf(0.3, 2, 5.5))
    assert distributions.normal_quantile(1e-30) == pytest.approx(stats.norm.ppf(1e-30))
