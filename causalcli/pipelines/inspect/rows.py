"""Whether the rows are steps in time, and how they must be read to be so."""

from collections.abc import Iterator
from dataclasses import replace
from math import log, sqrt

import numpy as np

from causalcli.arrays import Mask
from causalcli.errors import InputError, listed
from causalcli.pipelines import timeline
from causalcli.pipelines.inspect.advice import Advice, Check, finding, list_option, option
from causalcli.pipelines.screening.tallies import few_values, is_whole
from causalcli.reports.inspect import Finding
from causalcli.settings import Settings
from causalcli.stats.baseline import baseline_of
from causalcli.stats.serial import carry_over
from causalcli.stats.series import Series, standardized
from causalcli.stats.var import lag_products
from causalcli.table import Table

MOST_CELLS = 2_000_000
"""A longer table is judged on its first rows."""
MOST_SERIES, MOST_STEPS, FEWEST_STEPS = 100, 10_000, 20
MOST_UNITS, MOST_LABELS = 2000, 3
CONVINCING_STEPS = 200
"""In fewer, to find no memory is no sign that there is none."""
LAGS, BLOCK = 3, 30
NOTABLE = 0.15
"""A lagged correlation below this is no reason for a method of its own, however sure."""
MEMORY_SHARE = 2 / 3
"""Without times, a column's memory must reach this share of what the closest column tells of it within a row."""

_STAMPED = "The rows are steps in time, whose order tells cause from effect."
_UNSTAMPED = "The rows follow one another as steps in time do. If they are only sorted, run `causalcli orient` instead."


def check_time(table: Table, screened: Table) -> Check:
    head = _head(table)
    refusals = []
    for settings in _readings(head):
        try:
            series = timeline.series_of(head, settings)
        except InputError as refusal:
            refusals.append(str(refusal))
            continue
        if settings.long and np.isfinite(series.values).sum(axis=1).max() < 2:
            continue  # No time repeats, so the names are a variable.
        if "time" in series.notes or not settings.keys:
            return _judged(table, series, _options(settings))
    # The times are of no use. The order of the file may still be theirs.
    times = sorted(column.name for column in screened.columns if column.kind == "time")
    unusable = (finding("time", times, refusals[0]),) if times else ()
    try:
        series = timeline.series_of(head.select([k for k, n in enumerate(head.names) if n not in times]), Settings())
    except InputError:
        return Check(unusable)
    in_order = _judged(table, series, list_option("--exclude", times) if times else ())
    return replace(in_order, findings=(*unusable, *in_order.findings))


def _head(table: Table) -> Table:
    rows, batches = max(MOST_CELLS // len(table.columns), 500), []
    if table.rows <= rows:
        return table
    for batch in table.batches():
        batches.append(batch)
        if sum(map(len, batches)) >= rows:
            break
    return Table.of(np.concatenate(batches)[:rows], table.columns)


def _readings(table: Table) -> Iterator[Settings]:
    """One row a step; else, since times repeat, one row a unit or a reading, by each column that could name them."""
    yield Settings()
    numbers = [k for k, column in enumerate(table.columns) if column.kind == "number"]
    worded = sorted(column.name for column in table.columns if column.kind == "category" and len(column.levels) > 1)
    few = few_values(table, numbers[:MOST_SERIES], min(MOST_UNITS, table.rows // 4))
    coded = sorted(table.names[k] for k, values in few.items() if len(values) > 1 and is_whole(values))
    labels = [*worded[:MOST_LABELS], *coded[:MOST_LABELS]]
    yield from (Settings(panel=label) for label in labels)
    for name in worded[:MOST_LABELS]:
        for value in sorted((table.names[k] for k in numbers), key=lambda name: (name in coded, name))[:1]:
            yield Settings(long=(name, value))
            yield from (Settings(long=(name, value), panel=unit) for unit in labels if unit not in (name, value))


def _options(settings: Settings) -> tuple[str, ...]:
    panel = option("--panel", settings.panel) if settings.panel else ()
    return panel + (list_option("--long", settings.long) if settings.long else ())


def _judged(table: Table, series: Series, options: tuple[str, ...]) -> Check:
    time = series.notes.get("time")
    series = series.select(range(min(series.size, MOST_SERIES)))
    first = slice(MOST_STEPS)
    series = replace(series, values=series.values[first], ticks=series.ticks[first], units=series.units[first])
    if (steps := len(series.rows(LAGS))) < FEWEST_STEPS:
        return Check(
            (finding("time", [time], f"Too few rows follow one another in {time!r} for lags."),) if time else ()
        )
    following = [series.names[k] for k in np.flatnonzero(_following(series) if time else _carrying(series)).tolist()]
    order = f"In steps of {series.step} by {time!r}" if time else "In the order of the file"
    order += f", within {series.notes['units']:,} units" if "units" in series.notes else ""
    if following:
        findings = [finding("time", following, f"{order}, the past tells of {listed(following, 5)}.")]
    else:
        findings = [finding("time", [time], f"{order}, no row clearly depends on those before.")] if time else []
    # Rows without stamps may have been sorted, or laid out by a design, so a few columns do not decide.
    needed = int(steps >= CONVINCING_STEPS) if time else max(series.size / 2, 2)
    if (len(following) if time else _ruled_by_memory(series).sum()) < needed and "--long" not in options:
        if not time and len(following) > 1:
            hint = f"{findings[0].message} If the rows are steps in time, run `causalcli granger`."
            return Check((replace(findings[0], message=hint),))
        return Check(tuple(findings) if time else ())
    findings += _drift(series)
    if table.rows * len(table.columns) > timeline.MOST_CELLS:
        return Check((*findings, finding("time", (), "The table is too large for `granger`. Take a shorter span.")))
    return Check(tuple(findings), Advice("granger", options, _STAMPED if time else _UNSTAMPED))


def _following(series: Series) -> Mask:
    """The series that go with anyone's recent past, within blocks so short that slow drift does not count."""
    blocks = np.cumsum(series.history % BLOCK == 0) - 1
    within = series.values - replace(series, units=blocks).unit_means(series.values)[blocks]
    rows, size = series.rows(LAGS), series.size
    products = lag_products(np.nan_to_num(standardized(within)[0]), rows, LAGS)[0]
    scales = np.sqrt(products.diagonal() + 1e-9)
    correlations = products[:, :size] / scales[:size] / scales[:, None]
    # A block's mean takes its share out of every lag.
    lagged = correlations[size:] + np.tile(correlations[:size], (LAGS, 1)) * (blocks[-1] + 1) / len(blocks)
    found: Mask = np.abs(lagged).max(axis=0) > max(NOTABLE, sqrt((10 + 2 * log(lagged.size)) / len(rows)))
    return found


def _carrying(series: Series) -> Mask:
    """The series that repeat their own last value. Neither blocks nor drift count, since any file may have those."""
    # The settings of an experiment stay put for many rows.
    moving = (np.abs(series.changes()) > 0).mean(axis=0) > 0.5
    found: Mask = moving & (carry_over(series.values.T) > NOTABLE)
    return found


def _ruled_by_memory(series: Series) -> Mask:
    """Events in order have some memory too, but their causes act within a row, where lags would miss them."""
    values = np.nan_to_num(standardized(series.values)[0])
    ties = (values.T @ values / len(values)) ** 2
    np.fill_diagonal(ties, 0)
    found: Mask = _carrying(series) & (carry_over(series.values.T) > MEMORY_SHARE * ties.max(axis=0))
    return found


def _drift(series: Series) -> Iterator[Finding]:
    baseline = baseline_of(series)
    if drifting := [series.names[k] for k in np.flatnonzero(baseline.drifting).tolist()]:
        yield finding("drift", drifting, f"{listed(drifting, 5)} may drift (a unit root), which `granger` allows for.")
    elif baseline.degree:
        yield finding("drift", (), "Some series follow a trend, which `granger` allows for.")
    if baseline.periods:
        periods = ", ".join(f"{period:.4g}" for period in sorted(baseline.periods)[:4])
        yield finding("cycles", (), f"Some series repeat every {periods} steps, which `granger` allows for.")
