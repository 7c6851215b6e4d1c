"""`effect`: what setting one column does to another, or why that cannot be known."""

from dataclasses import replace

from numpy.random import Generator

from causalcli.errors import InputError, listed, suggestion
from causalcli.prepare.screening import screen, variables
from causalcli.reports.effect import Effect
from causalcli.results import Graph
from causalcli.settings import Settings
from causalcli.table import Table

_FINDING = ("alpha", "knowledge", "latent", "context")
"""The options that serve the search for a graph."""
_OTHER_MODELS = {
    "subsample": "steps finer than the data's",
    "confounded-var": "series with hidden drivers",
    "measurement-error": "variables without their errors of measurement",
    "rank-factor": "factors that are no columns",
}
"""Commands whose graphs are not about the columns as they were measured."""


def effect(table: Table, settings: Settings, rng: Generator) -> Effect:
    _refuse_options(settings)
    if not settings.long:
        _refuse_unknown(settings, table.names, "The data")
    settings = settings if settings.graph or settings.keys or settings.latent else _in_time(table, settings)
    graph = settings.graph or _found(table, settings, rng)
    _refuse_graph(graph, settings)
    if graph.kind == "lagged" or any(edge.lag for edge in graph.edges):
        from causalcli.commands.effect.lagged import lagged_effect

        result = lagged_effect(table, graph, settings)
    else:
        from causalcli.commands.effect.static import static_effect

        result = static_effect(table, graph, settings)
    if settings.graph is not None:
        return result
    reason = f"The graph was found by `causalcli {graph.command}` and taken as true, though it may miss weak links."
    return replace(
        result,
        settings={**result.settings, "found_by": graph.command, "reason": reason},
        warnings=tuple(dict.fromkeys((*graph.warnings, *result.warnings))),
    )


def _refuse_options(settings: Settings) -> None:
    if not (settings.cause and settings.outcome):
        raise InputError("Name the column to be set with --cause, and the one to be watched with --outcome.")
    if settings.cause == settings.outcome:
        raise InputError(f"--cause and --outcome are both {settings.cause!r}. Name two different columns.")
    if named := sorted({settings.cause, settings.outcome} & {*settings.keys, *(settings.long or ())}):
        raise InputError(
            f"{listed(named)} cannot be both a part of the question and --time, --panel, --long or --context."
        )
    if settings.graph is not None and (idle := [name for name in _FINDING if getattr(settings, name)]):
        raise InputError(f"--{idle[0]} is for finding the graph, which --graph has given. Leave one of them out.")


def _in_time(table: Table, settings: Settings) -> Settings:
    """With the column of times, if the cause or the outcome is a series. A graph without lags would mislead."""
    screened = screen(table)
    if not screened.names_of("time"):
        return settings
    from causalcli.commands.inspect.rows import as_series

    return as_series(table, variables(screened).names, settings) or settings


def _found(table: Table, settings: Settings, rng: Generator) -> Graph:
    table = table.requesting((settings.cause, settings.outcome))
    searching = replace(settings, cause=None, outcome=None, plot=False)
    if not (settings.time or settings.panel or settings.long):
        from causalcli.commands.orient.pipeline import orient

        return orient(table, searching, rng)
    if settings.latent:
        raise InputError("--latent cannot go with a time series. Leave it out, or see `causalcli confounded-var`.")
    from causalcli.commands.granger.pipeline import granger

    return granger(table, replace(searching, instantaneous=True), rng)


def _refuse_graph(graph: Graph, settings: Settings) -> None:
    if graph.command in _OTHER_MODELS:
        raise InputError(
            f"A graph from `causalcli {graph.command}` is about {_OTHER_MODELS[graph.command]}, so a regression on "
            "the columns would be wrong. Read the effects from that graph's own weights."
        )
    if graph.model.get("selected") is True:
        raise InputError(
            "The graph says that the sample was selected, so a regression would be wrong. "
            "Read the effect from that graph's model.curve."
        )
    nodes = [node.id for node in graph.nodes]
    if settings.graph is None and (aside := [name for name in (settings.cause, settings.outcome) if name not in nodes]):
        told = " ".join(warning for warning in graph.warnings if repr(aside[0]) in warning)
        raise InputError(f"The search for the graph could not use {aside[0]!r}. {told} Choose other columns.")
    _refuse_unknown(settings, nodes, "The graph")


def _refuse_unknown(settings: Settings, names: list[str], where: str) -> None:
    for flag, name in (("--cause", settings.cause), ("--outcome", settings.outcome)):
        if name is not None and name not in names:
            raise InputError(f"{where} has no {name!r} for {flag}. {suggestion(name, names)}")
