from pathlib import Path

import polars as pl
import pytest

import causalcli
from tests.commands import SAMPLES, call

PAIR = SAMPLES / "pair.csv"


def test_a_plot_leaves_the_result_as_it_was_and_reads_stdin_once():
    assert call("orient", "-", "--plot", "fit.svg", stdin=PAIR.read_bytes()) == call("orient", PAIR)
    graph = causalcli.orient(PAIR, plot=True)
    assert b"<svg" in Path("fit.svg").read_bytes()
    assert causalcli.draw(graph.picture, "svg") == Path("fit.svg").read_bytes()
    assert causalcli.render(graph) == call("orient", PAIR).out


def test_each_group_has_its_own_plot():
    pl.read_csv(PAIR).with_columns(half=pl.int_range(pl.len()) // 250).write_csv("halves.csv")
    assert call("orient", "halves.csv", "--by", "half", "--plot", "fit-{group}.svg").status == 0
    assert Path("fit-0.svg").read_bytes() != Path("fit-1.svg").read_bytes()


@pytest.mark.parametrize(
    ("words", "naming"),
    [
        ([PAIR, "--plot", "fit.gif"], "gif"),
        ([PAIR, "--plot", "png"], "plot"),
        ([PAIR, "--plot", "fit.svg", "-o", "fit.svg"], "Two outputs"),
        ([PAIR, "--plot", "fit.svg", "--by", "x0"], "{group}"),
        ([SAMPLES / "linear.csv", "--plot", "fit.svg", "-o", "g.json"], "--plot"),
    ],
)
def test_a_plot_that_cannot_be_made_writes_nothing(words, naming, folder):
    assert call("orient", *words).refuses(naming)
    assert not list(folder.iterdir())
