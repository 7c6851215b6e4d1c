from typing import Annotated

import typer

from causalcli.cli.declare import command
from causalcli.cli.options import WRITING
from causalcli.cli.parsing import Source
from causalcli.cli.writing import Writer
from causalcli.io.formats import read_graphs
from causalcli.results import Graph

EXAMPLES = ("causalcli render sample_data/linear.truth.json -f dot",)


@command(writing=WRITING)
def render(
    writer: Writer,
    graph: Annotated[str, typer.Argument(metavar="GRAPH", parser=Source, help="A stored graph, or - for stdin.")],
) -> None:
    """Write a stored graph in another format."""
    writer.check(Graph)
    writer.write(read_graphs(graph))
