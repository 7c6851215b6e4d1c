from typing import Any

import causalcli
from causalcli.cli.declare import command
from causalcli.cli.options import CONTEXT, READING, RESAMPLING, SEARCHING, SELECTING, WRITING, Data, method
from causalcli.cli.writing import Writer
from causalcli.results import Graph

METHODS = ("auto", "order", "pc")
EXAMPLES = (
    "causalcli skeleton sample_data/linear.csv",
    "causalcli skeleton sample_data/linear.csv --method pc --alpha 0.05 -o links.csv",
)


@command(
    searching=(method(*METHODS), *SEARCHING, CONTEXT),
    reading=SELECTING + READING,
    repeating=RESAMPLING,
    writing=WRITING,
)
def skeleton(writer: Writer, data: Data, **options: Any) -> None:
    """Find which variables are directly linked."""
    writer.deliver(Graph, lambda: causalcli.skeleton(data, **options))
