"""Tables with nothing in them give no link, and the same faults laid over real links lose none."""

import numpy as np
import polars as pl
import pytest

import causalcli
from benchmarks.false_findings import TABLES, frame, memory

UNITS = np.repeat(np.arange(40), 15)
STEPS = np.arange(600)[:, None]


def links(graph):
    return {frozenset((edge.source, edge.target)) for edge in graph.edges}


def pairs(*names):
    return {frozenset(name.split()) for name in names}


def codes(result):
    return {getattr(warning, "code", None) for warning in result.warnings}


def chain(rng, noise=None):
    values = rng.normal(size=(600, 4)) if noise is None else noise
    values[:, 1] += 0.7 * values[:, 0]
    values[:, 2] -= 0.7 * values[:, 1]
    return values


@pytest.mark.parametrize("kind", [kind for kind in TABLES if kind != "more columns than rows"])
def test_a_table_with_nothing_in_it_seldom_gives_a_link(kind):
    graphs = [causalcli.skeleton(TABLES[kind](np.random.default_rng(seed))) for seed in range(4)]
    assert sum(any(e.source[0] == e.target[0] == "x" for e in graph.edges) for graph in graphs) <= 1


FAULTS = {
    "copies": lambda rng: frame(chain(rng).repeat(3, axis=0)),
    "clustered": lambda rng: frame(chain(rng) + 2 * rng.normal(size=(40, 4))[UNITS], patient_id=UNITS),
    "autocorrelated": lambda rng: frame(chain(rng) + np.sin(STEPS / 30) + STEPS / 200, day=STEPS[:, 0]),
    "autocorrelated-as-filed": lambda rng: frame(chain(rng).cumsum(axis=0)),
    "wild-rows": lambda rng: frame(chain(rng) + rng.normal(9, 3, (600, 4)) * (rng.random((600, 1)) < 0.03)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_true_links_and_their_weights_survive(fault):
    graph = causalcli.orient(FAULTS[fault](np.random.default_rng(0)), tiers="x0 < x1 < x2")
    assert fault in codes(graph)
    assert links(graph) == pairs("x0 x1", "x1 x2")
    assert sorted(edge.weight for edge in graph.edges) == pytest.approx([-0.7, 0.7], abs=0.12)


@pytest.mark.parametrize("fault", FAULTS)
def test_halves_keep_the_true_links_and_add_no_stable_one(fault):
    graph = causalcli.skeleton(FAULTS[fault](np.random.default_rng(1)), bootstrap=10, jobs=1)
    stable = {frozenset((c["source"], c["target"])) for c in graph.model["candidates"] if c["stability"] > 0.3}
    assert stable == pairs("x0 x1", "x1 x2")


@pytest.mark.parametrize("fault", ["copies", "clustered", "autocorrelated", "autocorrelated-as-filed"])
def test_the_test_command_is_calibrated_and_has_power(fault):
    tables = [FAULTS[fault](np.random.default_rng(seed)) for seed in range(20)]
    assert sum(causalcli.test(table, "x0", "x2", given=["x1"]).p_value < 0.05 for table in tables) <= 3
    assert causalcli.test(tables[0], "x0", "x1").p_value < 1e-6


def test_a_cause_that_is_fixed_within_units_keeps_its_link():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(600, 3)) + 0.7 * rng.normal(size=(40, 3))[UNITS]
    values[:, 0] += 2 * (UNITS % 2)
    assert links(causalcli.skeleton(frame(values, arm=UNITS % 2, patient_id=UNITS))) == pairs("arm x0")


def test_a_slow_cause_with_a_quick_error_keeps_its_link():
    rng = np.random.default_rng(0)
    walk = memory(rng, 1000, 1, 1)
    assert links(causalcli.skeleton(frame(np.c_[walk, walk + rng.normal(0, 5, (1000, 1))]))) == pairs("x0 x1")


def test_the_order_of_dependent_rows_changes_nothing_where_the_table_shows_their_place():
    for fault in ("copies", "clustered", "autocorrelated"):
        table = FAULTS[fault](np.random.default_rng(2))
        shuffled = causalcli.skeleton(table.sample(fraction=1, shuffle=True, seed=0))
        assert [e.strength for e in shuffled.edges] == pytest.approx(
            [e.strength for e in causalcli.skeleton(table).edges]
        )


@pytest.mark.parametrize("keys", [["x0"], ["kind", "x1"], ["kind", "rounded"]])
def test_sorting_by_columns_is_not_time(keys):
    values = chain(np.random.default_rng(0))
    table = frame(values, kind=np.where(values[:, 2] > 0, "a", "b"), rounded=np.round(values[:, 0] + values[:, 3]))
    assert "autocorrelated-as-filed" not in codes(causalcli.skeleton(table.sort(keys)))


def test_sparse_columns_that_share_many_rows_are_linked_and_one_row_is_not_enough():
    rng = np.random.default_rng(0)
    values = rng.lognormal(size=(1000, 4)) * (rng.random((1000, 4)) < [0.08, 0.02, 0.02, 0.02])
    values[:, 1] += values[:, 0] * rng.lognormal(0, 0.3, 1000)
    values[0, 2:] = 50
    assert links(causalcli.skeleton(frame(values))) == pairs("x0 x1")


@pytest.fixture
def body():
    rng = np.random.default_rng(0)
    height = rng.normal(1.7, 0.1, 800)
    weight = 75 + 60 * (height - 1.7) + rng.normal(0, 10, 800)
    male, age = rng.integers(2, size=800), rng.integers(18, 80, 800)
    columns = {"height": height.round(2), "weight": weight.round(1), "age": age, "male": male}
    return pl.DataFrame(columns | {"pressure": weight + age + rng.normal(0, 15, 800)})


HEIGHT, WEIGHT, AGE, MALE = map(pl.col, ("height", "weight", "age", "male"))


@pytest.mark.parametrize(
    "formula",
    [
        (WEIGHT / HEIGHT**2).round(1),
        WEIGHT / HEIGHT**2,
        WEIGHT / AGE,
        WEIGHT * AGE,
        AGE**2,
        (AGE - 45) ** 2 / 100,
        AGE.sqrt(),
        WEIGHT.log().round(3),
        AGE.log1p(),
        (WEIGHT * 2.2046).round(),
        AGE * MALE,
    ],
    ids=str,
)
def test_a_computed_column_is_set_aside_and_its_parts_keep_their_links(body, formula):
    graph = causalcli.skeleton(body.with_columns(new=formula))
    assert [node.id for node in graph.nodes] == body.columns
    assert links(graph) == pairs("height weight", "weight pressure", "age pressure")


def test_a_close_law_with_noise_is_no_formula(body):
    noise = np.random.default_rng(1).lognormal(0, 0.02, len(body))
    assert "derived" not in codes(causalcli.skeleton(body.with_columns(new=WEIGHT * AGE * noise)))


@pytest.mark.parametrize("first", [0, 1])
def test_one_hot_columns_are_one_variable_with_their_knowledge_and_stability(first):
    rng = np.random.default_rng(0)
    group, noise = rng.integers(4, size=800), rng.normal(size=(800, 2))
    dummies = {f"region_{k}": 1 * (group == k) for k in range(first, 4)}
    table = pl.DataFrame(dummies | {"age": noise[:, 0], "spend": 2 * (group == 2) + noise.sum(axis=1)})
    graph = causalcli.orient(table, tiers="region_1,region_2,age < spend", bootstrap=4, jobs=1)
    assert {(e.source, e.type, e.target, e.extra["stability"]) for e in graph.edges} == {
        (cause, "-->", "spend", 1) for cause in ("region", "age")
    }


def test_choosing_columns_hides_neither_the_units_nor_a_formula(body):
    table = FAULTS["clustered"](np.random.default_rng(0)).with_columns(day=STEPS[:, 0], site=STEPS[:, 0] % 7, age=1)
    graph = causalcli.skeleton(table, columns=["x0", "x1", "x2"], bootstrap=2, jobs=1)
    assert (links(graph), codes(graph)) == (pairs("x0 x1", "x1 x2"), {"clustered", "few-resamples"})
    assert len(graph.nodes) == 3
    table = body.with_columns(bmi=WEIGHT / HEIGHT**2)
    assert "derived" in codes(causalcli.skeleton(table, columns=table.columns))


def test_a_category_named_after_one_indicator_can_be_given_back_in_a_graph():
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=600)
    colours = {name: 1 * (group == k) for k, name in enumerate(("blue", "green", "red"))}
    table = pl.DataFrame(colours | {"price": (group == 2) + rng.normal(size=600)})
    assert links(causalcli.orient(table, graph=causalcli.skeleton(table))) == pairs("blue price")


@pytest.mark.parametrize(("gate", "share"), [(np.bitwise_and, 0.5), (np.bitwise_or, 0.02)])
def test_a_logical_gate_is_a_mechanism(gate, share):
    rng = np.random.default_rng(0)
    a, b = 1 * (rng.random((2, 9000)) < share)
    table = pl.DataFrame({"a": a, "b": b, "gate": gate(a, b), "y": gate(a, b) + rng.normal(size=9000)})
    assert "derived" not in codes(causalcli.skeleton(table))


def test_the_steps_of_a_design_are_no_rounding():
    a, b = np.mgrid[0:1:30j, 1:3:30j].reshape(2, -1)
    table = pl.DataFrame({"a": a, "b": b, "y": 3 * a + b + np.random.default_rng(0).normal(0, 0.01, 900)})
    assert "derived" not in codes(causalcli.skeleton(table))


def test_the_rows_of_those_who_bought_nothing_are_no_copies():
    rng = np.random.default_rng(0)
    spent = rng.lognormal(size=(600, 4)) * (rng.random((600, 1)) < 0.6)
    assert "copies" not in codes(causalcli.skeleton(pl.DataFrame(spent)))


@pytest.mark.parametrize("seed", [9, 19])
def test_lingam_rests_no_link_on_a_handful_of_rows(seed):
    rng = np.random.default_rng([17, seed])
    sparse = rng.lognormal(size=(600, 6)) * (rng.random((600, 6)) < 0.03)
    assert not causalcli.orient(pl.DataFrame(sparse), method="lingam").edges


def test_the_year_of_a_panel_stays_its_time_when_the_units_are_named():
    values = pl.DataFrame(np.random.default_rng(0).normal(size=(600, 3)))
    table = values.with_columns(firm=pl.Series([f"f{k // 30}" for k in range(600)]), year=1990 + np.arange(600) % 30)
    assert [node.id for node in causalcli.skeleton(table, cluster="firm").nodes] == values.columns


def test_the_kernel_test_finds_nothing_beyond_long_tailed_causes():
    def alarm(rng):
        causes, noise = rng.lognormal(0, 1.5, (2, 200)), rng.normal(0, 0.3, (2, 200))
        table = pl.DataFrame(dict(zip("abxy", [*causes, *(causes.sum(axis=0) + noise)], strict=True)))
        return causalcli.test(table, "x", "y", given=["a", "b"], test="kernel").p_value < 0.05

    assert sum(alarm(np.random.default_rng(seed)) for seed in range(40)) <= 5


@pytest.mark.parametrize("seed", [2, 16, 31, 33])
def test_the_drifting_spread_of_prices_is_no_link(seed):
    steps = np.random.default_rng([17, seed]).normal(size=(600, 6))
    assert not causalcli.orient(pl.DataFrame(np.exp(0.05 * steps.cumsum(axis=0)))).edges
