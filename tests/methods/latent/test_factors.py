import numpy as np
import pytest

from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import CIRCLE, HEAD, TAIL
from causalcli.graph.walks import reachable
from causalcli.methods.latent.assignment import assign, rank_z_scores
from causalcli.methods.latent.factor_graph import factor_pag
from causalcli.methods.latent.factor_model import Items, fit_factors
from causalcli.simulator import Scenario, simulate
from causalcli.stats.noisy_covariance import NoisyCovariance
from tests.oracles import dag_of, linear_rows, random_dag, true_pag
from tests.questionnaires import blocks, correlated, items_of, measured


def test_exact_correlations_give_back_loadings_and_factors():
    loadings, among = np.array([0.8, -0.6, 0.7, 0.9, 0.5]), np.array([[1, 0.4], [0.4, 1]])
    owner = [0, 0, 0, 1, 1]
    correlation = np.outer(loadings, loadings) * among[np.ix_(owner, owner)] + np.diag(1 - loadings**2)
    model = fit_factors(Items(correlation, 1e7), ((0, 1, 2), (3, 4)))
    assert np.allclose(np.abs(model.loadings), np.abs(loadings), atol=1e-3)
    assert model.fit.df == 4
    corrected = model.noisy_scores().corrected
    assert abs(corrected[0, 1]) / np.sqrt(corrected[0, 0] * corrected[1, 1]) == pytest.approx(0.4, abs=1e-3)


def test_the_fit_and_the_standard_errors_of_the_errors_are_calibrated():
    rng = np.random.default_rng(0)
    root = np.linalg.cholesky(np.cov(measured(rng, correlated(rng, 200_000, 3), each=2).T))
    models = [fit_factors(items_of(rng.normal(size=(3000, 6)) @ root.T), blocks(3, 2)) for _ in range(150)]
    assert np.mean([model.fit.chi_square for model in models]) == pytest.approx(6, rel=0.15)
    readings = [model.noisy_scores() for model in models]
    stated = np.mean([each.error_root.diagonal() for each in readings], axis=0)
    assert np.allclose(np.std([each.errors for each in readings], axis=0), stated, rtol=0.35)


def test_strains_are_standard_normal_within_a_factor_and_large_across():
    rng = np.random.default_rng(1)
    found = np.array([rank_z_scores(items_of(measured(rng, correlated(rng, 500, 3))))[0, [1, 3]] for _ in range(200)])
    assert abs(found[:, 0].mean()) < 0.2
    assert 0.85 < found[:, 0].std() < 1.15
    assert found[:, 1].min() > 4


@pytest.mark.parametrize("seed", range(4))
def test_items_are_sorted_in_a_selected_sample(seed):
    made = simulate("factors", Scenario(variables=10, rows=3000, seed=seed))
    clusters = assign(items_of(made.table.values()), np.random.default_rng(0)).clusters
    named = [[made.table.names[item] for item in cluster] for cluster in clusters]
    assert named == [node.extra["indicators"] for node in made.truth.nodes]


@pytest.mark.parametrize(("misfit", "route"), [(0, "ranks"), (0.07, "rotation")])
def test_items_of_two_factors_or_none_are_unassigned(misfit, route):
    rng = np.random.default_rng(2)
    factors = correlated(rng, 3000, 3)
    values = measured(rng, factors, each=5)
    values += misfit * (values @ rng.normal(size=(15, 15))) / 2
    values = np.c_[values, factors[:, :2].sum(axis=1) + rng.normal(size=3000), rng.normal(size=3000)]
    found = assign(items_of(values), rng)
    assert (found.route, sorted(found.clusters)) == (route, list(blocks(3, 5)))
    assert {found.clusters[k] for k in found.unassigned[15]} == set(blocks(2, 5))
    assert found.unassigned[16] == ()


def test_closely_related_scales_that_misfit_stay_apart():
    rng = np.random.default_rng(4)
    factors = rng.normal(size=(3000, 4))
    factors[:, 3] += factors[:, 2]
    values = measured(rng, factors, each=4) + 0.06 * factors @ rng.normal(size=(4, 16))
    found = assign(items_of(values), rng)
    assert (found.route, sorted(found.clusters)) == ("rotation", list(blocks(4, 4)))


@pytest.mark.parametrize("degree", [0, 2])
def test_noise_and_direct_links_are_no_factors(degree):
    rng = np.random.default_rng(3)
    assert not any(assign(items_of(linear_rows(rng, random_dag(rng, 12, degree), 1000)), rng) for _ in range(5))


def pag_of(rng, factors, dispersion=1):
    size = factors.shape[1]
    readings = fit_factors(items_of(measured(rng, factors)), blocks(size)).noisy_scores()
    return factor_pag(readings, Constraints.none(size), None, None, dispersion, rng)[0]


def test_a_dense_dag_is_not_taken_for_selection():
    rng = np.random.default_rng(9)
    factors = rng.normal(size=(5000, 15))
    for child in range(15):
        for parent in np.flatnonzero(rng.random(child) < 0.35):
            factors[:, child] += rng.choice([-1, 1]) * rng.uniform(0.3, 0.9) * factors[:, parent]
        factors[:, child] /= factors[:, child].std()
    graph = pag_of(rng, factors)
    assert not graph.undirected.any()
    assert graph.links.sum() / 2 < 42


@pytest.mark.parametrize(
    ("arrows", "size"),
    [
        ([(0, 1), (1, 2)], 3),
        ([(0, 2), (1, 2), (2, 3)], 4),
        ([(0, 2), (1, 3), (4, 2), (4, 3)], 4),
        ([(0, 1), (1, 2), (3, 2), (3, 4), (4, 5), (2, 6)], 7),
        ([], 3),
    ],
    ids=["chain", "collider and child", "hidden cause", "tree", "unrelated"],
)
def test_the_true_pag_is_usually_found(arrows, size):
    rng, dag = np.random.default_rng(4), dag_of(max(size, 5), *arrows)
    found = [pag_of(rng, linear_rows(rng, dag, 8000)[:, :size]).marks for _ in range(8)]
    truth = true_pag(dag, size)
    assert sum(np.array_equal(marks, truth) for marks in found) >= 6


def test_selection_shows_as_a_cycle_without_colliders():
    rng = np.random.default_rng(5)
    pool = rng.normal(size=(400_000, 5))
    kept = pool[(np.abs(pool + np.roll(pool, 1, axis=1) + 0.6 * rng.normal(size=pool.shape)) < 0.9).all(axis=1)]
    graph = pag_of(rng, np.c_[kept, kept[:, 0] + rng.normal(size=len(kept))])
    assert graph.undirected.any(axis=0).tolist() == [True] * 5 + [False]
    assert (graph.marks[5, 0], graph.marks[0, 5]) == (TAIL, CIRCLE)


def test_a_link_that_cancelling_paths_hide_leaves_no_false_head():
    weights = np.zeros((5, 5))
    weights[[0, 0, 0, 1, 2, 3], [1, 2, 4, 4, 3, 4]] = 1, -1, -1, 0.5, 1, 0.5
    mixing = np.linalg.inv(np.eye(5) - weights)
    mixing /= np.linalg.norm(mixing, axis=0)
    readings = NoisyCovariance.known(mixing.T @ mixing + 0.2 * np.eye(5), np.full(5, 0.2), 2000)
    graph, _ = factor_pag(readings, Constraints.none(5), None, None, 1, np.random.default_rng(0))
    assert not (graph.marks == HEAD)[reachable(weights != 0).T].any()


def test_misfit_withholds_an_arrowhead():
    rng = np.random.default_rng(6)
    factors = linear_rows(rng, dag_of(3, (0, 2), (1, 2)), 3000)
    heads = [(pag_of(np.random.default_rng(0), factors, dispersion).marks == HEAD).sum() for dispersion in (1, 80)]
    assert heads == [2, 0]
