"""The rows and columns on which an effect without lags is estimated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from causalcli.arrays import Floats
from causalcli.commands.effect import EffectOptions
from causalcli.errors import InputError, listed, refuse_unknown
from causalcli.prepare.roles import reasons_to_set_aside
from causalcli.prepare.screening import coded, screen, without_unused_levels
from causalcli.results import Graph
from causalcli.stats.basis import FEWEST_ROWS_PER_LEVEL, MOST_LEVEL_FEATURES
from causalcli.table import Column, Table

MOST_CELLS = 6_000_000
"""In one regression's design. A few copies of it are held at once."""
MOST_ROWS, FEWEST_SAMPLED = 200_000, 5_000
MOST_LEVELS = 50
"""Of the cause, and of the outcome."""
_TERMS_PER_NUMBER = 20


def screened_for(table: Table, graph: Graph, options: EffectOptions) -> tuple[Table, set[str]]:
    """The usable columns that the graph has, with any times and units, and the names of those that are constant."""
    asked = (options.cause, options.outcome)
    nodes = {node.id for node in graph.nodes if node.role != "latent"}
    if latent := [name for name in asked if name and name not in nodes]:
        raise InputError(f"The graph calls {listed(latent)} latent, so it is not the column. Ask about another node.")
    refuse_unknown(options.keys, table.names)
    wanted = nodes.union(options.keys, table.names_of("time"))
    table = without_unused_levels(table.only(wanted).requesting(asked))
    reasons = reasons_to_set_aside(table)
    if table.rows > 1 and (unusable := [f"{name!r} ({reasons[name]})" for name in asked if name in reasons]):
        raise InputError(f"An effect cannot use {' or '.join(unusable)}. Choose other columns.")
    # Screening leaves the cells of a time alone, whatever they hold.
    keys = {c.name: c for c in table.columns if c.name in options.keys and c.name not in nodes}
    table = screen(table.described(replace(c, kind="time") if c.name in keys else c for c in table.columns))
    contexts = {node.id for node in graph.nodes if node.role == "context"}.intersection(table.names_of("number"))
    table = coded(table, [name for name in sorted(contexts) if _has_domains(table, name)])
    table = table.described(keys.get(column.name, column) for column in table.columns)
    return table, {name for name, reason in reasons.items() if reason == "constant"}


def _has_domains(table: Table, name: str) -> bool:
    from causalcli.prepare.context import context_of

    return context_of(table, name)[0].has_domains


@dataclass(frozen=True)
class Sample:
    """Columns by name, over rows that are shuffled by content and may have gaps."""

    cause: Column
    outcome: Column
    columns: dict[str, Column]
    cells: dict[str, Floats]
    levels: tuple[int, ...]
    """For a cause with categories: the baseline, the level that the estimate is about, and the other usable ones."""
    watched: tuple[int, ...]
    """For an outcome with more than two categories: the usable ones, commonest first."""
    time: str | None
    panel: str | None
    table_rows: int
    notes: tuple[str, ...]

    @classmethod
    def of(cls, table: Table, options: EffectOptions, sets: Sequence[Sequence[str]]) -> Self:
        assert options.cause and options.outcome
        columns = {column.name: column for column in table.columns}
        cause, outcome = columns[options.cause], columns[options.outcome]
        _refuse_many_levels("cause", cause)
        _refuse_many_levels("outcome", outcome)
        times = sorted(name for name, column in columns.items() if column.kind == "time" and not column.problem)
        time = options.time or next(iter(times), None)
        needed = {cause.name, outcome.name, *(name for names in sets for name in names), time, options.panel}
        used = table.only(needed)
        for column in used.columns:
            if column.problem:
                raise InputError(column.problem)
        most = min((_most_rows([cause, *(columns[name] for name in names)]) for names in sets), default=0)
        regressions = len(sets) * (len(outcome.levels) if outcome.unordered else 1)
        limit = max(most * 4 // max(regressions, 4), FEWEST_SAMPLED)
        cells = dict(zip(used.names, used.sample(limit).T, strict=True))
        levels, notes = _levels("cause", cause, cells) if cause.kind == "category" else ((), ())
        watched, rare = _levels("outcome", outcome, cells) if outcome.unordered else ((), ())
        panel = options.panel if options.panel in cells else None
        time = time if time in cells else None
        return cls(cause, outcome, columns, cells, levels, watched, time, panel, table.rows, (*notes, *rare))

    def by_outcome(self) -> dict[str, Self]:
        """For each watched category, the sample whose outcome is whether a row has it."""
        name, cells = self.outcome.name, self.cells[self.outcome.name]
        return {
            self.outcome.levels[k]: replace(
                self, cells=self.cells | {name: np.where(np.isnan(cells), np.nan, cells == k)}
            )
            for k in self.watched
        }

    def with_category(self, code: str, adjusted: Sequence[str]) -> Self:
        """With a level for each value of this number, and as many rows as the regression then has room for."""
        gaps = np.isnan(self.cells[code])
        values = np.unique(self.cells[code][~gaps])
        columns = self.columns | {code: Column(code, "category", tuple(map(str, values.tolist())))}
        cells = self.cells | {code: np.where(gaps, np.nan, np.searchsorted(values, self.cells[code]))}
        rows = _most_rows([self.cause, *(columns[name] for name in adjusted)])
        return replace(self, columns=columns, cells={name: column[:rows] for name, column in cells.items()})

    @property
    def warnings(self) -> tuple[str, ...]:
        rows = len(self.cells[self.cause.name])
        sampled = f"The estimate and its interval rest on a sample of {rows:,} of the {self.table_rows:,} rows."
        return (*self.notes, sampled) if rows < self.table_rows else self.notes

    @property
    def meaning(self) -> str:
        cause, outcome = self.cause, self.outcome
        what = outcome.name
        if outcome.kind == "category":
            what = f"the chance that {outcome.name} is {outcome.levels[self.watched[0] if self.watched else 1]}"
        elif outcome.kind == "ordinal":
            what += ", in steps of its scale,"
        if self.levels:
            deterministic, level = (cause.levels[k] for k in self.levels[:2])
            return f"The average change in {what} when {cause.name} is set to {level} instead of {deterministic}."
        step = {"ordinal": "one step of its scale", "time": "1 (for a date, a second)"}.get(cause.kind, "1")
        return f"The average change in {what} when {cause.name} is raised by {step}."


def _most_rows(columns: Sequence[Column]) -> int:
    """For a regression on these columns."""
    wide = {column.name: len(column.levels) for column in columns if column.kind == "category"}
    if sum(wide.values()) > MOST_LEVEL_FEATURES:
        raise InputError(
            f"Adjusting takes a term for each of the {sum(wide.values()):,} categories of {listed(sorted(wide))}, "
            f"and the limit is {MOST_LEVEL_FEATURES:,}. Merge some."
        )
    terms = sum(len(column.levels) or _TERMS_PER_NUMBER for column in columns)
    return max(min(MOST_ROWS, MOST_CELLS // terms), FEWEST_SAMPLED)


def _refuse_many_levels(role: str, column: Column) -> None:
    if column.kind == "category" and len(column.levels) > MOST_LEVELS:
        raise InputError(
            f"The {role} {column.name!r} has {len(column.levels)} categories and the limit is {MOST_LEVELS}. "
            "Merge some."
        )


def _levels(role: str, column: Column, cells: dict[str, Floats]) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """Those with enough rows, and a note on any others. Two stay in their order; of more, the commonest comes first."""
    codes = cells[column.name]
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=len(column.levels))
    order = np.argsort(-counts, kind="stable").tolist() if len(counts) > 2 else [0, 1]
    levels = tuple(level for level in order if counts[level] >= FEWEST_ROWS_PER_LEVEL)
    if len(levels) < 2:
        raise InputError(
            f"Too few rows: the {role} {column.name!r} needs two categories of {FEWEST_ROWS_PER_LEVEL} rows or more. "
            "Add rows, or merge categories."
        )
    rare = listed(column.levels[level] for level in order if level not in levels)
    note = f"Left out the categories of {column.name!r} with under {FEWEST_ROWS_PER_LEVEL} rows: {rare}."
    return levels, (note,) if rare else ()
