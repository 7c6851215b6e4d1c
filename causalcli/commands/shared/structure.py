"""The methods that find an equivalence class, or with hidden causes a PAG, from a prepared table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Mask
from causalcli.commands.orient import OrientOptions
from causalcli.commands.shared.estimate import Estimate, note_on_pairs
from causalcli.errors import Note, counted, listed
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import entries, pairs_in, successors
from causalcli.limits import RESTARTED_VARIABLES
from causalcli.methods.structure.scored import CHANCE_LINKS, POINT_MASS, Scored, best_dag, chance_links, is_curved
from causalcli.prepare.prepared import Prepared
from causalcli.prepare.screening import refuse_categories
from causalcli.search.pc import orient_dag, pc
from causalcli.search.subsets import p_values_given
from causalcli.stats.algebra import padded
from causalcli.stats.dataset import Dataset
from causalcli.stats.gram import Gram
from causalcli.stats.independence import BlockTest, FisherZ
from causalcli.stats.interfaces import IndependenceTest
from causalcli.table import Table

_REASONS = {
    "linear": "Order search with a linear score, since no link bends",
    "linear-non-gaussian": "Order search with a linear score and the shape of the noise, which is not Gaussian",
    "mixed": "Order search with a score for mixed columns, since some are categories",
    "additive": "Order search with an additive score, since some links bend",
    "multinomial": "Order search with a multinomial score, since every column is a category",
}
PAIR_LEVEL, KEPT_LEVEL = 1e-4, 0.05


def build_test(name: str, data: Dataset | Table, rng: Generator) -> IndependenceTest:
    """The test that `--test` names."""
    data = data if isinstance(data, Dataset) else Dataset(data)
    if name == "mixed":
        return BlockTest(data.nonlinear(data.straight).gram)
    if name == "kernel":
        from causalcli.stats.kernels import KernelTest

        return KernelTest(data.independent_table(), rng)
    if name in ("chisq", "gsq"):
        from causalcli.stats.contingency import CountTest

        return CountTest(data.counts, name)
    refuse_categories(data.table, f"--test {name}", "Use --test mixed")
    return gram_test(data.ranked_gram() if name == "rank" else data.plain_gram)


def suitable_test(data: Dataset, rng: Generator) -> tuple[IndependenceTest, str, str]:
    """A test fast enough for a search and valid on this data, with its name and the reason for it."""
    if not data.numbers and not data.dependence:
        return build_test("chisq", data, rng), "chisq", "every column is a category"
    if is_curved(data, rng):
        return build_test("mixed", data, rng), "mixed", "some links bend"
    test = gram_test(data.gram)
    if len(data.numbers) < data.size:
        return test, "mixed", "the table mixes numbers and categories" if data.numbers else "rows depend on one another"
    return test, "fisherz", "the links are straight"


def gram_test(gram: Gram) -> IndependenceTest:
    """Fisher's z where each variable is one feature, and otherwise its counterpart for blocks."""
    if len(gram.correlation) > gram.layout.size:
        return BlockTest(gram)
    return FisherZ(gram.correlation, gram.rows, gram.pair_rows)


def by_order(prepared: Prepared, options: OrientOptions, rng: Generator) -> Estimate:
    free = best_dag(prepared.data, options.alpha, rng)
    test = matching_test(free, prepared, rng)
    bound = _bound(free, prepared, prepared.constraints, test, rng)
    dag = bound.dag
    links = bound.links | _linked_pair(free, prepared, options, rng) if prepared.links is None else prepared.links
    distinct = distinct_values(prepared.data, not free.approximate)
    graph = orient_dag(dag, links, test, prepared.constraints, bound.agreement, distinct)
    if not prepared.constraints.empty:
        unbound = orient_dag(free.dag, free.links, test, free.search.constraints, free.agreement, distinct)
        graph.overruled |= prepared.constraints.denied_by(unbound)
    warnings = (*_unsupported_warning(prepared, bound.links), *_chance_links_warning(prepared, options))
    return Estimate(
        graph, prepared.class_kind, test, dict(_settings(free, prepared, options)), warnings, favoured=1.0 * dag - dag.T
    )


def by_order_with_hidden_causes(prepared: Prepared, options: OrientOptions, rng: Generator) -> Estimate:
    from causalcli.search.fci import pag_from_dag

    # Here --alpha is the level of the tests. A score that let in 1% of all pairs would drown them in false links.
    # Hidden causes leave triangles that no order removes, so a wide table does not pay for restarts.
    free = best_dag(prepared.data, None, rng, "full" if prepared.data.size <= RESTARTED_VARIABLES else "settled")
    test = (
        matching_test(free, prepared, rng) if options.test == "auto" else build_test(options.test, prepared.data, rng)
    )
    known = prepared.constraints.with_hidden_causes()
    # Nothing can link two randomized columns, not even a hidden cause.
    by_chance = np.isin(np.arange(prepared.data.size), list(known.randomized))
    known = replace(known, forbidden=known.forbidden | np.outer(by_chance, by_chance))
    bound = _bound(free, prepared, known, test, rng)
    dag = bound.links & bound.earlier
    distinct = distinct_values(prepared.data, not free.approximate)
    pag = pag_from_dag(dag, test, prepared.constraints, options.level, options.depth, prepared.links, distinct)
    settings = dict(_settings(free, prepared, options))
    return Estimate(pag, "pag", test, settings | {"latent": True, "alpha": options.level})


def by_pc(prepared: Prepared, options: OrientOptions, rng: Generator) -> Estimate:
    test, distinct, settings = _chosen_test(prepared, options, rng)
    graph = pc(test, prepared.constraints, options.level, options.depth, prepared.links, distinct)
    return Estimate(graph, prepared.class_kind, test, settings)


def by_fci(prepared: Prepared, options: OrientOptions, rng: Generator) -> Estimate:
    from causalcli.search.fci import fci

    test, distinct, settings = _chosen_test(prepared, options, rng)
    pag = fci(test, prepared.constraints, options.level, options.depth, prepared.links, distinct=distinct)
    return Estimate(pag, "pag", test, settings)


def distinct_values(data: Dataset, fits: bool) -> Floats | None:
    """For `calibrated`: None where the model holds, which takes a good fit and no point mass among the columns."""
    if not data.numbers or data.linear_gaussian or (fits and data.commonest_share.max() <= POINT_MASS):
        return None
    return np.array([len(np.unique(column[~np.isnan(column)])) for column in data.sample.T], dtype=float)


def _chosen_test(
    prepared: Prepared, options: OrientOptions, rng: Generator
) -> tuple[IndependenceTest, Floats | None, dict[str, Any]]:
    """With what `calibrated` needs to know of it, and its settings."""
    data, name = prepared.data, options.test
    settings: dict[str, Any] = {"method": options.method, "test": name, "alpha": options.level}
    if options.depth is not None:
        settings["depth"] = options.depth
    if name == "auto":
        test, name, why = suitable_test(data, rng)
        if name != "chisq" and (outliers := data.outliers()):
            settings["outliers"] = outliers
        settings |= {"test": name, "reason": f"{options.method.upper()} with the {name} test, since {why}."}
        return test, distinct_values(data, fits=name == "fisherz"), settings
    test = build_test(name, data, rng)
    if name == "kernel" and (rows := getattr(test, "rows", 0)) < data.table.rows:
        settings |= {"rows_searched": rows, "reason": f"The kernel test took a sample of {rows:,} rows."}
    return test, distinct_values(data, fits=name == "kernel" or not is_curved(data, rng)), settings


def matching_test(scored: Scored, prepared: Prepared, rng: Generator) -> IndependenceTest:
    """The test that sees the data as the score does."""
    return build_test("gsq", prepared.data, rng) if scored.gram is None else gram_test(scored.gram)


def _bound(
    free: Scored, prepared: Prepared, constraints: Constraints, test: IndependenceTest, rng: Generator
) -> Scored:
    """The best DAG that the knowledge and the given links allow.

    The free search comes first, so that the links which it finds, when given back, lead to the same graph.
    """
    found = free if constraints.empty else _with_lost_links(free.under(constraints, rng), free.links, test)
    if (
        prepared.links is not None
        and (constraints.bind(found.links) != (links := constraints.bind(prepared.links))).any()
    ):
        found = found.under(replace(constraints, forbidden=constraints.forbidden | ~links), rng)
    return found


def _with_lost_links(bound: Scored, free: Mask, test: IndependenceTest) -> Scored:
    """Knowledge changes what a link is measured against, which can take it just under the penalty.

    So a link that was found without the knowledge goes only if the other causes of its later end explain it.
    """
    lost = entries(bound.search.constraints.bind(free) & ~bound.links & bound.earlier)
    a, b = lost[p_values_given(test, lost, padded(successors(bound.dag.T))[lost[:, 1]]) < KEPT_LEVEL].T
    links = bound.links.copy()
    links[a, b] = links[b, a] = True
    return replace(bound, unscored=links & ~(bound.dag | bound.dag.T))


def _linked_pair(free: Scored, prepared: Prepared, options: OrientOptions, rng: Generator) -> Mask:
    """Two columns can afford a test of any dependence at all."""
    if prepared.data.size == len(prepared.data.numbers) == 2 and not free.links.any():
        outcome = build_test("kernel", prepared.data, rng).run(np.array([[0, 1]]), np.empty((1, 0), dtype=np.intp))
        return ~np.eye(2, dtype=bool) & bool(outcome.p_values[0] < min(options.level, PAIR_LEVEL))
    return np.zeros_like(free.dag)


def _unsupported_warning(prepared: Prepared, shown: Mask) -> Iterator[Note]:
    if prepared.links is not None and prepared.data.size > 2 and (extra := np.triu(prepared.links & ~shown)).any():
        text = "The data does not show these links of --graph, which were kept: {}."
        yield note_on_pairs("unsupported-links", text, pairs_in(extra), prepared.names)


def _chance_links_warning(prepared: Prepared, options: OrientOptions) -> Iterator[Note]:
    if prepared.links is None and (expected := chance_links(prepared.data.size, options.alpha)) >= CHANCE_LINKS:
        yield Note(
            "chance-links",
            f"With {prepared.data.size:,} columns, --alpha {options.alpha:g} lets in some {expected:,.0f} links by "
            "chance. Leave it out for a bar that rises with the number of columns.",
            expected=expected,
        )


def _settings(scored: Scored, prepared: Prepared, options: OrientOptions) -> Iterator[tuple[str, Any]]:
    yield "method", "order" if options.method == "auto" else options.method
    yield "score", scored.name
    yield "penalty", round((scored.lenient or scored.search.score).penalty, 2)
    reason = _REASONS[scored.name]
    if scored.rescaled:
        names = [prepared.names[k] for k in scored.rescaled]
        yield "ranked", names
        reason += f"; {listed(names) if len(names) < 4 else f'{len(names)} skewed columns'} were read by rank"
    if scored.inflation > 1:
        yield "inflation", scored.inflation
        reason += f"; all pairs depend a little, so a link needed {scored.inflation:g} times the usual evidence"
    if scored.gram is not None and scored.gram.rows < prepared.data.table.rows:
        yield "rows_searched", scored.gram.rows
        reason += f"; searched on a sample of {scored.gram.rows:,} rows"
    if scored.gram is not None and (outliers := prepared.data.outliers(besides=scored.rescaled)):
        yield "outliers", outliers
        reason += f"; {counted(outliers, 'outlying cell')} left out"
    yield "reason", reason + "."
