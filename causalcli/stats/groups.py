"""Sums, means and the within transformation over groups of neighbouring rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from causalcli.arrays import Floats, Indices

FEWEST_KEPT = 16


@dataclass(frozen=True)
class Groups:
    """Rows that are sorted by their time, unit or domain, cut into d groups. None is empty."""

    counts: Indices
    ordered: bool
    """Whether the groups are spans of time, and not domains or units."""

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum(self.counts) - self.counts

    def sums(self, values: Floats) -> Floats:
        """Shapes: (..., n) -> (..., d)."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def per_row(self, values: Floats) -> Floats:
        """Shapes: (..., d) -> (..., n)."""
        return np.repeat(values, self.counts, axis=-1)

    def means(self, values: Floats) -> Floats:
        """Over the cells that are present, and 0 where none is. Shapes: (..., n) -> (..., d)."""
        if not np.isnan(sums := self.sums(values)).any():
            return sums / self.counts
        missing = np.isnan(values)
        return self.sums(np.where(missing, 0, values)) / np.maximum(self.sums(1.0 - missing), 1)

    def medians(self, values: Floats) -> Floats:
        """Over the cells that are present. Shapes: (n,) -> (d,)."""
        ranked = values[np.lexsort((values, self.per_row(np.arange(len(self), dtype=float))))]
        present = np.maximum(self.sums(1.0 - np.isnan(values)).astype(np.intp), 1)
        found: Floats = (ranked[self.starts + (present - 1) // 2] + ranked[self.starts + present // 2]) / 2
        return found

    def centred(self, values: Floats, trend: Floats | None = None) -> Floats:
        """The within transformation: `values` (..., n) less each group's mean, and its slope along any `trend` (n,)."""
        means = self.means(values)
        left = values - (means if len(self) == 1 else self.per_row(means))
        if trend is not None:
            line = self.centred(trend)
            left -= line * self.per_row(self.sums(line * left) / self.sums(line**2))
        return left

    def halved(self, shortest: int = 2) -> "Groups":
        """With each group of at least `shortest` rows cut in two, as the half-panel jackknife needs."""
        later = self.counts // 2 * (self.counts >= shortest)
        counts = np.column_stack([self.counts - later, later]).ravel()
        return Groups(counts[counts > 0], self.ordered)

    def coarse(self, most: int) -> "Groups":
        """In time, at most so many longer groups. Domains stay as they are."""
        if not self.ordered or len(self) <= most:
            return self
        firsts = np.arange(max(most, 1)) * len(self) // max(most, 1)
        return Groups(np.add.reduceat(self.counts, firsts), ordered=True)

    def thinned(self, most: int, fewest: int = FEWEST_KEPT) -> tuple[Self, Indices]:
        """The same groups on about `most` evenly spaced rows, and those rows. Each keeps `fewest`, if it has them."""
        wanted = np.maximum(np.ceil(self.counts * (most / self.counts.sum())), fewest)
        counts = np.minimum(wanted, self.counts).astype(np.intp)
        parts = zip(self.starts, self.counts, counts, strict=True)
        rows = np.concatenate([start + np.arange(kept) * count // kept for start, count, kept in parts])
        return replace(self, counts=counts), rows


def groups_of(labels: Floats | Indices) -> Groups:
    """One group wherever neighbouring rows have the same label (n,)."""
    ends = np.flatnonzero(np.append(labels[1:] != labels[:-1], len(labels) > 0)) + 1
    return Groups(np.diff(ends, prepend=0), ordered=False)


def even_groups(times: Floats, most: int) -> Groups:
    """At most `most` groups of about equal length, which never part rows of one time. `times` (n,) are sorted."""
    starts = firsts = np.flatnonzero(np.diff(times, prepend=-np.inf))
    if len(firsts) > most:
        starts = np.unique(np.searchsorted(times, times[np.arange(most) * len(times) // most]))
    return Groups(np.diff(starts if len(starts) > 1 else firsts[:2], append=len(times)), ordered=True)
