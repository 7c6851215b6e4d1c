"""Draw a selected pair: the naive and the corrected curve, and beside them the selection function."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from causalcli.commands.selection.pipeline import PairModel, SelectionPicture
from causalcli.io.plots import CHOSEN, FAINT, REJECTED, UNDECIDED, dots, label

DIRECTIONS = {
    "forward": "The data decides this direction.",
    "backward": "The data favours the other direction.",
    "both": "The data does not decide the direction: all that is drawn assumes this one.",
    "neither": "No model fits in either direction: all that is drawn is doubtful.",
}


def figure(picture: SelectionPicture) -> Figure:
    model, drawing = picture.model, Figure(figsize=(10, 6.2))
    margins = {"left": 0.085, "right": 0.975, "top": 0.8, "bottom": 0.15, "wspace": 0.08}
    data, side = drawing.subplots(1, 2, width_ratios=[3, 1], sharey=True, gridspec_kw=margins)
    cause, effect = label(model["cause"], 18), label(model["outcome"], 18)
    found = f"selected on {effect}" if model["selected"] else "with no sign of selection"
    drawing.text(0.085, 0.93, f"{cause} → {effect}, {found}", size=16, weight="bold")
    drawing.text(0.085, 0.885, DIRECTIONS[picture.verdict], size=10.5, color=FAINT)
    legend = (
        "Only the bends of the selection function are known, not whether it rises or falls, and the mechanism only up "
        f"to a shift. {len(picture.points):,} of {picture.rows:,} rows."
    )
    drawing.text(0.085, 0.025, legend, size=8, color=FAINT)
    data.scatter(*picture.points.T, **dots(len(picture.points)))
    _draw_curves(data, model)
    _draw_selection(side, model)
    return drawing


def _draw_curves(axes: Axes, model: PairModel) -> None:
    axes.plot(model["naive"]["x"], model["naive"]["y"], "--", color=REJECTED, linewidth=2, label="naive regression")
    name = "corrected for selection" if model["selected"] else "fitted mechanism"
    axes.plot(model["curve"]["x"], model["curve"]["y"], color=CHOSEN, linewidth=2.4, label=name)
    axes.set(xlabel=label(model["cause"]), ylabel=label(model["outcome"]))
    axes.set_title("Mechanism", weight="bold", size=11.5)
    axes.legend(frameon=False)


def _draw_selection(axes: Axes, model: PairModel) -> None:
    outcomes, weights = model["selection"]["y"], model["selection"]["weight"]
    axes.fill_betweenx(outcomes, 0, weights, color=UNDECIDED, alpha=0.16 * model["selected"], linewidth=0)
    axes.plot(weights, outcomes, "-" if model["selected"] else ":", color=UNDECIDED, linewidth=2.2)
    axes.set(xlim=(0, 1.08), xticks=[0, 0.5, 1], xlabel="weight, up to exp(c·y)")
    axes.set_title("Selection" if model["selected"] else "Selection (within chance)", weight="bold", size=11.5)
    axes.tick_params(left=False)
