"""A table's variables with the statistics that methods share, each computed once and only if asked for."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalcli.arrays import Floats, Indices, Mask
from causalcli.limits import BATCH_CELLS, DATASET_CELLS, DATASET_ROWS, FEWEST_DATASET_ROWS, MEMORY_CELLS, WHITENED_CELLS
from causalcli.stats import diagnostics
from causalcli.stats.basis import Coding, Layout, normal_scores, with_nonlinear_terms
from causalcli.stats.counts import Counts
from causalcli.stats.dependence import Dependence, Whitening
from causalcli.stats.gram import Gram, gram_of, imputed
from causalcli.stats.robust import beyond, supported_share, unexplained_fences
from causalcli.table import Table

BASIS_BY_WIDTH = ((200, (3, 5)), (600, (3,)), (2000, (2,)))
"""Up to so many numbers, the widths of the nonlinear terms that each gets."""


def sample_size(columns: int) -> int:
    """How many rows the steps that need rows look at."""
    return min(DATASET_ROWS, max(DATASET_CELLS // columns, FEWEST_DATASET_ROWS))


@dataclass(frozen=True)
class View:
    """The sampled rows as features (n, features), and their Gram matrix."""

    features: Floats
    gram: Gram
    raw: Floats | None = None
    """The features before whitening, where rows depend on one another."""

    def standardized(self) -> Floats:
        return (self.features - self.gram.mean) / self.gram.sd

    @cached_property
    def skewness(self) -> Floats:
        """Of each variable's most skewed feature."""
        layout = self.gram.layout
        skewness = diagnostics.skewness_and_kurtosis(self.features[:, : sum(layout.widths[: layout.size])])[0]
        return np.maximum.reduceat(np.abs(skewness), layout.starts[: layout.size])


@dataclass(frozen=True, eq=False)
class Dataset:
    table: Table
    dependence: Dependence | None = None

    @property
    def size(self) -> int:
        return len(self.table.columns)

    @cached_property
    def numbers(self) -> list[int]:
        return [k for k, column in enumerate(self.table.columns) if column.kind != "category"]

    @cached_property
    def raw(self) -> Floats:
        """Shuffled rows: all of them, unless the table is large."""
        return self._sampled.rows if self._sampled else self.table.sample(sample_size(self.size))

    @cached_property
    def sample(self) -> Floats:
        """The rows of `raw`. Where they depend on one another, numbers are whitened, and outliers are missing."""
        if self.dependence is None:
            return self.raw
        sample, coding = self.raw.copy(), self.coding
        whitened = self.straight.features[:, coding.layout.starts] * coding.scale + coding.centre
        sample[:, self.numbers] = whitened[:, self.numbers]
        return sample

    @cached_property
    def _sampled(self) -> "_DependentRows | None":
        return _DependentRows(self, self.dependence.thinned(sample_size(self.size))) if self.dependence else None

    @cached_property
    def non_gaussian(self) -> Mask:
        """Which columns are categories, or numbers that are clearly not Gaussian."""
        rows = self.table.summary.present.astype(float) * (len(self.sample) / self.table.rows)
        found = np.ones(self.size, dtype=bool)
        found[self.numbers] = diagnostics.non_gaussian(self.moments[0], self.moments[1], rows)[self.numbers]
        return found

    @cached_property
    def moments(self) -> Floats:
        """The skewness and kurtosis of each column, shape (2, p)."""
        return diagnostics.skewness_and_kurtosis(self.sample)

    @cached_property
    def linear_gaussian(self) -> bool:
        """Whether nothing speaks against a joint normal law, under which a mechanism looks the same both ways."""
        if len(self.numbers) < self.size:
            return False
        odd = self.non_gaussian
        if odd.any() and (self.table.summary.present < self.table.rows).any() and self.fences is None:
            # Cells that are missing according to another column skew what is left.
            skewness, kurtosis = diagnostics.skewness_and_kurtosis(self.filled)
            odd = odd & diagnostics.non_gaussian(skewness, kurtosis, len(self.filled))
        return not (odd.any() or self.curved(self.filled, ~np.eye(self.size, dtype=bool)))

    @cached_property
    def filled(self) -> Floats:
        """The features of `straight`, with missing cells imputed from its linear fit, so that they never refute it."""
        return imputed(self.straight.features, np.random.default_rng(0), self.straight.gram)

    @cached_property
    def commonest_share(self) -> Floats:
        """How much of each number its commonest value fills; 1 for a category."""
        shares = np.ones(self.size)
        shares[self.numbers] = [diagnostics.commonest_share(self.raw[:, k]) for k in self.numbers]
        return shares

    @property
    def continuous(self) -> Mask:
        """The numbers that no single value dominates."""
        return self.commonest_share <= diagnostics.POINT_MASS

    def curved(self, responses: Floats, tested: Mask, or_sloped: bool = False) -> bool:
        """Whether some response, laid out like `straight`, is nonlinear in a number that is `tested` (p, p)."""
        return bool((self.nonlinearity(responses, or_sloped)[tested] > 1).any())

    def nonlinearity(self, responses: Floats, or_sloped: bool = False) -> Floats:
        """`diagnostics.nonlinearity` of each variable's responses in each number, (p, p), on the effective rows."""
        layout = self.coding.layout
        inputs = self.filled if self.straight.raw is None else self.straight.raw
        numbers = inputs if len(self.numbers) == self.size else inputs[:, layout.starts[self.numbers]]
        if or_sloped and self._sampled:
            # These are spreads, which drift as that of a price does, and so follow any slow series by chance.
            responses = self._sampled.whitened(responses)
        by_feature = diagnostics.nonlinearity(responses, numbers, or_sloped)
        if self._sampled:
            by_feature *= self._sampled.fraction_between(responses, numbers)
        found = np.zeros((self.size, self.size))
        found[:, self.numbers] = (
            by_feature if len(by_feature) == self.size else np.maximum.reduceat(by_feature, layout.starts)
        )
        return found

    @cached_property
    def fences(self) -> Floats | None:
        """Shape (2, p): beyond these a cell is an outlier, and counts as missing."""
        summary = self.table.summary
        far = np.maximum(summary.high - summary.mean, summary.mean - summary.low) > 7 * summary.sd
        skewness, kurtosis = diagnostics.skewness_and_kurtosis(self.raw) if self.dependence else self.moments
        odd = diagnostics.non_gaussian(skewness, kurtosis, len(self.raw)) & (kurtosis > 3)
        suspects = [k for k in self.numbers if far[k] or odd[k]]
        if not suspects:
            return None
        fences = unexplained_fences(self.table.columns, self.raw, suspects)
        return fences if np.any((summary.low < fences[0]) | (summary.high > fences[1])) else None

    def outliers(self, besides: Collection[int] = ()) -> int:
        """How many cells of the other columns lie beyond the fences."""
        if (fences := self.fences) is None:
            return 0
        counts = sum(beyond(batch, fences).sum(axis=0) for batch in self.table.batches())
        return int(np.delete(counts, list(besides)).sum())

    @cached_property
    def coding(self) -> Coding:
        return Coding.fit(self.table.columns, self.raw, self.fences, self.table.summary)

    @cached_property
    def straight(self) -> View:
        """Each number as itself and each category one-hot."""
        return self._view(self.coding.encode(self.raw), self.coding.layout)

    @cached_property
    def gram(self) -> Gram:
        """That of `straight`, over all rows."""
        return self.straight.gram if len(self.sample) == self.table.rows else self._of_all_rows(self.coding)

    @cached_property
    def plain_gram(self) -> Gram:
        """As `gram`, with outliers left in."""
        return (
            self.gram
            if self.fences is None
            else self._of_all_rows(Coding.fit(self.table.columns, self.raw, None, self.table.summary))
        )

    def rescaled(self, variables: Collection[int]) -> View:
        """As `straight`, with these numbers replaced by the normal scores of their ranks."""
        features = self.coding.encode(self.raw)
        for k in variables:
            features[:, self.coding.layout.starts[k]] = normal_scores(self.raw[:, k])
        return self._view(features, self.coding.layout)

    def nonlinear(self, view: View) -> View:
        """A view with nonlinear terms for its numbers, as many as the table's width and length allow."""
        widths = next((widths for most, widths in BASIS_BY_WIDTH if len(self.numbers) <= most), ())
        widths = widths if len(view.features) >= 300 else widths[:1]
        features = view.features if view.raw is None else view.raw
        return self._view(*with_nonlinear_terms(features, view.gram.layout, self.numbers, widths))

    def independent_table(self) -> Table:
        """For methods that cannot discount rows: so few of them that they seldom repeat one another."""
        if self._sampled is None:
            return self.table
        pairs = self._sampled.fraction_of(self.coding.encode(self.sample))[~np.eye(self.size, dtype=bool)]
        fraction = min(np.quantile(pairs, 0.1), 1)
        # A random part of the rows is less dependent than the whole, but not independent.
        rows = max(int(len(self.sample) * fraction / (2 - fraction)), 10)
        return Table.of(self.sample[:rows], self.table.columns)

    @cached_property
    def counts(self) -> Counts:
        return Counts.of(self.independent_table())

    def ranked_gram(self) -> Gram:
        """That of the normal scores of the ranks, on as many rows as fit in memory."""
        rows = self.raw if self.dependence else self.table.sample(MEMORY_CELLS // self.size)
        return self._view(np.apply_along_axis(normal_scores, 0, rows), self.coding.layout).gram

    def _view(self, raw: Floats, layout: Layout, part: "_DependentRows | None" = None) -> View:
        part = part or self._sampled
        features = part.whitened(raw) if part else raw
        gram = gram_of(lambda: iter([features]), layout).discounted(supported_share(features, layout))
        return View(features, gram.discounted(part.fraction), raw) if part else View(features, gram)

    def _of_all_rows(self, coding: Coding) -> Gram:
        """Rows that depend on one another are whitened in memory, and so limited by it."""
        width = sum(coding.layout.widths)
        if self.dependence is not None:
            part = _DependentRows(self, self.dependence.thinned(max(WHITENED_CELLS // width, len(self.raw))))
            return self._view(coding.encode(part.rows), coding.layout, part).gram
        step = max(BATCH_CELLS // width, 1)
        gram = gram_of(
            lambda: (coding.encode(b[at : at + step]) for b in self.table.batches() for at in range(0, len(b), step)),
            coding.layout,
        )
        return gram.discounted(supported_share(coding.encode(self.raw), coding.layout))


class _DependentRows:
    """The rows in the order of a dependence, shuffled like any sample, and their whitening."""

    def __init__(self, data: Dataset, dependence: Dependence) -> None:
        self._data, self._dependence = data, dependence
        self._shuffle: Indices = np.random.default_rng(0).permutation(len(dependence.order))
        self._in_order = np.argsort(self._shuffle)
        self.rows = data.table.rows_at(dependence.order[self._shuffle])

    @cached_property
    def _whitening(self) -> Whitening:
        return Whitening(self._dependence, self._data.coding.encode(self.rows[self._in_order]))

    def whitened(self, features: Floats) -> Floats:
        return self._whitening(features[self._in_order])[self._shuffle]

    @cached_property
    def fraction(self) -> Floats:
        """Shape (p, p): the effective number of whitened rows of each pair, over all of these rows."""
        return self.fraction_of(self.whitened(self._data.coding.encode(self.rows)))

    def fraction_between(self, responses: Floats, numbers: Floats) -> Floats:
        """That of each response (n, r) with curves in each number (n, q), which are as they were. -> (r, q)."""
        count = responses.shape[1]
        fraction = self._whitening.fraction(np.hstack([responses, numbers])[self._in_order])
        return np.minimum(fraction[:count, count:], 1)

    def fraction_of(self, features: Floats) -> Floats:
        """Of features laid out like `straight`. A category has the mean variance of its features."""
        layout = self._data.coding.layout
        variances = 1 / self._whitening.fraction(features[self._in_order])
        sums = np.add.reduceat(np.add.reduceat(variances, layout.starts), layout.starts, axis=1)
        fraction: Floats = np.outer(layout.widths, layout.widths) / sums
        return fraction
