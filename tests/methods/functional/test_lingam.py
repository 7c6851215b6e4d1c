import numpy as np
import pytest

from causalcli.errors import InputError
from causalcli.graph.equivalence import cpdag
from causalcli.methods.functional.ica import cyclic, ica_lingam
from causalcli.methods.functional.lingam import direct_lingam
from causalcli.results import Knowledge
from tests.linear_models import equilibrium, f1, fitted, noises, random_weights, weights_of

every_method = pytest.mark.parametrize("method", [direct_lingam, ica_lingam, cyclic])
CHAIN = weights_of(3, {(0, 1): 0.8, (1, 2): -0.7})


def rows_of(weights, rows=2000, kinds=None, seed=0):
    return equilibrium(weights, noises(np.random.default_rng(seed), rows, kinds or len(weights)))


def arrows(model):
    return set(map(tuple, np.argwhere(model.arrows).tolist()))


def verdicts(model):
    return {judged.verdict for judged in model.directions.values()}


@every_method
@pytest.mark.parametrize("seed", range(3))
def test_the_graph_and_its_weights_are_recovered_in_any_units(method, seed):
    rng = np.random.default_rng(seed)
    weights, units = random_weights(rng, 20, 3), 10 ** rng.uniform(-5, 5, 20)
    model = fitted(method, (rows_of(weights, 3000, seed=seed) + 50) * units)
    assert f1(model.arrows, weights != 0) >= 0.985
    np.testing.assert_allclose(model.weights * units[:, None] / units, weights, atol=0.1)


@every_method
def test_gaussian_data_gives_its_equivalence_class(method):
    weights = weights_of(7, {(6, 5): 0.8, (5, 4): 0.7, (3, 4): -0.8, (4, 2): 0.9, (5, 1): 0.6, (1, 0): -0.7})
    truth = cpdag(weights != 0)
    for seed in range(3):
        model = fitted(method, rows_of(weights, kinds=["gaussian"] * 7, seed=seed))
        assert (model.arrows == truth.arrows).all()
        assert (model.undirected == truth.undirected).all()
        assert verdicts(model) == {"both"}


def test_gaussian_pairs_seldom_get_an_arrow():
    pair = weights_of(2, {(0, 1): 1})
    assert (
        sum(fitted(direct_lingam, rows_of(pair, 300, ["gaussian"] * 2, seed)).arrows.any() for seed in range(100)) <= 3
    )


@every_method
def test_only_the_edge_between_two_gaussian_noises_stays_open(method):
    model = fitted(method, rows_of(CHAIN, kinds=["gaussian", "gaussian", "uniform"]))
    assert arrows(model) == {(1, 2)}
    assert model.undirected[0, 1]


@every_method
def test_a_curve_fits_neither_way(method):
    x, noise = noises(np.random.default_rng(0), 2000, ["laplace", "uniform"]).T
    model = fitted(method, np.column_stack([x, 3 * np.tanh(2 * x) + noise]))
    assert verdicts(model) == {"neither"}
    assert not model.arrows.any()


def test_a_hidden_cause_fits_neither_way():
    for seed in range(10):
        model = fitted(direct_lingam, rows_of(weights_of(3, {(0, 1): 1.2, (0, 2): 1.2}), 3000, seed=seed)[:, 1:])
        assert verdicts(model) == {"neither"}
        assert model.undirected[0, 1]


def test_a_collider_that_a_misfit_puts_in_doubt_is_not_reversed():
    rng = np.random.default_rng(0)
    collider = rows_of(weights_of(3, {(0, 2): 0.8, (1, 2): 0.8}), 3000, ["uniform", "gaussian", "gaussian"])
    confounded = rng.exponential(size=(3000, 1)) + rng.uniform(-1.5, 1.5, (3000, 2))
    model = fitted(direct_lingam, np.hstack([collider, confounded]))
    assert "neither" in verdicts(model)
    assert arrows(model) == {(0, 2)}


def test_effects_that_cancel_are_found():
    weights = weights_of(3, {(0, 1): 1, (1, 2): 1, (0, 2): -1})
    assert (fitted(direct_lingam, rows_of(weights)).arrows == (weights != 0)).all()


@every_method
@pytest.mark.parametrize(
    "knowledge",
    [Knowledge(tiers=(("1",), ("0",))), Knowledge(forbidden=(("0", "1"),)), Knowledge(required=(("1", "0"),))],
)
def test_knowledge_turns_an_edge_and_keeps_the_link(method, knowledge):
    model = fitted(method, rows_of(CHAIN), knowledge)
    assert model.oriented_by[1, 0] == "knowledge"
    # Where feedback is allowed, one arrow does not rule out its reverse.
    assert (model.weights[0, 1] != 0) == (method is cyclic and bool(knowledge.required))


@pytest.mark.parametrize("seed", range(5))
def test_a_forbidden_direction_keeps_its_link_however_telling_the_noise(seed):
    assert fitted(direct_lingam, rows_of(CHAIN, seed=seed), Knowledge(forbidden=(("0", "1"),))).weights[1, 0] != 0


@every_method
def test_tiers_bind_through_a_variable_that_has_none(method):
    guess = fitted(method, rows_of(CHAIN), Knowledge(tiers=(("2",), ("0",)))).weights != 0
    assert not guess[0, 2]
    assert not (guess[0, 1] and guess[1, 2])


@every_method
def test_a_required_edge_is_there_without_support(method):
    model = fitted(method, noises(np.random.default_rng(0), 500, 3), Knowledge(required=(("2", "0"),)))
    assert model.oriented_by == {(2, 0): "knowledge"}


@every_method
def test_given_links_are_the_links(method):
    weights = weights_of(5, {(0, 1): 0.8, (1, 2): -0.7, (2, 3): 0.8})
    links = weights_of(5, {(0, 1): 1, (1, 2): 1, (3, 4): 1}) != 0
    model = fitted(method, rows_of(weights), links=links | links.T)
    assert ((model.arrows | model.arrows.T | model.undirected) == links | links.T).all()
    assert arrows(model) == {(0, 1), (1, 2)}


def test_links_that_knowledge_turns_into_a_cycle_are_refused():
    knowledge = Knowledge(forbidden=(("0", "1"), ("1", "2"), ("2", "0")))
    with pytest.raises(InputError, match="cycle"):
        fitted(direct_lingam, rows_of(CHAIN), knowledge, links=~np.eye(3, dtype=bool))


def test_alpha_sets_the_price_of_an_edge():
    data = noises(np.random.default_rng(0), 300, 8)
    assert not fitted(direct_lingam, data).weights.any()
    assert fitted(direct_lingam, data, alpha=0.4).weights.any()


@every_method
def test_ties_outliers_and_heavy_tails(method):
    rng = np.random.default_rng(1)
    data = rows_of(CHAIN)
    spoiled = data + (rng.random(data.shape) < 0.01) * rng.normal(0, 1e4, data.shape)
    for variant in (np.round(2 * data), spoiled, equilibrium(CHAIN, rng.standard_t(2, (2000, 3)))):
        assert arrows(fitted(method, variant)) == {(0, 1), (1, 2)}
    assert 1900 < fitted(method, spoiled).rows < 1980


def test_a_hundred_rows_give_mostly_right_arrows():
    found = [edge for seed in range(30) for edge in arrows(fitted(direct_lingam, rows_of(CHAIN, 100, seed=seed)))]
    right = sum(CHAIN[edge] != 0 for edge in found)
    assert right >= 45
    assert len(found) - right <= 2


@every_method
def test_tables_that_cannot_be_fitted_are_refused(method):
    data = noises(np.random.default_rng(0), 50, 30)
    with pytest.raises(InputError, match="30 columns needs 60 complete rows, and the data has 50"):
        fitted(method, data)
    for extra in (np.full(50, 0.1), data[:, 0] - data[:, 1]):
        with pytest.raises(InputError, match="constant or a linear function"):
            fitted(method, np.column_stack([data[:, :2], extra]))
