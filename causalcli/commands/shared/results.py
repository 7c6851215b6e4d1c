"""What `subsample` and `confounded-var` draw: how each candidate fits, and the matrix before and after correction."""

from dataclasses import dataclass

from causalcli.arrays import Floats, Mask


@dataclass(frozen=True, eq=False)
class Effects:
    """Each array is (d, d), indexed [effect, cause]."""

    title: str
    weights: Floats
    """In the data's units."""
    shades: Floats
    """The same, free of units."""
    drawn: Mask


@dataclass(frozen=True)
class Candidate:
    label: str
    misfit: float
    """On the scale of χ²."""
    chosen: bool


@dataclass(frozen=True, eq=False)
class DynamicsPicture:
    headline: str
    remark: str
    names: tuple[str, ...]
    before: Effects
    after: Effects
    choice: str
    """What the candidates differ in."""
    measure: str
    candidates: tuple[Candidate, ...]
