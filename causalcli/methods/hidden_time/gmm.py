"""Fit a model by matching its VAR coefficients and cumulants to the data's (the generalized method of moments).

The cost is the sum of squared standardized mismatches, so it is on the scale of χ². A noise's cumulants enter
linearly, and are solved for at every point instead of being searched.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.methods.hidden_time.models import Model
from causalcli.methods.hidden_time.moments import Moments
from causalcli.methods.hidden_time.solutions import MARGIN, MOST_LISTED, Answer, Solution, unlike

_NUDGE = 1e-7
_RIDGE = 1e-4
"""On the cumulants: a noise must not vanish in scale while its kurtosis grows without end."""
_BATCH_CELLS = 2**20

_DAMPINGS = np.array([0.03, 0.5, 10.0])
_LONGEST_STEP = 0.6
_HOPELESS = 1e12


class Mismatch(NamedTuple):
    residuals: Floats
    """(s, coefficients + q + 2 * noises): the last are the ridge's."""
    stems: Floats
    """(s, b, columns)."""
    design: Floats
    """(s, q + 2 * noises, 2 * noises): what the noises' cumulants explain."""
    cumulants: Floats
    """(s, 2 * noises)."""


@dataclass(frozen=True, eq=False)
class GmmObjective:
    """A model set against the data. Its points are (s, n): the free entries of the matrix, then the scales."""

    model: Model
    moments: Moments
    fine: bool = False
    """Weigh the cumulants by their full covariance, which is more exact but slower and rougher to search."""

    def points(self, matrices: Floats, scales: Floats | None = None) -> Floats:
        """Unless they are given, the scales are those that explain the variance of each residual."""
        matrices = matrices * self.model.free
        if scales is None:
            variances = np.diag(self.moments.innovation)
            scales = np.tile(np.sqrt(variances), (len(matrices), 1))
            for _ in range(3):
                responses = self.model.reduced(matrices, scales, self.moments.lags).responses
                scales = scales * np.sqrt(variances / (responses**2).sum(axis=(1, 3)))
        return np.concatenate([matrices[:, self.model.free], scales], axis=1)

    def point_of(self, solution: Solution) -> Floats:
        """(1, n)."""
        return self.points(solution.matrix[None], solution.scales[None])

    def parts(self, points: Floats) -> tuple[Floats, Floats]:
        """The matrices and the scales."""
        matrices = np.zeros((len(points), *self.model.free.shape))
        matrices[:, self.model.free] = points[:, : -self.moments.series]
        return matrices, points[:, -self.moments.series :]

    def costs(self, points: Floats) -> Floats:
        """(s,). It is infinite where a wild point overflows."""
        with np.errstate(all="ignore"):
            costs = [self._cost(batch) for batch in _batches(points, 8 * len(self.moments.cumulants) * self._noises)]
        return np.nan_to_num(np.concatenate(costs), nan=np.inf, posinf=np.inf)

    def normal_equations(self, points: Floats) -> tuple[Floats, Floats]:
        """Half of the cost's Gauss–Newton curvature (s, n, n), and half of its gradient (s, n, 1)."""
        products, curvatures, gradients = self.moments.products, [], []
        for batch in _batches(points, points.shape[1] * max(len(products.stems) * products.width, 400)):
            mismatch, slopes = self.linearized(batch)
            curvatures.append(slopes.mT @ slopes)
            gradients.append(slopes.mT @ mismatch.residuals[:, :, None])
        return np.concatenate(curvatures), np.concatenate(gradients)

    @property
    def df(self) -> int:
        """Of the least cost. The means, and the covariance across steps, are 0 by construction."""
        moments = self.moments
        matched = moments.coefficients.size + moments.effective_count
        vacuous = moments.series + moments.across_steps * moments.series**2
        cumulants = 2 * self._noises if moments.products.orders[-1] > 2 else 0
        return matched - vacuous - int(self.model.free.sum()) - moments.series - cumulants

    @property
    def _noises(self) -> int:
        return len(self.model.free)

    @cached_property
    def _of_order(self) -> Mask:
        """(3, q, 1): the products of order 2, 3 and 4."""
        mask: Mask = self.moments.products.orders[:, None] == np.array([2, 3, 4])[:, None, None]
        return mask

    def _cost(self, points: Floats) -> Floats:
        try:
            costs: Floats = (self._mismatch(*self._implied(points)).residuals ** 2).sum(axis=1)
        except np.linalg.LinAlgError:  # One wild point fails its whole batch.
            return np.concatenate([self._cost(p[None]) for p in points]) if len(points) > 1 else np.array([np.inf])
        return costs

    def _implied(self, points: Floats) -> tuple[Floats, Floats]:
        """The standardized mismatch of the coefficients, and each shock's column (s, width + 1, columns)."""
        moments = self.moments
        coefficients, responses = self.model.reduced(*self.parts(points), moments.lags)
        gaps = moments.whitening @ (coefficients - moments.coefficients) @ (np.sqrt(moments.rows) * moments.regressors)
        count, ages, series, shocks = responses.shape
        white = (moments.whitening @ responses).swapaxes(1, 2).reshape(count, series, -1)
        columns = np.zeros((count, moments.products.width + 1, ages * shocks))
        columns[:, :series], columns[:, -1] = white, 1
        if moments.across_steps:
            columns[:, series:-1, shocks:] = white[:, :, :-shocks]
        return gaps.reshape(count, -1), columns

    def _weighed(self, values: Floats) -> Floats:
        """Shapes: (s, q, m) -> the same."""
        return self.moments.fine_weights @ values if self.fine else self.moments.rough_weights[:, None] * values

    def _mismatch(self, gaps: Floats, columns: Floats) -> Mismatch:
        products, noises = self.moments.products, self._noises
        first, second, third = (columns[:, factor] for factor in products.stems.T)
        stems = first * second * third
        owned = np.resize(self.model.owners, columns.shape[2])[:, None] == np.arange(noises)
        sums = (stems[:, products.without[:, 0]] * columns[:, products.factors[:, 0]]) @ owned.astype(np.float64)
        covariances, *higher = self._of_order[:, None] * sums
        # The data's second Hermite product is the covariance less the identity.
        target = self.moments.cumulants + ((products.orders == 2) & (products.variances == 2))
        weighed = self._weighed(np.concatenate([(covariances.sum(axis=2) - target)[:, :, None], *higher], axis=2))
        ridge = np.broadcast_to(np.sqrt(_RIDGE) * np.eye(2 * noises + 1)[1:], (len(sums), 2 * noises, 2 * noises + 1))
        left, design = np.split(np.concatenate([weighed, ridge], axis=1), [1], axis=2)
        cumulants = -np.linalg.solve(design.mT @ design, design.mT @ left)
        residuals = np.concatenate([gaps, (left + design @ cumulants)[:, :, 0]], axis=1)
        return Mismatch(residuals, stems, design, cumulants[:, :, 0])

    def linearized(self, points: Floats) -> tuple[Mismatch, Floats]:
        """The mismatch and its slopes (s, residuals, n): by differences up to the columns, and exactly from there."""
        (count, size), products = points.shape, self.moments.products
        nudged = points[:, None] + _NUDGE * np.eye(size + 1, size, -1)
        gaps, columns = (x.reshape(count, size + 1, *x.shape[1:]) for x in self._implied(nudged.reshape(-1, size)))
        mismatch = self._mismatch(gaps[:, 0], columns[:, 0])
        by_order = np.zeros((count, 4, self._noises))
        by_order[:, 1], by_order[:, 2:] = 1, mismatch.cumulants.reshape(count, 2, -1)
        weights = by_order[:, :, np.resize(self.model.owners, columns.shape[3])]
        stems = mismatch.stems * weights[:, (products.stems < products.width).sum(axis=1)]
        moved = ((columns[:, 1:] - columns[:, :1]) / _NUDGE).transpose(0, 3, 2, 1).reshape(count, columns.shape[3], -1)
        terms = (stems @ moved).reshape(count, -1, size)
        places = (products.without * (products.width + 1) + products.factors).T
        slopes = self._weighed(terms[:, places[: products.orders[-1]]].sum(axis=1))
        slopes = np.concatenate([slopes, np.zeros((count, 2 * self._noises, size))], axis=1)
        design = mismatch.design
        slopes -= design @ np.linalg.solve(design.mT @ design, design.mT @ slopes)
        return mismatch, np.concatenate([(gaps[:, 1:] - gaps[:, :1]).mT / _NUDGE, slopes], axis=1)


def _batches(points: Floats, cells_each: int) -> list[Floats]:
    step = max(_BATCH_CELLS // cells_each, 1)
    return [points[start : start + step] for start in range(0, len(points), step)]


class Minima(NamedTuple):
    """Where the starts of a search ended, the best first."""

    matching: GmmObjective
    points: Floats
    costs: Floats

    @classmethod
    def ranked(cls, matching: GmmObjective, points: Floats, costs: Floats) -> "Minima":
        order = np.argsort(costs, kind="stable")
        return cls(matching, points[order], costs[order])

    def joined(self, other: "Minima") -> "Minima":
        return self.ranked(self.matching, np.r_[self.points, other.points], np.r_[self.costs, other.costs])

    @property
    def cost(self) -> float:
        return float(self.costs[0])

    @property
    def reach(self) -> float:
        """The cost up to which another minimum may yet overtake the best, under other weights."""
        return self.cost + min(self.cost / 2, 10 * math.sqrt(self.cost)) + 3 * MARGIN

    @property
    def matrices(self) -> Floats:
        return self.matching.parts(self.points)[0]


def levenberg_marquardt(matching: GmmObjective, points: Floats, steps: int = 40, settled: float = 0.02) -> Minima:
    """Each point moves for so many `steps`, or until one of them gains no more than `settled`."""
    points, costs, damping = points.copy(), matching.costs(points), np.full(len(points), 0.01)
    moving = np.flatnonzero(costs < _HOPELESS)
    for _ in range(steps):
        if not len(moving):
            break
        dampings = damping[moving, None] * _DAMPINGS
        trials = _trials(matching, points[moving], dampings)
        tried = matching.costs(trials.reshape(-1, points.shape[1])).reshape(dampings.shape)
        best = np.arange(len(moving)), tried.argmin(axis=1)
        gains = costs[moving] - tried[best]
        better = gains > 0
        points[moving[better]], costs[moving[better]] = trials[best][better], tried[best][better]
        damping[moving] = np.where(better, np.maximum(dampings[best], 1e-6), 100 * dampings[:, -1])
        # A point that crawls far above the best will not catch up with it.
        enough = settled + 0.01 * (costs[moving] - costs.min())
        moving = moving[np.where(better, gains > enough, (gains < -settled) & (damping[moving] < 1e4))]
    return Minima.ranked(matching, points, costs)


def _trials(matching: GmmObjective, points: Floats, dampings: Floats) -> Floats:
    """(s, dampings, n): where a step from each point leads under each damping."""
    size, (curvature, gradient) = points.shape[1], matching.normal_equations(points)
    ridges = dampings * np.einsum("sii->s", curvature)[:, None] / size
    steps = np.linalg.solve(curvature[:, None] + ridges[:, :, None, None] * np.eye(size), gradient[:, None])[..., 0]
    trials: Floats = points[:, None] - steps / np.maximum(np.abs(steps).max(axis=2) / _LONGEST_STEP, 1)[:, :, None]
    return trials


def distinct(matrices: Floats, most: int, gap: float = 0.05) -> list[int]:
    """The first `most` of these that differ from all before them by more than `gap` in some entry."""
    kept: list[int] = []
    left = np.arange(len(matrices))
    while len(left) and len(kept) < most:
        kept.append(int(left[0]))
        left = left[np.abs(matrices[left] - matrices[left[0]]).max(axis=(1, 2)) > gap]
    return kept


_UNKNOWN = 10.0
"""The standard error of what the data does not bear on."""
_PROBES = np.array([-0.6, -0.3, 0.3, 0.6])


def answer_of(rough: Minima, most: int = MOST_LISTED + 2) -> Answer:
    """Finish the best of a rough search's minima under the fine weights."""
    close = distinct(rough.matrices[rough.costs < rough.reach], most)
    fine, points, costs = levenberg_marquardt(replace(rough.matching, fine=True), rough.points[close])
    minima = unlike(solution_at(fine, point) for point in points[costs < costs[0] + 2 * MARGIN])
    listed = sum(minimum.cost < costs[0] + MARGIN for minimum in minima)
    return Answer(fine.model, minima[:listed], minima[listed:])


def solution_at(matching: GmmObjective, point: Floats) -> Solution:
    """A minimum under the fine weights, with its sandwich standard errors. They widen with any misfit."""
    moments, (mismatch, (slope,)) = matching.moments, matching.linearized(point[None])
    of_coefficients, rest = np.split(slope, [moments.coefficients.size])
    pull = moments.fine_weights.T @ rest[: len(moments.cumulants)]
    noise = of_coefficients.T @ of_coefficients + pull.T @ moments.spread @ pull / moments.rows
    vague = np.eye(len(point)) / _UNKNOWN**2
    inverse = np.linalg.inv(slope.T @ slope + vague)
    variances = np.maximum(np.diag(inverse @ (noise + vague) @ inverse), np.diag(inverse))
    (matrix, errors), (scales, _) = matching.parts(np.array([point, np.sqrt(variances)]))
    cumulants = mismatch.cumulants.reshape(2, -1).copy()
    cumulants[0, : len(scales)] *= np.sign(scales)
    cost = float((mismatch.residuals**2).sum())
    return Solution(matrix, errors, np.abs(scales), cumulants, cost, matching.df).widened()


def probed(matching: GmmObjective, solution: Solution) -> Solution:
    """With errors that reach along the flattest valley, which can bend and run far beyond what its floor shows.

    Were the cost a parabola, no point that is z² above the minimum would lie over z standard errors from it.
    """
    point = matching.point_of(solution)
    _, (slopes,) = matching.linearized(point)
    flattest = np.linalg.eigh(slopes.T @ slopes)[1][:, 0]
    probes = levenberg_marquardt(matching, point + _PROBES[:, None] * flattest, 1)
    heights = np.sqrt(np.maximum(probes.costs - solution.cost, 4))
    reach = np.abs(probes.matrices - solution.matrix) / heights[:, None, None]
    return replace(solution, errors=np.maximum(solution.errors, reach.max(axis=0)))
