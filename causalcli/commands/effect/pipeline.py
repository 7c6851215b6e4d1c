"""`effect`: what setting one column does to another, or what the answer hangs on."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.random import Generator

import causalcli
from causalcli.commands.effect import EffectOptions
from causalcli.commands.effect.design import order_of, plan_of_design
from causalcli.commands.effect.plan import plan_of, was_found
from causalcli.commands.effect.results import Effect, EffectPicture
from causalcli.commands.effect.sample import Sample
from causalcli.commands.effect.static import static_effect
from causalcli.errors import InputError, Note, listed, refuse_unknown, suggestion
from causalcli.graph.walks import walk
from causalcli.limits import EFFECT_CHECK_NODES, EFFECT_CHECK_ROWS
from causalcli.prepare.roles import reasons_to_set_aside
from causalcli.prepare.screening import Screened, without_unused_levels
from causalcli.results import Graph
from causalcli.table import Table

_NOT_IN_TIME = ("adjust", "instrument", "latent", "on", "reference", "weights", "cluster")
"""The options that a lagged graph has no use for."""
_CLASHES = {
    "graph": ("alpha", "knowledge", "tiers", "randomized", "latent", "context", "adjust", "instrument"),
    "adjust": ("alpha", "context"),
    "instrument": ("alpha", "latent"),
    "latent": ("on", "reference", "weights", "context"),
    "panel": ("cluster",),
}


def effect(table: Table, options: EffectOptions, rng: Generator) -> Effect:
    _refuse_options(options, table)
    if graph := options.graph:
        _refuse_graph(graph, options)
    if (graph.kind == "lagged" or any(edge.lag for edge in graph.edges)) if graph else options.long:
        result = _in_time(table, options, rng)
    else:
        result = _in_graph(table, graph, options, rng) if graph else _without_graph(table, options, rng)
    asked = {name: getattr(options, name) for name in ("on", "weights") if options.asked([name])}
    result = replace(result, settings={**result.settings, **asked}, warnings=tuple(dict.fromkeys(result.warnings)))
    picture = cast(EffectPicture, result.picture)
    return replace(result, picture=replace(picture, effect=result) if options.plot else None)


def _without_graph(table: Table, options: EffectOptions, rng: Generator) -> Effect:
    """A table of series takes a lagged graph, which the order in time directs, unless the cause has a date."""
    order = order_of(options, table)
    names = [*order.before, *order.unsure, *filter(None, [options.instrument])]
    screened = _screened(table, options, names)
    sample = Sample.of(screened, options, names)
    if not (sample.is_dated or order.is_ruled_out or options.graph or options.asked(_NOT_IN_TIME)):
        if options.time or options.panel:
            return _in_time(table, options, rng)
        if sample.time and not (options.keys or options.is_randomized):
            from causalcli.commands.inspect.checks import as_series

            if found := as_series(table, screened.variables.names, options.question):
                return _in_time(table, replace(options, time=found.time, panel=found.panel), rng)

    def search() -> Graph:
        from causalcli.commands.orient import OrientOptions
        from causalcli.commands.orient.pipeline import orient

        return orient(table.without([options.weights or ""]), options.to(OrientOptions, plot=False), rng)

    plan = plan_of_design(sample, order, lambda: options.graph or search())
    return static_effect(sample, plan, screened.table.warnings)


def _screened(table: Table, options: EffectOptions, names: Collection[str]) -> Screened:
    """Columns beyond the `names` stay, since ids and times tell how far rows repeat one another, but raise nothing."""
    needed, adjusted = {*options.question, options.instrument}, options.adjust or ()
    table, used = without_unused_levels(table.requesting({*needed, *adjusted})), {*needed, *names}
    for each, reason in reasons_to_set_aside(table.only({*needed, *adjusted})).items():
        if table.rows > 1 and (each in needed or reason != "constant"):
            raise InputError(f"An effect cannot use {each!r} ({reason}). Choose other columns.")
    if (name := options.weights) and (name not in table.names_of("number") or (table.cells(name) < 0).any()):
        raise InputError(f"--weights {name!r} must hold numbers, and none below 0. Name another column.")
    # An outcome of whole numbers is a score or a count, even in a table of codes.
    columns = (replace(c, declared=True) if c.name == options.outcome else c for c in table.columns)
    table = table.described(c if c.name in used else replace(c, literal=True) for c in columns)
    keys = [name for name in (options.time, options.weights) if name]
    screened = Screened.of(table, keys, cluster=options.panel or options.cluster)

    def bears(note: Note) -> bool:
        """How codes were read matters only in the cause, since the controls follow any shape of a few values."""
        if not note.columns:
            return True
        return options.cause in note.columns if note.code == "codes" else not used.isdisjoint(note.columns)

    return replace(screened, table=replace(screened.table, warnings=tuple(filter(bears, screened.table.warnings))))


def _in_time(table: Table, options: EffectOptions, rng: Generator) -> Effect:
    from causalcli.commands.effect.lagged import lagged_effect

    for flag in options.asked(_NOT_IN_TIME):
        raise InputError(f"A lagged graph has no use for {flag}. Leave one of them out.")
    if options.graph:
        return lagged_effect(table, options.graph, options)
    from causalcli.commands.granger import GrangerOptions
    from causalcli.commands.granger.pipeline import granger

    graph = granger(table.requesting(options.question), options.to(GrangerOptions, instantaneous=True, plot=False), rng)
    for name in set(options.question).difference(node.id for node in graph.nodes):
        reasons = " ".join(note for note in graph.warnings if name in note.columns)
        raise InputError(f"The search for the graph could not use {name!r}. {reasons} Choose other columns.")
    result = lagged_effect(table, graph, options)
    text = "The graph was found by `causalcli granger`. The link in question was fitted whether or not it showed."
    settings = {**result.settings, "found_by": graph.command, "reason": Note("graph-found", text)}
    return replace(result, settings=settings, warnings=(*graph.warnings, *result.warnings))


def _in_graph(table: Table, graph: Graph, options: EffectOptions, rng: Generator) -> Effect:
    if options.long:
        raise InputError("--long is for time series, and the graph has no lags. Give one column for each variable.")
    nodes = {node.id for node in graph.nodes if node.role != "latent"}
    screened = _screened(table.without({node.id for node in graph.nodes} - nodes), options, nodes)
    present = {*screened.table.names, *(each.columns[0] for each in screened.groupings)}
    constant = {name for name in nodes if screened.aside.get(name) == "constant"}
    hidden = {node.id for node in graph.nodes} - (nodes & present) - constant
    plan = plan_of(graph, *options.question, hidden, constant)
    if was_found(graph) and not plan.unbounded and all(case.estimate == 0 for case in plan.cases):
        result = _without_graph(table, options, rng)
        text = "The graph has no path from the cause to the outcome, but a search can miss one, so it was set aside."
        return replace(result, settings={**result.settings, "reason": Note("graph-found", text)})
    sets = (some for case in plan.cases for some in (case.adjustment, case.instruments, case.mediators) if some)
    doubts = [*screened.table.warnings, *_refuted(table, graph, options, rng)]
    linked = (hidden & nodes).intersection(name for edge in graph.edges for name in (edge.source, edge.target))
    if absent := sorted(node.id for node in graph.nodes if node.id in linked and not node.extra.get("selected")):
        text = f"The graph has {listed(absent)}, for which there is no usable column, so that counts as hidden."
        doubts.append(Note("node-without-column", f"{text} If it never varies, as with --by, remove the node.", absent))
    result = static_effect(Sample.of(screened, options, set().union(*sets)), plan, doubts)
    outside = sorted(set(screened.variables.names).difference(nodes, options.keys))
    settings = {**result.settings, "graph": graph.kind} | ({"not_in_graph": outside} if outside else {})
    return replace(result, settings=settings)


def _refuted(table: Table, graph: Graph, options: EffectOptions, rng: Generator) -> Iterator[Note]:
    """`check`, on some of the rows, with all but the nodes nearest to the question taken as hidden."""
    from causalcli.commands.check import CheckOptions
    from causalcli.commands.check.pipeline import check

    links = [pair for edge in graph.edges for pair in ((edge.source, edge.target), (edge.target, edge.source))]
    nearest = walk(options.question, lambda name: sorted(b for a, b in links if a == name))
    far = list(dict.fromkeys([*nearest, *sorted(node.id for node in graph.nodes)]))[EFFECT_CHECK_NODES:]
    table = table.without({*far, options.weights or ""})
    kept = np.isin(np.arange(table.rows), table.rows_by_content[:: -(-table.rows // EFFECT_CHECK_ROWS)])
    # A graph that `check` cannot test may still give an effect.
    with suppress(InputError):
        for worst in check(Screened(table=table).take(kept), options.to(CheckOptions), rng).violations[:1]:
            given = f" given {listed(worst.given, 4)}" if worst.given else ""
            text = f"The data refutes the graph, which rules out the link of {worst.x!r} and {worst.y!r}{given}."
            yield Note("graph-refuted", f"{text} The estimate may be wrong. See `causalcli check`.", (worst.x, worst.y))


def _refuse_options(options: EffectOptions, table: Table) -> None:
    if options.on not in EffectOptions.on.choices:
        raise InputError(f"There is no --on {options.on!r}. Choose from {', '.join(EffectOptions.on.choices)}.")
    roles = [*options.question, *set(options.adjust or ()), options.instrument, options.weights]
    keys = {*options.keys, *(options.long or ())}.intersection(options.question)
    if twice := sorted({name for name in roles if name and roles.count(name) > 1} | keys):
        raise InputError(f"Two options name {listed(twice)}, and a column cannot be both. Leave it out of one.")
    for name, others in _CLASHES.items():
        for flag, other in zip(options.asked([name]), options.asked(others)[-1:], strict=False):
            raise InputError(f"{flag} has no use for {other}. Leave one of them out.")
    for role in () if options.long else ("cause", "outcome", "instrument"):
        refuse_unknown(filter(None, [getattr(options, role)]), table.names, f"--{role}")
    refuse_unknown(options.adjust or (), table.names, "--adjust")
    refuse_unknown(options.keys, table.names)


def _refuse_graph(graph: Graph, options: EffectOptions) -> None:
    about = was_found(graph) and getattr(causalcli, causalcli.COMMANDS[graph.command]).about
    if about := "a selected sample" if graph.model.get("selected") is True else about:
        text = f"This graph from `causalcli {graph.command}` is about {about}, so a regression would be wrong."
        raise InputError(f"{text} Read the effect from the graph's own weights or model.")
    observed = [node.id for node in graph.nodes if node.role != "latent"]
    for name in sorted(set(options.question).difference(observed)):
        raise InputError(f"The graph has no {name!r}, or calls it latent. {suggestion(name, observed)}")
