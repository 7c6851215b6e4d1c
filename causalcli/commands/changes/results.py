"""What `changes` reports, and what a graph says of its changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

from causalcli.results import Result


class Part(TypedDict):
    """A level, slope or noise that changes."""

    part: str
    cause: NotRequired[str]
    size: float
    p_value: float


class SharedDriver(TypedDict):
    variables: list[str]
    correlation: float


class ContextModel(TypedDict):
    """The `model` of a graph that was found with a context."""

    shared_drivers: list[SharedDriver]


@dataclass(frozen=True, kw_only=True)
class Changes(Result):
    """How each changing mechanism moves with the context. The largest change comes first."""

    context: Sequence[int | float | str | None]
    """Sorted: each domain, or one moment in each segment of time."""
    forces: Mapping[str, Sequence[float]]
    """For each variable whose mechanism changes, its driving force at each of `context`."""
    mechanisms: Mapping[str, Mapping[str, Any]]
    """For the same variables: `size`, `explained`, `causes`, `parts`, and `jumps` or `shifted_in`."""
    downstream: Mapping[str, Sequence[str]]
    """The variables that moved though their mechanism held, each with the changing ones that it descends from."""
    steady: Sequence[str]
    shared_drivers: Sequence[SharedDriver]


def parts_in_words(parts: Sequence[Part], most: int) -> str:
    """Such as "level, slope on x"."""
    words = [f"slope on {part['cause']}" if "cause" in part else part["part"] for part in parts]
    return ", ".join(words[:most]) + (f" +{len(words) - most}" if len(words) > most else "")


@dataclass(frozen=True)
class ChangesPicture:
    result: Changes
    has_domains: bool
    places: Sequence[float]
    """Where each value of the context lies on the axis."""
    change_points: Mapping[str, Sequence[float]]
    """Where each mechanism's jumps do."""
