"""Where a series jumps, as opposed to where it merely drifts."""

from math import log

import numpy as np

from causalcli.arrays import Floats

MOST_JUMPS = 12
SMOOTH_TERMS = (1, 2, 4, 7, 11, 18, 32, 56)
"""The sizes of the smooth curves that compete with the steps."""
TERM_PRICE = 5.0
FEWEST_POINTS = 6


def cosines(positions: Floats, count: int) -> Floats:
    """A line, then ever faster half-waves, at positions (n,) on [0, 1]: shape (n, count)."""
    return np.column_stack([2 * positions - 1, np.cos(np.pi * positions[:, None] * np.arange(1, count))])[:, :count]


class JumpFinder:
    """For series whose points, in order, are means with these relative precisions (n,).

    Beside its drift, a series may follow the `known` curves (k, n).
    """

    def __init__(self, precisions: Floats, known: Floats | None = None) -> None:
        self._roots = np.sqrt(precisions)
        self._before = np.cumsum(precisions)[:-1]
        points = len(precisions)
        curves = np.empty((0, points)) if known is None else known[: points // 3]
        sizes = [size for size in SMOOTH_TERMS if size <= points / 3]
        self._sizes = [len(curves) + size for size in sizes]
        waves = cosines((np.arange(points) + 0.5) / points, max(sizes, default=1) - 1)
        self._smooth = np.linalg.qr(np.column_stack([*curves, np.ones(points), waves]) * self._roots[:, None])[0].T
        self._overlaps = np.cumsum(self._overlap(self._smooth) ** 2, axis=0)
        self._price = 14 + 2 * log(points)

    def find(self, series: Floats) -> list[int]:
        """The first point after each jump, in order."""
        if len(series) < FEWEST_POINTS:
            return []
        steps = np.diff(series) ** 2 / (self._roots[1:] ** -2 + self._roots[:-1] ** -2)
        # Differences ignore drift, and leaving out the largest ignores a jump.
        scatter = np.sqrt((steps.sum() - steps.max()) / (len(steps) - 1))
        if not (scatter := max(scatter, 1e-6 * float(np.std(series * self._roots)))):
            return []
        scaled = series * self._roots / scatter
        return min(self._with_steps(scaled, size) for size in self._sizes)[1]

    def _overlap(self, vectors: Floats) -> Floats:
        """With the step that ends after each point."""
        return np.cumsum(vectors * self._roots, axis=-1)[..., :-1]

    def _with_steps(self, series: Floats, size: int) -> tuple[float, list[int]]:
        """Add the best step to a smooth curve for as long as it pays. Returns the cost too."""
        smooth = self._smooth[:size]
        series = series - smooth @ series @ smooth
        jumps: list[int] = []
        while (best := self._best_step(series, size, jumps))[1] > self._price and len(jumps) < MOST_JUMPS:
            jumps.append(best[0])
        # An early step was placed without the later ones, so each is placed again.
        for _ in range(len(jumps) if len(jumps) > 1 else 0):
            place, gain, _left = self._best_step(series, size, jumps := jumps[1:])
            jumps += [place] * (gain > self._price)
        left = self._best_step(series, size, jumps)[2] if jumps else float(series @ series)
        return left + TERM_PRICE * size + self._price * len(jumps), sorted(jumps)

    def _best_step(self, series: Floats, size: int, jumps: list[int]) -> tuple[int, float, float]:
        """The best place for one more step and its gain, and the squares that are left without it."""
        room = self._before - self._overlaps[size - 1]
        if jumps:
            steps = self._roots * (np.arange(len(series)) < np.array(jumps)[:, None])
            steps = np.linalg.qr((steps - steps @ self._smooth[:size].T @ self._smooth[:size]).T)[0].T
            series, room = series - steps @ series @ steps, room - (self._overlap(steps) ** 2).sum(axis=0)
        gains = self._overlap(series) ** 2 / np.maximum(room, 1e-6 * self._before)
        return int(gains.argmax()) + 1, float(gains.max()), float(series @ series)
