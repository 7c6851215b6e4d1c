"""The varying-coefficient design: segments of a context, and least squares whose coefficients differ among them."""

from collections.abc import Mapping
from functools import cached_property
from typing import TypeAlias

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.methods.changing.segments import Segments

CELLS_PER_CALL = 1500
"""So many products take as long as one call of a small matrix product."""
RIDGE = 1e-7
"""Per row, so that a feature that is constant within a segment breaks nothing."""

Plan: TypeAlias = Mapping[int, int]
"""For each part that varies, along how many columns of the basis."""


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
