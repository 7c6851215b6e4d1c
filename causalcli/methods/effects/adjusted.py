"""The average effect of a cause on an outcome, by regression on the cause and an adjustment set.

The adjusted variables enter as curves, categories and products, as far as the rows allow. These are never tested
away, since a term that hardly shows in the outcome can still carry much of the confounding.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.methods.effects.sandwich import Estimates, Regression
from causalcli.stats.features import Coding, Layout, with_bends
from causalcli.table import Column

ROWS_PER_TERM = 10
MOST_TERMS = 120
"""Every level of a category enters. Lines always do too, and with bends and products they stop here."""
FEW_BENDS, MOST_BENDS, ROWS_PER_BEND = 8, 24, 100
"""For each number. More rows would show a smaller bias, so they get finer curves."""
BROAD = 4
"""So many of them may also change the effect."""
VARYING_LEVEL, BENDING_LEVEL = 0.01, 0.001
"""Of the tests of whether the effect varies with the adjusted variables, and of whether it bends."""
MOST_CODES, NOTABLE_SHARE = 1000, 0.01
"""A number is read as codes only if it has so few values, and they explain so much of what its curve left."""
_CURVE_QUANTILES = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])


@dataclass(frozen=True)
class Adjusted:
    """A fit of the outcome. The cause's terms follow the constant."""

    regression: Regression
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
    bends: bool
    varies: bool
    """As in `Adjusted`, beyond what the bend explains."""
    partial: Floats
    """Shape (n,): each row's height on the curve, plus its residual."""


@dataclass(frozen=True)
class Controls:
    """The adjusted variables as features, each of shape (n, k). All but products are centred."""

    simple: Floats
    """The numbers, and the categories of two levels."""
    straight: Floats
    """Those, and the other categories, each with its rare levels as one."""
    coarse: Floats
    """Those, and the broadest bends of each number."""
    all: Floats
    essential: int
    """How many of them are lines and levels."""


def controls_of(columns: Sequence[Column], values: Floats) -> Controls:
    """From complete rows (n, q)."""
    if not columns:
        return Controls(values, values, values, values, 0)
    order = sorted(range(len(columns)), key=lambda k: _has_many_levels(columns[k]))
    columns, values = [columns[k] for k in order], values[:, order]
    coding = Coding.fit(columns, values)
    straight = coding.encode(values)
    straight -= straight.mean(axis=0)
    rare = np.hstack([values[:, :0], *(_rare_levels(values[:, k], codes) for k, codes in coding.contrasts.items())])
    simple, essential = len(columns) - sum(map(_has_many_levels, columns)), straight.shape[1] + rare.shape[1]
    room = max(_room(len(values) - essential + simple) - simple, 0)
    numbers = [k for k, column in enumerate(columns) if column.kind != "category"]
    owners = np.repeat(np.arange(len(columns)), coding.layout.widths)
    a, b = np.nonzero(owners[:, None] < owners)
    for among in (simple, 0):
        a, b = (a, b) if len(a) + 2 * len(numbers) <= room else (a[b < among], b[b < among])
    each = min((room - len(a)) // max(len(numbers), 1), max(len(values) // ROWS_PER_BEND, FEW_BENDS), MOST_BENDS)
    bent, layout = with_bends(straight, coding.layout, numbers, [min(each, BROAD), max(each - BROAD, 0)])
    broad = [k for terms in layout.bends for term in terms[:1] for k in layout.features[term]]
    every = np.hstack([bent, rare, straight[:, a] * straight[:, b]])
    return Controls(straight[:, :simple], straight, np.hstack([straight, bent[:, broad]]), every, essential)


def _has_many_levels(column: Column) -> bool:
    return column.kind == "category" and len(column.levels) > 2


def _rare_levels(codes: Floats, contrasts: Floats) -> Floats:
    """Indicators that part the levels which the contrasts lump together. Lumped, they would still confound."""
    present = np.unique(codes).astype(np.intp)
    lumped = np.delete(present, np.unique(contrasts[present], axis=0, return_index=True)[1])
    indicators = codes[:, None] == lumped
    scaled: Floats = (indicators - indicators.mean(axis=0)) / indicators.std(axis=0)
    return scaled


class Overlap(NamedTuple):
    """How freely the cause moves among rows that are alike."""

    left: float
    """The least share of variance that the controls leave to any column of the cause, given its others."""
    unmatched: float
    """If the columns indicate levels: the share of rows among whose like some level is all but absent."""


def overlap(cause: Floats, controls: Controls) -> Overlap:
    """`cause` has shape (n, k)."""
    centred, left = cause - cause.mean(axis=0), cause - _expected(cause, controls.all)
    chances = _expected(cause, controls.coarse)
    chances = np.column_stack([chances, 1 - chances.sum(axis=1)])
    shares = np.linalg.eigvals(np.linalg.solve(centred.T @ centred, left.T @ left)).real
    return Overlap(float(shares.min()), float((chances < chances.mean(axis=0) / 10).any(axis=1).mean()))


def _expected(cause: Floats, features: Floats) -> Floats:
    design = np.column_stack([np.ones(len(cause)), features])
    fitted: Floats = design @ np.linalg.lstsq(design.T @ design, design.T @ cause, rcond=1e-9)[0]
    return fitted


def adjusted(
    cause: Floats, outcome: Floats, controls: Controls, discrete: bool, clusters: Indices | None = None
) -> Adjusted:
    """`cause` (n, k) is a number or the indicators of levels, of about unit scale. `clusters` serve only the tests.

    Where the effect varies, a plain regression would favour the rows whose cause is least predictable. Products of
    the cause with centred controls make its coefficient the average over all rows (Lin 2013).
    """
    rows, width = cause.shape
    base, own = np.column_stack([np.ones(rows), cause, controls.all]), slice(1, 1 + width)
    plain = Regression.fit(base, outcome)
    best = Adjusted(plain, plain.effects(own), varies=False)
    for modifiers, always in () if plain.is_exact else _modifiers(cause, controls, discrete):
        terms, last = base.shape[1] + width * modifiers.shape[1], best.regression.design.shape[1]
        if not last < terms <= min(base.shape[1] + min(rows // ROWS_PER_TERM, MOST_TERMS), rows // 3):
            continue
        products = (modifiers[:, :, None] * (cause - cause.mean(axis=0))[:, None]).reshape(rows, -1)
        fit = Regression.fit(np.hstack([base, products]), outcome)
        # Without every level of the cause in every stratum, the average would be made up.
        if fit.rank < plain.rank + products.shape[1] or (fit.leverage[plain.leverage < 0.999] > 0.999).any():
            break
        clear = fit.estimates(slice(last, terms)).clustered(clusters).p_value() < VARYING_LEVEL
        if clear or always:
            effects, clear = fit.effects(own), clear or best.varies
            # Which rows were drawn moves the average too.
            drawn = modifiers @ fit.coefficients[base.shape[1] :].reshape(-1, width) / rows
            best = Adjusted(fit, replace(effects, influence=effects.influence + drawn), clear, products.shape[1])
    return best


def _modifiers(cause: Floats, controls: Controls, discrete: bool) -> Iterator[tuple[Floats, bool]]:
    """Ever more features with which the effect may vary, and whether they enter even if that is not clear."""
    yield controls.simple, discrete
    if discrete and controls.straight.shape[1] > controls.simple.shape[1] + cause.shape[1]:
        # Categories may be too small for an effect each. What matters most is how it goes with the cause's chances.
        yield np.hstack([controls.simple, _expected(cause, controls.straight) - cause.mean(axis=0)]), True
    yield controls.straight, discrete
    yield controls.coarse, False


def acts_as_code(values: Floats, residuals: Floats) -> bool:
    """Whether each value of an adjusted number has a level of its own, which its curve has missed. Shapes: (n,)."""
    from scipy.special import betainc

    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    rows, levels = len(values), len(counts)
    if not 2 < levels <= min(rows // 2, MOST_CODES) or not residuals.any():
        return False
    share = min(float((np.bincount(codes, residuals) ** 2 / counts).sum() / (residuals @ residuals)), 1)
    return bool(share > NOTABLE_SHARE and betainc((rows - levels) / 2, (levels - 1) / 2, 1 - share) < BENDING_LEVEL)


def curve(fit: Adjusted, outcome: Floats, clusters: Indices | None = None) -> Curve:
    """A straight line, unless the effect of the one numeric cause clearly bends."""
    design = fit.regression.design
    cause = design[:, 1:2]
    shown: Indices = np.argsort(cause[:, 0], kind="stable")[(_CURVE_QUANTILES * len(cause)).astype(np.intp)]
    basis = with_bends(cause, Layout.straight([1]), [0], [min(len(cause) // 40, 5)])[0]
    width = 1 if fit.regression.is_exact else basis.shape[1]
    bent = Regression.fit(np.hstack([basis, design[:, :1], design[:, 2:]]), outcome) if width > 1 else None
    if bent is not None and bent.estimates(slice(1, width)).clustered(clusters).p_value() < BENDING_LEVEL:
        weights, residuals = bent.estimates(slice(width)), bent.residuals
        varies = fit.varies and bent.estimates(slice(-fit.products, None)).clustered(clusters).p_value() < VARYING_LEVEL
    else:
        basis, weights, residuals, varies = cause, fit.effects, fit.regression.residuals, fit.varies
    basis = basis - basis[shown[len(shown) // 2]]
    shown = shown[np.diff(cause[shown, 0], prepend=-np.inf) > 0]
    return Curve(
        shown, weights.combined(basis[shown].T), basis.shape[1] > 1, varies, basis @ weights.values + residuals
    )


def _room(rows: int) -> int:
    return min(rows // ROWS_PER_TERM - 2, MOST_TERMS)
