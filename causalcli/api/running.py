"""What every command on a table does: sort its keywords, read, and run."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import partial
from typing import Any

from causalcli.api.inputs import clusters_from, graph_from, graphs_from, knowledge_from, names_from, variances_from
from causalcli.api.options import DEFAULT_SEED, Data, checked_seed
from causalcli.commands import Pipeline, R
from causalcli.io.tables import read_table
from causalcli.io.tables.options import ReadOptions
from causalcli.run.groups import Job
from causalcli.settings import Settings

# Keywords that may arrive in several forms, and what brings each to the one that its record holds.
CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "graph": graph_from,
    "knowledge": knowledge_from,
    "clusters": clusters_from,
    "variances": variances_from,
    **dict.fromkeys(("columns", "exclude", "categorical", "levels", "missing", "long"), names_from),
}


def run(pipeline: Pipeline[R], data: Data, by: str | None, options: Mapping[str, Any]) -> R | list[R]:
    options = dict(options)
    graphs = graphs_from(options.pop("graph")) if by is not None and "graph" in options else []
    # The data is read last: it is the slowest thing to find fault with.
    job = Job(pipeline, Settings(**_fields(Settings, options)), checked_seed(options.get("seed", DEFAULT_SEED)))
    keys = job.settings.keys + (() if by is None else (by,))
    read = partial(read_table, data, ReadOptions(**_fields(ReadOptions, options), keys=keys))
    if by is None and not options.keys() & {"bootstrap", "jobs", "scheduler"}:
        return job(read())
    from causalcli.run.repeat import repeated
    from causalcli.run.workers import Resources

    resources = Resources(options.get("jobs"), options.get("scheduler"))
    return repeated(job, read, by, options.get("bootstrap"), resources, graphs)


def _fields(record: type[Settings | ReadOptions], options: Mapping[str, Any]) -> dict[str, Any]:
    names = [field.name for field in fields(record) if field.name in options]
    return {name: CONVERTERS[name](options[name]) if name in CONVERTERS else options[name] for name in names}
