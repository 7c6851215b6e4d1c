"""The average effect of a cause on an outcome, by regression on the cause and the controls."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.methods.effects.controls import MOST_TERMS, ROWS_PER_TERM, Controls, expected
from causalcli.stats.basis import Layout, with_nonlinear_terms
from causalcli.stats.regression import Estimates, LinearFit

VARYING_LEVEL, BENDING_LEVEL = 0.01, 0.001
"""Of the tests of whether the effect varies with the adjusted variables, and of whether it bends."""
_CURVE_QUANTILES = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])


@dataclass(frozen=True)
class Adjusted:
    """A fit of the outcome. The cause's terms follow the constant."""

    regression: LinearFit
    effects: Estimates
    """One for each column of the cause."""
    varies: bool
    """Whether the effect clearly depends on the adjusted variables, over which it is averaged."""
    products: int = 0
    """How many of the last terms let it depend on them."""


@dataclass(frozen=True)
class Curve:
    """The outcome at some values of a numeric cause, against that at its median."""

    rows: Indices
    """Rows that hold those values, in rising order."""
    heights: Estimates
    nonlinear_terms: bool
    varies: bool
    """As in `Adjusted`, beyond what the bend explains."""
    partial: Floats
    """Shape (n,): each row's height on the curve, plus its residual."""


def adjusted(
    cause: Floats, outcome: Floats, controls: Controls, discrete: bool, clusters: Indices | None = None
) -> Adjusted:
    """`cause` (n, k) is a number or the indicators of levels, of about unit scale.

    Where the effect varies, a plain regression would favour the rows whose cause is least predictable. Products of
    the cause with centred controls make its coefficient the average over all rows (Lin 2013).
    """
    rows, width = cause.shape
    base, own = np.column_stack([np.ones(rows), cause, controls.all]), slice(1, 1 + width)
    plain = LinearFit(base, outcome, clusters=clusters)
    best = Adjusted(plain, _effects(plain, own), varies=False)
    for modifiers, always in () if plain.is_exact else _modifiers(cause, controls, discrete):
        terms, last = base.shape[1] + width * modifiers.shape[1], best.regression.features.shape[1]
        if not last < terms <= min(base.shape[1] + min(rows // ROWS_PER_TERM, MOST_TERMS), rows // 3):
            continue
        products = (modifiers[:, :, None] * (cause - cause.mean(axis=0))[:, None]).reshape(rows, -1)
        fit = LinearFit(np.hstack([base, products]), outcome, clusters=clusters)
        # Without every level of the cause in every stratum, the average would be made up.
        if fit.rank < plain.rank + products.shape[1] or (fit.leverage[plain.leverage < 0.999] > 0.999).any():
            break
        clear = fit.estimates(slice(last, terms)).p_value() < VARYING_LEVEL
        if clear or always:
            effects, clear = _effects(fit, own), clear or best.varies
            # Which rows were drawn moves the average too.
            drawn = modifiers @ fit.coefficients[base.shape[1] :].reshape(-1, width) / rows
            best = Adjusted(fit, replace(effects, influence=effects.influence + drawn), clear, products.shape[1])
    return best


def _effects(fit: LinearFit, own: slice) -> Estimates:
    """With Satterthwaite's degrees of freedom: only as many as there are rows that bear on the first coefficient."""
    shares = fit.sensitivity(own)[0] ** 2
    return replace(fit.estimates(own), df=min(fit.df, float(shares.sum() ** 2 / (shares @ shares))))


def segments_in_time(times: Floats, estimates: Estimates) -> Indices | None:
    """Clusters of successive rows, long enough to be nearly independent. None if errors are not autocorrelated."""
    order = np.argsort(times, kind="stable")
    influence = estimates.influence[order, 0]
    autocorrelation = float(influence[1:] @ influence[:-1]) / max(float(influence @ influence), 1e-300)
    if autocorrelation < 2.5 / np.sqrt(len(times)):
        return None
    # Long segments cost only degrees of freedom, and catch a slow drift that the first lag hardly shows.
    count = int(np.clip(len(times) * (1 - autocorrelation) / 40, 6, 30))
    segments = np.searchsorted(times[order], times) * count // len(times)
    return segments if np.ptp(segments) else None


def _modifiers(cause: Floats, controls: Controls, discrete: bool) -> Iterator[tuple[Floats, bool]]:
    """Ever more features with which the effect may vary, and whether they enter even if that is not clear."""
    yield controls.simple, discrete
    if discrete and controls.straight.shape[1] > controls.simple.shape[1] + cause.shape[1]:
        # Categories may be too small for an effect each. What matters most is how it goes with the cause's chances.
        yield np.hstack([controls.simple, expected(cause, controls.straight) - cause.mean(axis=0)]), True
    yield controls.straight, discrete
    yield controls.coarse, False


def curve(fit: Adjusted, outcome: Floats, clusters: Indices | None = None) -> Curve:
    """A straight line, unless the effect of the one numeric cause clearly bends."""
    design = fit.regression.features
    cause = design[:, 1:2]
    shown: Indices = np.argsort(cause[:, 0], kind="stable")[(_CURVE_QUANTILES * len(cause)).astype(np.intp)]
    basis = with_nonlinear_terms(cause, Layout.straight([1]), [0], [min(len(cause) // 40, 5)])[0]
    width = 1 if fit.regression.is_exact else basis.shape[1]
    nonlinear = (
        LinearFit(np.hstack([basis, design[:, :1], design[:, 2:]]), outcome, clusters=clusters) if width > 1 else None
    )
    if nonlinear is not None and nonlinear.estimates(slice(1, width)).p_value() < BENDING_LEVEL:
        weights, residuals = nonlinear.estimates(slice(width)), nonlinear.residuals
        varies = fit.varies and nonlinear.estimates(slice(-fit.products, None)).p_value() < VARYING_LEVEL
    else:
        basis, weights, residuals, varies = cause, fit.effects, fit.regression.residuals, fit.varies
    basis = basis - basis[shown[len(shown) // 2]]
    shown = shown[np.diff(cause[shown, 0], prepend=-np.inf) > 0]
    return Curve(
        shown, weights.combined(basis[shown].T), basis.shape[1] > 1, varies, basis @ weights.values + residuals
    )
