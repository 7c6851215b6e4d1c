"""Results out and graphs in. The module of a format is loaded when it is used."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from causalcli import COMMANDS
from causalcli.errors import InputError, install_command
from causalcli.results import Graph, Result

# How a file begins, and the function that returns its graphs in their JSON shape.
OPENINGS = {
    r"\{\s*[\"}]|\[\s*[{\]]": "document:read_json",
    r"<(\?xml|graphml|!--|!DOCTYPE)": "exchange:read_graphml",
    r"Graph Nodes:": "exchange:read_tetrad",
    r"((creator|version)\b.*\s*)*graph\s*\[": "network:read_gml",
    r'(strict\s+)?(digraph|graph|dag|pdag|mag|pag)\s*(\w+|".*")?\s*\{': "dot_grammar:read_dot",
    r"(?s)\{|[^,]*([->]\s*\{|\}\s*[-<])": "dot_grammar:read_dot",  # Typed arrows, with groups such as {a b}.
    r"": "edge_list:read_edge_list",
}
_REMARKS = re.compile(r"(\s|(//|#).*|/\*(?s:.*?)\*/)*")


@dataclass(frozen=True)
class View:
    """How a table is shown."""

    width: int = 100
    colour: bool = False
    limit: int | None = None


@dataclass(frozen=True)
class Format:
    """`module` has `write_NAME(results)`, which returns text or bytes."""

    module: str
    extensions: tuple[str, ...]
    records: tuple[type[Result], ...] = (Graph,)
    groups: bool = False
    """Whether one file can hold several results."""
    lags: bool = True
    binary: bool = False


PICTURES = ("svg", "png", "pdf")
FORMATS = {
    "json": Format("document", (".json", ".jsonl", ".ndjson"), (Result,), groups=True),
    "dot": Format("dot", (".dot", ".gv"), groups=True),
    "table": Format("screen", (".txt",), (Result,), groups=True),
    "csv": Format("edge_list", (".csv",), (Result,), groups=True),
    "graphml": Format("exchange", (".graphml",)),
    "gml": Format("network", (".gml",), lags=False),
    "tetrad": Format("exchange", (".tetrad",), lags=False),
    "dagitty": Format("exchange", (".dagitty",), lags=False),
    "svg": Format("dot", (".svg",)),
    "png": Format("dot", (".png",), binary=True),
    "pdf": Format("dot", (".pdf",), binary=True),
}


def encode(
    results: Sequence[Result], format: str, *, width: int = 100, colour: bool = False, limit: int | None = None
) -> bytes:
    """The results as one file. `width`, `colour` and `limit` (the most edges listed per result) shape a table."""
    for result in results:
        lagged = isinstance(result, Graph) and any(edge.lag for edge in result.edges)
        check_format(type(result), format, several=len(results) > 1, lagged=lagged)
    if not results:
        return b""
    write = _function(f"{FORMATS[format].module}:write_{format}")
    written: str | bytes = write(results, View(width, colour, limit)) if format == "table" else write(results)
    return written.encode() if isinstance(written, str) else written


def extension(path: str | Path) -> str:
    return Path(path).suffix.lower().removeprefix(".")


def format_of(path: str | Path) -> str:
    """The format that a file's extension asks for."""
    for name, format in FORMATS.items():
        if f".{extension(path)}" in format.extensions:
            return name
    extensions = ", ".join(format.extensions[0] for format in FORMATS.values())
    raise InputError(f"Cannot tell a format from the name {str(path)!r}. End it in one of {extensions}, or add -f.")


def check_format(result_type: type[Result], format: str, *, several: bool = False, lagged: bool = False) -> None:
    """Refuse a format that cannot hold such a result, `several` of them in one file, or a `lagged` graph."""
    usable = [name for name, each in FORMATS.items() if issubclass(result_type, each.records)]
    if format not in usable:
        cause = f"This result cannot be written as {format}" if format in FORMATS else f"There is no format {format!r}"
        raise InputError(f"{cause}. Choose from {', '.join(usable)}.")
    if several and not FORMATS[format].groups:
        raise InputError(
            f"One {format} file holds one graph, not one for each group. "
            f"Write a file for each with -o 'graph-{{group}}.{format}', or choose json, csv, dot or table."
        )
    if lagged and not FORMATS[format].lags:
        raise InputError(f"The {format} format has no place for lags. Choose json, csv, graphml or dot.")
    if format in PICTURES and not find_spec("pygraphviz"):
        raise InputError(
            f"Drawing {format} needs Graphviz. Pipe -f dot into your own dot -T{format} or, "
            f"to install it, run: {install_command('pygraphviz')}"
        )


def read_graphs(source: Any) -> list[Graph]:
    """Every graph in a file, on stdin for "-", or in whatever else Python holds a graph in."""
    from causalcli.io.formats.validation import graph_from
    from causalcli.io.side_files import side_file

    is_text = isinstance(source, str) and re.search(r"->|\n|graph\s*[\[{]", source) and not os.path.exists(source)  # noqa: PTH110
    if isinstance(source, str | os.PathLike) and not is_text:
        with side_file(os.fspath(source), "a graph") as text:
            return _parsed(text)
    try:
        if is_text or getattr(source, "shape", ())[1:]:  # A frame or an array is an edge list or a matrix.
            return _parsed(source if is_text else import_module("causalcli.io.rows").csv_of(source))
        return [graph_from(_function("network:document_of")(source))]
    except (InputError, TypeError) as error:
        raise InputError(f"Cannot read a graph from this {type(source).__name__}: {error}.") from None


def _parsed(text: str) -> list[Graph]:
    from causalcli.io.formats.validation import graph_from

    if not (start := _REMARKS.sub("", text, count=1)):
        raise InputError("it is empty")
    reader = next(name for opening, name in OPENINGS.items() if re.match(opening, start, re.I))
    if not (documents := _function(reader)(text)):
        raise InputError("it holds no graph")
    return [graph_from(document, drawn=reader.endswith("dot")) for document in documents]


def _function(path: str) -> Any:
    module, name = path.split(":")
    return getattr(import_module(f"{__name__}.{module}"), name)


def report_of(result: Result) -> ModuleType | None:
    """The module `report` of the command, which shows what lies beyond a graph's edges.

    It has `lines(result, view)` for the terminal and, where the result is no graph, `COLUMNS` and `rows(document)`.
    """
    name = f"causalcli.commands.{result.command.replace('-', '_')}.report"
    return import_module(name) if result.command in COMMANDS and find_spec(name) else None
