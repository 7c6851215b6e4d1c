"""Draw the driving force of each changing mechanism, one above another."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from causalcli.commands.changes.results import ChangesPicture, Course
from causalcli.errors import counted
from causalcli.io.style import CHOSEN, FAINT, REJECTED, RULE, label

MOST_PANELS = 12
MOST_TICKS = 6
MOST_NAMED_DOMAINS = 30


def figure(picture: ChangesPicture) -> Figure:
    courses = picture.courses[:MOST_PANELS]
    drawing = Figure(figsize=(10, 1.6 + 1.45 * len(courses)), layout="constrained")
    height = drawing.get_figheight()
    drawing.set_layout_engine("constrained", rect=(0.01, 0.01, 0.98, 0.99 - 0.95 / height), h_pad=0.08)
    headline, remark = _in_words(picture, len(courses))
    drawing.text(0.02, 1 - 0.45 / height, headline, size=17, weight="bold")
    drawing.text(0.02, 1 - 0.75 / height, remark, size=10, color=FAINT)
    if courses:
        panels = drawing.subplots(len(courses), sharex=True, squeeze=False)[:, 0]
        for axes, course in zip(panels, courses, strict=True):
            _draw_course(axes, course, picture)
        _name_the_axis(panels[-1], picture)
    return drawing


def _in_words(picture: ChangesPicture, shown: int) -> tuple[str, str]:
    context, count = label(picture.context), len(picture.courses)
    if not count:
        return f"No mechanism changes with {context}", "Given its causes, each variable behaves alike throughout."
    remark = "Driving forces, in standard deviations of each variable's noise."
    if picture.has_domains:
        remark += " Orange: differs from the typical domain."
    if shown < count:
        remark += f" The {shown} largest are shown."
    if picture.downstream:
        remark += f" Only moved downstream: {label(', '.join(picture.downstream), 22 if picture.has_domains else 40)}."
    return f"{counted(count, 'mechanism')} change{'s' * (count == 1)} with {context}", remark


def _draw_course(axes: Axes, course: Course, picture: ChangesPicture) -> None:
    axes.axhline(0, color=RULE, linewidth=0.8)
    if picture.has_domains:
        colours = [REJECTED if k in course.shifted else CHOSEN for k in range(len(course.force))]
        axes.bar(picture.places, course.force, width=0.7 * np.diff(picture.places).min(), color=colours)
    else:
        axes.fill_between(picture.places, course.force, color=CHOSEN, alpha=0.12, linewidth=0)
        axes.plot(picture.places, course.force, color=CHOSEN, linewidth=2)
    for k, (place, name) in enumerate(course.jumps):
        axes.axvline(place, color=REJECTED, linewidth=1.1, linestyle=(0, (3, 2)))
        height = 0.98 - 0.14 * (k % 3)
        axes.text(
            place, height, f" {label(name)}", transform=axes.get_xaxis_transform(), va="top", size=8, color=REJECTED
        )
    axes.margins(x=0.01, y=0.25)
    axes.set_title(label(course.variable), weight="bold", size=11.5)
    axes.set_title(label(course.summary, 80), loc="right", size=9, color=FAINT)


def _name_the_axis(axes: Axes, picture: ChangesPicture) -> None:
    count = len(picture.places)
    each = picture.has_domains and count <= MOST_NAMED_DOMAINS
    if not each and all(name.lstrip("-").replace(".", "", 1).isdigit() for name in picture.labels):
        axes.ticklabel_format(axis="x", useOffset=False)
    else:
        ticks = np.unique(np.linspace(0, count - 1, count if each else MOST_TICKS).round().astype(int)).tolist()
        names = [label(picture.labels[k], 20) for k in ticks]
        crowded = len(names) * max(map(len, names)) > 125
        axes.set_xticks(
            [picture.places[k] for k in ticks], names, rotation=30 * crowded, ha="right" if crowded else "center"
        )
    axes.set_xlabel(label(picture.context))
