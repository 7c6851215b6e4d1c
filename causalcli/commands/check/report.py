"""The outcome of `check` on a terminal, and as rows."""

from collections.abc import Iterator

from causalcli.commands.check import GraphCheck
from causalcli.errors import counted
from causalcli.io.formats import View
from causalcli.io.formats.document import Json
from causalcli.io.formats.screen import Cell, Column, aligned, paragraph

COLUMNS = ("x", "y", "given", "strength", "p_value", "mend")


def lines(result: GraphCheck, view: View) -> Iterator[str]:
    tested = f"the {counted(result.implications, 'independence')} that the graph implies"
    if not result.implications:
        yield from paragraph("The graph implies nothing that can be tested.", view, "bold")
    elif result.fits:
        yield from paragraph(f"Not refuted: the data agrees with {tested}.", view, "bold green")
        yield from paragraph("Graphs with other arrows, or with fewer links, may fit as well.", view, "dim")
    else:
        found = result.violations
        yield from paragraph(f"Refuted: the data denies {len(found):,} of {tested}.", view, "bold red")
        yield ""
        columns = [
            Column("add", [Cell(each.x) for each in found], names=True),
            Column("", [Cell(each.mend) for each in found]),
            Column("", [Cell(each.y) for each in found], names=True),
            Column("strength", [Cell(f"{each.strength:.2f}") for each in found], right=True),
            Column("p-value", [Cell(f"{max(each.p_value, 1e-99):.1g}") for each in found], right=True),
            Column("dependent given", [Cell(", ".join(each.given) or "nothing", "dim") for each in found], names=True),
        ]
        yield from aligned(columns, view)
        yield ""
        yield from paragraph("Mend the first and check again, since one fault can break several.", view, "dim")


def rows(result: Json) -> list[Json]:
    return [found | {"given": "; ".join(found["given"]) or None} for found in result["violations"]]
