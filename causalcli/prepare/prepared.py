"""From a table as it was read to the variables that a search over them sees."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.errors import InputError, Note, listed, listed_pairs, refuse_unknown
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import pairs_in
from causalcli.limits.prep import DRIFT_COLUMNS, DRIFT_ROWS
from causalcli.prepare.roles import block_columns, unit_of_panel
from causalcli.prepare.screening import Screened
from causalcli.results import Graph, Kind, Knowledge
from causalcli.stats.dataset import Dataset, sample_size
from causalcli.stats.gram import redundant, seldom_together
from causalcli.stats.time.autocorrelation import effective_fraction, effective_fraction_as_filed
from causalcli.table import Table

DRIFTING = 0.1
"""An effective sample fraction below this seldom comes from sorting the file."""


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
    """What was made of the table, for a result's `settings`."""
    warnings: tuple[str, ...]
    blocks: tuple[str, ...] = ()
    """Text columns that split the file into blocks, which are never drawn as effects."""
    apart: Mask | None = None
    """Symmetric: the pairs that are hardly ever seen together, if there are any."""

    @property
    def names(self) -> list[str]:
        return self.data.table.names

    @property
    def class_kind(self) -> Kind:
        return "cpdag" if self.constraints.empty else "mpdag"


def prepare(
    table: Table, knowledge: Knowledge | None = None, graph: Graph | None = None, cluster: str | None = ""
) -> Prepared:
    """`cluster` is the option, as `Screened.of` takes it."""
    screened = Screened.of(table, cluster=cluster)
    usable = screened.variables
    by_name = usable.named(sorted(usable.names))
    fraction, autocorrelated = _effective_fraction(screened.table, by_name.names)
    data, collinear = without_redundant(Dataset(by_name, fraction))
    names = data.table.names
    redundant_names = set(by_name.names).difference(names)
    aside = {name: "time" for name in screened.table.names_of("time") if name not in usable.names}
    aside |= {**screened.aside, **dict.fromkeys(sorted(redundant_names), "redundant")}
    unused = {*aside, *table.left_out}
    constraints = Constraints.of(knowledge, names, unused)
    links = None if graph is None else given_links(graph, names, unused)
    if links is not None and (barred := np.triu(links & constraints.forbidden & constraints.forbidden.T)).any():
        raise InputError(f"--graph links {named_pairs(barred, names)}, which the knowledge forbids. Change either.")
    apart, untested = _seldom_together(data)
    blocks = tuple(name for name in block_columns(usable) if name not in unused)
    warnings = (
        *usable.warnings,
        *collinear,
        *(autocorrelated if autocorrelated or blocks else _drift_as_filed(data.table)),
        *missing_warnings(data),
        *untested,
        *_unheeded(knowledge, graph, redundant_names),
        *_block_warnings(blocks),
    )
    as_filed = tuple(name for name in usable.names if name not in unused)
    notes = dict(_notes(data))
    shared: dict[str, Any] = {"table": screened.table, "aside": aside, "groupings": screened.groupings}
    return Prepared(data, as_filed, constraints, links, notes, warnings, blocks, apart, **shared)


def _effective_fraction(screened: Table, names: list[str]) -> tuple[Floats | None, list[Note]]:
    """The effective sample fraction of each pair, by the first time column under which rows are autocorrelated."""
    for time in (name for name in screened.names_of("time") if name not in names):
        keys = [*unit_of_panel(screened, time), time]
        timed = screened.named([*names, *keys])
        if (fraction := effective_fraction(timed, len(keys), sample_size(len(names)))) is not None:
            fewest = max(round(screened.rows * fraction[~np.eye(len(names), dtype=bool)].min()), 1)
            text = (
                f"Rows close in {time!r} are strongly correlated, so the {screened.rows:,} rows count as few as "
                f"{fewest:,} independent ones. To use the order in time, run `causalcli granger`."
            )
            return fraction, [Note("autocorrelated", text, keys, rows=fewest)]
    return None, []


def _drift_as_filed(table: Table) -> Iterator[Note]:
    """With no time column, the order of the rows may mean nothing, so it must not change the graph."""
    first = next(table.batches())[:DRIFT_ROWS, :DRIFT_COLUMNS]
    steps = np.diff(first, axis=0)
    sorted_by = (steps > 0).any(axis=0) != (steps < 0).any(axis=0)
    if sorted_by.any() or (fraction := effective_fraction_as_filed(first)) is None:
        return
    np.fill_diagonal(fraction, 1)
    if names := [table.names[k] for k in np.flatnonzero(fraction.min(axis=0) < DRIFTING)]:
        text = (
            f"Neighbouring rows of {listed(names)} are much alike. If they follow one another in time, links "
            "among them may be false: run `causalcli granger`."
        )
        yield Note("autocorrelated-as-filed", text, names)


def _block_warnings(blocks: tuple[str, ...]) -> Iterator[Note]:
    if blocks:
        text = (
            f"The file is split into blocks by {listed(blocks)}, as by a site, so no arrow points there. "
            f"To find what changes between the blocks, add --context {shlex.quote(blocks[0])}."
        )
        yield Note("blocks", text, blocks)


def without_redundant(data: Dataset) -> tuple[Dataset, list[Note]]:
    found, names = redundant(data.straight.features, data.straight.gram), data.table.names
    if not found:
        return data, []
    each = [f"{names[k]!r} follows exactly from {listed(names[s] for s in sources)}" for k, sources in found.items()]
    summary = "; ".join(each[:20]) + (f"; and so do {len(each) - 20} more" if len(each) > 20 else "")
    kept = [k for k in range(data.size) if k not in found]
    if len(kept) < 2:
        raise InputError(f"At least two columns that differ are needed, but {summary}. Add or choose other columns.")
    fraction = None if data.effective_fraction is None else data.effective_fraction[np.ix_(kept, kept)]
    note = Note("dependent", f"Set aside as redundant: {summary}.", (names[k] for k in found))
    return Dataset(data.table.select(kept), fraction), [note]


def missing_warnings(data: Dataset) -> Iterator[Note]:
    table = data.table
    if (missing := table.rows - table.summary.present).any():
        text = (
            f"{missing.sum():,} of {table.rows * data.size:,} cells are missing, most of all in "
            f"{table.names[missing.argmax()]!r} ({missing.max():,}). "
            "Rows with gaps were used, assuming that what is missing depends only on what is there."
        )
        yield Note("missing", text, table.has_missing)


def _seldom_together(data: Dataset) -> tuple[Mask | None, list[Note]]:
    if not data.table.has_missing or not (apart := seldom_together(data.sample)).any():
        return None, []
    text = (
        f"These are hardly ever seen together, so their link cannot be tested: {named_pairs(apart, data.table.names)}. "
        "Links that join them through a third column may only stand in for it, so the data sets no arrow there."
    )
    return apart | apart.T, [Note("seldom-together", text)]


def _notes(data: Dataset) -> Iterator[tuple[str, Any]]:
    table = data.table
    if categories := table.names_of("category"):
        yield "categorical", categories
    if missing := int((table.rows - table.summary.present).sum()):
        yield "missing_cells", missing
    if (checked := sample_size(data.size)) < table.rows:
        yield "rows_checked", checked


def _unheeded(knowledge: Knowledge | None, graph: Graph | None, redundant_names: set[str]) -> Iterator[Note]:
    """What the side files say that this run cannot use."""
    if knowledge is not None:
        fix = "Use --exclude to leave out one of the columns that it follows from instead."
        if required := sorted(redundant_names.intersection(chain(*knowledge.required))):
            raise InputError(f"The knowledge requires an edge at {listed(required)}, which is redundant. {fix}")
        if named := sorted(redundant_names.intersection(knowledge.names)):
            text = f"The knowledge on {listed(named)} was not used, since it is redundant. {fix}"
            yield Note("knowledge-unused", text, named)
    if graph is not None and any(edge.type != "---" for edge in graph.edges):
        text = "--graph gives only the links, so its arrows were not used. To fix a direction, use --knowledge."
        yield Note("arrows-unused", text)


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
