"""What `effect` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from causalcli.results import Result

if TYPE_CHECKING:
    from causalcli.arrays import Floats

Interval: TypeAlias = tuple[float, float]


@dataclass(frozen=True)
class Point:
    """The change in the outcome `at` one level or value of the cause, or so many steps later."""

    at: str | float
    estimate: float
    interval: Interval


@dataclass(frozen=True, kw_only=True)
class Case:
    """The effect if the edges in `assuming` point as written. Its fields mean what those of `Effect` do."""

    assuming: tuple[str, ...] = ()
    estimate: float | None = None
    """None where any value is possible."""
    interval: Interval | None = None
    adjustment: tuple[str, ...] | None = None
    levels: tuple[Point, ...] | None = None
    chances: tuple[Point, ...] | None = None
    curve: tuple[Point, ...] | None = None
    response: tuple[Point, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class Effect(Result):
    """What setting `cause` does to `outcome`."""

    cause: str
    outcome: str
    identifiable: bool
    why: str
    meaning: str
    """What the estimates measure, in words."""
    estimate: float | None = None
    interval: Interval | None = None
    """It holds the true value 95 times in 100, if the graph is right."""
    adjustment: tuple[str, ...] | None = None
    levels: tuple[Point, ...] | None = None
    """For a cause with several categories: each against the baseline."""
    chances: tuple[Point, ...] | None = None
    """For an outcome with several categories: the change in the chance of each."""
    curve: tuple[Point, ...] | None = None
    """Where the effect bends: the outcome at some values of the cause, against that at its median."""
    response: tuple[Point, ...] | None = None
    """For a lagged graph: the impulse response."""
    possible: tuple[float, ...] = ()
    exhaustive: bool = True
    """Whether `possible` holds every value that the graph allows."""
    open_edges: tuple[str, ...] = ()
    """The edges that would have to be settled."""
    cases: tuple[Case, ...] = ()
    extra: Mapping[str, None] = field(
        default_factory=lambda: dict.fromkeys(("estimate", "interval", "adjustment")), repr=False
    )
    """These keys are written even when they are null."""


def overall(found: Case | Effect) -> Point | None:
    return None if found.estimate is None or found.interval is None else Point("", found.estimate, found.interval)


@dataclass(frozen=True)
class EffectPicture:
    """What a plot needs beside the `effect` itself."""

    line: tuple[Point, ...] = ()
    """For a cause with many values: the dose-response curve, straight or not."""
    dots: "Floats | None" = None
    """Shape (n, 2): the cause, and the outcome's partial residuals."""
    step: str | None = None
    """For a lagged graph: a sentence on the length of a step, which may be empty."""
    effect: Effect | None = None
