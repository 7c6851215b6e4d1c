"""The stretches of a context within which nothing is taken to change, and the ways to vary between them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from causalcli.arrays import Floats, Indices, Mask
from causalcli.stats.algebra import whitener
from causalcli.stats.diagnostics import standardized
from causalcli.stats.groups import Groups, even_groups

SLOWEST, QUICKEST = 6, 375
"""In cycles over the whole span of time."""
MOST_CYCLES = 8
MOMENTS_PER_CYCLE = 4
GRID = 3000
NEAR, FAR = 16, 48
"""How many neighbouring frequencies on each side show the usual power: few follow a slope, and many are steadier."""
CLEAR_PEAK = 25.0
"""Times the usual power, which chance reaches at about one frequency in a few million."""
PAIRS_PER_SERIES, MOST_PAIRS = 6, 600
FINE = 64
"""A frequency is placed to within one of this many parts of a cycle."""

MOST_JUMPS = 12
MOST_MOMENTS = 4000
"""A jump is placed to within one of this many parts of the rows."""
ROWS_APART = 4
RARE = 0.1
SMOOTH_TERMS = (1, 2, 4, 7, 11, 18, 32, 56)
"""The sizes of the smooth curves that compete with the steps."""
TERM_PRICE = 5.0
FEWEST_POINTS = 6

MOST_SEGMENTS = 240
ROWS_PER_SEGMENT = 8
SEGMENTS_PER_CYCLE, MOST_FOR_CYCLES = 8, 1500
MOST_WAVES = 80


def waves(times: Floats, cycles: Sequence[float]) -> Floats:
    """A cosine and a sine for each of `cycles`, at sorted `times` (n,): shape (2 * len(cycles), n)."""
    angles = 2 * np.pi * np.outer(cycles, _positions(times))
    return np.stack([np.cos(angles), np.sin(angles)], axis=1).reshape(-1, len(times))


def cycles_in(times: Floats, series: Floats) -> tuple[float, ...]:
    """How often the levels, spreads and slopes of `series` (n, p) go round, the clearest first.

    A peak must tower over the frequencies around it, so neither memory nor a jump makes one.
    """
    points = min(int(np.count_nonzero(np.diff(times))) + 1, GRID)
    quickest = min(points // MOMENTS_PER_CYCLE, QUICKEST)
    if quickest < NEAR:
        return ()
    places = np.rint(_positions(times) * (points - 1)).astype(np.intp)
    counts, firsts = np.bincount(places).astype(float), np.flatnonzero(np.diff(places, prepend=-1))
    totals = np.array([np.add.reduceat(figure, firsts) for figure in _figures(series)])
    sums = np.outer(-totals.sum(axis=1) / len(times), counts)
    sums[:, places[firsts]] += totals
    power = _power(sums, 1)[:, 1 : quickest + FAR]
    usual = np.maximum(_running_medians(power, NEAR), _running_medians(power, FAR)) + 1e-6 * len(times)
    halves, found = np.arange(2 * SLOWEST, 2 * quickest), list[float]()
    while len(found) < MOST_CYCLES:
        peaks = _power(sums, 2)[:, halves] / usual[:, halves // 2 - 1]
        if peaks.max() < CLEAR_PEAK:
            break
        figure, half = np.unravel_index(peaks.argmax(), peaks.shape)
        near = (halves[half] - 1) * FINE // 2 + np.arange(FINE + 1)
        found.append(float(near[_power(sums[figure], FINE)[near].argmax()] / FINE * (points - 1) / points))
        known = waves(np.arange(points, dtype=float), found)
        sums -= sums @ known.T @ np.linalg.pinv((known * counts) @ known.T) @ known * counts
    return tuple(found)


def _figures(series: Floats) -> Iterator[Floats]:
    """Series (n,) whose means follow a level, a noise or a slope. Each column is taken less what the others tell."""
    z = np.ascontiguousarray(standardized(series)[0].T).clip(-5, 5)
    covariance = z @ z.T / len(series)
    precision = np.linalg.inv(covariance + 1e-3 * np.eye(len(z)))
    scales = np.sqrt(precision.diagonal())
    own = precision @ z / scales[:, None]
    yield from (*z, *own, *np.abs(own))
    closeness = np.abs(precision / scales / scales[:, None]) - 2 * np.eye(len(z))
    for pair in np.argsort(-closeness, axis=None)[: min(min(PAIRS_PER_SERIES, len(z) - 1) * len(z), MOST_PAIRS)]:
        effect, cause = divmod(pair, len(z))
        yield own[effect] * z[cause]
        # The effect's own effects, among the others, can hide its slope.
        yield (z[effect] - covariance[effect, cause] * z[cause]) * z[cause]


def _running_medians(power: Floats, reach: int) -> Floats:
    windows = sliding_window_view(np.pad(power, ((0, 0), (reach, reach)), "symmetric"), 2 * reach + 1, axis=1)
    return np.repeat(np.partition(windows[:, ::4], reach, axis=-1)[..., reach], 4, axis=1)


def _power(sums: Floats, per_cycle: int) -> Floats:
    power: Floats = np.abs(np.fft.rfft(sums, per_cycle * sums.shape[-1])) ** 2
    return power


def _positions(times: Floats) -> Floats:
    positions: Floats = (times - times[0]) / (times[-1] - times[0] or 1)
    return positions


def cosines(positions: Floats, count: int) -> Floats:
    """A line, then ever faster half-waves, at positions (n,) on [0, 1]: shape (n, count)."""
    return np.column_stack([2 * positions - 1, np.cos(np.pi * positions[:, None] * np.arange(1, count))])[:, :count]


def jumping_rows(times: Floats, series: Floats, cycles: Sequence[float] = ()) -> list[int]:
    """The rows at which the level or the spread of the most series (n, p) jumps."""
    moments = even_groups(times, MOST_MOMENTS)
    finder = ChangePointSearch(moments.counts.astype(float), moments.means(waves(times, cycles)))
    votes: Counter[int] = Counter()
    for values in standardized(series)[0].T:
        level = values.clip(*np.quantile(values, [0.002, 0.998]))
        spread = np.sqrt(np.abs(level - np.median(level)))
        for figure in () if _only_blips(spread > 0) else (level, spread):
            votes.update(moments.starts[finder.find(moments.means(figure))].tolist())
    jumps: list[int] = []
    for row in sorted(votes, key=lambda row: (-votes[row], row)):
        if all(abs(row - other) >= ROWS_APART for other in (0, len(times), *jumps)):
            jumps.append(row)
    return sorted(jumps[: 2 * MOST_JUMPS])


def _only_blips(off: Mask) -> bool:
    """Whether a series leaves its usual value seldom, and for single rows. Steps would be fitted around each."""
    return bool(off.mean() < RARE and np.count_nonzero(off[1:] & off[:-1]) < ROWS_APART)


class ChangePointSearch:
    """For series whose points, in order, are means with these relative precisions (n,).

    Beside its drift, a series may follow the `known` curves (k, n). Step k is 1 up to point k, and 0 after it.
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
        while (best := self._best_step(scores, size, steps))[1] > self._price and len(steps) < MOST_JUMPS:
            steps.append(best[0])
        # An early step was placed without the later ones, so each is placed again.
        for _ in range(len(steps) if len(steps) > 1 else 0):
            step, gain, _explained = self._best_step(scores, size, steps := steps[1:])
            steps += [step] * (gain > self._price)
        left = float(series @ series) - (self._best_step(scores, size, steps)[2] if steps else 0)
        return left + TERM_PRICE * size + self._price * len(steps), sorted(steps)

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


@dataclass(frozen=True)
class Segments(Groups):
    """Domains, or short spans of time."""

    basis: Floats
    """Shape (d, K): the ways in which a quantity may vary, the plainest first."""
    cycles: tuple[float, ...] = ()

    @classmethod
    def of_domains(cls, domains: Floats) -> Self:
        """From each row's domain, sorted: (n,)."""
        counts = np.unique(domains, return_counts=True)[1]
        return cls(counts, ordered=False, basis=np.eye(len(counts))[:, 1:])

    @classmethod
    def in_time(cls, times: Floats, jumps: Sequence[int] = (), cycles: tuple[float, ...] = ()) -> Self:
        """From each row's time, sorted: (n,). The basis begins with steps at the rows `jumps`, then `cycles`."""
        rows = len(times)
        usual = min(max(rows // ROWS_PER_SEGMENT, 2), MOST_SEGMENTS)
        for_cycles = min(int(SEGMENTS_PER_CYCLE * max(cycles, default=0)), MOST_FOR_CYCLES)
        even = even_groups(times, max(usual, for_cycles)).starts
        clear = np.abs(even[:, None] - np.array(jumps)).min(axis=1, initial=rows) >= ROWS_PER_SEGMENT / 2
        starts = np.union1d(even[clear], [0, *jumps] if clear[1:].any() or jumps else even)
        runs = Groups(np.diff(starts, append=rows), ordered=True)
        # Where every time has a stretch to itself, the waves go on until they can take any shape.
        whole = np.count_nonzero(np.diff(times)) < min(len(runs), usual + len(jumps))
        slow = len(runs) - 1 if whole or len(runs) < 4 else min(len(runs) // 2, MOST_WAVES)
        middles = (np.arange(len(runs)) + 0.5) / len(runs) if whole else (starts + runs.counts / 2) / rows
        ways = [*(starts >= jump for jump in jumps), *runs.means(waves(times, cycles)), cosines(middles, slow)]
        return cls(runs.counts, ordered=True, basis=np.column_stack(ways), cycles=cycles)

    @classmethod
    def following(cls, times: Floats, series: Floats) -> Self:
        """In time, with the jumps and cycles that the `series` (n, p) show. Their rows must not repeat each other."""
        cycles = cycles_in(times, series)
        return cls.in_time(times, jumping_rows(times, series, cycles), cycles)

    @cached_property
    def sizes(self) -> Indices:
        """How many columns of the basis a change may use: in time the first few, and between domains all."""
        most = self.basis.shape[1]
        return np.arange(1 if self.ordered else most, most + 1)

    def products(self, weights: Floats, size: int, other_size: int) -> Floats:
        """Among the first columns of the basis, under each set of weights: (..., d) -> (..., size, other_size)."""
        if not self.ordered:
            return weights[..., 1:, None] * self.basis[1:]
        return (weights[..., None, :] * self.basis[:, :size].T) @ self.basis[:, :other_size]
