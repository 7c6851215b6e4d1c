"""Tables in: decides what each cell is. What a column means is left to `prepare`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from causalcli.table import Table


@dataclass(frozen=True)
class ReadOptions:
    """What a user can say about how to read a table."""

    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    categorical: tuple[str, ...] | None = None
    """If given, even empty, these columns are categories and all other numbers are numbers."""
    levels: tuple[str, ...] = ()
    """Ordered scales, each written 'low<mid<high'."""
    missing: tuple[str, ...] | None = None
    """Codes for a missing cell. If given but empty, the table has none, however odd a value looks."""
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    keys: tuple[str, ...] = ()
    """Columns that name groups, units or times: always kept, with every value as it was written."""
    also_read: Callable[[str], bool] = lambda name: False
    """Picks further keys, by name, beside `columns`."""


def read_table(source: object, options: ReadOptions = ReadOptions()) -> "Table":
    """Read a path ("-" is stdin), a folder of Parquet parts, a polars or pandas frame, or a (rows, p) array."""
    from causalcli.io.tables.columns import assemble
    from causalcli.io.tables.sources import opened

    with opened(source, options) as sheet:
        return assemble(sheet, options)


def numbered(width: int) -> list[str]:
    return [f"x{k + 1}" for k in range(width)]
