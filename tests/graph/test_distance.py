from itertools import product

import pytest

from causalcli.errors import InputError
from causalcli.graph.distance import compare, compare_all
from causalcli.results import Edge
from tests.example_graphs import graph_of


def test_weights_and_the_order_of_ends_do_not_count():
    a = graph_of("a --- b", "b <-> c", "c o-o d", Edge("d", "e", weight=1.0, lag=0))
    b = graph_of(Edge("d", "e", weight=-3.0), "d o-o c", "c <-> b", "b --- a")
    assert not compare(a, b).differs


def test_each_kind_of_change_is_listed():
    found = compare(graph_of("a --> b", "b --> c", nodes=["old"]), graph_of("b o-> a", "c --> new"))
    assert (found.added, found.removed) == ((Edge("c", "new"),), (Edge("b", "c"),))
    assert found.reoriented == (Edge("b", "a", "o->", extra={"was": "<--"}),)
    assert (found.shd, found.nodes_added, found.nodes_removed) == (3, ("new",), ("old",))


def test_a_node_alone_is_a_difference():
    found = compare(graph_of("a --> b"), graph_of("a --> b", nodes=["c"]))
    assert found.differs and found.shd == 0


def test_lagged_edges_differ_by_lag_and_are_never_reoriented():
    found = compare(graph_of(Edge("a", "b", lag=1)), graph_of(Edge("a", "b", lag=2), Edge("b", "a", lag=1)))
    assert (len(found.added), len(found.removed), found.reoriented) == (2, 1, ())


def test_losing_half_of_a_feedback_loop_is_one_removal():
    found = compare(graph_of("a --> b", "b --> a"), graph_of("b --> a"))
    assert (found.shd, found.removed) == (1, (Edge("a", "b"),))


def test_distance_counts_the_pairs_whose_state_differs():
    states = [[None, f"{a} --> {b}", f"{b} --> {a}", f"{a} --- {b}", f"{b} o-> {a}"] for a, b in ("ab", "cb")]
    for first, second in product(product(*states), repeat=2):
        graphs = [graph_of(*filter(None, edges), nodes="abc") for edges in (first, second)]
        assert compare(*graphs).shd == sum(x != y for x, y in zip(first, second, strict=True))


def test_groups_are_matched_by_value():
    first = [graph_of("a --> b", by={"year": 1}), graph_of("b --> a", by={"year": 2})]
    second = [graph_of("a --> b", by={"year": "3"}), graph_of("b --> a", by={"year": "2"})]
    found = {str(each.by["year"]): each for each in compare_all(first, second)}
    assert [found[year].shd for year in "123"] == [1, 0, 1]
    assert "only in the first" in found["1"].warnings[0] and found["3"].added
    assert [each.shd for each in compare_all([graph_of("a --> b")], first)] == [0, 1]


def test_graphs_without_groups_cannot_be_matched():
    with pytest.raises(InputError, match="second file holds 2 graphs"):
        compare_all([graph_of()], [graph_of(), graph_of()])
