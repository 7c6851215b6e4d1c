"""Tiers that the names of the columns make plain. They are only proposed: no search reads meaning into a name."""

import re
from collections import defaultdict

from causalcli.prepare.roles import name_words
from causalcli.results import OTHERS, Tiers
from causalcli.table import Table

# These match a name's words, in lower case and joined by blanks.
_FIXED_AT_BIRTH = re.compile(
    r"(patient |respondent |subject )?(age( ?(yrs?|years|in years|months|group|grp|cat|category|band))?|sex|gender"
    r"|race( ?(grp|group|eth|ethnicity))?|ethnic(ity| group)?|birth ?year|year of birth|yob)"
)
_TRAIT = re.compile(r"(is )?(female|male|woman|black|white|nonwhite|asian|hisp(anic|an)?|latino|minority)")
"""Fixed at birth too, as a yes or no. As an amount, such a word is a share or a colour."""
_STAGE = re.compile(
    r"\b(?:(pre|before|baseline)|post(?! (?:code|office|id|count))|after|follow ?up)\b|^(?:(pre)|post)(?=test|score)"
)
_YEAR = re.compile(r"([a-z ]*[a-z]) ?((?:19|20)?\d\d)")
_PERCENTILES = {50, 75, 90, 95, 99}


def proposed_tiers(variables: Table) -> list[Tiers]:
    """Orders that each hold by themselves: what is fixed at birth, and each measure that was repeated."""
    words, summary = {name: name_words(name) for name in variables.names}, variables.summary
    first = tuple(
        name
        for name, span in zip(variables.names, summary.high - summary.low, strict=True)
        if _FIXED_AT_BIRTH.fullmatch(words[name]) or (_TRAIT.fullmatch(words[name]) and span == 1)
    )
    orders: list[Tiers] = [(first, (OTHERS,))] if 0 < len(first) < len(words) else []
    stages: dict[bool, list[str]] = {True: [], False: []}
    years: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for name in words:
        if stage := _STAGE.search(words[name]):
            stages[any(stage.groups())].append(name)
        elif dated := _YEAR.fullmatch(words[name]):
            years[dated[1]][int(dated[2])] = name
    if all(stages.values()):
        orders.append((tuple(stages[True]), tuple(stages[False])))
    for _, named in sorted(years.items()):
        # Items and genes are numbered too, but from low numbers up.
        are_short_years = 50 <= min(named) < max(named) < 100 and named.keys() - _PERCENTILES
        if len(named) > 1 and (min(named) >= 1900 or are_short_years):
            orders.append(tuple((named[year],) for year in sorted(named)))
    return orders
