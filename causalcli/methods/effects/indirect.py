"""Effects that no adjustment gives: through instruments, and through the front door."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats
from causalcli.limits import INSTRUMENT_TRIALS
from causalcli.methods.effects.average import Weighting, average_effect
from causalcli.methods.effects.controls import Controls
from causalcli.stats.distributions import f_tail
from causalcli.stats.regression import Estimates


class Instrumented(NamedTuple):
    estimate: float
    interval: tuple[float, float] | None
    """Infinite where the instruments are too weak to bound the effect, and None where no effect fits them all."""
    first_stage: float
    """The robust F statistic of the instruments on the cause."""


def instrumented(
    cause: Floats, outcome: Floats, instruments: Floats, controls: Controls, weighting: Weighting
) -> Instrumented:
    """The Anderson-Rubin set: each b for which the instruments (n, k) leave outcome - b cause (n,) unmoved, at 5%.

    Its coverage does not rest on their strength. The estimate is the b that fits best: with one, the Wald ratio.
    """
    count = instruments.shape[1]
    stages = (weighting.regress(response, instruments, controls.all) for response in (cause, outcome))
    first, reduced = (weighting.estimates(fit, slice(1, 1 + count)) for fit in stages)
    sums, df = replace(first, influence=np.hstack([reduced.influence, first.influence])).independent()
    covariance = (sums.T @ sums + 1e-20 * np.eye(2 * count)).reshape(2, count, 2, count)

    def statistics(mixes: Floats) -> Floats:
        """Wald's F for each mix (m, 2) of the outcome and the cause."""
        moved = mixes @ np.array([reduced.values, first.values])
        variances = np.einsum("ma,aibj,mb->mij", mixes, covariance, mixes, optimize=True)
        return np.asarray((moved * np.linalg.solve(variances, moved[..., None])[..., 0]).sum(axis=1) / count)

    # The tangent is dense near the estimate, and reaches as far as an interval can.
    strength = max(float(first.values @ first.values), 1e-20)
    centre = first.values @ reduced.values / strength
    error = np.linalg.norm(sums[:, :count] - centre * sums[:, count:]) / np.sqrt(strength * count)
    trials = centre + 2 * error * np.tan(np.linspace(-1, 1, INSTRUMENT_TRIALS) * (np.pi / 2 - 1e-6))
    found = statistics(np.column_stack([np.ones(len(trials)), -trials]))
    left = max(df - count + 1, 1)
    fits = f_tail(found * left / df, count, left) > 0.05
    ends = np.array([-np.inf, np.inf]) if fits[0] or fits[-1] else trials[fits]
    interval = (float(ends[0]), float(ends[-1])) if ends.size else None
    return Instrumented(float(trials[found.argmin()]), interval, float(statistics(np.array([[0.0, 1.0]]))[0]))


def front_door(
    cause: Floats, outcome: Floats, mediators: Floats, controls: Controls, weighting: Weighting, discrete: bool
) -> Estimates:
    """The effect of the cause (n, k) on what the `mediators` (n, m) do to the outcome (n,) at a given cause.

    As in `AverageEffect.estimates`, though only the effects mean anything. Mediators come with their curves.
    """
    count, centred = mediators.shape[1], weighting.centred(cause)
    products = (mediators[:, :, None] * centred[:, None]).reshape(len(cause), -1) if discrete else cause[:, :0]
    second = weighting.regress(outcome, mediators, cause, products, controls.all).estimates(slice(1, 1 + count))
    first = average_effect(cause, mediators @ second.values, controls, weighting, discrete).estimates
    moved = weighting.regress(mediators, cause, controls.all).coefficients[: 1 + cause.shape[1]]
    return replace(first, influence=first.influence + second.influence @ moved.T)
