"""Gram matrices over batches of rows: EM for missing cells, imputation, and exact collinearity."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats, Indices, Mask
from causalcli.limits import BATCH_CELLS, GRAM_EM_STEPS
from causalcli.spill import Source, slices
from causalcli.stats.basis import Layout

RIDGE = 1e-10
"""On the diagonal, so that every block has an inverse."""
TOLERANCE = 1e-6
"""The share of its variance that a redundant column may keep for itself."""
SPARE_ROWS = 10
"""With fewer rows than this beyond the number of columns, chance alone makes columns add up."""


@dataclass(frozen=True)
class Gram:
    """All that linear, additive and mixed tests and scores need to know of the rows."""

    correlation: Floats
    mean: Floats
    sd: Floats
    layout: Layout
    rows: int
    pair_rows: Floats | None = None
    """Shape (p, p): how many independent rows speak of each pair of variables, where that is not all of them."""

    def discounted(self, fraction: Floats | None) -> "Gram":
        """With only this share (p, p) of each pair's rows counted."""
        seen = self.rows if self.pair_rows is None else self.pair_rows
        return self if fraction is None else replace(self, pair_rows=seen * fraction)

    def linear_part(self) -> "Gram":
        layout = Layout.straight(self.layout.widths[: self.layout.size])
        own = slice(sum(layout.widths))
        return Gram(self.correlation[own, own], self.mean[own], self.sd[own], layout, self.rows, self.pair_rows)


def gram_of(batches: Source, layout: Layout) -> Gram:
    """From (n, features) batches of about unit scale. NaN is a cell that is missing at random (Rubin, 1976)."""
    width = sum(layout.widths)
    complete, filled = np.zeros((2, width + 1, width + 1))
    together = np.zeros((layout.size, layout.size))
    for batch in batches():
        has_missing = np.isnan(batch @ np.ones(width))
        complete += _moments(batch[~has_missing] if has_missing.any() else batch)
        if has_missing.any():
            missing = np.isnan(batch[has_missing])
            filled += _moments(np.where(missing, 0, batch[has_missing]))
            present = (~missing[:, layout.starts[: layout.size]]).astype(float)
            together += present.T @ present
    incomplete = filled[0, 0] > 0
    moments = _expected_moments(batches, complete, complete + filled) if incomplete else complete
    mean, covariance = _mean_and_covariance(moments)
    sd = np.sqrt(np.maximum(covariance.diagonal(), RIDGE))
    correlation = covariance / sd / sd[:, None]
    np.fill_diagonal(correlation, 1 + RIDGE)
    return Gram(correlation, mean, sd, layout, round(moments[0, 0]), together + complete[0, 0] if incomplete else None)


def _moments(rows: Floats) -> Floats:
    """The sums of products of the columns, with a column of ones before them."""
    moments = np.empty((rows.shape[1] + 1,) * 2)
    moments[0, 0] = len(rows)
    moments[0, 1:] = moments[1:, 0] = np.ones(len(rows)) @ rows
    moments[1:, 1:] = rows.T @ rows
    return moments


def _mean_and_covariance(moments: Floats) -> tuple[Floats, Floats]:
    mean = moments[0, 1:] / moments[0, 0]
    return mean, moments[1:, 1:] / moments[0, 0] - np.outer(mean, mean)


def imputed(rows: Floats, rng: Generator, gram: Gram | None = None) -> Floats:
    """Stochastic imputation: each missing cell is drawn from its Gaussian law, given the rest of its row.

    The rows (n, features) are of about unit scale. `gram` is theirs, where it is known already.
    """
    if not np.isnan(rows).any():
        return rows
    gram = gram or gram_of(lambda: slices(rows), Layout.straight([1] * rows.shape[1]))
    filled = rows.copy()
    for part in _expectations(rows, gram.mean, _precision(gram.correlation * np.outer(gram.sd, gram.sd), gram.rows)):
        filled[part.rows] = part.values
        cells = part.lacking[part.pattern]
        roots = np.asarray(np.linalg.cholesky(part.spread), float)
        filled[part.rows[:, None], cells] += _per_pattern(roots, part.pattern, rng.normal(size=cells.shape))
    return filled


def _expected_moments(batches: Source, complete: Floats, moments: Floats) -> Floats:
    """Gaussian EM, until a step moves no covariance by a tenth of its standard error."""
    rows = moments[0, 0]
    for step in range(GRAM_EM_STEPS):
        progress.report("Filling in gaps", step / GRAM_EM_STEPS)
        mean, covariance = _mean_and_covariance(moments)
        precision = _precision(covariance, rows)
        previous, moments = moments, complete.copy()
        for batch in batches():
            for part in _expectations(batch, mean, precision):
                moments += _moments(part.values)
                cells = (part.lacking[:, :, None] + 1) * len(moments) + part.lacking[:, None, :] + 1
                np.add.at(
                    moments.reshape(-1), cells.ravel(), (part.spread * np.bincount(part.pattern)[:, None, None]).ravel()
                )
        if np.abs(moments - previous).max() < 0.1 * np.sqrt(rows):
            break
    return moments


def _precision(covariance: Floats, rows: float) -> Floats:
    # With nearly as many features as rows, the other cells of a row would seem to tell a missing cell exactly.
    shrinkage = 1e-6 + min(len(covariance) / rows, 1) ** 3
    return np.asarray(np.linalg.inv(covariance + shrinkage * np.eye(len(covariance))), float)


class _Expected(NamedTuple):
    """Some m rows that lack k cells each, in g different patterns."""

    rows: Indices
    values: Floats
    """Shape (m, features), with each missing cell at its expected value."""
    pattern: Indices
    """Which pattern each row has."""
    lacking: Indices
    """Shape (g, k)."""
    spread: Floats
    """Shape (g, k, k): the covariance of what is lacking."""


def _expectations(batch: Floats, mean: Floats, precision: Floats) -> Iterator[_Expected]:
    """The E-step. Only the block of the precision matrix that a pattern lacks is inverted, and only once."""
    missing = np.isnan(batch)
    counts = missing.sum(axis=1)
    for count in np.unique(counts[counts > 0]).tolist():
        alike = np.flatnonzero(counts == count)
        cells = missing[alike].nonzero()[1].reshape(len(alike), count)
        by_pattern = np.lexsort(cells.T)
        alike, cells = alike[by_pattern], cells[by_pattern]
        pattern = np.cumsum(np.r_[0, (cells[1:] != cells[:-1]).any(axis=1)])
        cuts = np.flatnonzero(np.diff(pattern // max(BATCH_CELLS // count**2, 1))) + 1
        for rows, own, kinds in zip(*(np.split(each, cuts) for each in (alike, cells, pattern)), strict=True):
            _, first, kind = np.unique(kinds, return_index=True, return_inverse=True)
            lacking = own[first]
            spread = np.asarray(np.linalg.inv(precision[lacking[:, :, None], lacking[:, None, :]]), float)
            centred = np.where(missing[rows], 0, batch[rows] - mean)
            score = np.take_along_axis(centred @ precision, own, axis=1)
            np.put_along_axis(centred, own, -_per_pattern(spread, kind, score), axis=1)
            yield _Expected(rows, centred + mean, kind, lacking, spread)


def _per_pattern(matrices: Floats, pattern: Indices, vectors: Floats) -> Floats:
    """matrices[pattern[i]] @ vectors[i], for sorted patterns. Shapes: (g, k, k), (m,), (m, k) -> (m, k)."""
    if vectors.size * vectors.shape[1] <= 2000 * len(matrices):
        products: Floats = np.einsum("nij,nj->ni", matrices[pattern], vectors)
        return products
    runs = np.split(vectors, np.flatnonzero(np.diff(pattern)) + 1)
    return np.concatenate([run @ matrix.T for run, matrix in zip(runs, matrices, strict=True)])


def redundant(features: Floats, gram: Gram) -> dict[int, list[int]]:
    """Variables to set aside, each with those that determine it. `gram` is that of `features` (n, features).

    Of equal copies the first stays. Of a sum and its parts the widest goes, which is nearly always the sum.
    """
    layout, correlation, rows = gram.layout, gram.correlation, gram.rows
    if np.isnan(features).any():
        complete = features[~np.isnan(features).any(axis=1)]
        rows = len(complete)
        enough = rows >= len(correlation) + SPARE_ROWS
        correlation = gram_of(lambda: iter([complete]), layout).correlation if enough else _pairwise(features)
    found = _copies(correlation, layout)
    if rows < len(correlation) + SPARE_ROWS:
        return found
    # A factorization costs a fraction of the inverse that finds the columns at fault.
    if np.linalg.cholesky(correlation + 1e-8 * np.eye(len(correlation))).diagonal().min() ** 2 < 1e-2:
        found |= _sums(correlation, layout, [v for v in range(layout.size) if v not in found])
    return found


def _pairwise(features: Floats) -> Floats:
    """The correlation of each pair on the rows that have both; 0 where those are too few."""
    present, values = (~np.isnan(features)).astype(float), np.nan_to_num(features)
    rows = np.maximum(present.T @ present, 1)
    sums = values.T @ present
    spread = np.maximum((values**2).T @ present - sums**2 / rows, 1e-9)
    return np.where(rows > SPARE_ROWS, (values.T @ values - sums * sums.T / rows) / np.sqrt(spread * spread.T), 0)


def _copies(correlation: Floats, layout: Layout) -> dict[int, list[int]]:
    single = np.flatnonzero(np.array(layout.widths) == 1)
    at = layout.starts[single]
    alike = (correlation if len(at) == len(correlation) else correlation[at][:, at]) ** 2 > 1 - TOLERANCE
    np.fill_diagonal(alike, True)
    first = single[alike.argmax(axis=1)] if len(single) else single
    return {
        copy: [original] for copy, original in zip(single.tolist(), first.tolist(), strict=True) if copy != original
    }


def _sums(correlation: Floats, layout: Layout, variables: list[int]) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {}
    while variables:
        features = [k for v in variables for k in layout.features[v]]
        owners = np.repeat(variables, [layout.widths[v] for v in variables])
        precision = np.linalg.inv(correlation[features][:, features])
        variables = np.unique(owners[precision.diagonal() > 1e3]).tolist()
        blocks = {v: np.flatnonzero(owners == v) for v in variables}
        left = {v: np.linalg.pinv(precision[np.ix_(block, block)], rcond=1e-14) for v, block in blocks.items()}
        least = min((np.trace(spread) for spread in left.values()), default=1.0)
        if least > TOLERANCE:
            break
        worst = max(v for v in variables if np.trace(left[v]) <= least * 1.001)
        weights = np.abs(left[worst] @ precision[blocks[worst]]).max(axis=0)
        found[worst] = [v for v in np.unique(owners[weights > 1e-3]).tolist() if v != worst]
        variables.remove(worst)
    return found


def seldom_together(values: Floats) -> Mask:
    """The pairs of columns of (n, p), each once, that share too few rows for any dependence to show."""
    present = (~np.isnan(values)).astype(np.float32)
    return np.triu(present.T @ present < min(SPARE_ROWS / 2, len(present)), 1)
