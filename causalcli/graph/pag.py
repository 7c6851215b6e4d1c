"""Partial ancestral graphs (PAGs): from a skeleton, its triples and knowledge, by Zhang's (2008) rules R1 to R10.

A head at a, on an edge with b, says that a is an ancestor neither of b nor of selection. A tail says that it is.
Below, * stands for any mark. Each rule looks at the circle at a on the edge a o-* b, and returns the marks at a and
at b that it forces, where CIRCLE means no change.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import combinations
from math import inf
from typing import TypeAlias

import numpy as np

from causalcli.arrays import Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import SepsetQuery, Triples
from causalcli.graph.mixed import CIRCLE, HEAD, SURE, TAIL, MixedGraph, Pair, ordered, pairs_in, successors
from causalcli.graph.walks import joins, reach, walk

Marks: TypeAlias = tuple[int, int] | None

LEVELS = (4.6, 2.95, 2.2, SURE)
"""The rules are applied to the triples with these log odds in turn: chances of 0.99, 0.95, 0.9 and 0.8."""


class Pag:
    """Marks a graph in place, through a table of each node's edges, so that work follows the edges."""

    def __init__(self, graph: MixedGraph, separates: SepsetQuery = lambda *_: None) -> None:
        self.graph, self.separates = graph, separates
        self.at: list[dict[int, int]] = [{} for _ in range(graph.size)]
        """at[a][b] is the mark at a on the edge between a and b."""
        self.log_odds = inf
        """What the marks that are set from now on have."""
        for a, b in pairs_in(graph.links):
            self.at[a][b] = int(graph.marks[b, a])

    def is_parent(self, a: int, b: int) -> bool:
        return self.at[a].get(b) == TAIL and self.at[b][a] == HEAD

    def into(self, node: int) -> list[int]:
        """The other ends of the edges that have a head at `node`."""
        return [other for other, mark in self.at[node].items() if mark == HEAD]

    def non_collider(self, a: int, middle: int, b: int) -> bool:
        """Whether a triple is unshielded, and known not to have two heads at its middle."""
        if a == b or b in self.at[a] or self.at[middle][a] == self.at[middle][b] == HEAD:
            return False
        return not self.graph.doubts(a, middle, b)

    def may_lead(self, a: int, b: int) -> bool:
        """Whether the edge can be part of a potentially directed path from a through b."""
        return self.at[a][b] != HEAD and self.at[b][a] != TAIL

    def is_open(self, a: int, b: int) -> bool:
        return self.at[a][b] == self.at[b][a] == CIRCLE

    def uncovered(self, a: int, b: int, usable: Callable[[int, int], bool]) -> Iterator[Pair]:
        """The steps that can follow the step from a to b along usable edges, through non-colliders alone.

        These are walks, not paths. The rules' arguments hold for walks too, and walks take linear time.
        """

        def onward(step: Pair) -> Iterator[Pair]:
            last, node = step
            return ((node, to) for to in self.at[node] if usable(node, to) and self.non_collider(last, node, to))

        return walk(onward((a, b)), onward)

    def reached(self, a: int, first: int) -> set[int]:
        """Where uncovered, potentially directed paths lead that start from a through `first`."""
        if not self.may_lead(a, first):
            return set()
        return {first} | {node for _, node in self.uncovered(a, first, self.may_lead)}

    def colliders_before(self, starts: Iterable[int], b: int) -> set[int]:
        """The starts, and the parents of b that a path c <-> ... <-> start joins to them through such parents."""
        return reach(starts, lambda to: (c for c in self.into(to) if self.at[c][to] == HEAD and self.is_parent(c, b)))

    def mark(self, node: int, other: int, mark: int, evidence: str) -> None:
        """Replace the circle at `node`, if it is still there, on its edge with `other`."""
        if self.at[node][other] == CIRCLE != mark:
            self.at[node][other] = self.graph.marks[other, node] = mark
            self.graph.evidence[other, node], self.graph.log_odds[other, node] = evidence, self.log_odds

    def close(self, selection: bool) -> None:
        """Apply the rules, earliest first, until none adds a mark."""
        rules = RULES if selection else {name: rule for name, rule in RULES.items() if rule not in SELECTION_RULES}
        circles = [(a, b) for b, a in pairs_in(self.graph.marks == CIRCLE) if ordered(a, b) not in self.graph.conflicts]
        while any(self._apply(name, rule, circles) for name, rule in rules.items()):
            conflicts = self.graph.conflicts
            circles = [(a, b) for a, b in circles if self.at[a][b] == CIRCLE and ordered(a, b) not in conflicts]

    def _apply(self, name: str, rule: "Rule", circles: list[Pair]) -> bool:
        """Apply one rule everywhere at once, so that no edge is favoured. An edge forced two ways is left open."""
        forced = {(a, b): marks for a, b in circles if (marks := rule(self, a, b))}
        for (a, b), (_, far) in forced.items():
            wanted = {far, self.at[b][a], forced.get((b, a), (CIRCLE, CIRCLE))[0]}
            if {HEAD, TAIL} <= wanted:
                self.graph.conflicts.add(ordered(a, b))
        for (a, b), (near, far) in forced.items():
            if ordered(a, b) not in self.graph.conflicts:
                self.mark(a, b, near, name)
                self.mark(b, a, far, name)
        return bool(forced)


Rule: TypeAlias = Callable[[Pag, int, int], Marks]


def zhang_1(pag: Pag, a: int, b: int) -> Marks:
    """c *-> a o-* b, with c and b apart: a is no collider, so a --> b."""
    return (TAIL, HEAD) if any(pag.non_collider(c, a, b) for c in pag.into(a)) else None


def zhang_2(pag: Pag, a: int, b: int) -> Marks:
    """b --> c *-> a or b *-> c --> a: a cannot be an ancestor of b."""
    through = (pag.is_parent(b, c) or (pag.at[c].get(b) == HEAD and pag.is_parent(c, a)) for c in pag.into(a))
    return (HEAD, CIRCLE) if any(through) else None


def zhang_3(pag: Pag, a: int, b: int) -> Marks:
    """c *-> a <-* d, and b is a non-collider between c and d: a cannot be an ancestor of b."""
    shared = [c for c in pag.into(a) if c in pag.at[b]]
    return (HEAD, CIRCLE) if any(pag.non_collider(c, b, d) for c, d in combinations(shared, 2)) else None


def zhang_4(pag: Pag, a: int, b: int) -> Marks:
    """A discriminating path d *-> c <-> ... <-* a o-* b, with d and b apart and each c a parent of b.

    Then a --> b if a is in the sets that separate d from b, and a <-> b if not.
    """
    colliders = pag.colliders_before((c for c in pag.at[a] if pag.at[c][a] == HEAD and pag.is_parent(c, b)), b)
    starts = {d for c in colliders for d in pag.into(c) if d != b and d not in pag.at[b]}
    verdicts = {pag.separates(d, a, b) for d in sorted(starts)} - {None}
    return (TAIL if verdicts.pop() else HEAD, HEAD) if len(verdicts) == 1 else None


def zhang_5(pag: Pag, a: int, b: int) -> Marks:
    """a o-o b on an uncovered cycle of o-o edges: any head would go all the way round, so a --- b."""
    if not pag.is_open(a, b) or pag.into(a) or pag.into(b):
        return None
    # In a dense graph nearly every edge is on a cycle of four, which is far quicker to find than all walks are.
    after = [c for c in pag.at[b] if pag.is_open(b, c) and pag.non_collider(a, b, c)]
    before = [d for d in pag.at[a] if pag.is_open(d, a) and pag.non_collider(d, a, b)]
    squares = (
        d in pag.at[c] and pag.is_open(c, d) and pag.non_collider(b, c, d) and pag.non_collider(c, d, a)
        for c in after
        for d in before
    )
    on_cycle = after and before and (any(squares) or (a, b) in pag.uncovered(a, b, pag.is_open))
    return (TAIL, TAIL) if on_cycle else None


def zhang_6(pag: Pag, a: int, b: int) -> Marks:
    """c --- a o-* b: a is an ancestor of selection, so it has no head."""
    selected = any(mark == pag.at[c][a] == TAIL for c, mark in pag.at[a].items())
    return (TAIL, CIRCLE) if selected and not pag.into(a) else None


def zhang_7(pag: Pag, a: int, b: int) -> Marks:
    """c --o a o-* b, with c and b apart: a head at a would rule out both c --- a and c --> a."""
    after_tail = (
        pag.at[c][a] == TAIL and mark == CIRCLE and pag.non_collider(c, a, b) for c, mark in pag.at[a].items()
    )
    return (TAIL, CIRCLE) if any(after_tail) and not pag.into(a) else None


def zhang_8(pag: Pag, a: int, b: int) -> Marks:
    """a o-> b beside a --> c --> b or a --o c --> b."""
    through = (mark == TAIL and pag.is_parent(c, b) for c, mark in pag.at[a].items())
    return (TAIL, CIRCLE) if pag.at[b][a] == HEAD and any(through) else None


def zhang_9(pag: Pag, a: int, b: int) -> Marks:
    """a o-> b beside an uncovered, potentially directed path from a to b whose second node is apart from b."""
    around = (pag.non_collider(b, a, c) and b in pag.reached(a, c) for c in pag.at[a])
    return (TAIL, CIRCLE) if pag.at[b][a] == HEAD and any(around) else None


def zhang_10(pag: Pag, a: int, b: int) -> Marks:
    """a o-> b, and such paths lead from a to parents of b through two second nodes that are apart."""
    parents = {c for c in pag.into(b) if pag.is_parent(c, b)}
    if pag.at[b][a] != HEAD or len(parents) < 2:
        return None
    seconds = [c for c in pag.at[a] if c != b and parents & pag.reached(a, c)]
    return (TAIL, CIRCLE) if any(pag.non_collider(c, a, d) for c, d in combinations(seconds, 2)) else None


RULES: Mapping[str, Rule] = {
    f"zhang-{number}": rule
    for number, rule in enumerate(
        (zhang_1, zhang_2, zhang_3, zhang_4, zhang_5, zhang_6, zhang_7, zhang_8, zhang_9, zhang_10), start=1
    )
}
SELECTION_RULES = (zhang_5, zhang_6, zhang_7)


def with_colliders(pag: Pag, triples: Triples, least: float = SURE) -> Pag:
    """Set the heads that have these log odds, from the colliders that the tails already there allow."""
    for (end, middle), support in triples.support(lambda end, middle: pag.at[middle][end] != TAIL).items():
        pag.log_odds = sum(support.values()) - triples.prior.get((middle, end), 0)
        if pag.log_odds >= least:
            pag.mark(middle, end, HEAD, "collider")
    pag.log_odds = least
    pag.graph.ambiguous = triples.ambiguous(pag.graph, least)
    return pag


def orient_pag(
    links: Mask, triples: Triples, separates: SepsetQuery, constraints: Constraints, selection: bool
) -> MixedGraph:
    """Knowledge, then colliders, then Zhang's rules.

    A required edge or path gives a --> b. A tier gives only a head at the later end, since the earlier end may be a
    cause or share a hidden one; a randomized variable shares none, and gets the tail. A forbidden direct effect gives
    no mark: a may still act on b through something hidden.
    """

    def complete(pag: Pag, known: Constraints) -> MixedGraph:
        for least in LEVELS if np.ndim(triples.log_odds) else (inf,):
            with_colliders(pag, triples, least).close(selection)
        pag.graph.trust = triples.trust
        _withdraw_tails(pag.graph, known)
        return pag.graph

    unaided = complete(Pag(MixedGraph.from_links(links, CIRCLE), separates), Constraints.none(len(links)))
    if constraints.empty:
        return unaided
    pag = Pag(MixedGraph.from_links(links, CIRCLE), separates)
    effects = successors(constraints.required)
    for a in range(len(links)):
        for b in reach(effects[a], effects.__getitem__).intersection(pag.at[a]):
            pag.mark(a, b, TAIL, "knowledge")
            pag.mark(b, a, HEAD, "knowledge")
    # A head would also deny that the later variable drives selection, where the data shows that it may.
    selecting = (unaided.undirected | unaided.edges(TAIL, CIRCLE)).any(axis=1, keepdims=True)
    for cause in sorted(constraints.randomized):
        for other in pag.at[cause].keys() - constraints.randomized:
            pag.mark(cause, other, TAIL, "knowledge")
    for later, earlier in pairs_in(constraints.not_ancestor & links & ~selecting):
        pag.mark(later, earlier, HEAD, "knowledge")
    graph = complete(pag, constraints)
    opposed = (unaided.marks != graph.marks) & (unaided.marks != CIRCLE) & (graph.marks != CIRCLE)
    opposed |= unaided.arrows & constraints.forbidden
    graph.overruled |= {ordered(a, b) for a, b in pairs_in(opposed)} | triples.contradicted(graph)
    return graph


def _withdraw_tails(graph: MixedGraph, constraints: Constraints) -> None:
    """Weaken a --> b to a o-> b where it is forbidden, or on a directed path that a head or a tier denies.

    Errors in tests can leave such paths, cycles among them.
    """
    arrows = graph.arrows
    parents, children = successors(arrows.T), successors(arrows)
    denied = constraints.not_ancestor | (graph.marks.T == HEAD)
    for a, b in pairs_in(arrows & ~constraints.required):
        if constraints.forbidden[a, b]:
            graph.overruled.add(ordered(a, b))
        elif joins(denied, parents, children, a, b):
            graph.conflicts.add(ordered(a, b))
        else:
            continue
        graph.marks[b, a] = CIRCLE
        del graph.evidence[b, a], graph.log_odds[b, a]


def possible_d_sep(pag: Pag, x: int, y: int) -> set[int]:
    """Nodes among which, if any set separates x from y, one does. `pag` has its colliders and no other marks.

    The true set is of ancestors of x or y, joined to x by a path of colliders. The first of those has a head from x,
    so it leads to y and not through x. Asking only that this be possible leaves far fewer than Possible-D-Sep proper.
    """

    def possible_parents(node: int) -> Iterator[int]:
        return (other for other in pag.at[node] if pag.at[other][node] != HEAD and other not in (x, y))

    above_y = reach([y], possible_parents)
    above = (above_y | reach([x], possible_parents)) - {x, y}

    def onward(step: Pair) -> Iterator[Pair]:
        last, node = step
        if last != x or node in above_y:
            yield from (
                (node, to) for to in pag.at[node] if to in above and to != last and not pag.non_collider(last, node, to)
            )

    return {node for _, node in reach(((x, node) for node in pag.at[x] if node in above), onward)}
