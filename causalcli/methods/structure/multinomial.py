"""The penalized multinomial likelihood, for tables in which every column is a category."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats, Indices
from causalcli.limits import (
    BIT_COUNT_CELLS,
    COUNTED_CELLS,
    SCOUTED_ROWS,
    STRUCTURAL_EM_ROUNDS,
    STRUCTURAL_EM_SWEEPS,
)
from causalcli.search.stepwise import select_parents
from causalcli.stats.counts import Counts
from causalcli.stats.distributions import chi_square_quantile
from causalcli.stats.interfaces import Family
from causalcli.stats.scores import GaussianScore

PER_PARAMETER = 2.0
LEAST_PER_PARAMETER = 1.3
"""In thinly filled tables, chance alone gains up to about this much per parameter."""
SCOUTING_LEVEL = 0.01
LEAST_MAIN_EFFECT = 0.25
"""The share of a parent's penalty that its main effect must gain, for its interactions to be counted."""
SCREENED_CANDIDATES = 8
"""About how many columns a screen lets through."""


def completed(counts: Counts, learn: Callable[[Counts], Sequence[Sequence[int]]]) -> Counts:
    """Structural EM with a stochastic E step: the same rows, in another order, with their missing cells drawn.

    `learn` gives each column's parents in a complete table. It is right if the cells are missing at random.
    """
    rng = np.random.default_rng(0)
    codes = np.ascontiguousarray(counts.codes[:, counts.rows_by_content()])
    missing = {k: np.flatnonzero(codes[k] == counts.levels[k]) for k in counts.by_name if counts.has_missing[k]}
    for k, rows in missing.items():
        codes[k, rows] = rng.choice(np.delete(codes[k], rows), len(rows))
    for done in range(STRUCTURAL_EM_ROUNDS):
        progress.report("Filling gaps", done / STRUCTURAL_EM_ROUNDS)
        # Each `replace` forgets what was cached about the codes before they last changed.
        parents = learn(replace(counts, codes=codes))
        families = [[*parents[k], k] for k in counts.by_name]
        for _ in range(STRUCTURAL_EM_SWEEPS):
            for k, rows in missing.items():
                _redraw(replace(counts, codes=codes), k, rows, [family for family in families if k in family], rng)
    return replace(counts, codes=codes)


def _redraw(counts: Counts, column: int, rows: Indices, families: list[list[int]], rng: Generator) -> None:
    """One Gibbs step: draw `column` in these rows given its parents, its children and their other parents."""
    factors = []
    for family in families:
        others = [k for k in family if k != column]
        factors.append((others, np.moveaxis(_log_probabilities(counts, family), family.index(column), -1)))
    levels = counts.levels[column]
    for chunk in np.array_split(rows, len(rows) * levels // COUNTED_CELLS + 1):
        weights = rng.gumbel(size=(len(chunk), levels))
        for others, table in factors:
            weights += table[tuple(counts.codes[k, chunk] for k in others)]
        counts.codes[column, chunk] = weights.argmax(axis=1)


def _log_probabilities(counts: Counts, family: list[int]) -> Floats:
    """Of the family's last column given the rest, with one imagined row per stratum so that nothing is impossible."""
    joint = counts.joint(family) + 1 / counts.levels[family[-1]]
    logs: Floats = np.log(joint / joint.sum(axis=-1, keepdims=True))
    return logs


class MultinomialScore:
    """Minus twice the log-likelihood, plus a penalty per parameter and a penalty per parent.

    Equivalent DAGs have the same likelihood, parameters and number of edges, and so the same score. Missing
    cells are drawn once, before any search, so that the costs of all sets of parents are about the same rows.

    Every column is tried as a parent, unless a `screen` is given: a score of main effects alone.
    """

    def __init__(self, counts: Counts, alpha: float | None = None, screen: GaussianScore | None = None) -> None:
        self._weight = 1.0
        if any(counts.has_missing):
            # A drawn cell is no new evidence, so the likelihood counts as if for the rows that a typical pair shares.
            self._weight = float(np.mean([counts.present([k]).mean() for k in counts.by_name])) ** 2
            counts = completed(counts, lambda filled: MultinomialScore(filled, screen=screen).rough_parents())
        self._counts, self._screen, self._levels = counts, screen, np.array(counts.levels)
        self._per_parameter, self._per_parent = _penalties(counts, alpha)
        self.size, self.penalty = counts.size, self._per_parent + self._per_parameter * _typical_df(counts)
        self._log_sums: dict[tuple[int, ...], float] = {}

    @property
    def effort(self) -> float:
        per_count = 25 + self._counts.rows / 700
        if self._scout is not None:
            return self._scout.effort + 2 * per_count
        return 20 + (self.size if self._screen is None else SCREENED_CANDIDATES) * per_count

    def family(self, node: int, parents: Sequence[int]) -> Family:
        cost = self.cost(node, parents)
        removed = {k: self.cost(node, [other for other in parents if other != k]) for k in parents}
        return Family(cost, (self._scout or self)._additions(node, parents), _below(cost, removed))

    def cost(self, node: int, parents: Sequence[int]) -> float:
        penalty = self._table_penalty(node, parents) + self._per_parent * len(parents)
        return self._weight * self._deviance(node, parents) + penalty

    def rough_parents(self) -> list[list[int]]:
        """A network that fits, though it may have edges to spare: the column that gains most is placed next."""
        parents: list[list[int]] = [[] for _ in range(self.size)]
        placed: set[int] = set()
        gains = dict.fromkeys(self._counts.by_name, 0.0)
        while gains:
            node = max(gains, key=lambda k: round(gains[k], 6))
            parents[node] = select_parents(partial(self.family, node), placed)
            placed.add(node)
            del gains[node]
            for other in gains.keys() & self.family(node, []).additions:
                gains[other] = max(gains[other], self.cost(other, []) - self.cost(other, [node]))
        return parents

    def _table_penalty(self, node: int, parents: Sequence[int]) -> float:
        return self._per_parameter * max(self._counts.levels[node] - 1, 0) * min(self._counts.cells(parents), 2**100)

    def _additions(self, node: int, parents: Sequence[int]) -> list[int]:
        """A column is counted unless its penalty rules it out, or its main effect settles the matter either way."""
        cost, of_table = self.cost(node, parents), self._table_penalty(node, parents)
        extra_penalty = of_table * (self._levels - 1) + self._per_parent
        hopeful = extra_penalty < self._weight * self._deviance(node, parents)
        hopeful[[node, *parents]] = False
        promised: dict[int, float] = {}
        if self._screen is not None:
            gains = self._screen.fit(node, parents).gains * (self._weight * self._counts.rows / self._screen.gram.rows)
            hopeful &= gains > LEAST_MAIN_EFFECT * extra_penalty
            promised = {
                k: cost + extra_penalty[k] - gains[k]
                for k in np.flatnonzero(hopeful & (gains > extra_penalty)).tolist()
            }
        others = [k for k in np.flatnonzero(hopeful).tolist() if k not in promised]
        self._count_together(node, parents, others)
        return _below(cost, promised | {k: self.cost(node, [*parents, k]) for k in others})

    def _count_together(self, node: int, parents: Sequence[int], others: list[int]) -> None:
        """Find the sums that each of `others` needs as one more parent, in far fewer passes over the rows."""
        counts, sums = self._counts, self._log_sums
        room = counts.rows // max(counts.cells([node, *parents]), 1)
        keys = {k: (tuple(sorted([*parents, k])), tuple(sorted([*parents, k, node]))) for k in others}
        new = [k for k, (given, whole) in keys.items() if not (whole in sums and given in sums)]
        if not (new := [k for k in new if 0 < counts.levels[k] <= room]):
            return
        tables = counts.each_with(new, [node, *parents])
        margins = tables.reshape(len(tables), counts.levels[node], -1).sum(axis=1)
        starts = np.cumsum([0, *(counts.levels[k] for k in new[:-1])])
        for side, table in enumerate((margins, tables)):
            found = np.add.reduceat(self._n_log_n.take(table).sum(axis=1), starts)
            for k, value in zip(new, found.tolist(), strict=True):
                sums.setdefault(keys[k][side], value)

    @cached_property
    def _n_log_n(self) -> Floats:
        counts = np.arange(self._counts.rows + 1.0)
        products: Floats = counts * np.log(np.maximum(counts, 1))
        return products

    @cached_property
    def _scout(self) -> "MultinomialScore | None":
        counts = self._counts
        if counts.rows <= SCOUTED_ROWS:
            return None
        rows = counts.rows_by_content()[np.random.default_rng(0).choice(counts.rows, SCOUTED_ROWS, replace=False)]
        return MultinomialScore(replace(counts, codes=counts.codes.take(rows, axis=1)), SCOUTING_LEVEL, self._screen)

    def _deviance(self, node: int, parents: Sequence[int]) -> float:
        """The sums of N ln N over joint counts are kept by set of columns, since many families share each."""
        given, whole, sums = tuple(sorted(parents)), tuple(sorted([*parents, node])), self._log_sums
        for columns in (whole, given):
            if columns not in sums:
                by_bits = self._counts.rows > SCOUTED_ROWS and self._counts.cells(columns) <= BIT_COUNT_CELLS
                table = self._counts.joint(columns) if by_bits else np.bincount(self._counts.strata(columns)[0])
                sums[columns] = _x_log_x(table)
        return 2 * (sums[given] - sums[whole])


def _x_log_x(counts: Indices) -> float:
    flat = counts.ravel()
    return float(flat @ np.log(np.maximum(flat, 1)))


def _below(cost: float, costs: dict[int, float]) -> list[int]:
    return sorted((k for k in costs if costs[k] < cost - 1e-6), key=costs.__getitem__)


def _typical_df(counts: Counts) -> int:
    """The parameters of an edge between two columns with the median number of levels."""
    return max(int(np.median(counts.levels)) - 1, 1) ** 2


def _penalties(counts: Counts, alpha: float | None) -> tuple[float, float]:
    """Per parameter and per parent. With `alpha`, the tangent to the G test's critical value at a typical edge."""
    if alpha is None:
        return PER_PARAMETER, float(np.log(counts.rows) + 2 * np.log(counts.size))
    df = _typical_df(counts)
    critical, following = chi_square_quantile(alpha, [df, df + 1])
    slope = max(float(following - critical), LEAST_PER_PARAMETER)
    return slope, max(float(critical) - slope * df, 0.0)
