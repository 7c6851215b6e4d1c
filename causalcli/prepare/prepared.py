"""From a table as it was read to the variables that a search over them sees."""

import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import astuple, dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from causalcli.arrays import Mask
from causalcli.errors import InputError, Note, counted, listed, listed_pairs, refuse_unknown
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import pairs_in
from causalcli.prepare.derived import formulas, with_one_hot_merged
from causalcli.prepare.roles import block_columns, may_tell_of_rows
from causalcli.prepare.row_order import dependence_of
from causalcli.prepare.screening import Screened, without_unused_levels
from causalcli.results import Graph, Kind, Knowledge, Tiers
from causalcli.stats.dataset import Dataset, sample_size
from causalcli.stats.gram import redundant, seldom_together
from causalcli.stats.robust import wild_rows
from causalcli.table import Table


@dataclass(frozen=True)
class Prepared(Screened):
    """A screened table, ready for a search: no variable is redundant, and rows count for what they are worth.

    Variables are numbered by name or by content, so that the order of the file's columns changes nothing.
    """

    data: Dataset
    as_filed: tuple[str, ...]
    """The names in the order of the file."""
    constraints: Constraints
    links: Mask | None
    """The links that the user fixed."""
    notes: Mapping[str, Any]
    """What was made of the table, for a result's `settings`."""
    warnings: tuple[Note, ...]
    blocks: tuple[str, ...] = ()
    """Text columns that split the file into blocks, which are never drawn as effects."""
    apart: Mask | None = None
    """Symmetric: the pairs that are hardly ever seen together, if there are any."""

    @property
    def names(self) -> list[str]:
        return self.data.table.names

    @property
    def rows_read(self) -> int:
        """The rows that a result accounts for, the dropped ones too."""
        return self.data.table.rows + self.dropped

    @property
    def class_kind(self) -> Kind:
        return "cpdag" if self.constraints.empty else "mpdag"


def prepare(
    table: Table,
    knowledge: Knowledge | None = None,
    graph: Graph | None = None,
    cluster: str | None = "",
    searching: bool = False,
) -> Prepared:
    """`cluster` is the option, as `Screened.of` takes it.

    With `searching`, not even names affect the numbering, and a column is not spared for having been requested.
    """
    unasked = [column.name for column in table.columns if not column.requested]
    chosen = searching and 0 < len(unasked) < len(table.columns) - 1 and all(map(may_tell_of_rows, unasked))
    screened = (Screened.of_requested if chosen else Screened.of)(table, (), True, cluster)
    linked, spared = _linked(knowledge, graph), {c.name for c in table.columns if c.requested and not searching}
    if cluster != "" and (wild := wild_rows(screened.variables)) is not None:
        text = f"Left out {counted(int(wild.sum()), 'row')} that lie far out in most columns at once."
        screened = screened.without(wild, Note("wild-rows", text, rows=int(wild.sum())))
    usable, knowledge = _with_one_hot_merged(screened.variables, knowledge, spared, linked)
    numbered = usable.select(usable.columns_by_content) if searching else usable.named(sorted(usable.names))
    data, collinear = without_redundant(Dataset(numbered))
    data, derived = _without_derived(data, spared | linked)
    dependence, dependent = dependence_of(screened, data.table, as_filed=cluster != "")
    data = data if dependence is None else Dataset(data.table, dependence)
    names = data.table.names
    redundant_names = set(usable.names).difference(names)
    aside = {name: "time" for name in screened.table.names_of("time") if name not in screened.variables.names}
    aside |= {name: "one-hot" for name in screened.variables.names if name not in usable.names}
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
        *derived,
        *dependent,
        *missing_warnings(data),
        *untested,
        *_unheeded(knowledge, graph, redundant_names),
        *_block_warnings(blocks),
    )
    as_filed = tuple(name for name in usable.names if name not in unused)
    notes = dict(_notes(data))
    shared: dict[str, Any] = {
        "table": screened.table,
        "aside": aside,
        "groupings": screened.groupings,
        "dropped": screened.dropped,
    }
    return Prepared(data, as_filed, constraints, links, notes, warnings, blocks, apart, **shared)


def _linked(knowledge: Knowledge | None, graph: Graph | None) -> set[str]:
    """The columns that the user gave a link."""
    links = [(edge.source, edge.target) for edge in graph.edges] if graph else []
    links += knowledge.required if knowledge else ()
    return set(chain(*links))


def _with_one_hot_merged(
    table: Table, knowledge: Knowledge | None, spared: Collection[str], linked: set[str]
) -> tuple[Table, Knowledge | None]:
    """Knowledge of an indicator becomes knowledge of its category. A link may name the category, too."""
    table, merged = with_one_hot_merged(table, spared, linked)
    text = "; ".join(f"{listed(members, 4)} as {name!r}" for name, members in merged.items())
    text = f"Read each set of exclusive indicators as one category: {text}. A link there is about the whole set."
    note = Note("one-hot", text, chain(*merged.values()))
    if knowledge is not None:
        knowledge = _renamed(knowledge, {member: name for name, members in merged.items() for member in members})
    return (without_unused_levels(table).described(warnings=[note]) if merged else table), knowledge


def _renamed(knowledge: Knowledge, names: Mapping[str, str]) -> Knowledge:
    def renamed(item: Any) -> Any:
        return names.get(item, item) if isinstance(item, str) else tuple(map(renamed, item))

    def once(tiers: Tiers) -> Tiers:
        """A category belongs in the first tier that has one of its indicators."""
        earlier = (set(names.values()).intersection(chain(*tiers[:k])) for k in range(len(tiers)))
        return tuple(tuple(n for n in tier if n not in seen) for tier, seen in zip(tiers, earlier, strict=True))

    found = Knowledge(*map(renamed, astuple(knowledge)))
    return replace(found, tiers=once(found.tiers), orders=tuple(map(once, found.orders)))


def _without_derived(data: Dataset, wanted: Collection[str]) -> tuple[Dataset, list[Note]]:
    names = data.table.names
    found = {names[k]: parts for k, parts in formulas(data.table, data.sample).items() if names[k] not in wanted}
    if not found:
        return data, []
    each = "; ".join(f"{name!r} from {listed(sorted(names[k] for k in found[name]))}" for name in sorted(found))
    text = f"Set aside as computed from other columns: {each}. To use one, --exclude one of its parts."
    return Dataset(data.table.without(found)), [Note("derived", text, sorted(found))]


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
    each = sorted(f"{names[k]!r} follows exactly from {listed(sorted(names[s] for s in found[k]))}" for k in found)
    summary = "; ".join(each[:20]) + (f"; and so do {len(each) - 20} more" if len(each) > 20 else "")
    kept = [k for k in range(data.size) if k not in found]
    if len(kept) < 2:
        raise InputError(f"At least two columns that differ are needed, but {summary}. Add or choose other columns.")
    note = Note("dependent", f"Set aside as redundant: {summary}.", (names[k] for k in found))
    return Dataset(data.table.select(kept)), [note]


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
