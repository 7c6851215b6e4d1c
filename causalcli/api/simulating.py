"""From the keywords of `simulate` to a simulation whose rows are not yet drawn."""

from dataclasses import replace
from typing import Any

import numpy as np

from causalcli.api.options import DEFAULT_SEED, checked_seed
from causalcli.simulator.design import Design, Simulation
from causalcli.simulator.kinds import simulate


def simulation(kind: str, *, seed: int = DEFAULT_SEED, **design: Any) -> Simulation:
    made = simulate(kind, Design(**design), np.random.default_rng(checked_seed(seed)))
    return replace(made, truth=replace(made.truth, settings={**made.truth.settings, "seed": int(seed)}))
