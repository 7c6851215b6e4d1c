"""Draw how each candidate fits, and the effects before and after correction."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from causalcli.arrays import Floats, Mask
from causalcli.commands.shared.hidden_time import DynamicsPicture, StandardSeries
from causalcli.io.plots import CHOSEN, FAINT, INK, REJECTED, RULE, UNDECIDED, label


def figure(picture: DynamicsPicture) -> Figure:
    side = max(3.6, 0.55 * picture.observed.series.size + 1)
    height = side + 1.7
    layout = ConstrainedLayoutEngine(rect=(0.015, 0.07, 0.97, 0.93 - 1.05 / height), wspace=0.06)
    figure = Figure(figsize=(2 * side + 4.6, height), layout=layout)
    figure.text(0.02, 1 - 0.2 / height, picture.headline, size=17, weight="bold", va="top")
    figure.text(0.02, 1 - 0.58 / height, picture.remark, size=10.5, color=FAINT, va="top")
    key = "Each cell is the effect of the column's series on the row's. Those in colour differ from 0."
    key += " The bars are on a log scale." * bool(picture.fits)
    figure.text(0.02, 0.025, key, size=8, color=FAINT)
    panels = figure.subplots(1, 3, width_ratios=[3.2, side, side])
    _draw_fits(panels[0], picture)
    observed = picture.observed
    _draw_effects(panels[1], observed, "Plain VAR", observed.measured, observed.naive_links(picture.level))
    _draw_effects(panels[2], observed, picture.title, picture.effects, picture.drawn)
    return figure


def _draw_fits(axes: Axes, picture: DynamicsPicture) -> None:
    if not (fits := picture.fits):
        axes.set_axis_off()
        return
    held_out = np.array([fit["held_out"] for fit in fits if "held_out" in fit])
    misfits = 2 * (held_out.max() - held_out) if len(held_out) else np.array([fit["misfit"] for fit in fits])
    labels = [str(fit["factor"]) if "factor" in fit else f"{fit['hidden']}, {fit['lags']}" for fit in fits]
    bars = axes.bar(labels, misfits, 0.65, color=[CHOSEN if fit is picture.chosen else RULE for fit in fits])
    axes.bar_label(bars, [f"{misfit:,.{int(misfit < 100)}f}" for misfit in misfits], padding=3, size=9, color=FAINT)
    axes.set_yscale("symlog", linthresh=10)
    axes.set(ylim=(0, 2 * max(*misfits, 5)), yticks=[], xlim=(-0.8, len(misfits) - 0.2))
    axes.set_xlabel("factor" if "factor" in fits[0] else "hidden series, lags")
    axes.minorticks_off()
    axes.spines["left"].set_visible(False)
    axes.set_title("Held-out deviance above the best" if len(held_out) else "Misfit (χ²)", weight="bold", size=11.5)


def _draw_effects(axes: Axes, observed: StandardSeries, title: str, effects: Floats, drawn: Mask) -> None:
    colours = LinearSegmentedColormap.from_list("signed", [REJECTED, "#f5f7fa", UNDECIDED])
    names, filed = [label(name, 14) for name in observed.series.as_filed], np.ix_(observed.order, observed.order)
    shades = effects[filed] * drawn[filed]
    axes.pcolormesh(shades, cmap=colours, vmin=-1, vmax=1, edgecolors="white", linewidth=2)
    for (row, column), weight in np.ndenumerate(observed.filed(effects)):
        colour = "#9aa5b1" if not shades[row, column] else "white" if abs(shades[row, column]) > 0.6 else INK
        text = f"{weight:z.2f}" if 0.01 <= abs(weight) < 10 or not shades[row, column] else f"{weight:.2g}"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, size=9)
    middles = np.arange(len(names)) + 0.5
    slanted = len(names) * max(map(len, names)) > 36
    axes.set_xticks(middles, names, rotation=35 * slanted, ha="right" if slanted else "center")
    axes.set_yticks(middles, names)
    axes.set(xlabel="from", ylabel="to", ylim=(len(names), 0))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_title(title, weight="bold", size=11.5)
