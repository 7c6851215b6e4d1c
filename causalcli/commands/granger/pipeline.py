"""`granger`: what drives what in a time series, and after how many steps."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.commands.granger import GrangerOptions
from causalcli.commands.granger.graph import described
from causalcli.commands.granger.study import Found, TimeStudy, prepare
from causalcli.methods.temporal.auto import Search, bending_series, refuse_lags
from causalcli.methods.temporal.links import Dynamics
from causalcli.methods.temporal.pcmci import pcmci
from causalcli.prepare import series
from causalcli.results import Graph
from causalcli.spill import BATCH_CELLS
from causalcli.stats.diagnostics import standardized
from causalcli.stats.independence import FisherZ
from causalcli.stats.interfaces import IndependenceTest
from causalcli.stats.time.series import Series
from causalcli.stats.time.var import choose_lags, lag_products
from causalcli.table import Table

Method = Callable[[TimeStudy, GrangerOptions, Generator], Found]

Fit = Callable[[Mask | None], Dynamics]


def granger(table: Table, options: GrangerOptions, rng: Generator) -> Graph:
    options = options.resolved("pcmci")
    options.check_method()
    study = prepare(series.series_of(table, options, categories=options.method == "pcmci"), options)
    found = METHODS[options.method](study, options, rng)
    graph = described(study, found, options)
    if options.context is None:
        return graph
    from causalcli.commands.granger.graph import with_changes

    return with_changes(graph, study, found.dynamics, table, options.context)


def _sparse(study: TimeStudy, options: GrangerOptions, rng: Generator) -> Found:
    search = Search(study.series, study.deterministic, study.rules, options.alpha, options.instantaneous).rescaled()
    model = search.model(options.lags or search.order())
    if not options.instantaneous:
        return Found(model.dynamics())
    from causalcli.commands.granger.instantaneous import with_same_step

    return with_same_step(model.dynamics, model.innovations(rng), study, options.alpha, rng, model.sparse.selection)


def _var(study: TimeStudy, options: GrangerOptions, rng: Generator) -> Found:
    from causalcli.methods.temporal.links import textbook

    fit = partial(textbook, study.series, options.lags or choose_lags(study.series), study.rules, options.level)
    if not options.instantaneous:
        return Found(fit())
    from causalcli.commands.granger.instantaneous import with_same_step

    return with_same_step(fit, fit().residuals, study, options.alpha, rng)


def _pcmci(study: TimeStudy, options: GrangerOptions, rng: Generator) -> Found:

    fit, dynamics = with_suitable_test(study, options, rng)
    if not options.instantaneous:
        return Found(dynamics)
    from causalcli.commands.granger.instantaneous import with_same_step

    return with_same_step(fit, dynamics.residuals, study, options.alpha, rng)


METHODS: dict[str, Method] = {"auto": _sparse, "var": _var, "pcmci": _pcmci}


def with_suitable_test(study: TimeStudy, options: GrangerOptions, rng: Generator) -> tuple[Fit, Dynamics]:
    """PCMCI as a function of the effects within a step, and what it finds with none."""
    series, name = study.series, options.test
    lags = options.lags or Search(series, study.deterministic, study.rules).order()
    refuse_lags(series, lags, reach=2)
    labelled = np.array([column.kind == "category" for column in series.columns])
    if name == "auto":
        name = "chisq" if labelled.all() else "mixed" if labelled.any() else "fisherz"
    if name not in ("chisq", "gsq"):
        series = series.holding(np.where(labelled, series.values, study.deterministic.removed(series.values)))

    def fit(same_step: Mask | None = None) -> Dynamics:
        found = pcmci(series, lags, test, study.rules, options.level, options.depth, same_step)
        return replace(found, told={**found.told, "test": name})

    test = _unrolled_test(name, series, 2 * lags, rng)
    dynamics = fit()
    if options.test == "auto" and name == "fisherz" and bending_series(series, lags, dynamics.residuals).any():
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
