"""`test`: whether two columns are independent given others or, with `--rank`, the rank between two lists."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats
from causalcli.commands.shared.structure import build_test
from causalcli.commands.test import IndependenceOptions
from causalcli.errors import InputError, Note, listed, refuse_unknown, require_rows
from causalcli.methods.latent.ranks import RankOutcome, polychoric, rank_outcome, scored
from causalcli.prepare.questionnaire import rating_values
from causalcli.prepare.roles import reasons_to_set_aside
from causalcli.prepare.screening import Screened, refuse_categories, without_unused_levels
from causalcli.results import Independence
from causalcli.spill import slices
from causalcli.stats.basis import normal_scores
from causalcli.stats.dataset import Dataset, sample_size
from causalcli.stats.gram import redundant
from causalcli.stats.time.autocorrelation import effective_fraction, effective_fraction_as_filed
from causalcli.table import Table, complete_rows_of

FEWEST_ROWS = 8
"""A test needs this many rows, and one more for each given column."""
REPETITIVE = 0.7
"""An effective sample fraction below this is pointed out."""

REASONS = {
    "chisq": "Every column is a category, so the test compares counts.",
    "kernel": "Numbers may be linked by curves or through their spread, which the kernel test allows for.",
    "fisherz": "Canonical correlations, with a null distribution that allows for skewed and heavy-tailed columns.",
    "rank": "Canonical correlations of the normal scores of each column's ranks.",
    "ratings": "Some columns are ratings, so the rank is rejected only if it fails both for the numbers as they are "
    "and for normal variables that were cut into these steps.",
}


def independence(table: Table, options: IndependenceOptions, rng: Generator) -> Independence:
    (x,), (y,), given = options.x, options.y, options.given
    names, whole = (x, y, *given), table
    table = _tested_columns(whole, names, codes_as_categories=options.test in ("auto", "chisq", "gsq"))
    fraction = _effective_fraction(whole, names, options)
    name, reason = options.test, None
    if name == "auto":
        name = "chisq" if all(column.kind == "category" for column in table.columns) else "kernel"
        reason = Note(name, REASONS[name])
    others = list(range(2, len(table.columns)))
    complete = sum(len(complete_rows_of(batch)) for batch in table.batches())
    _require_rows(table, complete)
    test = build_test(name, Dataset(table, fraction), rng)
    used = test.rows_used(0, 1, others)
    rows = table.rows if used is None else used
    statistics, p_values = test.run(np.array([[0, 1]]), np.array([others], dtype=np.intp))
    notes = [*_row_notes(table, complete, rows), *_time_notes(table, fraction, options)]
    if given and p_values[0] == 1 and (statistics[0] == 0 or used is not None):
        text = (
            f"Given {listed(given)}, too little variation may be left in {x!r} or {y!r} to show a link. "
            "Do not read the p-value of 1 as independence; give fewer columns, or more rows."
        )
        notes.append(Note("no-variation", text, (x, y)))
    chosen = {"test": name, "reason": reason, "time": options.time, "panel": options.panel}
    return Independence(
        command="test",
        rows=rows,
        settings={key: value for key, value in chosen.items() if value is not None},
        warnings=(*table.warnings, *notes),
        x=x,
        y=y,
        given=given,
        statistic=float(statistics[0]),
        p_value=float(p_values[0]),
    )


def _named(table: Table, names: tuple[str, ...]) -> Table:
    refuse_unknown(names, table.names)
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"{listed(repeated)} is named twice. X, Y and the columns of the options must all differ.")
    return table.named(names)


def _tested_columns(table: Table, names: tuple[str, ...], codes_as_categories: bool) -> Table:
    """These columns in this order, screened. One that a search would set aside is refused."""
    table = without_unused_levels(_named(table, names).requesting(names))
    _require_rows(table, table.rows)
    if reasons := reasons_to_set_aside(table):
        named = ", ".join(f"{name!r} ({reason})" for name, reason in reasons.items())
        fix = "Leave it out of --given" if reasons.keys().isdisjoint(names[:2]) else "Choose other columns"
        raise InputError(f"A test cannot use {named}. {fix}.")
    return Screened.of(table, (), codes_as_categories).variables


def _effective_fraction(table: Table, names: tuple[str, ...], options: IndependenceOptions) -> Floats | None:
    """The effective sample fraction of each pair of tested columns, if --time says how the rows follow one another."""
    if options.time is None:
        if options.panel is not None:
            raise InputError("--panel names the units of a series in time. Give --time too.")
        return None
    keys = (options.time,) if options.panel is None else (options.panel, options.time)
    timed = _named(table, (*names, *keys))
    if (time := timed.columns[-1]).problem or time.kind in ("category", "text"):
        raise InputError(time.problem or f"--time needs dates or numbers, and {time.name!r} holds text. Change it.")
    return effective_fraction(timed, len(keys), sample_size(len(names)))


def _time_notes(table: Table, fraction: Floats | None, options: IndependenceOptions) -> Iterator[Note]:
    if fraction is not None:
        text = (
            f"Rows close in {options.time!r} are strongly correlated, so the {table.rows:,} rows count as "
            f"{max(round(table.rows * fraction[0, 1]), 1):,} independent ones."
        )
        yield Note("autocorrelated", text, options.keys)
    elif options.time is None:
        # The file may as well be sorted by a common cause, so its order alone must not change the p-value.
        as_filed = effective_fraction_as_filed(next(table.batches())[: sample_size(2), :2])
        if as_filed is not None and as_filed[0, 1] < REPETITIVE:
            text = (
                f"Neighbouring rows of {listed(table.names[:2])} are much alike. If they follow one another in time, "
                "this p-value is too small: give --time COL, or run `causalcli granger`."
            )
            yield Note("autocorrelated-as-filed", text, table.names[:2])


def _require_rows(table: Table, complete: int) -> None:
    least, fix = FEWEST_ROWS + len(table.columns) - 2, "Add rows, or give fewer columns."
    require_rows(complete, least, f"a test of {listed(table.names)}", fix, "complete row")


def _row_notes(table: Table, complete: int, used: int) -> Iterator[Note]:
    if complete < table.rows:
        done = "left those rows out" if used < table.rows else "estimated the covariances from the cells present"
        incomplete = f"{table.rows - complete:,} of {table.rows:,} rows have a gap in {listed(table.has_missing)}"
        yield Note("missing", f"{incomplete}; the test {done}.", table.has_missing)
    if used < complete:
        yield Note("sampled", f"The test used a sample of {used:,} of the {complete:,} complete rows.")


def rank_test(table: Table, options: IndependenceOptions, rng: Generator) -> Independence:
    x, y, given = options.x, options.y, options.given
    for flag in options.asked(("time", "panel")):
        raise InputError(f"A single test cannot use {flag}. Leave it out.")
    if options.test not in ("auto", "fisherz", "rank"):
        raise InputError(f"--rank is about covariances, so it cannot use --test {options.test}. Leave that out.")
    # A column on both sides adds one to the rank, and is otherwise as good as given.
    shared = tuple(name for name in x if name in y)
    sides = [tuple(name for name in side if name not in shared) for side in (x, y)]
    rank = _checked_rank(options.rank or 0, min(len(x), len(y)), shared)
    table = _tested_columns(table, (*sides[0], *sides[1], *shared, *given), codes_as_categories=False)
    refuse_categories(table, "A rank test", "Choose other columns")
    table = table.described(replace(column, kind="number", levels=()) for column in table.columns)
    sizes = len(sides[0]), len(sides[1])
    # Cutting into steps attenuates a correlation, but leaves zero where it is.
    ratings = rating_values(table) if options.test == "auto" and (rank or shared or given) else {}
    if options.test == "rank":
        table = replace(table, batches=partial(slices, np.apply_along_axis(normal_scores, 0, table.values())))
    outcomes = [_outcome(Dataset(table), sizes, rank)]
    if ratings:
        scores, scales = scored(table, ratings)
        data = Dataset(scores)
        correlation, growth = polychoric(data.plain_gram.correlation, [scales.get(name) for name in table.names])
        inflation = max(float((growth[: sizes[0], sizes[0] : sum(sizes)] ** 2).mean()), 1)
        outcomes.append(_outcome(data, sizes, rank, correlation, inflation))
    outcome = max(outcomes, key=lambda outcome: outcome.p_value)
    test = "ratings" if ratings else options.test.replace("auto", "fisherz")
    text = f"There are gaps in {listed(table.has_missing)}; the test estimated the covariances from the cells present."
    notes = [Note("missing", text, table.has_missing)] if table.has_missing else []
    return Independence(
        command="test",
        rows=table.rows,
        settings={
            "test": test,
            "rank": rank + len(shared),
            "reason": Note(test, REASONS[test]),
            "degrees_of_freedom": outcome.df,
            "canonical_correlations": [1.0] * len(shared) + outcome.correlations.tolist(),
        },
        warnings=(*table.warnings, *notes),
        x=",".join(x),
        y=",".join(y),
        given=given,
        statistic=outcome.statistic,
        p_value=outcome.p_value,
    )


def _checked_rank(rank: int, shorter: int, shared: tuple[str, ...]) -> int:
    if not shorter:
        raise InputError("A rank test needs columns on both sides, as in: test DATA A,B C,D --rank 1.")
    if rank >= shorter:
        raise InputError(
            f"The rank cannot exceed {shorter}, the length of the shorter list, so --rank {rank} always holds. "
            "Give a lower rank, or longer lists."
        )
    if rank < len(shared):
        raise InputError(
            f"Both lists have {listed(shared)}, so the rank is at least {len(shared)}. Raise --rank, or use --given."
        )
    return rank - len(shared)


def _outcome(
    data: Dataset, sizes: tuple[int, int], rank: int, correlation: Floats | None = None, inflation: float = 1
) -> RankOutcome:
    """The covariance as it is, with outliers in: the null distribution allows for them."""
    table, gram = data.table, data.plain_gram
    sample = (data.sample - table.summary.mean) / table.summary.sd
    complete = complete_rows_of(sample)
    _require_rows(table, len(complete))
    for column, sources in redundant(sample, gram).items():
        raise InputError(
            f"{table.names[column]!r} follows exactly from {listed(table.names[k] for k in sources)}. Leave it out."
        )
    rows = float(gram.rows if gram.pair_rows is None else gram.pair_rows[: sizes[0], sizes[0] : sum(sizes)].mean())
    return rank_outcome(
        gram.correlation if correlation is None else correlation, rows / inflation, complete, sizes, rank
    )
