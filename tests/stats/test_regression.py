import numpy as np
import pytest

from causalcli.stats.groups import groups_of
from causalcli.stats.regression import Block, Design, HalfPanelJackknife, LinearFit, MomentFit, wald

RNG = np.random.default_rng(0)
X, Y, WEIGHTS = RNG.normal(size=(30, 4)), RNG.normal(size=30), RNG.integers(1, 5, 30).astype(float)


def least_squares(x, y, weights=None):
    roots = np.ones(len(y)) if weights is None else np.sqrt(weights)
    return np.linalg.lstsq(x * roots[:, None], y * roots)[0]


@pytest.mark.parametrize("rows", [None, np.array([2, 3, 9, 20])])
def test_a_term_is_a_block_at_a_lag(rows):
    design = Design([Block(X[:, :1], 0), Block(X[:, 1:], 1, basis=2)], lags=2, rows=rows)
    term = design.term(1, lag=2)
    assert [part[term] for part in (design.variable, design.basis, design.lag, design.width)] == [1, 2, 2, 3]
    assert design.features([term]) == [design.start[term], 10, 11]
    np.testing.assert_array_equal(design.gather(design.features([term])).T, X[design.rows - 2, 1:])


@pytest.mark.parametrize("ridge", [None, 0.0, 1e-12])
def test_moments_and_rows_give_least_squares(ridge):
    for fit in (MomentFit(X.T @ X, X.T @ Y, ridge), LinearFit(X, Y, ridge=ridge)):
        assert fit.coefficients == pytest.approx(least_squares(X, Y))


def test_repeated_features_share_their_coefficient():
    fit = LinearFit(X[:, [0, 0, 1]], Y)
    assert (fit.rank, fit.df) == (2, 28)
    assert fit.coefficients == pytest.approx(least_squares(X[:, [0, 0, 1]], Y))


def test_a_whole_weight_repeats_its_row():
    repeated = np.repeat(np.arange(30), WEIGHTS.astype(int))
    assert LinearFit(X, Y, WEIGHTS).coefficients == pytest.approx(least_squares(X[repeated], Y[repeated]))


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_influence_is_the_change_without_each_row(weights):
    fit, kept = LinearFit(X, Y, weights), ~np.eye(30, dtype=bool)
    moves = fit.coefficients - [least_squares(X[k], Y[k], None if weights is None else weights[k]) for k in kept]
    assert fit.influence() == pytest.approx(moves)
    assert fit.influence([1, 3]) == pytest.approx(moves[:, [1, 3]])
    assert fit.robust_covariance() == pytest.approx(moves.T @ moves)


def test_wald_is_the_fall_in_the_sum_of_squares():
    responses = np.column_stack([Y, X[:, 0] ** 2])
    full = LinearFit(X, responses)
    for at, rest in (([3], [0, 1, 2]), (slice(2, 4), [0, 1])):
        fall = (LinearFit(X[:, rest], responses).residuals ** 2 - full.residuals**2).sum(axis=0)
        assert wald(full.coefficients, full.inverse, at) == pytest.approx(fall.sum())
        assert wald(full.coefficients[:, 0], full.inverse, at) == pytest.approx(fall[0])


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_the_score_statistic_is_that_of_the_auxiliary_regression(weights):
    left = LinearFit(X[:, :2], np.column_stack([Y, X[:, 2:]]), weights).residuals
    scores = left[:, 1:] * left[:, :1] * (1 if weights is None else weights[:, None])
    assert LinearFit(X, Y, weights).score([2, 3]) == pytest.approx(LinearFit(scores, np.ones(30)).fitted.sum())


def test_clustered_and_weighted_intervals_cover():
    rng, clusters, covered = np.random.default_rng(1), np.repeat(np.arange(40), 10), []
    for _ in range(300):
        x, y = rng.normal(size=(2, 40))[:, clusters] + rng.normal(size=(2, 400)) / 2
        fits = (LinearFit(x[:, None], y, rng.uniform(1, 4, 400), each) for each in (None, clusters))
        covered.append([fit.estimates().intervals().prod() < 0 for fit in fits])
    plain, clustered = np.mean(covered, axis=0)
    assert plain < 0.7
    assert 0.91 < clustered < 0.98


def test_the_jackknife_removes_the_bias_of_a_short_panel():
    values = np.random.default_rng(2).normal(size=(2000, 40))
    for step in range(1, 40):
        values[:, step] += 0.5 * values[:, step - 1]
    units = groups_of(np.repeat(np.arange(2000), 12))
    fit = LinearFit(units.centred(values[:, -13:-1].ravel())[:, None], units.centred(values[:, -12:].ravel()))
    assert fit.coefficients[0] < 0.4
    assert HalfPanelJackknife(fit, units.halved()).coefficients[0] == pytest.approx(0.5, abs=0.03)
