import numpy as np
import pytest

from causalcli.commands.orient import OrientOptions
from causalcli.commands.shared.lingam import linear_non_gaussian
from causalcli.errors import InputError
from causalcli.prepare.prepared import prepare
from causalcli.results import Knowledge
from causalcli.table import Column, Table
from tests.linear_models import equilibrium, noises, weights_of

CHAIN = weights_of(3, {(0, 1): 2, (1, 2): -0.7})


def rows_of(weights, kinds=None):
    return equilibrium(weights, noises(np.random.default_rng(0), 2000, kinds or len(weights)))


def orient(values, names="zyx", method="lingam", **options):
    settings = OrientOptions(method=method, **options)
    table = Table.of(values, [name if isinstance(name, Column) else Column(name) for name in names])
    return linear_non_gaussian(prepare(table, settings.knowledge, settings.graph), settings, np.random.default_rng(0))


def drawn(graph):
    return [f"{edge.source}{edge.type}{edge.target}" for edge in graph.edges]


@pytest.mark.parametrize("method", ["lingam", "ica-lingam", "cyclic"])
def test_edges_have_names_weights_and_verdicts(method):
    graph = orient(rows_of(CHAIN), method=method)
    assert (graph.kind, drawn(graph), graph.warnings) == ("dag", ["z-->y", "y-->x"], ())
    assert [edge.weight for edge in graph.edges] == pytest.approx([2, -0.7], abs=0.06)
    assert all(edge.verdict == "forward" and edge.confidence > 0.99 and edge.p_value < 1e-9 for edge in graph.edges)


def test_the_order_of_rows_and_columns_changes_nothing():
    values = rows_of(CHAIN)
    weights = [
        {(edge.source, edge.target): edge.weight for edge in graph.edges}
        for graph in (orient(values), orient(values[::-1, ::-1], "xyz"))
    ]
    assert weights[0] == pytest.approx(weights[1])


def test_undecided_edges_get_an_arrow_only_as_a_guess():
    values = rows_of(CHAIN, ["gaussian"] * 3)
    graph, guessed = orient(values), orient(values, best_guess=True)
    assert (graph.kind, drawn(graph)) == ("cpdag", ["z---y", "y---x"])
    assert {(edge.verdict, edge.weight) for edge in graph.edges} == {("both", None)}
    assert [(edge.type, edge.oriented_by) for edge in guessed.edges] == [("-->", "guess")] * 2


def test_a_misfit_is_named():
    graph = orient(rows_of(weights_of(3, {(0, 1): 1.2, (0, 2): 1.2}))[:, 1:], "ab")
    assert [(edge.type, edge.verdict) for edge in graph.edges] == [("---", "neither")]
    assert "hidden cause" in graph.warnings[0]


def test_a_two_way_link_is_two_arrows_and_the_other_model_is_listed():
    graph = orient(rows_of(weights_of(3, {(0, 1): 0.6, (1, 0): -0.7, (2, 0): 0.8})), method="cyclic")
    assert (graph.kind, drawn(graph)) == ("cyclic", ["z-->y", "y-->z", "x-->z"])
    (other,) = graph.model["alternatives"]
    assert graph.model["stable"] and not other["stable"]
    assert {edge["source"] + edge["target"] for edge in other["edges"]} == {"zy", "yz", "xy"}


def test_knowledge_against_the_data_is_followed_with_a_warning():
    graph = orient(rows_of(CHAIN)[:, :2], "zy", knowledge=Knowledge(tiers=(("y",), ("z",))))
    assert [(edge.source, edge.oriented_by) for edge in graph.edges] == [("y", "knowledge")]
    assert "disagrees with the knowledge" in graph.warnings[0]


def test_rows_with_gaps_are_left_out_and_counted():
    values = rows_of(CHAIN, ["uniform"] * 3)
    values[:300, 1] = np.nan
    graph = orient(values)
    assert graph.rows == 1700
    assert graph.warnings == ("Only the 1,700 of 2,000 rows that have no gap were used.",)


def test_categories_are_refused_by_name():
    values = rows_of(CHAIN)
    values[:, 2] = values[:, 2] > 0
    with pytest.raises(InputError, match="categories: 'ill'"):
        orient(values, ["a", "b", Column("ill", "category", ("no", "yes"))])
