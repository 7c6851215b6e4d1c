"""How what a method found becomes a lagged graph by name, with its settings and warnings."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.commands.granger import GrangerOptions
from causalcli.commands.granger.prepared import PreparedSeries
from causalcli.commands.shared.estimate import OVERRULED, Estimate, in_order, note_on_pairs, sign_of, undirected
from causalcli.errors import Note, counted, listed
from causalcli.graph.mixed import Pair, ordered, pairs_in
from causalcli.limits import DRAWN_LAG_PAIRS, RESIDUAL_CHECK_ROWS
from causalcli.methods.changing.regression import ChangingFit
from causalcli.methods.changing.search import lagged_mechanisms
from causalcli.methods.temporal.links import Dynamics, Link
from causalcli.prepare.context import context_of, linear_lagged_rows
from causalcli.results import Edge, Graph, Node
from causalcli.stats.diagnostics import standardized
from causalcli.stats.distributions import critical_value
from causalcli.stats.entropy import non_gaussian
from causalcli.stats.gram import seldom_together
from causalcli.stats.time.deterministic import deterministic_terms
from causalcli.table import Table

_LEVEL = 0.001
"""Shared among all the checks of one kind."""
_NOTABLE = 0.1
"""A correlation below this is not worth a warning, however sure."""
_LITTLE_LEFT = 0.05
_LONG, _FEW = 1000, 10


class PairTest(TypedDict):
    source: str
    target: str
    statistic: float
    p_value: float


class LaggedModel(TypedDict):
    """The graph's `model`."""

    lags: int
    tests: list[PairTest]


@dataclass(frozen=True)
class PairOverLags:
    source: str
    target: str
    strengths: Mapping[int, float]
    """The partial correlation at each lag that was tested."""
    edges: tuple[Edge, ...]
    """At the lags that made a link."""


@dataclass(frozen=True)
class LagPicture:
    pairs: tuple[PairOverLags, ...]
    linked: int
    """How many pairs are linked, drawn or not."""
    lags: int
    step: str | None


def estimate_of(prepared: PreparedSeries, dynamics: Dynamics, options: GrangerOptions) -> Estimate:
    whole = prepared.whole
    place = {name: k for k, name in enumerate(whole.as_filed)}
    searched = [_searched(link, prepared, dynamics, place) for link in dynamics.links]
    edges = in_order([*searched, *(_edge(link, whole.names) for link in prepared.copies)], whole.as_filed)
    settings = {
        **dynamics.metadata,
        **prepared.series.notes,
        "lags": dynamics.lags,
        "order": "given" if options.lags else "chosen",
    }
    settings |= {"instantaneous": options.within_steps, "unrolled": options.unrolled}
    settings |= corrections(prepared, dynamics)
    settings = {name: value for name, value in settings.items() if value is not False}
    return Estimate(
        kind="lagged",
        rows=len(dynamics.rows),
        edges=edges,
        settings={**settings, **whole.notes, "reason": reason(settings, dynamics.lags)},
        warnings=tuple(warnings(prepared, dynamics, options)),
        model=LaggedModel(lags=dynamics.lags, tests=list(_tests(prepared, dynamics))),
        picture=_picture(prepared, dynamics, edges) if options.plot else None,
    )


def _edge(link: Link, names: list[str]) -> Edge:
    return Edge(
        names[link.source],
        names[link.target],
        lag=link.lag,
        oriented_by="knowledge" if link.required else "time",
        weight=link.weight,
        strength=link.strength,
        sign=sign_of(link.weight),
        p_value=link.p_value,
        extra={"on_change": link.on_change} if link.on_change else {},
    )


def _searched(link: Link, prepared: PreparedSeries, dynamics: Dynamics, place: dict[str, int]) -> Edge:
    edge, pair = _edge(link, prepared.series.names), (link.source, link.target)
    if link.lag or dynamics.within is None:
        return edge
    if evidence := dynamics.within.evidence.get(pair):
        return replace(edge, oriented_by=evidence)
    if dynamics.within.undirected[pair]:
        return replace(undirected(edge, place), verdict="both")
    return edge


def _tests(prepared: PreparedSeries, dynamics: Dynamics) -> Iterator[PairTest]:
    names = prepared.series.as_filed
    order = np.argsort(np.argsort(names))
    figures = (each[np.ix_(order, order)].tolist() for each in (dynamics.statistics, dynamics.p_values))
    for source, statistics, p_values in zip(names, *figures, strict=True):
        for target, statistic, p_value in zip(names, statistics, p_values, strict=True):
            if source != target:
                yield {"source": source, "target": target, "statistic": statistic, "p_value": p_value}


def _picture(prepared: PreparedSeries, dynamics: Dynamics, edges: Iterable[Edge]) -> LagPicture:
    """The strongest pairs, and then each series on itself."""
    position, by_pair = {name: k for k, name in enumerate(prepared.series.names)}, dict[tuple[str, str], list[Edge]]()
    for edge in sorted(edges, key=lambda edge: (edge.source == edge.target, -abs(edge.strength or 0))):
        by_pair.setdefault((edge.source, edge.target), []).append(edge)
    pairs = []
    for (source, target), linked in list(by_pair.items())[:DRAWN_LAG_PAIRS]:
        strengths = {}
        if source in position and target in position:
            strengths = dict(enumerate(dynamics.strengths[:, position[source], position[target]].tolist()))
        strengths.pop(0, None)
        pairs.append(PairOverLags(source, target, strengths, tuple(linked)))
    return LagPicture(tuple(pairs), len(by_pair), dynamics.lags, prepared.series.step)


def with_changes(graph: Graph, prepared: PreparedSeries, dynamics: Dynamics, table: Table, context: str) -> Graph:
    """The graph with the context as a node, which points at each series whose level, slopes or noise change."""
    series, names, changing = prepared.series, prepared.series.names, {}
    # Only cycles are taken out, since a trend or a shift is a change.
    series = series.holding(replace(prepared.deterministic, degree=0, shifts=()).removed(series.values))
    rows = linear_lagged_rows(series, context_of(table, context)[0], dynamics.lags)
    mechanisms = lagged_mechanisms(rows, _parents(dynamics, series.size), prepared.rules.forbidden)
    edges = {(edge.source, edge.target, edge.lag): edge for edge in graph.edges}
    for target, (parents, fit) in enumerate(mechanisms):
        if fit.changes:
            changing[names[target]] = fit
        for place in (place for place in fit.changes if place >= 0):
            edge = _varying(names, fit, target, parents[place], place)
            if (key := (edge.source, edge.target, edge.lag)) in edges or edge.lag:
                edges[key] = replace(edges.get(key, edge), extra={**edges.get(key, edge).extra, "changing": True})
    nodes = [replace(node, extra={"changing": True}) if node.id in changing else node for node in graph.nodes]
    lagged = in_order(edges.values(), (node.id for node in nodes))
    marks = [
        Edge(context, node.id, lag=0, oriented_by="context", p_value=changing[node.id].p_value)
        for node in nodes
        if node.id in changing
    ]
    return replace(
        graph,
        nodes=(*nodes, Node(context, "context")),
        edges=(*lagged, *marks),
        settings={**graph.settings, "context": context},
    )


def _parents(dynamics: Dynamics, size: int) -> list[set[int]]:
    """For each series: its own last value and its causes, numbered lag * size + series."""
    parents = [{size + target} for target in range(size)]
    for link in (link for link in dynamics.links if link.lag or (dynamics.within and dynamics.within.arrows[link[:2]])):
        further = bool(link.on_change) and link.lag < dynamics.lags
        parents[link.target] |= {link.lag * size + link.source, (link.lag + further) * size + link.source}
    return parents


def _varying(names: list[str], fit: ChangingFit, target: int, cause: int, place: int) -> Edge:
    """A link that shows only because its weight varies has no one weight. `place` is that of the cause in the fit."""
    (lag, source), size = divmod(cause, len(names)), fit.changes[place].size
    strength, p_value = float(size / np.hypot(1, size)), fit.cause_tests[place].p_value
    return Edge(names[source], names[target], lag=lag, oriented_by="time", strength=strength, p_value=p_value)


def corrections(prepared: PreparedSeries, dynamics: Dynamics) -> Iterator[tuple[str, Any]]:
    """For the result's settings."""
    deterministic = prepared.deterministic
    if dynamics.metadata["method"] == "var" or dynamics.metadata.get("test") in ("chisq", "gsq"):
        return
    if deterministic.degree:
        yield "trend_degree", deterministic.degree
    if deterministic.periods:
        yield "periods", sorted(round(period, 2) for period in deterministic.periods)
    if deterministic.units is not None:
        yield "trend_per_unit", True
    if deterministic.shifts:
        yield "level_shifts", len(deterministic.shifts)
    if deterministic.unit_root.any():
        yield "drifting", _names(prepared, deterministic.unit_root)


def reason(metadata: dict[str, Any], lags: int) -> Note:
    """One sentence on what was run."""
    name = {"sparse": "Sparse search", "var": "Textbook VAR", "pcmci": f"PCMCI with the {metadata.get('test')} test"}
    parts = [f"{name[metadata['method']]} over {counted(lags, 'lag')} ({metadata['order']})"]
    if metadata.get("bends"):
        parts.append("with curves, since some links bend")
    if metadata.get("logged"):
        parts.append("with logarithms of series that move in proportion")
    if metadata.get("ranked"):
        parts.append("with bursty series read by their ranks")
    periods = ", ".join(f"{period:g}" for period in metadata.get("periods", ())[:4])
    removed = {"a trend": metadata.get("trend_degree"), f"cycles of {periods} steps": periods}
    removed |= {"shifts of level": metadata.get("level_shifts"), _factors(metadata): metadata.get("factors")}
    if any(removed.values()):
        parts.append("allowing for " + " and ".join(what for what, done in removed.items() if done))
    return Note("lagged-method", ", ".join(parts) + ".", method=metadata["method"])


def warnings(prepared: PreparedSeries, dynamics: Dynamics, options: GrangerOptions) -> Iterator[Note]:
    names = prepared.whole.names
    for link in prepared.copies:
        copy, original = names[link.target], names[link.source]
        text = f"{copy!r} is an exact copy of {original!r} at lag {link.lag}, so it was given that link and no other."
        yield Note("lagged-copy", text, (copy, original), lag=link.lag)
    yield from _nonstationary(prepared, dynamics)
    if prepared.series.notes.get("difference"):
        levels = deterministic_terms(prepared.series.holding(np.nancumsum(prepared.series.values, axis=0)))
        if steady := _names(prepared, ~levels.unit_root):
            text = (
                f"No drift shows in {listed(steady)}. The changes of a steady series spread each effect over many "
                "lags and can make false links. Without --difference, the default method allows for drift itself."
            )
            yield Note("overdifferenced", text, steady)
    if lacking := int(np.isnan(prepared.series.values[prepared.series.history > 0]).sum()):
        cost = (
            "the rows whose lags reach them" if dynamics.metadata["method"] == "var" else "only the fits that use them"
        )
        text = f"{lacking:,} of {prepared.series.values.size:,} cells are missing. They cost {cost}."
        yield Note("missing", text, cells=lacking)
        if apart := pairs_in(seldom_together(prepared.series.values)):
            text = "These are hardly ever seen together, so their link cannot be tested: {}."
            yield note_on_pairs("seldom-together", text, apart, prepared.series.names)
    unsupported = [(link.source, link.target) for link in dynamics.links if link.required]
    if pairs := sorted({*pairs_in(dynamics.overruled), *unsupported}):
        yield note_on_pairs("overruled", OVERRULED, pairs, prepared.series.names, "->", most=4)
    yield from _residual_checks(prepared, dynamics, bool(options.lags))


def _nonstationary(prepared: PreparedSeries, dynamics: Dynamics) -> Iterator[Note]:
    deterministic, method = prepared.deterministic, dynamics.metadata["method"]
    integrated = _names(prepared, deterministic.unit_root)
    unit_root = listed(integrated)
    if method == "var":
        faults = {
            f"{unit_root} may drift (a unit root)": unit_root,
            "there is a trend": deterministic.degree and not unit_root,
        }
        faults[f"there is a cycle of {max(deterministic.periods, default=0):.4g} steps"] = bool(deterministic.periods)
        if found := " and ".join(fault for fault, present in faults.items() if present):
            text = (
                f"The textbook F tests may find false links, since {found}. "
                "The default method allows for that, and --difference does for drift."
            )
            yield Note("nonstationary", text, integrated)
        return
    if deterministic.fitted:
        yield from _explained_by_time(prepared, dynamics)
    if unit_root:
        how = {
            "sparse": "Such a series is tested by its changes, and its level as a cause of drift needs more evidence",
            "pcmci": "Each test holds its source's own past fixed, which allows for that",
        }
        yield Note("unit-root", f"{unit_root} may drift (a unit root). {how[method]}.", integrated)


def _explained_by_time(prepared: PreparedSeries, dynamics: Dynamics) -> Iterator[Note]:
    """Series that only rise together may well be linked, so the lack of an edge must not pass for a finding."""
    scaled = prepared.series.values / standardized(prepared.series.values).sd
    left = np.nanvar(prepared.deterministic.removed(scaled), axis=0)
    if names := _names(prepared, (left == 0) & (np.nanvar(scaled, axis=0) > 0)):
        text = f"Time alone explains {listed(names)}, so its effects cannot be told from others on the same schedule."
        yield Note("deterministic", text, names)
    timed = (left > 0) & (left < _LITTLE_LEFT)
    unlinked = np.triu(np.outer(timed, timed), 1)
    for link in dynamics.links:
        unlinked[ordered(link.source, link.target)] = False
    if unlinked.any():
        text = (
            "Trends and cycles are nearly all of the motion in {}. What is left "
            "shows no link, and the data cannot tell whether one of them drives the other's trend or cycle."
        )
        yield note_on_pairs("shared-trend", text, pairs_in(unlinked), prepared.series.names, most=4)


def _residual_checks(prepared: PreparedSeries, dynamics: Dynamics, is_given: bool) -> Iterator[Note]:
    residuals, names = standardized(dynamics.residuals[:RESIDUAL_CHECK_ROWS]).values, prepared.series.names
    rows, size = residuals.shape
    if dynamics.metadata.get("empirical_null"):
        text = (
            "Nearly all pairs are a little dependent, as under a hidden input. Only the links that stand out are "
            "drawn: weak ones are missed, no rate of false ones holds, and arrows are less sure than links."
        )
        yield Note("empirical-null", text)
    elif dynamics.metadata.get("factors"):
        text = f"Most series move together, as by {_factors(dynamics.metadata)}. The links are those beyond that."
        yield Note("common-factors", text, count=dynamics.metadata["factors"])
    elif dynamics.within is None:
        if pairs := _correlated(np.triu(residuals.T @ residuals / rows, 1), rows, size**2 // 2):
            text = "The lags leave {} dependent within a step. To find effects faster than a step, add --instantaneous."
            yield note_on_pairs("same-step-dependence", text, pairs, names, most=4)
    elif (pairs := pairs_in(np.triu(dynamics.within.undirected))) and _suits_hidden_time(prepared, residuals):
        advice = "confounded-var` (a series is hidden)" if dynamics.lags > 1 else "subsample` (the steps are too long)"
        text = f"Within a step, no direction fits {{}}. Try `causalcli {advice}."
        yield note_on_pairs("same-step-misfit", text, pairs, names, most=4)
    autocorrelations = np.diag((residuals[1:] * residuals[:-1]).sum(axis=0) / rows)
    pairs = _correlated(autocorrelations, rows, size)
    if pairs and prepared.series.unit_count == 1 and (is_given or dynamics.metadata["method"] != "sparse"):
        left = [names[k] for k, _ in pairs]
        text = f"What the lags leave of {listed(left)} still depends on its own past, so links may be false."
        yield Note("residual-autocorrelation", f"{text} Try --lags {2 * dynamics.lags}.", left)


def _suits_hidden_time(prepared: PreparedSeries, residuals: Floats) -> bool:
    """`subsample` and `confounded-var` need a few long, stationary series whose noise is even and not Gaussian."""
    (rows, size), sizes = residuals.shape, standardized(np.abs(residuals)).values
    is_even = not _correlated(np.diag((sizes[1:] * sizes[:-1]).mean(axis=0)), rows, size)
    is_plain = not (prepared.deterministic.fitted or prepared.series.notes.keys() & {"logged", "ranked"})
    return rows >= _LONG and size <= _FEW and is_plain and is_even and bool(non_gaussian(residuals.T, _LEVEL).all())


def _correlated(correlations: Floats, rows: float, checks: int) -> list[Pair]:
    """The clear ones, strongest first."""
    bar = max(critical_value(_LEVEL / max(checks, 1), 1) / rows, _NOTABLE**2)
    pairs = np.argwhere(correlations**2 > bar)
    return [(a, b) for a, b in pairs[np.argsort(-np.abs(correlations[tuple(pairs.T)]), kind="stable")].tolist()]


def _factors(metadata: Mapping[str, Any]) -> str:
    return f"{metadata['factors']} common factors" if metadata.get("factors", 0) > 1 else "a common factor"


def _names(prepared: PreparedSeries, which: Mask) -> list[str]:
    return [name for name, chosen in zip(prepared.series.names, which, strict=True) if chosen]
