"""`--targets`: the graph of a table that pools experiments whose targets are known."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from math import log

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Mask
from causalcli.commands.orient import OrientOptions
from causalcli.commands.shared import mechanisms, structure
from causalcli.commands.shared.estimate import Estimate, to_graph
from causalcli.errors import InputError, Note, counted
from causalcli.graph.equivalence import RULES, Pdag
from causalcli.graph.mixed import SURE, MixedGraph, Pair, pairs_in
from causalcli.graph.walks import reachable
from causalcli.limits import CONTEXT_CURVED_VARIABLES, CONTEXT_PLANNED_TARGETS
from causalcli.methods.changing.experiments import DECISIVE, Experiments, Moves, better_in_logs
from causalcli.methods.structure.edges import EdgeStatistics, edge_statistics
from causalcli.prepare.context import Pooling, experiments_of, features_of
from causalcli.prepare.prepared import Prepared
from causalcli.results import Edge, Graph
from causalcli.search.order import order_search, sinks_last
from causalcli.search.pc import orient_dag
from causalcli.spill import slices
from causalcli.stats.basis import Layout
from causalcli.stats.dataset import Dataset
from causalcli.stats.diagnostics import standardized
from causalcli.stats.distributions import two_sided_tail
from causalcli.stats.gram import gram_of
from causalcli.stats.independence import BlockTest
from causalcli.stats.scores import GaussianScore
from causalcli.table import Table

LEAST_DOUBT = 0.01
CLEAR_MOVE = 30.0
"""A squared standard score. A target with under a third of it did not move."""


def graph_of_experiments(table: Table, options: OrientOptions, rng: Generator, directed: bool = True) -> Graph:
    refused = options.asked(("cluster", "bootstrap", "test", "depth"))
    for flag in [*refused, "--method pc"] if options.method == "pc" else refused:
        raise InputError(f"--targets cannot go with {flag}. Leave one of them out.")
    prepared, experiments, labels = experiments_of(table, options.to(Pooling))
    logged, names = better_in_logs(experiments.values, experiments.conditions), prepared.names
    experiments.values[logged] = np.log(experiments.values[logged])
    moves = Moves.of(experiments)
    estimate = _estimate(prepared, experiments, moves, options, rng)
    assert estimate.favoured is not None
    dag = estimate.favoured > 0
    acted = int((~experiments.controls).sum())
    reason = f"Order search within each {options.context!r}, bound by what {counted(acted, 'experiment')} moved."
    settings = {"method": "order", "context": options.context, "experiments": acted, "reason": reason}
    estimate = replace(
        estimate,
        settings=settings | ({"logarithms": [names[k] for k in np.flatnonzero(logged)]} if logged.any() else {}),
        warnings=tuple(_warnings(experiments, dag, estimate.graph, labels, names)),
    )
    if not directed:
        estimate = replace(estimate, kind="skeleton")
    elif options.best_guess:
        estimate = mechanisms.with_guesses(prepared, estimate)
    elif estimate.graph.undirected.any():
        target, settles = _next_experiment(estimate.graph, dag)
        estimate = replace(estimate, model={"next_experiment": {"target": names[target], "settles": settles}})

    def described(edge: Edge) -> Edge:
        ends = [names.index(edge.source), names.index(edge.target)]
        edge = replace(edge, weight=None) if logged[ends].any() else edge
        deciding = [
            end for end, odds in zip(ends, moves.log_odds[ends, ends[::-1]], strict=True) if abs(odds) > DECISIVE
        ]
        which = [labels[k] for k in np.flatnonzero(experiments.targets[:, deciding].sum(axis=1) == 1)]
        return replace(edge, extra={"experiments": which}) if edge.oriented_by == "experiment" else edge

    graph = to_graph("orient" if directed else "skeleton", prepared, estimate, weighed=True)
    return replace(graph, edges=tuple(map(described, graph.edges)))


def _estimate(
    prepared: Prepared, experiments: Experiments, moves: Moves, options: OrientOptions, rng: Generator
) -> Estimate:
    """The best DAG within the conditions that the moves allow, and the arrows that it lacks to explain them."""
    known, columns, size = prepared.constraints, prepared.data.table.columns, prepared.data.size
    features, layout = standardized(experiments.values.T).values.T, Layout.straight([1] * size)
    if size <= CONTEXT_CURVED_VARIABLES:
        features, layout = features_of(experiments.values.T, [replace(c, kind="number") for c in columns])
    gram = gram_of(lambda: slices(experiments.within(features).T), layout)
    gram = replace(gram, rows=gram.rows - int((experiments.conditions.counts > 1).sum()))
    # The user's word goes before an experiment's, and a given link keeps one way open.
    barred = moves.forbidden & ~known.required & ~known.forbidden.T
    if (given := prepared.links) is not None:
        barred &= ~barred.T
    unlinked = np.zeros_like(barred) if given is None else ~given
    bound = replace(known, forbidden=known.forbidden | barred | unlinked)
    start = sinks_last(gram.correlation[:size, :size], gram.rows)
    # What an experiment moved comes after its target in every order that is tried.
    later = known.not_ancestor | moves.paths(known.required | known.not_ancestor.T, ~bound.forbidden).T
    dag = order_search(GaussianScore(gram, options.alpha), replace(bound, not_ancestor=later), rng, start)
    kept, added = moves.reconciled(dag, ~bound.forbidden)
    dag = kept | added | known.required
    links, test = dag | dag.T if given is None else given, BlockTest(gram)
    within = Dataset(Table.of(experiments.within(experiments.values).T, [replace(c, kind="number") for c in columns]))
    distinct = structure.distinct_values(within, within.linear_gaussian)
    graph = orient_dag(dag, links, test, bound, distinct=distinct)
    graph.overruled = {(min(pair), max(pair)) for pair in pairs_in(graph.arrows & moves.forbidden)}
    # Experiments that often contradict the rows have side effects, or the system has feedback.
    doubt = max(moves.refuted.sum() / max(2 * moves.clear.sum(), 1), LEAST_DOUBT)
    surest = max(log((1 - doubt) / doubt), SURE)
    for a, b in pairs_in(graph.arrows & barred.T & ~known.forbidden.T & ~known.required):
        graph.orient(a, b, "experiment", min(max(moves.log_odds[a, b], -moves.log_odds[b, a]), surest))
    # Meek's rules took those arrows for certain. The evidence is listed in the order of drawing.
    weighed = Pdag(graph)
    for arrow in [arrow for arrow, evidence in graph.evidence.items() if evidence not in ("knowledge", "experiment")]:
        graph.log_odds[arrow] = min(graph.log_odds[arrow], max(weighed.case_for(*arrow, RULES)[0], SURE))
    whole = dag | np.triu(links & ~(dag | dag.T))
    statistics = edge_statistics(within, test, whole) | {pair: _by_move(moves, pair) for pair in pairs_in(added)}
    return Estimate(graph, "mpdag", statistics=statistics, favoured=1.0 * dag - dag.T)


def _by_move(moves: Moves, pair: Pair) -> EdgeStatistics:
    """Of a link that only an experiment shows. Its slope is in standard deviations, so it gives no weight."""
    slope = float(moves.slopes[pair])
    p_value = float(two_sided_tail(np.abs(moves.scores[pair])))
    return EdgeStatistics(p_value, slope / float(np.hypot(1, slope)), 1 if slope > 0 else -1, None)


def _warnings(
    experiments: Experiments, dag: Mask, graph: MixedGraph, labels: Sequence[str], names: Sequence[str]
) -> Iterator[Note]:
    """Targets that did not move, even given their parents, and variables that moved with no path from a target."""
    below, still, strays = reachable(dag | graph.undirected), [], []
    for condition in np.flatnonzero(experiments.targets.any(axis=1)).tolist():
        acted = experiments.targets[condition]
        change = experiments.change(condition, np.zeros(0, dtype=np.intp)).sum(axis=0)
        # Few rows show only a great move, so less is asked of them.
        least = min(CLEAR_MOVE / 3, experiments.conditions.counts[condition])
        still += [
            (condition, target)
            for target in np.flatnonzero(acted & (change < least)).tolist()
            if experiments.change(condition, np.flatnonzero(dag[:, target]))[:, target].sum() < least
        ]
        others = (change > CLEAR_MOVE) & ~acted & ~below[acted].any(axis=0)
        strays += [(condition, other) for other in np.flatnonzero(others).tolist()]
    texts = {
        "target-unmoved": "These targets did not move, so check --targets and the experiment: {}.",
        "off-target": "These clearly moved, though nothing links them to the targets, so they may be targets too: {}.",
    }
    for (code, text), found in zip(texts.items(), (still, strays), strict=True):
        if each := [f"{names[node]!r} in {labels[condition]!r}" for condition, node in found]:
            listing = ", ".join(each[:8]) + (f" and {len(each) - 8:,} more" if each[8:] else "")
            conditions = list(dict.fromkeys(labels[condition] for condition, _ in found))
            yield Note(code, text.format(listing), dict.fromkeys(names[k] for _, k in found), conditions=conditions)


def _next_experiment(graph: MixedGraph, dag: Mask) -> tuple[int, int]:
    """The variable to act on, and the edges that this settles whether it proves a source or lies as in `dag`."""
    undirected = graph.undirected

    def settled(node: int, parents: Mask) -> int:
        pdag = Pdag(deepcopy(graph))
        pdag.orient({(k, node) if parents[k] else (node, k): "" for k in np.flatnonzero(undirected[node]).tolist()})
        pdag.close()
        return int(undirected.sum() - pdag.graph.undirected.sum()) // 2

    busiest = np.argsort(-undirected.sum(axis=0), kind="stable")[:CONTEXT_PLANNED_TARGETS].tolist()
    counts = {node: min(settled(node, dag[:, node]), settled(node, np.zeros_like(dag[0]))) for node in busiest}
    best = max(counts, key=counts.__getitem__)
    return best, counts[best]
