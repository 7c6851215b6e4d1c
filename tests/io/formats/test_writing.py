import csv
import io
import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import networkx as nx
import numpy as np
import pygraphviz
import pytest
from rich.cells import cell_len

from causalcli.errors import InputError
from causalcli.graph.distance import compare
from causalcli.io import formats
from causalcli.io.formats import FORMATS, check_format, encode, format_of
from causalcli.results import Edge, Graph, Independence
from tests.example_graphs import AWKWARD, HOSTILE, detailed, graph_of

SCHEMA = json.loads((Path(__file__).parents[3] / "docs/graph.schema.json").read_text())
TEST = Independence(command="test", x="a", y="b", given=("c",), statistic=3.25, p_value=0.002, rows=50)
GROUPS = [graph_of("a --> b", by={"site": "north"}), graph_of("b --> a", by={"site": "=south"})]


def text(result, format, **options):
    return encode([result], format, **options).decode()


def test_json_meets_the_schema_and_loads_in_networkx():
    lagged = graph_of(Edge("x", "y", lag=1, weight=2.0), Edge("x", "y", lag=2), kind="lagged")
    for graph in (detailed(), lagged, GROUPS[0], graph_of()):
        jsonschema.validate(json.loads(text(graph, "json")), SCHEMA)
    loaded = nx.node_link_graph(json.loads(text(lagged, "json")))
    assert list(loaded.edges(data="weight")) == [("x", "y", 2.0), ("x", "y", None)]
    assert loaded.graph["kind"] == "lagged"


def test_our_figures_are_rounded_and_the_users_are_not():
    model = {"matrix": np.array([[1 / 3, np.nan, -0.0]]), "count": np.int64(2), "flag": np.True_}
    graph = graph_of(Edge("a", "b", weight=np.float64(2e-9 / 3)), model=model, by={"at": 1700000001.5})
    written = json.loads(text(graph, "json"))
    assert written["edges"][0]["weight"] == 6.66667e-10
    assert json.dumps(written["graph"]["model"]) == '{"matrix": [[0.333333, null, 0.0]], "count": 2, "flag": true}'
    assert written["graph"]["by"] == {"at": 1700000001.5}


def test_groups():
    assert text(GROUPS[0], "json").count("\n") == 1
    assert [json.loads(line)["graph"]["by"] for line in encode(GROUPS, "json").splitlines()] == [g.by for g in GROUPS]
    assert encode(GROUPS, "csv") == b"by.site,source,target,type\nnorth,a,b,-->\n'=south,b,a,-->\n"
    assert encode(GROUPS, "dot").count(b"digraph") == 2
    assert b"site = north" in encode(GROUPS, "table")
    with pytest.raises(InputError, match=r"\{group\}"):
        encode(GROUPS, "graphml")


def test_results_that_are_not_graphs():
    assert json.loads(text(TEST, "json")).items() >= {"statistic": 3.25, "p_value": 0.002, "given": ["c"]}.items()
    assert text(TEST, "csv").splitlines()[1] == 'a,b,"[""c""]",3.25,0.002,50'
    assert "they are dependent" in text(TEST, "table")
    assert "no dependence" in text(replace(TEST, p_value=0.3), "table")
    comparison = compare(graph_of("a --> b"), graph_of("b --> a", nodes=["c"]))
    assert json.loads(text(comparison, "json"))["shd"] == 1
    assert text(comparison, "csv") == "change,source,target,type,was\nreoriented,b,a,-->,<--\nnode added,c,,,\n"
    assert re.search(r"reoriented +b +--> +a +<--\n\nNodes added: c", text(comparison, "table"))


def test_direction_in_each_format():
    graph = graph_of(Edge("x", "y", weight=2.0), kind="dag")
    assert text(graph, "csv") == "source,target,type,weight\nx,y,-->,2.0\n"
    assert text(graph, "tetrad") == "Graph Nodes:\nx;y\n\nGraph Edges:\n1. x --> y\n"
    assert text(graph, "dagitty") == 'dag {\n  "x"\n  "y"\n  "x" -> "y"\n}\n'
    assert list(nx.parse_graphml(text(graph, "graphml")).edges(data="weight")) == [("x", "y", 2.0)]


def test_no_cell_of_a_csv_is_a_formula():
    cells = [row[0] for row in csv.reader(io.StringIO(text(graph_of(nodes=AWKWARD), "csv")))]
    assert len(cells) == len(AWKWARD) + 1 and not any(cell.startswith(tuple("=+-@")) for cell in cells)


@pytest.mark.parametrize("format", ["json", "dot", "table", "csv", "graphml", "tetrad", "dagitty"])
@pytest.mark.parametrize("name", HOSTILE)
def test_control_characters_are_never_written_raw(name, format):
    everywhere = graph_of(
        Edge("a", "b", oriented_by=name, extra={name: name}), by={name: name}, settings={"reason": name}
    )
    for graph in (graph_of(Edge(name, "b")), graph_of(nodes=[name]), everywhere):
        try:
            written = text(graph, format)
        except InputError as error:
            assert format not in ("json", "dot", "table") and repr(name)[1:-1] in str(error)
        else:
            assert written.replace("\n", "").isprintable()


def test_dot_shows_marks_and_doubts_without_colour():
    drawn = pygraphviz.AGraph(string=text(detailed(), "dot"))
    edges = {edge[0]: edge.attr for edge in drawn.edges()}
    assert len({(edges[name]["arrowtail"], edges[name]["arrowhead"]) for name in "abdefg"}) == 6
    assert (edges["e"]["arrowtail"], edges["e"]["arrowhead"], edges["e"]["dir"]) == ("odot", "normal", "both")
    assert "+0.50" in edges["a"]["label"] and re.search(r"−0.90 \(75%\).*neither fits", edges["b"]["label"])
    assert edges["c"]["style"] == "dashed" and float(edges["b"]["penwidth"]) > float(edges["a"]["penwidth"])
    assert len({drawn.get_node(name).attr["shape"] for name in "agh"}) == 3


def test_graphviz_draws_every_name_as_it_is():
    names = [*AWKWARD, "esc\x1b", "esc\\x1b"]
    svg = ElementTree.fromstring(encode([graph_of(nodes=names)], "svg"))
    nodes = [group for group in svg.iterfind(".//{*}g") if group.get("class") == "node"]
    shown = ["\n".join(line.text for line in node.iterfind("{*}text")).replace("\xa0", " ") for node in nodes]
    assert sorted(shown) == sorted(name.replace("\t", "\\t").replace("\x1b", "\\x1b") for name in names)


@pytest.mark.parametrize(("size", "unlinked"), [(60, 20), (60, 70), (320, 0)])
def test_large_graphs_keep_every_edge_and_lag(size, unlinked):
    edges = [Edge(f"x{k % 31}", f"x{k % 37}", lag=1 + k % 2) for k in range(size)]
    graph = graph_of(*edges, nodes=map(str, range(unlinked)), kind="lagged")
    svg = text(graph, "svg")
    assert svg.count('class="edge"') == size and len(re.findall(r"lag [12]", svg)) == size


def test_pictures_hold_no_time_stamp_and_print_nothing(capfd):
    assert encode([detailed()], "png").startswith(b"\x89PNG")
    pdf = encode([detailed()], "pdf")
    assert pdf.startswith(b"%PDF") and b"CreationDate" not in pdf
    assert capfd.readouterr().err == ""


def test_the_table_leads_with_the_strongest_and_shows_doubts():
    table = text(detailed(), "table")
    assert table.startswith("PAG: 7 links (2 directed) among 9 variables, from 1,200 rows\nThe data looks linear.\n")
    assert re.search(r"b +--- +c +-0.90 .*75% +neither fits\n +a +--> +b +\+0.50 .*2.00 +1e-09 +collider\n", table)
    assert "guess (0.60), both fit" in table and "Unlinked: alone" in table and "Changing: f" in table
    coloured = text(detailed(), "table", colour=True)
    assert coloured != table and re.sub(r"\x1b\[[\d;]*m", "", coloured) == table


def test_a_short_table_fits_and_a_full_one_cuts_nothing():
    names = [f"温度 of the {'very ' * 9}long boiler {k}" for k in range(30)]
    graph = graph_of(*(Edge(name, "out", strength=k / 30) for k, name in enumerate(names)))
    short, full = text(graph, "table", width=50, limit=5), text(graph, "table", width=50)
    assert max(map(cell_len, short.splitlines())) <= 50 and "boiler 29" in short and "25 more. Add -f table" in short
    assert all(name in full for name in names) and "more" not in full


@pytest.mark.parametrize("width", [45, 60, 80])
def test_a_narrow_terminal_loses_the_lesser_columns_first(width):
    figures = {"strength": 0.5, "weight": 1234.0, "p_value": 1e-9, "confidence": 0.9}
    graph = graph_of(Edge("boiler temperature", "steam", oriented_by="non-gaussian", **figures))
    short = text(graph, "table", width=width, limit=5)
    assert max(map(cell_len, short.splitlines())) <= width and "+0.50" in short
    assert ("non-gaussian (0.90)" in short, "1,234" in short) == (width >= 60, width >= 80)
    assert "1,234" in text(graph, "table", width=width)


def test_formats_are_chosen_and_refused_early(monkeypatch):
    assert [format_of(f"a.b{each.extensions[0].upper()}") for each in FORMATS.values()] == list(FORMATS)
    monkeypatch.setattr(formats, "find_spec", lambda name: None)
    for cause, attempt in {
        "Cannot tell a format": lambda: format_of("graph.jpg"),
        "no format 'yaml'": lambda: check_format(Graph, "yaml"),
        "Choose from json, table, csv": lambda: check_format(Independence, "dot"),
        "no place for lags": lambda: encode([graph_of(Edge("a", "b", lag=1))], "tetrad"),
        "needs Graphviz": lambda: check_format(Graph, "svg"),
    }.items():
        with pytest.raises(InputError, match=cause):
            attempt()


def test_converting_a_graph_loads_no_heavy_library():
    code = """
import sys, causalcli.io.files, causalcli.io.side_files
from causalcli.io.formats import encode, read_graphs
graphs = read_graphs("-")
for format in ("json", "dot", "csv", "graphml", "tetrad", "dagitty"):
    encode(graphs, format)
print(*{"numpy", "polars", "rich"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", code], input=b"a --> b", capture_output=True, check=True)
    assert done.stdout == b"\n"
