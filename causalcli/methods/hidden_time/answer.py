"""The solutions that fit about equally well, and what they agree on."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from causalcli.arrays import Floats
from causalcli.methods.hidden_time.matching import Matching, Solution, distinct
from causalcli.methods.hidden_time.models import Model

MARGIN = 10.0
"""How far above the least cost a solution still fits as well."""
MOST_LISTED = 8
WIDEST_ERROR = 0.2
"""In standard units. Beyond it, a solution is a region and no longer a point."""
_MISFIT_LEVEL = 1e-5
"""It is low because, under noise with heavy tails, the test's own tail is heavier than nominal."""


@dataclass(frozen=True, eq=False)
class Answer:
    model: Model
    solutions: tuple[Solution, ...]
    """The preferred one first."""
    runners_up: tuple[Solution, ...] = ()
    """Minima a little beyond the margin. Heavy tails can put the truth there, and the likelihood can tell."""
    polished: bool = False
    """Whether the likelihood refined them."""

    @property
    def best(self) -> Solution:
        return self.solutions[0]

    @property
    def cost(self) -> float:
        return min(solution.cost for solution in self.solutions)

    @property
    def fits(self) -> bool:
        return self.best.p_value > _MISFIT_LEVEL

    @property
    def sharp(self) -> bool:
        """Whether the data narrows the effects among the observed series to a short list."""
        d = len(self.best.scales)
        return len(self.solutions) <= MOST_LISTED and bool(self.best.errors[:d, :d].max() < WIDEST_ERROR)


def answer_of(rough: Matching, points: Floats, costs: Floats) -> Answer:
    """Finish the minima of a rough search, best first, under the fine weights."""
    fine = replace(rough, fine=True)
    close = points[costs < 1.5 * costs[0] + 3 * MARGIN]
    points, costs = fine.descend(close[distinct(fine.parts(close)[0], MOST_LISTED + 2)])
    minima = unlike(fine.solution(point) for point in points[costs < costs[0] + 2 * MARGIN])
    listed = sum(minimum.cost < costs[0] + MARGIN for minimum in minima)
    return Answer(fine.model, minima[:listed], minima[listed:])


def unlike(solutions: Iterable[Solution]) -> tuple[Solution, ...]:
    """Those that resemble none before them."""
    kept: list[Solution] = []
    for solution in solutions:
        if not any(earlier.resembles(solution.matrix) for earlier in kept):
            kept.append(solution)
    return tuple(kept)
