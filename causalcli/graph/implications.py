"""The conditional independences that a graph with hidden and selected nodes implies among its measured ones."""

from collections.abc import Collection, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Mask
from causalcli.graph.mixed import successors
from causalcli.graph.walks import reach, reachable


class Implication(NamedTuple):
    """x is independent of y given `given`, and y is no ancestor of x."""

    x: int
    y: int
    given: frozenset[int]


def implications(arrows: Mask, measured: int, selected: Collection[int] = ()) -> Iterator[Implication]:
    """One for each pair of the first `measured` nodes that some set of the others separates. `arrows` is [tail, head].

    Two nodes can be separated just if, in the moral graph of their ancestors and those of the selection, no path of
    hidden nodes joins them (Tian, Paz and Pearl 1998). The set is the boundary of y there, with the parents of x, so
    that one missing edge breaks few implications but its own. Without hidden nodes this is Shipley's (2000) basis.
    A cycle counts as a clique with shared parents, which holds for any mechanisms (Forré and Mooij 2018).
    """
    above = reachable(arrows)
    arrows = (arrows.astype(np.float32) @ (above & above.T) > 0) & ~np.eye(len(arrows), dtype=bool)
    parents, children, ancestors = successors(arrows.T), successors(arrows), successors(above.T)
    fixed = set[int]().union(*(ancestors[node] for node in selected))

    def boundary(y: int, within: set[int]) -> set[int]:
        def step(node: int) -> set[int]:
            if node != y and (node < measured or node in selected):
                return set()
            below = children[node] & within
            return parents[node].union(below, *(parents[child] for child in below))

        return reach([y], step) - {y}

    for a, b in combinations(range(measured), 2):
        x, y = (b, a) if above[b, a] else (a, b)
        if x not in (found := boundary(y, ancestors[x] | ancestors[y] | fixed)):
            yield Implication(x, y, frozenset(node for node in found | parents[x] if node < measured))
