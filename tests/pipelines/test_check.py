from itertools import chain, combinations

import numpy as np
import polars as pl
import pytest

import causalcli
from causalcli import Edge, Graph, Node
from causalcli.graph.implications import implications
from causalcli.graph.mixed import MixedGraph
from tests.commands import SAMPLES, call
from tests.oracles import random_dag, separated


@pytest.mark.parametrize("seed", range(30))
def test_a_pair_has_an_implication_just_if_some_set_separates_it(seed):
    dag, measured, selected = random_dag(np.random.default_rng(seed), 8, 2.5), 5, [7] * (seed % 2)
    graph = MixedGraph.from_arrows(dag)
    found = {frozenset((x, y)): given for x, y, given in implications(dag, measured, selected)}
    for x, y in combinations(range(measured), 2):
        rest = set(range(measured)) - {x, y}
        sets = chain.from_iterable(combinations(rest, size) for size in range(4))
        assert any(separated(graph, x, y, [*given, *selected]) for given in sets) == (frozenset((x, y)) in found)
    assert all(separated(graph, *pair, [*given, *selected]) for pair, given in found.items())


def drawn(*edges, kind="dag", nodes=()):
    edges = tuple(Edge(*(edge.split()[k] for k in (0, 2, 1))) for edge in edges)
    names = dict.fromkeys(name for edge in edges for name in (edge.source, edge.target))
    return Graph(command="", kind=kind, nodes=(*map(Node, names), *nodes), edges=edges)


@pytest.fixture(scope="module")
def data():
    """a -> b <- u -> c <- d, and c -> e."""
    a, b, c, d, e, u = np.random.default_rng(0).normal(size=(6, 1500))
    b, c = b + a + u, c + d + u
    return pl.DataFrame({"a": a, "b": b, "c": c, "d": d, "e": np.where(c + e > 0, "yes", "no")})


@pytest.mark.parametrize(
    ("graph", "first"),
    [
        (drawn("a --> b", "b <-> c", "d --> c", "c --> e"), None),
        (drawn("a --> b", "u --> b", "u --> c", "d --> c"), None),
        (drawn("a o-> b", "b <-> c", "d o-> c", kind="pag"), None),
        (drawn("a --- b", "b --- c", "d --- c", kind="skeleton"), None),
        (drawn("a --> b", "d --> c"), {"b", "c"}),
        (drawn("a --> b", "b --> c"), {"a", "c"}),
        (drawn("d --> c", nodes=[Node("e")]), {"c", "e"}),
    ],
)
def test_verdicts(data, graph, first):
    result = causalcli.check(data, graph=graph)
    assert result.implications > 0
    assert result.fits == (first is None)
    assert [{found.x, found.y} for found in result.violations[:1]] == ([first] if first else [])


def test_a_graph_that_implies_nothing_says_so(data):
    result = causalcli.check(data, graph=drawn("a --> b", "b --> c", "c --> a"))
    assert (result.fits, result.implications, [note.code for note in result.warnings]) == (True, 0, ["untestable"])


def test_a_misspelt_column_is_not_taken_as_hidden(data):
    with pytest.raises(causalcli.InputError, match="Did you mean 'c'"):
        causalcli.check(data, graph=drawn("a --> b", "b --> C"))


def test_the_status_tells_the_verdict():
    line = ("check", SAMPLES / "linear.csv", "--graph")
    assert call(*line, SAMPLES / "linear.truth.json").status == 0
    done = call(*line, "-", "-f", "csv", stdin=b"source,target\nx3,x0\nx1,x0\n")
    assert (done.status, done.out.split(b"\n")[0]) == (1, b"x,y,given,strength,p_value,mend")


def test_a_constant_carries_no_dependence(data):
    assert not causalcli.check(data.with_columns(k=1), graph=drawn("k --> a", "k --> b", "k --> d")).fits


def test_a_node_may_name_a_set_of_indicators():
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=1000)
    frame = pl.DataFrame({f"g_{k}": group == k for k in range(3)}).cast(int)
    frame = frame.with_columns(x=group + rng.normal(size=1000), y=group + rng.normal(size=1000))
    result = causalcli.check(frame, graph=drawn("g --> x", "g --> y"))
    assert (result.fits, result.implications) == (True, 1)


def test_a_hidden_node_that_is_spelt_like_an_unused_column(data):
    result = causalcli.check(data.rename({"d": "dose"}), graph=drawn("a --> b", "dosee --> c"))
    assert any("Did you mean 'dose'" in warning for warning in result.warnings)
