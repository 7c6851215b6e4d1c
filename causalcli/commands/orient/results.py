"""What a plot of one pair shows: plain numbers, in the data's own units."""

from dataclasses import dataclass

from causalcli.arrays import Floats


@dataclass(frozen=True)
class FittedWay:
    """One direction. The arrays have one entry per point, in rising order of the cause."""

    cause_name: str
    effect_name: str
    cause: Floats
    effect: Floats
    curve: Floats
    low: Floats
    high: Floats
    """With `low`, the band that should hold nine points in ten."""
    noise: Floats
    """What the fit leaves, with a variance of 1. Where the direction holds, it looks alike for every cause."""


@dataclass(frozen=True)
class PairPicture:
    """Both directions under the same class of mechanism, and the verdict."""

    forward: FittedWay
    backward: FittedWay
    verdict: str
    """One of "forward", "backward", "both" and "neither"."""
    model: str
    confidence: float
    rows: int
    """How many rows there were. The points may be a sample of them."""
