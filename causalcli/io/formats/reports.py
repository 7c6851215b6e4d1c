"""What a command shows beyond a graph's edges stands in the module `report` of its package.

That has `lines(result, view)` for the terminal. Where the result is no graph, it also has `COLUMNS` and
`rows(document)` for CSV.
"""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from causalcli import COMMANDS
from causalcli.results import Result


def report_of(result: Result) -> ModuleType | None:
    name = f"causalcli.commands.{result.command.replace('-', '_')}.report"
    return import_module(name) if result.command in COMMANDS and find_spec(name) else None
