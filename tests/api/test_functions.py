import pandas as pd
import polars as pl
import pytest

import causalcli
from tests.commands import SAMPLES, call

DATA = SAMPLES / "linear.csv"
TRUTH = SAMPLES / "linear.truth.json"


@pytest.mark.parametrize("load", [str, pl.read_csv, pd.read_csv])
def test_a_function_returns_what_its_command_prints(load):
    assert causalcli.render(causalcli.orient(load(DATA))) == call("orient", DATA).out


def test_an_array_is_a_frame_with_numbered_columns():
    frame = pl.read_csv(DATA).rename({f"x{k}": f"x{k + 1}" for k in range(8)})
    assert causalcli.render(causalcli.orient(frame.to_numpy())) == causalcli.render(causalcli.orient(frame))


def test_options_reach_the_reader_and_the_search():
    graph = causalcli.skeleton(DATA, exclude="x7", method="pc", alpha=0.05, depth=None, missing=[-99])
    assert causalcli.render(graph) == call("skeleton", DATA, "--exclude=x7", "--method=pc", "--alpha=0.05").out
    assert (len(graph.nodes), graph.settings["method"]) == (7, "pc")


def test_a_graph_and_knowledge_may_be_objects_or_files(tmp_path):
    links = causalcli.skeleton(DATA)
    cause, effect = links.edges[0].target, links.edges[0].source
    (tmp_path / "links.json").write_bytes(causalcli.render(links))
    (tmp_path / "known.toml").write_text(f'required = [["{cause}", "{effect}"]]')
    graph = causalcli.orient(DATA, graph=links, knowledge=causalcli.Knowledge(required=((cause, effect),)))
    assert graph == causalcli.orient(DATA, graph=tmp_path / "links.json", knowledge=tmp_path / "known.toml")
    assert (cause, effect, "-->") in [(edge.source, edge.target, edge.type) for edge in graph.edges]


def test_a_test_reads_only_its_columns():
    frame = pl.read_csv(DATA)
    spoilt = frame.with_columns(x7=pl.Series(["4.O1", *map(str, frame["x7"][1:])]))
    result = causalcli.test(spoilt, "x0", "x1", given="x2")
    assert result == causalcli.test(frame, "x0", "x1", given=["x2"])
    assert (result.given, result.warnings) == (("x2",), ())


def test_by_gives_a_result_per_group():
    frame = pl.read_csv(DATA).with_columns(half=pl.int_range(pl.len()) // 500)
    graphs = causalcli.skeleton(frame, by="half")
    assert [(graph.by, graph.rows) for graph in graphs] == [({"half": 0}, 500), ({"half": 1}, 500)]
    assert [comparison.shd for comparison in causalcli.compare(graphs, graphs)] == [0, 0]
    assert causalcli.render(graphs).count(b"\n") == 2


def test_compare_and_render_take_files():
    assert not causalcli.compare(TRUTH, str(TRUTH)).differs
    assert causalcli.render(TRUTH) == TRUTH.read_bytes()


def test_an_unknown_keyword_is_never_ignored():
    with pytest.raises(TypeError, match="latent"):
        causalcli.skeleton(DATA, latent=True)


def test_every_public_name_loads():
    assert all(callable(getattr(causalcli, name)) for name in causalcli.__all__)
    assert set(causalcli.__all__) <= set(dir(causalcli))
    assert not hasattr(causalcli, "orent")
