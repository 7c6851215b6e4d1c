import numpy as np
import pytest

from causalcli import spill
from causalcli import table as table_module
from causalcli.errors import InputError
from causalcli.table import Column, Table


@pytest.fixture(params=["in memory", "spooled"])
def values(request, monkeypatch):
    monkeypatch.setattr(spill, "BATCH_CELLS", 90)
    if request.param == "spooled":
        monkeypatch.setattr(spill, "MEMORY_CELLS", 100)
        monkeypatch.setattr(table_module, "MEMORY_CELLS", 100)
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.integers(0, 4, 200), rng.normal(size=200) + 1e9, rng.normal(size=200)])
    values[rng.uniform(size=values.shape) < 0.1] = np.nan
    return values


def test_kept_batches_replay_even_when_passes_interleave(values):
    source, rows = spill.keep(np.array_split(values, 7))
    first, second = zip(*zip(source(), source(), strict=True), strict=True)
    assert rows == len(values)
    np.testing.assert_array_equal(np.concatenate(first), values)
    np.testing.assert_array_equal(np.concatenate(second), values)


def test_summary_matches_numpy_despite_gaps_and_a_large_offset(values):
    summary = Table.of(values).summary
    np.testing.assert_array_equal(summary.present, (~np.isnan(values)).sum(axis=0))
    np.testing.assert_allclose(summary.mean, np.nanmean(values, axis=0))
    np.testing.assert_allclose(summary.sd, np.nanstd(values, axis=0), rtol=1e-6)
    np.testing.assert_array_equal([summary.low, summary.high], [np.nanmin(values, axis=0), np.nanmax(values, axis=0)])


def test_a_selection_has_the_summary_of_its_own_columns(values):
    table = Table.of(values)
    expected = table.summary.high[[2, 0]]
    np.testing.assert_array_equal(table.select([2, 0]).described(warnings=["note"]).summary.high, expected)


def test_a_sample_ignores_row_order_and_units(values):
    other = np.random.default_rng(1).permutation(values) * 4
    np.testing.assert_array_equal(Table.of(values).sample(50) * 4, Table.of(other).sample(50))


def test_groups_are_sorted_and_keep_their_rows_in_order(values):
    groups = list(Table.of(values).groups("x0"))
    assert [value for value, _ in groups] == [0, 1, 2, 3, None]
    for value, group in groups:
        rows = values[np.isnan(values[:, 0]) if value is None else values[:, 0] == value, 1:]
        assert (group.names, group.rows) == (["x1", "x2"], len(rows))
        np.testing.assert_array_equal(group.values(), rows)


def test_blank_rows_make_no_group():
    table = Table.of(
        np.array([[1, 2], [np.nan, np.nan], [0, 3]]), [Column("site", "category", ("n", "s")), Column("y")]
    )
    assert [value for value, _ in table.groups("site")] == ["n", "s"]
    with pytest.raises(InputError, match="'sight'"):
        next(table.groups("sight"))
