"""Change points: sudden and lasting changes of a mean, told apart from smooth drift."""

from math import log

import numpy as np

from causalcli.arrays import Floats
from causalcli.limits import CHANGE_POINTS
from causalcli.stats.algebra import whitener

SMOOTH_TERMS = (1, 2, 4, 7, 11, 18, 32, 56)
"""The sizes of the smooth curves that compete with the steps."""
TERM_PENALTY = 5.0
FEWEST_POINTS = 6


def cosines(positions: Floats, count: int) -> Floats:
    """A line, then ever faster half-waves, at positions (n,) on [0, 1]: shape (n, count)."""
    return np.column_stack([2 * positions - 1, np.cos(np.pi * positions[:, None] * np.arange(1, count))])[:, :count]


class ChangePointSearch:
    """Penalized least squares with steps beside a smooth curve, for series of n means with these `precisions` (n,).

    Steps are added greedily by their sup-F statistic, and the curve's size is chosen by the same penalized cost. A
    series may also follow the `known` curves (k, n). Step k is 1 up to point k, and 0 after it.
    """

    def __init__(self, precisions: Floats, known: Floats) -> None:
        self._roots = np.sqrt(precisions)
        self._step_squares = np.cumsum(precisions)[:-1]
        points = len(precisions)
        curves = known[: points // 3]
        sizes = [size for size in SMOOTH_TERMS if size <= points / 3]
        self._sizes = [len(curves) + size for size in sizes]
        slow = cosines((np.arange(points) + 0.5) / points, max(sizes, default=1) - 1)
        self._smooth = np.linalg.qr(np.column_stack([*curves, np.ones(points), slow]) * self._roots[:, None])[0].T
        self._overlaps = np.ascontiguousarray(self._with_each_step(self._smooth))
        self._rooms = self._step_squares - np.cumsum(self._overlaps**2, axis=0)
        self._penalty = 14 + 2 * log(points)

    def find(self, series: Floats) -> list[int]:
        """The first point after each change point, in order."""
        if len(series) < FEWEST_POINTS:
            return []
        steps = np.diff(series) ** 2 / (self._roots[1:] ** -2 + self._roots[:-1] ** -2)
        # Differences ignore drift, and leaving out the largest ignores a step.
        scatter = np.sqrt((steps.sum() - steps.max()) / (len(steps) - 1))
        if not (scatter := max(scatter, 1e-6 * float(np.std(series * self._roots)))):
            return []
        scaled = series * self._roots / scatter
        return [step + 1 for step in min(self._with_steps(scaled, size) for size in self._sizes)[1]]

    def _with_each_step(self, vectors: Floats) -> Floats:
        """Inner products. Shapes: (..., n) -> (..., n - 1)."""
        return np.cumsum(vectors * self._roots, axis=-1)[..., :-1]

    def _with_steps(self, series: Floats, size: int) -> tuple[float, list[int]]:
        """Add the best step to a smooth curve for as long as it pays. Returns the cost, and the steps."""
        smooth = self._smooth[:size]
        series = series - smooth @ series @ smooth
        scores = self._with_each_step(series)
        steps: list[int] = []
        while (best := self._best_step(scores, size, steps))[1] > self._penalty and len(steps) < CHANGE_POINTS:
            steps.append(best[0])
        # An early step was placed without the later ones, so each is placed again.
        for _ in range(len(steps) if len(steps) > 1 else 0):
            step, gain, _explained = self._best_step(scores, size, steps := steps[1:])
            steps += [step] * (gain > self._penalty)
        left = float(series @ series) - (self._best_step(scores, size, steps)[2] if steps else 0)
        return left + TERM_PENALTY * size + self._penalty * len(steps), sorted(steps)

    def _best_step(self, scores: Floats, size: int, steps: list[int]) -> tuple[int, float, float]:
        """The best further step, its gain, and the squares that `steps` explain. It needs inner products only."""
        room, explained = self._rooms[size - 1], 0.0
        if steps:
            overlaps, squares = self._overlaps[:size], self._step_squares[steps]
            shared = np.minimum(squares[:, None], self._step_squares) - overlaps[:, steps].T @ overlaps
            whitening = whitener(shared[:, steps] + np.diag(1e-11 * squares))
            shared, fitted = whitening @ shared, whitening @ scores[steps]
            scores, room = scores - fitted @ shared, room - np.einsum("ij,ij->j", shared, shared)
            explained = float(fitted @ fitted)
        gains = scores**2 / np.maximum(room, 1e-6 * self._step_squares)
        return int(gains.argmax()), float(gains.max()), explained
