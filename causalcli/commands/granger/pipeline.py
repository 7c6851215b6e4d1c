"""`granger`: what drives what in a time series, and after how many steps."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.commands.granger import GrangerOptions
from causalcli.commands.granger.graph import estimate_of, with_changes
from causalcli.commands.granger.prepared import PreparedSeries, prepare
from causalcli.commands.shared.estimate import to_graph
from causalcli.limits.io import BATCH_CELLS
from causalcli.methods.temporal.auto import SparseSearch, nonlinear_causes, refuse_lags
from causalcli.methods.temporal.links import Dynamics, textbook
from causalcli.methods.temporal.pcmci import pcmci
from causalcli.prepare.series import series_of
from causalcli.results import Graph
from causalcli.stats.diagnostics import standardized
from causalcli.stats.independence import FisherZ
from causalcli.stats.interfaces import IndependenceTest
from causalcli.stats.time.series import Series
from causalcli.stats.time.var import choose_lags, lag_products
from causalcli.table import Table

Fit = Callable[[Mask | None], Dynamics]
"""A method, as a function of the effects within a step."""


def granger(table: Table, options: GrangerOptions, rng: Generator) -> Graph:
    options = options.resolved("pcmci")
    options.check_method()
    prepared = prepare(series_of(table, options, categories=options.method == "pcmci"), options)
    dynamics = _dynamics(prepared, options, rng)
    estimate = estimate_of(prepared, dynamics, options)
    graph = to_graph("granger", prepared.whole, estimate)
    return graph if options.context is None else with_changes(graph, prepared, dynamics, table, options.context)


def _dynamics(prepared: PreparedSeries, options: GrangerOptions, rng: Generator) -> Dynamics:
    series, rules, selection = prepared.series, prepared.rules, None
    if options.method == "auto":
        search = SparseSearch(series, prepared.deterministic, rules, options.alpha, options.instantaneous).rescaled()
        model = search.model(options.lags or search.order())
        if not options.instantaneous:
            return model.dynamics()
        fit: Fit = model.dynamics
        residuals, selection = model.innovations(rng), model.sparse.selection
    else:
        fit, lagged = (_textbook if options.method == "var" else _pcmci)(prepared, options, rng)
        if not options.instantaneous:
            return lagged
        residuals = lagged.residuals
    from causalcli.commands.granger.instantaneous import with_same_step

    return with_same_step(fit, residuals, prepared, options.alpha, rng, selection)


def _textbook(prepared: PreparedSeries, options: GrangerOptions, rng: Generator) -> tuple[Fit, Dynamics]:
    lags = options.lags or choose_lags(prepared.series)
    fit = partial(textbook, prepared.series, lags, prepared.rules, options.level)
    return fit, fit()


def _pcmci(prepared: PreparedSeries, options: GrangerOptions, rng: Generator) -> tuple[Fit, Dynamics]:
    """PCMCI with a test that suits the columns, and what it finds with no effects within a step."""
    series, name = prepared.series, options.test
    lags = options.lags or SparseSearch(series, prepared.deterministic, prepared.rules).order()
    refuse_lags(series, lags, reach=2)
    labelled = np.array([column.kind == "category" for column in series.columns])
    if name == "auto":
        name = "chisq" if labelled.all() else "mixed" if labelled.any() else "fisherz"
    if name not in ("chisq", "gsq"):
        series = series.holding(np.where(labelled, series.values, prepared.deterministic.removed(series.values)))

    def fit(same_step: Mask | None = None) -> Dynamics:
        found = pcmci(series, lags, test, prepared.rules, options.level, options.depth, same_step)
        return replace(found, metadata={**found.metadata, "test": name})

    test = _unrolled_test(name, series, 2 * lags, rng)
    dynamics = fit()
    if options.test == "auto" and name == "fisherz" and nonlinear_causes(series, lags, dynamics.residuals).any():
        name, test = "mixed", _unrolled_test("mixed", series, 2 * lags, rng)
        dynamics = fit()
    return fit, dynamics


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
