"""The picture of a pair: the fit and its noise in both directions, in the data's own units.

Making the picture needs no matplotlib; only drawing it does.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats
from causalcli.errors import InputError, listed
from causalcli.io.plots import CHOSEN, FAINT, LONGEST_NAME, REJECTED, UNDECIDED, dots, label
from causalcli.limits import PAIR_PLOT_POINTS
from causalcli.methods.functional.direction import ADDITIVE, LINEAR, LOCATION_SCALE, POST_NONLINEAR, DirectionResult
from causalcli.methods.functional.pair import MODELS
from causalcli.results import Edge
from causalcli.stats.entropy import spread_ties
from causalcli.stats.kernels import standardized_column
from causalcli.stats.robust import outliers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEWEST_POINTS = 10
_UNDECIDED = {
    "both": ("Cannot tell: both directions fit", "Nothing in the form of the mechanism clearly parts them."),
    "neither": (
        "Cannot tell: neither direction fits",
        "The noise depends on the cause. Suspect a hidden common cause.",
    ),
}
_CLASSES = {"anm": ADDITIVE, "igci": ADDITIVE, "pnl": POST_NONLINEAR, "lingam": LINEAR, "ica-lingam": LINEAR}
"""What a method's picture shows where no class has won. The others show the widest that keeps the data's scale."""


class FittedDirection(NamedTuple):
    """One direction. The arrays have one entry per point, in rising order of the cause."""

    cause_name: str
    effect_name: str
    cause: Floats
    effect: Floats
    curve: Floats
    low: Floats
    high: Floats
    """With `low`, the band that should hold nine points in ten."""
    noise: Floats
    """What the fit leaves, with a variance of 1. Where the direction holds, it looks alike for every cause."""


@dataclass(frozen=True)
class PairPicture:
    """Both directions under the same class of mechanism, and the verdict."""

    forward: FittedDirection
    backward: FittedDirection
    verdict: str
    """One of "forward", "backward", "both" and "neither"."""
    model: str
    confidence: float
    rows: int
    """How many rows there were. The points may be a sample of them."""


def pair_picture(rows: Floats, names: tuple[str, str], edge: Edge | None, method: str, rng: Generator) -> PairPicture:
    """Fit both directions by the class of mechanism behind the `edge`, whose verdict is shown. Outliers are left out.

    `rows` (n, 2) are complete and in random order.
    """
    points = rows[:PAIR_PLOT_POINTS]
    points = points[~outliers(points).any(axis=1)]
    if len(points) < _FEWEST_POINTS or not np.ptp(points, axis=0).all():
        raise InputError(
            f"To plot {listed(names)}, both must vary over {_FEWEST_POINTS} rows or more. Leave out --plot."
        )
    edge = edge or Edge(*names, "---")
    result = DirectionResult(edge.verdict or "both", 0.0, edge.oriented_by or method)
    verdict = (result if edge.source == names[0] else result.mirrored()).verdict
    model = result.model if result.model in MODELS else _CLASSES.get(method, LOCATION_SCALE)
    forward, backward = _fitted(points, names, model, rng), _fitted(points[:, ::-1], names[::-1], model, rng)
    return PairPicture(forward, backward, verdict, result.model, edge.confidence or 0.5, len(rows))


def _fitted(points: Floats, names: tuple[str, str], model: str, rng: Generator) -> FittedDirection:
    cause, effect = points[np.argsort(points[:, 0], kind="stable")].T
    untied = spread_ties(effect, rng.random(len(effect)))
    mechanism = MODELS[model](standardized_column(cause)[:, None], standardized_column(untied))
    curve, low, high = (
        untied.mean() + untied.std() * mechanism.effect_at(level)
        for level in np.quantile(mechanism.noise, [0.5, 0.05, 0.95])
    )
    return FittedDirection(*names, cause, effect, curve, low, high, standardized_column(mechanism.noise))


def figure(picture: PairPicture) -> Figure:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 7.2))
    margins = {"left": 0.085, "right": 0.975, "top": 0.83, "bottom": 0.115, "hspace": 0.34, "wspace": 0.22}
    panels = figure.subplots(2, 2, height_ratios=[3, 2], gridspec_kw=margins)
    fits = {"forward": picture.forward, "backward": picture.backward}
    chosen, evidence = fits.get(picture.verdict), f"{picture.model}. Confidence: {min(picture.confidence, 0.99):.0%}."
    headline, reason = (_arrow(chosen), f"Evidence: {evidence}") if chosen else _UNDECIDED[picture.verdict]
    figure.text(0.085, 0.94, headline, size=17, weight="bold")
    figure.text(0.085, 0.903, reason, size=10.5, color=FAINT)
    legend = (
        "Above: the fitted median and its 90% band. Below: the noise, whose 10%, 50% and 90% lines run level where the"
        f" direction holds. {len(picture.forward.cause):,} of {picture.rows:,} rows."
    )
    figure.text(0.085, 0.02, legend, size=8, color=FAINT)
    for (above, below), fit in zip(panels.T, fits.values(), strict=True):
        colour = CHOSEN if fit is chosen else REJECTED if chosen else UNDECIDED
        above.scatter(fit.cause, fit.effect, **dots(len(fit.cause)))
        # The points alone set the limits, since a band can flare where they are sparse.
        above.set(ylim=above.get_ylim(), xlabel=label(fit.cause_name), ylabel=label(fit.effect_name))
        above.fill_between(fit.cause, fit.low, fit.high, color=colour, alpha=0.16, linewidth=0)
        above.plot(fit.cause, fit.curve, color=colour, linewidth=2.2)
        above.set_title(_arrow(fit, 18), color=colour, weight="bold", size=11.5)
        below.scatter(fit.cause, fit.noise, **dots(len(fit.cause)))
        segments = np.array_split(np.array([fit.cause, fit.noise]), np.clip(len(fit.cause) // 100, 2, 12), axis=1)
        for level, width in ((0.1, 1.2), (0.5, 2.2), (0.9, 1.2)):
            points = [(np.median(cause), np.quantile(noise, level)) for cause, noise in segments]
            below.plot(*np.transpose(points), color=colour, linewidth=width)
        below.set(xlabel=label(fit.cause_name), ylabel="noise")
        below.sharex(above)
    panels[1, 1].sharey(panels[1, 0])
    panels[1, 1].autoscale(axis="y")
    return figure


def _arrow(fit: FittedDirection, longest: int = LONGEST_NAME) -> str:
    return f"{label(fit.cause_name, longest)} → {label(fit.effect_name, longest)}"
