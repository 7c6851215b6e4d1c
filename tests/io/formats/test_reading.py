import json
import random
from dataclasses import replace
from itertools import combinations
from typing import get_args

import networkx as nx
import pytest

from causalcli.errors import InputError
from causalcli.graph.distance import compare, compare_all
from causalcli.io.formats import encode, read_graphs
from causalcli.options import graph_from
from causalcli.results import Edge, EdgeType
from tests.example_graphs import AWKWARD, HOSTILE, detailed, graph_of

READABLE = ["json", "csv", "graphml", "tetrad", "dagitty"]


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        (tmp_path / "g").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "g"

    return saved


@pytest.mark.parametrize("format", READABLE)
def test_marks_and_unlinked_nodes_come_back(saved, format):
    found = graph_from(saved(encode([detailed()], format)))
    assert not compare(detailed(), found).differs and found.kind == "pag"
    if format in ("json", "graphml"):
        assert found == detailed()
    elif format == "csv":
        assert found.edges == detailed().edges
    else:
        assert [node.id for node in found.nodes if node.role == "latent"] == ["h"]


@pytest.mark.parametrize("format", READABLE)
def test_a_name_survives_or_is_refused_by_name(saved, format):
    for name in [*AWKWARD, *HOSTILE, "", 'a\\"b', "é", "cr\r\nlf"]:
        for graph in (graph_of(Edge(name, "z"), Edge("y", name)), graph_of(nodes=[name])):
            try:
                written = encode([graph], format)
            except InputError as error:
                assert repr(name) in str(error) and format != "json"
                assert name not in AWKWARD or format in ("tetrad", "dagitty")
            else:
                assert not compare(graph, graph_from(saved(written))).differs, name


@pytest.mark.parametrize("format", ["json", "graphml"])
def test_what_is_stored_is_rendered_whole(saved, format):
    stored = json.loads(encode([detailed()], "json"))
    for record in (stored["graph"], stored["graph"]["model"], stored["nodes"][0], stored["edges"][0]):
        record |= {"new": [0.123456789012, None, {"a": "b"}], "extra": 1 / 3, "note": " x "}
    stored["edges"][0]["weight"] = 2 / 3
    converted = encode(read_graphs(saved(json.dumps(stored))), format)
    assert json.loads(encode(read_graphs(saved(converted)), "json")) == stored


@pytest.mark.parametrize("format", ["json", "csv"])
def test_groups_come_back(saved, format):
    groups = [replace(detailed(), by={"site": value}) for value in ("north", -1, 2.5, "", None, True)]
    file = saved(encode(groups, format))
    assert [each.differs for each in compare_all(groups, read_graphs(file))] == [False] * 6
    with pytest.raises(InputError, match="holds 6 graphs"):
        graph_from(file)


@pytest.mark.parametrize(
    "content",
    [
        "source,target\nâge,b\nb,c",
        "\ufeffSource;Target\r\n\r\nâge;b\r\n;\r\nb;c\r\n",
        "source,target\râge,b\rb,c\r",
        "source\ttarget\nâge\tb\nb\tc\n".encode("utf-16"),
        "source,target\nâge,b\nb,c\n".encode("cp1252"),
        "Edges from cause to effect\n\nfrom , to,\n âge , b,\nb, c,\nb,c",
        '"","from","to"\n"1","âge","b"\n"2","b","c"',
        "  source   target\n     âge        b\n       b        c",
        "| source | target |\n|---|---|\n| âge | b |\n| b | c |",
        "```csv\nsource,target\n# a remark\nâge,b\nb,c\n```",
        "target,type,source\nâge,<--,b\nc,'-->,b",
        "source,target,source_mark,Target Mark\nâge,b,tail,arrow\nc,b,Arrow,tail",
        "# typed\nâge -> b # surely\n\nc <-- b",
        "âge->b->c",
        "{âge} -> b\nb -> {c}",
        "âge --> {b}; b -> c",
        'digraph { 0 [name="âge"] 1 [name=b] 2 [name=c] /* -> */ 0 -> 1 [label=<<b>so</b>>]; 1 -> 2 [len=-1][a=b] }',
        'dag G { graph [bb="0,0,1,1"] âge -> b -> c }',
        '// Drawn by hand\nstrict digraph "my graph" { rankdir=LR; node [shape=box];'
        '"âge":e -> {b} [color=red]; c -> b [dir=back] }',
        'digraph { subgraph cluster { 0 [label="âge"] 1 [label=b] } 2 [label=c]; 0 -> 1 -> 2; 0 -> 2 [style=invis] }',
        "\n".join(nx.generate_gml(nx.DiGraph([("âge", "b"), ("b", "c")]))),
        'graph[directed 1 node[id "âge" label "âge"] node[id "b" label "b"] node[id "c" label "c"] '
        'edge[source "âge" target "b"] edge[source "b" target "c"]]',
        'Creator "igraph"\nVersion 1\ngraph\n[ directed 1 node [ id 0 name "âge" ] node [ id 1 name "b" ] '
        'node [ id 2 name "c" ] edge [ source 0 target 1 ] edge [ source 1 target 2 ] ]',
        '<graphml><key id="v" for="node" attr.name="name"/><graph edgedefault="directed">'
        + "".join(f'<node id="n{k}"><data key="v">{name}</data></node>' for k, name in enumerate(["âge", "b", "c"]))
        + '<edge source="n0" target="n1"/><edge source="n1" target="n2"/></graph></graphml>',
        ",âge,b,c\nb,0,0,1\nâge,0,1,0\nc,0,0,0",
        "âge;b;c\n0;0,5;0\n0;0;-2\n0;0;0",
        '"âge" "b" "c"\n"âge" FALSE TRUE FALSE\n"b" FALSE FALSE TRUE\n"c" FALSE FALSE FALSE',
        "âge,b,c\n0,-1,0\n1,0,-1\n0,1,0",
        ",âge,b,c\nâge,0,2,0\nb,3,0,2\nc,0,3,0",
        "Graph Nodes:\nâge;b;c\n\nGraph Edges:\n1. âge --> b\n2. b --> c\n3. âge ... c [no edge]:0.9;[âge --> c]:0.1;",
        'dag { bb="0,0,1,1" "âge" [pos="-1,2"]; c <- b <- {âge} }',
        "Graph Nodes:\nâge,b,c\n\nGraph Edges:\n1. âge --> b dd nl\n\n2. c <-- b\n\nGraph Attributes:\nBIC: 3\n",
        json.dumps(nx.node_link_data(nx.DiGraph([("âge", "b"), ("b", "c")]), edges="links")),
        "\n".join(nx.generate_graphml(nx.DiGraph([("âge", "b"), ("b", "c")]))),
    ],
)
def test_graphs_as_people_save_them(saved, content):
    found = graph_from(saved(content))
    assert not compare(graph_of("âge --> b", "b --> c"), found).differs and found.kind == "dag"


def test_undirected_graphs_of_other_programs_gain_no_arrows(saved):
    graph = nx.path_graph(2)
    gephi = "Source,Target,Type\n0,1,Undirected"
    for content in (
        json.dumps(nx.node_link_data(graph)),
        "\n".join(nx.generate_graphml(graph)),
        gephi,
        "graph { 0 -- 1 }",
        "digraph { 0 -- 1 }",
        "digraph { edge [dir=none] 0 -> 1 }",
        "\n".join(nx.generate_gml(graph)),
        ",0,1\n0,0,1\n1,1,0",
    ):
        assert graph_from(saved(content)).edges == (Edge("0", "1", "---"),)


@pytest.mark.parametrize(
    ("content", "edge"),
    [
        ("cause --- effect", "cause --- effect"),
        ('"","from","to"\n"1",0,1\n"2",0,1', "0 --> 1"),
        (",cause,effect\ncause,0,1\neffect,0,0", "cause --> effect"),
        ("cause,effect\ncause,effect", "cause --> effect"),
        ("source,edge,target\na,---,b\nsource,edge,target", "a --- b"),
    ],
)
def test_edges_are_not_mistaken_for_headers_or_arrows(saved, content, edge):
    assert graph_from(saved(content)).edges == graph_of(edge).edges


def test_figures_in_an_edge_list(saved):
    found = graph_from(saved("source;target;Lag;weight;p-value\na;a;2,0;−1,5;NA"))
    assert found.edges == (Edge("a", "a", lag=2, weight=-1.5),) and found.kind == "lagged"


@pytest.mark.parametrize(
    ("edges", "kind"),
    [("a --- b", "skeleton"), ("a --- b\nb --> c", "mpdag"), ("a <-o b", "pag"), ("a --> b\nb --> a", "cyclic")],
)
def test_the_kind_follows_from_the_marks(saved, edges, kind):
    assert graph_from(saved(edges)).kind == kind


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" \n", "empty"),
        (b"PAR1\x81\x8d\xff\x00\x90", "not text"),
        ("x,y\n1,2", "source and target"),
        ("digraph {\na -> b", "it ends where"),
        ('digraph { a -> b [label="lag 2"] }', "lags"),
        ("graph [ node [ id 0 ] edge [ source 0 target 1 ] ]", "not valid GML"),
        ('<?xml version="1.0"?><gexf><graph><nodes><node id="a"/></nodes></graph></gexf>', "<gexf>"),
        ("# nothing but a remark", "empty"),
        ("*Vertices 2\n*Arcs\n1 2", "not one edge"),
        ("graph TD\n  a --> b", "not one edge"),
        (",a,b\na,1,0.3\nb,0.3,1", "diagonal"),
        ("0 1\n2 0", "opposite marks"),
        ('{"nodes": 3}', "'nodes' .* must be a list"),
        ('{"p_value": 0.3}', "not a graph"),
        ('{"graph": {"format": 2}, "nodes": {}}', "format 2.*Upgrade"),
        ('{"edges": []}\n{"edges": [', "line 2"),
        ('{"edges": [{"source": "a", "target": "b", "weight": NaN}]}', "NaN"),
        ('{"edges": [], "model": {"x": 1e999}}', "1e999"),
        ('{"nodes": ["a"], "edges": [{"source": "a", "target": "b"}]}', "'b', which the nodes lack"),
        ('{"nodes": ["a", "a"], "edges": []}', "'a' more than once"),
        ('{"nodes": [{}], "edges": []}', "needs a name"),
        ('{"graph": {"kind": "dag"}, "edges": [{"source": 1, "target": 2}, {"source": 2, "target": 1}]}', "cycle"),
        pytest.param('{"edges": [], "x": ' + "[" * 600 + "]" * 600 + "}", "nested too deeply", id="deep"),
        ("source,target,type\na,b,=>", "'type' of the edge from 'a' to 'b'"),
        ("source,target,type\na,b,---\nb,c,", "line 3 gives no type"),
        ("source,target,type\na,,-->", "line 2 has no target"),
        ("source,target\na,b,c", "line 2 has more cells"),
        ("source,target\na;b", "line 2 does not use the header's separator"),
        ('source,target\na,"b\nc,d', "quote"),
        ("source,target,lag\na,b,-1", "'lag'"),
        ('source,target,weight\na,b,"1,234"', "'weight'"),
        ("source,target,weight\na,b,1\na,b,2", "listed twice"),
        ("a --> b\nb --- a", "listed twice"),
        ("a --- a", "'a' to itself"),
        ("<graphml><graph>", "not valid XML"),
        ("Graph Nodes:\na;b\n\nGraph Edges:\n1. a b", "line 5"),
        ("dag {\na -> }", "line 2"),
        ("dag { blood-pressure -> x }", "line 1 has '-'"),
        *((f"a {marks} b", "line 1 is not one edge") for marks in ("--->", "<-->", "->>", "=->", "--> c -> ->")),
        ('{"directed": "false", "edges": []}', "true or false"),
        pytest.param('{"edges": [], "model": {"x": ' + "9" * 400 + "}}", "too large", id="huge"),
        ('{"edges": [], "links": []}', "both"),
        ('{"edges": [{"source": "a", "target": "b", "target": "c"}]}', "'target' two values"),
        ('<graphml><graph edgedefault="mixed"><edge source="a" target="b"/></graph></graphml>', "'mixed'"),
    ],
)
def test_bad_graphs_are_refused_with_the_cause(saved, content, cause):
    with pytest.raises(InputError, match=f"Cannot read a graph from '.*g': .*{cause}"):
        read_graphs(saved(content))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent.*No such file"):
        read_graphs(tmp_path / "absent")


@pytest.mark.parametrize("format", READABLE)
def test_random_graphs_come_back(saved, format):
    rng, letters = random.Random(3), "ab1.-_'\"\\#=<>o{}[]|`é" + " ,;\t" * (format in ("json", "csv", "graphml"))
    for _ in range(12):
        names = {"".join(rng.choices(letters, k=rng.randint(1, 4))) for _ in range(6)}
        pairs = [rng.sample(pair, 2) for pair in combinations(sorted(names), 2) if rng.random() < 0.3]
        graph = graph_of(*(Edge(*pair, rng.choice(get_args(EdgeType))) for pair in pairs), nodes=sorted(names))
        try:
            written = encode([graph], format)
        except InputError:
            assert format in ("tetrad", "dagitty")
        else:
            assert not compare(graph, graph_from(saved(written))).differs, written


@pytest.mark.parametrize(
    "content",
    [
        "dag { a -> b [beta=1e-3] }",
        '<graphml><key id="k" for="node" attr.name="seen" attr.type="boolean"><default/></key>'
        '<graph edgedefault="directed"><node id="a"><data key="k"/></node><node id="b"/>'
        '<edge source="a" target="b"/></graph></graphml>',
    ],
)
def test_attributes_of_other_programs_do_not_stop_a_graph(saved, content):
    (graph,) = read_graphs(saved(content))
    assert [(edge.source, edge.type, edge.target) for edge in graph.edges] == [("a", "-->", "b")]


def test_our_drawing_comes_back(saved):
    assert not compare(detailed(), found := graph_from(saved(encode([detailed()], "dot")))).differs
    assert found.kind == "pag" and [node.id for node in found.nodes if node.role == "latent"] == ["h"]


@pytest.mark.parametrize("content", ["dag { x <-> z -> y }", "digraph { x -> z [dir=both]; z -> y }"])
@pytest.mark.parametrize("format", ["dagitty", "json", "dot"])
def test_a_drawn_hidden_cause_leaves_a_dag_a_dag(saved, content, format):
    written = encode(read_graphs(saved(content)), format)
    found = graph_from(saved(written))
    assert (found.kind, [edge.type for edge in found.edges]) == ("dag", ["<->", "-->"])
    assert format != "dagitty" or written.startswith(b"dag {")


def test_short_flags_and_bootstrap_shares(saved):
    u, a, b = graph_from(saved("dag { u [u] a [e,s] b [o] u -> {a b} }")).nodes
    assert (u.role, a.extra, b.extra) == ("latent", {"exposure": True, "selected": True}, {"outcome": True})
    shares = "[a --> b dd nl]:0.6000;[a <-- b]:0.1000;[no edge]:0.3000;[edge]:0.7000"
    (edge,) = graph_from(saved(f"Graph Nodes:\na;b\n\nGraph Edges:\n1. a --> b {shares}")).edges
    assert edge.extra == {"stability": 0.7, "direction_stability": 0.6}


def test_a_matrix_says_how_it_was_read(saved):
    found = graph_from(saved("0.0e+00 1.5e+00\n0.0e+00 0.0e+00"))
    assert found.edges == (Edge("x1", "x2", weight=1.5),) and "causes in rows" in found.warnings[0]
