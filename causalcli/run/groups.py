"""Runs a pipeline once on a table, or once on each of its groups."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic

import numpy as np

from causalcli import progress
from causalcli.errors import InputError
from causalcli.pipelines import Pipeline, R
from causalcli.run import GROUPS_STAGE, GroupError
from causalcli.settings import Settings
from causalcli.table import Table


@dataclass(frozen=True)
class Job(Generic[R]):
    """All that a run needs beside its table."""

    pipeline: Pipeline[R]
    settings: Settings
    seed: int

    def __call__(self, table: Table) -> R:
        # A fresh generator each time makes a group's result that of a run on the group alone.
        return self.pipeline(table, self.settings, np.random.default_rng(self.seed))


def by_group(job: Callable[[Table], R], table: Table, column: str) -> list[R]:
    """One result per value of `column`. A group that is refused does not stop the others."""
    results, refused = [], {}
    for value, outcome in map(partial(_attempt, job), _announced(table, column)):
        if isinstance(outcome, InputError):
            refused[value] = str(outcome)
        else:
            results.append(replace(outcome, by={column: value}))
    if refused:
        raise GroupError(column, results, refused)
    return results


def _announced(table: Table, column: str) -> Iterator[tuple[Any, Table]]:
    done = 0
    for value, group in table.groups(column):
        progress.report(GROUPS_STAGE, done / table.rows)
        yield value, group
        done += group.rows


def _attempt(job: Callable[[Table], R], group: tuple[Any, Table]) -> tuple[Any, R | InputError]:
    value, table = group
    try:
        return value, job(table)
    except InputError as error:
        return value, error
