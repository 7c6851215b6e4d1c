import numpy as np
import pytest

from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import MixedGraph, pairs_in
from causalcli.methods.latent.measurement_error import exchangeable_pairs
from causalcli.stats.noisy_covariance import NoisyCovariance, fit_graph
from tests.distorted import mixing
from tests.oracles import dag_of


@pytest.mark.parametrize(
    ("arrows", "expected"),
    [
        ([(0, 2), (1, 2), (2, 3), (2, 4)], [(2, 3), (2, 4)]),
        ([(0, 2), (1, 2), (3, 4), (2, 4)], []),
        ([(0, 2), (1, 2), (2, 3), (2, 4), (0, 4)], [(2, 3)]),
    ],
)
def test_twins_are_the_leaves_that_fit_as_well_in_their_parents_place(arrows, expected):
    dag, size = dag_of(5, *arrows), 5
    assert (
        pairs_in(exchangeable_pairs(MixedGraph.from_arrows(dag), np.ones(size, bool), Constraints.none(size)))
        == expected
    )
    correlation = (mixing(dag) @ mixing(dag).T + 0.4 * np.eye(size)) / 1.4
    readings = NoisyCovariance(correlation, np.full(size, 0.15), 1e6, 0.2 * np.eye(size))
    true = fit_graph(readings, dag).deviance
    for parent, leaf in pairs_in(dag & ~dag.any(axis=1)):
        order = np.arange(size)
        order[[parent, leaf]] = leaf, parent
        swapped = fit_graph(readings, dag[np.ix_(order, order)]).deviance
        assert (swapped - true < 50) == ((parent, leaf) in expected)
