"""What fitted changes say (Huang et al. 2020): driving forces, change points, shared drivers and directions."""

from collections.abc import Mapping, Sequence
from itertools import combinations, product
from math import log
from typing import Literal, NamedTuple

import numpy as np

from causalcli.arrays import Floats
from causalcli.limits import CONTEXT_MOMENTS
from causalcli.methods.changing.design import ROWS_PER_SEGMENT, waves
from causalcli.methods.changing.regression import LEVEL, NOISE, Change, ChangingFit, spread_of
from causalcli.methods.changing.search import ChangingScore
from causalcli.stats.basis import normal_scores
from causalcli.stats.distributions import beta_cdf
from causalcli.stats.groups import even_groups
from causalcli.stats.time.change_points import ChangePointSearch

SLIGHT = 0.25
"""A domain shifts a mechanism only if by this share of the most that any does."""
DEPENDENCE_LEVEL = 0.01
CLEAR_ODDS = 50
"""How many times larger the p-value must be the right way round."""
CLEAR_EDGES = 2.0
"""By how many edge penalties the simpler of two directions must cost less."""
IN_STEP = 0.9
"""Slow curves hold few independent values, so a correlation above this is tested at 5%."""


def driving_forces(fit: ChangingFit) -> tuple[Floats, Floats]:
    """Principal components of the segments' fitted mechanisms.

    Returns the two leading ones (2, d), whose squares add up to about the change's, and the share that each explains.
    """
    roots = np.sqrt(fit.segments.counts / fit.segments.counts.sum())
    _, sizes, axes = np.linalg.svd(np.pad(_courses(fit), ((0, 1), (0, 0))) * roots, full_matrices=False)
    curves = sizes[:2, None] * axes[:2] / roots
    # A force rises with the largest part of the change, and the second with the next.
    rising = np.array([change.curve[0, 0] for _, change in fit.largest_first()[:2]])
    return curves * np.where((curves * rising) @ roots**2 < 0, -1, 1)[:, None], sizes[:2] ** 2 / (sizes @ sizes)


def _courses(fit: ChangingFit) -> Floats:
    """All that changes, (k, d), with each part scaled to its size."""
    courses = [np.zeros((0, len(fit.segments)))]
    for change in fit.changes.values():
        curves = change.curve.reshape(-1, len(fit.segments))
        courses.append(curves * change.size / max(spread_of(curves, fit.segments.counts), 1e-300))
    return np.vstack(courses)


def shifted_domains(fit: ChangingFit) -> dict[int, float]:
    """The domains that differ from the typical one, with how far, the furthest first. Of two, the second differs."""
    points = _courses(fit).T
    apart = np.array([np.linalg.norm(points - point, axis=1) for point in points])
    typical = int(np.round(apart.sum(axis=1), 9).argmin())
    usual_noise = np.exp(np.average(np.log(fit.noise), weights=fit.segments.counts))
    errors = np.maximum(fit.noise / usual_noise, 1) ** 2 / np.maximum(fit.segments.sums(fit.used.astype(float)), 1)
    clear = apart[typical] ** 2 > (errors + errors[typical]) * (points.shape[1] + 8 + 2 * log(len(points)))
    sizes = apart[typical] * (clear | (apart[typical] == apart[typical].max()))
    return {k: float(sizes[k]) for k in np.argsort(-sizes, kind="stable").tolist() if sizes[k] > SLIGHT * sizes.max()}


def change_points_of(fit: ChangingFit, times: Floats) -> list[int]:
    """The rows at which some part of a mechanism jumps. They are sought in the rows, since the curves are smoothed."""
    moments = even_groups(times, CONTEXT_MOMENTS)
    noise = fit.segments.per_row(fit.noise)
    residuals = fit.residuals[0].clip(-6, 6) * noise
    cycles = moments.means(waves(times, fit.segments.cycles))
    found: list[int] = []
    for part, change in fit.largest_first():
        if part == NOISE:
            precisions = 1.0 * fit.used
            scores = np.nan_to_num(normal_scores(np.where(fit.used, np.abs(residuals), np.nan)))
        else:
            feature = fit.used * (1.0 if part == LEVEL else np.nan_to_num(fit.causes[part][0]))
            precisions = (feature / noise) ** 2
            scores = precisions * fit.segments.per_row(change.curve[0, 0]) + feature * residuals / noise**2
        totals, sums = moments.sums(np.array([precisions, scores]))
        seen = totals > 0
        points = ChangePointSearch(totals[seen], cycles[:, seen]).find(sums[seen] / totals[seen])
        rows = moments.starts[seen][points].tolist()
        # Two parts that jump at one moment are seldom placed in the very same row.
        near = max(ROWS_PER_SEGMENT, len(times) / 100)
        found += [row for row in rows if all(abs(row - other) > near for other in found)]
    return sorted(found)


class Agreement(NamedTuple):
    """The closest correlation between a change of one mechanism and a change of another."""

    correlation: float
    p_value: float

    def beyond_chance(self, level: float = DEPENDENCE_LEVEL) -> bool:
        return self.p_value < (max(level, 0.05) if self.correlation > IN_STEP else level)


def shared_drivers(fits: Mapping[int, ChangingFit]) -> dict[tuple[int, int], Agreement]:
    """The pairs of mechanisms whose changes agree more than chance allows."""
    found = {(a, b): agreement(fits[a], fits[b]) for a, b in combinations(sorted(fits), 2)}
    return {pair: each for pair, each in found.items() if each.beyond_chance(DEPENDENCE_LEVEL / len(found))}


def agreement(first: ChangingFit, second: ChangingFit) -> Agreement:
    """The t-test of a correlation, on its effective sample size, with Bonferroni's bound over the pairs of parts."""
    found = []
    for x, y in product(*([_principal_curve(change) for change in fit.changes.values()] for fit in (first, second))):
        df = (_effective_size(x, y) if first.segments.ordered else len(x) - 1) - 1
        correlation = min(abs(float(x @ y)), 1.0)
        # A curve is never known exactly, so no match counts as perfect.
        p_value = beta_cdf(max(1 - correlation**2, 0.01), df / 2, 0.5) if df > 0 else 1.0
        found.append((float(p_value), -correlation))
    p_value, correlation = min(found, default=(1.0, 0.0))
    return Agreement(-correlation, min(len(found) * p_value, 1.0) if found else 1.0)


def _principal_curve(change: Change) -> Floats:
    """The one curve (d,) that a change mostly follows, of mean 0 and length 1."""
    curves = change.curve.reshape(-1, change.curve.shape[-1])
    curve: Floats = np.linalg.svd(curves - curves.mean(axis=1, keepdims=True), full_matrices=False)[2][0]
    return curve


def _effective_size(x: Floats, y: Floats) -> float:
    """Bartlett's effective sample size, from the two curves' cosine spectra, blurred so that phase does not matter."""
    spectra = []
    for curve in (x, y):
        power = np.abs(np.fft.rfft(np.r_[curve, curve[::-1]])[1 : len(curve)]) ** 2
        blurred = np.convolve(np.pad(power, 2, mode="symmetric"), [1, 4, 6, 4, 1], mode="valid")
        spectra.append(blurred / blurred.sum())
    return min(1 / max(float(spectra[0] @ spectra[1]), 1e-9), len(x) - 1)


def direction_test(
    score: ChangingScore, a: int, b: int, parents: Sequence[int]
) -> tuple[Literal["forward", "backward", "both", "neither"], float, str]:
    """P(cause) and P(effect | cause) change independently, and in fewer ways, only the right way round.

    Returns the verdict ("forward" is a -> b, and "neither" a shared driver), its log odds and the name of its evidence.
    """
    rows, penalty = score.rows, score.penalty
    families = [((x, parents), (y, sorted([x, *parents]))) for x, y in ((a, b), (b, a))]
    models = [(rows.fit(*cause), rows.fit(*effect)) for cause, effect in families]
    gains = [score.negentropy_gain(*cause) + score.negentropy_gain(*effect) for cause, effect in families]
    forward, backward = (agreement(*fits) for fits in models)
    by_independence = log(forward.p_value + 1e-300) - log(backward.p_value + 1e-300)
    saving, simpler = _simpler(models, gains, CLEAR_EDGES * penalty)
    log_odds = by_independence / 2 + saving / penalty
    if forward.beyond_chance() and backward.beyond_chance():
        return "neither", log_odds / 10, "shared-driver"
    independent = abs(by_independence) > log(CLEAR_ODDS) and min(forward.p_value, backward.p_value) < DEPENDENCE_LEVEL
    if independent and (simpler is None or saving * by_independence > 0):
        log_odds = log_odds if saving * by_independence > 0 else by_independence / 2
        return "forward" if log_odds > 0 else "backward", log_odds, "independent-changes"
    if simpler is not None and not independent:
        return "forward" if saving > 0 else "backward", saving / penalty, simpler
    return "both", float(np.clip(log_odds, -2, 2)), "independent-changes"


def _simpler(
    models: Sequence[tuple[ChangingFit, ChangingFit]], gains: Sequence[float], clear: float
) -> tuple[float, str | None]:
    """How much less the first direction costs than the second, and what, if anything, clearly speaks for the cheaper.

    The penalties of the same number of changes differ by chance, so a saving alone is no evidence.
    """
    # Rows that lack either end are left out of one fit in each direction, so costs are taken per row.
    costs = [
        sum(fit.cost / max(fit.used.mean(), 1e-9) for fit in fits) - gain
        for fits, gain in zip(models, gains, strict=True)
    ]
    saving = float(costs[1] - costs[0])
    better, worse = (0, 1) if saving > 0 else (1, 0)
    changes = [sum(len(fit.changes) for fit in fits) for fits in models]
    reasons = {
        "fewer-changes": changes[better] < changes[worse],
        "non-gaussian": gains[better] - gains[worse] > clear,
        "additive-noise": len(models[better][1].nonlinear) > len(models[worse][0].nonlinear),
    }
    return saving, next((name for name, holds in reasons.items() if holds and abs(saving) > clear), None)
