"""From a table as it was read to the variables that a search over them sees."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.errors import InputError, listed, listed_pairs, refuse_unknown
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import pairs_in
from causalcli.prepare.screening import Screened
from causalcli.results import Graph, Kind, Knowledge
from causalcli.stats.dataset import Dataset, sample_size
from causalcli.stats.gram import redundant, seldom_together
from causalcli.stats.time.autocorrelation import effective_fraction, effective_fraction_as_filed
from causalcli.table import Table

SHORTEST_BLOCK = 10
"""The mean number of rows in a run of one value, below which a column merely has runs."""

DRIFTING = 0.1
"""Rows that are worth less than this share of independent ones are seldom so because the file was sorted."""
GLANCE = 1000, 100
"""The rows and columns that show it."""


def block_columns(table: Table) -> list[str]:
    """The text columns that cut a screened table, in the order of its file, into one block for each of their values."""
    texts = [k for k, column in enumerate(table.columns) if column.kind == "category" and not _are_codes(column.levels)]
    if not texts:
        return []
    runs, last = np.zeros(len(texts)), np.full((1, len(texts)), np.nan)
    levels = np.array([len(table.columns[k].levels) for k in texts])
    for batch in table.select(texts).batches():
        runs += np.count_nonzero((np.diff(batch, axis=0, prepend=last) != 0) & ~np.isnan(batch), axis=0)
        last = batch[-1:]
        if (runs > 2 * levels).all():
            return []
    # A condition may be run twice, as a control is before and after the others.
    blocks = (runs <= 2 * levels) & (runs * SHORTEST_BLOCK <= table.rows)
    return [table.names[k] for k, found in zip(texts, blocks, strict=True) if found]


def _are_codes(levels: tuple[str, ...]) -> bool:
    return all(level.lstrip("-").replace(".", "", 1).isdigit() for level in levels)


@dataclass(frozen=True)
class Prepared(Screened):
    """A screened table, ready for a search: no variable is redundant, and rows count for what they are worth.

    Variables are numbered in the order of their names, so that the order of the file's columns changes nothing.
    """

    data: Dataset
    as_filed: tuple[str, ...]
    """The names in the order of the file."""
    constraints: Constraints
    links: Mask | None
    """The links that the user fixed."""
    notes: Mapping[str, Any]
    warnings: tuple[str, ...]
    blocks: tuple[str, ...] = ()
    """Text columns that split the file into blocks, which are never drawn as effects."""
    apart: Mask | None = None
    """Symmetric: the pairs that are hardly ever seen together, if there are any."""

    @property
    def names(self) -> list[str]:
        return self.data.table.names

    @property
    def unused(self) -> set[str]:
        """The file's other columns, which side files may still name."""
        return {*self.aside, *self.table.names, *self.table.left_out}.difference(self.names)

    @property
    def class_kind(self) -> Kind:
        return "cpdag" if self.constraints.empty else "mpdag"


Study = Prepared


def prepare(table: Table, knowledge: Knowledge | None = None, graph: Graph | None = None) -> Prepared:
    screened = Screened.of(table)
    usable = screened.variables
    by_name = usable.named(sorted(usable.names))
    share, persistence = _persistence(screened.table, by_name.names)
    data, dependence = without_redundant(Dataset(by_name, share))
    names = data.table.names
    unused = set(table.names).difference(names).union(table.left_out)
    constraints = Constraints.of(knowledge, names, unused)
    links = None if graph is None else given_links(graph, names, unused)
    if links is not None and (barred := np.triu(links & constraints.forbidden & constraints.forbidden.T)).any():
        raise InputError(f"--graph links {named_pairs(barred, names)}, which the knowledge forbids. Change either.")
    unheeded = _unheeded(knowledge, graph, set(by_name.names).difference(names))
    apart, untested = _apart(data)
    blocks = tuple(name for name in block_columns(usable) if name not in unused)
    if not (persistence or blocks):
        persistence = list(_drift_as_filed(data.table))
    warnings = (*usable.warnings, *dependence, *persistence, *missing_warnings(data), *untested, *unheeded)
    as_filed = tuple(name for name in usable.names if name not in unused)
    aside = dict.fromkeys(set(screened.table.names).difference(usable.names), "time") | dict(screened.aside)
    aside |= dict.fromkeys(unused.intersection(usable.names), "redundant")
    warnings, settings = (*warnings, *_pooling(blocks)), dict(_notes(data))
    return Prepared(
        data, as_filed, constraints, links, settings, warnings, blocks, apart, table=screened.table, aside=aside
    )


def _unheeded(knowledge: Knowledge | None, graph: Graph | None, redundant_names: set[str]) -> Iterator[str]:
    """What the side files say that this run cannot use."""
    if knowledge is not None:
        fix = "Use --exclude to leave out one of the columns that it follows from instead."
        if required := sorted(redundant_names.intersection(chain(*knowledge.required))):
            raise InputError(f"The knowledge requires an edge at {listed(required)}, which is redundant. {fix}")
        if named := sorted(redundant_names.intersection(chain(*knowledge.tiers, *knowledge.forbidden))):
            yield f"The knowledge on {listed(named)} was not used, since it is redundant. {fix}"
    if graph is not None and any(edge.type != "---" for edge in graph.edges):
        yield "--graph gives only the links, so its arrows were not used. To fix a direction, use --knowledge."


def _pooling(blocks: tuple[str, ...]) -> Iterator[str]:
    if blocks:
        yield (
            f"The file is split into blocks by {listed(blocks)}, as by a site, so no arrow points there. "
            f"To find what changes between the blocks, add --context {shlex.quote(blocks[0])}."
        )


def _persistence(screened: Table, names: list[str]) -> tuple[Floats | None, list[str]]:
    """What a row is worth, by the first time column under which rows repeat one another."""
    for time in (name for name in screened.names_of("time") if name not in names):
        keys = [*_unit_of_panel(screened, time), time]
        timed = screened.named([*names, *keys])
        if (share := effective_fraction(timed, len(keys), sample_size(len(names)))) is not None:
            fewest = max(round(screened.rows * share[~np.eye(len(names), dtype=bool)].min()), 1)
            return share, [
                f"Rows close in {time!r} are strongly correlated, so the {screened.rows:,} rows count as few as "
                f"{fewest:,} independent ones. To use the order in time, run `causalcli granger`."
            ]
    return None, []


def _drift_as_filed(table: Table) -> Iterator[str]:
    """With no time column, the order of the rows may mean nothing, so it must not change the graph."""
    rows, columns = GLANCE
    first = next(table.batches())[:rows, :columns]
    steps = np.diff(first, axis=0)
    sorted_by = (steps > 0).any(axis=0) != (steps < 0).any(axis=0)
    if sorted_by.any() or (share := effective_fraction_as_filed(first)) is None:
        return
    np.fill_diagonal(share, 1)
    if unit_root := [table.names[k] for k in np.flatnonzero(share.min(axis=0) < DRIFTING)]:
        yield (
            f"Neighbouring rows of {listed(unit_root)} are much alike. If they follow one another in time, links "
            "among them may be false: run `causalcli granger`."
        )


def _unit_of_panel(screened: Table, time: str) -> list[str]:
    """A category that tells apart the rows of each time, if times repeat and there is one."""
    cells = dict(zip(screened.names, screened.sample(sample_size(len(screened.columns))).T, strict=True))
    stamps = np.unique(cells[time], return_inverse=True)[1]
    if stamps.max() > 0.9 * len(stamps):
        return []
    units = screened.names_of("category")
    return [unit for unit in units if len(np.unique(stamps + 1j * cells[unit])) == len(stamps)][:1]


def without_redundant(data: Dataset) -> tuple[Dataset, list[str]]:
    found, names = redundant(data.straight.features, data.straight.gram), data.table.names
    if not found:
        return data, []
    told = [f"{names[k]!r} follows exactly from {listed(names[s] for s in sources)}" for k, sources in found.items()]
    summary = "; ".join(told[:20]) + (f"; and so do {len(told) - 20} more" if len(told) > 20 else "")
    kept = [k for k in range(data.size) if k not in found]
    if len(kept) < 2:
        raise InputError(f"At least two columns that differ are needed, but {summary}. Add or choose other columns.")
    share = None if data.effective_fraction is None else data.effective_fraction[np.ix_(kept, kept)]
    return Dataset(data.table.select(kept), share), [f"Set aside as redundant: {summary}."]


def missing_warnings(data: Dataset) -> Iterator[str]:
    table = data.table
    lacking = table.rows - table.summary.present
    if not lacking.any():
        return
    worst = int(lacking.argmax())
    yield (
        f"{lacking.sum():,} of {table.rows * data.size:,} cells are missing, most of all in {table.names[worst]!r} "
        f"({lacking[worst]:,}). Rows with gaps were used, assuming that what is missing depends only on what is there."
    )


def _apart(data: Dataset) -> tuple[Mask | None, list[str]]:
    if not data.table.has_missing:
        return None, []
    apart = seldom_together(data.sample)
    warning = (
        f"These are hardly ever seen together, so their link cannot be tested: {named_pairs(apart, data.table.names)}. "
        "Links that join them through a third column may only stand in for it, so the data sets no arrow there."
    )
    return (apart | apart.T, [warning]) if apart.any() else (None, [])


def _notes(data: Dataset) -> Iterator[tuple[str, Any]]:
    table = data.table
    if categories := table.names_of("category"):
        yield "categorical", categories
    if lacking := int((table.rows - table.summary.present).sum()):
        yield "missing_cells", lacking
    if (checked := sample_size(data.size)) < table.rows:
        yield "rows_checked", checked


def given_links(graph: Graph, names: list[str], unused: set[str]) -> Mask:
    if any(edge.lag for edge in graph.edges):
        raise InputError("--graph has lags, and this command has none. Give it a skeleton or an edge list without.")
    refuse_foreign_nodes(graph, names, unused)
    position = {name: k for k, name in enumerate(names)}
    links = np.zeros((len(names), len(names)), dtype=bool)
    for edge in graph.edges:
        if edge.source == edge.target:
            raise InputError(f"--graph links {edge.source!r} to itself. Remove that edge.")
        links[position[edge.source], position[edge.target]] = True
    return links | links.T


def refuse_foreign_nodes(graph: Graph, names: list[str], unused: Iterable[str]) -> None:
    """--graph may name the columns that a run leaves out, but not link them."""
    refuse_unknown((node.id for node in graph.nodes), dict.fromkeys([*names, *sorted(unused)]), "--graph")
    if aside := sorted({end for edge in graph.edges for end in (edge.source, edge.target)}.difference(names)):
        raise InputError(f"--graph links {listed(aside)}, which this run leaves out. Remove those edges.")


def named_pairs(pairs: Mask, names: list[str]) -> str:
    """The true entries of a (p, p) mask, for a message."""
    return listed_pairs(pairs_in(pairs), names)
