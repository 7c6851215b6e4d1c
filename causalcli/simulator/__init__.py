"""Data with a known answer. The help lists the kinds and options, so this module loads no numpy."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from causalcli.errors import InputError
from causalcli.limits import SIMULATED_EDGES, SIMULATED_VARIABLES
from causalcli.options import Option, Seeded, real, whole

if TYPE_CHECKING:
    from causalcli.simulator.sampling import Simulation

KINDS = {
    **dict.fromkeys(("linear", "non-gaussian", "nonlinear", "categorical", "mixed", "hidden", "changing"), "sem"),
    **dict.fromkeys(("var", "subsampled", "aggregated", "confounded-var"), "var"),
    "factors": "selection",
    "measurement-error": "sem",
    "selection": "selection",
    "experiments": "experiments",
    "incident": "incident",
}
"""The module of each kind, in which a function of that name makes a `Simulation` of a scenario and a generator."""


class Scenario(Seeded):
    """The size and shape of a simulation."""

    variables: Option[int, int] = Option("N", "The number of columns (default 10).", default=10, parse=whole)
    rows: Option[int, int] = Option("N", "The number of rows (default 1000).", default=1000, parse=whole)
    degree: Option[float, float | None] = Option("D", "The mean number of links at a variable (default 2).", parse=real)
    gaps: Option[float, float] = Option(
        "SHARE", "Leave this share of the cells empty, at random.", default=0.0, parse=real
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 2 <= self.variables <= SIMULATED_VARIABLES:
            raise InputError(f"--variables must lie between 2 and {SIMULATED_VARIABLES:,}, not {self.variables}.")
        if self.rows < 1:
            raise InputError(f"--rows must be 1 or more, not {self.rows}.")
        densest = min(self.variables - 1, 2 * SIMULATED_EDGES / self.variables)
        if self.degree is not None and not 0 <= self.degree <= densest:
            raise InputError(
                f"--degree must lie between 0 and {densest:g} with {self.variables} variables, not {self.degree:g}."
            )
        if not 0 <= self.gaps < 1:
            raise InputError(f"--gaps is a share of the cells, from 0 up to but not including 1, not {self.gaps:g}.")

    @property
    def edges(self) -> int:
        degree = min(2, self.variables - 1) if self.degree is None else self.degree
        return round(degree * self.variables / 2)


def simulate(kind: str, scenario: Scenario) -> "Simulation":
    """A random system of this kind: its true graph, and a table whose rows are not yet drawn."""
    from numpy.random import default_rng

    if kind not in KINDS:
        raise InputError(f"There is no kind {kind!r} to simulate. Choose from {', '.join(KINDS)}.")
    made: Simulation = resolve_name(f"{__name__}.{KINDS[kind]}:{kind.replace('-', '_')}")(
        scenario, default_rng(scenario.seed)
    )
    degree = 2 * scenario.edges / scenario.variables
    settings = {"kind": kind, "degree": degree, "gaps": scenario.gaps, "seed": int(scenario.seed)}
    return made._replace(truth=replace(made.truth, rows=scenario.rows, settings=settings))
