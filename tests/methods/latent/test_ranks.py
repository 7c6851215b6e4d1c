import numpy as np
import pytest

from causalcli.graph.constraints import Constraints
from causalcli.methods.latent.ranks import FactorRankTest, polychoric, rank_outcome, scored
from causalcli.search.fci import fci
from causalcli.table import Table
from tests.oracles import Oracle, random_dag, with_hidden
from tests.questionnaires import rated

LAWS = {
    "normal": lambda rng, factor: factor + rng.normal(size=(len(factor), 6)),
    "skewed": lambda rng, factor: np.exp(factor / 2) + rng.exponential(size=(len(factor), 6)),
    "noise that grows": lambda rng, factor: factor + np.abs(factor) * rng.normal(size=(len(factor), 6)),
}


def outcome(values, sizes, rank):
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    return rank_outcome(np.corrcoef(values.T), len(values), values, sizes, rank)


@pytest.mark.parametrize("law", LAWS)
def test_a_true_rank_is_rejected_at_the_stated_rate_and_a_lower_one_always(law):
    rng = np.random.default_rng(0)
    draws = [LAWS[law](rng, rng.normal(size=(500, 1))) for _ in range(300)]
    assert 0.02 < np.mean([outcome(values, (3, 3), 1).p_value < 0.05 for values in draws]) < 0.085
    assert max(outcome(values, (3, 3), 0).p_value for values in draws[:20]) < 1e-4


def test_given_columns_are_regressed_out():
    rng = np.random.default_rng(1)
    causes = rng.normal(size=(2000, 2))
    values = np.c_[causes @ rng.uniform(-2, 2, (2, 4)) + rng.normal(size=(2000, 4)), causes[:, 0]]
    assert outcome(values[:, :4], (2, 2), 1).p_value < 1e-6
    assert outcome(values, (2, 2), 1).p_value > 0.01


def test_straightened_ratings_have_the_rank_of_what_was_cut():
    rng = np.random.default_rng(2)
    uncut = rng.normal(size=(100_000, 1)) * 1.3 + rng.normal(size=(100_000, 4))
    table, scales = scored(Table.of(rated(uncut, [1.2, -1.2, 1.2, -1.2])), dict.fromkeys(range(4), np.arange(1.0, 6)))
    nonlinear = np.corrcoef(table.values().T)
    straight, _ = polychoric(nonlinear, list(scales.values()))
    assert np.linalg.det(nonlinear[:2, 2:]) > 0.015
    assert abs(np.linalg.det(straight[:2, 2:])) < 0.003


@pytest.mark.parametrize("seed", range(12))
def test_fci_on_exact_ranks_equals_fci_on_separation(seed):
    rng = np.random.default_rng(seed)
    dag, selection = with_hidden(rng, random_dag(rng, 6, 2), 1, seed % 3)
    mixing = np.linalg.inv(np.eye(len(dag)) - (dag * rng.uniform(0.5, 1, dag.shape) * rng.choice([-1, 1], dag.shape)).T)
    factors = np.linalg.inv(np.linalg.inv(mixing @ mixing.T)[:7, :7])[:6, :6]
    owner = np.repeat(np.arange(6), rng.integers(2, 4, 6))
    loadings = rng.uniform(0.5, 2, len(owner))
    items = np.outer(loadings, loadings) * factors[np.ix_(owner, owner)] + np.eye(len(owner))
    test = FactorRankTest(items, 1e16, [np.flatnonzero(owner == k).tolist() for k in range(6)])
    found, truth = (fci(each, Constraints.none(6), 0.01, None) for each in (test, Oracle(dag, 6, selection)))
    assert np.array_equal(found.marks, truth.marks)
