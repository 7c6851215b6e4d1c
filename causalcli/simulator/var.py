"""Time series from a sparse, stable vector autoregression."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Indices
from causalcli.results import Edge, Graph, Node
from causalcli.simulator.design import Design, Simulation, drawn_table, spans
from causalcli.simulator.mechanisms import NON_GAUSSIAN_NOISES
from causalcli.table import Column

LAGS = 3
BURN_IN = 300
MOST_GAIN = 0.95

FACTOR = 2
OBSERVED_PER_HIDDEN = 5
MOST_DRIVEN = 3

Recorder = Callable[[Floats], Floats]
"""What is written down of the steps: (rows, factor, p) -> (rows, p)."""


@dataclass(frozen=True)
class System:
    """One entry per link. The first p are those of each series on itself."""

    sources: Indices
    targets: Indices
    lags: Indices
    weights: Floats
    units: Floats


def var(design: Design, rng: Generator) -> Simulation:
    """Each series remembers its last value, and the links between series take one to three steps."""
    system = random_system(design, rng)
    names = [f"x{k}" for k in range(design.variables)]
    table = drawn_table([*map(Column, names)], partial(_draw, system, design.rows), design, rng)
    nodes, edges, model = tuple(map(Node, names)), edges_of(system, names), {"lags": int(system.lags.max())}
    return Simulation(table, Graph(command="simulate", kind="lagged", nodes=nodes, edges=edges, model=model))


def edges_of(system: System, names: list[str]) -> tuple[Edge, ...]:
    weights = system.weights * system.units[system.targets] / system.units[system.sources]
    links = sorted(
        zip(*(part.tolist() for part in (system.sources, system.targets, system.lags, weights)), strict=True)
    )
    return tuple(Edge(names[source], names[target], lag=lag, weight=weight) for source, target, lag, weight in links)


def random_system(design: Design, rng: Generator, memories: tuple[float, float] = (0.2, 0.7)) -> System:
    """`memories` is the range of each series' effect on itself."""
    size, count = design.variables, design.edges
    sources, offsets = np.divmod(rng.choice(size * (size - 1), count, replace=False), size - 1)
    targets, memory = (sources + 1 + offsets) % size, rng.uniform(*memories, size)
    weights = rng.uniform(0.2, 0.4, count) * rng.choice([-1, 1], count)
    # A system is stable if it would be with every weight positive.
    while _gain(sources, targets, np.abs(weights), memory) > MOST_GAIN:
        weights *= 0.9
    own = np.arange(size)
    lags = np.append(np.ones(size, dtype=np.intp), rng.integers(1, LAGS + 1, count))
    units = 10 ** rng.random(size)
    return System(np.append(own, sources), np.append(own, targets), lags, np.append(memory, weights), units)


def _gain(sources: Indices, targets: Indices, weights: Floats, memory: Floats) -> float:
    """An upper bound on the largest eigenvalue of these positive weights, which power iteration tightens."""
    state = np.ones(len(memory))
    for _ in range(100):
        before, state = state / state.max(), np.zeros(len(memory))
        state += memory * before + np.bincount(targets, weights * before[sources], len(memory))
    return float((state / before).max())


def _draw(system: System, rows: int, rng: Generator) -> Iterator[Floats]:
    size = len(system.units)
    past = continued(system, np.zeros((LAGS, size)), rng.normal(size=(BURN_IN, size)))
    for span in spans(rows, size):
        past = continued(system, past[-LAGS:], rng.normal(size=(len(span), size)))
        yield past[LAGS:] * system.units


def continued(system: System, past: Floats, noise: Floats) -> Floats:
    """The rows `past` (LAGS, p), and one more for each row of `noise`."""
    size = past.shape[1]
    values = np.vstack([past, noise])
    cells, back = values.ravel(), system.sources - system.lags * size
    for t in range(LAGS, len(values)):
        values[t] += np.bincount(system.targets, system.weights * cells[back + t * size], size)
    return values


def subsampled(design: Design, rng: Generator) -> Simulation:
    return _recorded(_slow_system(design, rng), design, rng, _last_step, FACTOR)


def aggregated(design: Design, rng: Generator) -> Simulation:
    return _recorded(_slow_system(design, rng), design, rng, _mean_step, FACTOR)


def confounded_var(design: Design, rng: Generator) -> Simulation:
    """Slow hidden series drive some of the others. Nothing feeds back into them, so the system stays stable."""
    observed, size = random_system(design, rng), design.variables
    hidden, each = size + np.arange(max(size // OBSERVED_PER_HIDDEN, 1)), min(size, MOST_DRIVEN)
    driven = rng.choice(size, len(hidden) * each, replace=False)
    loadings = rng.uniform(0.5, 0.9, len(driven)) * rng.choice([-1, 1], len(driven))
    sources = np.r_[observed.sources, hidden, hidden.repeat(each)]
    system = System(
        sources,
        np.r_[observed.targets, hidden, driven],
        np.ones_like(sources),
        np.r_[observed.weights, rng.uniform(0.75, 0.9, len(hidden)), loadings],
        np.r_[observed.units, np.ones(len(hidden))],
    )
    return _recorded(system, design, rng, _last_step, factor=1)


def _last_step(steps: Floats) -> Floats:
    return steps[:, -1]


def _mean_step(steps: Floats) -> Floats:
    means: Floats = steps.mean(axis=1)
    return means


def _slow_system(design: Design, rng: Generator) -> System:
    """Its memory is long enough for something to be left of it a row later."""
    system = random_system(design, rng, memories=(0.55, 0.8))
    return replace(system, lags=np.ones_like(system.lags))


def _recorded(system: System, design: Design, rng: Generator, recorder: Recorder, factor: int) -> Simulation:
    """The system's series beyond the design's number of variables are hidden."""
    names = [f"x{k}" for k in range(design.variables)]
    hidden = [f"h{k}" for k in range(len(system.units) - design.variables)]
    table = drawn_table([*map(Column, names)], partial(_draw_hidden, system, design, recorder, factor), design, rng)
    nodes = (*map(Node, names), *(Node(name, "latent") for name in hidden))
    model: dict[str, Any] = {"hidden": len(hidden)} if hidden else {"factor": factor}
    edges = edges_of(system, names + hidden)
    return Simulation(table, Graph(command="simulate", kind="lagged", nodes=nodes, edges=edges, model=model))


def _draw_hidden(system: System, design: Design, recorder: Recorder, factor: int, rng: Generator) -> Iterator[Floats]:
    size = len(system.units)
    noises = [NON_GAUSSIAN_NOISES[k] for k in rng.integers(len(NON_GAUSSIAN_NOISES), size=size)]

    def further(past: Floats, steps: int) -> Floats:
        return continued(system, past[-LAGS:], np.column_stack([noise(rng, steps) for noise in noises]))

    past = further(np.zeros((LAGS, size)), BURN_IN)
    for span in spans(design.rows, size * factor):
        past = further(past, factor * len(span))
        yield (recorder(past[LAGS:].reshape(-1, factor, size)) * system.units)[:, : design.variables]
