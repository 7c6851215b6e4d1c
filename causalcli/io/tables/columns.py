"""Reads one column, chunk by chunk, whatever it turns out to hold."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from causalcli.arrays import Floats
from causalcli.errors import InputError
from causalcli.io.tables.options import ReadOptions
from causalcli.io.tables.sheet import Cells, Coded, Sheet
from causalcli.table import Column, Recoding

if TYPE_CHECKING:
    import polars as pl


class Decoder(Protocol):
    def decode(self, cells: pl.Series) -> Floats:
        """Numbers for the cells, which are final once they have been through the recoding."""

    def finish(self, column: Column) -> tuple[Column, Recoding | None]: ...


class StrayCell(Exception):
    """The cell at `position` does not belong among numbers."""

    def __init__(self, position: int, text: str) -> None:
        self.position, self.text = position, text


class ColumnReader:
    """The first chunk that has any cells decides the column's kind."""

    def __init__(self, name: str, sheet: Sheet, options: ReadOptions) -> None:
        self._sheet, self._missing = sheet, options.missing or ()
        self._is_key, self._is_category = name in options.keys, name in (options.categorical or ())
        self._numbers_declared = options.categorical is not None
        self._column = Column(
            name,
            declared=self._is_category,
            requested=self._is_key or name in options.columns,
            literal=options.missing is not None and not any(options.missing),
        )
        self._decoder: Decoder | None = None
        self.verbatim = self._is_key or self._is_category
        self.is_empty = True

    def read(self, cells: Cells, places: Sequence[int]) -> Floats:
        try:
            values = self._decoded(cells)
        except StrayCell as stray:
            raise self._refusal(
                places[stray.position],
                f"{stray.text[:60]!r} is not a number, though others in the column are. "
                "Correct it, declare it with --missing, or name the column in --categorical or --exclude.",
            ) from None
        if (huge := np.abs(values) > 1e150).any():  # Beyond this, squares overflow.
            first = int(huge.argmax())
            what = "infinite" if np.isinf(values[first]) else "too large to work with"
            raise self._refusal(places[first], f"the value is {what}. Correct it, or declare it with --missing.")
        self.is_empty = self.is_empty and bool(np.isnan(values).all())
        if self.is_empty and not self.verbatim:
            self._decoder = None
        return values

    def finish(self) -> tuple[Column, Recoding | None]:
        column, recoding = self._decoder.finish(self._column) if self._decoder else (self._column, None)
        if column.kind == "number" and self._numbers_declared:
            column = replace(column, declared=True)
        return column, recoding

    def _decoded(self, cells: Cells) -> Floats:
        if isinstance(cells, Coded):
            return self._decoded_by_word(cells)
        if not (self.verbatim or self._decoder):
            if isinstance(cells, np.ndarray):
                return without_codes(cells.astype(float, copy=False), self._missing)
            if cells.dtype.is_float() or cells.dtype.is_integer():
                return without_codes(cells.to_numpy().astype(float, copy=False), self._missing)
        import polars as pl

        cells = pl.Series(cells)
        self._decoder = self._decoder or self._choose(cells)
        return self._decoder.decode(cells)

    def _decoded_by_word(self, cells: Coded) -> Floats:
        from causalcli.io.tables.decoders import only_words

        if self._decoder is None:  # Where numbers and words mix, how often each occurs decides the kind.
            self._decoder = self._choose(cells.words if only_words(cells.words) else cells.words[cells.positions])
        try:
            return self._decoder.decode(cells.words).take(cells.positions)
        except StrayCell:
            return self._decoder.decode(cells.words[cells.positions])  # Fails again, at the cell's own position.

    def _choose(self, cells: pl.Series) -> Decoder:
        from causalcli.io.tables.decoders import Keys, Labels, Numbers, choose

        if self._is_category:
            return Labels(self._missing, most=None if self._is_key else Labels.MOST)
        if self._is_key:
            return Keys(self._missing, self._sheet.decimal)
        if not self.is_empty:
            return Numbers(self._missing, self._sheet.decimal or ".")
        return choose(cells, self._column.name, self._missing, self._sheet)

    def _refusal(self, place: int, cause: str) -> InputError:
        return InputError(f"{self._sheet.unit.capitalize()} {place}, column {self._column.name!r}: {cause}")


def without_codes(values: Floats, codes: tuple[str, ...]) -> Floats:
    for code in codes:
        with suppress(ValueError):
            # A code such as -99.9 may have been stored in single precision.
            with np.errstate(over="ignore"):
                spellings = [float(code), float(np.float32(code))]
            values = np.where(np.isin(values, spellings), np.nan, values)
    return values
