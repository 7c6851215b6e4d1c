"""`granger`: what drives what in a time series, and after how many steps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Mask
from causalcli.methods.temporal.auto import Search, bending_series, refuse_lags
from causalcli.methods.temporal.links import Dynamics
from causalcli.pipelines import timeline
from causalcli.pipelines.lagged.graph import described
from causalcli.pipelines.lagged.study import Found, TimeStudy, prepare
from causalcli.results import Graph
from causalcli.settings import Settings
from causalcli.stats.fisherz import FisherZ
from causalcli.stats.interfaces import IndependenceTest
from causalcli.stats.series import Series, standardized
from causalcli.stats.var import choose_lags, lag_products
from causalcli.table import Table

Method = Callable[[TimeStudy, Settings, Generator], Found]

OPTIONS = (
    *timeline.OPTIONS,
    "alpha",
    "knowledge",
    "context",
    "lags",
    "instantaneous",
    "difference",
    "unrolled",
    "plot",
)


def granger(table: Table, settings: Settings, rng: Generator) -> Graph:
    if settings.method == "auto" and (settings.test != "auto" or settings.depth is not None):
        settings = replace(settings, method="pcmci")
    method, options = settings.method_among(METHODS)
    settings.allow_only(*OPTIONS, *options)
    study = prepare(timeline.series_of(table, settings, categories=settings.method == "pcmci"), settings)
    found = method(study, settings, rng)
    graph = described(study, found, settings)
    if settings.context is None:
        return graph
    from causalcli.pipelines.lagged.changing import with_changes

    return with_changes(graph, study, found.dynamics, table, settings.context)


def _sparse(study: TimeStudy, settings: Settings, rng: Generator) -> Found:
    search = Search(study.series, study.baseline, study.rules, settings.alpha, settings.instantaneous).rescaled()
    model = search.model(settings.lags or search.order())
    if not settings.instantaneous:
        return Found(model.dynamics(), {"method": "sparse"})
    from causalcli.pipelines.lagged.same_step import same_step

    residuals = model.factor.restored(model.innovations(), rng) if model.factor else model.innovations()
    within = same_step(residuals, study, settings.alpha, rng, model.sparse.selection)
    return Found(within.dynamics(model.dynamics, study.rules.required), {"method": "sparse"}, within)


def _var(study: TimeStudy, settings: Settings, rng: Generator) -> Found:
    from causalcli.methods.temporal.textbook import textbook

    lags = settings.lags or choose_lags(study.series)
    dynamics, within = textbook(study.series, lags, study.rules, settings.level), None
    if settings.instantaneous:
        from causalcli.pipelines.lagged.same_step import same_step

        within = same_step(dynamics.residuals, study, settings.alpha, rng)
        dynamics = within.dynamics(
            lambda causes: textbook(study.series, lags, study.rules._replace(same_step=causes), settings.level, True),
            study.rules.required,
        )
    return Found(dynamics, {"method": "var"}, within)


def _pcmci(study: TimeStudy, settings: Settings, rng: Generator) -> Found:
    from causalcli.methods.temporal.pcmci import pcmci

    series = study.series
    lags = settings.lags or Search(series, study.baseline, study.rules).order()
    refuse_lags(series, lags, reach=2)
    labelled = np.array([column.kind == "category" for column in series.columns])
    name = settings.test
    if name == "auto":
        name = "chisq" if labelled.all() else "mixed" if labelled.any() else "fisherz"
    if name not in ("chisq", "gsq"):
        series = series.holding(np.where(labelled, series.values, study.baseline.removed(series.values)))

    def run(test: IndependenceTest, within: Mask | None = None) -> Dynamics:
        rules = study.rules if within is None else study.rules._replace(same_step=within)
        return pcmci(series, lags, test, rules, settings.level, settings.depth, likeliest=within is not None)

    dynamics, within = run(test := _unrolled_test(name, series, 2 * lags, rng)), None
    if settings.test == "auto" and name == "fisherz" and bending_series(series, lags, dynamics.residuals).any():
        dynamics = run(test := _unrolled_test(name := "mixed", series, 2 * lags, rng))
    if settings.instantaneous:
        from causalcli.pipelines.lagged.same_step import same_step

        within = same_step(dynamics.residuals, study, settings.alpha, rng)
        dynamics = within.dynamics(partial(run, test), study.rules.required)
    depth = {} if settings.depth is None else {"depth": settings.depth}
    return Found(dynamics, {"method": "pcmci", "test": name, **depth}, within)


def _unrolled_test(name: str, series: Series, lags: int, rng: Generator) -> IndependenceTest:
    """The test that `--test` names, on a table with a column for each series at each lag."""
    rows = series.rows(lags)
    has_labels = any(column.kind == "category" for column in series.columns)
    if name == "fisherz" and not has_labels and not np.isnan(series.values).any():
        products = lag_products(standardized(series.values)[0], rows, lags)[0]
        scales = np.sqrt(products.diagonal() + 1e-12)
        return FisherZ(products / scales / scales[:, None], len(rows) - series.unit_count + 1)
    from causalcli.pipelines.choice import build_test

    columns = [
        replace(c, name=f"{c.name}[t-{lag}]" if lag else c.name) for lag in range(lags + 1) for c in series.columns
    ]
    return build_test(name, Table.of(series.lagged(lags, rows).reshape(len(rows), -1), columns), rng)


METHODS: dict[str, tuple[Method, tuple[str, ...]]] = {
    "auto": (_sparse, ()),
    "var": (_var, ()),
    "pcmci": (_pcmci, ("test", "depth")),
}
"""Each with the options that it can use beyond those that all can."""
