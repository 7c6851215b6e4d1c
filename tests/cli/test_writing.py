import json
import shutil
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

import causalcli
from causalcli import progress
from causalcli.cli import progress as display
from tests.commands import SAMPLES, call

DATA = SAMPLES / "linear.csv"
TRUTH = SAMPLES / "linear.truth.json"
BOTH = ("stdout", "stderr")
GRAPH = causalcli.Graph(
    command="orient",
    kind="dag",
    nodes=(causalcli.Node("a b"), causalcli.Node("c")),
    edges=(causalcli.Edge("a b", "c"),),
    settings={"reason": "Because."},
)


@pytest.fixture
def answer(monkeypatch):
    """Make `orient` return this, or whatever this function returns."""

    def set_to(result):
        monkeypatch.setattr(
            type(causalcli.orient), "__call__", lambda *_, **__: result() if callable(result) else result
        )

    return set_to


def test_a_pipe_gets_json_and_a_terminal_a_table(answer, monkeypatch):
    answer(GRAPH)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert call("orient", DATA).json["edges"][0]["source"] == "a b"
    assert b"\x1b[" in call("orient", DATA, terminal=BOTH).out
    assert b"\x1b[" not in call("orient", DATA, "-f", "table").out
    monkeypatch.setenv("NO_COLOR", "1")
    assert call("orient", DATA, terminal=BOTH).out.startswith(b"DAG: 1 link")


def test_the_reason_is_said_once_and_only_on_a_terminal(answer):
    answer(GRAPH)
    assert call("orient", DATA).err == ""
    assert call("orient", DATA, terminal=["stderr"]).err == "Because.\n"
    assert call("orient", DATA, "-q", terminal=["stderr"]).err == ""
    shown = call("orient", DATA, terminal=BOTH)
    assert (shown.out.count(b"Because."), shown.err) == (1, "")


def test_warnings_go_to_stderr_as_text_unless_quiet(answer):
    answer(replace(GRAPH, warnings=("[red]x\x1b[2J is constant.",)))
    assert call("orient", DATA).err == "warning: [red]x\\x1b[2J is constant.\n"
    assert call("orient", DATA, "-q").err == ""


def test_a_warning_names_its_group_unless_every_group_has_it(answer):
    north = replace(GRAPH, by={"site": "north"}, warnings=("Shared.",))
    answer([north, replace(north, by={"site": "south"}, warnings=("Shared.", "Own."))])
    assert call("orient", DATA, "--by", "site").err == "warning: Shared.\nwarning: site = south: Own.\n"


def test_each_file_takes_the_format_of_its_extension():
    assert call("render", TRUTH, "-o", "g.json", "-o", "g.DOT") == (0, b"", "")
    assert Path("g.json").read_bytes() == TRUTH.read_bytes()
    assert Path("g.DOT").read_text().startswith("digraph")


@pytest.mark.parametrize("name", ["g.out", "g.txt", "g.dot"])
def test_format_serves_a_file_whose_name_asks_for_no_other(name):
    assert call("render", TRUTH, "-f", "dot", "-o", name) == (0, b"", "")
    assert Path(name).read_text().startswith("digraph")


def test_a_format_that_no_file_uses_is_printed():
    assert call("render", TRUTH, "-f", "dot", "-o", "g.json").out.startswith(b"digraph")
    assert Path("g.json").read_bytes() == TRUTH.read_bytes()


@pytest.mark.parametrize(
    ("words", "naming"),
    [
        (["-o", "g.unknown"], "g.unknown"),
        (["-f", "yaml"], "yaml"),
        (["-o", "absent/g.json"], "absent"),
        (["-o", "g.json", "-o", "./g.json"], "Two outputs"),
        (["-o", "{group}.json"], "--by"),
        (["-o", "g.graphml", "--by", "site"], "{group}"),
    ],
)
def test_outputs_are_refused_before_the_run(words, naming, answer):
    answer(lambda: pytest.fail("It ran."))
    assert call("orient", DATA, *words).refuses(naming)


def test_a_terminal_gets_no_binary():
    assert call("render", TRUTH, "-f", "png", terminal=BOTH).refuses("-o")
    assert call("simulate", "linear", "-f", "parquet", terminal=BOTH).refuses("-o")


@pytest.mark.parametrize("victim", ["data.csv", "graph.json", "knowledge.txt", "link.csv"])
def test_no_input_is_overwritten(victim):
    shutil.copy(DATA, "data.csv")
    shutil.copy(TRUTH, "graph.json")
    Path("knowledge.txt").write_text('tiers = [["x0"], ["x1"]]')
    Path("link.csv").symlink_to("data.csv")
    before = Path(victim).read_bytes()
    done = call("orient", "data.csv", "--graph", "graph.json", "--knowledge", "knowledge.txt", "-o", victim)
    assert done.refuses("input")
    assert Path(victim).read_bytes() == before


def test_no_part_of_an_input_folder_is_overwritten():
    Path("parts").mkdir()
    pl.read_csv(DATA).write_parquet("parts/0.parquet")
    assert call("orient", "parts", "-f", "json", "-o", "parts/0.parquet").refuses("input")


def test_no_groups_file_replaces_an_input(answer):
    answer([replace(GRAPH, by={"site": "data"})])
    shutil.copy(DATA, "data.csv")
    assert call("orient", "data.csv", "--by", "site", "-o", "{group}.csv").refuses("input")
    assert Path("data.csv").read_bytes() == DATA.read_bytes()


def test_nothing_is_written_unless_everything_can_be_encoded(answer, folder):
    answer(GRAPH)
    assert call("orient", DATA, "-o", "g.json", "-o", "g.tetrad").refuses("a b")
    assert not list(folder.iterdir())


def test_a_fault_of_ours_exits_3_without_a_traceback(answer):
    answer(lambda: 1 / 0)
    done = call("orient", DATA)
    assert (done.status, done.out) == (3, b"")
    assert "ZeroDivisionError" in done.err
    assert "Traceback" not in done.err


def test_progress_shows_only_on_a_terminal_and_after_a_while(answer, monkeypatch):
    answer(lambda: progress.report("pondering", 0.5) or replace(GRAPH, settings={}))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(display, "PATIENCE_SECONDS", 1e9)
    assert call("orient", DATA, terminal=["stderr"]).err == ""
    monkeypatch.setattr(display, "PATIENCE_SECONDS", 0)
    assert "pondering" in call("orient", DATA, terminal=["stderr"]).err
    assert call("orient", DATA).err == call("orient", DATA, "-q", terminal=["stderr"]).err == ""


def test_compare_exits_1_on_a_difference_and_when_quiet_prints_only_then():
    Path("a.csv").write_text("source,target\na,b\n")
    Path("b.csv").write_text("source,target\nb,a\n")
    assert call("compare", "a.csv", "a.csv").json["shd"] == 0
    assert call("compare", "a.csv", "a.csv", "-q") == (0, b"", "")
    differing = call("compare", "a.csv", "b.csv", "-q")
    assert (differing.status, differing.json["shd"]) == (1, 1)
    assert call("compare", "a.csv", "a.csv", "-q", "-o", "same.json") == (0, b"", "")
    assert json.loads(Path("same.json").read_text())["shd"] == 0


def test_a_terminal_is_told_of_the_files_written():
    assert call("render", TRUTH, "-o", "a.dot", "-o", "a.csv", terminal=BOTH).err == "Wrote 'a.dot', 'a.csv'.\n"
    assert call("render", TRUTH, "-o", "a.dot").err == call("render", TRUTH, "-qo", "a.dot", terminal=BOTH).err == ""


def test_a_picture_of_what_is_no_graph_points_to_plot():
    assert call("effect", DATA, "--cause", "x4", "--outcome", "x1", "-o", "e.png").refuses("--plot FILE.png")
    assert call("inspect", DATA, "-o", "e.png").refuses("Choose from json")
