"""`inspect`: how a table was read, which assumptions hold in it, and what to run next."""

from dataclasses import replace

from numpy.random import Generator

from causalcli.commands.inspect import InspectOptions
from causalcli.commands.inspect.checks import (
    Advice,
    Check,
    check_groups,
    check_items,
    check_shapes,
    command_line,
    list_option,
    readings,
    with_codes_declared,
)
from causalcli.commands.inspect.results import Inspection
from causalcli.commands.inspect.rows import check_time
from causalcli.options import names_from
from causalcli.prepare.screening import screen
from causalcli.table import Table

_PLAIN = Advice(
    "orient", (), "Nothing calls for a special method. Add --latent if common causes may be missing from the table."
)


def _invocation(options: InspectOptions) -> tuple[str, ...]:
    """The words that make a command line read the data in the same way."""
    words = [options.path]
    for name, declared in options.declared().items():
        if declared.section == "reading" and options.asked([name]):
            values = names_from(getattr(options, name))
            if declared.metavar == "A,B":
                words += list_option(declared.flag, filter(None, values))
            else:
                words += [word for value in values for word in (declared.flag, value)]
    return (*words, *(() if options.grouped_by is None else ("--by", options.grouped_by)))


def inspect(table: Table, options: InspectOptions, rng: Generator) -> Inspection:
    table, coded, declaring = with_codes_declared(table)
    screened = screen(table)
    described, about_columns = readings(table, screened)
    in_time = check_time(table, screened)
    # Series repeat themselves and their trends run together, which the other checks would misread.
    is_series = in_time.advice is not None and in_time.advice.command == "granger"
    items = Check() if is_series else check_items(table, screened, rng)
    groups = Check() if is_series else check_groups(table, screened, rng)
    checks = (items, groups, in_time)
    advice = next((check.advice for check in checks if check.advice), _PLAIN)
    shapes = check_shapes(screened, rng, with_links=advice is _PLAIN)
    if options.path == "-":
        advice = replace(advice, why=f"{advice.why} Give the data again on stdin, or put its file in place of -.")
    return Inspection(
        command="inspect",
        rows=screened.rows,
        warnings=table.warnings,
        columns=described,
        findings=(*coded, *about_columns, *shapes, *(found for check in checks for found in check.findings)),
        suggested=command_line(advice.command, (*_invocation(options), *declaring, *advice.options)),
        why=advice.why,
    )
