"""The rows in the order of their context, as features on which any family can be fitted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Literal, Self

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Indices, Mask
from causalcli.methods.changing.regression import LEVEL, NOISE, Bend, ChangingFit, Penalties, changing_regression
from causalcli.methods.changing.segments import ROWS_PER_SEGMENT, Segments
from causalcli.spill import slices
from causalcli.stats.algebra import ridge_weights
from causalcli.stats.basis import Coding, Layout, normal_scores, with_nonlinear_terms
from causalcli.stats.dataset import BASIS_BY_WIDTH
from causalcli.stats.diagnostics import has_point_mass, skewness_and_kurtosis, standardized
from causalcli.stats.gram import gram_of
from causalcli.stats.groups import FEWEST_KEPT, Groups, groups_of
from causalcli.stats.interfaces import Outcome
from causalcli.table import Column

MOST_PRODUCTS = 28
ROWS_PER_BEND = 6
REACH = 4.0
"""Features are cut off here before they are multiplied, so that no one row owns a product."""
SWEEPS = 12
LOCAL_ROWS = 25
REMEMBERED_CELLS = 2**24

FAR = 12.0
"""In median deviations, of which a Gaussian has eight standard ones."""
LOPSIDED = 2.5
STUCK_ROWS, STUCK_SHARE = 30, 0.02
LIVELY_VALUES = 30
SLIGHT_NOISE = 0.05


@dataclass(frozen=True, eq=False)
class Rows:
    features: Floats
    """Shape (features, n), of about unit scale. NaN is a gap."""
    layout: Layout
    segments: Segments
    continuous: Mask
    """Which variables (p,) have a noise of their own, beside their mean."""
    may_change: Mask
    alpha: float | None = None
    inflation: float = 1.0
    """By how much the price of an edge is raised."""
    _fits: dict[tuple[int, tuple[int, ...]], ChangingFit] = field(default_factory=dict, init=False)

    @property
    def size(self) -> int:
        return self.layout.size

    @property
    def count(self) -> int:
        return int(self.features.shape[1])

    @property
    def penalties(self) -> Penalties:
        usual = Penalties.usual(self.count, self.size, self.alpha)
        return replace(usual, edge=self.inflation * usual.edge)

    def term(self, term: int) -> Floats:
        start = self.layout.starts[term]
        return self.features[start : start + self.layout.widths[term]]

    def fit(self, node: int, parents: Sequence[int]) -> ChangingFit:
        """The mechanism of `node`. Its causes are numbered by their place in `parents`."""
        key = (node, tuple(parents))
        if key not in self._fits:
            if len(self._fits) * self.count > REMEMBERED_CELLS:
                self._fits.clear()
            parts = [LEVEL, *range(len(parents)), *[NOISE] * bool(self.continuous[node])] * bool(self.may_change[node])
            causes = [self.term(parent) for parent in parents]
            self._fits[key] = changing_regression(
                self.term(node), causes, self.segments, self.penalties, self._bends(node, parents), parts
            )
        return self._fits[key]

    def about_local_mean(self, values: Floats) -> Floats:
        """Less any level that they have in their domain, or around their time. Shape: (..., n)."""
        return self.segments.coarse(self.count // LOCAL_ROWS).centred(values)

    def thinned(self, most: int) -> Self:
        if self.count <= most:
            return self
        # A quick cycle makes so many stretches that they cannot all keep the usual few.
        fewest = min(FEWEST_KEPT, most // len(self.segments)) if self.segments.cycles else FEWEST_KEPT
        segments, kept = self.segments.thinned(most, fewest)
        return replace(self, features=self.features.take(kept, axis=1), segments=segments)

    def filled(self, rng: Generator) -> Self:
        """With a draw in each gap, from a Gaussian law about the local mean, so that all families share their rows."""
        gaps = np.isnan(self.features)
        if not gaps.any():
            return self
        layout, features = self.layout, self.features.copy()
        straight = Layout.straight(layout.widths[: self.size])
        own = features[: sum(straight.widths)]
        blocks = self.segments.coarse(self.count // 60)
        centred = blocks.centred(own)
        gram = gram_of(lambda: slices(centred.T), straight)
        precision = np.linalg.inv((gram.correlation + 1e-3 * np.eye(len(own))) * gram.sd * gram.sd[:, None])
        drawn = np.nan_to_num(centred)
        for k in np.tile(np.flatnonzero(gaps[: len(own)].any(axis=1)), SWEEPS):
            shocks = rng.standard_normal(gaps[k].sum()) * np.sqrt(precision[k, k])
            drawn[k, gaps[k]] += (shocks - precision[k] @ drawn[:, gaps[k]]) / precision[k, k]
        own[:] = drawn + blocks.per_row(blocks.means(own))
        for term in range(self.size, len(layout.widths)):
            values, lacking = own[layout.starts[layout.owners[term]]], gaps[layout.starts[term]]
            seen = np.flatnonzero(~lacking)[np.argsort(values[~lacking])]
            for k in layout.features[term]:
                features[k, lacking] = np.interp(values[lacking], values[seen], features[k, seen])
        return replace(self, features=features)

    def _bends(self, node: int, parents: Sequence[int]) -> list[Bend]:
        """The curves of each parent and their joint effects, the plainest first, as far as the rows allow."""
        nonlinear_terms = [
            Bend(self.term(self.layout.nonlinear_terms[parent][depth]), (place,))
            for depth in range(2)
            for place, parent in enumerate(parents)
            if depth < len(self.layout.nonlinear_terms[parent])
        ]
        if len(parents) > 1:
            nonlinear_terms += self._joint_effects(node, [self.term(parent).clip(-REACH, REACH) for parent in parents])
        fitting = np.cumsum([len(bend.features) for bend in nonlinear_terms]) <= self.count / ROWS_PER_BEND
        return nonlinear_terms[: fitting.sum()]

    def _joint_effects(self, node: int, causes: Sequence[Floats]) -> list[Bend]:
        """The product of each pair, and a curve of the causes' weighted sum, such as a share or a rank follows."""
        pairs = [(a, b) for a, b in combinations(range(len(causes)), 2) if len(causes[a]) * len(causes[b]) <= 9]
        products = [Bend((causes[a][:, None] * causes[b]).reshape(-1, self.count), (a, b)) for a, b in pairs]
        known = np.nan_to_num(np.vstack(causes))
        sums = ridge_weights(np.nan_to_num(self.term(node)[:3]), known) @ known
        sums = np.tanh(sums / (2 * sums.std(axis=1, keepdims=True) + 1e-12))
        return [*products[:MOST_PRODUCTS], Bend(np.vstack([sums * sums, sums * sums * sums]), ())]


def features_of(values: Floats, columns: Sequence[Column], ranked: Collection[int] = ()) -> tuple[Floats, Layout]:
    """Shapes: (n, p) -> (features, n). The `ranked` numbers are read as normal scores."""
    coding = Coding.fit(columns, values)
    straight = coding.encode(values)
    for k in ranked:
        straight[:, coding.layout.starts[k]] = normal_scores(values[:, k])
    numbers = [k for k, column in enumerate(columns) if column.kind != "category"]
    widths = next((widths for most, widths in BASIS_BY_WIDTH if len(numbers) <= most), ())
    features, layout = with_nonlinear_terms(straight, coding.layout, numbers, widths)
    return np.ascontiguousarray(features.T), layout


def loosened(values: Floats, rng: Generator) -> tuple[Floats, Mask]:
    """The cells (n, p) with a slight noise wherever a lively column is stuck, and the columns (p,) that are.

    Rows without any noise have no likelihood, and would favour whichever causes suit the other rows.
    """
    values, found = values.copy(), np.zeros(values.shape[1], dtype=bool)
    for k, column in enumerate(values.T):
        lengths = groups_of(column).counts
        stuck = np.repeat(lengths >= max(STUCK_ROWS, len(column) * STUCK_SHARE), lengths)
        rest = column[~stuck]
        if (
            stuck.any()
            and len(np.unique(rest)) >= LIVELY_VALUES
            and np.median(lengths) == 1
            and not has_point_mass(rest)
        ):
            column[stuck] += SLIGHT_NOISE * np.nanstd(rest) * rng.standard_normal(stuck.sum())
            found[k] = True
    return values, found


def lopsided(values: Floats, blocks: Groups) -> bool:
    """Whether some column (n, p) has a long tail on one side, even within its blocks."""
    centred = blocks.centred(values.T)
    scaled = centred / blocks.per_row(np.sqrt(blocks.means(centred**2)) + 1e-300)
    return bool(np.any(np.abs(skewness_and_kurtosis(scaled.T)[0]) > LOPSIDED))


def outlying(values: Floats, segments: Segments) -> Mask:
    """The cells (n, p) that lie far from the others of their stretch. A whole stretch that is far off is a change."""
    runs = segments.coarse(len(values) // ROWS_PER_SEGMENT) if segments.cycles else segments
    found = np.zeros(values.shape, dtype=bool)
    suspects = np.abs(standardized(runs.centred(values.T).T)[0]).max(axis=0) > 6
    for k in np.flatnonzero(suspects):
        away = np.abs(values[:, k] - runs.per_row(runs.medians(values[:, k])))
        usual = np.fmax(runs.medians(away), np.nanmedian(away))
        found[:, k] = away > runs.per_row(np.where(usual > 0, FAR * usual, np.inf))
    return found


class ChangeTest:
    """The context is always held fixed: nothing causes it, so to hold it opens no path.

    Of two variables the second is regressed on the first or, given an `order`, the later on the earlier.
    """

    def __init__(self, rows: Rows, order: Sequence[int] | None = None) -> None:
        self.rows, self.size, self.most_given = rows, rows.size + 1, rows.size
        self._rank = None if order is None else np.argsort(order)

    def run(self, pairs: Indices, given: Indices) -> Outcome:
        results = [self._test(a, b, held) for (a, b), held in zip(pairs.tolist(), given.tolist(), strict=True)]
        figures: Floats = np.reshape(results, (-1, 2)).T
        return Outcome(*figures)

    def strength(self, a: int, b: int, given: list[int]) -> tuple[float, Literal[-1, 1] | None]:
        """A partial correlation, signed if the link is straight and keeps its sign in every stretch."""
        fit, cause = self._fit(a, b, given)
        if cause is None:
            return fit.size / float(np.hypot(1, fit.size)), None
        strength = float(np.sqrt(-np.expm1(-fit.needs[cause].statistic / max(fit.used.sum(), 1))))
        slopes = fit.slopes[cause][..., None] + (fit.changes[cause].curve if cause in fit.changes else 0)
        if fit.slopes[cause].size > 1 or cause in fit.nonlinear or slopes.min() * slopes.max() <= 0:
            return strength, None
        return (strength, 1) if slopes.max() > 0 else (-strength, -1)

    def _test(self, a: int, b: int, given: list[int]) -> tuple[float, float]:
        fit, cause = self._fit(a, b, given)
        return (fit.size, fit.p_value) if cause is None else (fit.needs[cause].statistic, fit.needs[cause].p_value)

    def _fit(self, a: int, b: int, given: list[int]) -> tuple[ChangingFit, int | None]:
        """The regression that answers, and the place among its causes of the one in question, unless the context is."""
        context = self.rows.size
        if b == context or (a != context and self._rank is not None and self._rank[a] > self._rank[b]):
            a, b = b, a
        parents = sorted({a, *given} - {context})
        return self.rows.fit(b, parents), None if a == context else parents.index(a)
