"""Steps in the level of autocorrelated rows. Prewhitening would absorb them, so they are taken out and tested apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.limits import CHANGE_POINTS
from causalcli.stats.groups import Groups
from causalcli.stats.robust import fences

CLEAR_STEP = 25.0
"""The squared standard score of a step that is kept: about the penalty of the change-point search."""
BATCHES = (1, 4)
"""Rows are also averaged in batches, in which slow memory shows that lies beneath quick noise."""
WINSORIZED_AT, FURTHEST = 3.0, 8.0
OUTLYING_MOVE, MEDIAN_ABSOLUTE = 3.5, 0.6745
WINDOWS = 20
BIAS_MARGIN = 2.5
SHORTEST_BLOCK = 4
LEAST_SPREAD = 1e-3
"""Of a feature within the blocks, as a share of its whole spread."""


class Shift(NamedTuple):
    """How the level of a residual differs among the blocks."""

    levels: Floats
    """Shape (responses, blocks), about their mean over the rows."""
    statistic: float
    df: int
    noise: float
    """The standard deviation in the quietest block, since an outage is measured against normal times."""


@dataclass(frozen=True, eq=False)
class Steps:
    """Features as a level in each of some blocks of rows, plus a remainder of variance 1 that may be autocorrelated."""

    blocks: Groups
    firsts: Floats
    """The context at which each block begins."""
    levels: Floats
    """Shape (features, blocks)."""
    within: Floats
    """The winsorized remainder, (features, n), with 0 for a missing cell."""
    scales: Floats
    """What each feature was divided by."""
    stride: int

    @classmethod
    def of(cls, features: Floats, blocks: Groups, cells: Floats, stride: int = 1) -> Self:
        parts = np.split(features, blocks.starts[1:], axis=1)
        tamed = np.hstack([part.clip(*fences(part.T, WINSORIZED_AT, 1.0)[..., None]) for part in parts])
        within = np.nan_to_num(blocks.centred(tamed))
        scales = np.maximum(within.std(axis=1, keepdims=True), LEAST_SPREAD)
        return cls(blocks, cells[blocks.starts], blocks.means(tamed) / scales, within / scales, scales, stride)

    def removed(self, features: Floats) -> Floats:
        """The remainder. It is cut off far out, where the rows lie that are on their way from one level to the next."""
        return (features / self.scales - self.blocks.per_row(self.levels)).clip(-FURTHEST, FURTHEST)

    def shift(self, own: Sequence[int], causes: Sequence[int], slopes: Floats, errors: Floats) -> Shift:
        """Of the `own` features less `slopes` (responses, causes) times the others. `errors` are theirs, squared.

        In time, neighbouring blocks that do not clearly differ are joined.
        """
        levels = self.levels[own] - slopes @ self.levels[causes]
        residuals = self.within[own] - slopes @ self.within[causes]
        variance, counts = _long_run_variance(residuals, len(self.blocks), self.stride), self.blocks.counts
        moves = self.levels[causes] - np.average(self.levels[causes], axis=1, weights=counts)[:, None]
        spreads = self.blocks.means((residuals**2).mean(axis=0))
        variances = variance * np.maximum(spreads / max(spreads @ counts / counts.sum(), 1e-300), 1)
        weights = 1 / (variances / counts + errors @ moves**2)
        sudden = self._suddenness(levels, residuals, errors @ np.diff(moves) ** 2) * self.blocks.ordered
        starts = _clear_starts(levels, weights, sudden) if self.blocks.ordered else np.arange(len(counts))
        joined = Groups(np.diff(starts, append=len(counts)), ordered=True)
        levels = joined.per_row(joined.sums(levels * weights) / joined.sums(weights))
        away = levels - np.average(levels, axis=1, weights=weights)[:, None]
        statistic = max((away**2 @ weights).sum(), sudden[starts[1:] - 1].sum())
        noise = np.sqrt(joined.sums(spreads * counts) / joined.sums(counts.astype(float)))
        levels -= np.average(levels, axis=1, weights=counts)[:, None]
        df = max(len(starts) - 1, 1) * len(own)
        return Shift(levels, float(statistic), df, float(max(noise.min(), noise.max() / 100, LEAST_SPREAD)))

    def _suddenness(self, levels: Floats, residuals: Floats, errors: Floats) -> Floats:
        """A squared standard score for each step, as far as it comes at once and lasts. It shows in a random walk too.

        Tails may be heavy, so the largest other move from one row to the next counts as two standard deviations.
        """
        series, ends = residuals + self.blocks.per_row(levels), self.blocks.starts[1:, None]
        moves = np.linalg.norm(series - np.roll(series, self.stride, axis=1), axis=0)
        across = np.minimum(ends + np.arange(self.stride), len(moves) - 1)
        jumps = np.minimum(moves[across].mean(axis=1), np.linalg.norm(np.diff(levels), axis=0))
        moves[across] = moves[: self.stride] = 0
        found: Floats = jumps**2 / ((moves.max() / 2) ** 2 + errors + LEAST_SPREAD**2)
        return found


def steps_in_time(features: Floats, sought: Sequence[int], times: Floats, stride: int = 1) -> Steps | None:
    """With blocks that end wherever one of the `sought` features clearly steps, if any does."""
    rows, found = len(times), dict[int, float]()
    for values in features[sought]:
        if len(starts := np.unique(np.searchsorted(times, times[[0, *_outlying_moves(values, stride)]]))) > 1:
            own = Steps.of(values[None], Groups(np.diff(starts, append=rows), ordered=True), times, stride)
            levels = own.shift([0], [], np.zeros((1, 0)), np.zeros(0)).levels[0]
            found |= {row: jump for row, jump in zip(starts[1:].tolist(), np.diff(levels) ** 2, strict=True) if jump}
    kept = [0, rows]
    for row in sorted(found, key=lambda row: -found[row]):
        if len(kept) < CHANGE_POINTS + 2 and all(abs(row - other) >= SHORTEST_BLOCK for other in kept):
            kept.append(row)
    return Steps.of(features, Groups(np.diff(sorted(kept)), ordered=True), times, stride) if kept[2:] else None


def _outlying_moves(values: Floats, stride: int) -> list[int]:
    """The rows at which the mean of a short, or of a long, window differs from that of the one before as an outlier."""
    sums, found = np.nancumsum(np.r_[0, values]), list[int]()
    for width in (2 * stride, max(len(values) // WINDOWS, 4 * stride)):
        moves = np.abs(sums[2 * width :] - 2 * sums[width:-width] + sums[: -2 * width])
        bar = OUTLYING_MOVE * np.median(moves) / MEDIAN_ABSOLUTE + 1e-6 if len(moves) else 0
        for _ in range(CHANGE_POINTS // 2):
            if moves.max(initial=0) > bar:
                peak = int(moves.argmax())
                found += [peak + width] * all(abs(peak + width - row) > width // 4 for row in found)
                moves[max(peak - 3 * width // 2, 0) : peak + 3 * width // 2] = 0
    return found


def _clear_starts(levels: Floats, weights: Floats, sudden: Floats) -> Indices:
    """The blocks that begin with a clear step, and the first, by backward elimination. The `sudden` ones stay."""
    starts = np.arange(len(weights))
    while len(starts) > 1:
        totals = np.add.reduceat(weights, starts)
        jumps = np.diff(np.add.reduceat(levels * weights, starts, axis=1) / totals)
        statistics = np.maximum((jumps**2).sum(axis=0) / (1 / totals[1:] + 1 / totals[:-1]), sudden[starts[1:] - 1])
        if statistics.min() > CLEAR_STEP:
            break
        starts = np.delete(starts, statistics.argmin() + 1)
    return starts


def _long_run_variance(residuals: Floats, blocks: int, stride: int) -> float:
    """That of an AR(1) process, (1 + ρ) / (1 - ρ) times the variance, with ρ at the top of what the rows allow.

    Centring each block lowers ρ (Kendall's bias). Even a random walk leaves all rows worth about one, so a step that
    dwarfs the spread within the blocks is always clear.
    """
    found = [LEAST_SPREAD**2]
    for batch in BATCHES:
        if (count := residuals.shape[1] // (batch * stride)) >= 5 * blocks or batch == 1:
            means = residuals[:, : count * batch * stride].reshape(-1, count, batch, stride).mean(axis=2)
            variance = np.mean(means**2) / max(1 - blocks / count, 0.5)
            rho = max(float(np.sum(means[:, 1:] * means[:, :-1]) / max(np.sum(means**2), 1e-300)), 0)
            rho += BIAS_MARGIN * blocks * (1 + 3 * rho) / (count * batch)
            found.append(batch * variance * (1 + min(rho, 1)) / max(1 - rho, 2 / count))
    return float(max(found))
