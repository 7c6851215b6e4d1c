import numpy as np
import pytest

from causalcli.stats.basis import Layout
from causalcli.stats.entropy import GAUSSIAN_ENTROPY, NonGaussian, non_gaussian, spacing_entropy, spread_ties
from causalcli.stats.gram import Gram
from causalcli.stats.scores import GaussianScore


def test_known_entropies_in_one_batch():
    rng = np.random.default_rng(0)
    samples = np.array([rng.normal(size=9000), rng.uniform(0, 2, 9000), rng.exponential(size=9000)])
    assert spacing_entropy(samples) == pytest.approx([GAUSSIAN_ENTROPY, np.log(2), 1], abs=0.03)


def test_small_uniform_samples_are_unbiased():
    assert spacing_entropy(np.random.default_rng(0).uniform(size=(4000, 20))).mean() == pytest.approx(0, abs=0.01)


def test_a_change_of_units_adds_its_logarithm():
    sample = np.random.default_rng(0).normal(size=200).round(1)
    assert spacing_entropy(5 - 7 * sample) - spacing_entropy(sample) == pytest.approx(np.log(7))


def test_rounding_keeps_the_entropy():
    sample = np.random.default_rng(0).normal(0, 3, 5000)
    assert spacing_entropy(sample.round()) == pytest.approx(spacing_entropy(sample), abs=0.02)


def test_a_constant_has_a_finite_entropy():
    assert np.isfinite(spacing_entropy(np.ones(10)))


def test_spread_values_are_distinct_and_round_back():
    rng = np.random.default_rng(0)
    values = rng.integers(5, size=500).astype(float)
    spread = spread_ties(values, rng.random(len(values)))
    assert len(set(spread)) == 500
    assert np.array_equal(spread.round(), values)


def test_spreading_two_columns_does_not_link_them():
    rng = np.random.default_rng(0)
    values = np.arange(2000.0) % 2
    first, second = (
        spread_ties(values, rng.random(len(values))) - values,
        spread_ties(values, rng.random(len(values))) - values,
    )
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.08


def standard(rows):
    return (rows - np.nanmean(rows, axis=1, keepdims=True)) / np.nanstd(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("missing", [0, 0.4])
def test_the_normality_test_holds_its_level_over_a_table(missing):
    rng = np.random.default_rng(0)
    tables = np.where(rng.random((400, 4, 500)) < missing, np.nan, rng.normal(size=(400, 4, 500)))
    assert np.mean([non_gaussian(standard(table), 0.1).any() for table in tables]) == pytest.approx(0.1, abs=0.04)


def test_the_normality_test_counts_only_the_effective_rows():
    uniform = standard(np.random.default_rng(0).random((2, 1000)))
    assert non_gaussian(uniform, 0.01, np.array([1000.0, 10.0])).tolist() == [True, False]


def test_the_non_gaussian_score_prefers_the_true_order():
    cause, noise = np.random.default_rng(0).random((2, 2000))
    rows = standard(np.array([cause, cause + noise]))
    gram = Gram(np.corrcoef(rows), np.zeros(2), np.ones(2), Layout.straight([1, 1]), 2000)
    score = NonGaussian(GaussianScore(gram), rows, rows)
    true, reverse = ((score.family(root, []), score.family(1 - root, [root])) for root in (0, 1))
    assert sum(family.cost for family in true) == pytest.approx(sum(family.cost for family in reverse))
    assert sum(f.negentropy_gain for f in true) > sum(f.negentropy_gain for f in reverse) + 100
