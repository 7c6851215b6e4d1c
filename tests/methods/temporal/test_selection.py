import numpy as np
import pytest
from scipy.stats import linregress

from causalcli.methods.temporal.equation import SMOOTH, Equation, Terms
from causalcli.methods.temporal.selection import Selection
from causalcli.stats.distributions import chi_square_tail
from causalcli.stats.regression import Block
from causalcli.stats.time.series import Series
from tests.lagged_worlds import CHAIN, simulated


def selection_of(values, lags, calendar=()):
    none = np.zeros((values.shape[1],) * 2, dtype=bool)
    return Selection(Terms(Series.of(values), lags, calendar=calendar), none[0], none[0], none, 0.001, False)


def test_sums_of_products_agree_with_the_rows_when_cells_are_missing():
    values = simulated(CHAIN, 4, 300)
    values[:, :3][np.random.default_rng(0).random((300, 3)) < 0.1] = np.nan
    line = Block(np.arange(300.0)[:, None], -1, SMOOTH)
    selection, chosen, candidate = selection_of(values, 2, [line]), [6, 9, 12], 7
    evidence = selection.fit(2, chosen).evidence
    for terms, term in ((chosen, 9), ([*chosen, candidate], candidate)):
        equation = Equation(selection.terms, 2, terms)
        assert evidence[term] == pytest.approx((equation.df - 0.5) * np.log1p(equation.explained([term])))


def test_the_deviance_gives_the_p_value_of_the_t_test():
    values = simulated({(0, 1, 1): 0.6}, 2, 40, memory=0)
    evidence = selection_of(values, 1).fit(1, [2]).evidence[[2]]
    assert chi_square_tail(evidence, 1)[0] == pytest.approx(linregress(values[:-1, 0], values[1:, 1]).pvalue, rel=0.02)
