"""A linear system in which one mechanism breaks near the end."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats
from causalcli.simulator import Scenario
from causalcli.simulator.sampling import DECIMALS, Simulation
from causalcli.simulator.sem import linear, pilot_run

SHIFT = 4
"""In standard deviations of the variable."""


def incident(scenario: Scenario, rng: Generator) -> Simulation:
    """In the last tenth of the rows, the variable with the most effects shifts. The truth's model names both."""
    sd = pilot_run(linear, scenario, rng).summary.sd
    table, truth = linear(scenario, rng)
    place, weights = {name: k for k, name in enumerate(table.names)}, np.zeros((len(sd), len(sd)))
    for edge in truth.edges:
        weights[place[edge.source], place[edge.target]] = edge.weight
    origin, start = int(np.count_nonzero(weights, axis=1).argmax()), scenario.rows - scenario.rows // 10
    shifts = np.linalg.solve(np.eye(len(sd)) - weights.T, SHIFT * sd * (np.arange(len(sd)) == origin))

    def batches() -> Iterator[Floats]:
        done = 0
        for batch in table.batches():
            yield (batch + np.outer(np.arange(done, done + len(batch)) >= start, shifts)).round(DECIMALS)
            done += len(batch)

    model = {"origin": table.names[origin], "since": start + 1}
    return Simulation(replace(table, batches=batches), replace(truth, model=model))
