"""The origins of an incident on a terminal, and as rows."""

from collections.abc import Iterator

from causalcli.commands.root_cause import LEVEL, Origin, RootCause
from causalcli.errors import counted
from causalcli.io.formats import View
from causalcli.io.formats.document import Json
from causalcli.io.formats.screen import Cell, Column, aligned, paragraph

COLUMNS = ("variable", "score", "p_value", "change", "normal", "incident", "since", "parents", "path")
_SHOWN = 8
_FIGURES = {
    "level": "mean",
    "inherited": "follows its causes: mean",
    "category": "share off its usual value",
    "stuck": "stuck:",
    "spread": "standard deviation",
    "relation": "strays from its causes: by",
}


def in_words(origin: Origin) -> str:
    if origin.normal is None or origin.incident is None:
        return origin.change
    digits = next((k for k in range(3, 10) if f"{origin.normal:.{k - 1}g}" != f"{origin.incident:.{k - 1}g}"), 3)
    return f"{_FIGURES[origin.change]} {origin.normal:.{digits}g} -> {origin.incident:.{digits}g}"


def lines(result: RootCause, view: View) -> Iterator[str]:
    against = f"{counted(result.rows or 0, 'row')} against {result.baseline_rows:,} normal ones"
    if not (result.changed and result.ranking):
        yield from paragraph(f"Nothing clearly changed, in {against}.", view, "bold")
        return
    yield from paragraph(f"Likeliest origin: {result.ranking[0].variable}, from {against}", view, "bold")
    yield ""
    # Down to the last that is clearly abnormal, or that comes near the first.
    shown = result.ranking[:_SHOWN]
    shown = shown[: max(k + 1 for k, it in enumerate(shown) if it.p_value < LEVEL or it.score >= shown[0].score / 2)]
    columns = [
        Column("variable", [Cell(each.variable, "" if each.p_value < LEVEL else "dim") for each in shown], names=True),
        Column("score", [Cell(f"{each.score:.2f}") for each in shown], right=True),
        Column("p-value", [Cell(f"{max(each.p_value, 1e-99):.1g}") for each in shown], right=True),
        Column("change", [Cell(in_words(each)) for each in shown]),
        Column("since", [Cell(each.since, "dim") for each in shown]),
    ]
    yield from aligned(columns, view)
    if path := result.ranking[0].path:
        yield ""
        yield from paragraph("Path to the symptom: " + " -> ".join(path), view)


def rows(result: Json) -> list[Json]:
    lists = ("parents", "path")
    return [origin | {key: "; ".join(origin.get(key, ())) or None for key in lists} for origin in result["ranking"]]
