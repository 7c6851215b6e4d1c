from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from causalcli.errors import InputError
from causalcli.io.tables import ReadOptions, read_table
from causalcli.options import Arranging
from causalcli.prepare.series import series_of

STEPS = 120
VALUES = np.random.default_rng(0).normal(size=(STEPS, 2))
JITTER = np.random.default_rng(1).uniform(-1, 1, STEPS)
DAYS = [date(2021, 3, 1) + timedelta(k) for k in range(2 * STEPS)]
HOURS = [datetime(2021, 10, 29, tzinfo=ZoneInfo("UTC")) + timedelta(hours=k) for k in range(STEPS)]
BERLIN = [hour.astimezone(ZoneInfo("Europe/Berlin")) for hour in HOURS]


def frame(**keys):
    return pl.DataFrame({**keys, "b": VALUES[:, 1], "a": VALUES[:, 0]})


@pytest.mark.parametrize(
    ("stamps", "formats", "step"),
    [
        ([date(2020, 11, 1) + timedelta(k) for k in range(STEPS)], {"YEAR": "%Y", "DOY": "%j"}, "1 day"),
        ([date(2019, 1, 7) + timedelta(weeks=k) for k in range(STEPS)], {"year": "%G", "week": "%V"}, "1 week"),
        (
            [datetime(2020, 12, 30) + timedelta(hours=k) for k in range(STEPS)],
            {"YEAR": "%Y", "MO": "%m", "DY": "%d", "HR": "%H"},
            "1 hour",
        ),
    ],
)
def test_a_date_in_several_columns_is_one_clock(stamps, formats, step):
    found = series(
        frame(**{name: [int(at.strftime(form)) for at in stamps] for name, form in formats.items()}).reverse()
    )
    assert (found.step, found.names, len(runs(found))) == (step, ["a", "b"], 1)
    assert (found.values == VALUES).all()


def test_a_slower_column_is_set_aside_with_its_step():
    found = series(frame(gdp=np.where(np.arange(STEPS) % 3, np.nan, JITTER)))
    assert any("'gdp' (a value only every 3 steps" in warning for warning in found.warnings)


def test_a_law_that_starts_in_each_unit_is_no_counter():
    unit, step = np.divmod(np.arange(STEPS), 10)
    found = series(frame(unit=unit, law=1 * (step > 2 + unit % 5)), panel="unit")
    assert "law" in found.names
    assert "counters" not in found.notes


def runs(found):
    return np.split(found.values, np.flatnonzero(found.history == 0)[1:])


def series(table, **options):
    settings = Arranging(**options)
    return series_of(read_table(table, ReadOptions(keys=settings.keys)), settings)


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    ("name", "stamps", "step"),
    [
        ("day", DAYS[:STEPS], "1 day"),
        ("day", [day.strftime("%d.%m.%Y") for day in DAYS[:STEPS]], "1 day"),
        ("day", [day.strftime("%m/%d/%Y") for day in DAYS[:STEPS]], "1 day"),
        ("date", [int(day.strftime("%Y%m%d")) for day in DAYS[:STEPS]], "1 day"),
        ("day", [int(day.strftime("%Y%m%d")) for day in DAYS[:STEPS]], "1 day"),
        ("month", [200101 + k // 12 * 100 + k % 12 for k in range(STEPS)], "1 month"),
        ("day", [day for day in DAYS if day.weekday() < 5][:STEPS], "1 business day"),
        ("day", [datetime(*day.timetuple()[:3], tzinfo=ZoneInfo("Europe/Berlin")) for day in DAYS[:STEPS]], "1 day"),
        ("month", [date(2001 + k // 12, k % 12 + 1, 1) - timedelta(1) for k in range(STEPS)], "1 month"),
        ("quarter", [f"{1960 + k // 4}Q{k % 4 + 1}" for k in range(STEPS)], "3 months"),
        ("when", [hour.isoformat() for hour in BERLIN], "1 hour"),
        ("ts", 1_700_000_000 + 60 * np.arange(STEPS) + (22 * JITTER).round(), "1 minute"),
        ("ts", 1_700_000_000_000 + 15_000 * np.arange(STEPS) + (900 * JITTER).round(), "15 seconds"),
        ("ts", 1_700_000_000 + np.cumsum(62 + 5 * JITTER), "62.2 seconds"),
        ("year", 1900 + np.arange(STEPS), "1"),
        ("t", np.arange(STEPS) / 10, "0.1"),
    ],
)
def test_shuffled_rows_come_back_as_one_run(name, stamps, step, named):
    found = series(frame(**{name: stamps}).sample(fraction=1, shuffle=True, seed=1), time=name if named else None)
    assert np.array_equal(found.values, VALUES)
    assert (found.step, found.names, found.as_filed, found.warnings) == (step, ["a", "b"], ("b", "a"), ())
    assert len(found.rows(2)) == STEPS - 2


@pytest.mark.parametrize(
    "keys",
    [
        {"year": 2000 + np.arange(STEPS) // 12, "month": 1 + np.arange(STEPS) % 12},
        {"date": [hour.date() for hour in HOURS], "time": [hour.strftime("%H:%M") for hour in HOURS]},
        {"date": [hour.date() for hour in HOURS], "hour": [hour.hour for hour in HOURS]},
    ],
)
def test_a_time_may_be_spread_over_columns(keys):
    found = series(frame(**keys).reverse())
    assert np.array_equal(found.values, VALUES)
    assert len(runs(found)) == 1


def test_no_lag_spans_a_gap_or_an_empty_row():
    table = frame(day=DAYS[:STEPS])
    found = series(pl.concat([table[:50], table[80:]]))
    assert [len(run) for run in runs(found)] == [50, 40]
    assert "1 gap, with 30" in found.warnings[0]
    blank = frame().with_columns(pl.when(pl.int_range(STEPS) != 9).then(pl.all()))
    assert len(series(blank).complete_rows(2)) == STEPS - 2 - 3


def test_the_hour_that_local_time_repeats_becomes_a_gap():
    found = series(frame(when=[hour.replace(tzinfo=None) for hour in BERLIN]))
    assert [len(run) for run in runs(found)] == [48, STEPS - 50]
    assert "clocks go back" in found.warnings[0]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (frame(day=DAYS[: STEPS // 2] * 2), {}, "2021-03-01 comes more than once.*--panel"),
        (frame(t=list(range(STEPS // 2)) * 2), {}, "0 comes more than once.*--panel"),
        (frame(day=[f"{k % 12 + 1}/{k // 12 + 1}/2020" for k in range(STEPS)]), {}, "day-first or month-first"),
        (frame(ts=1.7e9 + np.cumsum(np.random.default_rng(0).exponential(60, STEPS))), {}, "no regular step"),
        (frame(when=["early", "late"] * (STEPS // 2)), {"time": "when"}, "neither dates nor numbers"),
        (frame(unit=range(STEPS)), {"panel": "unit"}, "no lags"),
        (frame(t=range(STEPS)), {"time": "t", "panel": "t"}, "different columns"),
    ],
)
def test_time_that_cannot_be_trusted_is_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        series(table, **options)


@pytest.mark.parametrize("stamped", [False, True])
def test_each_unit_of_a_panel_has_its_own_level(stamped):
    unit = np.arange(STEPS) % 3
    table = frame(unit=unit, **({"year": 1990 + np.arange(STEPS) // 3} if stamped else {}))
    found = series(table.with_columns(pl.col("a") + 100 * unit), panel="unit")
    assert found.names == ["a", "b"]
    for k, run in enumerate(runs(found)):
        assert np.allclose(run - found.values.mean(axis=0), VALUES[k::3] - VALUES[k::3].mean(axis=0))


def test_one_row_per_reading_with_each_series_read_at_its_own_moment():
    stamps = 1_700_000_000 + 60 * np.arange(STEPS)
    long = frame(ts=stamps).unpivot(index="ts", variable_name="metric")
    long = long.with_columns(pl.col("ts") + np.repeat([-9, 11], STEPS) + np.tile(4 * JITTER, 2).round())
    found = series(long[1:].reverse(), long=("metric", "value"))
    expected = VALUES.copy()
    expected[0, 1] = np.nan
    assert np.array_equal(found.values, expected, equal_nan=True)
    assert found.step == "1 minute"


def test_a_counter_becomes_its_rise_and_a_reset_a_missing_cell():
    rises = np.random.default_rng(2).poisson(20, STEPS).astype(float)
    counter = np.concatenate([5000 + np.cumsum(rises[:70]), np.cumsum(rises[70:])])
    found = series(frame(requests=counter))
    rises[[0, 70]] = np.nan
    assert np.array_equal(found.values[:, 2], rises, equal_nan=True)
    assert found.notes["counters"] == ["requests"]


def test_a_count_of_rare_events_becomes_the_events():
    events = np.random.default_rng(3).poisson(0.3, STEPS).astype(float)
    assert np.array_equal(series(frame(rare=np.cumsum(events))).values[1:, 2], events[1:])


def test_a_series_that_copies_another_only_at_first_is_kept():
    values = np.random.default_rng(0).normal(size=(3000, 3))
    values[:2500, 1] = values[:2500, 0]
    assert series(pl.DataFrame(values, list("abc"), orient="row")).names == list("abc")


def test_sums_and_labels_are_set_aside_but_steep_trends_are_not():
    trend = 1e4 * np.arange(STEPS)
    found = series(frame(c=VALUES.sum(axis=1), kind=list("xyz") * 40, u=trend + JITTER, v=trend + JITTER[::-1]))
    assert found.names == ["a", "b", "u", "v"]
    assert set(found.unused) == {"c", "kind"}


def test_a_stamp_from_an_unset_clock_is_left_out():
    found = series(frame(when=[date(1970, 1, 1), *DAYS[1:STEPS]]))
    assert np.array_equal(found.ticks, np.arange(STEPS - 1))
    assert found.warnings == ("Left out 1 row with a time far from all others, such as 1970-01-01.",)


def test_opening_hours_keep_their_step():
    stamps = [datetime(2021, 3, 1, 9) + timedelta(days=k // 7, hours=k % 7) for k in range(STEPS)]
    assert series(frame(when=stamps)).step == "1 hour"


def test_each_series_may_be_read_at_its_own_moment_in_the_step():
    stamps = 1_700_000_000 + 60 * np.arange(STEPS) + (3 * JITTER).round()
    readings = [
        pl.DataFrame({"ts": stamps + 28 * k, "name": name, "value": VALUES[:, k]}) for k, name in enumerate("ab")
    ]
    found = series(pl.concat(readings), long=("name", "value"))
    assert found.step == "1 minute"
    assert np.array_equal(found.values, VALUES)
