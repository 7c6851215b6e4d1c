"""Adds to a finding what the form of the mechanisms says."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Indices
from causalcli.commands.orient.results import PairPicture
from causalcli.commands.shared.estimate import Finding
from causalcli.errors import listed_pairs
from causalcli.graph.equivalence import extension
from causalcli.methods.functional.direction import (
    NO_EVIDENCE,
    UNFITTED,
    DirectionResult,
    EdgeTest,
    direction_tests_of_open_edges,
    follow_verdicts,
    guess_the_rest,
)
from causalcli.prepare.prepared import Study
from causalcli.results import Edge, Graph
from causalcli.stats.dataset import Dataset
from causalcli.table import complete_rows_of

MOST_COUNTED = 20
SEARCH_LOG_ODDS = 0.1
"""The log-odds that a guess grants the search's own choice, so that it settles what nothing else does."""


def judged(study: Study, finding: Finding, method: str, rng: Generator) -> Finding:
    """The finding with a judgement of each undirected edge."""
    graph = finding.graph
    dag = extension(graph) if finding.favoured is None else finding.favoured > 0
    directions = direction_tests_of_open_edges(graph, dag, _judge(study.data, method, rng))
    unfitted = sorted(edge for edge, direction_result in directions.items() if direction_result is UNFITTED)
    if method != "auto" and unfitted:
        warning = (
            f"--method {method} has no model for these links of a category, and did not judge their direction: "
            f"{listed_pairs(unfitted, study.names)}. If its values have an order, give it with --levels."
        )
        finding = replace(finding, warnings=(*finding.warnings, warning))
    return replace(finding, directions=directions)


def with_verdicts(study: Study, finding: Finding) -> Finding:
    """The finding with the arrows that its judgements decide."""
    before = finding.graph.arrows
    follow_verdicts(finding.graph, finding.directions, study.constraints)
    return replace(finding, kind="mpdag") if (finding.graph.arrows != before).any() else finding


def with_guesses(study: Study, finding: Finding) -> Finding:
    """The finding as one DAG."""
    favoured = np.zeros(finding.graph.marks.shape) if finding.favoured is None else finding.favoured
    leanings = {edge: found.log_odds + SEARCH_LOG_ODDS * favoured[edge] for edge, found in finding.directions.items()}
    guess_the_rest(finding.graph, leanings, study.constraints)
    return replace(finding, kind="dag")


def with_circles_resolved(study: Study, finding: Finding) -> Finding:
    data = study.data
    if len(data.numbers) < data.size or data.linear_gaussian:
        return finding
    from causalcli.methods.functional.confounding import refine_pag

    rows = complete_rows_of(independent_rows(data))
    return replace(finding, graph=refine_pag(finding.graph, rows, study.constraints))


def picture_of_pair(study: Study, graph: Graph, method: str, rng: Generator) -> PairPicture:
    """Both fits of a two-column table, under the verdict that the graph reports."""
    from causalcli.methods.functional.direction_tests import pair_picture

    first, second = study.as_filed
    a, b = complete_rows_of(independent_rows(study.data))[:, [study.names.index(first), study.names.index(second)]].T
    edge = graph.edges[0] if graph.edges else Edge(first, second, "---")
    reported = DirectionResult(edge.verdict or "both", 0.0, edge.oriented_by or method)
    reported = reported if edge.source == first else reported.mirrored()
    return replace(pair_picture(a, b, (first, second), method, rng, reported), confidence=edge.confidence or 0.5)


def independent_rows(data: Dataset) -> Floats:
    """The sample, or as much of it as counts as independent rows."""
    return data.sample[: data.independent_table().rows]


def _judge(data: Dataset, method: str, rng: Generator) -> EdgeTest:
    if method == "auto" and data.size > 2 and data.linear_gaussian:
        return lambda a, b, parents: NO_EVIDENCE
    from causalcli.methods.functional.direction_tests import DIRECTION_TESTS
    from causalcli.methods.functional.discrete_anm import discrete_anm

    rows, layout = independent_rows(data), data.coding.layout
    categories = set(range(data.size)).difference(data.numbers)

    def judge(a: int, b: int, parents: list[int]) -> DirectionResult:
        one_hot = [k for parent in parents if parent in categories for k in layout.features[parent]]
        numbers = [a, b, *(parent for parent in parents if parent not in categories)]
        values = complete_rows_of(np.hstack([rows[:, numbers], data.straight.features[: len(rows), one_hot]]))
        if method == "anm" and not parents and all(_few_integers(data, k) for k in (a, b)):
            return discrete_anm(_integers(data, a, values[:, 0]), _integers(data, b, values[:, 1]), (True, True))
        if categories.isdisjoint((a, b)):
            return DIRECTION_TESTS[method](values[:, 0], values[:, 1], values[:, 2:], values[:, :0], rng)
        if categories.issuperset((a, b)) and not parents and method in ("auto", "anm"):
            return discrete_anm(*values.astype(np.intp).T)
        return UNFITTED

    return judge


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
