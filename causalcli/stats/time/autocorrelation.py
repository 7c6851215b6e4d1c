"""Autocorrelation: effective sample sizes, the long-run variance and prewhitening."""

import numpy as np

from causalcli.arrays import Floats
from causalcli.stats.diagnostics import standardized
from causalcli.table import Table

STRONG = 0.25
"""The correlation between neighbouring rows above which they no longer count as independent."""
RESIDUAL_CAUTION = 6
"""A fit takes the slowest swings out of its residual, which then looks quicker than it is."""


def effective_fraction(table: Table, keys: int, most_rows: int) -> Floats | None:
    """The effective sample fraction for each pair of the other columns. None if rows are independent enough.

    The last column is the time. With two `keys`, the one before it names units, each a series of its own.
    A long table is judged twice: on a sample, which shows slow drift, and on its first stretch, which shows fast.
    """
    sample = table.sample(most_rows)
    parts = [(sample, len(sample) / table.rows)]
    if table.rows > len(sample):
        end = np.nanquantile(sample[:, -1], len(sample) / table.rows)
        stretch = np.concatenate([batch[batch[:, -1] < end] for batch in table.batches()])
        parts += [(Table.of(stretch, table.columns).sample(most_rows), 1.0)] if len(stretch) else []
    shares = [share * part for rows, part in parts if (share := _bartlett(_in_time(rows, keys), part)) is not None]
    return np.minimum.reduce(shares) if shares else None


def effective_fraction_as_filed(rows: Floats) -> Floats | None:
    """As `effective_fraction`, if these rows (n, p) follow one another in time."""
    return _bartlett(rows, 1.0)


def _in_time(rows: Floats, keys: int) -> Floats:
    """The series of one unit after another, each less its own level."""
    rows = rows[~np.isnan(rows[:, -keys:]).any(axis=1)]
    rows = rows[np.lexsort(rows[:, : -keys - 1 : -1].T)]
    units = np.split(rows[:, :-keys], np.flatnonzero(np.diff(rows[:, -2])) + 1 if keys == 2 else [])
    return np.concatenate([unit - np.nansum(unit, 0) / np.maximum((~np.isnan(unit)).sum(0), 1) for unit in units])


def _bartlett(series: Floats, part: float) -> Floats | None:
    """1 / Σ ρa(k) ρb(k) over all lags: Bartlett's factor for the variance of the correlation of two series (n, p).

    Where one series follows the other so closely that what is left of it is quick, that residual counts instead.
    """
    steps = len(series)
    if steps < 10:
        return None
    z, _, _, counts = standardized(series)
    # Missing cells are zeros here, which shrinks each autocorrelation by the share of cells present.
    strong = np.einsum("ij,ij->j", z[1:], z[:-1]) * steps / counts**2 > max(STRONG, min(4 / np.sqrt(steps), 0.6))
    if strong.sum() < 2:
        return None
    z = z[:, strong] / np.sqrt(counts[strong])
    # The sum over lags is one over frequencies of the two power spectra.
    waves = np.fft.rfft(z, 2 * steps, axis=0)
    power, r = np.abs(waves) ** 2, z.T @ z
    own, cross = power.T @ power / steps, ((power * waves).conj().T @ waves).real / steps
    with_residual = (own + r**2 * own.diagonal()[:, None] - 2 * r * cross) / np.maximum(1 - r**2, 1e-9)
    factor = np.minimum(own, RESIDUAL_CAUTION * np.minimum(with_residual, with_residual.T))
    np.fill_diagonal(factor, own.diagonal())
    share = np.full((len(strong),) * 2, 1 / part)
    share[np.ix_(strong, strong)] = 1 / np.maximum(factor * steps / np.sqrt(np.outer(*[counts[strong]] * 2)), 1)
    return share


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
