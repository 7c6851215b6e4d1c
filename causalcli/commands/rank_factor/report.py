"""Under the edges among factors: what measures each, how well, and what is not known of selection."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from causalcli.io.formats import View
from causalcli.io.formats.screen import listing, more, paragraph
from causalcli.results import Graph

if TYPE_CHECKING:
    from causalcli.commands.rank_factor.pipeline import FitIndices, QuestionnaireModel

CLOSE_FIT = 0.05


def lines(graph: Graph, view: View) -> Iterator[str]:
    model = cast("QuestionnaireModel", graph.model)
    factors = [node for node in graph.nodes if "loadings" in node.extra]
    for node in (shown := factors[: view.limit]):
        loadings = ", ".join(f"{item} {loading:+.2f}" for item, loading in node.extra["loadings"].items())
        yield from paragraph(f"{node.id} (reliability {node.extra['reliability']:.2f}): {loadings}", view, indent="  ")
    yield from more(len(factors), len(shown), view)
    yield ""
    yield from _fit(model["fit"], view)
    yield from listing("Unassigned", [f"{name} ({why})" for name, why in model["unassigned"].items()], view)
    others = "the other factors" if any(node.extra["selected"] for node in factors) else "any factor"
    yield from paragraph(f"Whether the sample was selected on {others} is unknown.", view, "dim")


def _fit(fit: "FitIndices", view: View) -> list[str]:
    if not fit["degrees_of_freedom"]:
        return paragraph("With so few items, the model's fit cannot be tested.", view)
    verdict = "does not fit" if fit["misfits"] else "fits" if fit["rmsea"] < CLOSE_FIT else "is not ruled out"
    return paragraph(
        f"One factor for each item {verdict}: chi-square {fit['chi_square']:,.0f} on {fit['degrees_of_freedom']:,} "
        f"degrees of freedom, RMSEA {fit['rmsea']:.3f}, CFI {fit['cfi']:.2f}, SRMR {fit['srmr']:.3f}.",
        view,
        "yellow" if fit["misfits"] else "",
    )
