"""Repeats a job by group, on resamples, or both."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from causalcli import progress
from causalcli.command import R
from causalcli.errors import InputError
from causalcli.results import Graph
from causalcli.run import GROUPS_STAGE, GroupError
from causalcli.run.groups import Job, Parts, jobs_by_group, whole_run
from causalcli.run.workers import Resources, Workers
from causalcli.table import Table

MOST_RESAMPLES = 10_000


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
        jobs = {None: job} if by is None else jobs_by_group(job, by, groups, graphs)
        workers: Workers[Parts[Any]] = workers_for(Parts(list(jobs.values()), [groups[value] for value in jobs]))
        outcomes = [whole_run(0, workers.shared)] if by is None else _by_group(workers)
        if resamples is not None:
            from causalcli.run.half_sampling import with_stability

            outcomes = with_stability(workers, outcomes, resamples)
    if by is not None:
        lacking = InputError("--graph holds no graph for this group. Find the graphs on this data.")
        return _labelled(by, dict.fromkeys(groups, lacking) | dict(zip(jobs, outcomes, strict=True)))
    if isinstance(outcome := outcomes[0], InputError):
        raise outcome
    result: R = outcome
    return result


def _by_group(workers: Workers[Parts[R]]) -> list[R | InputError]:
    rows = [table.rows for table in workers.shared.tables]
    total, done, outcomes = sum(rows), 0, {}
    progress.report(GROUPS_STAGE, 0)
    for part, outcome in workers.completed(partial(whole_run, part) for part in range(len(rows))):
        outcomes[part] = outcome
        done += rows[part]
        progress.report(GROUPS_STAGE, done / total)
    return [outcomes[part] for part in range(len(rows))]


def _labelled(column: str, outcomes: dict[Any, R | InputError]) -> list[R]:
    refused = {value: str(outcome) for value, outcome in outcomes.items() if isinstance(outcome, InputError)}
    results = [
        replace(each, by={column: value}) for value, each in outcomes.items() if not isinstance(each, InputError)
    ]
    if refused:
        raise GroupError(column, results, refused)
    return results
