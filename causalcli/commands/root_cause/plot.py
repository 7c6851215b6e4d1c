"""Draw the likeliest origins around the onset, one above another."""

import numpy as np
from matplotlib.figure import Figure

from causalcli.commands.root_cause.pipeline import IncidentPicture
from causalcli.commands.root_cause.report import in_words
from causalcli.io.plots import FAINT, REJECTED, RULE, label


def figure(picture: IncidentPicture) -> Figure:
    result, count = picture.result, max(len(picture.courses), 1)
    drawing = Figure(figsize=(9, 0.9 + 1.4 * count), layout="constrained")
    title = f"Likeliest origin: {label(result.ranking[0].variable, 60)}" if result.changed and result.ranking else None
    drawing.suptitle(title or "Nothing clearly changed", size=15, weight="bold", x=0.01, ha="left")
    panels = drawing.subplots(count, sharex=True, squeeze=False)[:, 0]
    for axes, origin, (before, during) in zip(panels, result.ranking, picture.courses, strict=False):
        axes.axvline(0.5, color=RULE)
        axes.plot(np.arange(1 - len(before), 1), before, ".-", color=FAINT, linewidth=0.8, markersize=2)
        axes.plot(np.arange(1, len(during) + 1), during, ".-", color=REJECTED, linewidth=1.2, markersize=3)
        axes.set_title(f"{label(origin.variable, 40)}: {in_words(origin)}, since {label(origin.since)}", size=10)
    panels[-1].set_xlabel("rows since the onset")
    return drawing
