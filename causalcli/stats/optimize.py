"""The optimizers: Fisher scoring, batched Levenberg-Marquardt, BFGS and L-BFGS.

Importing scipy.optimize would cost more than most fits do, and it could not move many starts at once.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

import numpy as np

from causalcli.arrays import Floats
from causalcli.limits import FEWEST_SCORING_STEPS, SCORING_STEPS, SCORING_WORK

Model = TypeVar("Model")

RIDGE = 1e-9
"""Relative to the diagonal of an information matrix, so that what is not identified gets a vast standard error."""
_HALVINGS = 10
_OPTIMISM = 3
"""How many times as far as a step promises a cost may yet fall."""
_DAMPINGS = np.array([0.03, 0.5, 10.0])
"""Each Levenberg-Marquardt step tries these multiples of the last damping at once."""
_LONGEST_STEP = 0.6
_HOPELESS_COST = 1e12


def ridged(information: Floats) -> Floats:
    return information + np.diag(RIDGE * information.diagonal() + 1e-300)


def fisher_scoring(
    at: Callable[[Floats], Model],
    point: Floats,
    cost: Callable[[Model], float],
    quadratic: Callable[[Model], Sequence[Floats]],
    tolerance: float,
    bar: float = np.inf,
) -> Model:
    """Fisher scoring with step halving: the model, `at` some point, whose `cost` on the scale of deviance is least.

    `quadratic` gives a model's score and information. It gives up once the cost plainly cannot get under the `bar`.
    """
    least = cost(model := at(point))
    for _ in range(int(np.clip(SCORING_WORK / len(point) ** 3, FEWEST_SCORING_STEPS, SCORING_STEPS))):
        score, information = quadratic(model)
        promise = float((move := np.linalg.solve(information, score)) @ score)
        for _ in range(_HALVINGS * (least - _OPTIMISM * promise < bar)):
            if (gain := least - cost(trial := at(point + move))) > 0:
                point, model, least = point + move, trial, least - gain
                break
            move /= 2
        else:
            break
        if promise < 5 * tolerance or gain < tolerance:
            break
    return model


class SumOfSquares(Protocol):
    """A nonlinear least-squares problem, asked about s points (s, n) at once."""

    def costs(self, points: Floats) -> Floats:
        """(s,)."""

    def normal_equations(self, points: Floats) -> tuple[Floats, Floats]:
        """J'J (s, n, n) and J'r (s, n, 1), for the residuals r and their Jacobian J."""


def levenberg_marquardt(problem: SumOfSquares, points: Floats, steps: int, tolerance: float) -> tuple[Floats, Floats]:
    """Levenberg-Marquardt from s starts (s, n): where each ends, and its cost (s,), the best first.

    A point stops once a step gains no more than `tolerance`.
    """
    size = points.shape[1]
    points, costs, damping = points.copy(), problem.costs(points), np.full(len(points), 0.01)
    moving = np.flatnonzero(costs < _HOPELESS_COST)
    for _ in range(steps):
        if not len(moving):
            break
        dampings = damping[moving, None] * _DAMPINGS
        curvature, gradient = problem.normal_equations(points[moving])
        ridges = (dampings * np.einsum("sii->s", curvature)[:, None] / size)[:, :, None, None] * np.eye(size)
        moves = np.linalg.solve(curvature[:, None] + ridges, gradient[:, None])[..., 0]
        trials = points[moving, None] - moves / np.maximum(np.abs(moves).max(axis=2) / _LONGEST_STEP, 1)[:, :, None]
        tried = problem.costs(trials.reshape(-1, size)).reshape(dampings.shape)
        best = np.arange(len(moving)), tried.argmin(axis=1)
        gains = costs[moving] - tried[best]
        better = gains > 0
        points[moving[better]], costs[moving[better]] = trials[best][better], tried[best][better]
        damping[moving] = np.where(better, np.maximum(dampings[best], 1e-6), 100 * dampings[:, -1])
        # A point that crawls far above the best will not catch up with it.
        enough = tolerance + 0.01 * (costs[moving] - costs.min())
        moving = moving[np.where(better, gains > enough, (gains < -tolerance) & (damping[moving] < 1e4))]
    return points[np.argsort(costs, kind="stable")], np.sort(costs)


def bfgs(
    objective: Callable[[Floats], tuple[float, Floats]], point: Floats, inverse: Floats, steps: int
) -> tuple[Floats, float]:
    """BFGS ascent of a log-likelihood: the maximum and its value.

    `objective` gives a value and its gradient (n,), and `inverse` (n, n) is a guess at the inverse information.
    """
    value, gradient = objective(point)
    for _ in range(steps):
        step = inverse @ gradient
        if step @ gradient < 0.05:
            break
        trials = (step / max(np.abs(step).max(), 1) / 3**cuts for cuts in range(8))
        if not (better := next(((s, *found) for s in trials if (found := objective(point + s))[0] > value), None)):
            break
        before, (step, value, gradient) = gradient, better
        if (curvature := step @ (before - gradient)) > 0:
            across = np.eye(len(point)) - np.outer(step, before - gradient) / curvature
            inverse = across @ inverse @ across.T + np.outer(step, step) / curvature
        point = point + step
    return point, value


def lbfgs(
    objective: Callable[[Floats], tuple[float, Callable[[], tuple[Floats, Floats]]]],
    point: Floats,
    retract: Callable[[Floats, Floats], Floats],
    steps: int,
    tolerance: float,
    memory: int,
) -> tuple[Floats, float]:
    """L-BFGS ascent on a manifold, around a diagonal Hessian: the maximum and its value. Every step must gain.

    `objective` gives a value, and a function for the gradient and the diagonal there. `retract(point, step)` moves.
    """
    value, derivatives = objective(point)
    gradient, diagonal = derivatives()
    history: deque[tuple[Floats, Floats]] = deque(maxlen=memory)
    for _ in range(steps):
        step, weights = gradient.copy(), []
        for earlier, change in reversed(history):
            weights.append(np.vdot(earlier, step) / np.vdot(earlier, change))
            step -= weights[-1] * change
        step /= diagonal
        for (earlier, change), weight in zip(history, reversed(weights), strict=True):
            step += (weight - np.vdot(change, step) / np.vdot(earlier, change)) * earlier
        step /= max(1.0, float(np.linalg.norm(step, axis=-1).max()))
        before = gradient
        for _ in range(_HALVINGS):
            higher, derivatives = objective(trial := retract(point, step))
            if (gain := higher - value) > 0:
                point, value, (gradient, diagonal) = trial, value + gain, derivatives()
                break
            step /= 2
        if gain < tolerance:
            if not history:
                break
            history.clear()
        elif np.vdot(step, before - gradient) > 0:
            history.append((step, before - gradient))
    return point, value
