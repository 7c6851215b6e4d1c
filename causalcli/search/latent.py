"""A PAG from a scored DAG: the score finds links better than tests do, and tests correct it for hidden causes."""

import numpy as np

from causalcli.arrays import Mask
from causalcli.graph.ancestral import orient_pag
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import MixedGraph, entries
from causalcli.graph.triples import Triples
from causalcli.search.fci import Referee
from causalcli.search.separators import Survey
from causalcli.search.subsets import Pools, deepest
from causalcli.stats.interfaces import IndependenceTest

DEPTH = 4
REMOVAL_LEVEL = 0.1


def pag_from_dag(
    dag: Mask,
    test: IndependenceTest,
    constraints: Constraints,
    alpha: float,
    depth: int | None,
    links: Mask | None = None,
) -> MixedGraph:
    """Remove the links that a DAG needs only to mimic hidden causes, and orient the rest. Given `links`, keep those."""
    limit = deepest(test, DEPTH if depth is None else depth)
    if links is None:
        links = _without_mimics(dag | dag.T, test, max(alpha, REMOVAL_LEVEL), limit)
    links = constraints.with_hidden_causes().bind(links)
    referee = Referee(test, links, alpha, limit)
    return orient_pag(links, _agreed(dag, referee), referee.judge(), constraints, selection=False)


def _without_mimics(links: Mask, test: IndependenceTest, level: float, limit: int) -> Mask:
    pairs = entries(np.triu(links))
    pairs = pairs[np.any(links[pairs[:, 0]] & links[pairs[:, 1]], axis=1)]
    a, b = pairs[Survey(test, pairs, Pools(links).around(pairs), level).separate(limit)].T
    links = links.copy()
    links[a, b] = links[b, a] = False
    return links


def _agreed(dag: Mask, referee: Referee) -> Triples:
    return referee.decide(referee.nodes, referee.weights)
