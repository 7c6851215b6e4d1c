"""Runs a pipeline on a table: once, by group, on resamples, or both."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, cast

import numpy as np

from causalcli import progress
from causalcli.command import Pipeline, R
from causalcli.errors import InputError
from causalcli.limits import MOST_RESAMPLES
from causalcli.options import Options
from causalcli.results import Graph
from causalcli.run import GROUPS_STAGE, GroupError
from causalcli.table import Table

if TYPE_CHECKING:
    from causalcli.run.workers import Resources, Workers


@dataclass(frozen=True)
class Job(Generic[R]):
    """All that a run needs beside its table."""

    pipeline: Pipeline[Any, R]
    options: Options
    seed: int

    def __call__(self, table: Table) -> R:
        # A fresh generator each time makes a group's result that of a run on the group alone.
        return self.pipeline(table, self.options, np.random.default_rng(self.seed))


@dataclass
class Parts(Generic[R]):
    """What every task shares: the whole table or each of its groups, and the job for each."""

    jobs: list[Job[R]]
    tables: list[Table]
    latest: tuple[int | None, Any] = field(default=(None, None), init=False)
    """A part's number, and what a task has worked out about it. It stays in its process."""

    def table(self, part: int) -> Table:
        return self.tables[part].consolidated()

    def __reduce__(self) -> tuple[Any, ...]:
        return Parts, (self.jobs, self.tables)


def repeated(
    job: Job[R],
    read: Callable[[], Table],
    by: str | None,
    resamples: int | None,
    resources: Resources,
    graphs: Sequence[Graph] = (),
) -> R | list[R]:
    """With `by`, one result per value of that column, from any `graphs`. `resamples` adds stabilities."""
    if resamples is not None and not 2 <= resamples <= MOST_RESAMPLES:
        raise InputError(f"--bootstrap must lie between 2 and {MOST_RESAMPLES:,}, not {resamples}. 100 is usual.")
    if by is None and resamples is None and resources.scheduler is not None:
        raise InputError("--scheduler shares out the runs of --bootstrap or --by. Add one of them, or leave it out.")
    with resources.claimed() as workers_for:
        groups = {None: read()} if by is None else dict(read().groups(by))
        jobs = {None: job} if by is None else _jobs_by_group(job, by, groups, graphs)
        workers: Workers[Parts[Any]] = workers_for(Parts(list(jobs.values()), [groups[value] for value in jobs]))
        outcomes = [_whole_run(0, workers.shared)] if by is None else _by_group(workers)
        if resamples is not None:
            from causalcli.run.half_sampling import with_stability

            outcomes = with_stability(workers, outcomes, resamples)
    if by is None:
        if isinstance(outcomes[0], InputError):
            raise outcomes[0]
        return cast(R, outcomes[0])
    lacking = InputError("--graph holds no graph for this group. Find the graphs on this data.")
    found = dict.fromkeys(groups, lacking) | dict(zip(jobs, outcomes, strict=True))
    refused = {value: str(each) for value, each in found.items() if isinstance(each, InputError)}
    results = [replace(each, by={by: value}) for value, each in found.items() if not isinstance(each, InputError)]
    if refused:
        raise GroupError(by, results, refused)
    return results


def _jobs_by_group(job: Job[R], column: str, values: Iterable[Any], graphs: Sequence[Graph]) -> dict[Any, Job[R]]:
    """One graph serves every group. Of several, each group gets its own, and one that has none gets no job."""
    jobs = [
        replace(job, options=job.options.to(type(job.options), graph=_within(graph, column))) for graph in graphs
    ] or [job]
    if len(jobs) == 1:
        return dict.fromkeys(values, jobs[0])
    # Values are matched as text, since an edge list cannot tell 2024 from "2024".
    own = {str(g.by[column]): each for g, each in zip(graphs, jobs, strict=True) if g.by and column in g.by}
    if len(own) < len(graphs):
        raise InputError(
            f"--graph holds {len(graphs)} graphs, but not each for its own group of {column!r}. "
            "Give one graph, or the output of one run with the same --by."
        )
    return {value: own[str(value)] for value in values if str(value) in own}


def _within(graph: Graph, column: str) -> Graph:
    """In a group the column is fixed, so it confounds nothing. If it has causes, though, to fix it links them."""
    touching = [edge for edge in graph.edges if column in (edge.source, edge.target)]
    if any(edge.type != "-->" or edge.target == column for edge in touching):
        return graph
    nodes = tuple(node for node in graph.nodes if node.id != column)
    return replace(graph, nodes=nodes, edges=tuple(edge for edge in graph.edges if edge.source != column))


def _whole_run(part: int, parts: Parts[R]) -> R | InputError:
    """A part that is refused does not stop the others."""
    try:
        return parts.jobs[part](parts.table(part))
    except InputError as error:
        return error


def _by_group(workers: Workers[Parts[R]]) -> list[R | InputError]:
    rows = [table.rows for table in workers.shared.tables]
    total, done, outcomes = sum(rows), 0, {}
    progress.report(GROUPS_STAGE, 0)
    for part, outcome in workers.completed(partial(_whole_run, part) for part in range(len(rows))):
        outcomes[part] = outcome
        done += rows[part]
        progress.report(GROUPS_STAGE, done / total)
    return [outcomes[part] for part in range(len(rows))]
