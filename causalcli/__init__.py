"""Find cause and effect in tables.

Each command is a function of the same name. Nothing is loaded until it is first used.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from causalcli.api import compare as compare
    from causalcli.api import render as render
    from causalcli.api import simulate as simulate
    from causalcli.commands.changes import changes as changes
    from causalcli.commands.check import check as check
    from causalcli.commands.confounded_var import confounded_var as confounded_var
    from causalcli.commands.effect import effect as effect
    from causalcli.commands.granger import granger as granger
    from causalcli.commands.inspect import inspect as inspect
    from causalcli.commands.measurement_error import measurement_error as measurement_error
    from causalcli.commands.orient import orient as orient
    from causalcli.commands.rank_factor import rank_factor as rank_factor
    from causalcli.commands.root_cause import root_cause as root_cause
    from causalcli.commands.selection import selection as selection
    from causalcli.commands.skeleton import skeleton as skeleton
    from causalcli.commands.subsample import subsample as subsample
    from causalcli.commands.test import test as test
    from causalcli.errors import InputError as InputError
    from causalcli.io.plots import draw as draw
    from causalcli.results import Edge as Edge
    from causalcli.results import Graph as Graph
    from causalcli.results import Knowledge as Knowledge
    from causalcli.results import Node as Node
    from causalcli.run import GroupError as GroupError

__version__ = "0.2.0"

COMMANDS = {
    name.replace("_", "-"): name
    for name in sorted(os.listdir(f"{__path__[0]}/commands"))  # noqa: PTH208
    if name != "shared" and name.isidentifier() and not name.startswith("_")
}
"""The commands on a table, each with the name of its package and function."""

_HOMES = {
    **{name: f"commands.{name}" for name in COMMANDS.values()},
    **dict.fromkeys(("compare", "render", "simulate"), "api"),
    **dict.fromkeys(("Edge", "Graph", "Knowledge", "Node"), "results"),
    "GroupError": "run",
    "InputError": "errors",
    "draw": "io.plots",
}

if not TYPE_CHECKING:  # Hidden, so that type checkers still catch a misspelt name.
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__():
        return sorted({*globals(), *_HOMES})
