"""Bases of features for a column (itself, contrasts, orthogonal polynomials, B-splines), and smoothing on splines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.limits import LEVEL_FEATURES
from causalcli.stats.distributions import normal_quantiles
from causalcli.table import Column, Summary, Table

FEWEST_ROWS_PER_LEVEL = 5
"""Rarer levels count as one."""

_PENALTY_RANGE = (1e-7, 1e3)
"""Per unit of total weight."""
_RIDGE = 1e-9
_UPDATES, _SETTLED_DF = 20, 0.05


@dataclass(frozen=True)
class Layout:
    """Features come in terms, which enter a regression whole. Term v < size is variable v itself, and linear."""

    size: int
    widths: tuple[int, ...]
    owners: tuple[int, ...]

    @classmethod
    def straight(cls, widths: Sequence[int]) -> Self:
        return cls(len(widths), tuple(widths), tuple(range(len(widths))))

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum([0, *self.widths[:-1]])

    @cached_property
    def features(self) -> list[list[int]]:
        """The features of each term."""
        return [list(range(at, at + width)) for at, width in zip(self.starts.tolist(), self.widths, strict=True)]

    @cached_property
    def nonlinear_terms(self) -> list[list[int]]:
        """Those of each variable."""
        terms: list[list[int]] = [[] for _ in range(self.size)]
        for term in range(self.size, len(self.owners)):
            terms[self.owners[term]].append(term)
        return terms

    @cached_property
    def blocks(self) -> list[list[int]]:
        """All features of each variable."""
        return [[k for term in (v, *more) for k in self.features[term]] for v, more in enumerate(self.nonlinear_terms)]


@dataclass(frozen=True)
class Coding:
    """Turns any batch of a table into features of mean about 0 and variance about 1. NaN stays NaN."""

    centre: Floats
    scale: Floats
    contrasts: dict[int, Floats]
    """For each column with categories, the features of each level, and a last row of NaN."""
    fences: Floats | None
    """Shape (2, p). A cell outside counts as missing."""

    @classmethod
    def fit(
        cls, columns: Sequence[Column], sample: Floats, fences: Floats | None = None, known: Summary | None = None
    ) -> Self:
        """`known` is the summary of the table behind the sample, which serves unless there are fences."""
        summary = known if known and fences is None else Table.of(_inside(sample, fences), columns).summary
        categories = [k for k, column in enumerate(columns) if column.kind == "category"]
        room = max(min(LEVEL_FEATURES // max(len(categories), 1), len(sample) // 8), 2)
        contrasts = {k: _contrasts(sample[:, k], len(columns[k].levels), room) for k in categories}
        return cls(summary.mean, np.where(summary.sd > 0, summary.sd, 1), contrasts, fences)

    @cached_property
    def layout(self) -> Layout:
        return Layout.straight(
            [self.contrasts[k].shape[1] if k in self.contrasts else 1 for k in range(len(self.scale))]
        )

    def encode(self, batch: Floats) -> Floats:
        """Shapes: (n, p) -> (n, features)."""
        features = _inside(batch, self.fences) - self.centre
        features /= self.scale
        if self.contrasts:
            features = np.repeat(features, self.layout.widths, axis=1)
        for k, contrasts in self.contrasts.items():
            features[:, self.layout.features[k]] = contrasts[np.nan_to_num(batch[:, k], nan=-1).astype(np.intp)]
        return features

    def per_unit(self, column: int) -> float | None:
        """How far a column's feature moves per unit, or from its first level to its second. None if it has more."""
        if column not in self.contrasts:
            return float(1 / self.scale[column])
        contrasts = self.contrasts[column]
        return float(contrasts[1, 0] - contrasts[0, 0]) if len(contrasts) == 3 else None


def _inside(batch: Floats, fences: Floats | None) -> Floats:
    if fences is None or not (outside := (batch < fences[0]) | (batch > fences[1])).any():
        return batch
    return np.where(outside, np.nan, batch)


def _contrasts(codes: Floats, levels: int, room: int) -> Floats:
    """Helmert's contrasts, weighted so that they are uncorrelated and of variance 1."""
    codes = codes[~np.isnan(codes)]
    counts = np.bincount(codes.astype(np.intp), minlength=levels)
    commonest = np.argsort(-counts, kind="stable")
    own = max(min(int((counts >= FEWEST_ROWS_PER_LEVEL).sum()), room), 1)
    rest_stands_alone = own == 1 or counts[commonest[own:]].sum() >= FEWEST_ROWS_PER_LEVEL
    group = np.full(levels, own if rest_stands_alone else own - 1)
    group[commonest[:own]] = np.arange(own)
    shares = np.maximum(np.bincount(group, counts, minlength=2), 1) / max(len(codes), 1)
    before, this = np.cumsum(shares)[:-1], shares[1:]
    level, against = np.ogrid[: len(shares), 1 : len(shares)]
    contrasts = ((level == against) * before - (level < against) * this) / np.sqrt(before * this * (before + this))
    return np.vstack([contrasts[group], np.full(len(this), np.nan)])


def with_nonlinear_terms(
    features: Floats, layout: Layout, numbers: Sequence[int], widths: Sequence[int]
) -> tuple[Floats, Layout]:
    """Give each of these variables one more term per width, each of finer curves than the one before."""
    found = np.empty((len(features), features.shape[1] + len(numbers) * sum(widths)), order="F")
    used = features.shape[1]
    found[:, :used] = features
    term_widths, owners = list(layout.widths), list(layout.owners)
    for variable in numbers:
        basis = _nonlinear_basis(found[:, layout.starts[variable]], sum(widths))
        found[:, used : used + basis.shape[1]] = basis
        used += basis.shape[1]
        for start, stop in pairwise(np.minimum(np.cumsum([0, *widths]), basis.shape[1]).tolist()):
            if stop > start:
                term_widths.append(stop - start)
                owners.append(variable)
    return found[:, :used], Layout(layout.size, tuple(term_widths), tuple(owners))


def _nonlinear_basis(values: Floats, most: int) -> Floats:
    """Polynomials in a blend of rank and value, which no single row can sway, made orthonormal to the line."""
    present = ~np.isnan(values)
    seen = values[present]
    count = max(min(most, len(np.unique(seen)) - 2), 0)
    basis = np.full((len(values), count), np.nan)
    if count:
        polynomials = np.polynomial.legendre.legvander(2 * spread_evenly(seen) - 1, count + 1)
        polynomials[:, 1] = seen
        # The triangle of a QR factorization costs a fraction of the whole, and a product gives the rest.
        triangle = np.linalg.qr(polynomials, mode="r")
        basis[present] = polynomials @ (np.linalg.pinv(triangle)[:, 2:] * np.sqrt(len(seen)))
    return basis


def normal_scores(values: Floats) -> Floats:
    """The normal quantile of each value's rank, ties sharing theirs. NaN stays. Shapes: (n,) -> (n,)."""
    present = ~np.isnan(values)
    _, level, counts = np.unique(values[present], return_inverse=True, return_counts=True)
    scores = np.full(len(values), np.nan)
    scores[present] = normal_quantiles((np.cumsum(counts) - counts / 2) / counts.sum())[level]
    return scores


def b_splines(positions: Floats, pieces: int) -> Floats:
    """The cubic B-splines on equal pieces of [0, 1]. Shapes: (n,) -> (n, pieces + 3)."""
    piece = np.minimum((positions * pieces).astype(np.intp), pieces - 1)
    t = positions * pieces - piece
    s = 1 - t
    basis = np.zeros((len(positions), pieces + 3))
    first = np.arange(len(positions)) * (pieces + 3) + piece
    for k, height in enumerate([s * s * s, 4 - 3 * t * t * (1 + s), 4 - 3 * s * s * (1 + t), t * t * t]):
        basis.ravel()[first + k] = height / 6
    return basis


def spread_evenly(values: Floats) -> Floats:
    """Halfway between rank and value, on [0, 1]: equal pieces then follow the data, yet reach into its tails. (n,)."""
    levels, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(levels) == 1:
        return np.zeros(len(values))
    ranks = np.cumsum(counts) - counts / 2
    positions: Floats = ((ranks - ranks[0]) / np.ptp(ranks) + (levels - levels[0]) / np.ptp(levels))[level] / 2
    return positions


class Curve(NamedTuple):
    """A fit: its value at each row, and the effective number of its parameters."""

    values: Floats
    df: float


class JointFit(NamedTuple):
    """Several columns (m, n), all smoothed with one set of penalties."""

    unexplained: Floats
    """(m, m): the weighted mean product of each column with what the smoother leaves of each."""
    curve: Callable[[Floats], Curve]
    """The fit of a weighted sum of the columns, given its m factors."""


def can_be_nonlinear(values: Floats) -> bool:
    """Whether there are more than two distinct values, so that a curve can differ from a line. (n,)."""
    return bool(((values > values.min()) & (values < values.max())).any())


class Smoother:
    """Additive P-splines, with penalties by marginal likelihood: `c + f1(x1) + ... + fk(xk)` on inputs (n, k), k ≥ 0.

    Each f is a straight line, which is free, plus a spline whose second differences are penalized. With
    `lines=False` the spline stands alone and its slope is penalized too, so that a fit without evidence is flat.
    An input with two values always gets a line alone. Past two splines, they share a fixed number of pieces.
    """

    def __init__(self, inputs: Floats, pieces: int = 20, *, lines: bool = True) -> None:
        varying = [column for column in inputs.T if np.ptp(column) > 0]
        curved = [column for column in varying if can_be_nonlinear(column)]
        straight = [(x - x.mean()) / x.std() for x in varying if lines or not can_be_nonlinear(x)]
        pieces = max(3, 2 * pieces // max(len(curved), 2))
        splines = [_whitening(pieces).T @ b_splines(spread_evenly(column), pieces).T for column in curved]
        self._terms = np.vstack([np.ones(len(inputs)), *straight, *splines])
        self._free, self._splines = 1 + len(straight), (len(curved), pieces + 2)

    def fit(self, response: Floats, weights: Floats | None = None) -> Curve:
        """Smooth `response`, whose rows have variances in proportion to 1 / `weights`. Shapes: (n,), (n,)."""
        return self.fit_jointly(response[None], np.ones(1), weights).curve(np.ones(1))

    def fit_jointly(self, columns: Floats, factors: Floats, weights: Floats | None) -> JointFit:
        """Smooth each of the `columns` (m, n), with the penalties that suit the response `factors @ columns`."""
        weights = np.ones(columns.shape[1]) if weights is None else weights
        levels, roots = np.average(columns, axis=1, weights=weights), np.sqrt(weights / weights.sum())
        terms, centred = self._terms * roots, (columns - levels[:, None]) * roots
        gram, moments, products = terms @ terms.T, terms @ centred.T, centred @ centred.T
        inverse = self._penalized_inverse(gram, moments @ factors, float(factors @ products @ factors))
        coefficients, df = inverse @ moments, float(np.vdot(inverse, gram))
        return JointFit(
            products - moments.T @ coefficients,
            lambda mix: Curve(levels @ mix + (coefficients @ mix) @ self._terms, df),
        )

    def _penalized_inverse(self, gram: Floats, moments: Floats, total: float) -> Floats:
        """MacKay's fixed point: a penalty is the noise's variance over its spline's sum of squares per df."""
        free, (count, width) = self._free, self._splines
        penalties, df = np.full(count, 1e-3), np.zeros(count)
        for _ in range(_UPDATES):
            inverse = np.linalg.inv(gram + np.diag(np.append(np.full(free, _RIDGE), penalties.repeat(width))))
            before, df = df, width - penalties * inverse.diagonal()[free:].reshape(count, width).sum(axis=1)
            if (np.abs(df - before) < _SETTLED_DF).all():
                break
            coefficients = inverse @ moments
            variance = (total - coefficients @ moments) / max(self._terms.shape[1] - free, 1)
            squares = np.square(coefficients[free:]).reshape(count, width).sum(axis=1)
            penalties = np.clip(variance * df / (squares + 1e-100), *_PENALTY_RANGE)
        return inverse.astype(np.float64)


@cache
def _whitening(pieces: int) -> Floats:
    """Maps coefficients with a unit penalty to those of the B-splines, less the constant: (pieces + 3, pieces + 2)."""
    identity = np.eye(pieces + 3)
    slopes, turns = np.diff(identity, axis=0), np.diff(identity, 2, axis=0)
    sizes, axes = np.linalg.eigh(pieces**3 * turns.T @ turns + pieces * slopes.T @ slopes)
    whitening: Floats = 10 * axes[:, 1:] / np.sqrt(sizes[1:])
    return whitening
