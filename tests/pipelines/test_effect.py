import csv
import io
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import causalcli
from causalcli.errors import InputError
from causalcli.io.plots import draw
from causalcli.results import Edge, Graph, Node
from tests.commands import call

BACK_DOOR = ("z --> x", "z --> y", "x --> m", "m --> y", "x --> y", "x --> c", "y --> c")


def graph_of(kind, *edges, latent=(), **about):
    edges = [edge if isinstance(edge, Edge) else Edge(*edge.split()[::2], edge.split()[1]) for edge in edges]
    names = sorted({name for edge in edges for name in (edge.source, edge.target)})
    nodes = tuple(Node(name, "latent" if name in latent else "observed") for name in names)
    return Graph(**{"command": "", "kind": kind, "nodes": nodes, "edges": tuple(edges), **about})


@pytest.fixture(scope="module")
def data():
    """x moves y by 0.5 in all."""
    z, w, *noise = np.random.default_rng(0).normal(size=(6, 2000))
    x = z + w + noise[0]
    m = x + noise[1]
    y = 0.2 * x + 0.3 * m + z + noise[2]
    return pl.DataFrame({"x": x, "y": y, "z": z, "w": w, "m": m, "c": x + y + noise[3]})


def ask(data, graph=None, **options):
    return causalcli.effect(data, **{"graph": graph, "cause": "x", "outcome": "y", **options})


def holds(result, truth, width=0.4):
    low, high = result.interval
    return result.identifiable and low <= truth <= high < low + width


def test_adjusts_for_the_confounder_and_not_the_instrument(data):
    result = ask(data, graph_of("dag", *BACK_DOOR, "w --> x"))
    assert holds(result, 0.5)
    assert (result.adjustment, result.possible, result.curve, result.warnings) == (("z",), (result.estimate,), None, ())


def test_order_changes_nothing_and_units_only_the_scale(data):
    graph = graph_of("dag", *BACK_DOOR)
    other = data.reverse().select(data.columns[::-1]).with_columns(pl.col("x") * 1e6 + 1e9, pl.col("z") / 1e5)
    assert np.multiply(ask(other, graph).interval, 1e6) == pytest.approx(ask(data, graph).interval)


def test_names_the_edge_that_would_settle_it(data):
    result = ask(data, graph_of("cpdag", "x --- z", "z --> y", "x --> y", "w --> y"))
    assert (result.identifiable, result.exhaustive, result.open_edges) == (False, True, ("x --- z",))
    assert [(case.assuming, case.adjustment) for case in result.cases] == [
        (("z --> x",), ("w", "z")),
        (("x --> z",), ("w",)),
    ]


def test_a_guess_is_no_evidence(data):
    result = ask(data, graph_of("dag", Edge("x", "y", oriented_by="guess")))
    assert not result.identifiable
    assert len(result.possible) == 2
    assert 0 in result.possible


def test_a_skeleton_allows_colliders(data):
    cases = ask(data, graph_of("skeleton", "z --- x", "w --- x", "z --- y", "w --- y")).cases
    assert any({"z --> x", "w --> x"} <= set(case.assuming) for case in cases)


@pytest.mark.parametrize(
    ("graph", "naming"),
    [
        (graph_of("dag", "u --> x", "u --> y", "x --> y", latent="u"), "'u'"),
        (graph_of("dag", "typo --> x", "typo --> y", "x --> y"), "'typo'"),
        (graph_of("cpdag", Edge("x", "y", "---", verdict="neither")), "common cause"),
        (graph_of("pag", "x --> y", "x <-> y"), "common cause"),
        (graph_of("pag", "x o-> y", "z o-> y"), "x o-> y"),
        (graph_of("pag", "x --> y"), "x --> y"),
        (graph_of("dag", Edge("x", "y", oriented_by="zhang-9")), "x --> y"),
        (graph_of("pag", "x --> y", "x --- z"), "selected"),
        (graph_of("cyclic", "x --> y", "y --> x"), "feedback"),
    ],
)
def test_says_why_the_effect_may_be_anything(data, graph, naming):
    result = ask(data, graph)
    assert (result.identifiable, result.exhaustive, result.estimate) == (False, False, None)
    assert naming in result.why


@pytest.mark.parametrize(
    "graph",
    [
        graph_of("dag", "z --> x", "u --> z", "u --> y", "x --> y", latent="u"),
        graph_of("pag", "w o-> x", "z o-> x", "z --> y", "x --> y"),
        graph_of("pag", "z --> x", "z --> y", Edge("x", "y", oriented_by="non-gaussian")),
        graph_of("cyclic", "z --> x", "z --> y", "x --> m", "m --> y", "y --> m"),
    ],
)
def test_hidden_causes_and_loops_elsewhere_do_no_harm(data, graph):
    assert holds(ask(data, graph), 0.5)


def test_a_cause_that_never_moves_alone_has_no_estimate(data):
    result = ask(data.with_columns(x=2 * pl.col("z")), graph_of("dag", *BACK_DOOR))
    assert (result.identifiable, result.possible) == (False, ())
    assert "follows from 'z'" in result.why


def test_warns_where_like_rows_seldom_differ_in_the_cause(data):
    graph = graph_of("dag", "z --> x", "z --> y", "x --> y")
    assert not ask(data.with_columns(x=pl.col("z") / 2 + pl.col("w") > 0), graph).warnings
    assert "hardly any" in ask(data.with_columns(x=2 * pl.col("z") + pl.col("w") > 0), graph).warnings[0]


def test_a_constant_confounds_nothing(data):
    assert holds(ask(data.with_columns(k=1), graph_of("dag", *BACK_DOOR, "k --> x", "k --> y")), 0.5)


def test_very_many_cases_are_cut_short():
    names = ["x", "y", *"abcdefghijkl"]
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(30, 14)), schema=names)
    result = ask(frame, graph_of("cpdag", *(f"{a} --- {b}" for a in names for b in names if a < b)))
    assert (len(result.cases), result.exhaustive) == (130, False)


def test_categories_as_cause_confounder_and_outcome():
    rng = np.random.default_rng(1)
    z = rng.integers(3, size=6000)
    x = np.where(rng.random(6000) < 0.4, z, rng.choice(3, 6000, p=[0.6, 0.3, 0.1]))
    y = rng.random(6000) < np.array([0.1, 0.3, 0.2])[x] + np.array([0, 0.5, 0.2])[z]
    frame = pl.DataFrame({"x": np.array(list("bca"))[x], "z": np.array(list("pqr"))[z], "y": np.where(y, "yes", "no")})
    result = ask(frame, graph_of("dag", "z --> x", "z --> y", "x --> y"))
    assert {point.at: point.estimate for point in result.levels} == pytest.approx({"c": 0.2, "a": 0.1}, abs=0.03)
    assert "chance that y is yes when x is set to c instead of b" in result.meaning


def test_each_category_of_the_outcome_has_its_own_change():
    rng = np.random.default_rng(1)
    z = rng.integers(2, size=4000)
    x = rng.random(4000) < 0.3 + 0.4 * z
    draw = rng.random(4000)
    y = np.where(draw < 0.3 + 0.2 * x + 0.2 * z, "mid", np.where(draw < 0.9 - 0.1 * x, "low", "top"))
    result = ask(pl.DataFrame({"x": x, "y": y, "z": z}), graph_of("dag", "z --> x", "z --> y", "x --> y"))
    chances = {point.at: point.estimate for point in result.chances}
    assert chances == pytest.approx({"mid": 0.2, "low": -0.3, "top": 0.1}, abs=0.04)
    assert result.estimate == chances["mid"] and "chance that y is mid" in result.meaning
    assert "x,y = top," in causalcli.render(result, "csv").decode()


def test_a_suspected_hidden_cause_still_gives_the_estimate_without_it(data):
    result = ask(data, graph_of("dag", "z --> x", "z --> y", Edge("x", "y", verdict="neither")))
    (case,) = result.cases
    assert (result.identifiable, result.exhaustive, case.assuming) == (False, False, ("no hidden cause",))
    assert case.estimate == pytest.approx(0.5, abs=0.05)


def test_a_cause_that_a_threshold_fixes_has_no_estimate(data):
    result = ask(data.with_columns(x=pl.col("z") > 0.3), graph_of("dag", "z --> x", "z --> y", "x --> y"))
    assert not result.identifiable and "follows from 'z'" in result.why


def test_the_numbers_of_a_context_are_domains():
    rng = np.random.default_rng(2)
    site = rng.integers(40, size=2000)
    shift = 2 * rng.normal(size=40)[site]
    x = shift + rng.normal(size=2000)
    graph = graph_of("dag", "s --> x", "s --> y", "x --> y")
    graph = replace(graph, nodes=(Node("s", "context"), *graph.nodes[1:]))
    assert holds(ask(pl.DataFrame({"s": site, "x": x, "y": shift + rng.normal(size=2000)}), graph), 0, 0.15)


def test_units_of_a_panel_widen_the_interval(data):
    copies = pl.concat([data.head(100).with_row_index("unit")] * 9)
    graph = graph_of("dag", *BACK_DOOR)
    result = ask(copies, graph, panel="unit")
    assert np.ptp(result.interval) == pytest.approx(np.ptp(ask(copies.unique(), graph).interval), rel=0.3)
    assert (result.curve, result.settings.get("varies")) == (None, None)


def test_says_which_rows_it_left_out(data):
    result = ask(data.with_columns(z=pl.when(pl.col("w") < 1).then("z")), graph_of("dag", *BACK_DOOR))
    assert result.rows == (data["w"] < 1).sum()
    assert "gaps in 'z'" in result.warnings[0]


@pytest.mark.parametrize(
    ("options", "naming"),
    [
        ({"cause": None}, "--cause"),
        ({"outcome": "x"}, "Two options name 'x'"),
        ({"outcome": "yy"}, "no column 'yy' for --outcome"),
        ({"cause": "w"}, "The graph has no 'w'"),
        ({"alpha": 0.1}, "--alpha"),
        ({"graph": graph_of("dag", "x --> y", "y --- x")}, "two ways"),
        ({"graph": graph_of("dag", "x --> y", latent="x")}, "latent"),
        ({"graph": graph_of("dag", "x --> y", command="measurement-error")}, "measurement-error"),
        ({"graph": graph_of("dag", "x --> y", model={"selected": True})}, "selected"),
    ],
)
def test_refuses(data, options, naming):
    with pytest.raises(InputError, match=naming):
        ask(data, **{"graph": graph_of("dag", *BACK_DOOR), **options})


@pytest.mark.parametrize(
    ("change", "naming"),
    [
        ({"x": 1}, "constant"),
        ({"y": pl.format("level {}", pl.col("y").rank().cast(int) % 51)}, "51 levels"),
        ({"z": pl.when(pl.int_range(2000) < 4).then("z")}, "Too few rows"),
    ],
)
def test_refuses_columns(data, change, naming):
    with pytest.raises(InputError, match=naming):
        ask(data.with_columns(**change), graph_of("dag", *BACK_DOOR))


@pytest.fixture(scope="module")
def series():
    """x moves m within the step and y a step later, and a weekly cycle moves all. The response sums to 1.6."""
    values = np.random.default_rng(3).normal(size=(1500, 3))
    for now, before in zip(values[1:], values, strict=False):
        now[0] += 0.5 * before[0]
        now[1] += now[0]
        now[2] += 0.8 * before[1]
    values += 3 * np.sin(np.arange(1500) * 2 * np.pi / 7)[:, None]
    return pl.DataFrame(values, schema=["x", "m", "y"]).with_row_index("t").sample(fraction=1, shuffle=True, seed=0)


def lagged(within, **about):
    return graph_of("lagged", Edge("x", "x", lag=1), Edge("m", "y", lag=1), Edge("x", "m", within, 0), **about)


def test_follows_a_nudge_through_a_lagged_graph(series):
    result = ask(series, lagged("-->"))
    assert [point.estimate for point in result.response[:4]] == pytest.approx([0, 0.8, 0.4, 0.2], abs=0.06)
    assert holds(result, 1.6, 0.5)


def test_an_open_edge_within_a_step_gives_cases(series):
    result = ask(series, lagged("---"))
    assert (result.identifiable, result.open_edges) == (False, ("x --- m",))
    assert result.possible == pytest.approx((0, 1.6), abs=0.2)


def test_an_open_edge_that_hardly_matters_leaves_one_answer():
    x, w, noise = np.random.default_rng(0).normal(size=(3, 4000))
    y = np.roll(x + 0.1 * w, 1) + 0.7 * noise
    table = pl.DataFrame({"t": np.arange(4000), "x": x, "w": w + 0.1 * x, "y": y})
    result = ask(table, time="t")
    assert holds(result, 1) and "hardly matter" in result.why


def test_finds_the_lagged_graph_first(series):
    result = ask(series, cause="m")
    assert result.settings["found_by"] == "granger"
    assert holds(result, 0.8)
    assert ask(series, cause="m", time="t") == result


def test_times_alone_make_no_series(data):
    assert ask(data.head(300).select("x", "y").with_row_index("t")).settings["method"] == "adjustment"


def test_a_lasting_response_is_told_by_its_last_step():
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    table = pl.DataFrame({"x": x, "y": np.cumsum(2 * np.roll(x, 1) + noise)})
    result = ask(table, graph_of("lagged", Edge("x", "y", lag=1), Edge("y", "y", lag=1)))
    assert result.response[-1].estimate == pytest.approx(2, abs=0.2)
    assert f"on y: still {result.response[-1].estimate:.2f} " in causalcli.render(result, "table").decode()


def test_a_very_long_lag_is_reached(series):
    late = series.sort("t").with_columns(y=pl.col("y") + 2 * pl.col("x").shift(140))
    result = ask(late, graph_of("lagged", Edge("x", "y", lag=140)))
    assert result.estimate == result.response[140].estimate == pytest.approx(2, abs=0.15)


def test_no_path_in_time(series):
    assert ask(series, lagged("-->"), cause="y", outcome="x").interval == (0, 0)


def test_every_kind_of_answer_is_shown_and_drawn(data, series):
    for result in (
        ask(data.with_columns(y=pl.col("x") ** 2 + pl.col("z")), graph_of("dag", "x --> y"), plot=True),
        ask(data, graph_of("cpdag", Edge("x", "y", "---", verdict="neither")), plot=True),
        ask(series, lagged("---"), plot=True),
    ):
        assert causalcli.render(result, "table").startswith(b"Effect of x on y")
        rows = list(csv.DictReader(io.StringIO(causalcli.render(result, "csv").decode())))
        assert {float(row["estimate"]) for row in rows if row["estimate"] and not row["at"]} == {
            float(f"{value:.6g}") for value in result.possible
        }
        assert b"Effect of x on y" in draw(result.picture, "svg")


def test_an_unknown_estimate_is_written_as_null(data, tmp_path):
    (tmp_path / "graph.csv").write_text("x --- y\n")
    words = ("effect", "-", "--graph", tmp_path / "graph.csv", "--cause", "x", "--outcome", "y")
    written = call(*words, stdin=data.write_csv().encode()).json
    assert [written[key] for key in ("identifiable", "estimate", "interval", "adjustment")] == [False, None, None, None]


CONFOUNDED = graph_of("dag", "z --> x", "z --> y", "x --> y")


@pytest.mark.parametrize("size", [2, 4, 20])
@pytest.mark.parametrize("spelt", [str, int])
def test_every_level_of_a_confounder_is_adjusted_for(size, spelt):
    level, *noise = np.random.default_rng(0).normal(size=(3, 600))
    z = np.random.default_rng(1).permutation(600) // size
    x = level[z] + noise[0]
    table = pl.DataFrame(
        {"x": x, "y": 2 * x + 2 * level[z] + noise[1], "z": [f"k{k}" for k in z] if spelt is str else z}
    )
    assert holds(ask(table, CONFOUNDED), 2)


def test_the_effect_is_averaged_over_categories_too_small_for_one_each():
    rng = np.random.default_rng(0)
    z = np.arange(3000) % 150
    x = rng.random(3000) < np.where(z < 75, 0.05, 0.5)
    table = pl.DataFrame({"x": x, "y": np.where(z < 75, 1, 3) * x + rng.normal(size=3000), "z": [f"k{k}" for k in z]})
    assert ask(table, CONFOUNDED).estimate == pytest.approx(2, abs=0.35)  # A plain regression gives 2.7.


def test_a_cause_set_for_whole_clusters_gets_an_interval_over_them():
    rng = np.random.default_rng(0)
    z, x, shared = np.repeat(rng.normal(size=(3, 60)), 10, axis=1)
    result = ask(pl.DataFrame({"x": x, "y": 2 * x + z + shared + 0.3 * rng.normal(size=600), "z": z}), CONFOUNDED)
    assert holds(result, 2, width=1.5)
    assert (result.settings["clustered_by"] in "xz", result.curve) == (True, None)


def test_one_treated_row_gives_no_interval(data):
    with pytest.raises(InputError, match="needs 5 rows, and the data has 1"):
        ask(data.with_columns(x=(pl.int_range(pl.len()) == 0).cast(float)), CONFOUNDED)


def test_rounding_is_no_curve(data):
    result = ask(data.with_columns(y=2 * pl.col("x") + pl.col("z")), CONFOUNDED)
    assert (result.estimate, result.curve, result.warnings) == (pytest.approx(2), None, ())


def test_a_response_to_words_says_which_is_the_higher():
    rng = np.random.default_rng(0)
    on = rng.random(500) < 0.3
    table = pl.DataFrame({"x": np.where(on, "on", "off"), "y": 2 * np.roll(on, 1) + rng.normal(size=500)})
    result = ask(table, graph_of("lagged", Edge("x", "y", "-->", 1)))
    assert holds(result, 2, width=0.5)
    assert "x (from 0 for off to 1 for on) is raised" in result.meaning


def test_says_why_the_search_could_not_use_a_column(series):
    with pytest.raises(InputError, match=r"could not use 'x'\. Set aside 'x' \(more than two categories\)"):
        causalcli.effect(series.with_columns(x=pl.format("k{}", pl.col("t") % 3)), cause="x", outcome="y", time="t")
