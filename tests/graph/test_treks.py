from itertools import product

import numpy as np
import pytest

from causalcli.graph.treks import implied_rank, selected_graph
from tests.oracles import dag_of, random_dag, true_mag, with_hidden

TETRADS = [([0, 1], [2, 3]), ([0, 2], [1, 3]), ([0, 3], [1, 2])]


def test_tetrad_and_inverse_tetrad_have_rank_one():
    common_cause, common_effect = dag_of(5, *((4, k) for k in range(4))), dag_of(5, *((k, 4) for k in range(4)))
    for left, right in TETRADS:
        assert implied_rank(common_cause, left, right) == 1
        assert implied_rank(common_effect, left, right, [4]) == 1
        assert implied_rank(common_effect, left, right) == 0


def spider(edges, selected=""):
    """The four ranks of Table 1 in Dai et al. (2025), for groups of these sizes joined in full."""
    sizes = {"A": 20, "B": 20, "L": 4, "R": 3, "C": 2, "D": 1}
    ends = np.cumsum(list(sizes.values()))
    groups = {name: list(range(end - size, end)) for (name, size), end in zip(sizes.items(), ends, strict=True)}
    dag = dag_of(ends[-1], *(pair for a, b in edges.split() for pair in product(groups[a], groups[b])))
    a, b, selection = groups["A"], groups["B"], [node for name in selected for node in groups[name]]
    sets = [(a[:10], a[10:]), (b[:10], b[10:]), (a, b), (a[:10] + b[:10], a[10:] + b[10:])]
    return [implied_rank(dag, left, right, selection) for left, right in sets]


def test_the_spider_and_its_selected_variants():
    left, right, centre, response = 4, 3, 2, 1
    within, everything = [left + centre, right + centre], left + right + centre
    assert spider("LA RB CA CB LC RC") == [*within, 2 * centre, everything]
    assert spider("LA RB CA CB LC RC LD RD", "D") == [*within, 2 * centre + response, everything]
    assert spider("AL BR AC BC CL CR", "LR") == [*within, 2 * centre, left + right]
    assert spider("AL BR AC BC CL CR", "LRC") == [*within, centre, everything]


@pytest.mark.parametrize("seed", range(25))
def test_it_is_the_rank_of_the_selected_covariance(seed):
    rng = np.random.default_rng(seed)
    dag, selection = with_hidden(rng, random_dag(rng, 8, 2), 0, seed % 4)
    dag[:8, 8:] |= rng.random((8, len(selection))) < 0.2
    mixing = np.linalg.inv(
        np.eye(len(dag)) - (dag * rng.uniform(0.5, 1.5, dag.shape) * rng.choice([-1, 1], dag.shape)).T
    )
    covariance = mixing @ mixing.T
    # Selection changes only the law of the responses; the regression on them stays (Pearson and Aitken).
    before = covariance[8:, 8:]
    after = np.linalg.inv(np.linalg.inv(before) + np.diag(rng.uniform(0.2, 5, len(selection))))
    slopes = np.linalg.solve(before, covariance[8:, :8])
    selected = covariance[:8, :8] - slopes.T @ (before - after) @ slopes
    for _ in range(12):
        left, right = (rng.choice(8, rng.integers(1, 6), replace=False).tolist() for _ in range(2))
        assert implied_rank(dag, left, right, selection) == np.linalg.matrix_rank(selected[np.ix_(left, right)], 1e-9)
    assert np.array_equal(selected_graph(dag, 8).marks, true_mag(dag, 8, selection))
