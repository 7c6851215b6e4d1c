"""What `check` returns."""

from dataclasses import dataclass
from typing import Literal

from causalcli.results import Result


@dataclass(frozen=True)
class Violation:
    """The graph makes `x` and `y` independent given `given`, and the data does not."""

    x: str
    y: str
    given: tuple[str, ...]
    strength: float
    """The partial correlation. It has a sign only where the link is rising or falling."""
    p_value: float
    """After Bonferroni's correction for the number of implications."""
    mend: Literal["-->", "---"]
    """The edge from x to y that would mend it: an arrow where the other way would close a cycle."""


@dataclass(frozen=True, kw_only=True)
class GraphCheck(Result):
    fits: bool
    implications: int
    """How many independences were tested. With none, the graph fits any data."""
    violations: tuple[Violation, ...]

    @property
    def differs(self) -> bool:
        return not self.fits
