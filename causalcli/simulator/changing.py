"""A linear system over time in which some mechanisms drift or jump: in level, in a slope, or in noise."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Indices
from causalcli.results import Edge, Graph, Node
from causalcli.simulator.design import PILOT_ROWS, Design, Simulation, drawn_table, random_dag, spans
from causalcli.table import Column

CONTEXT = "context"
CHANGING_SHARE = 0.3

Force = Callable[[Floats], Floats]
"""From times on [0, 1] to values of about unit spread."""


@dataclass
class _Variable:
    name: str
    parents: Indices
    weights: Floats
    part: str | None
    force: Force
    jump: int | None
    unit: float
    sd: float = 1.0

    def draw(self, parents: Floats, times: Floats, rng: Generator) -> Floats:
        force, noise = self.force(times), rng.standard_normal(len(times))
        values: Floats = self.weights @ parents + noise * (np.exp(force / 2) if self.part == "noise" else 1)
        if self.part in ("level", "slope"):
            values += force * (1 if self.part == "level" else 0.6 * parents[0])
        return values / self.sd


def changing(design: Design, rng: Generator) -> Simulation:
    places = rng.permutation(design.variables)
    changed = rng.permutation(design.variables) < max(round(CHANGING_SHARE * design.variables), 1)
    families = zip(places, random_dag(design.variables, design.edges, rng), changed, strict=True)
    variables = [_variable(f"x{place}", parents, changes, design.rows, rng) for place, parents, changes in families]
    # A pilot run gives each variable unit variance, so that variance says nothing of order.
    pilot = np.empty((design.variables, PILOT_ROWS))
    for k, variable in enumerate(variables):
        drawn = variable.draw(pilot[variable.parents], np.linspace(0, 1, PILOT_ROWS), rng)
        variable.sd = float(drawn.std())
        pilot[k] = drawn / variable.sd
    shown = np.argsort(places)
    columns = (Column(CONTEXT), *(Column(variables[k].name) for k in shown))
    table = drawn_table(columns, partial(_draw, variables, shown, design.rows), design, rng, keys=1)
    return Simulation(table, _truth(variables, shown))


def _variable(name: str, parents: Indices, changes: bool, rows: int, rng: Generator) -> _Variable:
    weights = rng.uniform(0.5, 1.2, len(parents)) * rng.choice([-1, 1], len(parents))
    part = str(rng.choice(["level", "noise", "slope"][: 2 + bool(len(parents))])) if changes else None
    jump = round(rows * rng.uniform(0.2, 0.8)) if rng.random() < 0.5 else None
    force = partial(_wave, rng.uniform(1, 4), rng.random()) if jump is None else partial(_step, jump / rows)
    return _Variable(name, parents, weights, part, force, jump, 10 ** rng.random())


def _wave(cycles: float, phase: float, times: Floats) -> Floats:
    wave: Floats = np.sqrt(2) * np.sin(2 * np.pi * (cycles * times + phase))
    return wave


def _step(moment: float, times: Floats) -> Floats:
    return np.where(times < moment, -1.0, 1.0)


def _draw(variables: list[_Variable], shown: Indices, rows: int, rng: Generator) -> Iterator[Floats]:
    units = np.array([variables[k].unit for k in shown])
    for span in spans(rows, len(variables)):
        steps = np.arange(span.start, span.stop, dtype=float)
        values = np.empty((len(variables), len(span)))
        for k, variable in enumerate(variables):
            values[k] = variable.draw(values[variable.parents], steps / rows, rng)
        yield np.column_stack([steps, values[shown].T * units])


def _truth(variables: list[_Variable], shown: Indices) -> Graph:
    nodes, edges = [Node(CONTEXT, "context")], []
    for effect in (variables[k] for k in shown):
        causes = [variables[k].name for k in effect.parents]
        edges += [Edge(cause, effect.name) for cause in [*[CONTEXT] * bool(effect.part), *causes]]
        change = {"changing": True, "part": effect.part} | ({} if effect.jump is None else {"jump": effect.jump})
        nodes.append(Node(effect.name, extra=change if effect.part else {}))
    place = {node.id: k for k, node in enumerate(nodes)}
    edges.sort(key=lambda edge: (place[edge.source], place[edge.target]))
    return Graph(command="simulate", kind="dag", nodes=tuple(nodes), edges=tuple(edges))
