"""Weighted least squares in which some coefficients vary from stretch to stretch."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from causalcli.arrays import Floats
from causalcli.stats.stretches import Stretches

CELLS_PER_CALL = 1500
"""So many products take as long as one call of a small matrix product."""
RIDGE = 1e-7
"""Per unit of weight, so that a feature that is constant within a stretch breaks nothing."""


class VaryingDesign:
    """`columns` (q, n) hold the regressors and then `responses` more rows. `parts` are the regressors that may vary.

    A plan maps a part to the number of basis columns along which it varies. The unknowns of a plan come in this order:
    the regressors; each part of the plan, basis column by basis column; the responses.
    """

    def __init__(
        self, columns: Floats, responses: int, parts: Mapping[int, slice], stretches: Stretches, weights: Floats
    ) -> None:
        self.columns, self.responses, self.parts, self.stretches = columns, responses, parts, stretches
        self.regressors = len(columns) - responses
        self._weighted = columns * weights
        self._gram = self._weighted @ columns.T
        self._ridge = RIDGE * max(weights.sum(), 1)

    def width(self, part: int) -> int:
        return int(self.parts[part].stop - self.parts[part].start)

    def places(self, plan: Mapping[int, int]) -> dict[int, slice]:
        """Where each part's unknowns lie."""
        places, at = {}, self.regressors
        for part, size in plan.items():
            places[part] = slice(at, at := at + size * self.width(part))
        return places

    def matrix(self, plan: Mapping[int, int]) -> Floats:
        """The weighted sums of products among the unknowns."""
        places, basis, steady, own = self.places(plan), self.stretches.basis, self.regressors, self.responses
        total = steady + sum(size * self.width(part) for part, size in plan.items()) + own
        matrix = np.empty((total, total))
        ends = np.concatenate([np.arange(steady), np.arange(total - own, total)])
        matrix[ends[:, None], ends] = self._gram
        for part, here in places.items():
            sums, ways = self.sums(part), basis[:, : plan[part]]
            side = (sums @ ways).transpose(2, 0, 1).reshape(-1, len(ends))
            matrix[here, ends], matrix[ends, here] = side, side.T
            for other, there in places.items():
                if there.start <= here.start:
                    block = (sums[:, self.parts[other], None] * ways.T) @ basis[:, : plan[other]]
                    matrix[here, there] = block.transpose(2, 0, 3, 1).reshape(here.stop - here.start, -1)
                    matrix[there, here] = matrix[here, there].T
        matrix.flat[:: total + 1] += self._ridge
        return matrix

    def sums(self, part: int) -> Floats:
        """Each stretch's weighted products of the part with every column: (the part's width, q, d)."""
        return self._sums[self.parts[part]]

    @cached_property
    def _sums(self) -> Floats:
        varying, ends = self.columns[: max(part.stop for part in self.parts.values())], self.stretches.counts.cumsum()
        if len(varying) * self._weighted.size <= CELLS_PER_CALL * len(ends) or len(varying) == 1:
            return self.stretches.sums(self._weighted * varying[:, None])
        spans = map(slice, self.stretches.starts.tolist(), ends.tolist())
        return np.stack([varying[:, span] @ self._weighted[:, span].T for span in spans], axis=-1)

    def curves(self, plan: Mapping[int, int], solution: Floats) -> dict[int, Floats]:
        """What each part adds to its coefficients by stretch, (responses, width, d), from (unknowns, responses)."""
        return {
            part: solution[here].reshape(plan[part], self.width(part), -1).T @ self.stretches.basis[:, : plan[part]].T
            for part, here in self.places(plan).items()
        }

    def effect(self, part: int, curve: Floats) -> Floats:
        """What a part's curve adds to each response in each row: (responses, n)."""
        found: Floats = (self.stretches.per_row(curve) * self.columns[self.parts[part]]).sum(axis=1)
        return found

    def residuals(self, plan: Mapping[int, int], solution: Floats) -> Floats:
        left: Floats = self.columns[self.regressors :] - solution[: self.regressors].T @ self.columns[: self.regressors]
        for part, curve in self.curves(plan, solution).items():
            left -= self.effect(part, curve)
        return left


def log_determinants(matrix: Floats, responses: int, counts: Sequence[int]) -> Floats:
    """Of the responses' residual sums of products, given only the first so many unknowns, for each of `counts`."""
    first = min(counts)
    factor = np.linalg.cholesky(matrix)[-responses:, first:].T
    left = np.cumsum((factor[:, :, None] * factor[:, None, :])[::-1], axis=0)[::-1]
    left = left[np.subtract(counts, first)]
    found: Floats = np.log(left[:, 0, 0]) if responses == 1 else np.linalg.slogdet(left)[1]
    return found
