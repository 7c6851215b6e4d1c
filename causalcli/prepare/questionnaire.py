"""From a survey's export to its items: which columns are questions, and how they correlate."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from causalcli.arrays import Floats, Indices
from causalcli.errors import InputError, Note, listed, require_rows
from causalcli.limits import QUESTIONNAIRE_ITEMS
from causalcli.methods.latent.factor_model import Items
from causalcli.methods.latent.ranks import polychoric, scored
from causalcli.prepare.prepared import Prepared, prepare
from causalcli.prepare.roles import few_values, mark_times, name_words, reasons_to_set_aside, unit_columns
from causalcli.prepare.screening import Screened, by_reason
from causalcli.stats.gram import SPARE_ROWS
from causalcli.table import Table, complete_rows_of

RARE = 1 / 3
"""The share of the usual number of answers below which an item would cost the others too much of their weight."""
TIED = 0.9
"""Given all else, a total goes this closely with each of its parts. An item can do so with one other at most."""
SHORTEST_LINE = 8
MOST_POINTS = 11
"""A column with more values is no rating."""

ELSEWHERE = "To find causes among the columns themselves, run `causalcli orient`."

# This matches a name's words, in lower case and joined by blanks.
_DEMOGRAPHIC = re.compile(
    r"(respondent |participant )?(age|gender|sex|race|ethnicity|educ(ation)?|income|country|region|language|religion"
    r"|marital|married|occupation|employment|hand|handedness|birth ?year|yob|zip|postcode)( (group|level|status|code))?"
    r"|progress|finished|status|duration( in seconds)?|(location )?(latitude|longitude)|consent|source|lastpage|seed"
)


def seldom_answered(table: Table) -> dict[str, str]:
    """Rare items, and then the fewest that must go for each pair of the rest to have been answered together."""
    present = table.summary.present
    if present.min() == table.rows:
        return {}
    rare = (present < RARE * np.median(present)) & [not column.requested for column in table.columns]
    found = {table.names[k]: "too few answers" for k in np.flatnonzero(rare)}
    seen = ((~np.isnan(batch)).astype(float) for batch in table.batches())
    apart = (sum(cells.T @ cells for cells in seen) < SPARE_ROWS) & np.outer(~rare, ~rare)
    while apart.any():
        worst = max(zip(apart.sum(axis=0), -present, table.names, range(len(apart)), strict=True))[-1]
        found[table.names[worst]] = "hardly ever answered together with some other items"
        apart[worst] = apart[:, worst] = False
    return found


def totals(table: Table) -> dict[str, str]:
    """Sums and means of other columns, rounded or not. Of a sum and its parts, the sum is the best predicted."""
    size = len(table.columns)
    moments = np.zeros((size + 1, size + 1))
    for batch in table.batches():
        complete = (complete_rows_of(batch) - table.summary.mean) / table.summary.sd
        complete = np.c_[complete, np.ones(len(complete))]
        moments += complete.T @ complete
    if (rows := moments[-1, -1]) < size + 3 * SPARE_ROWS:
        return {}
    covariance = moments[:-1, :-1] / rows - np.outer(moments[-1, :-1], moments[-1, :-1]) / rows**2
    precision = np.linalg.inv(covariance + 1e-7 * np.eye(size))
    found: dict[str, str] = {}
    left = np.flatnonzero(covariance.diagonal() > 1e-3)
    while True:
        own = precision.diagonal()[left]
        if not ((precision[np.ix_(left, left)] ** 2 > TIED**2 * np.outer(own, own)).sum(axis=0) > 2).any():
            return found
        total = max(left[own > 0.999 * own.max()], key=lambda k: table.names[k])
        found[table.names[total]] = "follows from other items"
        precision -= np.outer(precision[total], precision[total] / precision[total, total])
        left = left[left != total]


def without_straight_lines(table: Table, ratings: dict[int, Floats]) -> Table:
    """Without the rows that give one answer to everything, if they far outnumber those that do so but for one or two.

    Honest rows at the floor of a scale have many such neighbours.
    """
    columns = [k for k, values in ratings.items() if len(values) > 2]
    if len(columns) < SHORTEST_LINE:
        return table
    answers = sorted({answer for k in columns for answer in ratings[k].tolist()})
    counts = np.zeros((len(answers), 4), dtype=int)
    for batch in table.batches():
        counts += [np.bincount(others, minlength=4) for others in _departures(batch[:, columns], answers)]
    idle = counts[:, 0] > 2 + 3 * counts[:, 1:3].sum(axis=1)
    if not 0 < (count := int(counts[idle, 0].sum())) < table.rows / 2:
        return table
    kept = table.transformed(partial(_varied, columns, np.array(answers)[idle].tolist()), table.rows - count)
    text = f"Left out {count:,} rows that give the same answer to every rating."
    return kept.described(warnings=[Note("straight-lining", text, rows=count)])


def _departures(cells: Floats, answers: list[float]) -> Iterator[Indices]:
    """For each answer, how many other ones each row gives, up to 3. A row with few answers counts as varied."""
    given = (~np.isnan(cells)).sum(axis=1)
    for answer in answers:
        yield np.where(given < SHORTEST_LINE, 3, np.minimum(given - (cells == answer).sum(axis=1), 3))


def _varied(columns: list[int], answers: list[float], batch: Floats) -> Floats:
    varied: Floats = batch[np.all(list(_departures(batch[:, columns], answers)), axis=0)]
    return varied


@dataclass(frozen=True)
class Questionnaire:
    """Items are numbered in the order of their names, so that the order of the file's columns changes nothing."""

    prepared: Prepared
    items: Items
    answers: Table | None
    """The items as they were answered, if all are ratings."""
    aside: dict[str, str]
    """The columns that are no items, with the reason."""

    @property
    def names(self) -> list[str]:
        return self.prepared.names


def questionnaire_of(table: Table, wanted: Collection[str] | None = None, cluster: str | None = "") -> Questionnaire:
    """With `wanted`, those columns are the items, whatever they look like. `cluster` is the option."""
    if wanted is not None:
        units = unit_columns(table, reasons_to_set_aside(table)) if cluster is None else [cluster]
        table = table.only({*wanted, *units, *mark_times(table).names_of("time")}).requesting(wanted)
    # Before the screening, which would refuse a code for "no answer" in a column that is never used.
    unasked = (column.name for column in table.columns if not column.requested and column.name != cluster)
    aside = {name: "background, not a question" for name in unasked if _DEMOGRAPHIC.fullmatch(name_words(name))}
    screened = Screened.of(_without(table, aside), codes_as_categories=False, cluster=cluster)
    items = screened.variables if wanted is None else screened.variables.only(wanted)
    for unfit in (_no_items, seldom_answered, totals):
        aside |= unfit(items)
        _refuse_size(items := _without(items, aside))
    notes = [
        Note("no-items", f"Set aside as no items: {by_reason(aside)}. To choose the items, give --columns.", aside)
    ]
    # The items are prepared beside the columns that say which rows belong together.
    keys = {*screened.aside, *screened.table.names_of("time")}.difference(items.names)
    table = table.only({*items.names, *keys}).described(warnings=notes * bool(aside))
    ratings = {table.names.index(items.names[k]): values for k, values in rating_values(items).items()}
    _refuse_codes_off_the_scale(table, ratings)
    table = without_straight_lines(table, ratings)
    ratings = {k: values for k, values in rating_values(table).items() if k in ratings and len(values) > 1}
    scores, scales = scored(table, ratings, keys)
    prepared = prepare(scores.requesting(set(items.names).difference(reasons_to_set_aside(table))), cluster=cluster)
    gram = prepared.data.plain_gram if ratings else prepared.data.gram
    # By the item with the fewest answers, whose chance correlations would otherwise count as misfit.
    rows = float(gram.rows if gram.pair_rows is None else gram.pair_rows.mean(axis=0).min())
    _refuse_size(prepared.data.table, rows)
    correlation, _ = polychoric(gram.correlation, [scales.get(name) for name in prepared.names])
    aside |= {name: why.replace("redundant", "follows from other items") for name, why in prepared.aside.items()}
    answers = table.named(prepared.names) if scales.keys() >= set(prepared.names) else None
    return Questionnaire(prepared, Items(correlation, rows, 2 * len(ratings) > len(items.names)), answers, aside)


def rating_values(table: Table) -> dict[int, Floats]:
    """The sorted values of each column that has few, in whatever units."""
    ordered = (k for k, column in enumerate(table.columns) if column.kind != "category" or len(column.levels) == 2)
    return few_values(table, ordered, MOST_POINTS)


def stem(name: str) -> str:
    """A name without its item number and what marks it as reversed: E1, E_2, E10r and E[SQ001] all give E."""
    if grid := re.fullmatch(r"(.*?\S)\s*\[.*\]", name):
        return grid[1]
    return re.sub(r"[\W_]*\d+[\W_]*(?i:r|rev|reversed|[a-z])?[\W_]*$", "", name)


def _without(table: Table, names: Collection[str]) -> Table:
    kept = table.without(names)
    if names and len(kept.columns) < 3:
        raise InputError(
            f"Fewer than three items are left after setting aside {listed(sorted(names))}. Name the items with "
            f"--columns, and give worded answers their order with --levels 'disagree<neutral<agree'. {ELSEWHERE}"
        )
    return kept


def _no_items(table: Table) -> dict[str, str]:
    """Unordered answers; and where most columns are ratings, any other number that is not one of a set of its kind."""
    ratings = rating_values(table)
    worded = [c for c in table.columns if c.unordered]
    _refuse_worded_items([c.name for c in worded if c.requested])
    answers = Counter(level for column in worded for level in column.levels)
    alike = [c.name for c in worded if not c.declared and sum(answers[level] > 2 for level in c.levels) > 2]
    _refuse_worded_items(alike if len(alike) > 2 else [])
    aside = {column.name: "categories without an order" for column in worded}
    others = [c for k, c in enumerate(table.columns) if k not in ratings and c.name not in aside]
    # Such as the seconds spent on E1, in E1_time.
    rated = {table.names[k] for k in ratings}
    about = {c.name for c in others if re.sub(r"(?<=\d)\D+$", "", c.name) in rated}
    if len(ratings) >= 0.6 * (len(ratings) + len(others) - len(about)):
        stems = Counter(stem(column.name) for column in others)
        about |= {column.name for column in others if stems[stem(column.name)] < 2}
    return aside | {c.name: "not on a rating scale" for c in others if c.name in about and not c.requested}


def _refuse_worded_items(names: list[str]) -> None:
    if names:
        raise InputError(
            f"The answers in {listed(names, most=4)} are words whose order is not known. Give it with --levels, as in "
            "--levels 'disagree<neutral<agree'. Name words that are no answer with --missing, as in --missing Unsure, "
            "or leave these columns out with --exclude."
        )


def _refuse_codes_off_the_scale(table: Table, ratings: dict[int, Floats]) -> None:
    """Such as 9 among ratings of 1 to 5, which is too near for the screening of all tables to suspect."""
    numbers = {k: values for k, values in ratings.items() if not (table.columns[k].literal or table.columns[k].levels)}
    found: dict[float, list[str]] = {}
    for k, values in numbers.items():
        scale = max(np.split(values, np.flatnonzero(np.diff(values) != 1) + 1), key=len)
        for code in values.tolist() if len(scale) > 2 else ():
            step = scale[-1] + 1 if code > scale[-1] else scale[0] - 1
            suspect = (code in (7, 8, 9) and code > scale[-1]) or code < 0 <= scale[0]
            if suspect and not any(step in held for held in numbers.values()):
                found.setdefault(code, []).append(table.columns[k].name)
    if found:
        codes = ",".join(f"{code:g}" for code in sorted(found))
        raise InputError(
            f"{codes} lies off the scale of {listed(sorted(set().union(*found.values())), most=4)}, and looks like a "
            f"code for no answer. If it is, give --missing={codes}; if it is a real answer, give --missing ''."
        )


def _refuse_size(table: Table, rows: float | None = None) -> None:
    size, rows = len(table.columns), table.rows if rows is None else rows
    if size < 3:
        few = f"Factors need at least three items, and there are only {listed(table.names)}."
        raise InputError(" ".join([few, *table.warnings, ELSEWHERE]))
    if size > QUESTIONNAIRE_ITEMS:
        raise InputError(f"There are {size:,} items, and at most {QUESTIONNAIRE_ITEMS:,} can be chosen with --columns.")
    fix = "Only rows that answer both items of a pair count. Add rows, or choose fewer items with --columns."
    require_rows(int(rows), size + SPARE_ROWS, f"a model of {size} items", fix)
