from collections import Counter

import numpy as np
import pytest

from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import CIRCLE, HEAD, TAIL, MixedGraph
from causalcli.methods.functional.confounding import refine_pag
from causalcli.results import Knowledge
from tests.linear_models import equilibrium, noises, random_weights, weights_of


def circles(links):
    return MixedGraph.from_links(links | links.T, CIRCLE)


def refined(pag, data, knowledge=None, **options):
    constraints = Constraints.of(knowledge, [str(k) for k in range(pag.size)])
    return refine_pag(pag, data, constraints, **options)


def pair_edges(make, draws, knowledge=None, **options):
    """How often each type of edge comes out, where `make` turns three noises into a pair."""
    found = Counter()
    for seed in range(draws):
        data = np.column_stack(make(*noises(np.random.default_rng(seed), 4000, 3).T))
        marks = refined(circles(~np.eye(2, dtype=bool)), data, knowledge, **options).marks
        found[" -<o"[marks[1, 0]] + "-" + " ->o"[marks[0, 1]]] += 1
    return found


def test_a_direct_effect_gets_its_arrow():
    assert pair_edges(lambda a, b, _: (a, 0.7 * a + b), 10) == {"-->": 10}


def test_a_hidden_cause_alone_gets_two_heads():
    found = pair_edges(lambda a, b, hidden: (hidden + 0.8 * a, 0.8 * b - hidden), 12)
    assert set(found) <= {"<->", "o-o"}
    assert found["<->"] >= 6


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda a, b, hidden: (hidden + a, 0.7 * (hidden + a) + hidden + b), id="effect and hidden cause"),
        pytest.param(lambda a, b, _: (a, 2 * np.tanh(a) + b), id="curve"),
        pytest.param(lambda a, b, _: (a, a + 0.3 * a**2 + b), id="parabola"),
        pytest.param(lambda a, b, _: (a, np.exp((a + b) / 3)), id="distorted effect"),
        pytest.param(lambda a, b, _: (a, np.sign(a + b)), id="coarse effect"),
    ],
)
def test_nothing_false_is_claimed(make):
    assert set(pair_edges(make, 6)) <= {"-->", "o-o"}


def test_an_effect_beside_a_hidden_cause_is_found_and_not_taken_for_uneven_noise():
    found = pair_edges(lambda a, b, hidden: (hidden + a, 0.7 * (hidden + a) + hidden + b), 8, beside=True)
    assert set(found) <= {"-->", "o-o"}
    assert found["-->"] >= 5
    assert "<--" not in pair_edges(lambda a, b, _: (a, a + b * (1 + np.tanh(a) / 2)), 8, beside=True)


@pytest.mark.parametrize("knowledge", [Knowledge(forbidden=(("0", "1"),)), Knowledge(tiers=(("1",), ("0",)))])
def test_knowledge_binds(knowledge):
    assert pair_edges(lambda a, b, _: (a, a + b), 2, knowledge) == {"o-o": 2}


def test_gaussian_data_is_left_alone_without_a_look_at_any_edge(monkeypatch):
    monkeypatch.delattr("causalcli.methods.functional.confounding._claims")
    pag = circles(np.eye(100, k=1, dtype=bool))
    assert refined(pag, np.random.default_rng(0).normal(size=(2000, 100)).cumsum(axis=1)) is pag


def test_a_triangle_is_resolved_parent_by_parent():
    weights = weights_of(3, {(2, 0): 0.8, (2, 1): 0.7, (0, 1): 0.6})
    pag = circles(weights != 0)
    result = refined(pag, equilibrium(weights, noises(np.random.default_rng(0), 3000, 3)))
    assert (result.arrows == (weights != 0)).all()
    assert set(result.evidence.values()) == {"non-gaussian"}
    assert not pag.arrows.any()


def test_marks_that_are_there_stay():
    a, b = noises(np.random.default_rng(0), 3000, 2).T
    pag = MixedGraph(np.array([[0, CIRCLE], [HEAD, 0]], dtype=np.int8))
    assert (refined(pag, np.column_stack([a, a + b])).marks == pag.marks).all()


def test_new_marks_are_true_of_the_ancestors():
    right = total = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        weights = random_weights(rng, 12, 2.5)
        edges = weights != 0
        hidden = rng.choice(np.flatnonzero(edges.sum(axis=1) > 1))
        seen = np.delete(np.arange(12), hidden)
        links = (edges | np.triu(np.outer(edges[hidden], edges[hidden]), 1)) | np.outer(edges[:, hidden], edges[hidden])
        data = equilibrium(weights, noises(rng, 3000, 12))[:, seen]
        marks = refined(circles(links[np.ix_(seen, seen)]), data).marks.T
        ancestor = np.linalg.matrix_power(edges | np.eye(12, dtype=bool), 12)[np.ix_(seen, seen)]
        right += np.sum((marks == TAIL) & ancestor) + np.sum((marks == HEAD) & ~ancestor)
        total += np.isin(marks, (TAIL, HEAD)).sum()
    assert total > 50
    assert right / total >= 0.95
