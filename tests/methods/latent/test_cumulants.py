import numpy as np
import pytest

from causalcli.graph.mixed import MixedGraph
from causalcli.methods.latent.measurement_error import CumulantTest, cumulant
from tests.distorted import readings
from tests.oracles import dag_of


@pytest.mark.parametrize(("order", "known"), [(3, 2), (4, 6)])
def test_the_cumulants_of_an_exponential(order, known):
    values = np.random.default_rng(0).exponential(size=200_000)
    value, influence = cumulant([values - values.mean()] * order)
    assert abs(value - known) < 3 * influence.std() / np.sqrt(len(values))


@pytest.mark.parametrize("law", ["gaussian", "skewed", "flat"])
def test_the_true_direction_is_seldom_rejected(law):
    dag = dag_of(2, (0, 1))
    graph = MixedGraph.from_links(dag | dag.T)
    tests = (
        CumulantTest(readings(dag, 0.4, law, 2000, seed), np.full(2, 0.4), np.zeros((2, 2))) for seed in range(100)
    )
    p_values = np.array([test.allows(graph, 0, 1) for test in tests])
    assert (p_values < 0.01).sum() <= 4
    assert 0.35 < p_values.mean() < 0.65
