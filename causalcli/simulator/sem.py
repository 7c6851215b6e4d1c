"""Structural equation models: rows from a random DAG, in which each variable is a random function of its parents."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from string import ascii_lowercase
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Indices
from causalcli.results import Edge, Node
from causalcli.simulator import Scenario, sampling
from causalcli.simulator.sampling import Noise, Simulation, drawn_table, random_dag, random_weights, spans, true_graph
from causalcli.table import Column, Table

PILOT_ROWS = 1000
CHANGING_SHARE = 0.3
ERROR_SHARES = 0.15, 0.4
"""The range of the share of a column's variance that is measurement error."""
CONTEXT = "context"
TIME = -1
"""As a parent: the time of a row, from 0 to 1."""

Effect: TypeAlias = Callable[[Floats], Floats]

# None grows faster than a line, so long chains keep their tails in bounds.
CURVES: tuple[Effect, ...] = (
    lambda x: np.tanh(2 * x),
    lambda x: np.hypot(1, 2 * x),
    lambda x: np.logaddexp(0, 3 * x),
    lambda x: np.sin(1.5 * x),
    lambda x: np.exp(-(x**2)),
)


@dataclass
class Mechanism:
    """Its children see it standardized by `mean` and `sd`; the table holds that times `unit`."""

    draw: Callable[[Floats, Generator], Floats]
    """(parents, rows) -> (rows,)."""
    levels: int = 0
    weights: Sequence[float | None] = ()
    """Per parent, the slope of an effect that is linear."""
    mean: float = 0.0
    sd: float = 1.0
    unit: float = 1.0

    def standardized(self, parents: Floats, rng: Generator) -> Floats:
        return (self.draw(parents, rng) - self.mean) / self.sd


Maker: TypeAlias = Callable[[Sequence[int], Generator], Mechanism]
"""Takes the number of levels of each parent: 0 for a number, which arrives standardized."""


def _linear(parent_levels: Sequence[int], rng: Generator, noise: Noise = Generator.standard_normal) -> Mechanism:
    """A weighted sum plus noise, in which a category shifts the level."""

    def effect(weight: float, levels: int) -> Effect:
        if not levels:
            return lambda values: weight * values
        shifts = weight * _contrasts((levels, 1), rng)[:, 0]
        return lambda values: shifts[values.astype(np.intp)]

    terms = list(zip(random_weights(len(parent_levels), rng).tolist(), parent_levels, strict=True))
    draw = partial(_additive, [effect(*term) for term in terms], noise, rng.uniform(0.7, 1.4))
    return Mechanism(draw, weights=[None if levels else weight for weight, levels in terms])


def _non_gaussian(parent_levels: Sequence[int], rng: Generator) -> Mechanism:
    return _linear(parent_levels, rng, sampling.random_noise(rng))


def _nonlinear(parent_levels: Sequence[int], rng: Generator) -> Mechanism:
    """An additive noise model. Each curve spreads a Gaussian parent as far as a line of its weight would."""

    def effect(weight: float) -> Effect:
        curve, offset = CURVES[rng.integers(len(CURVES))], rng.uniform(-0.5, 0.5)
        scale = weight / float(curve(rng.standard_normal(200) - offset).std())
        return lambda values: scale * curve(values - offset)

    effects = list(map(effect, random_weights(len(parent_levels), rng)))
    return Mechanism(partial(_additive, effects, Generator.standard_normal, rng.uniform(0.4, 0.8)))


def _additive(effects: Sequence[Effect], noise: Noise, spread: float, parents: Floats, rng: Generator) -> Floats:
    start = spread * noise(rng, parents.shape[1])
    return sum((effect(values) for effect, values in zip(effects, parents, strict=True)), start)


def _categorical(parent_levels: Sequence[int], rng: Generator) -> Mechanism:
    """A multinomial logit of two to four levels."""
    levels = int(rng.integers(2, 5))
    base = rng.normal(0, 0.3, (levels, 1))
    slopes = [rng.uniform(0.7, 1.2) * _contrasts((levels, count or 1), rng) for count in parent_levels]

    def draw(parents: Floats, rng: Generator) -> Floats:
        utility = base + rng.gumbel(size=(levels, parents.shape[1]))
        for values, count, slope in zip(parents, parent_levels, slopes, strict=True):
            utility += slope[:, values.astype(np.intp)] if count else slope * values
        return np.asarray(utility.argmax(axis=0), float)

    return Mechanism(draw, levels)


def _contrasts(shape: tuple[int, int], rng: Generator) -> Floats:
    """A table of unit spread whose rows and columns sum to 0, so that all of it is effect and none is baseline."""
    table = rng.standard_normal(shape)
    table -= table.mean(axis=0)
    if shape[1] > 1:
        table -= table.mean(axis=1, keepdims=True)
    return table / float(table.std())


def _model(scenario: Scenario, rng: Generator, *, makers: Sequence[Maker], hidden: float = 0.0) -> Simulation:
    """The makers share out the variables evenly. `hidden` is the number of hidden causes per observed variable."""
    latent = max(round(hidden * scenario.variables), 1) if hidden else 0
    parents = _with_confounders(random_dag(scenario.variables, scenario.edges, rng), latent, rng)
    places = rng.permutation(scenario.variables)
    names = [f"h{k}" for k in range(latent)] + [f"x{k}" for k in places]
    mechanisms: list[Mechanism] = []
    edges, pilot = [], np.empty((len(names), PILOT_ROWS))
    for k, (causes, turn) in enumerate(zip(parents, rng.permutation(len(names)), strict=True)):
        mechanisms.append(own := makers[turn % len(makers)]([mechanisms[cause].levels for cause in causes], rng))
        drawn = own.draw(pilot[causes], rng)
        if not own.levels:  # Standardized on a pilot run and given random units, variance says nothing of order.
            own.mean, own.sd, own.unit = float(drawn.mean()), float(drawn.std()), 10 ** rng.random()
        pilot[k] = (drawn - own.mean) / own.sd
        for cause, slope in zip(causes, own.weights or [None] * len(causes), strict=True):
            weight = None if slope is None else slope / own.sd * own.unit / mechanisms[cause].unit
            edges.append(Edge(names[cause], names[k], weight=weight))
    shown = latent + np.argsort(places)
    levels = {names[k]: tuple(ascii_lowercase[: mechanisms[k].levels]) for k in shown}
    columns = [Column(name, "category" if own else "number", own) for name, own in levels.items()]
    table = drawn_table(columns, partial(_rows, mechanisms, parents, shown, scenario.rows), scenario, rng)
    nodes = [*map(Node, table.names), *(Node(name, "latent") for name in names[:latent])]
    return Simulation(table, true_graph("dag", nodes, edges))


linear = partial(_model, makers=[_linear])
non_gaussian = partial(_model, makers=[_non_gaussian])
nonlinear = partial(_model, makers=[_nonlinear])
categorical = partial(_model, makers=[_categorical])
mixed = partial(_model, makers=[_linear, _categorical])
hidden = partial(_model, makers=[_linear], hidden=0.2)


def _with_confounders(parents: list[Indices], count: int, rng: Generator) -> list[Indices]:
    """Put `count` new roots first, each a cause of two or three of the old nodes."""
    causes: list[list[int]] = [[] for _ in parents]
    for cause in range(count):
        for child in rng.choice(len(parents), size=min(int(rng.integers(2, 4)), len(parents)), replace=False):
            causes[child].append(cause)
    roots = [np.empty(0, dtype=np.intp)] * count
    return roots + [np.array([*new, *(old + count)], dtype=np.intp) for new, old in zip(causes, parents, strict=True)]


def _rows(
    mechanisms: list[Mechanism], parents: list[Indices], shown: Indices, rows: int, rng: Generator, timed: bool = False
) -> Iterator[Floats]:
    """Ancestral sampling. If `timed`, a first column counts the rows."""
    units = np.array([mechanisms[k].unit for k in shown])
    for span in spans(rows, len(mechanisms)):
        steps, values = np.arange(span.start, span.stop, dtype=float), np.empty((len(mechanisms) + 1, len(span)))
        values[TIME] = steps / rows
        for k, mechanism in enumerate(mechanisms):
            values[k] = mechanism.standardized(values[parents[k]], rng)
        yield np.column_stack([steps, values[shown].T * units]) if timed else values[shown].T * units


def pilot_run(kind: Callable[[Scenario, Generator], Simulation], scenario: Scenario, rng: Generator) -> Table:
    """Some complete rows of the very system that `kind` will make of this generator."""
    return kind(replace(scenario, rows=PILOT_ROWS, gaps=0), deepcopy(rng)).table


def measurement_error(scenario: Scenario, rng: Generator) -> Simulation:
    """Disturbances are not Gaussian, and errors are. The truth has each node's `error_variance`."""
    pilot = pilot_run(non_gaussian, scenario, rng)
    exact, truth = non_gaussian(scenario, rng)
    shares, seed = rng.uniform(*ERROR_SHARES, scenario.variables), int(rng.integers(2**63))
    variances = pilot.summary.sd**2 * shares / (1 - shares)

    def measured() -> Iterator[Floats]:
        error = np.random.default_rng(seed).standard_normal
        return ((batch + np.sqrt(variances) * error(batch.shape)).round(sampling.DECIMALS) for batch in exact.batches())

    nodes = [Node(name, extra={"error_variance": v}) for name, v in zip(pilot.names, variances.tolist(), strict=True)]
    return Simulation(replace(exact, batches=measured), replace(truth, nodes=tuple(nodes)))


def changing(scenario: Scenario, rng: Generator) -> Simulation:
    """A linear system over time in which some mechanisms drift or have a change point: in level, slope or noise."""
    places = rng.permutation(scenario.variables)
    changes = rng.permutation(scenario.variables) < max(round(CHANGING_SHARE * scenario.variables), 1)
    parents = [np.append(causes, TIME) for causes in random_dag(scenario.variables, scenario.edges, rng)]
    made = [_drifting(len(causes) - 1, own, scenario.rows, rng) for causes, own in zip(parents, changes, strict=True)]
    mechanisms, pilot = [mechanism for mechanism, _ in made], np.empty((len(made) + 1, PILOT_ROWS))
    pilot[TIME] = np.linspace(0, 1, PILOT_ROWS)
    for k, mechanism in enumerate(mechanisms):
        drawn = mechanism.draw(pilot[parents[k]], rng)
        mechanism.sd = float(drawn.std())
        pilot[k] = drawn / mechanism.sd
    names, shown = [*(f"x{k}" for k in places), CONTEXT], np.argsort(places)
    nodes = [Node(CONTEXT, "context"), *(Node(names[k], extra=made[k][1]) for k in shown)]
    edges = [Edge(names[cause], names[k]) for k in shown for cause in parents[k] if cause != TIME or changes[k]]
    draw = partial(_rows, mechanisms, parents, shown, scenario.rows, timed=True)
    table = drawn_table((Column(node.id) for node in nodes), draw, scenario, rng, keys=1)
    return Simulation(table, true_graph("dag", nodes, edges))


def _drifting(causes: int, changes: bool, rows: int, rng: Generator) -> tuple[Mechanism, dict[str, object]]:
    """A mechanism whose last parent is the time, and what its node says of the change."""
    weights = random_weights(causes, rng)
    part = str(rng.choice(["level", "noise", "slope"][: 2 + bool(causes)])) if changes else None
    change_point = round(rows * rng.uniform(0.2, 0.8)) if rng.random() < 0.5 else None
    cycles, phase = (rng.uniform(1, 4), rng.random()) if change_point is None else (0, 0)

    def draw(parents: Floats, rng: Generator) -> Floats:
        if change_point is None:
            drift = np.sqrt(2) * np.sin(2 * np.pi * (cycles * parents[TIME] + phase))
        else:
            drift = np.where(parents[TIME] < change_point / rows, -1.0, 1.0)
        noise = rng.standard_normal(len(drift)) * (np.exp(drift / 2) if part == "noise" else 1)
        values: Floats = weights @ parents[:TIME] + noise
        if part in ("level", "slope"):
            values += drift * (1 if part == "level" else 0.6 * parents[0])
        return values

    about = {"changing": True, "part": part} | ({} if change_point is None else {"jump": change_point})
    return Mechanism(draw, unit=10 ** rng.random()), dict(about) if part else {}
