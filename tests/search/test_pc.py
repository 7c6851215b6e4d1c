from itertools import combinations

import numpy as np
import pytest

from causalcli import progress
from causalcli.errors import InputError
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import cpdag
from causalcli.graph.mixed import pairs_in
from causalcli.results import Knowledge
from causalcli.search import subsets
from causalcli.search.pc import orient_dag, orient_links, pc_skeleton
from causalcli.stats.independence import FisherZ
from tests.oracles import Oracle, all_dags, dag_of, is_acyclic, linear_rows, random_dag, true_cpdag


def pc(test, constraints=None, alpha=0.01, depth=None):
    constraints = constraints or Constraints.none(test.size)
    return orient_links(pc_skeleton(test, constraints, alpha, depth).links, test, constraints, alpha, depth)


def sampled(rng, size, degree, rows):
    return FisherZ(np.corrcoef(linear_rows(rng, random_dag(rng, size, degree), rows).T), rows)


def textbook_skeleton(test, alpha, depth):
    links = ~np.eye(test.size, dtype=bool)
    for size in range(depth + 1):
        before = links.copy()
        for x, y in pairs_in(before):
            sets = list(combinations(set(np.flatnonzero(before[x])) - {y}, size))
            if sets and test.run(np.array([[x, y]] * len(sets)), np.array(sets, dtype=int)).p_values.max() > alpha:
                links[x, y] = links[y, x] = False
    return links


def paths(arrows):
    return np.linalg.matrix_power(arrows | np.eye(len(arrows), dtype=bool), len(arrows))


def test_an_oracle_gives_the_true_class():
    rng = np.random.default_rng(0)
    for dag in [*all_dags(4), *(random_dag(rng, 8, 2.5) for _ in range(6))]:
        found = pc(Oracle(dag))
        assert np.array_equal(found.marks, cpdag(dag).marks)
        assert not found.ambiguous | found.conflicts


def test_true_knowledge_narrows_the_class_exactly():
    rng = np.random.default_rng(1)
    for _ in range(40):
        dag = random_dag(rng, 5, 2.2)
        tier = paths(dag).sum(axis=0) // 2
        not_ancestor = tier[:, None] > tier
        forbidden = not_ancestor | (~dag & (rng.random((5, 5)) < 0.15))
        required = dag & (rng.random((5, 5)) < 0.15)
        found = pc(Oracle(dag), Constraints(forbidden, required, not_ancestor))
        truth = true_cpdag(dag, lambda member, no=forbidden, yes=required: member[yes].all() and not member[no].any())
        assert np.array_equal(found.marks, truth)
        assert not found.overruled


@pytest.mark.parametrize(("depth", "batch"), [(0, 1 << 16), (1, 1 << 16), (None, 1 << 16), (None, 7)])
def test_the_skeleton_is_that_of_textbook_pc_stable(depth, batch, monkeypatch):
    monkeypatch.setattr(subsets, "QUERY_BATCH", batch)
    rng = np.random.default_rng(2)
    for _ in range(4):
        test = sampled(rng, 12, 4, 500)
        found = pc_skeleton(test, Constraints.none(12), 0.05, depth)
        assert np.array_equal(found.links, textbook_skeleton(test, 0.05, 10 if depth is None else depth))


def test_no_query_is_asked_twice_and_progress_is_reported():
    oracle, shares = Oracle(random_dag(np.random.default_rng(3), 10, 3)), []
    token = progress.listener.set(lambda _, share: shares.append(share))
    pc_skeleton(oracle, Constraints.none(10), 0.01, None)
    progress.listener.reset(token)
    assert len(oracle.asked) == len(set(oracle.asked))
    assert (min(shares), max(shares)) == (0, 1)


def test_noisy_tests_give_no_cycle_and_the_same_links_whatever_the_order():
    rng = np.random.default_rng(4)
    for _ in range(10):
        test, order = sampled(rng, 12, 5, 100), rng.permutation(12)
        found = pc(test, alpha=0.2)
        shuffled = pc(FisherZ(test.correlation[np.ix_(order, order)], 100), alpha=0.2)
        assert is_acyclic(found.arrows)
        assert np.array_equal(found.links[np.ix_(order, order)], shuffled.links)


def test_false_knowledge_still_binds():
    rng, names = np.random.default_rng(5), list("abcdefghij")
    known = Constraints.of(Knowledge((("a", "b"), ("c", "d")), (("e", "f"), ("g", "h")), (("c", "j"),)), names)
    for _ in range(10):
        found = pc(sampled(rng, 10, 4, 500), known)
        assert is_acyclic(found.arrows) and found.arrows[known.required].all()
        assert not (found.arrows & known.forbidden).any()
        assert not (paths(found.arrows) & known.not_ancestor).any()


def test_a_hidden_cause_between_two_colliders_is_a_conflict():
    found = pc(Oracle(dag_of(5, (0, 1), (3, 2), (4, 1), (4, 2)), 4))
    assert pairs_in(found.arrows) == [(0, 1), (3, 2)]
    assert found.conflicts == {(1, 2)}


def test_disagreement_with_knowledge_is_recorded():
    oracle = Oracle(dag_of(3, (0, 2), (1, 2)))
    found = pc(oracle, Constraints.of(Knowledge(tiers=(("c",), ("a", "b"))), "abc"))
    assert found.evidence == {(2, 0): "knowledge", (2, 1): "knowledge"}
    assert found.overruled == {(0, 2), (1, 2)}
    edges = Constraints.of(Knowledge(forbidden=(("a", "c"), ("c", "a")), required=(("a", "b"),)), "abc")
    skeleton = pc_skeleton(oracle, edges, 0.01, None)
    assert pairs_in(np.triu(skeleton.links)) == [(0, 1), (1, 2)]
    assert skeleton.overruled == {(0, 1), (0, 2)}


def test_a_hub_that_would_take_forever_is_cut_short_or_refused():
    loadings = np.array([1, *[0.3] * 40])
    test = FisherZ(np.maximum(np.outer(loadings, loadings), np.eye(41)), 10_000)
    with pytest.raises(InputError, match="--depth 2"):
        pc(test, depth=40)
    unlimited = pc_skeleton(test, Constraints.none(41), 0.01, None)
    assert unlimited.capped == set(pairs_in(np.triu(unlimited.links))) == {(0, k) for k in range(1, 41)}
    assert pc(test, depth=2).links.sum() == 80


def test_a_scored_dag_gives_its_class_where_the_data_is_clear():
    rng = np.random.default_rng(6)
    for dag in (random_dag(rng, 12, 3) for _ in range(10)):
        found = orient_dag(dag, dag | dag.T, Oracle(dag), Constraints.none(12))
        assert np.array_equal(found.marks, cpdag(dag).marks)


def test_a_scored_collider_that_the_data_hardly_favours_is_dropped():
    dag, weak = dag_of(3, (0, 1), (2, 1)), np.array([[1, 0.15, 0], [0.15, 1, 0.15], [0, 0.15, 1]])
    found = orient_dag(dag, dag | dag.T, FisherZ(weak, 1000), Constraints.none(3))
    assert not found.arrows.any() and found.ambiguous == {(0, 1, 2)}
    assert np.array_equal(orient_dag(dag, dag | dag.T, FisherZ(weak, 50_000), Constraints.none(3)).arrows, dag)


def test_only_acyclicity_and_knowledge_orient_extra_links():
    dag = dag_of(7, (0, 2), (1, 2), (2, 3), (3, 4))
    links = dag | dag_of(7, (0, 4), (0, 1), (4, 5), (4, 6))
    found = orient_dag(dag, links | links.T, Oracle(dag), Constraints.of(Knowledge(forbidden=(("e", "g"),)), "abcdefg"))
    assert np.array_equal(found.arrows, dag | dag_of(7, (0, 4), (6, 4)))
    assert pairs_in(np.triu(found.undirected)) == [(0, 1), (4, 5)]


@pytest.mark.parametrize("size", [1, 2, 5])
def test_no_links(size):
    test, none, empty = FisherZ(np.eye(size), 4), Constraints.none(size), dag_of(size)
    assert not pc(test).links.any()
    assert not orient_dag(empty, empty, test, none).links.any()
