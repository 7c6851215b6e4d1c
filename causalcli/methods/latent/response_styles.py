"""Ways of answering that owe nothing to the traits: agreeing with everything, and missing that an item is reversed.

Either one weakens the correlations of reversed items with the rest of their scale, which splits it or links all scales.
"""

from dataclasses import replace

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.limits import STYLE_ROWS, STYLE_STEPS
from causalcli.methods.latent.assignment import LINKED, rank_z_scores
from causalcli.methods.latent.factor_model import FactorModel, Items, fit_factors
from causalcli.stats.algebra import whitener

_MORE = 1.2
"""How many times as many pairs of items a correction must reunite."""
_CLEAR = 10.8
"""χ² on one degree of freedom at 0.001."""


def _standardized(covariance: Floats) -> Floats:
    sd = np.sqrt(covariance.diagonal())
    correlation: Floats = covariance / sd / sd[:, None]
    return correlation


def _reunited(items: Items) -> int:
    """How many pairs of opposed items pass for measures of one factor, on so few rows that a close fit does."""
    rank_z = rank_z_scores(replace(items, rows=min(items.rows, STYLE_ROWS)))
    return int(np.count_nonzero((rank_z < LINKED) & (items.correlation < 0)))


def without_misreading(items: Items, answers: Floats) -> tuple[Items, float]:
    """The items as if all had been read rightly, and the share of rows in which the reversed ones were not.

    The reversed items may be those that oppose the first principal axis, or those with the most negative correlations.
    """
    answers, bar = np.where(np.isnan(answers), np.nanmean(answers, axis=0), answers), _MORE * _reunited(items) + 2
    axis, opposed = np.linalg.eigh(items.correlation)[1][:, -1], items.correlation.clip(max=0).sum(axis=1)
    for reversed_ in (axis * axis.sum() < 0, opposed < (opposed.min() + opposed.max()) / 2):
        correlation, share = _unmirrored(answers, reversed_) if reversed_.any() else (items.correlation, 0)
        if share > 0.01 and _reunited(mended := Items(correlation, min(items.rows, len(answers)), rated=True)) > bar:
            return mended, share
    return items, 0.0


def _unmirrored(answers: Floats, reversed_: Mask) -> tuple[Floats, float]:
    """EM for Gaussian `answers` (n, p) that have these items mirrored in a share of rows: correlations and share."""
    both = np.r_[answers, np.where(reversed_, answers.min(axis=0) + answers.max(axis=0) - answers, answers)]
    weights, share = np.repeat([1.0, 0.0], len(answers)), 0.1
    for _ in range(STYLE_STEPS):
        covariance = np.cov(both.T, aweights=weights) + 1e-6 * np.diag(both.var(axis=0) + 1e-12)
        white = (both - np.average(both, axis=0, weights=weights)) @ whitener(covariance).T
        as_given, mirrored = (white**2).sum(axis=1).reshape(2, -1)
        misread = (1 + np.tanh((as_given - mirrored) / 4 + np.log(share / (1 - share)) / 2)) / 2
        weights, share = np.r_[1 - misread, misread], float(misread.mean().clip(1e-6, 0.5))
    return _standardized(covariance), share


def roughly_without_agreement(items: Items) -> Items:
    """Less the constant covariance that reunites the most items, so that they can be sorted into factors."""
    shares = np.linspace(0, min(1 / items.precision.sum(), 0.5), 20, endpoint=False)
    trials = [replace(items, correlation=_standardized(items.correlation - share)) for share in shares]
    counts = np.array([_reunited(trial) for trial in trials])
    best = np.flatnonzero(counts == counts.max())
    return trials[best[len(best) // 2]] if counts.max() > _MORE * counts[0] + 2 else items


def without_agreement(model: FactorModel) -> tuple[FactorModel, float]:
    """The model beside a random intercept, which adds one variance to every covariance; and that variance.

    It is fitted by EM, and kept if it passes a likelihood ratio test. Only reversed items tell it from the factors.
    """
    items, owner = model.items, model.owner
    if np.count_nonzero(np.abs(np.bincount(owner, np.sign(model.slopes))) < np.bincount(owner)) < 2:
        return model, 0.0
    fit, variance, implied = model, 0.5 / items.precision.sum(), items.correlation
    for _ in range(STYLE_STEPS):
        slopes = variance * np.linalg.inv(implied).sum(axis=0)
        rest, doubt = np.eye(items.size) - slopes, variance * (1 - slopes.sum())
        expected = rest @ items.correlation @ rest.T + doubt
        fit = fit_factors(replace(items, correlation=_standardized(expected)), model.clusters, near=fit)
        variance, sd = float(slopes @ items.correlation @ slopes + doubt), np.sqrt(expected.diagonal())
        implied = expected - fit.residuals * sd * sd[:, None] + variance
    misfit = np.linalg.slogdet(implied)[1] + np.linalg.solve(implied, items.correlation).trace() - items.size
    gain = items.rows * (model.discrepancy - misfit + items.log_determinant)
    return (fit, variance) if gain > _CLEAR * fit.fit.dispersion else (model, 0.0)
