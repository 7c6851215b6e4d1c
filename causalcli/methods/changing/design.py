"""Least squares in which some coefficients vary from segment to segment: its terms, penalties and results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import log
from typing import NamedTuple, TypeAlias

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.methods.changing.segments import Segments
from causalcli.stats.scores import term_penalty, usual_penalty

CELLS_PER_CALL = 1500
"""So many products take as long as one call of a small matrix product."""
RIDGE = 1e-7
"""Per row, so that a feature that is constant within a stretch breaks nothing."""

Plan: TypeAlias = Mapping[int, int]
"""For each part that varies, along how many columns of the basis."""

LEVEL, NOISE = -1, -2
"""The parts of a mechanism beside its slopes, each of which goes by the position of its cause."""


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
        """Each stretch's products of the columns that may vary with every column: (varying, q, d)."""
        varying, ends = self.columns[: max(part.stop for part in self.parts.values())], self.segments.counts.cumsum()
        if len(varying) * self.columns.size <= CELLS_PER_CALL * len(ends):
            return self.segments.sums(self.columns * varying[:, None])
        spans = map(slice, self.segments.starts.tolist(), ends.tolist())
        return np.array([varying[:, span] @ self.columns[:, span].T for span in spans]).transpose(1, 2, 0).copy()

    def curves(self, plan: Plan, solution: Floats) -> dict[int, Floats]:
        """What each part adds to its coefficients by stretch, (responses, width, d), from (unknowns, responses)."""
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


class Bend(NamedTuple):
    """Features (width, n) with a steady effect that is no straight line, and the causes that they are made of.

    One that names no causes is only a rival to the changes, and is never kept.
    """

    features: Floats
    causes: tuple[int, ...]


class Evidence(NamedTuple):
    """A likelihood-ratio statistic, corrected so that chance makes it about chi-squared."""

    statistic: float
    df: int
    tries: int = 1

    @property
    def p_value(self) -> float:
        from scipy.special import chdtrc

        return min(self.tries * float(chdtrc(self.df, max(self.statistic, 0))), 1.0)

    @property
    def believed(self) -> float:
        """The share of a fitted curve that is more than chance."""
        return 1 - self.df / max(self.statistic, self.df)


class Change(NamedTuple):
    curve: Floats
    """Shape (responses, width, d), about its mean over the rows. For the noise, the log of its standard deviation."""
    size: float
    """How far it moves the response, as a root mean square in standard deviations of the noise."""
    evidence: Evidence


@dataclass(frozen=True)
class ChangingFit:
    changes: Mapping[int, Change]
    """By part: LEVEL, NOISE or the position of a cause."""
    trials: Sequence[Evidence]
    """For each part, whether it was found to change or not."""
    cost: float
    """Minus twice the log-likelihood, plus the prices of the causes, bends and changes."""
    slopes: Sequence[Floats]
    """For each cause, its mean coefficients: (responses, width)."""
    needs: Sequence[Evidence]
    """For each cause, the evidence that it belongs."""
    nonlinear: frozenset[int]
    """The causes whose effect is no straight line."""
    residuals: Floats
    """Shape (responses, n), of variance about 1 in every stretch, and 0 in the rows that were not used."""
    noise: Floats
    """The standard deviation of the noise in each stretch, (d,)."""
    used: Mask

    @property
    def size(self) -> float:
        return float(np.sqrt(sum(change.size**2 for change in self.changes.values())))

    @property
    def p_value(self) -> float:
        """Of the hypothesis that nothing changes."""
        return min([1.0, *(len(self.trials) * trial.p_value for trial in self.trials)])


class Terms:
    """`columns` (q, n) hold a constant, the causes, the bends and the responses. A row with a gap is all zeros."""

    def __init__(self, response: Floats, causes: Sequence[Floats], nonlinear_terms: Sequence[Bend]) -> None:
        self.nonlinear_terms, self.responses = nonlinear_terms, len(response)
        blocks = [np.ones((1, response.shape[1])), *causes, *(bend.features for bend in nonlinear_terms)]
        self.columns = np.vstack([*blocks, response])
        self.used = ~np.isnan(self.columns.sum(axis=0))
        self.columns[:, ~self.used] = 0
        self.rows = max(int(self.used.sum()), 1)
        places = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, blocks)]).tolist())]
        self.straight = dict(enumerate(places[: len(causes) + 1], LEVEL))
        self.nonlinear = places[len(causes) + 1 :]

    def of(self, part: int) -> Floats:
        """The features of the level or of a cause: (width, n)."""
        return self.columns[self.straight[part]]


@dataclass(frozen=True)
class Penalties:
    """In units of deviance. With `alpha`, everything costs what a test at that level demands."""

    edge: float
    change: float
    alpha: float | None = None

    @classmethod
    def usual(cls, rows: int, variables: int, alpha: float | None = None) -> "Penalties":
        # The last term keeps what is left of a curve, in very many rows, from counting as a change.
        return cls(usual_penalty(rows, variables), 11 + 2 * log(variables) + rows / 4000, alpha)

    def of_term(self, df: int) -> float:
        return term_penalty(df, self.edge, self.alpha)

    def of_change(self, statistics: Floats, df: Floats, tries: int = 1) -> Floats:
        """That of a random effect whose variance is fitted. BIC's would swamp a change over many domains."""
        if self.alpha is not None:
            from scipy.special import chdtri

            return np.asarray(chdtri(df, self.alpha / tries), dtype=float)
        penalties: Floats = df * (1 + np.log(np.maximum(statistics / df, 1))) + self.change
        return penalties
