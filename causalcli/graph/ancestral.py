"""From a skeleton, its triples and knowledge to a partial ancestral graph (PAG)."""

from collections.abc import Iterator

from causalcli.arrays import Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import CIRCLE, HEAD, TAIL, MixedGraph, Pair, ordered, pairs_in, successors
from causalcli.graph.triples import Judge, Triples
from causalcli.graph.walks import joins, reach
from causalcli.graph.zhang import Pag


def with_colliders(pag: Pag, triples: Triples) -> Pag:
    """Put two heads at the middle of each collider that the tails already there allow."""
    for a, middle, b in triples.listed(triples.collider):
        if TAIL not in (pag.at[middle][a], pag.at[middle][b]):
            pag.mark(middle, a, HEAD, "collider")
            pag.mark(middle, b, HEAD, "collider")
    pag.graph.ambiguous = triples.ambiguous(pag.graph)
    return pag


def orient_pag(
    links: Mask, triples: Triples, separates: Judge, constraints: Constraints, selection: bool
) -> MixedGraph:
    """Knowledge, then colliders, then Zhang's rules.

    A required edge or path gives a --> b. A tier gives only a head at the later end, since the earlier end may be a
    cause or share a hidden one. A forbidden direct effect gives no mark: a may still act on b through something hidden.
    """

    def complete(pag: Pag, known: Constraints) -> MixedGraph:
        with_colliders(pag, triples).close(selection)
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
        del graph.evidence[b, a]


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
