"""What the form of the mechanisms says of a table: the directions of an estimate's edges."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Indices
from causalcli.commands.shared.estimate import Estimate
from causalcli.errors import Note, listed_pairs
from causalcli.graph.equivalence import Pdag, extension, guess_the_rest
from causalcli.graph.mixed import SURE, pairs_in
from causalcli.methods.functional.direction import (
    ADDITIVE,
    LINEAR,
    NO_EVIDENCE,
    UNFITTED,
    DirectionResult,
    EdgeTest,
    direction_tests_of_open_edges,
)
from causalcli.prepare.prepared import Prepared
from causalcli.results import Graph
from causalcli.search.confidence import diluted
from causalcli.stats.dataset import Dataset
from causalcli.table import complete_rows_of

MOST_COUNTED = 20
VERDICT_LOG_ODDS = 1.4
"""The least that a test counts for once it has decided: just enough for an arrow."""
SEARCH_LOG_ODDS = 0.1
"""The log-odds that a guess grants the search's own choice, so that it settles what nothing else does."""


def with_directions(prepared: Prepared, estimate: Estimate, method: str) -> Estimate:
    """The estimate with a direction test of each undirected edge."""
    graph = estimate.graph
    dag = extension(graph) if estimate.favoured is None else estimate.favoured > 0
    directions = direction_tests_of_open_edges(graph, dag, _edge_test(prepared.data, method))
    unfitted = sorted(edge for edge, result in directions.items() if result is UNFITTED)
    if method != "auto" and unfitted:
        text = (
            f"--method {method} has no model for these links of a category, and did not judge their direction: "
            f"{listed_pairs(unfitted, prepared.names)}. If its values have an order, give it with --levels."
        )
        columns = dict.fromkeys(prepared.names[end] for edge in unfitted for end in edge)
        estimate = replace(estimate, warnings=(*estimate.warnings, Note("unfitted", text, columns, method=method)))
    return replace(estimate, directions=directions)


def with_verdicts(prepared: Prepared, estimate: Estimate) -> Estimate:
    """The estimate with the arrows that its direction tests make sure enough.

    Additive noise seldom fits by accident. A wider class can absorb a hidden cause or a wrong parent and look very
    sure, so the table's trust bounds what it adds.
    """
    graph, before = estimate.graph, estimate.graph.arrows
    for edge, found in estimate.directions.items():
        if found.verdict in ("forward", "backward"):
            tail, head = edge if found.verdict == "forward" else edge[::-1]
            share = 1.0 if found.model in (LINEAR, ADDITIVE) else graph.trust
            log_odds = float(diluted(max(abs(found.log_odds), VERDICT_LOG_ODDS), share))
            graph.support.setdefault((tail, head), {})[found.model] = log_odds
            if before[head, tail] and log_odds >= SURE:
                graph.overruled.add(edge)
    Pdag(graph, prepared.constraints).close(together=False)
    return replace(estimate, kind="mpdag") if (graph.arrows != before).any() else estimate


def with_guesses(prepared: Prepared, estimate: Estimate) -> Estimate:
    """The estimate as one DAG."""
    graph = estimate.graph
    for edge, found in estimate.directions.items():
        support = graph.support.setdefault(edge if found.log_odds >= 0 else edge[::-1], {})
        support.setdefault(found.model, float(diluted(abs(found.log_odds), graph.trust)))
    favoured = [] if estimate.favoured is None else pairs_in(estimate.favoured > 0)
    guess_the_rest(graph, dict.fromkeys(favoured, SEARCH_LOG_ODDS), prepared.constraints)
    return replace(estimate, kind="dag")


def with_circles_resolved(prepared: Prepared, estimate: Estimate) -> Estimate:
    """The PAG with the marks that non-Gaussian noise decides."""
    data = prepared.data
    if len(data.numbers) < data.size or data.linear_gaussian:
        return estimate
    from causalcli.methods.functional.confounding import refine_pag

    rows = complete_rows_of(independent_rows(data))
    return replace(estimate, graph=refine_pag(estimate.graph, rows, prepared.constraints))


def picture_of_pair(prepared: Prepared, graph: Graph, method: str, rng: Generator) -> object:
    """Both fits of a two-column table, under the verdict that the graph reports."""
    from causalcli.commands.orient.plot import pair_picture

    first, second = prepared.as_filed
    rows = complete_rows_of(prepared.data.raw)[:, [prepared.names.index(first), prepared.names.index(second)]]
    return pair_picture(rows, (first, second), next(iter(graph.edges), None), method, rng)


def independent_rows(data: Dataset) -> Floats:
    """The sample, or as much of it as counts as independent rows."""
    return data.sample[: data.independent_table().rows]


def _edge_test(data: Dataset, method: str) -> EdgeTest:
    if method == "auto" and data.size > 2 and data.linear_gaussian:
        return lambda a, b, parents: NO_EVIDENCE
    from causalcli.methods.functional.discrete import discrete_anm
    from causalcli.methods.functional.pair_rule import direction_test

    # A lone pair is judged as it stands, as were the real pairs, many of them series, that calibrate the rule.
    rows, layout = data.raw if data.size == 2 else independent_rows(data), data.coding.layout
    categories = set(range(data.size)).difference(data.numbers)

    def test(a: int, b: int, parents: list[int]) -> DirectionResult:
        one_hot = [k for parent in parents if parent in categories for k in layout.features[parent]]
        numbers = [a, b, *(parent for parent in parents if parent not in categories)]
        values = complete_rows_of(np.hstack([rows[:, numbers], data.straight.features[: len(rows), one_hot]]))
        if method == "anm" and not parents and all(_few_integers(data, k) for k in (a, b)):
            return discrete_anm(_integers(data, a, values[:, 0]), _integers(data, b, values[:, 1]), (True, True))
        if categories.isdisjoint((a, b)):
            return direction_test(values[:, 0], values[:, 1], values[:, 2:], method)
        if categories.issuperset((a, b)) and not parents and method in ("auto", "anm"):
            return discrete_anm(*values.astype(np.intp).T)
        return UNFITTED

    return test


def _few_integers(data: Dataset, k: int) -> bool:
    """Whether a column counts something, over so short a range that its noise is no smooth density."""
    column = data.table.columns[k]
    if column.kind == "category":
        return not column.declared and all(level.removeprefix("-").isdecimal() for level in column.levels)
    values = complete_rows_of(data.sample[:, [k]])
    return bool((values == values.round()).all() and np.ptp(values) < MOST_COUNTED)


def _integers(data: Dataset, k: int, values: Floats) -> Indices:
    column, codes = data.table.columns[k], values.astype(np.intp)
    return np.array(column.levels).astype(np.intp)[codes] if column.kind == "category" else codes
