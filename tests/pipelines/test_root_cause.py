from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import causalcli
from causalcli import Edge, Graph, Node
from causalcli.simulator import Scenario
from causalcli.simulator.incident import incident
from tests.commands import call

ROWS, START = 560, 500
DURING = np.arange(ROWS) >= START


def system(fault=lambda signal, noise: signal + noise, seed=0):
    """load and users -> db -> api -> page, with the fault in db."""
    load, users, *noise = np.random.default_rng(seed).normal(size=(5, ROWS))
    db = np.where(DURING, fault(load + users, 0.3 * noise[0]), load + users + 0.3 * noise[0])
    api = 2 * db + noise[1]
    return pl.DataFrame({"load": load, "users": users, "db": db, "api": api, "page": api + noise[2]})


def run(frame, **options):
    return causalcli.root_cause(frame[START:], baseline=frame[:START], **options)


@pytest.mark.parametrize(
    ("fault", "change", "figure"),
    [
        (lambda signal, noise: signal + noise + 20, "level", 20),
        (lambda signal, noise: signal + 4 * noise, "relation", 1.2),
        (lambda signal, noise: signal[::-1] + noise, "relation", 2),
    ],
)
def test_the_origin_comes_first_with_its_change_in_the_units_of_the_data(fault, change, figure):
    result = run(system(fault), outcome="page")
    first = result.ranking[0]
    assert (result.changed, first.variable, first.change, first.path) == (True, "db", change, ("db", "api", "page"))
    assert first.incident == pytest.approx(figure, rel=0.25)
    assert all(other.p_value > 0.001 for other in result.ranking[1:])
    assert {other.change for other in result.ranking if other.variable in ("api", "page")} == {"inherited"}


@pytest.mark.parametrize("rows", [1, 5, 200])
def test_quiet_periods_raise_no_alarm(rows):
    def alarmed(seed):
        rng = np.random.default_rng(seed)
        noise = rng.normal(size=(3, 400 + rows, 2))
        values = np.hstack([noise[0], np.exp(noise[1]), 50 + lfilter([1], [1, -0.95], noise[2], axis=0)])
        return causalcli.root_cause(values, since=401).changed

    assert sum(map(alarmed, range(30))) <= 1


def test_the_onset_is_a_time_whatever_the_order_of_the_rows():
    times = [datetime(2026, 3, 1) + timedelta(minutes=k) for k in range(ROWS)]
    frame = system(lambda signal, noise: signal + noise + 9).with_columns(at=pl.Series(times))
    for since in ("2026-03-01 08:00", "2026-03-01T09:00+01:00", datetime(2026, 3, 1, 8)):
        result = causalcli.root_cause(frame.reverse(), since=since)
        assert (result.baseline_rows, result.ranking[0].since) == (480, "2026-03-01 08:20:00")


@pytest.mark.parametrize(
    ("before", "during", "change"),
    [
        (0.0, 3.0, "level"),
        (0.1, 0.2, "level"),
        ("v1", "v2", "category"),
        (1.0, None, "vanished"),
        (None, 1.0, "appeared"),
    ],
)
def test_one_row_of_a_constant_or_one_sided_metric(before, during, change):
    frame = system()
    baseline, data = (
        part if cell is None else part.with_columns(odd=pl.lit(cell))
        for part, cell in ((frame[:START], before), (frame[START : START + 1], during))
    )
    result = causalcli.root_cause(data, baseline=baseline)
    assert (result.changed, result.ranking[0].variable, result.ranking[0].change) == (True, "odd", change)


def steady(rows, seed=0):
    return np.random.default_rng(seed).normal(50, 1, size=(rows, 3))


@pytest.mark.parametrize(("start", "stop"), [(4970, 5000), (300, 310)])
def test_a_short_spell_in_a_long_incident(start, stop):
    during = steady(5000, 1)
    during[start:stop, 1] += 8
    result = causalcli.root_cause(during, baseline=steady(1000))
    first = result.ranking[0]
    assert (result.changed, first.variable, first.change, first.since) == (True, "x2", "level", f"row {start + 1}")
    assert first.incident == pytest.approx(58, abs=1)
    assert {origin.since for origin in result.ranking} == {first.since}


@pytest.mark.parametrize(("cell", "change"), [(None, "vanished"), (0.1, "stuck")])
def test_a_metric_that_halts_late_comes_before_those_that_it_drives(cell, change):
    db = pl.when(pl.row_index() >= 530).then(cell).when(pl.row_index() != 7).then("db")
    result = run(system().with_columns(db=db))
    first = result.ranking[0]
    assert (result.changed, first.variable, first.change, first.since) == (True, "db", change, "row 31")


@pytest.mark.parametrize("rate", [5, 50])
def test_a_counter_is_judged_by_its_rise(rate):
    total = np.cumsum(np.random.default_rng(1).poisson(np.where(DURING, rate, 5)))
    frame = system().with_columns(errors=total - total[200] * (np.arange(ROWS) > 200))
    result = run(frame)
    assert result.changed == (rate > 5)
    assert not run(frame[: START + 1]).changed
    assert rate == 5 or result.ranking[0].incident == pytest.approx(rate, rel=0.1)


def test_glitches_in_the_normal_period_hide_nothing():
    def coded(frame, step):
        return frame.with_columns(db=pl.when(pl.row_index() % step == 10).then(-9999).otherwise("db"))

    broken = system(lambda signal, noise: signal + noise + 20)
    assert run(coded(broken, 100)).ranking[0].variable == "db"
    assert not run(coded(system(), 100)).changed
    with pytest.raises(causalcli.InputError, match="--missing=-9999"):
        run(coded(broken, 11))


@pytest.mark.parametrize("since", [1_772_403_600, 1_772_403_600_000, "2026-03-01T22:20"])
def test_one_metric_with_stamps_in_milliseconds(since):
    frame = system().select("db", ts=(1_772_373_600 + 60 * pl.row_index().cast(int)) * 1000)
    assert causalcli.root_cause(frame, since=since).baseline_rows == START


def test_words_in_place_of_numbers_are_gaps():
    result = causalcli.root_cause(system()[START:].with_columns(db=pl.lit("timeout")), baseline=system()[:START])
    assert (result.ranking[0].variable, result.ranking[0].change) == ("db", "vanished")


def test_a_given_graph_traces_an_outage_that_the_baseline_does_not_show():
    noise = np.random.default_rng(0).normal(10, 1, size=(4, ROWS))
    outage, other = DURING * np.random.default_rng(1).exponential(30, size=(2, ROWS))
    frame = pl.DataFrame(dict(zip("abcd", noise + np.array([outage, 5 * outage, 3 * outage, 9 * other]), strict=True)))
    edges = (Edge("a", "b"), Edge("b", "u"), Edge("u", "c"), Edge("c", "d"))
    result = run(frame, outcome="c", graph=Graph(command="", kind="dag", nodes=tuple(map(Node, "abcdu")), edges=edges))
    assert result.ranking[0].path == ("a", "b", "u", "c")
    assert "d" not in [origin.variable for origin in result.ranking]


def test_simulated_origins_are_found():
    def found(seed):
        table, truth = incident(Scenario(), np.random.default_rng(seed))
        result = causalcli.root_cause(pl.DataFrame(table.values(), schema=table.names), since=truth.model["since"])
        return result.ranking[0].variable == truth.model["origin"]

    assert sum(map(found, range(20))) >= 18


@pytest.mark.parametrize(
    ("options", "naming"),
    [
        ({}, "--baseline"),
        ({"since": 5}, "Too few rows"),
        ({"since": 9999}, "row 1 to row 560"),
        ({"since": "noon"}, "no dates"),
        ({"since": 500, "outcome": "pages"}, "'page'"),
        ({"baseline": np.ones((20, 2))}, "in common"),
    ],
)
def test_refusals(options, naming):
    with pytest.raises(causalcli.InputError, match=naming):
        causalcli.root_cause(system(), **options)


def test_table_rows_and_plot(tmp_path):
    data = system(lambda signal, noise: signal + noise + 20).write_csv().encode()
    line = ("root-cause", "-", "--since", START + 1)
    assert call(*line, "-f", "table", "--plot", tmp_path / "p.svg", stdin=data).out.startswith(b"Likeliest origin: db")
    assert "db: mean" in (tmp_path / "p.svg").read_text()
    assert call(*line, "-f", "csv", stdin=data).out.splitlines()[1].startswith(b"db,")
