from dataclasses import replace

import pytest

import causalcli
from causalcli import Edge, Graph, InputError, Node
from causalcli.graph.distance import Tally, placed

EMPTY = Graph(command="orient", kind="cpdag", nodes=(Node("a"), Node("b")), edges=())
AB, BA, LINK = Edge("a", "b"), Edge("b", "a"), Edge("a", "b", "---")


def seen(*counted):
    """A graph from ten runs. Each argument is a number of runs and the edges that they gave."""
    tally = Tally()
    runs = [edges for times, *edges in counted for _ in range(times)]
    for edges in runs + [[]] * (10 - len(runs)):
        tally.add(map(placed, edges))
    return tally.annotated(EMPTY)


def changes(old, new):
    comparison = causalcli.compare(old, new, stable=True)
    kinds = ("added", "removed", "reoriented")
    return [(k, e.source, e.type, e.target, e.extra.get("was")) for k in kinds for e in getattr(comparison, k)]


@pytest.mark.parametrize(("low", "high", "moves"), [(0, 10, True), (2, 8, True), (3, 10, False), (0, 7, False)])
def test_only_a_clear_move_counts(low, high, moves):
    assert changes(seen((low, BA)), seen((high, BA))) == [("added", "b", "-->", "a", None)] * moves
    assert changes(seen((high, BA)), seen((low, BA))) == [("removed", "b", "-->", "a", None)] * moves


@pytest.mark.parametrize(("p_value", "other_lags", "moves"), [(1e-4, (), 0), (0.3, (), 1), (1e-4, (2,), 1)])
def test_a_link_that_the_whole_table_still_shows_has_not_gone(p_value, other_lags, moves):
    strong, faint = seen((9, replace(AB, lag=1))), seen()
    tests = [{"source": "a", "target": "b", "p_value": p_value}]
    faint = replace(faint, edges=[replace(AB, lag=k) for k in other_lags], model={**faint.model, "tests": tests})
    assert len(changes(strong, faint)) == len(changes(faint, strong)) == moves


def test_a_link_that_both_graphs_draw_is_not_new():
    assert changes(replace(seen((1, AB)), edges=(replace(AB, p_value=1e-3),)), seen((9, AB))) == []


def test_a_direction_must_move_as_clearly():
    assert changes(seen((9, AB)), seen((8, BA), (2, AB))) == [("reoriented", "b", "-->", "a", "<--")]
    assert changes(seen((9, AB)), seen((9, LINK))) == [("reoriented", "a", "---", "b", "-->")]
    assert changes(seen((9, AB)), seen((5, BA), (5, LINK))) == []


def test_feedback_is_an_edge_more():
    assert changes(seen((10, AB)), seen((9, AB, BA))) == [("added", "b", "-->", "a", None)]


def test_a_group_that_is_new_brings_its_stable_links():
    north, south = (replace(seen((10, AB)), by={"site": site}) for site in "NS")
    assert [each.shd for each in causalcli.compare([north], [north, south], stable=True)] == [0, 1]


@pytest.mark.parametrize(
    "model",
    [
        {},
        {"candidates": 3},
        {"candidates": [{"source": "a"}]},
        {"candidates": [{"source": "a", "target": "b", "stability": 1, "types": {}}]},
        {"candidates": [{"source": "a", "target": "b", "stability": 1, "types": {"=>": 1}}]},
    ],
)
def test_a_graph_without_sound_stabilities_is_refused(model):
    with pytest.raises(InputError, match=r"second graph.*--bootstrap"):
        causalcli.compare(seen(), replace(EMPTY, model=model), stable=True)
