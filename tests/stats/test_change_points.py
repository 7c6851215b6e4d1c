import numpy as np

from causalcli.stats.time.change_points import ChangePointSearch

ROWS = 800
TIMES = np.arange(float(ROWS))


def test_one_step_is_placed_where_least_squares_puts_it():
    for seed in range(5):
        series = np.random.default_rng(seed).normal(size=ROWS) + 1.5 * (TIMES >= 333)
        best = min(range(1, ROWS), key=lambda k: k * series[:k].var() + (ROWS - k) * series[k:].var())
        assert ChangePointSearch(np.ones(ROWS), np.empty((0, ROWS))).find(series) == [best]


def test_known_curves_and_imprecise_points_make_no_change_point():
    rng, wave = np.random.default_rng(0), np.sign(np.sin(TIMES / 30))
    precisions = np.where(TIMES % 50 < 5, 0.01, 1)
    series = 5 * wave + rng.normal(size=ROWS) / np.sqrt(precisions)
    assert ChangePointSearch(precisions, wave[None]).find(series) == []
