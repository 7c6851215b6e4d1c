"""A table whose rows have already been laid out in time."""

from dataclasses import dataclass, field
from functools import partial
from typing import Self

from causalcli.spool import slices
from causalcli.stats.series import Series
from causalcli.table import Table


@dataclass(frozen=True, eq=False)
class PreparedTable(Table):
    """Hands a pipeline part of a series, with the step, units and rates that were found on the whole of it."""

    series: Series = field(kw_only=True)

    @classmethod
    def over(cls, series: Series) -> Self:
        return cls(series.columns, len(series.values), partial(slices, series.values), series=series)
