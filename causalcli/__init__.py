"""Find cause and effect in tables.

Each command is a function of the same name. Nothing is loaded until it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from causalcli.api import (
        changes,
        compare,
        confounded_var,
        effect,
        granger,
        inspect,
        measurement_error,
        orient,
        rank_factor,
        render,
        selection,
        simulate,
        skeleton,
        subsample,
        test,
    )
    from causalcli.errors import InputError
    from causalcli.io.plots import draw
    from causalcli.results import Edge, Graph, Node
    from causalcli.run import GroupError
    from causalcli.settings import Knowledge

__version__ = "0.1.0"

__all__ = [
    "Edge",
    "Graph",
    "GroupError",
    "InputError",
    "Knowledge",
    "Node",
    "changes",
    "compare",
    "confounded_var",
    "draw",
    "effect",
    "granger",
    "inspect",
    "measurement_error",
    "orient",
    "rank_factor",
    "render",
    "selection",
    "simulate",
    "skeleton",
    "subsample",
    "test",
]

# Every other public name is a command, and lives in the API.
_HOMES = {
    "Edge": "results",
    "Graph": "results",
    "GroupError": "run",
    "InputError": "errors",
    "Knowledge": "settings",
    "Node": "results",
    "draw": "io.plots",
}

if not TYPE_CHECKING:  # Hidden, so that type checkers still catch a misspelt name.

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
