"""Plots. A picture record in a command's `results` is drawn by `figure` in the module `plot` beside it."""

import warnings
from importlib import import_module
from importlib.util import find_spec
from io import BytesIO

from causalcli.errors import InputError, install_command
from causalcli.io.style import STYLE

PLOT_FORMATS: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
"""Each format, with the metadata to leave out so that the same picture gives the same bytes."""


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
