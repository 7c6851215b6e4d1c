"""Chooses the model of the sparse search: its order, rank transforms, common factors and nonlinear terms."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.errors import InputError
from causalcli.limits.time import (
    BURST_ROWS,
    COMMON_FACTOR_ROWS,
    COMMON_FACTORS,
    FACTOR_PREDICTORS,
    LAGGED_FEATURES,
    NONLINEARITY_ROWS,
    NONLINEARITY_WORK,
    ORDER_SEARCH_FEATURES,
)
from causalcli.methods.temporal.equation import CHANGE, FACTOR, FINE_NONLINEAR, LEVEL, NONLINEAR, Equation, Terms
from causalcli.methods.temporal.links import Dynamics, Rules
from causalcli.methods.temporal.sparse import USUAL_RATE, Selection, Sparse
from causalcli.stats.algebra import ridge_weights
from causalcli.stats.basis import Layout, normal_scores, with_nonlinear_terms
from causalcli.stats.diagnostics import has_point_mass, nonlinearity, skewness_and_kurtosis, standardized
from causalcli.stats.entropy import spacing_entropy
from causalcli.stats.regression import Block
from causalcli.stats.time.deterministic import DeterministicTerms
from causalcli.stats.time.series import Series, thinned
from causalcli.stats.time.var import usual_lags

WIDTHS = (3, 5)
"""How many curves make a nonlinear term, and how many more a fine one."""
_FEWEST_FOR_CURVES = 100

CLEARLY_MORE = 0.03
"""The information that the ranks of each series must gain. Heavy noise in a linear system gains none."""
_HEAVY_TAILS = 6
_SWAMPED = 0.1

FEWEST_ROWS = 12
"""With all their lags, beyond one for each unit."""
_FACTOR_ROUNDS = 2

_FEWEST_SERIES = 4
_SERIES_PER_FACTOR, _ROWS_PER_FACTOR = 6, 100
_LEAST_LOADING = 0.15
_MOST_UNEXPLAINED = 0.25


@dataclass(frozen=True)
class Factors:
    """Hidden factors, such as a market and its sectors or the overall load, that move many series at once."""

    loadings: Floats
    """Shape (p, k): the correlation of each series' noise with each factor."""
    noise: Floats
    """Shape (p,): the standard deviation of each standardized series' noise."""

    @property
    def count(self) -> int:
        return int(self.loadings.shape[1])

    def blocks(self, terms: Terms) -> tuple[Block, Block]:
        """A weighted mean of the series for each factor, and what the past of all series predicts of it.

        A mean holds a little of each series' own motion, which would link them all again. That part lies in the
        prediction, so an equation that has both is rid of it.
        """
        series, rows = terms.series, terms.rows
        present, values = ~np.isnan(series.values), standardized(series.values).values
        precision = np.tensordot(present, self._weights[:, :, None] * (self.noise[:, None] * self.loadings)[:, None], 1)
        means = _solved(precision, values @ self._weights)
        lags = int(np.clip(min(FACTOR_PREDICTORS, len(rows) / 3) // series.size, 1, terms.lags))
        past = values[rows[:, None] - np.arange(1, lags + 1)].reshape(len(rows), -1)
        ridge = (1e-6 + 0.1 * (past.shape[1] / len(rows)) ** 2) * len(rows)
        predicted = np.full(means.shape, np.nan)
        predicted[rows] = past @ ridge_weights(means[rows].T, past.T, ridge).T
        return Block(means, 0, FACTOR), Block(predicted, 0, FACTOR)

    def carried(self, equations: Sequence[Equation]) -> Block:
        """The part of the means that the series' own dynamics carry over from their past, by these equations."""
        terms = equations[0].terms
        carried = np.full((len(terms.series.values), self.count), np.nan)
        parts = (each.part([term for term in each.chosen if terms.basis[term] != FACTOR]) for each in equations)
        carried[terms.rows] = sum(map(np.outer, parts, self._weights))
        return Block(carried, 0, FACTOR)

    def restored(self, residuals: Floats, rng: np.random.Generator) -> Floats:
        """Taking out a mean makes residuals (n, p) add up to zero. Noise of the size of its error undoes that."""
        shares = np.linalg.qr(self.loadings / np.sqrt(self._uniqueness))[0]
        error = rng.normal(size=(len(residuals), self.count)) @ shares.T
        restored = standardized(residuals).values * np.sqrt(1 - (shares**2).sum(axis=1)) + error
        return np.where(np.isnan(residuals), np.nan, restored)

    @property
    def _uniqueness(self) -> Floats:
        """Shape (p, 1): the share of each series' noise that the factors leave."""
        own: Floats = 1 - (self.loadings**2).sum(axis=1, keepdims=True)
        return own

    @property
    def _weights(self) -> Floats:
        return self.loadings / self._uniqueness / self.noise[:, None]


def common_factors(residuals: Floats) -> Factors | None:
    """The factors behind the residuals (n, p), if they reach most of them and explain most of what they share."""
    size = residuals.shape[1]
    if size < _FEWEST_SERIES:
        return None
    values, _, noise, _ = standardized(residuals[thinned(len(residuals), COMMON_FACTOR_ROWS)])
    shared, rows = _off_diagonal(values.T @ values / len(values)), len(values)
    # Among few series, a factor can mimic most patterns of direct links, so it must fit more closely.
    chance, slack = size * (size - 1) / rows, min(_MOST_UNEXPLAINED, (size / 25) ** 2)
    found, to_explain = None, float((shared**2).sum())
    for loadings, left in _nested_fits(shared, rows):
        # Several factors can mimic several groups of direct links, so they must be stronger than one.
        is_wide = np.mean(np.linalg.norm(loadings, axis=1) > _LEAST_LOADING * min(loadings.shape[1], 2)) > 0.75
        if is_wide and left - chance < slack * (to_explain - left) and not _is_observed(shared, loadings, rows):
            found = Factors(loadings, noise)
        if loadings.shape[1] == 1:  # Further factors get no credit for the first.
            to_explain = left
    return found


def _is_observed(shared: Floats, loadings: Floats, rows: int) -> bool:
    """Whether one series has no noise beside the factors, unlike most. It is then itself the cause of the others."""
    explained = (_refitted(shared, loadings) ** 2).sum(axis=1)
    return bool(abs(explained.max() - 1) < 2.5 / np.sqrt(rows) and np.median(explained) < 0.7)


def _nested_fits(shared: Floats, rows: int) -> Iterator[tuple[Floats, float]]:
    """Loadings for one factor, two and so on, each with the sum of the squared correlations that it leaves."""
    size = len(shared)
    loadings, left = np.zeros((size, 0)), shared
    for _ in range(np.clip(min(size // _SERIES_PER_FACTOR, rows // _ROWS_PER_FACTOR), 1, COMMON_FACTORS)):
        more = _fitted(shared, np.column_stack([loadings, left[(left**2).sum(axis=0).argmax()]]))
        rest = _off_diagonal(shared - more @ more.T)
        reached = np.count_nonzero((more**2).sum(axis=1) - (loadings**2).sum(axis=1) > _LEAST_LOADING**2)
        if (left**2).sum() - (rest**2).sum() <= (8 * size + 30) / rows or reached < _FEWEST_SERIES:
            return
        loadings, left = more, rest
        yield loadings, float((left**2).sum())


def _fitted(shared: Floats, loadings: Floats) -> Floats:
    """Minimum-residual factor analysis, from these loadings."""
    for _ in range(50):  # Damped, so that it settles.
        loadings = (loadings + _refitted(shared, loadings)) / 2
        loadings /= np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True) / 0.99, 1)
    return loadings


def _refitted(shared: Floats, loadings: Floats) -> Floats:
    """Each series' loadings given those of the others, by least squares off the diagonal."""
    return _solved(loadings.T @ loadings - loadings[:, :, None] * loadings[:, None], shared @ loadings)


def _solved(matrices: Floats, vectors: Floats) -> Floats:
    """Shapes: (m, k, k), (m, k) -> (m, k)."""
    return np.linalg.solve(matrices + 1e-9 * np.eye(vectors.shape[1]), vectors[..., None])[..., 0].astype(float)


def _off_diagonal(matrix: Floats) -> Floats:
    return matrix - np.diag(matrix.diagonal())


def nonlinear_causes(series: Series, lags: int, residuals: Floats) -> Mask:
    """Shape (p,): the series on some lag of which the residuals (rows, p) of linear equations still depend."""
    rows, size = series.rows(lags), series.size
    if len(rows) < _FEWEST_FOR_CURVES:
        return np.zeros(size, dtype=bool)
    kept = thinned(len(rows), int(np.clip(NONLINEARITY_WORK / (size**2 * lags), 1000, NONLINEARITY_ROWS)))
    scaled = series.holding(standardized(series.values).values)
    past = scaled.lagged(lags, rows[kept])[:, 1:].reshape(len(kept), -1)
    found: Mask = nonlinearity(residuals[kept], past).reshape(-1, size).max(axis=0) > 1
    return found


def curves_of(source: int, values: Floats, deterministic: DeterministicTerms) -> list[Block]:
    """From the series' values, shape (steps, 1)."""
    line = np.where(np.isnan(values), np.nan, standardized(values).values)
    features, layout = with_nonlinear_terms(line, Layout.straight([1]), [0], WIDTHS)
    features = deterministic.removed(features)
    kinds = zip((NONLINEAR, FINE_NONLINEAR), layout.features[1:], strict=False)
    return [Block(features[:, columns], source, kind) for kind, columns in kinds]


def bursty(series: Series) -> list[int]:
    values = series.values[thinned(len(series.values), BURST_ROWS)]
    heavy = np.flatnonzero(skewness_and_kurtosis(values)[1] > _HEAVY_TAILS).tolist()
    return [k for k in heavy if not has_point_mass(values[:, k]) or _is_swamped(values[:, k])]


def by_ranks(series: Series, which: list[int]) -> Series:
    values = series.values.copy()
    for k in which:
        values[:, k] = _stretched_scores(values[:, k])
    return series.holding(values)


def information(series: Series, sparse: Sparse) -> float:
    """The mutual information of past and present, in nats a step. Unlike a likelihood, it ignores the scale."""
    terms, total = sparse.selection.terms, 0.0
    residuals = sparse.residuals * standardized(terms.series.values).sd
    for values, left in zip(series.values[terms.rows].T, residuals.T, strict=True):
        if (seen := ~np.isnan(left)).sum() <= FEWEST_ROWS or not left[seen].any():
            continue
        scale = standardized(values[seen, None]).sd
        before, after = values[seen] / scale, left[seen] / scale
        # Ties have no entropy, so a coarse series is judged as if it were Gaussian.
        total += (
            -np.log(after.std()) if has_point_mass(values) else float(spacing_entropy(before) - spacing_entropy(after))
        )
    return total


def _bulk(values: Floats) -> Floats:
    return values.clip(*np.nanquantile(values, (0.02, 0.98)))


def _is_swamped(values: Floats) -> bool:
    """Whether a few spikes hide how the rest varies. Short of that, ranks that are mostly ties gain nothing."""
    bulk = _bulk(values)
    return bool(np.nanmin(bulk) < np.nanmax(bulk) and np.nanvar(bulk) < _SWAMPED * np.nanvar(values))


def _stretched_scores(values: Floats) -> Floats:
    """Normal scores, stretched to the bulk of the series so that weights stay in the data's units."""
    scores, bulk = normal_scores(values), _bulk(values)
    stretched: Floats = scores * np.nansum(scores * (bulk - np.nanmean(bulk))) / np.nansum(scores**2)
    return stretched


@dataclass(frozen=True, eq=False)
class SparseSearch:
    series: Series
    deterministic: DeterministicTerms
    rules: Rules
    rate: float | None = None
    """The expected share of false links, if the user chose one."""
    within_steps: bool = False
    """Whether same-step links will be sought, which a factor would explain too."""
    ranked: tuple[str, ...] = ()
    """The series that were replaced by the normal scores of their ranks."""

    def rescaled(self) -> Self:
        """With the bursty series read by their ranks, if the past then tells more."""
        which = [k for k in bursty(self.series) if not self.deterministic.unit_root[k]]
        if not which or len(self.series.rows(2)) < _FEWEST_FOR_CURVES:
            return self
        ranked = tuple(self.series.names[k] for k in which)
        other = replace(self, series=by_ranks(self.series, which), ranked=ranked)
        level = USUAL_RATE / self.series.size
        before, after = (information(each.series, each.fitted(2, [], level)) for each in (self, other))
        return other if after > before + CLEARLY_MORE * len(which) else self

    def order(self) -> int:
        """The longest lag that shows beyond doubt, among as many as the rows can carry."""
        series = self.series
        limit = max(min(usual_lags(len(series.values)), ORDER_SEARCH_FEATURES // series.size - 1), 1)
        limit = min(limit, max(len(series.values) // series.unit_count // 4, 1))
        while limit > 1 and len(series.rows(limit)) < 0.6 * len(series.rows(1)):
            limit -= 1
        if limit == 1:
            return 1
        level = USUAL_RATE / (series.size**2 * limit)
        links = self.model(limit, level).sparse.links
        return max([1, *(link.lag for link in links if link.p_value <= level)])

    def model(self, lags: int, level: float | None = None) -> "SparseModel":
        """Without a `level` for each term, the rate of false links sets one."""
        refuse_lags(self.series, lags)
        model = SparseModel(self, lags, level, self.fitted(lags, [], level))
        return model.with_factors().with_nonlinear_terms()

    def fitted(self, lags: int, extras: list[Block], level: float | None) -> Sparse:
        series, deterministic = self._detrended, self.deterministic
        unit_root = np.flatnonzero(deterministic.unit_root).tolist()
        changes = series.select(unit_root).changes()
        blocks = [Block(changes[:, [k]], source, CHANGE) for k, source in enumerate(unit_root)]
        terms = Terms(series, lags, [*blocks, *extras], deterministic.fitted)
        selection = Selection(terms, deterministic.unit_root, self.rules, level or USUAL_RATE / (series.size * lags))
        return Sparse.at_level(selection) if level else Sparse.at_rate(selection, self.rate)

    @cached_property
    def _detrended(self) -> Series:
        return self.series.holding(self.deterministic.removed(self.series.values))


@dataclass(frozen=True, eq=False)
class SparseModel:
    search: SparseSearch
    lags: int
    level: float | None
    sparse: Sparse
    factors: Factors | None = None

    def with_factors(self) -> Self:
        """Factors are believed if they do away with many links, unless a series for each is the source of those."""
        factors = common_factors(self.sparse.residuals)
        if factors is None:
            return self
        means, predicted = factors.blocks(self.sparse.selection.terms)
        other = replace(self._with([means, predicted]), factors=factors)
        # The prediction is only a start: where links are few, it can stand in for one of them.
        for _ in range(_FACTOR_ROUNDS):
            other = other._with([means, factors.carried(other.sparse.equations)])
        before, after = ({link[:3] for link in it.sparse.links if link.source != link.target} for it in (self, other))
        lost, size = Counter(source for source, *_ in before - after), self.search.series.size
        if lost.total() > 2 and sum(count for _, count in lost.most_common(factors.count)) > 0.6 * lost.total():
            return self
        is_simpler = len(before) - len(after) >= max(size / 3, 0.2 * len(before))
        return other if is_simpler or size >= (6 if self.search.within_steps else 10) else self

    def with_nonlinear_terms(self) -> Self:
        deterministic = self.search.deterministic
        series = self.search.series.differenced(deterministic.unit_root)
        suspects = nonlinear_causes(series, self.lags, self.sparse.residuals)
        if not suspects.any():
            return self
        room = max(ORDER_SEARCH_FEATURES // (self.lags + 1) // 2 // sum(WIDTHS), 20)
        sources = range(series.size) if series.size <= room else np.flatnonzero(suspects)[: 2 * room].tolist()
        curves = [block for k in sources for block in curves_of(k, series.values[:, [k]], deterministic)]
        other = self._with([*(block for block in self.sparse.selection.terms.extras if block.basis != CHANGE), *curves])
        return other if other.sparse.is_nonlinear else self

    def innovations(self, rng: np.random.Generator) -> Floats:
        """What the lags leave, shape (rows, p). Effects within a step spread each lag thinly over many equations, so
        all lags are taken out where the rows allow it."""
        terms, residuals = self.sparse.selection.terms, self.sparse.residuals
        if self.factors:
            return self.factors.restored(residuals, rng)
        if terms.series.size * self.lags >= min(len(terms.rows) / 4, ORDER_SEARCH_FEATURES / 4):
            return residuals
        levels = np.flatnonzero(terms.lagged & (terms.basis == LEVEL)).tolist()
        past = np.nan_to_num(terms.gather(terms.features(levels)))
        past -= past.mean(axis=1, keepdims=True)
        return residuals - past.T @ ridge_weights(np.nan_to_num(residuals).T, past, 1e-9 * len(terms.rows)).T

    def dynamics(self, same_step: Mask | None = None) -> Dynamics:
        """With `same_step`, the lags that are left once those effects within a step are allowed for."""
        search, sparse = self.search, self.sparse
        if same_step is not None:
            sparse = Sparse.at_rate(replace(sparse.selection, same_step=same_step), search.rate)
        count = self.factors.count if self.factors else 0
        return sparse.dynamics(common_factor=bool(count), factors=count or False, ranked=list(search.ranked) or False)

    def _with(self, extras: list[Block]) -> Self:
        return replace(self, sparse=self.search.fitted(self.lags, extras, self.level))


def refuse_lags(series: Series, lags: int, reach: int = 1) -> None:
    """For methods that fit few terms at once, and look `reach` times the lags back."""
    needed = FEWEST_ROWS + series.unit_count
    most = int(np.sort(series.history)[-needed]) // reach if len(series.history) >= needed else 0
    most = min(most, len(series.values) // 4)
    if lags > most:
        fix = f"Give --lags {most} or less" if most else "Add rows" + " to each unit" * (series.unit_count > 1)
        raise InputError(f"Too few rows for --lags {lags}: {len(series.rows(lags)):,} have all their lags. {fix}.")
    if series.size * (reach * lags + 1) > LAGGED_FEATURES:
        most = (LAGGED_FEATURES // series.size - 1) // reach
        raise InputError(
            f"{series.size:,} series with --lags {lags} make more than {LAGGED_FEATURES:,} terms, which is the limit. "
            f"Choose fewer series with --columns{f', or give --lags {most} or less' if most > 0 else ''}."
        )
