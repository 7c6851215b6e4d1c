import numpy as np
import pytest

from causalcli.commands.test import IndependenceOptions
from causalcli.commands.test.pipeline import independence
from causalcli.errors import InputError
from causalcli.options import TESTS
from causalcli.stats import kernels as kernel_test
from causalcli.table import Column, Table
from tests.categories import noisy_copy


def run(columns, x="x", y="y", given=(), **settings):
    table = Table.of(np.column_stack(list(columns.values())).astype(float), map(Column, columns))
    return independence(table, IndependenceOptions(x=x, y=y, given=given, **settings), np.random.default_rng(0))


@pytest.fixture
def nonlinear():
    z, a, b = np.random.default_rng(0).normal(size=(3, 400))
    return {"z": z, "y": np.abs(z) + a / 2, "x": np.cos(z) + b / 3, "flat": np.full(400, 0.1)}


@pytest.fixture
def coded():
    rng = np.random.default_rng(0)
    z = rng.integers(0, 2, 600)
    return {"x": noisy_copy(rng, z, 2), "y": noisy_copy(rng, z, 2), "z": z}


def test_the_default_is_valid_where_a_line_is_not(nonlinear):
    result = run(nonlinear, given=("z",))
    assert (result.settings["test"], result.rows, result.warnings) == ("kernel", 400, ())
    assert "curves" in result.settings["reason"]
    assert result.p_value > 0.01 > run(nonlinear, given=("z",), test="fisherz").p_value


def test_the_default_counts_categories(coded):
    assert run(coded).settings["test"] == "chisq"


@pytest.mark.parametrize("name", TESTS)
def test_every_test_tells_a_common_cause(coded, name):
    assert run(coded, test=name).p_value < 1e-6 < 0.01 < run(coded, given=("z",), test=name).p_value


def test_the_order_of_the_names_changes_nothing(nonlinear):
    assert run(nonlinear, given=("z",)).p_value == pytest.approx(run(nonlinear, x="y", y="x", given=("z",)).p_value)


def test_gaps_and_samples_are_reported(nonlinear, monkeypatch):
    nonlinear["x"][:50] = np.nan
    result = run(nonlinear)
    assert result.rows == 350
    assert result.warnings == ("50 of 400 rows have a gap in 'x'; the test left those rows out.",)
    monkeypatch.setattr(kernel_test, "KCI_ROWS", 100)
    assert "a sample of 100 of the 400" in run(nonlinear, x="z").warnings[0]


@pytest.mark.parametrize("name", ["fisherz", "mixed"])
def test_copies_of_a_given_column_are_not_linked(nonlinear, name):
    result = run(nonlinear | {"x": 2 * nonlinear["z"], "y": -nonlinear["z"]}, given=("z",), test=name)
    assert result.p_value == 1
    assert "too little variation" in result.warnings[0]


def test_a_set_that_leaves_nothing_to_test_is_pointed_out(nonlinear):
    result = run(nonlinear | {"x": 2 * nonlinear["z"]}, given=("z",))
    assert result.p_value == 1
    assert "too little variation" in result.warnings[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "w"}, "no column 'w'"),
        ({"y": "x"}, "'x' is named twice"),
        ({"given": ("z", "z")}, "'z' is named twice"),
        ({"x": "flat"}, r"'flat' \(constant\). Choose"),
        ({"given": ("flat",)}, r"'flat' \(constant\). Leave"),
        ({"test": "chisq"}, "numbers in 'x', 'y'"),
    ],
)
def test_refusals_name_the_cause(nonlinear, options, message):
    with pytest.raises(InputError, match=message):
        run(nonlinear, **options)


def test_a_pair_never_seen_together_is_refused(nonlinear):
    nonlinear["x"][:200] = nonlinear["y"][200:] = np.nan
    with pytest.raises(InputError, match="'x', 'y' needs 8 complete rows, and the data has 0"):
        run(nonlinear)


def slow_series(rng, rows=600):
    series = rng.normal(size=(rows, 2))
    for step in range(1, rows):
        series[step] += 0.9 * series[step - 1]
    return {"x": series[:, 0], "y": series[:, 1], "t": np.arange(rows)}


@pytest.mark.parametrize("name", ["fisherz", "kernel"])
def test_the_time_keeps_slow_series_from_seeming_linked(name):
    rng = np.random.default_rng(0)
    pairs = [slow_series(rng) for _ in range(30)]
    assert sum(run({**pair, "t": 0 * pair["t"]}, test=name, cluster="").p_value < 0.05 for pair in pairs) > 12
    assert sum(run(pair, test=name, time="t").p_value < 0.05 for pair in pairs) <= 4
    assert run(pairs[0] | {"y": pairs[0]["x"] + pairs[0]["y"] / 2}, test=name, time="t").p_value < 0.01


def test_rows_that_repeat_one_another_are_pointed_out():
    pair = slow_series(np.random.default_rng(0))
    assert run({"x": pair["x"], "y": pair["y"]}).warnings[0].code == "autocorrelated-as-filed"
    assert run(pair).warnings[0].code == run(pair, time="t").warnings[0].code == "autocorrelated"
    with pytest.raises(InputError, match="--time too"):
        run(pair, panel="t")
