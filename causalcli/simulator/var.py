"""Time series from a sparse, stable vector autoregression, perhaps subsampled, aggregated or partly hidden."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats, Indices
from causalcli.results import Edge, Node
from causalcli.simulator import Scenario
from causalcli.simulator.sampling import NON_GAUSSIAN_NOISES, Simulation, drawn_table, random_weights, spans, true_graph
from causalcli.table import Column

LAGS = 3
BURN_IN = 300
LARGEST_SPECTRAL_RADIUS = 0.95
FACTOR = 2
OBSERVED_PER_HIDDEN, DRIVEN_PER_HIDDEN = 5, 3


class System(NamedTuple):
    """One entry per link, of which the first are those of each series on itself; and each series' unit."""

    sources: Indices
    targets: Indices
    lags: Indices
    weights: Floats
    units: Floats

    def continued(self, past: Floats, noise: Floats) -> Floats:
        """The last LAGS rows of `past`, and one more for each row of `noise`."""
        size = past.shape[1]
        values = np.vstack([past[-LAGS:], noise])
        cells, back = values.ravel(), self.sources - self.lags * size
        for t in range(LAGS, len(values)):
            values[t] += np.bincount(self.targets, self.weights * cells[back + t * size], size)
        return values


def var(scenario: Scenario, rng: Generator) -> Simulation:
    """Each series depends on its last value, and the links between series take one to three steps."""
    system = _random_system(scenario, rng)
    return _observed(system, scenario, rng, {"lags": int(system.lags.max())}, gaussian=True)


def subsampled(scenario: Scenario, rng: Generator, aggregate: bool = False) -> Simulation:
    """The autocorrelation is high enough for something to be left of it a row later."""
    system = _random_system(scenario, rng, own_range=(0.55, 0.8))
    system = system._replace(lags=np.ones_like(system.lags))
    return _observed(system, scenario, rng, {"factor": FACTOR}, aggregate=aggregate)


def aggregated(scenario: Scenario, rng: Generator) -> Simulation:
    return subsampled(scenario, rng, aggregate=True)


def confounded_var(scenario: Scenario, rng: Generator) -> Simulation:
    """Slow hidden series drive some of the others. Nothing feeds back into them, so the system stays stable."""
    observed, size = _random_system(scenario, rng), scenario.variables
    hidden, each = size + np.arange(max(size // OBSERVED_PER_HIDDEN, 1)), min(size, DRIVEN_PER_HIDDEN)
    driven = rng.choice(size, len(hidden) * each, replace=False)
    loadings = random_weights(len(driven), rng, 0.5, 0.9)
    sources, targets = np.r_[observed.sources, hidden, hidden.repeat(each)], np.r_[observed.targets, hidden, driven]
    weights = np.r_[observed.weights, rng.uniform(0.75, 0.9, len(hidden)), loadings]
    system = System(sources, targets, np.ones_like(sources), weights, np.r_[observed.units, np.ones(len(hidden))])
    return _observed(system, scenario, rng, {"hidden": len(hidden)})


def _random_system(scenario: Scenario, rng: Generator, own_range: tuple[float, float] = (0.2, 0.7)) -> System:
    """Each series' effect on itself lies in `own_range`."""
    size, count = scenario.variables, scenario.edges
    sources, offsets = np.divmod(rng.choice(size * (size - 1), count, replace=False), size - 1)
    targets, own = (sources + 1 + offsets) % size, rng.uniform(*own_range, size)
    weights = random_weights(count, rng, 0.2, 0.4)
    # A system is stable if it would be with every weight positive.
    while _spectral_bound(sources, targets, np.abs(weights), own) > LARGEST_SPECTRAL_RADIUS:
        weights *= 0.9
    series, lags = np.arange(size), np.append(np.ones(size, dtype=np.intp), rng.integers(1, LAGS + 1, count))
    return System(np.r_[series, sources], np.r_[series, targets], lags, np.r_[own, weights], 10 ** rng.random(size))


def _spectral_bound(sources: Indices, targets: Indices, weights: Floats, own: Floats) -> float:
    """The Collatz-Wielandt bound on the spectral radius of positive weights, tightened by power iteration."""
    state = np.ones(len(own))
    for _ in range(100):
        before = state / state.max()
        state = own * before + np.bincount(targets, weights * before[sources], len(own))
    return float((state / before).max())


def _observed(
    system: System,
    scenario: Scenario,
    rng: Generator,
    model: dict[str, int],
    gaussian: bool = False,
    aggregate: bool = False,
) -> Simulation:
    """A row is the last, or the mean, of the model's `factor` steps. Series beyond the scenario's are hidden."""
    size, shown, factor = len(system.units), scenario.variables, model.get("factor", 1)

    def draw(rng: Generator) -> Iterator[Floats]:
        laws = [] if gaussian else [NON_GAUSSIAN_NOISES[k] for k in rng.integers(len(NON_GAUSSIAN_NOISES), size=size)]

        def noise(steps: int) -> Floats:
            return rng.normal(size=(steps, size)) if gaussian else np.column_stack([law(rng, steps) for law in laws])

        past = system.continued(np.zeros((LAGS, size)), noise(BURN_IN))
        for span in spans(scenario.rows, size * factor):
            past = system.continued(past, noise(factor * len(span)))
            steps = past[LAGS:].reshape(-1, factor, size)
            yield ((steps.mean(axis=1) if aggregate else steps[:, -1]) * system.units)[:, :shown]

    nodes = [Node(f"x{k}") if k < shown else Node(f"h{k - shown}", "latent") for k in range(size)]
    weights = system.weights * system.units[system.targets] / system.units[system.sources]
    links = zip(system.sources, system.targets, system.lags.tolist(), weights.tolist(), strict=True)
    edges = (Edge(nodes[a].id, nodes[b].id, lag=lag, weight=weight) for a, b, lag, weight in links)
    table = drawn_table((Column(node.id) for node in nodes[:shown]), draw, scenario, rng)
    return Simulation(table, true_graph("lagged", nodes, edges, **model))
