"""What the order of the rows shows before any mechanism is fitted: cycles, change points and autocorrelation."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.limits import (
    CHANGE_POINTS,
    CONTEXT_CYCLES,
    CONTEXT_MOMENTS,
    CONTEXT_PERIODOGRAM_POINTS,
    CONTEXT_SLOPE_PAIRS,
)
from causalcli.methods.changing.design import SLOW_BLOCKS, Segments, waves
from causalcli.stats.algebra import ridge_weights, whitener
from causalcli.stats.basis import normal_scores
from causalcli.stats.diagnostics import standardized
from causalcli.stats.groups import Groups, even_groups, groups_of
from causalcli.stats.time import periodogram
from causalcli.stats.time.autocorrelation import autocorrelation
from causalcli.stats.time.change_points import ChangePointSearch

SLOWEST, QUICKEST = 6, 375
"""In cycles over the whole span of time."""
MOMENTS_PER_CYCLE = 4
CLEAR_PEAK = 18.0
"""Times the power around it. By chance that ratio is about exponential, so the level is 1.5e-8 for each frequency."""
PAIRS_PER_SERIES = 6
ROWS_APART = 4
RARE = 0.1

CLEAR_AUTOCORRELATION = 0.08
FEWEST_TIMES = 30
MOST_LAGS = 3
ROWS_PER_REGRESSOR = 12


def cycles_in(times: Floats, series: Floats) -> tuple[float, ...]:
    """How often the levels, spreads and slopes of `series` (n, p) go round, the clearest first.

    A peak must tower over the frequencies around it, so neither autocorrelation nor a jump makes one.
    """
    points = min(int(np.count_nonzero(np.diff(times))) + 1, CONTEXT_PERIODOGRAM_POINTS)
    quickest = min(points // MOMENTS_PER_CYCLE, QUICKEST)
    if quickest < 2 * SLOWEST:
        return ()
    places = np.rint((times - times[0]) / np.ptp(times) * (points - 1)).astype(np.intp)
    each = groups_of(places)
    ticks, found = places[each.starts], list[float]()
    sums = np.array([each.sums(values - values.mean()) for values in _moment_series(series)]).T
    # A strong cycle hides weaker ones, so the search is repeated on what the known ones leave.
    while len(found) < CONTEXT_CYCLES:
        lines = periodogram.cycles(standardized(sums).values, ticks, CLEAR_PEAK)
        new = [cycle for line in lines if SLOWEST <= (cycle := line[0] * (points - 1)) < quickest]
        if not (new := [cycle for cycle in new if all(abs(cycle - known) > 0.5 for known in found)]):
            break
        found += new
        known = waves(ticks.astype(float), found) * each.counts
        sums -= (ridge_weights(sums.T, known, 1e-6) @ known).T
    return tuple(found[:CONTEXT_CYCLES])


def _moment_series(series: Floats) -> Iterator[Floats]:
    """Series (n,) whose means follow a level, a noise or a slope. Each column is taken less what the others tell."""
    z = np.ascontiguousarray(standardized(series)[0].T).clip(-5, 5)
    covariance = z @ z.T / len(series)
    precision = np.linalg.inv(covariance + 1e-3 * np.eye(len(z)))
    scales = np.sqrt(precision.diagonal())
    own = precision @ z / scales[:, None]
    yield from (*z, *own, *np.abs(own))
    closeness = np.abs(precision / scales / scales[:, None]) - 2 * np.eye(len(z))
    pairs = min(min(PAIRS_PER_SERIES, len(z) - 1) * len(z), CONTEXT_SLOPE_PAIRS)
    for pair in np.argsort(-closeness, axis=None)[:pairs]:
        effect, cause = divmod(pair, len(z))
        yield own[effect] * z[cause]
        # The effect's own effects, among the others, can hide its slope.
        yield (z[effect] - covariance[effect, cause] * z[cause]) * z[cause]


def marginal_change_points(
    times: Floats, series: Floats, cycles: Sequence[float] = (), known: Iterable[int] = ()
) -> list[int]:
    """The rows, beside the `known` ones, at which the level or the spread of the most series (n, p) jumps."""
    moments = even_groups(times, CONTEXT_MOMENTS)
    finder = ChangePointSearch(moments.counts.astype(float), moments.means(waves(times, cycles)))
    votes: Counter[int] = Counter()
    for values in standardized(series)[0].T:
        away = np.abs(values - np.median(values))
        # Normal scores keep a few wild rows from making steps.
        for figure in () if _only_blips(away > 0) else map(normal_scores, (values, away)):
            votes.update(moments.starts[finder.find(moments.means(figure))].tolist())
    jumps: list[int] = []
    for row in sorted(votes, key=lambda row: (-votes[row], row)):
        if all(abs(row - other) >= ROWS_APART for other in (0, len(times), *known, *jumps)):
            jumps.append(row)
    return sorted(jumps[: 2 * CHANGE_POINTS])


def _only_blips(off: Mask) -> bool:
    """Whether a series leaves its usual value seldom, and for single rows. Steps would be fitted around each."""
    return bool(off.mean() < RARE and np.count_nonzero(off[1:] & off[:-1]) < ROWS_APART)


def serial_stride(values: Floats, contexts: Floats, in_time: bool) -> int:
    """How many rows back lies the one that each row of numbers (n, p) repeats, or 0 if it repeats none.

    That is the row before or, where every time has a row for each of several units, the same unit's row.
    """
    tied = np.diff(contexts) == 0
    if tied.any():
        # A file that was sorted by one of its columns is not autocorrelated for that.
        steps = np.diff(values, axis=0)[tied]
        values = values[:, (steps > 0).any(axis=0) & (steps < 0).any(axis=0)]
    rhos = {1: _largest_autocorrelation(values.T, 1)}
    each_time = groups_of(contexts)
    if in_time and len(each_time) >= FEWEST_TIMES and (units := int(np.median(each_time.counts))) > 1:
        rhos[units] = _largest_autocorrelation(each_time.centred(values.T), units)
    stride = max(rhos, key=rhos.__getitem__)
    return stride if rhos[stride] else 0


def _largest_autocorrelation(series: Floats, stride: int) -> float:
    """Among many short series (p, n), some seem autocorrelated by chance. So a plain correlation must agree."""
    rhos, bar = autocorrelation(series, stride), np.sqrt(2 * np.log(50 * max(len(series), 1)))
    for k in np.argsort(-rhos)[: np.count_nonzero(rhos > CLEAR_AUTOCORRELATION)]:
        z = standardized(series[k].clip(*np.nanquantile(series[k], [0.01, 0.99]))[:, None])[0][:, 0]
        products = z[stride:] * z[:-stride]
        if products.sum() > bar * np.sqrt(np.count_nonzero(products)):
            return float(rhos[k])
    return 0.0


def prewhitened(features: Floats, straight: int, segments: Segments, cells: Floats, stride: int) -> tuple[Floats, Mask]:
    """The `innovations`, with any cycle left in. An autoregression can swing too, so a cycle must outlast it."""
    blocks = segments.coarse(SLOW_BLOCKS)
    fresh, kept = innovations(features, straight, blocks, stride)
    if segments.cycles and (cycles := cycles_in(cells[kept], fresh[:straight, kept].T)):
        span = np.ptp(cells) / np.ptp(cells[kept])
        return innovations(features, straight, blocks, stride, list(waves(cells, [span * each for each in cycles])))
    return fresh, kept


def innovations(
    features: Floats, straight: int, blocks: Groups, stride: int = 1, curves: Sequence[Floats] = ()
) -> tuple[Floats, Mask]:
    """The residuals of a vector autoregression of `features` (f, n), and which rows (n,) have all its lags.

    The first `straight` features are the variables themselves. The filter leaves in a clear shift between `blocks`,
    and any of the `curves` (n,). Unless the blocks are in order, no lag leaves one.
    """
    rows = features.shape[1]
    room = rows // ROWS_PER_REGRESSOR
    lags = int(np.clip(min(room // (3 * straight), blocks.counts.min() // (10 * stride)), 1, MOST_LAGS))
    starts = 0 if blocks.ordered else np.repeat(blocks.starts, blocks.counts)
    has_past = np.arange(rows) - starts >= lags * stride
    z = np.nan_to_num(features - standardized(features.T).mean[:, None])
    widths = [len(z) if len(z) + lags * straight <= room else straight, *[straight] * (lags - 1)]
    past = np.vstack([np.roll(z[:width], lag * stride, axis=1) for lag, width in enumerate(widths, 1)])
    slow = _clear_shifts(z[:straight], past[np.r_[:straight, widths[0] : len(past)]], has_past, blocks)
    weights = ridge_weights(z, np.vstack([past, slow, *curves, np.ones(rows)]) * has_past, 1e-8 * rows)
    fresh = z - weights[:, : len(past)] @ past
    missing = np.isnan(features)
    fresh[missing | np.roll(missing, stride, axis=1)] = np.nan
    return fresh, has_past


def _clear_shifts(present: Floats, past: Floats, has_past: Mask, blocks: Groups) -> Floats:
    """The levels (k, n), one value to a block, that no autoregression comes near to explaining.

    Beside levels that were fitted to chance, autocorrelation would seem weaker than it is, and its remains would look
    like change. So the bar is one that random walks stay under.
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


def lag_residuals(values: Floats, cells: Floats, size: int) -> Floats:
    """The first `size` columns (n, size) less what the others, their lags, tell. A random walk seems to jump."""
    z = standardized(values)[0].T
    within = Segments.in_time(cells).coarse(min(SLOW_BLOCKS, len(cells) // (4 * len(z)))).centred(z)
    residuals: Floats = (z[:size] - ridge_weights(within[:size], within[size:]) @ z[size:]).T
    return residuals
