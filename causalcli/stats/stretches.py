"""Rows, sorted by their context and cut into the runs within which nothing is taken to change."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.stats.cycles import cycles_in, waves
from causalcli.stats.diagnostics import standardized
from causalcli.stats.jumps import MOST_JUMPS, JumpFinder, cosines

MOST_STRETCHES = 240
ROWS_PER_STRETCH = 8
STRETCHES_PER_CYCLE, MOST_FOR_CYCLES = 8, 1500
MOST_WAVES = 80
MOST_MOMENTS = 4000
"""A jump is placed to within one of this many parts of the rows."""


@dataclass(frozen=True)
class Stretches:
    """Domains, or short spans of time. There are d of them, and none is empty."""

    counts: Indices
    basis: Floats
    """Shape (d, K): the ways in which a quantity may vary, the plainest first."""
    ordered: bool
    """In time, a change may use only the first few columns of the basis. Between domains it uses all."""
    cycles: tuple[float, ...] = ()

    @classmethod
    def of_domains(cls, domains: Floats) -> Self:
        """From each row's domain, sorted: (n,)."""
        counts = np.unique(domains, return_counts=True)[1]
        return cls(counts, np.eye(len(counts))[:, 1:], ordered=False)

    @classmethod
    def in_time(cls, times: Floats, jumps: Sequence[int] = (), cycles: tuple[float, ...] = ()) -> Self:
        """From each row's time, sorted: (n,). The basis begins with steps at the rows `jumps`, then `cycles`."""
        rows = len(times)
        usual = min(max(rows // ROWS_PER_STRETCH, 2), MOST_STRETCHES)
        even = run_starts(times, max(usual, min(int(STRETCHES_PER_CYCLE * max(cycles, default=0)), MOST_FOR_CYCLES)))
        clear = np.abs(even[:, None] - np.array(jumps)).min(axis=1, initial=rows) >= ROWS_PER_STRETCH / 2
        starts = np.union1d(even[clear], [0, *jumps] if clear[1:].any() or jumps else even)
        counts = np.diff(starts, append=rows)
        # Where every time has a stretch to itself, the waves go on until they can take any shape.
        whole = np.count_nonzero(np.diff(times)) < min(len(starts), usual + len(jumps))
        slow = len(starts) - 1 if whole or len(starts) < 4 else min(len(starts) // 2, MOST_WAVES)
        middles = (np.arange(len(starts)) + 0.5) / len(starts) if whole else (starts + counts / 2) / rows
        quick = np.add.reduceat(waves(times, cycles), starts, axis=1) / counts
        basis = np.column_stack([*(starts >= jump for jump in jumps), *quick, cosines(middles, slow)])
        return cls(counts, basis, ordered=True, cycles=cycles)

    @classmethod
    def following(cls, times: Floats, series: Floats) -> Self:
        """In time, with the jumps and cycles that the `series` (n, p) show. Their rows must not repeat each other."""
        cycles = cycles_in(times, series)
        return cls.in_time(times, jumping_rows(times, series, cycles), cycles)

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def sizes(self) -> Indices:
        """How many columns of the basis a change may use."""
        most = self.basis.shape[1]
        return np.arange(1 if self.ordered else most, most + 1)

    def sums(self, values: Floats) -> Floats:
        """Shapes: (..., n) -> (..., d)."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def per_row(self, values: Floats) -> Floats:
        """Shapes: (..., d) -> (..., n)."""
        return np.repeat(values, self.counts, axis=-1)

    def means(self, values: Floats) -> Floats:
        """Over the cells that are present, and 0 where none is. Shapes: (..., n) -> (..., d)."""
        return self.sums(np.nan_to_num(values)) / np.maximum(self.sums(1.0 - np.isnan(values)), 1)

    def centred(self, values: Floats) -> Floats:
        """Less the mean of their stretch. Shape: (..., n)."""
        return values - self.per_row(self.means(values))

    def coarse(self, most: int) -> "Stretches":
        """In time, at most so many longer stretches, for their means alone. Domains stay as they are."""
        if not self.ordered or len(self) <= most:
            return self
        firsts = np.arange(max(most, 1)) * len(self) // max(most, 1)
        return Stretches(np.add.reduceat(self.counts, firsts), self.basis[firsts], ordered=True)

    def thinned(self, most: int) -> tuple[Self, Indices]:
        """The same stretches on about `most` evenly spaced rows, and those rows. Small stretches stay whole."""
        share = most / self.counts.sum()
        fewest = min(2 * ROWS_PER_STRETCH, most // len(self)) if self.cycles else 2 * ROWS_PER_STRETCH
        counts = np.minimum(np.maximum(np.ceil(self.counts * share), fewest), self.counts).astype(np.intp)
        parts = zip(self.starts, self.counts, counts, strict=True)
        rows = np.concatenate([start + np.arange(kept) * count // kept for start, count, kept in parts])
        return replace(self, counts=counts), rows


def run_starts(times: Floats, most: int) -> Indices:
    """The first rows of at most `most` runs of about equal length, which never part rows of one time."""
    firsts = np.flatnonzero(np.diff(times, prepend=-np.inf))
    if len(firsts) <= most:
        return firsts
    starts: Indices = np.unique(np.searchsorted(times, times[np.arange(most) * len(times) // most]))
    return starts if len(starts) > 1 else firsts[:2]


def jumping_rows(times: Floats, series: Floats, cycles: Sequence[float] = ()) -> list[int]:
    """The rows at which the level or the spread of the most series (n, p) jumps."""
    starts = run_starts(times, MOST_MOMENTS)
    counts = np.diff(starts, append=len(times))
    finder = JumpFinder(counts.astype(float), np.add.reduceat(waves(times, cycles), starts, axis=1) / counts)
    votes: Counter[int] = Counter()
    for values in standardized(series)[0].T:
        level = values.clip(*np.quantile(values, [0.002, 0.998]))
        for figure in (level, np.sqrt(np.abs(level - np.median(level)))):
            votes.update(starts[finder.find(np.add.reduceat(figure, starts) / counts)].tolist())
    jumps: list[int] = []
    for row in sorted(votes, key=lambda row: (-votes[row], row)):
        if all(abs(row - other) >= ROWS_PER_STRETCH / 2 for other in (0, len(times), *jumps)):
            jumps.append(row)
    return sorted(jumps[: 2 * MOST_JUMPS])
