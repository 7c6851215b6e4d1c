import numpy as np

from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import add_arrow, cpdag, extension
from causalcli.graph.mixed import MixedGraph, pairs_in
from causalcli.results import Knowledge
from tests.oracles import all_dags, dag_of, is_acyclic, random_dag, true_cpdag


def undirected(size, *edges):
    links = dag_of(size, *edges)
    return MixedGraph.from_links(links | links.T)


def test_every_class_on_four_nodes():
    classes = {cpdag(dag).marks.tobytes(): dag for dag in all_dags(4)}
    assert (len(all_dags(4)), len(classes)) == (543, 185)
    for dag in classes.values():
        graph = cpdag(dag)
        assert np.array_equal(graph.marks, true_cpdag(dag))
        assert set(graph.evidence) == set(pairs_in(graph.arrows))


def test_an_extension_is_in_the_class():
    rng = np.random.default_rng(0)
    for degree in np.linspace(1, 10, 40):
        graph = cpdag(random_dag(rng, 14, degree))
        assert is_acyclic(extension(graph))
        assert np.array_equal(cpdag(extension(graph)).marks, graph.marks)


def test_a_graph_with_no_class_still_gets_an_acyclic_orientation():
    ring = [(0, 1), (1, 2), (2, 3), (3, 0)]
    for graph in (undirected(4, *ring), MixedGraph.from_arrows(dag_of(4, *ring))):
        dag = extension(graph)
        assert is_acyclic(dag) and np.array_equal(dag | dag.T, graph.links)


def test_added_arrows_bring_all_that_follows_and_no_more():
    rng, rules = np.random.default_rng(1), set()
    for dag in (all_dags(4)[k] for k in rng.integers(300, 543, 150)):
        graph, known = cpdag(dag), np.zeros_like(dag)
        for arrow in rng.permutation(pairs_in(dag))[:2].tolist():
            known[tuple(arrow)] = True
            add_arrow(graph, *arrow, "mechanism")
        assert np.array_equal(graph.marks, true_cpdag(dag, lambda member, known=known: member[known].all()))
        rules |= set(graph.evidence.values())
    assert rules == {"collider", "mechanism", "meek-1", "meek-2", "meek-3", "meek-4"}


def test_an_arrow_that_closes_a_cycle_is_refused():
    graph = undirected(4, (0, 3))
    for node in range(3):
        graph.orient(node, node + 1, "collider")
    before = graph.marks.copy()
    assert not add_arrow(graph, 3, 0, "mechanism")
    assert np.array_equal(graph.marks, before)


def test_an_arrow_against_tiers_is_refused():
    graph = undirected(3, (0, 1), (1, 2))
    graph.orient(2, 1, "collider")
    assert not add_arrow(graph, 1, 0, "mechanism", Constraints.of(Knowledge(tiers=(("a",), ("c",))), "abc"))


def test_no_rule_leans_on_an_ambiguous_triple():
    graph = undirected(3, (0, 1), (1, 2))
    graph.ambiguous.add((0, 1, 2))
    assert add_arrow(graph, 2, 1, "mechanism")
    assert pairs_in(graph.arrows) == [(2, 1)]
