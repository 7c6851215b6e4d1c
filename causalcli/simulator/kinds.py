"""The kinds of data that can be simulated. To add one, add a line to KINDS."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module

from numpy.random import Generator

from causalcli.errors import InputError
from causalcli.simulator import mechanisms
from causalcli.simulator.design import Design, Simulation
from causalcli.simulator.structural import structural


def _in_own_module(name: str, design: Design, rng: Generator) -> Simulation:
    made: Simulation = import_module(f"{__package__}.{name}").make(design, rng)
    return made


KINDS: dict[str, Callable[[Design, Generator], Simulation]] = {
    "linear": partial(structural, makers=[mechanisms.linear]),
    "non-gaussian": partial(structural, makers=[mechanisms.non_gaussian]),
    "nonlinear": partial(structural, makers=[mechanisms.nonlinear]),
    "categorical": partial(structural, makers=[mechanisms.categorical]),
    "mixed": partial(structural, makers=[mechanisms.linear, mechanisms.categorical]),
    "hidden": partial(structural, makers=[mechanisms.linear], hidden=0.2),
    **{
        kind: partial(_in_own_module, kind.replace("-", "_"))
        for kind in (
            "changing",
            "var",
            "subsampled",
            "aggregated",
            "confounded-var",
            "factors",
            "measurement-error",
            "selection",
        )
    },
}


def simulate(kind: str, design: Design, rng: Generator) -> Simulation:
    """A random system of this kind: a table of its rows, and its true graph."""
    if kind not in KINDS:
        raise InputError(f"There is no kind {kind!r} to simulate. Choose from {', '.join(KINDS)}.")
    made = KINDS[kind](design, rng)
    settings = {"kind": kind, "degree": 2 * design.edges / design.variables, "gaps": design.gaps}
    return replace(made, truth=replace(made.truth, rows=design.rows, settings=settings))
