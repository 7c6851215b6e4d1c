from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from causalcli.stats.basis import Layout
from causalcli.stats.dataset import Dataset
from causalcli.stats.entropy import binned_negentropy
from causalcli.stats.gram import gram_of, imputed
from causalcli.stats.independence import BlockTest
from causalcli.stats.scores import GaussianScore
from causalcli.table import Column, Table

NOTHING = np.empty((1, 0), dtype=int)


def gram(rows, parts=1):
    return gram_of(lambda: iter(np.array_split(rows, parts)), Layout.straight([1] * rows.shape[1]))


def mixed(values, levels):
    columns = [
        Column(f"x{k}", "category", tuple(map(str, range(count)))) if count else Column(f"x{k}")
        for k, count in enumerate(levels)
    ]
    return Dataset(Table.of(np.column_stack(values).astype(float), columns))


def test_batches_add_up_to_the_correlation():
    rows = np.random.default_rng(0).normal(size=(500, 4)) @ np.triu(np.ones((4, 4)))
    assert gram(rows, 7).correlation == pytest.approx(np.corrcoef(rows.T), abs=1e-8)


def test_em_equals_the_closed_form_when_gaps_follow_another_column():
    rng = np.random.default_rng(1)
    x = rng.normal(size=20_000)
    y = 0.8 * x + 0.6 * rng.normal(size=len(x))
    seen = x < 0.5
    slope, intercept = np.polyfit(x[seen], y[seen], 1)
    variance = slope**2 * x.var() + np.var(y[seen] - slope * x[seen])
    found = gram(np.column_stack([x, np.where(seen, y, np.nan)]), 3)
    assert found.correlation[0, 1] == pytest.approx(slope * x.std() / variance**0.5, abs=2e-3)
    assert found.mean[1] == pytest.approx(intercept + slope * x.mean(), abs=5e-3)
    assert np.corrcoef(x[seen], y[seen])[0, 1] < 0.72
    assert found.pair_rows[0, 1] == seen.sum()


def test_the_block_test_is_the_t_test_and_the_analysis_of_variance():
    rng = np.random.default_rng(2)
    group = rng.integers(4, size=120)
    x = rng.normal(size=120) + 0.2 * group
    y = 0.2 * x + rng.normal(size=120)
    test = BlockTest(mixed([group, x, y], [4, 0, 0]).gram)
    anova = stats.f_oneway(*(x[group == level] for level in range(4)))
    for pair in ([0, 1], [1, 0]):
        assert np.ravel(test.run(np.array([pair]), NOTHING)) == pytest.approx([anova.statistic, anova.pvalue], 1e-4)
    assert test.run(np.array([[1, 2]]), NOTHING).p_values[0] == pytest.approx(stats.pearsonr(x, y).pvalue, 1e-4)


def test_the_block_test_is_calibrated_given_a_curved_cause():
    rng = np.random.default_rng(3)
    cause = rng.normal(size=600)
    effects = [np.cos(cause + shift) + 0.5 * rng.normal(size=600) for shift in rng.uniform(-1, 1, 30)]
    data = mixed([cause, *effects], [0] * 31)
    pairs = np.array(list(combinations(range(1, 31), 2)))
    given = np.zeros((len(pairs), 1), dtype=int)
    assert 0.02 < np.mean(BlockTest(data.nonlinear(data.straight).gram).run(pairs, given).p_values < 0.05) < 0.08
    assert np.mean(BlockTest(data.gram).run(pairs, given).p_values < 0.05) > 0.9


def test_equivalent_dags_cost_the_same_with_categories():
    rng = np.random.default_rng(4)
    a = rng.integers(3, size=80)
    b = a + rng.normal(size=80)
    c = np.digitize(b + rng.normal(size=80), [0, 1, 2])
    score = GaussianScore(mixed([a, b, c], [3, 0, 4]).gram)
    orders = [(0, 1, 2), (2, 1, 0), (1, 2, 0), (2, 0, 1)]
    costs = [sum(score.family(node, sorted(order[:k])).cost for k, node in enumerate(order)) for order in orders]
    assert np.ptp(costs) < 1e-3


def test_proposals_are_exact_for_numbers():
    rows = np.random.default_rng(5).normal(size=(5000, 6)) @ np.triu(np.full((6, 6), 0.1) + np.eye(6))
    score = GaussianScore(gram(rows))
    family = score.family(3, [0, 5])
    better = {other for other in (0, 1, 2, 4, 5) if score.family(3, sorted({0, 5} ^ {other})).cost < family.cost}
    assert better == {*family.additions, *family.removals} != set()


@pytest.mark.parametrize(("law", "truth"), [("normal", 0), ("laplace", 0.072), ("uniform", 0.176)])
def test_negentropy_is_just_under_the_true_one(law, truth):
    assert 0.65 * truth - 1e-3 < binned_negentropy(getattr(np.random.default_rng(6), law)(size=100_000)) < truth + 1e-3


def test_imputation_restores_the_law_of_cells_that_are_missing_at_random():
    rng = np.random.default_rng(0)
    covariance = np.array([[1, 0.7], [0.7, 1]])
    rows = rng.multivariate_normal([0, 0], covariance, 20_000)
    rows[rows[:, 0] > 0.5, 1] = np.nan
    filled = imputed(rows, rng)
    np.testing.assert_allclose(filled[~np.isnan(rows)], rows[~np.isnan(rows)])
    np.testing.assert_allclose(filled.T @ filled / len(rows), covariance, atol=0.04)
