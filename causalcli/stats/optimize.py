"""Fisher scoring: Newton steps on the expected information, halved until the cost falls."""

from collections.abc import Callable

import numpy as np

from causalcli.arrays import Floats

FEWEST_STEPS, MOST_STEPS, MOST_HALVINGS = 5, 40, 10
MOST_WORK = 3e9
"""In steps times parameters cubed. A large fit that has not settled by then is creeping towards a boundary."""
RIDGE = 1e-9
"""Relative to the diagonal of an information matrix, so that what is not identified gets a vast standard error."""


def ridged(information: Floats) -> Floats:
    return information + np.diag(RIDGE * information.diagonal() + 1e-300)


def newton_step(score: Floats, information: Floats) -> tuple[Floats, float]:
    """The move to the top of the quadratic, and the fall in deviance that it promises."""
    move = np.asarray(np.linalg.solve(information, score), dtype=float)
    return move, float(move @ score)


def fisher_scoring(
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
