from dataclasses import replace

import numpy as np
import pytest

from causalcli.commands.measurement_error import MeasurementErrorOptions
from causalcli.commands.measurement_error.pipeline import measurement_error
from causalcli.commands.measurement_error.report import lines
from causalcli.errors import InputError
from causalcli.io.formats import View
from causalcli.results import Knowledge
from causalcli.simulator import Scenario, simulate
from causalcli.table import Column, Table
from tests.distorted import readings, table
from tests.oracles import dag_of

NAMES = "abcde"
FUNNEL = dag_of(5, (0, 2), (1, 2), (2, 3), (3, 4))
CHAIN = dag_of(4, (0, 1), (1, 2), (2, 3))
FUNNEL_LINKS = {"ac", "bc", "cd", "de"}


def run(values, **options):
    return measurement_error(
        table(values, NAMES[: values.shape[1]]), MeasurementErrorOptions(**options), np.random.default_rng(0)
    )


def links(graph):
    return {"".join(sorted((edge.source, edge.target))) for edge in graph.edges}


def arrows(graph):
    return {edge.source + edge.target for edge in graph.edges if edge.type == "-->"}


def extras(graph, key):
    return {node.id: node.extra[key] for node in graph.nodes}


def test_known_variances_give_the_class_and_the_true_weights():
    graph = run(readings(FUNNEL, 0.5), variances=dict.fromkeys(NAMES, 0.5))
    assert arrows(graph) == FUNNEL_LINKS
    assert [edge.weight for edge in graph.edges] == pytest.approx([3**-0.5] * 2 + [2**-0.5] * 2, abs=0.05)
    assert extras(graph, "error_variance") == pytest.approx(dict.fromkeys(NAMES, 0.5))
    assert graph.model["identifiable"]
    assert ["c", "e"] in graph.model["artefacts"]
    assert not graph.model["missed"]


def test_one_shared_variance_is_estimated_in_the_datas_units():
    graph = run(10 * readings(FUNNEL, 0.4), equal=True)
    assert arrows(graph) == FUNNEL_LINKS
    assert extras(graph, "error_variance") == pytest.approx(dict.fromkeys(NAMES, 40), rel=0.1)


@pytest.mark.parametrize("errors", [[0.4] * 5, [0.0] * 5, [0.9, 0.0, 1.2, 0.05, 0.6]])
def test_unknown_variances_are_bounded_and_a_leaf_stays_open(errors):
    graph = run(readings(FUNNEL, np.array(errors)))
    assert links(graph) == FUNNEL_LINKS
    assert arrows(graph) == FUNNEL_LINKS - {"de"}
    assert graph.model["groups"][-1] == ["d", "e"]
    assert not graph.model["identifiable"]
    found = extras(graph, "error_variance")
    assert found["e"] is None
    assert found["c"] == pytest.approx(errors[2], abs=0.1)
    bounds = extras(graph, "error_bounds")
    assert all(low - 0.03 <= true <= high + 0.03 for true, (low, high) in zip(errors, bounds.values(), strict=True))
    assert bounds["e"] == pytest.approx([0, errors[4] + 0.5], abs=0.1)


def test_one_known_variance_settles_a_group():
    graph = run(readings(FUNNEL, 0.4, seed=1), variances={"d": 0.4})
    assert arrows(graph) == FUNNEL_LINKS
    assert graph.model["identifiable"]


@pytest.mark.parametrize("law", ["skewed", "flat", "peaked"])
def test_higher_moments_order_the_groups_of_a_chain(law):
    graph = run(readings(CHAIN, 0.3, law, rows=20_000))
    assert arrows(graph) == {"ab", "bc"}
    assert graph.model["groups"] == [["a"], ["b"], ["c", "d"]]
    assert graph.model["ordered"]
    assert "bend" not in "".join(graph.warnings)


def test_a_gaussian_chain_has_no_direction():
    graph = run(readings(CHAIN, 0.3))
    assert (links(graph), arrows(graph), graph.model["ordered"]) == ({"ab", "bc", "cd"}, set(), False)


def test_a_skewed_pair_has_a_direction_only_if_its_errors_are_known():
    values = readings(dag_of(2, (0, 1)), 0.3, "skewed")
    assert not arrows(run(values))
    assert arrows(run(values, variances={"a": 0.3, "b": 0.3})) == {"ab"}


def test_knowledge_binds():
    values = readings(FUNNEL, 0.4)
    assert arrows(run(values, knowledge=Knowledge(tiers=(("d",), ("e",))))) == FUNNEL_LINKS
    graph = run(values, knowledge=Knowledge(required=(("a", "b"),), forbidden=(("c", "d"), ("d", "c"))))
    assert "ab" in arrows(graph)
    assert "cd" not in links(graph)


@pytest.mark.parametrize(
    ("knowledge", "denied"),
    [
        (Knowledge(tiers=(("a", "b"), ("c",), ("e",), ("d",))), None),
        (Knowledge(required=(("e", "d"),)), None),
        (Knowledge(tiers=(("c",), ("a",))), "'a' - 'c'"),
        (Knowledge(required=(("a", "b"),)), "'a' - 'b'"),
        (Knowledge(forbidden=(("a", "c"), ("c", "a"))), "'a' - 'c'"),
    ],
)
def test_only_knowledge_that_the_data_denies_is_reported(knowledge, denied):
    warnings = run(readings(FUNNEL, 0.4, rows=4000), knowledge=knowledge).warnings
    assert warnings == (f"The data disagrees with the knowledge, which was followed, on {denied}.",) * bool(denied)


@pytest.mark.parametrize("curve", [np.square, lambda x: x + x**2 / 2, lambda x: 2 * np.tanh(2 * x)])
def test_a_curve_is_named_and_gets_no_arrow(curve):
    rng, values = np.random.default_rng(2), readings(FUNNEL, 0.0)
    values[:, 4] = curve(values[:, 3]) + rng.normal(size=len(values))
    graph = run(values + 0.5 * rng.normal(size=values.shape), variances=dict.fromkeys(NAMES, 0.25))
    assert "cannot explain how" in graph.warnings[-1]
    assert "'d' - 'e'" in graph.warnings[-1]
    assert arrows(graph) <= FUNNEL_LINKS - {"de"}


def test_paths_that_cancel_make_no_collider_on_skewed_data():
    noise = np.random.default_rng(0).exponential(size=(2, 10_000, 3))
    values = noise[0] @ np.linalg.inv(np.eye(3) - [[0, 0.5, -1], [0, 0, 2], [0, 0, 0]]) + 0.5 * noise[1]
    assert arrows(run(values, variances=dict.fromkeys("abc", 0.25))) <= {"ab", "ac", "bc"}


def test_order_units_and_gaps_leave_the_graph():
    rng, values = np.random.default_rng(1), readings(FUNNEL, 0.4)
    changed = rng.permutation(values * [1e-4, 5, 1e6, -1, 3] + 7)[:, ::-1]
    changed[rng.random(changed.shape) < 0.03] = np.nan
    graph = measurement_error(table(changed, NAMES[::-1]), MeasurementErrorOptions(), rng)
    assert (links(graph), arrows(graph)) == (FUNNEL_LINKS, FUNNEL_LINKS - {"de"})


@pytest.mark.parametrize("options", [{}, {"equal": True}, {"variances": dict.fromkeys(NAMES, 0.4)}])
def test_one_wild_cell_changes_nothing(options):
    values = readings(FUNNEL, 0.4, rows=4000)
    values[5, 2] = 431.7
    graph = run(values, **options)
    assert links(graph) == FUNNEL_LINKS
    assert extras(graph, "error_variance")["c"] == pytest.approx(0.4, abs=0.1)
    assert "taken as missing: 1." in graph.warnings[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_mostly_empty_column_gets_no_false_links(seed):
    values = readings(FUNNEL, 0.2, rows=4000, seed=seed)
    values[200:, 3] = np.nan
    graph = run(values, variances=dict.fromkeys(NAMES, 0.2))
    assert {"cd", "de"} <= links(graph) <= FUNNEL_LINKS
    assert "share only 200" in graph.warnings[-1]


def test_columns_that_are_never_seen_together_are_refused():
    values = readings(FUNNEL, 0.4, rows=400)
    values[:200, 0] = values[200:, 2] = np.nan
    with pytest.raises(InputError, match="these do not: 'a' - 'c'"):
        run(values)


@pytest.mark.parametrize("column", range(3))
def test_a_variance_just_under_the_columns_own_is_doubted(column):
    values = readings(FUNNEL, 0.4, rows=4000)
    graph = run(values, variances={NAMES[column]: 0.9999 * values[:, column].var()})
    assert "are more than" in graph.warnings[0]
    assert all(abs(edge.strength) <= 1 + 1e-9 for edge in graph.edges)


@pytest.mark.parametrize("options", [{}, {"equal": True}])
def test_unrelated_columns_say_nothing_of_their_errors(options):
    graph = run(readings(dag_of(3), 0.4, rows=500), **options)
    assert not graph.edges
    assert set(extras(graph, "error_variance").values()) == {None}


def test_variances_that_the_other_columns_deny_are_named():
    graph = run(readings(CHAIN, 0.1, rows=2000), variances={"b": 0.9})
    assert "given for 'b' are more than" in graph.warnings[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variances": {"b": 9.0}}, "error variance of 'b' is given as 9"),
        ({"variances": {"z": 0.1}}, "no column 'z' for --variances"),
        ({"variances": {"a": -1.0}}, "of 'a' must be a number"),
        ({"variances": dict.fromkeys("abcd", 0.1), "equal": True}, "--equal is for"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        run(readings(CHAIN, 0.3, rows=100), **options)


def test_categories_and_short_tables_are_refused():
    values = readings(CHAIN, 0.3, rows=90)
    with pytest.raises(InputError, match="needs 20 rows"):
        run(values[:15])
    values[:, 0] = np.arange(90) % 3
    columns = [Column("a", "category", ("x", "y", "z")), *map(Column, "bcd")]
    with pytest.raises(InputError, match="categories: 'a'"):
        measurement_error(Table.of(values, columns), MeasurementErrorOptions(), np.random.default_rng(0))


def test_the_simulated_errors_are_those_of_the_truth():
    made = simulate("measurement-error", Scenario(variables=6, rows=20_000, seed=0))
    stated = extras(made.truth, "error_variance")
    graph = measurement_error(made.table, MeasurementErrorOptions(variances=stated), np.random.default_rng(0))
    assert arrows(graph) == arrows(made.truth)


def test_the_terminal_shows_errors_groups_and_artefacts():
    graph = run(readings(FUNNEL, 0.4))
    text = "\n".join(lines(graph, View()))
    assert all(words in text for words in ("error variance", "{d, e}", "Artefacts of the errors"))
    assert "… and 3 more." in "\n".join(lines(graph, replace(View(), limit=2)))
