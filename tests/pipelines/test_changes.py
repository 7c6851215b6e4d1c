import numpy as np
import polars as pl
import pytest

import causalcli
from causalcli.commands.changes.pipeline import changes, open_link_warnings
from causalcli.commands.changes.report import _sparkline
from causalcli.errors import InputError
from causalcli.io.plots import draw
from causalcli.results import Edge, Graph, Node
from tests.commands import call
from tests.drifting import chain, lingering, pooled, run

TIME = np.arange(900)


def broken(part):
    """load -> delay -> errors, in which the mechanism of delay breaks at 600."""
    load, noise, last = np.random.default_rng(0).normal(size=(3, 900))
    after = TIME >= 600
    delay = load * (1 + 2 * after * (part == "slope")) + 3 * after * (part == "level")
    delay = delay + noise * (1 + 3 * after * (part == "noise"))
    return pooled(TIME, load=load, delay=delay, errors=delay + last)


def graph_of(*arrows, kind="dag"):
    names = dict.fromkeys(name for edge in arrows for name in (edge.source, edge.target))
    return Graph(command="", kind=kind, nodes=tuple(map(Node, names)), edges=arrows)


@pytest.mark.parametrize("part", ["level", "slope", "noise"])
def test_what_broke_and_when_is_told_from_what_moved_downstream(part):
    result = run(changes, broken(part))
    mechanism = result.mechanisms["delay"]
    assert (list(result.forces), result.downstream, result.steady) == (["delay"], {"errors": ["delay"]}, ["load"])
    assert [each["part"] for each in mechanism["parts"]] == [part]
    assert [jump["at"] for jump in mechanism["jumps"]] == pytest.approx([600], abs=8)
    assert mechanism["jumps"][0]["by"] > 1
    assert np.corrcoef(result.forces["delay"], np.array(result.context) >= 600)[0, 1] > 0.97


@pytest.mark.parametrize("lags", [None, 1])
def test_a_sensor_that_sticks_is_blamed_and_not_what_reads_it(lags):
    load, noise, last = np.random.default_rng(0).normal(size=(3, 900))
    delay = np.where(TIME >= 600, 0, load + noise)
    result = run(changes, pooled(TIME, load=load, delay=delay, errors=delay + last), lags=lags)
    assert (list(result.forces), result.mechanisms["delay"]["causes"]) == (["delay"], ["load"])
    assert [jump["at"] for jump in result.mechanisms["delay"]["jumps"]] == pytest.approx([600], abs=8)


def test_the_sparkline_of_a_quick_cycle_swings():
    bars = _sparkline(np.sin(np.arange(672) * np.pi / 4.01).tolist(), 28)
    assert set(bars[::2]) <= set("▇█")
    assert set(bars[1::2]) <= set("▁▂")


def test_a_smooth_force_is_followed_and_has_no_jumps():
    result = run(changes, pooled(**chain()))
    for name, sign in (("v2", 1), ("v4", -1)):
        assert np.corrcoef(result.forces[name], sign * np.sin(np.array(result.context) / 40))[0, 1] > 0.97
        assert result.mechanisms[name]["jumps"] == []
        assert result.mechanisms[name]["explained"] > 0.9


def test_two_unrelated_changes_in_one_mechanism_need_a_second_curve():
    x, noise = np.random.default_rng(1).normal(size=(2, 900))
    y = x * (1 + np.sin(TIME / 60)) + np.cos(TIME / 25) + noise
    mechanism = run(changes, pooled(TIME, x=x, y=y)).mechanisms["y"]
    assert mechanism["explained"] < 0.7
    assert mechanism["explained"] + mechanism["second"]["explained"] > 0.9


def test_a_given_graph_names_the_causes():
    result = run(changes, broken("level"), graph=graph_of(Edge("load", "delay"), Edge("c", "load")))
    assert {name: each["causes"] for name, each in result.mechanisms.items()} == {
        "delay": ["load"],
        "errors": [],
    }


@pytest.mark.parametrize(
    "options", [{"lags": 2}, {"graph": graph_of(Edge("x", "y", lag=2), Edge("y", "z", lag=1), kind="lagged")}]
)
def test_dynamics_that_change_are_followed_over_lags(options):
    x, y, z = np.random.default_rng(2).normal(size=(3, 900))
    for t in TIME[2:]:
        x[t] += 0.8 * x[t - 1]
        y[t] += 0.3 * y[t - 1] + (0.2 if t < 400 else 1.0) * x[t - 2]
        z[t] += 0.7 * y[t - 1]
    result = run(changes, pooled(TIME, x=x, y=y, z=z), **options)
    assert list(result.mechanisms) == ["y"]
    assert [part["cause"] for part in result.mechanisms["y"]["parts"]] == ["x[t-2]"]
    assert [jump["at"] for jump in result.mechanisms["y"]["jumps"]] == pytest.approx([400], abs=15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"context": None}, "--context"),
        ({"lags": 890}, "--lags"),
        ({"lags": 1, "graph": graph_of(Edge("load", "delay", lag=3), kind="lagged")}, "lag of 3"),
        ({"graph": graph_of(Edge("load", "delay"), Edge("delay", "load"))}, "--graph"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        run(changes, broken("level"), **options)


@pytest.mark.parametrize("context", [TIME, TIME // 300, TIME % 2])
def test_the_picture_names_what_changes(context):
    pytest.importorskip("matplotlib")
    x, y = np.random.default_rng(3).normal(size=(2, 900))
    drawn = draw(run(changes, pooled(context, **{"<x>": x + 3 * (TIME >= 600), "y": y}), plot=True).picture, "svg")
    assert (b"No mechanism changes" if context[2] == 0 < context[1] else b"&lt;x&gt;") in drawn


def test_dates_come_back_as_written():
    x, y = np.random.default_rng(4).normal(size=(2, 200))
    days = np.datetime64("2024-01-01") + np.arange(200)
    text = "day,x,y\n" + "".join(
        f"{day},{a + 6 * (k >= 60)},{b}\n" for k, (day, a, b) in enumerate(zip(days, x, y, strict=True))
    )
    table, csv = (
        call("changes", "-", "--context", "day", "-f", f, stdin=text.encode()).out.decode() for f in ("table", "csv")
    )
    assert "2024-03-01" in table
    assert "▁█" in table
    assert csv.startswith("context,variable,force\n2024-01-05,x,-")


def test_simulated_changes_are_the_ones_found(tmp_path):
    made = call("simulate", "changing", "--variables", 6, "--truth", tmp_path / "truth.json")
    truth = call("render", tmp_path / "truth.json").json
    found = call("changes", "-", "--context", "context", stdin=made.out).json
    assert set(found["forces"]) == {node["id"] for node in truth["nodes"] if node.get("changing")} != set()


def test_a_daily_cycle_is_no_memory_and_no_link_and_hides_no_jump():
    hours, (a, b, noise) = np.arange(1500), np.random.default_rng(1).normal(size=(3, 1500))
    day = 1.5 * np.sin(2 * np.pi * hours / 24)
    result = run(changes, pooled(hours, a=a + day, b=b + day, d=noise + 2 * (hours >= 1000)))
    assert [mechanism["causes"] for mechanism in result.mechanisms.values()] == [[], [], []]
    assert [driver["variables"] for driver in result.shared_drivers] == [["a", "b"]]
    assert [jump["at"] for name in "abd" for jump in result.mechanisms[name]["jumps"]] == pytest.approx([1000], abs=5)
    assert np.corrcoef(result.forces["a"], day[np.array(result.context, dtype=int)])[0, 1] > 0.9


@pytest.mark.parametrize("seed", range(6))
def test_steady_series_that_wander_after_wild_shocks_do_not_change(seed):
    series = np.random.default_rng(seed).standard_t(4, size=(400, 2))
    for t in range(1, 400):
        series[t] += np.array([[0.9, 0.3], [0, 0.9]]) @ series[t - 1]
    assert run(changes, pooled(np.arange(400), x=series[:, 0], y=series[:, 1]), lags=1).forces == {}


def test_with_lags_an_open_link_at_a_change_is_told_unless_a_graph_settles_it():
    x, noise = np.random.default_rng(0).normal(size=(2, 900))
    x = x + 2 * (TIME >= 300)
    table = pooled(TIME, x=x, y=x + noise + 2 * (TIME >= 600))
    assert "'x' - 'y'" in run(changes, table, lags=1).warnings[-1]
    assert run(changes, table, lags=1, graph=graph_of(Edge("x", "y"))).warnings == ()


def test_open_links_beyond_those_named_are_counted():
    [warning] = open_link_warnings(~np.eye(5, dtype=bool), range(5), list("abcde"))
    assert "'c' - 'd' and 2 more." in warning


def test_gaps_among_the_lags_are_counted():
    x, y = np.random.default_rng(0).normal(size=(2, len(TIME)))
    x[[100, 500]] = np.nan
    assert any(
        warning.startswith("4 of the 899 steps") for warning in run(changes, pooled(TIME, x=x, y=y), lags=1).warnings
    )


@pytest.mark.parametrize(("memory", "step"), [(0.5, 4), (0.9, 5), (0.98, 8)])
def test_a_step_in_autocorrelated_rows_is_one_jump_of_its_own_size(memory, step):
    rng = np.random.default_rng(0)
    load, noise, last = (lingering(900, memory, rng) for _ in range(3))
    delay = load + noise + step * (TIME >= 450)
    result = run(changes, pooled(TIME, load=load, delay=delay, errors=delay + last))
    assert list(result.mechanisms) == ["delay"]
    assert [jump["at"] for jump in result.mechanisms["delay"]["jumps"]] == pytest.approx([450], abs=2)
    assert step / 3 < result.mechanisms["delay"]["size"] < step
    assert len(set(result.forces["delay"])) == 2


@pytest.mark.parametrize(("context", "lags"), [(TIME, None), (TIME >= 500, None), (TIME, 1), (TIME >= 500, 1)])
def test_an_outage_dwarfs_a_bystander_however_still_that_was(context, lags):
    rng, during = np.random.default_rng(1), TIME >= 500
    cpu, memory, disk = (lingering(900, 0.95, rng) for _ in range(3))
    table = pooled(context, cpu=np.where(during, 95 + cpu, 2 + cpu / 5), memory=1e6 + memory + 5000 * during, disk=disk)
    sizes = {name: each["size"] for name, each in run(changes, table, lags=lags).mechanisms.items()}
    assert sizes.keys() == {"cpu", "memory"}
    assert sizes["cpu"] > 8 * sizes["memory"]


STEADY = {
    "long tails": lambda rng: rng.lognormal(0, 2, 900),
    "sparse counts": lambda rng: rng.negative_binomial(0.1, 0.05, 900),
    "rounded, with memory": lambda rng: lingering(900, 0.95, rng).round(),
    "seldom refreshed": lambda rng: np.repeat(rng.normal(size=180), 5),
    "random walk": lambda rng: rng.normal(size=900).cumsum(),
}


@pytest.mark.parametrize("context", [TIME, TIME // 150])
@pytest.mark.parametrize("kind", STEADY)
def test_steady_columns_seldom_change(kind, context):
    rng = np.random.default_rng(2)
    tables = (pooled(context, x=STEADY[kind](rng), y=STEADY[kind](rng)) for _ in range(4))
    assert sum(bool(run(changes, table).mechanisms) for table in tables) <= 1


@pytest.mark.parametrize("shift", [0, 3])
def test_people_within_sites_differ_without_the_sites_doing_so(shift):
    rng, person = np.random.default_rng(3), TIME // 15
    x, y = rng.normal(size=(2, 60))[:, person] + rng.normal(size=(2, 900))
    table = pooled(person % 6, x=x + shift * (person % 6 == 2), y=y, who=person)
    assert list(run(changes, table, cluster="who").mechanisms) == ["x"] * bool(shift)


def test_a_domain_of_five_rows_with_gaps_is_no_crash():
    rng = np.random.default_rng(4)
    x, y, z = (lingering(900, 0.9, rng) for _ in range(3))
    table = pooled(TIME >= 895, x=x + 50 * (TIME >= 895), y=y, z=np.where(TIME % 2 & (TIME < 895), np.nan, z))
    assert next(iter(run(changes, table).mechanisms)) == "x"


@pytest.mark.parametrize("lags", [None, 1])
def test_a_gap_of_days_among_seconds_is_bridged(lags):
    rng, seconds = np.random.default_rng(5), TIME + 259_200 * (TIME >= 450)
    x, y = (lingering(900, 0.8, rng) for _ in range(2))
    assert list(run(changes, pooled(seconds, x=x + 20 * (TIME >= 450), y=y), lags=lags).mechanisms) == ["x"]


@pytest.mark.parametrize("said", [{"tiers": "load < *"}, {"randomized": ["load"]}, {"tiers": "load < c"}])
def test_only_knowledge_that_names_the_context_makes_a_column_steady(said):
    load, noise = np.random.default_rng(0).normal(size=(2, 900))
    load += 2 * (TIME >= 600)
    table = pl.DataFrame({"c": TIME // 300, "load": load, "delay": load + noise})
    found = causalcli.changes(table, context="c", **said)
    assert ("load" in found.mechanisms) == (said != {"tiers": "load < c"})


@pytest.mark.parametrize("shift", [0, 4])
def test_units_within_domains_are_clusters_and_no_variable(shift):
    rng, firm = np.random.default_rng(0), np.arange(600) // 30
    a, b, d = rng.normal(size=(3, 20))[:, firm] + rng.normal(size=(3, 600))
    levels = {"firm": tuple(f"f{k}" for k in range(20))}
    found = run(changes, pooled(firm % 2, levels, a=a + shift * (firm % 2), b=b, d=d, firm=firm))
    assert list(found.mechanisms) == ["a"] * bool(shift)
    assert "clustered" in [note.code for note in found.warnings]
