"""A linear system under experiments whose targets are known."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats
from causalcli.simulator import Scenario
from causalcli.simulator.sampling import Simulation, drawn_table
from causalcli.simulator.sem import linear, pilot_run
from causalcli.table import Column

SHIFT = 2
"""In standard deviations of the target."""


def experiments(scenario: Scenario, rng: Generator) -> Simulation:
    """Every other row is a control. The rest act on half of the variables in turn, which are set or else nudged."""
    sd = pilot_run(linear, scenario, rng).summary.sd
    table, truth = linear(replace(scenario, gaps=0.0), rng)
    place, weights = {name: k for k, name in enumerate(table.names)}, np.zeros((len(sd), len(sd)))
    for edge in truth.edges:
        weights[place[edge.source], place[edge.target]] = edge.weight
    effects, acted = np.linalg.inv(np.eye(len(sd)) - weights), len(sd) // 2

    def draw(_: Generator) -> Iterator[Floats]:
        done = 0
        for batch in table.batches():
            rows = np.arange(done, done := done + len(batch))
            targets = rows // 2 % acted
            moves = SHIFT * sd[targets] - batch[np.arange(len(batch)), targets] * (targets % 2 == 0)
            yield np.column_stack(
                [(targets + 1) * (rows % 2), batch + (moves * (rows % 2))[:, None] * effects[targets]]
            )

    targets: dict[str, list[str]] = {"control": []} | {
        f"{('set', 'nudge')[k % 2]} {name}": [name] for k, name in enumerate(table.names[:acted])
    }
    columns = (Column("condition", "category", tuple(targets)), *table.columns)
    return Simulation(drawn_table(columns, draw, scenario, rng, keys=1), replace(truth, model={"targets": targets}))
