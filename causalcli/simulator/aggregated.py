"""The mean of each two steps of a linear system with one lag and noise that is not Gaussian."""

from functools import partial

import numpy as np
from numpy.random import Generator

from causalcli.simulator.design import Design, Simulation
from causalcli.simulator.subsampled import FACTOR, one_lag_system, recorded


def make(design: Design, rng: Generator) -> Simulation:
    return recorded(one_lag_system(design, rng), design, rng, partial(np.mean, axis=1), FACTOR)
