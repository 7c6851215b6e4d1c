from dataclasses import replace

import numpy as np
import pytest

from causalcli.commands.orient.pipeline import orient, skeleton
from causalcli.errors import InputError
from causalcli.io.formats import encode
from causalcli.prepare.prepared import block_columns
from causalcli.results import Edge, Graph, Knowledge, Node
from tests.commands import call
from tests.drifting import chain, changing, edges, lingering, pooled, run

CHAIN = {"v1 --> v2", "v2 --> v3", "v3 --> v4"}
SITES = np.repeat(np.arange(6), 150)


@pytest.fixture(scope="module")
def found():
    return run(orient, pooled(**chain()))


def test_a_driven_chain_has_no_false_edge_and_every_arrow(found):
    assert edges(found) == CHAIN
    assert changing(found) == {"v2", "v4"}
    assert [driver["variables"] for driver in found.model["shared_drivers"]] == [["v2", "v4"]]
    assert {edge.oriented_by for edge in found.edges} == {"context", "invariance"}
    assert [edge.weight for edge in found.edges if edge.source != "c"] == pytest.approx([0.8] * 3, abs=0.1)
    assert Node("c", "context") in found.nodes


def test_without_the_context_the_driver_makes_false_edges():
    assert len(run(skeleton, pooled(**chain()).select(range(4)), context=None, cluster="").edges) > 3


def test_the_published_method_finds_the_chain_too():
    graph = run(orient, pooled(**chain()), method="pc")
    assert (edges(graph), changing(graph), graph.settings["test"]) == (CHAIN, {"v2", "v4"}, "kernel")


def test_a_skeleton_given_back_leads_to_the_same_graph(found):
    table = pooled(**chain())
    assert run(orient, table, graph=run(skeleton, table)) == found


def test_given_links_are_kept_and_the_changes_still_sought():
    links = (Edge("v1", "v2"), Edge("v2", "v3"), Edge("v3", "v4"), Edge("v1", "v4"))
    given = Graph(command="", kind="dag", nodes=tuple(Node(f"v{k}") for k in range(1, 5)), edges=links)
    graph = run(orient, pooled(**chain()), graph=given)
    assert (edges(graph), changing(graph)) == (CHAIN | {"v1 --> v4"}, {"v2", "v4"})
    assert "does not show" in graph.warnings[0]


def test_knowledge_binds_the_context_too():
    knowledge = Knowledge(forbidden=(("c", "v4"),), required=(("c", "v1"), ("v3", "v2")))
    graph = run(orient, pooled(**chain()), knowledge=knowledge)
    assert "v3 --> v2" in edges(graph)
    assert changing(graph) & {"v1", "v4"} == {"v1"}


def test_order_and_units_change_nothing(found):
    order = np.random.default_rng(1).permutation(700)
    columns = {name: 1000 * values[order] + 7 for name, values in reversed(chain().items())}
    graph = run(orient, pooled(**columns))
    assert edges(graph) == edges(found)
    sizes = [{node.id: node.extra.get("size", 0) for node in each.nodes} for each in (graph, found)]
    assert sizes[0] == pytest.approx(sizes[1])


def two_changing(seed, shared):
    rng, domain = np.random.default_rng(seed), np.repeat(np.arange(40), 60)
    levels, noise = rng.normal(size=(2, 40))[:, domain], rng.normal(size=(2, len(domain)))
    x = 2 * levels[0] + noise[0]
    return pooled(domain, y=x + (-levels[0] if shared else 0.5 * levels[1]) + noise[1], x=x)


@pytest.mark.parametrize("seed", range(3))
def test_independent_changes_tell_the_direction(seed):
    edge = next(edge for edge in run(orient, two_changing(seed, shared=False)).edges if edge.source != "c")
    assert (edge.source, edge.type, edge.oriented_by) == ("x", "-->", "independent-changes")


def test_changes_that_stay_dependent_are_a_shared_driver():
    table = two_changing(0, shared=True)
    graph = run(orient, table)
    assert [(edge.type, edge.verdict) for edge in graph.edges if edge.source != "c"] == [("---", "neither")]
    assert graph.model["shared_drivers"][0]["variables"] == ["x", "y"]
    assert [edge.oriented_by for edge in run(orient, table, best_guess=True).edges if edge.source != "c"] == ["guess"]


@pytest.mark.parametrize("effect", ["curve", "skewed", "spread", "category", "gaps"])
def test_only_the_shifted_cause_changes(effect):
    rng = np.random.default_rng(2)
    x, noise = rng.normal(size=(2, len(SITES))) + [[1], [0]] * (SITES == 4) * 2.5
    y = {
        "curve": np.hypot(1, 2 * x) + noise / 2,
        "skewed": x + rng.exponential(size=len(x)),
        "spread": x + noise * np.exp(0.3 * x),
        "category": np.digitize(x + noise, [0, 1.5]),
        "gaps": np.where(rng.random(len(x)) < 0.1 + 0.4 * (x > 1), np.nan, x + noise),
    }[effect]
    levels = {"c": tuple("abcdef"), "y": ("lo", "mid", "hi") if effect == "category" else ()}
    graph = run(orient, pooled(SITES, levels, x=x, y=y))
    assert (edges(graph), changing(graph)) == ({"x --> y"}, {"x"})
    assert [shift["domain"] for shift in graph.nodes[0].extra["shifted_in"]] == ["e"]


def test_a_slope_that_changes_sign_is_a_link():
    x, noise = np.random.default_rng(3).normal(size=(2, len(SITES)))
    graph = run(skeleton, pooled(SITES, x=x, y=(-1) ** SITES * x + noise))
    assert edges(graph) == {"x --- y"}
    assert graph.edges[0].sign is None


@pytest.mark.parametrize(("memory", "context"), [(0.5, np.arange(900)), (0.97, np.arange(900)), (0.9, SITES)])
def test_rows_that_linger_are_no_change(memory, context):
    rng = np.random.default_rng(4)
    x, y, z = (lingering(900, memory, rng) for _ in range(3))
    graph = run(skeleton, pooled(context, x=x, y=x + y, z=z))
    assert (edges(graph), changing(graph), graph.settings["prewhitened"]) == ({"x --- y"}, set(), True)


def test_units_that_linger_side_by_side_are_no_change():
    rng = np.random.default_rng(5)
    x, y = (np.column_stack([lingering(400, 0.95, rng) for _ in range(3)]).ravel() for _ in range(2))
    assert not run(skeleton, pooled(np.repeat(np.arange(400), 3), x=x, y=y)).edges


def test_rows_that_the_context_cannot_place_are_left_out_and_told():
    x, y = np.random.default_rng(6).normal(size=(2, len(SITES)))
    sites = np.r_[np.nan, np.nan, 6, 6, SITES[4:]]
    graph = run(skeleton, pooled(sites, {"c": tuple("abcdefg")}, x=x, y=y, altitude=sites**2))
    assert graph.rows == len(SITES) - 4
    assert [warning.split(",")[0] for warning in graph.warnings] == [
        "Left out 2 of 900 rows",
        "Left out the domains of 'c' with under 5 rows: 'g'.",
        "Set aside 'altitude' (fixed by 'c').",
    ]


@pytest.mark.parametrize(
    ("context", "options", "message"),
    [
        (SITES, {"context": "site"}, "no column 'site'"),
        (0 * SITES, {}, "is 0 in every row"),
        (np.nan * SITES, {}, "is empty"),
        (np.arange(900) < 2, {}, "needs two domains"),
        (np.where(np.arange(900) < 20, np.arange(900), np.nan), {}, "Too few rows"),
        (SITES, {"latent": True}, "--latent"),
        (SITES, {"method": "lingam"}, "cannot use --context"),
        (SITES, {"knowledge": Knowledge(required=(("x", "c"),))}, "no causes"),
    ],
)
def test_what_cannot_work_is_refused(context, options, message):
    x, y = np.random.default_rng(7).normal(size=(2, 900))
    with pytest.raises(InputError, match=message):
        run(orient, pooled(context, x=x, y=y), **options)


@pytest.mark.parametrize(("first", "stray"), [(0, "inf"), (np.datetime64("2024-01-01"), "soon")])
def test_a_stray_word_among_times_is_named(first, stray):
    x, y = np.random.default_rng(7).normal(size=(2, 60))
    text = "c,x,y\n" + "".join(f"{stray if k == 9 else first + k},{x[k]},{y[k]}\n" for k in range(60))
    words = ("skeleton", "-", "--context", "c")
    assert call(*words, stdin=text.encode()).refuses(f"but also {stray!r}")
    assert call(*words, "--missing", stray, stdin=text.encode()).json["graph"]["rows"] == 59


def test_too_many_columns_are_refused(monkeypatch):
    monkeypatch.setattr("causalcli.prepare.context.CONTEXT_VARIABLES", 3)
    with pytest.raises(InputError, match="up to 3 columns"):
        run(skeleton, pooled(**chain()))


def test_weak_hidden_causes_everywhere_raise_the_bar_for_an_edge():
    rng = np.random.default_rng(11)
    values = rng.normal(size=(14, len(SITES))) + 0.42 * rng.normal(size=len(SITES))
    values[1] += values[0] + (SITES == 2)
    graph = run(skeleton, pooled(SITES, **{f"v{k}": column for k, column in enumerate(values)}))
    assert (edges(graph), changing(graph)) == ({"v0 --- v1"}, {"v1"})
    assert graph.settings["inflation"] > 2


@pytest.mark.parametrize("events", [1, 5, 10])
def test_rare_flags_neither_change_nor_meet_by_chance(events):
    flags = np.random.default_rng(events).permuted(np.tile(np.arange(1200) < events, (8, 1)), axis=1)
    graph = run(
        skeleton, pooled(np.arange(1200), twin=flags[0] | flags[1], **dict(zip("pqrstuvw", flags, strict=True)))
    )
    assert not changing(graph)
    assert all("twin" in edge for edge in edges(graph))


def test_the_graph_can_be_drawn_and_its_changes_listed(found):
    assert b"hexagon" in encode([found], "dot")
    assert b"Changing: v2, v4" in encode([replace(found, command="")], "table")


def test_block_columns_are_text_in_one_run_to_a_value():
    mixed = np.random.default_rng(8).permutation(SITES)
    words = tuple("abcdef")
    levels = {"c": words, "mixed": words, "codes": tuple("012345")}
    assert block_columns(pooled(5 - SITES, levels, mixed=mixed, codes=SITES, number=SITES)) == ["c"]


def test_columns_that_are_never_seen_together_keep_their_own_links():
    x, y, z = np.random.default_rng(8).normal(size=(3, len(SITES)))
    table = pooled(SITES, x=x, y=np.where(SITES < 3, x + y, np.nan), z=np.where(SITES < 3, np.nan, x + z))
    assert edges(run(skeleton, table)) == {"x --- y", "x --- z"}


def test_a_switch_that_is_thrown_once_is_what_changes():
    time, noise = np.arange(300), np.random.default_rng(10).normal(size=300)
    assert "switch" in changing(run(skeleton, pooled(time, switch=time > 100, y=noise)))


@pytest.mark.parametrize("regular", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_a_quick_change_of_slope_lands_on_the_effect(regular, seed):
    rng, time = np.random.default_rng(seed), np.arange(1500)
    halves = np.array([51.4]) if regular else np.arange(1, 45)
    force = rng.normal(size=len(halves)) @ np.cos(np.pi * halves[:, None] * time / 1500)
    x, noise = rng.normal(size=(2, 1500))
    graph = run(orient, pooled(time, x=x, y=0.9 * x * (1 + 0.6 * force / force.std()) + noise))
    assert (edges(graph), changing(graph)) == ({"x --> y"}, {"y"})
