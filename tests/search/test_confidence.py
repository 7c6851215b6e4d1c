import math

import numpy as np
import pytest

from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import Triples, guess_the_rest, orient_triples, unshielded_triples
from causalcli.graph.mixed import SURE, pairs_in
from causalcli.graph.pag import orient_pag
from causalcli.search.confidence import diluted, discounted
from causalcli.search.pc import orient_dag
from causalcli.stats.independence import FisherZ
from tests.oracles import dag_of, is_acyclic, linear_rows, random_dag

FORK_INTO_CHAIN = dag_of(5, (0, 2), (1, 2), (2, 3), (3, 4))
LINKS = FORK_INTO_CHAIN | FORK_INTO_CHAIN.T


def read_with(collider, into_chain, along_chain, **more):
    nodes = unshielded_triples(LINKS)
    is_collider = (nodes == [0, 2, 1]).all(axis=1)
    log_odds = np.where(is_collider, collider, np.where(nodes[:, 1] == 2, into_chain, along_chain))
    return Triples(nodes, is_collider, ~is_collider, log_odds=log_odds, **more)


def test_an_arrow_is_no_surer_than_what_it_follows_from():
    graph = orient_triples(LINKS, read_with(3.0, 5.0, 2.0), Constraints.none(5))
    assert graph.log_odds == {(0, 2): 3, (1, 2): 3, (2, 3): 3, (3, 4): 2}


def test_so_is_a_mark_of_a_pag():
    graph = orient_pag(LINKS, read_with(3.0, 5.0, 2.0), lambda *_: None, Constraints.none(5), selection=False)
    assert graph.log_odds[0, 2] == 3
    assert 2 < graph.log_odds[2, 3] <= 3 and SURE <= graph.log_odds[3, 4] <= 2


def test_an_unsure_collider_draws_nothing_and_still_leads_the_guess():
    graph = orient_triples(LINKS, read_with(1.0, 5.0, 5.0), Constraints.none(5))
    assert not graph.arrows.any()
    guess_the_rest(graph, {}, Constraints.none(5))
    assert np.array_equal(graph.arrows, FORK_INTO_CHAIN)
    assert set(graph.log_odds.values()) == {1.0}


def test_a_prior_tips_a_collider_but_draws_no_arrow_alone():
    prior = {(0, 2): 0.9, (2, 1): 0.9, (4, 3): 0.9}
    graph = orient_triples(LINKS, read_with(1.0, 1.0, 1.0, prior=prior), Constraints.none(5))
    assert pairs_in(graph.arrows) == [(0, 2)] and graph.evidence[0, 2] == "collider"


@pytest.mark.parametrize("shrunk", [discounted, diluted])
def test_full_trust_changes_no_odds_and_none_leaves_them_even(shrunk):
    log_odds = np.array([0.0, 1.0, 5.0])
    assert shrunk(log_odds, 1.0) == pytest.approx(log_odds)
    assert shrunk(log_odds, 0.0) == pytest.approx(0, abs=1e-12)


def arrows_found(rows):
    """Oriented by the true DAG of the strong links, so that only the calibration is at stake."""
    test = FisherZ(np.corrcoef(rows.T), len(rows))
    return lambda dag: orient_dag(dag, dag | dag.T, test, Constraints.none(len(dag)))


def test_weak_links_everywhere_lower_the_odds_of_the_same_colliders():
    rng = np.random.default_rng(0)
    dag = random_dag(rng, 15, 3)
    rows = linear_rows(rng, dag, 3000)
    rows /= rows.std(axis=0)
    clean = arrows_found(rows)(dag)
    blurred = arrows_found(rows + 0.12 * rows @ rng.normal(size=(15, 15)))(dag)
    assert clean.trust > 0.8 > 0.5 > blurred.trust
    assert blurred.arrows.sum() < clean.arrows.sum() / 2


def test_guesses_make_a_dag_with_no_odds_below_even():
    rng = np.random.default_rng(1)
    for _ in range(10):
        dag = random_dag(rng, 10, 4)
        graph = arrows_found(linear_rows(rng, dag, 80))(dag)
        guess_the_rest(graph, {}, Constraints.none(10))
        assert is_acyclic(graph.arrows) and not graph.undirected.any()
        assert all(0 <= log_odds < math.inf for log_odds in graph.log_odds.values())
