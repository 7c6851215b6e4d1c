"""`inspect`: how a table was read, which assumptions hold in it, and what to run next."""

import shlex
from collections.abc import Iterator
from functools import partial
from itertools import compress

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats
from causalcli.commands.inspect import ColumnSummary, Finding, Inspection, InspectOptions
from causalcli.commands.inspect.checks import Advice, Check, check_groups, check_items, check_shapes, check_time
from causalcli.commands.inspect.tiers import proposed_tiers
from causalcli.errors import Note, joined, listed
from causalcli.options import Options, Reading, Selecting, names_from, spelt_tiers
from causalcli.prepare.screening import MissingCodesError, Screened, without_unused_levels
from causalcli.prepare.time_grid import Key
from causalcli.table import Column, Table

_LEVELS_SHOWN = 4
_PLAIN = "Nothing calls for a special method. Add --latent if common causes may be missing from the table."


def inspect(table: Table, options: InspectOptions, rng: Generator) -> Inspection:
    table, screened, coded = _with_codes_declared(table)
    in_time = check_time(table, screened.table)
    # Series repeat themselves and their trends run together, which the other checks would misread.
    items = Check() if in_time.advice else check_items(table, screened.table, rng)
    groups = Check() if in_time.advice else check_groups(table, screened.table, rng)
    special = items.advice or groups.advice or in_time.advice
    shapes = check_shapes(table, screened.variables, rng, with_links=special is None)
    notes = (*coded, *_column_notes(screened), *shapes, *items.findings, *groups.findings, *in_time.findings)
    advice = special or Advice("orient", Selecting(), _PLAIN)
    orders = proposed_tiers(screened.variables) if special in (None, groups.advice) else []
    if orders:
        why = "The tiers go by the columns' names, and decide more directions than the data can: check and extend them."
        advice = advice._replace(why=f"{advice.why} {why}")
    codes = [f"{code:.10g}" for code in sorted({code for note in coded for code in note.values["codes"]})]
    words = [
        f"./{options.path}" if options.path.startswith("-") and options.path != "-" else options.path,
        *_words(options.to(Selecting, jobs=None, scheduler=None)),
        *(() if options.grouped_by is None else ("--by", options.grouped_by)),
        *_words(Reading(missing=codes or None)),
        *_words(advice.options),
        *(word for tiers in orders for word in ("--tiers", spelt_tiers(tiers))),
    ]
    again = " Give the data again on stdin, or put its file in place of -." if options.path == "-" else ""
    return Inspection(
        command="inspect",
        rows=screened.table.rows,
        warnings=table.warnings,
        columns=tuple(_summaries(table, screened)),
        findings=tuple(Finding(note.code, tuple(sorted(note.columns)), note) for note in notes),
        suggested=shlex.join(["causalcli", advice.command, *words]),
        why=advice.why + again,
    )


def _words(options: Options) -> Iterator[str]:
    """As a command line gives them. A value that starts with a dash is tied to its flag, or it would read as one."""
    for name, option in options.declared().items():
        if not options.asked([name]):
            continue
        values = names_from(getattr(options, name))
        for value in [spelt_tiers([[*filter(None, values)]])] if "," in (option.metavar or "") else values:
            yield from (f"{option.flag}={value}",) if value.startswith("-") else (option.flag, value)


def _with_codes_declared(table: Table) -> tuple[Table, Screened, list[Note]]:
    """The table as `--missing` would read it if given the codes that it seems to hold, screened, and those codes."""
    notes: list[Note] = []
    while True:
        try:
            return table, Screened.of(table, cluster=None), notes
        except MissingCodesError as refusal:
            names, codes = refusal.args[0].columns, refusal.args[0].values["codes"]
        numbers = [k for k, column in enumerate(table.columns) if column.kind == "number"]
        before, table = table.summary.present, table.recoded(dict.fromkeys(numbers, partial(_without, codes)))
        lost = [name for name in compress(table.names, before - table.summary.present) if name not in names]
        elsewhere = f" there and in {listed(lost)}" if lost else ""
        text = (
            f"{', '.join(f'{code:.10g}' for code in codes)} lies far outside the other values of {listed(names)}, "
            f"and was taken for a missing cell{elsewhere}. If it is a real value, give --missing '' instead."
        )
        notes.append(Note("missing-codes", text, names, codes=codes))


def _without(codes: list[float], cells: Floats) -> Floats:
    return np.where(np.isin(cells, np.append(codes, np.array(codes, np.float32))), np.nan, cells)


def _summaries(table: Table, screened: Screened) -> Iterator[ColumnSummary]:
    """Of each column as it was screened or, if it was set aside, as it was read."""
    table = without_unused_levels(table)
    places = {name: (part, k) for part in (table, screened.table) for k, name in enumerate(part.names)}
    for name, (part, k) in places.items():
        column, summary = part.columns[k], part.summary
        values = _values(column, np.array([summary.low[k], summary.high[k]]))
        yield ColumnSummary(name, column.kind, int(part.rows - summary.present[k]), values, screened.aside.get(name))


def _values(column: Column, ends: Floats) -> str:
    if column.levels:
        return joined(column.levels, _LEVELS_SHOWN, " < " if column.kind == "ordinal" else ", ")
    if column.kind == "text" or np.isnan(ends).any():
        return ""
    figures = (f"{end:.0f}" if 1e3 <= abs(end) < 1e9 else f"{end:.4g}" for end in ends)
    return " to ".join(dict.fromkeys(map(key.spelt, ends) if (key := Key(column, ends)).is_dated else figures))


def _column_notes(screened: Screened) -> Iterator[Note]:
    table = screened.table
    for reason in sorted(set(screened.aside.values())):
        names = sorted(name for name, own in screened.aside.items() if own == reason)
        yield Note("set-aside", f"Searches set aside {listed(names)} ({reason}).", names)
    yield from (note for note in table.warnings if note.code == "codes")
    if names := table.has_missing:
        missing = table.rows - table.summary.present
        worst = min(table.names[k] for k in np.flatnonzero(missing == missing.max()))
        where = f"all in {worst!r}" if len(names) == 1 else f"most of all in {worst!r} ({missing.max():,})"
        share = f"{missing.sum():,} of {table.rows * len(missing):,} cells"
        yield Note("gaps", f"{share} are missing, {where}. Searches use the rows with gaps too.", names)
