"""Cheap checks of what the methods assume. In every array a missing cell is NaN."""

from math import log
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.limits import NONLINEARITY_WORK

POINT_MASS = 0.25
_WAVES = ((np.cos, 1.0), (np.sin, 2.0), (np.cos, 2.5), (np.sin, 4.0), (np.cos, 4.5))


class Standardized(NamedTuple):
    values: Floats
    """Shape (n, p): columns of mean 0 and variance 1, with missing cells at 0."""
    mean: Floats
    sd: Floats
    """1 for a constant column."""
    present: Floats
    """How many cells each column has, and at least 1."""


def standardized(values: Floats) -> Standardized:
    missing = np.isnan(values)
    if missing.any():
        present = np.maximum(len(values) - missing.sum(axis=0), 1)
        mean = np.nansum(values, axis=0) / present
        centred = np.where(missing, 0, values - mean)
    else:
        present, mean = np.full(values.shape[1], len(values)), values.mean(axis=0)
        centred = values - mean
    sd = np.sqrt(np.einsum("ij,ij->j", centred, centred) / present)
    sd[sd == 0] = 1
    centred /= sd.astype(centred.dtype)
    return Standardized(centred, mean, sd, present)


def skewness_and_kurtosis(values: Floats) -> Floats:
    """Of each column. Shapes: (n, p) -> (2, p)."""
    moments = np.empty((2, values.shape[1]))
    # A few columns at a time stay in the processor's cache.
    step = max(2**18 // max(len(values), 1), 16)
    for start in range(0, values.shape[1], step):
        z, _, _, counts = standardized(values[:, start : start + step])
        squares = z * z
        moments[:, start : start + step] = [np.einsum("ij,ij->j", squares, power) / counts for power in (z, squares)]
    return moments


def non_gaussian(skewness: Floats, kurtosis: Floats, rows: Floats | int) -> Mask:
    """Jarque and Bera's test of each column, strict enough that a Gaussian table of any width seldom fails."""
    # The logarithm tames the long tail that kurtosis has in small samples.
    statistic = rows * (skewness**2 / 6 + (3 * np.log(np.maximum(kurtosis, 1) / 3)) ** 2 / 24)
    found: Mask = statistic > 12 + 2 * log(len(skewness))
    return found


def concentration(values: Floats) -> Floats:
    """How far the product of each two centred columns rests on few rows. Shapes: (n, p) -> (p, p), at least 1.

    It is E[a²b²] over its Gaussian value, E[a²] E[b²] (1 + 2r²): the factor by which White's sandwich raises the
    variance of their correlation. It is about n / 3k where k rows are all that the two have in common.
    """
    unit = values / np.maximum(np.linalg.norm(values, axis=0), 1e-9)
    squares = np.square(unit)
    found: Floats = np.maximum(len(unit) * (squares.T @ squares) / (1 + 2 * (unit.T @ unit) ** 2), 1)
    return found


def has_point_mass(values: Floats) -> bool:
    """Whether one value fills so much of a column that the shape of its noise means little."""
    return commonest_share(values) > POINT_MASS


def commonest_share(values: Floats) -> float:
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    return float(counts.max(initial=0) / max(counts.sum(), 1))


def nonlinearity(responses: Floats, numbers: Floats, or_sloped: bool = False) -> Floats:
    """Score tests of Fourier terms in each number (n, q), for each response (n, r), after a linear term. -> (r, q).

    Each is the largest χ²(1) over the terms, divided by a Bonferroni bound for all pairs: chance seldom gives over 1.
    Rows come shuffled. With `or_sloped`, a straight slope counts too.
    """
    shape = (responses.shape[1], numbers.shape[1])
    pairs = max(shape[0] * shape[1], 1)
    waves = _WAVES[: max(int(NONLINEARITY_WORK / (pairs * len(numbers))), 2)]
    rows = max(int(NONLINEARITY_WORK / (pairs * len(waves))), 1000)
    z = standardized(numbers[:rows].astype(np.float32))[0]
    y = z if responses is numbers else standardized(responses[:rows].astype(np.float32))[0]
    present = ~np.isnan(numbers[:rows])
    counts = np.maximum(present.sum(axis=0), 1).astype(np.float32)
    strongest = (y.T @ z) ** 2 / counts if or_sloped else np.zeros(shape, dtype=np.float32)
    for wave, frequency in waves:
        term = wave(frequency * z) * present
        term -= present * (term.sum(axis=0) / counts) + z * (np.einsum("ij,ij->j", term, z) / counts)
        # A column of two values has no nonlinear term, and rounding must not stand in for one.
        term /= np.sqrt(np.einsum("ij,ij->j", term, term) + 1e-4 * counts)
        np.maximum(strongest, (y.T @ term) ** 2, out=strongest)
    found: Floats = strongest / (7 + 2 * log(pairs * len(waves)))
    return found
