"""The `test` command: one test of whether two columns are independent, given others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.random import Generator

from causalcli.errors import InputError, listed
from causalcli.pipelines.choice import build_test
from causalcli.pipelines.screening import screen, variables
from causalcli.pipelines.screening.codes import without_unused_levels
from causalcli.pipelines.screening.roles import reasons_to_set_aside
from causalcli.results import Independence
from causalcli.settings import Settings
from causalcli.table import Table

FEWEST_ROWS = 8
"""A test needs this many rows, and one more for each given column."""


@runtime_checkable
class _ChoosesRows(Protocol):
    def rows_used(self, first: int, second: int, given: Sequence[int]) -> int: ...


def independence(
    table: Table, settings: Settings, rng: Generator, *, x: str, y: str, given: tuple[str, ...] = ()
) -> Independence:
    refuse_search_options(settings)
    table = tested_columns(table, (x, y, *given), codes_as_categories=settings.test in ("auto", "chisq", "gsq"))
    name, reason = _automatic(table) if settings.test == "auto" else (settings.test, None)
    others = list(range(2, len(table.columns)))
    complete = sum(int(np.count_nonzero(~np.isnan(batch).any(axis=1))) for batch in table.batches())
    refuse_few_rows(table, complete)
    test = build_test(name, table, rng)
    rows = test.rows_used(0, 1, others) if isinstance(test, _ChoosesRows) else table.rows
    statistics, p_values = test.run(np.array([[0, 1]]), np.array([others], dtype=np.intp))
    notes = _row_notes(table, complete, rows)
    if given and p_values[0] == 1 and isinstance(test, _ChoosesRows):
        notes.append(
            f"Given {listed(given)}, too little variation may be left in {x!r} or {y!r} to show a link. "
            "Do not read the p-value of 1 as independence; give fewer columns, or more rows."
        )
    chosen = {"test": name, "reason": reason, "alpha": settings.alpha}
    return Independence(
        command="test",
        rows=rows,
        settings={key: value for key, value in chosen.items() if value is not None},
        warnings=(*table.warnings, *notes),
        x=x,
        y=y,
        given=given,
        statistic=float(statistics[0]),
        p_value=float(p_values[0]),
    )


def refuse_search_options(settings: Settings) -> None:
    for option in fields(settings):
        if option.name not in ("test", "alpha") and getattr(settings, option.name) != option.default:
            raise InputError(f"A single test cannot use --{option.name.replace('_', '-')}. Leave it out.")


def tested_columns(table: Table, names: tuple[str, ...], codes_as_categories: bool) -> Table:
    """These columns in this order, screened. One that a search would set aside is refused."""
    if unknown := [name for name in dict.fromkeys(names) if name not in table.names]:
        raise InputError(f"There is no column {listed(unknown)}. The columns are {listed(table.names)}.")
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"{listed(repeated)} is named twice. X, Y and the columns of --given must all differ.")
    table = table.select([table.names.index(name) for name in names])
    table = without_unused_levels(table.described(replace(column, requested=True) for column in table.columns))
    refuse_few_rows(table, table.rows)
    if reasons := reasons_to_set_aside(table):
        told = ", ".join(f"{names[k]!r} ({reason})" for k, reason in reasons.items())
        fix = "Leave it out of --given" if min(reasons) > 1 else "Choose other columns"
        raise InputError(f"A test cannot use {told}. {fix}.")
    return variables(screen(table, codes_as_categories))


def _automatic(table: Table) -> tuple[str, str]:
    if all(column.kind == "category" for column in table.columns):
        return "chisq", "Every column is a category, so the test compares counts."
    return "kernel", "Numbers may be linked by curves or through their spread, which the kernel test allows for."


def refuse_few_rows(table: Table, rows: int) -> None:
    if rows < (needed := FEWEST_ROWS + len(table.columns) - 2):
        raise InputError(
            f"Too few rows: {rows} have a value in each of {listed(table.names)}, and this test needs {needed}. "
            "Add rows, or give fewer columns."
        )


def _row_notes(table: Table, complete: int, used: int) -> list[str]:
    notes = []
    if complete < table.rows:
        gappy = [name for name, present in zip(table.names, table.summary.present, strict=True) if present < table.rows]
        done = "left those rows out" if used < table.rows else "estimated the covariances from the cells present"
        notes.append(
            f"{table.rows - complete:,} of {table.rows:,} rows have a gap in {listed(gappy)}; the test {done}."
        )
    if used < complete:
        notes.append(f"The test used a sample of {used:,} of the {complete:,} complete rows.")
    return notes
