"""Rows that repeat the ones before them: how to tell, and how to keep only what is new in each."""

from collections.abc import Sequence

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
    moves = np.count_nonzero(both & (near[..., stride:] > 1e-9 * np.fmax.reduce(near, axis=-1, keepdims=True)), axis=-1)
    found: Floats = (ratio**2 - 1 - 3 / np.sqrt(np.maximum(moves, 1))).clip(0, 0.99)
    return found


def innovations(
    features: Floats, straight: int, blocks: Stretches, stride: int = 1, curves: Sequence[Floats] = ()
) -> tuple[Floats, Mask]:
    """What the rows before do not tell of each row of `features` (f, n), and which rows (n,) have such a past.

    The first `straight` features are the variables themselves. The filter does not take a clear shift between `blocks`
    or any of the `curves` (n,) for memory, and leaves them in. Unless they are in order, no lag leaves a block.
    """
    rows = features.shape[1]
    room = rows // ROWS_PER_REGRESSOR
    lags = int(np.clip(min(room // (3 * straight), blocks.counts.min() // (10 * stride)), 1, MOST_LAGS))
    starts = 0 if blocks.ordered else np.repeat(blocks.starts, blocks.counts)
    has_past = np.arange(rows) - starts >= lags * stride
    z = standardized(features.T)[0].T
    widths = [len(z) if len(z) + lags * straight <= room else straight, *[straight] * (lags - 1)]
    past = np.vstack([np.roll(z[:width], lag * stride, axis=1) for lag, width in enumerate(widths, 1)])
    slow = _clear_shifts(z[:straight], past[np.r_[:straight, widths[0] : len(past)]], has_past, blocks)
    weights = _regression(z, np.vstack([past, slow, *curves, np.ones(rows)]) * has_past)
    fresh = z - weights[:, : len(past)] @ past
    gaps = np.isnan(features)
    fresh[gaps | np.roll(gaps, stride, axis=1)] = np.nan
    return fresh, has_past


def _clear_shifts(present: Floats, past: Floats, has_past: Mask, blocks: Stretches) -> Floats:
    """The levels (k, n), one value to a block, that no memory comes near to explaining.

    Beside levels that were fitted to chance, memory would seem shorter than it is, and its remains would look like
    change. So the bar is one that random walks stay under.
    """
    values, steps = np.where(has_past, np.vstack([present, past]), np.nan), int(has_past.sum())
    within = np.nan_to_num(blocks.centred(values))
    pooled = np.nan_to_num(values - np.nanmean(values, axis=1, keepdims=True))
    size = len(present)
    weights = _regression(within[:size], within[size:])
    left, pooled_left = within[:size] - weights @ within[size:], pooled[:size]
    pooled_left = pooled_left - _regression(pooled_left, pooled[size:]) @ pooled[size:]
    whitening = np.linalg.inv(np.linalg.cholesky(left @ left.T + 1e-8 * steps * np.eye(size)))
    ratios, axes = np.linalg.eigh(whitening @ pooled_left @ pooled_left.T @ whitening.T)
    clear = axes[:, ratios > np.exp(min((30 + 4 * (len(blocks) + size)) / max(steps, 1), 50))]
    levels = blocks.means(clear.T @ whitening @ (values[:size] - weights @ values[size:]))
    return blocks.per_row(levels * steps**0.5)


def _regression(responses: Floats, known: Floats) -> Floats:
    ridge = 1e-8 * known.shape[1] * np.eye(len(known))
    weights: Floats = np.linalg.solve(known @ known.T + ridge, known @ responses.T).T
    return weights
