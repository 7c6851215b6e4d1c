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
from causalcli.limits.functional import CONFOUNDING_ROWS, CONFOUNDING_SCREEN_ROWS
from causalcli.methods.functional.direction import LINEAR
from causalcli.methods.functional.lingam import LEAST_ROWS, LEVEL, standardized
from causalcli.stats.algebra import whitener
from causalcli.stats.basis import Smoother
from causalcli.stats.distributions import as_z
from causalcli.stats.entropy import non_gaussian
from causalcli.stats.residuals import dependence
from causalcli.stats.robust import outliers

_RADII = np.array([0.5, 0.9, 1.3, 1.7])
_ANGLES = np.arange(12) * np.pi / 12
_POINTS = (_RADII[:, None, None] * np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])).reshape(-1, 2)
_DEGREE = 9
_ROUGHNESS = 0.003
"""How closely a polynomial of that degree follows a source's log characteristic function."""

LEAST_LEVELS = 10
"""Coarse rounding makes a column look like the cause of whatever it is linked to."""

_SMALL_EFFECT = 0.5
"""As a share of the pair's correlation. A direct effect below this can hide behind a hidden cause."""
# Normal scores of dependence or misfit.
_FITS, _FAILS, _FAILS_CLEARLY = 2.33, 3.0, 5.0


class SourceModels:
    """The χ² misfit of linear models of independent sources to standardized (n,) variables that are not collinear.

    The log characteristic function of x and y is then a sum of one function per source, which depends on (s, t) only
    through the source's loadings. So the fit is weighted least squares, whatever the sources' distributions:

        x --> y alone:               (1, b), (0, 1)
        a hidden cause alone:        (1, 0), (0, 1), (1, c)
        x --> y and a hidden cause:  (1, b), (0, 1), (1, c)

    A loading is held as an angle: 0 for a source of x alone, and a right angle for one of y alone.
    """

    def __init__(self, x: Floats, y: Floats) -> None:
        correlation = float(np.mean(x * y))
        self._slope = abs(correlation)
        self._fit = _CharacteristicFit(x, y * np.copysign(1, correlation), self._slope)
        self.hidden_cause = float(self._fit.misfit(0, np.pi / 2, np.linspace(0, np.pi / 2, 41)[1:-1]).min())

    @property
    def hidden_cause_score(self) -> float:
        """About standard normal if a hidden cause alone links the pair."""
        return float(as_z(self.hidden_cause, self._fit.df))

    def effect(self) -> float:
        """Of x on y, and no hidden cause. Its size is that of least squares, give or take the sampling error."""
        angles = np.arctan(self._slope) + np.linspace(-0.04, 0.04, 5)
        return float(min(self._fit.misfit(angle, np.pi / 2, angle[None])[0] for angle in angles))

    def hidden_cause_and_effect(self, least: float) -> float:
        """Of either variable on the other, where the effect is at `least` that share of their correlation."""
        anywhere = np.linspace(0, np.pi, 80, endpoint=False) + 0.01
        effects = np.arctan(self._slope * np.array([least, -least, (1 + least) / 2, -1, 1, 1.5]))
        forward = min(self._fit.misfit(effect, np.pi / 2, anywhere).min() for effect in effects)
        backward = min(self._fit.misfit(0, np.pi / 2 - effect, anywhere).min() for effect in effects)
        return float(min(forward, backward))


class _CharacteristicFit:
    """The log characteristic function on a grid, weighted by the inverse of its sampling covariance."""

    def __init__(self, x: Floats, y: Floats, correlation: float) -> None:
        self.root = np.linalg.cholesky([[1, correlation], [correlation, 1]])
        phases = _POINTS @ np.linalg.solve(self.root, [x, y])
        waves = np.cos(phases.astype(np.float32)) + 1j * np.sin(phases.astype(np.float32))
        means = waves.mean(axis=1, dtype=np.complex128)
        influence = waves / means[:, None] - 1
        covariance = np.cov(np.concatenate([influence.real, influence.imag])) / len(x)
        covariance += _ROUGHNESS**2 * np.eye(len(covariance))
        self.weighting = whitener(covariance)
        angles = np.unwrap(np.angle(means).reshape(len(_RADII), -1), axis=0).ravel()
        self.target = self.weighting @ np.concatenate([np.log(np.abs(means)), angles])
        sampled = np.sum(1 - _ROUGHNESS**2 * np.square(self.weighting).sum(axis=0))
        self.df = max(round(sampled) - 12, 1)

    def misfit(self, first: float, second: float, thirds: Floats) -> Floats:
        """(m,): what is left by sources at the angles `first`, `second` and each of `thirds`."""
        design = self._source(np.array([first, second]))
        fixed = np.linalg.svd(np.concatenate(list(design), axis=1), full_matrices=False)[0]
        target = self.target - fixed @ (fixed.T @ self.target)
        third = self._source(thirds)
        third -= fixed @ (fixed.T @ third)
        along = target @ third
        gram = third.mT @ third + 1e-3 * np.eye(third.shape[2])
        left: Floats = target @ target - np.sum(along * np.linalg.solve(gram, along[..., None])[..., 0], axis=1)
        return left

    def _source(self, angles: Floats) -> Floats:
        """(m, grid, terms): the functions that a source at each angle can add. Real parts are even, the others odd."""
        loadings = np.linalg.solve(self.root, [np.cos(angles), np.sin(angles)])
        along = (_POINTS @ (loadings / np.linalg.norm(loadings, axis=0))).T / _RADII[-1]
        degrees = np.arange(2, _DEGREE + 1)
        powers = np.polynomial.polynomial.polyvander(along, _DEGREE)[..., 2:]
        terms: Floats = self.weighting @ np.concatenate([powers * (degrees % 2 == 0), powers * (degrees % 2)], axis=1)
        return terms


class _Claim(NamedTuple):
    """A head at b, and `mark` at a."""

    strength: float
    a: int
    b: int
    mark: int


def refine_pag(pag: MixedGraph, data: Floats, constraints: Constraints) -> MixedGraph:
    """A copy of `pag` with fewer circles, from complete (n, p) data. No other mark changes, and no link."""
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
        claims = sorted(_claims(refined, edges, standard, tried), reverse=True)
        accepted = [_accept(refined, claim, constraints) for claim in claims]
        if not any(accepted):
            return refined.graph
        circles = refined.graph.marks == CIRCLE


def _claims(
    pag: Pag, edges: list[Pair], standard: Floats, tried: set[tuple[Pair, tuple[int, ...]]]
) -> Iterator[_Claim]:
    """Test each edge under the adjustments that have not been tried on it yet."""
    arrows = pag.graph.arrows
    for done, edge in enumerate(edges):
        progress.report("Looking for hidden causes", done / len(edges))
        for given in _adjustments(pag, arrows, *edge):
            if (edge, given) not in tried and 2 * len(given) + LEAST_ROWS <= standard.shape[1]:
                tried.add((edge, given))
                if claim := _claim(*edge, standard[list(edge)], standard[list(given)]):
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


def _claim(a: int, b: int, pair: Floats, given: Floats) -> _Claim | None:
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
    if better > _FAILS and _hidden_cause_alone(x, y) and not _curved(pair, given):
        return _Claim(better, a, b, HEAD)
    return None


def _hidden_cause_alone(x: Floats, y: Floats) -> bool:
    """It can be claimed only where the data rule out every direct effect that is not small."""
    models = SourceModels(x, y)
    return models.hidden_cause_score < _FAILS and models.hidden_cause < models.hidden_cause_and_effect(_SMALL_EFFECT)


def _curved(pair: Floats, given: Floats) -> bool:
    """Whether curves, from one of the pair or from the given variables, could be what looks like a hidden cause."""
    for cause, effect in (pair, pair[::-1]):
        noise = effect - Smoother(np.vstack([cause, given]).T).fit(effect).values
        if dependence(cause, noise).score < _FAILS:
            return True
    if not len(given):
        return False
    smoother = Smoother(given.T)
    return not _hidden_cause_alone(*standardized(np.array([row - smoother.fit(row).values for row in pair])))


def _accept(pag: Pag, claim: _Claim, constraints: Constraints) -> bool:
    """Set a claim's marks, unless they go against the knowledge or the marks that are there."""
    _, a, b, mark = claim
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
    pag.mark(a, b, mark, LINEAR)
    pag.mark(b, a, HEAD, LINEAR)
    return True
