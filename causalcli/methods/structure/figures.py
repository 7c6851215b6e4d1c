"""The numbers that describe an edge: how sure, how strong, which sign and how much."""

from collections import defaultdict
from typing import Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.graph.mixed import Pair, successors
from causalcli.stats.block_test import BlockTest
from causalcli.stats.dataset import Dataset
from causalcli.stats.interfaces import IndependenceTest

MOSTLY_STRAIGHT = 0.5
"""A curve has a sign if its straight part explains at least this share of what the whole does."""


class Figures(NamedTuple):
    p_value: float
    strength: float
    sign: Literal[-1, 1] | None
    weight: float | None


@runtime_checkable
class _Counting(Protocol):
    def strength(self, a: int, b: int, given: list[int]) -> tuple[float, Literal[-1, 1] | None]: ...


def edge_figures(data: Dataset, test: IndependenceTest, dag: Mask) -> dict[Pair, Figures]:
    """For each edge of a DAG, given the other parents of its head."""
    parents = [sorted(found) for found in successors(dag.T)]
    alike: defaultdict[int, list[list[int]]] = defaultdict(list)
    for child, own in enumerate(parents):
        for parent in own:
            others = [other for other in own if other != parent][: test.most_given]
            alike[len(others)].append([parent, child, *others])
    if not alike:
        return {}
    describe = _ByCounts(test) if isinstance(test, _Counting) else _ByRegression(data, test, parents)
    figures: dict[Pair, Figures] = {}
    for queries in map(np.array, alike.values()):
        pairs, given = queries[:, :2], queries[:, 2:]
        rows = zip(pairs.tolist(), test.run(pairs, given).p_values.tolist(), describe(pairs, given), strict=True)
        figures |= {(a, b): Figures(p_value, *rest) for (a, b), p_value, rest in rows}
    return figures


Description = tuple[float, Literal[-1, 1] | None, float | None]


class _ByCounts:
    def __init__(self, test: _Counting) -> None:
        self.test = test

    def __call__(self, pairs: Indices, given: Indices) -> list[Description]:
        queries = zip(pairs.tolist(), given.tolist(), strict=True)
        return [(*self.test.strength(a, b, others), None) for (a, b), others in queries]


class _ByRegression:
    """Weights are straight-line slopes on the data as it is. Strengths see whatever bends the test does."""

    def __init__(self, data: Dataset, test: IndependenceTest, parents: list[list[int]]) -> None:
        self.data = data
        self.whole = test if isinstance(test, BlockTest) else None
        self.straight = BlockTest(data.gram if self.whole is None else self.whole.gram.without_bends())
        self.slopes = {(a, b): slope for b, own in enumerate(parents) for a, slope in self._slopes(b, own).items()}

    def __call__(self, pairs: Indices, given: Indices) -> list[Description]:
        straight = whole = self.straight.explained(pairs, given)
        if self.whole is not None:
            whole = np.maximum(self.whole.explained(pairs, given), self.whole.explained(pairs[:, ::-1], given))
        found: list[Description] = []
        for (a, b), line, both in zip(pairs.tolist(), straight.tolist(), whole.tolist(), strict=True):
            slope = self.slopes.get((a, b))
            signed = slope is not None and line >= MOSTLY_STRAIGHT * both
            sign: Literal[-1, 1] | None = None if slope is None or not signed else 1 if slope > 0 else -1
            found.append((both**0.5 * (sign or 1), sign, slope if signed else None))
        return found

    def _slopes(self, child: int, parents: list[int]) -> dict[int, float]:
        gram, coding = self.data.gram, self.data.coding
        if not parents or (child_unit := coding.per_unit(child)) is None:
            return {}
        features, own = [k for parent in parents for k in gram.layout.features[parent]], gram.layout.starts[child]
        known = gram.correlation.take(features, axis=0)
        slopes: Floats = np.linalg.solve(known.take(features, axis=1), known[:, own]) * gram.sd[own] / gram.sd[features]
        units = ((parent, coding.per_unit(parent)) for parent in parents)
        return {
            parent: float(slopes[features.index(gram.layout.starts[parent])]) * unit / child_unit
            for parent, unit in units
            if unit is not None
        }
