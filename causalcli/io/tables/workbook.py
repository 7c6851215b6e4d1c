"""A sheet of a workbook, by way of CSV, so that titles, notes and totals are treated as in any saved file."""

import io
from dataclasses import replace
from typing import IO

import fastexcel
import polars as pl

from causalcli.errors import InputError, Note, listed
from causalcli.io.tables import ReadOptions
from causalcli.io.tables.cells import Sheet
from causalcli.io.tables.delimited import text_sheet


def workbook_sheet(file: IO[bytes], label: str, options: ReadOptions) -> Sheet:
    """Unless one is named, the first visible sheet that is not much smaller than another, as a cover or a key is."""
    try:
        book = fastexcel.read_excel(file.read())
        if options.sheet not in (None, *book.sheet_names):
            raise InputError(f"{label} has no sheet {options.sheet!r}. It has {listed(book.sheet_names, 20)}.")
        sheets = {
            name: sheet.to_polars()
            for name in ([options.sheet] if options.sheet else book.sheet_names)
            if (sheet := book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float")).width > 1
            and (options.sheet or sheet.visible == "visible")
        }
        if not sheets:
            raise InputError(f"{label} shows no sheet with two or more columns. Put each variable in a column.")
        sizes = {name: sum(each.count().row(0)) + each.height * each.width / 10 for name, each in sheets.items()}
        name = next(name for name, size in sizes.items() if size >= max(sizes.values()) / 4)
        text = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    except fastexcel.FastExcelError as error:
        raise InputError(f"{label} cannot be read as a workbook. Save it again, as .xlsx or CSV.") from error
    content = pl.DataFrame(list(map(_unrounded, text, sheets[name]))).write_csv(include_header=False)
    found = text_sheet(io.StringIO(content), label, replace(options, separator=","), lambda: 1)
    if not options.sheet and (others := [other for other in book.sheet_names if other != name]):
        found.warnings.append(Note("other_sheets", f"Read the sheet {name!r}. For {listed(others)}, give --sheet."))
    return found


def _unrounded(shown: pl.Series, exact: pl.Series) -> pl.Series:
    """As text, a number comes rounded to nine decimals."""
    return exact.cast(pl.String).zip_with((shown.cast(pl.Float64, strict=False) != exact).fill_null(False), shown)
