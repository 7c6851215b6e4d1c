"""The adjustment criterion and IDA against every DAG, or MAG, of small classes, by exact linear algebra."""

from itertools import combinations, islice, product

import numpy as np
import pytest

from causalcli.graph.adjustment import Query, ambiguous_triples, branches, side_door
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import add_arrow, cpdag
from causalcli.graph.mixed import CIRCLE, HEAD, TAIL, MixedGraph, pairs_in
from causalcli.graph.walks import descendants
from causalcli.search.fci import fci
from tests.oracles import (
    Oracle,
    _connections,
    _is_ancestral,
    colliders,
    dag_of,
    orientations,
    random_dag,
    separated,
    true_mag,
    with_hidden,
)


def with_ambiguity(graph, suspect=()):
    return MixedGraph(graph.marks, ambiguous=ambiguous_triples(graph, suspect))


def model(rng, dag):
    """The covariance of a random linear model, and its total effects indexed [cause, outcome]."""
    weights = dag * rng.uniform(0.5, 1.5, dag.shape) * rng.choice([-1, 1], dag.shape)
    total = np.linalg.inv(np.eye(len(dag)) - weights)
    return total.T @ np.diag(rng.uniform(0.5, 2, len(dag))) @ total, total


def slope(covariance, x, y, given):
    return np.linalg.solve(covariance[np.ix_([x, *given], [x, *given])], covariance[[x, *given], y])[0]


def variance(covariance, x, y, given):
    def left(node, others):
        return 1 / np.linalg.inv(covariance[np.ix_([node, *others], [node, *others])])[0, 0]

    return left(y, [x, *given]) / left(x, given)


def subsets(nodes, *besides):
    rest = [node for node in range(nodes) if node not in besides]
    return [some for count in range(len(rest) + 1) for some in combinations(rest, count)]


def members(graph, same_colliders=None):
    links, arrows = graph.links, graph.arrows
    found = [dag for dag in orientations(links) if (dag >= arrows).all()]
    return [dag for dag in found if same_colliders is None or colliders(dag, links) == same_colliders]


def value(branch, covariance, x, y):
    return round(slope(covariance, x, y, branch.adjustment), 7) if branch.causal else 0


@pytest.mark.parametrize("seed", range(30))
def test_ida_lists_each_effect_of_the_class_once(seed):
    rng = np.random.default_rng(seed)
    dag = random_dag(rng, 5, 2.8)
    graph = cpdag(dag)
    for arrow in pairs_in(dag & graph.undirected)[: seed % 3]:
        add_arrow(graph, *arrow, "knowledge")
    assert not with_ambiguity(graph).ambiguous
    covariance, _ = model(rng, dag)
    dags = members(graph, colliders(dag, dag | dag.T))
    for x, y in pairs_in(~np.eye(5, dtype=bool)):
        parents = {tuple(np.flatnonzero(member[:, x])) for member in dags}
        truth = {0 if y in given else round(slope(covariance, x, y, given), 7) for given in parents}
        distinct = {(branch.causal, branch.adjustment): branch for branch in branches(graph, x, y)}
        assert sorted(value(branch, covariance, x, y) for branch in distinct.values()) == sorted(truth)


@pytest.mark.parametrize("seed", range(15))
def test_no_valid_set_has_less_variance(seed):
    rng = np.random.default_rng(seed)
    dag = random_dag(rng, 6, 2.8)
    covariance, total = model(rng, dag)
    for x, y in pairs_in((np.abs(total) > 1e-9) & ~np.eye(6, dtype=bool)):
        valid = [given for given in subsets(6, x, y) if abs(slope(covariance, x, y, given) - total[x, y]) < 1e-9]
        least = min(variance(covariance, x, y, given) for given in valid)
        for graph in (MixedGraph.from_arrows(dag), cpdag(dag)):
            if len(found := list(branches(graph, x, y))) == 1:
                assert found[0].adjustment in valid
                assert variance(covariance, x, y, found[0].adjustment) == pytest.approx(least)


@pytest.mark.parametrize("seed", range(25))
def test_hidden_nodes_leave_a_set_exactly_when_one_is_valid(seed):
    rng = np.random.default_rng(seed)
    dag, _ = with_hidden(rng, random_dag(rng, 5, 2.2), 3)
    covariance, total = model(rng, dag)
    for x, y in pairs_in((np.abs(total[:5, :5]) > 1e-9) & ~np.eye(5, dtype=bool)):
        valid = [given for given in subsets(5, x, y) if abs(slope(covariance, x, y, given) - total[x, y]) < 1e-9]
        (branch,) = branches(MixedGraph.from_arrows(dag), x, y, hidden={5, 6, 7})
        assert branch.adjustment in (valid or [None])


@pytest.mark.parametrize("seed", range(15))
def test_with_every_triple_in_doubt_each_orientation_is_covered(seed):
    rng = np.random.default_rng(seed)
    dag = random_dag(rng, 5, 2.2)
    graph = MixedGraph.from_links(dag | dag.T)
    for arrow in pairs_in(dag & (rng.random(dag.shape) < seed % 3 / 4)):
        graph.orient(*arrow, "collider")
    models = [(member, *model(rng, member)) for member in members(graph)]
    for x, y in pairs_in(~np.eye(5, dtype=bool)):
        found = list(branches(with_ambiguity(graph, range(5)), x, y))
        for member, covariance, total in models:
            (branch,) = (b for b in found if all(member[arrow] for arrow in b.assumed))
            assert value(branch, covariance, x, y) == pytest.approx(total[x, y], abs=1e-6)


def test_an_edge_that_was_left_open_stays_open():
    graph = MixedGraph.from_links(dag_of(3, (0, 1), (1, 0), (1, 2), (2, 1)))
    graph.orient(0, 1, "collider")
    assert [branch.causal for branch in branches(with_ambiguity(graph), 1, 2)] == [False, True]
    assert [branch.causal for branch in branches(with_ambiguity(graph), 2, 1)] == [False, True]


def test_a_square_of_undirected_edges_is_no_class():
    square = dag_of(4, (0, 1), (1, 2), (2, 3), (0, 3))
    assert len(with_ambiguity(MixedGraph.from_links(square | square.T)).ambiguous) == 4


def mags_of(pag, mag):
    circles, truth, same = pairs_in(pag == CIRCLE), list(_connections(mag)), colliders(mag == HEAD, mag > 0)
    for chosen in product((TAIL, HEAD), repeat=len(circles)):
        marks = pag.copy()
        for place, mark in zip(circles, chosen, strict=True):
            marks[place] = mark
        plausible = not MixedGraph(marks).undirected.any() and colliders(marks == HEAD, mag > 0) == same
        if plausible and _is_ancestral(marks) and all(map(set.__eq__, _connections(marks), truth)):
            yield marks


def worlds_of(mag, x):
    """DAGs that a MAG stands for: a hidden cause for each <->, and one beside each arrow out of x that can hide one."""
    size, graph = len(mag), MixedGraph(mag)
    pairs = pairs_in(np.triu(graph.edges(HEAD, HEAD)))
    for extra in ([], *([(x, child)] for child in np.flatnonzero(graph.arrows[x]))):
        dag = np.pad(graph.arrows, (0, len(pairs + extra)))
        for node, pair in enumerate(pairs + extra, size):
            dag[node, list(pair)] = True
        if (true_mag(dag, size) == mag).all():
            yield dag


def is_valid(dag, x, y, given):
    """The adjustment criterion in a DAG, as it is defined."""
    causal = [node for node in descendants(dag, [x]) - {x} if y in descendants(dag, [node])]
    cut = dag.copy()
    cut[x, causal] = False
    return descendants(dag, causal).isdisjoint(given) and separated(MixedGraph.from_arrows(cut), x, y, given)


def pags(rng, size):
    """PAGs that have an arrow and few enough circles to try them all, each with its DAG."""
    while True:
        dag, _ = with_hidden(rng, random_dag(rng, size, 2.2), rng.integers(3))
        pag = fci(Oracle(dag, size), Constraints.none(size), 0.5, None, None)
        if pag.arrows.any() and np.count_nonzero(pag.marks == CIRCLE) < size:
            yield pag.marks, dag


def check_pag(pag, dag):
    """Returns how many effects were identified."""
    size = len(pag)
    mags, identified = list(mags_of(pag, true_mag(dag, size))), 0
    for x in range(size):
        worlds = [world for mag in mags for world in worlds_of(mag, x)]
        for y in set(range(size)) - {x}:
            query = Query(MixedGraph(pag), x, y, ancestral=True)
            assert bool(query.first_steps()) == any(y in descendants(world, [x]) for world in worlds)
            if query.first_steps():
                valid = [z for z in subsets(size, x, y) if all(is_valid(world, x, y, z) for world in worlds)]
                found = None if query.unsure_steps() or query.back_doors() else tuple(query.best_set())
                assert found in (valid or [None])
                identified += found is not None
    return identified


def test_a_pag_gives_a_set_exactly_when_one_is_valid_in_all_its_mags():
    assert sum(check_pag(*case) for case in islice(pags(np.random.default_rng(0), 5), 6)) >= 6


def test_an_edge_can_be_visible_through_a_path_of_colliders():
    # 0 --> 1 <-> 2 --> 3, and 1 --> 3.
    mag = true_mag(dag_of(5, (0, 1), (4, 1), (4, 2), (2, 3), (1, 3)), 4)
    query = Query(MixedGraph(mag), 2, 3, ancestral=True)
    assert (query.unsure_steps(), query.back_doors(), query.best_set()) == ([], [], [1])


def test_every_side_door_gives_the_true_effect():
    rng, kinds = np.random.default_rng(0), []
    for _ in range(1500):
        dag = random_dag(rng, 7, 2.6)
        x, y, *hidden = rng.permutation(7)[:4].tolist()
        if next(branches(MixedGraph.from_arrows(dag), x, y, hidden)).adjustment is not None:
            continue
        if door := side_door(dag, x, y, hidden):
            covariance, total = model(rng, dag)
            given, through = door.adjustment, set(door.mediators)
            ratios = [slope(covariance, z, y, given) / slope(covariance, z, x, given) for z in door.instruments]
            parts = (
                slope(covariance, x, m, given) * slope(covariance, m, y, [x, *given, *through - {m}]) for m in through
            )
            assert (ratios or [sum(parts)]) == pytest.approx([total[x, y]] * max(len(ratios), 1))
            assert not {*given, *through, *door.instruments}.intersection(hidden)
            kinds.append(bool(ratios))
    assert 0 < sum(kinds) < len(kinds)
