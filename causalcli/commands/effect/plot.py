"""Draw an effect: along the cause's values, along the steps that follow a nudge, or as a list of cases."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from causalcli.commands.effect.results import EffectPicture
from causalcli.io.formats.text import figure as rounded
from causalcli.io.style import CHOSEN, FAINT, REJECTED, UNDECIDED, dots, label

_MOST_LISTED = 24
_COLOURS = (UNDECIDED, REJECTED, CHOSEN, "#8d5aa8", "#b08a1e", FAINT)


def figure(picture: EffectPicture) -> Figure:
    listed = min(sum(len(points) or 1 for _, points in picture.runs), _MOST_LISTED)
    drawn = Figure(figsize=(7.5, 2 + 0.36 * listed if picture.along == "list" else 4.8), layout="constrained")
    axes = drawn.subplots()
    (_draw_list if picture.along == "list" else _draw_lines)(axes, picture)
    title = f"Effect of {label(picture.cause, 22)} on {label(picture.outcome, 22)}{_verdict(picture)}"
    drawn.suptitle(title, x=0.012, ha="left", weight="bold", size=13)
    drawn.supxlabel(textwrap.fill(label(picture.caption, 300), 105), x=0.012, ha="left", color=FAINT, size=9)
    return drawn


def _verdict(picture: EffectPicture) -> str:
    if picture.estimate is None:
        return ": cannot be told"
    if picture.estimate.interval == (0, 0):
        return ": none in this graph"
    if picture.along == "list":
        return ""
    overall = " in all" if picture.along == "steps" else " per unit"
    return f": {rounded(picture.estimate.estimate)}{overall}"


def _draw_lines(axes: Axes, picture: EffectPicture) -> None:
    axes.axhline(0, color=FAINT, linewidth=0.7)
    if picture.rows is not None:
        axes.scatter(*picture.rows.T, **dots(len(picture.rows)))
    in_steps, handles = picture.along == "steps", []
    for (_, points), colour in zip(picture.runs, (CHOSEN,) if picture.estimate else _COLOURS, strict=False):
        at, middle, low, high = np.array([(point.at, point.estimate, *point.interval) for point in points]).T
        axes.fill_between(at, low, high, color=colour, alpha=0.2, linewidth=0)
        handles += axes.plot(at, middle, color=colour, linewidth=2.2, marker="o" if in_steps else "", markersize=4)
    if handles and not picture.estimate:
        more = f"{len(handles)} of {len(picture.runs)} cases" if len(handles) < len(picture.runs) else None
        names = [f"if {label(name, 60)}" for name, _ in picture.runs[: len(handles)]]
        axes.legend(handles, names, frameon=False, title=more, fontsize=9)
    if in_steps:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel="steps later", ylabel=f"change in {label(picture.outcome)}")
    else:
        axes.set(xlabel=label(picture.cause), ylabel=f"{label(picture.outcome)}, adjusted (0 at the median cause)")


def _draw_list(axes: Axes, picture: EffectPicture) -> None:
    entries = [(name, point) for name, points in picture.runs for point in points or (None,)]
    colour, names = CHOSEN if picture.estimate else UNDECIDED, []
    axes.axvline(0, color=FAINT, linewidth=0.7)
    for row, (name, point) in enumerate(entries[:_MOST_LISTED]):
        names.append(label(": ".join(filter(None, (name and f"if {name}", str(point.at) if point else ""))), 48))
        if point is None:
            axes.axhline(row, color=REJECTED, linewidth=1.5, linestyle=":")
            names[-1] += " (any value)"
        else:
            axes.plot(point.interval, (row, row), color=colour, linewidth=2.2, solid_capstyle="round")
            axes.plot(point.estimate, row, "o", color=colour, markersize=7)
    axes.set_yticks(range(len(names)), names, size=9.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    shown = f" ({len(names)} of {len(entries)} shown)" if len(names) < len(entries) else ""
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel=f"effect on {label(picture.outcome)}, with 95% interval{shown}")
