"""From minima to an answer: which of them fit equally well, and how well each is known."""

from dataclasses import replace

import numpy as np

from causalcli.arrays import Floats
from causalcli.methods.hidden_time.answer import MARGIN, MOST_LISTED, Answer, Solution, unlike
from causalcli.methods.hidden_time.descent import Minima, levenberg_marquardt, distinct
from causalcli.methods.hidden_time.matching import Matching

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


def solution_at(matching: Matching, point: Floats) -> Solution:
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
    return Solution(matrix, errors, np.abs(scales), cumulants, cost, matching.freedom).widened()


def probed(matching: Matching, solution: Solution) -> Solution:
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
