"""From one table or two to the cells of each metric in the normal period and in the incident."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from causalcli.arrays import Floats
from causalcli.commands.root_cause import RootCauseOptions
from causalcli.errors import InputError, Note, counted, listed, refuse_unknown, require_rows
from causalcli.prepare.roles import mark_times, reasons_to_set_aside
from causalcli.prepare.screening import MissingCodesError, Screened
from causalcli.prepare.time_grid import Key
from causalcli.stats.robust import CUTOFF, OUTLIER_SHARE, beyond, fences
from causalcli.table import Table

FEWEST_NORMAL_ROWS = 10
FEWEST_RISES = 20
WILD = 20 * CUTOFF
"""In robust standard deviations. One such cell in 10,000 doubles a variance."""


@dataclass(frozen=True)
class Metrics:
    """The cells are (n, p) and (m, p), in the order of time."""

    names: list[str]
    before: Floats
    during: Floats
    usual: dict[str, str]
    """The usual word of each category, whose cells are 1 off it."""
    time: Key | None
    """Of the incident's rows."""
    earlier: int
    """The rows of the same table before those."""
    notes: tuple[Note, ...]

    def when(self, row: int) -> str:
        return f"row {self.earlier + row + 1}" if self.time is None else self.time.spelt(self.time.cells[row])


def metrics_of(table: Table, options: RootCauseOptions) -> Metrics:
    table, time = _in_time(table, options.time)
    if options.baseline is None:
        earlier = _rows_before(options.since or "", time, table.rows)
        baseline, table = (Table.of(cells, table.columns) for cells in np.split(table.values(), [earlier]))
        time = time and replace(time, cells=time.cells[earlier:])
    else:
        baseline, earlier = _in_time(options.baseline, options.time)[0], 0
    require_rows(baseline.rows, FEWEST_NORMAL_ROWS, "the normal period")
    found = _without_wild_cells(_with_rates(replace(_aligned(baseline, table), time=time, earlier=earlier)))
    columns = {column.name: column for column in (*table.columns, *baseline.columns)}
    try:
        Screened.of(Table.of(found.before, (replace(columns[n], kind="number") for n in found.names)), (), False)
    except InputError as refusal:  # Whatever else stops a search, such as constant columns, is no matter here.
        if isinstance(refusal, MissingCodesError):
            raise
    return found


def _in_time(table: Table, name: str | None) -> tuple[Table, Key | None]:
    """The other columns, with their rows in the order of time or else of the file, and the times."""
    refuse_unknown(filter(None, [name]), table.names, "--time")
    # A search would rather have two variables than a time, so each column is offered twice.
    twice = table.described(replace(c, requested=False) if c.name == name else c for c in table.columns)
    marked = mark_times(twice.select([*range(len(table.columns))] * 2) if len(table.columns) == 2 else twice)
    times = [name] if name else marked.names_of("time")
    if not times or len({*times, *marked.names_of("time")}) == len(table.columns):
        return table, None
    column, cells = marked.columns[table.names.index(times[0])], marked.cells(times[0])
    if column.problem or column.kind in ("category", "text") or np.isnan(cells).all():
        raise InputError(column.problem or f"--time needs dates or numbers, and {column.name!r} has none. Change it.")
    order = np.argsort(cells, kind="stable")[: np.count_nonzero(~np.isnan(cells))]
    rest = table.without({*times, *marked.names_of("time")})
    return Table.of(rest.values()[order], rest.columns), Key(column, cells[order])


def _rows_before(since: str, time: Key | None, rows: int) -> int:
    is_dated = time is not None and time.is_dated
    try:
        if is_dated and not (since.replace(".", "", 1).isdigit() and len(since) != len("20240131")):
            moment = datetime.fromisoformat(since)
            start = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        elif time is not None and ":" in since:  # A clock with no date counts the seconds of its day.
            start = datetime.fromisoformat(f"1970-01-01 {since}Z").timestamp()
        else:
            start = float(since)
    except ValueError:
        example = "a time such as '2024-01-31 13:00'" if is_dated else "a number, since the table has no dates"
        raise InputError(f"--since {since!r} must be {example}.") from None
    if is_dated:  # Stamps may count thousandths of a second, or less.
        start = next((start / unit for unit in (1, 1e3, 1e6) if start / unit < 1e11), start / 1e9)
    count = int(np.searchsorted(np.arange(1, rows + 1) if time is None else time.cells, start))
    if not 0 < count < rows:
        first, last = ("row 1", f"row {rows:,}") if time is None else map(time.spelt, time.cells[[0, -1]])
        raise InputError(f"--since {since} must lie within the data, which runs from {first} to {last}.")
    return count


def _aligned(baseline: Table, table: Table) -> Metrics:
    """The metrics of either period, by name. Words where numbers should be are gaps."""
    aside = {name: why for name, why in reasons_to_set_aside(baseline).items() if why not in ("constant", "empty")}
    aside |= dict.fromkeys(table.names_of("text"), "free text")
    names = sorted({*baseline.names, *table.names}.difference(aside))
    if not {*baseline.names}.intersection(table.names, names):
        raise InputError("The data and the normal period have no usable column in common. Check their headers.")
    place, usual, cells = {name: k for k, name in enumerate(names)}, dict[str, str](), []
    numbers = {c.name for c, n in zip(baseline.columns, baseline.summary.present, strict=True) if n and not c.levels}
    for part in (baseline, table):
        cells.append(found := np.full((part.rows, len(names)), np.nan))
        for column, values in zip(part.columns, part.values().T, strict=True):
            is_worded = bool(column.levels) or column.name in usual
            if column.name not in place or (is_worded and column.name in numbers):
                continue
            if not is_worded:
                found[:, place[column.name]] = values
            elif (seen := ~np.isnan(values)).any():
                held, positions, counts = np.unique(values[seen], return_inverse=True, return_counts=True)
                words = np.array([str(column.value(cell)) for cell in held.tolist()])
                is_other = words != usual.setdefault(column.name, str(words[counts.argmax()]))
                found[seen, place[column.name]] = is_other[positions]
    notes = [Note("set-aside", f"Set aside {listed(sorted(aside))} (ids or text).", aside)] if aside else []
    return Metrics(names, cells[0], cells[1], usual, None, 0, tuple(notes))


def _with_rates(metrics: Metrics) -> Metrics:
    """A counter rises, and falls only to restart at about zero. What may change is its rise from row to row."""
    before, during = metrics.before.copy(), metrics.during.copy()
    steps = np.diff(before, axis=0)
    rises, falls = (steps > 0).sum(axis=0), steps < 0
    restarts = before[1:] <= np.fmax(-steps / 10, np.fmax.reduce(steps))
    is_counter = (rises >= FEWEST_RISES * (1 + falls.sum(axis=0))) & (restarts | ~falls).all(axis=0)
    counters = np.flatnonzero(is_counter & (np.fmin.reduce(before) >= 0))
    if not len(counters):
        return metrics
    last = before[-1:, counters] if metrics.earlier else np.nan  # Another file may be from any day.
    for cells, start in ((before, np.nan), (during, last)):
        rates = np.diff(cells[:, counters], axis=0, prepend=start)
        cells[:, counters] = np.where(rates < 0, np.nan, rates)
    if len(during) == 1 and not metrics.earlier:  # One row shows no rise, so there is nothing to compare.
        before[:, counters] = np.nan
    names = [metrics.names[k] for k in counters]
    note = Note("counters", f"Took {listed(names)} for counters, which only rise, and used their rise per row.", names)
    return replace(metrics, before=before, during=during, notes=(*metrics.notes, note))


def _without_wild_cells(metrics: Metrics) -> Metrics:
    """A glitch in the normal period would hide any change. Its like in the incident is no news, while it is as rare."""
    bounds = fences(metrics.before, WILD)
    wild, later = beyond(metrics.before, bounds), beyond(metrics.during, bounds)
    if not (names := [metrics.names[k] for k in np.flatnonzero(wild.any(axis=0))]):
        return metrics
    later &= wild.any(axis=0) & (later.mean(axis=0) <= OUTLIER_SHARE)
    text = f"Left out {counted(int(wild.sum() + later.sum()), 'cell')} far from the normal values of {listed(names)}."
    before, during = np.where(wild, np.nan, metrics.before), np.where(later, np.nan, metrics.during)
    return replace(metrics, before=before, during=during, notes=(*metrics.notes, Note("outliers", text, names)))
