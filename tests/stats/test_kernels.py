import numpy as np
import pytest

from causalcli.stats import kernels as kernel_test
from causalcli.stats.kernels import KernelTest, hsic, kernel_features, power_traces, weighted_chi_square_tail
from causalcli.table import Column, Table


def kernel_matrix(points):
    return np.exp(-np.sum((points[:, None] - points) ** 2, axis=2) / 2)


def build(*columns, categories=()):
    values = np.column_stack(columns).astype(float)
    kinds = [Column(f"x{k}", "category" if k in categories else "number") for k in range(values.shape[1])]
    return KernelTest(Table.of(values, kinds), np.random.default_rng(0))


def p_value(*columns, categories=()):
    test = build(*columns, categories=categories)
    return test.run(np.array([[0, 1]]), np.arange(2, test.size)[None]).p_values[0]


@pytest.mark.parametrize(("rows", "width", "error"), [(200, 5, 1e-4), (3000, 1, 2e-4)])
def test_features_reproduce_the_kernel_matrix(rows, width, error):
    points = np.random.default_rng(0).normal(size=(rows, width))
    features = kernel_features(points, 200)[-200:]
    assert np.abs(features @ features.T - kernel_matrix(points[-200:])).max() < error


def test_hsic_equals_its_definition():
    x, y = np.random.default_rng(0).uniform(size=(2, 150, 1))
    centring = np.eye(150) - 1 / 150
    left, right = (centring @ kernel_matrix(v / v.std()) @ centring for v in (x, y))
    assert hsic(x[:, 0], y[:, 0])[0] == pytest.approx(np.sum(left * right) / 150, rel=1e-3)


def test_the_tail_matches_simulation():
    weights = np.array([1, 0.5, 0.2, 0.1, 0.05])
    draws = np.random.default_rng(0).chisquare(1, (100_000, 5)) @ weights
    for level in (0.05, 0.01):
        tail = weighted_chi_square_tail(np.quantile(draws, 1 - level), power_traces(np.diag(weights)))
        assert tail == pytest.approx(level, rel=0.1)


@pytest.mark.parametrize("draw", ["standard_normal", "standard_cauchy", "poisson"])
def test_hsic_is_calibrated(draw):
    samples = getattr(np.random.default_rng(0), draw)(size=(300, 2, 60)).astype(float)
    assert 0.02 < np.mean([hsic(x, y)[1] < 0.05 for x, y in samples]) < 0.085


def test_hsic_sees_a_link_through_spread_and_none_with_a_constant():
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    assert hsic(x, x * noise)[1] < 1e-6
    assert hsic(x, np.full(300, 0.1)) == (0, 1)


def nonlinear(rng, a, b):
    z = rng.normal(size=len(a))
    return np.sin(2 * z) + a / 3, np.abs(z) + b / 3, z


def uneven(rng, a, b):
    z = rng.normal(size=len(a))
    return np.exp(z / 2) * a, z**2 + np.exp(z / 2) * b, z


def heavy(rng, a, b):
    z = rng.standard_t(1.5, len(a))
    return z + a, z + b, z


def tied(rng, a, b):
    z = rng.poisson(3, len(a))
    return np.round(2 * (z > 2) + a), np.maximum(2 * (z > 2) + b, 0), z


@pytest.mark.parametrize("world", [nonlinear, uneven, heavy, tied])
def test_the_conditional_test_is_calibrated_and_has_power(world):
    rng = np.random.default_rng(0)
    noises = rng.normal(size=(60, 2, 200))
    assert np.mean([p_value(*world(rng, a, b)) < 0.05 for a, b in noises]) < 0.14
    assert np.mean([p_value(*world(rng, a, b + a / 2)) < 0.05 for a, b in noises[:10]]) >= 0.9


@pytest.mark.parametrize("world", [nonlinear, uneven, heavy, tied])
def test_many_rows_do_not_turn_approximation_into_alarms(world):
    rng = np.random.default_rng(0)
    assert p_value(*world(rng, *rng.normal(size=(2, 6000)))) > 0.005


def test_five_given_columns():
    rng = np.random.default_rng(0)
    z, (a, b) = rng.normal(size=(1000, 5)), rng.normal(size=(2, 1000))
    shared = np.tanh(2 * z).sum(axis=1) + z[:, 0] * z[:, 1]
    assert p_value(shared + a, shared + b + a / 4, z) < 0.001 < 0.01 < p_value(shared + a, shared + b, z)


def test_a_link_that_changes_sign_with_the_set_is_found():
    rng = np.random.default_rng(0)
    a, z = rng.integers(0, 2, (2, 300))
    assert p_value(a, a ^ z ^ (rng.uniform(size=300) < 0.2), z, categories=(0, 1, 2)) < 1e-6


def test_a_category_with_hundreds_of_levels():
    rng = np.random.default_rng(0)
    code, (a, b) = rng.integers(0, 400, 4000), rng.normal(size=(2, 4000))
    effect = rng.normal(size=400)[code]
    assert p_value(effect + a, effect + b, code, categories=(2,)) > 0.01
    assert p_value(code, effect + a, categories=(0,)) < 1e-6


def test_columns_that_the_set_determines_are_not_linked():
    z = np.random.default_rng(0).normal(size=(1000, 2))
    assert p_value(z.sum(axis=1), np.abs(z[:, 0]), z) == 1


def test_order_and_units_change_nothing():
    rng = np.random.default_rng(0)
    x, y, z = uneven(rng, *rng.normal(size=(2, 2500)))
    order = rng.permutation(2500)
    assert p_value(1e9 * x[order], 1e-9 * y[order], z[order] + 1000) == pytest.approx(p_value(x, y, z), rel=1e-4)


def test_gaps_that_follow_a_common_effect_make_no_link():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 8000))
    effect = a + b + noise / 2
    has_missing = np.where(rng.uniform(size=8000) < np.where(effect > 0.5, 0.75, 0.05), np.nan, a)
    assert p_value(has_missing, b) < 1e-6
    assert build(has_missing, b, effect).run(np.array([[0, 1]]), np.empty((1, 0), dtype=int)).p_values[0] > 0.01


def test_a_pair_never_seen_together_has_p_value_one():
    values = np.random.default_rng(0).normal(size=100)
    assert p_value(np.where(values > 0, values, np.nan), np.where(values > 0, np.nan, values)) == 1


def test_a_long_table_is_sampled(monkeypatch):
    monkeypatch.setattr(kernel_test, "KCI_ROWS", 100)
    assert build(*np.random.default_rng(0).normal(size=(2, 1000))).rows_used(0, 1, []) == 100
