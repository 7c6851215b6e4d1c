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


@dataclass(frozen=True)
class Overlap:
    """How far rows that are alike differ in the cause."""

    propensity: Interval
    """The range, over the rows, of the chance of the level that the estimate is about."""
    unmatched: float
    """The share of the rows averaged over in which some level has under a tenth of its mean chance."""
    effective_rows: Mapping[str, int]
    """What each level's rows are worth once they are weighted."""


@dataclass(frozen=True)
class Sensitivity:
    """Partial R²s: that which a hidden confounder needs to erase the effect, and those of the strongest measured."""

    robustness_value: float
    benchmark: str | None = None
    with_cause: float | None = None
    with_outcome: float | None = None
    erases: bool | None = None
    """Whether a hidden confounder as strong as the benchmark could account for the whole effect."""


@dataclass(frozen=True, kw_only=True)
class Case:
    """The effect if all that is in `assuming` holds."""

    assuming: tuple[str, ...] | None = None
    estimate: float | None = None
    """None where any value is possible."""
    interval: Interval | None = None
    """It holds the true value 95 times in 100, if the assumptions are right."""
    adjustment: tuple[str, ...] | None = None
    instruments: tuple[str, ...] | None = None
    mediators: tuple[str, ...] | None = None
    """Those of a front door."""
    risk_ratio: Point | None = None
    overlap: Overlap | None = None
    sensitivity: Sensitivity | None = None
    levels: tuple[Point, ...] | None = None
    """For a cause with several categories: each against the baseline."""
    chances: tuple[Point, ...] | None = None
    """For an outcome with several categories: the change in the chance of each."""
    curve: tuple[Point, ...] | None = None
    """Where the effect bends: the outcome at some values of the cause, against that at its median."""
    response: tuple[Point, ...] | None = None
    """For a lagged graph, the impulse response; for a dated intervention, the effect at its first and last step."""


@dataclass(frozen=True, kw_only=True)
class _Verdict(Result):
    cause: str
    outcome: str
    identifiable: bool
    why: str
    meaning: str
    """What the estimates measure, in words."""


@dataclass(frozen=True, kw_only=True)
class Effect(Case, _Verdict):
    """What setting `cause` does to `outcome`. If it is identifiable, it has the fields of its one case."""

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


def overall(found: Case) -> Point | None:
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
