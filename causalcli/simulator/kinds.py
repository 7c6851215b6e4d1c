"""The kinds of data that can be simulated. The help lists them, so this module loads none."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from causalcli.errors import InputError
from causalcli.options import Option, Seeded, real, whole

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


class Simulating(Seeded):
    variables: Option[int, int] = Option("N", "The number of columns (default 10).", default=10, parse=whole)
    rows: Option[int, int] = Option("N", "The number of rows (default 1000).", default=1000, parse=whole)
    degree: Option[float, float | None] = Option("D", "The mean number of links at a variable (default 2).", parse=real)
    gaps: Option[float, float] = Option(
        "SHARE", "Leave this share of the cells empty, at random.", default=0.0, parse=real
    )


def simulation(kind: str, options: Simulating) -> "Simulation":
    """What the options ask for, with its rows not yet drawn."""
    from numpy.random import default_rng

    from causalcli.simulator.design import Design

    made = simulate(
        kind, Design(options.variables, options.rows, options.degree, options.gaps), default_rng(options.seed)
    )
    return replace(made, truth=replace(made.truth, settings={**made.truth.settings, "seed": int(options.seed)}))
