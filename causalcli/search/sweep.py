"""Adds and drops the edges of a graph among error-free variables, by the likelihood of their noisy readings."""

import numpy as np

from causalcli.arrays import Floats, Mask
from causalcli.graph.constraints import Constraints
from causalcli.graph.walks import topological_order
from causalcli.limits import FEWEST_SWEEP_ROUNDS, SWEEP_ROUNDS, SWEEP_VARIABLES
from causalcli.stats.noisy_covariance import GraphFit, Quadratic, fit_graph


def refined(fit: GraphFit, constraints: Constraints, penalty: float, undirected: Mask | None = None) -> GraphFit:
    """Add and drop edges while that lowers the cost. The variables in `undirected` (p,) have links, and no parents."""
    size = fit.readings.size
    undirected = np.zeros(size, dtype=bool) if undirected is None else undirected
    links = np.outer(undirected, undirected) & ~np.eye(size, dtype=bool)
    links &= ~(constraints.forbidden & constraints.forbidden.T)
    required = constraints.required
    most = size * size
    for _ in range(max(int(SWEEP_ROUNDS * min(SWEEP_VARIABLES / size, 1) ** 4), FEWEST_SWEEP_ROUNDS)):
        arrows = _forward(fit.arrows | constraints.not_ancestor.T, undirected) & ~constraints.forbidden | fit.arrows
        held = np.concatenate([fit.arrows[arrows], fit.links[np.triu(links)]])
        fixed = np.concatenate([required[arrows], (required | required.T)[np.triu(links)]])
        wanted, moves = _stepwise(fit.quadratic(arrows, links), held, fixed, penalty, most)
        if not moves:
            break
        chosen = np.zeros((2, size, size), dtype=bool)
        chosen[0, arrows], chosen[1, np.triu(links)] = np.split(wanted, [arrows.sum()])
        trial = fit_graph(fit.readings, chosen[0], chosen[1] | chosen[1].T, near=fit)
        if trial.cost(penalty) < fit.cost(penalty):
            fit = trial
        elif not (most := moves // 3):
            break
    return fit


def _forward(precedes: Mask, undirected: Mask) -> Mask:
    """The arrows that one order of the variables allows, which has the undirected ones first."""
    order = topological_order(precedes & ~undirected)
    if len(order) < len(precedes):
        return np.zeros_like(precedes)
    rank = np.argsort(sorted(order, key=lambda node: not undirected[node]))
    allowed: Mask = (rank[:, None] < rank) & ~undirected
    return allowed


def _stepwise(quadratic: Quadratic, held: Mask, fixed: Mask, penalty: float, most: int) -> tuple[Mask, int]:
    """The edges that are left after at most so many moves, each the best by the quadratic, and the number of moves.

    This is stepwise regression by the sweep operator: an edge in the model shows its Wald statistic, and one outside
    it its score statistic.
    """
    values, score, information = quadratic
    inside = np.concatenate([held, np.ones(len(values) - len(held), dtype=bool)])
    scale = np.sqrt(information.diagonal())
    table, effects = _swept(information / scale / scale[:, None], (score + information @ values) / scale, inside)
    table, effects, held = table[: len(held), : len(held)], effects[: len(held)], held.copy()
    diagonal = table.diagonal().copy()
    # Sweeps are kept as updates of rank one, so that a move costs one column and not the whole table.
    most = min(most, len(held))
    columns, pivots = np.empty((most, len(held))), np.empty(most)
    for moves in range(most):
        change = effects**2 / np.maximum(np.abs(diagonal), 1e-7)
        gains = np.where(held, penalty - change, change - penalty) * ~fixed
        if gains[edge := int(gains.argmax())] <= 1e-6:
            return held, moves
        column = table[edge] - columns[:moves, edge] / pivots[:moves] @ columns[:moves]
        pivot = column[edge]
        column[edge] += 1 if held[edge] else -1
        columns[moves], pivots[moves] = column, pivot
        effects -= column * (effects[edge] / pivot)
        diagonal -= column**2 / pivot
        # An update of rank one leaves the pivot's own entry off by two.
        table[edge, edge] += 2 if held[edge] else -2
        diagonal[edge], held[edge] = -1 / pivot, not held[edge]
    return held, most


def _swept(information: Floats, target: Floats, inside: Mask) -> tuple[Floats, Floats]:
    """The normal equations, swept on the parameters `inside` the model."""
    inverse = np.linalg.inv(information[inside][:, inside])
    across = information[inside][:, ~inside]
    slopes = inverse @ across
    table, effects = np.empty_like(information), np.empty_like(target)
    table[np.ix_(inside, inside)] = -inverse
    table[np.ix_(inside, ~inside)], table[np.ix_(~inside, inside)] = slopes, slopes.T
    table[np.ix_(~inside, ~inside)] = information[~inside][:, ~inside] - across.T @ slopes
    effects[inside] = inverse @ target[inside]
    effects[~inside] = target[~inside] - across.T @ effects[inside]
    return table, effects
