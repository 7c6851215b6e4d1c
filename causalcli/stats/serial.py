"""Rows that repeat the ones before them: how to tell, and how to keep only what is new in each."""

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.stats.diagnostics import standardized
from causalcli.stats.stretches import Stretches

MOST_LAGS = 3
ROWS_PER_REGRESSOR = 12


def carry_over(series: Floats, stride: int = 1) -> Floats:
    """The autocorrelation of each series (..., n) at one stride, as far as it exceeds chance, from 0 to 0.99.

    It compares differences over two strides with those over one, so slow drift and jumps do not count.
    """
    steps = series.shape[-1]
    if steps < 10 * stride:
        return np.zeros(series.shape[:-1])
    near, far = (np.abs(series[..., lag:] - series[..., :-lag]) for lag in (stride, 2 * stride))
    both = ~np.isnan(near[..., stride:] + far)
    ratio = np.sum(far, axis=-1, where=both) / np.maximum(np.sum(near[..., stride:], axis=-1, where=both), 1e-300)
    found: Floats = (ratio**2 - 1 - 3 / np.sqrt(np.maximum(both.sum(axis=-1), 1))).clip(0, 0.99)
    return found


def innovations(features: Floats, straight: int, blocks: Stretches, stride: int = 1) -> tuple[Floats, Mask]:
    """What the rows before do not tell of each row of `features` (f, n), and which rows (n,) have such a past.

    The first `straight` features are the variables themselves. The filter is fitted within `blocks`, so that it does
    not mistake a slow change for memory, and it leaves that change in. Unless they are in order, no lag leaves a block.
    """
    rows = features.shape[1]
    room = rows // ROWS_PER_REGRESSOR
    lags = int(np.clip(min(room // (3 * straight), blocks.counts.min() // (10 * stride)), 1, MOST_LAGS))
    starts = 0 if blocks.ordered else blocks.per_row(blocks.starts)
    has_past = np.arange(rows) - starts >= lags * stride
    z = standardized(features.T)[0].T
    widths = [len(z) if len(z) + lags * straight <= room else straight, *[straight] * (lags - 1)]
    past = np.vstack([np.roll(z[:width], lag * stride, axis=1) for lag, width in enumerate(widths, 1)])
    known = np.nan_to_num(blocks.centred(np.where(has_past, past, np.nan)))
    weights = np.linalg.solve(known @ known.T + 1e-8 * rows * np.eye(len(known)), known @ z.T)
    # Nickell's bias: the mean of a block hides some of the memory within it.
    hidden = min(2.5 * len(blocks) * stride / rows, 0.25)
    fresh = z - weights.T @ past - hidden * np.roll(z, stride, axis=1)
    gaps = np.isnan(features)
    fresh[gaps | np.roll(gaps, stride, axis=1)] = np.nan
    return fresh, has_past
