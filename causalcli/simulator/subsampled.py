"""Every second step of a linear system with one lag and noise that is not Gaussian."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats
from causalcli.results import Graph, Node
from causalcli.simulator.design import Design, Simulation
from causalcli.simulator.mechanisms import NON_GAUSSIAN_NOISES
from causalcli.simulator.structural import DECIMALS
from causalcli.simulator.var import BURN_IN, LAGS, System, continued, edges_of, random_system
from causalcli.table import BATCH_CELLS, Column, Table

FACTOR = 2

Recorder = Callable[[Floats], Floats]
"""What is written down of the steps: (rows, factor, p) -> (rows, p)."""


def make(design: Design, rng: Generator) -> Simulation:
    return recorded(one_lag_system(design, rng), design, rng, last_step, FACTOR)


def last_step(steps: Floats) -> Floats:
    return steps[:, -1]


def one_lag_system(design: Design, rng: Generator) -> System:
    """Its memory is long enough for something to be left of it a row later."""
    system = random_system(design, rng, memories=(0.55, 0.8))
    return replace(system, lags=np.ones_like(system.lags))


def recorded(system: System, design: Design, rng: Generator, recorder: Recorder, factor: int = 1) -> Simulation:
    """The system's series beyond the design's number of variables are hidden."""
    names = [f"x{k}" for k in range(design.variables)]
    hidden = [f"h{k}" for k in range(len(system.units) - design.variables)]
    batches = partial(_batches, system, design, recorder, factor, int(rng.integers(2**63)))
    nodes = (*map(Node, names), *(Node(name, "latent") for name in hidden))
    model: dict[str, Any] = {"hidden": len(hidden)} if hidden else {"factor": factor}
    truth = Graph(command="simulate", kind="lagged", nodes=nodes, edges=edges_of(system, names + hidden), model=model)
    return Simulation(Table(tuple(map(Column, names)), design.rows, batches), truth)


def _batches(system: System, design: Design, recorder: Recorder, factor: int, seed: int) -> Iterator[Floats]:
    rng, gap_rng = np.random.default_rng(seed).spawn(2)
    size = len(system.units)
    noises = [NON_GAUSSIAN_NOISES[k] for k in rng.integers(len(NON_GAUSSIAN_NOISES), size=size)]

    def further(past: Floats, steps: int) -> Floats:
        return continued(system, past[-LAGS:], np.column_stack([noise(rng, steps) for noise in noises]))

    past, step = further(np.zeros((LAGS, size)), BURN_IN), BATCH_CELLS // (size * factor)
    for start in range(0, design.rows, step):
        progress.report("drawing rows", start / design.rows)
        past = further(past, factor * min(step, design.rows - start))
        batch = (recorder(past[LAGS:].reshape(-1, factor, size)) * system.units)[:, : design.variables].round(DECIMALS)
        if design.gaps:
            batch[gap_rng.random(batch.shape) < design.gaps] = np.nan
        yield batch
