"""What a user can say about how to read a table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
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
    keys: tuple[str, ...] = ()
    """Columns that name groups, units or times: always kept, with every value as it was written."""
