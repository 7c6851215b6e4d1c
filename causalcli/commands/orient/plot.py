"""Draw a pair: the fit and what it leaves over, in both directions."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from causalcli.commands.orient.results import FittedWay, PairPicture
from causalcli.io.style import CHOSEN, FAINT, LONGEST_NAME, REJECTED, UNDECIDED, dots, label


def figure(picture: PairPicture) -> Figure:
    figure = Figure(figsize=(10, 7.2))
    margins = {"left": 0.085, "right": 0.975, "top": 0.83, "bottom": 0.115, "hspace": 0.34, "wspace": 0.22}
    panels = figure.subplots(2, 2, height_ratios=[3, 2], gridspec_kw=margins)
    headline, reason = _verdict_in_words(picture)
    figure.text(0.085, 0.94, headline, size=17, weight="bold")
    figure.text(0.085, 0.903, reason, size=10.5, color=FAINT)
    legend = (
        "Above: the fitted median and its 90% band. Below: the noise, whose 10%, 50% and 90% lines run level where the"
        f" direction holds. {len(picture.forward.cause):,} of {picture.rows:,} rows."
    )
    figure.text(0.085, 0.02, legend, size=8, color=FAINT)
    for (above, below), (name, way) in zip(
        panels.T, {"forward": picture.forward, "backward": picture.backward}.items(), strict=True
    ):
        decided = picture.verdict in ("forward", "backward")
        colour = UNDECIDED if not decided else CHOSEN if picture.verdict == name else REJECTED
        _draw_fit(above, way, colour)
        _draw_noise(below, way, colour)
        below.sharex(above)
    panels[1, 1].sharey(panels[1, 0])
    panels[1, 1].autoscale(axis="y")
    return figure


def _verdict_in_words(picture: PairPicture) -> tuple[str, str]:
    if picture.verdict == "both":
        return "Cannot tell: both directions fit", "Nothing in the form of the mechanism clearly parts them."
    if picture.verdict == "neither":
        return "Cannot tell: neither direction fits", "The noise depends on the cause. Suspect a hidden common cause."
    way = picture.forward if picture.verdict == "forward" else picture.backward
    return _arrow(way), f"Evidence: {picture.model}. Confidence: {min(picture.confidence, 0.99):.0%}."


def _draw_fit(axes: Axes, way: FittedWay, colour: str) -> None:
    axes.scatter(way.cause, way.effect, **dots(len(way.cause)))
    # The points alone set the limits, since a band can flare where they are sparse.
    axes.set_ylim(axes.get_ylim())
    axes.fill_between(way.cause, way.low, way.high, color=colour, alpha=0.16, linewidth=0)
    axes.plot(way.cause, way.curve, color=colour, linewidth=2.2)
    axes.set_title(_arrow(way, 18), color=colour, weight="bold", size=11.5)
    axes.set(xlabel=label(way.cause_name), ylabel=label(way.effect_name))


def _draw_noise(axes: Axes, way: FittedWay, colour: str) -> None:
    axes.scatter(way.cause, way.noise, **dots(len(way.cause)))
    segments = np.array_split(np.arange(len(way.cause)), int(np.clip(len(way.cause) // 100, 2, 12)))
    middles = [np.median(way.cause[stretch]) for stretch in segments]
    for level, width in ((0.1, 1.2), (0.5, 2.2), (0.9, 1.2)):
        heights = [np.quantile(way.noise[stretch], level) for stretch in segments]
        axes.plot(middles, heights, color=colour, linewidth=width)
    axes.set(xlabel=label(way.cause_name), ylabel="noise")


def _arrow(way: FittedWay, longest: int = LONGEST_NAME) -> str:
    return f"{label(way.cause_name, longest)} → {label(way.effect_name, longest)}"
