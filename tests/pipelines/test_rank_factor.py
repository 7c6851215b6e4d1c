import numpy as np
import pandas as pd
import pytest

import causalcli
from causalcli.commands.rank_factor.pipeline import factor_names
from causalcli.errors import InputError
from causalcli.results import Knowledge
from tests.commands import call
from tests.questionnaires import correlated, measured, rated

SCALES = {name: [f"{name}{k}" for k in (1, 2, 3)] for name in ("Sleep", "Work", "Mood")}
WORDS = ["never", "seldom", "sometimes", "often", "always"]


@pytest.fixture(scope="module")
def survey():
    """Sleep --> Mood <-- Work."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(1500, 3)) @ [[1, 0, 0.8], [0, 1, -0.7], [0, 0, 1]]
    return pd.DataFrame(measured(rng, factors), columns=[item for items in SCALES.values() for item in items])


def edges(graph):
    return sorted((edge.source, edge.type, edge.target, edge.sign) for edge in graph.edges)


COLLIDER = [("Sleep", "o->", "Mood", 1), ("Work", "o->", "Mood", -1)]


@pytest.mark.parametrize("options", [{}, {"method": "fci"}, {"clusters": SCALES}, {"alpha": 0.001, "depth": 1}])
def test_factors_are_named_measured_and_linked(survey, options):
    graph = causalcli.rank_factor(survey, **options)
    assert edges(graph) == COLLIDER
    assert {node.id: node.extra["indicators"] for node in graph.nodes} == SCALES
    assert np.sign(list(graph.nodes[0].extra["loadings"].values())).tolist() == [1, 1, -1]
    assert [node.extra["selected"] for node in graph.nodes] == [None] * 3
    assert not graph.model["fit"]["misfits"]
    assert not graph.warnings


def test_order_and_units_change_nothing(survey):
    graph, other = map(causalcli.rank_factor, (survey, survey.iloc[::-1, ::-1] * np.arange(1, 10) + 7))
    assert edges(other) == COLLIDER
    assert other.nodes[-1].extra["loadings"] == pytest.approx(graph.nodes[0].extra["loadings"], abs=1e-6)


def test_an_export_with_words_gaps_and_other_columns(survey, tmp_path):
    rng = np.random.default_rng(1)
    answers = np.array([*WORDS, "no answer"])[
        np.where(rng.random(survey.shape) < 0.05, 5, rated(survey.to_numpy(), rng.uniform(-1, 1, 9)).astype(int) - 1)
    ]
    export = pd.DataFrame(answers, columns=survey.columns).assign(
        age=rng.choice([-99, *range(18, 80)], 1500),
        minutes=rng.exponential(size=1500),
        team=rng.choice(list("abc"), 1500),
        comment=[f"text {k}" for k in range(1500)],
    )
    questions = pd.DataFrame([[f"Tell us about {name}" for name in export]], columns=export.columns)
    pd.concat([questions, export]).to_csv(tmp_path / "export.csv", index=False)
    graph = causalcli.rank_factor(tmp_path / "export.csv", levels=["<".join(WORDS)], missing=["no answer"])
    assert (edges(graph), graph.rows) == (COLLIDER, 1500)
    assert list(graph.model["unassigned"]) == ["age", "minutes", "team", "comment"]
    with pytest.raises(InputError, match="--levels"):
        causalcli.rank_factor(tmp_path / "export.csv")


@pytest.fixture(scope="module")
def answers(survey):
    return pd.DataFrame(rated(survey.to_numpy()), columns=survey.columns)


def extra_columns(answers):
    rng = np.random.default_rng(4)
    sums = {f"SC{k}": answers[items].sum(axis=1) for k, items in enumerate(SCALES.values())}
    pace = rng.normal(size=1500)
    return {
        "follows from other items": sums | {"SC3": answers.Mood1 + answers.Mood2, "Work3r": 6 - answers.Work3},
        "not on a rating scale": {f"{item}_E": np.exp(pace + rng.normal(size=1500)) for item in answers},
        "too few answers": {"Mood4": rng.integers(1, 6, 1500) + np.where(np.arange(1500) < 30, 0, np.nan)},
        "constant": {"agreed": 1},
        "time": {"sent": pd.date_range("2020", periods=1500, freq="h")},
    }


def test_other_columns_are_set_aside_with_their_reason_and_change_nothing(answers):
    plain = causalcli.rank_factor(answers)
    for reason, columns in extra_columns(answers).items():
        graph = causalcli.rank_factor(answers.assign(**columns))
        assert graph.model["unassigned"] == dict.fromkeys(columns, reason)
        assert (graph.nodes, edges(graph)) == (plain.nodes, COLLIDER)


def test_factors_that_were_never_asked_together_are_not_called_independent(answers):
    split = answers.copy()
    split.iloc[:750, :3] = split.iloc[750:, 3:6] = np.nan
    assert edges(causalcli.rank_factor(split)) == [("Sleep", "o-o", "Mood", 1)]


def test_rows_ticked_straight_down_are_left_out_but_not_those_at_the_floor(answers):
    ticked = answers.assign(attention=4.0)
    ticked.iloc[:90] = np.resize([0, 1, 5], 90)[:, None] * np.ones(10)
    graph = causalcli.rank_factor(ticked)
    assert (graph.rows, edges(graph)) == (1410, COLLIDER)
    assert graph.model["unassigned"] == {"attention": "constant"}
    rng = np.random.default_rng(5)
    symptoms = rated(2 * rng.normal(size=(1500, 1)) + rng.normal(size=(1500, 9)), -1.5)
    assert (symptoms == 1).all(axis=1).mean() > 0.2
    assert causalcli.rank_factor(symptoms).rows == 1500


def test_ratings_are_ratings_in_any_units(answers):
    assert causalcli.rank_factor(answers / 4).nodes == causalcli.rank_factor(answers).nodes


def codes(graph):
    return [warning.code for warning in graph.warnings]


@pytest.mark.parametrize("keys", [[1, 1, 1, -1], [1, 1, -1, -1]])
def test_people_who_agree_with_everything_link_no_factors(keys):
    rng = np.random.default_rng(7)
    traits = np.repeat(rng.normal(size=(1500, 4)), 4, axis=1) * np.tile(keys, 4)
    graph = causalcli.rank_factor(rated(traits + 0.7 * rng.normal(size=(1500, 16)) + 0.5 * rng.normal(size=(1500, 1))))
    assert ([len(node.extra["indicators"]) for node in graph.nodes], graph.edges) == ([4] * 4, ())
    assert codes(graph) == ["acquiescence"]


@pytest.mark.parametrize("shared", [0, 0.3])
def test_people_who_miss_reversed_items_split_no_scale(shared):
    rng = np.random.default_rng(8)
    given = rated(np.repeat(correlated(rng, 1000, 3, shared), 6, axis=1) + 0.8 * rng.normal(size=(1000, 18)), 0.7)
    graph = causalcli.rank_factor(np.where((np.arange(18) % 6 > 3) & (rng.random((1000, 1)) > 0.1), 6 - given, given))
    assert ([len(node.extra["indicators"]) for node in graph.nodes], len(graph.edges)) == ([6] * 3, 3 * bool(shared))
    assert graph.warnings[codes(graph).index("misread-items")].values["share"] == pytest.approx(0.1, abs=0.03)


def test_two_given_scales_of_one_factor_are_named(survey):
    rng = np.random.default_rng(9)
    values = pd.DataFrame(measured(rng, correlated(rng, 800, 2)[:, [0, 0, 1]]), columns=survey.columns)
    [warning] = causalcli.rank_factor(values, clusters=SCALES).warnings
    assert (warning.code, set(warning.columns)) == ("same-factor", {"Sleep", "Work"})


def test_the_reason_says_which_way_each_factor_points(survey):
    assert "Mood rises with Mood1, Mood2" in causalcli.rank_factor(survey).settings["reason"]


@pytest.mark.parametrize("options", [{}, {"clusters": SCALES}, {"cluster": "person_id"}])
def test_many_rows_a_person_link_no_factors(survey, options):
    rng, person = np.random.default_rng(10), np.repeat(np.arange(30), 40)
    values = measured(rng, 2 * rng.normal(size=(30, 3))[person] + rng.normal(size=(1200, 3)), noise=0.4)
    graph = causalcli.rank_factor(pd.DataFrame(values, columns=survey.columns).assign(person_id=person), **options)
    assert (len(graph.nodes), graph.edges) == (3, ())
    assert "clustered" in codes(graph)


def test_a_given_item_that_measures_nothing_is_named(survey):
    noisy = survey.assign(z=np.random.default_rng(6).normal(size=1500))
    assert "'z'" in causalcli.rank_factor(noisy, clusters=SCALES | {"Work": [*SCALES["Work"], "z"]}).warnings[0]


def test_nonlinear_links_are_no_factors():
    with pytest.raises(InputError, match="no factor structure"):
        causalcli.rank_factor(causalcli.simulate("nonlinear", variables=10, rows=2000, seed=0)[0])


def test_a_code_near_the_scale_is_refused_until_declared(survey):
    coded = pd.DataFrame(rated(survey.to_numpy()), columns=survey.columns)
    coded.iloc[::30, :4] = 9
    coded.iloc[1::30, :4] = 7
    with pytest.raises(InputError, match="--missing=7,9"):
        causalcli.rank_factor(coded)
    assert edges(causalcli.rank_factor(coded, missing=["7", "9"])) == COLLIDER


def test_an_item_under_two_factors_is_left_out_and_wrong_clusters_misfit(survey):
    graph = causalcli.rank_factor(survey, clusters=SCALES | {"Work": [*SCALES["Work"], "Mood1"]})
    assert graph.model["unassigned"] == {"Mood1": "loads on both Mood and Work"}
    graph = causalcli.rank_factor(survey, clusters={"A": SCALES["Sleep"] + SCALES["Mood"], "B": SCALES["Work"]})
    assert graph.model["fit"]["misfits"]
    assert "does not fit" in graph.warnings[0]


@pytest.mark.parametrize("method", ["auto", "fci"])
def test_knowledge_binds(survey, method):
    def found(**known):
        return causalcli.rank_factor(survey, method=method, knowledge=Knowledge(**known))

    assert ("Sleep", "-->", "Work") in [edge[:3] for edge in edges(found(required=(("Sleep", "Work"),)))]
    assert "disagrees with the knowledge" in found(required=(("Sleep", "Work"),)).warnings[-1]
    assert not found(required=(("Sleep", "Mood"),)).warnings
    graph = found(tiers=(("Mood",), ("Sleep", "Work")))
    assert not any(edge.target == "Mood" and edge.type == "-->" for edge in graph.edges)
    assert all(edge.type != "o->" for edge in graph.edges if edge.target == "Mood")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clusters": SCALES | {"Work": ["Work1"]}}, "at least two usable items.*orient"),
        ({"clusters": SCALES | {"Work": ["Work1", "Wrok2"]}}, "Did you mean 'Work2'"),
        ({"clusters": {"A": ["Sleep1", "Work1"], "B": ["Sleep2", "Work3"], "C": []}}, "'C' has fewer"),
        ({"columns": ["Sleep1", "Sleep2"]}, "at least three items.*orient"),
        ({"columns": ["Sleep1", "Work1", "Work2"]}, "no factor structure.*orient"),
        ({"knowledge": Knowledge(required=(("Sleep1", "Mood"),))}, "about the factors"),
    ],
)
def test_refusals(survey, options, message):
    with pytest.raises(InputError, match=message):
        causalcli.rank_factor(survey, **options)


def test_one_factor_is_a_graph_of_one_node(survey):
    graph = causalcli.rank_factor(survey[SCALES["Mood"]])
    assert ([node.id for node in graph.nodes], graph.edges) == (["Mood"], ())


def test_factor_names():
    clusters = [["E1", "E2r", "N7"], ["job_pay", "job_boss"], ["q10", "q11"], ["q2", "q3"], ["age1", "age2"]]
    assert factor_names(clusters, taken=["age"]) == ["E", "job", "F5", "F4", "age*"]
    assert factor_names([["A[SQ001]", "A[SQ002]"], ["Why? [pay]", "Why? [boss]"]], taken=[]) == ["A", "Why?"]


def test_the_table_and_the_drawing_show_the_items(survey):
    rows = survey.to_csv(index=False).encode()
    table = call("rank-factor", "-", "-f", "table", stdin=rows).out.decode()
    assert "Sleep3 -0." in table
    assert "selected on any factor is unknown" in table
    plain, drawn = (call("rank-factor", "-", "-f", "dot", *more, stdin=rows).out for more in ([], ["--items"]))
    assert b"ellipse" in plain
    assert b"Sleep1" not in plain
    assert b'"Sleep" -> "Sleep1"' in drawn


def test_the_simulated_truth_is_found_under_selection():
    rows, truth = causalcli.simulate("factors", variables=15, rows=20_000, seed=1)
    graph = causalcli.rank_factor(rows)
    found, true = ({frozenset((edge.source, edge.target)) for edge in each.edges} for each in (graph, truth))
    assert 2 * len(found & true) / (len(found) + len(true)) > 0.9
    marked, selected = ({node.id for node in each.nodes if node.extra["selected"]} for each in (graph, truth))
    assert len(marked) >= 4
    assert marked <= selected


def test_the_rank_test_finds_the_rank(survey):
    def p_value(x, y, rank, **options):
        return causalcli.test(survey, x.split(), y.split(), rank=rank, **options).p_value

    assert p_value("Sleep1 Sleep2", "Mood1 Mood2", 1) > 0.01
    assert p_value("Sleep1 Sleep2", "Mood1 Mood2", 0, test="rank") < 1e-9
    assert p_value("Sleep1 Mood1", "Sleep2 Mood2", 1) < 1e-9
    shared = p_value("Sleep1 Mood1", "Work1 Mood1", 1)
    assert shared == pytest.approx(p_value("Sleep1", "Work1", 0, given=["Mood1"]))
    with pytest.raises(InputError, match="always holds"):
        p_value("Sleep1 Sleep2", "Mood1 Mood2", 2)


def test_ratings_skewed_both_ways_keep_their_rank():
    rng = np.random.default_rng(2)
    answers = rated(1.3 * rng.normal(size=(20_000, 1)) + rng.normal(size=(20_000, 4)), [1.2, -1.2, 1.2, -1.2])
    plain, allowed = (causalcli.test(answers, ["x1", "x2"], ["x3", "x4"], rank=1, test=t) for t in ("fisherz", "auto"))
    assert plain.p_value < 1e-6
    assert allowed.p_value > 0.01
