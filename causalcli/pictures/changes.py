"""The driving forces of changing mechanisms, ready to draw."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Course:
    variable: str
    summary: str
    force: Sequence[float]
    jumps: Sequence[tuple[float, str]]
    """Where each lies on the axis, and how the user would write that."""
    shifted: Sequence[int]
    """The positions of the domains that shift the mechanism."""


@dataclass(frozen=True)
class ChangesPicture:
    context: str
    places: Sequence[float]
    """Where each value of the context lies on the axis."""
    labels: Sequence[str]
    has_domains: bool
    courses: Sequence[Course]
    downstream: Sequence[str]
