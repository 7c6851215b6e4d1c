from dataclasses import replace

import numpy as np
import pytest

from causalcli.methods.effects import (
    average_effect,
    controls_of,
    dose_response,
    impulse_response,
    segments_in_time,
    with_steps,
)
from causalcli.stats.time.series import Series
from causalcli.stats.time.var import fit_var
from causalcli.table import Column


def fitted(x, y, *others, discrete=False):
    numbers = np.reshape(others, (-1, len(x))).T
    controls = controls_of([Column(f"z{k}") for k in range(len(others))], numbers)
    return average_effect(x[:, None], y, with_steps(controls, numbers, x[:, None], y), discrete)


def covers(estimates, truth):
    low, high = estimates.intervals().T
    return (low <= truth) & (truth <= high)


@pytest.mark.parametrize("unit", [1e-290, 1e290])
def test_an_interval_follows_the_units(unit):
    x, noise = np.random.default_rng(0).normal(size=(2, 50))
    effects = fitted(x, x + noise).effects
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
    covered = [covers(world(rng, rng.normal(size=400)).effects, 0.5) for _ in range(150)]
    assert 0.9 <= np.mean(covered) <= 0.99


def test_a_curve_is_found_only_where_there_is_one():
    rng = np.random.default_rng(2)
    z, noise = rng.normal(size=(2, 3000))
    x = z + rng.normal(size=3000)
    straight, nonlinear = (dose_response(fitted(x, y, z)) for y in (x + z**2 + noise, x**2 + z + noise))
    assert not straight.is_nonlinear
    assert nonlinear.is_nonlinear
    assert nonlinear.heights.values == pytest.approx(x[nonlinear.rows] ** 2 - np.median(x) ** 2, abs=0.4)


def walk(rng, transition, steps):
    values = rng.normal(size=(steps, len(transition)))
    for step in range(1, steps):
        values[step] += transition @ values[step - 1]
    return values


def test_stretches_of_time_keep_intervals_honest():
    rng, plain, clustered = np.random.default_rng(3), [], []
    for _ in range(100):
        effects = fitted(*walk(rng, 0.9 * np.eye(2), 500).T).effects
        plain.append(covers(effects, 0))
        clustered.append(covers(replace(effects, clusters=segments_in_time(np.arange(500.0), effects)), 0))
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
