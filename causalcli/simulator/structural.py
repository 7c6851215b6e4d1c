"""Independent rows from a random DAG of mechanisms."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from string import ascii_lowercase

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Indices
from causalcli.results import Edge, Graph, Node
from causalcli.simulator import mechanisms
from causalcli.simulator.design import (
    DECIMALS,
    PILOT_ROWS,
    Design,
    Simulation,
    drawn_table,
    random_dag,
    spans,
    with_common_causes,
)
from causalcli.simulator.mechanisms import Maker, Mechanism
from causalcli.spill import Source
from causalcli.table import Column

ERROR_SHARES = 0.15, 0.4
"""The range of the share of a column's variance that is error."""


@dataclass(frozen=True)
class Variable:
    """Its children see it standardized by `mean` and `sd`; the table holds that times `unit`."""

    name: str
    parents: Indices
    mechanism: Mechanism
    mean: float = 0.0
    sd: float = 1.0
    unit: float = 1.0


def _structural(design: Design, rng: Generator, *, makers: Sequence[Maker], hidden: float = 0.0) -> Simulation:
    """The makers share out the variables evenly. `hidden` is the number of hidden causes per observed variable."""
    latent = max(round(hidden * design.variables), 1) if hidden else 0
    parents = with_common_causes(random_dag(design.variables, design.edges, rng), latent, rng)
    places = rng.permutation(design.variables)
    names = [f"h{k}" for k in range(latent)] + [f"x{k}" for k in places]
    variables = _variables(names, parents, [makers[k % len(makers)] for k in rng.permutation(len(names))], rng)
    shown = latent + np.argsort(places)
    columns = [_column(variables[k]) for k in shown]
    table = drawn_table(columns, partial(_draw, variables, shown, design.rows), design, rng)
    nodes = (*map(Node, table.names), *(Node(name, "latent") for name in names[:latent]))
    return Simulation(table, Graph(command="simulate", kind="dag", nodes=nodes, edges=_edges(variables, nodes)))


linear = partial(_structural, makers=[mechanisms.linear])
non_gaussian = partial(_structural, makers=[mechanisms.non_gaussian])
nonlinear = partial(_structural, makers=[mechanisms.nonlinear])
categorical = partial(_structural, makers=[mechanisms.categorical])
mixed = partial(_structural, makers=[mechanisms.linear, mechanisms.categorical])
hidden = partial(_structural, makers=[mechanisms.linear], hidden=0.2)


def _variables(names: list[str], parents: list[Indices], makers: list[Maker], rng: Generator) -> list[Variable]:
    """Standardize each number on a pilot run and give it random units, so that variance says nothing of order."""
    variables: list[Variable] = []
    pilot = np.empty((len(names), PILOT_ROWS))
    for k, (name, causes, make) in enumerate(zip(names, parents, makers, strict=True)):
        variable = Variable(name, causes, make([variables[cause].mechanism.levels for cause in causes], rng))
        drawn = variable.mechanism.draw(pilot[causes], rng)
        if not variable.mechanism.levels:
            variable = replace(variable, mean=float(drawn.mean()), sd=float(drawn.std()), unit=10 ** rng.random())
        pilot[k] = (drawn - variable.mean) / variable.sd
        variables.append(variable)
    return variables


def _draw(variables: list[Variable], shown: Indices, rows: int, rng: Generator) -> Iterator[Floats]:
    units = np.array([variables[k].unit for k in shown])
    for span in spans(rows, len(variables)):
        values = np.empty((len(variables), len(span)))
        for k, variable in enumerate(variables):
            values[k] = (variable.mechanism.draw(values[variable.parents], rng) - variable.mean) / variable.sd
        yield values[shown].T * units


def _column(variable: Variable) -> Column:
    levels = tuple(ascii_lowercase[: variable.mechanism.levels])
    return Column(variable.name, "category" if levels else "number", levels)


def _edges(variables: list[Variable], nodes: Sequence[Node]) -> tuple[Edge, ...]:
    edges = []
    for effect in variables:
        slopes = effect.mechanism.weights or [None] * len(effect.parents)
        for cause, slope in zip((variables[k] for k in effect.parents), slopes, strict=True):
            weight = None if slope is None else slope / effect.sd * effect.unit / cause.unit
            edges.append(Edge(cause.name, effect.name, weight=weight))
    place = {node.id: k for k, node in enumerate(nodes)}
    return tuple(sorted(edges, key=lambda edge: (place[edge.source], place[edge.target])))


def measurement_error(design: Design, rng: Generator) -> Simulation:
    """Disturbances are not Gaussian, and errors are. The truth has each node's `error_variance`."""
    pilot = non_gaussian(replace(design, rows=PILOT_ROWS, gaps=0), deepcopy(rng)).table
    exact = non_gaussian(design, rng)
    shares = rng.uniform(*ERROR_SHARES, design.variables)
    variances = pilot.summary.sd**2 * shares / (1 - shares)
    batches = partial(_readings, exact.table.batches, np.sqrt(variances), int(rng.integers(2**63)))
    nodes = tuple(
        Node(name, extra={"error_variance": v}) for name, v in zip(pilot.names, variances.tolist(), strict=True)
    )
    return Simulation(replace(exact.table, batches=batches), replace(exact.truth, nodes=nodes))


def _readings(exact: Source, spreads: Floats, seed: int) -> Iterator[Floats]:
    rng = np.random.default_rng(seed)
    return ((batch + spreads * rng.standard_normal(batch.shape)).round(DECIMALS) for batch in exact())
