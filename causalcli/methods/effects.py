"""Estimators of a total effect: regression adjustment, and the impulse response of a lagged graph."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import require_rows
from causalcli.limits.effect import (
    CONTROL_CODES,
    CONTROL_CURVE_TERMS,
    CONTROL_STEPS,
    CONTROL_TERMS,
    CROSSED_STEPS,
    RESPONSE_CELLS,
    RESPONSE_STEPS,
)
from causalcli.stats.basis import Coding, Layout, with_nonlinear_terms
from causalcli.stats.diagnostics import standardized
from causalcli.stats.distributions import beta_cdf
from causalcli.stats.groups import groups_of
from causalcli.stats.regression import Block, Design, Estimates, HalfPanelJackknife, LinearFit
from causalcli.stats.time.series import Series
from causalcli.stats.time.var import SPARE_ROWS
from causalcli.table import Column

ROWS_PER_TERM = 10
FEW_CURVE_TERMS, ROWS_PER_CURVE_TERM = 8, 100
"""For each adjusted number. More rows would show a smaller bias, so they get finer curves."""
COARSE_TERMS = 4
"""So many of them may also modify the effect."""
MODIFICATION_LEVEL, NONLINEARITY_LEVEL = 0.01, 0.001
"""Of the robust Wald (F) tests that the effect is the same for all rows, and that it is a straight line."""
CODE_LEVEL, NOTABLE_SHARE = 0.001, 0.01
"""Of the analysis of variance that reads a number as codes, and the share of the residuals that they must explain."""
STEP_PENALTY = 7
"""A step enters if its squared z-score passes BIC's penalty by this much."""
CURVE_QUANTILES = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
FEWEST_STEPS, FADED = 10, 0.01
"""An impulse response is followed for so many steps, or until it stays below this share of its peak."""
MANY_UNITS = 20
"""So many units of a panel can serve as the clusters of its interval."""


class Controls(NamedTuple):
    """The adjusted variables as features, each of shape (n, k). All but products are centred.

    All but steps enter as far as the rows allow. They are never tested away, since a term that hardly shows in the
    outcome can still carry much of the confounding.
    """

    simple: Floats
    """The numbers, and the categories of two levels."""
    linear: Floats
    """Those, and the other categories, each with its rare levels as one."""
    coarse: Floats
    """Those, and the broadest nonlinear terms of each number."""
    all: Floats
    essential: int
    """How many of them are lines and levels."""


def controls_of(columns: Sequence[Column], values: Floats) -> Controls:
    """From complete rows (n, q)."""
    if not columns:
        return Controls(values, values, values, values, 0)
    many_levels = [column.kind == "category" and len(column.levels) > 2 for column in columns]
    order = sorted(range(len(columns)), key=many_levels.__getitem__)
    columns, values = [columns[k] for k in order], values[:, order]
    coding = Coding.fit(columns, values)
    linear = coding.encode(values)
    linear -= linear.mean(axis=0)
    rare = np.hstack([values[:, :0], *(_rare_levels(values[:, k], codes) for k, codes in coding.contrasts.items())])
    simple, essential = many_levels.count(False), linear.shape[1] + rare.shape[1]
    room = max(min((len(values) - essential + simple) // ROWS_PER_TERM - 2, CONTROL_TERMS) - simple, 0)
    numbers = [k for k, column in enumerate(columns) if column.kind != "category"]
    owners = np.repeat(np.arange(len(columns)), coding.layout.widths)
    a, b = np.nonzero(owners[:, None] < owners)
    for among in (simple, 0):
        a, b = (a, b) if len(a) + 2 * len(numbers) <= room else (a[b < among], b[b < among])
    wanted = max(len(values) // ROWS_PER_CURVE_TERM, FEW_CURVE_TERMS)
    each = min((room - len(a)) // max(len(numbers), 1), wanted, CONTROL_CURVE_TERMS)
    sizes = [min(each, COARSE_TERMS), max(each - COARSE_TERMS, 0)]
    curves, layout = with_nonlinear_terms(linear, coding.layout, numbers, sizes)
    coarse = [k for terms in layout.nonlinear_terms for term in terms[:1] for k in layout.features[term]]
    every = np.hstack([curves, rare, linear[:, a] * linear[:, b]])
    return Controls(linear[:, :simple], linear, np.hstack([linear, curves[:, coarse]]), every, essential)


def _rare_levels(codes: Floats, contrasts: Floats) -> Floats:
    """Indicators that part the levels which the contrasts lump together. Lumped, they would still confound."""
    present = np.unique(codes).astype(np.intp)
    lumped = np.delete(present, np.unique(contrasts[present], axis=0, return_index=True)[1])
    return _scaled(codes[:, None] == lumped)


def _scaled(indicators: Mask) -> Floats:
    return np.asarray((indicators - indicators.mean(axis=0)) / indicators.std(axis=0))


def _regress(response: Floats, *blocks: Floats, clusters: Indices | None = None) -> LinearFit:
    """On a constant and these blocks, each (n, k)."""
    return LinearFit(np.column_stack([np.ones(len(response)), *blocks]), response, clusters=clusters)


def with_steps(controls: Controls, numbers: Floats, cause: Floats, outcome: Floats) -> Controls:
    """With a step wherever the cause (n, k) or the outcome (n,) has a threshold in one or two of the `numbers` (n, q).

    No curve follows a threshold, and the bias is the product of what it misses in the cause and in the outcome. So a
    step enters if either of the two shows it (double selection).
    """
    rows, room = len(outcome), min(CONTROL_STEPS, len(outcome) // (3 * ROWS_PER_TERM))
    orders = np.argsort(numbers.T, axis=1)
    ranked, both = np.take_along_axis(numbers.T, orders, axis=1), np.column_stack([cause, outcome])
    widened, kept = controls, np.zeros((rows, 0), dtype=bool)
    while numbers.size and kept.shape[1] < room:
        fit = _regress(both, widened.all)
        left = np.column_stack([fit.residuals[:, :-1], _regress(fit.residuals[:, -1], fit.residuals[:, :-1]).residuals])
        if not (left := left[:, left.std(axis=0) > 1e-7 * both.std(axis=0)]).size:
            break
        left /= left.std(axis=0)
        cuts = [_likeliest_cut(values, left[order]) for values, order in zip(ranked, orders, strict=True)]
        a, b = np.triu_indices(min(kept.shape[1], CROSSED_STEPS), 1)
        steps = np.hstack([numbers > cuts, kept[:, a] & kept[:, b]])
        shared = fit.features.T @ steps
        unexplained = steps.sum(axis=0) - (shared * (fit.inverse @ shared)).sum(axis=0)
        gains = ((left.T @ steps) ** 2).max(axis=0) / np.maximum(unexplained, 0.5)
        best = np.argsort(-gains)[: room - kept.shape[1]]
        if not (clear := best[gains[best] > max(np.log(rows) + STEP_PENALTY, gains.max() / 4)]).size:
            break
        kept = np.hstack([kept, steps[:, clear]])
        widened = controls._replace(all=np.hstack([controls.all, _scaled(kept)]))
    return widened


def _likeliest_cut(values: Floats, residuals: Floats) -> float:
    """Where the CUSUM of the residuals (n, k), in the order of the rising values (n,), is largest."""
    below = np.arange(1, len(values))
    above = below[::-1]
    allowed = (np.diff(values) > 0) & (np.minimum(below, above) >= ROWS_PER_TERM)
    # The root is in proportion to what a polynomial leaves of a step at that place.
    cusum = (np.cumsum(residuals[:-1], axis=0) ** 2).max(axis=1) / np.sqrt(below * above)
    return float(values[np.argmax(cusum * allowed)]) if allowed.any() else np.inf


def acts_as_code(values: Floats, residuals: Floats) -> bool:
    """One-way analysis of variance: whether each value of an adjusted number has a level that its curve has missed."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    rows, levels = len(values), len(counts)
    if not 2 < levels <= min(rows // 2, CONTROL_CODES) or not residuals.any():
        return False
    share = min(float((np.bincount(codes, residuals) ** 2 / counts).sum() / (residuals @ residuals)), 1)
    return bool(share > NOTABLE_SHARE and beta_cdf(1 - share, (rows - levels) / 2, (levels - 1) / 2) < CODE_LEVEL)


def overlap(cause: Floats, controls: Controls) -> tuple[float, float]:
    """Two checks of positivity, for a `cause` (n, k) in any units.

    The least share of its variance that the controls leave; and, if its columns indicate levels, the share of rows
    in which some level has a propensity below a tenth of its mean.
    """
    cause = (cause - cause.min(axis=0)) / np.ptp(cause, axis=0)
    centred, left = cause - cause.mean(axis=0), _regress(cause, controls.all).residuals
    propensities = _regress(cause, controls.coarse).fitted
    propensities = np.column_stack([propensities, 1 - propensities.sum(axis=1)])
    shares = np.linalg.eigvals(np.linalg.solve(centred.T @ centred, left.T @ left)).real
    return float(shares.min()), float((propensities < propensities.mean(axis=0) / 10).any(axis=1).mean())


class AverageEffect(NamedTuple):
    fit: LinearFit
    """Of the outcome. The cause's terms follow the constant."""
    effects: Estimates
    """One for each column of the cause."""
    varies: bool = False
    """Whether the adjusted variables, over which it is averaged, clearly modify the effect."""
    products: int = 0
    """How many of the last terms let them do so."""


def average_effect(
    cause: Floats, outcome: Floats, controls: Controls, discrete: bool, clusters: Indices | None = None
) -> AverageEffect:
    """Regression adjustment. `cause` (n, k) is a number or the indicators of levels, of about unit scale.

    Where the effect varies, a plain regression would favour the rows whose cause is least predictable. Products of
    the cause with centred controls make its coefficient the average over all rows (Lin 2013).
    """
    rows, width = cause.shape
    plain = _regress(outcome, cause, controls.all, clusters=clusters)
    best, base = AverageEffect(plain, _effects(plain, width)), len(plain.coefficients)
    for modifiers, always in () if plain.is_exact else _modifiers(cause, controls, discrete):
        terms, last = base + width * modifiers.shape[1], base + best.products
        if not last < terms <= min(base + min(rows // ROWS_PER_TERM, CONTROL_TERMS), rows // 3):
            continue
        products = (modifiers[:, :, None] * (cause - cause.mean(axis=0))[:, None]).reshape(rows, -1)
        fit = _regress(outcome, cause, controls.all, products, clusters=clusters)
        # Without every level of the cause in every stratum, the average would be made up.
        if fit.rank < plain.rank + products.shape[1] or (fit.leverage[plain.leverage < 0.999] > 0.999).any():
            break
        clear = fit.estimates(slice(last, terms)).p_value() < MODIFICATION_LEVEL
        if clear or always:
            effects = _effects(fit, width)
            # Which rows were drawn moves the average too.
            influence = effects.influence + modifiers @ fit.coefficients[base:].reshape(-1, width) / rows
            best = AverageEffect(fit, replace(effects, influence=influence), clear or best.varies, terms - base)
    return best


def _effects(fit: LinearFit, width: int) -> Estimates:
    """With Satterthwaite's degrees of freedom: only as many as there are rows that bear on the first effect."""
    shares = fit.sensitivity([1])[0] ** 2
    return replace(fit.estimates(slice(1, 1 + width)), df=min(fit.df, float(shares.sum() ** 2 / (shares @ shares))))


def _modifiers(cause: Floats, controls: Controls, discrete: bool) -> Iterator[tuple[Floats, bool]]:
    """Ever more effect modifiers, and whether they enter even if it is not clear that they matter."""
    yield controls.simple, discrete
    if discrete and controls.linear.shape[1] > controls.simple.shape[1] + cause.shape[1]:
        # Categories may be too small for an effect each. What matters most is how it goes with the propensity.
        yield np.hstack([controls.simple, _regress(cause, controls.linear).fitted - cause.mean(axis=0)]), True
    yield controls.linear, discrete
    yield controls.coarse, False


class DoseResponse(NamedTuple):
    """The outcome at some values of a numeric cause, against that at its median."""

    rows: Indices
    """Rows that hold those values, in rising order."""
    heights: Estimates
    is_nonlinear: bool
    varies: bool
    """As in `AverageEffect`, beyond what the curve explains."""
    partial_residuals: Floats
    """Shape (n,): each row's height on the curve, plus its residual."""


def dose_response(average: AverageEffect) -> DoseResponse:
    """A straight line, unless the effect of the one numeric cause is clearly nonlinear."""
    fit, weights, varies, products = average
    basis = cause = fit.features[:, 1:2]
    shown: Indices = np.argsort(cause[:, 0], kind="stable")[(CURVE_QUANTILES * len(cause)).astype(np.intp)]
    curves = with_nonlinear_terms(cause, Layout.straight([1]), [0], [min(len(cause) // 40, 5)])[0]
    if (width := curves.shape[1]) > 1 and not fit.is_exact:
        wider = _regress(fit.response, curves, fit.features[:, 2:], clusters=fit.clusters)
        if wider.estimates(slice(2, 1 + width)).p_value() < NONLINEARITY_LEVEL:
            fit, basis, weights = wider, curves, wider.estimates(slice(1, 1 + width))
            varies = varies and wider.estimates(slice(-products, None)).p_value() < MODIFICATION_LEVEL
    basis = basis - basis[shown[len(shown) // 2]]
    shown = shown[np.diff(cause[shown, 0], prepend=-np.inf) > 0]
    partial_residuals = basis @ weights.values + fit.residuals
    return DoseResponse(shown, weights.combined(basis[shown].T), basis.shape[1] > 1, varies, partial_residuals)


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


class ImpulseResponse(NamedTuple):
    steps: Estimates
    """From the step of the impulse onwards, per unit of the cause, in the outcome's units."""
    fades: bool
    complete_rows: int
    """How many rows had all their lags."""
    residuals: Floats
    """Shape (rows, p), of the standardized series: the last of those rows, which were used."""


def impulse_response(series: Series, edges: Mask, x: int, y: int, trended: bool = False) -> ImpulseResponse:
    """Of y to x, with intervals by the delta method. `edges` is indexed [lag, target, source], and acyclic at lag 0."""
    lags = len(edges) - 1
    horizon, complete = max(RESPONSE_STEPS, 4 * lags), series.complete_rows(lags)
    rows = complete[-(RESPONSE_CELLS // horizon) :]
    units = len(np.unique(series.units[rows]))
    terms = int(edges.sum(axis=(0, 2)).max()) + 2 * (units + trended)
    require_rows(len(rows), terms + SPARE_ROWS, f"this graph, counting only steps that have all {lags} lags,")
    values, _, sd, _ = standardized(series.values)
    weights, influences, residuals = _refit(series.holding(values), rows, edges, trended)
    # Forwards: what the impulse does to every series. Backwards: what an impulse to each would do to the outcome.
    forwards, backwards = _propagate(weights, x, horizon), _propagate(weights.transpose(0, 2, 1), y, horizon)
    size = np.abs(forwards[:, y])
    last = int(np.flatnonzero(size >= FADED * size.max())[-1])
    fades = last < horizon - lags
    steps = min(max(last if fades else int(np.argmax(size > 0)) + 2 * FEWEST_STEPS, FEWEST_STEPS), horizon) + 1
    influence = np.zeros((len(rows), steps))
    for target, of_weights in influences.items():
        slopes = np.zeros((of_weights.shape[1], steps + lags))
        for slope, (lag, source) in zip(slopes, np.argwhere(edges[:, target]), strict=True):
            slope[lag : lag + steps] = np.convolve(backwards[:steps, target], forwards[:steps, source])[:steps]
        if slopes.any():
            influence += of_weights @ slopes[:, :steps]
    scale, clusters = sd[y] / sd[x], series.units[rows] if units >= MANY_UNITS else None
    found = Estimates(forwards[:steps, y] * scale, influence * scale, len(rows) - terms, clusters)
    return ImpulseResponse(found, fades, len(complete), residuals)


def _refit(series: Series, rows: Indices, edges: Mask, trended: bool) -> tuple[Floats, dict[int, Floats], Floats]:
    """Each series on its parents: jackknifed weights indexed like `edges`, their influence by target, and residuals."""
    design, units = Design([Block(series.values)], len(edges) - 1, rows), groups_of(series.units[rows])
    trend = series.ticks[rows].astype(float) if trended and series.unit_count == 1 else None
    weights, influences, residuals = np.zeros(edges.shape), {}, np.empty((len(rows), series.size))
    for target in range(series.size):
        parents = edges[:, target]
        values = units.centred(design.gather([target, *np.flatnonzero(parents)]), trend)
        fit = LinearFit(values[1:].T, values[0])
        residuals[:, target] = fit.residuals
        if parents.any():
            jackknife = HalfPanelJackknife(fit, units.halved(), trend)
            weights[:, target][parents], influences[target] = jackknife.coefficients, jackknife.influence()
    return weights, influences, residuals


def _propagate(weights: Floats, start: int, horizon: int) -> Floats:
    """Every series at each step after one unit is added to `start`. Shape (horizon + 1, p)."""
    within = np.linalg.inv(np.eye(weights.shape[1]) - weights[0])
    within[np.abs(within) < 1e-14] = 0
    paths = np.zeros((horizon + 1, weights.shape[1]))
    paths[0] = within[:, start]
    for step in range(1, len(paths)):
        past = paths[step - 1 :: -1][: len(weights) - 1]
        paths[step] = within @ np.einsum("kij,kj->i", weights[1 : len(past) + 1], past)
    return paths
