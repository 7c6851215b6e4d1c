"""Half-sampling: runs a pipeline again on random halves of its table, and counts the edges that come back.

These are the complementary pairs of stability selection (Shah and Samworth, 2013). Drawing rows with replacement
would repeat some, and a search takes repeated noise for evidence.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.random import Generator

from causalcli import progress
from causalcli.arrays import Floats, Indices, Mask
from causalcli.errors import InputError, Note
from causalcli.graph.distance import Place, Tally, placed
from causalcli.options import Arranging, Contextual, Options, Resampling
from causalcli.prepare.clusters import row_hashes
from causalcli.prepare.roles import mark_times, reasons_to_set_aside
from causalcli.prepare.screening import coded, rows_of, without_copies
from causalcli.prepare.series import PreparedTable, series_of
from causalcli.results import Edge, Graph
from causalcli.run import RESAMPLES_STAGE
from causalcli.run.repeat import Parts
from causalcli.run.workers import Workers
from causalcli.spill import Source
from causalcli.stats.time.series import Series
from causalcli.table import Column, Table

Halving: TypeAlias = Callable[[Generator, bool], Table]
"""Splits the rows at random, and gives the first half or the second."""
Links: TypeAlias = list[tuple[Place, str]]

MANY_UNITS = 20
"""A table with so many units is split by unit."""
FEW_RESAMPLES = 20


@dataclass(frozen=True)
class Pinned:
    """What the run on the whole table made of it, so far as its halves must agree for their edges to be comparable."""

    options: Options
    variables: frozenset[str]
    categories: frozenset[str]
    lags: int | None
    """None unless the rows are a time series."""
    found: Mapping[str, tuple[str, ...]]
    """The columns of its first warning of each code, which say how the rows depend on one another."""

    @classmethod
    def of(cls, whole: Graph, options: Options) -> Self:
        assert isinstance(options, Resampling)
        options = options.pinned(whole)
        if options.asked(["plot"]):
            options = options.to(type(options), plot=False)
        items = [node.extra.get("indicators", ()) for node in whole.nodes]
        observed = frozenset(node.id for node in whole.nodes if node.role == "observed")
        found = {note.code: note.columns for note in reversed(whole.warnings)}
        variables = observed.union(*items).difference(found.get("one-hot", ()))
        return cls(
            options, variables, variables.intersection(whole.settings.get("categorical", ())), options.reach, found
        )

    def applied(self, table: Table) -> Table:
        """With these verdicts written in. Only units and indicators are left for a half to find again."""
        used = {*self.variables, *self.options.keys, *self.found.get("clustered", ()), *self.found.get("one-hot", ())}
        table = table.described(
            replace(c, requested=True, declared=True, literal=True) if c.name in self.variables else c
            for c in table.columns
        )
        unused = table.without(used)
        aside = reasons_to_set_aside(unused) if unused.columns else {}
        table = without_copies(table, aside) if "copies" in self.found else table
        timed = mark_times(table.without(aside)) if unused.columns else table
        kept = coded(timed.only({*used, *timed.names_of("time")}), self.categories)
        kept = replace(kept, left_out=(*table.left_out, *sorted(set(table.names).difference(kept.names))), warnings=())
        if "autocorrelated-as-filed" not in self.found:
            return kept
        numbered = partial(_numbered, kept.batches)
        return replace(kept, columns=(*kept.columns, Column("(row)", "time")), batches=numbered)


def _numbered(source: Source) -> Iterator[Floats]:
    start = 0
    for batch in source():
        yield np.column_stack([batch, np.arange(start, start := start + len(batch))])


def halving(table: Table, pinned: Pinned) -> Halving:
    """Rows are split one by one, by unit, or in blocks where they have a time. Each domain is split apart."""
    if pinned.lags is not None:
        return _series_halving(table, pinned, pinned.lags)
    context = pinned.options.to(Contextual).context
    table, has_domains = _with_context_pinned(table, context)
    table = pinned.applied(table)
    order, domains = table.rows_by_content, None
    times = table.names_of("time")
    if context and has_domains:
        domains = table.cells(context)[order]
    elif context:
        times = [context]
    if columns := pinned.found.get("clustered"):
        _, first, units = np.unique(row_hashes(table.named(columns))[order], return_index=True, return_inverse=True)
        if len(first) >= MANY_UNITS:
            return partial(
                _half_of_rows, table, order, partial(_by_unit, units, domains if domains is None else domains[first])
            )
    if not times:
        return partial(_half_of_rows, table, order, partial(_paired, table.rows, domains))
    strata = np.zeros(table.rows) if domains is None else domains
    in_time = order[np.lexsort((table.cells(times[0])[order], strata))]
    return partial(_half_of_rows, table, in_time, partial(_in_blocks, np.unique(strata, return_counts=True)[1], 1))


def _series_halving(table: Table, pinned: Pinned, lags: int) -> Halving:
    options, context = pinned.options.to(Arranging), None
    series = series_of(table, options, categories=True)
    series = series.select([k for k, name in enumerate(series.names) if name in pinned.variables])
    series = replace(series, columns=tuple(replace(c, requested=True, literal=True) for c in series.columns))
    if options.context and series.context is not None:
        context = Column(options.context, "time")
        if _with_context_pinned(table, options.context)[1]:
            codes = coded(Table.of(series.context[:, None], [Column(options.context)]), [options.context])
            series, (context,) = replace(series, context=codes.cells(options.context)), codes.columns
    return partial(_half_of_series, series, context, lags)


def _with_context_pinned(table: Table, name: str | None) -> tuple[Table, bool]:
    """Also whether the context names domains. Numbers that do would, with half the rows to each, pass for times."""
    if name is None:
        return table, False
    from causalcli.prepare.context import context_of

    context, table = context_of(table, name)
    return coded(table, [name] if context.has_domains else []), context.has_domains


def _paired(count: int, strata: Floats | None, rng: Generator) -> Mask:
    """A random half of `count` things, and of each stratum of them."""
    if strata is None:
        chosen = np.arange(count) < (count + rng.integers(2)) // 2
        rng.shuffle(chosen)
        return chosen
    chosen = np.empty(count, dtype=bool)
    chosen[np.lexsort((rng.random(count), strata))] = _one_of_each_pair(count, rng)
    return chosen


def _by_unit(units: Indices, strata: Floats | None, rng: Generator) -> Mask:
    """The rows of a random half of the units."""
    return _paired(units.max() + 1, strata, rng)[units]


def _one_of_each_pair(count: int, rng: Generator) -> Mask:
    firsts = rng.integers(2, size=(count + 1) // 2, dtype=bool)
    return np.column_stack([firsts, ~firsts]).ravel()[:count]


def _in_blocks(sizes: Indices, shortest: int, rng: Generator) -> Mask:
    """Of each of some sequences that lie end to end, one of every two neighbouring blocks, which covers its span."""
    halves = []
    for count in sizes.tolist():
        length = max(math.isqrt(count), min(shortest, count // 4), 1)
        # The blocks lie on a circle, so that their ends move from draw to draw and the halves stay equal.
        blocks = 2 * max(count // (2 * length), 1)
        lengths = np.diff(np.arange(blocks + 1) * count // blocks)
        halves.append(np.roll(np.repeat(_one_of_each_pair(blocks, rng), lengths), rng.integers(2 * length)))
    return np.concatenate(halves)


def _half_of_rows(
    table: Table, order: Indices, choose: Callable[[Generator], Mask], rng: Generator, second: bool
) -> Table:
    """`choose` picks places in `order`, which owes nothing to the order of the file."""
    chosen = np.empty(len(order), dtype=bool)
    chosen[order] = choose(rng) ^ second
    return rows_of(table, chosen)


def _half_of_series(series: Series, context: Column | None, lags: int, rng: Generator, second: bool) -> Table:
    """Each chosen block brings the rows that its lags reach. It keeps its ticks, so no lag spans a cut."""
    if series.unit_count >= MANY_UNITS:
        strata = None if series.context is None else series.context[np.diff(series.units, prepend=-1) > 0]
        chosen = _by_unit(series.units, strata, rng) ^ second
    else:
        chosen = _in_blocks(np.bincount(series.units), 4 * (lags + 1), rng) ^ second
        for _ in range(lags):
            chosen[:-1] |= chosen[1:] & (series.history[1:] > 0)
    units = np.cumsum(np.diff(series.units[chosen], prepend=-1) > 0) - 1
    cells = None if series.context is None else series.context[chosen]
    half = replace(series, values=series.values[chosen], ticks=series.ticks[chosen], units=units, context=cells)
    return PreparedTable.over(half, context)


def with_stability(workers: Workers[Parts[Graph]], outcomes: list[Any], resamples: int) -> list[Any]:
    """Each graph among the outcomes of the parts, with the stability of its edges."""
    graphs = {part: outcome for part, outcome in enumerate(outcomes) if isinstance(outcome, Graph)}
    runs = [
        partial(_run_on_half, part, Pinned.of(graph, workers.shared.jobs[part].options), _hidden_effects(graph))
        for part, graph in graphs.items()
    ]
    tallies, refusals = [Tally() for _ in graphs], [Counter[str]() for _ in graphs]
    tasks = (partial(run, number) for run in runs for number in range(resamples))
    progress.report(RESAMPLES_STAGE, 0)
    for done, (k, outcome) in enumerate(workers.completed(tasks), 1):
        if isinstance(outcome, InputError):
            refusals[k // resamples][str(outcome)] += 1
        else:
            tallies[k // resamples].add(outcome)
        progress.report(RESAMPLES_STAGE, done / (resamples * len(graphs)))
    annotated = dict(zip(graphs, map(_annotated, graphs.values(), tallies, refusals), strict=True))
    return [annotated.get(part, outcome) for part, outcome in enumerate(outcomes)]


def _run_on_half(
    part: int, pinned: Pinned, hidden: Mapping[str, frozenset[str]], number: int, parts: Parts[Graph]
) -> Links | InputError:
    """Resamples 2k and 2k + 1 are the two halves of one split, which steadies the count."""
    job, (split, second) = parts.jobs[part], divmod(number, 2)
    try:
        # Tasks arrive part by part, so a process keeps only the latest part's halving.
        if (latest := parts.latest)[0] != part:
            parts.latest = latest = part, halving(parts.table(part), pinned)
        half = latest[1](np.random.default_rng([job.seed, 0, split]), bool(second))
        graph = job.pipeline(half, pinned.options, np.random.default_rng([job.seed, 1, number]))
    except InputError as error:
        return error
    return list(map(placed, _renamed_like(graph, hidden)))


def _hidden_effects(graph: Graph) -> dict[str, frozenset[str]]:
    """What each hidden series acts on. Its name is arbitrary, so only this tells it from another."""
    hidden = [node.id for node in graph.nodes if node.role == "latent" and "indicators" not in node.extra]
    return {name: frozenset(e.target for e in graph.edges if e.source == name) - set(hidden) for name in hidden}


def _renamed_like(graph: Graph, known: Mapping[str, frozenset[str]]) -> Iterable[Edge]:
    """The edges, with each hidden series under the name of the known one that it is most like."""
    if not (own := _hidden_effects(graph)):
        return graph.edges
    namings = (dict(zip(own, names, strict=True)) for names in permutations(sorted({*own, *known}), len(own)))
    best = max(namings, key=lambda naming: sum(len(own[old] & known.get(new, set())) for old, new in naming.items()))
    return (replace(e, source=best.get(e.source, e.source), target=best.get(e.target, e.target)) for e in graph.edges)


def _annotated(graph: Graph, tally: Tally, refusals: Counter[str]) -> Graph | InputError:
    """With the outcomes of its resamples, whose order changes nothing."""
    used, refused = tally.runs, refusals.total()
    settings, warnings = {**graph.settings, "bootstrap": used + refused}, list(graph.warnings)
    if refused:
        reason = max(sorted(refusals), key=refusals.__getitem__)
        lost = f"{refused:,} of the {used + refused:,} half-samples were refused"
        if refused > used:
            return InputError(f"{lost}, so stability cannot be judged. Add rows, or leave out --bootstrap. {reason}")
        settings["bootstrap_refused"] = refused
        text = f"{lost}, and stability counts the other {used:,}. The usual reason: {reason}"
        warnings.append(Note("resamples-refused", text, refused=refused))
    if used < FEW_RESAMPLES:
        text = f"Stability is rough with under {FEW_RESAMPLES} half-samples. Give --bootstrap 100."
        warnings.append(Note("few-resamples", text))
    return replace(tally.annotated(graph), settings=settings, warnings=tuple(warnings))
