from itertools import permutations

import numpy as np
import pytest

from causalcli.errors import InputError
from causalcli.stats import contingency
from causalcli.stats.contingency import CountTest
from causalcli.stats.counts import Counts
from causalcli.table import Column, Table
from tests.categories import counts_of, noisy_copy

KINDS = ("chisq", "gsq")


def first_pair(test):
    statistics, p_values = test.run(np.array([[0, 1]]), np.arange(2, test.size)[None])
    return statistics[0], p_values[0]


def from_table(table):
    rows, columns = np.indices(np.shape(table)).reshape(2, -1)
    return counts_of(np.repeat(rows, np.ravel(table)), np.repeat(columns, np.ravel(table)))


def test_codes_are_compact_across_batches_and_a_gap_comes_last():
    batches = [np.array([[7.0], [np.nan]]), np.array([[-2.0], [7.0]])]
    counts = Counts.of(Table((Column("a"),), 4, lambda: iter(batches)))
    assert (counts.codes.tolist(), counts.levels) == ([[1, 2, 0, 1]], (2,))


def test_real_numbers_are_refused_by_name():
    values = np.column_stack([np.arange(100) % 3, np.random.default_rng(0).normal(size=100)])
    with pytest.raises(InputError, match=r"numbers in 'x1'\."):
        Counts.of(Table.of(values))


@pytest.mark.parametrize("levels", [(2, 3), (3, 2, 4), (5, 6, 7), (256, 2), (16, 16, 3)])
def test_joint_counts_equal_a_plain_tally(levels):
    rng = np.random.default_rng(0)
    values = rng.integers(0, levels, (3000, len(levels))).astype(float)
    values[rng.uniform(size=values.shape) < 0.05] = np.nan
    expected = np.zeros(levels, dtype=int)
    np.add.at(expected, tuple(values[~np.isnan(values).any(axis=1)].astype(int).T), 1)
    assert np.array_equal(counts_of(*values.T).joint(range(len(levels))), expected)


@pytest.mark.parametrize(("kind", "method"), [("chisq", "pearson"), ("gsq", "log-likelihood")])
def test_a_well_filled_table_gives_the_textbook_answer(kind, method):
    from scipy.stats import chi2_contingency

    table = [[762, 327, 468], [654, 339, 477]]
    textbook = chi2_contingency(table, lambda_=method)
    statistic, p_value = first_pair(CountTest(from_table(table), kind))
    assert statistic == pytest.approx(textbook.statistic)
    assert p_value == pytest.approx(textbook.pvalue, rel=0.02)


@pytest.mark.parametrize(
    ("a", "b"),
    [("01", "01"), ("001", "011"), ("001", "012"), ("0011", "0001"), ("0000112", "0011122"), ("0123", "0011")],
)
def test_moments_equal_those_over_all_permutations(a, b):
    first, second = np.array(list(a), dtype=int), np.array(list(b), dtype=int)
    joints = []
    for shuffled in set(permutations(second)):
        joints.append(np.zeros((4, 4), dtype=int))
        np.add.at(joints[-1], (first, shuffled), 1)
    tables = contingency.Tables.of_joints(joints)
    pearson = contingency.pearson(tables).statistics
    mean, variance, _ = contingency.pearson_moments(tables)
    assert (mean[0], variance[0]) == pytest.approx((pearson.mean(), pearson.var()))
    ratio = contingency.likelihood_ratio(tables).statistics
    assert contingency.likelihood_ratio_moments(tables)[0] == pytest.approx(ratio.mean())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("rows", "levels", "given"), [(60, 3, 1), (200, 4, 2), (500, 6, 3), (400, 15, 0), (2000, 2, 6)]
)
def test_sparse_tables_are_calibrated(kind, rows, levels, given):
    rng = np.random.default_rng(1)
    shares = 0.7 ** np.arange(levels)
    test = CountTest(counts_of(*rng.choice(levels, (40 + given, rows), p=shares / shares.sum())), kind)
    pairs = np.column_stack(np.triu_indices(40, 1))
    p_values = test.run(pairs, np.tile(40 + np.arange(given), (len(pairs), 1))).p_values
    assert 0.01 <= np.mean(p_values < 0.05) < 0.08
    assert np.mean(p_values < 0.01) < 0.02


@pytest.mark.parametrize("kind", KINDS)
def test_hundreds_of_levels_need_no_full_table(kind):
    rng = np.random.default_rng(0)
    a, b, c, *rest = rng.integers(0, 500, (12, 20_000))
    assert first_pair(CountTest(counts_of(a, noisy_copy(rng, a, 500, 0.5), c), kind))[1] < 1e-3
    assert first_pair(CountTest(counts_of(a, b, c), kind))[1] > 0.01
    assert first_pair(CountTest(counts_of(a, a, *rest), kind)) == (0, 1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("second", [[np.nan, np.nan, 0, 1], [np.nan] * 4, [1, 1, 1, 1]])
def test_what_cannot_be_tested_has_p_value_one(kind, second):
    test = CountTest(counts_of([0, 1, np.nan, np.nan], second), kind)
    assert first_pair(test) == (0, 1)
    assert test.strength(0, 1, []) == (0, None)
    assert test.run(np.empty((0, 2), dtype=int), np.empty((0, 1), dtype=int)).p_values.shape == (0,)


def test_gaps_that_follow_a_common_effect_make_no_link():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 2, (2, 20_000))
    effect = noisy_copy(rng, a ^ b | a, 2, 0.9)
    has_missing = np.where(rng.uniform(size=len(a)) < 0.1 + 0.6 * effect, np.nan, a)
    query = np.array([[0, 1]]), np.empty((1, 0), dtype=int)
    assert CountTest(counts_of(has_missing, b)).run(*query).p_values[0] < 1e-20
    corrected = CountTest(counts_of(has_missing, b, effect)).run(*query).p_values[0]
    assert corrected > 0.01
    order = rng.permutation(len(a))
    assert CountTest(counts_of(has_missing[order], b[order], effect[order])).run(*query).p_values[0] == corrected


def test_gaps_that_cannot_bias_a_test_cost_no_further_row():
    rng = np.random.default_rng(0)
    a, b, other = rng.integers(0, 2, (3, 5000))
    has_missing = np.where(rng.uniform(size=len(a)) < 0.1 + 0.6 * other, np.nan, a)
    assert CountTest(counts_of(has_missing, b, other)).rows_used(0, 1, []) == np.sum(~np.isnan(has_missing))


def test_strength_is_phi_for_two_binary_columns():
    assert CountTest(from_table([[4000, 1000], [1000, 4000]])).strength(0, 1, []) == (pytest.approx(0.6, abs=1e-3), 1)
    assert CountTest(from_table([[0, 50], [50, 0]])).strength(0, 1, []) == (pytest.approx(1), -1)


def test_strength_is_partial_and_signed_only_along_an_order():
    rng = np.random.default_rng(0)
    cause = rng.integers(0, 3, 5000)
    a, b = noisy_copy(rng, cause, 3), noisy_copy(rng, cause, 3)
    test = CountTest(counts_of(a, b, cause))
    assert test.strength(0, 1, [2])[0] < 0.05 < 0.4 < test.strength(0, 1, [])[0]
    assert test.strength(0, 1, [])[1] is None
    ordered = CountTest(Counts.of(Table.of(np.column_stack([cause, -a, cause == 1]).astype(float))))
    assert (ordered.strength(0, 1, [])[1], ordered.strength(0, 2, [])[1]) == (-1, None)


@pytest.mark.parametrize("has_missing", [(), (0, 3), (0, 1, 2, 3, 4)])
def test_many_joint_counts_equal_a_plain_tally(has_missing):
    rng, levels = np.random.default_rng(0), np.array([3, 2, 1, 4, 40])
    values = rng.integers(0, levels, (1000, 5)).astype(float)
    values[:, has_missing] = np.where(rng.uniform(size=(1000, len(has_missing))) < 0.1, np.nan, values[:, has_missing])
    queries = [rng.permutation(5)[: 1 + k % 5].tolist() for k in range(40)]
    for query, joint in zip(queries, counts_of(*values.T).joints(queries), strict=True):
        cells, expected = values[:, query], np.zeros(levels[query], dtype=int)
        np.add.at(expected, tuple(cells[~np.isnan(cells).any(axis=1)].astype(int).T), 1)
        assert np.array_equal(joint, expected)


def test_columns_counted_in_one_pass_get_their_own_tables():
    counts = counts_of(*np.random.default_rng(0).integers(0, [3, 2, 4, 1, 256, 2, 3], (4000, 7)).astype(float).T)
    expected = np.concatenate([counts.joint([k, 1, 0]).reshape(-1, 6) for k in range(2, 7)])
    assert np.array_equal(counts.each_with(range(2, 7), [1, 0]), expected)
