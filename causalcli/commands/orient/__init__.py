"""The command `orient`, and its options."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from causalcli.command import command
from causalcli.commands.shared.clustered import SeekingClusters
from causalcli.errors import InputError
from causalcli.options import (
    Choice,
    GivenGraph,
    Searching,
    Switch,
    Targeted,
    graph_file,
    method_among,
    plot_file,
    switch,
)
from causalcli.results import Graph

if TYPE_CHECKING:
    from numpy.random import Generator

    from causalcli.table import Table


_TESTS = ("test", "depth")
METHODS = {
    "auto": ("context", "latent", "best_guess"),
    "order": ("context", "latent", "best_guess"),
    "pc": ("context", *_TESTS, "best_guess"),
    "fci": (*_TESTS, "latent"),
    "lingam": ("latent", "best_guess"),
    **dict.fromkeys(("ica-lingam", "cyclic", "anm", "pnl", "igci"), ("best_guess",)),
}


class OrientOptions(SeekingClusters, Searching, Targeted):
    method: Choice = method_among(METHODS)
    graph: GivenGraph = graph_file("Keep the links of this graph, and find only their directions.")
    latent: Switch = switch("Allow for hidden common causes.")
    best_guess: Switch = switch("Orient every edge, and mark the arrows that are guesses.")
    plot: Switch = plot_file("For two columns, draw the fit and its residuals both ways: png, svg or pdf.")

    def checked(self) -> Self:
        """With the method resolved, unless it cannot go with the other options."""
        if self.latent and self.best_guess:
            raise InputError("--best-guess gives a DAG, which has no hidden causes. Leave it or --latent out.")
        if self.latent and self.context is not None:
            raise InputError(
                "--context stands in for the hidden causes, and allows no others. Leave it or --latent out."
            )
        options = self if self.latent else self.resolved()
        pooling = [name for name, usable in METHODS.items() if "context" in usable]
        if self.context is not None and options.method not in pooling:
            raise InputError(f"--method {options.method} cannot use --context. Choose from {', '.join(pooling)}.")
        if self.context is not None and self.plot:
            raise InputError(f"--method {options.method} cannot use --plot. Leave it out, or choose another method.")
        options.check_method(*(_TESTS if self.latent else ()))
        return options


@command(
    OrientOptions,
    Graph,
    "causalcli orient sample_data/linear.csv",
    "causalcli orient sample_data/mixed.csv -o graph.json -o graph.dot",
    "causalcli orient sample_data/hidden.csv --latent",
    position=20,
)
def orient(table: Table, options: OrientOptions, rng: Generator) -> Graph:
    """Find the links, and which way each one points.

    An edge whose direction the data cannot tell stays undirected.
    """
    from causalcli.commands.orient.pipeline import orient

    return orient(table, options, rng)
