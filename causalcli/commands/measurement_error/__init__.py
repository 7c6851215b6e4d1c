"""The command `measurement-error`, and its options."""

from __future__ import annotations

from collections.abc import Mapping
from os import fspath
from typing import TYPE_CHECKING

from causalcli.command import command
from causalcli.options import Clustered, File, Fitting, Option, Resampling, Source, Switch, switch
from causalcli.results import Graph

if TYPE_CHECKING:
    from numpy.random import Generator

    from causalcli.table import Table


def _variances_from(source: Mapping[str, float] | File) -> Mapping[str, float]:
    from causalcli.io.side_files import read_variances

    return dict(source) if isinstance(source, Mapping) else read_variances(fspath(source))


class MeasurementErrorOptions(Fitting, Clustered, Resampling):
    variances: Option[Mapping[str, float] | File, Mapping[str, float] | None] = Option(
        "FILE", "Known error variances, as JSON: {column: variance}.", parse=Source, convert=_variances_from
    )
    equal: Switch = switch("Every column has the same error variance.")


@command(
    MeasurementErrorOptions,
    Graph,
    "causalcli simulate measurement-error --variables 5 | causalcli measurement-error -",
    position=90,
    about="variables without their errors of measurement",
)
def measurement_error(table: Table, options: MeasurementErrorOptions, rng: Generator) -> Graph:
    """Find the graph behind noisy measurements.

    It also gives each column's error variance, or bounds on it.
    """
    from causalcli.commands.measurement_error.pipeline import measurement_error

    return measurement_error(table, options, rng)
