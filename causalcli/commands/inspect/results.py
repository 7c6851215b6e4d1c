"""What `inspect` returns."""

from dataclasses import dataclass

from causalcli.results import Result


@dataclass(frozen=True)
class ColumnSummary:
    """How one column was read."""

    name: str
    kind: str
    missing: int
    values: str
    """Its range or its levels, in words."""
    set_aside: str | None = None
    """Why it is no variable."""


@dataclass(frozen=True)
class Finding:
    """One way in which the table departs from independent rows of straight, Gaussian numbers."""

    kind: str
    columns: tuple[str, ...]
    message: str


@dataclass(frozen=True, kw_only=True)
class Inspection(Result):
    columns: tuple[ColumnSummary, ...]
    findings: tuple[Finding, ...]
    suggested: str
    """A command line for a POSIX shell."""
    why: str
