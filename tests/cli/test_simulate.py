import re
import shlex
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import causalcli
from causalcli.simulator import sampling
from tests.commands import ROOT, SAMPLES, call


def test_csv_parquet_and_the_frame_hold_the_same_rows_across_batches(monkeypatch):
    monkeypatch.setattr(sampling, "BATCH_CELLS", 300)
    words = ["simulate", "mixed", "--variables", 4, "--rows", 200, "--gaps", 0.1, "--seed", 7]
    assert call(*words, "-o", "a.csv", "-o", "a.parquet", "--truth", "truth.json") == (0, b"", "")
    frame, truth = causalcli.simulate("mixed", variables=4, rows=200, gaps=0.1, seed=7)
    assert frame.shape == (200, 4)
    assert_frame_equal(pl.read_csv("a.csv"), frame)
    assert_frame_equal(pl.read_parquet("a.parquet"), frame)
    assert call(*words).out == Path("a.csv").read_bytes()
    assert call(*words, "-f", "parquet").out == Path("a.parquet").read_bytes()
    assert Path("truth.json").read_bytes() == causalcli.render(truth)


@pytest.mark.parametrize(
    ("words", "naming"),
    [
        (["-f", "json"], "parquet"),
        (["-o", "a.json"], ".parquet"),
        (["-o", "a.csv", "--truth", "a.csv"], "Two outputs"),
        (["--truth", "-"], "Two outputs"),
        (["-o", "a.csv", "--truth", "absent/t.json"], "absent"),
        (["--rows", 0, "--truth", "t.json"], "--rows"),
    ],
)
def test_a_refusal_writes_nothing(words, naming, folder):
    assert call("simulate", "linear", *words).refuses(naming)
    assert not list(folder.iterdir())


def test_the_sample_files_are_what_the_makefile_makes():
    recipes = dict(re.findall(r"\$\(call SIMULATE,(\S+)\) (.*)", (ROOT / "Makefile").read_text()))
    assert recipes.keys() == {path.stem for path in SAMPLES.glob("*.csv")}
    for name, words in recipes.items():
        rows = call("simulate", *shlex.split(words), "--truth", "truth.json").out
        assert_frame_equal(pl.read_csv(rows), pl.read_csv(SAMPLES / f"{name}.csv"), abs_tol=2e-4)
        assert call("compare", "truth.json", SAMPLES / f"{name}.truth.json").json["shd"] == 0
