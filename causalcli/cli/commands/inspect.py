from typing import Any

import causalcli
from causalcli.cli.declare import command
from causalcli.cli.options import (
    READING,
    REPEATING,
    REPORTING,
    SELECTING,
    Data,
)
from causalcli.cli.writing import Writer
from causalcli.reports.inspect import Inspection

EXAMPLES = ("causalcli inspect sample_data/mixed.csv",)


@command(reading=SELECTING + READING, repeating=REPEATING, writing=REPORTING)
def inspect(writer: Writer, data: Data, **options: Any) -> None:
    """Check a file, and suggest the command to run.

    Start here with a file that is new to you.
    """
    writer.deliver(Inspection, lambda: causalcli.inspect(data, **options))
