"""Graphs to and from Python's libraries."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pygraphviz
import pytest

import causalcli
from causalcli import InputError, Knowledge
from causalcli.options import Fitting, graph_from
from causalcli.results import Edge
from tests.example_graphs import detailed, graph_of

PAIRS = [("x1", "x2"), ("x2", "x3")]
CHAIN = graph_of("x1 --> x2", "x2 --> x3")
OPEN = graph_of("a --- b", "b --> c", kind="cpdag")


@pytest.mark.parametrize(
    "graph",
    [
        PAIRS,
        set(PAIRS),
        [["x2", "<--", "x1"], {"source": "x2", "target": "x3"}],
        list(CHAIN.edges),
        {"x1": "x2", "x2": ["x3"]},
        json.loads(causalcli.render(CHAIN)),
        nx.DiGraph(PAIRS),
        nx.DiGraph(PAIRS).edges,
        nx.MultiDiGraph(PAIRS),
        nx.to_pandas_adjacency(nx.DiGraph(PAIRS)),
        nx.to_numpy_array(nx.DiGraph(PAIRS)),
        pd.DataFrame(PAIRS, columns=["from", "to"]),
        CHAIN.edge_frame(),
        "digraph { x1 -> x2; x2 -> x3 }",
    ],
    ids=lambda graph: type(graph).__name__,
)
def test_whatever_python_holds_a_graph_in(graph):
    assert not causalcli.compare(CHAIN, graph).differs
    assert causalcli.render(graph, "tetrad").count(b"-->") == 2


@pytest.mark.parametrize("graph", [3, [], ["ab"], [("a", "b", "c")], {"a": 1}, np.ones((2, 3)), np.ones(3), object()])
def test_what_is_no_graph_is_refused(graph):
    with pytest.raises(InputError):
        graph_from(graph)


def test_a_dict_as_knowledge():
    given = {"tiers": [["a"], ("b", "c")], "forbidden": [("c", "b")], "randomized": ["a"]}
    assert Fitting(knowledge=given).knowledge == Knowledge((("a",), ("b", "c")), (("c", "b"),), randomized=("a",))
    for wrong, cause in [({"tier": []}, "Did you mean 'tiers'"), ({"required": ["a", "b"]}, "pairs"), ([], "no dict")]:
        with pytest.raises(InputError, match=cause):
            Fitting(knowledge=wrong)


def test_networkx_holds_every_mark_and_lag():
    lagged = graph_of(Edge("a", "b", lag=1), Edge("a", "b", lag=2), Edge("a", "b", "---"), kind="lagged")
    for graph in (detailed(), lagged, OPEN):
        assert not causalcli.compare(graph, graph.to_networkx()).differs
    assert nx.is_directed_acyclic_graph(CHAIN.to_networkx())


def test_no_library_takes_a_line_for_an_arrow():
    drawn = nx.nx_agraph.from_agraph(pygraphviz.AGraph(string=causalcli.render(OPEN, "dot").decode()))
    assert set(drawn.edges()) == set(OPEN.to_networkx().edges) == {("a", "b"), ("b", "a"), ("b", "c")}
    with pytest.raises(InputError, match=r"'a' --- 'b'.*--best-guess"):
        causalcli.render(OPEN, "gml")


def test_gml_spells_out_a_hidden_cause():
    network = nx.parse_gml(causalcli.render(graph_of("âge --> b", "âge <-> b", kind="dag"), "gml").decode())
    assert set(network.edges) == {("âge", "b"), ("U(âge,b)", "âge"), ("U(âge,b)", "b")}
    assert network.nodes["U(âge,b)"] == {"role": "latent"}


def test_the_edge_frame_has_the_keys_of_the_json():
    frame = detailed().edge_frame()
    assert frame.select("source", "type").rows() == [(edge.source, edge.type) for edge in detailed().edges]
    assert frame["stability"].max() == 0.75
    assert graph_of(nodes=["a"]).edge_frame().schema == dict.fromkeys(["source", "target", "type"], pl.String)
