"""How far a table's independences can be believed, and so how sure each of its triples is.

A triple is read from two tests of its ends: one given its middle, and one without. If it is read wrongly, the ends have
a weak link of their own that happens to cancel the dependence in one of them. How often that happens depends on how
common weak links are, which is estimated from the table (empirical Bayes).

The constants come from benchmarks/arrows.py.
"""

from dataclasses import replace
from math import comb, log, tanh

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.graph.equivalence import Triples, cpdag, extension_order
from causalcli.graph.mixed import pairs_in, successors
from causalcli.limits import CALIBRATED_PAIRS
from causalcli.search.subsets import p_values_given
from causalcli.stats.algebra import PAD, padded
from causalcli.stats.distributions import two_sided_tail
from causalcli.stats.interfaces import IndependenceTest

SCALES = 2.0 ** np.arange(6)
"""The standard deviations of a pair's z statistic: 1 with no link, and then for ever stronger links."""
PSEUDO_COUNTS = np.array([3, 0.2, 0.2, 0.2, 0.2, 0.2])
"""Imagined pairs at each scale, which matter only in a table of few columns."""
EM_STEPS = 50
MISFIT_TRUST = 0.6
"""What is left of the trust where the model does not hold."""
COARSE_LOG_ODDS, COARSE_SCALE = 1.0, 3.0
"""In real tables the end with fewer distinct values is more often the cause, by log odds of tanh(ln(ratio) / 3)."""


def calibrated(triples: Triples, test: IndependenceTest, dag: Mask, distinct: Floats | None = None) -> Triples:
    """The triples with their log odds: ln f(z given the separating set) - ln f(z given the other), discounted.

    f is the density of the z statistics of all pairs, each given the parents of its later end in `dag`. `distinct`
    (p,) counts each variable's values, and is given where the test's model does not hold.
    """
    if triples.p_values is None or len(dag) < 3:
        return triples
    pairs = _some_pairs(len(dag))
    p_values = p_values_given(test, pairs, parent_separators(dag, pairs))
    tested = ~np.isnan(p_values)
    weights = _mixture_weights(_z_of(p_values[tested]))
    trust = _share_of_zeros(p_values[tested & ~(dag | dag.T)[tuple(pairs.T)]])
    prior = {}
    if distinct is not None:
        trust *= MISFIT_TRUST
        for a, b in pairs_in((dag | dag.T) & (distinct[:, None] < distinct)):
            prior[a, b] = COARSE_LOG_ODDS * tanh(log(distinct[b] / distinct[a]) / COARSE_SCALE)
    with_middle, without_middle = np.log(_densities(_z_of(np.nan_to_num(triples.p_values))) @ weights)
    log_odds = discounted(np.abs(with_middle - without_middle), trust)
    return replace(triples, log_odds=log_odds, prior=prior, trust=trust)


def discounted(log_odds: Floats, trust: float) -> Floats:
    """ln(1 - trust + trust odds): evidence means what it says with the chance `trust`, and otherwise nothing."""
    found: Floats = log_odds + np.log(trust + (1 - trust) * np.exp(-log_odds))
    return found


def diluted(log_odds: Floats | float, share: Floats | float) -> Floats:
    """The log odds of an average: these log odds with the weight `share`, and even odds with the rest."""
    found: Floats = 2 * np.arctanh(np.minimum(share * np.tanh(log_odds / 2), 1 - 1e-12))
    return found


def parent_separators(dag: Mask, pairs: Indices) -> Indices:
    """For pairs (m, 2), the other parents of the later end, padded. Equivalent DAGs give the same sets."""
    graph = cpdag(dag)
    rank = np.argsort(extension_order(graph))
    table = padded(successors(graph.links & (rank[:, None] > rank)))
    earlier, later = np.where(rank[pairs[:, 0]] < rank[pairs[:, 1]], pairs.T, pairs.T[::-1])
    return np.where(table[later] == earlier[:, None], PAD, table[later])


def _some_pairs(size: int) -> Indices:
    """Drawn by their ranks in the lower triangle, which is too large to list for a wide table."""
    ranks = np.random.default_rng(0).choice(comb(size, 2), min(comb(size, 2), CALIBRATED_PAIRS), replace=False)
    later = ((1 + np.sqrt(1 + 8 * ranks)) // 2).astype(np.intp)
    return np.column_stack([later, ranks - later * (later - 1) // 2])


def _z_of(p_values: Floats) -> Floats:
    """The |z| with the same two-sided tail, so that every test is on one scale."""
    z = np.arange(0, 37, 0.05)
    found: Floats = np.interp(-np.log(np.maximum(p_values, 1e-300)), -np.log(two_sided_tail(z)), z)
    return found


def _densities(z: Floats) -> Floats:
    """At each of the scales, up to a constant: (...) -> (..., scales)."""
    found: Floats = np.exp(-((z[..., None] / SCALES) ** 2) / 2) / SCALES
    return found


def _mixture_weights(z: Floats) -> Floats:
    """The share of pairs at each scale, by EM for a mixture of centred Gaussians."""
    densities, weights = _densities(z), np.ones(len(SCALES))
    for _ in range(EM_STEPS):
        weights = weights * ((1 / (densities @ weights)) @ densities) + PSEUDO_COUNTS
        weights /= weights.sum()
    return weights


def _share_of_zeros(p_values: Floats) -> float:
    """Storey's estimate of the share of true nulls: twice the share of p-values above one half."""
    return min(float(2 * np.sum(p_values > 0.5) + PSEUDO_COUNTS[0]) / float(len(p_values) + PSEUDO_COUNTS[0]), 1.0)
