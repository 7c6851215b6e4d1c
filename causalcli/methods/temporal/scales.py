"""The scale on which each series is nearest to a linear autoregression with even noise."""

from dataclasses import replace
from itertools import compress

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.stats.basis import normal_scores
from causalcli.stats.diagnostics import has_point_mass, skewness_and_kurtosis
from causalcli.stats.entropy import spacing_entropy
from causalcli.stats.time.deterministic import DeterministicTerms
from causalcli.stats.time.series import Series
from causalcli.stats.time.var import own_innovations

_FEWEST_ROWS = 40
_CLEARLY_MORE = 0.03
"""The information, in nats a step, that another scale must gain. Heavy noise in a linear system gains none."""
_HEAVY_TAILS = 6
_SWAMPED = 0.1
"""The share of the variance that is left without the most extreme values, below which they hide the rest."""


def rescaled(series: Series) -> Series:
    """With logarithms, or the normal scores of ranks, where the past then tells more of the present."""
    values, scales = series.values.copy(), np.full(series.size, "", dtype=object)
    if len(series.rows(1)) < _FEWEST_ROWS:
        return series
    low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    heavy, positive = skewness_and_kurtosis(values)[1] > _HEAVY_TAILS, (low > 0) & (high > 2 * low)
    for k in np.flatnonzero(heavy | positive).tolist():
        raw = series.values[:, k]
        bulk = raw.clip(*np.nanquantile(raw, (0.02, 0.98)))
        forms = {"logged": np.log(raw)} if positive[k] else {}
        forms |= {"ranked": normal_scores(raw)} if heavy[k] else {}
        is_swamped = heavy[k] and np.nanvar(bulk) < _SWAMPED * np.nanvar(raw)
        if not np.nanmax(bulk) > np.nanmin(bulk) or (has_point_mass(raw) and not is_swamped):
            continue
        gains = {name: _information(series, form) for name, form in forms.items()}
        best = max(gains, key=lambda name: gains[name] + 2 * _CLEARLY_MORE * (name == "logged"))
        if gains[best] - _information(series, raw) > (-_CLEARLY_MORE if is_swamped else _CLEARLY_MORE):
            scores = forms[best] - np.nanmean(forms[best])
            # Stretched to the bulk of the series, so that weights stay in the data's units.
            values[:, k], scales[k] = scores * np.nansum(scores * bulk) / np.nansum(scores**2), best
    notes = {name: list(compress(series.names, scales == name)) for name in ("logged", "ranked") if name in scales}
    return series.holding(values, **notes)


def too_smooth(series: Series, deterministic: DeterministicTerms) -> Mask:
    """Shape (p,): the series that, less their cycles and a line, are smoother than any random walk.

    The past of a walk leaves about 15 / n of its variance. Where it leaves under 1 / n, any smooth curve predicts the
    series as well as a cause would, and no test on its level holds.
    """
    residuals = replace(deterministic, degree=1).removed(series.values)
    left = np.nanvar(own_innovations(series.holding(residuals)), axis=0)
    smooth: Mask = left * len(residuals) / series.unit_count < np.nanvar(residuals, axis=0)
    return smooth & ~deterministic.explains(series.values)


def _information(series: Series, values: Floats) -> float:
    """The mutual information of a series' past and present. Unlike a likelihood, it does not depend on the scale."""
    left = own_innovations(series.holding(values[:, None] / np.nanstd(values)))[:, 0]
    seen = np.flatnonzero(~np.isnan(left))
    if len(seen) < _FEWEST_ROWS // 2 or not left[seen].any():
        return 0.0
    if has_point_mass(values):  # Ties have no entropy, so a coarse series is judged as if it were Gaussian.
        return float(-np.log(left[seen].std()))
    return float(spacing_entropy(values[seen] / np.nanstd(values)) - spacing_entropy(left[seen]))
