"""The cases to be estimated where there is no graph: from what the user knows, and from the columns that matter."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from causalcli.arrays import Mask
from causalcli.commands.effect import EffectOptions
from causalcli.commands.effect.plan import NO_EFFECT, Plan
from causalcli.commands.effect.results import Case
from causalcli.commands.effect.sample import TIE_LEVEL, Sample
from causalcli.errors import InputError, Note, joined, listed
from causalcli.graph.constraints import Constraints
from causalcli.graph.walks import ancestors, descendants, reach
from causalcli.limits import CONTROL_CODES, CONTROL_TERMS, PIVOTAL_COLUMNS
from causalcli.methods.effects.controls import double_selection
from causalcli.results import Graph, Knowledge
from causalcli.table import Table

FEWEST_ROWS_PER_CONTROL = 4
"""With fewer, the controls are chosen by double selection."""
NOTABLE_SHIFT = 1.0
"""In standard errors: how far adjusting for a column must move the estimate, for the answer to hang on it."""


class Order(NamedTuple):
    """What the options say of each column's place, against the cause."""

    before: list[str]
    unsure: list[str]
    """Neither known to come before the cause, nor known to do nothing to it."""
    is_directed: bool
    """Whether the outcome is known to do nothing to the cause."""
    is_ruled_out: bool


def order_of(options: EffectOptions, table: Table) -> Order:
    names, knowledge = sorted(table.names), options.knowledge or Knowledge()
    known, (x, y) = Constraints.of(knowledge, names, table.left_out), map(names.index, options.question)

    def may_follow(forbidden: Mask, not_ancestor: Mask, required: Mask) -> set[int]:
        return {k for k in descendants(~forbidden, [x]) if not not_ancestor[x, k]} - ancestors(required, [x])

    # Constraints put a randomized column first of all, so the tiers are read by themselves.
    later = Constraints.of(replace(knowledge, randomized=()), names, table.left_out).not_ancestor
    below = may_follow(known.forbidden, later, known.required)
    above = may_follow(known.forbidden.T, later.T, known.required.T)
    named = [name for name in (*(options.adjust or ()), options.instrument) if name]
    if barred := [name for name in named if later[names.index(name), x]]:
        raise InputError(f"The tiers put {listed(barred)} after the cause, where it cannot be used. Change either.")
    free = {k for k, name in enumerate(names) if name not in (*options.question, options.instrument, options.weights)}
    below -= {names.index(options.context)} if options.context else set()
    if options.adjust is not None:
        return Order(sorted(set(options.adjust)), [], True, y not in below)
    if options.instrument:
        before = [names[k] for k in sorted(free - below) if not later[k, names.index(options.instrument)]]
        return Order(before, [], True, y not in below)
    before, unsure = ([names[k] for k in sorted(some)] for some in (free - below, free & below & above))
    return Order(before, unsure, y not in above, y not in below)


def plan_of_design(sample: Sample, order: Order, search: Callable[[], Graph]) -> Plan:
    """`search` finds a graph, which only ever suggests one more case."""
    options, (cause, outcome) = sample.options, sample.options.question
    if order.is_ruled_out:
        text = f"The knowledge rules out any effect of {cause!r} on {outcome!r}."
        return Plan([NO_EFFECT], why=Note("ruled-out", text, options.question))
    # A unit's own level is adjusted for where the knowledge puts it first, or gives no order at all.
    idle = order.unsure if sample.is_dated else [sample.time, order.is_directed and sample.units]
    names = [name for name in (*order.before, *(n for n in order.unsure if n not in idle)) if name in sample.cells]
    kept = names if options.adjust is not None else _adjustable(sample, names)
    before, unsure = ([name for name in some if name in kept] for some in (order.before, order.unsure))
    pivotal, matters = _pivotal(sample, before, unsure) if unsure else ([], False)
    is_directed, may_hide = order.is_directed or sample.is_dated, options.latent and not options.is_randomized
    if is_directed and not (matters or may_hide):
        case = Case(adjustment=tuple(before), instruments=(options.instrument,) if options.instrument else None)
        return Plan([case], why=None if options.instrument else _assumed(options, before))

    others = joined(unsure, 3) if is_directed else "all other columns"
    after = {frozenset(unsure): f"{cause} comes before {others if unsure else outcome}"}
    after.setdefault(frozenset(), f"{cause} comes after {others}")
    for some in (some for count in range(len(pivotal)) for some in combinations(pivotal, count + 1)):
        after.setdefault(frozenset(some), f"{cause} comes before only {joined(some)}")
    if len(unsure) > PIVOTAL_COLUMNS and not is_directed:
        arrows = [edge for edge in search().edges if edge.type == "-->" and edge.oriented_by != "guess"]
        found = reach(options.question, lambda name: (edge.target for edge in arrows if edge.source == name))
        after.setdefault(frozenset(found.intersection(unsure)), "the arrows that a search finds are right")
    cases = [Case(assuming=(text,), adjustment=tuple(sorted(set(kept) - some))) for some, text in after.items()]
    hangs = [f"{cause!r} comes before or after {listed(pivotal or unsure, 4)}"] * matters
    hangs += [f"{cause!r} comes before {outcome!r}"] * (not is_directed)
    hangs += ["a hidden cause moves both"] * (may_hide or not is_directed)
    fix = "--randomized or --instrument" if may_hide else "--tiers, --randomized or --adjust"
    text = f"It hangs on whether {', and whether '.join(hangs)}. To settle that, give {fix}."
    either = f"{_assumed(options, before)} The interval also covers adjusting for {listed(pivotal or unsure, 4)}."
    if_alike = Note("adjusted", either, before) if is_directed and not may_hide else None
    return Plan(cases, unbounded=Note("unknown-order", text, pivotal), if_alike=if_alike)


def _adjustable(sample: Sample, names: list[str]) -> list[str]:
    """Not the labels of groups that share the cause, nor of nearly single rows; and no more than the rows can bear."""
    rows, levels = len(sample.places), {name: len(sample.columns[name].levels) for name in names}
    labels = {name for name in names if sample.columns[name].unordered and sample.fixes_cause(name)}
    names = [name for name in names if name not in labels and levels[name] <= min(rows / 2, CONTROL_CODES)]
    most = rows // FEWEST_ROWS_PER_CONTROL
    if sum(max(levels[name] - 1, 1) for name in names) <= most and len(names) <= CONTROL_TERMS:
        return names
    fitted = sample.rows(names, fill=True)
    return double_selection(fitted.cause, fitted.outcome, fitted.controls, 2 * most)


def _pivotal(sample: Sample, before: list[str], unsure: list[str]) -> tuple[list[str], bool]:
    """The `unsure` columns that move the estimate most, and whether any does so, or all do together."""
    rows = sample.rows([*before, *unsure], fill=True)
    found = rows.ties(together=unsure) | rows.ties()
    level = TIE_LEVEL / (len(unsure) + 1)
    moving = {n: t.shift for n, t in found.items() if n not in before and t.shift > NOTABLE_SHIFT and t.p_value < level}
    return sorted(filter(None, moving), key=lambda name: -moving[name])[:PIVOTAL_COLUMNS], bool(moving)


def _assumed(options: EffectOptions, before: list[str]) -> Note:
    if options.is_randomized:
        gain = f" Adjusting for {listed(before)} only narrows the interval." if before else ""
        return Note("randomized", f"{options.cause!r} was assigned by chance, so nothing confounds it.{gain}", before)
    adjusted = f"Adjusted for {listed(before)}. Nothing else" if before else "Not adjusted. Nothing"
    return Note("adjusted", f"{adjusted} is taken to be a common cause of the two.", before)
