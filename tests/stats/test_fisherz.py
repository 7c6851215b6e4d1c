import numpy as np
import pytest
from scipy import stats

from causalcli.stats.distributions import normal_quantiles, two_sided_tail
from causalcli.stats.independence import FisherZ


def queries(rng, size, count, given):
    chosen = rng.random((count, size)).argsort(axis=1)
    return chosen[:, :2], chosen[:, 2 : 2 + given]


@pytest.mark.parametrize("given", [0, 1, 2, 5])
def test_z_matches_the_correlation_of_residuals(given):
    rng = np.random.default_rng(given)
    data = rng.normal(size=(200, 8)) @ rng.normal(size=(8, 8))
    pairs, sets = queries(rng, 8, 20, given)
    z, _ = FisherZ(np.corrcoef(data.T), 200).run(pairs, sets)
    for pair, others, found in zip(pairs, sets, z, strict=True):
        design = np.column_stack([np.ones(200), data[:, others]])
        residuals = data[:, pair] - design @ np.linalg.lstsq(design, data[:, pair])[0]
        assert found == pytest.approx(np.arctanh(np.corrcoef(residuals.T)[0, 1]) * np.sqrt(197 - given))


def test_tails_keep_their_digits():
    z = np.linspace(-36.9, 36.9, 100_001)
    np.testing.assert_allclose(two_sided_tail(z), 2 * stats.norm.sf(abs(z)), rtol=1e-9)
    assert two_sided_tail(np.array([0, 40, np.inf])).tolist() == [1, 0, 0]


def test_false_alarms_match_the_level_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    test = FisherZ(np.corrcoef(rng.normal(size=(200, 30))), 30)
    assert np.mean(test.run(*queries(rng, 200, 10_000, 4)).p_values < 0.05) == pytest.approx(0.05, abs=0.01)
    assert np.all(test.run(*queries(rng, 200, 10, test.most_given)).p_values < 1)
    assert np.all(test.run(*queries(rng, 200, 10, 40)).p_values == 1)


def test_redundant_columns():
    a, b, x, y = np.random.default_rng(0).normal(size=(4, 100))
    test = FisherZ(np.corrcoef([x + a, y + x, a, b, a + b, 2 * a]), 100)
    plain = test.run(np.array([[0, 1]]), np.array([[2, 3]])).statistics / np.sqrt(95)
    assert test.run(np.array([[0, 1]]), np.array([[2, 5, 3, 4]])).statistics / np.sqrt(93) == pytest.approx(plain)
    assert test.run(np.array([[0, 4]]), np.array([[2, 3]])).p_values == 1
    copies = test.run(np.array([[2, 5]]), np.array([[3]]))
    assert np.isfinite(copies.statistics) and copies.p_values == 0


def test_no_queries():
    assert FisherZ(np.eye(4), 10).run(np.empty((0, 2), int), np.empty((0, 2), int)).p_values.shape == (0,)


def test_normal_quantiles_equal_scipys():
    shares = np.r_[np.logspace(-12, -1, 50), np.linspace(0.001, 0.999, 999)]
    assert normal_quantiles(shares) == pytest.approx(stats.norm.ppf(shares), rel=1e-8, abs=1e-8)
