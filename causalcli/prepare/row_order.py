"""Whether the rows of a screened table follow one another in time, by a column of times or by the order of the file."""

from collections.abc import Sequence

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import Note
from causalcli.limits import DRIFT_COLUMNS, DRIFT_ROWS
from causalcli.prepare.clusters import Clusters
from causalcli.prepare.roles import SHORTEST_BLOCK, unit_of_panel
from causalcli.prepare.screening import Screened
from causalcli.stats.dependence import Dependence, depend_on_neighbours, means
from causalcli.stats.diagnostics import standardized
from causalcli.table import Table

ONE_WAY = 0.7
"""A column of few values with this share of its moves one way is sorted within the blocks of another."""


def dependence_of(
    screened: Screened, variables: Table, as_filed: bool, keys: Sequence[str] = ()
) -> tuple[Dependence | None, list[Note]]:
    """How the rows depend on one another, if they do, and what is done about it.

    `keys` are the time, after the column of a panel's units if there is one. By default each time is tried, and then,
    with `as_filed`, the order of the file.
    """
    table, groupings = screened.table, [each.labels for each in screened.groupings]
    notes = [each.note("the groups' own levels were allowed for") for each in screened.groupings]
    times = [name for name in table.names_of("time") if name not in variables.names]
    named = [each.labels for each in screened.groupings if each.columns[0] not in times]
    units = max(named, key=np.max, default=np.zeros(table.rows, dtype=np.intp))
    for *panel, time in [keys] if keys else ([*unit_of_panel(table, time), time] for time in times):
        series = Clusters.of((), table.cells(panel[0])).labels if panel else units
        order, cells = _shuffled(variables), table.cells(time)
        order = order[np.lexsort((cells[order], series[order]))]
        if _is_serial(variables, found := Dependence(order, groupings, series, cells), by_file=False):
            text = (
                f"Rows close in {time!r} are alike, so trends, cycles and memory were taken out, and links are those "
                "within one step. For delayed effects, run `causalcli granger`."
            )
            return found, [*notes, Note("autocorrelated", text, [*panel, time])]
    found = Dependence(np.argsort(units, kind="stable"), groupings, units)
    if as_filed and not times and _is_serial(variables, found, by_file=True):
        text = (
            "Neighbouring rows are alike, so the order of the file was taken for time, and trends, cycles and memory "
            "were taken out. For delayed effects, run `causalcli granger`. To ignore the order, give --cluster ''."
        )
        return found, [*notes, Note("autocorrelated-as-filed", text)]
    return (Dependence(_shuffled(variables), groupings) if groupings else None), notes


def _shuffled(table: Table) -> Indices:
    """Row numbers in an order that owes nothing to the file's."""
    return np.random.default_rng(0).permutation(table.rows_by_content)


def _is_serial(variables: Table, dependence: Dependence, by_file: bool) -> bool:
    """A long table is judged twice: on its first stretch, which shows quick memory, and on a sample, for drift."""
    assert dependence.series is not None
    table = variables.select(range(min(len(variables.columns), DRIFT_COLUMNS)))
    stretch = Dependence(dependence.order[:DRIFT_ROWS], dependence.groupings)
    if by_file:
        rows, series = variables.rows_at(stretch.order), stretch.labels(dependence.series)
        keys, fine = _sort_keys(rows, series)
        if keys.any() or variables.left_out:
            # Sorting by a column, perhaps one that was not read, gives the others a drift along it, but no memory.
            free = ~keys & np.array([not column.unordered for column in variables.columns])
            return fine + _with_memory(rows[:, free], series) >= 2
    for part in [stretch, dependence.thinned(DRIFT_ROWS)][: 1 + (table.rows > DRIFT_ROWS)]:
        values = standardized(table.rows_at(part.order))[0]
        for labels in map(part.labels, [*dependence.groupings, dependence.series]):
            values = np.round(values - means(values, labels)[labels], 9)
        if depend_on_neighbours(values):
            return True
    return False


def _sort_keys(rows: Floats, series: Indices) -> tuple[Mask, bool]:
    """The columns that the rows (n, p) of each series are sorted by, and whether one of them has many values."""
    steps = np.diff(rows, axis=0)[np.diff(series) == 0]
    up, down = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    values = 1 + (np.diff(np.sort(rows, axis=0), axis=0) > 0).sum(axis=0)
    coarse, monotone = SHORTEST_BLOCK * values <= len(rows), (np.minimum(up, down) == 0) & (up + down > 0)
    keys: Mask = coarse & (monotone | ((up + down > 0) & (up + down < 2 * values)))
    # Ranks rise with the key. Any other column that does is a running total.
    fine, even = monotone & ~coarse, (steps == steps[:1]).sum(axis=0) > ONE_WAY * len(steps)
    keys[np.flatnonzero(fine & ~even)[:1]] = keys[fine & even] = True
    if keys.any():
        keys |= coarse & ((np.maximum(up, down) >= ONE_WAY * (up + down)) | (2 * (up + down) <= len(steps)))
    return keys, bool(fine.any())


def _with_memory(rows: Floats, series: Indices) -> int:
    """How many columns move further in two steps than in one, by a sign test. A drift in noise or a jump does not."""
    near, far = (np.abs(rows[2:] - rows[start : start + len(rows) - 2])[series[2:] == series[:-2]] for start in (1, 0))
    further = np.sign(np.nan_to_num(far - near))
    return int(np.count_nonzero(further.sum(axis=0) > 4 * np.sqrt(np.abs(further).sum(axis=0))))
