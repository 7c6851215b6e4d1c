"""Side inputs, whether they arrive as objects or as files."""

from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from typing import Any

from causalcli.api.options import File, Graphs
from causalcli.errors import InputError
from causalcli.io.formats import read_graphs
from causalcli.results import Graph
from causalcli.settings import Knowledge


def names_from(names: Iterable[object]) -> tuple[str, ...]:
    """A lone string is one name, not a list of letters."""
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def graph_from(source: Graphs) -> Graph:
    first, *others = graphs_from(source)
    if others:
        raise InputError(f"--graph holds {len(others) + 1} graphs. Give one, or add the --by that made them.")
    return first


def graphs_from(source: Graphs) -> list[Graph]:
    if isinstance(source, str | PathLike):
        return read_graphs(fspath(source))
    if not source:
        raise InputError("The list of graphs is empty. Give at least one.")
    return [source] if isinstance(source, Graph) else list(source)


def knowledge_from(source: Knowledge | File) -> Knowledge:
    from causalcli.io.knowledge import read_knowledge

    return source if isinstance(source, Knowledge) else read_knowledge(fspath(source))


def clusters_from(source: Mapping[str, Iterable[str]] | File) -> Mapping[str, tuple[str, ...]]:
    from causalcli.io.clusters import read_clusters

    if isinstance(source, Mapping):
        return {str(factor): names_from(items) for factor, items in source.items()}
    return read_clusters(fspath(source))


def variances_from(source: Mapping[str, float] | File) -> Mapping[str, float]:
    from causalcli.io.variances import read_variances

    return dict(source) if isinstance(source, Mapping) else read_variances(fspath(source))


def invocation(data: object, by: str | None, options: Mapping[str, Any]) -> tuple[str, ...]:
    """The words that make a command line read the data in the same way. Data in memory stands as stdin."""
    from causalcli.commands.inspect.checks import list_option

    words = [fspath(data) if isinstance(data, str | PathLike) else "-"]
    for name, value in options.items():
        if value is None or name in ("jobs", "scheduler"):
            continue
        if name in ("separator", "encoding", "levels"):
            words += [word for each in names_from(value) for word in (f"--{name}", each)]
        else:
            words += list_option(f"--{name}", filter(None, names_from(value)))
    return tuple(words) + (() if by is None else ("--by", by))
