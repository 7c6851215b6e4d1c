"""Finds when, and to which unit, each row belongs, and puts the rows on a regular grid in time.

Stamps may jitter, skip weekends or follow the calendar.
"""

from dataclasses import dataclass, replace

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import InputError, Note, counted, refuse_unknown
from causalcli.options import Arranging
from causalcli.prepare.roles import distinct, is_whole, mark_times, name_words, step_name
from causalcli.stats.time.series import Series
from causalcli.table import Column, Table, refuse_too_wide

DAY = 86_400
_MONTH = 30.436875 * DAY
_LENGTHS = {"year": 12 * _MONTH, "month": _MONTH, "week": 7 * DAY, "day": DAY, "hour": 3600, "minute": 60, "second": 1}
_FIELDS = {"quarter": 4, "month": 12, "week": 53, "day": 31, "hour": 24, "minute": 59, "second": 59}
"""The parts of a date that may each have a column, with the largest value of each."""
_SHORT_NAMES = {"yr": "year", "qtr": "quarter", "mo": "month", "wk": "week", "hr": "hour", "min": "minute"}
_SHORT_NAMES |= dict.fromkeys(("dy", "doy", "yday", "day of year", "dayofyear", "julian day"), "day")
"""Beside a year, these too are parts of a date."""
_FEWEST_STAMPS = 20
_MOST_CROWDED = 0.1
"""The share of stamps that may fall on the same step as another."""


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


def _keys_of(table: Table, options: Arranging) -> tuple[Table, Keys]:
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
    words = {_SHORT_NAMES.get(name_words(name), name_words(name)): key for name, key in filled.items()}
    named = {word: key for word, key in words.items() if word in ("year", *_FIELDS) and _is_countable(key)} | counters
    parts = {field: key for field, key in named.items() if field in _FIELDS and _fits(field, key)}
    if "day" in named and 31 < np.nanmax(named["day"].cells) <= 366:
        parts["day of year"] = named["day"]
    if "year" in named and parts.keys() & {"quarter", "month", "week", "day of year"}:
        return _from_fields(named["year"], parts)
    # An hour or a month that comes round again does not tell the time, unless units are known to repeat it.
    steps = times or [key for field, key in counters.items() if repeats or field not in fields]
    time = max(steps, key=lambda key: len(distinct(key.cells)), default=None)
    return time, [key.column.name for key in ([time] if time else fields.values())]


def _is_countable(key: Key) -> bool:
    return (
        key.column.kind in ("number", "time") and not key.column.requested and is_whole(key.cells[~np.isnan(key.cells)])
    )


def _counts_steps(key: Key) -> bool:
    steps = np.diff(distinct(key.cells))
    return _is_countable(key) and len(steps) > 0 and bool(np.mean(steps == steps.min()) > 0.9)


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
    """The finest of the day of the year, the month, the ISO week and the quarter places a row within its year."""
    finest = ("month", "week") if "day" in fields else ("week", "month")
    within = next(field for field in ("day of year", *finest, "quarter") if field in fields)
    passed = fields[within].cells - 1
    months = (year.cells - 1970) * 12 + passed * {"month": 1, "quarter": 3}.get(within, 0)
    days = np.nan_to_num(months).astype(np.int64).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    days += (3 - _weekdays(days + 3)) * (within == "week")
    seconds = np.where(np.isnan(months), np.nan, (days + passed * {"day of year": 1, "week": 7}.get(within, 0)) * DAY)
    for field, (first, length) in {"day": (1, DAY), "hour": (0, 3600), "minute": (0, 60), "second": (0, 1)}.items():
        if field in fields:
            seconds += (fields[field].cells - first) * length
    names = [
        key.column.name for key in (year, *(fields[field] for field in ("day of year", *_FIELDS) if field in fields))
    ]
    return Key(Column(" + ".join(names), "time"), seconds), names


def _grid_of(times: Floats, units: Indices, tracks: Indices, dated: bool) -> tuple[Indices, str]:
    """Each stamp's place in steps from the first, and the step in words.

    `tracks` numbers the rows that follow one another: a unit's or, with a row per reading, one series' in a unit.
    """
    order = np.lexsort((times, tracks))
    waits = np.diff(times[order])[np.diff(tracks[order]) == 0]
    step = _usual(waits[waits > 0])
    if dated and abs(step / DAY - 1) < 0.05 and (working := _working_days(times)) is not None:
        return working - working.min(), "1 business day"
    if dated and step > 0.9 * _MONTH and abs(step / _MONTH - round(step / _MONTH)) < 0.04:
        step = round(step / _MONTH) * _MONTH
    ticks, step = _snapped(times, tracks, step) or (_counted(times, units, step), step)
    return ticks - ticks.min(), _in_words(step) if dated else f"{step:.6g}"


def _in_repeated_hour(times: Floats) -> Mask:
    """Which local times might fall in the hour that comes twice when clocks go back: early on a Sunday in autumn."""
    days = (times // DAY).astype(np.int64)
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    early = (times % DAY >= 3600) & (times % DAY < 4 * 3600)
    found: Mask = early & (_weekdays(days) == 6) & np.isin(months, (3, 4, 10, 11))
    return found


def _usual(waits: Floats) -> float:
    """The step: the shortest wait that is common. Where stamps jitter, the middle of the waits around it."""
    if not len(waits):
        return 1.0
    waits = np.sort(waits)
    near = waits[waits < 1.5 * waits[len(waits) // 2]]
    half = np.abs(near / near[len(near) // 2] - 0.5) < 0.01
    if half.mean() > 0.2:  # So many steps are left out that most waits are double.
        near = near[half]
    return float(near.mean() if near[len(near) // 4] != near[len(near) // 2] else near[len(near) // 2])


def _snapped(times: Floats, tracks: Indices, step: float) -> tuple[Indices, float] | None:
    """The nearest places on a fixed grid and its step, if the stamps keep to one with a round step near `step`.

    Each track may be read at its own moment within the step, as a monitor spreads its load.
    """
    rounded = (float(f"{step / unit:.{digits}g}") * unit for digits in (1, 2) for unit in (DAY, 3600, 60, 1))
    elapsed = times - times.min()
    probes = np.lexsort((elapsed, tracks))[:: len(elapsed) // (5000 + 50 * tracks.max()) + 1]
    closeness = {}
    for length in (length for length in (*rounded, step) if abs(length / step - 1) <= 0.15):
        turns = elapsed[probes] / length
        errors = (turns - _phases(turns, tracks[probes])[tracks[probes]] + 0.5) % 1 - 0.5
        if np.mean(np.abs(errors) > 0.45) < 0.002:
            closeness[length] = float(np.cos(2 * np.pi * errors).mean())
    if (best := max(closeness.values(), default=0)) < 0.15:
        return None
    length = next(length for length, close in closeness.items() if close > best - 0.005)
    phases = _phases(elapsed / length, tracks)[tracks] % 1
    # A step starts after the longest pause, so that all of its readings come before any of the next.
    moments = np.unique(phases)
    first = moments[np.diff(moments, prepend=moments[-1] - 1).argmax()]
    return np.round(elapsed / length - first - (phases - first) % 1).astype(np.intp), length


def _phases(turns: Floats, tracks: Indices) -> Floats:
    """Each track's usual moment, as a share of the step."""
    angles = 2 * np.pi * turns
    phases: Floats = np.arctan2(np.bincount(tracks, np.sin(angles)), np.bincount(tracks, np.cos(angles))) / (2 * np.pi)
    return phases


def _counted(times: Floats, units: Indices, step: float) -> Indices:
    """For a clock that drifts: each wait counts as the nearest whole number of steps."""
    order = np.lexsort((times, units))
    ticks = np.empty(len(times), dtype=np.intp)
    ticks[order] = np.cumsum(np.round(np.diff(times[order], prepend=times.min()) / step))
    return ticks


def _working_days(times: Floats) -> Indices | None:
    """Days counted without the one or two weekdays on which nothing is ever recorded, if there are such."""
    noon = np.angle(np.exp(2j * np.pi * (times % DAY) / DAY).mean()) / (2 * np.pi)
    days = np.round(times / DAY - noon).astype(np.int64)
    worked = np.bincount(_weekdays(days), minlength=7) > 0
    if worked.sum() not in (5, 6) or np.ptp(days) < 14:
        return None
    counts: Indices = np.busday_count(np.datetime64(0, "D"), days.astype("datetime64[D]"), weekmask=worked.tolist())
    return counts


def _weekdays(days: Indices) -> Indices:
    """Monday is 0."""
    return (days + 3) % 7


def _in_words(seconds: float) -> str:
    for name, length in _LENGTHS.items():
        if (count := round(seconds / length)) and abs(seconds / length - count) < 0.02:
            return f"{count} {name}{'s' * (count > 1)}"
    return f"{seconds:.3g} seconds"


def arranged(table: Table, options: Arranging) -> Series:
    """All of the table's columns as series, not yet screened."""
    table, keys = _keys_of(table, options)
    kept, warnings = _usable_rows(keys, table.rows)
    units, names = _numbered(keys.panel, kept), _numbered(keys.reading, kept)
    tracks = units * (names.max() + 1) + names
    if keys.time:
        ticks, step = _grid_of(keys.time.cells[kept], units, tracks, keys.time.is_dated)
        warnings += _crowding(keys.time, ticks, tracks, step)
    else:
        ticks, step = _places(tracks), None
    span = int(ticks.max()) + 1
    slots, at = np.unique(units * span + ticks, return_inverse=True)
    if keys.reading and options.long:
        columns, values = _widened(table, keys.reading, options.long[1], kept, at, names)
    else:
        columns, values = table.columns, _gathered(table.values(), kept, at)
    context = None
    if keys.context:
        context = np.full(len(slots), np.nan)
        np.fmin.at(context, at, keys.context.cells[kept])
    series = Series(columns, values, slots % span, slots // span, tuple(c.name for c in columns), table.left_out, step)
    notes = {"time": keys.time and keys.time.column.name, "step": step, "units": keys.panel and series.unit_count}
    return replace(
        series,
        context=context,
        notes={name: note for name, note in notes.items() if note},
        warnings=(*table.warnings, *warnings, *_gaps(series, keys.time)),
    )


def _usable_rows(keys: Keys, rows: int) -> tuple[Indices, list[Note]]:
    usable, warnings = np.ones(rows, dtype=bool), []
    given = [key for key in (keys.time, keys.panel, keys.reading) if key]
    blank = np.all([np.isnan(key.cells) for key in given], axis=0)
    for key in given:
        if (lacking := np.isnan(key.cells)).all():
            raise InputError(f"Column {key.column.name!r} is empty. Name another.")
        if count := int((lacking & usable & ~(blank & (len(given) > 1))).sum()):
            warnings.append(_left_out("no-key", key, count, f"with no {key.column.name!r}"))
        usable &= ~lacking
    if not usable.any():
        raise InputError("No row has all of its time, unit and name. Check --time, --panel and --long.")
    kept = np.flatnonzero(usable)
    if keys.time and (outlying := _outlying(keys.time.cells[kept])).any():
        stamp = keys.time.spelt(keys.time.cells[kept][outlying].min())
        which = f"with a time far from all others, such as {stamp}"
        warnings.append(_left_out("outlying-time", keys.time, int(outlying.sum()), which))
        kept = kept[~outlying]
    if keys.time and (twice := _repeated(keys, keys.time, kept)).any():
        which = "from the hour that comes twice when the clocks go back"
        warnings.append(_left_out("repeated-hour", keys.time, int(twice.sum()), which))
        kept = kept[~twice]
    return kept, warnings


def _left_out(code: str, key: Key, rows: int, which: str) -> Note:
    return Note(code, f"Left out {counted(rows, 'row')} {which}.", [key.column.name], rows=rows)


def _outlying(times: Floats) -> Mask:
    """A stamp or two far from the rest, such as 1970 for an unset clock, would hide every trend and cycle."""
    stamps = distinct(times)
    if len(stamps) < _FEWEST_STAMPS:
        return np.zeros(len(times), dtype=bool)
    first, last = stamps[2], stamps[-3]
    outlying: Mask = (times < first - (last - first)) | (times > last + (last - first))
    return outlying


def _repeated(keys: Keys, time: Key, kept: Indices) -> Mask:
    """The rows whose stamps daylight saving repeats. Any other repeat is refused."""
    cells = np.stack([key.cells[kept] for key in (time, keys.panel, keys.reading) if key])
    order = np.lexsort(cells)
    same = np.flatnonzero((np.diff(cells[:, order]) == 0).all(axis=0))
    repeated = np.zeros(len(kept), dtype=bool)
    repeated[order[same]] = repeated[order[same + 1]] = True
    stamps = cells[0, repeated]
    if len(stamps) and not (time.is_dated and _in_repeated_hour(stamps).all()):
        first, count = time.spelt(stamps.min()), len(distinct(stamps))
        more = f", and so do {count - 1:,} more" if count > 1 else ""
        where = f" within one {keys.panel.column.name!r}" if keys.panel else ""
        raise InputError(
            f"The time {first} comes more than once in {time.column.name!r}{where}{more}. If the rows belong to "
            "several units, name their column with --panel; if each holds one reading, give --long NAME,VALUE; "
            "otherwise remove the repeats."
        )
    return repeated


def _numbered(key: Key | None, kept: Indices) -> Indices:
    return np.searchsorted(distinct(key.cells[kept]), key.cells[kept]) if key else np.zeros(len(kept), dtype=np.intp)


def _places(tracks: Indices) -> Indices:
    """With no stamps, each row is one step after the last of its track."""
    order = np.argsort(tracks, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.searchsorted(tracks[order], tracks[order])
    return places


def _crowding(time: Key, ticks: Indices, tracks: Indices, step: str) -> list[Note]:
    order = np.lexsort((ticks, tracks))
    moves = np.diff(ticks[order])[np.diff(tracks[order]) == 0]
    crowded = int((moves == 0).sum())
    if crowded > _MOST_CROWDED * len(moves) or (moves == 1).sum() < 0.3 * len(moves):
        raise InputError(
            f"The times in {time.column.name!r} keep to no regular step, so a lag has no fixed length. Resample the "
            "table to one step or, to take its rows as steps in the order of the file, --exclude that column."
        )
    text = f"Averaged {counted(crowded, 'row')} with another in the same step of {step}."
    return [Note("averaged-rows", text, [time.column.name], rows=crowded)] if crowded else []


def _gathered(values: Floats, kept: Indices, at: Indices) -> Floats:
    """Row kept[i] of `values` goes to row at[i]. Rows that meet there are averaged."""
    order = np.argsort(at, kind="stable")
    if len(at) == at.max() + 1:
        return values if np.array_equal(kept[order], np.arange(len(values))) else values[kept[order]]
    starts, values = np.flatnonzero(np.diff(at[order], prepend=-1)), values[kept[order]]
    counts = np.add.reduceat(~np.isnan(values), starts, dtype=float)
    means: Floats = np.add.reduceat(np.nan_to_num(values), starts) / np.where(counts > 0, counts, np.nan)
    return means


def _widened(
    table: Table, reading: Key, value: str, kept: Indices, at: Indices, names: Indices
) -> tuple[tuple[Column, ...], Floats]:
    """A column for each name among the readings."""
    position = table.names.index(value)
    if table.columns[position].kind != "number":
        raise InputError(f"--long takes NAME,VALUE in that order, but {value!r} does not hold numbers.")
    labels = distinct(reading.cells[kept])
    refuse_too_wide(len(labels))
    shape = (int(at.max()) + 1, len(labels))
    if shape[0] * shape[1] > 100 * len(kept):
        raise InputError(f"The series in {reading.column.name!r} are hardly ever read at the same time. Check --long.")
    cells = table.cells(value)[kept]
    present = ~np.isnan(cells)
    places = (at * len(labels) + names)[present]
    sums, counts = (np.bincount(places, weights, shape[0] * shape[1]) for weights in (cells[present], None))
    columns = tuple(replace(table.columns[position], name=reading.spelt(label), requested=False) for label in labels)
    return columns, (sums / np.where(counts > 0, counts, np.nan)).reshape(shape)


def _gaps(series: Series, time: Key | None) -> list[Note]:
    skipped = (np.diff(series.ticks) - 1)[np.diff(series.units) == 0]
    if not (time and skipped.any()):
        return []
    count = int(np.count_nonzero(skipped))
    text = (
        f"{time.column.name!r} has {counted(count, 'gap')}, with {skipped.sum():,} of its steps "
        f"({series.step}) left out. No lag spans a gap."
    )
    return [Note("time-gaps", text, [time.column.name], gaps=count)]
