import pickle

import numpy as np
import polars as pl
import pytest

import causalcli
from causalcli import progress
from causalcli.commands.orient import OrientOptions
from causalcli.errors import InputError
from causalcli.results import Result
from causalcli.run import GroupError
from causalcli.run.repeat import Job, repeated
from causalcli.run.workers import Resources
from causalcli.table import Table
from tests.commands import call


def drawing(table, settings, rng):
    if table.rows < 2:
        raise InputError("Too few rows.")
    return Result(command="draw", rows=table.rows, settings={"draw": rng.random(), "names": table.names})


JOB = Job(drawing, OrientOptions(), seed=3)


def by_group(table, column):
    return repeated(JOB, lambda: table, column, None, Resources(jobs=1))


def keyed(*keys):
    return Table.of(np.column_stack([keys, range(len(keys))]).astype(float))


def test_each_group_gets_its_rows_and_a_fresh_generator():
    results = by_group(keyed(7, 5, 7, 5, 7), "x0")
    assert [(result.by, result.rows) for result in results] == [({"x0": 5}, 2), ({"x0": 7}, 3)]
    assert all(result.settings == {"draw": np.random.default_rng(3).random(), "names": ["x1"]} for result in results)


def test_refused_groups_are_all_named_and_keep_the_others():
    with pytest.raises(GroupError) as caught:
        by_group(keyed(0, 0, *range(100, 120)), "x0")
    error = pickle.loads(pickle.dumps(caught.value))
    assert [result.by for result in error.results] == [{"x0": 0}]
    assert error.refused == dict.fromkeys(range(100, 120), "Too few rows.")
    assert all(str(value) in str(error) for value in error.refused)


def test_a_reason_that_every_group_shares_is_said_once():
    with pytest.raises(GroupError, match=r"^No group of 'x0' could be used. Too few rows.$"):
        by_group(keyed(1, 2, 3), "x0")


def test_progress_counts_rows():
    heard = []
    token = progress.listener.set(lambda stage, share: heard.append(share))
    by_group(keyed(1, 1, 1, 2, 2), "x0")
    progress.listener.reset(token)
    assert heard == [0, 0.6, 1]


@pytest.fixture
def sites(tmp_path):
    """In site 1, x moves y by 2. In site 2, it moves z."""
    x, y, z = np.random.default_rng(0).normal(size=(3, 400))
    first = np.arange(400) < 200
    pl.DataFrame({"site": 2 - first, "x": x, "y": y + 2 * x * first, "z": z + 2 * x * ~first}).write_csv(tmp_path / "d")
    return tmp_path / "d"


@pytest.mark.parametrize("format", ["json", "csv"])
def test_each_group_gets_its_own_graph(sites, format):
    graphs = causalcli.render(causalcli.skeleton(sites, by="site", jobs=1)[::-1], format)
    found = call("orient", sites, "--by", "site", "--graph", "-", "--bootstrap", 2, "--jobs", 1, stdin=graphs).lines
    links = [[(edge["source"], edge["target"], edge["stability"]) for edge in graph["edges"]] for graph in found]
    assert links == [[("x", "y", 1)], [("x", "z", 1)]]
    assert call("orient", sites, "--by", "x", "--graph", "-", stdin=graphs).refuses("its own group of 'x'")


def test_a_group_without_a_graph_is_refused_alone(sites):
    graphs, table = causalcli.skeleton(sites, by="site", jobs=1), pl.read_csv(sites)
    with pytest.raises(GroupError, match="no graph for this group") as caught:
        causalcli.effect(table.with_columns(pl.col("site") - 1), by="site", graph=graphs, cause="x", outcome="y")
    assert list(caught.value.refused) == [0]
    assert [result.by for result in caught.value.results] == [{"site": 1}]


def test_the_grouping_column_confounds_nothing_within_a_group(sites):
    asked = ("effect", sites, "--by", "site", "--cause", "x", "--outcome", "y", "--graph", "-")
    found = call(*asked, stdin=b"source,target\nsite,x\nsite,y\nx,y\n").lines
    assert [result["estimate"] for result in found] == pytest.approx([2, 0], abs=0.2)
