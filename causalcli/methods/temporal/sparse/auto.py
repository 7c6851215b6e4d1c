"""Finds out what the sparse search needs: how many lags, whether links bend, and whether factors move all series."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.errors import InputError
from causalcli.methods.temporal.links import Dynamics, Rules
from causalcli.methods.temporal.sparse import USUAL_RATE, Sparse, bends, bursts
from causalcli.methods.temporal.sparse.factors import Factors, common_factors
from causalcli.methods.temporal.sparse.selection import Selection
from causalcli.methods.temporal.terms import CHANGE, LEVEL, Block, Terms
from causalcli.stats.algebra import ridge_weights
from causalcli.stats.time.baseline import Baseline
from causalcli.stats.time.series import Series
from causalcli.stats.time.var import usual_lags

FEWEST_ROWS = 12
"""With all their lags, beyond one for each unit."""
USUAL_FEATURES, MOST_FEATURES = 4000, 12_000
"""Series times lags: how many a search for the order looks at, and how many can be asked for."""
_FACTOR_ROUNDS = 2


@dataclass(frozen=True, eq=False)
class Search:
    series: Series
    baseline: Baseline
    rules: Rules
    rate: float | None = None
    """The expected share of false links, if the user chose one."""
    within_steps: bool = False
    """Whether same-step links will be sought, which a factor would explain too."""
    ranked: tuple[str, ...] = ()
    """The series that were replaced by the normal scores of their ranks."""

    def rescaled(self) -> Self:
        """With the bursty series read by their ranks, if the past then tells more."""
        which = [k for k in bursts.bursty(self.series) if not self.baseline.drifting[k]]
        if not which or len(self.series.rows(2)) < bends._FEWEST_FOR_CURVES:
            return self
        ranked = tuple(self.series.names[k] for k in which)
        other = replace(self, series=bursts.by_ranks(self.series, which), ranked=ranked)
        level = USUAL_RATE / self.series.size
        before, after = (bursts.information(each.series, each.fitted(2, [], level)) for each in (self, other))
        return other if after > before + bursts.CLEARLY_MORE * len(which) else self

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
        model = Model(self, lags, level, self.fitted(lags, [], level))
        return model.with_factors().with_bends()

    def fitted(self, lags: int, extras: list[Block], level: float | None) -> Sparse:
        series, baseline = self._detrended, self.baseline
        drifting = np.flatnonzero(baseline.drifting).tolist()
        changes = series.select(drifting).changes()
        blocks = [Block(CHANGE, source, changes[:, [k]]) for k, source in enumerate(drifting)]
        terms = Terms(series, lags, [*blocks, *extras], baseline.fitted)
        selection = Selection(terms, baseline.drifting, self.rules, level or USUAL_RATE / (series.size * lags))
        return Sparse.at_level(selection) if level else Sparse.at_rate(selection, self.rate)

    @cached_property
    def _detrended(self) -> Series:
        return self.series.holding(self.baseline.removed(self.series.values))


@dataclass(frozen=True, eq=False)
class Model:
    search: Search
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

    def with_bends(self) -> Self:
        baseline = self.search.baseline
        series = self.search.series.differenced(baseline.drifting)
        suspects = bends.bending_series(series, self.lags, self.sparse.residuals)
        if not suspects.any():
            return self
        room = max(USUAL_FEATURES // (self.lags + 1) // 2 // sum(bends.WIDTHS), 20)
        sources = range(series.size) if series.size <= room else np.flatnonzero(suspects)[: 2 * room].tolist()
        curves = [block for k in sources for block in bends.curves_of(k, series.values[:, [k]], baseline)]
        other = self._with([*(block for block in self.sparse.selection.terms.extras if block.kind != CHANGE), *curves])
        return other if other.sparse.bends else self

    def innovations(self, rng: np.random.Generator) -> Floats:
        """What the lags leave, shape (rows, p). Effects within a step spread each lag thinly over many equations, so
        all lags are taken out where the rows allow it."""
        terms, residuals = self.sparse.selection.terms, self.sparse.residuals
        if self.factors:
            return self.factors.restored(residuals, rng)
        if terms.series.size * self.lags >= min(len(terms.rows) / 4, USUAL_FEATURES / 4):
            return residuals
        levels = np.flatnonzero(terms.lagged & (terms.kind == LEVEL)).tolist()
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
    if series.size * (reach * lags + 1) > MOST_FEATURES:
        most = (MOST_FEATURES // series.size - 1) // reach
        raise InputError(
            f"{series.size:,} series with --lags {lags} make more than {MOST_FEATURES:,} terms, which is the limit. "
            f"Choose fewer series with --columns{f', or give --lags {most} or less' if most > 0 else ''}."
        )
