"""How much rows that are close in time repeat one another."""

import numpy as np

from causalcli.arrays import Floats
from causalcli.stats.diagnostics import standardized
from causalcli.table import Table

STRONG = 0.25
"""The correlation between neighbouring rows above which they no longer count as independent."""


def independent_share(table: Table, time: int, most_rows: int) -> Floats | None:
    """For each pair of the other columns, what a row is worth, from 0 to 1. None if rows are independent enough.

    A long table is judged twice: on a sample, which shows slow drift, and on its first stretch, which shows fast.
    """
    sample = table.sample(most_rows)
    parts = [(sample, len(sample) / table.rows)]
    if table.rows > len(sample):
        end = np.nanquantile(sample[:, time], len(sample) / table.rows)
        stretch = np.concatenate([batch[batch[:, time] < end] for batch in table.batches()])
        parts += [(Table.of(stretch, table.columns).sample(most_rows), 1.0)] if len(stretch) else []
    shares = [share * part for rows, part in parts if (share := _bartlett(_in_time(rows, time), part)) is not None]
    return np.minimum.reduce(shares) if shares else None


def _in_time(rows: Floats, time: int) -> Floats:
    dated = rows[~np.isnan(rows[:, time])]
    return np.delete(dated[np.argsort(dated[:, time], kind="stable")], time, axis=1)


def _bartlett(series: Floats, part: float) -> Floats | None:
    """1 / (1 + 2 Σ ρa(k) ρb(k)): Bartlett's factor for the variance of the correlation of two series (n, p)."""
    steps = len(series)
    if steps < 10:
        return None
    z, counts = standardized(series)
    # Gaps are zeros here, which shrinks each autocorrelation by the share of cells present.
    scale = steps / counts**2
    strong = np.einsum("ij,ij->j", z[1:], z[:-1]) * scale > max(STRONG, min(4 / np.sqrt(steps), 0.6))
    if strong.sum() < 2:
        return None
    spectrum = np.abs(np.fft.rfft(z[:, strong], 2 * steps, axis=0)) ** 2
    autocorrelation = np.fft.irfft(spectrum, axis=0)[1 : steps // 2] * scale[strong]
    share = np.full((len(strong),) * 2, 1 / part)
    share[np.ix_(strong, strong)] = 1 / np.maximum(1 + 2 * autocorrelation.T @ autocorrelation, 1)
    return share
