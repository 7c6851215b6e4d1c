"""Additive regression by penalized cubic splines, each as smooth as the marginal likelihood asks."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats

_PENALTIES = np.logspace(-7, 3, 41)
"""The candidates for each penalty, per unit of total weight."""
_RIDGE = 1e-9


class Curve(NamedTuple):
    """A fit: its value at each row, and the effective number of its parameters."""

    values: Floats
    freedom: float


def b_splines(positions: Floats, pieces: int) -> Floats:
    """The cubic B-splines on equal pieces of [0, 1]. Shapes: (n,) -> (n, pieces + 3)."""
    piece = np.minimum((positions * pieces).astype(np.intp), pieces - 1)
    t = positions * pieces - piece
    s = 1 - t
    heights = np.column_stack([s * s * s, 4 - 3 * t * t * (1 + s), 4 - 3 * s * s * (1 + t), t * t * t]) / 6
    basis = np.zeros((len(positions), pieces + 3))
    np.put_along_axis(basis, piece[:, None] + np.arange(4), heights, axis=1)
    return basis


def spread_evenly(values: Floats) -> Floats:
    """Halfway between rank and value, on [0, 1]: equal pieces then follow the data, yet reach into its tails. (n,)."""
    levels, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(levels) == 1:
        return np.zeros(len(values))
    ranks = np.cumsum(counts) - counts / 2
    positions: Floats = ((ranks - ranks[0]) / np.ptp(ranks) + (levels - levels[0]) / np.ptp(levels))[level] / 2
    return positions


def can_bend(values: Floats) -> bool:
    """Whether there are more than two distinct values, so that a curve can differ from a line. (n,)."""
    return bool(((values > values.min()) & (values < values.max())).any())


class Smoother:
    """Fits `constant + f1(x1) + ... + fk(xk)` on fixed inputs of shape (n, k), to any response. k may be 0.

    Each f is a straight line, which is free, plus a bend whose second differences are penalized. With
    `lines=False` the bend stands alone and its slope is penalized too, so that a fit without evidence is flat.
    An input with two values always gets a line alone.
    """

    def __init__(self, inputs: Floats, pieces: int = 20, *, lines: bool = True) -> None:
        varying = [column for column in inputs.T if np.ptp(column) > 0]
        straight = [(column - column.mean()) / column.std() for column in varying if lines or not can_bend(column)]
        whitening = _whitening(pieces)
        bends = [b_splines(spread_evenly(column), pieces) @ whitening for column in varying if can_bend(column)]
        self._design = np.column_stack([np.ones(len(inputs)), *straight, *bends])
        self._free = 1 + len(straight)
        self._blocks = [slice(*ends) for ends in pairwise(np.arange(len(bends) + 1) * whitening.shape[1])]

    def fit(self, response: Floats, weights: Floats | None = None) -> Curve:
        """Smooth `response`, whose rows have variances in proportion to 1 / `weights`. Shapes: (n,), (n,)."""
        values, freedom = self.fit_alike(response, response[:, None], weights)
        return Curve(values[:, 0], freedom)

    def fit_alike(self, response: Floats, others: Floats, weights: Floats | None = None) -> Curve:
        """Smooth each column of `others`, of shape (n, m), with the penalties that suit `response`."""
        rows = len(response)
        shares = np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
        weighted = self._design.T * shares
        gram = weighted @ self._design
        centred = response - shares @ response
        penalties = self._penalties(gram, weighted @ centred, float(shares @ centred**2))
        inverse = np.linalg.inv(gram + np.diag(penalties))
        level = shares @ others
        values = level + self._design @ (inverse @ (weighted @ (others - level)))
        return Curve(values, float(np.sum(inverse * gram)))

    def _penalties(self, gram: Floats, moments: Floats, total: float) -> Floats:
        """One penalty per column. The bends take turns to choose theirs, each on what the others leave."""
        free = self._free
        lines = np.linalg.solve(gram[:free, :free] + _RIDGE * np.eye(free), np.c_[gram[:free, free:], moments[:free]])
        total -= float(moments[:free] @ lines[:, -1])
        moments = moments[free:] - gram[free:, :free] @ lines[:, -1]
        gram = gram[free:, free:] - gram[free:, :free] @ lines[:, :-1]
        spectra = [np.linalg.eigh(gram[block, block]) for block in self._blocks]
        penalties, bends = np.zeros(len(moments)), np.zeros(len(moments))
        for _ in range(1 if len(spectra) == 1 else 3):
            for block, (sizes, axes) in zip(self._blocks, spectra, strict=True):
                bends[block] = 0
                left = total - 2 * bends @ moments + bends @ gram @ bends + bends @ (penalties * bends)
                along = axes.T @ (moments[block] - gram[block] @ bends)
                penalties[block] = penalty = _likeliest_penalty(sizes, along, float(left), len(self._design) - free)
                bends[block] = axes @ (along / (sizes + penalty))
        return np.concatenate([np.full(free, _RIDGE), penalties])


def _whitening(pieces: int) -> Floats:
    """Maps coefficients with a unit penalty to those of the B-splines, less the constant: (pieces + 3, pieces + 2)."""
    identity = np.eye(pieces + 3)
    slopes, turns = np.diff(identity, axis=0), np.diff(identity, 2, axis=0)
    sizes, axes = np.linalg.eigh(pieces**3 * turns.T @ turns + pieces * slopes.T @ slopes)
    whitening: Floats = 10 * axes[:, 1:] / np.sqrt(sizes[1:])
    return whitening


def _likeliest_penalty(sizes: Floats, along: Floats, total: float, rows: int) -> float:
    """Maximize the marginal likelihood of a ridge regression, given in the eigenbasis of its Gram matrix."""
    ratios = np.maximum(sizes, 0) / _PENALTIES[:, None]
    left = total - (along**2 / (1 + ratios)).sum(axis=1) / _PENALTIES
    costs = rows * np.log(np.maximum(left, 1e-12 * abs(total) + 1e-300)) + np.log1p(ratios).sum(axis=1)
    return float(_PENALTIES[np.argmin(costs)])
