"""How well a DAG, indexed [parent, child], and the model that scored it account for the data."""

from collections.abc import Iterator
from math import erfc, sqrt

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.graph.mixed import entries, pairs_in, successors
from causalcli.graph.walks import reach, reachable, topological_order
from causalcli.search.subsets import p_values_given
from causalcli.stats.algebra import padded
from causalcli.stats.dataset import Dataset, View
from causalcli.stats.gram import Gram
from causalcli.stats.independence import BlockTest
from causalcli.stats.scores import FamilyFit, GaussianScore, inflation_of

SPREAD_CLARITY = 1.5


def misfits(data: Dataset, view: View, dag: Mask) -> bool:
    """Whether what a node's parents leave of it depends on anything but its own effects.

    Its size is looked at too: a U fitted the wrong way round leaves noise that is level but fans out.
    """
    residuals, elsewhere = _residuals(data, view, dag), ~reachable(dag)
    return data.curved(residuals, elsewhere) or data.curved(
        np.sqrt(np.abs(residuals)), elsewhere & data.continuous[:, None], or_sloped=True
    )


def links_in_spread(data: Dataset, view: View, dag: Mask) -> Mask:
    """Links that move no mean, as those of a and b to c = a * b do: the clearest between each two separate parts."""
    clarity = data.nonlinearity(np.sqrt(np.abs(_residuals(data, view, dag))), or_sloped=True) * data.continuous[:, None]
    neighbours = successors(dag | dag.T)
    links, part = np.zeros_like(dag), list(range(len(dag)))
    for node in range(len(dag)):
        for other in reach([node], neighbours.__getitem__) if part[node] == node else ():
            part[other] = node
    joined = set()
    for a, b in sorted(pairs_in(clarity > SPREAD_CLARITY), key=lambda pair: -clarity[pair]):
        if part[a] != part[b] and (parts := frozenset((part[a], part[b]))) not in joined:
            joined.add(parts)
            links[a, b] = links[b, a] = True
    return links


def _residuals(data: Dataset, view: View, dag: Mask) -> Floats:
    """What its parents leave of each variable's own features. NaN where one of them has a gap."""
    layout = view.gram.layout
    weights = np.eye(len(view.gram.correlation), sum(layout.widths[: layout.size]))
    for node, fit in enumerate(_fits(GaussianScore(view.gram), dag)):
        weights[np.ix_(fit.features, layout.features[node])] = -fit.coefficients
    features = (View(data.filled, view.gram) if view is data.straight else view).standardized()
    residuals = np.nan_to_num(features) @ weights
    if (gaps := np.isnan(features)).any():
        residuals[gaps.astype(np.float32) @ (weights != 0).astype(np.float32) > 0] = np.nan
    return residuals


def uses_nonlinear_terms(score: GaussianScore, dag: Mask) -> bool:
    return any(term >= score.size for fit in _fits(score, dag) for term in fit.terms)


def genomic_control(gram: Gram, dag: Mask) -> float:
    """How much more dependent than chance the typical pair is that the DAG calls independent.

    Weak hidden causes and a model that is only roughly right lift every statistic alike, and an edge must stand out
    from that background. Geneticists know this as genomic control.
    """
    size = gram.layout.size
    single = np.array(gram.layout.widths[:size]) == 1
    separated = ~(reachable(dag) | dag.T) & single & single[:, None]
    gains = np.array([fit.gains[:size] for fit in _fits(GaussianScore(gram), dag)])
    statistics = (gains if gram.pair_rows is None else gains * gram.pair_rows / gram.rows)[separated]
    return inflation_of(statistics)


def dependent_pairs(gram: Gram, dag: Mask, suspects: Mask, penalty: float) -> int:
    """The DAG's edges, and those suspected links that it does without though they are worth `penalty`."""
    rank = np.argsort(topological_order(dag))
    unlinked = entries(suspects & ~(dag | dag.T) & (rank[:, None] < rank))
    parents = padded(successors(dag.T))[unlinked[:, 1]]
    return int(dag.sum() + np.sum(p_values_given(BlockTest(gram), unlinked, parents) < erfc(sqrt(penalty / 2))))


def _fits(score: GaussianScore, dag: Mask) -> Iterator[FamilyFit]:
    return (score.fit(node, sorted(parents)) for node, parents in enumerate(successors(dag.T)))
