"""Fisher scoring for a model of a covariance matrix, each of whose derivatives has the form uv' + vu'."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices

FEWEST_STEPS, MOST_STEPS, MOST_HALVINGS = 5, 40, 10
MOST_WORK = 3e9
"""In steps times parameters cubed. A large fit that has not settled by then is creeping towards a boundary."""
RIDGE = 1e-9
"""Relative to the diagonal of an information matrix, so that what is not identified gets a vast standard error."""


class Slopes(NamedTuple):
    """Parameter t moves the covariance along uv' + vu', with u = basis[:, first[t]] and v = basis[:, second[t]]."""

    basis: Floats
    first: Indices
    second: Indices


def discrepancy(covariance: Floats, implied: Floats) -> float:
    """Minus twice the Gaussian log-likelihood of a row, less a constant. Infinite unless `implied` is a covariance."""
    try:
        root = np.linalg.cholesky(implied)
    except np.linalg.LinAlgError:
        return np.inf
    return float(2 * np.log(root.diagonal()).sum() + np.vdot(np.linalg.inv(implied), covariance))


def score_and_information(covariance: Floats, implied: Floats, slopes: Slopes) -> tuple[Floats, Floats]:
    """The gradient (q,) and the expected information (q, q) of one row's log-likelihood."""
    basis, u, v = slopes
    solved = np.linalg.solve(implied, basis)
    inner = basis.T @ solved
    score = (solved.T @ (covariance - implied) @ solved)[u, v]
    of_u, of_v = inner[u], inner[v]
    crossed = of_u.take(v, axis=1)
    return score, of_u.take(u, axis=1) * of_v.take(v, axis=1) + crossed * crossed.T


def ridged(information: Floats) -> Floats:
    return information + np.diag(RIDGE * information.diagonal() + 1e-300)


def newton_step(score: Floats, information: Floats) -> tuple[Floats, float]:
    """The move to the top of the quadratic, and the fall in deviance that it promises."""
    move = np.asarray(np.linalg.solve(information, score), dtype=float)
    return move, float(move @ score)


def descend(
    start: Floats, cost: Callable[[Floats], float], step: Callable[[Floats], tuple[Floats, float]], tolerance: float
) -> tuple[Floats, float]:
    """The parameters with the least cost, and that cost. `step` gives a full move and the fall that it promises."""
    point, least = start, cost(start)
    for _ in range(int(np.clip(MOST_WORK / len(start) ** 3, FEWEST_STEPS, MOST_STEPS))):
        move, promise = step(point)
        trials = (point + move / 2**halvings for halvings in range(MOST_HALVINGS))
        better = next(((trial, found) for trial in trials if (found := cost(trial)) < least), None)
        if better is None:
            break
        gain, (point, least) = least - better[1], better
        if promise < 5 * tolerance or gain < tolerance:
            break
    return point, least
