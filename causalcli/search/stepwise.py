"""Stepwise selection: add or drop one term at a time, until no single change is accepted."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import TypeVar

from causalcli.stats.interfaces import Family

Fit = TypeVar("Fit")


def stepwise(
    fit: Callable[[list[int]], Fit],
    start: Iterable[int],
    moves: Callable[[list[int], Fit], Iterable[int]],
    accept: Callable[[Fit, Fit, int], bool] = lambda before, after, term: True,
) -> tuple[list[int], Fit]:
    """The chosen terms, in the order in which they came, and their fit.

    `moves(chosen, fit)` proposes terms, best first: one that is chosen is dropped, and any other is added. The first
    move for which `accept(before, after, term)` holds is made, and the rest are never drawn from the iterable.
    """
    chosen = list(start)
    current = fit(chosen)
    while True:
        for term in moves(chosen, current):
            changed = [other for other in chosen if other != term] if term in chosen else [*chosen, term]
            if accept(current, trial := fit(changed), term):
                chosen, current = changed, trial
                break
        else:
            return chosen, current


def weakest(chosen: Sequence[int], worth: Iterable[float], required: Container[int] = ()) -> Iterator[int]:
    """The move of backward elimination: the term of least `worth` (evidence less penalty), if that is not positive."""
    free = [(value, term) for value, term in zip(worth, chosen, strict=True) if term not in required]
    value, term = min(free, key=lambda each: each[0], default=(1, 0))
    if value <= 0:
        yield term


def select_parents(
    family: Callable[[list[int]], Family],
    allowed: Container[int],
    required: Container[int] = (),
    start: Iterable[int] = (),
) -> list[int]:
    """Sorted parents at a local minimum of one node's score, such as `partial(score.family, node)`.

    The score's own proposals are tried, removals first. Those of `start` that are `required` stay.
    """

    def moves(_: list[int], scored: Family) -> Iterator[int]:
        yield from (parent for parent in scored.removals if parent not in required)
        yield from (other for other in scored.additions if other in allowed)

    parents, _ = stepwise(lambda chosen: family(sorted(chosen)), start, moves, lambda old, new, _: new.cost < old.cost)
    return sorted(parents)
