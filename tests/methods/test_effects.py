from dataclasses import replace

import numpy as np
import pytest

from causalcli.methods.effects.average import Weighting, average_effect, balanced, dose_response, propensities
from causalcli.methods.effects.controls import acts_as_code, controls_of, regress, ties, with_steps
from causalcli.methods.effects.interrupted import segments_in_time
from causalcli.methods.effects.response import impulse_response
from causalcli.stats.time.series import Series
from causalcli.stats.time.var import fit_var
from causalcli.table import Column


def controls(*others):
    return controls_of([(Column(f"z{k}"), values) for k, values in enumerate(others)], len(others[0]))


def even(rows):
    return Weighting(np.ones(rows), np.ones(rows))


def fitted(x, y, *others, discrete=False):
    adjusted = with_steps(controls(*others or [np.ones(len(x))]), x[:, None], y, None)
    return average_effect(x[:, None], y, adjusted, even(len(x)), discrete)


def slope(average):
    return average.estimates.combined(np.eye(2)[:, 1:])


def covers(estimates, truth):
    low, high = estimates.intervals().T
    return (low <= truth) & (truth <= high)


@pytest.mark.parametrize("unit", [1e-290, 1e290])
def test_an_interval_follows_the_units(unit):
    x, noise = np.random.default_rng(0).normal(size=(2, 50))
    effects = slope(fitted(x, x + noise))
    np.testing.assert_allclose(effects.combined(np.array([[unit]])).intervals() / unit, effects.intervals())


def uneven_noise(rng, z):
    x = z + rng.normal(size=len(z))
    return fitted(x, 0.5 * x + z + rng.normal(size=len(z)) * np.abs(x), z)


def curved_confounder(rng, z):
    x = np.sin(2 * z) + rng.normal(size=len(z))
    return fitted(x, 0.5 * x + 2 * np.sin(2 * z) + rng.normal(size=len(z)), z)


def threshold(rng, z):
    x = 3.0 * (z > 0.3) + rng.normal(size=len(z))
    return fitted(x, 0.5 * x + 3.0 * (z > 0.3) + rng.normal(size=len(z)), z)


def joint_confounders(rng, z):
    w = rng.normal(size=len(z))
    x = z * w + rng.normal(size=len(z))
    return fitted(x, 0.5 * x + z * w + rng.normal(size=len(z)), z, w)


def varying_effect(rng, z):
    x = 1.0 * (rng.random(len(z)) < 1 / (1 + np.exp(1 - z)))
    return fitted(x, (0.5 + 2 * z) * x + z + rng.normal(size=len(z)), z, discrete=True)


@pytest.mark.parametrize("world", [uneven_noise, curved_confounder, threshold, joint_confounders, varying_effect])
def test_intervals_cover_the_average_effect(world):
    rng = np.random.default_rng(1)
    covered = [covers(slope(world(rng, rng.normal(size=400))), 0.5) for _ in range(150)]
    assert 0.9 <= np.mean(covered) <= 0.99


def test_a_curve_is_found_only_where_there_is_one():
    rng = np.random.default_rng(2)
    z, noise = rng.normal(size=(2, 3000))
    x = z + rng.normal(size=3000)
    straight, nonlinear = (dose_response(fitted(x, y, z), even(3000)) for y in (x + z**2 + noise, x**2 + z + noise))
    assert not straight.is_nonlinear
    assert nonlinear.is_nonlinear
    assert nonlinear.heights.values == pytest.approx(x[nonlinear.rows] ** 2 - np.median(x) ** 2, abs=0.4)


def test_right_propensities_make_up_for_a_wrong_regression():
    rng = np.random.default_rng(0)
    z = rng.normal(size=20_000)
    x = 1.0 * (rng.random(20_000) < 1 / (1 + np.exp(1 - z)))
    y, arms, straight = x + 2 * z**2, np.column_stack([1 - x, x]), controls(z)
    straight = straight._replace(coarse=straight.linear, all=straight.linear)
    weighted = balanced(even(20_000), arms, propensities(arms, straight, np.ones(20_000)), on_treated=False)
    plain, robust = (average_effect(x[:, None], y, straight, each, True) for each in (even(20_000), weighted))
    assert not covers(slope(plain), 1)
    assert covers(slope(robust), 1)


def test_ties_are_those_of_refitting_without_the_column():
    z, w, *noise = np.random.default_rng(0).normal(size=(4, 300))
    x = z + w + noise[0]
    y, both = x + z - w + noise[1], np.column_stack([z, w])

    def share(response, *kept):
        return 1 - regress(response, z, *kept).residuals.var() / regress(response, *kept).residuals.var()

    assert ties(x[:, None], y, both, ["z", "w"])["z"][:2] == pytest.approx((share(x, w), share(y, w, x)))


def test_uneven_noise_makes_no_codes():
    rng = np.random.default_rng(0)
    values = np.rint(rng.lognormal(4, 0.5, 2000))
    noise = rng.standard_t(3, 2000) * values**2 / 3000
    assert not acts_as_code(np.column_stack([values, noise]))
    assert acts_as_code(np.column_stack([values, noise + 3 * rng.normal(size=1000)[values.astype(int)]]))


def walk(rng, transition, steps):
    values = rng.normal(size=(steps, len(transition)))
    for step in range(1, steps):
        values[step] += transition @ values[step - 1]
    return values


def test_stretches_of_time_keep_intervals_honest():
    rng, plain, clustered = np.random.default_rng(3), [], []
    for _ in range(100):
        effects = slope(fitted(*walk(rng, 0.9 * np.eye(2), 500).T))
        plain.append(covers(effects, 0))
        segments, inflation = segments_in_time(np.arange(500.0), effects.influence[:, 0])
        clustered.append(covers(replace(effects, clusters=segments, influence=inflation * effects.influence), 0))
    assert np.mean(plain) < 0.6
    assert np.mean(clustered) > 0.88


TRANSITION = np.array([[0.5, 0, -0.2], [0.6, 0.3, 0], [0, 0.5, 0.4]])


def test_a_full_graph_responds_as_the_var_does():
    series = Series.of(walk(np.random.default_rng(4), TRANSITION, 3000) * [1, 10, 1000])
    edges = np.array([np.zeros((3, 3)), np.ones((3, 3))], dtype=bool)
    steps, weights = impulse_response(series, edges, 0, 2).steps.values, fit_var(series, 1).weights[0]
    assert steps == pytest.approx([np.linalg.matrix_power(weights, k)[2, 0] for k in range(len(steps))], abs=2)
    assert steps.max() > 250


def test_short_units_of_a_panel_do_not_shorten_the_response():
    rng, edges = np.random.default_rng(6), np.array([np.zeros((3, 3)), TRANSITION], dtype=bool)
    units = np.repeat(np.arange(400), 16)
    values = walk(rng, TRANSITION, len(units)) + rng.normal(size=(400, 3))[units]
    steps = impulse_response(replace(Series.of(values), units=units), edges, 0, 1).steps.values
    assert steps[:4] == pytest.approx([np.linalg.matrix_power(TRANSITION, k)[1, 0] for k in range(4)], abs=0.04)


def test_the_intervals_of_a_response_cover_it():
    rng, edges = np.random.default_rng(5), np.array([np.zeros((3, 3)), TRANSITION], dtype=bool)
    truth = [np.linalg.matrix_power(TRANSITION, k)[2, 0] for k in range(11)]
    covered = [
        covers(steps.combined(np.eye(len(steps.values))[:, 2:6]), truth[2:6])
        for steps in (impulse_response(Series.of(walk(rng, TRANSITION, 400)), edges, 0, 2).steps for _ in range(100))
    ]
    assert 0.9 <= np.mean(covered) <= 0.99
