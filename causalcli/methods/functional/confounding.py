"""Resolve the circles of a PAG by non-Gaussian evidence, in the spirit of RCD and ParceLiNGAM.

Take an edge's two ends, less what their known parents explain. If a line from one to the other leaves independent
noise, and the reverse line does not, the first is a cause of the second. If neither line does, there is a hidden
cause, a curve, or a hidden cause beside a direct effect. Only the first of these is `<->` in a PAG.
"""

from collections.abc import Iterator
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from causalcli import progress
from causalcli.arrays import Floats, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import CIRCLE, HEAD, TAIL, MixedGraph, Pair, ordered, pairs_in
from causalcli.graph.pag import Pag
from causalcli.graph.walks import ancestors, descendants
from causalcli.limits import CONFOUNDING_ROWS, CONFOUNDING_SCREEN_ROWS
from causalcli.methods.functional.direction import LINEAR
from causalcli.methods.functional.lingam import LEAST_ROWS, LEVEL, standardized
from causalcli.methods.functional.pair_rule import DECIDED, direction_test
from causalcli.stats.basis import Smoother
from causalcli.stats.cumulants import hidden_cause_fit
from causalcli.stats.entropy import non_gaussian
from causalcli.stats.residuals import dependence
from causalcli.stats.robust import outliers

CONFOUNDED = "confounded-effect"
LEAST_LEVELS = 10
"""Coarse rounding makes a column look like the cause of whatever it is linked to."""

_SMALL_EFFECT = 0.6
"""As a share of the pair's correlation. A direct effect below this can hide behind a hidden cause."""
_REFUTED = 0.001
_LOG_ODDS = 3.0
"""Of each mark. Some 95% of them are right where the model holds."""
# Normal scores of dependence.
_FITS, _FAILS, _FAILS_CLEARLY = 2.33, 3.0, 5.0


class _Claim(NamedTuple):
    """A head at b, and `mark` at a."""

    strength: float
    a: int
    b: int
    mark: int
    evidence: str = LINEAR


def refine_pag(pag: MixedGraph, data: Floats, constraints: Constraints, *, beside: bool = False) -> MixedGraph:
    """A copy of `pag` with fewer circles, from complete (n, p) data. No other mark changes, and no link.

    With `beside`, an effect is also sought beside a hidden cause of its two ends. Its evidence is `CONFOUNDED`.
    """
    circles = pag.marks == CIRCLE
    # Under selection, which a tail without a head shows, the noises are not independent.
    if len(data) < LEAST_ROWS or not circles.any() or (pag.undirected | pag.edges(TAIL, CIRCLE)).any():
        return pag
    if not non_gaussian(standardized(data[:CONFOUNDING_SCREEN_ROWS].T), LEVEL).any():
        return pag
    rows = data[:CONFOUNDING_ROWS]
    standard = standardized(np.ascontiguousarray(rows[~outliers(rows).any(axis=1)].T))
    fine = np.count_nonzero(np.diff(np.sort(standard)), axis=1) + 1 >= LEAST_LEVELS
    refined = Pag(deepcopy(pag))
    tried: set[tuple[Pair, tuple[int, ...]]] = set()
    while True:
        edges = pairs_in(np.triu(circles | circles.T) & fine & fine[:, None])
        claims = sorted(_claims(refined, edges, standard, tried, beside), reverse=True)
        accepted = [_accept(refined, claim, constraints) for claim in claims]
        if not any(accepted):
            return refined.graph
        circles = refined.graph.marks == CIRCLE


def _claims(
    pag: Pag, edges: list[Pair], standard: Floats, tried: set[tuple[Pair, tuple[int, ...]]], beside: bool
) -> Iterator[_Claim]:
    """Test each edge under the adjustments that have not been tried on it yet."""
    arrows = pag.graph.arrows
    for done, edge in enumerate(edges):
        progress.report("Looking for hidden causes", done / len(edges))
        for given in _adjustments(pag, arrows, *edge):
            if (edge, given) not in tried and 2 * len(given) + LEAST_ROWS <= standard.shape[1]:
                tried.add((edge, given))
                if claim := _claim(*edge, standard[list(edge)], standard[list(given)], beside):
                    yield claim
                    break


def _adjustments(pag: Pag, arrows: Mask, a: int, b: int) -> list[tuple[int, ...]]:
    """The pair's known parents and spouses; then also those that may be a parent of both."""
    below = descendants(arrows, [a]) & descendants(arrows, [b]) | {a, b}
    known = {*pag.into(a), *pag.into(b)} - below
    shared = {c for c in pag.at[a] if c in pag.at[b] and pag.may_lead(c, a) and pag.may_lead(c, b)} - below
    return [tuple(sorted(known)), tuple(sorted(known | shared))]


def _adjusted(pair: Floats, given: Floats) -> Floats:
    weights = np.linalg.lstsq(given @ given.T, given @ pair.T)[0]
    return standardized(pair - weights.T @ given)


def _claim(a: int, b: int, pair: Floats, given: Floats, beside: bool) -> _Claim | None:
    """The rows of a and b are `pair` (2, n), and those of the variables to adjust for are `given` (k, n)."""
    x, y = _adjusted(pair, given)
    correlation = float(x @ y) / len(x)
    if not _FAILS**2 / len(x) < correlation**2 < 1 - 1e-9 or not non_gaussian(np.array([x, y]), LEVEL).any():
        return None
    forward = dependence(x, y - correlation * x, "line").score
    backward = dependence(y, x - correlation * y, "line").score
    better, worse = sorted([forward, backward])
    if better < _FITS and worse > max(_FAILS_CLEARLY, better + _FAILS_CLEARLY):
        return _Claim(worse - better, *((a, b) if forward < backward else (b, a)), TAIL)
    found = _with_hidden_cause(x, y) if better > _FAILS else None
    if found is None or (found != "alone" and not beside) or _curved(pair, given, found):
        return None
    if found == "alone":
        return _Claim(better, a, b, HEAD)
    # Noise whose spread moves with the cause looks like a confounded effect the other way round.
    if direction_test(x, y, np.empty((len(x), 0))).log_odds * (1 if found == "forward" else -1) < -DECIDED:
        return None
    return _Claim(better, *((a, b) if found == "forward" else (b, a)), TAIL, CONFOUNDED)


def _with_hidden_cause(x: Floats, y: Floats) -> str | None:
    """Whether one hidden cause explains the pair "alone", or beside an effect "forward" or "backward".

    A cause has two sources then, and its effect three. A hidden cause stands alone only where the data rule out every
    direct effect that is not small.
    """
    fits = hidden_cause_fit(x, y), hidden_cause_fit(y, x)
    without_effect = []
    for fit, other, verdict in ((*fits, "forward"), (*fits[::-1], "backward")):
        if fit.effects is None or fit.with_one < _REFUTED:
            continue
        low, high = fit.effects.intervals()[np.abs(fit.effects.values).argmin()]
        # Whether the smaller of the two effects that fit is within three standard errors of 0.
        nil = abs(low + high) < 1.5 * (high - low)
        if not nil and fit.with_one > LEVEL and other.with_one < _REFUTED:
            return verdict
        without_effect.append(nil and max(-low, high) < _SMALL_EFFECT * abs(np.mean(x * y)))
    return "alone" if sum(without_effect) == 2 else None


def _curved(pair: Floats, given: Floats, found: str) -> bool:
    """Whether curves, from one of the pair or from the given variables, could be what looks like a hidden cause."""
    for cause, effect in (pair, pair[::-1]):
        noise = effect - Smoother(np.vstack([cause, given]).T).fit(effect).values
        if dependence(cause, noise).score < _FAILS:
            return True
    smoother = Smoother(given.T)
    return _with_hidden_cause(*standardized(np.array([row - smoother.fit(row).values for row in pair]))) != found


def _accept(pag: Pag, claim: _Claim, constraints: Constraints) -> bool:
    """Set a claim's marks, unless they go against the knowledge or the marks that are there."""
    _, a, b, mark, evidence = claim
    if pag.at[a][b] not in (CIRCLE, mark) or pag.at[b][a] == TAIL or ordered(a, b) in pag.graph.conflicts:
        return False
    for node, other in [(b, a), (a, b)][: 1 + (mark == HEAD)]:
        if pag.at[node][other] == CIRCLE and any(pag.non_collider(c, node, other) for c in pag.into(node)):
            return False
    arrows = pag.graph.arrows
    above, below = ancestors(arrows, [a]), descendants(arrows, [b])
    if a in below or (mark == HEAD and b in descendants(arrows, [a])):
        return False
    if mark == TAIL:
        span = np.ix_(sorted(above), sorted(below))
        if constraints.forbidden[a, b] or (constraints.not_ancestor[span] | (pag.graph.marks.T[span] == HEAD)).any():
            return False
    pag.log_odds = _LOG_ODDS
    pag.mark(a, b, mark, evidence)
    pag.mark(b, a, HEAD, evidence)
    if evidence == CONFOUNDED:
        pag.graph.evidence[a, b] = evidence
    return True
