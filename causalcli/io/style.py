"""The look that all plots share."""

from typing import Any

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


def dots(count: int) -> dict[str, Any]:
    """The more points, the smaller and fainter each."""
    crowding = max(count, 150) ** 0.5
    return {"s": 260 / crowding, "alpha": min(0.2 + 6 / crowding, 0.7), "color": FAINT, "linewidths": 0}


def label(name: str, longest: int = LONGEST_NAME) -> str:
    """One line, without the control characters that SVG forbids."""
    line = "".join(letter if letter.isprintable() else " " for letter in name)
    return line if len(line) <= longest else line[: longest - 1] + "…"
