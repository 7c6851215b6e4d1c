import json

import numpy as np
import pytest

from causalcli.commands.subsample import SubsampleOptions
from causalcli.commands.subsample.pipeline import subsample
from causalcli.errors import InputError
from causalcli.io.plots import draw
from causalcli.results import Knowledge
from causalcli.table import Column, Table
from tests.commands import call
from tests.hidden_dynamics import (
    CHAIN,
    HIDDEN_LINK,
    HIDDEN_LOOP,
    NOISES,
    SHARED_DRIVER,
    arrows,
    averaged,
    recorded,
    run,
    sampled,
)

CHAIN_ARROWS = {("x0", "x1"), ("x1", "x2")}


def fitted(values, columns=None, **options):
    return subsample(Table.of(values, columns), SubsampleOptions(**options), np.random.default_rng(0))


def error(graph, truth):
    return min(np.abs(matrix - truth).max() for matrix in [graph.model["transition"], *graph.model["alternatives"]])


@pytest.mark.parametrize(("matrix", "links"), [(HIDDEN_LINK, 1), (HIDDEN_LOOP, 2)])
def test_the_published_examples_are_recovered_up_to_sign(matrix, links):
    graph = fitted(sampled(matrix, 2, 4000, "peaked", scales=[1.3, 0.8]), factor=2)
    assert np.abs(np.array(graph.model["measured"]) * (1 - np.eye(2))).max() < 0.06
    assert error(graph, matrix) < 0.08
    assert graph.model["alternatives"] == [(-np.array(graph.model["transition"])).tolist()]
    assert graph.model["identifiable"]
    assert len(arrows(graph)) == links and ("x1", "x0") in arrows(graph)
    assert {(edge.weight, edge.sign) for edge in graph.edges} == {(None, None)}


@pytest.mark.parametrize("seed", [11, 25])
def test_the_likelihood_finds_a_root_that_heavy_tails_hide_from_the_cumulants(seed):
    assert error(fitted(sampled(HIDDEN_LINK, 2, 2000, "peaked", seed), factor=2), HIDDEN_LINK) < 0.1


def test_errors_reach_along_a_flat_valley():
    model = fitted(sampled(HIDDEN_LINK, 2, 2000, "skewed", 1), factor=2).model
    assert (np.abs(model["transition"] - HIDDEN_LINK) < 3 * np.array(model["errors"])).all()


@pytest.mark.parametrize(("matrix", "seed"), [(HIDDEN_LINK, 1), (HIDDEN_LINK, 11), (HIDDEN_LOOP, 13)])
def test_a_matrix_that_is_far_off_is_not_called_identifiable(matrix, seed):
    graph = fitted(sampled(matrix, 2, 2000, "skewed", seed), factor=2)
    assert error(graph, matrix) < 0.2 or not graph.model["identifiable"]


def test_skewed_noise_settles_the_sign():
    graph = fitted(sampled(CHAIN, 2, 5000, "skewed"), factor=2)
    assert graph.model["alternatives"] == []
    assert error(graph, CHAIN) < 0.08
    assert [edge.sign for edge in graph.edges if edge.source != edge.target] == [1, -1]


@pytest.mark.parametrize("seed", range(3))
def test_gaussian_noise_leaves_the_published_example_open(seed):
    graph = fitted(sampled(HIDDEN_LINK, 2, 2000, "gaussian", seed), factor=2)
    assert not graph.model["identifiable"]
    assert graph.edges == ()
    assert "Gaussian" in graph.warnings[0]


def test_gaussian_noise_is_enough_where_the_eigenvalues_differ():
    graph = fitted(sampled(CHAIN, 2, 20_000, "gaussian"), factor=2)
    assert error(graph, CHAIN) < 0.08
    assert arrows(graph) == CHAIN_ARROWS


@pytest.mark.parametrize("factor", [1, 3])
def test_the_factor_is_chosen(factor):
    graph = fitted(sampled(CHAIN, factor, 4000, "skewed"))
    assert (graph.model["factor"], arrows(graph), graph.warnings) == (factor, CHAIN_ARROWS, ())


def test_a_factor_of_five_is_not_passed_off_as_three():
    assert fitted(sampled(np.array([[0.85, 0], [0.5, -0.8]]), 5, 20_000, "skewed")).model["factor"] == 5


def test_among_many_series_the_factors_that_lose_still_have_their_misfit():
    matrix = np.kron(np.eye(2), CHAIN * 0.9) + np.diag([0, 0, 0, -0.2, 0.2, -0.2])
    graph = fitted(sampled(matrix, 2, 4000, "skewed"))
    assert (graph.model["factor"], graph.model["identifiable"]) == (2, True)
    assert error(graph, matrix) < 0.15
    misfits = {fit["factor"]: fit["misfit"] for fit in graph.model["factors"]}
    assert min(misfits[1], misfits[3], misfits[4]) > misfits[2] + 20


def test_cross_validation_chooses_the_factor():
    model = fitted(sampled(HIDDEN_LINK, 2, 300, "humped"), cross_validate=True).model
    assert model["factor"] == max(model["factors"], key=lambda fit: fit["held_out"])["factor"] == 2


def test_means_and_sums_give_the_same_matrix():
    means = averaged(CHAIN[:2, :2], 3, 3000, "peaked")
    graph = fitted(means, factor=3, aggregate=True)
    assert error(graph, CHAIN[:2, :2]) < 0.1
    assert arrows(graph) == {("x0", "x1")}
    assert error(fitted(3 * means, factor=3, aggregate=True), np.array(graph.model["transition"])) < 1e-4


def test_means_taken_for_samples_are_noticed():
    graph = fitted(averaged(CHAIN, 3, 3000, "skewed"), factor=3)
    assert not graph.model["identifiable"]
    assert "--aggregate" in graph.warnings[0]
    assert graph.edges == ()


@pytest.mark.parametrize("seed", range(3))
def test_a_shared_shock_is_not_passed_off_as_slow_sampling(seed):
    shocked = np.array([[0.7, 0, 0.7], [0, 0.5, 0.7], [0, 0, 0]])
    graph = fitted(run(shocked, 2000, "skewed", seed)[:, :2].copy())
    assert (arrows(graph), graph.model["identifiable"]) == (set(), False)


def test_noise_that_swells_with_a_season_sets_no_arrow():
    values = run(CHAIN * 0.5, 2000, "skewed") * (1.2 + np.sin(np.arange(2000) / 8))[:, None] ** [1, 0, 0]
    graph = fitted(values, factor=1)
    assert (graph.edges, graph.model["identifiable"]) == ((), False)


def test_heavy_tails_are_not_wild_values():
    values = np.random.default_rng(0).standard_normal((10, 3000, 2)) ** 3
    assert not any(recorded(each).series.warnings for each in values)


@pytest.mark.parametrize(
    "values",
    [
        run(SHARED_DRIVER, 1500, "skewed")[:, :2].copy(),
        run(CHAIN, 1500, "skewed")[::-1].copy(),
        NOISES["skewed"](np.random.default_rng(0), (1500, 2)) @ [[1, 0.8], [0, 1]],
    ],
    ids=["a hidden driver", "time reversed", "no time at all"],
)
def test_data_of_another_kind_sets_no_arrow(values):
    graph = fitted(values)
    assert (graph.edges, graph.model["identifiable"]) == ((), False)


def test_long_means_leave_the_same_step_model():
    matrix = np.array([[0.3, 0], [0.6, 0.4]])
    rng, values = np.random.default_rng(0), np.zeros((2000 * 40, 2))
    values += (rng.random(values.shape) < 0.02) * rng.exponential(1, values.shape)
    for span in 2 ** np.arange(5):
        values[span:] += values[:-span] @ np.linalg.matrix_power(matrix, span).T
    graph = fitted(values.reshape(2000, 40, 2).mean(axis=1), factor=40, aggregate=True)
    assert (graph.model["transition"], graph.model["identifiable"]) == (None, False)
    [edge] = graph.edges
    assert (edge.source, edge.type, edge.lag) == ("x0", "-->", 0)
    assert edge.weight == pytest.approx(0.6 / (1 - 0.4), abs=0.1)


def test_a_short_factor_is_not_passed_off_for_long_means():
    graph = fitted(averaged(np.array([[0.3, 0], [0.6, 0.3]]), 50, 2000, "skewed"), aggregate=True)
    assert (graph.settings["method"], graph.model["factor"]) == ("same-step", None)


def test_units_and_the_order_of_columns_change_only_the_weights():
    values, units = sampled(CHAIN, 3, 2000, "skewed"), np.array([1e6, 1, 1e-4])
    graph = fitted(values, factor=3)
    other = fitted((values * units + 7)[:, ::-1], [Column(f"x{k}") for k in (2, 1, 0)], factor=3)
    assert arrows(other) == arrows(graph)
    for key in ("transition", "errors"):
        restored = np.array(other.model[key])[::-1, ::-1] * units / units[:, None]
        assert restored == pytest.approx(np.array(graph.model[key]), abs=1e-4)


def test_no_lag_spans_a_gap_or_two_units():
    parts = [sampled(CHAIN, 3, 1500, "skewed", seed) + 50 * seed for seed in range(3)]
    values = np.c_[np.concatenate(parts), np.repeat(range(3), 1500)]
    values[100, 1] = np.nan
    graph = fitted(values, [*map(Column, ("x0", "x1", "x2", "site"))], factor=3, panel="site")
    assert (graph.rows, arrows(graph)) == (3 * 1499 - 2, CHAIN_ARROWS)
    assert "Only 4,495 of the 4,497 steps" in graph.warnings[0]


def test_the_bias_of_short_units_draws_no_arrow():
    values = run(np.array([[0.7, 0, 0], [0.4, 0.6, 0], [0, 0.4, 0.5]]), 2000, "skewed")
    columns = [*map(Column, ("x0", "x1", "x2", "site"))]
    graph = fitted(np.c_[values, np.arange(2000) // 20], columns, factor=1, panel="site")
    assert arrows(graph) == CHAIN_ARROWS
    assert "units are so short" in graph.warnings[0]
    with pytest.raises(InputError, match="units are too short"):
        fitted(np.c_[values, np.arange(2000) // 2], columns, panel="site")


def test_rare_events_are_not_wild_values():
    graph = fitted(np.c_[run(CHAIN, 1000, "skewed")[:, 0], np.random.default_rng(0).random(1000) < 0.008], factor=1)
    assert (graph.rows, arrows(graph)) == (999, set())


def test_a_mistyped_value_is_left_out():
    values = sampled(CHAIN, 3, 4000, "skewed")
    values[777, 1] = 1234.5
    graph = fitted(values, factor=3)
    assert error(graph, CHAIN) < 0.15
    assert "wild" in graph.warnings[0]


def test_noise_without_a_variance_is_not_trusted():
    graph = fitted(np.random.default_rng(0).standard_cauchy((2000, 3)), factor=1)
    assert (graph.edges, graph.model["identifiable"]) == ((), False)
    assert "A few rows" in graph.warnings[-1]


def test_knowledge_binds():
    knowledge = Knowledge(tiers=(("x0",), ("x1",), ("x2",)), required=(("x0", "x2"),))
    graph = fitted(sampled(CHAIN, 3, 3000, "skewed"), factor=3, knowledge=knowledge)
    assert not np.triu(graph.model["transition"], 1).any()
    assert [(e.source, e.target) for e in graph.edges if e.oriented_by == "knowledge"] == [("x0", "x2")]


def test_structure_is_not_derailed_by_a_chance_finding_among_many_tests():
    graph = fitted(run(np.eye(10) / 2, 1000, "gaussian", 1), method="structure", factor=1)
    assert (graph.model["exact"], arrows(graph), len(graph.edges)) == (True, set(), 10)


def test_structure_needs_no_linearity():
    values = NOISES["gaussian"](np.random.default_rng(0), (12_000, 3))
    for now, before in zip(values[1:], values[:-1], strict=True):
        now += 0.6 * before + 1.5 * np.tanh([0, before[0], before[1]])
    graph = fitted(values[::2].copy(), method="structure", factor=2)
    assert ["x0", "x2"] in graph.model["measured"]["arrows"]
    assert graph.model["exact"]
    assert arrows(graph) == CHAIN_ARROWS


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (run(CHAIN, 40, "skewed"), {}, "Too few rows"),
        (run(np.eye(13) / 2, 400, "skewed"), {}, "limit here is 12"),
        (np.cumsum(run(CHAIN, 500, "skewed") + 1, axis=0), {}, "not stable"),
        (np.c_[run(CHAIN, 400, "skewed")[1:], run(CHAIN, 400, "skewed")[:-1, 0]], {}, "'x3' follows exactly"),
        (run(CHAIN, 400, "skewed"), {"factor": 21}, "20 at most"),
        (run(CHAIN, 400, "skewed"), {"factor": 2, "cross_validate": True}, "cannot go with --factor"),
        (run(np.eye(6) / 2, 400, "skewed"), {"cross_validate": True}, "5 series at most"),
        (run(CHAIN, 400, "skewed"), {"method": "structure", "aggregate": True}, "cannot use --aggregate"),
    ],
)
def test_refusals(values, options, message):
    with pytest.raises(InputError, match=message):
        fitted(values, **options)


def test_the_plot_shows_each_factor():
    picture = fitted(sampled(CHAIN[:2, :2], 2, 2000, "skewed"), plot=True).picture
    assert picture.chosen == min(picture.fits, key=lambda fit: fit["misfit"])
    assert b"Rows are 2 causal steps apart" in draw(picture, "svg")


@pytest.mark.parametrize(("method", "words"), [("auto", "not their signs"), ("structure", "Seen between rows")])
def test_a_stored_result_shows_its_model(method, words):
    rows = "a,b\n" + "\n".join(f"{a},{b}" for a, b in sampled(HIDDEN_LINK, 2, 1000, "humped"))
    stored = call("subsample", "-", "--factor", "2", "--method", method, stdin=rows.encode()).out
    assert json.loads(stored)["graph"]["kind"] == "lagged"
    assert words in call("render", "-", "-f", "table", stdin=stored).out.decode()
