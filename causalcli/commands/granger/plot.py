"""Draw the strength of each link by lag: a row for each pair, and a column for each lag."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from causalcli.commands.granger.graph import LagPicture, PairOverLags
from causalcli.io.plots import FAINT, INK, REJECTED, RULE, UNDECIDED, label

_ROW_INCHES = 0.3
_MOST_WRITTEN_LAGS = 16


def figure(picture: LagPicture) -> Figure:
    pairs = picture.pairs
    first = 0 if any(edge.lag == 0 for pair in pairs for edge in pair.edges) else 1
    last = max([picture.lags, *(edge.lag or 0 for pair in pairs for edge in pair.edges)])
    names = [_name(pair) for pair in pairs]
    left, wide = 0.5 + 0.085 * max(map(len, names), default=0), float(np.clip(1.1 * (last - first + 1), 4.5, 9))
    tall = _ROW_INCHES * max(len(pairs), 2)
    width, height = max(left + wide + 0.4, 7), tall + 2.1
    drawing = Figure(figsize=(width, height))
    shown = f"The strongest {len(pairs)} of {picture.linked:,} linked pairs." if picture.linked > len(pairs) else ""
    drawing.text(0.3 / width, 1 - 0.45 / height, "Strength of each link by lag", size=16, weight="bold")
    drawing.text(0.3 / width, 1 - 0.72 / height, shown if pairs else "No link was found.", color=FAINT)
    key = "Partial correlations: blue rises, orange falls, grey bends. Faint bars were tested and made no link."
    drawing.text(0.3 / width, 0.2 / height, key, size=8, color=FAINT)
    if pairs:
        axes = drawing.add_axes((left / width, 0.55 / height, 1 - (left + 0.4) / width, tall / height))
        _frame(axes, picture, names, range(first, last + 1))
        for row, pair in enumerate(pairs):
            _draw_pair(axes, row, pair, written=last <= _MOST_WRITTEN_LAGS)
    return drawing


def _name(pair: PairOverLags) -> str:
    if pair.source == pair.target:
        return f"{label(pair.source, 24)} on itself"
    is_open = all(edge.type == "---" for edge in pair.edges)
    return f"{label(pair.source, 24)} {'—' if is_open else '→'} {label(pair.target, 24)}"


def _frame(axes: Axes, picture: LagPicture, names: list[str], lags: range) -> None:
    axes.set(xlim=(lags.start - 0.05, lags.stop), ylim=(len(names) - 0.5, -0.5))
    axes.set_yticks(range(len(names)), names, size=9.5, color=INK)
    marked = lags[:: len(lags) // 20 + 1]
    axes.set_xticks(list(marked), [str(lag) for lag in marked], size=10, ha="left")
    axes.set_xlabel("lag" + (f", in steps of {picture.step}" if picture.step else ""), loc="left", color=FAINT)
    axes.xaxis.tick_top()
    axes.xaxis.set_label_position("top")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.vlines(list(lags), -0.5, len(names) - 0.5, color=RULE, linewidth=0.8)
    for row in range(0, len(names), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f3f6fa", linewidth=0, zorder=0)


def _draw_pair(axes: Axes, row: int, pair: PairOverLags, written: bool) -> None:
    linked = {edge.lag for edge in pair.edges}
    tested = {lag: abs(strength) for lag, strength in pair.strengths.items() if lag not in linked}
    axes.barh([row] * len(tested), 0.95 * np.array(list(tested.values())), 0.62, list(tested), color=RULE)
    for edge in pair.edges:
        size, lag = abs(edge.strength or 0), edge.lag or 0
        colour = {1: UNDECIDED, -1: REJECTED, None: FAINT}[edge.sign]
        axes.barh(row, 0.95 * size, 0.62, lag, color=colour)
        if written:
            text = {1: "+", -1: "\N{MINUS SIGN}", None: ""}[edge.sign] + f"{size:.2f}"
            inside = size > 0.5
            at, side, ink = (0.95 * size - 0.03, "right", "white") if inside else (0.95 * size + 0.03, "left", colour)
            axes.text(lag + at, row, text, ha=side, va="center_baseline", size=8, color=ink)
