"""The methods that find an equivalence class, or with hidden causes a PAG, from a study."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Mask
from causalcli.commands.orient import OrientOptions
from causalcli.commands.shared.estimate import Finding
from causalcli.errors import counted, listed
from causalcli.graph.constraints import Constraints
from causalcli.limits.structure import RESTARTED_VARIABLES
from causalcli.methods.structure.scored import CROWD, Scored, best_dag, chance_links
from causalcli.prepare.prepared import Study, named_pairs
from causalcli.prepare.screening import refuse_categories
from causalcli.search.pc import orient_dag, orient_links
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
PAIR_LEVEL = 1e-4


def build_test(name: str, data: Dataset | Table, rng: Generator) -> IndependenceTest:
    """The test that `--test` names."""
    tests = {"fisherz": fisherz, "rank": rank, "chisq": chisq, "gsq": gsq, "mixed": mixed, "kernel": kernel}
    return tests[name](data if isinstance(data, Dataset) else Dataset(data), rng)


def suitable_test(data: Dataset, rng: Generator) -> tuple[IndependenceTest, str, str]:
    """A test fast enough for a search and valid on this data, with its name and the reason for it."""
    from causalcli.methods.structure.scored import is_curved

    if not data.numbers:
        return chisq(data, rng), "chisq", "every column is a category"
    if is_curved(data, rng):
        return mixed(data, rng), "mixed", "some links bend"
    test = gram_test(data.gram)
    if len(data.numbers) < data.size:
        return test, "mixed", "the table mixes numbers and categories"
    return test, "fisherz", "the links are straight"


def gram_test(gram: Gram) -> IndependenceTest:
    """Fisher's z where each variable is one feature, and otherwise its counterpart for blocks."""
    if len(gram.correlation) > gram.layout.size:
        return BlockTest(gram)
    return FisherZ(gram.correlation, gram.rows, gram.pair_rows)


def fisherz(data: Dataset, rng: Generator) -> IndependenceTest:
    refuse_categories(data.table, "--test fisherz", "Use --test mixed")
    return gram_test(data.plain_gram)


def rank(data: Dataset, rng: Generator) -> IndependenceTest:
    refuse_categories(data.table, "--test rank", "Use --test mixed")
    return gram_test(data.ranked_gram())


def mixed(data: Dataset, rng: Generator) -> IndependenceTest:
    return BlockTest(data.nonlinear(data.straight).gram)


def chisq(data: Dataset, rng: Generator) -> IndependenceTest:
    from causalcli.stats.contingency import CountTest

    return CountTest(data.counts, "chisq")


def gsq(data: Dataset, rng: Generator) -> IndependenceTest:
    from causalcli.stats.contingency import CountTest

    return CountTest(data.counts, "gsq")


def kernel(data: Dataset, rng: Generator) -> IndependenceTest:
    from causalcli.stats.kernels import KernelTest

    return KernelTest(data.independent_table(), rng)


def by_order(study: Study, options: OrientOptions, rng: Generator) -> Finding:
    free = best_dag(study.data, options.alpha, rng)
    test = _test_beside(free, study, rng)
    bound = _bound(free, study, study.constraints, rng)
    dag = bound.dag
    links = bound.links | _linked_pair(free, study, options, rng) if study.links is None else study.links
    graph = orient_dag(dag, links, test, study.constraints, bound.rivalled(rng))
    if not study.constraints.empty:
        unbound = orient_dag(free.dag, free.dag | free.dag.T, test, Constraints.none(graph.size), free.rivalled(rng))
        graph.overruled |= study.constraints.denied_by(unbound)
    warnings = (*_unsupported(study, bound.links), *_by_chance(study, options))
    return Finding(
        graph, study.class_kind, test, dict(_told(free, study, options)), warnings, favoured=1.0 * dag - dag.T
    )


def by_order_with_hidden_causes(study: Study, options: OrientOptions, rng: Generator) -> Finding:
    from causalcli.search.fci import pag_from_dag

    # Here --alpha is the level of the tests. A score that let in 1% of all pairs would drown them in false links.
    # Hidden causes leave triangles that no order removes, so a wide table does not pay for restarts.
    free = best_dag(study.data, None, rng, "full" if study.data.size <= RESTARTED_VARIABLES else "settled")
    test = _test_beside(free, study, rng) if options.test == "auto" else build_test(options.test, study.data, rng)
    dag = _bound(free, study, study.constraints.with_hidden_causes(), rng).dag
    pag = pag_from_dag(dag, test, study.constraints, options.level, options.depth, study.links)
    told = dict(_told(free, study, options))
    return Finding(pag, "pag", test, told | {"latent": True, "alpha": options.level})


def by_pc(study: Study, options: OrientOptions, rng: Generator) -> Finding:
    from causalcli.search.pc import Skeleton, pc_skeleton

    test, told = _chosen_test(study, options, rng)
    if study.links is None:
        skeleton = pc_skeleton(test, study.constraints, options.level, options.depth)
    else:
        skeleton = Skeleton(study.links, frozenset(), frozenset())
    graph = orient_links(skeleton.links, test, study.constraints, options.level, options.depth)
    graph.overruled |= skeleton.overruled
    graph.capped |= skeleton.capped
    return Finding(graph, study.class_kind, test, told)


def by_fci(study: Study, options: OrientOptions, rng: Generator) -> Finding:
    from causalcli.search.fci import fci

    test, told = _chosen_test(study, options, rng)
    return Finding(fci(test, study.constraints, options.level, options.depth, study.links), "pag", test, told)


def _chosen_test(study: Study, options: OrientOptions, rng: Generator) -> tuple[IndependenceTest, dict[str, Any]]:
    told: dict[str, Any] = {"method": options.method, "test": options.test, "alpha": options.level}
    if options.depth is not None:
        told["depth"] = options.depth
    if options.test != "auto":
        return build_test(options.test, study.data, rng), told
    test, name, why = suitable_test(study.data, rng)
    if name != "chisq" and (outliers := study.data.outliers()):
        told["outliers"] = outliers
    return test, told | {"test": name, "reason": f"{options.method.upper()} with the {name} test, since {why}."}


def _test_beside(scored: Scored, study: Study, rng: Generator) -> IndependenceTest:
    """The test that sees the data as the score does."""
    return build_test("gsq", study.data, rng) if scored.gram is None else gram_test(scored.gram)


def _bound(free: Scored, study: Study, constraints: Constraints, rng: Generator) -> Scored:
    """The best DAG that the knowledge and the given links allow.

    The free search comes first, so that the links which it finds, when given back, lead to the same graph.
    """
    found = free if constraints.empty else free.under(constraints, rng)
    if study.links is not None and (constraints.bind(found.links) != (links := constraints.bind(study.links))).any():
        found = found.under(replace(constraints, forbidden=constraints.forbidden | ~links), rng)
    return found


def _linked_pair(free: Scored, study: Study, options: OrientOptions, rng: Generator) -> Mask:
    """Two columns can afford a test of any dependence at all."""
    if study.data.size == len(study.data.numbers) == 2 and not free.links.any():
        outcome = build_test("kernel", study.data, rng).run(np.array([[0, 1]]), np.empty((1, 0), dtype=np.intp))
        return ~np.eye(2, dtype=bool) & bool(outcome.p_values[0] < min(options.level, PAIR_LEVEL))
    return np.zeros_like(free.dag)


def _unsupported(study: Study, shown: Mask) -> Iterator[str]:
    if study.links is not None and study.data.size > 2 and (extra := np.triu(study.links & ~shown)).any():
        named = named_pairs(extra, study.names)
        yield f"The data does not show these links of --graph, which were kept: {named}."


def _by_chance(study: Study, options: OrientOptions) -> Iterator[str]:
    if study.links is None and (expected := chance_links(study.data.size, options.alpha)) >= CROWD:
        yield (
            f"With {study.data.size:,} columns, --alpha {options.alpha:g} lets in some {expected:,.0f} links by "
            "chance. Leave it out for a bar that rises with the number of columns."
        )


def _told(scored: Scored, study: Study, options: OrientOptions) -> Iterator[tuple[str, Any]]:
    yield "method", "order" if options.method == "auto" else options.method
    yield "score", scored.name
    yield "penalty", round((scored.lenient or scored.search.score).penalty, 2)
    reason = _REASONS[scored.name]
    if scored.rescaled:
        names = [study.names[k] for k in scored.rescaled]
        yield "ranked", names
        reason += f"; {listed(names) if len(names) < 4 else f'{len(names)} skewed columns'} were read by rank"
    if scored.inflation > 1:
        yield "inflation", scored.inflation
        reason += f"; all pairs depend a little, so a link needed {scored.inflation:g} times the usual evidence"
    if scored.gram is not None and scored.gram.rows < study.data.table.rows:
        yield "rows_searched", scored.gram.rows
        reason += f"; searched on a sample of {scored.gram.rows:,} rows"
    if scored.gram is not None and (outliers := study.data.outliers(besides=scored.rescaled)):
        yield "outliers", outliers
        reason += f"; {counted(outliers, 'outlying cell')} left out"
    yield "reason", reason + "."
