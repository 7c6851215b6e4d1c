"""Every effect that a partly directed graph allows (IDA), by directing only the edges that matter.

This follows Guo and Perković (2021): split on an edge that starts a shortest possibly causal path, draw what
follows in each half, and stop as soon as one adjustment set serves all the DAGs that are left.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from causalcli.graph.adjustment import Query
from causalcli.graph.equivalence import extension
from causalcli.graph.meek import Pdag, add_arrow
from causalcli.graph.mixed import MixedGraph, Pair, successors
from causalcli.graph.walks import descendants


@dataclass(frozen=True)
class Branch:
    """The DAGs that have the `assumed` arrows (tail, head)."""

    assumed: tuple[Pair, ...]
    causal: bool
    """Whether a directed path may lead from the cause to the outcome."""
    adjustment: tuple[int, ...] | None = ()
    """None where a hidden cause leaves no valid set."""


def branches(
    graph: MixedGraph, x: int, y: int, hidden: Collection[int] = (), assumed: tuple[Pair, ...] = ()
) -> Iterator[Branch]:
    """Lazily, since there may be exponentially many. The graph is closed under Meek's rules, but for its doubts."""
    query = Query(graph, x, y)
    if not query.first_steps():
        yield Branch(assumed, causal=False)
    elif not (doors := query.unsure_steps() or query.back_doors(hidden)):
        yield Branch(assumed, True, tuple(query.best_set(hidden)))
    elif not (undirected := [node for node in doors if graph.undirected[x, node]]):
        yield Branch(assumed, True, None)
    else:
        for arrow in ((undirected[0], x), (x, undirected[0])):
            narrower = _copy(graph)
            if add_arrow(narrower, *arrow, "assumed"):
                yield from branches(narrower, x, y, hidden, (*assumed, arrow))


def with_doubts(graph: MixedGraph, doubted: Collection[int] = ()) -> MixedGraph:
    """The graph with no triple taken for a non-collider near a `doubted` node, or where it is no equivalence class.

    An edge that Meek's rules would direct was left open for a reason, and they must not direct it now.
    """
    closed = _copy(graph)
    Pdag(closed).close()
    suspects = {*doubted, *np.flatnonzero((closed.marks != graph.marks).any(axis=0)).tolist()}
    links, undirected = graph.links, graph.undirected
    for node, parents in enumerate(successors(extension(graph).T)):
        if any(not links[a, b] and undirected[node, [a, b]].any() for a, b in combinations(parents, 2)):
            suspects.add(node)
    around = successors(links)
    triples = {(a, m, b) for m in descendants(undirected, suspects) for a, b in combinations(sorted(around[m]), 2)}
    return replace(_copy(graph), ambiguous=triples)


def _copy(graph: MixedGraph) -> MixedGraph:
    return MixedGraph(graph.marks.copy(), ambiguous=graph.ambiguous)
