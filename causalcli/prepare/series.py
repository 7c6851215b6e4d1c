"""Time as people record it: from a table as it was read to series on a regular grid."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.errors import InputError, Note, joined, listed
from causalcli.limits import SERIES_CELLS, SERIES_COUNT
from causalcli.options import Arranging, Options
from causalcli.prepare.clusters import found_clusters
from causalcli.prepare.roles import reasons_to_set_aside, unit_columns
from causalcli.prepare.screening import Screened
from causalcli.prepare.time_grid import arranged
from causalcli.spill import slices
from causalcli.stats.basis import Layout
from causalcli.stats.diagnostics import standardized
from causalcli.stats.gram import SPARE_ROWS, gram_of, redundant
from causalcli.stats.time.series import Series
from causalcli.table import Column, Table

_FEWEST_RISES = 10


def _cleaned(series: Series, difference: bool) -> Series:
    numbers = np.array([not column.unordered for column in series.columns])
    series = _with_rates(series, numbers)
    if difference:
        series = series.holding(series.differenced(numbers).values, difference=True)
    return _without_redundant(_without_idle(series.levelled(numbers)))


def _with_rates(series: Series, numbers: Mask) -> Series:
    """A counter never falls, except back to about zero. One that neither resets nor rests passes for a trend."""
    changes, values = series.changes(), series.values
    rises, rests, falls = ((test(changes, 0)).sum(axis=0) for test in (np.greater, np.equal, np.less))
    suspects = numbers & (rises >= _FEWEST_RISES) & (falls <= 0.1 * rises) & ((falls > 0) | (rests > 0.1 * rises))
    counters = [k for k in np.flatnonzero(suspects).tolist() if _only_resets(values[:, k], changes[:, k])]
    if not counters:
        return series
    values, names = values.copy(), [series.names[k] for k in counters]
    values[:, counters] = np.where(changes[:, counters] < 0, np.nan, changes[:, counters])
    text = f"Took {listed(names)} for counters, which only rise until they reset, and used their rise per step."
    return series.holding(values, Note("counters", text, names), counters=names)


def _only_resets(values: Floats, changes: Floats) -> bool:
    after, drops = values[changes < 0], -changes[changes < 0]
    is_a_switch = len(np.unique(values[~np.isnan(values)])) == 2
    return bool(np.nanmin(values) >= 0 and not is_a_switch and np.all((after <= drops) | (after <= np.nanmax(changes))))


def _without_idle(series: Series) -> Series:
    """A series that never changes, or always by the same amount, has no news to pass on."""
    if not series.history.any():
        raise InputError("No row is one step after another, so there are no lags. Check --time and --panel.")
    changes = series.changes()
    spread = np.fmax.reduce(changes) - np.fmin.reduce(changes)
    idle = ~(spread > 1e-14 * np.fmax.reduce(np.abs(series.values)))
    positions = np.flatnonzero(idle).tolist()
    return _without(
        series, positions, joined([f"{series.names[k]!r} ({_why_idle(series, k)})" for k in positions], 20, "; ")
    )


def _why_idle(series: Series, position: int) -> str:
    waits = np.diff(series.ticks[~np.isnan(series.values[:, position])])
    if (wait := min(waits[waits > 0], default=1)) > 1:
        return f"a value only every {wait} steps; to use it, resample the table to that longer step"
    return "the same change at every step"


def _without_redundant(series: Series) -> Series:
    """Judged on changes, since any two steep trends look like copies."""
    changes = series.changes()[series.history > 0]
    complete = ~np.isnan(changes).any(axis=1)
    rows = standardized(changes[complete] if complete.sum() >= series.size + SPARE_ROWS else changes).values
    if len(rows) < SPARE_ROWS:
        return series
    found, names = redundant(rows, gram_of(lambda: iter([rows]), Layout.straight([1] * series.size))), series.names
    reasons = [f"{names[k]!r} (follows exactly from {listed(names[s] for s in found[k])})" for k in sorted(found)]
    return _without(series, list(found), joined(reasons, 20, "; "))


def _without(series: Series, positions: list[int], reasons: str) -> Series:
    if not positions:
        return series
    if series.size - len(positions) < 2:
        raise InputError(f"At least two series are needed, after setting aside {reasons}. Add or choose other columns.")
    note = Note("set-aside", f"Set aside {reasons}.", (series.names[k] for k in positions))
    series = series.select([k for k in range(series.size) if k not in positions])
    return series.holding(series.values, note)


@dataclass(frozen=True, eq=False)
class PreparedTable(Table):
    """Hands a pipeline part of a series, with the step, units and rates that were found on the whole of it."""

    series: Series = field(kw_only=True)

    @classmethod
    def over(cls, series: Series, context: Column | None = None) -> Self:
        """`context` describes the series' context, which becomes the last column."""
        columns, values = series.columns, series.values
        if context is not None and series.context is not None:
            columns, values = (*columns, context), np.column_stack([values, series.context])
        return cls(columns, len(values), partial(slices, values), series=series)


def series_of(table: Table, asked: Options, categories: bool = False) -> Series:
    """The usable columns, sorted by name, in time order. Those with over two categories stay only if asked for."""
    if (cells := table.rows * len(table.columns)) > SERIES_CELLS:
        raise InputError(
            f"The table has {cells:,} cells and the limit for time series is {SERIES_CELLS:,}. "
            "Choose some series with --columns, or a shorter span of time."
        )
    if isinstance(table, PreparedTable):
        return _cleaned(_screened(table.series, categories), difference=False)
    options = asked.to(Arranging)
    series = arranged(table, options)
    if "time" not in series.notes and not options.keys and (unit := _unit_of(table)):
        text = f"Rows that share {unit!r} are alike, so each of its values was taken as a unit, as by --panel."
        series = arranged(table.described(warnings=[Note("clustered", text, [unit])]), replace(options, panel=unit))
    return _cleaned(_screened(series, categories), options.difference)


def _unit_of(table: Table) -> str | None:
    """The id within whose values the rows are alike. In one sequence, its units' levels would pass for dynamics."""
    aside = reasons_to_set_aside(table)
    ids = unit_columns(table, aside)
    if not ids or len((variables := table.without({*ids, *aside})).columns) < 2:
        return None
    found = found_clusters(table.only(ids), variables)
    return found[0].columns[0] if found and found[0].columns[0] in ids else None


def _screened(series: Series, categories: bool) -> Series:
    if series.size > SERIES_COUNT:
        raise InputError(
            f"The table has {series.size:,} series and the limit is {SERIES_COUNT:,}. "
            "Choose some with --columns or, if each row is a series, transpose it."
        )
    usable = Screened.of(Table.of(series.values, series.columns), codes_as_categories=False).variables
    labels = sorted(c.name for c in usable.columns if c.unordered and not categories)
    hint = "If one names the units of a panel, give it as --panel."
    text = f"Set aside {listed(labels)} (more than two categories). {hint}"
    warnings = [Note("set-aside", text, labels)] if labels else []
    names = sorted(set(usable.names).difference(labels))
    if len(names) < 2:
        raise InputError(f"Two series of numbers are needed, and these are categories: {listed(labels)}. {hint}")
    # Screening drops empty rows, which here are steps in time, so only its verdict on the columns is used.
    series = series.select(list(map(series.names.index, names)))
    columns = tuple(replace(c, kind="number") if c.kind == "time" else c for c in series.columns)
    return replace(series, columns=columns).holding(np.ascontiguousarray(series.values), *usable.warnings, *warnings)
