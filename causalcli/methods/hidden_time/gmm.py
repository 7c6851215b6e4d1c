"""The generalized method of moments (GMM): a model's VAR coefficients and cumulants are matched to the data's.

The cost is the sum of squared standardized mismatches, so it is on the scale of χ². A noise's cumulants enter
linearly, and are solved for at every point instead of being searched.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from causalcli.arrays import Floats
from causalcli.limits import GMM_BATCH_CELLS, LISTED_SOLUTIONS
from causalcli.methods.hidden_time.models import VarModel
from causalcli.methods.hidden_time.moments import Moments
from causalcli.stats.distributions import chi_square_p
from causalcli.stats.optimize import levenberg_marquardt

MARGIN = 10.0
"""How far above the least cost a solution still fits as well."""
_PRECISE = 0.1
"""A standard error, in standard units. Beyond it, an entry can well be off by the size of a clear effect."""
MISFIT_LEVEL = 0.001
"""Of every check of a model."""
NUDGE = 1e-7
"""The step of finite differences."""
_RIDGE = 1e-4
"""On the cumulants: a noise must not vanish in scale while its kurtosis grows without end."""
_PRIOR_SD = 10.0
"""The standard error of what the data does not bear on."""
_PROBES = np.array([-0.6, -0.3, 0.3, 0.6])


@dataclass(frozen=True, eq=False)
class Solution:
    """One minimum of the cost, in standard units."""

    matrix: Floats
    errors: Floats
    """The standard error of each entry."""
    scales: Floats
    """(d,)."""
    kurtosis: Floats
    """Of each noise, beyond the Gaussian's."""
    cost: float
    df: int

    @property
    def p_value(self) -> float:
        """Of the test that the model fits."""
        return chi_square_p(self.cost, self.df)

    def widened(self) -> Self:
        """With variances as many times larger as the cost exceeds what chance allows."""
        allowed = max(self.df + 2 * (2 * max(self.df, 0)) ** 0.5, 4)
        return replace(self, errors=self.errors * max(self.cost / allowed, 1) ** 0.5)

    def resembles(self, matrix: Floats) -> bool:
        """Whether the effects among the observed series are the same, up to their errors."""
        d = len(self.scales)
        return bool((np.abs(matrix - self.matrix) <= np.minimum(2.5 * self.errors + 0.01, 0.25))[:d, :d].all())


@dataclass(frozen=True, eq=False)
class SolutionSet:
    """The solutions of one model that fit about equally well."""

    model: VarModel
    solutions: tuple[Solution, ...]
    """The preferred one first."""
    runners_up: tuple[Solution, ...] = ()
    """Minima a little beyond the margin. Heavy tails can put the truth there, and the likelihood can tell."""
    polished: bool = False
    """Whether the likelihood refined them."""

    @property
    def best(self) -> Solution:
        return self.solutions[0]

    @property
    def cost(self) -> float:
        return min(solution.cost for solution in self.solutions)

    @property
    def fits(self) -> bool:
        return self.best.p_value > MISFIT_LEVEL

    @property
    def sharp(self) -> bool:
        """Whether the data narrows the effects among the observed series to a short list."""
        d = len(self.best.scales)
        return len(self.solutions) <= LISTED_SOLUTIONS and bool(self.best.errors[:d, :d].max() < _PRECISE)


def unlike(solutions: Iterable[Solution]) -> tuple[Solution, ...]:
    """Those that resemble none before them."""
    kept: list[Solution] = []
    for solution in solutions:
        if not any(earlier.resembles(solution.matrix) for earlier in kept):
            kept.append(solution)
    return tuple(kept)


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
    """The GMM objective of a model. Its points are (s, n): the free entries of the matrix, then the scales."""

    model: VarModel
    moments: Moments
    fine: bool = False
    """Weigh the cumulants by their full covariance, which is more exact but slower and rougher to search."""

    def points(self, matrices: Floats) -> Floats:
        """With the scales that explain the variance of each residual."""
        variances, matrices = self.moments.variances, matrices * self.model.free
        scales = np.tile(np.sqrt(variances), (len(matrices), 1))
        for _ in range(3):
            impulses = self.model.reduced(matrices, scales, self.moments.lags).impulses
            scales = scales * np.sqrt(variances / (impulses**2).sum(axis=(1, 3)))
        return np.concatenate([matrices[:, self.model.free], scales], axis=1)

    def point_of(self, solution: Solution) -> Floats:
        return np.concatenate([solution.matrix[self.model.free], solution.scales])[None]

    def costs(self, points: Floats) -> Floats:
        """(s,). It is infinite where an extreme point overflows."""
        with np.errstate(all="ignore"):
            costs = [self._cost(batch) for batch in _batches(points, 8 * len(self.moments.cumulants) * self._noises)]
        return np.nan_to_num(np.concatenate(costs), nan=np.inf, posinf=np.inf)

    def normal_equations(self, points: Floats) -> tuple[Floats, Floats]:
        """Half of the cost's Gauss–Newton curvature (s, n, n), and half of its gradient (s, n, 1)."""
        products, curvatures, gradients = self.moments.products, [], []
        for batch in _batches(points, points.shape[1] * max(len(products.stems) * products.width, 400)):
            mismatch, slopes = self._linearized(batch)
            curvatures.append(slopes.mT @ slopes)
            gradients.append(slopes.mT @ mismatch.residuals[:, :, None])
        return np.concatenate(curvatures), np.concatenate(gradients)

    def minimized(self, points: Floats, steps: int = 40, tolerance: float = 0.02) -> tuple[Floats, Floats]:
        return levenberg_marquardt(self, points, steps, tolerance)

    def finished(self, points: Floats) -> SolutionSet:
        """The second step of GMM: those of these minima, best first, that may lead under the fine weights."""
        fine, costs = replace(self, fine=True), self.costs(points)
        points = points[costs <= costs[0] + min(costs[0] / 2, 10 * np.sqrt(costs[0])) + 3 * MARGIN]
        points, costs = fine.minimized(points[distinct(self.model.matrices(points), LISTED_SOLUTIONS + 2)])
        minima = unlike(map(fine.solution_at, points[costs <= costs[0] + 2 * MARGIN]))
        listed = sum(minimum.cost <= minima[0].cost + MARGIN for minimum in minima)
        return SolutionSet(self.model, minima[:listed], minima[listed:])

    def solution_at(self, point: Floats) -> Solution:
        """A minimum under the fine weights, with its sandwich standard errors. They widen with any misfit."""
        moments, (mismatch, (slope,)) = self.moments, self._linearized(point[None])
        of_coefficients, rest = np.split(slope, [moments.coefficients.size])
        influence = moments.fine_weights.T @ rest[: len(moments.cumulants)]
        noise = (
            of_coefficients.T @ of_coefficients + influence.T @ moments.product_covariance @ influence / moments.rows
        )
        vague = np.eye(len(point)) / _PRIOR_SD**2
        inverse = np.linalg.inv(slope.T @ slope + vague)
        variances = np.maximum(np.diag(inverse @ (noise + vague) @ inverse), np.diag(inverse))
        matrix, errors = self.model.matrices(np.array([point, np.sqrt(variances)]))
        kurtosis, cost = mismatch.cumulants[0, self._noises :], float((mismatch.residuals**2).sum())
        return Solution(matrix, errors, np.abs(point[-moments.series :]), kurtosis, cost, self.df).widened()

    def probed(self, solution: Solution) -> Solution:
        """With errors that reach along the flattest valley, which can bend and run far beyond what its floor shows.

        Were the cost a parabola, no point that is z² above the minimum would lie over z standard errors from it.
        """
        point = self.point_of(solution)
        _, (slopes,) = self._linearized(point)
        flattest = np.linalg.eigh(slopes.T @ slopes)[1][:, 0]
        probes, costs = self.minimized(point + _PROBES[:, None] * flattest, 1)
        heights = np.sqrt(np.maximum(costs - solution.cost, 4))
        reach = np.abs(self.model.matrices(probes) - solution.matrix) / heights[:, None, None]
        return replace(solution, errors=np.maximum(solution.errors, reach.max(axis=0)))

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

    def _cost(self, points: Floats) -> Floats:
        try:
            costs: Floats = (self._mismatch(*self._implied(points)).residuals ** 2).sum(axis=1)
        except np.linalg.LinAlgError:  # One extreme point fails its whole batch.
            return np.concatenate([self._cost(p[None]) for p in points]) if len(points) > 1 else np.array([np.inf])
        return costs

    def _implied(self, points: Floats) -> tuple[Floats, Floats]:
        """The standardized mismatch of the coefficients, and each shock's column (s, width + 1, columns)."""
        moments, scales = self.moments, points[:, -self.moments.series :]
        coefficients, impulses = self.model.reduced(self.model.matrices(points), scales, moments.lags)
        misses = moments.whitening @ (coefficients - moments.coefficients) @ moments.regressors
        count, ages, series, shocks = impulses.shape
        white = (moments.whitening @ impulses).swapaxes(1, 2).reshape(count, series, -1)
        columns = np.zeros((count, moments.products.width + 1, ages * shocks))
        columns[:, :series], columns[:, -1] = white, 1
        if moments.across_steps:
            columns[:, series:-1, shocks:] = white[:, :, :-shocks]
        return misses.reshape(count, -1), columns

    def _weighed(self, values: Floats) -> Floats:
        """Shapes: (s, q, m) -> the same."""
        return self.moments.fine_weights @ values if self.fine else self.moments.rough_weights[:, None] * values

    def _mismatch(self, misses: Floats, columns: Floats) -> Mismatch:
        products, noises = self.moments.products, self._noises
        first, second, third = (columns[:, factor] for factor in products.stems.T)
        stems = first * second * third
        owned = np.resize(self.model.owners, columns.shape[2])[:, None] == np.arange(noises)
        sums = (stems[:, products.without[:, 0]] * columns[:, products.factors[:, 0]]) @ owned.astype(np.float64)
        covariances, *higher = (products.orders == np.array([[2], [3], [4]]))[:, None, :, None] * sums
        # The data's second Hermite product is the covariance less the identity.
        target = self.moments.cumulants + ((products.orders == 2) & (products.variances == 2))
        weighed = self._weighed(np.concatenate([(covariances.sum(axis=2) - target)[:, :, None], *higher], axis=2))
        ridge = np.broadcast_to(np.sqrt(_RIDGE) * np.eye(2 * noises + 1)[1:], (len(sums), 2 * noises, 2 * noises + 1))
        left, design = np.split(np.concatenate([weighed, ridge], axis=1), [1], axis=2)
        cumulants = -np.linalg.solve(design.mT @ design, design.mT @ left)
        residuals = np.concatenate([misses, (left + design @ cumulants)[:, :, 0]], axis=1)
        return Mismatch(residuals, stems, design, cumulants[:, :, 0])

    def _linearized(self, points: Floats) -> tuple[Mismatch, Floats]:
        """The mismatch and its Jacobian (s, residuals, n): by differences up to the columns, and exactly from there."""
        (count, size), products = points.shape, self.moments.products
        nudged = points[:, None] + NUDGE * np.eye(size + 1, size, -1)
        misses, columns = (x.reshape(count, size + 1, *x.shape[1:]) for x in self._implied(nudged.reshape(-1, size)))
        mismatch = self._mismatch(misses[:, 0], columns[:, 0])
        by_order = np.zeros((count, 4, self._noises))
        by_order[:, 1], by_order[:, 2:] = 1, mismatch.cumulants.reshape(count, 2, -1)
        weights = by_order[:, :, np.resize(self.model.owners, columns.shape[3])]
        stems = mismatch.stems * weights[:, (products.stems < products.width).sum(axis=1)]
        moved = ((columns[:, 1:] - columns[:, :1]) / NUDGE).transpose(0, 3, 2, 1).reshape(count, columns.shape[3], -1)
        terms = (stems @ moved).reshape(count, -1, size)
        places = (products.without * (products.width + 1) + products.factors).T
        slopes = self._weighed(terms[:, places[: products.orders[-1]]].sum(axis=1))
        slopes = np.concatenate([slopes, np.zeros((count, 2 * self._noises, size))], axis=1)
        design = mismatch.design
        slopes -= design @ np.linalg.solve(design.mT @ design, design.mT @ slopes)
        return mismatch, np.concatenate([(misses[:, 1:] - misses[:, :1]).mT / NUDGE, slopes], axis=1)


def _batches(points: Floats, cells_each: int) -> list[Floats]:
    step = max(GMM_BATCH_CELLS // cells_each, 1)
    return [points[start : start + step] for start in range(0, len(points), step)]


def distinct(matrices: Floats, most: int, gap: float = 0.05) -> list[int]:
    """The first `most` of these that differ from all before them by more than `gap` in some entry."""
    kept: list[int] = []
    left = np.arange(len(matrices))
    while len(left) and len(kept) < most:
        kept.append(int(left[0]))
        left = left[np.abs(matrices[left] - matrices[left[0]]).max(axis=(1, 2)) > gap]
    return kept
