"""PCMCI (Runge et al. 2019): PC on the graph unrolled in time, then momentary conditional independence.

The test's variables are numbered lag * p + series, and reach back twice the lags.
"""

from collections.abc import Iterator

import numpy as np

from causalcli import progress
from causalcli.arrays import Floats, Indices, Mask
from causalcli.graph.mixed import successors
from causalcli.limits import QUERY_BATCH
from causalcli.methods.temporal.equation import Equation, Terms
from causalcli.methods.temporal.links import Dynamics, Link, Rules, link_of, strongest_lags
from causalcli.search.subsets import deepest
from causalcli.stats.algebra import PAD, padded
from causalcli.stats.interfaces import IndependenceTest, Outcome
from causalcli.stats.time.series import Series


def pcmci(
    series: Series, lags: int, test: IndependenceTest, rules: Rules, alpha: float, depth: int | None, within: Mask
) -> Dynamics:
    """`within` (p, p) are effects within a step, which are taken as given."""
    size = series.size
    parents = likely_parents(test, lags, rules.forbidden, alpha, depth)
    statistics, p_values = momentary_tests(test, lags, parents, within)
    shown = p_values <= alpha
    shown[0] = within
    overruled = shown.any(axis=0) & rules.forbidden
    linked = shown & ~rules.forbidden
    for source, target in np.argwhere(rules.required & ~linked.any(axis=0)).tolist():
        linked[1 + p_values[1:, source, target].argmin(), source, target] = True
    terms, chosen = Terms(series, lags), [np.flatnonzero(linked[..., target]).tolist() for target in range(size)]
    equations = [Equation(terms, target, chosen[target]) for target in range(size)]
    links = [link for equation in equations for link in _links(equation, p_values, shown)]
    residuals = np.array([equation.residuals for equation in equations]).T
    tests = strongest_lags(statistics[1:], p_values[1:], lags)
    metadata = {"method": "pcmci", "alpha": alpha, **({} if depth is None else {"depth": depth})}
    return Dynamics(lags, links, *tests, np.zeros(shown.shape), terms.rows, residuals, metadata, overruled)


def likely_parents(test: IndependenceTest, lags: int, forbidden: Mask, alpha: float, depth: int | None) -> Indices:
    """PC1: each level tests every remaining lag given the strongest others. Shape (p, most), padded, best first."""
    size = len(forbidden)
    targets, sources = np.nonzero(np.tile(~forbidden.T, lags))
    sources += size
    weakest = np.stack([np.full(len(sources), np.inf), np.zeros(len(sources))])
    for count in range(deepest(test, depth) + 1):
        progress.report("Choosing conditions", count / (count + 2))
        firsts = np.searchsorted(targets, targets)
        asked = np.flatnonzero(np.bincount(targets, minlength=size)[targets] > count)
        if not len(asked):
            break
        others = firsts[asked, None] + np.arange(count)
        others += others >= asked[:, None]
        statistics, p_values = _run(test, np.column_stack([sources[asked], targets[asked]]), sources[others])
        weakest[:, asked] = np.minimum(weakest[0, asked], np.abs(statistics)), np.maximum(weakest[1, asked], p_values)
        kept = np.flatnonzero(weakest[1] <= alpha)
        kept = kept[np.lexsort((-weakest[0, kept], weakest[1, kept], targets[kept]))]
        targets, sources, weakest = targets[kept], sources[kept], weakest[:, kept]
    parents = np.full((size, np.bincount(targets, minlength=1).max()), PAD)
    parents[targets, np.arange(len(targets)) - np.searchsorted(targets, targets)] = sources
    return parents


def momentary_tests(test: IndependenceTest, lags: int, parents: Indices, same_step: Mask) -> Outcome:
    """Each lag given the parents of both ends. Shapes: (lags + 1, p, p), indexed [lag, source, target]."""
    size = len(parents)
    parents = np.hstack([padded(successors(same_step.T)), parents])
    parents = parents[:, : max(test.most_given // 2, 1)]
    asked = np.ones((lags + 1, size, size), dtype=bool)
    asked[0] = same_step
    variables, targets = np.nonzero(asked.reshape(-1, size))
    statistics, p_values = np.zeros(asked.shape), np.ones(asked.shape)
    for start in range(0, len(targets), QUERY_BATCH):
        progress.report("Testing lags", start / len(targets))
        cause, effect = variables[start : start + QUERY_BATCH], targets[start : start + QUERY_BATCH]
        earlier = parents[cause % size]
        given = np.hstack([parents[effect], np.where(earlier == PAD, PAD, earlier + (cause - cause % size)[:, None])])
        given[given == cause[:, None]] = PAD
        given.sort(axis=1)
        given[:, :-1][given[:, :-1] == given[:, 1:]] = PAD
        given.sort(axis=1)
        counts = (given != PAD).sum(axis=1)
        for count in np.flatnonzero(np.bincount(counts)).tolist():
            alike = np.flatnonzero(counts == count)
            pairs, places = np.column_stack([cause[alike], effect[alike]]), cause[alike] * size + effect[alike]
            statistics.flat[places], p_values.flat[places] = test.run(pairs, given[alike, given.shape[1] - count :])
    return Outcome(statistics, p_values)


def _run(test: IndependenceTest, pairs: Indices, given: Indices) -> Outcome:
    parts = [
        test.run(pairs[at : at + QUERY_BATCH], given[at : at + QUERY_BATCH]) for at in range(0, len(pairs), QUERY_BATCH)
    ]
    return Outcome(*map(np.concatenate, zip(*parts, strict=True)))


def _links(equation: Equation, p_values: Floats, shown: Mask) -> Iterator[Link]:
    """A link that the test sees and a straight line does not has no weight. Nor has one with many categories."""
    columns = equation.terms.series.columns
    for term in equation.chosen:
        place = (*divmod(term, len(columns)), equation.target)
        link = link_of(equation, [term], float(p_values[place]))._replace(required=not shown[place])
        ends = (columns[link.source], columns[link.target])
        has_labels = any(end.kind == "category" and len(end.levels) > 2 for end in ends)
        is_faint = link.strength**2 * equation.df < -np.log(max(link.p_value, 1e-300))
        yield link._replace(weight=None, strength=abs(link.strength)) if has_labels or is_faint else link
    equation.release()
