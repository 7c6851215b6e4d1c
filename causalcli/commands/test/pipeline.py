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
from causalcli.prepare.row_order import dependence_of
from causalcli.prepare.screening import Screened, refuse_categories, without_unused_levels
from causalcli.results import Independence
from causalcli.spill import slices
from causalcli.stats.basis import normal_scores
from causalcli.stats.dataset import Dataset
from causalcli.stats.gram import redundant
from causalcli.table import Table, complete_rows_of

FEWEST_ROWS = 8
"""A test needs this many rows, and one more for each given column."""

REASONS = {
    "chisq": "Every column is a category, so the test compares counts.",
    "kernel": "Numbers may be linked by curves or through their spread, which the kernel test allows for.",
    "mixed": "Rows depend on one another, which the test of added effects allows for without giving up rows.",
    "fisherz": "Canonical correlations, with a null distribution that allows for skewed and heavy-tailed columns.",
    "rank": "Canonical correlations of the normal scores of each column's ranks.",
    "ratings": "Some columns are ratings, so the rank is rejected only if it fails both for the numbers as they are "
    "and for normal variables that were cut into these steps.",
}


def independence(table: Table, options: IndependenceOptions, rng: Generator) -> Independence:
    (x,), (y,), given = options.x, options.y, options.given
    data = _tested(table, (x, y, *given), options, codes_as_categories=options.test in ("auto", "chisq", "gsq"))
    table, name, reason = data.table, options.test, None
    if name == "auto":
        name = "mixed" if data.dependence else "kernel" if data.numbers else "chisq"
        reason = Note(name, REASONS[name])
    others = list(range(2, len(table.columns)))
    complete = sum(len(complete_rows_of(batch)) for batch in table.batches())
    _require_rows(table, complete)
    test = build_test(name, data, rng)
    used = test.rows_used(0, 1, others)
    rows = table.rows if used is None else used
    statistics, p_values = test.run(np.array([[0, 1]]), np.array([others], dtype=np.intp))
    notes = list(_row_notes(table, complete, rows))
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


def _tested(table: Table, names: tuple[str, ...], options: IndependenceOptions, codes_as_categories: bool) -> Dataset:
    """These columns in this order, and how their rows depend. A column that a search would set aside is refused."""
    refuse_unknown(names, table.names)
    if repeated := [name for name, times in Counter((*names, *set(options.keys))).items() if times > 1]:
        raise InputError(f"{listed(repeated)} is named twice. X, Y and the columns of the options must all differ.")
    _refuse_unusable(without_unused_levels(table.named(names).requesting(names)))
    keys = _time_keys(table, options)
    screened = Screened.of_requested(table.requesting({*names, *keys}), keys, codes_as_categories, options.cluster)
    own = Screened(table=screened.table.named(names)).variables
    dependence, notes = dependence_of(screened, own, options.cluster != "", keys)
    return Dataset(own.described(warnings=notes), dependence)


def _refuse_unusable(table: Table) -> None:
    _require_rows(table, table.rows)
    if reasons := reasons_to_set_aside(table):
        named = ", ".join(f"{name!r} ({reason})" for name, reason in reasons.items())
        fix = "Leave it out of --given" if reasons.keys().isdisjoint(table.names[:2]) else "Choose other columns"
        raise InputError(f"A test cannot use {named}. {fix}.")


def _time_keys(table: Table, options: IndependenceOptions) -> list[str]:
    if options.time is None:
        if options.panel is not None:
            raise InputError("--panel names the units of a series in time. Give --time too.")
        return []
    if (time := table.named([options.time]).columns[0]).problem or time.kind in ("category", "text"):
        raise InputError(time.problem or f"--time needs dates or numbers, and {time.name!r} holds text. Change it.")
    return [*filter(None, [options.panel]), options.time]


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
    if options.test not in ("auto", "fisherz", "rank"):
        raise InputError(f"--rank is about covariances, so it cannot use --test {options.test}. Leave that out.")
    # A column on both sides adds one to the rank, and is otherwise as good as given.
    shared = tuple(name for name in x if name in y)
    sides = [tuple(name for name in side if name not in shared) for side in (x, y)]
    rank = _checked_rank(options.rank or 0, min(len(x), len(y)), shared)
    tested = _tested(table, (*sides[0], *sides[1], *shared, *given), options, codes_as_categories=False)
    table = tested.table
    refuse_categories(table, "A rank test", "Choose other columns")
    table = table.described(replace(column, kind="number", levels=()) for column in table.columns)
    sizes = len(sides[0]), len(sides[1])
    # Cutting into steps attenuates a correlation, but leaves zero where it is.
    ratings = rating_values(table) if options.test == "auto" and (rank or shared or given) else {}
    if options.test == "rank":
        table = replace(table, batches=partial(slices, np.apply_along_axis(normal_scores, 0, table.values())))
    outcomes = [_outcome(Dataset(table, tested.dependence), sizes, rank)]
    if ratings:
        scores, scales = scored(table, ratings)
        data = Dataset(scores, tested.dependence)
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
