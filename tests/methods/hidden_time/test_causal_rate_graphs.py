from functools import cache
from itertools import product

import numpy as np
import pytest

from causalcli.methods.hidden_time import structure
from causalcli.methods.hidden_time.structure import causal_rate_graphs

ALL = np.array(list(product((False, True), repeat=9))).reshape(-1, 3, 3)


def unrolled(arrows, factor):
    """What is seen, by following sets of series from step to step."""
    measured = np.zeros((2, *arrows.shape), dtype=bool)
    for start in range(len(arrows)):
        reached = {start}
        for _ in range(factor):
            for a, b in product(reached, repeat=2):
                measured[1, a, b] |= a < b
            reached = {int(b) for a in reached for b in np.flatnonzero(arrows[a])}
        measured[0, start, list(reached)] = True
    return measured


@cache
def all_seen(factor):
    return np.array([unrolled(graph, factor) for graph in ALL])


def explained(measured, factors, weights=None, required=None, allowed=None):
    none = np.zeros_like(measured[0])
    weights = np.ones(measured.shape) if weights is None else weights
    return causal_rate_graphs(
        measured, weights, factors, none if required is None else required, ~none if allowed is None else allowed
    )


def listed(found):
    return sorted((factor, graph.tobytes()) for factor, graph in found.graphs)


@pytest.mark.parametrize("factor", [1, 2, 3, 4])
def test_measured_graphs_of_three_series_are_explained_as_by_brute_force(factor):
    assert ((structure._walks(ALL.astype(np.float32), factor) > 0).reshape(-1, 2, 3, 3) == all_seen(factor)).all()
    for measured in np.unique(all_seen(factor), axis=0):
        expected, found = ALL[(all_seen(factor) == measured).all(axis=(1, 2, 3))], explained(measured, [factor])
        assert found.complete and not found.conflict
        assert listed(found) == sorted((factor, graph.tobytes()) for graph in expected)
        assert (found.shared == expected.all(axis=0)).all()


@pytest.mark.parametrize("seed", range(15))
def test_the_nearest_graphs_are_those_of_brute_force(seed):
    rng = np.random.default_rng(seed)
    measured, weights = rng.random((2, 3, 3)) < 0.5, rng.integers(1, 4, (2, 3, 3)).astype(float)
    measured[1] = np.triu(measured[1], 1)
    costs = {k: ((all_seen(k) != measured) * weights).sum(axis=(1, 2, 3)) for k in (2, 3)}
    least, found = min(cost.min() for cost in costs.values()), explained(measured, [2, 3], weights)
    assert found.conflict == least
    assert listed(found) == sorted((k, graph.tobytes()) for k in costs for graph in ALL[costs[k] == least])
    assert all(graph[found.shared].all() for _, graph in found.graphs)


def test_knowledge_narrows_the_list():
    measured, (required, forbidden) = unrolled(np.ones((3, 3), dtype=bool), 2), np.zeros((2, 3, 3), dtype=bool)
    required[0, 1] = forbidden[1, 0] = True
    fitting = (all_seen(2) == measured).all(axis=(1, 2, 3)) & ALL[:, 0, 1] & ~ALL[:, 1, 0]
    found = explained(measured, [2], required=required, allowed=~forbidden)
    assert listed(found) == sorted((2, graph.tobytes()) for graph in ALL[fitting])


def test_a_list_that_is_cut_short_shares_only_what_is_proven(monkeypatch):
    monkeypatch.setattr(structure, "CAUSAL_RATE_GRAPHS", 1)
    measured = unrolled(np.array([[1, 1, 0], [1, 1, 1], [0, 0, 1]], dtype=bool), 3)
    expected, found = ALL[(all_seen(3) == measured).all(axis=(1, 2, 3))], explained(measured, [3])
    assert len(expected) > 2 and not found.complete
    assert (found.shared == expected.all(axis=0)).all()


def test_the_nearest_graph_keeps_its_arrows_when_the_work_finds_no_other(monkeypatch):
    monkeypatch.setattr(structure, "CAUSAL_RATE_WORK", 100_000)
    arrows = np.eye(6, k=1, dtype=bool) | np.eye(6, dtype=bool)
    measured = unrolled(arrows, 2)
    measured[0, 0, 2] = False
    found = explained(measured, [2])
    assert (found.conflict, found.shared.tolist()) == (1, arrows.tolist())


def test_work_that_runs_out_is_owned_up_to(monkeypatch):
    monkeypatch.setattr(structure, "CAUSAL_RATE_WORK", 10)
    found = explained(unrolled(np.roll(np.eye(6, dtype=bool), 1, axis=1), 2), [2])
    assert (found.graphs, found.complete, found.unsettled, found.shared.any()) == ((), False, (2,), False)


@pytest.mark.parametrize("factor", [2, 3])
def test_ten_sparse_series_with_the_factor_unknown(factor):
    arrows = np.roll(np.eye(10, dtype=bool), 1, axis=1)
    arrows.flat[np.random.default_rng(factor).choice(100, 4)] = True
    found = explained(unrolled(arrows, factor), [1, 2, 3, 4])
    assert found.complete and not found.unsettled
    assert (factor, arrows.tobytes()) in listed(found)
