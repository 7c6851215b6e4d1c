"""Levenberg–Marquardt from many starts at once."""

import math
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats
from causalcli.methods.hidden_time.answer import MARGIN
from causalcli.methods.hidden_time.matching import Matching

_DAMPINGS = np.array([0.03, 0.5, 10.0])
_LONGEST_STEP = 0.6
_HOPELESS = 1e12


class Minima(NamedTuple):
    """Where the starts of a search ended, the best first."""

    matching: Matching
    points: Floats
    costs: Floats

    @classmethod
    def ranked(cls, matching: Matching, points: Floats, costs: Floats) -> "Minima":
        order = np.argsort(costs, kind="stable")
        return cls(matching, points[order], costs[order])

    def joined(self, other: "Minima") -> "Minima":
        return self.ranked(self.matching, np.r_[self.points, other.points], np.r_[self.costs, other.costs])

    @property
    def cost(self) -> float:
        return float(self.costs[0])

    @property
    def reach(self) -> float:
        """The cost up to which another minimum may yet overtake the best, under other weights."""
        return self.cost + min(self.cost / 2, 10 * math.sqrt(self.cost)) + 3 * MARGIN

    @property
    def matrices(self) -> Floats:
        return self.matching.parts(self.points)[0]


def levenberg_marquardt(matching: Matching, points: Floats, steps: int = 40, settled: float = 0.02) -> Minima:
    """Each point moves for so many `steps`, or until one of them gains no more than `settled`."""
    points, costs, damping = points.copy(), matching.costs(points), np.full(len(points), 0.01)
    moving = np.flatnonzero(costs < _HOPELESS)
    for _ in range(steps):
        if not len(moving):
            break
        dampings = damping[moving, None] * _DAMPINGS
        trials = _trials(matching, points[moving], dampings)
        tried = matching.costs(trials.reshape(-1, points.shape[1])).reshape(dampings.shape)
        best = np.arange(len(moving)), tried.argmin(axis=1)
        gains = costs[moving] - tried[best]
        better = gains > 0
        points[moving[better]], costs[moving[better]] = trials[best][better], tried[best][better]
        damping[moving] = np.where(better, np.maximum(dampings[best], 1e-6), 100 * dampings[:, -1])
        # A point that crawls far above the best will not catch up with it.
        enough = settled + 0.01 * (costs[moving] - costs.min())
        moving = moving[np.where(better, gains > enough, (gains < -settled) & (damping[moving] < 1e4))]
    return Minima.ranked(matching, points, costs)


def _trials(matching: Matching, points: Floats, dampings: Floats) -> Floats:
    """(s, dampings, n): where a step from each point leads under each damping."""
    size, (curvature, gradient) = points.shape[1], matching.normal_equations(points)
    ridges = dampings * np.einsum("sii->s", curvature)[:, None] / size
    steps = np.linalg.solve(curvature[:, None] + ridges[:, :, None, None] * np.eye(size), gradient[:, None])[..., 0]
    trials: Floats = points[:, None] - steps / np.maximum(np.abs(steps).max(axis=2) / _LONGEST_STEP, 1)[:, :, None]
    return trials


def distinct(matrices: Floats, most: int, gap: float = 0.05) -> list[int]:
    """The first `most` of these that differ from all before them by more than `gap` in some entry."""
    kept: list[int] = []
    left = np.arange(len(matrices))
    while len(left) and len(kept) < most:
        kept.append(int(left[0]))
        left = left[np.abs(matrices[left] - matrices[left[0]]).max(axis=(1, 2)) > gap]
    return kept
