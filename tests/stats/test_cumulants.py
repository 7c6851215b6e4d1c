import numpy as np

from causalcli.stats.cumulants import hidden_cause_fit


def sources(rng, rows=20_000):
    return rng.exponential(size=(4, rows))


def test_intervals_cover_the_effect_and_its_twin():
    rng, covered = np.random.default_rng(1), []
    for _ in range(40):
        hidden, own, noise, _ = sources(rng)
        fit = hidden_cause_fit(10 * (hidden + own), 0.5 * (hidden + own) + hidden + noise)
        low, high = fit.effects.intervals().T
        covered += [*((low < [0.05, 0.15]) & (high > [0.05, 0.15]) & (high - low < 0.05))]
        assert fit.without < 1e-3 < fit.with_one
    assert np.mean(covered) > 0.88


def test_the_tests_count_the_hidden_causes():
    first, second, own, noise = sources(np.random.default_rng(2), 50_000)
    x = own + first + second
    assert hidden_cause_fit(own, own + noise).without > 0.001
    assert hidden_cause_fit(x, x + 2 * first - 2 * second + noise).with_one < 0.001
    assert hidden_cause_fit(2 * first + own + noise, own + first).with_one < 0.001  # The wrong direction.
