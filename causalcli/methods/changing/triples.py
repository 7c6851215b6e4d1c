"""Which unshielded triples of a DAG the data bears out, when mechanisms may change."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.graph.triples import Triples, unshielded_triples
from causalcli.graph.walks import topological_order
from causalcli.methods.changing.independence import ChangeTest
from causalcli.methods.changing.proposals import Proposals
from causalcli.methods.changing.rows import Rows
from causalcli.search.colliders import scored_triples
from causalcli.stats.interfaces import Outcome

CLEAR_TRIPLE = 2.0
"""A dependence that is worth so many edges needs no closer look."""


def triples_of(dag: Mask, rows: Rows) -> Triples:
    """The DAG is over the variables and, last, the context, which is no triple's middle.

    Around a hub, triples are too many for a fit each. So only those that a rough test leaves in doubt get one.
    """
    nodes = unshielded_triples(dag | dag.T)
    nodes = nodes[nodes[:, 1] != rows.size]
    order = [node for node in topological_order(dag) if node != rows.size]
    among = (nodes != rows.size).all(axis=1)
    collider, non_collider = np.zeros((2, len(nodes)), dtype=bool)
    clear = scored_triples(dag, nodes[among], _ClearDependence(rows, order))
    collider[among], non_collider[among] = clear.collider, clear.non_collider
    doubtful = ~(collider | non_collider)
    fitted = scored_triples(dag, nodes[doubtful], ChangeTest(rows, order))
    collider[doubtful], non_collider[doubtful] = fitted.collider, fitted.non_collider
    return Triples(nodes, collider, non_collider)


class _ClearDependence:
    """A test whose p-value is 0 or 1. One fit of a variable on the given ones serves every pair that it ends."""

    def __init__(self, rows: Rows, order: Sequence[int]) -> None:
        self.size, self.most_given = rows.size + 1, rows.size
        self._rows, self._rank = rows, np.argsort(order).tolist()
        self._statistics = cache(Proposals(rows).statistics)

    def run(self, pairs: Indices, given: Indices) -> Outcome:
        queries = zip(pairs.tolist(), given.tolist(), strict=True)
        worths: Floats = np.array([self._worth(pair, held) for pair, held in queries])
        return Outcome(worths, (worths < CLEAR_TRIPLE).astype(float))

    def _worth(self, pair: list[int], given: list[int]) -> float:
        rows, (earlier, later) = self._rows, sorted(pair, key=self._rank.__getitem__)
        statistic = self._statistics(later, tuple(sorted({*given} - {rows.size})))[earlier]
        return float(statistic / rows.prices.of_term(rows.layout.widths[earlier] * rows.layout.widths[later]))
