"""What a plot of an effect shows, in the data's own units."""

from dataclasses import dataclass
from typing import Literal

from causalcli.arrays import Floats
from causalcli.reports.effect import Point


@dataclass(frozen=True)
class EffectPicture:
    """Named runs of points: along the cause's values, along steps in time, or one under another as a list."""

    along: Literal["values", "steps", "list"]
    cause: str
    outcome: str
    estimate: Point | None
    """None where the effect is not identifiable."""
    caption: str
    runs: tuple[tuple[str, tuple[Point, ...]], ...]
    """A run with no point stands for a case that allows any value."""
    rows: Floats | None = None
    """Shape (n, 2): the cause, and the outcome less what the adjustment explains."""
