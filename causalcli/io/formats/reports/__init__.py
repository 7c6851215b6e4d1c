"""What each command shows beyond a graph's edges, in a module named after it.

A module has `lines(result, view)` for the terminal. Where its result is no graph, it also has `COLUMNS` and
`rows(document)` for CSV.
"""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

from causalcli.results import Result


def report_of(result: Result) -> ModuleType | None:
    name = result.command.replace("-", "_")
    known = (module.name for module in iter_modules(__path__))
    return import_module(f"{__name__}.{name}") if name in known else None
