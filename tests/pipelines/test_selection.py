from functools import cache

import numpy as np
import pytest

from causalcli.commands.selection import SelectionOptions
from causalcli.commands.selection.pipeline import selection
from causalcli.commands.selection.report import lines
from causalcli.errors import InputError
from causalcli.io.formats import View
from causalcli.io.plots import draw
from causalcli.results import Knowledge
from causalcli.simulator import Scenario, simulate
from causalcli.table import Column, Table
from tests.distorted import band, curve, pair, readings, table
from tests.oracles import dag_of


def run(values, names="xy", **options):
    return selection(table(values, names), SelectionOptions(**options), np.random.default_rng(0))


@cache
def banded():
    return run(pair(band, rows=6000), plot=True)


def error(found, true=curve):
    causes = np.linspace(-1.6, 1.6, 30)
    return np.std(np.interp(causes, found["x"], found["y"]) - true(causes)) / np.std(true(causes))


def test_the_direction_and_the_mechanism_survive_selection():
    (edge,), model = banded().edges, banded().model
    assert (edge.source, edge.type, edge.verdict, model["selected"]) == ("x", "-->", "forward", True)
    assert error(model["curve"]) < 0.08 < 0.25 < error(model["naive"])


def test_the_selection_function_is_right_up_to_a_tilt():
    found, outcomes = banded().model["selection"], np.linspace(-1.6, 1.6, 30)
    misses = np.log(np.interp(outcomes, found["y"], found["weight"]) / band(outcomes))
    assert np.std(misses - np.polyval(np.polyfit(outcomes, misses, 1), outcomes)) < 0.25
    assert "exp(c·y)" in " ".join(lines(banded(), View(width=500)))


def test_the_plot_names_both_curves():
    pytest.importorskip("matplotlib")
    drawing = draw(banded().picture, "svg").decode()
    assert all(words in drawing for words in ("naive regression", "corrected for selection", "x → y"))


def test_order_and_units_change_only_the_units():
    values = np.random.default_rng(0).permutation(pair(band, rows=6000)) * [1e120, 1e-3]
    graph = run(values[:, ::-1], "yx")
    assert [(edge.source, edge.type) for edge in graph.edges] == [("x", "-->")]
    assert np.array(graph.model["curve"]["y"]) * 1e3 == pytest.approx(banded().model["curve"]["y"], abs=0.01)


def test_signs_and_units_leave_the_fit_as_it_is():
    model = run(pair(band, rows=6000) * [-2.54, -1e-3]).model
    assert model["selection"]["weight"][::-1] == pytest.approx(banded().model["selection"]["weight"], rel=1e-9)
    assert np.array(model["curve"]["y"][::-1]) * -1e3 == pytest.approx(banded().model["curve"]["y"], abs=1e-9)


@pytest.mark.parametrize("kind", ["time", "number"])
def test_a_named_pair_still_discounts_rows_that_repeat_in_time(kind):
    walks = np.random.default_rng(0).normal(size=(2000, 3)).cumsum(axis=0)
    timed = Table.of(np.column_stack([np.arange(2000), walks]), [Column("time", kind), *map(Column, "xyz")])
    graph = selection(timed, SelectionOptions(cause="x", outcome="y"), np.random.default_rng(0))
    assert any("Rows close in 'time'" in warning for warning in graph.warnings)
    assert all(node.role == "observed" for node in graph.nodes)


def test_a_hard_cut_is_selection():
    assert run(pair(lambda outcomes: outcomes < 0.8), cause="x").model["selected"]


def test_a_distorted_outcome_can_be_selected_too():
    causes, outcomes = pair(band, rows=6000).T
    model = run(np.column_stack([causes, np.exp(outcomes / 2)]), cause="x").model
    assert (model["selected"], model["mechanism"]) == (True, "post-nonlinear")


@pytest.mark.parametrize(
    "values",
    [
        pair(law="flat"),
        pair(spread=lambda causes: 0.4 + causes / 8),
        np.minimum(pair(), [9, 1.3]),
        np.vstack([pair(), [[0.5, 1e6], [-1e5, 0.1]]]),
    ],
    ids=["plain", "widening", "censored", "stray"],
)
def test_other_distortions_are_not_selection(values):
    graph = run(values)
    assert (graph.model["cause"], graph.model["selected"]) == ("x", False)
    assert error(graph.model["curve"]) < 0.12


def test_rows_that_are_set_aside_are_counted():
    reason = run(np.vstack([pair(rows=300), [[0.5, 1e6], [-1e5, 0.1]]])).settings["reason"]
    assert reason == "2 rows that are stray, or piled at a floor or a ceiling, were set aside."


def test_a_selected_gaussian_pair_has_no_direction_but_a_guess():
    rng, values = np.random.default_rng(1), readings(dag_of(2, (0, 1)), 0)
    graph = run(values[rng.random(len(values)) < band(values[:, 1])], best_guess=True)
    assert [(edge.verdict, edge.oriented_by) for edge in graph.edges] == [("both", "guess")]
    assert not graph.model["identifiable"]


@pytest.mark.parametrize("law", ["uniform", "exponential"])
def test_a_straight_line_has_no_direction_whatever_the_noise(law):
    noise = getattr(np.random.default_rng(0), law)(size=(6000, 2))
    assert [edge.type for edge in run(noise.cumsum(axis=1)).edges] == ["---"]


def test_a_hidden_cause_fits_neither_way():
    rng = np.random.default_rng(0)
    hidden, a, b = rng.uniform(-2, 2, (3, 4000))
    graph = run(np.column_stack([hidden + 0.6 * a, hidden**2 + hidden + 0.5 * b]))
    assert [(edge.type, edge.verdict) for edge in graph.edges] == [("---", "neither")]


def test_unrelated_columns_have_no_edge():
    graph = run(np.random.default_rng(0).exponential(size=(300, 2)))
    assert not graph.edges
    assert not graph.model["selected"]


def test_a_named_cause_is_fitted_even_against_the_data():
    values = pair(band, rows=6000)
    graph = run(np.column_stack([values, np.random.default_rng(0).normal(size=6000)]), "xyz", cause="y", outcome="x")
    assert (graph.model["cause"], graph.edges[0].source) == ("y", "x")
    assert "The data says that 'x' causes 'y'" in graph.warnings[0]


def test_knowledge_sets_the_direction():
    graph = run(pair(rows=200), knowledge=Knowledge(tiers=(("y",), ("x",))))
    assert (graph.edges[0].source, graph.edges[0].oriented_by, graph.model["cause"]) == ("y", "knowledge", "y")


def test_only_a_ring_shows_the_ancestors_of_selection():
    values = readings(dag_of(5, (0, 1), (1, 2), (2, 3), (1, 4)), 0, rows=30_000)
    kept = np.random.default_rng(1).random(len(values)) < np.exp(-((values[:, 0] - values[:, 3]) ** 2))
    assert [node.extra["selected"] for node in run(values[kept], "abcde").nodes] == [True] * 4 + [False]
    whole = run(values, "abcde")
    assert not whole.model["selected"]
    assert "does not rule selection out" in " ".join(lines(whole, View(width=500)))


@pytest.mark.parametrize(
    ("columns", "rows", "options", "message"),
    [
        (3, 100, {"plot": True}, "--plot is for a pair"),
        (3, 100, {"cause": "x"}, "go together"),
        (2, 100, {"cause": "x", "outcome": "x"}, "two different columns"),
        (2, 100, {"cause": "w"}, "no column 'w'"),
        (2, 100, {"depth": 1}, "--depth is for three"),
        (2, 30, {}, "needs 50 complete"),
    ],
)
def test_bad_input_is_refused(columns, rows, options, message):
    with pytest.raises(InputError, match=message):
        run(np.random.default_rng(0).normal(size=(rows, columns)), "xyz"[:columns], **options)


def test_the_simulated_pair_has_the_curve_of_its_truth():
    made = simulate("selection", Scenario(variables=2, rows=4000, seed=1))
    true, cause = made.truth.model["curve"], made.truth.edges[0].source
    model = selection(made.table, SelectionOptions(cause=cause), np.random.default_rng(0)).model
    assert model["selected"]
    assert error(model["curve"], lambda causes: np.interp(causes, true["x"], true["y"])) < 0.15


def test_simulated_rows_are_kept_by_the_variables_that_the_truth_names():
    made = simulate("selection", Scenario(variables=4, rows=2000, degree=0, seed=0))
    drivers = [k for k, node in enumerate(made.truth.nodes) if node.extra["selected"]]
    values = made.table.values()
    assert values.shape == (2000, 4)
    assert np.corrcoef(values[:, drivers].T)[0, 1] == pytest.approx(-2 / 3, abs=0.06)
