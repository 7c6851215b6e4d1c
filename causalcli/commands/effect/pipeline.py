"""`effect`: what setting one column does to another, or why that cannot be known."""

from dataclasses import replace

from numpy.random import Generator

import causalcli
from causalcli.commands.effect import EffectOptions
from causalcli.commands.effect.results import Effect
from causalcli.commands.granger import GrangerOptions
from causalcli.commands.orient import OrientOptions
from causalcli.errors import InputError, Note, listed, suggestion
from causalcli.prepare.screening import Screened
from causalcli.results import Graph
from causalcli.table import Table

_SEARCH_OPTIONS = ("alpha", "knowledge", "latent", "context")


def effect(table: Table, options: EffectOptions, rng: Generator) -> Effect:
    _refuse_options(options)
    if not options.long:
        _refuse_unknown(options, table.names, "The data")
    options = options if options.graph or options.keys or options.latent else _in_time(table, options)
    graph = options.graph or _found(table, options, rng)
    _refuse_graph(graph, options)
    if graph.kind == "lagged" or any(edge.lag for edge in graph.edges):
        from causalcli.commands.effect.lagged import lagged_effect

        result, picture = lagged_effect(table, graph, options)
    else:
        from causalcli.commands.effect.static import static_effect

        result, picture = static_effect(table, graph, options)
    if options.graph is None:
        text = f"The graph was found by `causalcli {graph.command}` and taken as true, though it may miss weak links."
        settings = {**result.settings, "found_by": graph.command, "reason": Note("graph-found", text)}
        result = replace(result, settings=settings, warnings=tuple(dict.fromkeys((*graph.warnings, *result.warnings))))
    return replace(result, picture=replace(picture, effect=result)) if options.plot else result


def _refuse_options(options: EffectOptions) -> None:
    if len(set(options.question)) == 1:
        raise InputError(f"--cause and --outcome are both {options.cause!r}. Name two different columns.")
    if named := sorted({*options.question} & {*options.keys, *(options.long or ())}):
        raise InputError(
            f"{listed(named)} cannot be both a part of the question and --time, --panel, --long or --context."
        )
    if options.graph is not None and (idle := [name for name in _SEARCH_OPTIONS if getattr(options, name)]):
        raise InputError(f"--{idle[0]} is for finding the graph, which --graph has given. Leave one of them out.")


def _in_time(table: Table, options: EffectOptions) -> EffectOptions:
    """With the column of times, if the cause or the outcome is a series. A graph without lags would mislead."""
    screened = Screened.of(table)
    if not screened.table.names_of("time"):
        return options
    from causalcli.commands.inspect.checks import as_series

    found = as_series(table, screened.variables.names, options.question)
    return options if found is None else replace(options, time=found.time, panel=found.panel)


def _found(table: Table, options: EffectOptions, rng: Generator) -> Graph:
    table = table.requesting(options.question)
    if not (options.time or options.panel or options.long):
        from causalcli.commands.orient.pipeline import orient

        return orient(table, options.to(OrientOptions, plot=False), rng)
    if options.latent:
        raise InputError("--latent cannot go with a time series. Leave it out, or see `causalcli confounded-var`.")
    from causalcli.commands.granger.pipeline import granger

    return granger(table, options.to(GrangerOptions, instantaneous=True, plot=False), rng)


def _refuse_graph(graph: Graph, options: EffectOptions) -> None:
    if graph.command in causalcli.COMMANDS and (about := getattr(causalcli, causalcli.COMMANDS[graph.command]).about):
        raise InputError(
            f"A graph from `causalcli {graph.command}` is about {about}, so a regression on "
            "the columns would be wrong. Read the effects from that graph's own weights."
        )
    if graph.model.get("selected") is True:
        raise InputError(
            "The graph says that the sample was selected, so a regression would be wrong. "
            "Read the effect from that graph's model.curve."
        )
    nodes = [node.id for node in graph.nodes]
    if options.graph is None and (aside := [name for name in options.question if name not in nodes]):
        reasons = " ".join(note for note in graph.warnings if isinstance(note, Note) and aside[0] in note.columns)
        raise InputError(f"The search for the graph could not use {aside[0]!r}. {reasons} Choose other columns.")
    _refuse_unknown(options, nodes, "The graph")


def _refuse_unknown(options: EffectOptions, names: list[str], where: str) -> None:
    for flag, name in zip(("--cause", "--outcome"), options.question, strict=True):
        if name not in names:
            raise InputError(f"{where} has no {name!r} for {flag}. {suggestion(name, names)}")
