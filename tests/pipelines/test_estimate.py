from types import SimpleNamespace

import numpy as np

from causalcli.commands.shared.estimate import Estimate, to_graph
from causalcli.graph.mixed import MixedGraph
from causalcli.methods.structure.edges import EdgeStatistics
from causalcli.results import Edge, Node

VARIABLES = SimpleNamespace(names=["a", "b", "c"], as_filed=["c", "b", "a"], notes={"step": 1}, warnings=["prepared"])


def test_marks_become_edges_in_the_order_of_the_file():
    marks = MixedGraph.from_links(np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], dtype=bool))
    marks.orient(1, 0, "knowledge")
    marks.conflicts.add((1, 2))
    statistics = dict.fromkeys([(0, 1), (1, 2)], EdgeStatistics(0.01, 0.5, 1, 2.0))
    graph = to_graph("orient", VARIABLES, Estimate(marks, "mpdag", statistics=statistics, warnings=("fitted",)))
    assert [(e.source, e.type, e.target, e.oriented_by, e.weight) for e in graph.edges] == [
        ("c", "---", "b", None, None),
        ("b", "-->", "a", "knowledge", 2.0),
    ]
    *earlier, conflict = graph.warnings
    assert (earlier, conflict.code, conflict.columns) == (["prepared", "fitted"], "conflict", ("b", "c"))


def test_lagged_edges_and_further_nodes():
    edges = [Edge("z", "a", lag=1), Edge("a", "c", lag=2), Edge("a", "c", lag=1), Edge("a", "b", "---", 0)]
    nodes = [Node("z", "latent"), Node("b", extra={"changing": True})]
    graph = to_graph("granger", VARIABLES, Estimate(kind="lagged", edges=edges, nodes=nodes, rows=9))
    assert graph.nodes == (Node("c"), nodes[1], Node("a"), nodes[0])
    assert graph.edges == (Edge("b", "a", "---", 0), edges[2], edges[1], edges[0])
    assert (graph.rows, graph.settings) == (9, {"step": 1})
