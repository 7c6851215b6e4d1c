"""The terms by which a regression adjusts for some variables: lines, curves, jumps, categories and products.

All but jumps enter as far as the rows allow. They are never tested away, since a term that hardly shows in the
outcome can still carry much of the confounding.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats
from causalcli.stats.basis import Coding, with_nonlinear_terms
from causalcli.stats.regression import LinearFit
from causalcli.table import Column

ROWS_PER_TERM = 10
MOST_TERMS = 120
"""Every level of a category enters. Lines always do too, and with bends and products they stop here."""
FEW_BENDS, MOST_BENDS, ROWS_PER_BEND = 8, 24, 100
"""For each number. More rows would show a smaller bias, so they get finer curves."""
BROAD = 4
"""So many of them may also change the effect."""
MOST_CODES, NOTABLE_SHARE = 1000, 0.01
"""A number is read as codes only if it has so few values, and they explain so much of what its curve left."""
CODE_LEVEL = 0.001
MOST_JUMPS, MOST_CROSSED = 24, 8
CLEAR_JUMP = 7
"""A jump enters if its squared z-score passes the log of the rows by this much."""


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
    room = max(min((len(values) - essential + simple) // ROWS_PER_TERM - 2, MOST_TERMS) - simple, 0)
    numbers = [k for k, column in enumerate(columns) if column.kind != "category"]
    owners = np.repeat(np.arange(len(columns)), coding.layout.widths)
    a, b = np.nonzero(owners[:, None] < owners)
    for among in (simple, 0):
        a, b = (a, b) if len(a) + 2 * len(numbers) <= room else (a[b < among], b[b < among])
    each = min((room - len(a)) // max(len(numbers), 1), max(len(values) // ROWS_PER_BEND, FEW_BENDS), MOST_BENDS)
    nonlinear, layout = with_nonlinear_terms(straight, coding.layout, numbers, [min(each, BROAD), max(each - BROAD, 0)])
    broad = [k for terms in layout.nonlinear_terms for term in terms[:1] for k in layout.features[term]]
    every = np.hstack([nonlinear, rare, straight[:, a] * straight[:, b]])
    return Controls(straight[:, :simple], straight, np.hstack([straight, nonlinear[:, broad]]), every, essential)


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
    """`cause` has shape (n, k), in any units."""
    cause = (cause - cause.min(axis=0)) / np.ptp(cause, axis=0)
    centred, left = cause - cause.mean(axis=0), cause - expected(cause, controls.all)
    chances = expected(cause, controls.coarse)
    chances = np.column_stack([chances, 1 - chances.sum(axis=1)])
    shares = np.linalg.eigvals(np.linalg.solve(centred.T @ centred, left.T @ left)).real
    return Overlap(float(shares.min()), float((chances < chances.mean(axis=0) / 10).any(axis=1).mean()))


def expected(cause: Floats, features: Floats) -> Floats:
    """The part of each column of the cause that the features predict."""
    return LinearFit(np.column_stack([np.ones(len(cause)), features]), cause).fitted


def acts_as_code(values: Floats, residuals: Floats) -> bool:
    """Whether each value of an adjusted number has a level of its own, which its curve has missed. Shapes: (n,)."""
    from scipy.special import betainc

    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    rows, levels = len(values), len(counts)
    if not 2 < levels <= min(rows // 2, MOST_CODES) or not residuals.any():
        return False
    share = min(float((np.bincount(codes, residuals) ** 2 / counts).sum() / (residuals @ residuals)), 1)
    return bool(share > NOTABLE_SHARE and betainc((rows - levels) / 2, (levels - 1) / 2, 1 - share) < CODE_LEVEL)


def with_jumps(controls: Controls, numbers: Floats, cause: Floats, outcome: Floats) -> Controls:
    """With a step wherever the cause (n, k) or the outcome (n,) jumps along one or two of the adjusted numbers (n, q).

    No curve follows a threshold, and the bias is the product of what it misses in the cause and in the outcome. So a
    step enters if either of the two shows it.
    """
    rows, room = len(outcome), min(MOST_JUMPS, len(outcome) // (3 * ROWS_PER_TERM))
    orders = np.argsort(numbers.T, axis=1)
    ranked, both = np.take_along_axis(numbers.T, orders, axis=1), np.column_stack([cause, outcome])
    widened, kept = controls, np.zeros((rows, 0), dtype=bool)
    while numbers.size and kept.shape[1] < room:
        fit = LinearFit(np.column_stack([np.ones(rows), widened.all]), both)
        left = fit.residuals
        left[:, -1] -= expected(left[:, -1:], left[:, :-1])[:, 0]
        left = left[:, left.std(axis=0) > 1e-7 * both.std(axis=0)]
        if not left.size:
            break
        left /= left.std(axis=0)
        cuts = [_likeliest_cut(values, left[order]) for values, order in zip(ranked, orders, strict=True)]
        a, b = np.triu_indices(min(kept.shape[1], MOST_CROSSED), 1)
        steps = np.hstack([numbers > cuts, kept[:, a] & kept[:, b]])
        shared = fit.features.T @ steps
        unexplained = steps.sum(axis=0) - (shared * (fit.inverse @ shared)).sum(axis=0)
        gains = ((left.T @ steps) ** 2).max(axis=0) / np.maximum(unexplained, 0.5)
        best = np.argsort(-gains)[: room - kept.shape[1]]
        if not (clear := best[gains[best] > max(np.log(rows) + CLEAR_JUMP, gains.max() / 4)]).size:
            break
        kept = np.hstack([kept, steps[:, clear]])
        widened = replace(controls, all=np.hstack([controls.all, (kept - kept.mean(axis=0)) / kept.std(axis=0)]))
    return widened


def _likeliest_cut(values: Floats, residuals: Floats) -> float:
    """Where the running sum of residuals (n, k), in the order of the rising values (n,), strays furthest."""
    below = np.arange(1, len(values))
    above = below[::-1]
    allowed = (np.diff(values) > 0) & (np.minimum(below, above) >= ROWS_PER_TERM)
    # The root is in proportion to what a polynomial leaves of a step at that place.
    strays = (np.cumsum(residuals[:-1], axis=0) ** 2).max(axis=1) / np.sqrt(below * above)
    return float(values[np.argmax(strays * allowed)]) if allowed.any() else np.inf
