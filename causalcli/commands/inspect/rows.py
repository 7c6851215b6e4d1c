"""Whether the rows are steps in time, and how they must be read to be so."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import compress
from math import log, sqrt

import numpy as np

from causalcli.arrays import Mask
from causalcli.commands.inspect.checks import Advice, Check, finding, list_option, option, some
from causalcli.commands.inspect.results import Finding
from causalcli.errors import InputError
from causalcli.options import Arranging
from causalcli.prepare import series as timeline
from causalcli.prepare.roles import few_values, is_whole
from causalcli.stats.diagnostics import standardized
from causalcli.stats.groups import groups_of
from causalcli.stats.time.autocorrelation import autocorrelation
from causalcli.stats.time.deterministic import deterministic_terms
from causalcli.stats.time.series import Series
from causalcli.stats.time.var import lag_products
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
    try:
        series, options = _read(head)
    except InputError as refusal:
        return _in_file_order(table, head, screened, str(refusal))
    return _judged(table, series, _options(options))


def as_series(table: Table, variables: Collection[str], asked: Collection[str | None]) -> Arranging | None:
    """The settings with the times and units, if all variables are series and the past tells of the cause or outcome."""
    try:
        series, options = _read(_head(table))
    except InputError:
        return None
    ends = [k for k, name in enumerate(series.names) if name in asked]
    if "time" not in series.notes or len(ends) < 2 or set(variables).difference(series.names, [options.panel]):
        return None
    pair = _beginning(series.select(ends))
    remembers = len(pair.rows(LAGS)) >= FEWEST_STEPS and _following(pair).any()
    return Arranging(time=series.notes["time"], panel=options.panel) if remembers else None


def _read(head: Table) -> tuple[Series, Arranging]:
    """In the first way that works. If none does, the plainest way's refusal is raised."""
    refusals = []
    for options in _readings(head):
        try:
            series = timeline.series_of(head, options)
        except InputError as refusal:
            refusals.append(refusal)
            continue
        if options.long and np.isfinite(series.values).sum(axis=1).max() < 2:
            continue  # No time repeats, so the names are a variable.
        if "time" in series.notes or not options.keys:
            return series, options
    raise refusals[0]


def _in_file_order(table: Table, head: Table, screened: Table, refusal: str) -> Check:
    """The times are of no use, but the order of the file may still be theirs."""
    times = screened.names_of("time")
    unusable = (finding("time", times, refusal),) if times else ()
    try:
        series = timeline.series_of(head.without(times), Arranging())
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


def _readings(table: Table) -> Iterator[Arranging]:
    """One row a step; else, since times repeat, one row a unit or a reading, by each column that could name them."""
    yield Arranging()
    numbers = [k for k, column in enumerate(table.columns) if column.kind == "number"]
    worded = sorted(column.name for column in table.columns if column.kind == "category" and len(column.levels) > 1)
    few = few_values(table, numbers[:MOST_SERIES], min(MOST_UNITS, table.rows // 4))
    coded = sorted(table.names[k] for k, values in few.items() if len(values) > 1 and is_whole(values))
    labels = [*worded[:MOST_LABELS], *coded[:MOST_LABELS]]
    yield from (Arranging(panel=label) for label in labels)
    for name in worded[:MOST_LABELS]:
        for value in sorted((table.names[k] for k in numbers), key=lambda name: (name in coded, name))[:1]:
            yield Arranging(long=(name, value))
            yield from (Arranging(long=(name, value), panel=unit) for unit in labels if unit not in (name, value))


def _options(options: Arranging) -> tuple[str, ...]:
    panel = option("--panel", options.panel) if options.panel else ()
    return panel + (list_option("--long", options.long) if options.long else ())


def _beginning(series: Series) -> Series:
    series, first = series.select(range(min(series.size, MOST_SERIES))), slice(MOST_STEPS)
    return replace(series, values=series.values[first], ticks=series.ticks[first], units=series.units[first])


def _judged(table: Table, series: Series, options: tuple[str, ...]) -> Check:
    series, time = _beginning(series), series.notes.get("time")
    if len(series.rows(LAGS)) < FEWEST_STEPS:
        too_few = f"Too few rows follow one another in {time!r} for lags."
        return Check((finding("time", [time], too_few),) if time else ())
    findings, is_series = _by_stamps(series, time) if time else _by_order(series)
    if not is_series and "--long" not in options:
        return Check(findings)
    findings += tuple(_drift(series))
    if table.rows * len(table.columns) > timeline.MOST_CELLS:
        return Check((*findings, finding("time", (), "The table is too large for `granger`. Take a shorter span.")))
    return Check(findings, Advice("granger", options, _STAMPED if time else _UNSTAMPED))


def _by_stamps(series: Series, time: str) -> tuple[tuple[Finding, ...], bool]:
    """What the rows recall, and whether to take them as a series."""
    order = f"In steps of {series.step} by {time!r}"
    order += f", within {series.notes['units']:,} units" if "units" in series.notes else ""
    if following := list(compress(series.names, _following(series))):
        return (finding("time", following, f"{order}, the past predicts {some(following)}."),), True
    found = finding("time", [time], f"{order}, no row clearly depends on those before.")
    return (found,), len(series.rows(LAGS)) < CONVINCING_STEPS


def _by_order(series: Series) -> tuple[tuple[Finding, ...], bool]:
    """Rows without stamps may have been sorted, or laid out by a design, so a few columns do not decide."""
    following = list(compress(series.names, _carrying(series)))
    is_series = bool(_ruled_by_memory(series).sum() >= max(series.size / 2, 2))
    hint = "" if is_series else " If the rows are steps in time, run `causalcli granger`."
    found = finding("time", following, f"In the order of the file, the past predicts {some(following)}.{hint}")
    return (found,) if len(following) > 1 else (), is_series


def _following(series: Series) -> Mask:
    """The series that go with anyone's recent past, within blocks so short that slow drift does not count."""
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


def _carrying(series: Series) -> Mask:
    """The series that repeat their own last value. Neither blocks nor drift count, since any file may have those."""
    # The settings of an experiment stay put for many rows.
    moving = (np.abs(series.changes()) > 0).mean(axis=0) > 0.5
    found: Mask = moving & (autocorrelation(series.values.T) > NOTABLE)
    return found


def _ruled_by_memory(series: Series) -> Mask:
    """Events in order have some memory too, but their causes act within a row, where lags would miss them."""
    values = standardized(series.values).values
    ties = (values.T @ values / len(values)) ** 2
    np.fill_diagonal(ties, 0)
    found: Mask = _carrying(series) & (autocorrelation(series.values.T) > MEMORY_SHARE * ties.max(axis=0))
    return found


def _drift(series: Series) -> Iterator[Finding]:
    deterministic = deterministic_terms(series)
    if unit_root := list(compress(series.names, deterministic.unit_root)):
        yield finding("drift", unit_root, f"{some(unit_root)} may drift (a unit root), which `granger` allows for.")
    elif deterministic.degree:
        yield finding("drift", (), "Some series follow a trend, which `granger` allows for.")
    if deterministic.periods:
        periods = ", ".join(f"{period:.4g}" for period in sorted(deterministic.periods)[:4])
        yield finding("cycles", (), f"Some series repeat every {periods} steps, which `granger` allows for.")
