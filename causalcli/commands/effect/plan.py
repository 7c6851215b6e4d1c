"""From a stored graph to the regressions that it calls for, by name."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, islice

import numpy as np

from causalcli.commands.effect import EffectOptions
from causalcli.commands.effect.results import Case, Effect, Point
from causalcli.errors import InputError, Note, listed
from causalcli.graph.adjustment import Branch, Query, ambiguous_triples, branches
from causalcli.graph.mixed import CIRCLE, HEAD, TAIL, MixedGraph, ordered
from causalcli.graph.walks import descendants, topological_order
from causalcli.limits.effect import EFFECT_CASE_WORK, EFFECT_CASES, FEWEST_EFFECT_CASES, SUSPECTED_CONFOUNDERS
from causalcli.results import Edge, EdgeType, Graph
from causalcli.stats.regression import Estimates

NO_EFFECT = Case(estimate=0.0, interval=(0.0, 0.0), adjustment=())

_MARKS = {"-": TAIL, "<": HEAD, ">": HEAD, "o": CIRCLE}
_UNCONFOUNDED = "non-gaussian"
"""The evidence of an arrow that leaves independent noise, which a hidden cause would not."""


def points(places: Iterable[str | float], estimates: Estimates) -> tuple[Point, ...]:
    rows = zip(places, estimates.values.tolist(), estimates.intervals().tolist(), strict=True)
    return tuple(Point(at, value, (low, high)) for at, value, (low, high) in rows)


def answer(
    options: EffectOptions, cases: Sequence[Case], open_edges: Sequence[str], unbounded: Note | None, meaning: str
) -> Effect:
    """The effect is identified if the cases are all there are, and all the same."""
    cause, outcome = options.question
    different = list(dict.fromkeys(replace(case, assuming=()) for case in cases))
    possible = tuple(sorted({case.estimate for case in different if case.estimate is not None}))
    effect = partial(Effect, command="effect", cause=cause, outcome=outcome, meaning=meaning, possible=possible)
    if not unbounded and len(different) == 1:
        figures = {name: value for name, value in vars(different[0]).items() if name != "assuming"}
        return effect(identifiable=True, why=_identified(different[0], cause, outcome), **figures)
    text = (
        f"It depends on the direction of {listed(open_edges, 4)}. If you know that, set it in the graph, or find the "
        'graph with a --knowledge file that says required = [["cause", "effect"]].'
    )
    why = unbounded or Note("undirected", text, edges=open_edges)
    return effect(identifiable=False, why=why, exhaustive=not unbounded, open_edges=(*open_edges,), cases=(*cases,))


def may_hide_a_cause(edges: Sequence[str]) -> Note:
    text = f"A hidden common cause may lie behind {listed(edges, 3)}, so the effect may have any value."
    return Note("hidden-cause", text, edges=edges)


def _identified(case: Case, cause: str, outcome: str) -> Note:
    if case == NO_EFFECT:
        return Note("no-path", f"The graph has no directed path from {cause!r} to {outcome!r}.", [cause, outcome])
    if case.response:
        return Note("refitted", "The graph's edges were refitted, and the change was followed along them.")
    if case.adjustment:
        return Note("adjusted", f"Adjusting for {listed(case.adjustment)} leaves no back door open.", case.adjustment)
    return Note("no-back-door", "The graph has no open back door, so nothing needs adjusting for.")


@dataclass(frozen=True)
class Plan:
    """Nodes are numbered as in `names`. Any beyond them are hidden causes that an edge stands for."""

    names: Sequence[str]
    branches: Sequence[Branch]
    open_edges: tuple[str, ...] = ()
    unbounded: Note | None = None
    """Why the effect may be none of those of the branches."""
    provided: tuple[str, ...] = ()
    """What every causal branch assumes beside its arrows."""

    def assuming(self, branch: Branch) -> tuple[str, ...]:
        arrows = (f"{self.names[a]} --> {self.names[b]}" for a, b in branch.assumed)
        if not (branch.causal or branch.assumed):
            return ("there is no directed path",)
        return (*arrows, *(self.provided if branch.causal else ()))


def plan_of(graph: Graph, cause: str, outcome: str, hidden: Collection[str], constant: Collection[str]) -> Plan:
    """`hidden` nodes cannot be adjusted for. `constant` ones pass nothing on."""
    names = sorted(node.id for node in graph.nodes)
    edges = [as_evidence(edge) for edge in graph.edges if edge.source not in constant and edge.target not in constant]
    asked = _Question(names, names.index(cause), names.index(outcome), {names.index(name) for name in hidden})
    if graph.kind == "cyclic":
        return asked.with_feedback(edges)
    by_marks = any(edge.type not in ("-->", "---") or (edge.oriented_by or "").startswith("zhang") for edge in edges)
    if (graph.kind == "pag" or by_marks) and not asked.draws_hidden_causes(edges):
        return asked.in_pag(edges)
    return asked.in_dags(edges, skeleton=graph.kind == "skeleton")


def as_evidence(edge: Edge) -> Edge:
    """A guessed arrow says no more than a line."""
    return replace(edge, type="---") if edge.oriented_by == "guess" else edge


def spelt(edge: Edge) -> str:
    return f"{edge.source} {edge.type} {edge.target}"


@dataclass(frozen=True)
class _Question:
    names: list[str]
    x: int
    y: int
    hidden: set[int]

    def in_dags(self, edges: Sequence[Edge], skeleton: bool = False) -> Plan:
        """Each <-> edge, and each that no mechanism fits, gets a hidden cause of its two ends."""
        confounded = [edge for edge in edges if edge.type == "<->" or edge.verdict == "neither"]
        drawn = self._graph([edge for edge in edges if edge.type != "<->"])
        if len(topological_order(drawn.arrows)) < drawn.size:
            return self.with_feedback(edges)
        graph = self._with_hidden_causes(drawn, confounded, skeleton)
        hidden = self.hidden.union(range(drawn.size, graph.size))
        lines = {ordered(*self._ends(edge)): spelt(edge) for edge in edges if edge.type == "---"}
        most = int(np.clip(EFFECT_CASE_WORK // max(len(lines), 1), FEWEST_EFFECT_CASES, EFFECT_CASES))
        found = list(islice(branches(graph, self.x, self.y, hidden), most + 1))
        split = dict.fromkeys(ordered(*arrow) for branch in found for arrow in branch.assumed)
        plan = Plan(self.names, found[:most], tuple(lines[pair] for pair in split))
        if any(branch.adjustment is None for branch in found):
            plan = self._without_suspected(edges, skeleton) or plan
            return replace(plan, unbounded=self._confounding(graph, confounded))
        if len(found) > most:
            text = f"So many edges lack a direction that only {most} cases were tried."
            return replace(plan, unbounded=Note("too-many-cases", text))
        return plan

    def _with_hidden_causes(self, drawn: MixedGraph, confounded: Sequence[Edge], skeleton: bool) -> MixedGraph:
        suspect = range(drawn.size) if skeleton else [end for edge in confounded for end in self._ends(edge)]
        graph = MixedGraph(np.pad(drawn.marks, (0, len(confounded))), ambiguous=ambiguous_triples(drawn, suspect))
        for node, edge in enumerate(confounded, drawn.size):
            for end in self._ends(edge):
                graph.orient(node, end, "hidden")
                others = np.flatnonzero(graph.marks[end]).tolist()
                graph.ambiguous.update((other, end, node) for other in others if other != node)
        return graph

    def _without_suspected(self, edges: Sequence[Edge], skeleton: bool) -> Plan | None:
        """The cases if the causes that were only suspected do not exist. None if that yields no estimate either."""
        if all(edge.verdict != "neither" for edge in edges):
            return None
        plan = self.in_dags([replace(edge, verdict=None) for edge in edges], skeleton)
        estimable = any(branch.causal and branch.adjustment is not None for branch in plan.branches)
        return replace(plan, provided=("no hidden cause",)) if estimable else None

    def in_pag(self, edges: Sequence[Edge]) -> Plan:
        graph = self._graph(edges)
        if len(topological_order(graph.arrows)) < graph.size:
            raise InputError("The graph has both a cycle of arrows and the marks of a PAG. Remove one of the two.")
        joined = descendants(graph.links, [self.x])
        selected = [spelt(e) for e in edges if e.type in ("---", "--o") and self._ends(e)[0] in joined]
        if selected and self.y in joined:
            text = f"In a PAG, {listed(selected, 3)} means that the sample was selected, which no adjustment undoes."
            return Plan(self.names, [], tuple(selected), Note("selected", text))
        sure = {self._ends(edge) for edge in edges if edge.type == "-->" and edge.oriented_by == _UNCONFOUNDED}
        query = Query(graph, self.x, self.y, ancestral=True)
        if not query.first_steps():
            return Plan(self.names, [Branch((), causal=False)])
        unsure = [node for node in query.unsure_steps() if (self.x, node) not in sure]
        if not (doors := unsure or query.back_doors(self.hidden)):
            return Plan(self.names, [Branch((), True, tuple(query.best_set(self.hidden)))])
        by_ends = {ordered(*self._ends(edge)): spelt(edge) for edge in edges}
        blamed = tuple(by_ends[ordered(self.x, node)] for node in doors)
        text = f"No set of columns closes the back door through {listed(blamed, 3)}, so no adjustment gives it."
        why = may_hide_a_cause(blamed) if unsure else Note("open-back-door", text)
        return Plan(self.names, self._examples(edges, query), blamed, why, ("no circle hides a common cause",))

    def _examples(self, edges: Sequence[Edge], query: Query) -> list[Branch]:
        """Some effects that a PAG allows: those with no hidden cause but the drawn ones, and maybe none at all."""
        plain: dict[EdgeType, EdgeType] = {"o->": "-->", "o-o": "---"}
        read = [replace(edge, type=plain.get(edge.type, edge.type)) for edge in edges]
        found = [branch for branch in self.in_dags(read).branches if branch.adjustment is not None]
        pag, steps = query.pag, query.first_steps()
        may_lack = all(pag.at[self.x][node] == CIRCLE for node in steps) and not any(
            pag.non_collider(a, self.x, b) for a, b in combinations(steps, 2)
        )
        return [Branch((), causal=False)] * (may_lack and all(branch.causal for branch in found)) + found

    def with_feedback(self, edges: Sequence[Edge]) -> Plan:
        """Loops elsewhere do no harm: a cause that is on none is shielded by its parents."""
        leads = np.zeros((len(self.names),) * 2, dtype=bool)
        for edge in edges:
            a, b = self._ends(edge)
            leads[a, b] = True
            leads[b, a] |= edge.type != "-->"
        below, parents = descendants(leads, [self.x]), set(np.flatnonzero(leads[:, self.x]).tolist())
        if self.y not in below:
            return Plan(self.names, [Branch((), causal=False)])
        if looping := sorted(parents & below):
            through = listed(self.names[node] for node in looping)
            why = f"The cause may lie on a feedback loop, through {through}, and no adjustment undoes feedback."
        elif parents & self.hidden or any(e.verdict == "neither" and self.x in self._ends(e) for e in edges):
            why = "The graph has feedback, and the cause may have a hidden parent, so no adjustment is safe."
        else:
            return Plan(self.names, [Branch((), True, tuple(sorted(parents)))])
        return Plan(self.names, [], unbounded=Note("feedback", why))

    def draws_hidden_causes(self, edges: Sequence[Edge]) -> bool:
        """Whether <-> joins a node to its own ancestor. No PAG has that, so it is a DAG with its hidden causes."""
        if any(edge.type not in ("-->", "<->") for edge in edges):
            return False
        arrows = self._graph([edge for edge in edges if edge.type == "-->"]).arrows
        pairs = [self._ends(edge) for edge in edges if edge.type == "<->"]
        return any(b in descendants(arrows, [a]) or a in descendants(arrows, [b]) for a, b in pairs)

    def _confounding(self, graph: MixedGraph, confounded: Sequence[Edge]) -> Note:
        """Names the hidden nodes that alone leave a back door open or, if none does, all that are near."""
        suspected = dict(enumerate(map(spelt, confounded), len(self.names)))
        query, above = Query(graph, self.x, self.y), descendants((graph.arrows | graph.undirected).T, [self.x, self.y])
        near = [node for node in (*sorted(self.hidden), *suspected) if node in above][:SUSPECTED_CONFOUNDERS]
        beside = [node for node in near if graph.marks[node, self.x]]
        usual = query.back_doors()
        blamed = [node for node in near if query.back_doors([node]) != usual] or beside or near
        if named := [self.names[node] for node in blamed if node not in suspected]:
            text = f"No adjustment closes every back door, since there is no column for {listed(named, 3)}."
            return Note("open-back-door", text, named)
        return may_hide_a_cause([suspected[node] for node in blamed])

    def _graph(self, edges: Sequence[Edge]) -> MixedGraph:
        marks = np.zeros((len(self.names),) * 2, dtype=np.int8)
        for edge in edges:
            a, b = self._ends(edge)
            wanted = _MARKS[edge.type[0]], _MARKS[edge.type[2]]
            if marks[a, b] and (marks[b, a], marks[a, b]) != wanted:
                raise InputError(f"The graph joins {edge.source!r} and {edge.target!r} in two ways. Keep one edge.")
            marks[b, a], marks[a, b] = wanted
        return MixedGraph(marks)

    def _ends(self, edge: Edge) -> tuple[int, int]:
        return bisect_left(self.names, edge.source), bisect_left(self.names, edge.target)
