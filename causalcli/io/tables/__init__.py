"""Tables in: decides what each cell is. What a column means is left to `prepare`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from causalcli.io.tables.options import ReadOptions

if TYPE_CHECKING:
    from causalcli.table import Table

__all__ = ["ReadOptions", "read_table"]


def read_table(source: object, options: ReadOptions = ReadOptions()) -> Table:  # noqa: B008
    """Read a path ("-" is stdin), a folder of Parquet parts, a polars or pandas frame, or a (rows, p) array."""
    from causalcli.io.tables.assembly import assemble
    from causalcli.io.tables.sources import opened

    with opened(source, options) as sheet:
        return assemble(sheet, options)
