import numpy as np
import polars as pl
import pytest

import causalcli
from causalcli import Edge, Graph, InputError, Knowledge, Node


def links(graph):
    return {"".join(sorted((edge.source, edge.target))) for edge in graph.edges}


def marks(graph):
    return {
        edge.source + edge.type + edge.target if edge.type in ("-->", "o->") else edge.type.join(sorted(ends))
        for edge in graph.edges
        for ends in [(edge.source, edge.target)]
    }


def noises(count, rows=1500, seed=0, law="normal"):
    drawn = getattr(np.random.default_rng(seed), law)(size=(count, rows))
    return (drawn - drawn.mean()) / drawn.std()


def frame(**columns):
    return pl.DataFrame(columns)


@pytest.fixture(scope="module")
def collider():
    a, b, c, d = noises(4)
    c = c + a - b
    return frame(a=a, b=b, c=10 * c, d=d + 2 * c)


def chain(law="normal", rows=1500, seed=0):
    a, b, c = noises(3, rows, seed, law)
    b = b + 0.8 * a
    return frame(a=a, b=b, c=c + 0.8 * b)


def edge_list(*pairs):
    nodes = tuple(Node(name) for name in sorted(set("".join(pairs))))
    return Graph(command="", kind="skeleton", nodes=nodes, edges=tuple(Edge(a, b, "---") for a, b in pairs))


@pytest.mark.parametrize("method", ["auto", "order", "pc"])
def test_arrows_carry_evidence_and_weights_in_the_datas_units(collider, method):
    found = {(edge.source, edge.target): edge for edge in causalcli.orient(collider, method=method).edges}
    weights = {pair: edge.weight for pair, edge in found.items()}
    assert weights == pytest.approx({("a", "c"): 10, ("b", "c"): -10, ("c", "d"): 0.2}, rel=0.06)
    assert [edge.oriented_by for edge in found.values()] == ["collider", "collider", "meek-1"]
    assert [edge.sign for edge in found.values()] == [1, -1, 1]
    assert all(edge.p_value < 1e-50 for edge in found.values())


@pytest.mark.parametrize("kind", ["linear", "non-gaussian", "nonlinear", "mixed", "categorical"])
def test_each_kind_of_table_gives_its_links_in_any_order_and_units(kind):
    table, truth = causalcli.simulate(kind, variables=6, rows=1500, seed=3)
    found = causalcli.orient(table)
    assert len(links(found) ^ links(truth)) <= 1
    other = table.select(table.columns[::-1]).reverse().with_columns(pl.col(pl.Float64) * 1e-7 + 3)
    assert marks(causalcli.orient(other)) == marks(found)
    assert marks(causalcli.orient(table, graph=causalcli.skeleton(table))) == marks(found)


def test_a_gaussian_chain_stays_undirected_until_a_guess_is_asked_for():
    assert [(edge.type, edge.verdict) for edge in causalcli.orient(chain()).edges] == [("---", "both")] * 2
    guessed = causalcli.orient(chain(), best_guess=True)
    assert guessed.kind == "dag"
    assert [(edge.type, edge.oriented_by, edge.confidence) for edge in guessed.edges] == [("-->", "guess", 0.5)] * 2
    assert marks(guessed) != {"a-->b", "c-->b"}


@pytest.mark.parametrize("law", ["uniform", "exponential"])
def test_noise_that_is_not_gaussian_orients_a_chain(law):
    found = causalcli.orient(chain(law))
    assert marks(found) == {"a-->b", "b-->c"}
    assert (found.kind, found.settings["score"]) == ("mpdag", "linear-non-gaussian")
    assert marks(causalcli.orient(chain(law), method="order")) == {"a---b", "b---c"}


@pytest.mark.parametrize("method", ["auto", "pc"])
def test_a_u_shape_is_found_and_a_bent_chain_has_no_shortcut(method):
    a, b, c, d = noises(4)
    b = np.tanh(2 * a) + 0.3 * b
    found = causalcli.skeleton(frame(a=a, b=b, c=b**3 + 0.3 * c, d=a**2 + d), method=method)
    assert links(found) == {"ab", "bc", "ad"}
    assert {edge.target: edge.sign for edge in found.edges} == {"b": 1, "c": 1, "d": None}


def test_a_link_in_the_spread_alone_joins_a_pair():
    a, b = noises(2)
    assert links(causalcli.skeleton(frame(a=a, b=b * np.exp(a / 2)))) == {"ab"}


def test_skewed_readings_of_a_gaussian_chain_keep_its_links_and_get_no_arrow():
    assert marks(causalcli.orient(chain().select(pl.all().exp()))) == {"a---b", "b---c"}


@pytest.mark.parametrize("method", ["auto", "pc"])
@pytest.mark.parametrize(("rows", "size"), [(60, 30), (1500, 8), (1500, 1e6)])
def test_a_few_outliers_neither_make_nor_hide_a_link(method, rows, size):
    values = np.column_stack([chain(rows=rows).to_numpy(), *noises(2, rows, seed=1)])
    values[:3, 3:] = size * np.random.default_rng(2).uniform(1, 1.3, (3, 2))
    values[3, 1] = -1.234567 * size
    assert links(causalcli.skeleton(pl.DataFrame(values, list("abcde")), method=method)) == {"ab", "bc"}


def test_rare_levels_that_meet_by_chance_are_no_link():
    rng = np.random.default_rng(0)
    rare = {f"r{k:02}": np.where(rng.random(1000) < 0.008, "yes", "no") for k in range(40)}
    assert len(causalcli.skeleton(frame(x=rng.normal(size=1000), **rare)).edges) <= 1


def test_a_cause_with_hundreds_of_levels_separates_its_effects():
    rng = np.random.default_rng(0)
    site = rng.integers(300, size=6000)
    level, (a, b) = rng.normal(size=300)[site], noises(2, 6000)
    assert links(causalcli.skeleton(frame(s=[f"site {k}" for k in site], a=a + level, b=b + level))) == {"as", "bs"}


@pytest.mark.parametrize("method", ["auto", "pc"])
def test_gaps_that_follow_another_column_leave_the_graph_alone(collider, method):
    lots = np.random.default_rng(1).random((2, len(collider)))
    high = collider["d"].to_numpy() > 0
    has_missing = collider.with_columns(
        a=np.where(high & (lots[0] < 0.7), np.nan, collider["a"]), b=np.where(lots[1] < 0.3, np.nan, collider["b"])
    )
    found = causalcli.orient(has_missing, method=method)
    assert marks(found) == {"a-->c", "b-->c", "c-->d"}
    assert found.rows == len(collider)
    assert f"{found.settings['missing_cells']:,} of 6,000 cells" in found.warnings[0]


def test_a_pair_never_seen_together_is_named():
    table, first = chain(), np.arange(1500) < 700
    table = table.with_columns(a=np.where(first, np.nan, table["a"]), c=np.where(first, table["c"], np.nan))
    found = causalcli.skeleton(table)
    assert links(found) == {"ab", "bc"}
    assert "cannot be tested: 'a' - 'c'" in found.warnings[1]


@pytest.mark.parametrize("options", [{}, {"method": "pc"}, {"test": "kernel"}])
def test_slow_series_are_not_covered_in_false_links(options):
    series = noises(8, 2000).T
    for step in range(1, 2000):
        series[step] += 0.95 * series[step - 1]
    series[:, 1] += 2 * series[:, 0]
    days = pl.date_range(pl.date(2000, 1, 1), pl.date(2005, 6, 22), eager=True)
    table = pl.DataFrame(series, list("abcdefgh")).with_columns(day=days).sample(fraction=1, shuffle=True, seed=0)
    found = causalcli.skeleton(table, **options)
    assert "ab" in links(found)
    assert len(found.edges) <= 2
    assert "granger" in found.warnings[-1]


def test_copies_and_totals_are_named_and_the_rest_is_finished(collider):
    found = causalcli.orient(collider.with_columns(e=pl.col("a") * -0.5, all=pl.col("a") + pl.col("b") + pl.col("d")))
    assert marks(found) == {"a-->c", "b-->c", "c-->d"}
    assert "'all' follows exactly from 'a', 'b', 'd'; 'e' follows exactly from 'a'" in found.warnings[0]


def test_an_edited_skeleton_keeps_its_links_and_an_idle_one_gets_no_arrow(collider):
    table = collider.with_columns(e=noises(1, seed=9)[0])
    found = causalcli.orient(table, graph=edge_list("ac", "bc", "ce"))
    assert marks(found) == {"a-->c", "b-->c", "c---e"}
    assert "'c' - 'e'" in found.warnings[0]


@pytest.mark.parametrize("method", ["auto", "pc"])
def test_knowledge_binds_and_the_data_may_object(collider, method):
    found = causalcli.orient(collider, method=method, knowledge=Knowledge(tiers=(("c",), ("a", "b", "d"))))
    assert {"c-->a", "c-->b", "c-->d"} <= marks(found)
    assert "disagrees" in found.warnings[0]
    found = causalcli.orient(
        collider, method=method, columns=["a", "b"], knowledge=Knowledge((("d",),), (), (("a", "b"),))
    )
    assert [(edge.source, edge.type, edge.oriented_by) for edge in found.edges] == [("a", "-->", "knowledge")]


@pytest.mark.parametrize("options", [{"latent": True}, {"method": "fci"}])
def test_a_hidden_cause_shows_as_two_heads(options):
    a, b, c, d, hidden = noises(5, 3000)
    found = causalcli.orient(frame(a=a, b=a + hidden + b, c=d + hidden + c, d=d), **options)
    assert (found.kind, marks(found)) == ("pag", {"ao->b", "b<->c", "do->c"})


@pytest.mark.parametrize(
    ("options", "naming"),
    [
        ({"method": "order", "depth": 1}, "--depth"),
        ({"method": "pc", "latent": True}, "--latent"),
        ({"latent": True, "best_guess": True}, "--best-guess"),
        ({"method": "ges"}, "ges"),
        ({"test": "chisq"}, "'a'"),
        ({"graph": edge_list("az")}, "'z'"),
        ({"graph": edge_list("aa")}, "itself"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(collider, options, naming):
    with pytest.raises(InputError, match=naming):
        causalcli.orient(collider, **options)


def test_a_u_is_not_taken_for_a_line_the_other_way_round():
    for seed in range(4):
        a, b = noises(2, 500, seed)
        found = causalcli.orient(frame(a=a, b=np.abs(a + 0.3) + 0.4 * b))
        assert (marks(found), found.settings["score"]) == ({"a-->b"}, "additive")


def test_counts_are_judged_by_the_discrete_additive_model():
    rng = np.random.default_rng(0)
    a = rng.integers(0, 5, 2000)
    assert marks(
        causalcli.orient(
            frame(a=a, b=np.array([0, 3, 1, 4, 2])[a] + rng.choice(3, 2000, p=[0.6, 0.3, 0.1])), method="anm"
        )
    ) == {"a-->b"}


def test_the_picture_of_a_pair_repeats_the_verdict():
    a, b = noises(2, 500)
    picture = causalcli.orient(frame(y=a**2 + b / 2, x=a), plot=True).picture
    assert (picture.verdict, picture.backward.cause_name) == ("backward", "x")
    with pytest.raises(InputError, match="--columns"):
        causalcli.orient(chain(), plot=True)


@pytest.mark.parametrize("method", ["auto", "pc"])
@pytest.mark.parametrize("shift", [8, 50])
def test_a_rare_strong_effect_is_no_outlier(method, shift):
    treated = np.arange(1500) % 33 == 0
    b, c = noises(2)
    assert links(causalcli.skeleton(frame(a=treated, b=b + shift * treated, c=c), method=method)) == {"ab"}


@pytest.mark.parametrize("seed", range(4))
def test_steep_curves_gain_no_shortcut(seed):
    a, b, c, d = noises(4, 1000, seed)
    assert links(causalcli.skeleton(frame(a=a, b=np.exp(a) + b, c=a**3 + c, d=a**3 + c + d))) == {"ab", "ac", "cd"}


@pytest.mark.parametrize(("rows", "noise"), [(1000, 0.005), (100_000, 0.03)])
def test_a_nearly_exact_sum_is_a_collider(rows, noise):
    a, b, c = noises(3, rows)
    assert links(causalcli.skeleton(frame(a=a, b=b, c=a + b + noise * c))) == {"ac", "bc"}


@pytest.mark.parametrize("method", ["auto", "pc"])
def test_gaps_that_cut_off_half_of_a_column_do_not_pass_for_a_curve(method):
    a, b, c = noises(3, 5000)
    c = a + b + c
    found = causalcli.orient(frame(a=np.where(c > 0, np.nan, a), b=b, c=c), method=method)
    assert found.settings.get("score", found.settings.get("test")) in ("linear", "fisherz")
    assert {frozenset((edge.source, edge.target)) for edge in found.edges} == {frozenset("ac"), frozenset("bc")}


def test_a_product_is_linked_to_its_factors():
    a, b, c, d = noises(4)
    table = frame(a=a, b=b, c=a * b + 0.3 * c, d=d)
    skeleton = causalcli.skeleton(table)
    assert links(skeleton) == {"ac", "bc"}
    assert causalcli.orient(table, graph=skeleton) == causalcli.orient(table)


def test_a_close_follower_of_a_slow_series_keeps_its_link():
    a, b, c = noises(3, 730)
    a = a + 10 * np.sin(np.arange(730) / 58)
    assert links(causalcli.skeleton(frame(day=np.arange(730), a=a, b=2 * a + b, c=c))) == {"ab"}


@pytest.mark.parametrize(
    "keys",
    [
        {"elapsed_seconds": np.arange(600) * 5},
        {"time": np.random.default_rng(0).exponential(size=600).cumsum()},
        {"year": np.tile(np.arange(1900, 2000), 6), "u": np.repeat(list("uvwxyz"), 100)},
    ],
    ids=["named", "uneven", "panel"],
)
def test_random_walks_are_not_linked_however_time_is_kept(keys):
    walks = dict(zip("abcde", noises(5, 600).cumsum(axis=1), strict=True))
    found = causalcli.orient(frame(**keys, **walks).sample(fraction=1, shuffle=True, seed=0))
    assert not {link for link in links(found) if "u" not in link}
    assert "granger" in found.warnings[-1]


def test_a_duration_named_time_stays_a_variable():
    assert len(causalcli.skeleton(chain().rename({"b": "time"})).edges) == 2


def test_a_column_that_splits_the_file_is_no_effect():
    a, b, c = noises(3)
    table = frame(a=a, b=b, s=np.where(a + b + c > 0, "north", "south"))
    assert marks(causalcli.orient(table)) == {"a-->s", "b-->s"}
    found = causalcli.orient(table.sort("s"))
    assert marks(found) == {"a---s", "b---s"}
    assert "--context s" in found.warnings[0]


def test_with_hidden_causes_alpha_leaves_the_score_alone():
    assert not causalcli.orient(noises(40, 500).T, latent=True, alpha=0.05).edges


def test_a_mechanism_may_object_to_knowledge():
    found = causalcli.orient(chain("uniform").drop("c"), knowledge=Knowledge(tiers=(("b",), ("a",))))
    assert marks(found) == {"b-->a"}
    assert "disagrees" in found.warnings[0]


def test_side_files_that_cannot_be_followed_are_refused(collider):
    with pytest.raises(InputError, match="'e', which is redundant"):
        causalcli.orient(collider.with_columns(e=2 * pl.col("a")), knowledge=Knowledge(required=(("e", "b"),)))
    with pytest.raises(InputError, match="knowledge forbids"):
        causalcli.orient(collider, graph=edge_list("ab"), knowledge=Knowledge(forbidden=(("a", "b"), ("b", "a"))))


def test_few_rows_draw_no_collider_on_a_link_too_weak_to_show():
    """The rows have exactly these correlations: those of a triangle, which has no compelled arrow."""

    def with_correlation(weak):
        centred = noises(3, 100).T - noises(3, 100).mean(axis=1)
        root = np.linalg.cholesky([[1, weak, 0.7], [weak, 1, 0.7], [0.7, 0.7, 1]])
        return pl.DataFrame(np.linalg.qr(centred)[0] @ root.T, list("abc"), orient="row")

    assert marks(causalcli.orient(with_correlation(0.0))) == {"a-->c", "b-->c"}
    assert marks(causalcli.orient(with_correlation(0.22))) == {"a---c", "b---c"}


def test_a_level_that_lets_in_a_crowd_adds_links_and_leaves_the_arrows(collider):
    table = collider.hstack(pl.DataFrame(noises(36, seed=1).T))
    found = causalcli.orient(table, alpha=0.05)
    assert {"a-->c", "b-->c", "c-->d"} <= marks(found)
    assert 25 < len(found.edges) < 60
    assert "some 39 links by chance" in found.warnings[0]


def test_a_wide_table_of_categories_gives_its_links():
    table, truth = causalcli.simulate("categorical", variables=42, rows=2000, seed=1)
    assert len(links(causalcli.skeleton(table)) ^ links(truth)) <= 0.1 * len(truth.edges)


def test_a_wide_table_of_unrelated_categories_with_gaps_stays_apart():
    words = np.random.default_rng(0).choice(["a", "b", "c", None], (42, 150), p=[0.3, 0.3, 0.3, 0.1])
    assert len(causalcli.skeleton(frame(**{f"v{k}": column.tolist() for k, column in enumerate(words)})).edges) <= 2


@pytest.mark.parametrize("options", [{}, {"latent": True}, {"best_guess": True}])
def test_no_arrow_rests_on_a_pair_that_is_never_seen_together(collider, options):
    early = np.arange(len(collider)) < len(collider) / 2
    apart = collider.with_columns(a=np.where(early, np.nan, collider["a"]), c=np.where(early, collider["c"], np.nan))
    found = causalcli.orient(apart, **options)
    assert {"ad", "cd"} <= links(found)
    assert all(edge.type in ("---", "o-o") or edge.oriented_by == "guess" for edge in found.edges)
    assert "cannot be tested: 'a' - 'c'" in found.warnings[1]


def test_a_column_that_is_nearly_empty_costs_no_arrow(collider):
    rare = np.r_[0.3, -1.2, 0.8, np.full(len(collider) - 3, np.nan)]
    assert marks(causalcli.orient(collider.with_columns(e=rare))) == {"a-->c", "b-->c", "c-->d"}


def test_drift_without_a_time_column_is_named_but_a_sorted_file_is_no_drift():
    a, b, c = noises(3, rows=400)
    walks = causalcli.skeleton(pl.DataFrame({"a": a.cumsum(), "b": b.cumsum(), "c": c}))
    assert (walks.edges, [warning.code for warning in walks.warnings]) == ((), ["autocorrelated-as-filed"])
    assert causalcli.skeleton(pl.DataFrame({"a": a, "b": a + b / 5, "c": a + c / 5}).sort("a")).warnings == ()
    has_missing = pl.DataFrame(
        {"a": np.r_[a[3:], [np.nan] * 3], "b": np.roll(a, -3) + b / 5, "c": np.roll(a, -3) + c / 5}
    )
    assert not any("are alike" in warning for warning in causalcli.skeleton(has_missing.sort("a")).warnings)
