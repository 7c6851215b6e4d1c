"""What `orient` claims of its arrows, against the truth."""

import numpy as np
import polars as pl
import pytest

import causalcli
from causalcli.commands.orient.report import most_settling
from tests.oracles import linear_rows, random_dag
from tests.pipelines.test_orient import chain, frame, links, marks, noises


def test_confidence_is_about_the_share_of_arrows_that_are_right():
    rng, claims = np.random.default_rng(0), []
    for _ in range(25):
        dag = random_dag(rng, 10, 3)
        table = pl.DataFrame(linear_rows(rng, dag, 150), [str(k) for k in range(10)], orient="row")
        ends = ((e, int(e.source), int(e.target)) for e in causalcli.orient(table, best_guess=True).edges)
        claims += [(e.oriented_by == "guess", e.confidence, dag[a, b]) for e, a, b in ends if dag[a, b] or dag[b, a]]
    guessed, confidence, right = np.array(claims).T
    assert confidence[guessed == 0].min() >= 0.8
    for kind in (guessed == 0, guessed == 1):
        assert right[kind].mean() == pytest.approx(confidence[kind].mean(), abs=0.12)


@pytest.mark.parametrize("options", [{}, {"method": "pc"}, {"method": "fci"}, {"latent": True}])
def test_every_head_has_a_confidence(options):
    a, b, c, d = noises(4)
    found = causalcli.orient(frame(a=a, b=b, c=a + b + c, d=a + b + c + d), **options)
    assert len(found.edges) == 3 and all(0.8 <= edge.confidence < 1 for edge in found.edges)


def test_a_randomized_column_has_no_hidden_cause():
    assert marks(causalcli.orient(chain(), latent=True, tiers="a < *")) == {"ao->b", "b-->c"}
    found = causalcli.orient(chain(), latent=True, randomized=["a"])
    assert marks(found) == {"a-->b", "b-->c"} and found.edges[0].confidence == 1
    assert "ab" not in links(causalcli.orient(chain(), latent=True, randomized=["a", "b"]))


@pytest.mark.parametrize("latent", [False, True])
def test_true_tiers_keep_a_link_that_they_weaken(latent):
    """Given their common effect, a and b are plainly dependent. On their own they are too, but under the penalty."""
    centred = noises(3, 1000).T - noises(3, 1000).mean(axis=1)
    root = np.linalg.cholesky([[1, 0.1, 0.5], [0.1, 1, -0.5], [0.5, -0.5, 1]])
    table = pl.DataFrame(np.linalg.qr(centred)[0] @ root.T, list("abc"), orient="row")
    free = links(causalcli.orient(table, latent=latent))
    for tiers in ("a < b < c", "c < a < b"):
        assert links(causalcli.orient(table, latent=latent, tiers=tiers)) >= free


def test_knowledge_does_not_keep_a_link_that_it_explains():
    a, b, c = noises(3)
    assert links(causalcli.orient(frame(a=a, b=a + b, c=a + c), tiers="a < *")) == {"ab", "ac"}


def test_names_change_nothing_where_many_graphs_are_nearly_equal():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(32, 2)) @ rng.normal(size=(2, 10)) + 0.5 * rng.normal(size=(32, 10))
    names = list("abcdefghij")
    back = dict(zip(names[::-1], names, strict=True))
    plain, renamed = (causalcli.orient(pl.DataFrame(rows, each, orient="row")) for each in (names, names[::-1]))
    assert {(e.source, e.type, e.target) for e in plain.edges} == {
        (back[e.source], e.type, back[e.target]) for e in renamed.edges
    }


def test_few_rows_of_many_unrelated_columns_seldom_give_a_link():
    assert sum(bool(causalcli.skeleton(noises(50, 20, seed).T).edges) for seed in range(20)) <= 3


def test_a_terminal_names_the_facts_that_settle_most():
    assert list(most_settling([("a", "b"), ("b", "c"), ("b", "d"), ("d", "e")])) == [("b", 3), ("d", 1)]
    assert b"--tiers 'b < *'" in causalcli.render(causalcli.orient(chain()), "table")
    assert b"--tiers" not in causalcli.render(causalcli.orient(chain(), tiers="b < *"), "table")


def test_the_kernel_test_tells_of_its_sample(monkeypatch):
    monkeypatch.setattr("causalcli.stats.kernels.KCI_ROWS", 200)
    assert causalcli.orient(chain(), test="kernel").settings["rows_searched"] == 200
