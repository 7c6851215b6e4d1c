"""`rank-factor`: items into factors, and the graph among the factors."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, takewhile
from typing import Any, TypedDict

import numpy as np
from numpy.random import Generator

from causalcli.commands.rank_factor import RankFactorOptions
from causalcli.commands.shared.estimate import Estimate, note_on_pairs, to_graph
from causalcli.errors import InputError, Note, joined, listed, suggestion
from causalcli.graph.constraints import Constraints
from causalcli.graph.mixed import MixedGraph, Pair, entries
from causalcli.limits import LINKED_FACTORS, PROBE_ROWS
from causalcli.methods.latent import response_styles as styles
from causalcli.methods.latent.assignment import FAINT, Assignment, assign
from causalcli.methods.latent.factor_graph import conditioning_sets, factor_pag
from causalcli.methods.latent.factor_model import FactorModel, twins_of
from causalcli.methods.latent.ranks import FactorRankTest
from causalcli.methods.structure.edges import EdgeStatistics
from causalcli.prepare.questionnaire import ELSEWHERE, Questionnaire, questionnaire_of, stem
from causalcli.prepare.roles import naturally
from causalcli.prepare.screening import by_reason
from causalcli.results import Edge, Graph, Node
from causalcli.search.fci import fci
from causalcli.search.subsets import p_values_given
from causalcli.stats.algebra import padded
from causalcli.stats.distributions import two_sided_tail
from causalcli.stats.interfaces import IndependenceTest
from causalcli.stats.noisy_covariance import CorrectedTest, partial_correlation
from causalcli.table import Table

POOR_RELIABILITY = 0.5

ROUTES = {
    "ranks": "Items were sorted by the ranks of their covariances.",
    "rotation": "No exact one-factor model fits, so items were sorted by their largest rotated loading.",
    "given": "The clusters were given.",
}


class FitIndices(TypedDict):
    chi_square: float
    degrees_of_freedom: int
    p_value: float
    rmsea: float
    cfi: float
    srmr: float
    misfits: bool


class QuestionnaireModel(TypedDict):
    fit: FitIndices
    unassigned: dict[str, str]


@dataclass(frozen=True)
class _Factors:
    """The variables of the graph, and the model of the items that `items` names in its order."""

    names: list[str]
    as_filed: list[str]
    """In the order in which the file first has an item of each."""
    warnings: Sequence[Note]
    items: list[str]
    model: FactorModel
    unassigned: dict[str, str]
    """The items that are in no factor, with the reason."""
    route: str
    notes: Mapping[str, Any] = field(default_factory=dict)


def rank_factor(table: Table, options: RankFactorOptions, rng: Generator) -> Graph:
    options.check_method()
    clusters, shared = ({}, {}) if options.clusters is None else _checked(options.clusters, table, options.items)
    survey = _read_rightly(questionnaire_of(table, set(chain(*clusters.values())) or None, options.cluster))
    factors = _given(survey, clusters, shared) if clusters else _found(survey, table.names, rng)
    graph, statistics = _linked(factors, options, rng)
    items = [name for name in survey.prepared.as_filed if name in factors.items]
    nodes = [_node(name, factors, items, graph) for name in factors.as_filed]
    unassigned = survey.aside | factors.unassigned
    model: QuestionnaireModel = {
        "fit": _fit_indices(factors.model),
        "unassigned": {name: unassigned[name] for name in table.names if name in unassigned},
    }
    reason = f"{ROUTES[factors.route]} {_directions(nodes)}"
    method, alpha = ("fci", options.level) if options.method == "fci" else ("likelihood", options.alpha)
    settings: dict[str, Any] = {"method": method, "alpha": alpha, "depth": options.depth, "clusters": factors.route}
    settings = {key: value for key, value in (settings | {"reason": Note(method, reason)}).items() if value is not None}
    warnings = tuple(_warnings(factors, model["fit"]))
    estimate = Estimate(graph, "pag", None, settings, warnings, statistics=statistics, nodes=nodes, model=model)
    result = to_graph("rank-factor", factors, replace(estimate, rows=survey.prepared.data.table.rows))
    if not options.items:
        return result
    return replace(result, nodes=(*nodes, *map(Node, items)), edges=(*result.edges, *_item_edges(nodes)))


def _read_rightly(survey: Questionnaire) -> Questionnaire:
    if survey.answers is None:
        return survey
    items, share = styles.without_misreading(survey.items, survey.answers.sample(PROBE_ROWS))
    text = f"About {share:.0%} of the rows answer the reversed items as if they were not. That was allowed for."
    warnings = (*survey.prepared.warnings, *[Note("misread-items", text, share=share)] * bool(share))
    return replace(survey, items=items, prepared=replace(survey.prepared, warnings=warnings))


def _directions(nodes: list[Node]) -> str:
    """The sign of a link means nothing without these."""
    rising = {node.id: [item for item, loading in node.extra["loadings"].items() if loading > 0] for node in nodes}
    mixed = [f"{n.id} rises with {joined(rising[n.id], 3)}" for n in nodes if rising[n.id] != n.extra["indicators"]]
    return f"{joined(mixed, joint='; ')}." if mixed else "Each factor rises with all its items."


def factor_names(clusters: Sequence[Sequence[str]], taken: Collection[str]) -> list[str]:
    """The stem that most of a factor's items share, or else the words that they start with, or else F1, F2, ...."""
    wishes = [_shared_name(items) for items in clusters]
    firsts = [min(map(naturally, items)) for items in clusters]
    names: list[str] = []
    for wish, first in zip(wishes, firsts, strict=True):
        name = wish if wish and wishes.count(wish) == 1 else f"F{sorted(firsts).index(first) + 1}"
        while name in taken or name in names:
            name += "*"
        names.append(name)
    return names


def _shared_name(items: Sequence[str]) -> str:
    [(common, count)] = Counter(map(stem, sorted(items))).most_common(1)
    if count > len(items) / 2 and common:
        return common
    words = zip(*(re.split(r"(?<=[\W_])", name) for name in items), strict=False)
    return re.sub(r"[\W_]+$", "", "".join(word[0] for word in takewhile(lambda word: len(set(word)) == 1, words)))


def _found(survey: Questionnaire, columns: list[str], rng: Generator) -> _Factors:
    items = survey.items if survey.answers is None else styles.roughly_without_agreement(survey.items)
    if (assignment := assign(items, rng)) is None:
        raise InputError(
            "The columns show no factor structure: they do not fall into groups of two or more that each measure one "
            f"hidden trait. {ELSEWHERE} If you know the groups, give them with --clusters."
        )
    names = factor_names([[survey.names[item] for item in cluster] for cluster in assignment.clusters], columns)
    unassigned = {
        survey.names[item]: _why([names[k] for k in factors]) for item, factors in assignment.unassigned.items()
    }
    return _measured(survey, assignment, names, unassigned)


def _why(factors: list[str]) -> str:
    if len(factors) == 1:
        return f"goes with {factors[0]}, but does not measure it alone"
    return f"loads on both {' and '.join(sorted(factors))}" if factors else "loads on no factor"


def _checked(
    clusters: Mapping[str, tuple[str, ...]], table: Table, drawn: bool
) -> tuple[dict[str, list[str]], dict[str, str]]:
    """The clusters in the order of their names, and apart from them the items that they put under several factors."""
    homes: dict[str, list[str]] = {}
    for factor in sorted(clusters):
        for item in dict.fromkeys(clusters[factor]):
            homes.setdefault(item, []).append(factor)
    if unknown := [item for item in homes if item not in table.names and item not in table.left_out]:
        fix = suggestion(unknown[0], table.names)
        if unknown[0] in clusters:
            fix = "A factor of other factors is not supported: remove its line."
        raise InputError(f"--clusters names {listed(unknown)}, but the data has no such column. {fix}")
    if drawn and (both := [factor for factor in clusters if factor in homes]):
        raise InputError(f"{listed(both)} names both a factor and an item, so --items cannot draw it. Rename one.")
    own = {f: [item for item in table.names if homes.get(item) == [f]] for f in sorted(clusters)}
    _refuse_small(own)
    return own, {item: _why(factors) for item, factors in homes.items() if len(factors) > 1}


def _refuse_small(clusters: Mapping[str, list[str]]) -> None:
    if not clusters:
        raise InputError("--clusters names no factor. Give each with its items, or leave the option out.")
    if small := [factor for factor, items in clusters.items() if len(items) < 2]:
        raise InputError(
            f"Each factor needs at least two usable items of its own, and {listed(small)} has fewer. Add items or "
            f"leave the factor out. {ELSEWHERE}"
        )


def _given(survey: Questionnaire, clusters: dict[str, list[str]], shared: dict[str, str]) -> _Factors:
    usable = {factor: [item for item in survey.names if item in items] for factor, items in clusters.items()}
    _refuse_small(usable)
    assignment = Assignment(tuple(tuple(map(survey.names.index, items)) for items in usable.values()), "given")
    measured = _measured(survey, assignment, list(usable), shared)
    if hollow := [name for name, share in zip(usable, measured.model.reliability, strict=True) if share < 0.1]:
        raise InputError(
            f"The items of {listed(hollow)} have next to nothing in common, so they measure no factor. "
            f"Check --clusters, or leave it out to have the items sorted. {ELSEWHERE}"
        )
    return measured


def _measured(survey: Questionnaire, assignment: Assignment, names: list[str], unassigned: dict[str, str]) -> _Factors:
    """Each factor points the way that most of its items do or, at a tie, the way of the first by name."""
    model, warnings = assignment.fitted(survey.items), survey.prepared.warnings
    model, share = styles.without_agreement(model) if survey.items.rated else (model, 0)
    text = f"Some people agree more with everything, which makes {share:.0%} of an item's variance. It was taken out."
    warnings += (Note("acquiescence", text, share=share),) * bool(share)
    signs = np.sign(model.slopes) * (1 + np.diff(model.owner, prepend=-1) / 2)
    model = replace(model, slopes=model.slopes * np.copysign(1, np.bincount(model.owner, signs))[model.owner])
    items = [survey.names[item] for item in assignment.kept]
    filed = dict.fromkeys(names[model.owner[items.index(name)]] for name in survey.prepared.as_filed if name in items)
    return _Factors(names, list(filed), warnings, items, model, unassigned, assignment.route)


def _linked(
    measured: _Factors, options: RankFactorOptions, rng: Generator
) -> tuple[MixedGraph, dict[Pair, EdgeStatistics]]:
    """A factor has no units, so an edge has no weight."""
    model, size = measured.model, len(measured.names)
    constraints, readings = _constraints(options, measured.names), model.noisy_scores()
    if size == 1:
        return MixedGraph.from_links(np.zeros((1, 1), dtype=bool)), {}
    test: IndependenceTest
    if options.method == "fci":
        test = FactorRankTest(model.items.correlation, model.items.rows, model.clusters)
        graph, fit = fci(test, constraints, options.level, options.depth), None
    elif size <= LINKED_FACTORS:
        test = CorrectedTest(readings)
        graph, fit = factor_pag(readings, constraints, options.alpha, options.depth, model.fit.dispersion, rng)
    else:
        raise InputError(f"There are {size} factors, and the limit is {LINKED_FACTORS}. Use --columns or --method fci.")
    pairs = entries(np.triu(graph.links))
    covariance, sets = readings.corrected if fit is None else fit.covariance, conditioning_sets(graph, pairs)
    p_values = np.nan_to_num(p_values_given(test, pairs, padded(sets)), nan=1)
    if fit is not None and fit.links.any():
        # Given a whole clique, a test has far less power than the sparse model that found the link.
        p_values = np.where(fit.links[*pairs.T], two_sided_tail(fit.z_scores()[*pairs.T]), p_values)
    statistics = {}
    for (a, b), given, p_value in zip(pairs.tolist(), sets, p_values.tolist(), strict=True):
        strength = partial_correlation(covariance, [a, b, *given])
        statistics[a, b] = EdgeStatistics(p_value, strength, -1 if strength < 0 else 1, weight=None)
    return graph, statistics


def _constraints(options: RankFactorOptions, names: list[str]) -> Constraints:
    if (knowledge := options.knowledge) and (unknown := sorted(knowledge.names.difference(names))):
        raise InputError(
            f"The knowledge names {listed(unknown)}, but here it is about the factors, which are "
            f"{listed(sorted(names), most=20)}. To name them yourself, give --clusters."
        )
    return Constraints.of(knowledge, names)


def _fit_indices(model: FactorModel) -> FitIndices:
    fit, size = model.fit, model.items.size
    unrelated = -fit.rows * model.items.log_determinant - size * (size - 1) / 2
    excess = max(fit.chi_square - fit.df, 0)
    return {
        "chi_square": fit.chi_square,
        "degrees_of_freedom": max(fit.df, 0),
        "p_value": fit.p_value,
        "rmsea": fit.rmsea,
        "cfi": 1 - excess / max(unrelated, excess, 1e-9),
        "srmr": float(np.sqrt((model.residuals[np.triu_indices(size)] ** 2).mean())),
        "misfits": fit.p_value < 1e-3 and fit.rmsea > 0.015,  # Beyond chance, and by enough to matter.
    }


def _warnings(factors: _Factors, fit: FitIndices) -> Iterator[Note]:
    model, names, items = factors.model, factors.names, factors.items
    if unassigned := factors.unassigned:
        yield Note("unassigned-items", f"Left out of the factors: {by_reason(unassigned)}.", unassigned)
    if fit["misfits"]:
        a, b = (items[k] for k in sorted(divmod(int(np.abs(model.residuals).argmax()), len(items))))
        text = (
            f"The model of one factor for each item does not fit (RMSEA {fit['rmsea']:.3f}), least of all for "
            f"{a!r} with {b!r}. Take the factors as approximate: a weak link between two of them may come from items "
            "that reflect both."
        )
        yield Note("misfit", text, (a, b))
    if idle := [item for item, loading in zip(items, model.loadings, strict=True) if abs(loading) < FAINT]:
        text = f"These have next to nothing to do with the factor that they are under: {listed(idle)}."
        yield Note("faint-loadings", text, idle)
    if poor := sorted(name for name, share in zip(names, model.reliability, strict=True) if share < POOR_RELIABILITY):
        text = f"The items measure {listed(poor)} poorly (reliability under {POOR_RELIABILITY})"
        yield Note("poor-reliability", f"{text}, so links may be missed.", factors=poor)
    if twins := (twins_of(model) if factors.route == "given" else []):
        text = "These scales cannot be told from one factor, so their links mean little: {}. Join them in --clusters."
        yield note_on_pairs("same-factor", text, twins, names, "and")
    if len(names) == 1:
        yield Note("one-factor", f"All items measure one factor, so there is no graph among factors. {ELSEWHERE}")


def _node(name: str, factors: _Factors, items: list[str], graph: MixedGraph) -> Node:
    """`items` are in the order of the file. Only an edge with two tails shows selection."""
    model, factor = factors.model, factors.names.index(name)
    own = {factors.items[k]: float(model.loadings[k]) for k in np.flatnonzero(model.owner == factor)}
    loadings = {item: own[item] for item in items if item in own}
    extra = {"indicators": list(loadings), "loadings": loadings, "reliability": float(model.reliability[factor])}
    return Node(name, "latent", extra | {"selected": bool(graph.undirected[factor].any()) or None})


def _item_edges(factors: list[Node]) -> Iterator[Edge]:
    for factor in factors:
        for item, loading in factor.extra["loadings"].items():
            size = min(max(loading, -1), 1)
            yield Edge(factor.id, item, oriented_by="measurement", strength=size, sign=-1 if loading < 0 else 1)
