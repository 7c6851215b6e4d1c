import json
from dataclasses import asdict

import numpy as np
import pytest

from causalcli.errors import InputError
from causalcli.io.formats.dot import unrolled
from causalcli.io.plots import draw
from causalcli.results import Knowledge
from causalcli.simulator import Scenario, simulate
from causalcli.table import Column, Table
from tests.lagged_worlds import CHAIN, between, edges, run, simulated

METHODS = ["auto", "var", "pcmci"]
VALUES = simulated(CHAIN, 4, 1000)
TIME = np.arange(1000)[:, None]
WITHIN = {(0, 1, 0): 0.6, (1, 2, 0): -0.5, (3, 0, 1): 0.4}


def uniform(rng, shape):
    return rng.uniform(-2, 2, shape)


def keyed(values, name, cells):
    columns = [*Table.of(values).columns, Column(name, requested=True)]
    return Table.of(np.column_stack([values, cells]), columns)


@pytest.mark.parametrize("method", METHODS)
def test_links_lags_and_weights_in_the_units_of_the_data(method):
    units = np.array([1, 1e3, 1e-4, 20])
    graph = run(VALUES * units + 1e3 * units, method=method, alpha=0.001)
    assert between(graph) == set(CHAIN)
    assert (graph.model["lags"], graph.rows, graph.warnings) == (2, 998, ())
    for (source, target, lag), weight in (CHAIN | {(k, k, 1): 0.5 for k in range(4)}).items():
        assert edges(graph)[source, target, lag].weight * units[source] / units[target] == pytest.approx(
            weight, abs=0.1
        )
    tests = {(test["source"], test["target"]): test["p_value"] for test in graph.model["tests"]}
    assert len(tests) == 12
    assert {pair for pair, p_value in tests.items() if p_value < 1e-4} == {(f"x{a}", f"x{b}") for a, b, _ in CHAIN}


@pytest.mark.parametrize("method", METHODS)
def test_neither_column_order_nor_how_the_lags_were_reached_matters(method):
    chosen = run(VALUES, method=method)
    given = run(Table.of(VALUES).select([2, 0, 3, 1]), method=method, lags=2)
    assert set(map(repr, given.edges)) == set(map(repr, chosen.edges))
    assert sorted(map(repr, given.model["tests"])) == sorted(map(repr, chosen.model["tests"]))
    assert (chosen.settings["order"], given.settings["order"]) == ("chosen", "given")
    assert run(VALUES, method=method, lags=5).model["lags"] == 5


@pytest.mark.parametrize(
    "make",
    [
        lambda noise, _: noise,
        lambda noise, _: np.cumsum(noise + 0.2, axis=0),
        lambda noise, _: noise + TIME[:400] / 40 + 2 * np.sin(2 * np.pi * (TIME[:400] + np.arange(5)) / 24),
        lambda noise, _: noise + 4 * (TIME[:400] > 250),
        lambda noise, rng: rng.standard_t(2, noise.shape),
        lambda noise, rng: rng.poisson(0.03, noise.shape).astype(float),
        lambda noise, _: np.exp(TIME[:400] / 100 + 0.3 * np.sin(np.pi * (TIME[:400] + np.arange(5)) / 6) + noise / 20),
        lambda _, rng: np.sin(TIME[:400, :, None] / rng.uniform(20, 150, (5, 3))).sum(axis=2).round(6),
    ],
    ids=["steady", "walks", "trend and season", "shift", "heavy tails", "spikes", "growth with a season", "curves"],
)
def test_independent_series_are_left_unlinked(make):
    tables = [make(simulated({}, 5, 400, seed), np.random.default_rng(seed)) for seed in range(6)]
    assert sum(len(between(run(table, lags=2))) for table in tables) <= 2


def test_links_survive_a_trend_and_a_season():
    graph = run(VALUES + TIME / 100 + 3 * np.sin(2 * np.pi * TIME / 24))
    assert between(graph) == set(CHAIN)
    assert (graph.settings["periods"], graph.settings["trend_degree"]) == ([24], 1)
    assert "cycle of 24 steps" in run(VALUES + 3 * np.sin(2 * np.pi * TIME / 24), method="var").warnings[0]


def test_drifting_series_act_through_their_changes_or_their_level():
    summed = run(np.cumsum(VALUES, axis=0))
    assert between(summed) == set(CHAIN) == between(run(np.cumsum(VALUES, axis=0), difference=True))
    assert edges(summed)[0, 1, 1].extra["on_change"] == pytest.approx(0.4, abs=0.08)
    walk, follower = np.cumsum(VALUES[:, 0]), simulated({}, 1, 1000, seed=5, memory=0)[:, 0]
    follower[1:] += 0.5 * walk[:-1]
    tied = run(np.column_stack([walk, follower]))
    assert between(tied) == {(0, 1, 1)}
    assert edges(tied)[0, 1, 1].weight == pytest.approx(0.5, abs=0.08)


def test_a_common_factor_links_nothing_but_a_series_that_drives_all_does():
    rng = np.random.default_rng(0)
    factor = simulated({}, 1, 1500, seed=9, memory=0.9) * rng.uniform(0.6, 1.4, 12)
    graph = run(simulated(CHAIN, 12, 1500) + factor, lags=2)
    assert "false_discovery_rate" not in graph.settings
    assert set(CHAIN) <= between(graph)
    assert len(between(graph)) <= len(CHAIN) + 2
    hub = {(0, k, 1): 0.5 for k in range(1, 12)}
    shared = simulated(hub, 12, 1500, noise=lambda rng, shape: rng.normal(size=shape) + rng.normal(size=(shape[0], 1)))
    assert set(hub) <= between(run(shared, lags=1))


def test_two_common_factors_link_nothing():
    rng = np.random.default_rng(0)
    loadings = rng.uniform(0.6, 1.4, (2, 16)) * [np.ones(16), np.resize([1, -1], 16)]
    own = simulated(CHAIN, 16, 1000, memory=rng.uniform(0.2, 0.6, 16))
    graph = run(own + simulated({}, 2, 1000, seed=9, memory=0.8) @ loadings, lags=2)
    assert set(CHAIN) <= between(graph)
    assert len(between(graph)) <= len(CHAIN) + 2


def test_a_series_that_moves_all_within_a_step_is_no_hidden_factor():
    hub = {(0, k, 0): 0.7 for k in range(1, 8)}
    assert between(run(simulated(hub, 8, 800, memory=0, noise=uniform), lags=1, alpha=0.001)) == set(hub)


def test_common_factors_are_taken_out_of_a_table_too_wide_for_an_empirical_null():
    effects, rng = {(k, k + 1, 1): 0.5 for k in range(0, 60, 2)}, np.random.default_rng(0)
    graph = run(simulated(effects, 60, 200) + simulated({}, 2, 200, seed=9) @ rng.normal(size=(2, 60)), lags=2)
    assert graph.settings["factors"] == 2
    assert len(between(graph) ^ set(effects)) <= 6


def test_only_the_links_that_stand_out_are_drawn_where_all_pairs_are_dependent():
    effects, rng = {(k, k + 1, 1 + k % 3): 0.6 for k in range(0, 20, 2)}, np.random.default_rng(0)
    rain = rng.normal(size=(3000, 2))
    values = simulated(effects, 20, 3000) + np.hstack([rain, np.roll(rain, 1, axis=0)]) @ rng.uniform(0, 1.5, (4, 20))
    graph = run(values)
    assert graph.settings["empirical_null"]
    assert len({key[:2] for key in between(graph)} ^ {key[:2] for key in effects}) <= 2


def test_series_whose_changes_drift_keep_their_links():
    graph = run(VALUES.cumsum(axis=0).cumsum(axis=0))
    assert set(CHAIN) <= between(graph)
    assert {key[:2] for key in between(graph)} == {key[:2] for key in CHAIN}
    assert graph.settings["prewhitened"] == ["x0", "x1", "x2", "x3"]
    assert "prewhitened" not in run(VALUES.cumsum(axis=0)).settings


@pytest.mark.parametrize(
    ("schedule", "lag"),
    [(TIME[:400, 0] % 7 < 5, 0), (TIME[:400, 0] > 250, 0), (TIME[:400, 0] > 250, 2), (TIME[:400, 0] // 45 % 2, 0)],
)
def test_a_working_day_or_a_law_wins_against_the_calendar(schedule, lag):
    noise = simulated({}, 2, 400)
    graph = run(np.column_stack([schedule, noise[:, 0] + 4 * np.append(np.zeros(lag), schedule)[:400], noise[:, 1]]))
    assert {key[:2] for key in between(graph)} == {(0, 1)}
    assert min(key[2] for key in between(graph)) == lag


def test_a_step_in_a_drifting_cause_is_not_cleaned_away():
    lead = np.cumsum(0.3 * VALUES[:200, 0]) + 15 * (TIME[:200, 0] > 90)
    graph = run(np.column_stack([lead[3:], 4 * lead[:-3] + simulated({}, 1, 197, seed=4, memory=0)[:, 0]]))
    assert between(graph) == {(0, 1, 3)}


def test_the_echo_of_a_noisy_cause_is_no_link():
    values = simulated({(0, 1, 1): 0.5}, 2, 20_000, memory=0.8)
    values[:, 0] += 0.5 * np.random.default_rng(1).normal(size=20_000)
    assert {key[:2] for key in between(run(values))} == {(0, 1)}
    assert (1, 0) in {key[:2] for key in between(run(values, method="var"))}


def test_the_stated_rate_of_false_links_holds_where_there_are_none():
    graphs = [run(simulated({}, 3, 150, seed)) for seed in range(100)]
    assert np.mean([bool(between(graph)) for graph in graphs]) <= 2 * graphs[0].settings["false_discovery_rate"]


def test_series_that_only_rise_together_are_named_and_left_unlinked():
    graph = run(simulated({}, 3, 300) + TIME[:300] * [0.2, 0.3, 0], lags=1)
    assert not between(graph)
    (warning,) = graph.warnings
    assert "'x0' - 'x1'. What is left shows no link, and the data cannot tell" in warning


def test_a_few_spikes_do_not_hide_the_links_of_coarse_series():
    values = np.round(0.7 * np.exp(0.6 * VALUES))
    values[np.random.default_rng(0).choice(1000, (3, 4), replace=False), np.arange(4)] += 500
    assert between(run(values, lags=2)) == set(CHAIN)


@pytest.mark.parametrize("options", [{}, {"method": "pcmci", "alpha": 0.001}, {"test": "kernel", "alpha": 0.001}])
def test_a_link_with_no_slope_is_found_and_has_no_weight(options):
    graph = run(simulated({(0, 1, 1): 1.5}, 3, 500, curve=np.cos), lags=1, **options)
    assert between(graph) == {(0, 1, 1)}
    assert edges(graph)[0, 1, 1].weight is edges(graph)[0, 1, 1].sign is None


def test_bursty_series_are_rescaled():
    for shift, scale in ((0, "logged"), (-1, "ranked")):
        graph = run(np.exp(1.3 * VALUES) + shift)
        assert between(graph) == set(CHAIN)
        assert len(graph.settings[scale]) == 4


def test_pcmci_counts_categories():
    codes = np.random.default_rng(0).integers(3, size=(800, 3))
    codes[2::2, 1] = codes[:-2:2, 0]
    graph = run(
        Table.of(1.0 * codes, [Column(f"x{k}", "category", tuple("abc")) for k in range(3)]), method="pcmci", lags=2
    )
    assert (between(graph), graph.settings["test"]) == ({(0, 1, 2)}, "chisq")


def test_more_terms_than_steps():
    effects = {(k, k + 1, 1 + k % 3): 0.5 for k in range(0, 60, 2)}
    assert len(between(run(simulated(effects, 60, 150), lags=3)) ^ set(effects)) <= 6


def test_a_missing_cell_costs_only_the_fits_that_use_it():
    effects = {(k, k + 1, 2): 0.4 for k in range(0, 40, 2)}
    values = simulated(effects, 40, 500)
    values[np.random.default_rng(1).random(values.shape) < 0.05] = np.nan
    assert len(between(run(values, lags=2)) ^ set(effects)) <= 1
    with pytest.raises(InputError, match="rows have all their lags"):
        run(values, lags=2, method="var")


def test_short_units_with_their_own_levels_give_no_link_back():
    values = simulated({(0, 1, 1): 0.5}, 3, 6000, memory=0.6)
    units = np.arange(6000) // 15
    levels = 5 * np.random.default_rng(0).normal(size=(400, 1))
    graph = run(keyed(values + levels[units], "unit", units), panel="unit", alpha=0.001)
    assert between(graph) == {(0, 1, 1)}
    assert edges(graph)[0, 0, 1].weight == pytest.approx(0.6, abs=0.06)


@pytest.mark.parametrize("shape", [lambda t, own: own * t / 50, lambda t, own: 2 * np.sin(np.pi * t / 12 + 3 * own)])
def test_units_with_their_own_trends_or_seasons_give_no_links(shape):
    units, steps = np.divmod(TIME, 200)
    graph = run(keyed(VALUES + shape(steps, np.array([-1, 0.3, 2, -2, 1])[units]), "unit", units), panel="unit")
    assert between(graph) == set(CHAIN)


@pytest.mark.parametrize("method", METHODS)
def test_an_exact_copy_is_named_and_has_one_link(method):
    graph = run(np.column_stack([VALUES[3:], 2 * VALUES[:-3, 0] + 1]), method=method, alpha=0.001)
    assert between(graph) == {*CHAIN, (0, 4, 3)}
    assert edges(graph)[0, 4, 3].weight == pytest.approx(2)
    assert "'x4' is an exact copy of 'x0' at lag 3" in graph.warnings[0]
    assert between(run(np.column_stack([VALUES[1:, 0], VALUES[:-1, 0]]), method=method)) == {(0, 1, 1)}


@pytest.mark.parametrize("method", METHODS)
def test_same_step_effects_are_found_and_the_lags_corrected(method):
    values = simulated(WITHIN, 4, 1500, noise=uniform)
    graph = run(values, method=method, instantaneous=True, alpha=0.001)
    assert between(graph) == set(WITHIN)
    for key, weight in WITHIN.items():
        assert (edges(graph)[key].type, edges(graph)[key].weight) == ("-->", pytest.approx(weight, abs=0.05))
    assert "add --instantaneous" in run(values, method=method, instantaneous=False).warnings[0]
    assert any(edge.lag == 0 for edge in run(values, method=method).edges) == (method == "auto")


def test_the_noise_directs_a_link_that_the_past_does_not():
    (edge,) = run(simulated({(0, 1, 0): 0.8}, 2, 600, memory=0, noise=uniform)[:, ::-1]).edges
    assert (edge.source, edge.type, edge.oriented_by) == ("x1", "-->", "non-gaussian")


def test_models_of_hidden_time_are_recommended_only_where_they_stand_a_chance():
    def advised(steps, noise):
        hidden = simulated({(0, 1, 0): 1, (0, 2, 0): 1}, 3, steps, memory=0, noise=noise)[:, 1:]
        return any("causalcli subsample" in warning for warning in run(hidden).warnings)

    assert [advised(2000, uniform), advised(500, uniform), advised(2000, None)] == [True, False, False]


def test_gaussian_noise_orients_only_what_independence_decides():
    (open_link,) = run(simulated({(0, 1, 0): 0.6}, 2, 2000, memory=0), instantaneous=True).edges
    assert (open_link.type, open_link.weight) == ("---", None)
    for columns in ([0, 1], [1, 0]):
        graph = run(simulated({(0, 1, 0): 0.6}, 2, 2000, memory=0.6)[:, columns], alpha=0.001)
        assert between(graph) == {(*columns, 0)}
        assert edges(graph)[(*columns, 0)].oriented_by == "lagged-collider"


@pytest.mark.parametrize("method", METHODS)
def test_knowledge_binds_and_may_go_round_in_a_loop(method):
    knowledge = Knowledge(forbidden=(("x3", "x2"),), required=(("x0", "x1"), ("x1", "x0")))
    graph = run(VALUES, method=method, knowledge=knowledge, alpha=0.001, lags=2)
    credited = {key[:2]: edges(graph)[key].oriented_by for key in between(graph)}
    assert credited == {(0, 1): "time", (1, 2): "time", (1, 0): "knowledge"}
    assert "'x1' -> 'x0', 'x3' -> 'x2'" in graph.warnings[0]
    tiered = run(VALUES, method=method, knowledge=Knowledge(tiers=(("x1",), ("x0",))), instantaneous=True)
    assert (0, 1) not in {key[:2] for key in between(tiered)}


@pytest.mark.parametrize("columns", [[0, 1], [1, 0]])
def test_a_required_effect_directs_an_open_link(columns):
    values = simulated({(0, 1, 0): 0.6}, 2, 500, memory=0)[:, columns]
    (edge,) = run(values, instantaneous=True, knowledge=Knowledge(required=(("x0", "x1"),))).edges
    assert (edge.source, edge.type, edge.lag, edge.oriented_by) == ("x0", "-->", 0, "knowledge")


def test_a_distant_copy_is_named_unless_the_knowledge_binds_it():
    values = np.column_stack([VALUES[20:, :3], VALUES[:-20, 3], VALUES[20:, 3]])
    assert {key for key in between(run(values)) if 3 in key[:2]} == {(4, 3, 20)}
    graph = run(values, knowledge=Knowledge(required=(("x3", "x0"),)))
    assert (3, 0) in {key[:2] for key in between(graph)}


def test_an_effect_beyond_the_usual_order_is_used():
    values = VALUES.copy()
    values[24:, 2] += 0.6 * VALUES[:-24, 0]
    assert (0, 2, 24) in between(run(values))


def test_differences_of_steady_series_draw_a_warning():
    assert any("No drift shows in 'x0'" in warning for warning in run(VALUES, difference=True).warnings)
    assert not run(np.cumsum(VALUES, axis=0), difference=True).warnings


def test_one_wild_cell_leaves_a_weight_as_it_was():
    values = VALUES.copy()
    values[100, 0] = 1e6
    assert edges(run(values))[0, 1, 1].weight == pytest.approx(0.4, abs=0.08)


def test_shared_volatility_makes_few_links():
    tables = [
        simulated({}, 5, 600, seed, memory=0) * np.exp(0.3 * simulated({}, 1, 600, 100 + seed, memory=0.95))
        for seed in range(12)
    ]
    assert sum(len(between(run(table, lags=1, instantaneous=True))) for table in tables) <= 2


def test_a_narrow_lead_under_the_wrong_model_draws_no_backward_arrow():
    for seed in range(12):
        cause, noise = np.random.default_rng(seed).normal(size=(2, 360))
        values = np.column_stack([cause, 0.5 * cause + noise * np.exp(0.15 * cause)])
        assert all(edge.type == "---" or edge.source == "x0" for edge in run(values, instantaneous=True).edges)


def test_the_guess_at_an_open_link_adds_no_lag():
    values = simulated({(0, 1, 0): 0.6, (2, 1, 1): 0.5}, 3, 1000, memory=0)
    for columns in ([0, 1, 2], [1, 0, 2]):
        graph = run(values[:, columns], method="var", instantaneous=True, alpha=0.001)
        assert {key for key in between(graph) if key[2]} == {(2, columns[1], 1)}


def test_a_weekday_column_does_not_stop_the_search_within_a_step():
    graph = run(np.column_stack([VALUES, TIME % 7]), instantaneous=True)
    assert between(graph) == set(CHAIN)


def test_a_context_flags_the_series_whose_dynamics_change():
    values = VALUES.copy()
    values[1:, 3] = (
        simulated({}, 1, 999, seed=3, memory=0)[:, 0] + np.where(TIME[1:, 0] < 500, 0.5, -0.5) * values[:-1, 0]
    )
    graph = run(keyed(values[:, [0, 1, 3]], "c", TIME), context="c")
    assert [node.id for node in graph.nodes if node.extra.get("changing")] == ["x2"]
    assert edges(graph)[0, 2, 1].extra["changing"]
    assert graph.nodes[-1].role == "context"
    assert not any(node.extra for node in run(keyed(VALUES, "c", TIME // 250), context="c").nodes)


def degenerate_tables():
    noise = np.random.default_rng(0).normal(size=(120, 3))
    steps, late = TIME[:120, 0], np.where(TIME[:120] < 60, np.nan, 0)
    yield from (noise[:rows] for rows in (5, 9, 14, 30))
    for odd in (np.sin(steps), steps % 2, steps**2, steps == 60, steps > 60, 0.9**steps, 1e140 * noise[::-1, 0]):
        yield np.column_stack([noise, odd])
    yield np.column_stack([np.sin(steps / 2), np.cos(steps / 2)])
    yield np.hstack([noise[:, :1] + late, noise[:, 1:] + late[::-1]])
    yield np.column_stack([noise, np.where(steps % 9 < 2, noise[::-1, 0], np.nan)])
    yield np.column_stack([noise[1:], noise[:-1].sum(axis=1)])
    yield np.random.default_rng(0).normal(size=(20, 30))


@pytest.mark.parametrize("instantaneous", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_degenerate_series_end_in_a_graph_or_a_refusal(method, instantaneous):
    answered = 0
    for values in degenerate_tables():
        try:
            graph = run(values, method=method, instantaneous=instantaneous)
        except InputError:
            continue
        answered += bool(json.dumps(asdict(graph), allow_nan=False))
    assert answered >= 6


def test_options_that_a_method_cannot_use_are_refused():
    with pytest.raises(InputError, match="cannot use --test"):
        run(VALUES, method="var", test="kernel")
    with pytest.raises(InputError, match="Give --lags 7 or less"):
        run(VALUES[:30], lags=25)


def test_too_many_series_are_refused_by_their_limit():
    with pytest.raises(InputError, match="2,001 series and the limit is 2,000"):
        run(np.random.default_rng(0).normal(size=(40, 2001)))


def test_the_simulated_truth_is_recovered_with_its_weights():
    made = simulate("var", Scenario(variables=8, rows=2000, seed=0))
    found, truth = edges(run(made.table, alpha=0.001)), edges(made.truth)
    assert found.keys() == truth.keys()
    assert all(found[key].weight == pytest.approx(truth[key].weight, rel=0.35) for key in truth)


def test_pictures():
    graph = run(VALUES, plot=True)
    assert "x1 → x2" in draw(graph.picture, "svg").decode()
    drawn = unrolled(graph)
    assert len(drawn.nodes) == 12
    assert ("x1[t-2]", "x2[t]") in {(edge.source, edge.target) for edge in drawn.edges}


def test_series_that_never_overlap_are_named():
    values = VALUES.copy()
    values[:500, 0] = values[500:, 2] = np.nan
    (warning,) = [warning for warning in run(values).warnings if "cannot be tested" in warning]
    assert warning.count(" - ") == 1


def test_hubs_with_a_long_memory_are_no_hidden_factor():
    effects = {(0, 1, 1): 0.35} | {(hub, k, 1): 0.3 for k in range(2, 14) for hub in (0, 1)}
    graph = run(simulated(effects, 14, 3000, memory=0.8))
    assert "factors" not in graph.settings
    assert between(graph) == set(effects)


def test_the_levels_of_patients_are_no_dynamics():
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(30), 20)
    values = rng.normal(size=(30, 5))[patient] + rng.normal(size=(600, 5))
    columns = [*(Column(f"x{k}") for k in range(5)), Column("patient_id")]
    graph = run(Table.of(np.column_stack([values, patient]), columns))
    assert (between(graph), graph.settings["units"]) == (set(), 30)
    assert [note.columns for note in graph.warnings if note.code == "clustered"] == [("patient_id",)]
