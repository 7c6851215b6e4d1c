import shlex

import numpy as np
import polars as pl
import pytest

import causalcli
from tests.commands import call
from tests.oracles import dag_of, linear_rows, random_dag

ROWS = 600


def plain(seed=0):
    dag = dag_of(4, (0, 1), (1, 2), (3, 2))
    return pl.DataFrame(linear_rows(np.random.default_rng(seed), dag, ROWS), schema=list("abcd"))


def series(seed=0):
    values = np.random.default_rng(seed).normal(size=(ROWS, 2))
    for now, before in zip(values[1:], values, strict=False):
        now += [0.6 * before[0], 0.5 * before[0] + 0.4 * before[1]]
    days = np.datetime64("2020-01-01") + np.arange(ROWS)
    return pl.DataFrame({"day": days, "a": values[:, 0], "b": values[:, 1]})


def panel():
    return pl.concat(series(k).head(150).with_columns(pl.lit(f"shop {k}").alias("-the 'shop'")) for k in range(3))


def ambiguous_dates():
    stamps = [f"{1 + k % 12:02}/{1 + k // 12 % 12:02}/{2000 + k // 144}" for k in range(ROWS)]
    return series().drop("day").with_columns(pl.Series("when, $HOME", stamps))


def sites(shift):
    site = pl.int_range(ROWS) // 200
    return plain().with_columns(a=pl.col("a") + shift * site, place=pl.format("at {}", site))


def questionnaire():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(ROWS, 2)) @ [[1, 0.5], [0, 1]]
    return pl.DataFrame(np.repeat(factors, 4, axis=1) + 0.7 * rng.normal(size=(ROWS, 8)), schema=list("abcdefgh"))


def events():
    """Each row recalls the last a little, and its columns are tied far more closely."""
    rng = np.random.default_rng(0)
    source = np.convolve(rng.normal(size=ROWS), 0.4 ** np.arange(8))[:ROWS]
    return pl.DataFrame(source[:, None] + 0.2 * rng.normal(size=(ROWS, 4)).cumsum(axis=1), schema=list("abcd"))


def coded():
    return plain().with_columns(a=pl.when(pl.int_range(ROWS) % 20 > 0).then("a").otherwise(-99))


@pytest.mark.parametrize(
    ("table", "advice", "kind"),
    [
        (plain(), ["orient"], "linear-gaussian"),
        (plain().sort("b"), ["orient"], "linear-gaussian"),
        (plain().with_row_index("t"), ["orient"], "time"),
        (coded(), ["orient", "--missing=-99"], "missing-codes"),
        (series().sample(fraction=1, shuffle=True, seed=0), ["granger"], "time"),
        (series().drop("day"), ["granger"], "time"),
        (events(), ["orient"], "time"),
        (series().with_columns(b=pl.format("kind {}", pl.col("b").rank("ordinal") % 3)), ["orient"], "time"),
        (series().with_columns(pl.col("a").cum_sum()), ["granger"], "drift"),
        (panel(), ["granger", "--panel=-the 'shop'"], "time"),
        (series().unpivot(index="day"), ["granger", "--long", "variable,value"], "time"),
        (ambiguous_dates(), ["granger", "--exclude", '"when, $HOME"'], "time"),
        (sites(1), ["orient", "--context", "place"], "groups"),
        (sites(0), ["orient"], None),
        (
            sites(1).with_columns(site=pl.int_range(ROWS) // 200).drop("place"),
            ["orient", "--context", "site"],
            "groups",
        ),
        (
            plain().with_row_index("t").with_columns(a=pl.col("a") + (pl.col("t") / 90).sin()),
            ["orient", "--context", "t"],
            "drift",
        ),
        (questionnaire(), ["rank-factor"], "items"),
    ],
)
def test_the_suggested_line_suits_the_table_and_runs(tmp_path, table, advice, kind):
    path = tmp_path / "it's my $(data); *.csv"
    table.write_csv(path)
    found = call("inspect", path).json
    program, *words = shlex.split(found["suggested"])
    assert (program, words) == ("causalcli", [advice[0], str(path), *advice[1:]])
    assert kind is None or kind in {finding["kind"] for finding in found["findings"]}
    assert call(*words).json["nodes"]


@pytest.mark.parametrize(
    ("change", "kind", "columns"),
    [
        ({"e": pl.col("a") + pl.col("d")}, "dependent", None),
        ({"e": 1}, "set-aside", ("e",)),
        ({"e": pl.int_range(ROWS) % 4}, "codes", ("e",)),
        ({"a": pl.when(pl.col("d") < 1).then("a")}, "gaps", ("a",)),
        ({"a": pl.when(pl.int_range(ROWS) > 0).then("a").otherwise(40)}, "outliers", ("a",)),
        ({"d": pl.col("d").rank()}, "non-gaussian", ("d",)),
        ({"c": pl.col("c") + pl.col("b") ** 2}, "curved", ()),
    ],
)
def test_each_fault_is_found_only_where_it_is(change, kind, columns):
    (found,) = (each for each in causalcli.inspect(plain().with_columns(**change)).findings if each.kind == kind)
    assert columns is None or found.columns == columns
    assert [each.kind for each in causalcli.inspect(plain()).findings] == ["linear-gaussian"]


def test_dense_links_are_not_taken_for_factors():
    for rng in map(np.random.default_rng, range(6)):
        assert causalcli.inspect(linear_rows(rng, random_dag(rng, 10, 4), 300)).suggested == "causalcli orient -"


def test_the_line_keeps_the_reading_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    coded().with_columns(pl.col("b").clip(-1)).write_csv("-data.csv", separator=";")
    suggested = causalcli.inspect("-data.csv", separator=";", exclude=["d"], missing=["-1"]).suggested
    graph = call(*shlex.split(suggested)[1:]).json
    assert [node["id"] for node in graph["nodes"]] == list("abc")
    assert graph["graph"]["settings"]["missing_cells"] == ROWS / 20 + (plain()["b"] <= -1).sum()


def test_shows_how_each_column_was_read():
    table = series().with_columns(
        id=pl.int_range(ROWS), mood=pl.when(pl.col("a") > 0).then(pl.lit("up")).otherwise(pl.lit("down"))
    )
    inspection = causalcli.inspect(table)
    day, *_, serial, mood = inspection.columns
    assert (day.kind, day.values) == ("time", "2020-01-01 to 2021-08-22")
    assert (serial.set_aside, mood.kind, mood.values) == ("index or id", "category", "down, up")
    assert causalcli.render(inspection, "table").decode().endswith("\n  causalcli granger -\n")
    assert causalcli.render(inspection, "csv").decode().endswith("suggested,,causalcli granger -\n")
