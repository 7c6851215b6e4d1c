"""Root-cause analysis: which mechanisms of a normal period broke during an incident (after Budhathoki et al. 2022).

A variable's score is the product of how far its residual given its parents grew, the share of its course that no
abnormal parent accounts for, and the share of the symptom's course that it accounts for.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Indices, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import cpdag
from causalcli.graph.mixed import MixedGraph
from causalcli.graph.walks import ancestors, reachable
from causalcli.limits import INCIDENT_GRAPH_ROWS, INCIDENT_RESTARTED_METRICS, OPEN_NEIGHBOURS
from causalcli.search.order import Effort, OrderSearch
from causalcli.stats.basis import Layout
from causalcli.stats.diagnostics import standardized
from causalcli.stats.distributions import f_tail
from causalcli.stats.gram import Gram
from causalcli.stats.scores import GaussianScore

PRIOR_VARIATION = 0.05
"""A variance is estimated as if one more row had been seen this far from the mean, relative to it."""
FEWEST_BLOCKS = 6
SHORTEST_SPELL = 8
"""The fewest rows of a longer incident that count by themselves."""
SPELL_CAUTION = 100
"""Those must pass a level this many times as strict, since real metrics have bursts that a baseline may lack."""
ABNORMAL = 3.0
"""The root mean square, in standard deviations, at which a parent is as likely abnormal as not."""


@dataclass(frozen=True)
class Periods:
    """Deviations from the normal mean in standard deviations, (n, p) and (m, p). A missing cell is 0."""

    before: Floats
    during: Floats
    scale: Floats
    seen: Mask
    """The cells of `during` that are there."""
    rows: Floats
    """The effective number of normal rows of each variable, given its autocorrelation."""
    fraction: Floats
    """What one row is worth."""
    covariance: Floats
    prior: Floats
    """The part of each unit variance that the prior adds."""
    halted: Indices
    """For how many of the last rows each variable has been gone or stuck, or new. 0 where that is not unusual."""

    @classmethod
    def of(cls, before: Floats, during: Floats) -> "Periods":
        z, mean, sd, count = standardized(before)
        z[:, np.fmax.reduce(before) == np.fmin.reduce(before)] = 0
        present = (~np.isnan(before)).sum(axis=0)
        seen = ~np.isnan(during) & (present > 1)
        rho = np.clip(np.einsum("ij,ij->j", z[1:], z[:-1]) / count, 0, 1)
        fraction = (1 - rho) / (1 + rho)
        variance, rows = sd**2 * (z**2).sum(axis=0) / count, np.maximum(present * fraction, 1)
        # A metric that was always 0, such as a count of errors, has only the incident to give it a scale.
        level = np.where((variance == 0) & (mean == 0), np.abs(np.nan_to_num(during)).max(axis=0), mean)
        prior = (PRIOR_VARIATION * level) ** 2 / rows
        scale = np.sqrt(np.maximum(variance + prior, 1e-300))
        normal, deviations = np.nan_to_num((before - mean) / scale), np.where(seen, (during - mean) / scale, 0)
        share = np.where(variance > 0, prior / scale**2, 1)
        covariance = normal.T @ normal / np.sqrt(np.outer(count, count))
        return cls(normal, deviations, scale, seen, rows, fraction, covariance, share, _halted(before, during))

    def graph(self, rng: Generator) -> MixedGraph:
        """The equivalence class of the normal period."""
        size = len(self.rows)
        correlation = self.covariance + np.diag(self.prior + 1e-6)
        pair_rows = np.minimum(np.maximum.outer(self.rows, self.rows), INCIDENT_GRAPH_ROWS)
        layout = Layout.straight([1] * size)
        gram = Gram(correlation, np.zeros(size), np.ones(size), layout, len(self.before), pair_rows)
        effort: Effort = "quick" if size <= INCIDENT_RESTARTED_METRICS else "settled"
        return cpdag(OrderSearch(GaussianScore(gram), Constraints.none(size), rng).run(effort).dag)

    def regression(self, node: int, parents: list[int]) -> tuple[Floats, float]:
        """The slopes in the normal period, and the standard deviation of the residual."""
        among = self.covariance[np.ix_(parents, parents)] + np.diag(self.prior[parents] + 1e-6)
        slopes = np.linalg.solve(among, self.covariance[parents, node])
        return slopes.astype(float), max(1 - slopes @ self.covariance[parents, node], self.prior[node], 1e-6) ** 0.5

    def residuals(self, node: int, parents: list[int], normal: bool = False) -> Floats:
        """In standard deviations of the normal residual.

        None counts for much more than the cell's own deviation: its parent has then left the range of the fit.
        """
        (slopes, sd), rows = self.regression(node, parents), self.before if normal else self.during
        bound = np.abs(rows[:, node]) + ABNORMAL * (rows[:, node] != 0)
        # What a missing parent would have explained is noise.
        spread = np.sqrt(np.minimum(sd**2 + (rows[:, parents] == 0) @ slopes**2, max(sd**2, 1)))
        found: Floats = np.clip(rows[:, node] - rows[:, parents] @ slopes, -bound, bound) / spread
        return found

    def size(self, node: int, parents: list[int]) -> float:
        """The mean square of the residuals in the incident."""
        return float(np.sum(self.residuals(node, parents) ** 2) / max(self.seen[:, node].sum(), 1))


def _halted(before: Floats, during: Floats) -> Indices:
    """The run of equal or missing cells at the end, where it is many times the longest of its kind in `before`."""
    is_gone, steps = np.isnan(during[-1]), np.arange(len(before))[:, None]
    run = np.logical_and.accumulate(np.where(is_gone, np.isnan(during), during == during[-1])[::-1]).sum(axis=0)
    goes_on = np.where(is_gone, np.isnan(before), before == np.roll(before, 1, axis=0))
    longest = (steps - np.maximum.accumulate(np.where(goes_on, -1, steps))).max(axis=0) + ~is_gone
    is_unusual = run >= np.maximum(SHORTEST_SPELL * longest, min(len(during), SHORTEST_SPELL))
    is_new = np.isnan(before).all(axis=0)
    return np.where(is_new, len(during) * ~np.isnan(during).any(axis=0), run * is_unusual)


@dataclass(frozen=True)
class Blame:
    """Each array has shape (p,)."""

    scores: Floats
    p_values: Floats
    """That the mechanism is as it was, not corrected for the number of variables."""
    parents: list[list[int]]
    inherited: Floats
    """The share of each variable's deviation that its parents account for."""


def blame_in_time(
    periods: Periods, graph: MixedGraph, is_given: bool, symptom: int | None, level: float
) -> tuple[Blame, slice]:
    """For the whole incident or, if only a part of it shows a change at this level, for that part. With its rows."""
    found, rows = blame(periods, graph, is_given, symptom), len(periods.during)
    spells = [] if found.p_values.min() < level else [_spell(periods, *each) for each in enumerate(found.parents)]
    p_value, start, stop = min(spells, default=(1, 0, 0))
    if p_value >= level / SPELL_CAUTION:
        return found, slice(0, rows)
    part = replace(periods, during=periods.during[start:stop], seen=periods.seen[start:stop])
    found = blame(part, graph, is_given, symptom)
    return replace(found, p_values=np.maximum(found.p_values, np.array(spells)[:, 0])), slice(start, stop)


def _spell(periods: Periods, node: int, parents: list[int]) -> tuple[float, int, int]:
    """The p-value, start and stop of the most abnormal among parts of 8, 16, 32 or more rows of the incident.

    A part's size is its median, so that a lone spike is no spell. The p-value allows for the parts that were tried.
    """
    squares, normal = (periods.residuals(node, parents, each) ** 2 for each in (False, True))
    rows, best = len(squares), (1.0, 0, 0)
    spans = [SHORTEST_SPELL << k for k in range((rows // SHORTEST_SPELL).bit_length() - 1)]
    for span in spans:
        sizes = np.sort(squares[rows % span :].reshape(-1, span))[:, span // 2]
        p_value = _p_value(periods, node, normal, span, sizes.max()) * len(sizes) * len(spans)
        start = rows % span + int(sizes.argmax()) * span
        best = min(best, (p_value, start, start + span))
    return best


def blame(periods: Periods, graph: MixedGraph, is_given: bool, symptom: int | None) -> Blame:
    """`graph` may have unmeasured nodes, last. Only a given one is trusted to say what cannot reach the symptom."""
    count = len(periods.rows)
    drawn, undirected = graph.arrows, graph.undirected[:count, :count]
    # A path through unmeasured nodes counts as an arrow.
    through = drawn[:count, count:] @ reachable(drawn[count:, count:]) @ drawn[count:, :count]
    arrows = (drawn[:count, :count] | through) & ~np.eye(count, dtype=bool)
    parents = _parents(periods, arrows, undirected)
    sizes = np.array([periods.size(node, own) for node, own in enumerate(parents)])
    moved = np.sum(periods.during**2, axis=0) / np.maximum(periods.seen.sum(axis=0), 1)
    # To halt is as surprising as a Gaussian deviation with the chance of 1 / n.
    surprise = 2 * np.log(len(periods.before)) * (periods.halted > 0)
    courses = np.where(periods.seen, periods.during, np.sqrt(surprise))
    courses, moved = courses / np.maximum(np.linalg.norm(courses, axis=0), 1e-150), np.maximum(moved, surprise)
    sizes = np.maximum(sizes, surprise)
    scores, inherited = np.log1p(sizes), np.clip(1 - sizes / np.maximum(moved, 1e-150), 0, 1)
    if is_given:
        # An outage spreads along links that a normal period does not show, so a like course is enough.
        abnormal = moved**2 / (moved**2 + ABNORMAL**4)
        passed_on = (arrows * abnormal[:, None] * (courses.T @ courses) ** 2).max(axis=0)
        scores, inherited = scores * (1 - passed_on), np.maximum(inherited, passed_on)
    if symptom is not None:
        # A broken relation may reach the symptom without moving it far, and then there is no course to match.
        weight = moved[symptom] ** 2 / (moved[symptom] ** 2 + 1)
        scores *= 1 - weight + weight * (courses[:, symptom] @ courses) ** 4
        if is_given:
            upstream = ancestors(drawn | graph.undirected, [symptom])
            scores *= np.isin(range(count), list(upstream)) | ~graph.links[:count].any(axis=1)
    normal = (periods.residuals(node, own, normal=True) ** 2 for node, own in enumerate(parents))
    p_values = [_p_value(periods, k, each, int(periods.seen[:, k].sum()), sizes[k]) for k, each in enumerate(normal)]
    return Blame(scores, np.where(periods.halted, 0.0, p_values), parents, inherited)


def _parents(periods: Periods, arrows: Mask, undirected: Mask) -> list[list[int]]:
    """Open edges are read so that one mechanism accounts for as much of the change as can be.

    By the chain rule, no conditional law changes by more than the one mechanism that broke.
    """
    best = []
    for node in range(len(arrows)):
        sure, near = np.flatnonzero(arrows[:, node]).tolist(), np.flatnonzero(undirected[node]).tolist()
        near = sorted(near, key=lambda other: -abs(periods.covariance[node, other]))[:OPEN_NEIGHBOURS]
        sets = ([*sure, *some] for count in range(3) for some in combinations(near, count))
        best.append(max((periods.size(node, each), each) for each in sets))
    parents = []
    for node, (size, own) in enumerate(best):
        worse = (k for k in np.flatnonzero(undirected[node]).tolist() if best[k][0] > size and node not in best[k][1])
        parents.append(sorted({*own, *worse}))
    return parents


def _p_value(periods: Periods, node: int, squares: Floats, rows: int, size: float) -> float:
    """The larger of two: an F test on effective rows, and a t test of the incident as one more block of the baseline.

    The second needs no Gaussian tails, and allows for bursts. `squares` are the normal period's squared residuals.
    """
    if not rows or size <= 1:
        return 1.0
    span = max(min(rows, len(squares) // FEWEST_BLOCKS), 1)
    blocks = np.log1p(squares[len(squares) % span :].reshape(-1, span).mean(axis=1))
    if np.log1p(size) <= blocks.max():
        return 1.0
    t = (np.log1p(size) - blocks.mean()) / (blocks.std(ddof=1) * np.sqrt(1 + 1 / len(blocks)) + 1e-9)
    df = np.minimum([len(squares), len(blocks) - 1], periods.rows[node])
    return float(f_tail([size, t**2], [max(rows * periods.fraction[node], 1), 1], df).max())


def abnormal_rows(residuals: Floats, spell: slice) -> slice:
    """The run that best tells residuals like those of `spell` from normal ones (Page's CUSUM)."""
    excess = np.minimum(residuals**2, ABNORMAL**2) - min(np.mean(residuals[spell] ** 2) + 1, ABNORMAL**2) / 2
    totals = np.cumsum([0, *excess])
    end = int((totals - np.minimum.accumulate(totals)).argmax())
    return slice(int(totals[: max(end, 1)].argmin()), end or len(residuals))
