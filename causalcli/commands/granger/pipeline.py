"""`granger`: what drives what in a time series, and after how many steps."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.commands.granger import GrangerOptions
from causalcli.commands.granger.graph import estimate_of, with_changes
from causalcli.commands.granger.prepared import PreparedSeries, prepare
from causalcli.commands.shared.estimate import to_graph
from causalcli.limits import BATCH_CELLS
from causalcli.methods.temporal.links import Dynamics, textbook
from causalcli.methods.temporal.pcmci import pcmci
from causalcli.methods.temporal.search import Search, nonlinear_causes, refuse_lags
from causalcli.prepare.series import series_of
from causalcli.results import Graph
from causalcli.stats.diagnostics import standardized
from causalcli.stats.independence import FisherZ
from causalcli.stats.interfaces import IndependenceTest
from causalcli.stats.time.series import Series
from causalcli.stats.time.var import choose_lags, lag_products
from causalcli.table import Table


def granger(table: Table, options: GrangerOptions, rng: Generator) -> Graph:
    options = options.resolved("pcmci")
    options.check_method()
    prepared = prepare(series_of(table, options, categories=options.method == "pcmci"), options)
    dynamics = _dynamics(prepared, options, rng)
    estimate = estimate_of(prepared, dynamics, options)
    graph = to_graph("granger", prepared.whole, estimate)
    return graph if options.context is None else with_changes(graph, prepared, dynamics, table, options.context)


def _dynamics(prepared: PreparedSeries, options: GrangerOptions, rng: Generator) -> Dynamics:
    """Every method takes its effects within a step from the default search."""
    series, method = prepared.series, options.method
    search = Search(series, prepared.deterministic, prepared.rules, options.alpha)
    lags = options.lags or (choose_lags(series) if method == "var" else search.order())
    model = search.model(lags, options.within_steps) if method == "auto" or options.within_steps else None
    within = model.within_steps(prepared.constraints, rng) if model and options.within_steps else None
    arrows = within.graph.arrows if within else np.zeros((series.size, series.size), dtype=bool)
    if method == "auto" and model:
        dynamics = (model.given(within) if within else model).dynamics()
    elif method == "var":
        dynamics = textbook(series, lags, prepared.rules, options.level, arrows)
    else:
        dynamics = _pcmci(prepared, options, lags, arrows, rng)
    if not within:
        return dynamics
    open_links = [link for link in within.links if within.graph.undirected[link.source, link.target]]
    return replace(dynamics, links=[*dynamics.links, *open_links], within=within.graph)


def _pcmci(prepared: PreparedSeries, options: GrangerOptions, lags: int, within: Mask, rng: Generator) -> Dynamics:
    """With a test that suits the columns."""
    series, name = prepared.series, options.test
    refuse_lags(series, lags, reach=2)
    labelled = np.array([column.kind == "category" for column in series.columns])
    if name == "auto":
        name = "chisq" if labelled.all() else "mixed" if labelled.any() else "fisherz"
    if name not in ("chisq", "gsq"):
        series = series.holding(np.where(labelled, series.values, prepared.deterministic.removed(series.values)))

    def fit(name: str) -> Dynamics:
        test = _unrolled_test(name, series, 2 * lags, rng)
        found = pcmci(series, lags, test, prepared.rules, options.level, options.depth, within)
        return replace(found, metadata={**found.metadata, "test": name})

    dynamics = fit(name)
    bends = options.test == "auto" and name == "fisherz" and nonlinear_causes(series, lags, dynamics.residuals).any()
    return fit("mixed") if bends else dynamics


def _unrolled_test(name: str, series: Series, lags: int, rng: Generator) -> IndependenceTest:
    """The test that `--test` names, on a table with a column for each series at each lag."""
    rows = series.rows(lags)
    has_labels = any(column.kind == "category" for column in series.columns)
    if name == "fisherz" and not has_labels and not np.isnan(series.values).any():
        products = lag_products(standardized(series.values).values, rows, lags)[0]
        scales = np.sqrt(products.diagonal() + 1e-12)
        return FisherZ(products / scales / scales[:, None], len(rows) - series.unit_count + 1)
    from causalcli.commands.shared.structure import build_test

    columns = tuple(
        replace(c, name=f"{c.name}[t-{lag}]" if lag else c.name) for lag in range(lags + 1) for c in series.columns
    )

    def batches() -> Iterator[Floats]:
        for part in np.array_split(rows, len(rows) * len(columns) // BATCH_CELLS + 1):
            yield series.lagged(lags, part).reshape(len(part), -1)

    return build_test(name, Table(columns, len(rows), batches), rng)
