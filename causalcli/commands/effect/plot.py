"""Draw an effect: along the cause's values, along the steps that follow an impulse, or as a list of cases."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from causalcli.commands.effect.results import Case, Effect, EffectPicture, Point, overall
from causalcli.io.formats.text import figure as rounded
from causalcli.io.plots import CHOSEN, FAINT, REJECTED, UNDECIDED, dots, label
from causalcli.limits import EFFECT_PLOT_ENTRIES

_COLOURS = (UNDECIDED, REJECTED, CHOSEN, "#8d5aa8", "#b08a1e", FAINT)
_FLAT = tuple(Point(step, 0.0, (0.0, 0.0)) for step in range(11))


def figure(picture: EffectPicture) -> Figure:
    effect = picture.effect
    assert effect is not None
    cases = [(", ".join(case.assuming or ()), case) for case in effect.cases]
    named: Sequence[tuple[str, Case]] = [("", effect)] if effect.identifiable else cases
    drawn = Figure(figsize=(7.5, 4.8), layout="constrained")
    axes, caption = drawn.subplots(), f"{effect.meaning} {effect.why}"
    if picture.step is not None:
        _draw_lines(axes, [(name, case.response or _FLAT) for name, case in named], effect.identifiable, marker="o")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel="steps later", ylabel=f"change in {label(effect.outcome)}")
        caption = f"The change in {effect.outcome} after {effect.cause} is raised by 1 at step 0.{picture.step}"
        verdict = f": {rounded(effect.estimate or 0)} in all"
    elif effect.identifiable and picture.dots is not None:
        axes.scatter(*picture.dots.T, **dots(len(picture.dots)))
        _draw_lines(axes, [("", picture.line)], identified=True, marker="")
        axes.set(xlabel=label(effect.cause), ylabel=f"{label(effect.outcome)}, adjusted (0 at the median cause)")
        verdict = f": {rounded(effect.estimate or 0)} per unit"
    else:
        entries = [(name, point) for name, case in named or [("", effect)] for point in case.levels or [overall(case)]]
        drawn.set_figheight(2 + 0.36 * min(len(entries), EFFECT_PLOT_ENTRIES))
        _draw_list(axes, entries, effect)
        verdict = ""
    if not effect.identifiable:
        verdict, caption = ": cannot be told", effect.why
    elif effect.interval == (0, 0):
        verdict = ": none"
    title = f"Effect of {label(effect.cause, 22)} on {label(effect.outcome, 22)}{verdict}"
    drawn.suptitle(title, x=0.012, ha="left", weight="bold", size=13)
    drawn.supxlabel(textwrap.fill(label(caption, 300), 105), x=0.012, ha="left", color=FAINT, size=9)
    return drawn


def _draw_lines(axes: Axes, lines: Sequence[tuple[str, Sequence[Point]]], identified: bool, marker: str) -> None:
    axes.axhline(0, color=FAINT, linewidth=0.7)
    handles = []
    for (_, points), colour in zip(lines, (CHOSEN,) if identified else _COLOURS, strict=False):
        at, middle, low, high = np.array([(point.at, point.estimate, *point.interval) for point in points]).T
        axes.fill_between(at, low, high, color=colour, alpha=0.2, linewidth=0)
        handles += axes.plot(at, middle, color=colour, linewidth=2.2, marker=marker, markersize=4)
    if handles and not identified:
        more = f"{len(handles)} of {len(lines)} cases" if len(handles) < len(lines) else None
        names = [f"if {label(name, 60)}" for name, _ in lines[: len(handles)]]
        axes.legend(handles, names, frameon=False, title=more, fontsize=9)


def _draw_list(axes: Axes, entries: Sequence[tuple[str, Point | None]], effect: Effect) -> None:
    """An entry with no point stands for a case that allows any value."""
    colour, names = CHOSEN if effect.identifiable else UNDECIDED, []
    axes.axvline(0, color=FAINT, linewidth=0.7)
    for row, (name, point) in enumerate(entries[:EFFECT_PLOT_ENTRIES]):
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
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel=f"effect on {label(effect.outcome)}, with 95% interval{shown}")
