"""A linear system with one lag, some of whose series are driven by slow ones that are not recorded."""

import numpy as np
from numpy.random import Generator

from causalcli.simulator.design import Design, Simulation
from causalcli.simulator.subsampled import last_step, recorded
from causalcli.simulator.var import System, random_system

OBSERVED_PER_HIDDEN = 5
MOST_DRIVEN = 3


def make(design: Design, rng: Generator) -> Simulation:
    """Nothing feeds back into the hidden series, so the system stays stable."""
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
    return recorded(system, design, rng, last_step)
