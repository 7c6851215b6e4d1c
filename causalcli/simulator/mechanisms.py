"""Random mechanisms: how one variable follows from its parents.

Each maker takes the number of levels of each parent (0 for a number, which arrives standardized).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from causalcli.arrays import Floats

Noise: TypeAlias = Callable[[Generator, int], Floats]
Effect: TypeAlias = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Mechanism:
    draw: Callable[[Floats, Generator], Floats]
    """(parents, rows) -> (rows,)."""
    levels: int = 0
    weights: Sequence[float | None] | None = None
    """Per parent, the slope of an effect that is linear."""


Maker: TypeAlias = Callable[[Sequence[int], Generator], Mechanism]

# Each has mean 0 and variance 1.
NON_GAUSSIAN_NOISES: tuple[Noise, ...] = (
    lambda rng, rows: rng.uniform(-(3**0.5), 3**0.5, rows),
    lambda rng, rows: rng.laplace(0, 0.5**0.5, rows),
    lambda rng, rows: rng.exponential(1, rows) - 1,
    lambda rng, rows: 1 - rng.exponential(1, rows),
    lambda rng, rows: 0.8 * rng.choice([-1.0, 1.0], rows) + rng.normal(0, 0.6, rows),
)

# None grows faster than a line, so long chains keep their tails in bounds.
CURVES: tuple[Effect, ...] = (
    lambda x: np.tanh(2 * x),
    lambda x: np.hypot(1, 2 * x),
    lambda x: np.logaddexp(0, 3 * x),
    lambda x: np.sin(1.5 * x),
    lambda x: np.exp(-(x**2)),
)


def linear(parent_levels: Sequence[int], rng: Generator) -> Mechanism:
    """A weighted sum with Gaussian noise, in which a category shifts the level."""
    return _weighted_sum(parent_levels, _gaussian, rng)


def non_gaussian(parent_levels: Sequence[int], rng: Generator) -> Mechanism:
    """A weighted sum with flat, peaked, skewed or two-humped noise."""
    return _weighted_sum(parent_levels, NON_GAUSSIAN_NOISES[rng.integers(len(NON_GAUSSIAN_NOISES))], rng)


def nonlinear(parent_levels: Sequence[int], rng: Generator) -> Mechanism:
    """A sum of one curve per parent, with Gaussian noise."""
    effects = [_curve(weight, rng) for weight in _weights(len(parent_levels), rng)]
    return Mechanism(_additive(effects, _gaussian, rng.uniform(0.4, 0.8)))


def categorical(parent_levels: Sequence[int], rng: Generator) -> Mechanism:
    """A multinomial logit of two to four levels."""
    levels = int(rng.integers(2, 5))
    base = rng.normal(0, 0.3, (levels, 1))
    slopes = [rng.uniform(0.7, 1.2) * _contrasts((levels, count or 1), rng) for count in parent_levels]

    def draw(parents: Floats, rng: Generator) -> Floats:
        utility = base + rng.gumbel(size=(levels, parents.shape[1]))
        for values, count, slope in zip(parents, parent_levels, slopes, strict=True):
            utility += slope[:, values.astype(np.intp)] if count else slope * values
        chosen: Floats = utility.argmax(axis=0).astype(np.float64)
        return chosen

    return Mechanism(draw, levels)


def _weighted_sum(parent_levels: Sequence[int], noise: Noise, rng: Generator) -> Mechanism:
    terms = list(zip(_weights(len(parent_levels), rng), parent_levels, strict=True))
    effects = [
        _shift(weight * _contrasts((count, 1), rng)[:, 0]) if count else _line(weight) for weight, count in terms
    ]
    weights = [None if count else weight for weight, count in terms]
    return Mechanism(_additive(effects, noise, rng.uniform(0.7, 1.4)), weights=weights)


def _additive(effects: Sequence[Effect], noise: Noise, spread: float) -> Callable[[Floats, Generator], Floats]:
    def draw(parents: Floats, rng: Generator) -> Floats:
        total = spread * noise(rng, parents.shape[1])
        for effect, values in zip(effects, parents, strict=True):
            total += effect(values)
        return total

    return draw


def _gaussian(rng: Generator, rows: int) -> Floats:
    return rng.standard_normal(rows)


def _weights(count: int, rng: Generator) -> list[float]:
    return [float(weight) for weight in rng.uniform(0.5, 1.2, count) * rng.choice([-1, 1], count)]


def _line(weight: float) -> Effect:
    return lambda values: weight * values


def _shift(by_level: Floats) -> Effect:
    return lambda values: by_level[values.astype(np.intp)]


def _curve(weight: float, rng: Generator) -> Effect:
    """A curve that spreads a Gaussian parent as far as a line of this weight would."""
    curve, offset = CURVES[rng.integers(len(CURVES))], rng.uniform(-0.5, 0.5)
    scale = weight / float(curve(rng.standard_normal(200) - offset).std())
    return lambda values: scale * curve(values - offset)


def _contrasts(shape: tuple[int, int], rng: Generator) -> Floats:
    """A table of unit spread whose rows and columns sum to 0, so that all of it is effect and none is baseline."""
    table = rng.standard_normal(shape)
    table -= table.mean(axis=0)
    if shape[1] > 1:
        table -= table.mean(axis=1, keepdims=True)
    return table / float(table.std())
