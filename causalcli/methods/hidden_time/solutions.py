"""The solutions that fit about equally well, and what they agree on."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from causalcli.arrays import Floats
from causalcli.methods.hidden_time.models import Model
from causalcli.stats.distributions import chi_square_p

MARGIN = 10.0
"""How far above the least cost a solution still fits as well."""
MOST_LISTED = 8
WIDEST_ERROR = 0.2
"""In standard units. Beyond it, a solution is a region and no longer a point."""
_MISFIT_LEVEL = 1e-5
"""It is low because, under noise with heavy tails, the test's own tail is heavier than nominal."""


@dataclass(frozen=True, eq=False)
class Solution:
    """One minimum of the cost, in standard units."""

    matrix: Floats
    errors: Floats
    """The standard error of each entry."""
    scales: Floats
    """(d,)."""
    cumulants: Floats
    """(2, noises): the skewness and the excess kurtosis of each."""
    cost: float
    df: int

    @property
    def p_value(self) -> float:
        """Of the test that the model fits."""
        return chi_square_p(self.cost, self.df)

    def widened(self) -> Self:
        """With variances as many times larger as the cost exceeds what chance allows."""
        allowed = max(self.df + 2 * (2 * max(self.df, 0)) ** 0.5, 4)
        return replace(self, errors=self.errors * max(self.cost / allowed, 1) ** 0.5)

    def resembles(self, matrix: Floats) -> bool:
        """Whether the effects among the observed series are the same, up to their errors."""
        d = len(self.scales)
        return bool((np.abs(matrix - self.matrix) <= np.minimum(2.5 * self.errors + 0.01, 0.25))[:d, :d].all())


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
    def widest_error(self) -> float:
        """Of the effects among the observed series."""
        d = len(self.best.scales)
        return float(self.best.errors[:d, :d].max())

    @property
    def sharp(self) -> bool:
        """Whether the data narrows those effects to a short list."""
        return len(self.solutions) <= MOST_LISTED and self.widest_error < WIDEST_ERROR


def unlike(solutions: Iterable[Solution]) -> tuple[Solution, ...]:
    """Those that resemble none before them."""
    kept: list[Solution] = []
    for solution in solutions:
        if not any(earlier.resembles(solution.matrix) for earlier in kept):
            kept.append(solution)
    return tuple(kept)
