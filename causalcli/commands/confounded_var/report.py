"""What `confounded-var` shows under its edges."""

from collections.abc import Iterator

from causalcli.commands.shared.report import alternatives, fits, matrix
from causalcli.io.formats import View
from causalcli.io.formats.screen import paragraph
from causalcli.results import Graph

_VERDICTS = {
    "spurious": "Spurious in the naive VAR",
    "unconfirmed": "In the naive VAR, but neither confirmed nor ruled out",
    "missed": "Missed by the naive VAR",
}


def lines(graph: Graph, view: View) -> Iterator[str]:
    model = graph.model
    yield from matrix("Naive VAR", graph, model["naive"], view)
    yield ""
    yield from matrix("Corrected", graph, model["transition"], view, model["errors"])
    if any(model[key] for key in _VERDICTS):
        yield ""
    for key, title in _VERDICTS.items():
        if links := ", ".join(f"{link['source']} -> {link['target']}" for link in model[key]):
            yield from paragraph(f"{title}: {links}", view, "yellow" if key == "spurious" else "")
    yield from alternatives(graph, view)
    yield ""
    yield from fits(model["fits"], {"hidden": model["hidden"], "lags": model["lags"]}, view)
