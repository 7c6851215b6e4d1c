"""Draw a pair: the fit and what it leaves over, in both directions."""

import warnings
from importlib.util import find_spec
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np

from causalcli.errors import InputError
from causalcli.pictures.pair import FittedWay, PairPicture

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PLOT_FORMATS: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
"""Each format, with the metadata to leave out so that the same picture gives the same bytes."""

_INK, _FAINT, _CHOSEN, _REJECTED, _UNDECIDED = "#1f2933", "#616e7c", "#0b7a75", "#b8562f", "#4b64a8"
_LONGEST_NAME = 28
_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "text.parse_math": False,
    "text.color": _INK,
    "axes.labelcolor": _INK,
    "axes.edgecolor": "#cbd2d9",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "xtick.color": _FAINT,
    "ytick.color": _FAINT,
    "xtick.labelsize": 8.5,
    "ytick.labelsize": 8.5,
    "svg.hashsalt": "causalcli",
    "svg.fonttype": "none",
}


def check_plot(format: str) -> None:
    """Refuse a plot that cannot be drawn. This is cheap, so it can come before the work."""
    if format not in PLOT_FORMATS:
        raise InputError(f"A plot cannot be saved as {format!r}. Choose from {', '.join(PLOT_FORMATS)}.")
    if not find_spec("matplotlib"):
        raise InputError("Plots need matplotlib. To install it, run: pip install 'causalcli[plot]'")


def draw(picture: PairPicture, format: str) -> bytes:
    """The picture as a png, svg or pdf file."""
    check_plot(format)
    from matplotlib import style

    file = BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        _figure(picture).savefig(file, format=format, dpi=150, metadata=PLOT_FORMATS[format])
    return file.getvalue()


def _figure(picture: PairPicture) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 7.2))
    margins = {"left": 0.085, "right": 0.975, "top": 0.83, "bottom": 0.115, "hspace": 0.34, "wspace": 0.22}
    panels = figure.subplots(2, 2, height_ratios=[3, 2], gridspec_kw=margins)
    headline, reason = _verdict_in_words(picture)
    figure.text(0.085, 0.94, headline, size=17, weight="bold")
    figure.text(0.085, 0.903, reason, size=10.5, color=_FAINT)
    legend = (
        "Above: the fitted median and its 90% band. Below: the noise, whose 10%, 50% and 90% lines run level where the"
        f" direction holds. {len(picture.forward.cause):,} of {picture.rows:,} rows."
    )
    figure.text(0.085, 0.02, legend, size=8, color=_FAINT)
    for (above, below), (name, way) in zip(
        panels.T, {"forward": picture.forward, "backward": picture.backward}.items(), strict=True
    ):
        decided = picture.verdict in ("forward", "backward")
        colour = _UNDECIDED if not decided else _CHOSEN if picture.verdict == name else _REJECTED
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


def _draw_fit(axes: "Axes", way: FittedWay, colour: str) -> None:
    axes.scatter(way.cause, way.effect, **_dots(len(way.cause)))
    # The points alone set the limits, since a band can flare where they are sparse.
    axes.set_ylim(axes.get_ylim())
    axes.fill_between(way.cause, way.low, way.high, color=colour, alpha=0.16, linewidth=0)
    axes.plot(way.cause, way.curve, color=colour, linewidth=2.2)
    axes.set_title(_arrow(way, 18), color=colour, weight="bold", size=11.5)
    axes.set(xlabel=_label(way.cause_name), ylabel=_label(way.effect_name))


def _draw_noise(axes: "Axes", way: FittedWay, colour: str) -> None:
    axes.scatter(way.cause, way.noise, **_dots(len(way.cause)))
    stretches = np.array_split(np.arange(len(way.cause)), int(np.clip(len(way.cause) // 100, 2, 12)))
    middles = [np.median(way.cause[stretch]) for stretch in stretches]
    for level, width in ((0.1, 1.2), (0.5, 2.2), (0.9, 1.2)):
        heights = [np.quantile(way.noise[stretch], level) for stretch in stretches]
        axes.plot(middles, heights, color=colour, linewidth=width)
    axes.set(xlabel=_label(way.cause_name), ylabel="noise")


def _dots(count: int) -> dict[str, Any]:
    """The more points, the smaller and fainter each."""
    crowding = max(count, 150) ** 0.5
    return {"s": 260 / crowding, "alpha": min(0.2 + 6 / crowding, 0.7), "color": _FAINT, "linewidths": 0}


def _arrow(way: FittedWay, longest: int = _LONGEST_NAME) -> str:
    return f"{_label(way.cause_name, longest)} → {_label(way.effect_name, longest)}"


def _label(name: str, longest: int = _LONGEST_NAME) -> str:
    """One line, without the control characters that SVG forbids."""
    line = "".join(letter if letter.isprintable() else " " for letter in name)
    return line if len(line) <= longest else line[: longest - 1] + "…"
