"""The roles that columns have other than variables: indices, ids, free text, constants, clocks, blocks and units."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from causalcli.arrays import Floats
from causalcli.errors import InputError
from causalcli.limits import CATEGORY_LEVELS, PROBE_ROWS
from causalcli.stats.dataset import sample_size
from causalcli.table import Column, Recoding, Table

SHORTEST_BLOCK = 10
"""The mean number of rows in a run of one value, below which a column merely has runs."""
MANY_LEVELS = 20
"""A category with more, if it is named like an id or a unit, is no variable."""

# These match a name's words, in lower case and joined by blanks.
_ID = re.compile(r"(.* )?(id|uuid|guid)|id .*|(row|user|subj|subject|case|patient|sample|record)id")
_INDEX = re.compile(
    r"index|idx|row ?(names?|labels?|nr|no|num|number)?|unnamed( \d+)?|index level \d+|column 1|level 0|#"
)
_SERIAL = re.compile(
    r"(.* )?(no|nr|num|number)|obs|observation|case|subject|participant|respondent|patient|record|sample|serial|seq"
    r"|run|trial|item|key|sn|i|n|x|x ?1|v1|1"
)
_UNIT = re.compile(
    r"(subj|subject|participant|respondent|patient|person|individual|user|customer|household|family|animal|mouse|litter"
    r"|site|cent(er|re)|hospital|clinic|school|classroom|village|store|firm|company|batch|lot|plate|cluster|session)"
    r"( ?(no|nr|num|number|code|name|key))?"
)
_AMOUNT_TOO = re.compile(r"school|family|household|litter|hospital|clinic|session")
"""With few values, such a column may hold years of school, or the size of a family."""
_STAMP = re.compile(r"(.* )?(time|timestamp|stamp|ts|date|datetime|epoch|unix|unixtime|at)( .*)?|t|day")
_COUNTER = re.compile(
    r"((elapsed|sim|simulation|clock|calendar) )?"
    r"((time|timestamp|date|datetime|year|yr|quarter|month|week|day|hour|minute|second|step|timestep|tick|period"
    r"|epoch|frame)s?|t|elapsed)( (s|sec|secs|seconds|ms|min|minutes|h|hours|days|step|index|no|number|elapsed))?"
)
_CODE = re.compile(r"-*(\d+\.?\d*|\.\d+)")
_EPOCH_UNITS = (1, 1e3, 1e6, 1e9)


def few_values(table: Table, positions: Iterable[int], most: int) -> dict[int, Floats]:
    """The sorted values of each of these columns that has at most `most` different ones."""
    found = {k: np.empty(0) for k in positions}
    for batch in table.batches() if found else ():
        # The first rows rule out nearly every measured column at once.
        top = np.sort(batch[: 2 * most + 2, list(found)], axis=0)
        for k, steps in zip(list(found), (np.diff(top, axis=0) > 0).sum(axis=0), strict=True):
            if steps < most:
                found[k] = distinct(np.concatenate([found[k], batch[:, k]]))
            if steps >= most or len(found[k]) > most:
                del found[k]
        if not found:
            break
    return found


def distinct(cells: Floats) -> Floats:
    """The different values present, sorted. np.unique would import numpy.ma, which is slow to load."""
    ordered = np.sort(cells[~np.isnan(cells)])
    return ordered[np.diff(ordered, prepend=-np.inf) > 0]


def sorted_cells(table: Table, position: int) -> Floats:
    cells = np.concatenate([batch[~np.isnan(batch[:, position]), position] for batch in table.batches()])
    cells.sort()
    return cells


def is_whole(values: Floats) -> bool:
    return bool((values == np.round(values)).all())


def reasons_to_set_aside(table: Table) -> dict[str, str]:
    summary, reasons = table.summary, {}
    # A spread within rounding error, as between 0.3 and 0.1 + 0.2, is no spread.
    constant = summary.high - summary.low <= 4 * np.finfo(float).eps * np.abs(summary.high)
    for k, column in enumerate(table.columns):
        if column.kind == "text" or (column.kind == "category" and len(column.levels) > CATEGORY_LEVELS):
            if column.requested or column.declared:
                raise InputError(
                    f"Column {column.name!r} has over {CATEGORY_LEVELS:,} different values, which is the limit for a "
                    "category. Merge its levels, or leave it out."
                )
            reasons[column.name] = f"text with over {CATEGORY_LEVELS:,} different values"
        elif not summary.present[k]:
            reasons[column.name] = "empty"
        elif constant[k]:
            reasons[column.name] = "constant"
        elif column.kind == "category" and _is_label(column, summary.present[k]):
            reasons[column.name] = "labels or free text"
        elif column.kind == "number" and not column.requested and _is_index(table, k):
            reasons[column.name] = "index or id"
    return reasons


def may_tell_of_rows(name: str) -> bool:
    """Whether a column of this name may hold the units or the times of the rows."""
    return any(pattern.fullmatch(name_words(name)) for pattern in (_ID, _UNIT, _STAMP, _COUNTER))


def unit_columns(table: Table, aside: Mapping[str, str]) -> list[str]:
    """The columns that may name units: ids, labels, and what has too many levels for a category or no order."""

    def may_name_units(position: int, column: Column) -> bool:
        if column.name in aside:
            return aside[column.name] not in ("empty", "constant")
        if column.requested or column.declared:
            return False
        if not _UNIT.fullmatch(name_words(column.name)):
            return len(column.levels) > max(MANY_LEVELS, table.rows / 8)
        if column.kind == "number":
            values = distinct(sorted_cells(table, position))
            fewest = MANY_LEVELS if _AMOUNT_TOO.fullmatch(name_words(column.name)) else 2
            return len(values) > fewest and is_whole(values)
        return len(column.levels) > MANY_LEVELS

    return [column.name for k, column in enumerate(table.columns) if may_name_units(k, column)]


def mark_times(table: Table) -> Table:
    """Give the kind "time" to numbers that are plainly stamps or steps, if two variables remain."""
    columns, summary = list(table.columns), table.summary
    found: dict[int, Recoding | None] = {}
    for k, column in enumerate(columns):
        if column.kind != "number" or column.requested:
            continue
        name = name_words(column.name)
        if recoding := _as_stamps(table, k, name, summary.low[k], summary.high[k]):
            found[k] = recoding
        elif _COUNTER.fullmatch(name) and _is_clock(table, k):
            found[k] = None
    if not found or sum(column.kind != "time" for column in columns) - len(found) < 2:
        return table
    for k in found:
        columns[k] = replace(columns[k], kind="time")
    return table.recoded({k: recode for k, recode in found.items() if recode}).described(columns)


def step_name(name: str) -> str | None:
    """The words of a name such as "Year" or "time_step", which says that its column counts time."""
    return words if _COUNTER.fullmatch(words := name_words(name)) else None


def name_words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|^#$", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def naturally(name: str) -> tuple[str, str]:
    """A key under which x2 comes before x10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def block_columns(table: Table) -> list[str]:
    """The text columns that cut a screened table, in the order of its file, into one block for each of their values."""
    texts = [k for k, c in enumerate(table.columns) if c.kind == "category" and not all(map(_CODE.fullmatch, c.levels))]
    if not texts:
        return []
    runs, last = np.zeros(len(texts)), np.full((1, len(texts)), np.nan)
    levels = np.array([len(table.columns[k].levels) for k in texts])
    for batch in table.select(texts).batches():
        runs += np.count_nonzero((np.diff(batch, axis=0, prepend=last) != 0) & ~np.isnan(batch), axis=0)
        last = batch[-1:]
        if (runs > 2 * levels).all():
            return []
    # A condition may be run twice, as a control is before and after the others.
    blocks = (runs <= 2 * levels) & (runs * SHORTEST_BLOCK <= table.rows)
    return [table.names[k] for k, found in zip(texts, blocks, strict=True) if found]


def unit_of_panel(screened: Table, time: str) -> list[str]:
    """A category that tells apart the rows of each time, if times repeat and there is one."""
    cells = dict(zip(screened.names, screened.sample(sample_size(len(screened.columns))).T, strict=True))
    stamps = np.unique(cells[time], return_inverse=True)[1]
    if stamps.max() > 0.9 * len(stamps):
        return []
    units = screened.names_of("category")
    return [unit for unit in units if len(np.unique(stamps + 1j * cells[unit])) == len(stamps)][:1]


def _is_label(column: Column, present: int) -> bool:
    """Levels that seldom come twice name rows, and say nothing of any other row."""
    levels = len(column.levels)
    if column.requested or column.declared:
        return levels == present
    return (
        levels == present
        or levels > max(present / 2, 5)
        or bool(_ID.fullmatch(name_words(column.name)) and levels > MANY_LEVELS)
    )


def _is_index(table: Table, position: int) -> bool:
    """Values alone never decide it, since a dose or a rank can run from 1 to n too."""
    name = name_words(table.columns[position].name)
    is_id, is_index = _ID.fullmatch(name), _INDEX.fullmatch(name)
    summary = table.summary
    spans_rows = summary.high[position] - summary.low[position] + 1 == summary.present[position]
    if not (is_id or is_index or (spans_rows and len(table.columns) > 2 and _SERIAL.fullmatch(name))):
        return False
    cells = sorted_cells(table, position)
    different = 1 + np.count_nonzero(np.diff(cells))
    return is_whole(cells) and bool(different == len(cells) or (is_id and different > 2))


def _is_clock(table: Table, position: int) -> bool:
    """Whether a column named like time orders the rows, and is no duration that was measured like anything else.

    It does if it ticks evenly, once or once for each unit of a panel, or if another column has a unit root along it.
    """
    cells = sorted_cells(table, position)
    ticks, repeats = np.unique(cells, return_counts=True)
    if len(ticks) == len(cells):
        return _is_regular(cells) or _orders_a_random_walk(table, position)
    units = [len(column.levels) for column in table.columns if column.kind == "category"]
    units += [len(distinct(table.cells(key))) for key in table.names_of("time")]  # Ids and keys pass as times.
    return len(ticks) >= 10 and repeats.max() in units and _is_regular(ticks)


def _orders_a_random_walk(table: Table, position: int) -> bool:
    """The turning-point test on each other column's differences, in the order of this one.

    Those of a smooth effect plus noise undo each other, with a correlation of -0.5. A random walk's do not.
    """
    rows = table.sample(PROBE_ROWS)
    numbers = [k for k, column in enumerate(table.columns) if column.kind == "number" and k != position]
    steps = np.nan_to_num(np.diff(rows[np.argsort(rows[:, position])][:, numbers], axis=0))
    turns = np.mean(steps[1:] * steps[:-1] < 0, axis=0)  # Two in three for noise, one in two for a random walk.
    moving = np.mean(steps != 0, axis=0) > 0.99
    return bool(np.any(moving & (turns > 0.3) & (turns < 2 / 3 - 2.2 / np.sqrt(len(rows)))))


def _is_regular(cells: Floats, jitter: float = 0.05) -> bool:
    """Whether sorted cells never repeat, and mostly rise by one and the same step."""
    steps = np.sort(np.diff(cells))
    usual = steps[len(steps) // 2]
    return bool(steps[0] > 0 and np.mean(np.abs(steps - usual) <= jitter * usual) > 0.7)


def _as_stamps(table: Table, position: int, name: str, low: float, high: float) -> Recoding | None:
    """What turns this column into seconds since 1970, if it holds stamps."""
    for unit in _EPOCH_UNITS:
        is_recent = low > 6e8 * unit and high < 2.6e9 * unit  # from 1989 to 2052
        if is_recent and (_STAMP.fullmatch(name) or _is_regular(sorted_cells(table, position), jitter=0)):
            return partial(_rescaled, 0, 1 / unit)
    if not {"date", "datetime", "timestamp", "stamp"} & set(name.split()):
        return None
    if low > 20_000 and high < 60_000:  # a spreadsheet's days since 1899
        return partial(_rescaled, 25_569, 86_400)
    if low > 18_000_100 and high < 22_000_000:
        cells = sorted_cells(table, position)
        if is_whole(cells) and (cells % 100 <= 31).all() and (cells // 100 % 100 <= 12).all():
            return _from_year_month_day
    return None


def _rescaled(origin: float, seconds: float, cells: Floats) -> Floats:
    return (cells - origin) * seconds


def _from_year_month_day(cells: Floats) -> Floats:
    digits = np.nan_to_num(cells).astype(np.int64)
    months = (digits // 10_000 - 1970) * 12 + digits // 100 % 100 - 1
    days = months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64) + digits % 100 - 1
    return np.where(np.isnan(cells), np.nan, days * 86_400.0)
