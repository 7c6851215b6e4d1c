import numpy as np

from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import CIRCLE, HEAD, TAIL
from causalcli.graph.walks import topological_order
from causalcli.results import Knowledge
from causalcli.search.fci import fci, pag_from_dag
from tests.oracles import Oracle, dag_of, random_dag, true_mag, with_hidden

CONFOUNDED = dag_of(5, (0, 1), (3, 2), (4, 1), (4, 2))


def fitted(oracle, order):
    """The sparsest DAG in this order that claims no false independence."""
    dag = dag_of(len(order))
    for k, node in enumerate(order):
        for parent in order[:k]:
            dag[parent, node] = parent in oracle.connected(node, frozenset(order[:k]) - {parent})
    return dag


def test_a_link_that_mimics_a_hidden_cause_is_removed():
    oracle = Oracle(CONFOUNDED, 4)
    dag = fitted(oracle, [0, 3, 1, 2])
    found = pag_from_dag(dag, oracle, Constraints.none(4), 0.01, None)
    assert dag[0, 2] and not found.links[0, 2]
    assert found.marks[1, 2] == found.marks[2, 1] == HEAD


def test_an_oracle_gives_the_pag_of_fci():
    rng = np.random.default_rng(0)
    for _ in range(12):
        dag, _ = with_hidden(rng, random_dag(rng, 7, 1.8), 2)
        oracle, none = Oracle(dag, 7), Constraints.none(7)
        found = pag_from_dag(fitted(oracle, [k for k in topological_order(dag) if k < 7]), oracle, none, 0.01, None)
        assert np.all((found.marks == true_mag(dag, 7)) | (found.marks == CIRCLE))
        assert np.array_equal(found.marks, fci(oracle, none, 0.01, None, selection=False).marks)


def test_given_links_stay_and_knowledge_binds():
    oracle = Oracle(CONFOUNDED, 4)
    dag = fitted(oracle, [0, 3, 1, 2])
    found = pag_from_dag(
        dag, oracle, Constraints.of(Knowledge(required=(("d", "a"),)), "abcd"), 0.01, None, dag | dag.T
    )
    assert found.links[dag].all()
    assert (found.marks[0, 3], found.marks[3, 0]) == (TAIL, HEAD)


def test_no_links():
    assert not pag_from_dag(dag_of(3), Oracle(dag_of(3)), Constraints.none(3), 0.01, None).links.any()
