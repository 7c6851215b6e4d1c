import numpy as np
import polars as pl
import pytest

import causalcli
from causalcli.io.tables import ReadOptions, read_table
from causalcli.options import Arranging
from causalcli.prepare.context import context_of
from causalcli.prepare.prepared import prepare
from causalcli.prepare.series import series_of
from causalcli.run.half_sampling import Pinned, halving


def noise(rows, **more):
    rng = np.random.default_rng(0)
    return pl.DataFrame({"a": rng.normal(size=rows), "b": rng.normal(size=rows), **more})


def halves(frame, command=causalcli.skeleton, **options):
    settings = command.options(**options)
    table = read_table(frame, ReadOptions(keys=settings.keys))
    split = halving(table, Pinned.of(command(frame, **options), settings))
    return [split(np.random.default_rng(1), second) for second in (False, True)]


def cells(table, name):
    return table.values()[:, table.names.index(name)]


@pytest.mark.parametrize("more", [{}, {"step": np.arange(200)}])
def test_halves_share_out_the_rows_whatever_their_order(more):
    frame = noise(200, **more)
    first, second = (set(cells(half, "a")) for half in halves(frame))
    assert (len(first), first | second) == (100, set(frame["a"]))
    other = frame.sample(fraction=1, shuffle=True, seed=0).select("b", pl.exclude("b")).with_columns(pl.col("b") * 9)
    assert set(cells(halves(other)[0], "a")) == first


def test_rows_with_a_time_go_in_blocks_and_the_time_stays_a_time():
    half, _ = halves(noise(400, step=np.arange(400), index=np.arange(400), no=np.arange(400)))
    assert np.mean(np.diff(np.sort(cells(half, "step"))) == 1) > 0.9
    assert prepare(half).names == ["a", "b"]


def test_codes_and_amounts_stay_what_they_were_on_the_whole():
    codes = np.random.default_rng(0).integers(3, size=(100, 2))
    for odd, kind in ((2, "category"), (2.5, "number")):
        frame = pl.DataFrame({"a": [odd, *codes[1:, 0].tolist()], "b": codes[:, 1]}, strict=False)
        for half in halves(frame):
            assert [column.kind for column in prepare(half).data.table.columns] == [kind, kind]


@pytest.mark.parametrize("more", [{}, {"step": np.arange(126)}])
def test_each_domain_is_halved_and_stays_a_domain(more):
    for half in halves(noise(126, site=np.repeat(np.arange(9) * 7, 14), **more), context="site"):
        assert np.unique(cells(half, "site"), return_counts=True)[1] == pytest.approx([7] * 9, abs=len(more))
        assert half.columns[half.names.index("site")].kind == "category"


def test_a_context_in_time_is_covered_from_end_to_end():
    for half in halves(noise(400, t=np.arange(400) / 3), context="t"):
        assert not context_of(half, "t")[0].has_domains
        assert np.histogram(cells(half, "t"), 4)[0].min() > 25


def test_the_halves_of_a_series_share_out_its_steps_with_their_true_past():
    frame = noise(400, step=np.arange(400) + 50 * (np.arange(400) > 99))
    whole = series_of(read_table(frame, ReadOptions()), Arranging())
    steps = [series_of(half, Arranging()).lagged(2) for half in halves(frame.reverse(), causalcli.granger, lags=2)]
    assert sorted(np.concatenate(steps).tolist()) == sorted(whole.lagged(2).tolist())
    assert abs(len(steps[0]) - len(steps[1])) < 10


@pytest.mark.parametrize(("units", "kept"), [(4, 4), (30, 15)])
def test_a_panel_is_split_by_unit_if_it_has_many(units, kept):
    frame = noise(600, unit=np.arange(600) % units, step=np.arange(600) // units)
    for half in halves(frame, causalcli.granger, panel="unit", lags=1):
        assert half.series.unit_count == kept
        assert len(half.series.rows(1)) == pytest.approx(300, abs=16)


def test_a_series_is_not_differenced_twice():
    frame = noise(200)
    half, _ = halves(frame, causalcli.granger, difference=True, lags=1)
    values = series_of(half, Arranging(difference=True)).values[:, 0]
    assert set(values[~np.isnan(values)]) < set(np.diff(frame["a"]))
