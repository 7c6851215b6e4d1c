import networkx as nx
import numpy as np
import pytest

from causalcli.errors import InputError
from causalcli.simulator import KINDS, Scenario, simulate
from causalcli.simulator.sampling import NON_GAUSSIAN_NOISES, random_dag


def made(kind, seed=0, **options):
    return simulate(kind, Scenario(**options, seed=seed))


def digraph(truth):
    graph = nx.DiGraph((edge.source, edge.target) for edge in truth.edges)
    graph.add_nodes_from(node.id for node in truth.nodes)
    return graph


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_gives_rows_that_replay(kind):
    simulation = made(kind, variables=12, rows=300, degree=3)
    values = simulation.table.values()
    assert values.shape == (300, len(simulation.table.columns))
    assert np.isfinite(values).all()
    assert (values == simulation.table.values()).all()
    assert not np.array_equal(values, made(kind, 1, variables=12, rows=300, degree=3).table.values())


@pytest.mark.parametrize("kind", ["linear", "non-gaussian", "nonlinear", "categorical", "mixed", "hidden"])
def test_a_plain_table_comes_from_a_dag_of_the_size_asked_for(kind):
    simulation = made(kind, variables=12, rows=300, degree=3)
    assert len(simulation.table.columns) == 12
    assert nx.is_directed_acyclic_graph(digraph(simulation.truth))
    assert digraph(simulation.truth).subgraph(simulation.table.names).number_of_edges() == 18


def test_the_densest_graph_has_every_pair_once():
    assert [list(causes) for causes in random_dag(4, 6, np.random.default_rng(0))] == [[], [0], [0, 1], [0, 1, 2]]


@pytest.mark.parametrize("kind", ["linear", "non-gaussian"])
def test_regression_on_the_parents_recovers_the_true_weights(kind):
    simulation = made(kind, variables=8, rows=50_000, degree=3)
    values = simulation.table.values()
    column = dict(zip(simulation.table.names, (values - values.mean(axis=0)).T, strict=True))
    for target in {edge.target for edge in simulation.truth.edges}:
        edges = [edge for edge in simulation.truth.edges if edge.target == target]
        fitted = np.linalg.lstsq(np.column_stack([column[edge.source] for edge in edges]), column[target])[0]
        assert fitted == pytest.approx([edge.weight for edge in edges], rel=0.05)


def test_neither_column_order_nor_variance_tells_cause_from_effect():
    simulation = made("linear", variables=600, rows=300, degree=3)
    place = {name: k for k, name in enumerate(simulation.table.names)}
    source, target = np.array([(place[edge.source], place[edge.target]) for edge in simulation.truth.edges]).T
    sd = simulation.table.summary.sd
    assert np.mean(source < target) == pytest.approx(0.5, abs=0.07)
    assert np.mean(sd[source] < sd[target]) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("kind", ["nonlinear", "categorical", "mixed"])
@pytest.mark.parametrize("seed", range(5))
def test_a_pair_is_dependent_only_when_it_is_linked(kind, seed):
    def chi_squared(degree):
        counts = np.histogram2d(*made(kind, seed, variables=2, rows=3000, degree=degree).table.values().T, bins=4)[0]
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        return ((counts - expected) ** 2 / np.maximum(expected, 1)).sum()

    assert chi_squared(0) < 30 < chi_squared(1)


def test_hidden_causes_are_latent_roots_with_several_children_and_no_column():
    simulation = made("hidden", variables=15)
    graph = digraph(simulation.truth)
    latent = [node.id for node in simulation.truth.nodes if node.role == "latent"]
    assert len(latent) == 3
    assert not set(latent) & set(simulation.table.names)
    assert all(graph.in_degree[name] == 0 and graph.out_degree[name] >= 2 for name in latent)


def test_a_mixed_table_has_weights_only_between_numbers():
    simulation = made("mixed", variables=20, degree=4)
    numbers = {column.name for column in simulation.table.columns if column.kind == "number"}
    assert len(numbers) == 10
    assert all((edge.weight is not None) == ({edge.source, edge.target} <= numbers) for edge in simulation.truth.edges)


def test_gaps_empty_their_share_and_leave_the_other_cells_alone():
    whole, holed = (made("mixed", rows=2000, gaps=gaps).table.values() for gaps in (0, 0.2))
    assert np.isnan(holed).mean() == pytest.approx(0.2, abs=0.01)
    assert ((whole == holed) | np.isnan(holed)).all()


@pytest.mark.parametrize("noise", NON_GAUSSIAN_NOISES)
def test_noises_are_standard_and_not_gaussian(noise):
    drawn = noise(np.random.default_rng(0), 100_000)
    assert (drawn.mean(), drawn.var()) == pytest.approx((0, 1), abs=0.03)
    assert abs(np.mean(drawn**4) - 3) > 0.5


@pytest.mark.parametrize(
    ("option", "value"),
    [("variables", 1), ("variables", 10**6), ("rows", 0), ("degree", 10), ("degree", float("nan")), ("gaps", 1)],
)
def test_an_impossible_scenario_is_refused_by_name(option, value):
    with pytest.raises(InputError, match=f"--{option}"):
        Scenario(**{option: value})
