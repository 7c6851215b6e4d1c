"""Each edge's p-value, partial correlation, sign and regression weight."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from causalcli.arrays import Indices, Mask
from causalcli.graph.mixed import Pair, successors
from causalcli.stats.dataset import Dataset
from causalcli.stats.independence import BlockTest
from causalcli.stats.interfaces import IndependenceTest

MOSTLY_STRAIGHT = 0.5
"""A curve has a sign if its straight part explains at least this share of what the whole does."""


class EdgeStatistics(NamedTuple):
    p_value: float
    strength: float
    sign: Literal[-1, 1] | None
    weight: float | None


def edge_statistics(data: Dataset, test: IndependenceTest, dag: Mask) -> dict[Pair, EdgeStatistics]:
    """For each edge of a DAG, given the other parents of its head."""
    parents = [sorted(found) for found in successors(dag.T)]
    alike: defaultdict[int, list[list[int]]] = defaultdict(list)
    for child, own in enumerate(parents):
        for parent in own:
            others = [other for other in own if other != parent][: test.most_given]
            alike[len(others)].append([parent, child, *others])
    batches = [(queries[:, :2], queries[:, 2:]) for queries in map(np.array, alike.values())]
    strengths = {(a, b): test.strength(a, b, others) for queries in alike.values() for a, b, *others in queries}
    if None in strengths.values():
        return dict(_by_regression(data, test, batches, parents))
    return {
        (a, b): EdgeStatistics(p_value, *strength, None)
        for pairs, given in batches
        for (a, b), p_value in zip(pairs.tolist(), test.run(pairs, given).p_values.tolist(), strict=True)
        if (strength := strengths[a, b])
    }


def _by_regression(
    data: Dataset, test: IndependenceTest, batches: list[tuple[Indices, Indices]], parents: list[list[int]]
) -> Iterator[tuple[Pair, EdgeStatistics]]:
    """Weights are straight-line slopes on the data as it is. Strengths see the test's nonlinear terms."""
    lines = BlockTest(test.gram.linear_part() if isinstance(test, BlockTest) else data.gram)
    slopes = [_slopes(data, child, own) for child, own in enumerate(parents)]
    for pairs, given in batches:
        p_values = test.run(pairs, given).p_values
        straight = whole = lines.explained(pairs, given)
        if isinstance(test, BlockTest) and test.nonlinear:
            whole = np.maximum(test.explained(pairs, given), test.explained(pairs[:, ::-1], given))
            # Among the nonlinear terms that it does not need, a straight link would look weaker than it is.
            p_values = np.minimum(2 * np.minimum(p_values, lines.run(pairs, given).p_values), 1)
        for (a, b), p_value, line, both in zip(
            *(each.tolist() for each in (pairs, p_values, straight, whole)), strict=True
        ):
            slope = slopes[b].get(a) if line >= MOSTLY_STRAIGHT * both else None
            sign: Literal[-1, 1] | None = None if slope is None else 1 if slope > 0 else -1
            yield (a, b), EdgeStatistics(p_value, both**0.5 * (sign or 1), sign, slope)


def _slopes(data: Dataset, child: int, parents: list[int]) -> dict[int, float]:
    """In the data's units, for the parents that have one."""
    gram, coding = data.gram, data.coding
    if not parents or (child_unit := coding.per_unit(child)) is None:
        return {}
    features, own = [k for parent in parents for k in gram.layout.features[parent]], gram.layout.starts[child]
    known = gram.correlation.take(features, axis=0)
    slopes = np.linalg.solve(known.take(features, axis=1), known[:, own]) * gram.sd[own] / gram.sd[features]
    return {
        parent: float(slopes[features.index(gram.layout.starts[parent])]) * unit / child_unit
        for parent in parents
        if (unit := coding.per_unit(parent)) is not None
    }
