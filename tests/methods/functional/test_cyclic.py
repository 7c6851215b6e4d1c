from itertools import permutations

import numpy as np
import pytest

from causalcli.errors import InputError
from causalcli.methods.functional import ica
from causalcli.methods.functional.ica import LOOP_MODELS, cyclic, matchings
from causalcli.methods.functional.lingam import spectral_radius
from causalcli.results import Knowledge
from tests.linear_models import equilibrium, fitted, noises, weights_of

LOOP = weights_of(5, {(0, 1): 0.7, (1, 2): -0.6, (2, 3): 0.8, (3, 1): 0.7, (3, 4): 0.5})
TWO_WAY = weights_of(3, {(0, 1): 0.6, (1, 0): -0.7, (2, 0): 0.8})


def fit(weights, knowledge=None, kinds=None, seed=0, **options):
    rng = np.random.default_rng(seed)
    data = equilibrium(weights, noises(rng, 4000, kinds or len(weights)))
    return fitted(cyclic, data, knowledge, **options)


@pytest.mark.parametrize("weights", [LOOP, TWO_WAY])
@pytest.mark.parametrize("seed", range(3))
def test_the_stable_model_is_returned_and_the_other_listed(weights, seed):
    model = fit(weights, seed=seed)
    assert (model.arrows == (weights != 0)).all()
    np.testing.assert_allclose(model.weights, weights, atol=0.08)
    assert spectral_radius(model.weights) < 1 and model.complete
    (other,) = model.alternatives
    assert spectral_radius(other) == pytest.approx(1 / spectral_radius(model.weights))
    # The same noises, in another order and on another scale.
    identity = np.eye(len(weights))
    assert np.sum(np.abs(np.linalg.solve(identity - model.weights, identity - other)) > 1e-9) == len(weights)


def test_random_stable_models_are_recovered():
    rng, tried = np.random.default_rng(0), 0
    while tried < 5:
        weights = (rng.random((8, 8)) < 0.2) * rng.uniform(0.3, 0.7, (8, 8)) * rng.choice([-1, 1], (8, 8))
        np.fill_diagonal(weights, 0)
        if 0.1 < spectral_radius(weights) < 0.8:
            tried += 1
            assert (fit(weights, seed=tried).arrows == (weights != 0)).all()


def test_only_what_the_stable_models_share_is_drawn():
    # Two loops through one variable, whose gains partly cancel: two of the three models are stable.
    weights = weights_of(4, {(0, 1): 1, (1, 0): 0.8, (0, 2): 1, (2, 0): -1.6, (3, 1): 0.8})
    model = fit(weights)
    stable = [other != 0 for other in (model.weights, *model.alternatives) if spectral_radius(other) < 1]
    assert len(stable) > 1
    assert model.arrows.any()
    assert not (model.arrows & ~np.all(stable, axis=0)).any()
    assert not (model.undirected & ~np.all([edges | edges.T for edges in stable], axis=0)).any()


def test_knowledge_leaves_out_the_models_that_it_forbids():
    assert fit(LOOP, Knowledge(forbidden=(("2", "1"),))).alternatives == []
    assert fit(LOOP, Knowledge(forbidden=(("3", "1"),))).weights[3, 1] == 0


def test_gaussian_noise_outside_the_loop_does_no_harm():
    model = fit(LOOP, kinds=["gaussian", "uniform", "laplace", "skewed", "gaussian"])
    assert (model.arrows == (LOOP != 0)).all()


def test_given_links_are_the_links():
    links = (LOOP + weights_of(5, {(0, 4): 1})) != 0
    model = fit(LOOP, links=links | links.T)
    assert (model.arrows == (LOOP != 0)).all()
    assert np.argwhere(model.undirected).tolist() == [[0, 4], [4, 0]]


def test_a_loop_with_too_many_models_gets_no_arrow(monkeypatch):
    monkeypatch.setattr(ica, "LOOP_MODELS", 1)
    model = fit(LOOP)
    assert not model.complete
    assert np.argwhere(model.arrows).tolist() == [[3, 4]]


@pytest.mark.parametrize("seed", range(5))
def test_every_perfect_matching_is_found(seed):
    usable = (np.random.default_rng(seed).random((6, 6)) < 0.5) | np.eye(6, dtype=bool)
    found, complete = matchings(usable)
    assert complete
    assert found[0].tolist() == list(range(6))
    assert sorted(map(tuple, found)) == [rows for rows in permutations(range(6)) if usable[rows, range(6)].all()]


def test_matchings_stop_at_their_limit():
    found, complete = matchings(np.ones((15, 15), dtype=bool))
    assert (len(found), complete) == (LOOP_MODELS, False)


def test_too_many_columns_are_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="up to 100 columns, and there are 101"):
        fitted(cyclic, rng.uniform(size=(300, 101)))
