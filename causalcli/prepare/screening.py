"""The first step of every pipeline: decides what the columns of a table mean.

It sees only the table, so a group of rows is screened just as a file of those rows would be.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.errors import InputError, Note, listed, require_rows
from causalcli.limits import FEWEST_TABLE_ROWS, PROBE_COLUMNS, PROBE_ROWS
from causalcli.prepare.clusters import Clusters, found_clusters, given_clusters, originals
from causalcli.prepare.roles import distinct, few_values, is_whole, mark_times, reasons_to_set_aside, unit_columns
from causalcli.spill import Source
from causalcli.stats.diagnostics import standardized
from causalcli.table import Table, refuse_too_wide

_MOST_CODES = 64
_FEW_CODES = 12
_SCALE_POINTS = 4
_CODES_NAMED = 5

_NINES = [10.0**digits - less for digits in range(2, 11) for less in (1, 2, 3)]
_NINES += [float(f"{'9' * whole}.{'9' * decimals}") for whole in range(2, 6) for decimals in range(1, 4)]
_CODES = np.array([*_NINES, 888, 8888, *(-code for code in _NINES), -9, -9.9, -9.99, -77, -88, -888, -8888, -999.25])
_CODES = distinct(np.concatenate([_CODES, _CODES[np.abs(_CODES) < 1e4].astype(np.float32)]))


class MissingCodesError(InputError):
    """Some numbers seem to stand for missing cells. Its argument is a `Note` with their `columns` and `codes`."""


@dataclass(frozen=True, kw_only=True)
class Screened:
    """What every command starts from: the usable rows and columns of a table, with each column's kind settled."""

    table: Table
    """The variables, times and keys, in the order of the file."""
    aside: Mapping[str, str] = field(default_factory=dict)
    """The columns that are no variables, each with the reason."""
    groupings: tuple[Clusters, ...] = ()
    """Each way in which the rows fall into units that are alike, the one that matters most first."""
    dropped: int = 0
    """How many rows were dropped as copies of others, or as wild."""

    @classmethod
    def of(
        cls, table: Table, keys: Collection[str] = (), codes_as_categories: bool = True, cluster: str | None = ""
    ) -> Self:
        """`keys` say where or when a row belongs. They keep their cells, and get the kind "time".

        `cluster` is the option: a column, which leaves the table; None to seek one; or "" to take all rows as they
        are. Unless it is "", copies of a row are dropped.
        """
        refuse_too_wide(len(table.columns))
        require_rows(table.rows, FEWEST_TABLE_ROWS, "any analysis")
        table = without_unused_levels(_without_empty_rows(_as_keys(table, {*keys, cluster})))
        aside = reasons_to_set_aside(table)
        ids = [cluster] if cluster else unit_columns(table, aside) if cluster is None else []
        hidden = {*aside, cluster or ""}.difference(keys)
        # The ids ride along as keys while rows are dropped.
        table = _as_keys(table, hidden).without(hidden.difference(ids)).described(warnings=_aside_notes(table, aside))
        table = _without_empty_rows(mark_times(table))
        rows, groupings = table.rows, []
        if cluster != "":
            table = without_copies(table, hidden)
            times = set(table.names_of("time"))
            candidates, variables = table.only({*ids, *times}.difference(keys)), table.without({*ids, *times})
            groupings = [given_clusters(table, cluster)] if cluster else found_clusters(candidates, variables)
            units = {name for each in groupings for name in each.columns if name in ids and name not in keys}
            aside, hidden = dict.fromkeys(units, "cluster") | aside, hidden | units
        table = table.without(hidden)
        _refuse_missing_codes(table)
        table = _settle_codes(table) if codes_as_categories else table
        return cls(table=table, aside=aside, groupings=tuple(groupings), dropped=rows - table.rows)

    @property
    def clusters(self) -> Clusters | None:
        """The units whose rows are not independent, if there are any."""
        return self.groupings[0] if self.groupings else None

    @cached_property
    def variables(self) -> Table:
        """Without the times and keys. A time that the user asked for by name stays, as a number."""
        times = [column for column in self.table.columns if column.kind == "time"]
        for column in times:
            if column.requested and column.problem:
                raise InputError(column.problem)
        table = self.table.described(
            replace(c, kind="number") if c in times and c.requested else c for c in self.table.columns
        )
        aside = {column.name: "time" for column in times if not column.requested}
        notes = _aside_notes(table, aside)
        return table.without(aside).described(warnings=[] if {*aside} <= {*table.left_out} else notes)

    @classmethod
    def of_requested(cls, table: Table, keys: Collection[str], codes_as_categories: bool, cluster: str | None) -> Self:
        """As `of`, where the columns that were not requested were read only to learn how rows depend."""
        unasked = {column.name for column in table.columns if not column.requested}
        table = table.described(replace(c, literal=True) if c.name in unasked else c for c in table.columns)
        found = cls.of(table, keys, False, cluster)
        kept = found.table.without(unasked.difference(found.table.names_of("time")))
        notes = [note for note in kept.warnings if note.code == "set-aside"]
        news = [warning for warning in kept.warnings if warning not in [n for n in notes if unasked >= {*n.columns}]]
        kept = replace(kept, warnings=tuple(news), left_out=(*kept.left_out, *sorted(unasked)))
        return replace(found, table=_settle_codes(kept) if codes_as_categories else kept)

    def take(self, rows: Mask) -> Table:
        return rows_of(self.table, rows)

    def without(self, rows: Mask, why: Note) -> Self:
        groupings = tuple(Clusters.of(each.columns, each.labels[~rows]) for each in self.groupings)
        table = rows_of(self.table, ~rows).described(warnings=[why])
        return replace(self, table=table, groupings=groupings, dropped=self.dropped + int(rows.sum()))


def _as_keys(table: Table, names: Collection[str | None]) -> Table:
    """No check reads the cells of a time, so keys pass as times."""
    return table.described(replace(c, kind="time", levels=()) if c.name in names else c for c in table.columns)


def without_copies(table: Table, ids: Collection[str]) -> Table:
    if (kept := originals(table.without(ids))) is None:
        return table
    copies = table.rows - int(kept.sum())
    text = f"{copies:,} of {table.rows:,} rows are copies, which add no evidence. To count them, give --cluster ''."
    return rows_of(table, kept).described(warnings=[Note("copies", text, rows=copies)])


def rows_of(table: Table, rows: Mask) -> Table:
    return replace(table, rows=int(rows.sum()), batches=partial(_taken, table.batches, rows)).consolidated()


def _taken(source: Source, rows: Mask) -> Iterator[Floats]:
    start = 0
    for batch in source():
        if len(part := batch.T.compress(rows[start : start + len(batch)], axis=1).T):
            yield part
        start += len(batch)


def without_unused_levels(table: Table) -> Table:
    """An ordinal keeps its whole scale, since the steps between its levels mean something."""
    sizes = {k: len(column.levels) for k, column in enumerate(table.columns) if column.kind == "category"}
    used = {k: np.zeros(size, dtype=bool) for k, size in sizes.items()}
    for batch in table.batches():
        unsure = [k for k in used if not used[k].all()]
        if not unsure:
            break
        for k in unsure:
            used[k][batch[~np.isnan(batch[:, k]), k].astype(np.intp)] = True
    return _as_categories(table, {k: np.flatnonzero(seen).astype(float) for k, seen in used.items() if not seen.all()})


def _settle_codes(table: Table) -> Table:
    """Codes are categories if the table holds nothing else, unless they behave like ratings or counts."""
    numbers = [k for k, column in enumerate(table.columns) if column.kind == "number"]
    undecided = [k for k in numbers if not table.columns[k].declared]
    codes = {k: values for k, values in few_values(table, undecided, _MOST_CODES).items() if _could_be_codes(values)}
    if codes and len(codes) == len(numbers) and not _are_amounts(table, codes):
        table, settled = _as_categories(table, codes), list(codes)
        verdict = "categories. To keep them as numbers, give --categorical ''."
    else:
        # With two values, a number and a category are the same thing.
        settled = [k for k, values in codes.items() if 2 < len(values) <= _FEW_CODES]
        verdict = "amounts. Name any codes with --categorical."
    names = sorted(table.names[k] for k in settled)
    text = f"Took the whole numbers in {listed(names, _CODES_NAMED)} for {verdict}"
    return table.described(warnings=[Note("codes", text, names[:_CODES_NAMED])]) if names else table


def _could_be_codes(values: Floats) -> bool:
    """Any two values, or whole numbers that fill most of a run from about zero."""
    return len(values) == 2 or (is_whole(values) and values[0] >= -3 and values[-1] <= max(2 * len(values), 9))


def _are_amounts(table: Table, codes: dict[int, Floats]) -> bool:
    """Whether most columns are long scales, along which the other columns rise or fall steadily."""
    scales = sorted((k for k in codes if len(codes[k]) >= _SCALE_POINTS), key=lambda k: table.columns[k].name)
    if len(scales) <= len(codes) / 2:
        return False
    sample = table.select(scales[:PROBE_COLUMNS]).sample(PROBE_ROWS)
    linear, total = _explained(sample)
    return linear >= 0.6 * total


def _explained(sample: Floats) -> tuple[float, float]:
    """The squared correlations, and the correlation ratios η², each summed over the clearly related pairs."""
    z, _, _, present = standardized(sample)
    unit = z / np.sqrt(present)
    linear = total = 0.0
    for k, cells in enumerate(sample.T):
        members = (cells == distinct(cells)[:, None]).astype(float)
        by_level = ((members @ unit) ** 2 / members.sum(axis=1, keepdims=True)).sum(axis=0)
        chance = len(members) / len(sample)
        related = (by_level > 2 * chance + 15 / len(sample)) & (np.arange(len(by_level)) != k)
        linear += ((unit[:, k] @ unit[:, related]) ** 2).sum()
        total += (by_level[related] - chance).sum()
    return linear, total


def coded(table: Table, names: Collection[str]) -> Table:
    """With the numbers among these columns as categories."""
    numbers = [k for k, column in enumerate(table.columns) if column.name in names and column.kind == "number"]
    return _as_categories(table, few_values(table, numbers, table.rows))


def _as_categories(table: Table, values: dict[int, Floats]) -> Table:
    """Make categories of some columns, given the sorted values that each one holds."""
    columns = list(table.columns)
    for k, held in values.items():
        levels = tuple(str(columns[k].value(cell)) for cell in held.tolist())
        columns[k] = replace(columns[k], kind="category", levels=levels)
    return table.recoded({k: partial(_positions, held) for k, held in values.items()}).described(columns)


def _positions(values: Floats, cells: Floats) -> Floats:
    return np.where(np.isnan(cells), np.nan, np.searchsorted(values, cells))


def _refuse_missing_codes(table: Table) -> None:
    summary = table.summary
    at_an_end = (summary.low[:, None] == _CODES).any(axis=1) | (summary.high[:, None] == _CODES).any(axis=1)
    suspects = [k for k, c in enumerate(table.columns) if at_an_end[k] and c.kind == "number" and not c.literal]
    if found := {table.names[k]: some for k in suspects if (some := _codes_in(table, k))}:
        codes = sorted({round(code, 3) for some in found.values() for code in some})
        spelt = ",".join(f"{code:.10g}" for code in codes)
        text = (
            f"{spelt} lies far outside the other values of {listed(sorted(found))}, and looks like a code for a "
            f"missing cell. If it is, give --missing={spelt}; if it is a real value, give --missing ''."
        )
        raise MissingCodesError(Note("missing-codes", text, sorted(found), codes=codes))


def _codes_in(table: Table, position: int) -> list[float]:
    low, high, counts = np.inf, -np.inf, np.zeros(len(_CODES), dtype=int)
    for batch in table.batches():
        cells = batch[:, position]
        nearest = np.searchsorted(_CODES[:-1], cells)
        coded = _CODES[nearest] == cells
        low, high = np.fmin.reduce(cells[~coded], initial=low), np.fmax.reduce(cells[~coded], initial=high)
        counts += np.bincount(nearest[coded], minlength=len(_CODES))
    seen = zip(_CODES[counts > 0].tolist(), counts[counts > 0].tolist(), strict=True)
    return [code for code, count in seen if low <= high and _stands_apart(code, count, low, high)]


def _stands_apart(code: float, count: int, low: float, high: float) -> bool:
    """Whether a code is too far from the other values, which run from `low` to `high`, to be one of them."""
    distance, spread = max(low - code, code - high), high - low
    if 1.5 * min(low, 0) <= code <= 1.5 * max(high, 0):
        return False
    if code < 0:
        return distance > (1 if count > 1 else 3) * spread or (low >= 0 and count > 1 and code < -9)
    # A cap, or the end of a long tail, may fall on 99 or 9999, so those must stand further off.
    return spread > 0 and distance > (3 if count > 1 else 10) * spread


def refuse_categories(table: Table, subject: str, instead: str) -> None:
    if unordered := [column.name for column in table.columns if column.unordered]:
        raise InputError(
            f"{subject} needs numbers, and these are categories: {listed(unordered)}. {instead}, put their words in "
            "order with --levels 'low<mid<high', or read codes as numbers with --categorical ''."
        )


def by_reason(reasons: dict[str, str], most: int = 8) -> str:
    """Names for a message, gathered under the reason that each has."""
    groups = [
        f"{listed(sorted(name for name in reasons if reasons[name] == reason))} ({reason})"
        for reason in sorted(set(reasons.values()))
    ]
    return "; ".join(groups[:most]) + ("; and more" if len(groups) > most else "")


def _aside_notes(table: Table, reasons: dict[str, str]) -> list[Note]:
    """The warning that these columns are set aside. Refuses to go on if fewer than two remain."""
    kept, named = table.without(reasons), by_reason(reasons)
    if len(kept.columns) < 2:
        found = f"only {listed(kept.names)}" if kept.columns else "none"
        cause = f", after setting aside {named}" if named else ""
        fix = "Name the columns to use with --columns" if named else "Check --columns, and --separator for a text file"
        if reasons and set(reasons.values()) <= {"constant", "empty"}:
            fix = "Add columns that vary"
        raise InputError(f"At least two usable columns are needed, and the table has {found}{cause}. {fix}.")
    return [Note("set-aside", f"Set aside {named}.", reasons)] if named else []


def _without_empty_rows(table: Table) -> Table:
    """A row with nothing but its time is empty too."""
    measured = [k for k, column in enumerate(table.columns) if column.kind != "time"]
    present = table.summary.present[measured]
    if not present.any() or present.max() == table.rows:
        return table
    filled = partial(_filled_rows, measured)
    rows = sum(len(filled(batch)) for batch in table.batches())
    require_rows(rows, FEWEST_TABLE_ROWS, "any analysis")
    return table if rows == table.rows else table.transformed(filled, rows)


def _filled_rows(measured: list[int], batch: Floats) -> Floats:
    return batch[~np.isnan(batch)[:, measured].all(axis=1)]
