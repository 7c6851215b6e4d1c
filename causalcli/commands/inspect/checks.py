"""Whether a table holds time series, groups or a questionnaire, and whether it is linear and Gaussian."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from math import log, sqrt
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Mask
from causalcli.errors import InputError, Note, listed
from causalcli.limits import (
    DATASET_ROWS,
    INSPECT_CELLS,
    INSPECT_COLUMNS,
    INSPECT_CONTEXT_COLUMNS,
    INSPECT_CONTEXT_ROWS,
    INSPECT_CONTEXTS,
    INSPECT_CURVE_COLUMNS,
    INSPECT_CURVE_ROWS,
    INSPECT_HEAD_CELLS,
    INSPECT_ITEM_ROWS,
    INSPECT_ITEMS,
    INSPECT_LABELS,
    INSPECT_LEVELS,
    INSPECT_SERIES,
    INSPECT_STEPS,
    INSPECT_UNITS,
    SERIES_CELLS,
)
from causalcli.methods.latent.assignment import Assignment, assign, fit_links
from causalcli.methods.structure.scored import is_curved
from causalcli.options import Arranging, Contextual, Options, Selecting
from causalcli.prepare.prepared import prepare
from causalcli.prepare.questionnaire import Questionnaire, questionnaire_of, rating_values, stem
from causalcli.prepare.roles import block_columns, few_values, is_whole, name_words, naturally
from causalcli.prepare.series import series_of
from causalcli.stats.dataset import Dataset
from causalcli.stats.diagnostics import standardized
from causalcli.stats.groups import groups_of
from causalcli.stats.robust import beyond
from causalcli.stats.time.autocorrelation import autocorrelation
from causalcli.stats.time.deterministic import deterministic_terms
from causalcli.stats.time.series import Series
from causalcli.stats.time.var import lag_products
from causalcli.table import Table

FEWEST_STEPS, CONVINCING_STEPS = 20, 200
"""In under the latter, to find no autocorrelation is no sign that there is none."""
LAGS, BLOCK = 3, 30
NOTABLE = 0.15
"""A lagged correlation below this is no reason for a method of its own, however sure."""
LAGGED_SHARE = 2 / 3
"""Without times, a column's autocorrelation must reach this share of its largest squared correlation within a row."""

_STAMPED = "The rows are steps in time, whose order tells cause from effect."
_UNSTAMPED = "The rows follow one another as steps in time do. If they are only sorted, run `causalcli orient` instead."

# This matches a name's words, in lower case and joined by blanks.
_GROUPING = re.compile(
    r"(.* )?(?:(site|cent(?:re|er)|batch|cohort|wave|session|experiment|domain|env(?:ironment)?|context|regime)"
    r"|clinic|hospital|school|lab|plant|study|condition|country)( (?:id|no|number|code|name))?"
)

FEWEST_ITEMS = 6
SORTED_SHARE = 0.7
"""Of the items, that must measure one factor each before the factors are the better subject."""

FEW_ROWS = 100
_PREPARATION = ("dependent", "derived", "one-hot", "copies", "clustered", "wild-rows")


class Advice(NamedTuple):
    command: str
    options: Options
    why: str


class Check(NamedTuple):
    findings: tuple[Note, ...] = ()
    advice: Advice | None = None


def _some(names: Iterable[str]) -> str:
    """The first few for a message, with x2 before x10."""
    return listed(sorted(names, key=naturally), 5)


def _glimpse(table: Table, names: Iterable[str], rows: int) -> Table:
    """A sample of these columns, in this order, held in memory."""
    chosen = table.named(names)
    return Table.of(chosen.sample(rows), chosen.columns)


def check_time(table: Table, screened: Table) -> Check:
    head, times = _head(table), screened.names_of("time")
    try:
        return _check_series(table, *_read(head))
    except InputError as refusal:
        unusable = (Note("time", str(refusal), times),) if times else ()
    # The order of the file may still be that of time, unless the newest row is first.
    if not any(np.nansum(np.sign(np.diff(screened.cells(name)))) < 0 for name in times):
        with suppress(InputError):
            series = series_of(head.without(times), Arranging())
            findings, advice = _check_series(table, series, Selecting(exclude=times))
            return Check((*unusable, *findings), advice)
    return Check(unusable)


def as_series(table: Table, variables: Collection[str], asked: Collection[str | None]) -> Arranging | None:
    """The options with the times and units, if all variables are series and the past tells of the cause or outcome."""
    try:
        series, options = _read(_head(table))
    except InputError:
        return None
    ends = [k for k, name in enumerate(series.names) if name in asked]
    if "time" not in series.notes or len(ends) < 2 or set(variables).difference(series.names, [options.panel]):
        return None
    pair = _beginning(series.select(ends))
    is_series = len(pair.rows(LAGS)) >= FEWEST_STEPS and _predicted(pair).any()
    return Arranging(time=series.notes["time"], panel=options.panel) if is_series else None


def _read(head: Table) -> tuple[Series, Arranging]:
    """In the first way that works. If none does, the plainest way's refusal is raised."""
    refusals = []
    for options in _arrangements(head):
        try:
            series = series_of(head, options)
        except InputError as refusal:
            refusals.append(refusal)
            continue
        if options.long and np.isfinite(series.values).sum(axis=1).max() < 2:
            continue  # No time repeats, so the names are a variable.
        if "time" in series.notes or not options.keys:
            return series, options
    raise refusals[0]


def _head(table: Table) -> Table:
    rows = max(INSPECT_HEAD_CELLS // len(table.columns), 500)
    return table if table.rows <= rows else Table.of(table.rows_at(np.arange(rows)), table.columns)


def _arrangements(table: Table) -> Iterator[Arranging]:
    """One row a step; else, since times repeat, one row a unit or a reading, by each column that could name them."""
    yield Arranging()
    numbers = [k for k, column in enumerate(table.columns) if column.kind == "number"]
    worded = sorted(column.name for column in table.columns if column.kind == "category" and len(column.levels) > 1)
    few = few_values(table, numbers[:INSPECT_SERIES], min(INSPECT_UNITS, table.rows // 4))
    coded = sorted(table.names[k] for k, values in few.items() if len(values) > 1 and is_whole(values))
    labels = [*worded[:INSPECT_LABELS], *coded[:INSPECT_LABELS]]
    yield from (Arranging(panel=label) for label in labels)
    for name in worded[:INSPECT_LABELS]:
        for value in sorted((table.names[k] for k in numbers), key=lambda name: (name in coded, name))[:1]:
            yield Arranging(long=(name, value))
            yield from (Arranging(long=(name, value), panel=unit) for unit in labels if unit not in (name, value))


def _beginning(series: Series) -> Series:
    series, first = series.select(range(min(series.size, INSPECT_SERIES))), slice(INSPECT_STEPS)
    return replace(series, values=series.values[first], ticks=series.ticks[first], units=series.units[first])


def _check_series(table: Table, series: Series, options: Options) -> Check:
    series, time = _beginning(series), series.notes.get("time")
    if len(series.rows(LAGS)) < FEWEST_STEPS:
        too_few = f"Too few rows follow one another in {time!r} for lags."
        return Check((Note("time", too_few, [time]),) if time else ())
    findings, is_series = _by_stamps(series, time) if time else _by_order(series)
    if not is_series and not options.asked(["long"]):
        return Check(findings)
    findings += tuple(_drift(series))
    if table.rows * len(table.columns) > SERIES_CELLS:
        return Check((*findings, Note("time", "The table is too large for `granger`. Take a shorter span.")))
    return Check(findings, Advice("granger", options, _STAMPED if time else _UNSTAMPED))


def _by_stamps(series: Series, time: str) -> tuple[tuple[Note, ...], bool]:
    """What the past predicts, and whether to take them as a series."""
    order = f"In steps of {series.step} by {time!r}"
    order += f", within {series.notes['units']:,} units" if "units" in series.notes else ""
    if predicted := list(compress(series.names, _predicted(series))):
        return (Note("time", f"{order}, the past predicts {_some(predicted)}.", predicted),), True
    found = Note("time", f"{order}, no row clearly depends on those before.", [time])
    return (found,), len(series.rows(LAGS)) < CONVINCING_STEPS


def _by_order(series: Series) -> tuple[tuple[Note, ...], bool]:
    """By lag-1 autocorrelation. Rows without stamps may have been sorted, so a few columns do not decide."""
    # The settings of an experiment stay put for many rows.
    memory = autocorrelation(series.values.T) * ((np.abs(series.changes()) > 0).mean(axis=0) > 0.5)
    # Events in order are autocorrelated too, but their causes act within a row, where lags would miss them.
    values = standardized(series.values).values
    ties = (values.T @ values / len(values)) ** 2 * ~np.eye(series.size, dtype=bool)
    is_series = bool((memory > np.maximum(LAGGED_SHARE * ties.max(axis=0), NOTABLE)).sum() >= max(series.size / 2, 2))
    predicted = list(compress(series.names, memory > NOTABLE))
    hint = "" if is_series else " If the rows are steps in time, run `causalcli granger`."
    found = Note("time", f"In the order of the file, the past predicts {_some(predicted)}.{hint}", predicted)
    return (found,) if len(predicted) > 1 else (), is_series


def _predicted(series: Series) -> Mask:
    """The series with a lagged cross-correlation, within blocks so short that slow drift does not count."""
    blocks = np.cumsum(series.history % BLOCK == 0) - 1
    within = groups_of(blocks).centred(series.values.T).T
    rows, size = series.rows(LAGS), series.size
    products = lag_products(standardized(within).values, rows, LAGS)[0]
    scales = np.sqrt(products.diagonal() + 1e-9)
    correlations = products[:, :size] / scales[:size] / scales[:, None]
    # A block's mean takes its share out of every lag.
    lagged = correlations[size:] + np.tile(correlations[:size], (LAGS, 1)) * (blocks[-1] + 1) / len(blocks)
    found: Mask = np.abs(lagged).max(axis=0) > max(NOTABLE, sqrt((10 + 2 * log(lagged.size)) / len(rows)))
    return found


def _drift(series: Series) -> Iterator[Note]:
    deterministic = deterministic_terms(series)
    if names := list(compress(series.names, deterministic.unit_root)):
        yield Note("drift", f"{_some(names)} may drift (a unit root), which `granger` allows for.", names)
    elif deterministic.degree:
        yield Note("drift", "Some series follow a trend, which `granger` allows for.")
    if deterministic.periods:
        periods = ", ".join(f"{period:.4g}" for period in sorted(deterministic.periods)[:4])
        yield Note("cycles", f"Some series repeat every {periods} steps, which `granger` allows for.")


def check_groups(table: Table, screened: Table, rng: Generator) -> Check:
    """A category is a variable like any other, unless its name or the order of the file says that it made groups."""
    # Years of school and nights in hospital are amounts, and a file cut in two may well be sorted by its outcome.
    labels = {column.name for column in table.columns if column.kind == "category" and len(column.levels) > 2}
    matches = {name: _GROUPING.fullmatch(name_words(name)) for name in table.names}
    named = [name for name, match in matches.items() if match and (match[2] or match[3] or name in labels)]
    times = [column.name for column in screened.columns if column.kind == "time" and not column.problem]
    candidates = dict.fromkeys([*sorted(labels.intersection(block_columns(screened))), *sorted(named), *sorted(times)])
    for context in list(candidates)[:INSPECT_CONTEXTS]:
        from causalcli.prepare.context import Pooling, pool

        others = sorted(set(screened.names).difference(screened.names_of("time"), [context]))[:INSPECT_CONTEXT_COLUMNS]
        try:
            pooled = pool(_glimpse(table, [*others, context], INSPECT_CONTEXT_ROWS), Pooling(context=context), rng)
        except InputError:
            continue
        nodes = range(pooled.size) if context in times or pooled.context.has_domains else ()
        if not (differing := [pooled.names[node] for node in nodes if pooled.rows.fit(node, []).changes]):
            continue
        kind, verb = ("drift", "drift with") if context in times else ("groups", "differ between the groups of")
        message = f"The level or spread of {_some(differing)} seems to {verb} {context!r}."
        why = f"Pooling over {context!r} would link whatever changes with it. As a context, it tells directions."
        advice = Advice("orient", Contextual(context=context), why)
        return Check((Note(kind, message, [context, *differing]),), advice)
    return Check()


def check_items(table: Table, screened: Table, rng: Generator) -> Check:
    if not FEWEST_ITEMS <= len(screened.columns) <= INSPECT_ITEMS:
        return Check()
    table = _glimpse(table, sorted(screened.names), INSPECT_ITEM_ROWS)
    try:
        questionnaire = questionnaire_of(table)
    except InputError as refusal:
        alike = _on_one_scale(table)
        message = f"These look like the items of a questionnaire. {refusal}"
        return Check((Note("items", message, alike),) if len(alike) >= FEWEST_ITEMS else ())
    found = assign(questionnaire.items, rng)
    fewest = max(SORTED_SHARE * questionnaire.items.size, FEWEST_ITEMS)
    if found is None or len(found.kept) < fewest or not _convincing(table, questionnaire, found, rng):
        return Check()
    groups = [[questionnaire.names[item] for item in cluster] for cluster in found.clusters]
    findings = tuple(Note("items", f"{_some(names)} seem to measure one hidden factor.", names) for names in groups)
    # Two neighbours in a sparse graph can pass for a factor, and so can all that one strong cause drives.
    if sum(len(names) > 2 for names in groups) < 2:
        return Check(findings if len(groups) == 1 else ())
    why = f"The columns measure {len(groups)} hidden factors, and the causes lie among those, not among the items."
    return Check(findings, Advice("rank-factor", Selecting(), why))


def _convincing(table: Table, questionnaire: Questionnaire, found: Assignment, rng: Generator) -> bool:
    """Any related columns have rough factors. These must be written like items, or have a better BIC than a DAG."""
    kept = [questionnaire.names[item] for item in found.kept.tolist()]
    runs = [count for count in Counter(map(stem, kept)).values() if count > 1]  # Such as E1, E2 and N1, N2.
    is_numbered = len(runs) > 1 and sum(runs) >= SORTED_SHARE * len(kept)
    if is_numbered or len(set(kept).intersection(_on_one_scale(table))) >= SORTED_SHARE * len(table.columns):
        return True
    if len(kept) < len(table.columns):  # A table of unlike measurements has clusters too, but not only those.
        return False
    factors, penalty = found.fitted(questionnaire.items).fit, log(questionnaire.items.rows)
    links, edges = fit_links(questionnaire.items.select(found.kept), rng)
    # An edge was chosen among many, so it costs twice what a parameter does.
    return factors.chi_square - penalty * factors.df < links.chi_square - penalty * (links.df - edges)


def _on_one_scale(table: Table) -> list[str]:
    """The most columns that take the same three to eleven answers."""
    scales: dict[str, tuple[object, ...]] = {table.names[k]: tuple(v[:3]) for k, v in rating_values(table).items()}
    scales |= {column.name: column.levels for column in table.columns if column.levels}
    counts = Counter(scale for scale in scales.values() if 2 < len(scale) < 12)
    return [name for scale, _ in counts.most_common(1) for name in scales if scales[name] == scale]


def check_shapes(table: Table, usable: Table, rng: Generator, with_links: bool) -> list[Note]:
    """What a search would make of the rows and columns. Links are judged only if the rows are independent and alike."""
    narrow = sorted(column.name for column in usable.columns if len(column.levels) <= INSPECT_LEVELS)
    names = narrow[:INSPECT_COLUMNS] if len(narrow) > 1 else usable.names[:INSPECT_COLUMNS]
    rows = min(max(INSPECT_CELLS // len(names), 2 * len(names)), DATASET_ROWS)
    table = table.without(set(usable.names).difference(names))
    prepared = prepare(table if table.rows <= rows else _glimpse(table, table.names, rows), cluster=None)
    data, found = prepared.data, [n for n in prepared.warnings if n.code in _PREPARATION]
    found += _outliers(data)
    found += _links(data, rng) if with_links else ()
    if usable.rows < max(FEW_ROWS, 2 * len(usable.columns)):
        message = f"With {usable.rows:,} rows for {len(usable.columns):,} variables, only strong links will show."
        found.append(Note("few-rows", message))
    if rows < table.rows or len(names) < len(usable.columns):
        message = f"Dependence and outliers were checked on {data.table.rows:,} rows of {len(names):,} columns."
        found.append(Note("sampled", message))
    return found


def _outliers(data: Dataset) -> Iterator[Note]:
    if (fences := data.fences) is not None:
        counts = beyond(data.sample, fences).sum(axis=0)
        names = [data.table.names[k] for k in np.flatnonzero(counts).tolist()]
        text = f"{counts.sum():,} cell{'s lie' if counts.sum() > 1 else ' lies'} far from the rest of {_some(names)}."
        use = "The default search leaves such cells out or ranks them; an effect uses them, so correct any errors."
        yield Note("outliers", f"{text} {use}", names)


def _links(data: Dataset, rng: Generator) -> Iterator[Note]:
    names = data.table.names
    if odd := [names[k] for k in np.flatnonzero(data.non_gaussian & data.continuous).tolist()]:
        message = f"Not Gaussian: {_some(odd)}. The shape of the noise may tell directions that independence cannot."
        yield Note("non-gaussian", message, odd)
    # A curve needs both of its ends among the few columns that are searched.
    first = np.nan_to_num(np.abs(data.straight.features[:, data.coding.layout.starts]))
    ties = np.abs(np.corrcoef(first + 1e-9 * np.eye(*first.shape), rowvar=False) - np.eye(data.size))
    linked = np.argsort(-ties.max(axis=1), kind="stable")[:INSPECT_CURVE_COLUMNS]
    small = Dataset(_glimpse(data.table, sorted(names[k] for k in linked), INSPECT_CURVE_ROWS))
    if is_curved(small, rng):
        yield Note("curved", "Some links bend. The default search then fits curves; linear methods would err.")
    elif not odd and len(data.numbers) == data.size and data.continuous.all():
        message = "The columns look Gaussian and their links straight, so some directions may stay unknown."
        yield Note("linear-gaussian", message)
