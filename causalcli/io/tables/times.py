"""Dates and times, as seconds since 1970."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from causalcli.arrays import Floats
from causalcli.io.tables.dates import days_since_1970
from causalcli.io.tables.numbers import present
from causalcli.io.tables.spellings import CLOCK
from causalcli.io.tables.vocabulary import Vocabulary
from causalcli.table import Column, Recoding, looked_up

_DAY = 86_400
_SLOT = 2**20


class Stamps:
    """Cells that their format already holds as dates, times or durations."""

    def decode(self, cells: pl.Series) -> Floats:
        if cells.dtype == pl.Duration:
            return cells.dt.total_seconds(fractional=True).to_numpy()
        if cells.dtype == pl.Time:
            return (cells.to_physical() / 1e9).to_numpy()
        return np.asarray(cells.dt.epoch("us").to_numpy() / 1e6)

    def finish(self, column: Column) -> tuple[Column, Recoding | None]:
        return replace(column, kind="time"), None


class Times:
    """Times written as text.

    Only the whole column can tell day-first from month-first. Until then a cell is held as the number of its
    date's spelling times `_SLOT`, plus the seconds on its clock.
    """

    def __init__(self, missing: tuple[str, ...]) -> None:
        self._missing, self._dates = missing, Vocabulary()

    def decode(self, cells: pl.Series) -> Floats:
        text = present(cells.cast(pl.String), self._missing)
        dates = text.str.replace(CLOCK, "")
        clocks = text.str.slice(dates.str.len_chars())
        distinct = Vocabulary()
        positions = distinct.encode(clocks)
        seconds = _seconds(pl.Series(distinct.words, dtype=pl.String))
        return self._dates.encode(dates) * _SLOT + looked_up(seconds, positions)

    def finish(self, column: Column) -> tuple[Column, Recoding | None]:
        dates = self._dates.words
        day_first, month_first = np.array([days_since_1970(date) for date in dates], dtype=float).reshape(-1, 2).T
        days = min(day_first, month_first, key=lambda days: np.isnan(days).sum())
        problem = None
        if np.isnan(days).any():
            stray = min(date for date, day in zip(dates, days, strict=True) if np.isnan(day))
            problem = f"Column {column.name!r} has {stray!r}, which is not a date like the others. Correct it."
        elif not np.isnan(day_first + month_first).any() and (day_first != month_first).any():
            example = min(date for date, differs in zip(dates, day_first != month_first, strict=True) if differs)
            problem = (
                f"Dates such as {example!r} in column {column.name!r} could be day-first or month-first. "
                "Write them year first, as in 2024-01-31."
            )
        return replace(column, kind="time", problem=problem), partial(_on_days, days)


def _seconds(clocks: pl.Series) -> Floats:
    """Seconds after midnight, in UTC where a zone is given."""
    hour, minute, second, half, zone, zone_minutes = clocks.str.extract_groups(CLOCK).struct.unnest()

    def number(digits: pl.Series) -> Floats:
        return digits.str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0).to_numpy()

    after_noon = (half.str.to_lowercase() == "pm").fill_null(False).to_numpy()
    hours = np.where(half.is_null().to_numpy(), number(hour), number(hour) % 12 + 12 * after_noon)
    minutes = number(minute) - np.copysign(number(zone_minutes), number(zone))
    seconds: Floats = 3600 * (hours - number(zone)) + 60 * minutes + number(second)
    return seconds


def _on_days(days: Floats, held: Floats) -> Floats:
    spelling = np.round(held / _SLOT)
    return np.round(looked_up(days, spelling) * _DAY + (held - spelling * _SLOT), 6)
