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


def test_hidden_causes_are_found_alone_and_beside_an_effect():
    weights = weights_of(7, {(0, 1): 0.7, (5, 0): 1, (5, 1): 1, (1, 2): 0.8, (6, 3): 1.2, (6, 4): -1.2})
    values = equilibrium(weights, noises(np.random.default_rng(0), 10_000, 7))[:, :5]
    graph = orient(values, "abcde", latent=True)
    assert (graph.kind, drawn(graph)) == ("pag", ["a-->b", "b-->c", "d<->e"])
    assert [edge.oriented_by == "confounded-effect" for edge in graph.edges] == [True, False, False]
    assert {frozenset(pair.values()) for pair in graph.model["hidden_causes"]} == {frozenset("ab"), frozenset("de")}


def test_hidden_causes_under_gaussian_noise_leave_circles_and_say_why():
    graph = orient(rows_of(CHAIN, ["gaussian"] * 3), latent=True)
    assert {edge.type for edge in graph.edges} == {"o-o"}
    assert "decided no mark" in graph.warnings[0]


def bent_loop(back, forth, kinds, rows=4000):
    first, second = 0.7 * noises(np.random.default_rng(0), rows, kinds).T
    x = y = np.zeros(rows)
    for _ in range(100):
        x = back * np.cos(y) + first
        y = forth * np.sin(x) + second
    return np.column_stack([x, y])


@pytest.mark.parametrize("kinds", [["gaussian"] * 2, ["uniform", "laplace"]])
def test_a_loop_of_curves_is_two_arrows_without_weights(kinds):
    graph = orient(bent_loop(0.9, 0.9, kinds), "xy", "cyclic")
    assert (graph.kind, drawn(graph), graph.warnings) == ("cyclic", ["x-->y", "y-->x"], ())
    assert {(edge.oriented_by, edge.weight) for edge in graph.edges} == {("additive-noise", None)}


def test_a_curve_without_feedback_is_one_arrow():
    values = bent_loop(0, 2, ["laplace", "uniform"])
    assert drawn(orient(values, "xy", "cyclic")) == drawn(orient(values[:, ::-1], "yx", "cyclic")) == ["x-->y"]


@pytest.mark.parametrize("method", ["lingam", "ica-lingam", "cyclic"])
def test_a_guess_that_its_own_test_opposes_counts_as_blind(method):
    rows = equilibrium(weights_of(3, {(0, 1): 1, (1, 2): 1}), np.random.default_rng(0).normal(size=(200, 3)))
    graphs = [orient(rows[k::4], method=method, best_guess=True) for k in range(4)]
    assert min(edge.confidence for graph in graphs for edge in graph.edges) >= 0.5
