"""Every graph at the causal rate that gives a graph at the measured rate (the problem of Danks and Plis 2014).

Seen every k-th step, a drives b if a walk of k arrows leads from a to b, and the two are linked within a step if walks
of one length below k lead to them from one series. More arrows can only add to either. So the search keeps the arrows
that are certain and those still possible, which bound what is seen from both sides, and branches on one arrow at a
time. A measured graph is an estimate, so where none gives it exactly, the graphs that contradict it least are found.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causalcli.arrays import Floats, Indices, Mask
from causalcli.limits import CAUSAL_RATE_GRAPHS, CAUSAL_RATE_WORK

_SLACK = 1
"""How much more conflict a graph may have and still speak against an arrow."""


@dataclass(frozen=True, eq=False)
class CausalRateGraphs:
    """Graphs are (p, p), indexed [cause, effect], with a series' effect on itself on the diagonal."""

    graphs: tuple[tuple[int, Mask], ...]
    """Each with its factor, the sparsest first."""
    complete: bool
    """Whether those are all, for the factors that they have."""
    conflict: int
    """What the statements that each contradicts weigh. It is 0 if they give the measured graph exactly."""
    shared: Mask
    """The arrows that all of them have, listed or not. Under a conflict, so has each next nearest one found."""
    unsettled: tuple[int, ...]
    """The factors at which the work ran out before any graph was found or all were ruled out."""


def causal_rate_graphs(
    measured: Mask, weights: Floats, factors: Sequence[int], required: Mask, allowed: Mask
) -> CausalRateGraphs:
    """`measured` (2, p, p) has the arrows at the measured rate, and the links within a step (above the diagonal).

    `weights` has the penalty, a whole number, of contradicting each entry.
    """
    searches = [
        _BranchAndBound(measured, weights, factor, CAUSAL_RATE_WORK // max(len(factors) - 1, 1)) for factor in factors
    ]
    for budget in range(int(weights.sum()) + 1):
        found = {s: list(islice(s.boxes(required, allowed, budget), CAUSAL_RATE_GRAPHS + 1)) for s in searches}
        if any(found.values()) or all(search.spent for search in searches):
            break
    unsettled = tuple(search.factor for search in searches if search.spent and not found[search])
    boxes = [(search.factor, *box) for search in searches for box in found[search]]
    graphs = [(k, graph) for k, low, high in boxes for graph in islice(_between(low, high), CAUSAL_RATE_GRAPHS + 1)]
    graphs.sort(key=lambda graph: (graph[1].sum(), graph[0]))
    shared = np.all([low for _, low, _ in boxes], axis=0) if boxes else required
    cut_short = [search for search, some in found.items() if some and (search.spent or len(some) > CAUSAL_RATE_GRAPHS)]
    # Where the tests must have erred, they may have erred a little more.
    for search in [search for search in searches if found[search]] if budget else cut_short:
        shared = search.upheld(shared, required, allowed, budget + _SLACK * bool(budget), search in cut_short)
    complete = 0 < len(graphs) <= CAUSAL_RATE_GRAPHS and not cut_short
    return CausalRateGraphs(tuple(graphs[:CAUSAL_RATE_GRAPHS]), complete, budget, shared, unsettled)


@dataclass(eq=False)
class _BranchAndBound:
    measured: Mask
    weights: Floats
    factor: int
    work: int
    """What is left."""

    @property
    def spent(self) -> bool:
        return self.work < 0

    def boxes(self, low: Mask, high: Mask, budget: int) -> Iterator[tuple[Mask, Mask]]:
        """Disjoint pairs (low, high) such that every graph between the two is within the budget, and no other is."""
        stack = [(low, high)]
        while stack and not self.spent:
            low, high = stack.pop()
            open_ = np.flatnonzero(high & ~low)
            self.work -= (len(open_) + 30) * (self.factor + 2)
            # Row 0 is the bound itself, and each further row has one open arrow added to it or taken from it.
            flips = np.zeros((len(open_) + 1, low.size), dtype=bool)
            flips[np.arange(len(open_)) + 1, open_] = True
            fewest, most = (self._counts(bound ^ flips.reshape(-1, *low.shape), budget) for bound in (low, high))
            wanted, unwanted = self._penalties(fewest[0], most[0], budget)
            surplus, lacking = (fewest > 0) @ unwanted, (most == 0) @ wanted
            spare = budget - surplus[0] - lacking[0]
            barred, needed = surplus[1:] - surplus[0] > spare, lacking[1:] - lacking[0] > spare
            if spare < 0 or (barred & needed).any():
                continue
            if barred.any() or needed.any():
                stack.append((_with(low, open_[needed], True), _with(high, open_[barred], False)))
            elif (most[0] > 0) @ unwanted + (fewest[0] == 0) @ wanted <= budget:
                yield low, high
            else:
                arrow = int(open_[_most_telling(fewest, most, wanted, unwanted)])
                stack += [(low, _with(high, arrow, False)), (_with(low, arrow, True), high)]

    def upheld(self, candidates: Mask, required: Mask, allowed: Mask, budget: int, to_the_end: bool) -> Mask:
        """The candidates for which a search for a graph without them comes back empty; `to_the_end`, or in its time."""
        shared, unproven = candidates.copy(), np.flatnonzero(candidates & ~required).tolist()
        for arrow in unproven:
            self.work = CAUSAL_RATE_WORK // len(unproven)
            without = next(self.boxes(required, _with(allowed, arrow, False), budget), None)
            shared.flat[arrow] = without is None and not (to_the_end and self.spent)
        return shared

    def _counts(self, graphs: Mask, budget: int) -> Floats:
        """The walks of each graph; and for an exact match, those that are one step longer, by way of what was seen."""
        step = graphs.astype(np.float32)
        if budget:
            return _walks(step, self.factor)
        arrows, links = self.measured.astype(np.float32)
        forks = np.ascontiguousarray(step.mT) @ (links + links.T + np.eye(len(links), dtype=np.float32)) @ step
        longer = np.concatenate([step @ arrows, arrows @ step, np.triu(forks, 1)], axis=1)
        return np.concatenate([_walks(step, self.factor), longer.reshape(len(step), -1)], axis=1)

    def _penalties(self, fewest: Floats, most: Floats, budget: int) -> tuple[Floats, Floats]:
        """Of each count's being 0, and of its being more.

        In an exact match, k + 1 steps lead to the same places whether the single step comes first or last; and one step
        on from a link or from one series lies a link, or a fork of measured arrows. These prune far earlier.
        """
        wanted, unwanted = (self.weights * self.measured).ravel(), (self.weights * ~self.measured).ravel()
        if budget:
            return wanted.astype(np.float32), unwanted.astype(np.float32)
        arrows, links = self.measured
        forks = np.triu(links | arrows.T @ arrows, 1).ravel()
        certain, possible = (counts.reshape(5, -1)[[3, 2]].ravel() > 0 for counts in (fewest, most))
        return np.r_[wanted, certain, forks].astype(np.float32), np.r_[unwanted, ~possible, ~forks].astype(np.float32)


def _most_telling(fewest: Floats, most: Floats, wanted: Floats, unwanted: Floats) -> int:
    """The open arrow on which most depends for what is still to be explained, or else still to be avoided."""
    unsettled = (fewest[0] == 0) & (most[0] > 0)
    penalties = wanted if wanted[unsettled].any() else unwanted
    shares = 1 - most[1:, unsettled] / most[0, unsettled]
    return int((shares**2 @ penalties[unsettled]).argmax())


def _walks(step: NDArray[np.float32], factor: int) -> Floats:
    """(s, p, p) -> (s, 2 p²): in how many ways each arrow and each link at the measured rate comes about."""
    walks, forks = step, np.zeros_like(step)
    for _ in range(factor - 1):
        forks += np.ascontiguousarray(walks.mT) @ walks
        walks = walks @ step
    counts: NDArray[Any] = np.concatenate([walks, np.triu(forks, 1)], axis=1)
    return counts.reshape(len(step), -1)


def _with(graph: Mask, places: Indices | int, value: bool) -> Mask:
    changed = graph.copy()
    changed.flat[places] = value
    return changed


def _between(low: Mask, high: Mask) -> Iterator[Mask]:
    open_ = np.flatnonzero(high & ~low)
    return (_with(low, open_[np.array(kept, dtype=bool)], True) for kept in product((0, 1), repeat=len(open_)))
