"""Autocorrelation: the long-run variance and prewhitening."""

import numpy as np

from causalcli.arrays import Floats


def autocorrelation(series: Floats, stride: int = 1) -> Floats:
    """The autocorrelation of each series (..., n) at one stride, as far as it exceeds chance, from 0 to 0.99.

    It compares differences over two strides with those over one, so slow drift and change points do not count.
    """
    steps = series.shape[-1]
    if steps < 10 * stride:
        return np.zeros(series.shape[:-1])
    near, far = (np.abs(series[..., lag:] - series[..., :-lag]) for lag in (stride, 2 * stride))
    missing = np.isnan(near[..., stride:] + far)
    near, far = np.where(missing, 0, near[..., stride:]), np.where(missing, 0, far)
    ratio = far.sum(axis=-1) / np.maximum(near.sum(axis=-1), 1e-300)
    moves = (near > 1e-9 * near.max(axis=-1, keepdims=True)).sum(axis=-1)
    found: Floats = (ratio**2 - 1 - 3 / np.sqrt(np.maximum(moves, 1))).clip(0, 0.99)
    return found


def long_run_factor(series: Floats) -> float:
    """The long-run variance of a series (n,) over its variance, (1 + ρ) / (1 - ρ), as for an AR(1) process."""
    rho = float(autocorrelation(series))
    return (1 + rho) / (1 - rho)


def prewhitened(series: Floats) -> Floats:
    """Each centred series (p, n) less its AR(1) prediction. A 0 is a missing cell, and makes the next one 0 too."""
    now, before = series[:, 1:], series[:, :-1]
    rho = np.einsum("ij,ij->i", now, before) / np.maximum(np.einsum("ij,ij->i", series, series), 1e-300)
    innovations = np.zeros(series.shape)
    innovations[:, 1:] = (now - rho[:, None] * before) * ((now != 0) & (before != 0))
    return innovations
