"""Columns that were computed from others: one-hot sets, and powers, logarithms, products and ratios."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats
from causalcli.limits import FORMULA_COLUMNS, FORMULA_ROWS, ONE_HOT_COLUMNS, PROBE_ROWS
from causalcli.prepare.roles import distinct, naturally
from causalcli.stats.diagnostics import standardized
from causalcli.stats.gram import SPARE_ROWS
from causalcli.table import Column, Table, complete_rows_of

EXACT = 1e-5
"""A residual of this many standard deviations is the floats' own."""
MOST_ROUNDING = 0.07
"""In standard deviations. A column that is rounded more coarsely could follow from anything."""
CHANCE_OVERLAPS = 10
"""Indicators that would be 1 together so often by chance, and never are, exclude one another."""


def with_one_hot_merged(
    table: Table, spared: Collection[str], linked: Collection[str] = ()
) -> tuple[Table, dict[str, list[str]]]:
    """Each set of indicators as one category, in the place of its first, and the sets by their new names.

    A set stays apart if the user has `linked` one of its columns, other than the one whose name it would take.
    """
    merged: dict[str, list[str]] = {}
    for members in _one_hot_sets(table, spared):
        stems = {_stem(name) for name in members}
        name = stems.pop() if len(stems) == 1 and stems.isdisjoint(["", *table.names]) else members[0]
        if set(linked).intersection(members) - {name}:
            continue
        positions = [table.names.index(member) for member in members]
        columns = list(table.columns)
        columns[positions[0]] = Column(name, "category", ("none", *members), declared=True)
        table = table.transformed(partial(_coded, positions), table.rows).described(columns)
        table = table.select([k for k in range(len(columns)) if k not in positions[1:]])
        merged[name] = members
    return table, merged


def _coded(positions: list[int], batch: Floats) -> Floats:
    batch = batch.copy()
    batch[:, positions[0]] = batch[:, positions] @ np.arange(1, len(positions) + 1)
    return batch


def _stem(name: str) -> str:
    """`region` of `region_north`, `region=north` or `region[north]`."""
    return found[1] if (found := re.fullmatch(r"(.+)[_=:.\[].+", name)) else ""


def _one_hot_sets(table: Table, spared: Collection[str]) -> Iterator[list[str]]:
    """Indicators of which no row has two. Those with one stem are tried first, as a rare one may fit any set."""
    summary = table.summary
    flags = [k for k in table.columns_by_content if (summary.low[k], summary.high[k]) == (0, 1)]
    flags = [k for k in flags if np.isclose(summary.sd[k] ** 2, summary.mean[k] * (1 - summary.mean[k]))]
    flags = [k for k in flags if table.names[k] not in spared and table.columns[k].kind != "time"]
    if not 2 <= len(flags) <= ONE_HOT_COLUMNS:
        return
    together = sum(ones.T @ ones for ones in map(np.nan_to_num, table.select(flags).batches()))
    names, shares = [table.names[k] for k in flags], summary.mean[flags]
    by_stem = defaultdict[str | None, list[int]](list)
    for k in np.argsort(-shares, kind="stable").tolist():
        by_stem[_stem(names[k])].append(k)
        by_stem[None].append(k)
    taken: set[int] = set()
    for stem, pool in sorted(by_stem.items(), key=lambda item: not item[0]):
        while stem != "" and (pool := [k for k in pool if k not in taken]):
            members: list[int] = []
            for k in pool:
                members += [] if np.asarray(together)[k, members].any() else [k]
            own = shares[members]
            chance = table.rows * (own.sum() ** 2 - own @ own) / 2
            # Two that add up to 1 are copies, and two without a stem may be man and pregnant.
            if chance >= CHANCE_OVERLAPS and (len(members) > 2 or (stem and own.sum() < 1 - EXACT)):
                taken.update(members)
                yield sorted((names[k] for k in members), key=naturally)
            pool = pool[1:]


class _Relation(NamedTuple):
    derived: int
    parts: list[int]


def formulas(table: Table, sample: Floats) -> dict[int, list[int]]:
    """The numbers that follow from others to within rounding, each with its parts. `sample` is shuffled rows."""
    left = [k for k, column in enumerate(table.columns) if not column.unordered]
    left = sorted(left, key=lambda k: -table.summary.present[k])[:FORMULA_COLUMNS]
    while len(rows := complete_rows_of(sample[:PROBE_ROWS, left])) < len(left) + 3 * SPARE_ROWS and left:
        left.pop()
    rounding = np.array([_grid(cells) for cells in rows.T]) / np.sqrt(12)
    rows, found = rows[:FORMULA_ROWS], {}
    kept = np.flatnonzero(np.ptp(rows, axis=0) > 0) if left else np.empty(0, dtype=np.intp)
    for search in (_curve, _product, _power_law, _sum):
        while len(kept) > 2 and (relation := search(rows[:, kept], rounding[kept])):
            found[left[kept[relation.derived]]] = [left[k] for k in kept[relation.parts]]
            kept = np.delete(kept, relation.derived)
    # A yes or no that follows from others is a logical gate, which is a mechanism.
    return {k: parts for k, parts in found.items() if len(distinct(sample[:, k])) > 2}


def _grid(cells: Floats) -> float:
    """The step to which these numbers were rounded, or 0. Values that all come equally often were set by design."""
    values, counts = np.unique(cells, return_counts=True)
    gaps = np.sort(np.diff(values))[: 0 if 1 < counts.min(initial=len(cells)) == counts.max(initial=0) else 20]
    return float(gaps[0]) if len(gaps) > 3 and np.abs((gaps / gaps[0] + 0.5) % 1 - 0.5).max() < 0.02 else 0.0


def _allowed(rounding: Floats | np.floating, rows: int) -> Floats:
    """The largest residual that so much rounding explains. Both are in standard deviations."""
    return np.asarray(np.minimum(rounding * (1 + 3 / np.sqrt(rows)), MOST_ROUNDING) + EXACT)


def _curve(rows: Floats, rounding: Floats) -> _Relation | None:
    """A column that is a cubic in another, or a line in its logarithm."""
    z, _, sd, _ = standardized(rows)
    many = (np.diff(np.sort(rows, axis=0), axis=0) > 0).sum(axis=0) >= 7
    bases = [np.log(np.where(rows.min(axis=0) + one > 0, rows + one, 1))[None] for one in (0, 1)]
    bases.append(np.stack([z, z * z, z * z * z]) / np.abs(z).max(axis=0))
    rounding = rounding / sd
    allowed = _allowed(rounding, len(z))
    for basis in bases:
        centred = (basis - basis.mean(axis=1, keepdims=True)).transpose(2, 0, 1)
        moments = centred @ z
        slopes = np.linalg.solve(centred @ centred.mT + 1e-12 * len(z) * np.eye(len(basis)), moments)
        left = np.sqrt(np.abs(1 - np.sum(slopes * moments, axis=1) / len(z)))
        # What follows from a finer column more closely than it is rounded, as x from its root, is the original.
        original = (left < rounding / 2) & (rounding[:, None] < rounding)
        fits = (left < allowed) & many & many[:, None] & ~original & ~np.eye(len(sd), dtype=bool)
        if fits.any():
            part, derived = np.unravel_index(np.where(fits, left, np.inf).argmin(), fits.shape)
            return _Relation(int(derived), [int(part)])
    return None


def _product(rows: Floats, rounding: Floats) -> _Relation | None:
    """An interaction with an indicator, whose zeros have no logarithm."""
    unit = rows / np.linalg.norm(rows, axis=0)
    for flag in np.flatnonzero(((rows == 0) | (rows == 1)).all(axis=0) & (rows.sum(axis=0) >= SPARE_ROWS)).tolist():
        products = rows * rows[:, [flag]]
        cosines = unit.T @ products / np.maximum(np.linalg.norm(products, axis=0), 1e-300)
        # A column that is 0 wherever the indicator is, as cigarettes are for non-smokers, is its own product.
        cosines[:, cosines.diagonal() > 1 - EXACT] = cosines[flag] = 0
        for derived, part in np.argwhere((cosines > 1 - EXACT**2) & ((products != 0).sum(axis=0) >= SPARE_ROWS)):
            return _Relation(derived, [flag, part])
    return None


def _power_law(rows: Floats, rounding: Floats) -> _Relation | None:
    """A product of powers, such as a ratio, is a sum of logarithms."""
    usable = np.flatnonzero((rows == 0).mean(axis=0) < 0.1)
    sizes = np.abs(rows[(rows[:, usable] != 0).all(axis=1)][:, usable])
    if len(sizes) < len(usable) + SPARE_ROWS or len(usable) < 2:
        return None
    found = _sum(np.log(sizes), rounding[usable] * np.sqrt(np.mean(sizes**-2.0, axis=0)))
    return _Relation(usable[found.derived], usable[found.parts].tolist()) if found else None


def _sum(rows: Floats, rounding: Floats) -> _Relation | None:
    """Columns of which some weighted sum is constant, to within their rounding (p,)."""
    z, _, sd, _ = standardized(rows)
    ridged = z.T @ z / len(z) + 1e-13 * np.eye(len(sd))
    precision, rounding = np.linalg.inv(ridged), rounding / sd
    for k in np.flatnonzero(precision.diagonal() > MOST_ROUNDING**-2):
        partial_correlations = np.abs(precision[k]) / np.sqrt(np.abs(precision[k, k] * precision.diagonal()))
        members = np.flatnonzero((partial_correlations > 0.7) & (np.abs(precision[k]) > 0.01 * precision[k, k]))
        variances, axes = np.linalg.eigh(ridged[np.ix_(members, members)])
        residual, weights = np.sqrt(abs(variances[0])), np.abs(axes[:, 0])
        errors = weights * rounding[members]
        if len(members) > 1 and residual < _allowed(np.linalg.norm(errors), len(z)):
            # The result is the only one that is not rounded, or its rounding is the residual, or it is the widest.
            alone = (errors == 0) & (np.count_nonzero(errors) == len(members) - 1 > 1)
            mismatch = np.abs(np.log((errors + EXACT) / (residual + EXACT))).round(1)
            derived = members[np.lexsort((-weights.round(6), mismatch, ~alone))[0]]
            return _Relation(derived, members[members != derived].tolist())
    return None
