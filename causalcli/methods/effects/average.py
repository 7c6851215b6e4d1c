"""The average effect by regression adjustment: doubly robust for categories, with a dose-response curve for numbers."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.limits import CONTROL_TERMS, PROPENSITY_STEPS
from causalcli.methods.effects.controls import ROWS_PER_TERM, Controls, curve_terms, regress
from causalcli.stats.regression import Estimates, LinearFit, MomentFit

MODIFICATION_LEVEL, NONLINEARITY_LEVEL = 0.01, 0.001
"""Of the robust Wald (F) tests that the effect is the same for all rows, and that it is a straight line."""
WILD = 1.5
"""Further effect modifiers may not widen the interval so many times."""
CURVE_QUANTILES = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])


class Weighting(NamedTuple):
    """How rows count. Each array has shape (n,), and the last two fields are those of `LinearFit`."""

    fit: Floats
    """In a regression."""
    target: Floats
    """In the population whose average effect is wanted."""
    clusters: Indices | None = None
    inflation: float = 1.0

    def regress(self, response: Floats, *blocks: Floats) -> LinearFit:
        return regress(response, *blocks, weights=self.fit, clusters=self.clusters, inflation=self.inflation)

    def estimates(self, fit: LinearFit, at: slice) -> Estimates:
        """With Satterthwaite's degrees of freedom: as many as there are rows or clusters that bear on feature 1."""
        moves, clusters = fit.sensitivity([1])[0], self.clusters
        # Clusters are taken to share half of the noise.
        shares = moves**2 if clusters is None else np.bincount(clusters, moves**2) + np.bincount(clusters, moves) ** 2
        return replace(fit.estimates(at), df=min(fit.df, float(shares.sum() ** 2 / (shares @ shares))))

    def centred(self, features: Floats) -> Floats:
        return np.asarray(features - self.target @ features / self.target.sum())


def propensities(arms: Floats, controls: Controls, weights: Floats) -> Floats:
    """Each row's chance of each arm, from their indicators (n, a): by the logistic regression of least AIC."""
    nested = {block.shape[1]: block for block in (arms[:, :0], controls.linear, controls.coarse, controls.all)}
    fits = ((_logistic(arm, block, weights) for block in nested.values()) for arm in arms.T[int(arms.shape[1] == 2) :])
    chances = np.column_stack([min(each, key=lambda fit: fit[1])[0] for each in fits])
    return np.column_stack([1 - chances, chances]) if arms.shape[1] == 2 else chances / chances.sum(axis=1)[:, None]


def _logistic(event: Floats, features: Floats, weights: Floats) -> tuple[Floats, float]:
    """The chances and the AIC. A standard normal prior on each slope keeps it finite where the arms are separated."""
    features, share = np.column_stack([np.ones(len(event)), features]), np.average(event, weights=weights)
    prior, slopes = np.minimum(np.arange(features.shape[1]), 1.0), np.zeros(features.shape[1])
    slopes[0] = np.log(share / (1 - share))
    for _ in range(PROPENSITY_STEPS):
        chances = 1 / (1 + np.exp(-np.clip(features @ slopes, -30, 30)))
        gradient = (weights * (event - chances)) @ features - prior * slopes
        scaled = features * np.sqrt(weights * chances * (1 - chances))[:, None]
        newton = MomentFit(scaled.T @ scaled, gradient, ridge=prior + 1e-9)
        if gradient @ newton.coefficients < 0.01:
            break
        # A full step overshoots where an arm is rare.
        slopes += newton.coefficients / max(1, (features @ newton.coefficients).std() / 2)
    deviance = -2 * weights @ np.log(np.where(event, chances, 1 - chances))
    return chances, float(deviance + 2 * (len(slopes) - prior @ newton.inverse.diagonal()))


def balanced(weighting: Weighting, arms: Floats, chances: Floats, on_treated: bool) -> Weighting:
    """Inverse-propensity weights, under which each arm looks like all rows, or like those outside the first arm.

    Each is capped at √rows times its arm's mean, which bounds the variance at a bias that fades with the rows.
    """
    ratios = (1 - chances[:, 0] * on_treated) / (arms * chances).sum(axis=1)
    weights = weighting.fit * np.minimum(ratios, arms @ (ratios @ arms / np.sqrt(arms.sum(axis=0))))
    return weighting._replace(fit=weights / weights.mean(), target=weighting.target * (1 - arms[:, 0] * on_treated))


class AverageEffect(NamedTuple):
    fit: LinearFit
    """Of the outcome. The cause's terms follow the constant."""
    estimates: Estimates
    """The mean outcome where the cause's columns are 0, and then the effect of each."""
    varies: bool = False
    """Whether the adjusted variables, over which it is averaged, clearly modify the effect."""


def average_effect(
    cause: Floats, outcome: Floats, controls: Controls, weighting: Weighting, discrete: bool
) -> AverageEffect:
    """Regression adjustment. `cause` (n, k) is a standardized number, or the indicators of all arms but the first.

    Where the effect varies, a plain regression would favour the rows whose cause is least predictable. Products of
    the cause with centred controls make its coefficient the average over the target (Lin 2013). With `balanced`
    weights it is doubly robust: right if either the propensities or this regression are.
    """
    (rows, width), adjusted = cause.shape, weighting.centred(controls.all)
    plain, base = weighting.regress(outcome, cause, adjusted), 1 + width + adjusted.shape[1]

    def averaged(fit: LinearFit, modifiers: Floats) -> Estimates:
        # Which rows were drawn moves the averages too.
        baseline, effects = np.split(fit.coefficients[1 + width :], [adjusted.shape[1]])
        own = np.column_stack([adjusted @ baseline, modifiers @ effects.reshape(-1, width)])
        found = weighting.estimates(fit, slice(1 + width))
        return replace(found, influence=found.influence + own * (weighting.target / weighting.target.sum())[:, None])

    best = AverageEffect(plain, averaged(plain, cause[:, :0]))
    for block in () if plain.is_exact else (controls.simple, controls.linear, controls.coarse):
        terms, last = base + width * block.shape[1], len(best.fit.coefficients)
        if not last < terms <= min(base + min(rows // ROWS_PER_TERM, CONTROL_TERMS), rows // 3):
            continue
        modifiers = weighting.centred(block)
        products = (modifiers[:, :, None] * cause[:, None]).reshape(rows, -1)
        fit = weighting.regress(outcome, cause, adjusted, products)
        # Without every level of the cause in every stratum, the average would be made up.
        if fit.rank < plain.rank + products.shape[1] or (fit.leverage[plain.leverage < 0.999] > 0.999).any():
            break
        clear = fit.estimates(slice(last, terms)).p_value() < MODIFICATION_LEVEL
        found = AverageEffect(fit, averaged(fit, modifiers), clear or best.varies)
        # A curve for each arm runs wild where that arm has no rows, which shows in the interval.
        wider, narrower = (np.ptp(each.estimates.intervals()[1]) for each in (found, best))
        if (clear or discrete) if block is controls.simple else (clear and wider < WILD * narrower):
            best = found
    return best


def risk_ratio(estimates: Estimates, events: Floats) -> list[float] | None:
    """With its interval, by the delta method on its logarithm, from a fit to the standardized `events` (n,)."""
    risks = events.mean() / events.std() + np.cumsum(estimates.values[:2])
    if risks.min() < 1e-9:
        return None
    slopes = np.pad([1 / risks[1] - 1 / risks[0], 1 / risks[1]], (0, len(estimates.values) - 2))
    logarithm = replace(estimates.combined(slopes[:, None]), values=np.diff(np.log(risks)))
    return [float(risks[1] / risks[0]), *np.exp(logarithm.intervals()[0].clip(-50, 50)).tolist()]


def robustness_value(effect: float, cause: Floats, outcome: Floats, controls: Controls, weighting: Weighting) -> float:
    """Cinelli and Hazlett (2020): the partial R², with cause and outcome alike, of a confounder that makes it 0."""
    fit = weighting.regress(np.column_stack([cause[:, 0], outcome]), cause[:, 1:], controls.all)
    (spread, shared), (_, total) = fit.residuals.T * weighting.fit @ fit.residuals
    squared_f = effect**2 * spread / max(total - shared**2 / spread, 1e-12 * spread)
    return float(2 / (1 + np.sqrt(1 + 4 / max(squared_f, 1e-300))))


class DoseResponse(NamedTuple):
    """The outcome at some values of a numeric cause, against that at its median."""

    rows: Indices
    """Rows that hold those values, in rising order."""
    heights: Estimates
    is_nonlinear: bool
    partial_residuals: Floats
    """Shape (n,): each row's height on the curve, plus its residual."""


def dose_response(average: AverageEffect, weighting: Weighting) -> DoseResponse:
    """A straight line, unless the effect of the one numeric cause is clearly nonlinear."""
    fit, basis, slopes = average.fit, average.fit.features[:, 1:2], average.estimates.combined(np.eye(2)[:, 1:])
    shown: Indices = np.argsort(basis[:, 0], kind="stable")[(CURVE_QUANTILES * len(basis)).astype(np.intp)]
    median, shown = shown[len(shown) // 2], shown[np.diff(basis[shown, 0], prepend=-np.inf) > 0]
    curves = curve_terms(basis[:, 0], min(len(basis) // 40, 5))
    if (width := curves.shape[1]) > 1 and not fit.is_exact:
        wider = weighting.regress(fit.response, curves, fit.features[:, 2:])
        if wider.estimates(slice(2, 1 + width)).p_value() < NONLINEARITY_LEVEL:
            fit, basis, slopes = wider, curves, wider.estimates(slice(1, 1 + width))
    basis = basis - basis[median]
    partial_residuals = basis @ slopes.values + fit.residuals
    return DoseResponse(shown, slopes.combined(basis[shown].T), basis.shape[1] > 1, partial_residuals)
