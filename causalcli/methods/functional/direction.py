"""What the mechanisms say of one edge's direction, and how that orients what an equivalence class leaves open."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from causalcli import progress
from causalcli.arrays import Mask
from causalcli.graph.mixed import MixedGraph, Pair, ordered, pairs_in

Verdict: TypeAlias = Literal["forward", "backward", "both", "neither"]

LINEAR, ADDITIVE, LOCATION_SCALE, POST_NONLINEAR = "non-gaussian", "additive-noise", "location-scale", "post-nonlinear"
"""The classes of mechanism, as an arrow names its evidence."""

_OPPOSITE: dict[Verdict, Verdict] = {"forward": "backward", "backward": "forward"}


@dataclass(frozen=True)
class DirectionResult:
    """Which way the edge between a and b points. "forward" is a -> b."""

    verdict: Verdict
    log_odds: float
    """The log-odds for a -> b against b -> a, roughly calibrated, whatever the verdict."""
    model: str
    """A short name for the evidence."""

    @property
    def confidence(self) -> float:
        """The chance that the sign of the log odds is right, if one of the two directions is."""
        return chance(abs(self.log_odds))

    def mirrored(self) -> "DirectionResult":
        """The same result with a and b exchanged."""
        return replace(self, verdict=_OPPOSITE.get(self.verdict, self.verdict), log_odds=-self.log_odds)


NO_EVIDENCE = DirectionResult("both", 0.0, "none")
UNFITTED = DirectionResult("both", 0.0, "unfitted")
"""For an edge that no model covers, such as one between a number and a category. It shows no verdict."""


def chance(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def arrow(log_odds: float) -> Verdict:
    """The verdict that follows the sign of the log odds."""
    return "forward" if log_odds > 0 else "backward"


def log_odds_of(lead: float, rows: int, misfit: float = 0) -> float:
    """The log odds of a lead in nats per row, which sampling and the model's `misfit`, in the same unit, both blur.

    The constants come from benchmarks/pair_rule.py. The tails are heavy, since no model is exact.
    """
    return 1.9 * math.asinh(lead / (0.3 / math.sqrt(rows) + 4 / rows + misfit))


def tested(log_odds: float, forward_p: float, backward_p: float) -> Verdict:
    """The verdict of a test of each direction's noise. An arrow needs a pass at 1% and a failure at 0.1%."""
    favoured, other = (forward_p, backward_p) if log_odds > 0 else (backward_p, forward_p)
    if max(favoured, other) < 0.01:
        return "neither"
    return arrow(log_odds) if favoured >= 0.01 and other < 0.001 else "both"


EdgeTest = Callable[[int, int, list[int]], DirectionResult]
"""Tests the direction of the edge between two variables, given their other parents."""


def direction_tests_of_open_edges(graph: MixedGraph, dag: Mask, test: EdgeTest) -> dict[Pair, DirectionResult]:
    """Test each edge (a < b) that is undirected, or that only the knowledge keeps from being reversed.

    Its other parents are those that the class gives either end, and those that the likeliest DAG gives both.
    """
    known = graph.arrows
    fixed = [ordered(*arrow) for arrow, evidence in graph.evidence.items() if evidence == "knowledge"]
    reversible = [(a, b) for a, b in fixed if np.count_nonzero(dag[:, a] != dag[:, b]) == 1]
    edges = sorted({*pairs_in(np.triu(graph.undirected)), *reversible})
    directions = {}
    for done, (a, b) in enumerate(edges):
        progress.report("Judging directions", done / len(edges))
        parents = np.flatnonzero(known[:, a] | known[:, b] | dag[:, a] & dag[:, b]).tolist()
        directions[a, b] = test(a, b, [parent for parent in parents if parent not in (a, b)])
    return directions
