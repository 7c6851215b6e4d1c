import numpy as np
import pytest

from causalcli.methods.changing.segments import cycles_in
from tests.drifting import lingering

ROWS = 1200
TIMES = np.arange(float(ROWS))


@pytest.mark.parametrize("part", ["level", "slope", "noise"])
@pytest.mark.parametrize("cycles", [17.3, 140.6])
def test_a_cycle_is_found_at_its_frequency(part, cycles):
    x, noise = np.random.default_rng(0).normal(size=(2, ROWS))
    wave = np.sin(2 * np.pi * cycles * TIMES / TIMES[-1] + 1)
    y = x + {"level": wave + noise, "slope": wave * x + noise, "noise": np.exp(0.7 * wave) * noise}[part]
    assert cycles_in(TIMES, np.column_stack([x, y]))[0] == pytest.approx(cycles, abs=0.15)


def test_a_cycle_keeps_time_across_a_gap():
    times = np.delete(TIMES, slice(300, 517))
    series = np.random.default_rng(1).normal(size=(len(times), 2)) + np.sin(2 * np.pi * times / 24)[:, None]
    assert cycles_in(times, series) == pytest.approx([TIMES[-1] / 24], abs=0.1)


def test_chance_memory_wild_rows_and_jumps_make_no_cycle():
    rng = np.random.default_rng(2)
    for _ in range(5):
        jump = rng.normal(size=ROWS) + 5 * (rng.uniform(0, ROWS) < TIMES)
        assert cycles_in(TIMES, np.column_stack([jump, lingering(ROWS, 0.7, rng), rng.standard_t(2, ROWS)])) == ()
