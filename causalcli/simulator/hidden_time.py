"""A linear system with one lag and noise that is not Gaussian, of which some steps or series are not recorded."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats
from causalcli.results import Graph, Node
from causalcli.simulator.design import Design, Simulation
from causalcli.simulator.mechanisms import NON_GAUSSIAN_NOISES
from causalcli.simulator.rows import drawn_table, spans
from causalcli.simulator.var import BURN_IN, LAGS, System, continued, edges_of, random_system
from causalcli.table import Column

FACTOR = 2
OBSERVED_PER_HIDDEN = 5
MOST_DRIVEN = 3

Recorder = Callable[[Floats], Floats]
"""What is written down of the steps: (rows, factor, p) -> (rows, p)."""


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
