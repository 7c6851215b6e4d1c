"""Draw how each candidate fits, and the effects before and after correction."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from causalcli.commands.shared.hidden_time import DynamicsPicture, Effects
from causalcli.io.plots import CHOSEN, FAINT, INK, REJECTED, RULE, UNDECIDED, label


def figure(picture: DynamicsPicture) -> Figure:
    side = max(3.6, 0.55 * len(picture.names) + 1)
    height = side + 1.7
    layout = ConstrainedLayoutEngine(rect=(0.015, 0.07, 0.97, 0.93 - 1.05 / height), wspace=0.06)
    figure = Figure(figsize=(2 * side + 4.6, height), layout=layout)
    figure.text(0.02, 1 - 0.2 / height, picture.headline, size=17, weight="bold", va="top")
    figure.text(0.02, 1 - 0.58 / height, picture.remark, size=10.5, color=FAINT, va="top")
    key = "Each cell is the effect of the column's series on the row's. Those in colour differ from 0."
    key += " The bars are on a log scale." * bool(picture.misfits)
    figure.text(0.02, 0.025, key, size=8, color=FAINT)
    panels = figure.subplots(1, 3, width_ratios=[3.2, side, side])
    _draw_fits(panels[0], picture)
    for axes, effects in zip(panels[1:], (picture.before, picture.after), strict=True):
        _draw_effects(axes, effects, [label(name, 14) for name in picture.names])
    return figure


def _draw_fits(axes: Axes, picture: DynamicsPicture) -> None:
    if not (misfits := list(picture.misfits.values())):
        axes.set_axis_off()
        return
    colours = [CHOSEN if candidate == picture.chosen else RULE for candidate in picture.misfits]
    bars = axes.bar(list(picture.misfits), misfits, 0.65, color=colours)
    axes.bar_label(bars, [f"{misfit:,.{int(misfit < 100)}f}" for misfit in misfits], padding=3, size=9, color=FAINT)
    axes.set_yscale("symlog", linthresh=10)
    axes.set(xlabel=picture.choice, ylim=(0, 2 * max(*misfits, 5)), yticks=[], xlim=(-0.8, len(misfits) - 0.2))
    axes.minorticks_off()
    axes.spines["left"].set_visible(False)
    axes.set_title(picture.measure, weight="bold", size=11.5)


def _draw_effects(axes: Axes, effects: Effects, names: list[str]) -> None:
    colours = LinearSegmentedColormap.from_list("signed", [REJECTED, "#f5f7fa", UNDECIDED])
    shades = effects.shades * effects.drawn
    axes.pcolormesh(shades, cmap=colours, vmin=-1, vmax=1, edgecolors="white", linewidth=2)
    for (row, column), weight in np.ndenumerate(effects.weights):
        colour = "#9aa5b1" if not effects.drawn[row, column] else "white" if abs(shades[row, column]) > 0.6 else INK
        text = (
            f"{weight:z.2f}" if 0.01 <= abs(weight) < 10 or abs(effects.shades[row, column]) < 0.02 else f"{weight:.2g}"
        )
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, size=9)
    middles = np.arange(len(names)) + 0.5
    slanted = len(names) * max(map(len, names)) > 36
    axes.set_xticks(middles, names, rotation=35 * slanted, ha="right" if slanted else "center")
    axes.set_yticks(middles, names)
    axes.set(xlabel="from", ylabel="to", ylim=(len(names), 0))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_title(effects.title, weight="bold", size=11.5)
