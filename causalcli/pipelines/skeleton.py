"""`skeleton`: which variables are directly linked."""

from dataclasses import replace

from numpy.random import Generator

from causalcli.pipelines.finding import described
from causalcli.pipelines.structure import by_order, by_pc
from causalcli.pipelines.study import prepare
from causalcli.results import Graph
from causalcli.settings import Settings
from causalcli.table import Table

METHODS = {
    "auto": (by_order, ("alpha", "knowledge")),
    "order": (by_order, ("alpha", "knowledge")),
    "pc": (by_pc, ("alpha", "knowledge", "depth", "test")),
}
"""Each with the options that it can use."""


def skeleton(table: Table, settings: Settings, rng: Generator) -> Graph:
    if settings.context is not None:
        from causalcli.pipelines.context import with_context

        return with_context("skeleton", table, settings, rng)
    settings = settings.resolved()
    search, options = settings.method_among(METHODS)
    settings.allow_only(*options)
    study = prepare(table, settings)
    finding = search(study, settings, rng)
    finding.graph.conflicts.clear()
    return described("skeleton", study, replace(finding, kind="skeleton"))
