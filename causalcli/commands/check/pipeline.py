"""`check`: local tests of the independences that a graph implies (Shipley 2000; Textor et al. 2016)."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import chain, combinations, islice

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.commands.check import CheckOptions, GraphCheck, Violation
from causalcli.commands.shared.structure import build_test, suitable_test
from causalcli.errors import InputError, Note, listed, refuse_unknown
from causalcli.graph.equivalence import extension
from causalcli.graph.implications import Implication, implications
from causalcli.graph.mixed import MixedGraph, successors
from causalcli.graph.walks import reachable
from causalcli.limits import CHECKED_NODES, CONFIRMED_VIOLATIONS, OPEN_EDGE_SETS
from causalcli.methods.structure.edges import edge_statistics
from causalcli.prepare.derived import with_one_hot_merged
from causalcli.prepare.prepared import prepare
from causalcli.prepare.screening import Screened
from causalcli.results import Graph
from causalcli.search.subsets import p_values_given
from causalcli.stats.algebra import padded
from causalcli.stats.interfaces import IndependenceTest
from causalcli.table import Table


def check(table: Table, options: CheckOptions, rng: Generator) -> GraphCheck:
    graph = _checkable(options.graph)
    measured = _measured(graph, table)
    # Times and ids stay, since they tell how far the rows repeat one another.
    variables = Screened.of(table, cluster=options.cluster).variables
    merged = with_one_hot_merged(variables, set(measured))[1]
    indicators = [name for node in graph.nodes for name in merged.get(node.id, ())]
    ignored = set(variables.names).difference(measured, indicators)
    prepared = prepare(table.without(ignored).requesting(measured), cluster=options.cluster)
    data, names = prepared.data, prepared.names
    arrows, selected, is_open = _as_dag(graph, names, prepared.aside)
    if options.test == "auto":
        test, name, why = suitable_test(data, rng)
    else:
        test, name, why = build_test(options.test, data, rng), options.test, "it was asked for"
    implied = [each for each in implications(arrows, len(names), selected) if len(each.given) <= test.most_given]
    # A graph that leaves an edge open is refuted only if it fails whichever way that points.
    neighbours, level = successors(is_open), options.alpha / max(len(implied), 1)
    p_values = _p_values(test, implied)
    for k in np.flatnonzero(p_values < level).tolist():
        p_values[k] = _p_values(test, list(_variants(implied[k], neighbours, test.most_given))).max()
    failed = [k for k in np.argsort(p_values, kind="stable").tolist() if p_values[k] < level]
    worst = failed[:CONFIRMED_VIOLATIONS]
    if worst and options.test == "auto" and data.numbers and not data.linear_gaussian:
        # What a regression leaves of a curve that it misfits is shared, and looks like a link. A kernel fits any curve.
        confirmed = _p_values(build_test("kernel", data, rng), [implied[k] for k in worst]) < options.alpha
        worst = [k for k, holds in zip(worst, confirmed, strict=True) if holds]
    above, violations = reachable(arrows & ~np.pad(is_open, (0, len(arrows) - len(names)))), []
    for k in worst:
        x, y, given = implied[k]
        family = np.zeros_like(is_open)
        family[[x, *given], y] = True
        strength, held = edge_statistics(data, test, family)[x, y].strength, tuple(names[z] for z in sorted(given))
        p_value = float(p_values[k]) * len(implied)
        violations.append(Violation(names[x], names[y], held, strength, p_value, "-->" if above[x, y] else "---"))
    return GraphCheck(
        command="check",
        rows=data.table.rows,
        settings={"test": name, "alpha": options.alpha, "reason": f"The {name} test, since {why}."},
        warnings=(
            *prepared.warnings,
            *_notes(graph, [*table.names, *table.left_out, *names], len(implied), len(failed)),
        ),
        fits=not violations,
        implications=len(implied),
        violations=tuple(sorted(violations, key=lambda violation: -abs(violation.strength))),
    )


def _checkable(graph: Graph | None) -> Graph:
    if graph is None:
        raise InputError("Give the graph to be tested with --graph FILE.")
    if any(edge.lag for edge in graph.edges):
        raise InputError("--graph has lags, and `check` tests rows one by one. Compare it with what `granger` finds.")
    if len(graph.nodes) > CHECKED_NODES:
        raise InputError(f"--graph has {len(graph.nodes):,} nodes, and the limit is {CHECKED_NODES:,}. Give a part.")
    return graph


def _measured(graph: Graph, table: Table) -> list[str]:
    """A node that is no column is hidden, unless it seems to be a column misspelt."""
    named = [node.id for node in graph.nodes if node.role != "latent" and not node.extra.get("selected")]
    measured = [node.id for node in graph.nodes if node.role != "latent" and node.id in table.names]
    free = {name.casefold() for name in table.names if name not in measured}
    misspelt = named if len(measured) < 2 else [name for name in named if name.casefold() in free]
    refuse_unknown(misspelt, table.names, "--graph")
    return measured


def _as_dag(graph: Graph, names: Sequence[str], aside: Mapping[str, str]) -> tuple[Mask, set[int], Mask]:
    """The arrows of a graph that this one allows, its selected nodes, and its open edges among `names` (p, p).

    `names` come first. A bidirected edge gains a hidden parent, and in a PAG one with two tails a selected child.
    """
    place = {name: k for k, name in enumerate(dict.fromkeys([*names, *(node.id for node in graph.nodes)]))}
    selected = {place[node.id] for node in graph.nodes if node.extra.get("selected") and node.id not in names}
    selected |= {k for name, k in place.items() if aside.get(name) == "constant"}  # As good as conditioned on.
    through = ("<->", "---") if graph.kind == "pag" else ("<->",)
    size = len(place) + sum(edge.type in through for edge in graph.edges)
    arrows, undirected, is_open = np.zeros((3, size, size), dtype=bool)
    spare = iter(range(len(place), size))
    for edge in graph.edges:
        a, b = place[edge.source], place[edge.target]
        if edge.type == "<->":
            arrows[next(spare), [a, b]] = True
        elif edge.type in through:
            selected.add(child := next(spare))
            arrows[[a, b], child] = True
        else:
            (undirected if edge.type in ("---", "o-o") else arrows)[a, b] = a != b
            is_open[a, b] = is_open[b, a] = edge.type != "-->"
    arrows |= extension(MixedGraph.from_pdag(arrows, undirected)) & (undirected | undirected.T)
    return arrows, selected, is_open[: len(names), : len(names)]


def _variants(implication: Implication, neighbours: Sequence[set[int]], most_given: int) -> Iterator[Implication]:
    """With each set of the open neighbours of its ends moved into or out of the given set, the smallest first."""
    x, y, given = implication
    near = sorted(neighbours[x] | neighbours[y])
    moved = chain.from_iterable(combinations(near, count) for count in range(len(near) + 1))
    sets = (given.symmetric_difference(some) for some in islice(moved, OPEN_EDGE_SETS))
    return (Implication(x, y, each) for each in sets if len(each) <= most_given)


def _p_values(test: IndependenceTest, implied: Sequence[Implication]) -> Floats:
    pairs = np.array([(each.x, each.y) for each in implied], dtype=np.intp).reshape(-1, 2)
    return p_values_given(test, pairs, padded([each.given for each in implied]))


def _notes(graph: Graph, columns: list[str], tested: int, failed: int) -> Iterator[Note]:
    unmarked = (node for node in graph.nodes if node.role != "latent" and not node.extra.get("selected"))
    if absent := [node.id for node in unmarked if node.id not in columns]:
        free = set(columns).difference(node.id for node in graph.nodes)
        close = [match for name in absent for match in get_close_matches(name, sorted(free), n=1, cutoff=0.8)]
        text = f"The data has no column {listed(absent)}, so that was taken as hidden."
        yield Note("hidden-nodes", f"{text} Did you mean {listed(close)}?" if close else text, absent)
    if not tested:
        yield Note("untestable", "The graph implies no independence that these rows can test, so it fits any data.")
    if failed > CONFIRMED_VIOLATIONS:
        yield Note("violations-cut", f"{failed:,} implications fail. Only the clearest are listed.")
