"""The one graph type that algorithms work on: numbered nodes, and a mark at each end of each edge."""

from dataclasses import dataclass, field
from math import inf, log
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from causalcli.arrays import Indices, Mask
from causalcli.results import EdgeType

NONE, TAIL, HEAD, CIRCLE = range(4)

SURE = log(4)
"""The log odds from which a mark is drawn: a chance of 0.8."""

Pair: TypeAlias = tuple[int, int]

EDGE_TYPES: dict[tuple[int, int], EdgeType] = {
    (TAIL, TAIL): "---",
    (TAIL, HEAD): "-->",
    (HEAD, HEAD): "<->",
    (CIRCLE, HEAD): "o->",
    (CIRCLE, CIRCLE): "o-o",
    (TAIL, CIRCLE): "--o",
}


def ordered(a: int, b: int) -> Pair:
    return (a, b) if a < b else (b, a)


def entries(mask: Mask) -> Indices:
    """The (row, column) of each true entry, shape (m, 2). Many times faster than `argwhere` on a sparse mask."""
    return np.stack(np.divmod(np.flatnonzero(mask), mask.shape[1]), axis=1)


def pairs_in(mask: Mask) -> list[Pair]:
    return [(a, b) for a, b in entries(mask).tolist()]


def successors(mask: Mask) -> list[set[int]]:
    """For each row of a mask, its true columns: a node's children among arrows, or its neighbours among links."""
    found: list[set[int]] = [set() for _ in range(len(mask))]
    for a, b in entries(mask).tolist():
        found[a].add(b)
    return found


@dataclass
class MixedGraph:
    """`marks[a, b]` is the mark at b on the edge between a and b: a --> b has HEAD there, and TAIL at [b, a]."""

    marks: NDArray[np.int8]
    evidence: dict[tuple[int, int], str] = field(default_factory=dict)
    """What set `marks[a, b]`, such as "collider", "meek-1" or "knowledge"."""
    conflicts: set[tuple[int, int]] = field(default_factory=set)
    """Edges (a < b) left open because their evidence points both ways or would close a cycle."""
    ambiguous: set[tuple[int, int, int]] = field(default_factory=set)
    """Unshielded triples (a, middle, b), a < b, not known to be colliders or non-colliders. No rule leans on them."""
    overruled: set[tuple[int, int]] = field(default_factory=set)
    """Edges (a < b) whose marks the data would set otherwise than the knowledge does."""
    capped: set[tuple[int, int]] = field(default_factory=set)
    """Edges (a < b) that might have been removed if the search for a separating set had not been cut short."""
    log_odds: dict[Pair, float] = field(default_factory=dict)
    """That `marks[a, b]` is right. Infinite where absent."""
    non_colliders: dict[tuple[int, int, int], float] = field(default_factory=dict)
    """The same for the unshielded triples that are not ambiguous."""
    support: dict[Pair, dict[str, float]] = field(default_factory=dict)
    """The log odds that each kind of evidence lends to a --> b, whether or not that is drawn."""
    trust: float = 1.0
    """The chance that an independence, or a fit, means what it says in this table."""

    @classmethod
    def from_links(cls, links: Mask, mark: int = TAIL) -> Self:
        """Every link of a symmetric (p, p) mask, with `mark` at both ends."""
        return cls(links.astype(np.int8) * np.int8(mark))

    @classmethod
    def from_arrows(cls, arrows: Mask) -> Self:
        """A directed graph from a (p, p) mask indexed [tail, head]."""
        return cls(np.where(arrows, HEAD, arrows.T * TAIL).astype(np.int8))

    @classmethod
    def from_pdag(cls, arrows: Mask, undirected: Mask) -> Self:
        """These arrows, and an undirected edge for each other pair that `undirected` has either way round."""
        return cls(np.maximum(cls.from_arrows(arrows).marks, cls.from_links(undirected | undirected.T).marks))

    @property
    def size(self) -> int:
        return len(self.marks)

    @property
    def links(self) -> Mask:
        return self.marks.astype(bool)

    @property
    def arrows(self) -> Mask:
        """The edges a --> b, indexed [a, b]."""
        return self.edges(TAIL, HEAD)

    @property
    def undirected(self) -> Mask:
        return self.edges(TAIL, TAIL)

    def edges(self, near: int, far: int) -> Mask:
        """The edges with mark `near` at a and mark `far` at b, indexed [a, b]."""
        found: Mask = (near == self.marks.T) & (self.marks == far)
        return found

    def orient(self, tail: int, head: int, evidence: str, log_odds: float = inf) -> None:
        """Make the edge tail --> head."""
        self.marks[tail, head], self.marks[head, tail] = HEAD, TAIL
        self.evidence[tail, head], self.log_odds[tail, head] = evidence, log_odds

    def doubts(self, a: int, middle: int, b: int) -> bool:
        """Whether the triple is ambiguous, with its ends in either order."""
        return ((a, middle, b) if a < b else (b, middle, a)) in self.ambiguous
