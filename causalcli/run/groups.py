"""Runs a pipeline once on a table, or once on each of its groups."""

from dataclasses import dataclass, field
from typing import Any, Generic

import numpy as np

from causalcli.errors import InputError
from causalcli.pipelines import Pipeline, R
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


@dataclass
class Parts(Generic[R]):
    """What every task shares: the job, and the whole table or each of its groups."""

    job: Job[R]
    tables: list[Table]
    latest: tuple[int | None, Any] = field(default=(None, None), init=False)
    """A part's number, and what a task has worked out about it. It stays in its process."""

    def table(self, part: int) -> Table:
        return self.tables[part].consolidated()

    def __reduce__(self) -> tuple[Any, ...]:
        return Parts, (self.job, self.tables)


@dataclass(frozen=True)
class WholeRun:
    """A task. A part that is refused does not stop the others."""

    part: int

    def __call__(self, parts: Parts[R]) -> R | InputError:
        try:
            return parts.job(parts.table(self.part))
        except InputError as error:
            return error
