"""The column that `--context` names, and the rows on which mechanisms that change along it are fitted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.errors import InputError, Note, counted, listed, refuse_unknown, require_rows
from causalcli.graph.constraints import Constraints
from causalcli.limits.changing import CONTEXT_CELLS, CONTEXT_DOMAINS, CONTEXT_ROWS, CONTEXT_VARIABLES
from causalcli.methods.changing import serial
from causalcli.methods.changing.design import ROWS_PER_SEGMENT, Segments
from causalcli.methods.changing.regression import ContextRows
from causalcli.options import Contextual, Fitting, GivenGraph, graph_file
from causalcli.prepare.prepared import Prepared, given_links, prepare
from causalcli.prepare.roles import sorted_cells
from causalcli.prepare.screening import Screened
from causalcli.stats.basis import Coding, Layout, normal_scores, with_nonlinear_terms
from causalcli.stats.dataset import BASIS_BY_WIDTH, Dataset
from causalcli.stats.diagnostics import has_point_mass, skewness_and_kurtosis, standardized
from causalcli.stats.groups import groups_of
from causalcli.stats.robust import outliers
from causalcli.stats.time.series import Series
from causalcli.table import Column, Table, Value

FEWEST_PER_DOMAIN = 5
USUAL_PER_DOMAIN = 10
"""Numbers that come this often, on average, name domains."""
FEWEST_ROWS = 30
STRAY_SHARE = 0.1
STEADY_ROWS, FEWEST_STEADY = 2000, 300
OUTLIER_CUTOFF = 8.0
"""In robust standard deviations."""
LONG_TAIL_SKEWNESS = 2.5
STUCK_ROWS, STUCK_SHARE = 30, 0.02
LIVELY_VALUES = 30
JITTER = 0.05


@dataclass(frozen=True)
class Context:
    column: Column
    has_domains: bool

    @property
    def name(self) -> str:
        return self.column.name

    def segments(self, cells: Floats, series: Floats) -> Segments:
        """In time, they follow the cycles and change points of the `series` (n, p), which are not autocorrelated."""
        if self.has_domains:
            return Segments.of_domains(cells)
        cycles = serial.cycles_in(cells, series)
        return Segments.in_time(cells, serial.marginal_change_points(cells, series, cycles), cycles)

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


class Pooling(Fitting, Contextual):
    graph: GivenGraph = graph_file("The links.")


def pool(table: Table, options: Pooling, rng: Generator) -> Pooled:
    assert options.context is not None
    context, table = context_of(table, options.context)
    screened = Screened.of(table, [context.name]).table
    prepared = _variables(screened, context)
    columns, names = prepared.data.table.columns, [*prepared.names, context.name]
    values, cells, stride = _in_order(screened, prepared, context)
    continuous, numbers = prepared.data.continuous.copy(), prepared.data.numbers
    values[:, numbers], stuck = _jittered(values[:, numbers], rng)
    continuous[numbers] |= stuck
    segments = context.segments(cells, values)
    ranked = _better_as_ranks(prepared.data, values, segments, rng)
    own_scale = np.isin(np.arange(len(columns)), np.setdiff1d(numbers, ranked))
    blanked = _blank_outliers(values, prepared.data.continuous & own_scale, segments)
    units = np.where(own_scale, np.nanstd(values, axis=0), np.nan)
    features, layout = features_of(values, columns, ranked)
    if stride:
        features, kept = serial.prewhitened(features, sum(layout.widths[: layout.size]), segments, cells, stride)
        features, values, cells = features[:, kept], values[kept], cells[kept]
        values[:, numbers] = features[layout.starts[numbers]].T
        segments = context.segments(cells, values)
    unused = set(table.names).union(table.left_out).difference(names)
    notes = {
        "context": context.name,
        "domains": context.has_domains and len(segments),
        "ranked": [names[k] for k in ranked],
        "outliers": blanked,
        "prewhitened": bool(stride),
    }
    constraints = _constraints(options, names, unused)
    return Pooled(
        data=Dataset(Table.of(np.column_stack([values, cells]), (*columns, context.column))),
        as_filed=tuple(name for name in table.names if name not in unused),
        constraints=constraints,
        links=None if options.graph is None else given_links(options.graph, names, unused),
        notes={**prepared.notes, **{key: note for key, note in notes.items() if note}},
        warnings=prepared.warnings,
        apart=None if prepared.apart is None else np.pad(prepared.apart, (0, 1)),
        table=screened,
        context=context,
        rows=ContextRows(features, layout, cells, segments, continuous, ~constraints.forbidden[-1, :-1], options.alpha),
        units=units,
    )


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
    present = np.arange(len(columns)) < series.size
    return ContextRows(*features_of(values, columns), cells, segments, continuous, present, alpha)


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
    prepared = prepare(kept.described(warnings=warnings))
    return replace(prepared, warnings=tuple(dict.fromkeys(prepared.warnings)))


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


def _most_rows(table: Table) -> int:
    return int(np.clip(CONTEXT_CELLS // len(table.columns), *CONTEXT_ROWS))


def _in_order(screened: Table, prepared: Prepared, context: Context) -> tuple[Floats, Floats, int]:
    """The variables (n, p) and the context (n,), sorted by context, and the stride at which rows repeat each other.

    Rows of one context follow any time column, or else the file. If that shows no autocorrelation they are
    shuffled by content, so that the order of the file changes nothing.
    """
    times = [name for name in screened.names_of("time") if name not in (*prepared.names, context.name)]
    table = screened.named([*prepared.names, *times[:1], context.name])
    size, most = len(prepared.names), _most_rows(screened)
    shuffled = table.sample(most)
    cells = table.values() if table.rows <= most else shuffled
    cells = cells[np.lexsort(cells[:, size:].T)]
    stride = serial.serial_stride(cells[:, :size][:, prepared.data.continuous], cells[:, -1], not context.has_domains)
    if not stride:
        cells = shuffled[np.argsort(shuffled[:, -1], kind="stable")]
    return cells[:, :size], cells[:, -1], stride


def features_of(values: Floats, columns: Sequence[Column], ranked: Collection[int] = ()) -> tuple[Floats, Layout]:
    """Shapes: (n, p) -> (features, n). The `ranked` numbers are read as normal scores."""
    coding = Coding.fit(columns, values)
    straight = coding.encode(values)
    for k in ranked:
        straight[:, coding.layout.starts[k]] = normal_scores(values[:, k])
    numbers = [k for k, column in enumerate(columns) if column.kind != "category"]
    widths = next((widths for most, widths in BASIS_BY_WIDTH if len(numbers) <= most), ())
    features, layout = with_nonlinear_terms(straight, coding.layout, numbers, widths)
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


def _better_as_ranks(data: Dataset, values: Floats, segments: Segments, rng: Generator) -> tuple[int, ...]:
    """A long tail may be that of the noise or that of the scale, which the steady search tells from one block."""
    blocks = segments.coarse(serial.SLOW_BLOCKS)
    centred = blocks.centred(values[:, data.continuous].T)
    scaled = centred / blocks.per_row(np.sqrt(blocks.means(centred**2)) + 1e-300)
    if not np.any(np.abs(skewness_and_kurtosis(scaled.T)[0]) > LONG_TAIL_SKEWNESS):
        return ()
    from causalcli.methods.structure.scored import best_dag

    blocks = segments.coarse(len(values) // STEADY_ROWS)
    largest = int(blocks.counts.argmax())
    steady = values[blocks.starts[largest] :][: blocks.counts[largest]]
    if len(steady) < FEWEST_STEADY or not (np.fmax.reduce(steady) > np.fmin.reduce(steady)).all():
        steady = values
    return best_dag(Dataset(Table.of(steady, data.table.columns)), None, rng).rescaled


def _constraints(options: Pooling, names: list[str], unused: set[str]) -> Constraints:
    known = Constraints.of(options.knowledge, names, unused)
    if known.required[:, -1].any():
        raise InputError(
            f"The knowledge requires an edge into the context {names[-1]!r}, which has no causes. Remove it."
        )
    into_context: Mask = np.zeros_like(known.forbidden)
    into_context[:-1, -1] = True
    return replace(known, forbidden=known.forbidden | into_context)
