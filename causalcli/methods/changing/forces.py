"""How a changing mechanism moves: its driving force, its jumps, and the domains that shift it."""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np

from causalcli.arrays import Floats
from causalcli.methods.changing.regression import LEVEL, NOISE, ChangingFit
from causalcli.methods.changing.segments import MOST_MOMENTS, ROWS_PER_SEGMENT, ChangePointSearch, Segments, waves
from causalcli.stats.basis import normal_scores
from causalcli.stats.groups import even_groups

REFERENCE_ROWS = 48
WIDTH = 3.0
"""Of the kernel, as a multiple of how far the mean moves. A narrower one would bend a straight course."""
SLIGHT = 0.25
"""A domain shifts a mechanism only if by this share of the most that any does."""


class Forces(NamedTuple):
    curves: Floats
    """Shape (2, d): the leading components. Each has mean 0, and their squares add up to about the change's."""
    shares: Floats
    """How much of the change each explains."""


def driving_forces(fit: ChangingFit, causes: Sequence[Floats], segments: Segments) -> Forces:
    """Kernel principal components of the stretches' conditional laws, each embedded over one law of the causes.

    For Gaussian kernels and fitted Gaussian laws, the inner product of two embeddings has a closed form.
    """
    means = _means(fit, causes, segments)
    variances = (fit.noise / _typical_noise(fit, segments)) ** 2
    blur = 1 + WIDTH**2 * np.mean(means**2) * means.shape[-1] + variances + variances[:, None]
    inner = np.zeros(blur.shape)
    for at_one_row in means if max(fit.changes) > LEVEL else means[:1]:
        inner += np.exp(-0.5 * sum((mean - mean[:, None]) ** 2 for mean in at_one_row.T) / blur)
    inner /= np.sqrt(blur)
    weights = segments.counts / segments.counts.sum()
    inner -= weights @ inner
    inner -= (inner @ weights)[:, None]
    sizes, axes = np.linalg.eigh(inner * np.sqrt(weights * weights[:, None]))
    shares = np.maximum(sizes[:-3:-1], 0) / max(np.maximum(sizes, 0).sum(), 1e-300)
    curves = axes[:, :-3:-1].T / np.sqrt(weights) * np.sqrt(shares)[:, None] * fit.size
    # A force rises with the largest part of the change, and the second with the next.
    largest = sorted(fit.changes.values(), key=lambda change: -change.size)
    rising = np.array([change.curve[0, 0] for change in (largest[0], largest[min(1, len(largest) - 1)])])
    return Forces(curves * np.where((curves * rising) @ weights < 0, -1, 1)[:, None], shares)


def shifted_domains(fit: ChangingFit, causes: Sequence[Floats], segments: Segments) -> dict[int, float]:
    """The domains that differ from the typical one, with how far, the furthest first. Of two, the second differs."""
    scale = _typical_noise(fit, segments)
    means, logs = _means(fit, causes, segments), np.log(fit.noise)
    points = np.column_stack([*(means / np.sqrt(len(means))), np.sqrt(2) * logs])
    apart = np.array([np.linalg.norm(points - point, axis=1) for point in points])
    typical = int(np.round(apart.sum(axis=1), 9).argmin())
    df = max(sum(change.curve[..., 0].size for change in fit.changes.values()), 1)
    errors = np.maximum(fit.noise / scale, 1) ** 2 / np.maximum(segments.sums(fit.used.astype(float)), 1)
    clear = apart[typical] ** 2 > (errors + errors[typical]) * (df + 8 + 2 * log(len(points)))
    sizes = apart[typical] * (clear | (apart[typical] == apart[typical].max()))
    return {k: float(sizes[k]) for k in np.argsort(-sizes, kind="stable").tolist() if sizes[k] > SLIGHT * sizes.max()}


def jumps_of(fit: ChangingFit, causes: Sequence[Floats], segments: Segments, times: Floats) -> list[int]:
    """The rows at which some part of a mechanism jumps. They are sought in the rows, since the curves are smoothed."""
    moments = even_groups(times, MOST_MOMENTS)
    noise = segments.per_row(fit.noise)
    residuals = fit.residuals[0].clip(-6, 6) * noise
    cycles = moments.means(waves(times, segments.cycles))
    found: list[int] = []
    for part, change in sorted(fit.changes.items(), key=lambda item: -item[1].size):
        if part == NOISE:
            precisions = 1.0 * fit.used
            scores = np.nan_to_num(normal_scores(np.where(fit.used, np.abs(residuals), np.nan)))
        else:
            feature = fit.used * (1.0 if part == LEVEL else np.nan_to_num(causes[part][0]))
            precisions = (feature / noise) ** 2
            scores = precisions * segments.per_row(change.curve[0, 0]) + feature * residuals / noise**2
        totals, sums = moments.sums(np.array([precisions, scores]))
        seen = totals > 0
        rows = moments.starts[seen][
            ChangePointSearch(totals[seen], cycles[:, seen]).find(sums[seen] / totals[seen])
        ].tolist()
        # Two parts that jump at one moment are seldom placed in the very same row.
        near = max(ROWS_PER_SEGMENT, len(times) / 100)
        found += [row for row in rows if all(abs(row - other) > near for other in found)]
    return sorted(found)


def _typical_noise(fit: ChangingFit, segments: Segments) -> float:
    return float(np.exp(np.average(np.log(fit.noise), weights=segments.counts)))


def _means(fit: ChangingFit, causes: Sequence[Floats], segments: Segments) -> Floats:
    """How far each stretch moves the response at some typical rows, in noise: (rows, d, responses)."""
    used = np.flatnonzero(fit.used)
    rows = used[np.arange(REFERENCE_ROWS) * len(used) // REFERENCE_ROWS] if len(used) else used
    means = np.zeros((REFERENCE_ROWS, len(segments), len(fit.residuals)))
    for part, change in fit.changes.items():
        if part != NOISE:
            features = np.ones((1, len(rows))) if part == LEVEL else causes[part][:, rows]
            means += np.einsum("fr,mfd->rdm", features, change.curve)
    return means / _typical_noise(fit, segments)
