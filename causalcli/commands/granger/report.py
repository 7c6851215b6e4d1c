"""What the terminal says beside a lagged graph's edges."""

from collections.abc import Iterator

from causalcli.io.formats import View
from causalcli.io.formats.screen import cut_short, paragraph
from causalcli.results import Graph


def lines(graph: Graph, view: View) -> Iterator[str]:
    settings = graph.settings
    notes = [
        f"A lag is a step of {settings['step']}, by {settings['time']}." if "step" in settings else "A lag is one row."
    ]
    if "false_discovery_rate" in settings:
        notes.append(f"At most about {100 * settings['false_discovery_rate']:g}% of the links are due to chance.")
    elif "empirical_null" in settings:
        notes.append("The links are those that stand out from the other pairs.")
    elif "alpha" in settings:
        notes.append(f"Each test has level {settings['alpha']:g}, with no allowance for their number.")
    if changes := [f"{e.source} on {e.target}" for e in graph.edges if "on_change" in e.extra and e.source != e.target]:
        notes.append(f"It is the change that acts, not the level, of {cut_short(changes, view.limit)}.")
    if any(node.extra.get("changing") for node in graph.nodes):
        notes.append(f"To follow the changes, run `causalcli changes` with --lags {settings['lags']}.")
    yield from paragraph(" ".join(notes), view, "dim")
