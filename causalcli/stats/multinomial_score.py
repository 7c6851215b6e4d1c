"""A penalized multinomial likelihood for tables in which every column is a category."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from causalcli.arrays import Indices, Mask
from causalcli.stats.count_test import CountTest
from causalcli.stats.counts import FEW_CELLS, Counts
from causalcli.stats.imputation import completed
from causalcli.stats.interfaces import Family

PER_PARAMETER = 2.0
LEAST_PER_PARAMETER = 1.3
"""In thinly filled tables, chance alone gains up to about this much per parameter."""
UNSCREENED_CELLS = 2**19
"""In a table with no more cells than this, every column is tried as a parent."""


class MultinomialScore:
    """A `Score`: minus twice the log-likelihood, plus a price per parameter and a price per parent.

    Equivalent DAGs have the same likelihood, parameters and number of edges, and so the same score. Gaps are
    filled once, before any search, so that the costs of all sets of parents are about the same rows.
    """

    def __init__(self, counts: Counts, alpha: float | None = None) -> None:
        self._weight = 1.0
        if any(counts.gappy):
            # A drawn cell is no new evidence, so the likelihood counts as if for the rows that a typical pair shares.
            self._weight = float(np.mean([counts.present([k]).mean() for k in counts.by_name])) ** 2
            counts = completed(counts, lambda filled: MultinomialScore(filled).rough_parents())
        self._counts = counts
        self._per_parameter, self._per_parent = _default_prices(counts) if alpha is None else _prices_at(counts, alpha)
        self._log_sums: dict[tuple[int, ...], float] = {(): float(_x_log_x(np.array([counts.rows])))}

    @property
    def size(self) -> int:
        return self._counts.size

    @property
    def penalty(self) -> float:
        return self._per_parent + self._per_parameter * _typical_freedom(self._counts)

    @property
    def effort(self) -> float:
        candidates = self.size if self._screen is None else 2 * self._screen[0].sum() / self.size
        return 20 + float(min(candidates, self.size)) * (15 + self._counts.rows / 400)

    def family(self, node: int, parents: Sequence[int]) -> Family:
        cost = self.cost(node, parents)
        added = {k: self.cost(node, [*parents, k]) for k in self._candidates(node, parents, cost)}
        removed = {k: self.cost(node, [other for other in parents if other != k]) for k in parents}
        return Family(cost, _below(cost, added), _below(cost, removed))

    def cost(self, node: int, parents: Sequence[int]) -> float:
        deviance = 2 * (self._log_sum(parents) - self._log_sum([*parents, node]))
        return self._weight * deviance + self._price(node, self._counts.cells(parents), len(parents))

    def rough_parents(self) -> list[list[int]]:
        """A network that fits, though it may have edges to spare: the column that gains most is placed next."""
        parents: list[list[int]] = [[] for _ in range(self.size)]
        placed: set[int] = set()
        gains = dict.fromkeys(self._counts.by_name, 0.0)
        while gains:
            node = max(gains, key=lambda k: round(gains[k], 6))
            parents[node] = self._greedy_parents(node, placed)
            placed.add(node)
            del gains[node]
            for other in gains.keys() & self.family(node, []).additions:
                gains[other] = max(gains[other], self.cost(other, []) - self.cost(other, [node]))
        return parents

    def _greedy_parents(self, node: int, allowed: set[int]) -> list[int]:
        parents: set[int] = set()
        while True:
            family = self.family(node, sorted(parents))
            moves = [*family.removals, *(k for k in family.additions if k in allowed)]
            if not moves:
                return sorted(parents)
            parents ^= {moves[0]}

    def _price(self, node: int, strata: int, parents: int) -> float:
        parameters = max(self._counts.levels[node] - 1, 0) * min(strata, 2**100)
        return self._per_parameter * parameters + self._per_parent * parents

    def _candidates(self, node: int, parents: Sequence[int], cost: float) -> list[int]:
        """The columns worth counting: not priced out even by a perfect fit, and related to the family."""
        related: Iterable[int] = range(self.size)
        if self._screen is not None:
            # A column unrelated to the node gains only by being another cause of one of these parents.
            linked, strongly = self._screen
            related = np.flatnonzero(linked[node] | strongly[list(parents)].any(axis=0)).tolist()
        strata, levels = self._counts.cells(parents), self._counts.levels
        others = (k for k in related if k != node and k not in parents)
        return [k for k in others if self._price(node, strata * levels[k], len(parents) + 1) < cost]

    @cached_property
    def _screen(self) -> tuple[Mask, Mask] | None:
        """The pairs (p, p) that show any link on their own, and those that show a strong one."""
        if self._counts.codes.size <= UNSCREENED_CELLS:
            return None
        pairs = np.column_stack(np.triu_indices(self.size, 1))
        p_values = np.ones((self.size, self.size))
        p_values[tuple(pairs.T)] = CountTest(self._counts).run(pairs, pairs[:, :0]).p_values
        p_values = np.minimum(p_values, p_values.T)
        return p_values < 0.01, p_values < 1e-9

    def _log_sum(self, columns: Sequence[int]) -> float:
        """The sum of N ln N over the joint counts N of these columns."""
        key = tuple(sorted(columns))
        if key not in self._log_sums:
            few = self._counts.cells(key) <= FEW_CELLS
            self._log_sums[key] = _x_log_x(self._counts.joint(key) if few else np.bincount(self._counts.strata(key)[0]))
        return self._log_sums[key]


def _x_log_x(counts: Indices) -> float:
    flat = counts.ravel()
    return float(flat @ np.log(np.maximum(flat, 1)))


def _below(cost: float, costs: dict[int, float]) -> list[int]:
    return sorted((k for k in costs if costs[k] < cost - 1e-6), key=costs.__getitem__)


def _typical_freedom(counts: Counts) -> int:
    """The parameters of an edge between two columns with the median number of levels."""
    return max(int(np.median(counts.levels)) - 1, 1) ** 2


def _default_prices(counts: Counts) -> tuple[float, float]:
    return PER_PARAMETER, float(np.log(counts.rows) + 2 * np.log(counts.size))


def _prices_at(counts: Counts, alpha: float) -> tuple[float, float]:
    """The line that touches the G test's critical value at a typical edge, and lies above it elsewhere."""
    from scipy.special import chdtri

    freedom = _typical_freedom(counts)
    critical, following = chdtri([freedom, freedom + 1], alpha)
    slope = max(float(following - critical), LEAST_PER_PARAMETER)
    return slope, max(float(critical) - slope * freedom, 0.0)
