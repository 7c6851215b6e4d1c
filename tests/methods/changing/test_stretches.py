import numpy as np

from causalcli.methods.changing.prewhitening import innovations, memory_stride
from causalcli.methods.changing.segments import ChangePointSearch, Segments, jumping_rows
from causalcli.stats.time.autocorrelation import autocorrelation
from tests.drifting import lingering

ROWS = 800
TIMES = np.arange(float(ROWS))
WAVE = np.sin(TIMES / 50)


def test_jumps_are_told_from_drift():
    noise, finder = np.random.default_rng(5).normal(size=ROWS), ChangePointSearch(np.ones(ROWS), np.empty((0, ROWS)))
    assert finder.find(noise + 2 * WAVE + TIMES / 100) == []
    assert finder.find(noise + 2 * WAVE + 5 * (TIMES >= 333)) == [333]
    assert finder.find(noise + 5 * (TIMES >= 100) - 5 * (TIMES >= 120)) == [100, 120]


def test_a_stretch_ends_at_a_jump_and_never_within_a_time():
    times = TIMES // 3
    series = np.random.default_rng(6).normal(size=(ROWS, 2)) + 6 * (times >= 111)[:, None]
    starts = Segments.in_time(times, jumping_rows(times, series)).starts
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
    assert sum(memory_stride(rng.normal(size=(100, 30)), times, True) for _ in range(100)) <= 2
    tables = (np.column_stack([lingering(100, 0.8, rng), rng.normal(size=(100, 29))]) for _ in range(20))
    assert sum(memory_stride(values, times, True) for values in tables) >= 18
