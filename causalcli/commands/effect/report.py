"""An effect on a terminal, and as rows."""

from collections.abc import Iterator, Sequence

from causalcli.commands.effect.results import Case, Effect, Interval, Point
from causalcli.errors import counted, joined
from causalcli.io.formats import View
from causalcli.io.formats.document import Json
from causalcli.io.formats.screen import Cell, Column, aligned, cut_short, more, paragraph
from causalcli.io.formats.text import figure

COLUMNS = ("cause", "outcome", "identifiable", "assuming", "at", "estimate", "low", "high", "adjustment")
_BAR_WIDTH = 16


def lines(effect: Effect, view: View) -> Iterator[str]:
    style = "bold" if effect.identifiable else "bold yellow"
    yield from paragraph(f"Effect of {effect.cause} on {effect.outcome}: {_verdict(effect)}", view, style)
    if effect.identifiable and effect.interval != (0, 0):
        # The sum of a lasting response says little, so the headline has left it out.
        total = "" if effect.settings.get("fades", True) else f"In all, {_with_interval(effect)}. "
        yield from paragraph(total + effect.meaning, view)
    for sentence in (effect.why, *_findings(effect)):
        yield from paragraph(sentence, view)
    for note in _notes(effect):
        yield from paragraph(note, view, "dim")
    tables = (effect.levels or effect.curve, effect.chances, effect.response)
    for heading, points in zip((effect.cause, effect.outcome, "step"), tables, strict=True):
        if points:
            yield from _table(_point_columns(heading, points[: view.limit]), len(points), view)
    if effect.cases:
        yield from _table(_case_columns(effect.cases[: view.limit]), len(effect.cases), view)
        yield ""
        yield from paragraph(effect.meaning + " Other values are possible too." * (not effect.exhaustive), view, "dim")


def _table(columns: Sequence[Column], total: int, view: View) -> list[str]:
    return ["", *aligned(columns, view), *more(total, len(columns[0].cells), view)]


def _verdict(effect: Effect) -> str:
    if effect.estimate is None or effect.interval is None:
        source = "this graph" if "graph" in effect.settings else "the data alone"
        if not effect.exhaustive or len(effect.possible) < 2:
            return f"cannot be told from {source}"
        low, high = _value(effect.possible[0]), _value(effect.possible[-1])
        return f"cannot be told from {source}, which allows {low} {'or' if len(effect.possible) == 2 else 'to'} {high}"
    if effect.interval == (0, 0):
        return "none in this graph" if "graph" in effect.settings else "none"
    rows = counted(effect.rows or 0, "row")
    if effect.response and not effect.settings.get("fades", True):
        return f"still {_with_interval(effect.response[-1])} after {effect.response[-1].at} steps, from {rows}"
    return f"{_with_interval(effect)}, from {rows}"


def _with_interval(item: Point | Case) -> str:
    return f"{figure(item.estimate or 0)} (95% interval {_range(item.interval or (0, 0))})"


def _value(estimate: float | None) -> str:
    return "any" if estimate is None else figure(estimate) if estimate else "0"


def _findings(effect: Effect) -> Iterator[str]:
    if ratio := effect.risk_ratio:
        yield f"The risk ratio is {_with_interval(ratio)}."
    if (overlap := effect.overlap) and overlap.propensity[0] < overlap.propensity[1]:
        worth = joined([f"{rows:,} for {level}" for level, rows in overlap.effective_rows.items()], 4)
        chance = f"the chance of {list(overlap.effective_rows)[1]} runs from {_range(overlap.propensity)}"
        yield f"Overlap: {chance}, and the weighted rows are worth {worth}."
    if (found := effect.sensitivity) and getattr(effect.why, "code", "") != "randomized":
        text = f"To erase the effect, a hidden confounder must explain {found.robustness_value:.1%} of the remaining "
        text += "variance of both cause and outcome"
        if found.benchmark:
            text += f"; the strongest measured one, {found.benchmark}, explains {found.with_cause:.1%} and "
            text += f"{found.with_outcome:.1%}, which would {'' if found.erases else 'not '}be enough"
        yield text + "."


def _notes(effect: Effect) -> Iterator[str]:
    settings = effect.settings
    if settings.get("varies"):
        yield "The effect varies with the adjusted columns, and is averaged over the rows."
    if column := settings.get("clustered_by"):
        yield f"The interval allows for rows that share, or are close in, {column}."
    if "reason" in settings:
        yield settings["reason"]
    elif outside := settings.get("not_in_graph"):
        yield f"Not in the graph, so taken to confound nothing: {cut_short(outside, 5)}."


def _point_columns(heading: str, points: Sequence[Point]) -> list[Column]:
    step = max(abs(point.estimate) for point in points) / _BAR_WIDTH or 1
    places = [figure(point.at) if isinstance(point.at, float) else str(point.at) for point in points]
    bars = [Cell("━" * round(abs(p.estimate) / step), "blue" if p.estimate > 0 else "red") for p in points]
    first = Column(heading, list(map(Cell, places)), right=not isinstance(points[0].at, str))
    return [first, *_figure_columns(points), Column("", bars, spare=True)]


def _case_columns(cases: Sequence[Case]) -> list[Column]:
    return [
        Column("if", [Cell(", ".join(case.assuming or ())) for case in cases]),
        *_figure_columns(cases),
        Column("adjusted for", [Cell(joined(case.adjustment or (), 4)) for case in cases], spare=True),
    ]


def _figure_columns(items: Sequence[Point | Case]) -> list[Column]:
    ranges = ["" if item.interval is None or item.interval == (0, 0) else _range(item.interval) for item in items]
    return [
        Column("effect", [Cell(_value(item.estimate)) for item in items], right=True),
        Column("95% interval", [Cell(text, "dim") for text in ranges], right=True),
    ]


def _range(interval: Interval) -> str:
    return " to ".join(map(figure, interval))


def rows(effect: Json) -> list[Json]:
    """For each case, a row for its estimate, and then one for each level, point of the curve, step or chance."""
    asked = {key: effect[key] for key in COLUMNS[:3]}
    found = []
    for case in effect["cases"] or [effect]:
        about = asked | {key: "; ".join(case.get(key) or ()) or None for key in ("assuming", "adjustment")}
        points = (case, *case.get("levels", ()), *case.get("curve", ()), *case.get("response", ()))
        found += [about | _figures(point) | {"at": point.get("at")} for point in points]
        if ratio := case.get("risk_ratio"):
            found.append(about | _figures(ratio) | {"at": "risk ratio"})
        chances = case.get("chances", ())
        found += [about | _figures(point) | {"outcome": f"{asked['outcome']} = {point['at']}"} for point in chances]
    return found


def _figures(point: Json) -> Json:
    low, high = point.get("interval") or (None, None)
    return {"estimate": point.get("estimate"), "low": low, "high": high}
