"""What `changes` reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from causalcli.results import Result


@dataclass(frozen=True, kw_only=True)
class Changes(Result):
    """How each changing mechanism moves with the context. The largest change comes first."""

    context: Sequence[int | float | str | None]
    """Sorted: each domain, or one moment in each stretch of time."""
    forces: Mapping[str, Sequence[float]]
    """For each variable whose mechanism changes, its driving force at each of `context`."""
    mechanisms: Mapping[str, Mapping[str, Any]]
    """For the same variables: `size`, `explained`, `causes`, `parts`, and `jumps` or `shifted_in`."""
    downstream: Mapping[str, Sequence[str]]
    """The variables that moved though their mechanism held, each with the changing ones that it descends from."""
    steady: Sequence[str]
    shared_drivers: Sequence[Mapping[str, Any]]


def parts_in_words(parts: Sequence[Mapping[str, Any]], most: int) -> str:
    """Such as "level, slope on x"."""
    words = [f"slope on {part['cause']}" if "cause" in part else part["part"] for part in parts]
    return ", ".join(words[:most]) + (f" +{len(words) - most}" if len(words) > most else "")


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
