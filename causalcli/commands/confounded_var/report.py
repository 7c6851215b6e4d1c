"""What `confounded-var` shows under its edges."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from causalcli.commands.subsample.report import alternatives, fits, matrix
from causalcli.io.formats import View
from causalcli.io.formats.screen import paragraph
from causalcli.results import Graph

if TYPE_CHECKING:
    from causalcli.commands.confounded_var.pipeline import ConfoundedModel


def lines(graph: Graph, view: View) -> Iterator[str]:
    model = cast("ConfoundedModel", graph.model)
    yield from matrix("Naive VAR", graph, model["naive"], view)
    yield ""
    yield from matrix("Corrected", graph, model["transition"] or [], view, model["errors"])
    verdicts = (
        ("Spurious in the naive VAR", model["spurious"], "yellow"),
        ("In the naive VAR, but neither confirmed nor ruled out", model["unconfirmed"], ""),
        ("Missed by the naive VAR", model["missed"], ""),
    )
    if any(links for _, links, _ in verdicts):
        yield ""
    for title, links, style in verdicts:
        if spelt := ", ".join(f"{link['source']} -> {link['target']}" for link in links):
            yield from paragraph(f"{title}: {spelt}", view, style)
    yield from alternatives(graph, view)
    yield ""
    yield from fits(model["fits"], {"hidden": model["hidden"], "lags": model["lags"]}, view)
