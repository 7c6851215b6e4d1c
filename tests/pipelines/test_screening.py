import numpy as np
import polars as pl
import pytest

from causalcli.errors import InputError
from causalcli.io.tables import ReadOptions, read_table
from causalcli.limits import TABLE_COLUMNS
from causalcli.prepare.prepared import prepare
from causalcli.prepare.screening import Screened
from causalcli.table import Table

ROWS = 400
COUNT = np.arange(1, ROWS + 1)
NOISE = np.random.default_rng(0).normal(size=(3, ROWS))


def screen(table, **options):
    return Screened.of(table, **options).table


def variables(table):
    return Screened(table=table).variables


def screened(columns, /, beside=2, **options):
    """Some columns beside real numbers. Shuffled rows must give the same verdicts."""
    frame = pl.DataFrame(dict(zip("ab", NOISE[:beside], strict=False)) | columns)
    table = screen(read_table(frame, ReadOptions(**options)))
    shuffled = screen(read_table(frame.sample(fraction=1, shuffle=True, seed=0), ReadOptions(**options)))
    assert (table.columns, table.warnings) == (shuffled.columns, shuffled.warnings)
    return table


def kinds(table):
    return {column.kind for column in table.columns}


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("Unnamed: 0", COUNT * 3, "index or id"),
        ("patientId", COUNT // 4, "index or id"),
        ("Obs", COUNT, "index or id"),
        ("note", [f"s{k}" for k in COUNT], "labels or free text"),
        ("batch", [0.3, 0.1 + 0.2] * (ROWS // 2), "constant"),
        ("site", ["north"] * ROWS, "constant"),
        ("spare", np.full(ROWS, np.nan), "empty"),
    ],
)
def test_what_is_no_variable_is_set_aside(name, cells, reason):
    table = screened({name: cells})
    assert (table.names, table.warnings) == (["a", "b"], (f"Set aside {name!r} ({reason}).",))


@pytest.mark.parametrize(
    ("name", "cells"),
    [("dose", COUNT), ("index", NOISE[2]), ("time", np.exp(NOISE[2])), ("revenue", 1e9 + 1e7 * NOISE[2])],
)
def test_real_variables_stay(name, cells):
    table = screened({name: cells})
    assert (table.names, kinds(table), table.warnings) == (["a", "b", name], {"number"}, ())


@pytest.mark.parametrize("name", ["x", "year"])
def test_a_counter_stays_when_it_is_one_of_two_columns(name):
    assert variables(screened({name: COUNT}, beside=1)).names == ["a", name]


def test_requested_columns_stay():
    columns = {"id": COUNT, "day": COUNT.astype("datetime64[D]")}
    table = variables(screened(columns, columns=("a", "id", "day")))
    assert (table.names, kinds(table)) == (["a", "id", "day"], {"number"})


@pytest.mark.parametrize(
    ("name", "cells", "first"),
    [
        ("year", COUNT + 1600, 1601),
        ("created_at", 1_700_000_000_000 + 1000 * COUNT**2, 1_700_000_001),
        ("when", 1_700_000_000 + 60 * COUNT, 1_700_000_060),
        ("date", 25_569 + COUNT, 86_400),
        ("date", 19_700_102 + COUNT % 20, 2 * 86_400),
    ],
)
def test_stamps_and_counters_are_times(name, cells, first):
    table = screened({name: cells})
    assert (table.columns[2].kind, table.values()[0, 2]) == ("time", pytest.approx(first, abs=1e-3))
    assert variables(table).warnings == (f"Set aside {name!r} (time).",)


def test_empty_rows_and_unused_levels_go():
    frame = pl.DataFrame({"id": range(7), "c": ["c", "a", None, "c", "a", "a", "b"], "g": [0] * 6 + [1]})
    frame = frame.with_columns(x=pl.Series([0.1, 0.2, None, 0.4, 0.5, 0.6, 0.7]))
    table = screen(dict(read_table(frame, ReadOptions(keys=("g",))).groups("g"))[0])
    assert (table.rows, table.columns[0].levels, table.values()[:, 0].tolist()) == (5, ("a", "c"), [1, 0, 1, 0, 0])


@pytest.mark.parametrize(
    ("cells", "code"), [(NOISE[2], -99), (np.exp(NOISE[2]) * 500, -999), (COUNT % 5, -9), (COUNT % 80, 999)]
)
def test_an_undeclared_missing_code_is_refused(cells, code):
    column = {"v": np.where(COUNT % 50 == 0, code, cells)}
    with pytest.raises(InputError, match=f"'v'.*--missing={code};"):
        screened(column)
    assert screened(column, missing=(str(code),)).summary.present[2] == ROWS - 8
    assert screened(column, missing=()).summary.present[2] == ROWS


def test_tails_zeros_and_caps_are_not_missing_codes():
    rng = np.random.default_rng(1)
    tails = np.round(rng.lognormal(2, 1.5, (ROWS, 100)) * (rng.uniform(size=(ROWS, 100)) < 0.5))
    values = np.column_stack([tails, np.minimum(tails, 99), np.round(rng.standard_t(2, (ROWS, 100)) * 3)])
    assert len(screen(Table.of(values)).columns) == 300


def test_a_table_of_codes_is_categorical_unless_told_otherwise():
    codes = {f"v{k}": np.random.default_rng(k).integers(1, 3 + k % 3, ROWS) for k in range(6)}
    table = screened(codes, beside=0)
    assert (kinds(table), table.columns[1].levels) == ({"category"}, ("1", "2", "3"))
    np.testing.assert_array_equal(table.values()[:, 1], codes["v1"] - 1)
    assert "--categorical ''" in table.warnings[0]
    assert kinds(screened(codes, beside=0, categorical=())) == {"number"}
    assert kinds(screen(read_table(pl.DataFrame(codes)), codes_as_categories=False)) == {"number"}
    assert kinds(screened(codes)) == {"number"}
    assert [column.kind for column in screened(codes, beside=0, categorical=("v0",)).columns[:2]] == [
        "category",
        "number",
    ]


@pytest.mark.parametrize("seed", range(5))
def test_ratings_are_amounts_but_the_same_with_scrambled_codes_are_categories(seed):
    rng = np.random.default_rng(seed)
    ratings = np.clip(np.round(2 + NOISE[0] + 0.7 * rng.normal(size=(8, ROWS))), 0, 4).astype(int)
    assert kinds(screened({f"q{k}": item for k, item in enumerate(ratings)}, beside=0)) == {"number"}
    scrambled = {f"q{k}": rng.permutation(5)[item] for k, item in enumerate(ratings)}
    assert kinds(screened(scrambled, beside=0)) == {"category"}


def test_too_little_or_too_much_is_refused():
    with pytest.raises(InputError, match="the data has 3"):
        screen(Table.of(NOISE[:, :3]))
    with pytest.raises(InputError, match=r"only 'a', after setting aside 'id'"):
        screened({"id": COUNT}, beside=1)
    with pytest.raises(InputError, match="transpose"):
        screen(Table.of(np.zeros((5, TABLE_COLUMNS + 1))))
    with pytest.raises(InputError, match="limit for a category"):
        screen(read_table(np.arange(4000).reshape(-1, 2), ReadOptions(categorical=("x1",))))


def test_a_key_keeps_its_cells_and_is_no_variable():
    frame = pl.DataFrame({"a": NOISE[0], "b": NOISE[1], "patient_id": np.where(COUNT > 9, COUNT // 4, -999)})
    found = Screened.of(read_table(frame), keys=["patient_id"])
    np.testing.assert_array_equal(found.table.cells("patient_id"), frame["patient_id"])
    assert (found.variables.names, found.aside) == (["a", "b"], {})


def test_preparation_says_why_each_other_column_is_unused():
    a, b, _ = NOISE
    prepared = prepare(read_table(pl.DataFrame({"id": COUNT, "year": COUNT, "b": b, "a": a, "total": a + b})))
    assert (prepared.names, prepared.as_filed) == (["a", "b"], ("b", "a"))
    assert prepared.aside == {"id": "index or id", "year": "time", "total": "redundant"}
    assert [(note.code, note.columns) for note in prepared.warnings] == [
        ("set-aside", ("id",)),
        ("set-aside", ("year",)),
        ("dependent", ("total",)),
    ]
    np.testing.assert_array_equal(prepared.take(COUNT % 3 == 0).cells("a"), a[2::3])
