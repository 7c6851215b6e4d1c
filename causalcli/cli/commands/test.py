from dataclasses import replace
from typing import Annotated, Any

import typer

import causalcli
from causalcli.cli.declare import command
from causalcli.cli.options import FORMAT, OUTPUT, QUIET, READING, REPEATING, SEED, TEST, Data, name_list
from causalcli.cli.writing import Writer
from causalcli.results import Independence

TESTING = (name_list("given", "Hold these columns fixed."), TEST, SEED)
WRITING = (OUTPUT, replace(FORMAT, choices=("json", "table", "csv")), QUIET)
EXAMPLES = ("causalcli test sample_data/linear.csv x0 x1 --given x2,x3",)


@command(testing=TESTING, reading=READING, repeating=REPEATING, writing=WRITING)
def test(
    writer: Writer,
    data: Data,
    x: Annotated[str, typer.Argument(metavar="X", help="One column.")],
    y: Annotated[str, typer.Argument(metavar="Y", help="The other.")],
    **options: Any,
) -> None:
    """Test whether two columns are independent, given others.

    A small p-value says that they are not.
    """
    writer.deliver(Independence, lambda: causalcli.test(data, x, y, **options))
