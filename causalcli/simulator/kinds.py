"""The kinds of data that can be simulated. The help lists them, so this module loads none."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from causalcli.errors import InputError

if TYPE_CHECKING:
    from numpy.random import Generator

    from causalcli.simulator.design import Design, Simulation

# Each names a function from a design and a generator to a simulation.
KINDS = {
    "linear": "structural:linear",
    "non-gaussian": "structural:non_gaussian",
    "nonlinear": "structural:nonlinear",
    "categorical": "structural:categorical",
    "mixed": "structural:mixed",
    "hidden": "structural:hidden",
    "changing": "changing:changing",
    "var": "var:var",
    "subsampled": "var:subsampled",
    "aggregated": "var:aggregated",
    "confounded-var": "var:confounded_var",
    "factors": "factors:factors",
    "measurement-error": "structural:measurement_error",
    "selection": "selection:selection",
}


def simulate(kind: str, design: "Design", rng: "Generator") -> "Simulation":
    """A random system of this kind: a table of its rows, and its true graph."""
    if kind not in KINDS:
        raise InputError(f"There is no kind {kind!r} to simulate. Choose from {', '.join(KINDS)}.")
    made: Simulation = resolve_name(f"{__package__}.{KINDS[kind]}")(design, rng)
    settings = {"kind": kind, "degree": 2 * design.edges / design.variables, "gaps": design.gaps}
    return replace(made, truth=replace(made.truth, rows=design.rows, settings=settings))
