"""Graphs over the variables and their context: the search, the arrows that the changes add, and what changes."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.commands.changes.results import ContextModel, Part, SharedDriver
from causalcli.commands.orient import OrientOptions
from causalcli.commands.shared import mechanisms, structure
from causalcli.commands.shared.estimate import Estimate, to_graph
from causalcli.errors import Note
from causalcli.graph.constraints import Constraints
from causalcli.graph.equivalence import extension, orient_triples
from causalcli.graph.mixed import MixedGraph, pairs_in
from causalcli.graph.walks import descendants
from causalcli.limits import CONTEXT_KERNEL_CELLS, CONTEXT_KERNEL_ROWS
from causalcli.methods.changing.forces import direction_test, shared_drivers, shifted_domains
from causalcli.methods.changing.regression import LEVEL, NOISE, ChangingFit
from causalcli.methods.changing.search import ChangeTest, ChangingScore, ChangingSearch, sample_of, triples_of
from causalcli.methods.functional.direction import NO_EVIDENCE, DirectionResult, direction_tests_of_open_edges
from causalcli.prepare.context import Context, Pooled, Pooling, pool
from causalcli.prepare.prepared import named_pairs
from causalcli.results import Edge, Graph, Node
from causalcli.stats.dataset import Dataset
from causalcli.table import Table

TESTED_SEGMENTS = 12
FEW_CHANGES = 5


def by_order(pooled: Pooled, options: OrientOptions, rng: Generator) -> Estimate:
    whole = pooled.constraints
    known = Constraints(whole.forbidden[:-1, :-1], whole.required[:-1, :-1], whole.not_ancestor[:-1, :-1])
    search = ChangingSearch(pooled.rows, known, rng)
    dag, searched = search.best_dag(known, rng), search.rows
    links = _given_links(pooled, options, dag)
    if (links != (dag | dag.T)).any():
        # The free search came first, so that the links which it finds, when given back, lead to the same graph.
        dag = search.best_dag(replace(known, forbidden=known.forbidden | ~links[:-1, :-1]), rng)
        links = _given_links(pooled, options, dag)
    dag &= links
    loose = np.triu(links & ~(dag | dag.T))
    # Where most mechanisms of a wide table change, an invariance is more likely luck than law.
    fits = searched.inflation == 1 and searched.continuous.all() and dag[-1].sum() <= max(pooled.size / 2, FEW_CHANGES)
    triples = triples_of(
        dag, search.score.rows, search.gram, None if fits else structure.distinct_values(pooled.data, False)
    )
    graph = orient_triples(links, triples, whole, set(pairs_in(loose)))
    text = "The data does not show these links, and says nothing of their direction: {}."
    warnings = (Note("unshown-links", text.format(named_pairs(loose, pooled.names))),) if loose.any() else ()
    penalty = round(searched.penalties.of_term(1), 2)
    settings: dict[str, Any] = {"method": "order", "score": "changing", "penalty": penalty}
    if searched.inflation > 1:
        settings["inflation"] = searched.inflation
    method = "Order search in which the level, slopes and noise of each mechanism may change"
    settings["reason"] = _reason(method, pooled, searched.inflation)
    estimate = Estimate(graph, "mpdag", ChangeTest(pooled.rows), settings, warnings, favoured=1.0 * dag - dag.T)
    return _with_context_evidence(estimate, pooled.size)


def by_pc(pooled: Pooled, options: OrientOptions, rng: Generator) -> Estimate:
    """CD-NOD as published: PC with the context as one more variable, which nothing causes."""
    options = replace(options, test="kernel") if options.test == "auto" else options
    tested = replace(pooled, data=Dataset(_tested_table(pooled, options.test)), links=None)
    if pooled.links is not None:
        found = pooled.links if _fixes_changes(pooled, options) else structure.by_pc(tested, options, rng).graph.links
        tested = replace(tested, links=_given_links(pooled, options, found))
    estimate = structure.by_pc(tested, options, rng)
    settings = {**estimate.settings, "reason": _reason(f"CD-NOD: PC with the {options.test} test", pooled)}
    if tested.data.table.rows < pooled.rows.count:
        settings["rows_searched"] = tested.data.table.rows
    estimate = replace(estimate, kind="mpdag", settings=settings, test=ChangeTest(pooled.rows))
    return _with_context_evidence(estimate, pooled.size)


METHODS = {"auto": by_order, "order": by_order, "pc": by_pc}


def _fixes_changes(pooled: Pooled, options: OrientOptions) -> bool:
    return options.graph is not None and any(node.id == pooled.context.name for node in options.graph.nodes)


def _given_links(pooled: Pooled, options: OrientOptions, found: Mask) -> Mask:
    """Those of --graph, or else those found. A graph that lacks the context leaves it to the data what changes."""
    links = found | found.T
    if (given := pooled.links) is not None:
        fixed = slice(None if _fixes_changes(pooled, options) else -1)
        links[fixed, fixed] = given[fixed, fixed]
    return pooled.constraints.bind(links)


def _tested_table(pooled: Pooled, test: str) -> Table:
    """A test that can take the context as a category gets it as one, since a change need not be a gentle curve."""
    table, segments = pooled.data.table, pooled.rows.segments.coarse(TESTED_SEGMENTS)
    values, column = table.values(), replace(pooled.context.column, kind="number", levels=())
    if test not in ("fisherz", "rank") or pooled.context.column.kind == "category":
        values[:, -1] = segments.per_row(np.arange(len(segments), dtype=float))
        column = replace(column, kind="category", levels=tuple(map(str, range(len(segments)))))
    if test == "kernel":
        values = values[segments.thinned(int(np.clip(CONTEXT_KERNEL_CELLS // pooled.size, *CONTEXT_KERNEL_ROWS)))[1]]
    return Table.of(values, (*table.columns[:-1], column))


def _with_context_evidence(estimate: Estimate, context: int) -> Estimate:
    """Names the context, not the user's knowledge, as the evidence for its own arrows and those that it decides."""
    graph, changing = estimate.graph, estimate.graph.links[context]
    for (tail, head), evidence in graph.evidence.items():
        steady = head if changing[tail] else tail
        decided = changing[tail] != changing[head] and not graph.doubts(context, tail + head - steady, steady)
        if tail == context or (decided and evidence in ("collider", "meek-1")):
            graph.evidence[tail, head] = "context" if tail == context else "invariance"
    graph.overruled = {pair for pair in graph.overruled if context not in pair or not graph.links[pair]}
    return estimate


def _reason(method: str, pooled: Pooled, inflation: float = 1.0) -> str:
    notes, name = pooled.notes, pooled.context.name
    reason = f"{method}, " + (
        f"among the {notes['domains']} values of {name!r}" if "domains" in notes else f"along {name!r}"
    )
    if "prewhitened" in notes:
        reason += "; rows repeat those before them, so only what is new in each was used"
    if inflation > 1:
        reason += f"; clusters, or weak dependence everywhere, raised the bar for an edge {inflation:g} times"
    return reason + "."


def oriented(pooled: Pooled, options: OrientOptions, rng: Generator) -> Estimate:
    estimate = _with_direction_tests(pooled, METHODS[options.method](pooled, options, rng), rng, options.method)
    return mechanisms.with_verdicts(pooled, estimate)


def likeliest_parents(pooled: Pooled, estimate: Estimate) -> list[list[int]]:
    """Of each variable, in the DAG of the class that the evidence favours."""
    if estimate.directions or estimate.favoured is None:
        dag = mechanisms.with_guesses(pooled, replace(estimate, graph=deepcopy(estimate.graph))).graph.arrows
    else:
        dag = estimate.favoured > 0
    return [np.flatnonzero(parents).tolist() for parents in dag[:-1, :-1].T]


def _with_direction_tests(pooled: Pooled, estimate: Estimate, rng: Generator, method: str) -> Estimate:
    """Tests each open edge: by the changes where an end changes, or else, under `auto`, as in steady data."""
    graph, context = estimate.graph, pooled.size
    changing = graph.links[context]
    score = ChangingScore(sample_of(pooled.rows))

    def test(a: int, b: int, parents: list[int]) -> DirectionResult:
        if not (changing[a] or changing[b]):
            return NO_EVIDENCE
        return DirectionResult(*direction_test(score, a, b, [parent for parent in parents if parent != context]))

    dag = extension(graph) if estimate.favoured is None else estimate.favoured > 0
    directions = direction_tests_of_open_edges(graph, dag, test)
    if method == "auto":
        steady = MixedGraph(np.where(graph.undirected & (changing | changing[:, None]), 0, graph.marks)[:-1, :-1])
        variables = replace(pooled, data=Dataset(pooled.data.table.select(range(context))))
        among = replace(estimate, graph=steady, favoured=1.0 * dag[:-1, :-1] - dag.T[:-1, :-1])
        directions |= mechanisms.with_directions(variables, among, "auto").directions
    return replace(estimate, directions=directions)


def change_summary(fit: ChangingFit, causes: Sequence[str], context: Context, cells: Floats) -> dict[str, Any]:
    """The size of a mechanism's change, its parts and any domains that shift it, each list the largest first."""
    parts = [
        Part(part="level" if part == LEVEL else "noise", size=change.size, p_value=change.test.p_value)
        if part in (LEVEL, NOISE)
        else Part(part="slope", cause=causes[part], size=change.size, p_value=change.test.p_value)
        for part, change in fit.largest_first()
    ]
    summary: dict[str, Any] = {"size": fit.size, "parts": parts}
    if context.has_domains:
        domains = context.values(cells[fit.segments.starts])
        summary["shifted_in"] = [{"domain": domains[k], "size": size} for k, size in shifted_domains(fit).items()]
    return summary


def drivers_of(fits: Mapping[int, ChangingFit], names: Sequence[str]) -> list[SharedDriver]:
    """The groups of mechanisms that change together, each with the weakest agreement that joins it."""
    pairs = shared_drivers(fits)
    joined = np.zeros((len(names), len(names)), dtype=bool)
    for a, b in pairs:
        joined[a, b] = joined[b, a] = True
    groups = sorted({tuple(sorted(descendants(joined, [a]))) for a, _ in pairs})
    return [
        {
            "variables": sorted(names[k] for k in group),
            "correlation": min(found.correlation for (a, _), found in pairs.items() if a in group),
        }
        for group in groups
    ]


def graph_with_context(table: Table, options: OrientOptions, rng: Generator, directed: bool = True) -> Graph:
    if options.targets is not None:
        from causalcli.commands.shared.experiments import graph_of_experiments

        return graph_of_experiments(table, options, rng, directed)
    pooled = pool(table, options.to(Pooling), rng)
    if directed:
        estimate = oriented(pooled, options, rng)
    else:
        estimate = replace(METHODS[options.method](pooled, options, rng), kind="skeleton")
    parents = likeliest_parents(pooled, estimate)
    if directed and options.best_guess:
        estimate = mechanisms.with_guesses(pooled, estimate)
    changing = np.flatnonzero(estimate.graph.links[pooled.size]).tolist()
    for node in changing:
        if estimate.favoured is not None and not pooled.rows.fit(node, parents[node]).changes:
            # A guess at an open edge has explained the change away, so the search's own parents describe it.
            parents[node] = np.flatnonzero(estimate.favoured[:-1, node] > 0).tolist()
    fits = {node: pooled.rows.fit(node, parents[node]) for node in changing}
    names, nodes = pooled.names, [Node(pooled.context.name, "context")]
    for node, fit in fits.items():
        summary = change_summary(fit, [names[k] for k in parents[node]], pooled.context, pooled.rows.cells)
        nodes.append(Node(names[node], extra={"changing": True, **summary}))
    estimate = replace(estimate, nodes=nodes, model=ContextModel(shared_drivers=drivers_of(fits, names)))
    graph = to_graph("orient" if directed else "skeleton", pooled, estimate, weighed=True)
    return replace(graph, edges=tuple(_with_weight(pooled, edge, parents) for edge in graph.edges))


def _with_weight(pooled: Pooled, edge: Edge, parents: list[list[int]]) -> Edge:
    """With the slope of an arrow, averaged over the rows, where it has one."""
    source, target = map(pooled.names.index, (edge.source, edge.target))
    if edge.type != "-->" or edge.sign is None or source not in parents[target]:
        return edge
    slope = pooled.rows.fit(target, parents[target]).slopes[parents[target].index(source)]
    weight = float(slope[0, 0] * pooled.units[target] / pooled.units[source])
    return edge if np.isnan(weight) else replace(edge, weight=weight)
