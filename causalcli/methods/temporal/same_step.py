"""Effects within a step: the links among what the lags leave over, directed by knowledge, the past or the noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import copysign, log1p, sqrt

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import Pdag, cpdag
from causalcli.graph.mixed import MixedGraph, Pair, pairs_in
from causalcli.limits import SAME_STEP_ROWS
from causalcli.methods.temporal.equation import Equation, Terms
from causalcli.methods.temporal.links import Link, link_of
from causalcli.methods.temporal.selection import Choice, Selection
from causalcli.search.order import order_search, sinks_last
from causalcli.stats.basis import Layout
from causalcli.stats.diagnostics import standardized
from causalcli.stats.distributions import chi_square_p, critical_value
from causalcli.stats.entropy import negentropy
from causalcli.stats.gram import Gram
from causalcli.stats.regression import LinearFit
from causalcli.stats.residuals import dependence
from causalcli.stats.scores import GaussianScore
from causalcli.stats.time.series import Series, thinned

PAST = "lagged-collider"
_CLEAR = 0.75
"""By what share of the penalty of a lagged term one direction must be the cheaper."""
_MISFIT_SHARE = 0.15
"""Where the whole table misfits, it must also save this share of the link's own deviance."""
_LEAST_LOG_ODDS, _MISFIT_LEAD = 11, 0.15
"""The lead that the noise needs: absolute, and over the root of the rows, since real noise is never quite even."""
_DEPENDENT = 3.0
"""The z above which a cause and the noise of its effect are dependent."""


@dataclass(frozen=True, eq=False)
class SameStep:
    graph: MixedGraph
    links: Sequence[Link]
    """Each link of the graph among the innovations, from either end."""


@dataclass(frozen=True, eq=False)
class Directions:
    selection: Selection
    lagged: Sequence[Choice]
    """The equations without effects within a step."""
    innovations: Floats
    """Shape (rows, p)."""
    misfit: bool
    """Whether every pair of the table is a little dependent."""
    _leads: dict[tuple[int, ...], tuple[float, float]] = field(default_factory=dict)

    def graph(self, links: Sequence[Link], constraints: Constraints, required: Mask) -> MixedGraph:
        """Knowledge directs first, then the clearest evidence, and last the colliders, if they agree with the rest."""
        dag = np.zeros(required.shape, dtype=bool)
        for link in links:
            dag[link.source, link.target] = True
        pdag = Pdag(MixedGraph.from_links(dag | dag.T), constraints)
        pdag.orient(dict.fromkeys(pairs_in(constraints.forbidden.T & (dag | dag.T)), "knowledge"))
        while undecided := set(pairs_in(np.triu(pdag.graph.undirected))) - pdag.graph.conflicts:
            lead, arrow, evidence = max(self._verdict(a, b, pdag.parents[a] | pdag.parents[b]) for a, b in undecided)
            if lead < 1:
                break
            pdag.orient({arrow: evidence})
        pdag.orient(dict.fromkeys(pairs_in(pdag.graph.undirected & required & ~required.T), "knowledge"))
        if not (self.misfit or (pdag.graph.arrows & ~dag).any()):
            pattern = cpdag(dag)
            pdag.orient({arrow: pattern.evidence[arrow] for arrow in pairs_in(pattern.arrows)})
            pdag.close()
        return pdag.graph

    def _verdict(self, a: int, b: int, parents: set[int]) -> tuple[float, Pair, str]:
        """The lead of the likelier arrow over its bar, the arrow, and its main evidence."""
        others = sorted(parents)
        if (key := (a, b, *others)) not in self._leads:
            noise = standardized(self.innovations[thinned(len(self.innovations), SAME_STEP_ROWS)][:, key]).values
            self._leads[key] = self._lead_by_past(a, b, others), _lead_by_noise(noise)
        past, shape = self._leads[key]
        return (
            abs(past + shape),
            (a, b) if past + shape > 0 else (b, a),
            PAST if abs(past) > abs(shape) else "non-gaussian",
        )

    def _lead_by_past(self, a: int, b: int, others: list[int]) -> float:
        """Of a --> b over b --> a. If a --> b, the past of b is independent of a until b is given, so the wrong way
        round each equation needs lags that only the other needs in truth. The winner must also beat a hidden cause."""
        selection, penalty = self.selection, critical_value(self.selection.level, 1)
        alone = {k: selection.choose(k, others, self.lagged[k].chosen) for k in (a, b)}
        costs = {k: selection.cost(k, choice) for k, choice in alone.items()}
        forward, backward = (
            selection.cost(effect, selection.choose(effect, [*others, cause], alone[effect].chosen)) - costs[effect]
            for cause, effect in ((a, b), (b, a))
        )
        left = standardized(np.array([Equation(selection.terms, k, alone[k].chosen).residuals for k in (a, b)]).T)
        shared = -len(left.values) * log1p(1e-12 - left.values.prod(axis=1).sum() ** 2 / left[3].prod())
        saving = max(min(max(forward, backward), penalty - shared) - min(forward, backward), 0)
        return copysign(saving, backward - forward) / (_CLEAR * penalty + self.misfit * _MISFIT_SHARE * shared)


def links_among(
    innovations: Floats, constraints: Constraints, level: Callable[[int], float], rng: Generator
) -> list[Link]:
    """Those of the sparsest DAG of the innovations which pass a test that allows for uneven noise."""
    terms, size, links = Terms(Series.of(innovations), 0), innovations.shape[1], []
    values, _, _, counts = standardized(innovations)
    correlation = values.T @ values / np.sqrt(np.outer(counts, counts))
    np.fill_diagonal(correlation, 1 + 1e-6)
    rows, bar = int(np.median(counts)), critical_value(level(size), 1)
    involved = (np.triu(correlation, 1) ** 2 * rows > bar / 2) & ~(constraints.forbidden & constraints.forbidden.T)
    if rows <= 10 or not involved.any():
        return []
    gram = Gram(correlation, np.zeros(size), np.ones(size), Layout.straight([1] * size), rows)
    dag = order_search(GaussianScore(gram, level(size)), constraints, rng, sinks_last(correlation, rows))
    for effect in np.flatnonzero(dag.any(axis=0)).tolist():
        equation = Equation(terms, effect, np.flatnonzero(dag[:, effect]).tolist())
        links += [link_of(equation, [cause], chi_square_p(equation.evidence([cause]), 1)) for cause in equation.chosen]
    links.sort(key=lambda link: link.p_value)
    while links and links[-1].p_value > level(len(links)):
        links.pop()
    return links


def _lead_by_noise(noise: Floats) -> float:
    """Hyvärinen and Smith's likelihood ratio of a --> b to b --> a, over its bar; 0 unless the winner's noise is
    independent of its cause. `noise` (n, k) holds the standardized innovations of a, of b and of their other causes."""
    pair, others = noise[:, :2], noise[:, 2:]
    pair = standardized(LinearFit(others, pair).residuals if others.size else pair).values.T
    left = standardized((pair[::-1] - np.mean(pair[0] * pair[1]) * pair).T).values.T
    forward, backward = len(noise) * (negentropy(pair) + negentropy(left))
    winner = int(backward > forward)
    if dependence(pair[winner], left[winner], "line").score > _DEPENDENT:
        return 0.0
    return float(forward - backward) / max(_LEAST_LOG_ODDS, _MISFIT_LEAD * sqrt(len(noise)))
