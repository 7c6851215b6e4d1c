"""Checks of a fitted graph beyond covariances: cumulants for an edge's direction, and unexplained nonlinearity.

If a --> b, the residual r of b's reading, with the error-free slopes, holds b's disturbance and errors alone. None of
those is in the readings of both a and b, so the cumulants (r, a, b), (r, a, a, b) and (r, a, b, b) are 0. If b --> a,
they are not, unless b is Gaussian. The first sees skewed noise, and the others symmetric noise too.

Curves among the readings that a fitted graph cannot explain: signs of a curved effect, or of a wrong graph.
Errors alone bend the readings of variables that are not Gaussian. So a linked pair counts only if it also fails the
test of cumulants each way that it may point, and any other pair only if it should be independent.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import prod

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.graph.equivalence import cpdag
from causalcli.graph.mixed import MixedGraph, pairs_in
from causalcli.graph.walks import reachable
from causalcli.methods.measurement.errors import error_covariance
from causalcli.methods.measurement.search import Candidate, around
from causalcli.stats.distributions import chi_square_p
from causalcli.stats.noisy_covariance import GraphFit, fit_graph

MOST_SHARED = 3
FEWEST_ROWS = 200

LEVEL = 1e-4
MOST_SHORTCUTS = 10
REACH = 2
"""A graph that explains the bends may cost this many edges more than the best."""


@dataclass(frozen=True, eq=False)
class CumulantTest:
    readings: Floats
    """Standardized rows (n, p), in which NaN is a gap."""
    errors: Floats
    """The share of each column's variance that is error."""
    doubt: Floats
    """The covariance (p, p) of those shares."""

    def allows(self, graph: MixedGraph, cause: int, effect: int) -> float:
        """The p-value of cause --> effect, under the likeliest choice of the effect's other parents."""
        known = [parent for parent in np.flatnonzero(graph.arrows[:, effect]).tolist() if parent != cause]
        shared = np.flatnonzero(graph.undirected[effect] & graph.links[cause]).tolist()
        if len(shared) > MOST_SHARED:
            return 1.0
        choices = (more for size in range(len(shared) + 1) for more in combinations(shared, size))
        return max(self._p_value([cause, *known, *more], effect) for more in choices)

    def _p_value(self, parents: list[int], effect: int) -> float:
        """The cause is the first parent."""
        rows = self.readings[:, [*parents, effect]]
        rows = rows[~np.isnan(rows).any(axis=1)]
        if len(rows) < FEWEST_ROWS:
            return 1.0
        columns = np.ascontiguousarray((rows - rows.mean(axis=0)).T)
        inputs, a, b = columns[:-1], columns[0], columns[-1]
        corrected = inputs @ inputs.T / len(b) - np.diag(self.errors[parents])
        if np.linalg.eigvalsh(corrected)[0] < 1e-3:
            return 1.0
        inverse = np.linalg.inv(corrected)
        slopes = inverse @ inputs @ b / len(b)
        residual = b - slopes @ inputs
        partners = (a, b), (a, a, b), (a, b, b)
        statistics, influences = map(np.array, zip(*(cumulant([residual, *rest]) for rest in partners), strict=True))
        # The slopes are estimates, through the rows and through the error variances.
        pull = np.array([[cumulant([column, *rest])[0] for column in inputs] for rest in partners]) @ inverse
        variance = np.cov(influences - pull @ (inputs * residual)) / len(b)
        variance += (pull * slopes) @ self.doubt[np.ix_(parents, parents)] @ (pull * slopes).T
        return chi_square_p(statistics @ np.linalg.pinv(variance, 1e-14) @ statistics, len(partners))


def cumulant(columns: Sequence[Floats]) -> tuple[float, Floats]:
    """The joint cumulant of three or four centred columns (n,), and each row's influence on it, up to a constant."""
    influence = np.prod(columns, axis=0)
    value = influence.mean()
    for size in range(1, len(columns) - 1):
        for chosen in combinations(range(len(columns)), size):
            rest = np.mean(prod(column for k, column in enumerate(columns) if k not in chosen))
            term = rest * prod(columns[k] for k in chosen)
            influence, value = influence - term, value - term.mean() / 2
    return float(value), influence


def unexplained(readings: Floats, nonlinear_terms: Mask, fit: GraphFit) -> Mask:
    """Of the pairs that bend, symmetric (p, p). The readings are standardized rows (n, p)."""
    test = CumulantTest(readings, fit.errors, error_covariance(fit))
    graph, below = cpdag(fit.arrows), reachable(fit.arrows)
    found = nonlinear_terms & ~(below.T @ below)
    for a, b in pairs_in(nonlinear_terms & fit.arrows):
        ways = [(a, b)] if graph.arrows[a, b] else [(a, b), (b, a)]
        found[a, b] = found[b, a] = all(test.allows(graph, *way) < LEVEL for way in ways)
    return found


def with_cancelled_links(best: Candidate, nonlinear: Mask, forbidden: Mask, penalty: float) -> Iterator[Candidate]:
    """The best with one more effect among the variables that bend. Other paths can hide it from the covariances."""
    cost, fit = best
    nodes = np.any(nonlinear, axis=0)
    shortcuts = (
        reachable(fit.arrows) & ~fit.arrows & ~forbidden & np.outer(nodes, nodes) & ~np.eye(len(nonlinear), dtype=bool)
    )
    for pair in pairs_in(shortcuts)[:MOST_SHORTCUTS]:
        dag = fit.arrows.copy()
        dag[pair] = True
        fuller = fit_graph(fit.readings, dag, near=fit)
        yield Candidate(cost + fuller.cost(penalty) - fit.cost(penalty), fuller)


def explaining(candidates: list[Candidate], readings: Floats, nonlinear_terms: Mask, penalty: float) -> list[Candidate]:
    """The candidates near the best that explain all these bends. Those alike at their variables are tested once."""
    near, found = around(nonlinear_terms), []
    fails: dict[bytes, np.bool] = {}
    for each in candidates:
        if each.cost > candidates[0].cost + REACH * penalty:
            break
        if (edges := (each.fit.arrows & near).tobytes()) not in fails:
            fails[edges] = unexplained(readings, nonlinear_terms, each.fit).any()
        if not fails[edges]:
            found.append(each)
    return found
