"""Chooses the columns of a sheet and gathers their cells into a table."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from causalcli.arrays import Floats
from causalcli.errors import InputError, refuse_unknown
from causalcli.io.tables.columns import ColumnReader
from causalcli.io.tables.options import ReadOptions
from causalcli.io.tables.scales import apply_scales, parse_scales
from causalcli.io.tables.sheet import Sheet
from causalcli.io.tables.spellings import tidied
from causalcli.spill import keep
from causalcli.table import Table, refuse_too_wide


def assemble(sheet: Sheet, options: ReadOptions) -> Table:
    names = [_name(name) or f"column {k + 1}" for k, name in enumerate(sheet.names)]
    options = _with_tidy_names(options)
    positions, scales = _chosen(names, options), parse_scales(options.levels)
    readers = [ColumnReader(names[k], sheet, options) for k in positions]
    verbatim = {k for k, reader in zip(positions, readers, strict=True) if reader.verbatim}

    def batches() -> Iterator[Floats]:
        for chunk in sheet.chunks(positions, verbatim):
            batch = np.empty((len(chunk.places), len(readers)), order="F")
            for k, (reader, cells) in enumerate(zip(readers, chunk.columns, strict=True)):
                batch[:, k] = reader.read(cells, chunk.places)
            yield batch

    source, rows = keep(batches())
    if not rows:
        raise InputError("The table has names but no rows of data. Check the step that wrote it.")
    columns, recodings = zip(*(reader.finish() for reader in readers), strict=True)
    table = Table(
        columns, rows, source, tuple(sheet.warnings), tuple(sorted(set(names) - {names[k] for k in positions}))
    )
    table = apply_scales(table.recoded({k: recode for k, recode in enumerate(recodings) if recode}), scales)
    # A separator at the end of each line makes a column with neither name nor cells.
    return table.select([k for k, reader in enumerate(readers) if sheet.names[positions[k]] or not reader.is_empty])


def _name(written: str) -> str:
    return written.strip() if written.isascii() and written.isprintable() else tidied(written)


def _with_tidy_names(options: ReadOptions) -> ReadOptions:
    def tidy(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(filter(None, map(_name, names)))

    return replace(
        options,
        columns=tidy(options.columns),
        exclude=tidy(options.exclude),
        keys=tidy(options.keys),
        categorical=None if options.categorical is None else tidy(options.categorical),
    )


def _chosen(names: list[str], options: ReadOptions) -> list[int]:
    """The positions to read, in the order of the file."""
    # Columns are also chosen by a command's arguments, so a message about them names no option.
    asked = {
        "": (*options.columns, *options.keys),
        "--exclude": options.exclude,
        "--categorical": options.categorical or (),
    }
    known = dict.fromkeys(names)
    for flag, given in asked.items():
        refuse_unknown(given, known, flag)
    wanted = (set(options.columns or names) - set(options.exclude)) | set(options.keys)
    positions = [k for k, name in enumerate(names) if name in wanted]
    if not positions:
        raise InputError("No column is left to read. Check the table, --columns and --exclude.")
    refuse_too_wide(len(positions))
    for name, count in Counter(names[k] for k in positions).items():
        if count > 1:
            places = " and ".join(str(k + 1) for k in positions if names[k] == name)
            raise InputError(f"The header repeats the name {name!r}, in columns {places}. Give each its own name.")
    return positions
