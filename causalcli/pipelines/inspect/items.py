"""Whether the columns are items that measure a few hidden factors."""

from collections import Counter
from math import log

from numpy.random import Generator

from causalcli.errors import InputError
from causalcli.methods.latent.assignment import Assignment, assign
from causalcli.methods.latent.direct_links import fit_links
from causalcli.methods.latent.factor_model import Items
from causalcli.pipelines.inspect.advice import Advice, Check, finding, glimpse, some
from causalcli.pipelines.steps.survey import Survey, rating_values, stem, survey_of
from causalcli.table import Table

FEWEST_ITEMS, MOST_ITEMS = 6, 200
ITEM_ROWS = 5000
SORTED_SHARE = 0.7
"""Of the items, that must measure one factor each before the factors are the better subject."""
SEARCH_SURCHARGE = 2
"""An edge was chosen among many, so it costs more than a parameter."""


def check_items(table: Table, screened: Table, rng: Generator) -> Check:
    if not FEWEST_ITEMS <= len(screened.columns) <= MOST_ITEMS:
        return Check()
    table = glimpse(table, sorted(screened.names), ITEM_ROWS)
    try:
        survey = survey_of(table)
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


def _convincing(table: Table, survey: Survey, found: Assignment, rng: Generator) -> bool:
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
    return fit.chi_square - price * fit.freedom < links.chi_square - price * links.freedom + surcharge


def _on_one_scale(table: Table) -> list[str]:
    """The most columns that take the same three to eleven answers."""
    scales: dict[str, tuple[object, ...]] = {table.names[k]: tuple(v[:3]) for k, v in rating_values(table).items()}
    scales |= {column.name: column.levels for column in table.columns if column.levels}
    counts = Counter(scale for scale in scales.values() if 2 < len(scale) < 12)
    return [name for scale, _ in counts.most_common(1) for name in scales if scales[name] == scale]
