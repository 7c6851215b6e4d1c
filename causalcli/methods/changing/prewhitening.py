"""Rows that repeat the ones before them: how to tell, and how to keep only what is new in each."""

from collections.abc import Sequence

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.methods.changing.segments import Segments, cycles_in, waves
from causalcli.stats.algebra import ridge_weights, whitener
from causalcli.stats.diagnostics import standardized
from causalcli.stats.groups import Groups, groups_of
from causalcli.stats.time.autocorrelation import autocorrelation

CLEAR_MEMORY = 0.08
FEWEST_TIMES = 30
MOST_LAGS = 3
ROWS_PER_REGRESSOR = 12
SLOW_BLOCKS = 12
"""Memory is measured within so many spans of time, so that a shift between them does not pass for it."""


def memory_stride(values: Floats, contexts: Floats, in_time: bool) -> int:
    """How many rows back lies the one that each row of numbers (n, p) repeats, or 0 if it repeats none.

    That is the row before or, where every time has a row for each of several units, the same unit's row.
    """
    tied = np.diff(contexts) == 0
    if tied.any():
        # A file that was sorted by one of its columns has no memory in that.
        steps = np.diff(values, axis=0)[tied]
        values = values[:, (steps > 0).any(axis=0) & (steps < 0).any(axis=0)]
    memories = {1: _longest_memory(values.T, 1)}
    each_time = groups_of(contexts)
    if in_time and len(each_time) >= FEWEST_TIMES and (units := int(np.median(each_time.counts))) > 1:
        memories[units] = _longest_memory(each_time.centred(values.T), units)
    stride = max(memories, key=memories.__getitem__)
    return stride if memories[stride] else 0


def _longest_memory(series: Floats, stride: int) -> float:
    """Among many short series (p, n), some seem to carry over by chance. So a plain correlation must bear that out."""
    memories, bar = autocorrelation(series, stride), np.sqrt(2 * np.log(50 * max(len(series), 1)))
    for k in np.argsort(-memories)[: np.count_nonzero(memories > CLEAR_MEMORY)]:
        z = standardized(series[k].clip(*np.nanquantile(series[k], [0.01, 0.99]))[:, None])[0][:, 0]
        products = z[stride:] * z[:-stride]
        if products.sum() > bar * np.sqrt(np.count_nonzero(products)):
            return float(memories[k])
    return 0.0


def prewhitened(features: Floats, straight: int, segments: Segments, cells: Floats, stride: int) -> tuple[Floats, Mask]:
    """What is new in each row. A cycle is no memory, but memory can swing too, so only one that outlasts it counts."""
    blocks = segments.coarse(SLOW_BLOCKS)
    fresh, kept = innovations(features, straight, blocks, stride)
    if segments.cycles and (cycles := cycles_in(cells[kept], fresh[:straight, kept].T)):
        span = np.ptp(cells) / np.ptp(cells[kept])
        return innovations(features, straight, blocks, stride, list(waves(cells, [span * each for each in cycles])))
    return fresh, kept


def innovations(
    features: Floats, straight: int, blocks: Groups, stride: int = 1, curves: Sequence[Floats] = ()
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
    weights = ridge_weights(z, np.vstack([past, slow, *curves, np.ones(rows)]) * has_past, 1e-8 * rows)
    fresh = z - weights[:, : len(past)] @ past
    gaps = np.isnan(features)
    fresh[gaps | np.roll(gaps, stride, axis=1)] = np.nan
    return fresh, has_past


def _clear_shifts(present: Floats, past: Floats, has_past: Mask, blocks: Groups) -> Floats:
    """The levels (k, n), one value to a block, that no memory comes near to explaining.

    Beside levels that were fitted to chance, memory would seem shorter than it is, and its remains would look like
    change. So the bar is one that random walks stay under.
    """
    values, steps = np.where(has_past, np.vstack([present, past]), np.nan), int(has_past.sum())
    within = np.nan_to_num(blocks.centred(values))
    pooled = np.nan_to_num(values - np.nanmean(values, axis=1, keepdims=True))
    size, ridge = len(present), 1e-8 * len(has_past)
    weights = ridge_weights(within[:size], within[size:], ridge)
    left = within[:size] - weights @ within[size:]
    pooled_left = pooled[:size] - ridge_weights(pooled[:size], pooled[size:], ridge) @ pooled[size:]
    whitening = whitener(left @ left.T + 1e-8 * steps * np.eye(size))
    ratios, axes = np.linalg.eigh(whitening @ pooled_left @ pooled_left.T @ whitening.T)
    clear = axes[:, ratios > np.exp(min((30 + 4 * (len(blocks) + size)) / max(steps, 1), 50))]
    levels = blocks.means(clear.T @ whitening @ (values[:size] - weights @ values[size:]))
    return blocks.per_row(levels * steps**0.5)


def less_their_past(values: Floats, cells: Floats, size: int) -> Floats:
    """The first `size` columns (n, size) less what the others, their lags, tell. A wandering series seems to jump."""
    z = standardized(values)[0].T
    within = Segments.in_time(cells).coarse(min(SLOW_BLOCKS, len(cells) // (4 * len(z)))).centred(z)
    news: Floats = (z[:size] - ridge_weights(within[:size], within[size:]) @ z[size:]).T
    return news
