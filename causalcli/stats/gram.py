"""The correlations among features, added up over batches of rows, with gaps filled in by EM."""

from dataclasses import dataclass

import numpy as np

from causalcli import progress
from causalcli.arrays import Floats, Mask
from causalcli.spool import BATCH_CELLS, Source
from causalcli.stats.features import Layout

RIDGE = 1e-10
"""On the diagonal, so that every block has an inverse."""
MOST_EM_STEPS = 60


@dataclass(frozen=True)
class Gram:
    """All that linear, additive and mixed tests and scores need to know of the rows."""

    correlation: Floats
    mean: Floats
    sd: Floats
    layout: Layout
    rows: int
    pair_rows: Floats | None = None
    """Shape (p, p): how many independent rows speak of each pair of variables, where that is not all of them."""

    def without_bends(self) -> "Gram":
        layout = Layout.straight(self.layout.widths[: self.layout.size])
        own = slice(sum(layout.widths))
        return Gram(self.correlation[own, own], self.mean[own], self.sd[own], layout, self.rows, self.pair_rows)


def gram_of(batches: Source, layout: Layout) -> Gram:
    """From (n, features) batches of about unit scale. NaN is a gap, which may depend on the cells that are present."""
    width = sum(layout.widths)
    complete, filled = np.zeros((2, width + 1, width + 1))
    together = np.zeros((layout.size, layout.size))
    for batch in batches():
        gaps = np.isnan(batch)
        gappy = gaps.any(axis=1)
        complete += _moments(batch[~gappy] if gappy.any() else batch)
        if gappy.any():
            filled += _moments(np.where(gaps[gappy], 0, batch[gappy]))
            present = (~gaps[gappy][:, layout.starts[: layout.size]]).astype(float)
            together += present.T @ present
    has_gaps = filled[0, 0] > 0
    moments = _expected_moments(batches, complete, complete + filled) if has_gaps else complete
    mean, covariance = _mean_and_covariance(moments)
    sd = np.sqrt(np.maximum(covariance.diagonal(), RIDGE))
    correlation = covariance / sd / sd[:, None]
    np.fill_diagonal(correlation, 1 + RIDGE)
    return Gram(correlation, mean, sd, layout, round(moments[0, 0]), together + complete[0, 0] if has_gaps else None)


def _moments(rows: Floats) -> Floats:
    """The sums of products of the columns, with a column of ones before them."""
    moments = np.empty((rows.shape[1] + 1,) * 2)
    moments[0, 0] = len(rows)
    moments[0, 1:] = moments[1:, 0] = np.ones(len(rows)) @ rows
    moments[1:, 1:] = rows.T @ rows
    return moments


def _mean_and_covariance(moments: Floats) -> tuple[Floats, Floats]:
    mean = moments[0, 1:] / moments[0, 0]
    return mean, moments[1:, 1:] / moments[0, 0] - np.outer(mean, mean)


def _expected_moments(batches: Source, complete: Floats, moments: Floats) -> Floats:
    """Gaussian EM, until a step moves no covariance by a tenth of its standard error."""
    rows, width = moments[0, 0], len(moments) - 1
    # With nearly as many features as rows, the other cells of a row would seem to tell a gap's value exactly.
    shrinkage = 1e-6 + min(width / rows, 1) ** 3
    for step in range(MOST_EM_STEPS):
        progress.report("Filling in gaps", step / MOST_EM_STEPS)
        mean, covariance = _mean_and_covariance(moments)
        precision = np.asarray(np.linalg.inv(covariance + shrinkage * np.eye(width)), float)
        previous, moments = moments, complete.copy()
        for batch in batches():
            gaps = np.isnan(batch)
            lacking = gaps.sum(axis=1)
            for count in np.unique(lacking[lacking > 0]).tolist():
                alike = np.flatnonzero(lacking == count)
                for part in np.array_split(alike, 1 + len(alike) * count**2 // BATCH_CELLS):
                    _add_expected(moments, batch[part], gaps[part], mean, precision)
        if np.abs(moments - previous).max() < 0.1 * np.sqrt(rows):
            break
    return moments


def _add_expected(moments: Floats, rows: Floats, gaps: Mask, mean: Floats, precision: Floats) -> None:
    """Add rows that lack equally many cells. Only the block of the precision matrix that they lack is inverted."""
    if not len(rows):
        return
    lacking = gaps.nonzero()[1].reshape(len(rows), -1)
    block = (lacking[:, :, None], lacking[:, None, :])
    spread = np.linalg.inv(precision[block])
    centred = np.where(gaps, 0, rows - mean)
    pull = np.take_along_axis(centred @ precision, lacking, axis=1)
    np.put_along_axis(centred, lacking, -np.einsum("nij,nj->ni", spread, pull), axis=1)
    moments += _moments(centred + mean)
    np.add.at(moments.reshape(-1), ((block[0] + 1) * len(moments) + block[1] + 1).ravel(), spread.ravel())
