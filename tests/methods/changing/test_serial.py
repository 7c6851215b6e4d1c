import numpy as np
import pytest

from causalcli.methods.changing.design import Segments
from causalcli.methods.changing.serial import cycles_in, innovations, marginal_change_points, serial_stride
from causalcli.stats.time.autocorrelation import autocorrelation
from causalcli.stats.time.change_points import ChangePointSearch
from tests.drifting import lingering

ROWS = 800
TIMES = np.arange(float(ROWS))
WAVE = np.sin(TIMES / 50)
LONG = 1200
HOURS = np.arange(float(LONG))


def test_jumps_are_told_from_drift():
    noise, finder = np.random.default_rng(5).normal(size=ROWS), ChangePointSearch(np.ones(ROWS), np.empty((0, ROWS)))
    assert finder.find(noise + 2 * WAVE + TIMES / 100) == []
    assert finder.find(noise + 2 * WAVE + 5 * (TIMES >= 333)) == [333]
    assert finder.find(noise + 5 * (TIMES >= 100) - 5 * (TIMES >= 120)) == [100, 120]


def test_a_segment_ends_at_a_jump_and_never_within_a_time():
    times = TIMES // 3
    series = np.random.default_rng(6).normal(size=(ROWS, 2)) + 6 * (times >= 111)[:, None]
    starts = Segments.in_time(times, marginal_change_points(times, series)).starts
    assert 333 in starts
    assert not (starts % 3).any()


def test_memory_is_told_from_drift_and_taken_out():
    rng = np.random.default_rng(7)
    slow = lingering(ROWS, 0.8, rng)
    assert autocorrelation(rng.normal(size=ROWS) + 3 * WAVE + 9 * (TIMES > 300)) == 0
    assert autocorrelation(slow) > 0.5
    fresh, has_past = innovations(slow[None], 1, Segments.in_time(TIMES).coarse(12))
    assert abs(np.corrcoef(fresh[0, has_past][1:], fresh[0, has_past][:-1])[0, 1]) < 0.1


def test_chance_is_no_memory_among_many_short_series_and_one_that_lingers_is():
    rng, times = np.random.default_rng(8), TIMES[:100]
    assert sum(serial_stride(rng.normal(size=(100, 30)), times, True) for _ in range(100)) <= 2
    tables = (np.column_stack([lingering(100, 0.8, rng), rng.normal(size=(100, 29))]) for _ in range(20))
    assert sum(serial_stride(values, times, True) for values in tables) >= 18


@pytest.mark.parametrize("part", ["level", "slope", "noise"])
@pytest.mark.parametrize("cycles", [17.3, 140.6])
def test_a_cycle_is_found_at_its_frequency(part, cycles):
    x, noise = np.random.default_rng(0).normal(size=(2, LONG))
    wave = np.sin(2 * np.pi * cycles * HOURS / HOURS[-1] + 1)
    y = x + {"level": wave + noise, "slope": wave * x + noise, "noise": np.exp(0.7 * wave) * noise}[part]
    assert cycles_in(HOURS, np.column_stack([x, y]))[0] == pytest.approx(cycles, abs=0.15)


def test_a_cycle_keeps_time_across_a_gap():
    times = np.delete(HOURS, slice(300, 517))
    series = np.random.default_rng(1).normal(size=(len(times), 2)) + np.sin(2 * np.pi * times / 24)[:, None]
    assert cycles_in(times, series) == pytest.approx([HOURS[-1] / 24], abs=0.1)


def test_chance_memory_wild_rows_and_jumps_make_no_cycle():
    rng = np.random.default_rng(2)
    for _ in range(5):
        jump = rng.normal(size=LONG) + 5 * (rng.uniform(0, LONG) < HOURS)
        assert cycles_in(HOURS, np.column_stack([jump, lingering(LONG, 0.7, rng), rng.standard_t(2, LONG)])) == ()
