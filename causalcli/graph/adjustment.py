"""The generalized adjustment criterion (Perković et al. 2018), every effect that IDA allows, and side doors.

A walk counts as open if any choice of the unknown marks along it would open it. So the answers hold for graphs
that errors in the search have left with ambiguous triples, too.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import combinations, product
from typing import NamedTuple, TypeAlias

import numpy as np

from causalcli.arrays import Mask
from causalcli.graph.equivalence import Pdag, add_arrow, extension
from causalcli.graph.mixed import CIRCLE, HEAD, TAIL, MixedGraph, Pair, successors
from causalcli.graph.pag import Pag
from causalcli.graph.walks import ancestors, descendants, reach

Step: TypeAlias = tuple[int, int, bool]
"""From a node, to a node, and whether it arrives by a head."""
_HEADS = {TAIL: (False,), HEAD: (True,), CIRCLE: (False, True)}


class Query:
    """The effect of x on y in a PAG if `ancestral`, and otherwise in a DAG with some directions unknown."""

    def __init__(self, graph: MixedGraph, x: int, y: int, ancestral: bool = False) -> None:
        marks = graph.marks if ancestral else np.where(graph.undirected, np.int8(CIRCLE), graph.marks)
        self.pag = pag = Pag(MixedGraph(marks, ambiguous=graph.ambiguous))
        self.x, self.y, self.ancestral = x, y, ancestral
        upstream = reach(pag.into(x), lambda b: (a for a in pag.at[b] if pag.is_parent(a, b)))
        self.below = reach([x], lambda a: (b for b in pag.at[a] if pag.may_lead(a, b) and b not in upstream))
        """The possible descendants of x, and x itself."""

    def first_steps(self) -> list[int]:
        """The second nodes of the paths that may carry the effect, those nearest to y first."""
        pag, x = self.pag, self.x
        seen, ring, found = {x}, {self.y} & self.below, []
        while ring:
            found += sorted(node for node in ring if node in pag.at[x] and pag.may_lead(x, node))
            seen |= ring
            ring = {a for b in ring for a in pag.at[b] if a in self.below and pag.may_lead(a, b)} - seen
        return found

    def unsure_steps(self) -> list[int]:
        """The first steps that may point the other way or hide a common cause. With none, the graph is amenable."""
        return [to for to in self.first_steps() if not (self.pag.is_parent(self.x, to) and self._is_visible(to))]

    def _is_visible(self, child: int) -> bool:
        """Something apart from the child points into x, directly or through colliders that are the child's parents."""
        pag = self.pag
        witnesses = (other for node in pag.colliders_before([self.x], child) for other in pag.into(node))
        return not self.ancestral or any(other != child and other not in pag.at[child] for other in witnesses)

    def back_doors(self, hidden: Collection[int] = ()) -> list[int]:
        """The neighbours of x through which a back-door path may stay open, whatever is adjusted for."""
        given = self._candidates(hidden)
        entering = [step for near, step in self._leaving(self.x) if near]
        return sorted({step[1] for step in entering if self.y in self._reached([step], given, avoided=self.x)})

    def best_set(self, hidden: Collection[int] = ()) -> list[int]:
        """Valid if there is no unsure step and no back door: the candidates that tell of y beside the others and x.

        With nothing hidden, this is the set of least variance (Henckel, Perković and Maathuis 2022).
        """
        given = self._candidates(hidden)
        return sorted(given & self.connected(self.y, given | {self.x}))

    def connected(self, node: int, given: Collection[int]) -> set[int]:
        """The nodes that may be d-connected to this one. One that is `given` counts as if it alone were not."""
        return self._reached((step for _, step in self._leaving(node)), given, node)

    def _candidates(self, hidden: Collection[int]) -> set[int]:
        """The possible ancestors of x and y that x cannot affect. If any set is valid, this one is."""
        pag = self.pag
        above = reach([self.x, self.y], lambda b: (a for a in pag.at[b] if pag.may_lead(a, b)))
        return above.difference(self.below, hidden)

    def _leaving(self, node: int) -> Iterator[tuple[bool, Step]]:
        """Each way to read each edge at a node: whether it has a head there, and the step along it."""
        for to, mark in self.pag.at[node].items():
            for near in _HEADS[mark]:
                for far in _HEADS[self.pag.at[to][node]]:
                    if near != far or (near and self.ancestral):
                        yield near, (node, to, far)

    def _reached(self, starts: Iterable[Step], given: Collection[int], avoided: int) -> set[int]:
        """Where walks that may be open arrive. They turn back only at a collider."""

        def onward(arrival: Step) -> Iterator[Step]:
            last, node, by_head = arrival
            for near, step in self._leaving(node):
                collider, to = by_head and near, step[1]
                possible = not self.pag.non_collider(last, node, to) if collider else to != last
                if possible and collider == (node in given) and to != avoided:
                    yield step

        return {node for _, node, _ in reach(starts, onward)}


class Branch(NamedTuple):
    """The DAGs that have the `assumed` arrows (tail, head)."""

    assumed: tuple[Pair, ...]
    causal: bool
    """Whether a directed path may lead from the cause to the outcome."""
    adjustment: tuple[int, ...] | None = ()
    """None where a hidden cause leaves no valid set."""
    instruments: tuple[int, ...] = ()
    mediators: tuple[int, ...] = ()
    """With either, the adjustment is what makes them valid."""


def branches(
    graph: MixedGraph, x: int, y: int, hidden: Collection[int] = (), assumed: tuple[Pair, ...] = ()
) -> Iterator[Branch]:
    """IDA's cases, as few as in Guo and Perković (2021); lazily, since there may be exponentially many.

    Split on an edge that starts a shortest possibly causal path, and stop as soon as one adjustment set serves all the
    DAGs that are left. The graph is closed under Meek's rules, but for its ambiguous triples.
    """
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


def side_door(arrows: Mask, x: int, y: int, hidden: Collection[int]) -> Branch | None:
    """In a DAG, a front door or else conditional instruments. `arrows` is indexed [tail, head]."""

    def without_effects_of(nodes: Collection[int]) -> Mask:
        return arrows & ~np.isin(np.arange(len(arrows)), list(nodes))[:, None]

    below, cut = descendants(arrows, [x]), without_effects_of([x])
    usable, query = set(range(len(arrows))).difference(hidden, below), Query(MixedGraph.from_arrows(cut), x, y)
    carriers = (below & ancestors(arrows, [y])).difference(hidden, (x, y))
    first = carriers & descendants(without_effects_of(carriers), [x])
    last = {node for node in carriers if y in descendants(without_effects_of(carriers - {node}), [node])}
    for mediators, given in product((first, last), (usable & ancestors(arrows, [x, y]), set[int]())):
        closed = without_effects_of(mediators)
        confounded = query.connected(x, given) | Query(MixedGraph.from_arrows(closed), x, y).connected(y, {x, *given})
        if y not in descendants(closed, [x]) and not mediators & confounded:
            return Branch((), True, tuple(sorted(given)), mediators=tuple(sorted(mediators)))
    for node in sorted(usable & query.connected(x, ()) | usable & query.connected(x, usable)):
        # If any set parts it from y and leaves it tied to x, then the one nearest to y does.
        given = usable & ancestors(cut, [y, node]) - {node}
        given &= query.connected(y, given)
        if valid := usable & query.connected(x, given) - query.connected(y, given) - given:
            nearest = valid & query.connected(x, given | valid)
            return Branch((), True, tuple(sorted(given)), instruments=tuple(sorted(nearest)))
    return None


def ambiguous_triples(graph: MixedGraph, suspect: Collection[int] = ()) -> set[tuple[int, int, int]]:
    """Those not to be taken for non-colliders: near a `suspect` node, or where the graph is no equivalence class.

    An edge that Meek's rules would direct was left open for a reason, and they must not direct it now.
    """
    closed = _copy(graph)
    Pdag(closed).close()
    suspects = {*suspect, *np.flatnonzero((closed.marks != graph.marks).any(axis=0)).tolist()}
    links, undirected = graph.links, graph.undirected
    for node, parents in enumerate(successors(extension(graph).T)):
        if any(not links[a, b] and undirected[node, [a, b]].any() for a, b in combinations(parents, 2)):
            suspects.add(node)
    around = successors(links)
    return {(a, m, b) for m in descendants(undirected, suspects) for a, b in combinations(sorted(around[m]), 2)}


def _copy(graph: MixedGraph) -> MixedGraph:
    return MixedGraph(graph.marks.copy(), ambiguous=graph.ambiguous)
