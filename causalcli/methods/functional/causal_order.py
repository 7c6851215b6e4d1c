"""The causal order of DirectLiNGAM (Shimizu et al. 2011), by Hyvärinen and Smith's (2013) likelihood ratio.

Each round takes as root the column with the least evidence against it, and regresses it out of the others.
That evidence is a sum of squares, so a part of the sum is a lower bound, and most pairs are never looked at.
"""

import numpy as np
from numpy.typing import NDArray

from causalcli import progress
from causalcli.arrays import Floats, Indices, Mask
from causalcli.stats.entropy import negentropy

_BLOCK_CELLS = 2**16
"""Small enough that a block and its temporaries stay in the processor's cache."""


def causal_order(standard: Floats, precedes: Mask) -> list[int]:
    """Order the standardized rows of (p, n), causes first. `precedes[a, b]`, which has no cycle, puts a before b."""
    rows, left = standard.copy(), np.arange(len(standard))
    correlation = rows @ rows.T / rows.shape[1]
    hints = correlation**2
    order = []
    while len(left) > 1:
        progress.report("Ordering the variables", 1 - (len(left) / len(standard)) ** 2)
        contest = _Contest(rows.astype(np.float32), correlation, hints)
        root = contest.winner(np.flatnonzero(~precedes[np.ix_(left, left)].any(axis=0)))
        order.append(int(left[root]))
        rest = np.delete(np.arange(len(left)), root)
        slope = correlation[rest, root]
        spread = np.sqrt(1 - slope**2)
        rows, leader = rows[rest], rows[root]
        for row, share, sd in zip(rows, slope, spread, strict=True):
            row -= share * leader
            row /= sd
        correlation = (correlation[np.ix_(rest, rest)] - np.outer(slope, slope)) / np.outer(spread, spread)
        hints, left = hints[np.ix_(rest, rest)], left[rest]
    return [*order, *left.tolist()]


def likelihood_ratios(
    rows: NDArray[np.float32], own: Floats, correlation: Floats, causes: Indices, effects: Indices
) -> Floats:
    """Per observation, the log-likelihood of each cause --> effect less that of the reverse.

    `rows` is (p, n) and standardized, `own` is its negentropy, and `correlation` has one entry per pair.
    """
    ratios = own[causes] - own[effects]
    slopes = correlation.astype(np.float32)[:, None]
    scales = (1 / np.sqrt(np.maximum(1 - correlation**2, 1e-12))).astype(np.float32)[:, None]
    step = max(_BLOCK_CELLS // rows.shape[1], 1)
    for start in range(0, len(causes), step):
        block = slice(start, start + step)
        cause, effect = rows[causes[block]], rows[effects[block]]
        forward, backward = effect - slopes[block] * cause, cause - slopes[block] * effect
        forward *= scales[block]
        backward *= scales[block]
        ratios[block] += negentropy(forward) - negentropy(backward)
    return ratios


class _Contest:
    """One round. `hints` keeps the last evidence seen for each pair: it sets the order of work, never the result."""

    def __init__(self, rows: NDArray[np.float32], correlation: Floats, hints: Floats) -> None:
        self.rows, self.correlation, self.hints = rows, correlation, hints
        self.own = negentropy(rows)
        self.against = np.zeros_like(correlation)
        self.open = ~np.eye(len(rows), dtype=bool)

    def winner(self, candidates: Indices) -> int:
        """The candidate with the least evidence against it."""
        width = 1
        while len(candidates) > 1:
            hoped = np.where(self.open, self.hints, self.against)[candidates].sum(axis=1)
            favourite = candidates[np.argmin(hoped)]
            self._weigh(candidates[candidates == favourite], len(self.rows))
            # Each rival first meets the partners that told most against it before, since one often settles it.
            for _ in range(2):
                self._weigh(self._rivals(candidates, favourite), width)
                width *= 2
            candidates = self._rivals(candidates, favourite)
            if not self.open[candidates].any():
                break
        return int(candidates[np.argmin(self.against[candidates].sum(axis=1))])

    def _rivals(self, candidates: Indices, finished: np.intp) -> Indices:
        """The candidates that a finished one has not beaten yet, itself among them."""
        bounds = self.against.sum(axis=1)
        return np.compress(bounds[candidates] <= bounds[finished], candidates)

    def _weigh(self, candidates: Indices, width: int) -> None:
        """Compare each candidate with its `width` most promising open partners, and credit both sides."""
        promise = np.where(self.open[candidates], self.hints[candidates], -1)
        wanted = np.zeros_like(self.open)
        wanted[candidates[:, None], np.argsort(-promise, axis=1)[:, :width]] = True
        a, b = np.nonzero(np.triu((wanted | wanted.T) & self.open))
        ratios = likelihood_ratios(self.rows, self.own, self.correlation[a, b], a, b)
        self.against[a, b], self.against[b, a] = np.minimum(ratios, 0) ** 2, np.maximum(ratios, 0) ** 2
        # A pair that is close to a tie may tell the other way in the next round.
        doubt = self.correlation[a, b] ** 2 / self.rows.shape[1] / 100
        self.hints[a, b], self.hints[b, a] = self.against[a, b] + doubt, self.against[b, a] + doubt
        self.open[a, b] = self.open[b, a] = False
