"""`selection`: cause and effect in a sample that was kept according to its values."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.commands.orient import OrientOptions
from causalcli.commands.selection import SelectionOptions
from causalcli.commands.selection.results import SelectionPicture
from causalcli.commands.shared import mechanisms
from causalcli.commands.shared.estimate import Finding, described
from causalcli.commands.shared.structure import build_test
from causalcli.errors import InputError, refuse_unknown
from causalcli.graph.mixed import MixedGraph
from causalcli.methods.functional.direction import DirectionResult, arrow
from causalcli.methods.functional.pair import piled
from causalcli.methods.functional.pair_rule import log_odds_of
from causalcli.methods.selection import candidates
from causalcli.methods.selection.candidates import CLOSE, Way, fit_way, preference
from causalcli.methods.selection.grid import Grid
from causalcli.prepare.prepared import Study, prepare
from causalcli.prepare.roles import mark_times
from causalcli.results import Graph, Node
from causalcli.search.colliders import orient_links
from causalcli.stats.diagnostics import fences, has_point_mass
from causalcli.stats.residuals import dependence
from causalcli.stats.smoother import Smoother
from causalcli.table import Table, complete_rows_of

SHOWN = (
    "Each variable marked as selected affects which rows are in the sample, directly or through its effects. Links "
    "among them may come from the selection alone. Of the unmarked variables, the data does not say."
)
NOT_SHOWN = (
    "No variable is shown to affect which rows are in the sample. That does not rule selection out: it shows only "
    "where it closes a ring of four or more links, and otherwise looks like any other link."
)

FEWEST_ROWS, FEWEST_VALUES = 50, 8
MOST_WORTH = 6000
"""Rows count for no more than this in all, or the small errors of any spline would pass for evidence."""
MARGIN = 15
"""The lead in deviance that decides a direction. Where the two are alike in truth, chance seldom gives as much."""
FITTING_LUCK = 10
"""How far the lead can move between two fits of the same data. One so narrow must survive a second fit."""
MISFIT = 3.0
"""The normal score past which a model's noise still depends on its cause."""
DECIDED_ODDS = 3.0
MOST_POINTS = 3000
KNOWN_UP_TO = {
    "additive-noise": "a factor exp(c·y)",
    "post-nonlinear": "a factor exp(c·h(y)), where h undoes the distortion of the outcome",
}


def selection(table: Table, options: SelectionOptions, rng: Generator) -> Graph:
    study = prepare(_asked_pair(table, options), options.knowledge)
    if study.data.size > 2:
        _refuse(
            options.asked(("best_guess", "plot")),
            "is for a pair. Choose one with --cause and --outcome, or leave it out",
        )
        return _among_many(study, options, rng)

    _refuse(options.asked(("depth", "test")), "is for three columns or more. Leave it out")
    return selected_pair(study, options, rng)


def _refuse(flags: list[str], why: str) -> None:
    if flags:
        raise InputError(f"{flags[0]} {why}.")


def _asked_pair(table: Table, options: SelectionOptions) -> Table:
    """The two columns that were named, if any were. Of two columns, one name is enough."""
    named = [name for name in (options.cause, options.outcome) if name is not None]
    refuse_unknown(named, table.names)
    if not named or (len(named) == 1 and len(table.columns) == 2):
        return table
    if len(set(named)) < 2:
        raise InputError("--cause and --outcome go together, and name two different columns.")
    # Times stay, since they tell how far the rows repeat one another.
    pair = table.only({*named, *mark_times(table).names_of("time")})
    others = tuple(name for name in table.names if name not in pair.names)
    columns = tuple(replace(column, requested=column.name in named) for column in pair.columns)
    return replace(pair, columns=columns, left_out=(*table.left_out, *others))


def _among_many(study: Study, options: SelectionOptions, rng: Generator) -> Graph:
    """In a PAG, only an ancestor of selection has an edge with two tails."""
    from causalcli.commands.shared.structure import by_fci

    finding = by_fci(study, options.to(OrientOptions, method="fci"), rng)
    shown = {name: bool(edges.any()) for name, edges in zip(study.names, finding.graph.undirected, strict=True)}
    graph = described("selection", study, finding)
    nodes = tuple(Node(node.id, extra={"selected": shown[node.id]}) for node in graph.nodes)
    meaning = SHOWN if any(shown.values()) else NOT_SHOWN
    return replace(graph, nodes=nodes, model={"selected": any(shown.values()), "meaning": meaning})


def selected_pair(study: Study, options: SelectionOptions, rng: Generator) -> Graph:
    complete, kept = _usable_rows(study)
    rows = complete[kept]
    worth = min(len(rows), MOST_WORTH)
    test = build_test("kernel", Table.of(rows[:MOST_WORTH], study.data.table.columns), rng)
    linked = bool(test.run(np.array([[0, 1]]), np.empty((1, 0), dtype=np.intp)).p_values[0] < options.level)
    graph = orient_links(~np.eye(2, dtype=bool) & linked, test, study.constraints, options.level, None)
    grid = Grid.of(complete, kept, worth)
    ways = replace(fit_way(grid), linked=linked), replace(fit_way(grid.reversed()), linked=linked)
    direction_result = _judgement(ways, rows, rng)
    told: dict[str, Any] = {"method": "likelihood", "alpha": options.level}
    if aside := len(complete) - len(rows):
        told["reason"] = f"{aside:,} rows that are stray, or piled at a floor or a ceiling, were set aside."
    finding = Finding(graph, study.class_kind, test, told)
    if graph.links.any():
        finding = mechanisms.with_verdicts(study, replace(finding, directions={(0, 1): direction_result}))
    cause = _cause(study, options, graph, direction_result)
    if options.best_guess:
        finding = mechanisms.with_guesses(study, finding)
    way, names = ways[cause], (study.names[cause], study.names[1 - cause])
    direction_result = direction_result.mirrored() if cause else direction_result
    rows = rows[:, [cause, 1 - cause]]
    model = _model(way, names, rows, direction_result.verdict == "forward" and linked)
    doubts = _doubts(way, ways[1 - cause], names, direction_result)
    result = described("selection", study, replace(finding, warnings=(*finding.warnings, *doubts)))
    # A regression weight would be the very slope that selection bends.
    edges = tuple(replace(edge, weight=None) for edge in result.edges)
    picture = _picture(model, rows, direction_result) if options.plot else None
    return replace(result, edges=edges, rows=len(rows), model=model, picture=picture)


def _usable_rows(study: Study) -> tuple[Floats, Mask]:
    """The complete rows, and those of them that are neither stray nor piled at a floor or a ceiling."""
    rows = complete_rows_of(mechanisms.independent_rows(study.data))
    kept = ~piled(rows)
    if kept.sum() >= FEWEST_ROWS:
        low, high = np.transpose([fences(column) for column in rows[kept].T])
        kept &= ((low <= rows) & (rows <= high)).all(axis=1)
    if kept.sum() < FEWEST_ROWS:
        raise InputError(
            f"A selected pair needs {FEWEST_ROWS} complete, independent rows, and there are {kept.sum()}. "
            "Add more, or run `causalcli orient`."
        )
    for column, values in zip(study.data.table.columns, rows[kept].T, strict=True):
        if column.kind == "category" or len(np.unique(values)) < FEWEST_VALUES:
            raise InputError(
                f"A selected pair needs numbers that take {FEWEST_VALUES} values or more, and {column.name!r} does "
                "not. Choose other columns, or run `causalcli orient`."
            )
    return rows, kept


def _judgement(ways: tuple[Way, Way], rows: Floats, rng: Generator) -> DirectionResult:
    """An arrow needs a model that fits, and a clear lead over every account of the other direction."""
    worth = min(len(rows), MOST_WORTH)
    appeal = preference(*ways)
    cause = int(appeal < 0)
    best, lead = ways[cause].best, ways[cause].lead(ways[1 - cause])
    misfit = dependence(rows[:worth, cause], candidates.places(best.model, rng)[:worth])
    log_odds = float(np.copysign(log_odds_of(abs(appeal) / worth, worth, misfit.excess), appeal))
    if misfit.score > MISFIT:
        return DirectionResult("neither", log_odds, best.mechanism)
    # A column of few values loses as the effect whatever the truth.
    needed = MARGIN + best.slack * (best.mechanism != "additive-noise")
    decided = lead > needed and not any(has_point_mass(column) for column in rows.T)
    if decided and lead < needed + FITTING_LUCK:
        decided = ways[cause].refitted().lead(ways[1 - cause].refitted()) > needed
    if decided:
        log_odds = float(np.copysign(max(abs(log_odds), DECIDED_ODDS), appeal))
    return DirectionResult(arrow(appeal) if decided else "both", log_odds, best.mechanism)


def _cause(study: Study, options: SelectionOptions, graph: MixedGraph, direction_result: DirectionResult) -> int:
    """The side that the mechanism is reported from: as the user says, or else as the data leans."""
    if options.cause in study.names or options.outcome in study.names:
        return int(options.cause == study.names[1] or options.outcome == study.names[0])
    return int(graph.arrows[1, 0]) if graph.arrows.any() else int(direction_result.log_odds < 0)


def _model(way: Way, names: tuple[str, str], rows: Floats, identifiable: bool) -> dict[str, Any]:
    best = way.best
    causes, corrected = candidates.mechanism(best.model)
    outcomes, weights = candidates.selection_function(way.best_selecting.model)
    bins = best.model.splines.grid.cause.bins
    naive = np.bincount(bins, Smoother(causes[bins, None]).fit(rows[:, 1]).values) / np.bincount(bins)
    causes, corrected, naive = np.array([causes, corrected, naive])[:, causes.argsort()]
    outcomes, weights = np.array([outcomes, weights])[:, outcomes.argsort()]
    return {
        "cause": names[0],
        "outcome": names[1],
        "identifiable": identifiable,
        "selected": best.selects,
        "mechanism": best.mechanism,
        "curve": {"x": causes.tolist(), "y": corrected.tolist()},
        "naive": {"x": causes.tolist(), "y": naive.tolist()},
        "selection": {
            "y": outcomes.tolist(),
            "weight": weights.tolist(),
            "known_up_to": KNOWN_UP_TO[way.best_selecting.mechanism],
        },
    }


def _doubts(way: Way, other: Way, names: tuple[str, str], direction_result: DirectionResult) -> Iterator[str]:
    cause, outcome = names
    if direction_result.verdict == "backward":
        yield f"The data says that {outcome!r} causes {cause!r}. The curves are for the other way, as was asked."
    if direction_result.verdict == "neither":
        yield "No model fits in either direction, so the curves, and what is said of selection, are doubtful."
    elif way.best.selects and way.evidence(way.best) < CLOSE:
        yield f"The evidence of selection is weak: a distorted {outcome!r} or uneven noise fits nearly as well."
    elif way.best.selects and other.evidence(way.best) < 0:
        yield f"Selection is needed only if {cause!r} causes {outcome!r}. The other way fits as well without it."


def _picture(model: dict[str, Any], rows: Floats, direction_result: DirectionResult) -> SelectionPicture:
    curve, naive, selection = model["curve"], model["naive"], model["selection"]
    lines = curve["x"], naive["y"], curve["y"], selection["y"], selection["weight"]
    causes, before, after, outcomes, weights = map(np.array, lines)
    names, points = (model["cause"], model["outcome"]), rows[:MOST_POINTS]
    return SelectionPicture(
        *names, points, causes, before, after, outcomes, weights, model["selected"], direction_result.verdict, len(rows)
    )
