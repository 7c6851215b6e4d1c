import numpy as np
import pytest

from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import cpdag
from causalcli.graph.walks import descendants
from causalcli.results import Knowledge
from causalcli.search import order as ordering
from causalcli.search.order import order_search, sinks_last
from causalcli.stats.basis import Layout
from causalcli.stats.gram import Gram
from causalcli.stats.scores import GaussianScore
from tests.oracles import all_dags, is_acyclic, linear_rows, random_dag


def score_of(correlation, rows):
    size = len(correlation)
    return GaussianScore(Gram(correlation, np.zeros(size), np.ones(size), Layout.straight([1] * size), rows))


def exact_correlation(rng, dag):
    weights = dag * rng.uniform(0.4, 0.9, dag.shape) * rng.choice([-1, 1], dag.shape)
    spread = np.linalg.inv(np.eye(len(dag)) - weights)
    spread /= np.linalg.norm(spread, axis=0)
    return spread.T @ spread


def cost(score, dag):
    return sum(score.family(node, np.flatnonzero(dag[:, node]).tolist()).cost for node in range(len(dag)))


@pytest.mark.parametrize("seed", range(6))
def test_the_models_own_covariance_gives_the_true_class(seed):
    rng = np.random.default_rng(seed)
    dag = random_dag(rng, 14, 3)
    found = order_search(score_of(exact_correlation(rng, dag), 10**6), Constraints.none(14), rng)
    assert (cpdag(found).marks == cpdag(dag).marks).all()


def test_no_dag_on_four_nodes_scores_better():
    dags = list(all_dags(4))
    for seed in range(8):
        rng = np.random.default_rng(seed)
        score = score_of(np.corrcoef(linear_rows(rng, random_dag(rng, 4, 2), 150).T), 150)
        found = order_search(score, Constraints.none(4), rng)
        assert cost(score, found) == pytest.approx(min(cost(score, dag) for dag in dags), abs=1e-2)


@pytest.mark.parametrize("seed", range(8))
def test_knowledge_binds_however_wrong_it_is(seed):
    rng = np.random.default_rng(seed)
    names = [f"v{k}" for k in rng.permutation(10)]
    tiers = (tuple(names[:3]), tuple(names[3:6]))
    knowledge = Knowledge(
        tiers, forbidden=((names[0], names[4]),), required=((names[7], names[1]), (names[1], names[8]))
    )
    constraints = Constraints.of(knowledge, sorted(names))
    found = order_search(score_of(exact_correlation(rng, random_dag(rng, 10, 4)), 2000), constraints, rng)
    assert is_acyclic(found)
    assert not (found & constraints.forbidden).any()
    assert found[constraints.required].all()
    assert not any(constraints.not_ancestor[a, b] for a in range(10) for b in descendants(found, [a]))


def test_a_full_memo_and_crowded_positions_lose_nothing(monkeypatch):
    monkeypatch.setattr(ordering, "CACHED_PROPOSALS", 3000)
    monkeypatch.setattr(ordering, "NARROWEST_GAP", 0.5)
    rng = np.random.default_rng(0)
    dag = random_dag(rng, 10, 3)
    found = order_search(score_of(exact_correlation(rng, dag), 10**6), Constraints.none(10), rng)
    assert (cpdag(found).marks == cpdag(dag).marks).all()


def test_the_start_order_needs_few_extra_edges():
    rng = np.random.default_rng(1)
    dag = random_dag(rng, 40, 3)
    correlation = exact_correlation(rng, dag)
    score, none = score_of(correlation, 20_000), Constraints.none(40)
    peeled = order_search(score, none, rng, sinks_last(correlation, 20_000), "parents")
    assert peeled.sum() <= 1.15 * dag.sum() < order_search(score, none, rng, None, "parents").sum()
