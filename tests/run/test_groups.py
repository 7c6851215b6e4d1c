import pickle

import numpy as np
import pytest

from causalcli import progress
from causalcli.errors import InputError
from causalcli.results import Result
from causalcli.run import GroupError
from causalcli.run.groups import Job
from causalcli.run.repeat import repeated
from causalcli.run.workers import Resources
from causalcli.settings import Settings
from causalcli.table import Table


def drawing(table, settings, rng):
    if table.rows < 2:
        raise InputError("Too few rows.")
    return Result(command="draw", rows=table.rows, settings={"draw": rng.random(), "names": table.names})


JOB = Job(drawing, Settings(), seed=3)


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
