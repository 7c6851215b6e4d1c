"""What a user asks of the simulator, and what it gives back."""

from dataclasses import dataclass

from causalcli.errors import InputError
from causalcli.results import Graph
from causalcli.table import Table

MOST_VARIABLES = 10_000
MOST_EDGES = 200_000
USUAL_DEGREE = 2.0


@dataclass(frozen=True)
class Design:
    """The size and shape of a simulation."""

    variables: int = 10
    rows: int = 1000
    degree: float | None = None
    """The mean number of links at a variable."""
    gaps: float = 0.0
    """The share of cells left empty, at random."""

    def __post_init__(self) -> None:
        if not 2 <= self.variables <= MOST_VARIABLES:
            raise InputError(f"--variables must lie between 2 and {MOST_VARIABLES:,}, not {self.variables}.")
        if self.rows < 1:
            raise InputError(f"--rows must be 1 or more, not {self.rows}.")
        densest = min(self.variables - 1, 2 * MOST_EDGES / self.variables)
        if self.degree is not None and not 0 <= self.degree <= densest:
            raise InputError(
                f"--degree must lie between 0 and {densest:g} with {self.variables} variables, not {self.degree:g}."
            )
        if not 0 <= self.gaps < 1:
            raise InputError(f"--gaps is a share of the cells, from 0 up to but not including 1, not {self.gaps:g}.")

    @property
    def edges(self) -> int:
        degree = min(USUAL_DEGREE, self.variables - 1) if self.degree is None else self.degree
        return round(degree * self.variables / 2)


@dataclass(frozen=True)
class Simulation:
    """Rows, drawn afresh but identically each time that they are read, and the graph behind them."""

    table: Table
    truth: Graph
