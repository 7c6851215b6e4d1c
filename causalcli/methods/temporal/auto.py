"""Finds out what the sparse search needs: how many lags, whether links bend, and whether one factor moves all."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.errors import InputError
from causalcli.methods.temporal.factor import Factor, common_factor
from causalcli.methods.temporal.links import Dynamics, Rules
from causalcli.methods.temporal.selection import Selection
from causalcli.methods.temporal.sparse import USUAL_RATE, Sparse
from causalcli.methods.temporal.terms import BEND, CHANGE, FINE_BEND, LEVEL, Block, Terms
from causalcli.stats.baseline import Baseline
from causalcli.stats.diagnostics import bending, lumpy, skewness_and_kurtosis
from causalcli.stats.entropy import spacing_entropy
from causalcli.stats.features import Layout, normal_scores, with_bends
from causalcli.stats.series import Series, standardized
from causalcli.stats.var import usual_lags

FEWEST_ROWS = 12
"""With all their lags, beyond one for each unit."""
USUAL_FEATURES, MOST_FEATURES = 4000, 12_000
"""Series times lags: how many a search for the order looks at, and how many can be asked for."""
_BEND_WIDTHS = (3, 5)
_FEWEST_ROWS_TO_BEND = 100
_BEND_WORK = 3e8
_FACTOR_ROUNDS = 2
_HEAVY_TAILS = 6
_CLEARLY_MORE = 0.03


@dataclass(frozen=True, eq=False)
class Search:
    series: Series
    baseline: Baseline
    rules: Rules
    rate: float | None = None
    """The expected share of false links, if the user chose one."""
    within_steps: bool = False
    """Whether same-step links will be sought, which a factor would explain too."""
    ranked: tuple[int, ...] = ()
    """The series that are read by the normal scores of their ranks."""

    def rescaled(self) -> Self:
        """Bursts are often better read by their ranks, though heavy noise in a linear system is not."""
        values = self.series.values
        heavy = (skewness_and_kurtosis(values[:20_000])[1] > _HEAVY_TAILS) & ~self.baseline.drifting
        ranked = tuple(k for k in np.flatnonzero(heavy).tolist() if not lumpy(values[:, k]))
        if not ranked or len(self.series.rows(2)) < _FEWEST_ROWS_TO_BEND:
            return self
        other = replace(self, ranked=ranked)
        return other if other._information() > self._information() + _CLEARLY_MORE * len(ranked) else self

    @cached_property
    def scaled(self) -> Series:
        """Normal scores are stretched to the bulk of their series, so that weights stay in the data's units."""
        values = self.series.values.copy() if self.ranked else self.series.values
        for k in self.ranked:
            scores, bulk = normal_scores(values[:, k]), values[:, k].clip(*np.nanquantile(values[:, k], (0.02, 0.98)))
            values[:, k] = scores * np.nansum(scores * (bulk - np.nanmean(bulk))) / np.nansum(scores**2)
        return self.series.holding(values)

    def _information(self) -> float:
        """What two lags tell of the present, in nats a step. Unlike a likelihood, it can be compared across scales."""
        sparse, total = self._fitted(2, [], USUAL_RATE / self.series.size), 0.0
        present = standardized(self.scaled.values)
        spread = standardized(sparse.selection.terms.series.values)[2] / present[2]
        for values, left in zip(present[0][self.series.rows(2)].T, (sparse.residuals * spread).T, strict=True):
            if (seen := ~np.isnan(left)).sum() > FEWEST_ROWS and not lumpy(values):
                total += float(spacing_entropy(values[seen]) - spacing_entropy(left[seen]))
        return total

    def order(self) -> int:
        """The longest lag that shows beyond doubt, among as many as the rows can carry."""
        series = self.series
        limit = max(min(usual_lags(len(series.values)), USUAL_FEATURES // series.size - 1), 1)
        limit = min(limit, max(len(series.values) // series.unit_count // 4, 1))
        while limit > 1 and len(series.rows(limit)) < 0.6 * len(series.rows(1)):
            limit -= 1
        if limit == 1:
            return 1
        level = USUAL_RATE / (series.size**2 * limit)
        links = self.model(limit, level).sparse.links
        return max([1, *(link.lag for link in links if link.p_value <= level)])

    def model(self, lags: int, level: float | None = None) -> "Model":
        """Without a `level` for each term, the rate of false links sets one."""
        refuse_lags(self.series, lags)
        model = Model(self, lags, level, self._fitted(lags, [], level))
        return model.with_factor().with_bends()

    def _fitted(self, lags: int, extras: list[Block], level: float | None) -> Sparse:
        baseline = self.baseline
        series = self.series.holding(baseline.removed(self.scaled.values))
        drifting = np.flatnonzero(baseline.drifting).tolist()
        changes = series.select(drifting).changes()
        blocks = [Block(CHANGE, source, changes[:, [k]]) for k, source in enumerate(drifting)]
        terms = Terms(series, lags, [*blocks, *extras], baseline.fitted)
        selection = Selection(terms, baseline.drifting, self.rules, level or USUAL_RATE / (series.size * lags))
        return Sparse.at_level(selection) if level else Sparse.at_rate(selection, self.rate)


@dataclass(frozen=True, eq=False)
class Model:
    search: Search
    lags: int
    level: float | None
    sparse: Sparse
    factor: Factor | None = None

    def with_factor(self) -> Self:
        """A factor is believed if it does away with many links, unless they all come from one series, which is seen."""
        factor = common_factor(self.sparse.residuals)
        if factor is None:
            return self
        blocks = factor.blocks(self.sparse.selection.terms)
        other = self._with(blocks, factor)
        for _ in range(_FACTOR_ROUNDS):
            other = self._with([*blocks, factor.carried(other.sparse.equations)], factor)
        before, after = ({link[:3] for link in it.sparse.links if link.source != link.target} for it in (self, other))
        lost, size = Counter(source for source, *_ in before - after), self.search.series.size
        if lost.total() > 2 and max(lost.values()) > 0.6 * lost.total():
            return self
        is_simpler = len(before) - len(after) >= max(size / 3, 0.2 * len(before))
        return other if is_simpler or size >= (6 if self.search.within_steps else 10) else self

    def with_bends(self) -> Self:
        series, terms = self.search.scaled, self.sparse.selection.terms
        values = np.where(self.search.baseline.drifting, series.changes(), series.values)
        suspects = bending_series(replace(series, values=values), self.lags, self.sparse.residuals)
        if not suspects.any():
            return self
        room = max(USUAL_FEATURES // (self.lags + 1) // 2, sum(_BEND_WIDTHS) * 20) // sum(_BEND_WIDTHS)
        sources = np.arange(series.size) if series.size <= room else np.flatnonzero(suspects)[: 2 * room]
        blocks = [block for source in sources.tolist() for block in self._bends(source, values[:, [source]])]
        other = self._with([*(block for block in terms.extras if block.kind != CHANGE), *blocks])
        return other if other.sparse.bends else self

    def innovations(self) -> Floats:
        """What the lags leave, shape (rows, p). Effects within a step spread each lag thinly over many equations, so
        all lags are taken out where the rows allow it."""
        terms, residuals = self.sparse.selection.terms, self.sparse.residuals
        if self.factor or not terms.series.size * self.lags < min(len(terms.rows) / 4, USUAL_FEATURES / 4):
            return residuals
        past = np.nan_to_num(
            terms.gather(terms.features(np.flatnonzero((terms.lag > 0) & (terms.kind == LEVEL)).tolist()))
        )
        past -= past.mean(axis=1, keepdims=True)
        products = past @ past.T + 1e-9 * len(terms.rows) * np.eye(len(past))
        return residuals - past.T @ np.linalg.solve(products, past @ np.nan_to_num(residuals))

    def dynamics(self, same_step: Mask | None = None) -> Dynamics:
        """With `same_step`, the lags that are left once those effects within a step are allowed for."""
        search, sparse, selection = self.search, self.sparse, self.sparse.selection
        if same_step is not None:
            sparse = Sparse.at_rate(
                replace(selection, rules=selection.rules._replace(same_step=same_step)), search.rate
            )
        dynamics = sparse.dynamics(same_step is not None)
        ranked = [search.series.names[k] for k in search.ranked] or False
        told = {"bends": sparse.bends, "common_factor": self.factor is not None, "ranked": ranked}
        return replace(dynamics, told={**dynamics.told, **told})

    def _with(self, extras: list[Block], factor: Factor | None = None) -> Self:
        return replace(self, sparse=self.search._fitted(self.lags, extras, self.level), factor=factor or self.factor)

    def _bends(self, source: int, values: Floats) -> list[Block]:
        features, layout = with_bends(standardized(values)[0], Layout.straight([1]), [0], _BEND_WIDTHS)
        features = self.search.baseline.removed(features)
        kinds = zip((BEND, FINE_BEND), layout.features[1:], strict=False)
        return [Block(kind, source, features[:, columns]) for kind, columns in kinds]


def bending_series(series: Series, lags: int, residuals: Floats) -> Mask:
    """Shape (p,): the series with some lag of which the residuals (rows, p) of straight equations still bend."""
    rows, size = series.rows(lags), series.size
    if len(rows) < _FEWEST_ROWS_TO_BEND:
        return np.zeros(size, dtype=bool)
    every = max(len(rows) // max(int(_BEND_WORK / (size**2 * lags)), 1000), 1)
    past = series.lagged(lags, rows[::every])[:, 1:].reshape(-1, lags * size)
    past = standardized(past)[0]
    found: Mask = bending(residuals[::every], past).reshape(-1, size).max(axis=0) > 1
    return found


def refuse_lags(series: Series, lags: int, reach: int = 1) -> None:
    """For methods that fit few terms at once, and look `reach` times the lags back."""
    needed = FEWEST_ROWS + series.unit_count
    most = int(np.sort(series.history)[-needed]) // reach if len(series.history) >= needed else 0
    most = min(most, len(series.values) // 4)
    if lags > most:
        fix = f"Give --lags {most} or less" if most else "Add rows"
        raise InputError(f"Too few rows for --lags {lags}: {len(series.rows(lags)):,} have all their lags. {fix}.")
    if series.size * (reach * lags + 1) > MOST_FEATURES:
        most = (MOST_FEATURES // series.size - 1) // reach
        raise InputError(
            f"{series.size:,} series with --lags {lags} make more than {MOST_FEATURES:,} terms, which is the limit. "
            f"Choose fewer series with --columns{f', or give --lags {most} or less' if most > 0 else ''}."
        )
