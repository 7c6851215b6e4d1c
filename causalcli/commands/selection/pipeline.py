"""`selection`: cause and effect in a sample that was kept according to its values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.commands.orient import OrientOptions
from causalcli.commands.selection import SelectionOptions
from causalcli.commands.shared import mechanisms
from causalcli.commands.shared.estimate import Estimate, to_graph
from causalcli.commands.shared.structure import build_test, by_fci
from causalcli.errors import InputError, Note, refuse_unknown, require_rows
from causalcli.graph.mixed import MixedGraph
from causalcli.limits import PAIR_PLOT_POINTS, SELECTION_ROWS
from causalcli.methods.functional.direction import DirectionResult, arrow, log_odds_of
from causalcli.methods.functional.pair import at_point_mass
from causalcli.methods.selection import candidates
from causalcli.methods.selection.candidates import CLOSE, Direction, fit_direction, preference
from causalcli.methods.selection.model import Grid
from causalcli.prepare.prepared import Prepared, prepare
from causalcli.prepare.roles import mark_times, reasons_to_set_aside
from causalcli.results import Graph, Node
from causalcli.search.pc import orient_links
from causalcli.stats.basis import Smoother
from causalcli.stats.diagnostics import has_point_mass
from causalcli.stats.residuals import dependence
from causalcli.stats.robust import outliers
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
MARGIN = 15
"""The lead in deviance that decides a direction. Where the two are alike in truth, chance seldom gives as much."""
MISFIT = 3.0
"""The normal score past which a model's noise still depends on its cause."""
DECIDED_ODDS = 3.0
KNOWN_UP_TO = {
    "additive-noise": "a factor exp(c·y)",
    "post-nonlinear": "a factor exp(c·h(y)), where h undoes the distortion of the outcome",
}


class Curve(TypedDict):
    x: list[float]
    y: list[float]


class SelectionFunction(TypedDict):
    y: list[float]
    weight: list[float]
    known_up_to: str


class PairModel(TypedDict):
    """`Graph.model` of a pair, in the data's units. Among more columns it holds only `selected` and its `meaning`."""

    cause: str
    outcome: str
    identifiable: bool
    selected: bool
    mechanism: str
    curve: Curve
    naive: Curve
    selection: SelectionFunction


@dataclass(frozen=True)
class SelectionPicture:
    model: PairModel
    points: Floats
    """Shape (n, 2), cause first. They may be a sample of the `rows`."""
    verdict: str
    rows: int


def selection(table: Table, options: SelectionOptions, rng: Generator) -> Graph:
    prepared = prepare(_asked_pair(table, options), options.knowledge, cluster=options.cluster)
    if prepared.data.size > 2:
        for flag in options.asked(("best_guess", "plot")):
            raise InputError(f"{flag} is for a pair. Choose one with --cause and --outcome, or leave it out.")
        return to_graph("selection", prepared, _among_many(prepared, options, rng))
    for flag in options.asked(("depth", "test")):
        raise InputError(f"{flag} is for three columns or more. Leave it out.")
    return _selected_pair(prepared, options, rng)


def _asked_pair(table: Table, options: SelectionOptions) -> Table:
    """The two columns that were named, if any were. Of two columns, one name is enough."""
    named = [name for name in (options.cause, options.outcome) if name is not None]
    refuse_unknown(named, table.names)
    if not named or (len(named) == 1 and len(table.columns) == 2):
        return table
    if len(set(named)) < 2:
        raise InputError("--cause and --outcome go together, and name two different columns.")
    # Times and ids stay, since they tell how far the rows repeat one another.
    ids = [name for name in reasons_to_set_aside(table) if options.cluster is None] + list(options.keys)
    pair = table.only({*named, *ids, *mark_times(table).names_of("time")}).requesting(named)
    return replace(pair, left_out=(*table.left_out, *(name for name in table.names if name not in pair.names)))


def _among_many(prepared: Prepared, options: SelectionOptions, rng: Generator) -> Estimate:
    """In a PAG, only an ancestor of selection has an edge with two tails."""
    estimate = by_fci(prepared, options.to(OrientOptions, method="fci"), rng)
    shown = {name: bool(edges.any()) for name, edges in zip(prepared.names, estimate.graph.undirected, strict=True)}
    nodes = [Node(name, extra={"selected": selected}) for name, selected in shown.items()]
    meaning = SHOWN if any(shown.values()) else NOT_SHOWN
    return replace(estimate, nodes=nodes, model={"selected": any(shown.values()), "meaning": meaning})


def _selected_pair(prepared: Prepared, options: SelectionOptions, rng: Generator) -> Graph:
    complete, kept = _usable_rows(prepared)
    rows = complete[kept]
    effective_rows = min(len(rows), SELECTION_ROWS)
    test = build_test("kernel", Table.of(rows[:SELECTION_ROWS], prepared.data.table.columns), rng)
    linked = bool(test.run(np.array([[0, 1]]), np.empty((1, 0), dtype=np.intp)).p_values[0] < options.level)
    graph = orient_links(~np.eye(2, dtype=bool) & linked, test, prepared.constraints, options.level, None)
    directions = [fit_direction(Grid.of(each, kept, effective_rows), linked) for each in (complete, complete[:, ::-1])]
    result = _direction_test(directions, rows, rng)
    settings: dict[str, Any] = {"method": "likelihood", "alpha": options.level}
    if aside := len(complete) - len(rows):
        text = f"{aside:,} rows that are stray, or piled at a floor or a ceiling, were set aside."
        settings["reason"] = Note("rows_set_aside", text, rows=aside)
    estimate = Estimate(graph, prepared.class_kind, test, settings)
    if graph.links.any():
        estimate = mechanisms.with_verdicts(prepared, replace(estimate, directions={(0, 1): result}))
    cause = _cause(prepared, options, graph, result)
    if options.best_guess:
        estimate = mechanisms.with_guesses(prepared, estimate)
    direction, names = directions[cause], (prepared.names[cause], prepared.names[1 - cause])
    result = result.mirrored() if cause else result
    rows = rows[:, [cause, 1 - cause]]
    model = _model(direction, names, rows, result.verdict == "forward" and linked)
    warnings = (*estimate.warnings, *_warnings(direction, directions[1 - cause], names, result))
    picture = SelectionPicture(model, rows[:PAIR_PLOT_POINTS], result.verdict, len(rows)) if options.plot else None
    estimate = replace(estimate, warnings=warnings, model=model, rows=len(rows), picture=picture)
    found = to_graph("selection", prepared, estimate)
    # A regression weight would be the very slope that selection distorts.
    return replace(found, edges=tuple(replace(edge, weight=None) for edge in found.edges))


def _usable_rows(prepared: Prepared) -> tuple[Floats, Mask]:
    """The complete rows, and those of them that are neither outliers nor in a point mass at a floor or a ceiling."""
    rows = complete_rows_of(mechanisms.independent_rows(prepared.data))
    kept = ~at_point_mass(rows)
    if kept.sum() >= FEWEST_ROWS:
        kept[kept] = ~outliers(rows[kept]).any(axis=1)
    fix = "Add more, or run `causalcli orient`."
    require_rows(int(kept.sum()), FEWEST_ROWS, "a selected pair", fix, "complete, independent row")
    for column, values in zip(prepared.data.table.columns, rows[kept].T, strict=True):
        if column.kind == "category" or len(np.unique(values)) < FEWEST_VALUES:
            raise InputError(
                f"A selected pair needs numbers that take {FEWEST_VALUES} values or more, and {column.name!r} does "
                "not. Choose other columns, or run `causalcli orient`."
            )
    return rows, kept


def _direction_test(directions: list[Direction], rows: Floats, rng: Generator) -> DirectionResult:
    """An arrow needs a model that fits, and a clear lead over every candidate of the other direction."""
    effective_rows = min(len(rows), SELECTION_ROWS)
    preferred = preference(*directions)
    cause = int(preferred < 0)
    best, lead = directions[cause].best, directions[cause].lead(directions[1 - cause])
    misfit = dependence(rows[:effective_rows, cause], candidates.rosenblatt_residuals(best.model, rng)[:effective_rows])
    odds = log_odds_of(abs(preferred) / effective_rows, effective_rows, misfit.excess)
    log_odds = float(np.copysign(odds, preferred))
    if misfit.score > MISFIT:
        return DirectionResult("neither", log_odds, best.mechanism)
    # Along a straight line the two directions are one model. A column of few values loses as the effect in any case.
    decided = min(lead, candidates.bend(best.model) / 2) > MARGIN and not any(map(has_point_mass, rows.T))
    if decided:
        log_odds = float(np.copysign(max(odds, DECIDED_ODDS), preferred))
    return DirectionResult(arrow(preferred) if decided else "both", log_odds, best.mechanism)


def _cause(prepared: Prepared, options: SelectionOptions, graph: MixedGraph, result: DirectionResult) -> int:
    """The side that the mechanism is reported from: as the user says, or else by the sign of the log odds."""
    if options.cause in prepared.names or options.outcome in prepared.names:
        return int(options.cause == prepared.names[1] or options.outcome == prepared.names[0])
    return int(graph.arrows[1, 0]) if graph.arrows.any() else int(result.log_odds < 0)


def _model(direction: Direction, names: tuple[str, str], rows: Floats, identifiable: bool) -> PairModel:
    best = direction.best
    selecting = next(candidate for candidate in direction.candidates if candidate.selects)
    causes, corrected = candidates.mechanism(best.model)
    outcomes, weights = candidates.selection_function(selecting.model)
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
            "known_up_to": KNOWN_UP_TO[selecting.mechanism],
        },
    }


def _warnings(
    direction: Direction, other: Direction, names: tuple[str, str], result: DirectionResult
) -> Iterator[Note]:
    cause, outcome = names
    if result.verdict == "backward":
        text = f"The data says that {outcome!r} causes {cause!r}. The curves are for the other way, as was asked."
        yield Note("cause_reversed", text, names)
    if result.verdict == "neither":
        text = "No model fits in either direction, so the curves, and what is said of selection, are doubtful."
        yield Note("no_model_fits", text, names)
    elif direction.best.selects and direction.evidence(direction.best) < CLOSE:
        text = f"The evidence of selection is weak: a distorted {outcome!r} or uneven noise fits nearly as well."
        yield Note("weak_selection", text, names)
    elif direction.best.selects and other.evidence(direction.best) < 0:
        text = f"Selection is needed only if {cause!r} causes {outcome!r}. The other way fits as well without it."
        yield Note("selection_one_way", text, names)
