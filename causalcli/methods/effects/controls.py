"""The adjusted columns as the features of a regression, and how each is tied to the cause and the outcome."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.limits import CONTROL_CODES, CONTROL_CURVE_TERMS, CONTROL_STEPS, CONTROL_TERMS
from causalcli.stats.basis import Layout, with_nonlinear_terms
from causalcli.stats.diagnostics import standardized
from causalcli.stats.distributions import chi_square_p, chi_square_tail
from causalcli.stats.regression import LinearFit, MomentFit
from causalcli.table import Column

ROWS_PER_TERM = 10
FEW_CURVE_TERMS, ROWS_PER_CURVE_TERM = 8, 100
"""For each adjusted number. More rows would show a smaller bias, so they get finer curves."""
COARSE_TERMS = 4
"""So many of them may also modify the effect."""
CODE_LEVEL, NOTABLE_SHARE = 0.001, 0.01
"""Of the test that reads a number as codes, and the share of the variance that they must explain."""
SELECTION_LEVEL = 0.1
"""The chance that double selection keeps some column for no reason."""
STEP_PENALTY = 7
"""A step enters if its squared z-score passes BIC's penalty by this much."""
_NUMBER, _SWITCH, _LEVEL = range(3)


class Controls(NamedTuple):
    """The adjusted variables as features, each of shape (n, k).

    All but steps enter as far as the rows allow. They are never tested away, since a term that hardly shows in the
    outcome can still carry much of the confounding.
    """

    numbers: Floats
    simple: Floats
    """Those, and the categories of two levels."""
    linear: Floats
    """Those, and the levels of the other categories."""
    coarse: Floats
    """Those, and the broadest nonlinear terms of each number."""
    all: Floats
    owners: Sequence[str]
    """The column behind each coarse feature."""


def controls_of(adjusted: Sequence[tuple[Column, Floats]], rows: int) -> Controls:
    """From each column with its cells (rows,)."""
    parts = sorted((part for column, cells in adjusted for part in _features(column, cells)), key=lambda part: part[0])
    kinds, names = np.array([part[0] for part in parts]), np.array([part[1] for part in parts])
    linear = standardized(np.reshape([part[2] for part in parts], (-1, rows)).T).values
    numbers, simple = int((kinds == _NUMBER).sum()), int((kinds != _LEVEL).sum())
    room = max(min((rows - len(parts) + simple) // ROWS_PER_TERM - 2, CONTROL_TERMS) - simple, 0)
    a, b = np.nonzero(np.triu(names[:, None] != names))
    for among in (simple, 0):
        a, b = (a, b) if len(a) + 2 * numbers <= room else (a[b < among], b[b < among])
    finest = min(max(rows // ROWS_PER_CURVE_TERM, FEW_CURVE_TERMS), CONTROL_CURVE_TERMS)
    curves = [curve_terms(linear[:, k], min((room - len(a)) // numbers, finest))[:, 1:] for k in range(numbers)]
    coarse = [terms[:, :COARSE_TERMS] for terms in curves]
    owners = [*names.tolist(), *(str(names[k]) for k, terms in enumerate(coarse) for _ in terms.T)]
    every = np.hstack([linear, *curves, linear[:, a] * linear[:, b]])
    return Controls(linear[:, :numbers], linear[:, :simple], linear, np.hstack([linear, *coarse]), every, owners)


def _features(column: Column, cells: Floats) -> Iterator[tuple[int, str, Floats]]:
    """A number, or an indicator for each level but the first. Gaps get an indicator too, and a number's its mean."""
    missing = np.isnan(cells)
    if 0 < missing.sum() < len(cells):
        yield _SWITCH, column.name, missing * 1.0
    if column.kind == "category":
        for level in np.unique(cells[~missing])[1:]:
            yield _LEVEL if column.unordered else _SWITCH, column.name, (cells == level) * 1.0
    elif np.fmin.reduce(cells) < np.fmax.reduce(cells):
        yield _NUMBER, column.name, cells


def regress(response: Floats, *blocks: Floats, **options: Any) -> LinearFit:
    """On a constant and these blocks, each (n, k)."""
    return LinearFit(np.column_stack([np.ones(len(response)), *blocks]), response, **options)


def curve_terms(values: Floats, most: int) -> Floats:
    """A number (n,), standardized, and at most so many nonlinear terms of it."""
    return with_nonlinear_terms((values[:, None] - values.mean()) / values.std(), Layout.straight([1]), [0], [most])[0]


def with_steps(controls: Controls, cause: Floats, outcome: Floats, clusters: Indices | None) -> Controls:
    """With a step wherever the cause (n, k) or the outcome (n,) has a threshold in one of the numbers.

    No curve follows a threshold, and the bias is the product of what it misses in the cause and in the outcome. So a
    step enters if either of the two shows it (double selection).
    """
    numbers, rows, room = controls.numbers, len(outcome), min(CONTROL_STEPS, len(outcome) // (3 * ROWS_PER_TERM))
    orders = np.argsort(numbers.T, axis=1)
    ranked, both = np.take_along_axis(numbers.T, orders, axis=1), np.column_stack([cause, outcome])
    widened, kept = controls, np.zeros((rows, 0), dtype=bool)
    while numbers.size and kept.shape[1] < room:
        fit = regress(both, widened.all)
        left = np.column_stack([fit.residuals[:, :-1], regress(fit.residuals[:, -1], fit.residuals[:, :-1]).residuals])
        if not (left := left[:, left.std(axis=0) > 1e-7 * both.std(axis=0)]).size:
            break
        sums = left if clusters is None else np.column_stack([np.bincount(clusters, each) for each in left.T])
        left /= np.sqrt(np.maximum((sums**2).sum(axis=0), (left**2).sum(axis=0)) / rows)
        cuts = [_likeliest_cut(values, left[order]) for values, order in zip(ranked, orders, strict=True)]
        steps = numbers > cuts
        shared = fit.features.T @ steps
        unexplained = steps.sum(axis=0) - (shared * (fit.inverse @ shared)).sum(axis=0)
        gains = ((left.T @ steps) ** 2).max(axis=0) / np.maximum(unexplained, 0.5)
        best = np.argsort(-gains)[: room - kept.shape[1]]
        if not (clear := best[gains[best] > max(np.log(rows) + STEP_PENALTY, gains.max() / 4)]).size:
            break
        kept = np.hstack([kept, steps[:, clear]])
        widened = controls._replace(all=np.hstack([controls.all, standardized(kept * 1.0).values]))
    return widened


def _likeliest_cut(values: Floats, residuals: Floats) -> float:
    """Where the CUSUM of the residuals (n, k), in the order of the rising values (n,), is largest."""
    below = np.arange(1, len(values))
    above = below[::-1]
    allowed = (np.diff(values) > 0) & (np.minimum(below, above) >= ROWS_PER_TERM)
    # The root is in proportion to what a polynomial leaves of a step at that place.
    cusum = (np.cumsum(residuals[:-1], axis=0) ** 2).max(axis=1) / np.sqrt(below * above)
    return float(values[np.argmax(cusum * allowed)]) if allowed.any() else np.inf


def acts_as_code(values: Floats) -> bool:
    """Whether rows (n, k) that share their first cell are alike in some other, beyond any curve in the first.

    It sums the products of the residuals of two such rows, so neither uneven noise nor lone values can sway it.
    """
    _, codes, counts = np.unique(values[:, 0], return_inverse=True, return_counts=True)
    if not 2 < len(counts) <= CONTROL_CODES or np.median(counts) < 2:
        return False
    left = regress(standardized(values[:, 1:]).values, curve_terms(values[:, 0], COARSE_TERMS)).residuals
    sums, squares, fourths = (np.stack([np.bincount(codes, each) for each in left.T**power]) for power in (1, 2, 4))
    alike, variance = (sums**2 - squares) @ (1 / counts), 2 * (squares**2 - fourths).clip(1e-200) @ (1 / counts**2)
    p_values = chi_square_tail(np.maximum(len(counts) + alike * np.sqrt(2 * len(counts) / variance), 0), len(counts))
    return bool(np.any((p_values < CODE_LEVEL) & (alike > NOTABLE_SHARE * len(codes))))


def double_selection(cause: Floats, outcome: Floats, controls: Controls, most: int) -> list[str]:
    """The columns that predict the cause (n, k) or the outcome (n,), by matching pursuit, up to `most` terms for each.

    A confounder that both searches miss is weakly tied to both, and the bias is the product of the two ties.
    """
    names, owners = np.unique(controls.owners, return_inverse=True)
    widths, found = np.bincount(owners), set[int]()
    for response in (*cause.T, outcome):
        chosen: list[int] = []
        while not (fit := regress(response, controls.coarse[:, np.isin(owners, chosen)])).is_exact:
            explained = np.bincount(owners, (fit.residuals @ controls.coarse) ** 2) * fit.df / len(response)
            p_values = chi_square_tail(explained / (fit.residuals @ fit.residuals), widths) + (widths + fit.rank > most)
            if p_values.min() > SELECTION_LEVEL / len(names):
                break
            chosen.append(int(p_values.argmin()))
        found.update(chosen)
    return [str(names[k]) for k in sorted(found)]


class Tie(NamedTuple):
    """What one column does, beside the others, in a regression of the outcome on the cause."""

    with_cause: float
    with_outcome: float
    """Its partial R² with each."""
    p_value: float
    """Of its tie to the cause."""
    shift: float
    """How far the slope moves without it, in standard errors."""


def ties(cause: Floats, outcome: Floats, features: Floats, owners: Sequence[str]) -> dict[str, Tie]:
    """For each owner of some `features` (n, f). Shapes: (n, k), (n,)."""
    fit, found = regress(np.column_stack([cause, outcome]), features), {}

    def summed_up(products: Floats) -> tuple[float, float, float, float]:
        """What is left of the cause and of the outcome, the slope, and its variance."""
        slopes = MomentFit(products[:-1, :-1], products[:-1, -1], ridge=1e-9)
        noise = max(products[-1, -1] - slopes.coefficients @ products[:-1, -1], 1e-9)
        left = max(products[:-1, :-1].trace(), 1e-9)
        return left, noise, slopes.coefficients[0], noise * slopes.inverse[0, 0] / max(fit.df, 1)

    products = fit.residuals.T @ fit.residuals
    left, noise, slope, variance = summed_up(products)
    for name in dict.fromkeys(owners):
        at = 1 + np.flatnonzero(np.equal(owners, name))
        own = fit.coefficients[at].T @ MomentFit(fit.inverse[np.ix_(at, at)], fit.coefficients[at]).coefficients
        more_left, more_noise, other_slope, other_variance = summed_up(products + own)
        p_value = chi_square_p((more_left / left - 1) * fit.df * cause.shape[1], len(at) * cause.shape[1])
        shift = abs(other_slope - slope) / np.sqrt(min(variance, other_variance))
        found[name] = Tie(float(1 - left / more_left), float(1 - noise / more_noise), p_value, float(shift))
    return found
