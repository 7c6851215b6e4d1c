"""An effect in a graph without lags: a regression for each adjustment set that the graph calls for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from causalcli import progress
from causalcli.arrays import Floats, Indices, Mask
from causalcli.commands.effect import EffectOptions
from causalcli.commands.effect.plan import NO_EFFECT, answer, plan_of, points
from causalcli.commands.effect.results import Case, Effect, EffectPicture, overall
from causalcli.errors import InputError, Note, listed, refuse_unknown, require_rows
from causalcli.limits.effect import EFFECT_CELLS, EFFECT_DOTS, EFFECT_LEVELS, EFFECT_ROWS, FEWEST_EFFECT_ROWS
from causalcli.limits.functional import LEVEL_FEATURES
from causalcli.methods import effects
from causalcli.prepare.roles import distinct, reasons_to_set_aside
from causalcli.prepare.screening import Screened, coded, without_unused_levels
from causalcli.results import Graph
from causalcli.stats.basis import FEWEST_ROWS_PER_LEVEL
from causalcli.stats.regression import Estimates
from causalcli.table import Column, Table

SPARE_ROWS = 5
FEWEST_UNITS = 5
NO_OVERLAP, POOR_OVERLAP = 1e-4, 0.05
"""Shares of the cause's variance that the adjustment may leave."""
MOST_UNMATCHED = 0.1
_TERMS_PER_NUMBER = 20


def static_effect(table: Table, graph: Graph, options: EffectOptions) -> tuple[Effect, EffectPicture]:
    if options.long:
        raise InputError("--long is for time series, and the graph has no lags. Give one column for each variable.")
    usable, constant = _screened(table, graph, options)
    hidden = {node.id for node in graph.nodes}.difference(usable.names, constant)
    plan = plan_of(graph, *options.question, hidden, constant)
    sets = {
        branch.adjustment: tuple(plan.names[node] for node in branch.adjustment)
        for branch in plan.branches
        if branch.causal and branch.adjustment is not None
    }
    sample, fits = Sample.of(usable, options, list(sets.values())), {}
    for done, (nodes, names) in enumerate(sets.items()):
        progress.report("Estimating each case", done / len(sets))
        fits[nodes] = _by_outcome(sample, names)
    cases = [
        replace(
            NO_EFFECT if not branch.causal else Case() if branch.adjustment is None else fits[branch.adjustment].case,
            assuming=plan.assuming(branch),
        )
        for branch in plan.branches
    ]
    unbounded = plan.unbounded or next((fit.failure for fit in fits.values() if fit.failure), None)
    settings = {name: value for fit in fits.values() for name, value in fit.settings.items()}
    if outside := sorted(set(table.names).difference(plan.names, options.keys)):
        settings["not_in_graph"] = outside
    warnings = (*usable.warnings, *_absent(graph, hidden), *(w for fit in fits.values() for w in fit.warnings))
    result = replace(
        answer(options, cases, plan.open_edges, unbounded, sample.meaning),
        rows=min((fit.rows for fit in fits.values()), default=usable.rows),
        settings={"method": "adjustment", "graph": graph.kind, **settings},
        warnings=tuple(dict.fromkeys(warnings)),
    )
    return result, next((fit.picture for fit in fits.values()), EffectPicture())


def _screened(table: Table, graph: Graph, options: EffectOptions) -> tuple[Table, set[str]]:
    """The usable columns that the graph has, with any times and units, and the names of those that are constant."""
    asked, nodes = options.question, {node.id for node in graph.nodes if node.role != "latent"}
    if latent := [name for name in asked if name not in nodes]:
        raise InputError(f"The graph calls {listed(latent)} latent, so it is not the column. Ask about another node.")
    refuse_unknown(options.keys, table.names)
    table = without_unused_levels(table.only(nodes.union(options.keys, table.names_of("time"))).requesting(asked))
    reasons = reasons_to_set_aside(table)
    if table.rows > 1 and (unusable := [f"{name!r} ({reasons[name]})" for name in asked if name in reasons]):
        raise InputError(f"An effect cannot use {' or '.join(unusable)}. Choose other columns.")
    keys = {column.name: column for column in table.columns if column.name in set(options.keys) - nodes}
    table = Screened.of(table, keys).table
    if contexts := {node.id for node in graph.nodes if node.role == "context"}.intersection(table.names_of("number")):
        from causalcli.prepare.context import context_of

        table = coded(table, [name for name in sorted(contexts) if context_of(table, name)[0].has_domains])
    table = table.described(keys.get(column.name, column) for column in table.columns)
    return table, {name for name, reason in reasons.items() if reason == "constant"}


def _absent(graph: Graph, hidden: set[str]) -> Iterator[Note]:
    linked = {name for edge in graph.edges for name in (edge.source, edge.target)}
    if absent := sorted(node.id for node in graph.nodes if node.id in hidden & linked and node.role != "latent"):
        text = (
            f"The graph has {listed(absent)}, for which there is no usable column, so that counts as hidden. "
            "If it is the same in every row, as the column of --by is, remove it from the graph."
        )
        yield Note("node-without-column", text, absent)


@dataclass(frozen=True)
class Sample:
    """Columns by name, over rows that are shuffled by content and may have missing cells."""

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
    rare: Sequence[Note]
    """On the categories that were left out."""

    @classmethod
    def of(cls, table: Table, options: EffectOptions, sets: Sequence[Sequence[str]]) -> Self:
        columns = {column.name: column for column in table.columns}
        cause, outcome = (columns[name] for name in options.question)
        for role, column in (("cause", cause), ("outcome", outcome)):
            if column.kind == "category" and len(column.levels) > EFFECT_LEVELS:
                raise InputError(
                    f"The {role} {column.name!r} has {len(column.levels)} categories and the limit is {EFFECT_LEVELS}. "
                    "Merge some."
                )
        times = sorted(name for name, column in columns.items() if column.kind == "time" and not column.problem)
        time = options.time or next(iter(times), None)
        used = table.only({*options.question, *(name for names in sets for name in names), time, options.panel})
        if problems := [column.problem for column in used.columns if column.problem]:
            raise InputError(problems[0])
        most = min((_most_rows([cause, *(columns[name] for name in names)]) for names in sets), default=0)
        regressions = len(sets) * (len(outcome.levels) if outcome.unordered else 1)
        limit = max(most * 4 // max(regressions, 4), FEWEST_EFFECT_ROWS)
        cells = dict(zip(used.names, used.sample(limit).T, strict=True))
        levels, rare = _usable_levels("cause", cause, cells[cause.name]) if cause.kind == "category" else ((), [])
        watched, more = _usable_levels("outcome", outcome, cells[outcome.name]) if outcome.unordered else ((), [])
        time, panel = (name if name in cells else None for name in (time, options.panel))
        return cls(cause, outcome, columns, cells, levels, watched, time, panel, table.rows, rare + more)

    def with_category(self, code: str, adjusted: Sequence[str]) -> Self:
        """With a level for each value of this number, and as many rows as the regression then has room for."""
        missing = np.isnan(self.cells[code])
        values = np.unique(self.cells[code][~missing])
        columns = self.columns | {code: Column(code, "category", tuple(map(str, values.tolist())))}
        cells = self.cells | {code: np.where(missing, np.nan, np.searchsorted(values, self.cells[code]))}
        rows = _most_rows([self.cause, *(columns[name] for name in adjusted)])
        return replace(self, columns=columns, cells={name: column[:rows] for name, column in cells.items()})

    @property
    def meaning(self) -> str:
        cause, outcome = self.cause, self.outcome
        what = outcome.name
        if outcome.kind == "category":
            what = f"the chance that {outcome.name} is {outcome.levels[self.watched[0] if self.watched else 1]}"
        elif outcome.kind == "ordinal":
            what += ", in steps of its scale,"
        if self.levels:
            baseline, level = (cause.levels[k] for k in self.levels[:2])
            return f"The average change in {what} when {cause.name} is set to {level} instead of {baseline}."
        step = {"ordinal": "one step of its scale", "time": "1 (for a date, a second)"}.get(cause.kind, "1")
        return f"The average change in {what} when {cause.name} is raised by {step}."


def _most_rows(columns: Sequence[Column]) -> int:
    """For a regression on these columns."""
    wide = {column.name: len(column.levels) for column in columns if column.kind == "category"}
    if sum(wide.values()) > LEVEL_FEATURES:
        raise InputError(
            f"Adjusting takes a term for each of the {sum(wide.values()):,} categories of {listed(sorted(wide))}, "
            f"and the limit is {LEVEL_FEATURES:,}. Merge some."
        )
    terms = sum(len(column.levels) or _TERMS_PER_NUMBER for column in columns)
    return max(min(EFFECT_ROWS, EFFECT_CELLS // terms), FEWEST_EFFECT_ROWS)


def _usable_levels(role: str, column: Column, codes: Floats) -> tuple[tuple[int, ...], list[Note]]:
    """Those with enough rows, and a note on any others. Two stay in their order; of more, the commonest comes first."""
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=len(column.levels))
    order = np.argsort(-counts, kind="stable").tolist() if len(counts) > 2 else [0, 1]
    purpose = f"the second commonest category of the {role} {column.name!r}"
    require_rows(int(np.sort(counts)[-2]), FEWEST_ROWS_PER_LEVEL, purpose, "Add rows, or merge categories.")
    levels = tuple(level for level in order if counts[level] >= FEWEST_ROWS_PER_LEVEL)
    rare = listed(column.levels[level] for level in order if level not in levels)
    text = f"Left out the categories of {column.name!r} with under {FEWEST_ROWS_PER_LEVEL} rows: {rare}."
    return levels, [Note("rare-categories", text, [column.name])] if rare else []


@dataclass(frozen=True)
class _Adjusted:
    """What one adjustment set gives."""

    case: Case
    rows: int
    warnings: Sequence[Note]
    settings: dict[str, Any] = field(default_factory=dict)
    picture: EffectPicture = field(default_factory=EffectPicture)
    failure: Note | None = None
    """Why there is no estimate."""


def _by_outcome(sample: Sample, names: tuple[str, ...]) -> _Adjusted:
    """An outcome of several categories takes a regression for the chance of each."""
    if not sample.watched:
        return _adjusted(sample, names)
    outcome, cells, fits = sample.outcome, sample.cells[sample.outcome.name], {}
    for level in sample.watched:
        indicator = {outcome.name: np.where(np.isnan(cells), np.nan, cells == level)}
        fits[outcome.levels[level]] = _adjusted(replace(sample, cells=sample.cells | indicator), names)
    each = tuple(replace(point, at=level) for level, fit in fits.items() if (point := overall(fit.case)))
    commonest = next(iter(fits.values()))
    return replace(commonest, case=replace(commonest.case, chances=each or None))


def _adjusted(sample: Sample, names: tuple[str, ...]) -> _Adjusted:
    values = np.column_stack([sample.cells[name] for name in (sample.cause.name, sample.outcome.name, *names)])
    used = np.isnan(values).sum(axis=1) == 0
    if sample.levels:
        used &= np.isin(values[:, 0], sample.levels)
    x, y, others = values[used, 0], values[used, 1], values[used, 2:]
    _refuse_few(sample, names, x, len(names))
    # The cause as columns of unit scale: x, or the indicators of its levels.
    span = 1.0 if sample.levels else float(np.ptp(x))
    cause = (x[:, None] == sample.levels[1:]).astype(float) if sample.levels else (x[:, None] - x.min()) / span
    spread, discrete = cause.std(axis=0), bool(sample.levels) or len(distinct(x)) == 2
    cause, y = (cause - cause.mean(axis=0)) / spread, y - y.mean()

    smooth = effects.controls_of([sample.columns[name] for name in names], others)
    _refuse_few(sample, names, x, smooth.essential)
    average = effects.average_effect(cause, y, smooth, discrete)
    numbers = [k for k, name in enumerate(names) if sample.columns[name].kind != "category"]
    codes = (names[k] for k in numbers if effects.acts_as_code(others[:, k], average.fit.residuals))
    code = None if average.fit.is_exact else next(codes, None)
    # If the cause is the same for each value, the values cannot be adjusted for one by one. They are clusters.
    if code and not (refitted := _adjusted(sample.with_category(code, names), names)).failure:
        return refitted
    controls = effects.with_steps(smooth, others[:, [k for k in numbers if names[k] != code]], cause, y)
    warnings, (left, unmatched) = list(_left_out(sample, names)), effects.overlap(cause, controls)
    if left < NO_OVERLAP:
        text = f"The cause follows from {listed(names)}, so the data never shows it moving while they stay put."
        return _Adjusted(Case(adjustment=names), len(x), warnings, failure=Note("no-overlap", text, names))
    warnings += _poor_overlap(sample.cause.name, names, left, unmatched * discrete)
    clusters, settings = _clusters(sample, used, average.effects, code)
    if clusters is not None or controls is not smooth:
        average = effects.average_effect(cause, y, controls, discrete, clusters)

    places = [sample.cause.levels[k] for k in sample.levels[1:]] or [""]
    each = points(places, average.effects.combined(np.diag(1 / (span * spread))))
    levels = each if sample.levels and len(sample.cause.levels) > 2 else None
    case = Case(estimate=each[0].estimate, interval=each[0].interval, adjustment=names, levels=levels)
    varies, picture = average.varies, EffectPicture()
    if not discrete:
        curve = effects.dose_response(average)
        line, dots = points(x[curve.rows].tolist(), curve.heights), np.column_stack([x, curve.partial_residuals])
        varies, picture = curve.varies, EffectPicture(line, dots[:EFFECT_DOTS])
        if curve.is_nonlinear:
            text = f"The effect of {sample.cause.name!r} bends, so the estimate is only an average slope."
            warnings.append(Note("nonlinear-effect", text, [sample.cause.name]))
            case = replace(case, curve=line)
    return _Adjusted(case, len(x), warnings, settings | ({"varies": True} if varies else {}), picture)


def _refuse_few(sample: Sample, names: tuple[str, ...], x: Floats, controls: int) -> None:
    columns = listed((sample.cause.name, sample.outcome.name, *names))
    terms = 1 + max(len(sample.levels) - 1, 1) + controls
    require_rows(len(x), terms + SPARE_ROWS, f"a regression with {columns}", unit="complete row")
    counts = np.unique(x, return_counts=True)[1]
    # The noise of a value that a row or two hold cannot be judged, and the interval would leave it out.
    if (counts > 1).sum() < len(sample.levels) or len(x) - counts.max() < FEWEST_ROWS_PER_LEVEL:
        raise InputError(
            f"In the rows that have a value in each of {columns}, the cause lacks the values to be compared: "
            f"each needs about {FEWEST_ROWS_PER_LEVEL} rows. Fill in any gaps, or add rows."
        )


def _left_out(sample: Sample, names: tuple[str, ...]) -> Iterator[Note]:
    """Of the rows that a regression does not use."""
    yield from sample.rare
    if (rows := len(sample.cells[sample.cause.name])) < sample.table_rows:
        text = f"The estimate and its interval rest on a sample of {rows:,} of the {sample.table_rows:,} rows."
        yield Note("sampled", text, rows=rows)
    missing = {name: np.isnan(sample.cells[name]) for name in (sample.cause.name, sample.outcome.name, *names)}
    if columns := [name for name in missing if missing[name].any()]:
        lost = int(np.any(list(missing.values()), axis=0).sum())
        text = (
            f"Left out {lost:,} of {rows:,} rows for gaps in {listed(columns)}, "
            "assuming that the gaps do not depend on the outcome."
        )
        yield Note("incomplete-rows", text, columns, rows=lost)


def _poor_overlap(cause: str, names: tuple[str, ...], left: float, unmatched: float) -> Iterator[Note]:
    if left < POOR_OVERLAP:
        text = f"Adjusting for {listed(names)} leaves only {left:.1%} of the variance of {cause!r}"
    elif unmatched > MOST_UNMATCHED:
        text = f"For {unmatched:.0%} of the rows, hardly any that are alike in {listed(names)} have another value of "
        text += repr(cause)
    else:
        return
    yield Note("poor-overlap", f"{text}, so the estimate leans on the form of the regression.", [cause, *names])


def _clusters(sample: Sample, used: Mask, found: Estimates, code: str | None) -> tuple[Indices | None, dict[str, Any]]:
    """The units of a panel, the values of a code or, if errors are autocorrelated, segments of time."""
    if by := sample.panel or code:
        values, clusters = np.unique(np.nan_to_num(sample.cells[by][used], nan=np.inf), return_inverse=True)
        if sample.panel and len(values) < FEWEST_UNITS:
            raise InputError(
                f"An interval over units needs {FEWEST_UNITS} of them, and --panel {by!r} has {len(values)}. "
                "Leave --panel out, and draw that column in the graph as a cause."
            )
        return clusters, {"clustered_by": by}
    segments = effects.segments_in_time(sample.cells[sample.time][used], found) if sample.time else None
    return segments, {} if segments is None else {"clustered_by": sample.time}
