"""The checks of a table's columns: how each was read, what is missing, groups, items, outliers and nonlinearity."""

import csv
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from io import StringIO
from math import log

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats
from causalcli.commands.inspect.results import ColumnSummary, Finding
from causalcli.errors import InputError, joined, listed
from causalcli.methods.latent.assignment import Assignment, assign, fit_links
from causalcli.methods.latent.factor_model import Items
from causalcli.methods.structure.scored import is_curved
from causalcli.prepare.keys import Key
from causalcli.prepare.prepared import block_columns, without_redundant
from causalcli.prepare.questionnaire import Questionnaire, questionnaire_of, rating_values, stem
from causalcli.prepare.roles import name_words, naturally, reasons_to_set_aside
from causalcli.prepare.screening import missing_codes, screen, variables, without_unused_levels
from causalcli.stats.dataset import Dataset
from causalcli.table import Column, Table

_LEVELS_SHOWN = 4

GROUPED_COLUMNS, GROUPED_ROWS, MOST_TRIED = 30, 4000, 3

# This matches a name's words, in lower case and joined by blanks.
_GROUPING = re.compile(
    r"(.* )?(site|centre|center|clinic|hospital|school|lab|plant|batch|cohort|study|wave|session|experiment|domain"
    r"|environment|env|condition|context|regime|country|region)( (id|no|number|code|name))?"
)

FEWEST_ITEMS, MOST_ITEMS = 6, 200
ITEM_ROWS = 5000
SORTED_SHARE = 0.7
"""Of the items, that must measure one factor each before the factors are the better subject."""
SEARCH_SURCHARGE = 2
"""An edge was chosen among many, so it costs more than a parameter."""

MOST_COLUMNS, MOST_CELLS = 1000, 1_000_000
MOST_ROWS = 20_000
CURVE_COLUMNS, CURVE_ROWS = 40, 2000
"""To look for curves takes a search, so it gets less."""
FEW_ROWS = 100


@dataclass(frozen=True)
class Advice:
    command: str
    options: tuple[str, ...]
    why: str


@dataclass(frozen=True)
class Check:
    findings: tuple[Finding, ...] = ()
    advice: Advice | None = None


def finding(kind: str, columns: Iterable[str], message: str) -> Finding:
    return Finding(kind, tuple(sorted(columns)), message)


def some(names: Iterable[str]) -> str:
    """The first few for a message, with x2 before x10."""
    return listed(sorted(names, key=naturally), 5)


def option(flag: str, value: str) -> tuple[str, ...]:
    """A value that starts with a dash is tied to its flag, so that it cannot be read as one."""
    return (f"{flag}={value}",) if value.startswith("-") else (flag, value)


def list_option(flag: str, names: Iterable[str]) -> tuple[str, ...]:
    line = StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return option(flag, line.getvalue())


def command_line(command: str, words: Sequence[str]) -> str:
    data, *options = words
    return shlex.join(["causalcli", command, f"./{data}" if data.startswith("-") and data != "-" else data, *options])


def glimpse(table: Table, names: Iterable[str], rows: int) -> Table:
    """A sample of these columns, in this order, held in memory."""
    chosen = table.named(names)
    return Table.of(chosen.sample(rows), chosen.columns)


def with_codes_declared(table: Table) -> tuple[Table, list[Finding], tuple[str, ...]]:
    """The table as `--missing` would read it if given the codes that it seems to hold, and that option."""
    findings, declared = [], set[float]()
    while found := _codes(table):
        codes = sorted({round(code, 2) for some in found.values() for code in some})
        numbers = [k for k, column in enumerate(table.columns) if column.kind == "number"]
        before, table = table.summary.present, table.recoded(dict.fromkeys(numbers, partial(_without, codes)))
        others = [
            n for n, lost in zip(table.names, before - table.summary.present, strict=True) if lost and n not in found
        ]
        elsewhere = f" there and in {listed(others)}" if others else ""
        message = (
            f"{', '.join(f'{code:.10g}' for code in codes)} lies far outside the other values of "
            f"{listed(sorted(found))}, and was taken for a missing cell{elsewhere}. "
            "If it is a real value, give --missing '' instead."
        )
        findings.append(finding("missing-codes", found, message))
        declared.update(codes)
    spelt = [f"{code:.10g}" for code in sorted(declared)]
    return table, findings, list_option("--missing", spelt) if declared else ()


def _codes(table: Table) -> dict[str, list[float]]:
    """Among the columns that screening keeps, since an id may well be 9999."""
    if not missing_codes(table):
        return {}
    kept = screen(table.described(replace(column, literal=True) for column in table.columns), False)
    return missing_codes(kept.described(replace(column, literal=False) for column in kept.columns))


def _without(codes: list[float], cells: Floats) -> Floats:
    return np.where(np.isin(cells, np.append(codes, np.array(codes, np.float32))), np.nan, cells)


def readings(table: Table, screened: Table) -> tuple[tuple[ColumnSummary, ...], list[Finding]]:
    table = without_unused_levels(table)
    reasons = reasons_to_set_aside(table)
    described = {name: _reading(table, k) for k, name in enumerate(table.names) if name in reasons}
    described |= {name: _reading(screened, k) for k, name in enumerate(screened.names)}
    ordered = tuple(replace(described[name], set_aside=reasons.get(name)) for name in table.names if name in described)
    return ordered, list(_findings(table, screened, reasons))


def _reading(table: Table, position: int) -> ColumnSummary:
    column, summary = table.columns[position], table.summary
    ends = np.array([summary.low[position], summary.high[position]])
    return ColumnSummary(column.name, column.kind, int(table.rows - summary.present[position]), _values(column, ends))


def _values(column: Column, ends: Floats) -> str:
    if column.levels:
        return joined(column.levels, _LEVELS_SHOWN, " < " if column.kind == "ordinal" else ", ")
    if column.kind == "text" or np.isnan(ends).any():
        return ""
    key = Key(column, ends)
    spelt = (
        key.spelt(end) if key.is_dated else f"{end:.0f}" if 1e3 <= abs(end) < 1e9 else f"{end:.4g}" for end in ends
    )
    return " to ".join(dict.fromkeys(spelt))


def _findings(table: Table, screened: Table, reasons: dict[str, str]) -> Iterator[Finding]:
    for reason in sorted(set(reasons.values())):
        names = sorted(name for name in reasons if reasons[name] == reason)
        yield finding("set-aside", names, f"Searches set aside {listed(names)} ({reason}).")
    for note in screened.warnings[len(table.warnings) :]:
        if "--categorical" in note:
            yield finding("codes", (name for name in table.names_of("number") if repr(name) in note), note)
    if has_missing := screened.has_missing:
        lacking = screened.rows - screened.summary.present
        worst = min(range(len(lacking)), key=lambda k: (-lacking[k], screened.names[k]))
        name = repr(screened.names[worst])
        where = f"all in {name}" if len(has_missing) == 1 else f"most of all in {name} ({lacking[worst]:,})"
        share = f"{lacking.sum():,} of {screened.rows * len(lacking):,} cells"
        yield finding("gaps", has_missing, f"{share} are missing, {where}. Searches use the rows with gaps too.")


def check_groups(table: Table, screened: Table, rng: Generator) -> Check:
    """A category is a variable like any other, unless its name or the order of the file says that it made groups."""
    named = [name for name in table.names if _GROUPING.fullmatch(name_words(name))]
    times = [column.name for column in screened.columns if column.kind == "time" and not column.problem]
    for context in list(dict.fromkeys([*sorted(block_columns(screened)), *sorted(named), *sorted(times)]))[:MOST_TRIED]:
        others = sorted(set(screened.names).difference(screened.names_of("time"), [context]))[:GROUPED_COLUMNS]
        if not (
            differing := _differing(glimpse(table, [*others, context], GROUPED_ROWS), context, context in times, rng)
        ):
            continue
        kind, verb = ("drift", "drift with") if context in times else ("groups", "differ between the groups of")
        message = f"The level or spread of {some(differing)} seems to {verb} {context!r}."
        why = f"Pooling over {context!r} would link whatever changes with it. As a context, it tells directions."
        advice = Advice("orient", option("--context", context), why)
        return Check((finding(kind, [context, *differing], message),), advice)
    return Check()


def _differing(table: Table, context: str, in_time: bool, rng: Generator) -> list[str]:
    """None where the column cannot serve as a context."""
    from causalcli.prepare.context import Pooling, pool

    try:
        pooled = pool(table, Pooling(context=context), rng)
    except InputError:
        return []
    if not (in_time or pooled.context.has_domains):
        return []
    return [pooled.study.names[node] for node in range(pooled.size) if pooled.rows.fit(node, []).changes]


def check_items(table: Table, screened: Table, rng: Generator) -> Check:
    if not FEWEST_ITEMS <= len(screened.columns) <= MOST_ITEMS:
        return Check()
    table = glimpse(table, sorted(screened.names), ITEM_ROWS)
    try:
        survey = questionnaire_of(table)
    except InputError as refusal:
        alike = _on_one_scale(table)
        message = f"These look like the items of a questionnaire. {refusal}"
        return Check((finding("items", alike, message),) if len(alike) >= FEWEST_ITEMS else ())
    found = assign(survey.items, rng)
    if found is None or len(found.kept) < max(SORTED_SHARE * survey.items.size, FEWEST_ITEMS):
        return Check()
    if not _convincing(table, survey, found, rng):
        return Check()
    groups = [[survey.names[item] for item in cluster] for cluster in found.clusters]
    findings = tuple(finding("items", names, f"{some(names)} seem to measure one hidden factor.") for names in groups)
    # Two neighbours in a sparse graph can pass for a factor, and so can all that one strong cause drives.
    if sum(len(names) > 2 for names in groups) < 2:
        return Check(findings if len(groups) == 1 else ())
    why = f"The columns measure {len(groups)} hidden factors, and the causes lie among those, not among the items."
    return Check(findings, Advice("rank-factor", (), why))


def _convincing(table: Table, survey: Questionnaire, found: Assignment, rng: Generator) -> bool:
    """Any related columns have rough factors. These must be written like items, or fit better than links do."""
    kept = [survey.names[item] for item in found.kept.tolist()]
    if _in_numbered_runs(kept) >= SORTED_SHARE * len(kept):
        return True
    if 2 * len(kept) < len(table.columns):
        return False
    rated = set(kept).intersection(_on_one_scale(table))
    return len(rated) >= SORTED_SHARE * len(kept) or _beats_links(survey.items, found, rng)


def _in_numbered_runs(names: list[str]) -> int:
    """How many belong to one of several runs, such as E1, E2, E3 and N1, N2, N3."""
    runs = [count for count in Counter(map(stem, names)).values() if count > 1]
    return sum(runs) if len(runs) > 1 else 0


def _beats_links(items: Items, found: Assignment, rng: Generator) -> bool:
    """Whether the factors have a better BIC than a DAG among their items."""
    fit, price = found.fitted(items).fit, log(items.rows)
    links, edges = fit_links(items.select(found.kept), rng)
    surcharge = price * (SEARCH_SURCHARGE - 1) * edges
    return fit.chi_square - price * fit.df < links.chi_square - price * links.df + surcharge


def _on_one_scale(table: Table) -> list[str]:
    """The most columns that take the same three to eleven answers."""
    scales: dict[str, tuple[object, ...]] = {table.names[k]: tuple(v[:3]) for k, v in rating_values(table).items()}
    scales |= {column.name: column.levels for column in table.columns if column.levels}
    counts = Counter(scale for scale in scales.values() if 2 < len(scale) < 12)
    return [name for scale, _ in counts.most_common(1) for name in scales if scales[name] == scale]


def check_shapes(screened: Table, rng: Generator, with_links: bool) -> list[Finding]:
    """Links and noise are judged only if the rows are independent and alike."""
    usable = variables(screened)
    names = sorted(usable.names)[:MOST_COLUMNS]
    whole = Dataset(glimpse(usable, names, min(max(MOST_CELLS // len(names), 2 * len(names)), MOST_ROWS)))
    data, dependence = without_redundant(whole)
    found = [finding("dependent", set(names).difference(data.table.names), message) for message in dependence]
    found += _outliers(data)
    found += _links(data, rng) if with_links else ()
    if usable.rows < max(FEW_ROWS, 2 * len(usable.columns)):
        message = f"With {usable.rows:,} rows for {len(usable.columns):,} variables, only strong links will show."
        found.append(finding("few-rows", (), message))
    if data.table.rows < usable.rows or len(names) < len(usable.columns):
        message = f"Dependence and outliers were checked on {data.table.rows:,} rows of {len(names):,} columns."
        found.append(finding("sampled", (), message))
    return found


def _outliers(data: Dataset) -> Iterator[Finding]:
    if (fences := data.fences) is not None:
        counts = ((data.sample < fences[0]) | (data.sample > fences[1])).sum(axis=0)
        names = [data.table.names[k] for k in np.flatnonzero(counts).tolist()]
        yield finding(
            "outliers",
            names,
            f"{counts.sum():,} cell{'s lie' if counts.sum() > 1 else ' lies'} far from the rest of {some(names)}. "
            "The default search leaves such cells out or ranks them; an effect uses them, so correct any errors.",
        )


def _links(data: Dataset, rng: Generator) -> Iterator[Finding]:
    names = data.table.names
    if odd := [names[k] for k in np.flatnonzero(data.non_gaussian & data.continuous).tolist()]:
        message = f"Not Gaussian: {some(odd)}. The shape of the noise may tell directions that independence cannot."
        yield finding("non-gaussian", odd, message)
    small = Dataset(glimpse(data.table, _most_linked(data), CURVE_ROWS))
    if is_curved(small, rng):
        yield finding("curved", (), "Some links bend. The default search then fits curves; linear methods would err.")
    elif not odd and len(data.numbers) == data.size and data.continuous.all():
        message = "The columns look Gaussian and their links straight, so some directions may stay unknown."
        yield finding("linear-gaussian", (), message)


def _most_linked(data: Dataset) -> list[str]:
    """A few columns that depend on each other. A curve needs both of its ends among them to show."""
    if data.size <= CURVE_COLUMNS:
        return data.table.names
    first = data.straight.features[:, data.coding.layout.starts]
    ties = np.abs(np.corrcoef(np.nan_to_num(np.abs(first)) + 1e-9 * np.eye(*first.shape), rowvar=False))
    np.fill_diagonal(ties, 0)
    strongest = np.argsort(-ties.max(axis=1), kind="stable")
    chosen = dict.fromkeys(k for a in strongest.tolist() for k in (a, int(ties[a].argmax())))
    return sorted(data.table.names[k] for k in list(chosen)[:CURVE_COLUMNS])
