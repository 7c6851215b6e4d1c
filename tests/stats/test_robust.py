import numpy as np
import pytest

from causalcli.stats.robust import fences, outliers

NOISE = np.random.default_rng(0).normal(size=(20_000, 2))


@pytest.mark.parametrize("cutoff", [3, 8])
def test_the_cutoff_counts_gaussian_standard_deviations(cutoff):
    bounds = (fences(5 + 2 * NOISE, cutoff) - 5) / 2
    np.testing.assert_allclose(bounds, [[-cutoff] * 2, [cutoff] * 2], rtol=0.03)


def test_planted_cells_are_found_in_any_units_and_beside_missing_ones():
    values = NOISE[:500].copy()
    values[::7, 0], values[3, 0], values[9, 1] = np.nan, 8, -1e9
    for units in (1, -1e-6):
        assert np.argwhere(outliers(units * values)).tolist() == [[3, 0], [9, 1]]


def test_a_centre_shows_what_a_trend_hides():
    trend = np.linspace(0, 100, 500)[:, None]
    values = trend + NOISE[:500]
    values[250, 1] += 10
    assert not outliers(values).any()
    assert np.argwhere(outliers(values, trend)).tolist() == [[250, 1]]


def test_many_far_cells_are_a_heavy_tail():
    values = NOISE[:500] + 50 * (np.arange(500) < 40)[:, None]
    assert not outliers(values).any()
    assert outliers(values, most=0.1).sum() == 80


def test_a_rare_event_and_an_empty_column_have_no_outliers():
    assert not outliers(np.column_stack([np.arange(500) < 5, np.full(500, np.nan)])).any()
