"""Draw the driving force of each changing mechanism, one above another."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from causalcli.commands.changes.results import ChangesPicture, parts_in_words
from causalcli.errors import counted
from causalcli.io.plots import CHOSEN, FAINT, REJECTED, RULE, label

MOST_PANELS = 12
MOST_TICKS = 6
MOST_NAMED_DOMAINS = 30


def figure(picture: ChangesPicture) -> Figure:
    names = list(picture.result.forces)[:MOST_PANELS]
    drawing = Figure(figsize=(10, 1.6 + 1.45 * len(names)), layout="constrained")
    height = drawing.get_figheight()
    drawing.set_layout_engine("constrained", rect=(0.01, 0.01, 0.98, 0.99 - 0.95 / height), h_pad=0.08)
    headline, remark = _in_words(picture, len(names))
    drawing.text(0.02, 1 - 0.45 / height, headline, size=17, weight="bold")
    drawing.text(0.02, 1 - 0.75 / height, remark, size=10, color=FAINT)
    if names:
        panels = drawing.subplots(len(names), sharex=True, squeeze=False)[:, 0]
        for axes, name in zip(panels, names, strict=True):
            _draw_force(axes, name, picture)
        _name_the_axis(panels[-1], picture)
    return drawing


def _in_words(picture: ChangesPicture, shown: int) -> tuple[str, str]:
    result = picture.result
    context, count = label(result.settings["context"]), len(result.forces)
    if not count:
        return f"No mechanism changes with {context}", "Given its causes, each variable behaves alike throughout."
    remark = "Driving forces, in standard deviations of each variable's noise."
    if picture.has_domains:
        remark += " Orange: differs from the typical domain."
    if shown < count:
        remark += f" The {shown} largest are shown."
    if result.downstream:
        remark += f" Only moved downstream: {label(', '.join(result.downstream), 22 if picture.has_domains else 40)}."
    return f"{counted(count, 'mechanism')} change{'s' * (count == 1)} with {context}", remark


def _draw_force(axes: Axes, name: str, picture: ChangesPicture) -> None:
    force, mechanism = picture.result.forces[name], picture.result.mechanisms[name]
    axes.axhline(0, color=RULE, linewidth=0.8)
    if picture.has_domains:
        shifted = {shift["domain"] for shift in mechanism["shifted_in"]}
        colours = [REJECTED if domain in shifted else CHOSEN for domain in picture.result.context]
        axes.bar(picture.places, force, width=0.7 * np.diff(picture.places).min(), color=colours)
    else:
        # The curve holds its height up to a jump, and so rises there at a right angle.
        jumps = np.repeat(picture.change_points[name], 2)
        after = np.searchsorted(picture.places, jumps).clip(1, len(force) - 1)
        places = np.insert(picture.places, after, jumps)
        heights = np.insert(force, after, np.take(force, after - 1 + np.arange(len(jumps)) % 2))
        axes.fill_between(places, heights, color=CHOSEN, alpha=0.12, linewidth=0)
        axes.plot(places, heights, color=CHOSEN, linewidth=2)
    for k, (place, jump) in enumerate(zip(picture.change_points[name], mechanism.get("jumps", ()), strict=False)):
        axes.axvline(place, color=REJECTED, linewidth=1.1, linestyle=(0, (3, 2)))
        height, text = 0.98 - 0.14 * (k % 3), " " + label(str(jump["at"]))
        axes.text(place, height, text, transform=axes.get_xaxis_transform(), va="top", size=8, color=REJECTED)
    axes.margins(x=0.01, y=0.25)
    axes.set_title(label(name), weight="bold", size=11.5)
    figures = f"size {mechanism['size']:.2f}  ·  explains {mechanism['explained']:.0%}"
    axes.set_title(
        label(f"{parts_in_words(mechanism['parts'], 3)}  ·  {figures}", 80), loc="right", size=9, color=FAINT
    )


def _name_the_axis(axes: Axes, picture: ChangesPicture) -> None:
    count, labels = len(picture.places), list(map(str, picture.result.context))
    each = picture.has_domains and count <= MOST_NAMED_DOMAINS
    ticks = np.unique(np.linspace(0, count - 1, count if each else MOST_TICKS).round().astype(int)).tolist()
    names = [label(labels[k], 20) for k in ticks]
    crowded = len(names) * max(map(len, names)) > 110
    axes.set_xticks(
        [picture.places[k] for k in ticks], names, rotation=30 * crowded, ha="right" if crowded else "center"
    )
    axes.set_xlabel(label(picture.result.settings["context"]))
