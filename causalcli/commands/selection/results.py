"""What a plot of a selected pair shows: plain numbers, in the data's own units."""

from dataclasses import dataclass

from causalcli.arrays import Floats


@dataclass(frozen=True)
class SelectionPicture:
    """The pair in the direction that was fitted."""

    cause_name: str
    effect_name: str
    points: Floats
    """Shape (n, 2), cause first. They may be a sample of the rows."""
    causes: Floats
    naive: Floats
    corrected: Floats
    """With `naive`, one entry for each of `causes`."""
    outcomes: Floats
    weights: Floats
    """The selection function at each of `outcomes`."""
    selected: bool
    verdict: str
    """One of "forward", "backward", "both" and "neither"."""
    rows: int
