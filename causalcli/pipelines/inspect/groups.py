"""Whether the table pools groups, or times, that differ."""

import re

from numpy.random import Generator

from causalcli.errors import InputError
from causalcli.pipelines.inspect.advice import Advice, Check, finding, glimpse, option, some
from causalcli.pipelines.steps.context.blocks import block_columns
from causalcli.pipelines.steps.screening.roles import name_words
from causalcli.settings import Settings
from causalcli.table import Table

GROUPED_COLUMNS, GROUPED_ROWS, MOST_TRIED = 30, 4000, 3

# This matches a name's words, in lower case and joined by blanks.
_GROUPING = re.compile(
    r"(.* )?(site|centre|center|clinic|hospital|school|lab|plant|batch|cohort|study|wave|session|experiment|domain"
    r"|environment|env|condition|context|regime|country|region)( (id|no|number|code|name))?"
)


def check_groups(table: Table, screened: Table, rng: Generator) -> Check:
    """A category is a variable like any other, unless its name or the order of the file says that it made groups."""
    named = [name for name in table.names if _GROUPING.fullmatch(name_words(name))]
    times = [column.name for column in screened.columns if column.kind == "time" and not column.problem]
    for context in list(dict.fromkeys([*sorted(block_columns(screened)), *sorted(named), *sorted(times)]))[:MOST_TRIED]:
        others = sorted(set(screened.names).difference(screened.names_of("time"), [context]))[:GROUPED_COLUMNS]
        if not (differing := _differing(glimpse(table, [*others, context], GROUPED_ROWS), context, context in times, rng)):
            continue
        kind, verb = ("drift", "drift with") if context in times else ("groups", "differ between the groups of")
        message = f"The level or spread of {some(differing)} seems to {verb} {context!r}."
        why = f"Pooling over {context!r} would link whatever changes with it. As a context, it tells directions."
        advice = Advice("orient", option("--context", context), why)
        return Check((finding(kind, [context, *differing], message),), advice)
    return Check()


def _differing(table: Table, context: str, in_time: bool, rng: Generator) -> list[str]:
    """None where the column cannot serve as a context."""
    from causalcli.pipelines.steps.context.pooled import pool

    try:
        pooled = pool(table, Settings(context=context), rng)
    except InputError:
        return []
    if not (in_time or pooled.context.has_domains):
        return []
    return [pooled.study.names[node] for node in range(pooled.size) if pooled.rows.fit(node, []).changes]
