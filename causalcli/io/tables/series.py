"""Cells that polars holds. It takes longer to load than a small table takes to read, so others import this late."""

from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from causalcli.arrays import Floats
from causalcli.io.tables.cells import ArrayCells, BadCell, Cells, CodedCells, TextCells, Words
from causalcli.io.tables.spellings import MISSING_LABELS, blanks
from causalcli.limits import PYTHON_CELLS

_FARTHEST_SECONDS = 1e12
"""Some 30,000 years from 1970. Polars panics when it spells a date that is much farther."""


def series_cells(series: pl.Series) -> Cells:
    if series.dtype == pl.Duration:
        series = series.dt.total_seconds(fractional=True)
    dtype = series.dtype
    if dtype.is_float():
        return ArrayCells(series.to_numpy())
    if dtype.is_numeric() or dtype == pl.Null:
        return _Series(series)
    if dtype.is_temporal():
        return _Stamps(series)
    if dtype.is_nested() or dtype.is_extension() or dtype in (pl.Binary, pl.Object):
        return _Opaque(series)
    if isinstance(dtype, pl.Enum):
        words = dtype.categories.to_list()
        codes = series.to_physical().cast(int).fill_null(len(words)).to_numpy()
        return CodedCells([*words, ""], codes, ordered=True)
    if len(series) > PYTHON_CELLS:
        return _Text(series)
    return TextCells.of(series.cast(pl.String).to_list())


class _Series(Cells):
    def __init__(self, series: pl.Series) -> None:
        self._series = series

    def numbers(self, decimal: str) -> Floats | None:
        return self._series.cast(pl.Float64).to_numpy()

    def _text(self) -> pl.Series:
        return self._series.cast(pl.String)

    @cached_property
    def words(self) -> Words:
        text = self._text().fill_null("")
        if text.head(PYTHON_CELLS).n_unique() > PYTHON_CELLS / 2:  # Polars is slow to number words that seldom repeat.
            return TextCells(text.to_list()).words
        distinct = text.unique(maintain_order=True)
        return Words(distinct.to_list(), text.cast(pl.Enum(distinct)).to_physical().to_numpy())

    def missing(self) -> NDArray[np.bool_]:
        return self._series.is_null().to_numpy()


class _Stamps(_Series):
    kind = "time"

    def numbers(self, decimal: str) -> Floats:
        series = self._series
        if series.dtype == pl.Time:
            return (series.to_physical() / 1e9).to_numpy()
        if getattr(series.dtype, "time_unit", "ms") == "ms":  # As microseconds, these and dates could overflow.
            return np.asarray(series.dt.epoch("ms").to_numpy() / 1e3)
        return np.asarray(series.dt.epoch("us").to_numpy() / 1e6)

    def _text(self) -> pl.Series:
        if (far := np.abs(self.numbers(".")) > _FARTHEST_SECONDS).any():
            raise BadCell(int(far.argmax()), "the date is beyond any calendar. Correct it, or leave the cell empty.")
        return self._series.dt.to_string().str.replace(r"\.0+($|[+-])", "${1}")


class _Opaque(_Series):
    kind = "text"

    def numbers(self, decimal: str) -> Floats:
        return np.where(self.missing(), np.nan, 0.0)

    @cached_property
    def words(self) -> Words:
        return TextCells.of(self._series.to_list()).words


class _Text(_Series):
    def numbers(self, decimal: str) -> Floats | None:
        text = self._text()
        # The top spares most columns of words a full pass.
        return None if self._plain(text.head(20), decimal) is None else self._plain(text, decimal)

    def _plain(self, text: pl.Series, decimal: str) -> Floats | None:
        text = text.str.strip_chars()
        if decimal == "," and text.str.contains(r"\.\d|\d\.").any():
            return None
        numbers = (text.str.replace(",", ".", literal=True) if decimal == "," else text).cast(pl.Float64, strict=False)
        others = text.filter(numbers.is_null()).drop_nulls().unique()
        if not all(map(blanks(()), others)) or (numbers.count() == 0 and set(others) - MISSING_LABELS):
            return None
        self.gaps = others.to_list()
        return numbers.to_numpy()
