"""Plots and their look. A picture record in a command's `results` is drawn by `figure` in the `plot` beside it."""

import warnings
from importlib import import_module
from importlib.util import find_spec
from io import BytesIO
from typing import Any

from causalcli.errors import InputError, install_command

PLOT_FORMATS: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
"""Each format, with the metadata to leave out so that the same picture gives the same bytes."""
INK, FAINT, CHOSEN, REJECTED, UNDECIDED = "#1f2933", "#616e7c", "#0b7a75", "#b8562f", "#4b64a8"
RULE = "#cbd2d9"
LONGEST_NAME = 28
STYLE: dict[Any, Any] = {
    "font.size": 10,
    "text.parse_math": False,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": RULE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "xtick.color": FAINT,
    "ytick.color": FAINT,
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
        raise InputError(f"Plots need the plot extra. To install it, run: {install_command('matplotlib')}")


def draw(picture: object, format: str) -> bytes:
    """The picture as a png, svg or pdf file."""
    check_plot(format)
    from matplotlib import style

    drawing = import_module("..plot", type(picture).__module__)
    file = BytesIO()
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        drawing.figure(picture).savefig(file, format=format, dpi=150, metadata=PLOT_FORMATS[format])
    return file.getvalue()


def dots(count: int) -> dict[str, Any]:
    """The more points, the smaller and fainter each."""
    crowding = max(count, 150) ** 0.5
    return {"s": 260 / crowding, "alpha": min(0.2 + 6 / crowding, 0.7), "color": FAINT, "linewidths": 0}


def label(name: str, longest: int = LONGEST_NAME) -> str:
    """One line, without the control characters that SVG forbids."""
    line = "".join(letter if letter.isprintable() else " " for letter in name)
    return line if len(line) <= longest else line[: longest - 1] + "…"
