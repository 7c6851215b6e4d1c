"""From the cells of a table, sorted by context, to the features of its mechanisms."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.stats.dataset import BENDS_BY_WIDTH
from causalcli.stats.diagnostics import lumpy, skewness_and_kurtosis, standardized
from causalcli.stats.features import Coding, Layout, normal_scores, with_bends
from causalcli.stats.serial import carry_over
from causalcli.stats.stretches import ROWS_PER_STRETCH, Stretches
from causalcli.table import Column

CLEAR_MEMORY = 0.08
FEWEST_TIMES = 30
FAR = 12.0
"""In median deviations, of which a Gaussian has eight standard ones."""
LOPSIDED = 2.5
STUCK_SHARE, SLIGHT_NOISE = 0.02, 0.05


def features_of(values: Floats, columns: Sequence[Column], ranked: Collection[int] = ()) -> tuple[Floats, Layout]:
    """Shapes: (n, p) -> (features, n). The `ranked` numbers are read as normal scores."""
    coding = Coding.fit(columns, values)
    straight = coding.encode(values)
    for k in ranked:
        straight[:, coding.layout.starts[k]] = normal_scores(values[:, k])
    numbers = [k for k, column in enumerate(columns) if column.kind != "category"]
    widths = next((widths for most, widths in BENDS_BY_WIDTH if len(numbers) <= most), ())
    features, layout = with_bends(straight, coding.layout, numbers, widths)
    return np.ascontiguousarray(features.T), layout


def memory_stride(values: Floats, contexts: Floats, in_time: bool) -> int:
    """How many rows back lies the one that each row of numbers (n, p) repeats, or 0 if it repeats none.

    That is the row before or, where every time has a row for each of several units, the same unit's row.
    """
    tied = np.diff(contexts) == 0
    if tied.any():
        # A file that was sorted by one of its columns has no memory in that.
        steps = np.diff(values, axis=0)[tied]
        values = values[:, (steps > 0).any(axis=0) & (steps < 0).any(axis=0)]
    memories = {1: carry_over(values.T).max(initial=0)}
    counts = np.unique(contexts, return_counts=True)[1]
    if in_time and len(counts) >= FEWEST_TIMES and (units := int(np.median(counts))) > 1:
        each_time = Stretches(counts, np.empty((len(counts), 0)), ordered=True)
        memories[units] = carry_over(each_time.centred(values.T), units).max(initial=0)
    stride = max(memories, key=memories.__getitem__)
    return stride if memories[stride] > CLEAR_MEMORY else 0


def loosened(values: Floats, rng: Generator) -> tuple[Floats, Mask]:
    """The cells (n, p) with a slight noise wherever a lively column is stuck, and the columns (p,) that are.

    Rows without any noise have no likelihood, and would favour whichever causes suit the other rows.
    """
    values, found = values.copy(), np.zeros(values.shape[1], dtype=bool)
    for k, column in enumerate(values.T):
        starts = np.flatnonzero(np.diff(column, prepend=np.nan) != 0)
        lengths = np.diff(starts, append=len(column))
        stuck = np.repeat(lengths >= max(FEWEST_TIMES, len(column) * STUCK_SHARE), lengths)
        rest = column[~stuck]
        if stuck.any() and len(np.unique(rest)) >= FEWEST_TIMES and np.median(lengths) == 1 and not lumpy(rest):
            column[stuck] += SLIGHT_NOISE * np.nanstd(rest) * rng.standard_normal(stuck.sum())
            found[k] = True
    return values, found


def lopsided(values: Floats, blocks: Stretches) -> bool:
    """Whether some column (n, p) has a long tail on one side, even within its blocks."""
    centred = blocks.centred(values.T)
    scaled = centred / blocks.per_row(np.sqrt(blocks.means(centred**2)) + 1e-300)
    return bool(np.any(np.abs(skewness_and_kurtosis(scaled.T)[0]) > LOPSIDED))


def outlying(values: Floats, stretches: Stretches) -> Mask:
    """The cells (n, p) that lie far from the others of their stretch. A whole stretch that is far off is a change."""
    stretches = stretches.coarse(len(values) // ROWS_PER_STRETCH) if stretches.cycles else stretches
    found = np.zeros(values.shape, dtype=bool)
    suspects = np.abs(standardized(stretches.centred(values.T).T)[0]).max(axis=0) > 6
    for k in np.flatnonzero(suspects):
        away = np.abs(values[:, k] - stretches.per_row(_medians(values[:, k], stretches)))
        usual = np.fmax(_medians(away, stretches), np.nanmedian(away))
        found[:, k] = away > stretches.per_row(np.where(usual > 0, FAR * usual, np.inf))
    return found


def _medians(values: Floats, stretches: Stretches) -> Floats:
    ranked = values[np.lexsort((values, stretches.per_row(np.arange(len(stretches), dtype=float))))]
    present = np.maximum(stretches.sums(1.0 - np.isnan(values)).astype(np.intp), 1)
    found: Floats = (ranked[stretches.starts + (present - 1) // 2] + ranked[stretches.starts + present // 2]) / 2
    return found
