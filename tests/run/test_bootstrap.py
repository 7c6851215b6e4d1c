import json
from dataclasses import replace
from itertools import count

import numpy as np
import polars as pl
import pytest

import causalcli
from causalcli import Edge, Graph, InputError, Node
from causalcli.options import Resampling
from causalcli.run.repeat import Job, repeated
from causalcli.run.workers import Resources
from causalcli.table import Table
from tests.commands import SAMPLES, call

LINK = Graph(command="orient", kind="cpdag", nodes=(Node("x0"), Node("x1")), edges=(Edge("x1", "x0"),))


def scripted(whole, *outcomes):
    """The bootstrap of a pipeline that gives `whole` and then, on each half, the next outcome."""
    turns = count(-1)

    def pipeline(table, settings, rng):
        if (turn := next(turns)) < 0:
            return whole
        if outcomes[turn] is None:
            raise InputError("Too thin.")
        return replace(whole, edges=tuple(outcomes[turn]))

    table = Table.of(np.random.default_rng(0).normal(size=(20, 2)))
    return repeated(Job(pipeline, Resampling(), 0), lambda: table, None, len(outcomes), Resources(jobs=1))


def test_links_and_directions_are_counted_apart():
    there, back = Edge("x1", "x0"), Edge("x0", "x1")
    graph = scripted(LINK, [there], [there, back], [Edge("x1", "x0", "---")], [Edge("x1", "x0", lag=2)])
    assert graph.edges[0].extra == {"stability": 0.75, "direction_stability": 0.5}
    assert graph.model["candidates"] == [
        {"source": "x0", "target": "x1", "stability": 0.75, "types": {"---": 0.25, "-->": 0.25, "<--": 0.5}},
        {"source": "x1", "target": "x0", "lag": 2, "stability": 0.25, "types": {"-->": 0.25}},
    ]


def test_refused_halves_are_counted_and_said():
    graph = scripted(LINK, LINK.edges, None, [], LINK.edges, LINK.edges)
    assert (graph.edges[0].extra["stability"], graph.settings) == (0.75, {"bootstrap": 5, "bootstrap_refused": 1})
    assert "1 of the 5" in graph.warnings[0] and "Too thin." in graph.warnings[0]
    with pytest.raises(InputError, match=r"2 of the 3 .* Too thin"):
        scripted(LINK, None, None, [])


def test_hidden_series_are_known_by_their_effects():
    nodes = (*LINK.nodes, Node("h1", "latent"), Node("h2", "latent"))
    whole = replace(LINK, nodes=nodes, edges=(Edge("h1", "x0", lag=1), Edge("h2", "x1", lag=1)))
    graph = scripted(whole, whole.edges, [Edge("h2", "x0", lag=1), Edge("h1", "x1", lag=1)])
    assert [edge.extra["stability"] for edge in graph.edges] == [1, 1]


@pytest.mark.parametrize(
    ("kind", "variables", "command", "options"),
    [
        ("mixed", 4, "orient", {}),
        ("changing", 3, "orient", {"context": "context"}),
        ("var", 3, "granger", {"instantaneous": True}),
        ("factors", 3, "rank_factor", {}),
        ("measurement-error", 4, "measurement_error", {}),
        ("selection", 4, "selection", {}),
    ],
)
def test_every_graph_gains_stabilities_and_is_otherwise_unchanged(kind, variables, command, options):
    data, _ = causalcli.simulate(kind, variables=variables, rows=1000)
    plain, graph = (getattr(causalcli, command)(data, jobs=1, bootstrap=n, **options) for n in (None, 2))
    assert max(edge.extra["stability"] for edge in graph.edges) == 1
    assert "bootstrap_refused" not in graph.settings
    assert [replace(edge, extra={}) for edge in graph.edges] == [replace(edge, extra={}) for edge in plain.edges]
    names = {node.id for node in graph.nodes}
    assert all({link["source"], link["target"]} <= names for link in graph.model["candidates"])


def test_links_that_chance_draws_are_not_stable():
    noise = np.random.default_rng(0).normal(size=(200, 20))
    graph = causalcli.skeleton(noise, method="pc", alpha=0.05, bootstrap=20, jobs=1)
    shares = [edge.extra["stability"] for edge in graph.edges]
    assert len(shares) > 3 and max(shares) < 0.8


def test_a_group_gets_the_stabilities_that_it_would_alone():
    data, _ = causalcli.simulate("linear", variables=6, rows=120)
    options = {"method": "pc", "bootstrap": 6, "jobs": 1}
    _, second = causalcli.skeleton(data.with_columns(site=np.arange(120) // 60), by="site", **options)
    assert replace(second, by=None) == causalcli.skeleton(data.tail(60), **options)


def night(seed, planted=0.0):
    """Ten series, each driven by its own past and, in pairs, by one another."""
    rng = np.random.default_rng(seed)
    weights = np.diag(np.full(10, 0.5)) + np.diag([0.4, 0] * 4 + [0.12], -1)
    weights[0, 5] = planted
    values = rng.normal(size=(600, 10))
    for step in range(1, len(values)):
        values[step] += weights @ values[step - 1]
    return pl.DataFrame(values, [f"x{k}" for k in range(10)])


def test_two_nights_agree_unless_a_link_is_planted(tmp_path):
    paths = [tmp_path / f"{k}.json" for k in range(3)]
    for path, data in zip(paths, (night(0), night(1), night(2, planted=0.4)), strict=True):
        path.write_bytes(causalcli.render(causalcli.granger(data, method="var", lags=1, bootstrap=20, jobs=1)))
    assert call("compare", paths[0], paths[1]).status == 1
    assert call("compare", paths[0], paths[1], "--stable", "-q") == (0, b"", "")
    changed = call("compare", paths[0], paths[2], "--stable")
    assert (changed.status, changed.json["shd"]) == (1, 1)
    assert changed.json["added"][0].items() >= {"source": "x5", "target": "x0", "lag": 1, "stability": 1}.items()


def test_stabilities_survive_a_file_and_reach_the_drawing():
    stored = call("orient", SAMPLES / "linear.csv", "--method", "pc", "--bootstrap", 2, "--jobs", 1).out
    assert json.loads(stored)["graph"]["model"]["candidates"]
    assert call("render", "-", stdin=stored).out == stored
    assert b"(100%)" in call("render", "-", "-f", "dot", stdin=stored).out


@pytest.mark.parametrize(
    "words",
    [
        ("--bootstrap", 1),
        ("--bootstrap", 10**6),
        ("--jobs", 0),
        ("--scheduler", "unused"),
        ("--jobs", 2, "--scheduler", "unused", "--bootstrap", 2),
    ],
)
def test_bad_options_are_refused_before_the_data_is_read(words):
    assert call("orient", "absent.csv", *words).refuses(words[0])


def test_a_terminal_shows_the_halves_and_each_run_s_own_progress(monkeypatch):
    monkeypatch.setattr("causalcli.cli.progress.PATIENCE_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    done = call("orient", SAMPLES / "linear.csv", "--bootstrap", 2, "--jobs", 2, terminal=["stderr"])
    assert "Ordering" in done.err.partition("Half-samples")[2]
