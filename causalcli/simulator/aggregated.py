"""The mean of each two steps of a linear system with one lag and noise that is not Gaussian."""

from numpy.random import Generator

from causalcli.arrays import Floats
from causalcli.simulator.design import Design, Simulation
from causalcli.simulator.subsampled import FACTOR, one_lag_system, recorded


def make(design: Design, rng: Generator) -> Simulation:
    return recorded(one_lag_system(design, rng), design, rng, _mean, FACTOR)


def _mean(steps: Floats) -> Floats:
    means: Floats = steps.mean(axis=1)
    return means
