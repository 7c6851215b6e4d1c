"""The column that `--context` names, and the rows on which mechanisms that change along it are fitted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import InputError, Note, counted, listed, refuse_unknown, require_rows
from causalcli.graph.constraints import Constraints
from causalcli.limits import CONTEXT_CELLS, CONTEXT_DOMAINS, CONTEXT_ROWS, CONTEXT_VARIABLES
from causalcli.methods.changing import serial
from causalcli.methods.changing.design import ROWS_PER_SEGMENT, SLOW_BLOCKS, Segments
from causalcli.methods.changing.experiments import Experiments
from causalcli.methods.changing.regression import ContextRows
from causalcli.methods.changing.steps import Steps, steps_in_time
from causalcli.options import Clustered, Fitting, GivenGraph, Targeted, graph_file
from causalcli.prepare.clusters import Clusters
from causalcli.prepare.prepared import Prepared, given_links, prepare
from causalcli.prepare.roles import sorted_cells
from causalcli.prepare.screening import Screened, refuse_categories
from causalcli.results import OTHERS, Graph, Knowledge
from causalcli.stats.basis import Coding, Layout, with_nonlinear_terms
from causalcli.stats.dataset import BASIS_BY_WIDTH, Dataset
from causalcli.stats.diagnostics import has_point_mass, standardized
from causalcli.stats.groups import groups_of
from causalcli.stats.robust import outliers
from causalcli.stats.time.series import Series
from causalcli.table import Column, Table, Value

FEWEST_PER_DOMAIN = 5
USUAL_PER_DOMAIN = 10
"""Numbers that come this often, on average, name domains."""
FEWEST_ROWS = 30
FEWEST_UNCONTROLLED = 5
"""So many experiments can serve as each other's controls."""
STRAY_SHARE = 0.1
LARGE_CLUSTER = 10
OUTLIER_CUTOFF = 8.0
"""In robust standard deviations."""
STUCK_ROWS, STUCK_SHARE = 30, 0.02
LIVELY_VALUES, LIVELY_SHARE = 30, 0.6
RUN_ROWS = 12
JITTER = 0.05


@dataclass(frozen=True)
class Context:
    column: Column
    has_domains: bool

    @property
    def name(self) -> str:
        return self.column.name

    def segments(self, cells: Floats, series: Floats, steps: Steps | None = None) -> Segments:
        """In time, they follow the `steps`, and the cycles and change points of `series` (n, p) without memory."""
        if self.has_domains:
            return Segments.of_domains(cells)
        cycles = serial.cycles_in(cells, series)
        known: list[int] = np.searchsorted(cells, steps.firsts).tolist() if steps else []
        jumps = {*known, *serial.marginal_change_points(cells, series, cycles, known)} - {0}
        return Segments.in_time(cells, sorted(jumps), cycles)

    def steps(self, features: Floats, layout: Layout, size: int, cells: Floats, stride: int = 1) -> Steps | None:
        """Between all domains, or wherever in time one of the first `size` variables steps that is no category."""
        if self.has_domains:
            return Steps.of(features, Segments.of_domains(cells), cells, stride)
        return steps_in_time(features, [own[0] for own in layout.features[:size] if len(own) == 1], cells, stride)

    def values(self, cells: Floats) -> list[Value]:
        """As the user would write them."""
        return [self.column.value(cell) for cell in cells.tolist()]


def context_of(table: Table, name: str) -> tuple[Context, Table]:
    """The context, and the table without the rows that it cannot place."""
    refuse_unknown([name], table.names, "--context")
    position = table.names.index(name)
    column, cells = table.columns[position], sorted_cells(table, position)
    values, counts = np.unique(cells, return_counts=True)
    _refuse_unusable(column, values)
    often = len(values) <= CONTEXT_DOMAINS and len(cells) >= USUAL_PER_DOMAIN * len(values)
    often = often and bool(np.median(counts) >= FEWEST_PER_DOMAIN)
    if not often:
        _refuse_strays(column)
    context = Context(column, column.kind == "category" or (often and column.kind != "time"))
    warnings = []
    if empty := table.rows - len(cells):
        text = f"Left out {empty:,} of {table.rows:,} rows, in which the context {name!r} is empty."
        warnings.append(Note("empty-context", text, [name], rows=empty))
    enough = counts >= (FEWEST_PER_DOMAIN if context.has_domains else 0)
    if not enough.all():
        small = listed(map(str, context.values(values[~enough])))
        text = f"Left out the domains of {name!r} with under {FEWEST_PER_DOMAIN} rows: {small}."
        warnings.append(Note("small-domains", text, [name]))
    rows = int(counts[enough].sum())
    _check_domains(context, int(enough.sum()))
    require_rows(rows, FEWEST_ROWS, f"a change along {name!r}")
    if rows < table.rows:
        table = table.transformed(partial(_placed, position, values[enough]), rows)
    return context, table.described(warnings=warnings)


def _refuse_unusable(column: Column, values: Floats) -> None:
    if column.problem:
        raise InputError(column.problem)
    if column.kind == "text":
        raise InputError(f"The context {column.name!r} is free text. Name a column of times, or of a few domains.")
    if len(values) < 2:
        state = f"is {column.value(float(values[0]))!r} in every row" if len(values) else "is empty"
        raise InputError(
            f"The context {column.name!r} {state}, so nothing can change with it. "
            "Name a column of times or domains, or leave --context out."
        )


def _refuse_strays(column: Column) -> None:
    """One word among times makes text of them all."""
    strays = [level for level in column.levels if not level.lstrip("+-.")[:1].isdigit()]
    if not column.declared and 0 < len(strays) <= STRAY_SHARE * len(column.levels):
        raise InputError(
            f"The context {column.name!r} holds numbers or dates, but also {listed(strays)}. "
            "Correct that, declare it with --missing, or name the column in --categorical."
        )


def _check_domains(context: Context, values: int) -> None:
    if values < 2:
        raise InputError(
            f"The context {context.name!r} needs two domains of {FEWEST_PER_DOMAIN} rows or more, and has {values}. "
            "Merge its values, or write them as numbers or dates if they are times."
        )
    if context.has_domains and values > CONTEXT_DOMAINS:
        raise InputError(
            f"The context {context.name!r} has {values:,} domains and the limit is {CONTEXT_DOMAINS}. "
            "Merge some, or write them as numbers or dates if they are times."
        )


def _placed(position: int, values: Floats, batch: Floats) -> Floats:
    return batch[np.isin(batch[:, position], values)]


@dataclass(frozen=True, kw_only=True)
class Pooled(Prepared):
    """Prepared over the variables and, last, the context. Its rows are sorted by context, and count as independent."""

    context: Context
    rows: ContextRows
    units: Floats
    """The size of each variable's feature in the variable's own units, or NaN where it has no such size."""

    @property
    def size(self) -> int:
        """The number of variables, which is also the number of the context."""
        return self.rows.size


class Pooling(Fitting, Clustered, Targeted):
    graph: GivenGraph = graph_file("The links.")


def pool(table: Table, options: Pooling, rng: Generator) -> Pooled:
    assert options.context is not None
    context, table = context_of(table, options.context)
    screened = Screened.of(table, [context.name], cluster=options.cluster)
    if options.cluster is None and context.has_domains and (unit := _nested_unit(screened.table, context)):
        screened = replace(screened, table=screened.table.without(unit.columns), groupings=(unit,))
    prepared = _variables(screened.table, context)
    columns, names = prepared.data.table.columns, [*prepared.names, context.name]
    values, cells, clusters, stride = _in_order(screened, prepared, context)
    continuous, numbers = prepared.data.continuous.copy(), prepared.data.numbers
    values[:, numbers], stuck = _jittered(values[:, numbers], rng)
    continuous[numbers] |= stuck
    segments = context.segments(cells, values)
    blanked = _blank_outliers(values, prepared.data.continuous, segments)
    units = np.where([column.kind != "category" for column in columns], standardized(values).sd, np.nan)
    heights = _heights(values, segments) / units
    features, layout = features_of(values, columns)
    straight, firsts, steps, pasts = sum(layout.widths[: layout.size]), layout.starts[: layout.size], None, None
    if stride:
        # A gauge that is seldom refreshed, or coarsely rounded, has no noise to speak of from one row to the next.
        continuous &= (values[stride:] != values[:-stride]).mean(axis=0) > LIVELY_SHARE
        if steps := context.steps(features, layout, layout.size, cells, stride):
            features, scales = steps.removed(features), steps.scales[firsts, 0]
            units, heights = units * scales, heights / scales
        pasts = np.nan_to_num(np.roll(features[firsts], stride, axis=1))
        features, kept = serial.prewhitened(features, straight, segments, cells, stride)
        features, pasts, values, cells = features[:, kept], pasts[:, kept], values[kept], cells[kept]
        values[:, numbers] = features[layout.starts[numbers]].T
        segments = context.segments(cells, values, steps)
        # What is new in a row is uncorrelated with the past, but its size need not be.
        clusters = np.arange(len(cells)) // (RUN_ROWS * stride)
    unused = set(table.names).union(table.left_out).difference(names)
    notes = {"domains": context.has_domains and len(segments), "outliers": blanked, "prewhitened": bool(stride)}
    constraints, warnings, inflation = _constraints(options, names, unused), prepared.warnings, 1.0
    if screened.clusters is not None and screened.clusters.columns[0] not in (names if stride else ()):
        warnings += (screened.clusters.note("links and changes were judged with that in mind"),)
        inflation = (
            1.0 if clusters is None or stride else round(screened.clusters.design_effect(prepared.data.table), 1)
        )
    may_change = ~constraints.forbidden[-1, :-1]
    rows = ContextRows(features, layout, cells, segments, continuous, may_change, options.alpha, inflation)
    return Pooled(
        data=Dataset(Table.of(np.column_stack([values, cells]), (*columns, context.column))),
        as_filed=tuple(dict.fromkeys([*(name for name in table.names if name not in unused), *names])),
        constraints=constraints,
        links=None if options.graph is None else given_links(options.graph, names, unused),
        notes={**prepared.notes, "context": context.name, **{key: note for key, note in notes.items() if note}},
        warnings=warnings,
        apart=None if prepared.apart is None else np.pad(prepared.apart, (0, 1)),
        table=screened.table,
        context=context,
        rows=replace(rows, clusters=clusters, steps=steps, pasts=pasts, heights=heights),
        units=units,
    )


def experiments_of(table: Table, options: Pooling) -> tuple[Prepared, Experiments, list[str]]:
    """The variables, their rows by condition, and the name of each condition."""
    assert options.context is not None
    assert options.targets is not None
    refuse_unknown([options.context], table.names, "--context")
    column, stated = table.columns[table.names.index(options.context)], options.targets
    refuse_unknown(
        chain(*stated.values()), [name for name in (*table.names, *table.left_out) if name != column.name], "--targets"
    )
    if empty := int(np.isnan(table.cells(column.name)).sum()):
        raise InputError(f"{column.name!r} is empty in {counted(empty, 'row')}. Give each row its condition.")
    screened = Screened.of(table, [column.name]).table
    variables = replace(screened.without([column.name]), left_out=(*screened.left_out, column.name))
    prepared = _prepared(variables, options.knowledge, options.graph)
    refuse_categories(prepared.data.table, "--targets", "Leave them out with --exclude")
    rows = _with_columns(prepared.data.table, screened.only([column.name]).values()).sample(_most_rows(screened, 4))
    rows = rows[rows[:, -1].argsort(kind="stable")]
    conditions = groups_of(rows[:, -1])
    labels = [str(column.value(cell)) for cell in rows[conditions.starts, -1].tolist()]
    # A dose of 1 may be written 1.0, and JSON's keys are text.
    stated = {**{key.removesuffix(".0"): names for key, names in stated.items()}, **stated}
    if unlisted := [label for label in labels if label not in stated]:
        raise InputError(f"--targets does not say what {listed(unlisted)} acted on. List each, with [] for a control.")
    controls = np.array([not stated[label] for label in labels])
    if controls.all() or (not controls.any() and len(labels) < FEWEST_UNCONTROLLED):
        lacking = "an experiment, which has targets" if controls.all() else "a control, which has the targets []"
        raise InputError(
            f"Among the conditions of {column.name!r}, --targets needs {lacking}. Add one, or leave it out."
        )
    targets = np.array([np.isin(prepared.names, stated[label]) for label in labels])
    return prepared, Experiments(rows[:, :-1].T.copy(), conditions, targets, controls), labels


def _heights(values: Floats, segments: Segments) -> Floats:
    """The least distance from zero of each column's level, (p,)."""
    means = np.abs(segments.means(values.T))
    heights: Floats = np.where(segments.sums(1.0 - np.isnan(values.T)) > 0, means, np.inf).min(axis=1)
    return heights


def _lagged_cells(series: Series, context: Context, lags: int, most: int | None = None) -> tuple[Floats, Floats]:
    """Sorted by context: the series at each lag, (n, lag * p + series), in at `most` so many cells, and the context."""
    assert series.context is not None
    steps = series.rows(lags)
    steps = steps[~np.isnan(series.context[steps])]
    require_rows(len(steps), FEWEST_ROWS, f"a change over {counted(lags, 'lag')}", "Use fewer --lags.", "step")
    steps = steps[np.lexsort((series.units[steps], series.context[steps]))]
    steps = steps[:: -(-len(steps) * series.size * (lags + 1) // most)] if most else steps
    _refuse_unusable(context.column, np.unique(series.context[steps]))
    return series.lagged(lags, steps).reshape(len(steps), -1), series.context[steps]


def linear_lagged_rows(series: Series, context: Context, lags: int) -> ContextRows:
    """A vector autoregression whose equations may change. Of its variables, only the first p have mechanisms."""
    scaled = series.holding(np.where(np.isnan(series.values), np.nan, standardized(series.values).values))
    values, cells = _lagged_cells(scaled, context, lags)
    segments = Segments.of_domains(cells) if context.has_domains else Segments.in_time(cells)
    present = np.arange(values.shape[1]) < series.size
    return ContextRows(values.T.copy(), Layout.straight([1] * len(present)), cells, segments, present, present)


def lagged_rows(series: Series, context: Context, lags: int, alpha: float | None, rng: Generator) -> ContextRows:
    """As `linear_lagged_rows`, with nonlinear terms, steps at change points, and no outliers."""
    values, cells = _lagged_cells(series, context, lags, CONTEXT_CELLS)
    columns = series.columns * (lags + 1)
    numbers = [column.kind != "category" for column in columns]
    values[:, numbers] = _jittered(values[:, numbers], rng)[0]
    segments = context.segments(cells, serial.lag_residuals(values, cells, series.size))
    continuous = np.array([not has_point_mass(column) for column in values.T])
    _blank_outliers(values, continuous, segments)
    features, layout = features_of(values, columns)
    heights, firsts = _heights(values, segments) / standardized(values).sd, layout.starts[: layout.size]
    if steps := context.steps(features, layout, series.size, cells):
        features, heights = steps.removed(features), heights / steps.scales[firsts, 0]
        segments = context.segments(cells, serial.lag_residuals(features[firsts].T, cells, series.size), steps)
    present = np.arange(len(columns)) < series.size
    rows = ContextRows(features, layout, cells, segments, continuous, present, alpha)
    return replace(rows, steps=steps, heights=heights, period=series.size)


def _variables(screened: Table, context: Context) -> Prepared:
    """The variables alone, without those that only restate the context."""
    restating = _restating(screened, context)
    others = screened.without({context.name, *restating})
    times = [column.name for column in others.columns if column.kind == "time" and not column.requested]
    kept = others.without(times)
    if len(kept.columns) < 2:
        raise InputError(
            f"At least two columns that vary beside the context {context.name!r} are needed, and the table has "
            f"{listed(kept.names) or 'none'}. Add or choose other columns."
        )
    if len(kept.columns) > CONTEXT_VARIABLES:
        raise InputError(
            f"--context takes up to {CONTEXT_VARIABLES:,} columns, and the table has {len(kept.columns):,}. "
            "Choose some with --columns."
        )
    aside = {f"fixed by {context.name!r}": restating, "time": times}
    warnings = [
        Note("set-aside", f"Set aside {listed(sorted(own))} ({why}).", own) for why, own in aside.items() if own
    ]
    return _prepared(kept.described(warnings=warnings))


def _prepared(variables: Table, knowledge: Knowledge | None = None, graph: Graph | None = None) -> Prepared:
    """Without the warnings that a second screening repeats, or that the context answers."""
    prepared = prepare(variables, knowledge, graph, searching=True)
    own = (note for note in prepared.warnings if getattr(note, "code", "") not in ("autocorrelated", "blocks"))
    return replace(prepared, warnings=tuple(dict.fromkeys(own)))


def _restating(screened: Table, context: Context) -> list[str]:
    """The columns that are constant within each domain, or that count the time in other units."""
    values, position = screened.sample(_most_rows(screened)), screened.names.index(context.name)
    values = values[np.argsort(values[:, position])]
    if context.has_domains:
        starts = Segments.of_domains(values[:, position]).starts
        fixed = np.all(~(np.fmax.reduceat(values, starts) > np.fmin.reduceat(values, starts)), axis=0)
    else:
        z = standardized(values)[0]
        fixed = np.abs(z[:, position] @ z) > (1 - 1e-9) * len(z)
    return [screened.names[k] for k in np.flatnonzero(fixed) if k != position]


def _nested_unit(screened: Table, context: Context) -> Clusters | None:
    """The coarsest category with several levels to a domain and each in one only, as firms in treatment groups."""
    cells = screened.cells(context.name)
    for column in sorted(screened.columns, key=lambda column: len(column.levels)):
        if column.kind == "category" and not column.declared and len(column.levels) > 2 * len(np.unique(cells)):
            pairs = screened.cells(column.name) + 1j * cells
            if len(np.unique(pairs[~np.isnan(pairs)])) == len(column.levels):
                return Clusters.of((column.name,), pairs.real)
    return None


def _most_rows(table: Table, times: int = 1) -> int:
    return times * int(np.clip(CONTEXT_CELLS // len(table.columns), *CONTEXT_ROWS))


def _in_order(screened: Screened, prepared: Prepared, context: Context) -> tuple[Floats, Floats, Indices | None, int]:
    """The variables (n, p) and the context, sorted by context; any clusters; and the stride at which rows repeat.

    Rows of one context follow any time column, or else the file. If that shows no autocorrelation they are
    shuffled by content, so that the order of the file changes nothing.
    """
    times = [name for name in screened.table.names_of("time") if name not in (*prepared.names, context.name)]
    keys = screened.table.named([*times[:1], context.name]).values()
    size, most = len(prepared.names), _most_rows(screened.table)
    width = size + keys.shape[1]
    keys = keys if screened.clusters is None else np.column_stack([keys, screened.clusters.labels])
    table = _with_columns(prepared.data.table, keys)
    shuffled = table.sample(most)
    in_file = table.values() if table.rows <= most else shuffled.copy()
    in_file = in_file[np.lexsort(in_file[:, size:width].T)]
    shuffled = shuffled[shuffled[:, width - 1].argsort(kind="stable")]
    cells, numbers = shuffled[:, width - 1], prepared.data.numbers
    stride = serial.serial_stride(in_file[:, :size], cells, not context.has_domains)
    # Gauges that are seldom refreshed look like the units of a join.
    if screened.clusters is not None and not (stride and screened.clusters.columns[0] in prepared.names):
        blocks = Segments.of_domains(cells) if context.has_domains else Segments.in_time(cells).coarse(SLOW_BLOCKS)
        labels = shuffled[:, -1].astype(np.intp)
        parts = np.unique(labels * len(blocks) + np.repeat(range(len(blocks)), blocks.counts), return_inverse=True)[1]
        count = len(np.unique(labels))
        if parts.max() + 1 >= count * max(len(blocks) / 2, 1.5) and len(cells) >= LARGE_CLUSTER * count:
            # Large units that are seen throughout get fixed effects. Any others count for what they are worth.
            for rows in (in_file, shuffled):
                rows[:, numbers] = _within_units(rows[:, numbers], rows[:, -1])
        elif parts.max() < len(cells) / 2:
            return shuffled[:, :size], cells, parts, 0
    return (in_file if stride else shuffled)[:, :size], cells, None, stride


def _with_columns(table: Table, more: Floats) -> Table:
    def batches() -> Iterator[Floats]:
        start = 0
        for batch in table.batches():
            yield np.hstack([batch, more[start : (start := start + len(batch))]])

    return Table((*table.columns, *(Column(f"\0{k}") for k in range(more.shape[1]))), table.rows, batches)


def _within_units(values: Floats, labels: Floats) -> Floats:
    """With each unit's mean replaced by that of all rows. Shapes: (n, p), (n,) -> (n, p)."""
    order = labels.argsort(kind="stable")
    within: Floats = groups_of(labels[order]).centred(values[order].T).T[order.argsort()] + standardized(values).mean
    return within


def features_of(values: Floats, columns: Sequence[Column]) -> tuple[Floats, Layout]:
    """Shapes: (n, p) -> (features, n)."""
    coding = Coding.fit(columns, values)
    numbers = [k for k, column in enumerate(columns) if column.kind != "category"]
    widths = next((widths for most, widths in BASIS_BY_WIDTH if len(numbers) <= most), ())
    features, layout = with_nonlinear_terms(coding.encode(values), coding.layout, numbers, widths)
    return np.ascontiguousarray(features.T), layout


def _jittered(values: Floats, rng: Generator) -> tuple[Floats, Mask]:
    """The cells (n, p) with a slight noise wherever a lively column is stuck, and the columns (p,) that are.

    Rows without any noise have no likelihood, and would favour whichever causes suit the other rows.
    """
    values, found = values.copy(), np.zeros(values.shape[1], dtype=bool)
    for k, column in enumerate(values.T):
        lengths = groups_of(column).counts
        stuck = np.repeat(lengths >= max(STUCK_ROWS, len(column) * STUCK_SHARE), lengths)
        rest = column[~stuck]
        lively = stuck.any() and len(np.unique(rest)) >= LIVELY_VALUES and np.median(lengths) == 1
        if lively and not has_point_mass(rest):
            column[stuck] += JITTER * np.nanstd(rest) * rng.standard_normal(stuck.sum())
            found[k] = True
    return values, found


def _blank_outliers(values: Floats, judged: Mask, segments: Segments) -> int:
    """Makes the outliers in the `judged` columns of (n, p) missing, and counts them.

    Each segment has its own median and scale, since a whole segment that is far off is a change.
    """
    groups = segments.coarse(len(values) // ROWS_PER_SEGMENT) if segments.cycles else segments
    found = np.zeros(values.shape, dtype=bool)
    suspects = np.abs(standardized(groups.centred(values.T).T)[0]).max(axis=0) > 6
    for k in np.flatnonzero(suspects & judged):
        away = values[:, k] - groups.per_row(groups.medians(values[:, k]))
        scales = groups.per_row(np.fmax(groups.medians(np.abs(away)), np.nanmedian(np.abs(away))))
        found[:, [k]] = outliers((away / np.where(scales > 0, scales, np.nan))[:, None], cutoff=OUTLIER_CUTOFF)
    values[found] = np.nan
    return int(found.sum())


def _constraints(options: Pooling, names: list[str], unused: set[str]) -> Constraints:
    known = Constraints.of(options.knowledge, names, unused)
    if known.required[:, -1].any():
        raise InputError(
            f"The knowledge requires an edge into the context {names[-1]!r}, which has no causes. Remove it."
        )
    if (said := options.knowledge) is not None:
        # What comes first, or was randomized, may still change. Only knowledge that names the context denies that.
        orders = tuple(tuple(tuple(set(tier) - {OTHERS}) for tier in tiers) for tiers in (said.tiers, *said.orders))
        named = Constraints.of(replace(said, tiers=(), orders=orders, randomized=()), names, unused)
        known.forbidden[-1], known.not_ancestor[-1] = named.forbidden[-1], named.not_ancestor[-1]
    known.forbidden[:-1, -1] = True
    return known
