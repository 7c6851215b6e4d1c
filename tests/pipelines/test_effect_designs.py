"""`effect` from a design or through a side door, and the figures that come with an estimate."""

from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest

import causalcli
from causalcli.errors import InputError
from causalcli.io.plots import draw
from causalcli.results import Edge, Knowledge, Node
from tests.pipelines.test_effect import BACK_DOOR, CONFOUNDED, ask, data, graph_of, holds  # noqa: F401


def chance(log_odds):
    return 1 / (1 + np.exp(-log_odds))


def codes(result):
    return [note.code for note in result.warnings]


@pytest.fixture(scope="module")
def trial():
    """The effect, 0.3, is too weak for a search."""
    rng = np.random.default_rng(5)
    x, z = rng.integers(2, size=300), rng.normal(size=300)
    y = 0.3 * x + z + rng.normal(size=300)
    return pl.DataFrame({"x": x, "y": y, "z": z, "after": y + x + rng.normal(size=300)})


@pytest.fixture(scope="module")
def varied():
    """The effect is 1 + z, and z makes treatment likelier."""
    rng = np.random.default_rng(0)
    z, noise = rng.normal(size=(2, 8000))
    x = 1 * (rng.random(8000) < chance(z))
    return pl.DataFrame({"x": x, "y": (1 + z) * x + z + noise, "z": z})


@pytest.mark.parametrize(
    ("design", "adjustment"),
    [
        ({"tiers": "z < x < *"}, ("z",)),
        ({"tiers": "z,x < *"}, ()),
        ({"randomized": "x"}, ()),
        ({"randomized": "x", "tiers": "z < x < after"}, ("z",)),
        ({"adjust": "z"}, ("z",)),
        ({"adjust": []}, ()),
    ],
)
def test_a_design_needs_no_graph(trial, design, adjustment):
    result = ask(trial, **design)
    assert holds(result, 0.3, 0.7)
    assert (result.adjustment, result.warnings) == (adjustment, ())


@pytest.mark.parametrize("by", [["y"], ["x", "y"], ["x", "z"]])
def test_sorting_a_trial_changes_nothing(trial, by):
    assert ask(trial.sort(by), randomized="x").interval == pytest.approx(ask(trial, randomized="x").interval)


def test_only_knowledge_gives_a_zero(trial):
    unlinked = graph_of("cpdag", "z --> y", "y --> after", "x --> after")
    assert ask(trial, unlinked).interval == ask(trial, tiers="y < x").interval == (0, 0)
    for result in (ask(trial), ask(trial, replace(unlinked, command="orient"))):
        assert (result.identifiable, 0 in result.possible) == (False, False)
        assert any(case.interval[0] < 0.3 < case.interval[1] for case in result.cases)


def test_a_series_is_fitted_with_the_link_that_its_search_missed():
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    table = pl.DataFrame({"t": np.arange(300), "x": x, "y": 0.08 * np.roll(x, 1) + noise})
    assert holds(ask(table, time="t"), 0.08)
    assert ask(table, time="t", tiers="y < x").interval == (0, 0)


def test_with_no_help_the_columns_that_matter_are_named(data):  # noqa: F811
    result = ask(data)
    assert (result.identifiable, result.exhaustive, result.warnings) == (False, False, ())
    assert set(result.why.columns) == {"c", "m", "z"} and len(result.cases) <= 10
    (right,) = (case for case in result.cases if case.adjustment == ("w", "z"))
    assert right.estimate == pytest.approx(0.5, abs=0.05)


def test_a_confounder_in_the_tier_of_the_cause_leaves_two_cases(varied):
    result = ask(varied, tiers="x,z < y")
    assert (result.identifiable, [case.adjustment for case in result.cases]) == (False, [(), ("z",)])


def test_a_slight_one_only_widens_the_interval():
    z, own, noise = np.random.default_rng(0).normal(size=(3, 1000))
    table = pl.DataFrame({"x": 0.3 * z + own, "y": 0.22 * z + noise, "z": z})
    plain, adjusted, result = ask(table, adjust=[]), ask(table, adjust="z"), ask(table, tiers="x,z < y")
    assert (result.estimate, *result.interval) == pytest.approx(
        (plain.estimate, adjusted.interval[0], plain.interval[1])
    )


def test_columns_that_add_up_to_the_outcome_give_no_zero(trial):
    result = ask(trial.with_columns(after=pl.col("y") + pl.col("z")), tiers="* < x < y")
    assert not result.identifiable and "The outcome follows from" in result.why


def test_controls_chosen_among_more_columns_than_rows_keep_the_coverage():
    rng, covered = np.random.default_rng(0), []
    for _ in range(30):
        z = rng.normal(size=(130, 120))
        x = z[0] + z[1] + rng.normal(size=120)
        table = {"x": x, "y": 0.3 * z[0] + z[2] + rng.normal(size=120), **{f"z{k}": v for k, v in enumerate(z)}}
        covered.append(holds(ask(pl.DataFrame(table), tiers="* < x < y"), 0, 0.7))
    assert np.mean(covered) >= 0.9


def test_whose_effect(varied):
    assert holds(ask(varied, adjust="z"), 1)
    assert holds(ask(varied, adjust="z", on="treated"), 1 + varied.filter(x=1)["z"].mean())
    assert holds(ask(varied, adjust="z", on="treated", reference=1), -1 - varied.filter(x=0)["z"].mean())
    sampled = varied.with_columns(w=pl.when(pl.col("z") > 0).then(1).otherwise(4))
    sampled = sampled.filter(pl.int_range(pl.len()) % pl.col("w") == 0)
    assert holds(ask(sampled, adjust="z", weights="w"), 1)
    assert not holds(ask(sampled, adjust="z"), 1)


def test_two_doses_give_the_effect_per_unit_unless_one_is_the_reference(trial):
    doses = trial.with_columns(x=50 * pl.col("x"))
    whole = ask(trial, randomized="x").estimate
    assert ask(doses, randomized="x").estimate == pytest.approx(whole / 50)
    assert ask(doses, randomized="x", reference=0).estimate == pytest.approx(whole)


def test_a_score_is_an_amount_even_among_codes():
    rng = np.random.default_rng(0)
    x, z = rng.integers(2, size=(2, 500))
    assert holds(ask(pl.DataFrame({"x": x, "z": z, "y": rng.binomial(8, 0.3 + 0.25 * x)}), randomized="x"), 2, 0.6)


def test_the_risk_ratio_of_a_trial_is_the_textbook_one():
    table = pl.DataFrame({"x": np.repeat([0, 1], 1000), "y": np.repeat([1, 0, 1, 0], [200, 800, 100, 900])})
    ratio, reach = ask(table, randomized="x", cluster="").risk_ratio, 1.96 * np.sqrt(1 / 100 + 1 / 200 - 2 / 1000)
    assert (ratio.estimate, *ratio.interval) == pytest.approx(0.5 * np.exp([0, -reach, reach]), rel=0.003)


def test_the_robustness_value_is_that_of_the_t_statistic(data):  # noqa: F811
    result, (x, y, z) = ask(data, adjust=[]), data.select("x", "y", "z").to_numpy().T
    squared_f = 1 / (1 - np.corrcoef(x, y)[0, 1] ** 2) - 1
    assert result.sensitivity.robustness_value == pytest.approx((np.sqrt(squared_f**2 + 4 * squared_f) - squared_f) / 2)
    found = ask(data, adjust=["z"]).sensitivity
    assert (found.benchmark, found.with_cause) == ("z", pytest.approx(np.corrcoef(x, z)[0, 1] ** 2, abs=0.01))


def test_gaps_in_a_column_that_confounds_nothing_cost_no_rows(trial):
    result = ask(trial.with_columns(z=pl.when(pl.int_range(300) % 3 > 0).then("z")), tiers="z < x < *")
    assert (result.rows, codes(result)) == (300, ["filled-gaps"])


@pytest.mark.parametrize("options", [{"cluster": "g"}, {}])
def test_a_trial_of_villages_gets_an_interval_over_them(options):
    rng, g = np.random.default_rng(1), np.arange(900) % 30
    table = pl.DataFrame({"g": [f"v{k}" for k in g], "x": g % 2, "y": rng.normal(size=30)[g] + rng.normal(size=900)})
    result = ask(table, tiers="* < x < y", **options)
    assert (result.settings["clustered_by"], np.ptp(result.interval) > 1) == ("g", True)


def test_few_uneven_clusters_keep_the_coverage():
    rng, covered = np.random.default_rng(0), []
    for _ in range(120):
        g = np.repeat(np.arange(14), 2 + rng.lognormal(2.5, 1, 14).astype(int))
        table = pl.DataFrame({"g": g, "x": g % 2, "y": rng.normal(size=14)[g] + 0.5 * rng.normal(size=len(g))})
        covered.append(holds(ask(table, randomized="x", cluster="g"), 0, np.inf))
    assert np.mean(covered) >= 0.93


def test_one_treated_cluster_gives_no_interval(trial):
    table = trial.with_columns(g=pl.int_range(300) // 20, x=pl.int_range(300) < 20)
    with pytest.raises(InputError, match="needs 2 units, and the data has 1"):
        ask(table, randomized="x", cluster="g")


def test_an_instrument_that_the_controls_fix_gives_no_estimate(trial):
    result = ask(trial.with_columns(twice=2 * pl.col("z")), instrument="twice", adjust="z")
    assert (result.estimate, result.why.code) == (None, "no-overlap")


def test_only_the_columns_that_restate_the_cause_are_blamed(trial):
    assert ask(trial.with_columns(placebo=1 - pl.col("x")), tiers="* < x < y,after").why.columns == ("placebo",)


def test_an_outcome_that_varies_only_in_left_out_rows_gives_no_zero(trial):
    early = pl.int_range(300) < 200
    table = trial.with_columns(x=pl.when(early).then("x"), y=pl.when(early).then(1.0).otherwise("y"))
    with pytest.raises(InputError, match="differ in the outcome"):
        ask(table, randomized="x")


def test_an_arm_with_no_outcomes_is_left_out(trial):
    lost = pl.int_range(300) < 150
    table = trial.with_columns(x=pl.when(lost).then(pl.lit("lost")).otherwise(pl.format("arm {}", "x")))
    result = ask(table.with_columns(y=pl.when(~lost).then("y")), randomized="x")
    assert result.rows == 150 and "rare-categories" in codes(result)


def test_store_codes_are_no_amounts():
    rng = np.random.default_rng(2)
    k, (a, b) = rng.integers(1, 31, 1500), rng.normal(size=(2, 31))
    x = a[k] + rng.normal(size=1500)
    assert holds(ask(pl.DataFrame({"k": k, "x": x, "y": x + (a + b)[k] + rng.normal(size=1500)}), tiers="k < x < y"), 1)


def test_many_round_prices_are_no_codes():
    rng = np.random.default_rng(2)
    k, shift = rng.integers(1, 200, 600), rng.normal(size=200)
    table = pl.DataFrame({"k": 100 * k, "x": shift[k] + rng.normal(size=600) > 0, "y": rng.normal(size=600)})
    amounts = table.with_columns(pl.col("k") + 0.5)
    assert ask(table, adjust="k").interval == pytest.approx(ask(amounts, adjust="k").interval)


def test_a_date_has_no_reference_level():
    with pytest.raises(InputError, match="is a time"):
        ask(months(1), cause="day", adjust=[], reference="2015-01-01")


def hidden(rng, rows, strength=0.8):
    """u confounds, w confounds the instrument z, and m carries the whole effect, 0.4."""
    u, w, *noise = rng.normal(size=(6, rows))
    z = w + noise[0]
    x = strength * z + u + noise[1]
    m = 0.8 * x + noise[2]
    return pl.DataFrame({"x": x, "y": 0.5 * m + 2 * u + w + noise[3], "z": z, "w": w, "m": m})


def test_side_doors():
    table, known = hidden(np.random.default_rng(0), 3000), ("x <-> y", "w --> z", "w --> y", "z --> x")
    through = ask(table, graph_of("dag", *known, "x --> y"))
    assert holds(through, 0.4) and (through.instruments, through.adjustment) == (("z",), ("w",))
    assert ask(table, instrument="z", tiers="w < z < *").interval == through.interval
    front = ask(table, graph_of("dag", *known, "x --> m", "m --> y"))
    assert holds(front, 0.4, 0.2) and front.mediators == ("m",)
    assert not ask(table, graph_of("dag", *known, "x --> y", command="orient")).identifiable


def test_an_interval_survives_a_weak_instrument():
    rng = np.random.default_rng(0)
    results = [ask(hidden(rng, 300, 0.15), instrument="z", adjust="w") for _ in range(60)]
    bounded = [result for result in results if result.identifiable]
    assert 10 < len(bounded) < 50
    assert sum(not holds(result, 0.4, np.inf) for result in bounded) <= 6
    assert {result.why.code for result in results if not result.identifiable} == {"weak-instrument"}


def test_a_hidden_cause_is_sized_only_where_the_noise_shows_it():
    rng = np.random.default_rng(0)

    def sized(u, own, noise):
        return ask(pl.DataFrame({"x": u + own, "y": 0.5 * (u + own) + u + noise}), latent=True)

    skewed, gaussian = sized(*rng.exponential(size=(3, 8000))), sized(*rng.normal(size=(3, 8000)))
    assert (skewed.exhaustive, skewed.possible) == (True, pytest.approx((0.5, 1.5), abs=0.08))
    assert (gaussian.exhaustive, gaussian.why.code) == (False, "hidden-cause")


@pytest.mark.parametrize(("parent", "identifiable"), [("y", False), ("m", False), ("x", True), ("z", True)])
def test_selection_matters_if_it_tells_of_the_outcome(data, parent, identifiable):  # noqa: F811
    graph = graph_of("dag", *BACK_DOOR, f"{parent} --> S")
    graph = replace(graph, nodes=(Node("S", extra={"selected": True}), *graph.nodes[1:]))
    result = ask(data.filter(pl.col(parent) > 0), graph)
    assert holds(result, 0.5) if identifiable else result.why.code == "selected"


def test_warns_when_the_data_refutes_the_graph(data):  # noqa: F811
    assert codes(ask(data, graph_of("dag", "z --> x", "x --> y"))) == ["graph-refuted"]


def months(effect):
    t, noise = np.arange(96), np.convolve(np.random.default_rng(0).normal(size=98), [0.3, 0.2, 0.1], "valid")
    days = pl.date_range(date(2015, 1, 1), date(2022, 12, 1), "1mo", eager=True)
    return pl.DataFrame(
        {"day": days, "x": t >= 66, "y": 0.1 * t + 3 * np.sin(t * np.pi / 6) + effect * (t >= 66) + noise}
    )


@pytest.mark.parametrize("options", [{}, {"tiers": "x < *"}, {"time": "day"}, {"graph": graph_of("dag", "x --> y")}])
def test_a_dated_intervention_allows_for_trend_and_season(options):
    result = ask(months(-2).reverse(), **options)
    assert holds(result, -2, 2.5) and result.settings["seasons"] == [12]
    assert holds(ask(months(-2).with_columns(~pl.col("x")), **options), 2, 2.5)


@pytest.mark.parametrize(
    ("options", "naming"),
    [
        ({"adjust": "after", "tiers": "x < after"}, "put 'after' after the cause"),
        ({"adjust": "zz"}, "no column 'zz' for --adjust"),
        ({"adjust": "y"}, "Two options name 'y'"),
        ({"adjust": "z", "graph": CONFOUNDED}, "--graph has no use for --adjust"),
        ({"knowledge": Knowledge(randomized=("x",)), "graph": CONFOUNDED}, "--knowledge"),
        ({"weights": "z"}, "none below 0"),
        ({"on": "some"}, "no --on 'some'"),
        ({"on": "treated", "cause": "z"}, "--reference"),
        ({"on": "treated", "instrument": "z"}, "cannot go with an instrument"),
        ({"reference": "placebo"}, "Choose from '0', '1'"),
        ({"weights": "z", "graph": graph_of("lagged", Edge("x", "y", lag=1))}, "no use for --weights"),
    ],
)
def test_refuses(trial, options, naming):
    with pytest.raises(InputError, match=naming):
        ask(trial, **options)


def test_each_finding_is_shown(varied):
    result = ask(varied.with_columns(pl.col("y") > 0), adjust="z", plot=True)
    text = " ".join(causalcli.render(result, "table").decode().split())
    assert all(part in text for part in ("The risk ratio is", "Overlap: ", "the strongest measured one, z, explains"))
    assert b",risk ratio," in causalcli.render(result, "csv")
    for each in (result, ask(varied, plot=True), ask(months(1), plot=True)):
        assert b"Effect of x on y" in draw(each.picture, "svg")
