"""Side inputs, whether they arrive as objects or as files."""

from collections.abc import Iterable
from os import PathLike, fspath

from causalcli.api.options import File, Graphs
from causalcli.errors import InputError
from causalcli.io.formats import read_graph, read_graphs
from causalcli.results import Graph
from causalcli.settings import Knowledge


def names_from(names: Iterable[object]) -> tuple[str, ...]:
    """A lone string is one name, not a list of letters."""
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def graph_from(source: Graph | File) -> Graph:
    return source if isinstance(source, Graph) else read_graph(fspath(source))


def graphs_from(source: Graphs) -> list[Graph]:
    if isinstance(source, str | PathLike):
        return read_graphs(fspath(source))
    if not source:
        raise InputError("The list of graphs is empty. Give at least one.")
    return [source] if isinstance(source, Graph) else list(source)


def knowledge_from(source: Knowledge | File) -> Knowledge:
    from causalcli.io.knowledge import read_knowledge

    return source if isinstance(source, Knowledge) else read_knowledge(fspath(source))
