"""Runs a pipeline once on a table, or once on each of its groups."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic

import numpy as np

from causalcli.command import Pipeline, R
from causalcli.errors import InputError
from causalcli.options import Options
from causalcli.results import Graph
from causalcli.table import Table


@dataclass(frozen=True)
class Job(Generic[R]):
    """All that a run needs beside its table."""

    pipeline: Pipeline[Any, R]
    options: Options
    seed: int

    def __call__(self, table: Table) -> R:
        # A fresh generator each time makes a group's result that of a run on the group alone.
        return self.pipeline(table, self.options, np.random.default_rng(self.seed))


def jobs_by_group(job: Job[R], column: str, values: Iterable[Any], graphs: Sequence[Graph]) -> dict[Any, Job[R]]:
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


def whole_run(part: int, parts: Parts[R]) -> R | InputError:
    """A part that is refused does not stop the others."""
    try:
        return parts.jobs[part](parts.table(part))
    except InputError as error:
        return error
