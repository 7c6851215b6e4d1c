"""Finds what says when, and to which unit, each row belongs."""

from dataclasses import dataclass, replace

import numpy as np

from causalcli.arrays import Floats
from causalcli.errors import InputError, refuse_unknown
from causalcli.options import Arranging
from causalcli.prepare.roles import distinct, is_whole, mark_times, step_name
from causalcli.table import Column, Table

_FIELDS = {"quarter": 4, "month": 12, "week": 53, "day": 31, "hour": 24, "minute": 59, "second": 59}
"""The parts of a date that may each have a column, with the largest value of each."""


@dataclass(frozen=True, eq=False)
class Key:
    column: Column
    cells: Floats

    def spelt(self, cell: float) -> str:
        """A cell, for a message."""
        if self.is_dated and cell not in self.column.written:
            return str(np.datetime64(round(cell), "s")).replace("T", " ").removesuffix(" 00:00:00")
        return str(self.column.value(float(cell)))

    @property
    def is_dated(self) -> bool:
        """Whether the cells are seconds since 1970, and not a counter's own steps."""
        return self.column.kind == "time" and bool(np.nanmax(np.abs(self.cells)) > 1e7)


@dataclass(frozen=True, eq=False)
class Keys:
    time: Key | None
    panel: Key | None
    context: Key | None
    reading: Key | None
    """In a table with one row per reading, the column that names the series."""


def keys_of(table: Table, options: Arranging) -> tuple[Table, Keys]:
    """The table's other columns, and its keys."""
    refuse_unknown((*options.keys, *(options.long or ())), table.names)
    roles = [name for name in (options.time, options.panel, *(options.long or ())) if name]
    if len(set(roles)) < len(roles):
        raise InputError("--time, --panel and --long must name different columns.")
    columns = _with_times_marked(table, options)
    panel, context, reading = (
        columns[name] if name else None for name in (options.panel, options.context, options.long and options.long[0])
    )
    free = {name: key for name, key in columns.items() if name not in roles}
    time, parts = (_named(columns[options.time]), []) if options.time else _found(free, bool(panel or reading))
    if not time and context and _is_a_clock(context):
        time = context
    if time and time.column.problem:
        raise InputError(time.column.problem)
    rest = [key for name, key in columns.items() if name not in (*options.keys, *parts)]
    if not rest:
        raise InputError("The table has no series beside its time. Check --columns, and --separator for a text file.")
    others = Table.of(np.stack([key.cells for key in rest]).T, (key.column for key in rest))
    left_out = (*table.left_out, *options.keys, *parts)
    keys = Keys(time and _unpacked(time), panel, context, reading)
    return replace(others, warnings=table.warnings, left_out=left_out), keys


def _with_times_marked(table: Table, options: Arranging) -> dict[str, Key]:
    times = (options.time, options.context)
    table = table.described(replace(c, requested=False) if c.name in times else c for c in table.columns)
    table = mark_times(table)
    return {column.name: Key(column, cells) for column, cells in zip(table.columns, table.values().T, strict=True)}


def _named(key: Key) -> Key:
    if key.column.kind in ("category", "text") or np.isnan(key.cells).all():
        example = f", such as {key.column.levels[0]!r}" if key.column.levels else ""
        raise InputError(
            f"The cells of --time {key.column.name!r}{example} are neither dates nor numbers. "
            "Write them year first, as in 2024-01-31 13:00."
        )
    return key


def _found(columns: dict[str, Key], repeats: bool) -> tuple[Key | None, list[str]]:
    """The time, if any column gives it, and the columns that it is made of."""
    filled = {name: key for name, key in sorted(columns.items()) if not np.isnan(key.cells).all()}
    times = [key for key in filled.values() if key.column.kind == "time"]
    counters = {word: key for name, key in filled.items() if (word := step_name(name)) and _counts_steps(key)}
    if dates := [key for key in times if key.is_dated]:
        return _with_clock(max(dates, key=lambda key: len(distinct(key.cells))), times, counters)
    fields = {field: key for field, key in counters.items() if field in _FIELDS and _fits(field, key)}
    if "year" in counters and fields.keys() & {"quarter", "month"}:
        return _from_fields(counters["year"], fields)
    # An hour or a month that comes round again does not tell the time, unless units are known to repeat it.
    steps = times or [key for field, key in counters.items() if repeats or field not in fields]
    time = max(steps, key=lambda key: len(distinct(key.cells)), default=None)
    return time, [key.column.name for key in ([time] if time else fields.values())]


def _counts_steps(key: Key) -> bool:
    if key.column.kind not in ("number", "time") or key.column.requested:
        return False
    values = distinct(key.cells)
    steps = np.diff(values)
    return is_whole(values) and len(steps) > 0 and bool(np.mean(steps == steps.min()) > 0.9)


def _is_a_clock(context: Key) -> bool:
    """A context with a value for every row, in even steps, also puts the rows in order."""
    steps = np.diff(np.sort(context.cells))
    return context.column.kind == "number" and len(steps) > 0 and steps[0] > 0 and np.allclose(steps, steps[0])


def _fits(field: str, key: Key) -> bool:
    return bool(np.nanmin(key.cells) >= 0 and np.nanmax(key.cells) <= _FIELDS[field])


def _with_clock(date: Key, times: list[Key], counters: dict[str, Key]) -> tuple[Key, list[str]]:
    """Whole days take their time of day from another column, if there is one."""
    clocks = [(key, 1) for key in times if np.nanmin(key.cells) >= 0 and 59 < np.nanmax(key.cells) <= DAY]
    clocks = [(key, unit) for key, unit in clocks if key not in counters.values() or key is counters.get("time")]
    if not clocks and "hour" in counters and _fits("hour", counters["hour"]):
        clocks = [(counters["hour"], 3600)]
    days = distinct(date.cells)
    if not clocks or (days % DAY).any() or len(days) == len(date.cells):
        return date, [date.column.name]
    (clock, unit), *_ = clocks
    names = [date.column.name, clock.column.name]
    return Key(Column(" + ".join(names), "time", problem=date.column.problem), date.cells + unit * clock.cells), names


def _unpacked(time: Key) -> Key:
    """Numbers such as 202401 or 20240131 are dates, whatever their column is called."""
    digits = distinct(time.cells)
    for names in (("month",), ("day", "month")):
        scale = 100 ** len(names)
        if not (len(digits) > 12 and 1800 * scale < digits[0] < digits[-1] < 2200 * scale and is_whole(digits)):
            continue
        fields = {name: Key(time.column, time.cells // 100**k % 100) for k, name in enumerate(names)}
        if all(_fits(name, key) and np.nanmin(key.cells) > 0 for name, key in fields.items()):
            dated, _ = _from_fields(Key(time.column, time.cells // scale), fields)
            return Key(Column(time.column.name, "time"), dated.cells)
    return time


def _from_fields(year: Key, fields: dict[str, Key]) -> tuple[Key, list[str]]:
    within = fields["month"].cells - 1 if "month" in fields else 3 * (fields["quarter"].cells - 1)
    months = (year.cells - 1970) * 12 + within
    days = np.nan_to_num(months).astype(np.int64).astype("datetime64[M]").astype("datetime64[D]").astype(float)
    seconds = np.where(np.isnan(months), np.nan, days * DAY)
    for field, (first, length) in {"day": (1, DAY), "hour": (0, 3600), "minute": (0, 60), "second": (0, 1)}.items():
        if field in fields:
            seconds += (fields[field].cells - first) * length
    names = [key.column.name for key in (year, *(fields[field] for field in _FIELDS if field in fields))]
    return Key(Column(" + ".join(names), "time"), seconds), names


DAY = 86_400
