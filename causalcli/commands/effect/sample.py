"""The rows and columns behind an effect without lags: what the cause's levels are, and how each row counts."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.commands.effect import EffectOptions
from causalcli.errors import InputError, Note, listed, require_rows
from causalcli.limits import (
    EFFECT_CELLS,
    EFFECT_LEVELS,
    EFFECT_ROWS,
    EFFECT_SAMPLE_CELLS,
    FEWEST_EFFECT_ROWS,
    LEVEL_FEATURES,
)
from causalcli.methods.effects.average import Weighting
from causalcli.methods.effects.controls import Controls, Tie, acts_as_code, controls_of, regress, ties
from causalcli.methods.effects.interrupted import segments_in_time
from causalcli.prepare.roles import distinct, is_whole
from causalcli.prepare.screening import Screened, coded
from causalcli.stats.basis import FEWEST_ROWS_PER_LEVEL
from causalcli.stats.distributions import chi_square_p
from causalcli.table import Column, Table

SPARE_ROWS, ENOUGH_ROWS, FEWEST_UNITS, MANY_UNITS = 5, 100, 5, 20
TIE_LEVEL = 0.01
"""Of the tests that a column is tied to the cause, and that a few units matter to the interval."""
_TERMS_PER_NUMBER = 20


class Rows(NamedTuple):
    """What one regression is fitted to: the rows `at` some places of the sample."""

    at: Indices
    cause: Floats
    """Shape (n, k): a standardized number, or the indicators of all levels but the first."""
    outcome: Floats
    """Standardized."""
    unit: float
    spread: float
    """What 1 is in the own units of the cause, and of the outcome."""
    controls: Controls
    weighting: Weighting
    clustered_by: str | None = None
    warnings: Sequence[Note] = ()

    @property
    def scale(self) -> float:
        return self.spread / self.unit

    def ties(self, together: Collection[str] = ()) -> dict[str, Tie]:
        """Of each control. Those that count `together` get an empty name."""
        owners = ["" if name in together else name for name in self.controls.owners]
        return ties(self.cause, self.outcome, self.controls.coarse, owners)

    def watching(self, outcome: Floats) -> Self:
        return self._replace(outcome=(outcome - outcome.mean()) / _spread(outcome), spread=_spread(outcome))


@dataclass(frozen=True)
class Sample:
    """Columns by name, over rows that are shuffled by content and may have missing cells."""

    options: EffectOptions
    columns: dict[str, Column]
    cells: dict[str, Floats]
    places: Indices
    """Where each row stands in the file."""
    table_rows: int
    time: str | None
    units: str | None = None
    """The column whose values mark rows that are not independent."""
    gap: float = 1.0
    """Between the two values of a numeric cause, whose effect is still given per unit."""

    @classmethod
    def of(cls, screened: Screened, options: EffectOptions, names: Collection[str]) -> Self:
        """With the `names` that may be needed. Units, and numbers that act as codes, become categories."""
        (cause, outcome), table = options.question, screened.table
        times = {c.name for c in table.columns if c.kind == "time" and not c.problem}
        time = options.time or min(times.difference(options.keys, options.question), default=None)
        table = table.only({cause, outcome, *options.keys, *names, time})
        if problems := [column.problem for column in table.columns if column.problem]:
            raise InputError(problems[0])
        size = min(table.rows, EFFECT_ROWS, max(EFFECT_SAMPLE_CELLS // len(table.columns), FEWEST_EFFECT_ROWS))
        places = table.rows_by_content[np.random.default_rng(0).permutation(np.arange(size) * table.rows // size)]
        labels = {each.columns[0]: each.labels[places] * 1.0 for each in screened.groupings}
        cells = labels | dict(zip(table.names, table.rows_at(places).T, strict=True))
        columns = {name: Column(name) for name in cells} | {c.name: c for c in table.columns}
        sample = cls(options, columns, cells, places, table.rows, time)
        found = list(filter(sample._acts_as_code, sorted(set(names).intersection(cells).difference(times, labels))))
        # If the cause is the same for each value, the values cannot be adjusted for one by one. They are clusters.
        fixing = list(filter(sample.fixes_cause, found))
        codes = [name for name in found if name not in fixing and _may_be_codes(distinct(cells[name]))]
        held, has_levels = distinct(cells[cause]), options.reference is not None
        gap = float(np.ptp(held)) if len(held) == 2 and not (has_levels or sample.cause.levels) else 1.0
        for name in (*codes, *labels.keys() - table.names, *[cause] * (has_levels or len(held) == 2)):
            part = coded(Table.of(cells[name][:, None], [columns[name]]), [name])
            columns[name], cells[name] = part.columns[0], part.cells(name)
        return replace(sample, units=next(iter([*labels, *(fixing if options.cluster is None else ())]), None), gap=gap)

    def _acts_as_code(self, name: str) -> bool:
        values = np.column_stack([self.cells[each] for each in (name, *self.options.question)])
        return self.columns[name].unordered or acts_as_code(values[~np.isnan(values).any(axis=1)])

    def fixes_cause(self, name: str) -> bool:
        """Whether the cause was set for whole groups of rows, which this column tells apart."""
        pairs = self.cells[name] + 1j * self.cells[self.cause.name]
        pairs = np.unique(pairs[~np.isnan(pairs)])
        return 2 * FEWEST_UNITS <= len(pairs) == len(distinct(pairs.real))

    @property
    def cause(self) -> Column:
        return self.columns[self.options.question[0]]

    @property
    def outcome(self) -> Column:
        return self.columns[self.options.question[1]]

    @cached_property
    def levels(self) -> list[int]:
        """For a cause with categories: the reference, the level that the estimate is about, and other usable ones."""
        cause, reference = self.cause, self.options.reference
        if cause.kind != "category" and reference is None and len(cause.levels) != 2:
            if self.options.on == "treated":
                raise InputError(f"--on treated needs the untreated value of {cause.name!r}. Give it as --reference.")
            return []
        if cause.kind == "time":
            raise InputError(f"{cause.name!r} is a time, so it has no levels. Leave out --reference.")
        levels = {cause.levels[level]: level for level in self._usable_levels("a cause", cause)}
        spellings = [reference, reference.lower(), reference.removesuffix(".0")] if reference is not None else levels
        first = next((name for name in spellings if name in levels), None)
        if first is None:
            raise InputError(f"{cause.name!r} has no {reference!r} for --reference. Choose from {listed(levels)}.")
        return [levels.pop(first), *levels.values()]

    @cached_property
    def watched(self) -> list[int]:
        """For an outcome with more than two categories: the usable ones, commonest first."""
        return self._usable_levels("an outcome", self.outcome) if self.outcome.unordered else []

    def _usable_levels(self, role: str, column: Column) -> list[int]:
        """Those with enough rows. Two stay in their order; of more, the commonest comes first."""
        if (count := len(column.levels)) > EFFECT_LEVELS:
            raise InputError(f"{column.name!r} has {count} levels, and {role} may have {EFFECT_LEVELS}. Merge some.")
        complete = ~np.isnan(self.cells[self.cause.name] + self.cells[self.outcome.name])
        counts = np.bincount(self.cells[column.name][complete].astype(np.intp), minlength=count)
        purpose = f"the second commonest level of {column.name!r}, where cause and outcome have no gap,"
        require_rows(int(np.sort(counts)[-2]), FEWEST_ROWS_PER_LEVEL, purpose, "Add rows, or merge levels.")
        order = np.argsort(-counts, kind="stable").tolist() if count > 2 else [0, 1]
        return [level for level in order if counts[level] >= FEWEST_ROWS_PER_LEVEL]

    @cached_property
    def is_dated(self) -> bool:
        """Whether the cause has one level up to some time, and another from then on."""
        if not self.time or len(self.cause.levels) != 2 or self.options.is_randomized:
            return False
        a, b = (distinct(self.cells[self.time][self.cells[self.cause.name] == level]) for level in (0, 1))
        return min(len(a), len(b)) >= FEWEST_ROWS_PER_LEVEL and bool(a[-1] < b[0] or b[-1] < a[0])

    @property
    def meaning(self) -> str:
        cause, outcome = self.cause, self.outcome
        what = outcome.name + ", in steps of its scale," * (outcome.kind == "ordinal")
        if outcome.kind == "category":
            what = f"the chance that {outcome.name} is {outcome.levels[self.watched[0] if self.watched else 1]}"
        how = "raised by " + {"ordinal": "one step of its scale", "time": "a second"}.get(cause.kind, "1")
        if self.levels and self.gap == 1:
            how = f"set to {cause.levels[self.levels[1]]} instead of {cause.levels[self.levels[0]]}"
        whom = f", in the rows where it is not {cause.levels[self.levels[0]]}" if self.options.on == "treated" else ""
        return f"The average change in {what} when {cause.name} is {how}{whom}."

    def times(self, at: Indices) -> Floats:
        return self.cells[self.time][at] if self.time else self.places[at].astype(float)

    def features(self, names: Sequence[str], at: Indices) -> Controls:
        return controls_of([(self.columns[name], self.cells[name][at]) for name in names], len(at))

    def rows(self, names: Sequence[str], needed: Sequence[str] = (), fill: bool = False) -> Rows:
        """For a regression that adjusts for `names`: those that have the cause, outcome and `needed` columns."""
        options, (cause, outcome) = self.options, self.options.question
        needed = [cause, outcome, *needed, *filter(None, [options.weights, self.time if self.is_dated else None])]
        weights = self.cells[options.weights] if options.weights else np.ones(len(self.places))
        present = {name: ~np.isnan(self.cells[name]) for name in (*needed, *names)}
        used: Mask = np.all([weights > 0, *(present[name] for name in needed)], axis=0)
        used &= np.isin(self.cells[cause], self.levels) if self.levels else True
        gappy = [name for name in names if not present[name][used].all()]
        if gappy and not (fill or options.is_randomized):
            # Filling a gap leaves confounding behind, unless enough rows show that the column is not tied to the cause.
            found, enough = self.rows(gappy, needed, fill=True).ties(), min(ENOUGH_ROWS, used.sum() / 2)
            tied = [n for n in found if found[n].p_value < TIE_LEVEL or present[n][used].sum() < enough]
            complete = np.all([used, *(present[name] for name in tied)], axis=0)
            used = complete if complete.sum() >= enough or options.graph or options.adjust else used
        at = np.flatnonzero(used)[: self._most_rows(names)]
        x, y, weights = self.cells[cause][at], self.cells[outcome][at], weights[at]
        self._refuse_few([*needed, *names], x, y)
        controls = self.features(names, at)
        terms = max(len(self.levels), 2) + (0 if fill else controls.linear.shape[1])
        require_rows(len(at), terms + SPARE_ROWS, f"a regression with {listed([*needed, *names])}", unit="complete row")
        unit = self.gap if self.levels else _spread(x)
        x = (x[:, None] == self.levels[1:]) * 1.0 if self.levels else (x[:, None] - x.mean()) / unit
        rows = Rows(at, x, y, unit, 1.0, controls, Weighting(*[weights / weights.mean()] * 2)).watching(y)
        if fill:
            return rows
        left, right = regress(np.column_stack([x[:, 0], rows.outcome]), controls.linear).residuals.T
        by, clusters, inflation = self._clusters(at, left * regress(right, left).residuals)
        weighting = rows.weighting._replace(clusters=clusters, inflation=inflation)
        return rows._replace(weighting=weighting, clustered_by=by, warnings=list(self._left_out(at, used, present)))

    def _most_rows(self, names: Sequence[str]) -> int:
        wide = {name: len(self.columns[name].levels) for name in names if self.columns[name].kind == "category"}
        if sum(wide.values()) > LEVEL_FEATURES:
            text = f"Adjusting takes a term for each of the {sum(wide.values()):,} categories of {listed(sorted(wide))}"
            raise InputError(f"{text}, and the limit is {LEVEL_FEATURES:,}. Merge some.")
        terms = sum(wide.get(name, _TERMS_PER_NUMBER) for name in (self.cause.name, *names))
        return max(EFFECT_CELLS // (terms * max(len(self.watched) // 4, 1)), FEWEST_EFFECT_ROWS)

    def _refuse_few(self, names: Sequence[str], x: Floats, y: Floats) -> None:
        """The noise of a value that a row or two hold cannot be judged, and the interval would leave it out."""
        counts = np.unique(x, return_counts=True)[1]
        lacks = (counts > 1).sum() < len(self.levels) or len(x) - counts.max(initial=0) < FEWEST_ROWS_PER_LEVEL
        if lacks or not np.ptp(y):
            text = f"Too few rows differ in the {'cause' if lacks else 'outcome'}, of the {len(x):,} that have"
            above = " and a weight above 0" * bool(self.options.weights)
            raise InputError(f"{text} a value in each of {listed(names)}{above}. Fill in any gaps, or add rows.")

    def _left_out(self, at: Indices, used: Mask, present: dict[str, Mask]) -> Iterator[Note]:
        for column, kept in ((self.cause, self.levels), (self.outcome, self.watched)):
            if kept and (rare := listed(level for k, level in enumerate(column.levels) if k not in kept)):
                text = f"Left out the categories of {column.name!r} with under {FEWEST_ROWS_PER_LEVEL} rows: {rare}."
                yield Note("rare-categories", text, [column.name])
        if len(at) < used.sum() or len(used) < self.table_rows:
            text = f"The estimate and its interval rest on a sample of {len(at):,} of the {self.table_rows:,} rows."
            yield Note("sampled", text, rows=len(at))
        if filled := [name for name in present if not present[name][used].all()]:
            text = f"Rows with a gap in {listed(filled)} were kept, and adjusted for the gap in place of the value."
            yield Note("filled-gaps", text, filled)
        if lacking := [name for name in present if name not in filled and not present[name].all()]:
            lost = len(used) - int(np.all([present[name] for name in lacking], axis=0).sum())
            text = f"Left out {lost:,} of {len(used):,} rows for gaps in {listed(lacking)}, assuming that the gaps "
            yield Note("incomplete-rows", f"{text}do not depend on the outcome.", lacking, rows=lost)

    def _clusters(self, at: Indices, scores: Floats) -> tuple[str | None, Indices | None, float]:
        """Units that were named or that matter; else spans of time, if the slope's `scores` are autocorrelated."""
        segments, inflation = segments_in_time(times := self.times(at), scores)
        if self.units and (self.units != self.time or segments is None):
            labels = np.unique(self.cells[self.units][at], return_inverse=True, equal_nan=False)[1]
            count, given = int(labels.max()) + 1, self.options.panel or self.options.cluster
            fix = "Adjust for that column instead."
            require_rows(count, FEWEST_UNITS if given else 0, f"an interval over {self.units!r}", fix, unit="unit")
            for level in self.levels if given else ():
                held = len(np.unique(labels[self.cells[self.cause.name][at] == level]))
                require_rows(held, 2, f"the level {self.cause.levels[level]!r} of the cause", "Add units.", "unit")
            alike = float(np.bincount(labels, scores) ** 2 @ (1 / (np.bincount(labels, scores**2) + 1e-300)))
            if given or count >= MANY_UNITS or chi_square_p(alike, count) < TIE_LEVEL:
                return self.units, labels, 1.0
        # A file that is sorted by the cause or the outcome is not in the order of time.
        steps = np.diff([self.cells[name][at[np.argsort(times)]] for name in self.options.question])
        fewer, more = np.sort([(steps > 0).sum(axis=1), (steps < 0).sum(axis=1)], axis=0)
        if segments is None or not (self.time or (self.options.cluster is None and (10 * fewer > more).all())):
            return None, None, 1.0
        return self.time or "the order of the file", segments, inflation


def _may_be_codes(values: Floats) -> bool:
    """Many round numbers, such as prices, are amounts even where rows that share one are alike."""
    return is_whole(values) and (len(values) <= EFFECT_LEVELS or bool((values % 10).any()))


def _spread(values: Floats) -> float:
    """The standard deviation, in units whose squares may leave the floats' range. 1 for a constant."""
    return float(span * (values / span).std()) if (span := np.ptp(values)) else 1.0
