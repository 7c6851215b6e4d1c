"""The varying-coefficient design: segments of a context, and least squares whose coefficients differ among them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.limits import CONTEXT_COSINES, CONTEXT_CYCLE_SEGMENTS, CONTEXT_SEGMENTS
from causalcli.stats.groups import Groups, even_groups
from causalcli.stats.time.change_points import cosines

ROWS_PER_SEGMENT = 8
SEGMENTS_PER_CYCLE = 8
SLOW_BLOCKS = 12
"""Dependence among rows is measured within so many spans of time, so that a shift between them does not pass for it."""
CELLS_PER_CALL = 1500
"""So many products take as long as one call of a small matrix product."""
RIDGE = 1e-7
"""Per row, so that a feature that is constant within a segment breaks nothing."""

Plan: TypeAlias = Mapping[int, int]
"""For each part that varies, along how many columns of the basis."""


def waves(times: Floats, cycles: Sequence[float]) -> Floats:
    """A cosine and a sine with each of so many `cycles` over the span of sorted `times` (n,): (2 * len(cycles), n)."""
    angles = 2 * np.pi * np.outer(cycles, (times - times[0]) / (times[-1] - times[0] or 1))
    return np.stack([np.cos(angles), np.sin(angles)], axis=1).reshape(-1, len(times))


@dataclass(frozen=True)
class Segments(Groups):
    """Domains, or short spans of time, within which nothing is taken to change."""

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
        usual = min(max(rows // ROWS_PER_SEGMENT, 2), CONTEXT_SEGMENTS)
        for_cycles = min(int(SEGMENTS_PER_CYCLE * max(cycles, default=0)), CONTEXT_CYCLE_SEGMENTS)
        even = even_groups(times, max(usual, for_cycles)).starts
        clear = np.abs(even[:, None] - np.array(jumps)).min(axis=1, initial=rows) >= ROWS_PER_SEGMENT / 2
        starts = np.union1d(even[clear], [0, *jumps] if clear[1:].any() or jumps else even)
        runs = Groups(np.diff(starts, append=rows), ordered=True)
        # Where every time has a segment to itself, the cosines go on until they can take any shape.
        whole = np.count_nonzero(np.diff(times)) < min(len(runs), usual + len(jumps))
        slow = len(runs) - 1 if whole or len(runs) < 4 else min(len(runs) // 2, CONTEXT_COSINES)
        middles = (np.arange(len(runs)) + 0.5) / len(runs) if whole else (starts + runs.counts / 2) / rows
        curves = [*(starts >= jump for jump in jumps), *runs.means(waves(times, cycles)), cosines(middles, slow)]
        return cls(runs.counts, ordered=True, basis=np.column_stack(curves), cycles=cycles)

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


class VaryingDesign:
    """`columns` (q, n) hold a constant, the other regressors and `responses` more. The `parts` may vary.

    The unknowns of a plan come in this order: the regressors; each part of the plan, basis column by basis column; the
    responses.
    """

    def __init__(self, columns: Floats, responses: int, parts: Mapping[int, slice], segments: Segments) -> None:
        self.columns, self.responses, self.parts, self.segments = columns, responses, parts, segments
        self.regressors = len(columns) - responses
        self._gram = columns @ columns.T
        self._blocks: dict[tuple[int, int, int, int], Floats] = {}

    def width(self, part: int) -> int:
        return int(self.parts[part].stop - self.parts[part].start)

    def places(self, plan: Plan) -> dict[int, slice]:
        """Where each part's unknowns lie."""
        places, at = {}, self.regressors
        for part, size in plan.items():
            places[part] = slice(at, at := at + size * self.width(part))
        return places

    def matrix(self, plan: Plan) -> Floats:
        """The sums of products among the unknowns."""
        places, steady, own = self.places(plan), self.regressors, self.responses
        total = steady + sum(size * self.width(part) for part, size in plan.items()) + own
        matrix = np.empty((total, total))
        ends = np.concatenate([np.arange(steady), np.arange(total - own, total)])
        matrix[ends[:, None], ends] = self._gram
        for part, here in places.items():
            side = self.segments.basis[:, : plan[part]].T @ self._sums[self.parts[part]].mT
            matrix[here, ends] = side = side.transpose(1, 0, 2).reshape(-1, len(ends))
            matrix[ends, here] = side.T
            for other, there in places.items():
                if there.start <= here.start:
                    matrix[here, there] = block = self._block(part, plan[part], other, plan[other])
                if there.start < here.start:
                    matrix[there, here] = block.T
        matrix.flat[:: total + 1] += RIDGE * max(self._gram[0, 0], 1)
        return matrix

    def _block(self, part: int, size: int, other: int, other_size: int) -> Floats:
        if (key := (part, size, other, other_size)) not in self._blocks:
            products = self.segments.products(self._sums[self.parts[part], self.parts[other]], size, other_size)
            self._blocks[key] = products.transpose(2, 0, 3, 1).reshape(size * self.width(part), -1)
        return self._blocks[key]

    @cached_property
    def _sums(self) -> Floats:
        """Each segment's products of the columns that may vary with every column: (varying, q, d)."""
        varying, ends = self.columns[: max(part.stop for part in self.parts.values())], self.segments.counts.cumsum()
        if len(varying) * self.columns.size <= CELLS_PER_CALL * len(ends):
            return self.segments.sums(self.columns * varying[:, None])
        spans = map(slice, self.segments.starts.tolist(), ends.tolist())
        return np.array([varying[:, span] @ self.columns[:, span].T for span in spans]).transpose(1, 2, 0).copy()

    def curves(self, plan: Plan, solution: Floats) -> dict[int, Floats]:
        """What each part adds to its coefficients by segment, (responses, width, d), from (unknowns, responses)."""
        return {
            part: solution[here].reshape(plan[part], self.width(part), -1).T @ self.segments.basis[:, : plan[part]].T
            for part, here in self.places(plan).items()
        }

    def residuals(self, plan: Plan, solution: Floats) -> Floats:
        left: Floats = self.columns[self.regressors :] - solution[: self.regressors].T @ self.columns[: self.regressors]
        for part, curve in self.curves(plan, solution).items():
            left -= (self.segments.per_row(curve) * self.columns[self.parts[part]]).sum(axis=1)
        return left


def log_determinants(matrix: Floats, responses: int, counts: Indices) -> Floats:
    """Of the responses' residual sums of products, given only the first so many unknowns, for each of `counts`."""
    first = counts.min()
    factor = np.linalg.cholesky(matrix)[-responses:, first:].T
    left = np.cumsum((factor[:, :, None] * factor[:, None, :])[::-1], axis=0)[::-1]
    left = left[counts - first]
    found: Floats = np.log(left[:, 0, 0]) if responses == 1 else np.linalg.slogdet(left)[1]
    return found
