"""What the changes say of directions: of edges whose ends both change, of unshielded triples, and of shared drivers."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import combinations, product
from math import log
from typing import Literal, NamedTuple

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.graph.equivalence import Triples, unshielded_triples
from causalcli.graph.walks import topological_order
from causalcli.methods.changing.regression import Change, ChangingFit
from causalcli.methods.changing.rows import ChangeTest, Rows
from causalcli.methods.changing.search import ChangingScore, Proposals
from causalcli.methods.changing.segments import Segments
from causalcli.search.colliders import scored_triples
from causalcli.stats.interfaces import Outcome

DEPENDENT = 0.01
CLEAR_ODDS = 50
"""How many times larger the p-value must be the right way round."""
CLEAR_EDGES = 2.0
"""How many edges' worth cheaper the plainer of two accounts must be."""
IN_STEP = 0.9

CLEAR_TRIPLE = 2.0
"""A dependence that is worth so many edges needs no closer look."""


class Together(NamedTuple):
    """The closest agreement between a change of one mechanism and a change of another."""

    correlation: float
    p_value: float

    def beyond_chance(self, level: float) -> bool:
        """Slow curves hold few independent values, so that even a near match has a modest p-value."""
        return self.p_value < (max(level, 0.05) if self.correlation > IN_STEP else level)


class Direction(NamedTuple):
    """As a judgement of the edge between a and b: "forward" is a -> b, and "neither" is a shared driver."""

    verdict: Literal["forward", "backward", "both", "neither"]
    log_odds: float
    model: str


def direction(score: ChangingScore, a: int, b: int, parents: Sequence[int]) -> Direction:
    """P(cause) and P(effect | cause) change independently, and in fewer ways, only the right way round."""
    rows = score.rows
    families = [((x, parents), (y, sorted([x, *parents]))) for x, y in ((a, b), (b, a))]
    ways = [(rows.fit(*cause), rows.fit(*effect)) for cause, effect in families]
    credits = [score.negentropy_gain(*cause) + score.negentropy_gain(*effect) for cause, effect in families]
    forward, backward = (together(*fits, rows.segments) for fits in ways)
    by_independence = log(forward.p_value + 1e-300) - log(backward.p_value + 1e-300)
    saving, plainer = _plainer(ways, credits, CLEAR_EDGES * score.penalty)
    log_odds = by_independence / 2 + saving / score.penalty
    if forward.beyond_chance(DEPENDENT) and backward.beyond_chance(DEPENDENT):
        return Direction("neither", log_odds / 10, "shared-driver")
    independent = abs(by_independence) > log(CLEAR_ODDS) and min(forward.p_value, backward.p_value) < DEPENDENT
    if independent and (plainer is None or saving * by_independence > 0):
        log_odds = log_odds if saving * by_independence > 0 else by_independence / 2
        return Direction("forward" if log_odds > 0 else "backward", log_odds, "independent-changes")
    if plainer is not None and not independent:
        return Direction("forward" if saving > 0 else "backward", saving / score.penalty, plainer)
    return Direction("both", float(np.clip(log_odds, -2, 2)), "independent-changes")


def _plainer(
    ways: Sequence[tuple[ChangingFit, ChangingFit]], credits: Sequence[float], clear: float
) -> tuple[float, str | None]:
    """How much less the first way costs than the second, and what, if anything, clearly speaks for the cheaper.

    The prices of the same number of changes differ by chance, so a saving alone is no evidence.
    """
    # Rows with a gap at either end are missing from one fit of each way, so costs are taken per row.
    costs = [
        sum(fit.cost / max(fit.used.mean(), 1e-9) for fit in fits) - c for fits, c in zip(ways, credits, strict=True)
    ]
    saving = float(costs[1] - costs[0])
    better, worse = (0, 1) if saving > 0 else (1, 0)
    changes = [sum(len(fit.changes) for fit in fits) for fits in ways]
    reasons = {
        "fewer-changes": changes[better] < changes[worse],
        "non-gaussian": credits[better] - credits[worse] > clear,
        "additive-noise": len(ways[better][1].nonlinear) > len(ways[worse][0].nonlinear),
    }
    return saving, next((name for name, holds in reasons.items() if holds and abs(saving) > clear), None)


def shared_drivers(fits: Mapping[int, ChangingFit], segments: Segments) -> dict[tuple[int, int], Together]:
    """The pairs of mechanisms whose changes agree more than chance allows."""
    found = {(a, b): together(fits[a], fits[b], segments) for a, b in combinations(sorted(fits), 2)}
    return {pair: agreement for pair, agreement in found.items() if agreement.beyond_chance(DEPENDENT / len(found))}


def together(first: ChangingFit, second: ChangingFit, segments: Segments) -> Together:
    from scipy.special import betainc

    found = []
    for x, y in product(*([_course(change) for change in fit.changes.values()] for fit in (first, second))):
        df = (_independent_values(x, y) if segments.ordered else len(x) - 1) - 1
        correlation = min(abs(float(x @ y)), 1.0)
        # A curve is never known exactly, so no match counts as perfect.
        p_value = betainc(df / 2, 0.5, max(1 - correlation**2, 0.01)) if df > 0 else 1.0
        found.append((float(p_value), -correlation))
    p_value, correlation = min(found, default=(1.0, 0.0))
    return Together(-correlation, min(len(found) * p_value, 1.0) if found else 1.0)


def _course(change: Change) -> Floats:
    """The one curve (d,) that a change mostly follows, of mean 0 and length 1."""
    curves = change.curve.reshape(-1, change.curve.shape[-1])
    course: Floats = np.linalg.svd(curves - curves.mean(axis=1, keepdims=True), full_matrices=False)[2][0]
    return course


def _independent_values(x: Floats, y: Floats) -> float:
    """Bartlett's count, from the two curves' cosine spectra, blurred so that phase does not matter."""
    spectra = []
    for curve in (x, y):
        power = np.abs(np.fft.rfft(np.r_[curve, curve[::-1]])[1 : len(curve)]) ** 2
        blurred = np.convolve(np.pad(power, 2, mode="symmetric"), [1, 4, 6, 4, 1], mode="valid")
        spectra.append(blurred / blurred.sum())
    return min(1 / max(float(spectra[0] @ spectra[1]), 1e-9), len(x) - 1)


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
        return float(statistic / rows.penalties.of_term(rows.layout.widths[earlier] * rows.layout.widths[later]))
