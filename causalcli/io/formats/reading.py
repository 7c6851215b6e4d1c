"""Graphs in, in whichever format their content shows."""

import re
from importlib import import_module
from pathlib import Path

from causalcli.errors import InputError
from causalcli.io.formats.validation import graph_from
from causalcli.io.side_files import side_file
from causalcli.results import Graph

# How a file begins, and the module whose `read(text)` returns its graphs in their JSON shape. Others are edge lists.
OPENINGS = {
    r"\{|\[\s*[{\]]": "json_lines",
    r"<(\?xml|graphml|!--|!DOCTYPE)": "graphml",
    r"Graph Nodes:": "tetrad",
    r"(dag|pdag|mag|pag)\s*\{": "dagitty",
}
_DOT = re.compile(r'(strict\s+)?(di)?graph\s*(\w+|".*")?\s*\{')


def read_graphs(source: str | Path) -> list[Graph]:
    """Every graph in a file, or on stdin for "-"."""
    with side_file(source, "a graph") as text:
        if not text.strip():
            raise InputError("it is empty")
        if _DOT.match(text.lstrip()):
            raise InputError("DOT is only a drawing. Store the graph as json, and give that")
        module = next((name for start, name in OPENINGS.items() if re.match(start, text.lstrip(), re.I)), "edge_list")
        documents = import_module(f"{__package__}.{module}").read(text)
        if not documents:
            raise InputError("it holds no graph")
        return [graph_from(document) for document in documents]
