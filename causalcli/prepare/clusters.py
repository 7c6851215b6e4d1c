"""Rows that are not independent because they are copies, or belong to one person, site or batch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import InputError, Note, listed
from causalcli.limits import JOIN_KEYS, PROBE_COLUMNS, PROBE_ROWS
from causalcli.table import Table

FEWEST_DISTINCT = 20
"""With fewer different values or rows than this, repeats are no surprise."""
NEARLY_ALL = 0.9
DESIGN_EFFECT = 1.1
"""Clusters that inflate the variance of no correlation by more than this are ignored."""
CLEAR = 3.5
"""In standard errors."""


@dataclass(frozen=True, eq=False)
class Clusters:
    """The unit that each row of a screened table belongs to."""

    columns: tuple[str, ...]
    """The one that names the units or, if none does, those that a join has repeated."""
    labels: Indices
    """Shape (rows,): from 0 to `count` - 1, whatever the order of the rows."""

    @classmethod
    def of(cls, columns: tuple[str, ...], cells: Floats | Indices) -> Self:
        """A row whose cell is missing is a unit of its own."""
        return cls(columns, np.unique(cells, return_inverse=True, equal_nan=False)[1])

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.labels)

    @property
    def count(self) -> int:
        return len(self.sizes)

    def note(self, done: str) -> Note:
        """`done` says what the command made of them, as in "the interval allows for that"."""
        text = (
            f"Rows that share {listed(self.columns, 3)} are not independent ({self.count:,} groups), so {done}. "
            "To take each row by itself, give --cluster ''."
        )
        return Note("clustered", text, self.columns, clusters=self.count)

    def design_effect(self, variables: Table) -> float:
        """Kish's 1 + (m - 1) ρa ρb for the two highest intraclass correlations, or 1 if none is clear."""
        if not 1 < self.count < variables.rows or len(variables.columns) < 2:
            return 1.0
        table = variables.select(variables.columns_by_content[:PROBE_COLUMNS])
        summary, (sums, sizes), start = table.summary, np.zeros((2, len(table.columns), self.count)), 0
        for batch in table.batches():
            labels, start = self.labels[start : start + len(batch)], start + len(batch)
            for k, cells in enumerate(((batch - summary.mean) / summary.sd).T):
                sums[k] += np.bincount(labels, np.nan_to_num(cells), self.count)
                sizes[k] += np.bincount(labels, ~np.isnan(cells), self.count)
        # The mean product of two standardized cells of one unit. By chance its variance is 2 / pairs.
        rows, pairs = summary.present, np.maximum((sizes * (sizes - 1)).sum(axis=1), 1)
        correlations = np.sort(((sums**2).sum(axis=1) - rows) / pairs + 1 / rows).clip(0, 1)
        if correlations[-1] < CLEAR * np.sqrt(2 / pairs.max()):
            return 1.0
        return float(1 + pairs.max() / rows.max() * correlations[-1] * correlations[-2])


def given_clusters(table: Table, name: str) -> Clusters:
    clusters = Clusters.of((name,), table.cells(name))
    if clusters.count < 2:
        raise InputError(f"--cluster {name!r} has one value, so it tells no units apart. Name another column.")
    return clusters


def found_clusters(candidates: Table, variables: Table) -> list[Clusters]:
    """Those candidates within whose values the variables are alike, the one that matters most first."""
    named = [Clusters.of((name,), candidates.cells(name)) for name in sorted(candidates.names)]
    effects = {each: each.design_effect(variables) for each in named}
    found = sorted((each for each in named if effects[each] > DESIGN_EFFECT), key=lambda each: -effects[each])
    return found or _joined(variables)


def _joined(variables: Table) -> list[Clusters]:
    """The units of a join that left no id: rows that share a fine measurement share others too, along no curve."""
    table = variables.select(variables.columns_by_content[:PROBE_COLUMNS])
    rows = table.sample(PROBE_ROWS)
    steps = np.diff(np.sort(rows, axis=0), axis=0)
    values, repeats = (steps > 0).sum(axis=0) + 1, (steps == 0).sum(axis=0)
    repeated = (values >= FEWEST_DISTINCT) & (repeats > (1 - NEARLY_ALL) * len(rows))
    for key in [k for k in np.argsort(-values, kind="stable") if repeated[k]][:JOIN_KEYS]:
        moves = np.abs(np.diff(rows[np.argsort(rows[:, key], kind="stable")], axis=0))
        # One repeat of each value, or a point mass would pass for a unit.
        same, new = moves[:, key] == 0, moves[:, key] > 0
        within, between = moves[1:][same[1:] & new[:-1]], moves[new]
        if len(within) < FEWEST_DISTINCT:
            continue
        changes = (within > 0).mean(axis=0) / np.maximum((between > 0).mean(axis=0), 1e-9)
        rough = ((between > table.summary.sd / 2).mean(axis=0) > 0.25) & (values >= FEWEST_DISTINCT / 2)
        # Two units may share a rounded value, so even a unit's own column changes now and then.
        least, second = np.sort(np.append(changes[rough], [1, 1]))[:2]
        if least < 1 - NEARLY_ALL or second < 0.4:
            shared = table.select(np.flatnonzero(changes <= 1.5 * least + 0.02).tolist())
            unknown = np.isnan(table.cells(table.names[key])) * np.argsort(table.rows_by_content)
            return [Clusters.of(tuple(sorted(shared.names)), row_hashes(shared) + unknown)]
    return []


def originals(table: Table) -> Mask | None:
    """The rows to keep if some are copies of others, and not alike by chance as rows of few values often are.

    They are copies if either half of the columns tells nearly all different rows apart, or if every row comes a
    multiple of some k times. A row that fills much of the table, as that of everyone who bought nothing, is no copy.
    """
    columns = table.columns_by_content
    halves = [row_hashes(table.select(columns[: len(columns) // 2]))]
    if _distinct(halves[0]) == table.rows:
        return None
    halves.append(row_hashes(table.select(columns[len(columns) // 2 :])))
    whole = halves[0] + 3 * halves[1]
    if not FEWEST_DISTINCT <= (distinct := _distinct(whole)) < table.rows:
        return None
    order = np.argsort(whole, kind="stable")
    starts = np.flatnonzero(np.append(True, np.diff(whole[order]) != 0))
    kept, counts = np.zeros(table.rows, dtype=bool), np.diff(starts, append=table.rows)
    if min(map(_distinct, halves)) >= NEARLY_ALL * distinct:
        kept[order] = np.repeat(counts > max(table.rows / FEWEST_DISTINCT, FEWEST_DISTINCT * np.median(counts)), counts)
        kept[order[starts]] = True
    else:
        kept[order[:: np.gcd.reduce(counts)]] = True
    return None if kept.all() else kept


def row_hashes(table: Table) -> Indices:
    """One for each row, equal where the rows are."""
    factors = np.random.default_rng(0).integers(2**62, size=len(table.columns)) * 2 + 1
    bits = ((batch + 0.0).view(np.int64) for batch in table.batches())
    return np.concatenate([np.einsum("ij,j->i", each ^ (each >> 32), factors) for each in bits])


def _distinct(hashes: Indices) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(hashes))))
