"""Under the edges among factors: what measures each, how well, and what is not known of selection."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, cast

from causalcli.io.formats import View
from causalcli.io.formats.screen import Cell, Column, aligned, listing, more, paragraph
from causalcli.results import Graph, Node

if TYPE_CHECKING:
    from causalcli.commands.rank_factor.pipeline import FitIndices, QuestionnaireModel

CLOSE_FIT = 0.05


def lines(graph: Graph, view: View) -> Iterator[str]:
    model = cast("QuestionnaireModel", graph.model)
    factors = [node for node in graph.nodes if "loadings" in node.extra]
    yield from _factors(shown := factors[: view.limit], view)
    yield from more(len(factors), len(shown), view)
    yield ""
    yield from _fit(model["fit"], view)
    yield from listing("Unassigned", [f"{name} ({why})" for name, why in model["unassigned"].items()], view)
    others = "the other factors" if any(node.extra["selected"] for node in factors) else "any factor"
    yield from paragraph(f"Whether the sample was selected on {others} is unknown.", view, "dim")


def _factors(factors: list[Node], view: View) -> Iterator[str]:
    """A factor's items run on over as many lines as they need."""
    room = view.width - max(len("factor"), *(len(node.id) for node in factors)) - len("  reliability") - 4
    rows = [
        (node.id, f"{node.extra['reliability']:.2f}", line) if not k else ("", "", line)
        for node in factors
        for k, line in enumerate(_wrapped(node.extra["loadings"], room))
    ]
    names, reliabilities, items = ([Cell(text) for text in column] for column in zip(*rows, strict=True))
    columns = [
        Column("factor", [cell._replace(style="bold") for cell in names], names=True),
        Column("reliability", reliabilities, right=True),
        Column("items and their loadings", items),
    ]
    yield from aligned(columns, view)


def _wrapped(loadings: Mapping[str, float], room: int) -> Iterator[str]:
    longest = max(map(len, loadings))
    entries = [f"{item:<{longest}} {loading:+.2f}" for item, loading in loadings.items()]
    each = max((room + 3) // (len(entries[0]) + 3), 1)
    return ("   ".join(entries[start : start + each]) for start in range(0, len(entries), each))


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
