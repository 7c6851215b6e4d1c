"""What a linear model with selection implies: the ranks of its covariances, and its ancestral graph."""

from collections import defaultdict, deque
from collections.abc import Collection
from typing import TypeAlias

import numpy as np

from causalcli.arrays import Mask
from causalcli.graph.mixed import MixedGraph, pairs_in
from causalcli.graph.walks import ancestors

Stop: TypeAlias = tuple[str, int]
SOURCE, SINK = ("source", 0), ("sink", 0)


def implied_rank(dag: Mask, left: Collection[int], right: Collection[int], selection: Collection[int] = ()) -> int:
    """The generic rank of the covariances between two sets, which may overlap, among the rows that were selected.

    `dag` is indexed [tail, head], and `selection` lists the response nodes on whose values rows are kept. By Theorem 1
    of Dai et al. (2025) it is the size of the smallest t-separator of the sets, each joined by the responses, less the
    number of responses. That is exact for one response, and for several that are each held to a point or a Gaussian
    band. Hard cuts on several related responses bend the regressions between them, and leave it slightly off.
    """
    return _smallest_separator(dag, {*left, *selection}, {*right, *selection}) - len(set(selection))


def _smallest_separator(dag: Mask, left: set[int], right: set[int]) -> int:
    """A minimum cut. A trek climbs from the left set to its top and descends to the right one; a node can be cut on
    either side, so each side of it is an entry and an exit with room for one trek between them.
    """
    room: defaultdict[Stop, set[Stop]] = defaultdict(set)
    room[SOURCE] = {("up", node) for node in left}
    for node in range(len(dag)):
        room["up", node].add(("climbed", node))
        room["climbed", node].add(("down", node))
        room["down", node].add(("descended", node))
    for parent, child in pairs_in(dag):
        room["climbed", child].add(("up", parent))
        room["descended", parent].add(("down", child))
    for node in right:
        room["descended", node].add(SINK)
    treks = 0
    while _augment(room):
        treks += 1
    return treks


def _augment(room: defaultdict[Stop, set[Stop]]) -> bool:
    """Find one more path from the source to the sink, and turn its steps round."""
    came_from, queue = {SOURCE: SOURCE}, deque([SOURCE])
    while queue and SINK not in came_from:
        stop = queue.popleft()
        onward = room[stop].difference(came_from)
        came_from.update(dict.fromkeys(onward, stop))
        queue.extend(onward)
    stop = SINK
    while stop in came_from and stop != SOURCE:
        room[came_from[stop]].remove(stop)
        room[stop].add(came_from[stop])
        stop = came_from[stop]
    return SINK in came_from


def selected_graph(dag: Mask, size: int) -> MixedGraph:
    """The maximal ancestral graph of the first `size` nodes, if rows are selected on all the others.

    Selection joins the parents of each of its ancestors, and no edge among those ancestors keeps a head.
    """
    above = np.zeros(len(dag), dtype=bool)
    above[list(ancestors(dag, range(size, len(dag))))] = True
    families = (dag | np.eye(len(dag), dtype=bool))[:size, above]
    graph = MixedGraph.from_arrows((dag & ~above)[:size, :size])
    graph.marks += MixedGraph.from_links(families @ families.T & ~np.eye(size, dtype=bool)).marks
    return graph
