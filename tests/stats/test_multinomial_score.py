from collections import Counter
from math import log

import numpy as np
import pytest

from causalcli.graph.constraints import Constraints
from causalcli.methods.structure import multinomial as multinomial_score
from causalcli.methods.structure.multinomial import MultinomialScore
from causalcli.search.order import order_search
from causalcli.stats.dataset import Dataset
from causalcli.stats.scores import GaussianScore
from causalcli.table import Column, Table
from tests.categories import counts_of, noisy_copy

LINKS = {(0, 2), (1, 2), (2, 3), (3, 4)}


def network(rng, rows):
    """x0 -> x2 <- x1, x2 -> x3 -> x4, and x5 alone."""
    a, b, alone = rng.integers(0, 3, (3, rows))
    c = noisy_copy(rng, np.maximum(a, b), 3)
    d = noisy_copy(rng, c, 4)
    return np.array([a, b, c, d, noisy_copy(rng, d % 2, 2), alone], dtype=float)


def links(columns):
    dag = order_search(MultinomialScore(counts_of(*columns)), Constraints.none(len(columns)), np.random.default_rng(0))
    return {tuple(sorted(pair)) for pair in np.argwhere(dag).tolist()}


def test_the_cost_is_the_deviance_plus_prices():
    columns = network(np.random.default_rng(0), 500)
    joint, strata = Counter(zip(*columns[:3], strict=True)), Counter(zip(*columns[:2], strict=True))
    deviance = -2 * sum(count * log(count / strata[cell[:2]]) for cell, count in joint.items())
    penalties = 2 * (2 * 9) + 2 * (log(500) + 2 * log(6))
    assert MultinomialScore(counts_of(*columns)).family(2, [0, 1]).cost == pytest.approx(deviance + penalties)


@pytest.mark.parametrize("alpha", [None, 0.01])
def test_reversing_a_covered_edge_keeps_the_score(alpha):
    cost = MultinomialScore(counts_of(*network(np.random.default_rng(0), 500)), alpha).cost
    assert cost(3, [0]) + cost(4, [0, 3]) == pytest.approx(cost(4, [0]) + cost(3, [0, 4]))


@pytest.mark.parametrize("screened", [False, True])
def test_proposals_are_the_moves_that_gain(screened):
    columns = network(np.random.default_rng(0), 5000)
    table = Table.of(columns.T, [Column(f"x{k}", "category", tuple("abcd")) for k in range(6)])
    score = MultinomialScore(counts_of(*columns), screen=GaussianScore(Dataset(table).gram) if screened else None)
    assert score.family(0, [2]).additions == [1]
    assert score.family(3, [2, 5]).removals == [5]
    assert score.family(2, []).additions[0] == 3


def test_alpha_sets_the_share_of_false_proposals():
    score = MultinomialScore(counts_of(*np.random.default_rng(0).integers(0, 3, (50, 1000))), alpha=0.05)
    assert sum(len(score.family(k, []).additions) for k in range(50)) / (50 * 49) == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize(("rows", "levels"), [(1000, 2), (1000, 5), (2000, 20), (2000, 400)])
def test_independent_columns_stay_apart(rows, levels):
    assert links(np.random.default_rng(0).integers(0, levels, (15, rows))) == set()


def test_many_parents_with_many_levels_have_a_finite_cost():
    score = MultinomialScore(counts_of(*np.random.default_rng(0).integers(0, 300, (12, 1000))))
    assert score.cost(0, [1]) < score.cost(0, range(1, 12)) < np.inf


@pytest.mark.parametrize("scouted", [1000, 50_000])
def test_the_search_finds_the_network(monkeypatch, scouted):
    monkeypatch.setattr(multinomial_score, "SCOUTED_ROWS", scouted)
    assert links(network(np.random.default_rng(0), 3000)) == LINKS


@pytest.mark.parametrize("seed", range(3))
def test_gaps_that_follow_a_common_effect_change_no_link(seed):
    rng = np.random.default_rng(seed)
    columns = network(rng, 5000)
    for k in (0, 1, 3, 4):
        columns[k, rng.uniform(size=5000) < np.where(columns[2] == 2, 0.45, 0.1)] = np.nan
    assert links(columns) == LINKS


def test_filled_gaps_do_not_depend_on_the_order_of_rows():
    rng = np.random.default_rng(0)
    columns = network(rng, 500)
    columns[rng.uniform(size=columns.shape) < 0.2] = np.nan
    scores = (MultinomialScore(counts_of(*rows)) for rows in (columns, rng.permutation(columns, axis=1)))
    assert len({score.cost(2, [0, 1]) for score in scores}) == 1
