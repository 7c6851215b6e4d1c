import numpy as np
import pytest
from scipy.stats import linregress

from causalcli.methods.temporal.equation import Equation, Terms
from causalcli.methods.temporal.links import Rules
from causalcli.methods.temporal.sparse import Selection, discovery_level
from causalcli.stats.distributions import chi_square_tail
from causalcli.stats.time.series import Series
from tests.lagged_worlds import CHAIN, simulated


def selection_of(values, lags):
    none = np.zeros((values.shape[1],) * 2, dtype=bool)
    return Selection(Terms(Series.of(values), lags), none[0], Rules(none, none), 0.001)


def test_sums_of_products_agree_with_the_rows_when_cells_are_missing():
    values = simulated(CHAIN, 4, 300)
    values[:, :3][np.random.default_rng(0).random((300, 3)) < 0.1] = np.nan
    selection, chosen, candidate = selection_of(values, 2), [6, 9], 7
    evidence = selection.fit(2, chosen).evidence
    for terms, term in ((chosen, 9), ([*chosen, candidate], candidate)):
        equation = Equation(selection.terms, 2, terms)
        assert evidence[term] == pytest.approx((equation.df - 0.5) * np.log1p(equation.explained([term])))


def test_the_deviance_gives_the_p_value_of_the_t_test():
    values = simulated({(0, 1, 1): 0.6}, 2, 40, memory=0)
    evidence = selection_of(values, 1).fit(1, [2]).evidence[[2]]
    assert chi_square_tail(evidence, 1)[0] == pytest.approx(linregress(values[:-1, 0], values[1:, 1]).pvalue, rel=0.02)


def test_the_rate_of_false_links_rises_only_where_true_ones_are_weak():
    rng = np.random.default_rng(0)

    def level(strength, rate=None):
        z = rng.normal(size=20_000) + strength * (np.arange(20_000) < 200)
        return discovery_level(chi_square_tail(z**2, 1), rate)

    assert level(0) == (0.01 / 20_000, 0.01)
    assert level(10) == (pytest.approx(0.01 * 202 / 20_000, rel=0.03), 0.01)
    assert 0.01 < level(4)[1] <= 0.05
    assert level(4, 0.002)[1] == 0.002
