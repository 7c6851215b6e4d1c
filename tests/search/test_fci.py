import numpy as np
import pytest

from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import CIRCLE, HEAD, TAIL, MixedGraph
from causalcli.graph.pag import Pag
from causalcli.results import Knowledge
from causalcli.search import pc
from causalcli.search.fci import fci
from causalcli.search.pc import pc_skeleton
from causalcli.stats.independence import FisherZ
from tests.oracles import Oracle, dag_of, is_acyclic, linear_rows, random_dag, true_mag, true_pag, with_hidden

# 0 <-> 1 and 3 <-> 4 share hidden causes (5 and 6). Only {1, 2, 3} separates 0 from 4, and 2 is next to neither.
BEYOND_NEIGHBOURS = dag_of(7, (5, 0), (5, 1), (6, 3), (6, 4), (1, 4), (3, 0), (2, 1), (2, 3))


def run(dag, size, selected=(), knowledge=None, **options):
    constraints = Constraints.of(knowledge, "abcdefghijklmnop"[:size])
    return fci(Oracle(dag, size, selected), constraints, 0.01, None, **options)


@pytest.mark.parametrize("selections", [0, 1, 2])
def test_an_oracle_gives_the_marks_that_all_equivalent_graphs_share(selections):
    rng = np.random.default_rng(selections)
    for _ in range(15):
        dag, selected = with_hidden(rng, random_dag(rng, 5, 1.6), rng.integers(3), selections)
        if np.count_nonzero(true_mag(dag, 5, selected)) <= 12:
            found = run(dag, 5, selected, selection=bool(selections))
            assert np.array_equal(found.marks, true_pag(dag, 5, selected, bool(selections)))
            assert not found.ambiguous | found.conflicts | found.capped


@pytest.mark.parametrize(
    ("rule", "size", "arrows", "selected"),
    [
        (1, 4, [(0, 2), (1, 2), (2, 3)], []),
        (2, 4, [(0, 2), (2, 1), (3, 1), (4, 2), (4, 3)], []),
        (3, 4, [(0, 1), (0, 2), (1, 3), (2, 3), (0, 3)], []),
        (4, 4, [(0, 1), (2, 1), (1, 3), (2, 3)], []),
        (5, 4, [(0, 1), (1, 2), (2, 3), (0, 4), (3, 4)], [4]),
        (6, 5, [(0, 1), (1, 2), (2, 3), (0, 5), (3, 5), (0, 4)], [5]),
        (7, 6, [(0, 1), (1, 2), (2, 3), (0, 6), (3, 6), (0, 4), (4, 5)], [6]),
        (9, 4, [(0, 1), (0, 2), (1, 3), (2, 3)], []),
        (10, 5, [(0, 2), (1, 2), (3, 0), (3, 2), (4, 0), (4, 3), (5, 1), (5, 3), (6, 1), (6, 4)], []),
    ],
)
def test_each_rule_sets_true_marks(rule, size, arrows, selected):
    dag = dag_of(np.max(arrows) + 1, *arrows)
    found = run(dag, size, selected)
    assert f"zhang-{rule}" in found.evidence.values()
    assert np.array_equal(found.marks, true_pag(dag, size, selected))


def test_rule_8_puts_a_tail_beside_a_directed_path():
    graph = MixedGraph.from_links(~np.eye(3, dtype=bool), CIRCLE)
    graph.orient(0, 1, "knowledge")
    graph.orient(1, 2, "knowledge")
    Pag(graph).close(selection=True)
    assert (graph.evidence[0, 2], graph.evidence[2, 0]) == ("zhang-2", "zhang-8")
    assert graph.arrows[0, 2]


def test_a_required_path_overrules_a_collider():
    found = run(dag_of(4, (2, 0), (3, 0)), 4, knowledge=Knowledge(required=(("a", "b"), ("b", "c"))))
    assert found.arrows[0, 2]
    assert (0, 2) in found.overruled


def test_possible_d_sep_removes_a_link_that_neighbours_cannot():
    assert pc_skeleton(Oracle(BEYOND_NEIGHBOURS, 5), Constraints.none(5), 0.01, None).links[0, 4]
    found = run(BEYOND_NEIGHBOURS, 5)
    assert not found.links[0, 4]
    assert np.array_equal(found.marks, true_pag(BEYOND_NEIGHBOURS, 5))


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(pc, "SEPSETS_PER_SIZE", 2)
    dag = np.pad(BEYOND_NEIGHBOURS, (1, 0))
    dag[0, [2, 4]] = True
    found = run(dag, 6)
    assert found.capped
    assert all(found.links[pair] for pair in found.capped)


def test_larger_graphs_get_the_true_links_and_only_true_marks():
    rng = np.random.default_rng(3)
    for trial in range(4):
        dag = np.pad(BEYOND_NEIGHBOURS, (4, 0))
        dag[:4, 4:9] = rng.random((4, 5)) < 0.3
        dag, selected = with_hidden(rng, dag, 1, trial % 2, 9)
        found, mag = run(dag, 9, selected), true_mag(dag, 9, selected)
        assert np.array_equal(found.links, mag > 0)
        assert np.all((found.marks == mag) | (found.marks == CIRCLE))
        assert np.array_equal(run(dag, 9, selected, links=found.links).marks, found.marks)


def test_given_links_stay():
    links = ~np.eye(3, dtype=bool)
    assert np.array_equal(run(dag_of(3, (0, 1)), 3, links=links).marks, links * CIRCLE)


def test_a_tier_gives_a_head_but_no_tail():
    found = run(dag_of(2, (0, 1)), 2, knowledge=Knowledge(tiers=(("a",), ("b",))))
    assert found.marks.tolist() == [[0, HEAD], [CIRCLE, 0]]
    assert found.evidence == {(0, 1): "knowledge"}


def test_forbidding_direct_effects_removes_no_link_and_adds_no_mark():
    found = run(dag_of(3, (2, 0), (2, 1)), 2, knowledge=Knowledge(forbidden=(("a", "b"), ("b", "a"))))
    assert found.marks.tolist() == [[0, CIRCLE], [CIRCLE, 0]]
    assert not found.overruled


def test_a_forbidden_arrow_is_never_drawn():
    found = run(dag_of(4, (0, 2), (1, 2), (2, 3)), 4, knowledge=Knowledge(forbidden=(("c", "d"),)))
    assert (found.marks[3, 2], found.marks[2, 3]) == (CIRCLE, HEAD)
    assert found.overruled == {(2, 3)}


def test_a_required_edge_is_present_and_directed():
    found = run(dag_of(2), 2, knowledge=Knowledge(required=(("b", "a"),)))
    assert found.marks.tolist() == [[0, TAIL], [HEAD, 0]]
    assert found.overruled == {(0, 1)}


def test_tiers_leave_selection_as_the_data_shows_it():
    dag = dag_of(5, (0, 1), (1, 2), (2, 3), (0, 4), (3, 4))
    found = run(dag, 4, [4], Knowledge(tiers=(("a",), ("b",), ("c",), ("d",))))
    assert np.array_equal(found.marks, true_mag(dag, 4, [4]))


def test_noisy_tests_never_give_a_cycle_or_a_head_at_an_ancestor():
    rng = np.random.default_rng(4)
    for _ in range(15):
        rows = linear_rows(rng, random_dag(rng, 15, 4), 200)[:, :12]
        found = fci(FisherZ(np.corrcoef(rows.T), 200), Constraints.none(12), 0.1, None)
        paths = np.linalg.matrix_power(found.arrows | np.eye(12, dtype=bool), 12)
        assert is_acyclic(found.arrows)
        assert not np.any(paths & (found.marks.T == HEAD))
        assert set(found.evidence) == set(zip(*np.nonzero(np.isin(found.marks, [HEAD, TAIL])), strict=True))
