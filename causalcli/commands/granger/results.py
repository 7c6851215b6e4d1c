"""The strength of each link of a time series, lag by lag."""

from collections.abc import Mapping
from dataclasses import dataclass

from causalcli.results import Edge


@dataclass(frozen=True)
class PairOverLags:
    source: str
    target: str
    strengths: Mapping[int, float]
    """The partial correlation at each lag that was tested."""
    edges: tuple[Edge, ...]
    """At the lags that made a link."""


@dataclass(frozen=True)
class LagPicture:
    pairs: tuple[PairOverLags, ...]
    linked: int
    """How many pairs are linked, drawn or not."""
    lags: int
    step: str | None
